"""Turning what users hold into clean arrays, or saying what is wrong with it."""

from __future__ import annotations

from functools import partial
from typing import NoReturn, cast

import numpy as np

import autograd_core as ag
from mlp.data.missing import require_numbers
from mlp.data.rows import is_lazy
from mlp.data.types import Array, Table

FLOAT = np.dtype(float)
# A larger array is read where it lies, if it is read-only and needs no conversion.
LARGEST_COPY_BYTES = 2**25


def as_floats(x: Table, name: str) -> np.ndarray:
    """x as a float64 array, without a copy if it is one. A Tensor stays as it is."""
    if (type(x) is np.ndarray and x.dtype is FLOAT) or isinstance(x, ag.Tensor):
        return x  # type: ignore[return-value]
    if hasattr(x, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    require_numbers(x, name)
    try:
        array = np.asarray(x)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def as_vector(x: Table, name: str, n_weights: int) -> np.ndarray:
    """x as a vector with one entry for each weight."""
    vector = as_floats(x, name)
    if vector.shape != (n_weights,):
        raise ValueError(
            f"{name} must be a vector of length {n_weights}, the network's number of weights; "
            f"got shape {vector.shape}"
        )
    return vector


def as_coefficient(x: Table, name: str, length: int, each: str) -> np.ndarray | float:
    """x as one non-negative float, or as a private vector of them."""
    array = as_floats(x, name)
    if array.shape not in ((), (length,)):
        raise ValueError(
            f"{name} must be a number, or {length} numbers (one for each {each}); "
            f"got shape {array.shape}"
        )
    if isinstance(array, ag.Tensor):
        return array
    if not np.all((array >= 0) & (array < np.inf)):
        raise ValueError(f"{name} must be finite and not negative; got {x}")
    return read_only(array.copy()) if array.ndim else float(array)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of the array that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


class ReadOnlyList(list):
    """A result that is worked out on each request, where a write would be lost."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this list is read-only; change a copy.deepcopy of it")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return list, (list(self),)


def as_rows(x: Table, name: str) -> np.ndarray:
    """x as an array of numbers. Data on disk or on a cluster are converted later, by blocks."""
    if is_lazy(x):
        from mlp.data import cluster

        x = cluster.as_array(x, partial(require_numbers, name=name))
    elif not isinstance(x, np.memmap):
        return as_floats(x, name)
    as_floats(np.empty(0, x.dtype), name)
    return cast("np.ndarray", x)


def as_inputs(table: Table, n_inputs: int) -> np.ndarray:
    """X with shape (N, D). A network with one input also takes shape (N,)."""
    X = as_rows(table, "X")
    if X.ndim == 1 and n_inputs == 1:
        return X[:, None]
    if X.ndim != 2 or X.shape[1] != n_inputs:
        hint = "; write X[None, :] for a single row" if X.shape == (n_inputs,) else ""
        raise ValueError(
            f"X must have shape (rows, {n_inputs}), a column for each of the network's inputs; "
            f"got shape {X.shape}{hint}"
        )
    return X


def private_copy(array: object) -> object:
    """A private copy, so that the caller's later writes change nothing, unless none can come."""
    if not isinstance(array, np.ndarray):
        return array
    is_large_and_clean = array.nbytes > LARGEST_COPY_BYTES and array.flags.c_contiguous
    stays = (is_large_and_clean and not array.flags.writeable) or isinstance(array, np.memmap)
    return read_only(array if stays else array.copy())


def require_finite(x: Array, name: str) -> None:
    """Raise if an array holds NaN or infinity. A Tensor's values may not be known yet."""
    if isinstance(x, ag.Tensor) or np.isfinite(x).all():
        return
    first = tuple(np.argwhere(~np.isfinite(x))[0])
    what = "NaN" if np.isnan(x[first]) else "an infinite value"
    where = f" in column {first[1]}" if x.ndim == 2 else ""
    raise ValueError(f"{name} contains {what}{where}; every value must be finite")
