"""Regression with error bars."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from mlp.data.rows import keeps_index
from mlp.data.validation import read_only, require_finite
from mlp.estimators.base import BaseMLP, has_partial_fit
from mlp.estimators.scaling import Scaler
from mlp.estimators.tables import as_numbers, as_text, is_frame, require_names
from mlp.model.likelihoods import POISSON
from mlp.model.network import Network


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    """A neural network for regression that sets its own regularisation and gives error bars.

    By default it standardises X and y, trains a few starts by Levenberg-Marquardt while choosing
    weight decay and noise by the evidence, and combines them. The predictive variance is
    J A⁻¹ J' + the starts' disagreement + the noise, where A is the weights' posterior precision.

    Parameters:
        hidden_layer_sizes: The units in each hidden layer; () is the linear model.
        activation: "tanh", "logistic", "relu", "softplus", "identity" or a function.
        solver: "auto" or "lm" (second order), "lbfgs", "adam" or "sgd".
        alpha: "auto", or scikit-learn's fixed L2 penalty, which turns the evidence off.
            With "lbfgs", "adam" and "sgd", "auto" means 1e-4.
        n_starts: How many starts the evidence compares; "auto" takes two to five, by size.
        max_iter: The most steps of each start, or the most epochs. None means 200.
        loss: "squared_error", or "poisson" for counts.
        The others have the meanings and defaults that they have in scikit-learn's MLP.

    After `fit`: `noise_std_`, `effective_parameters_`, `log_evidence_` and `relevance_`.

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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,
        "loss": [StrOptions({"squared_error", "poisson"})],
    }

    @keeps_index
    def predict(self, X: Any, return_std: bool = False, include_noise: bool = True) -> Any:
        """The mean for each row, shaped as y was, and with `return_std` its standard deviation.

        That is of a new observation or, with `include_noise=False`, of the underlying function.
        Both are differentiable in X, and lazy if X is a Dask collection.
        """
        if not return_std:
            return self._shaped(self._map(MLPRegressor._mean, X))
        both = self._map(MLPRegressor._mean_and_std, X, include_noise, uncertain=True)
        return self._shaped(both[:, 0]), self._shaped(both[:, 1])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        self._require_output_names(y)
        y, predicted, sample_weight = self._to_score(X, y, sample_weight)
        y = as_numbers(y, "y")
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    @keeps_index
    def sensitivities(self, X: Any) -> Any:
        """∂prediction/∂input at each row, in the data's units: (N, D), or (N, K, D) for K outputs.

        For a DataFrame the result is one too, with columns by input, or by output and input.
        """
        self._fitted()
        return self._sensitivities(MLPRegressor._mean, X, self._output_names)

    @available_if(has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch of Adam, or of "sgd", on these rows. The first call fixes the scaling."""
        return self._partial_fit(X, y, sample_weight)

    @property
    def noise_std_(self) -> Any:
        """The standard deviation of the noise, in y's units: a number, or one for each output."""
        if self.network_.likelihood == POISSON:
            raise AttributeError("with loss='poisson' the noise's variance is the predicted mean")
        noise = np.sqrt(self._committee.assessment.noise_variance) * self._target_spread()
        return float(noise[0]) if self._output_names is None else read_only(noise)

    def _shaped(self, outputs: Any) -> Any:
        return outputs[:, 0] if self._output_names is None else outputs

    def _target_spread(self) -> np.ndarray:
        """A constant target is predicted exactly."""
        spread = self._target_scaler.spread
        return np.where(np.isinf(spread), 0.0, spread)

    def _mean(self, X: Any) -> Any:
        committee = self._committee
        outputs = committee.net.likelihood.output(committee.logits(self._scaled(X)))
        return outputs * self._target_spread() + self._target_scaler.centre

    def _mean_and_std(self, include_noise: bool, X: Any) -> Any:
        committee, mean, inputs = self._committee, self._mean(X), self._scaled(X)
        variance = committee.variance(inputs)
        noise = committee.assessment.noise_variance
        if committee.net.likelihood == POISSON:
            variance, noise = variance * mean**2, mean
        std = np.sqrt(variance + noise if include_noise else variance) * self._target_spread()
        return np.stack([mean, std], axis=1)

    def _likelihood(self) -> str:
        return "poisson" if self.loss == "poisson" else "gaussian"

    def _encode_targets(self, y: Any, reset: bool, classes: Any) -> Any:
        t = as_numbers(y, "y")
        width = 1 if t.ndim == 1 else t.shape[1]
        if reset:
            names = as_text(y.columns, "columns of y") if is_frame(y) else list(range(width))
            self.n_outputs_, self._output_names = width, None if t.ndim == 1 else names
        if width != self.n_outputs_:
            raise ValueError(f"y has {width} outputs, but the model has {self.n_outputs_}")
        self._require_output_names(y)
        return t[:, None] if t.ndim == 1 else t

    def _require_output_names(self, y: Any) -> None:
        names = [name for name in getattr(self, "_output_names", None) or () if type(name) is str]
        if is_frame(y) and len(y.columns) == len(names) > 1:
            require_names(y.columns, names, "y")

    def _scale_targets(self, t: Any, sample_weight: Any, reset: bool) -> Any:
        check = partial(require_finite, name="y")
        if reset and self.loss == "poisson":
            self._target_scaler = Scaler.identity(self.n_outputs_)
        elif reset:
            self._target_scaler = Scaler.of(t, sample_weight, check)
        elif np.isinf(self._target_scaler.spread).any():
            self._target_scaler = self._target_scaler.keeping_constants()
        return self._target_scaler.apply(t, check)

    def _log_target_scale(self) -> float:
        spread = self._target_spread()
        return self._committee.assessment.rows * float(np.sum(np.log(spread[spread > 0])))

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        *others, (W, b) = super()._layers()
        spread = self._target_spread()
        return [*others, (W * spread, b * spread + self._target_scaler.centre)]

    def _held_out_score(self, net: Network, w: Any, X: Any, t: Any, sample_weight: Any) -> float:
        return float(r2_score(t, net(w, X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
