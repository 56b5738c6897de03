"""The methods of ufuncs: np.add.reduce, np.maximum.accumulate, np.subtract.outer, np.add.at."""

from functools import partial
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.numpy_api.indexing import getitem
from autograd_core.numpy_api.operands import flat_unless, known, only_real, operand
from autograd_core.numpy_api.reductions import folded
from autograd_core.numpy_api.selection import writable
from autograd_core.numpy_api.softmax import logsumexp
from autograd_core.ops.cumulative import running
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import scatter_add
from autograd_core.ops.layout import reshape_to
from autograd_core.typing import Array, ArrayLike, Axis, DType, Function


def _register_reduce(ufunc: np.ufunc, reduction: Function) -> None:
    @implements((ufunc, "reduce"))
    def reduce(
        array: ArrayLike, axis: Axis = 0, dtype: DType | None = None, **options: Any
    ) -> Array:
        array = array if dtype is None else cast(array, dtype)
        return reduction(array, axis=axis, **{"keepdims": False, **options})


def _register_accumulate(ufunc: np.ufunc) -> None:
    @implements((ufunc, "accumulate"))
    def accumulate(array: ArrayLike, axis: int = 0, dtype: DType | None = None) -> Array:
        return running(ufunc, *flat_unless(array if dtype is None else cast(array, dtype), axis))


_REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_and: np.all,
    np.logical_or: np.any,
    np.logaddexp: logsumexp,
    np.logaddexp2: partial(folded, np.logaddexp2),
    np.hypot: lambda a, **options: np.linalg.vector_norm(only_real(a), **options),
}
for _ufunc, _reduction in _REDUCTIONS.items():
    _register_reduce(_ufunc, _reduction)

for _ufunc in (np.maximum, np.minimum, np.logaddexp):
    _register_accumulate(_ufunc)

implements((np.add, "accumulate"))(lambda a, axis=0, dtype=None: np.cumsum(a, axis, dtype))
implements((np.multiply, "accumulate"))(lambda a, axis=0, dtype=None: np.cumprod(a, axis, dtype))


def _outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike) -> Array:
    a, b = operand(a), operand(b)
    return ufunc(reshape_to(a, a.shape + (1,) * b.ndim), b)


for _name in (
    *("add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "hypot"),
    *("logaddexp", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
):
    implements((getattr(np, _name), "outer"))(partial(_outer, getattr(np, _name)))


@implements((np.add, "at"))
def add_at(a: Array, indices: object, b: ArrayLike) -> None:
    places = getitem(np.arange(writable(a).size).reshape(a.shape), indices)
    values = np.broadcast_to(cast(operand(b), a.dtype), places.shape)
    a[...] = a + scatter_add(values.ravel(), places.ravel(), axis=0, size=a.size).reshape(a.shape)


implements((np.subtract, "at"))(lambda a, indices, b: add_at(a, indices, -operand(b)))


@implements((np.add, "reduceat"))
def add_reduceat(
    array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DType | None = None
) -> Array:
    array, axis = flat_unless(array if dtype is None else cast(array, dtype), axis)
    starts = np.asarray(known(indices))
    lengths = np.maximum(np.diff(starts, append=array.shape[axis]), 1)
    segments = np.repeat(np.arange(len(starts)), lengths)
    members = np.arange(len(segments)) + (starts - lengths.cumsum() + lengths)[segments]
    segments = segments.reshape([-1 if each == axis else 1 for each in range(array.ndim)])
    return scatter_add(np.take(array, members, axis), segments, axis=axis, size=len(starts))
