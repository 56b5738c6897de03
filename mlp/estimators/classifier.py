"""Classification with probabilities that allow for the weights' uncertainty."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

import autograd_core as ag
from mlp.data.missing import require_labels
from mlp.data.rows import Rows, is_lazy, keeps_index
from mlp.data.types import Array, ArrayLike, Frame, Table
from mlp.estimators.base import BaseMLP, has_partial_fit
from mlp.estimators.sklearn_bases import ClassifierMixin
from mlp.evidence.posterior import variances
from mlp.model.likelihoods import CATEGORICAL
from mlp.model.network import Network


class MLPClassifier(ClassifierMixin, BaseMLP):
    """A neural network for binary, multi-class or multi-label data, with its own regularisation.

    Training and parameters are those of `MLPRegressor`. Probabilities come from the logits
    divided by a temperature that grows with their variance under the weights' posterior:
    they are less extreme where the weights are uncertain, and the likeliest class is unchanged.

    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10
    >>> model = MLPClassifier((5,), random_state=0).fit(X, ["same", "other", "other", "same"] * 10)
    >>> model.predict([[0, 1], [1, 1]]).tolist()
    ['other', 'same']
    """

    classes_: np.ndarray
    _is_multilabel: bool

    @keeps_index
    def predict(self, X: Table) -> np.ndarray:
        """The likeliest class of each row, or 0 or 1 for each label."""
        if isinstance(X, ag.Tensor):
            raise TypeError("a class has no derivative; differentiate predict_proba instead")
        return self._map(MLPClassifier._labels, X)

    @keeps_index
    def predict_proba(self, X: Table) -> np.ndarray:
        """A probability for each of `classes_`. Differentiable in X, and lazy on Dask."""
        return self._map(MLPClassifier._probabilities, X, uncertain=self._fitted().by_evidence)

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
        uncertain = self._fitted().by_evidence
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
        choices = self._choose(self._committee.logits(self._preprocessor.scale_inputs(X)))
        return choices if self._is_multilabel else self.classes_[choices[:, 0]]

    def _choose(self, logits: Array) -> np.ndarray:
        """Targets as the network has them: 0 or 1 for each output, or a column of class numbers."""
        if self._likelihood() == "categorical":
            return np.argmax(logits, axis=1, keepdims=True)
        return np.where(logits > 0, 1, 0)

    def _outputs(self, X: Array) -> Array:
        committee, inputs = self._committee, self._preprocessor.scale_inputs(X)
        logits = committee.logits(inputs)
        if not committee.by_evidence:
            # A lightly penalised network saturates, where linearising it would doubt everything.
            return committee.net.likelihood.output(logits)
        covariance = committee.covariance(inputs)
        if np.ndim(unknown := self._preprocessor.unknown_variance(committee.logits, X)):
            covariance = covariance + np.expand_dims(unknown, 2) * np.eye(self.n_outputs_)
        if committee.net.likelihood == CATEGORICAL:
            square, variance = _pairwise_moments(logits, covariance)
            # An empirical correction: the Gaussian overstates doubt more, the more classes it has.
            variance = variance / (committee.net.n_outputs - 1)
        else:
            square, variance = logits**2, variances(covariance)
        return committee.net.likelihood.output(logits / temperature(square, variance))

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
            self.classes_, self._is_multilabel = found, labels.ndim == 2
            self.n_outputs_ = len(found) if self._is_multilabel or len(found) > 2 else 1
        if self._is_multilabel != (labels.ndim == 2):
            raise ValueError("y must be multi-label if and only if it was in the first fit")
        if self._is_multilabel:
            return labels.astype(float)
        number = partial(_class_numbers, self.classes_)
        t = labels.map_blocks(number, meta=np.empty(0)) if is_lazy(labels) else number(labels)
        return t[:, None]

    def _held_out_score(self, net: Network, w: np.ndarray, rows: Rows) -> float:
        choices = self._choose(net.logits(w, rows.X))
        return float(accuracy_score(rows.t, choices, sample_weight=rows.sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def temperature(square: Array, variance: Array) -> Array:
    """T(a², variance): σ(a / T) is the mean of σ over N(a, variance), to 5% in the log-odds.

    MacKay's (1992) T² = 1 + s, with s = π variance / 8, gives a Gaussian's tail the weight of a
    logistic's. The divisor here restores it: log-odds grow as a² / (2 variance).
    """
    s = np.pi / 8 * variance
    return np.sqrt(1 + s / (1 + (np.pi / 16) ** 2 * square / (1 + s)))


def _pairwise_moments(logits: Array, covariance: Array) -> tuple[Array, Array]:
    """The square and the variance of a_i - a_j, averaged over pairs i ≠ j with weights p_i p_j."""
    first, second = np.triu_indices(logits.shape[1], 1)
    weights = ag.softmax(logits[:, first] + logits[:, second], axis=-1)
    own = variances(covariance)
    variance = np.maximum(own[:, first] + own[:, second] - 2 * covariance[:, first, second], 0.0)
    square = (logits[:, first] - logits[:, second]) ** 2
    return np.sum(weights * square, axis=1)[:, None], np.sum(weights * variance, axis=1)[:, None]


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
