"""Regression with error bars."""

from __future__ import annotations

import copy
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal, Self, overload

import numpy as np
from scipy import special
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from mlp.data.rows import Rows, is_lazy, keeps_index, map_rows, paired, same_rows
from mlp.data.types import Array, Frame, Table
from mlp.data.validation import read_only, require_finite
from mlp.estimators.base import BaseMLP, has_partial_fit
from mlp.estimators.sklearn_bases import RegressorMixin
from mlp.estimators.tables import as_numbers, as_text, is_frame, require_names
from mlp.evidence.noise import local_variance, relative_variances, uncertain_counts
from mlp.model.likelihoods import POISSON
from mlp.model.network import Network


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """A neural network for regression that sets its own regularisation and gives error bars.

    By default it standardises X and y, trains a few starts by Levenberg-Marquardt while choosing
    weight decay and noise by the evidence, and combines them. The predictive variance is
    J A⁻¹ J' + the starts' disagreement + the noise, where A is the weights' posterior precision.
    The noise varies with the input, has heavy tails and is skewed as far as the data show it.

    Parameters:
        hidden_layer_sizes: The units in each hidden layer; () is the linear model.
        activation: "tanh", "logistic", "relu", "softplus", "identity" or a function.
        solver: "auto" or "lm" (second order), "lbfgs", "adam" or "sgd".
        alpha: "auto", or scikit-learn's fixed L2 penalty, which turns the evidence off.
            With "lbfgs", "adam" and "sgd", "auto" means 1e-4.
        n_starts: How many starts the evidence compares; "auto" takes two to five, by size.
        max_iter: The most steps of each start before the few that finish it, or the most
            epochs. None means 200.
        loss: "squared_error", or "poisson" for counts.
        The others have the meanings and defaults that they have in scikit-learn's MLP.

    After `fit`: `noise_std_`, `effective_parameters_`, `log_evidence_`, `relevance_` and
    `suspect_rows_`.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (200, 2))
    >>> y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 200)
    >>> model = MLPRegressor((10,), random_state=0).fit(X, y)
    >>> mean, std = model.predict([[0.8, 0.0]], return_std=True)
    >>> mean.round(1), std.round(1), model.relevance_.round(1)
    (array([1.]), array([0.1]), array([1., 0.]))
    """

    _: KW_ONLY
    loss: str = "squared_error"

    @overload
    def predict(
        self, X: Table, return_std: Literal[False] = False, include_noise: bool = True
    ) -> np.ndarray: ...
    @overload
    def predict(
        self, X: Table, return_std: Literal[True], include_noise: bool = True
    ) -> tuple[np.ndarray, np.ndarray]: ...
    @overload
    def predict(
        self, X: Table, return_std: bool, include_noise: bool = True
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]: ...

    @keeps_index
    def predict(
        self, X: Table, return_std: bool = False, include_noise: bool = True
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The mean for each row, shaped as y was, and with `return_std` its standard deviation.

        That is of a new observation or, with `include_noise=False`, of the underlying function.
        Both are differentiable in X, and lazy if X is a Dask collection.
        """
        if not return_std:
            return self._shaped(self._map(MLPRegressor._mean, X))
        both = self._map(MLPRegressor._mean_and_std, X, include_noise, uncertain=True)
        return self._shaped(both[:, 0]), self._shaped(both[:, 1])

    @keeps_index
    def predict_interval(self, X: Table, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The bounds (low, high) that hold a new observation with probability `level`.

        They are its quantiles at (1 ∓ level) / 2, so skewed noise puts them unevenly about the
        mean. Each is shaped as y was, and lazy on Dask. Except for counts, they are differentiable.

        >>> rng = np.random.default_rng(0)
        >>> x = rng.uniform(0, 1, (1000, 1))
        >>> y = x[:, 0] + rng.lognormal(0, 0.5, 1000)
        >>> model = MLPRegressor((), random_state=0).fit(x, y)
        >>> np.round(model.predict_interval([[0.5]], level=0.8), 1)  # about a mean of 1.6
        array([[1. ],
               [2.4]])
        """
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must be a probability between 0 and 1, as 0.95; got {level!r}")
        both = self._map(MLPRegressor._interval, X, float(level), uncertain=True)
        return self._shaped(both[:, 0]), self._shaped(both[:, 1])

    @keeps_index
    def log_density(self, X: Table, y: Table) -> np.ndarray:
        """log p(y | x) for each row, in y's units and summed over the outputs.

        Its mean on new rows is the test log-likelihood. For counts it is a log probability.

        >>> X = np.linspace(0, 1, 50)[:, None]
        >>> model = MLPRegressor((), random_state=0).fit(X, X[:, 0] + 0.1 * np.sin(99 * X[:, 0]))
        >>> likely, unlikely = model.log_density([[0.5], [0.5]], [0.5, 2.0])
        >>> bool(likely > 0 > unlikely)
        True
        """
        X, y = paired(X, y)
        inputs = self._inputs(X)
        rows = same_rows([inputs, self._encode_targets(y, False, None), None], targets="y")
        model = copy.copy(self) if is_lazy(rows.X) else self
        block_rows = self._committee.rows_for_covariance()
        return map_rows(MLPRegressor._log_density, [model], rows[:2], block_rows)

    def score(self, X: Table, y: Table, sample_weight: Table | None = None) -> float:
        """R² of the predictions."""
        self._require_output_names(y)
        y, predicted, weights = self._to_score(X, y, sample_weight)
        return float(r2_score(as_numbers(y, "y"), predicted, sample_weight=weights))

    @keeps_index
    def sensitivities(self, X: Table) -> np.ndarray | Frame:
        """∂prediction/∂input at each row, in the data's units: (N, D), or (N, K, D) for K outputs.

        For a DataFrame the result is one too, with columns by input, or by output and input.
        """
        self._fitted()
        return self._sensitivities(MLPRegressor._mean, X, self._output_names)

    @available_if(has_partial_fit)
    def partial_fit(self, X: Table, y: Table, sample_weight: Table | None = None) -> Self:
        """One epoch of Adam, or of "sgd", on these rows. The first call fixes the scaling."""
        return self._partial_fit(X, y, sample_weight)

    @property
    def noise_std_(self) -> float | np.ndarray:
        """The noise's root mean square on the training rows: a number, or one for each output."""
        if self.network_.likelihood == POISSON:
            raise AttributeError("with loss='poisson' the noise depends on the predicted mean")
        noise = (
            np.sqrt(self._committee.assessment.noise_variance) * self._preprocessor.target_spread
        )
        return float(noise[0]) if self._output_names is None else read_only(noise)

    def _shaped(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if self._output_names is None else outputs

    def _mean(self, X: Array) -> Array:
        logits = self._committee.logits(self._preprocessor.scale_inputs(X))
        return self._unscaled(self._committee.net.likelihood.output(logits))

    def _moments(self, X: Array) -> tuple[Array, Array, Array]:
        """The mean, its variance and the noise's variance, in standardised units."""
        committee, inputs = self._committee, self._preprocessor.scale_inputs(X)
        mean = committee.net.likelihood.output(committee.logits(inputs))
        unknown = self._preprocessor.unknown_variance(committee.logits, X)
        variance, assessment = committee.variance(inputs), committee.assessment
        if committee.net.likelihood == POISSON:
            return mean, (variance + unknown) * mean**2, mean + assessment.noise_variance * mean**2
        relative = relative_variances(assessment.noise, inputs, mean)
        return (
            mean,
            local_variance(variance, relative) + unknown,
            assessment.noise_variance * relative,
        )

    def _unscaled(self, outputs: Array) -> Array:
        return outputs * self._preprocessor.target_spread + self._preprocessor.targets.centre

    def _mean_and_std(self, include_noise: bool, X: Array) -> Array:
        mean, variance, noise = self._moments(X)
        std = np.sqrt(variance + noise if include_noise else variance)
        return np.stack([self._unscaled(mean), std * self._preprocessor.target_spread], axis=1)

    def _interval(self, level: float, X: Array) -> Array:
        mean, variance, noise = self._moments(X)
        tail = (1 - level) / 2
        if self._committee.net.likelihood == POISSON:
            counts = uncertain_counts(mean, variance + (noise - mean))
            return np.stack([counts.ppf(tail), counts.isf(tail)], axis=1)
        shapes = [each.shape for each in self._committee.assessment.noise]
        z = special.ndtri(tail)
        steps = np.array([[shape.quantile(side * z) for shape in shapes] for side in (1, -1)])
        return self._unscaled(mean[:, None] + np.sqrt(variance + noise)[:, None] * steps)

    def _log_density(self, X: Array, y: Array) -> Array:
        require_finite(y, "y")
        mean, variance, noise = self._moments(X)
        if self._committee.net.likelihood == POISSON:
            return np.sum(uncertain_counts(mean, variance + (noise - mean)).logpmf(y), axis=1)
        residuals, total = y - self._unscaled(mean), np.zeros(())
        spreads = self._preprocessor.target_spread
        for k, (own, spread) in enumerate(
            zip(self._committee.assessment.noise, spreads, strict=True)
        ):
            if spread == 0:  # A constant target has a probability, and no density.
                total = total + np.where(residuals[:, k] == 0, 0.0, -np.inf)
                continue
            error = own.shape.error(residuals[:, k] / spread, variance[:, k] + noise[:, k])
            total = total - error - np.log(spread)
        return total

    def _likelihood(self) -> str:
        return "poisson" if self.loss == "poisson" else "gaussian"

    def _encode_targets(self, y: Table, reset: bool, classes: Table | None) -> np.ndarray:
        t = as_numbers(y, "y")
        width = 1 if t.ndim == 1 else t.shape[1]
        if reset:
            names: list[str] | list[int] = (
                as_text(y.columns, "columns of y") if is_frame(y) else list(range(width))
            )
            self.n_outputs_, self._output_names = width, None if t.ndim == 1 else names
        if width != self.n_outputs_:
            raise ValueError(f"y has {width} outputs, but the model has {self.n_outputs_}")
        self._require_output_names(y)
        return t[:, None] if t.ndim == 1 else t

    def _require_output_names(self, y: Table) -> None:
        names = [name for name in getattr(self, "_output_names", None) or () if type(name) is str]
        if is_frame(y) and len(y.columns) == len(names) > 1:
            require_names(y.columns, names, "y")

    def _held_out_score(self, net: Network, w: np.ndarray, rows: Rows) -> float:
        return float(r2_score(rows.t, net(w, rows.X), sample_weight=rows.sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
