"""One view of the two things that can be plotted: an objective's network, and an estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mlp.data.validation import as_floats, as_vector, require_finite
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN
from mlp.objective import Objective
from mlp.optimizers.result import Result

# More points than this hide each other, and make a picture slow and large.
MOST_POINTS = 2000


@dataclass(frozen=True)
class Fitted:
    """A model with a sample of its data. The functions take X of shape (N, D)."""

    X: Any  # an array or a DataFrame
    t: np.ndarray  # (N, K) targets, or one column of class numbers if there are `classes`
    inputs: list[str]
    outputs: list[str]
    predict: Callable[[Any], Any]  # (N, K) outputs or probabilities
    classes: list[str] | None = None  # of a model that picks one class a row
    is_multilabel: bool = False
    noise: np.ndarray | None = None  # (K,) standard deviations of the targets about the output
    spread: Callable[[Any], Any] | None = None  # (N, K) standard deviations of the output
    hidden: Callable[[Any], Any] | None = None  # (N, M) outputs of the last hidden layer

    def output_index(self, output: int | str) -> int:
        return index_of(output, self.outputs, "output")

    def column(self, j: int) -> np.ndarray:
        """The sample's values of one input, which must be numeric."""
        values = self.X.iloc[:, j] if _is_pandas(self.X) else self.X[:, j]
        return as_floats(values, f"the input {self.inputs[j]!r}")

    def rows(self, varied: dict[int, np.ndarray], at: Any = None) -> Any:
        """Rows like X's, with these columns varied and the others as in `at`, or else typical."""
        n_inputs = len(self.inputs)
        row = list(map(self._typical, range(n_inputs))) if at is None else at
        row = np.ravel(np.asarray(row, dtype=object))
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

    def _typical(self, j: int) -> Any:
        return self.X.iloc[:, j].mode()[0] if self._is_label(j) else np.median(self.column(j))


def _is_pandas(table: Any) -> bool:
    return hasattr(table, "iloc")


def as_fitted(model: Any, data: tuple[Any, ...]) -> Fitted:
    """The view of `(E, w)` or of `(estimator, X, y)`."""
    if isinstance(model, Objective) and len(data) == 1:
        return _from_objective(model, *data)
    if hasattr(model, "predict") and len(data) == 2:
        return _from_estimator(model, *data)
    raise TypeError(
        "pass an Objective and its weights, as (E, w), or a fitted estimator and data, as "
        f"(model, X, y); got a {type(model).__name__} and {len(data)} more arguments"
    )


def point_of(w: Any) -> np.ndarray:
    """The parameters in an array, in the result of `minimize`, or in a posterior."""
    point = as_floats(w.x if isinstance(w, Result) else getattr(w, "weights", w), "w")
    require_finite(point, "w")
    return point


def require_objective(E: Any) -> None:
    if not isinstance(E, Objective):
        raise TypeError(f"E must be an mlp.Objective; got {type(E).__name__}")


def index_of(choice: int | str, names: list[str], what: str) -> int:
    """The position that a name or a number stands for."""
    if choice in names:
        return names.index(choice)  # type: ignore[arg-type]
    if isinstance(choice, int | np.integer) and -len(names) <= choice < len(names):
        return int(choice) % len(names)
    raise ValueError(f"{what} must be a number below {len(names)} or in {names}; got {choice!r}")


def numbered(letter: str, count: int) -> list[str]:
    """x₁, x₂, ..., or plain x if there is only one."""
    subscripts = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    return [letter + str(n + 1).translate(subscripts) * (count > 1) for n in range(count)]


def _sample(n_rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_POINTS), replace=False))


def _from_objective(E: Objective, given: Any) -> Fitted:
    net, rows = E.net, _sample(E.n_rows)
    w = as_vector(point_of(given), "w", net.n_weights)
    X, t = (np.asarray(array[rows], dtype=float) for array in (E.X, E.t))
    known: dict[str, Any] = {"predict": partial(net, w)}
    if len(net.sizes) > 2:
        known["hidden"] = lambda X: net.hidden(w, X)[-1]
    if net.likelihood == CATEGORICAL:
        known["classes"] = [f"class {k}" for k in range(net.n_outputs)]
        t = t if t.shape[1] == 1 else np.argmax(t, axis=1, keepdims=True)
    elif net.likelihood == BERNOULLI:
        known["is_multilabel"] = True
    elif net.likelihood == GAUSSIAN and hasattr(given, "predict"):
        known["spread"] = lambda X: np.sqrt(given.predict(X)[1])
        known["noise"] = np.broadcast_to(given.noise_precision, net.n_outputs) ** -0.5
    elif net.likelihood == GAUSSIAN:
        known["noise"] = E.ml_noise_precision(w, per_output=True) ** -0.5
    # A user's likelihood may have further outputs, such as a variance, that have no target.
    outputs = numbered("y", net.n_outputs)[: t.shape[1]]
    return Fitted(X, t, numbered("x", net.n_inputs), outputs, **known)


def _from_estimator(model: Any, X: Any, y: Any) -> Fitted:
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
    rows = _sample(len(X))
    X, y = (each.iloc[rows] if _is_pandas(each) else np.asarray(each)[rows] for each in (X, y))
    model.predict(X)  # The estimator's own checks say best what is wrong with X.
    t = np.asarray(y).reshape(len(rows), -1)
    inputs = list(map(str, getattr(X, "columns", numbered("x", X.shape[1]))))
    named = getattr(y, "columns", [y.name] if getattr(y, "name", None) else None)
    outputs = numbered("y", t.shape[1]) if named is None else list(map(str, named))

    known: dict[str, Any] = {}
    if not hasattr(model, "predict_proba"):
        known["predict"] = lambda X: np.reshape(model.predict(X), (len(X), -1))
    elif t.shape[1] > 1:
        known.update(predict=model.predict_proba, is_multilabel=True)
    else:
        known.update(predict=model.predict_proba, classes=list(map(str, model.classes_)))
        t = _class_numbers(t, model.classes_)
    if hasattr(model, "noise_std_"):
        with_std = partial(model.predict, return_std=True, include_noise=False)
        known["spread"] = lambda X: np.reshape(with_std(X)[1], (len(X), -1))
        known["noise"] = np.ravel(model.noise_std_)
    return Fitted(X, as_floats(t, "y"), inputs, outputs, **known)


def _class_numbers(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    matches = labels == classes
    if not matches.any(axis=1).all():
        unknown = labels[~matches.any(axis=1)].item(0)
        raise ValueError(f"y holds the label {unknown!r}, which the model was not fitted on")
    return np.argmax(matches, axis=1, keepdims=True)
