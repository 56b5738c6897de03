"""One view of the two things that can be plotted: an objective's network, and an estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
import pandas as pd

from mlp.data.types import ArrayLike, Table
from mlp.data.validation import as_floats, as_vector, require_finite
from mlp.evidence import Posterior
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN
from mlp.objective import Objective
from mlp.optimizers.result import Result

# More points than this hide each other, and make a picture slow and large.
MOST_POINTS = 2000
Z_95 = 1.959964


class Estimator(Protocol):
    """A fitted model in scikit-learn's manner."""

    @property
    def predict(self) -> Callable[..., object]: ...


Weights: TypeAlias = ArrayLike | Result | Posterior
Run: TypeAlias = Result | Estimator | ArrayLike
# Gives an array of shape (N, ...) for N rows.
RowFunction: TypeAlias = Callable[[Table], np.ndarray]


@dataclass(frozen=True)
class Fitted:
    """A model with a sample of its data. The functions take X of shape (N, D)."""

    X: Any  # an array or a DataFrame
    t: np.ndarray  # (N, K) targets, or one column of class numbers if there are `classes`
    inputs: list[str]
    outputs: list[str]
    predict: RowFunction  # (N, K) outputs or probabilities
    classes: list[str] | None = None  # of a model that picks one class a row
    is_multilabel: bool = False
    noise: np.ndarray | None = None  # (K,) standard deviations of the targets about the output
    std: RowFunction | None = None  # (N, K) standard deviations of the output
    hidden: RowFunction | None = None  # (N, M) outputs of the last hidden layer
    own_interval: RowFunction | None = None  # (2, N, K), of a model whose noise need not be normal

    def interval(self, X: Table) -> np.ndarray:
        """The bounds that hold 95% of new targets, (2, N, K), for a model that has `noise`."""
        if self.own_interval:
            return self.own_interval(X)
        assert self.noise is not None
        std = np.hypot(self.std(X) if self.std else 0.0, self.noise)
        return self.predict(X) + Z_95 * np.array([-1, 1])[:, None, None] * std

    def output_index(self, output: int | str) -> int:
        return index_of(output, self.classes or self.outputs, "output")

    def target(self, k: int) -> tuple[np.ndarray, str]:
        """What output k should give for each row, and its name."""
        if self.classes:
            return (self.t[:, 0] == k).astype(float), f"probability of {self.classes[k]}"
        return self.t[:, k], self.outputs[k]

    def labels(self, k: int) -> np.ndarray:
        """Each row's class number. Label k of a multi-label model has the two classes 0 and 1."""
        return np.round(self.t[:, 0 if self.classes else k]).astype(int)

    def by_class(self, outputs: np.ndarray, k: int) -> np.ndarray:
        """The probabilities of those classes, a column for each."""
        return outputs if self.classes else np.stack([1 - outputs[:, k], outputs[:, k]], axis=1)

    def column(self, j: int) -> np.ndarray:
        """The sample's values of one input, which must be numeric."""
        values = self.X.iloc[:, j] if _is_pandas(self.X) else self.X[:, j]
        return as_floats(values, f"the input {self.inputs[j]!r}")

    def rows(self, varied: dict[int, np.ndarray], at: Table | None = None) -> Table:
        """Rows like X's, with these columns varied and the others as in `at`, or else typical."""
        n_inputs = len(self.inputs)
        given = list(map(self._typical, range(n_inputs))) if at is None else at
        row = np.ravel(np.asarray(given, dtype=object))
        if len(row) != n_inputs:
            raise ValueError(f"at must hold a value for each of {n_inputs} inputs; got {len(row)}")
        columns = np.broadcast_arrays(*(varied.get(j, value) for j, value in enumerate(row)))
        if not _is_pandas(self.X):
            return np.stack(columns, axis=1)
        frame = type(self.X)(dict(zip(self.X.columns, columns, strict=True)))
        kept = [name for j, name in enumerate(frame) if j not in varied and self._is_label(j)]
        return frame.astype(self.X.dtypes[kept].to_dict())

    def _is_label(self, j: int) -> bool:
        return _is_pandas(self.X) and self.X.dtypes.iloc[j].kind not in "iuf"

    def _typical(self, j: int) -> object:
        return self.X.iloc[:, j].mode()[0] if self._is_label(j) else np.nanmedian(self.column(j))


def _is_pandas(table: object) -> bool:
    return hasattr(table, "iloc")


def as_fitted(model: Objective | Estimator, data: tuple[Weights | Table, ...]) -> Fitted:
    """The view of `(E, w)` or of `(estimator, X, y)`."""
    if isinstance(model, Objective) and len(data) == 1:
        return _from_objective(model, *data)
    if hasattr(model, "predict") and len(data) == 2:
        return _from_estimator(model, *data)
    raise TypeError(
        "pass an Objective and its weights, as (E, w), or a fitted estimator and data, as "
        f"(model, X, y); got a {type(model).__name__} and {len(data)} more arguments"
    )


def point_of(w: Weights | Table) -> np.ndarray:
    """The parameters in an array, in the result of `minimize`, or in a posterior."""
    given = w.x if isinstance(w, Result) else w.weights if isinstance(w, Posterior) else w
    point = as_floats(given, "w")
    require_finite(point, "w")
    return point


def path_of(run: Run, n_parameters: int, name: str) -> np.ndarray:
    """The points of a run, one in each row, up to the first that is not finite."""
    given = run.history.path if isinstance(run, Result) else run
    if given is None or hasattr(given, "predict"):
        raise ValueError(f"{name} holds no path; call mlp.minimize with keep_path=True")
    path = as_floats(cast(ArrayLike, given), name)
    if path.ndim != 2 or path.shape[1] != n_parameters:
        raise ValueError(f"a path must have shape (steps, {n_parameters}); got {path.shape}")
    return path[np.logical_and.accumulate(np.isfinite(path).all(axis=1))]


def require_objective(E: object) -> None:
    if not isinstance(E, Objective):
        raise TypeError(f"E must be an mlp.Objective; got {type(E).__name__}")


def index_of(choice: int | str, names: list[str], what: str) -> int:
    """The position that a name or a number stands for."""
    if isinstance(choice, str) and choice in names:
        return names.index(choice)
    if isinstance(choice, int | np.integer) and -len(names) <= choice < len(names):
        return int(choice) % len(names)
    raise ValueError(f"{what} must be a number below {len(names)} or in {names}; got {choice!r}")


def numbered(letter: str, count: int) -> list[str]:
    """x₁, x₂, ..., or plain x if there is only one."""
    subscripts = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    return [letter + str(n + 1).translate(subscripts) * (count > 1) for n in range(count)]


def sample(n_rows: int, most: int = MOST_POINTS) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def _from_objective(E: Objective, given: Weights | Table) -> Fitted:
    net, rows = E.net, sample(E.n_rows)
    w = as_vector(point_of(given), "w", net.n_weights)
    X, t = (np.asarray(array[rows], dtype=float) for array in (E.X, E.t))
    # A user's likelihood may have further outputs, such as a variance, that have no target.
    outputs = numbered("y", net.n_outputs)[: t.shape[1]]
    fitted = Fitted(X, t, numbered("x", net.n_inputs), outputs, partial(net, w))
    if len(net.sizes) > 2:
        fitted = replace(fitted, hidden=lambda X: net.hidden(w, X)[-1])
    if net.likelihood == CATEGORICAL:
        labels = t if t.shape[1] == 1 else np.argmax(t, axis=1, keepdims=True)
        return replace(fitted, t=labels, classes=[f"class {k}" for k in range(net.n_outputs)])
    if net.likelihood != GAUSSIAN:
        return replace(fitted, is_multilabel=net.likelihood == BERNOULLI)
    if isinstance(given, Posterior):
        noise = np.broadcast_to(given.noise_precision, net.n_outputs) ** -0.5
        return replace(fitted, noise=noise, std=lambda X: np.sqrt(given.predict(X)[1]))
    return replace(fitted, noise=np.asarray(E.ml_noise_precision(w, per_output=True)) ** -0.5)


def _from_estimator(model: Any, X: Any, y: Any) -> Fitted:
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
    has_target = np.flatnonzero(~pd.isna(_columns(y)).any(axis=1))
    rows = has_target[sample(len(has_target))]
    X, y = (each.iloc[rows] if _is_pandas(each) else np.asarray(each)[rows] for each in (X, y))
    model.predict(X)  # The estimator's own checks say best what is wrong with X.
    t = _columns(y)
    inputs = list(map(str, getattr(X, "columns", numbered("x", X.shape[1]))))
    named = getattr(y, "columns", [y.name] if getattr(y, "name", None) else None)
    outputs = numbered("y", t.shape[1]) if named is None else list(map(str, named))

    if hasattr(model, "predict_proba"):
        predict = model.predict_proba
        if t.shape[1] > 1:
            return Fitted(X, as_floats(t, "y"), inputs, outputs, predict, is_multilabel=True)
        classes = list(map(str, model.classes_))
        return Fitted(X, _class_numbers(t, model.classes_), inputs, outputs, predict, classes)
    fitted = Fitted(X, as_floats(t, "y"), inputs, outputs, lambda X: _columns(model.predict(X)))
    if not hasattr(model, "noise_std_"):
        return fitted
    with_std = partial(model.predict, return_std=True, include_noise=False)
    return replace(
        fitted,
        noise=np.ravel(model.noise_std_),
        std=lambda X: _columns(with_std(X)[1]),
        own_interval=lambda X: np.stack([_columns(each) for each in model.predict_interval(X)]),
    )


def _columns(values: np.ndarray) -> np.ndarray:
    return np.asarray(values).reshape(len(values), -1)


def _class_numbers(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    matches = labels == classes
    if not matches.any(axis=1).all():
        unknown = labels[~matches.any(axis=1)].item(0)
        raise ValueError(f"y holds the label {unknown!r}, which the model was not fitted on")
    return np.argmax(matches, axis=1, keepdims=True)
