"""The data of a curve: checked, without missing points, and weighted by their errors."""

from typing import Any, NamedTuple

import numpy as np

from mlp.optimizers.parameters import is_finite, real_array


class Observations(NamedTuple):
    x: Any  # an array, or whatever else the model takes
    y: np.ndarray
    sigma: np.ndarray | None = None  # of each point
    weights: np.ndarray | None = None  # 1 / sigma, or the matrix that makes the errors independent
    names: tuple[str, str] = ("x", "y")

    def common_sigma(self) -> float | None:
        if self.sigma is None:
            return 1.0
        counted = self.sigma[self.sigma < np.inf]
        return float(counted[0]) if np.allclose(counted, counted[0], atol=0) else None

    def log_variances(self) -> float:
        """The logarithm of the determinant of the errors' covariance."""
        if self.weights is None:
            return 0.0
        diagonal = np.diagonal(self.weights) if self.weights.ndim == 2 else self.weights
        return -2 * float(np.sum(np.log(diagonal[diagonal > 0])))


def observe(
    xdata: Any, ydata: Any, sigma: Any, nan_policy: str | None, check_finite: bool | None
) -> Observations:
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit'; got {nan_policy!r}")
    names, masked = ("x", "y"), []
    if not (type(xdata) is type(ydata) is np.ndarray and type(sigma) in (np.ndarray, type(None))):
        _require_same_index(xdata, ydata, sigma)
        names = _name(xdata, "x"), _name(ydata, "y")
        masked = [np.ma.getmaskarray(a) for a in (xdata, ydata, sigma) if np.ma.isMaskedArray(a)]
    is_array = isinstance(xdata, list | tuple | range | np.ndarray)
    x, y = real_array(xdata, "xdata") if is_array else xdata, real_array(ydata, "ydata")
    sigma = None if sigma is None else _checked_shape(real_array(sigma, "sigma"), y)
    if masked or nan_policy == "omit":
        holes = [np.isnan(y), _missing(x)] if nan_policy == "omit" else []
        x, y, sigma = _without(x, y, sigma, [*masked, *holes])
    if not y.size:
        raise ValueError("ydata must not be empty")
    for name, array in (
        ("xdata", x if is_array and check_finite is not False else y),
        ("ydata", y),
    ):
        if not is_finite(array):
            name = "ydata" if array is y else name
            raise ValueError(
                f"{name} must not contain infs or NaNs; nan_policy='omit' leaves out NaNs"
            )
    return Observations(x, y, *_errors_and_weights(sigma), names)


def _name(data: object, default: str) -> str:
    name = getattr(data, "name", None) if hasattr(data, "iloc") else None
    return name if isinstance(name, str) else default


def _require_same_index(*data: Any) -> None:
    indexes = [each.index for each in data if hasattr(each, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise ValueError(
            "xdata, ydata and sigma are pandas objects whose index labels differ. Align them, or "
            "call .to_numpy() to pair them by position."
        )


def _checked_shape(sigma: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An error for each point, or a matrix."""
    if sigma.size == 1 or sigma.shape in (y.shape, (y.size,)):
        return sigma.ravel() if sigma.size > 1 else np.full(y.size, sigma.item())
    if sigma.shape != (y.size, y.size):
        raise ValueError(
            f"sigma must be a number, {y.size} errors or a {y.size} x {y.size} covariance matrix; "
            f"got shape {sigma.shape}"
        )
    return sigma


def _missing(x: Any) -> np.ndarray:
    if hasattr(x, "iloc"):
        return x.isna().to_numpy().T
    return np.isnan(x) if isinstance(x, np.ndarray) else np.array(False)


def _without(
    x: Any, y: np.ndarray, sigma: np.ndarray | None, holes: list[np.ndarray]
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """The points that no hole touches. In an array they run along the last axis, if they can."""

    def along_last(array: np.ndarray) -> bool:
        return array.shape[-1:] == y.shape

    if not any(each.any() for each in holes):
        return x, y, sigma
    is_rows = hasattr(x, "iloc") or isinstance(x, np.ndarray)
    if y.ndim != 1 or not is_rows or len(y) not in (x.shape[0], x.shape[-1]):
        raise ValueError(
            "To leave out points, ydata must be a vector and xdata an array or a frame"
        )
    kept = np.ones(len(y), bool)
    for each in filter(np.any, holes):
        kept &= ~(each if along_last(each) else each.T).reshape(-1, len(y)).any(axis=0)
    x = x[..., kept] if isinstance(x, np.ndarray) and along_last(x) else x[kept]
    if sigma is not None:
        sigma = sigma[kept] if sigma.ndim == 1 else sigma[np.ix_(kept, kept)]
    return x, y[kept], sigma


def _errors_and_weights(sigma: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray | None]:
    if sigma is None:
        return None, None
    if sigma.ndim == 1:
        if not sigma.min() > 0:
            raise ValueError(f"sigma must be positive, but holds {sigma.min()}")
        return sigma, 1 / sigma
    from scipy import linalg

    try:
        errors = np.sqrt(np.abs(np.diagonal(sigma)))
        if not np.all(np.abs(sigma - sigma.T) <= 1e-6 * np.outer(errors, errors)):  # as in float32
            raise np.linalg.LinAlgError
        factor = np.linalg.cholesky(sigma)
    except np.linalg.LinAlgError:
        raise ValueError("sigma, as a matrix, must be symmetric and positive definite") from None
    return errors, linalg.solve_triangular(factor, np.eye(len(sigma)), lower=True)
