"""What the regressor and the classifier share: reading the data, training, and the results."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

import autograd_core as ag
from mlp.data.local import Block
from mlp.data.rows import Rows, is_lazy, map_rows, paired, same_rows
from mlp.data.types import Array, Frame, Table
from mlp.data.validation import ReadOnlyList, read_only
from mlp.estimators.columns import Columns, Relevance
from mlp.estimators.descent import (
    Minibatches,
    Progress,
    first_weights,
    train_on_all_rows,
    warn_unconverged,
)
from mlp.estimators.options import Options
from mlp.estimators.preprocessor import Preprocessor
from mlp.estimators.sampling import KeptRows, as_counts
from mlp.estimators.scaling import ONE_CHUNK_ROWS
from mlp.estimators.tables import (
    check_sample_weight,
    check_table,
    is_frame,
    warn_far_targets,
    with_named_rows,
    with_targets,
)
from mlp.evidence import search
from mlp.evidence.codes import coded_rows, without_rows
from mlp.evidence.committee import Committee, input_slopes
from mlp.evidence.mistakes import isolated_targets
from mlp.evidence.policy import POLICY
from mlp.evidence.posterior import Posterior
from mlp.evidence.suspects import weights_without
from mlp.evidence.training import train
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.progress import progress_bar


def has_partial_fit(estimator: Options) -> bool:
    if estimator.solver in ("lm", "lbfgs"):
        raise AttributeError(f"partial_fit needs solver 'adam' or 'sgd', not {estimator.solver!r}")
    return True


class BaseMLP(Options):
    """The common part of `MLPRegressor` and `MLPClassifier`."""

    n_outputs_: int
    _preprocessor: Preprocessor
    _committee: Committee
    _progress: Progress

    def _encode_targets(self, y: Table, reset: bool, classes: Table | None) -> np.ndarray:
        """y as a matrix of numbers. With `reset`, this also sets `n_outputs_`."""
        raise NotImplementedError

    def predict(self, X: Table) -> np.ndarray:
        raise NotImplementedError

    def _likelihood(self) -> str:
        raise NotImplementedError

    def _weighted(self, rows: Rows, in_batches: bool) -> Rows:
        return rows

    def _held_out_score(self, net: Network, w: np.ndarray, rows: Rows) -> float:
        raise NotImplementedError

    def fit(self, X: Table, y: Table, sample_weight: Table | None = None) -> Self:
        """Train on arrays, DataFrames, sparse matrices, memory maps or Dask collections.

        Sample weights are relative: they count as (Σs)² / Σs² rows in all, whatever their scale.
        """
        self._check_parameters()
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        rng = self._generator()
        by_evidence = self.solver in ("auto", "lm") and self.alpha == "auto"
        rows, counted, coded = self._encode(
            X, y, sample_weight, not resumes, by_evidence=by_evidence
        )
        if by_evidence:
            far = self._fit_by_evidence(self._objective(counted), rng, resumes, coded)
            warn_far_targets(far, X, y)
            return self
        objective = self._objective(rows)
        w = self._committee.weights[0] if resumes else first_weights(objective.net, rng)
        if self.solver in ("adam", "sgd"):
            progress = Progress({"x": w})
            score = partial(self._held_out_score, objective.net)
            Minibatches(self, objective, progress, rng).train(score, is_classifier(self))
        else:
            progress = train_on_all_rows(self, objective, w)
        self._keep_weights(objective, progress, KeptRows(), rng)
        return self

    def _partial_fit(
        self, X: Table, y: Table, sample_weight: Table | None, classes: Table | None = None
    ) -> Self:
        self._check_parameters()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_first = not self.__sklearn_is_fitted__()
        rows, *_ = self._encode(X, y, sample_weight, is_first, classes, in_batches=True)
        if is_first:
            self._preprocessor = self._preprocessor.for_batches()
        objective = self._objective(rows)
        if is_first or "_stream" not in vars(self):
            self._stream = KeptRows(), self._generator()
        kept, rng = self._stream
        progress = (
            Progress({"x": first_weights(objective.net, rng)}) if is_first else self._progress
        )
        Minibatches(self, objective, progress, rng).epoch()
        self._keep_weights(objective, progress, KeptRows() if objective.is_lazy else kept, rng)
        return self

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _encode(
        self,
        X: Table,
        y: Table,
        sample_weight: Table | None,
        reset: bool,
        classes: Table | None = None,
        in_batches: bool = False,
        by_evidence: bool = False,
    ) -> tuple[Rows, Rows, np.ndarray]:
        """The rows as numbers, with their weights as given and as counts, and any `coded_rows`.

        This also sets the preprocessor, or without `reset` checks the columns against it.
        """
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        if reset:
            # If this fit fails, the old weights must not be left to predict on new scales.
            self.__dict__.pop("_committee", None)
            self.__dict__.pop("_stream", None)
        X, y, sample_weight = paired(with_named_rows(X), y, sample_weight)
        # The positions in X of the rows that are trained on, or None if all are.
        self._training_rows, (X, y, sample_weight) = with_targets(X, y, sample_weight)
        table = check_table(self, X, reset) if reset else self._table(X)
        t, weights = self._encode_targets(y, reset, classes), check_sample_weight(sample_weight)

        def encoded(t: np.ndarray, weights: np.ndarray | None) -> tuple[Columns, Rows]:
            if reset:
                n_classes = self.n_outputs_ if self._likelihood() == "categorical" else 0
                columns = Columns.of(table, t, weights, is_frame(X), n_classes, in_batches)
            else:
                columns = self._preprocessor.columns
            return columns, same_rows([columns.encode(table, for_training=True), t, weights], "y")

        columns, rows = encoded(t, weights)
        coded = coded_rows(rows) if by_evidence and not is_classifier(self) else np.empty(0, int)
        if len(coded):  # Levels are scored by the targets, so the columns must do without them too.
            columns, rows = encoded(*without_rows(rows, coded))
        if len(rows.X) <= ONE_CHUNK_ROWS:
            rows = Rows._make(x.rechunk(-1) if is_lazy(x) else x for x in rows)
        if not in_batches:  # A batch is too small a part of the data to say what is far off.
            columns, rows = columns.without_mistyped(rows)
        rows = self._weighted(rows, in_batches)
        weights = rows.sample_weight
        counted = rows if weights is None else Rows(rows.X, rows.t, as_counts(weights))
        if reset:
            is_gaussian = self._likelihood() == "gaussian"
            typical = counted
            # One mistyped target must not set the scale of all the others.
            if is_gaussian and by_evidence and len(isolated := isolated_targets(counted)):
                typical = counted._replace(sample_weight=weights_without(counted, isolated))
            self._preprocessor = Preprocessor.of(columns, typical, is_gaussian)
        else:
            self._preprocessor = self._preprocessor.continued(counted)
        return rows, counted, coded

    def _table(self, X: Table) -> Frame:
        """X, checked against the fit's columns."""
        X, columns = with_named_rows(X), self._preprocessor.columns
        return columns.select(X) if columns.matches_names(X) else check_table(self, X, reset=False)

    def _objective(self, rows: Rows) -> Objective:
        """The error of the network on the standardised rows."""
        X, t, sample_weight = self._preprocessor.scale_rows(rows)
        hidden = self.hidden_layer_sizes
        hidden = hidden if isinstance(hidden, Iterable) else [hidden]
        net = Network([X.shape[1], *hidden, self.n_outputs_], self.activation, self._likelihood())
        if self.__sklearn_is_fitted__() and net != self._committee.net:
            raise ValueError(f"cannot go on training {self._committee.net} as {net}; fit afresh")
        return Objective(net, X, t, sample_weight=sample_weight)

    def _fit_by_evidence(
        self, objective: Objective, rng: np.random.Generator, resumes: bool, coded: np.ndarray
    ) -> list[np.ndarray]:
        """Train, and give the positions in X of the codes, and of far targets left out and kept."""
        with progress_bar(None, "fitting") as bar:

            def report(trial: search.Trial) -> None:
                bar.update()
                if self.verbose:
                    print(trial)

            n_starts = None if self.n_starts == "auto" else self.n_starts
            max_iter = self.max_iter or POLICY.max_iter
            # A column's levels share one decay, and so are shrunk together.
            columns = self._preprocessor.columns
            groups = np.cumsum(~columns.levels | (np.diff(columns.sources, prepend=-1) > 0)) - 1
            settings = search.Settings(rng, n_starts, max_iter, report, groups)
            posterior = self._committee.assessment.posteriors[0] if resumes else None
            self._committee, best, left_out, far = train(objective, settings, posterior)
        assessment = self._committee.assessment
        assert assessment.suspects is not None
        positions = [np.append(coded, assessment.suspects), coded, left_out, far]
        if self._training_rows is not None:
            positions = [self._training_rows[each] for each in positions]
        self._committee.source = replace(assessment, suspects=positions[0])
        curve = [-value for value in best.curve]
        self._progress = Progress({"x": best.posterior.weights}, curve, n_iter=best.steps)
        if best.is_cut_short:
            warn_unconverged(max_iter)
        return positions[1:]

    def _keep_weights(
        self, objective: Objective, progress: Progress, kept: KeptRows, rng: np.random.Generator
    ) -> None:
        net, w = objective.net, progress.state["x"]
        kept.add(objective.data, rng)
        later = partial(kept.assess, net, w)
        # A model must not depend on a cluster once it is fitted.
        self._committee = Committee(
            net, w[None], np.ones(1), later() if objective.is_lazy else later
        )
        self._progress = progress

    def _inputs(self, X: Frame) -> Array:
        """The network's inputs, before scaling, for rows to be predicted."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        width, columns = self._committee.net.n_inputs, self._preprocessor.columns
        if isinstance(X, ag.Tensor):
            if X.ndim != 2 or X.shape[1] != width:
                raise ValueError(
                    f"X must have shape (rows, {width}), for the inputs "
                    f"{columns.input_names}; got {X.shape}. Write x[None] for one row"
                )
            return X
        is_clean = type(X) is np.ndarray and X.dtype.kind == "f" and X.shape[1:] == (width,)
        is_named = hasattr(self, "feature_names_in_")
        # An optimiser's single row cannot carry names, so it is not warned about.
        if is_clean and len(X) == 1 and (columns.is_plain or width != self.n_features_in_):
            return X
        if is_clean and len(X) > 1 and columns.is_plain and not is_named:
            return X
        return columns.encode(self._table(X))

    def _map(
        self,
        method: ag.typing.Function,
        X: Table,
        *args: object,
        uncertain: bool = False,
        all_pairs: bool = True,
    ) -> np.ndarray:
        """`method(self, *args, rows)` on every block of checked inputs.

        A block has room for each row's covariance if `uncertain`, or else for `all_pairs` of a row
        and a neighbour.
        """
        X, committee = self._inputs(X), self._committee
        block_rows = (
            committee.rows_for_covariance() if uncertain else committee.rows_for_logits(all_pairs)
        )
        # A lazy result belongs to the model as it is now.
        model = copy.copy(self) if is_lazy(X) else self
        return map_rows(method, (model, *args), [X], block_rows)

    def _to_score(self, X: Table, y: Table, sample_weight: Table | None) -> Block:
        """The targets, the predictions and the weights, in memory and row for row."""
        _, (X, y, sample_weight) = with_targets(*paired(X, y, sample_weight))
        columns = y, self.predict(X), check_sample_weight(sample_weight)
        return [x.compute() if is_lazy(x) else x for x in columns]

    def _sensitivities(
        self,
        method: ag.typing.Function,
        X: Table,
        outputs: Sequence[object] | np.ndarray | None,
        uncertain: bool = False,
    ) -> Frame:
        slopes = self._map(BaseMLP._slopes, X, method, uncertain=uncertain)
        slopes = slopes[:, 0] if outputs is None else slopes
        if is_lazy(X) or not is_frame(X):
            return slopes
        import pandas as pd

        labels = self._preprocessor.columns.input_names
        if outputs is not None:
            labels = pd.MultiIndex.from_product([outputs, labels])
        return pd.DataFrame(slopes.reshape(len(slopes), -1), index=X.index, columns=labels)

    def _slopes(self, method: ag.typing.Function, X: Array) -> Array:
        return input_slopes(partial(method, self), self._preprocessor.filled(X))

    def __sklearn_is_fitted__(self) -> bool:
        return "_committee" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _fitted(self) -> Committee:
        check_is_fitted(self)
        return self._committee

    @property
    def network_(self) -> Network:
        """The architecture, from standardised inputs to standardised outputs."""
        return self._fitted().net

    @property
    def shares_(self) -> np.ndarray:
        """Each combined start's share of the prediction, the one of most evidence first."""
        return read_only(self._fitted().shares)

    @property
    def posteriors_(self) -> list[Posterior]:
        """Each combined start's `mlp.Posterior`, in standardised units."""
        return ReadOnlyList(each.read_only() for each in self._fitted().assessment.posteriors)

    @property
    def effective_parameters_(self) -> float:
        """How many parameters the data determine, averaged over the starts."""
        return float(self.shares_ @ [each.effective_parameters for each in self.posteriors_])

    @property
    def log_evidence_(self) -> float:
        """log p(y | X) for the best start, in the targets' own units."""
        assessment, spread = self._fitted().assessment, self._preprocessor.target_spread
        log_scale = assessment.rows * float(np.sum(np.log(spread[spread > 0])))
        log_weights = self.n_outputs_ * assessment.log_weights / 2
        return assessment.posteriors[0].log_evidence + log_weights - log_scale

    @property
    def suspect_rows_(self) -> np.ndarray:
        """The positions of training rows whose targets the others make implausible, worst first.

        They index the rows as given to `fit`: `X.iloc[model.suspect_rows_]`.
        """
        committee = self._fitted()
        suspects = committee.assessment.suspects if committee.by_evidence else None
        if suspects is None:
            raise AttributeError("suspect_rows_ needs a fit with the default solver and alpha")
        return read_only(suspects)

    @property
    def relevance_(self) -> np.ndarray | Relevance:
        """Each column's root-mean-square effect for one standard deviation, scaled to sum to 1.

        For a DataFrame it is a Series, labelled by column.
        """
        squares = self._fitted().assessment.sensitivity * self._preprocessor.input_variances
        return self._preprocessor.columns.relevance(squares)

    @property
    def treatments_(self) -> Frame:
        """How each column was treated: its `kind`, its number of `inputs`, and a `note`."""
        self._fitted()
        return self._preprocessor.columns.treatments()

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The best start's weight matrices, in the data's own units."""
        return ReadOnlyList(read_only(W) for W, _ in self._layers())

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The best start's biases, in the data's own units."""
        return ReadOnlyList(read_only(b) for _, b in self._layers())

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        layers = self.network_.unpack(self._committee.weights[0].copy())
        self._preprocessor.unscale_layers(layers)
        return layers

    def _history(self) -> Progress:
        check_is_fitted(self)
        return self._progress

    @property
    def n_iter_(self) -> int:
        """The steps that the best start took, or the epochs."""
        return self._history().n_iter

    @property
    def loss_curve_(self) -> list[float]:
        """The loss at each iteration; under the evidence, -log evidence / rows at each estimate."""
        return self._history().loss_curve

    @property
    def loss_(self) -> float:
        """The last entry of `loss_curve_`."""
        return self.loss_curve_[-1]

    @property
    def validation_scores_(self) -> list[float] | None:
        """With `early_stopping`, the held-out R² or accuracy after each epoch."""
        return self._history().validation_scores or None
