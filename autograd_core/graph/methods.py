"""The ndarray methods of a Tensor. Each calls the NumPy function of its name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from autograd_core.typing import Array, ArrayLike, Function

if TYPE_CHECKING:
    from autograd_core.graph.tensor import Tensor


def _method(function: Function) -> Callable[..., Tensor]:
    return lambda self, *args, **options: function(self, *args, **options)


def _discrete(function: Function) -> Callable[..., Array]:
    """Truth values and positions have no slope, so they are plain arrays where they are known."""
    return _method(function)


def _in_place(function: Function) -> Callable[..., None]:
    return lambda self, *args, **options: np.copyto(self, function(self, *args, **options))


def _plain(a: Tensor) -> np.ndarray:
    """Traced floats raise the error that says how to get plain numbers."""
    return np.asarray(a._answer() if a.dtype.kind in "iu" else a)


def _spread(arguments: tuple[int, ...]) -> int | tuple[int, ...]:
    """Both x.reshape(2, 3) and x.reshape((2, 3))."""
    return arguments[0] if len(arguments) == 1 else arguments


class _Flat:
    """`a.flat`, which reads and writes the elements by their places in order."""

    def __init__(self, array: Tensor) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._array.ravel())

    def __getitem__(self, key: object) -> Tensor:
        return self._array.ravel()[key].copy()

    def __setitem__(self, key: slice | Array, value: ArrayLike) -> None:
        self._array.put(np.arange(len(self), like=self._array)[key], value)


class ArrayMethods:
    __slots__ = ()

    all = _discrete(np.all)
    any = _discrete(np.any)
    argmax = _discrete(np.argmax)
    argmin = _discrete(np.argmin)
    argpartition = _discrete(np.argpartition)
    argsort = _discrete(np.argsort)
    astype = _method(np.astype)
    choose = _method(np.choose)
    clip = _method(np.clip)
    compress = _method(lambda a, condition, axis=None: np.compress(condition, a, axis))
    # Unlike the ufunc, the method gives a real array itself.
    conj = conjugate = _method(lambda a: np.conjugate(a) if a.dtype.kind == "c" else a)
    # np.copy makes a scalar an array.
    copy = _method(lambda a, order="C": np.copy(a, order) if a.shape else np.astype(a, a.dtype))
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    fill = _in_place(lambda a, value: value)
    flat = property(_Flat)
    flatten = _method(lambda a, order="C": np.ravel(a, order).copy())
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _discrete(np.nonzero)
    partition = _in_place(np.partition)
    prod = _method(np.prod)
    put = _method(np.put)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    reshape = _method(lambda a, *shape, order="C": np.reshape(a, _spread(shape), order=order))
    round = _method(np.round)
    searchsorted = _discrete(np.searchsorted)
    sort = _in_place(np.sort)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    transpose = _method(lambda a, *axes: np.transpose(a, _spread(axes) if axes else None))
    var = _method(np.var)
    view = _method(lambda a, dtype=None: a[...] if dtype is None else np.asarray(a).view(dtype))
    item = _method(lambda a, *index: _plain(a).item(*index))
    tolist = _method(lambda a: _plain(a).tolist())
