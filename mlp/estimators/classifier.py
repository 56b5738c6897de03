"""Classification with probabilities that allow for the weights' uncertainty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

import autograd_core as ag
from mlp.data.missing import require_labels
from mlp.data.rows import BLOCK_FLOATS, Rows, is_lazy, keeps_index, map_rows, sum_rows
from mlp.data.types import Array, ArrayLike, Frame, Table
from mlp.estimators.base import BaseMLP, has_partial_fit
from mlp.estimators.sklearn_bases import ClassifierMixin
from mlp.model.network import Network


@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A neural network for binary, multi-class or multi-label data, with its own regularisation.

    Training and parameters are those of `MLPRegressor`. Probabilities come from the logits
    divided by a temperature that grows with their variance under the weights' posterior. Unless
    `n_starts` is given, a weighted vote of similar training rows is mixed in where that helps.

    `class_weight` multiplies each row's weight: a dict from class to weight, or "balanced".

    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10
    >>> model = MLPClassifier((5,), random_state=0).fit(X, ["same", "other", "other", "same"] * 10)
    >>> model.predict([[0, 1], [1, 1]]).tolist()
    ['other', 'same']
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    @keeps_index
    def predict(self, X: Table) -> np.ndarray:
        """The likeliest class of each row, or 0 or 1 for each label."""
        if isinstance(X, ag.Tensor):
            raise TypeError("a class has no derivative; differentiate predict_proba instead")
        return self._map(MLPClassifier._labels, X, all_pairs=False)

    @keeps_index
    def predict_proba(self, X: Table) -> np.ndarray:
        """A probability for each of `classes_`. Differentiable in X, and lazy on Dask."""
        return self._map(MLPClassifier._probabilities, X, uncertain=self._needs_covariance)

    def predict_log_proba(self, X: Table) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Table, y: Table, sample_weight: Table | None = None) -> float:
        """The share of rows that are predicted correctly."""
        y, predicted, sample_weight = self._to_score(X, y, sample_weight)
        require_labels(y, "y")
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    @keeps_index
    def sensitivities(self, X: Table) -> np.ndarray | Frame:
        """∂probability/∂input at each row: (N, D) for the second of two classes, else (N, K, D).

        For a DataFrame the result is one too, with columns by input, or by class and input.
        """
        uncertain = self._needs_covariance
        outputs = self.classes_ if self.n_outputs_ > 1 else None
        return self._sensitivities(MLPClassifier._outputs, X, outputs, uncertain)

    @available_if(has_partial_fit)
    def partial_fit(
        self, X: Table, y: Table, sample_weight: Table | None = None, classes: Table | None = None
    ) -> Self:
        """One epoch of Adam, or of "sgd". The first call needs all `classes`, and fixes scaling."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._partial_fit(X, y, sample_weight, classes)

    def _labels(self, X: Array) -> np.ndarray:
        committee, inputs = self._committee, np.asarray(self._preprocessor.scale_inputs(X))
        if committee.mixture:
            unknown = self._preprocessor.unknown_variance(committee.logits, X)
            own = np.asarray(committee.own_probabilities(inputs, unknown))
            exclusive = self._likelihood() == "categorical"
            choices = self._choose(committee.mixture.where_close(inputs, own, exclusive) - 0.5)
        else:  # A temperature changes no choice.
            choices = self._choose(committee.logits(inputs))
        return choices if self._is_multilabel else self.classes_[choices[:, 0]]

    def _choose(self, logits: Array) -> np.ndarray:
        """Targets as the network has them: 0 or 1 for each output, or a column of class numbers."""
        if self._likelihood() == "categorical":
            return np.argmax(logits, axis=1, keepdims=True)
        return np.where(logits > 0, 1, 0)

    def _outputs(self, X: Array) -> Array:
        committee = self._committee
        unknown: np.ndarray | float = 0.0
        if committee.by_evidence:
            unknown = self._preprocessor.unknown_variance(committee.logits, X)
        return committee.probabilities(self._preprocessor.scale_inputs(X), unknown)

    @property
    def _needs_covariance(self) -> bool:
        committee = self._fitted()
        return committee.by_evidence and committee.tempering is None

    def _probabilities(self, X: Array) -> Array:
        outputs = self._outputs(X)
        return outputs if self.n_outputs_ > 1 else np.concatenate([1 - outputs, outputs], axis=1)

    def _likelihood(self) -> str:
        return "bernoulli" if self._is_multilabel or len(self.classes_) == 2 else "categorical"

    def _encode_targets(self, y: Table, reset: bool, classes: Table | None) -> np.ndarray:
        labels, found = _read_lazy_labels(y) if is_lazy(y) else _read_labels(y)
        if classes is not None:
            found = unique_labels(classes)
            if not reset and not np.array_equal(found, self.classes_):
                raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_}")
        if reset:
            if len(found) < 2:
                raise ValueError(f"y has only one class, {found[0]}; a classifier needs two")
            self.classes_: np.ndarray = found
            self._is_multilabel: bool = labels.ndim == 2
            self.n_outputs_ = len(found) if self._is_multilabel or len(found) > 2 else 1
        if self._is_multilabel != (labels.ndim == 2):
            raise ValueError("y must be multi-label if and only if it was in the first fit")
        if self._is_multilabel:
            return labels.astype(float)
        number = partial(_class_numbers, self.classes_)
        t = labels.map_blocks(number, meta=np.empty(0)) if is_lazy(labels) else number(labels)
        return t[:, None]

    def _weighted(self, rows: Rows, in_batches: bool) -> Rows:
        """The rows' weights times their classes'."""
        if self.class_weight is None:
            return rows
        if self._is_multilabel:
            raise ValueError("class_weight needs one class a row; use sample_weight instead")
        classes = self.classes_.tolist()
        if isinstance(self.class_weight, Mapping):
            if unknown := [label for label in self.class_weight if label not in classes]:
                raise ValueError(f"class_weight names {unknown}, but the classes are {classes}")
            factors = np.array([self.class_weight.get(label, 1.0) for label in classes], float)
        elif in_batches:
            raise ValueError("one batch cannot say what is 'balanced'; give class_weight as a dict")
        else:
            totals = sum_rows(_class_totals, [len(classes)], rows[1:], BLOCK_FLOATS)
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1.0)
        weights = map_rows(_class_factors, [factors], [rows.t], BLOCK_FLOATS)
        given = rows.sample_weight
        return rows._replace(sample_weight=weights if given is None else weights * given)

    def _held_out_score(self, net: Network, w: np.ndarray, rows: Rows) -> float:
        choices = self._choose(net.logits(w, rows.X))
        return float(accuracy_score(rows.t, choices, sample_weight=rows.sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _class_totals(n_classes: int, t: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.bincount(t[:, 0].astype(int), weights, n_classes)


def _class_factors(factors: np.ndarray, t: np.ndarray) -> np.ndarray:
    return factors[t[:, 0].astype(int)]


def _read_labels(y: Frame) -> tuple[np.ndarray, np.ndarray]:
    """A label for each row or a 0/1 matrix, and the classes."""
    y = y.toarray() if sparse.issparse(y) else y
    _require_present(y)
    y = np.asarray(y)
    check_classification_targets(y)
    if type_of_target(y) == "multilabel-indicator":
        return y, np.arange(y.shape[1])
    y = column_or_1d(y, warn=True)
    return y, np.unique(y)


def _read_lazy_labels(y: Frame) -> tuple[np.ndarray, np.ndarray]:
    import dask

    from mlp.data.cluster import as_array

    labels: Any = as_array(y, _require_present)
    if labels.ndim == 2 and labels.shape[1] > 1:
        return labels, np.arange(labels.shape[1])
    labels = labels[:, 0] if labels.ndim == 2 else labels
    distinct = dask.compute(*map(dask.delayed(np.unique), labels.to_delayed()))
    return labels, _read_labels(np.concatenate(distinct))[1]


def _require_present(labels: ArrayLike) -> None:
    require_labels(labels, "y")
    assert_all_finite(np.asarray(labels), input_name="y")


def _class_numbers(classes: np.ndarray, labels: ArrayLike) -> np.ndarray:
    labels = np.asarray(labels)
    if unknown := set(np.unique(labels).tolist()) - set(classes.tolist()):
        raise ValueError(f"y has classes not in {classes.tolist()}: {sorted(unknown)}")
    return np.searchsorted(classes, labels).astype(float)
