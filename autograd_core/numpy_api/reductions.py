"""Sums, products and extremes along axes, and their running forms."""

import math

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.numpy_api.operands import (
    axes_of,
    equality,
    flat_unless,
    fresh,
    merged_last,
    operand,
)
from autograd_core.ops import cumulative
from autograd_core.ops.arithmetic import equal, not_equal
from autograd_core.ops.elementwise import cast
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.gathering import resized
from autograd_core.ops.layout import expand, kept_shape, reduce_sum, reshape_to
from autograd_core.typing import Array, ArrayLike, Axis, DType, Function


def with_kept(result: Array, a: Array, axis: Axis, keepdims: bool) -> Array:
    """The result of reducing `a` over `axis`, with those axes put back if `keepdims`."""
    return reshape_to(result, kept_shape(a.shape, axes_of(axis, a.ndim))) if keepdims else result


def reduce(primitive: Primitive, a: Array, axis: Axis, keepdims: bool) -> Array:
    axes = axes_of(axis, a.ndim)
    if a.dtype.kind == "c" and primitive in (reduce_max, reduce_min):  # in NumPy's order
        rows = merged_last(a, axes)
        index = (np.argmax if primitive is reduce_max else np.argmin)(rows, -1, keepdims=True)
        return with_kept(np.take_along_axis(rows, index, -1)[..., 0][()], a, axis, keepdims)
    return with_kept(primitive(a, axes=axes) if axes else fresh(a), a, axis, keepdims)


def _widened(a: ArrayLike, dtype: DType | None) -> Array:
    """`a` in the dtype in which NumPy adds or multiplies it up."""
    a = operand(a)
    if dtype is None and not is_differentiable(a.dtype):
        dtype = np.zeros(0, a.dtype).sum().dtype
    return a if dtype is None else cast(a, dtype)


def _only(a: Array, where: ArrayLike, neutral: ArrayLike) -> Array:
    return (
        a if where is True else np.where(np.broadcast_to(where, a.shape), a, cast(neutral, a.dtype))
    )


def count_of(a: Array, axis: Axis, keepdims: bool = False, where: ArrayLike = True) -> Array | int:
    """How many elements of `a` go into each result of a reduction."""
    if where is True:
        return a.size if axis is None else math.prod(a.shape[k] for k in axes_of(axis, a.ndim))
    dtype = np.finfo(a.dtype).dtype if is_differentiable(a.dtype) else np.float64
    return reduce(reduce_sum, expand(cast(operand(where), dtype), a.shape), axis, keepdims)


@implements(np.sum)
def sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DType | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    total = reduce(reduce_sum, _only(_widened(a, dtype), where, 0), axis, keepdims)
    return total if initial is None else total + cast(initial, total.dtype)


@implements(np.mean)
def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DType | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Array:
    a = operand(a)
    if dtype is None and not is_differentiable(a.dtype):
        dtype = np.float64
    total = sum(a, axis, dtype, keepdims=keepdims, where=where)
    return cast(total / count_of(a, axis, keepdims, where), total.dtype)


def folded(ufunc: np.ufunc, a: Array, axis: Axis, keepdims: bool) -> Array:
    """ufunc.reduce, for an associative ufunc that has no primitive of its own for that."""
    rows = merged_last(a, axes_of(axis, a.ndim))
    if not rows.shape[-1]:
        neutral = ufunc.reduce(np.zeros(rows.shape, a.dtype), axis=-1)
        return with_kept(sum(rows, -1) + neutral, a, axis, keepdims)
    return with_kept(cumulative.fold(ufunc, rows, rows.ndim - 1), a, axis, keepdims)


@implements(np.prod)
def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DType | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    product = folded(np.multiply, _only(_widened(a, dtype), where, 1), axis, keepdims)
    return product if initial is None else product * cast(initial, product.dtype)


def _extreme(primitive: Primitive) -> Function:
    def extreme(
        a: ArrayLike,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        if initial is None:
            if where is not True:
                raise ValueError("A maximum or minimum with `where` needs an `initial` value.")
            return reduce(primitive, a, axis, keepdims)
        a = operand(a)
        initial = cast(initial, a.dtype)
        rows = merged_last(_only(a, where, initial), axes_of(axis, a.ndim))
        rows = np.concatenate([rows, expand(initial, (*rows.shape[:-1], 1))], axis=-1)
        return with_kept(reduce(primitive, rows, -1, False), a, axis, keepdims)

    return extreme


max = implements(np.max, np.amax)(_extreme(reduce_max))
min = implements(np.min, np.amin)(_extreme(reduce_min))


@implements(np.ptp)
def ptp(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


@implements(np.any)
def any(
    a: ArrayLike, axis: Axis = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Array:
    truth = a if (a := operand(a)).dtype == bool else equality(not_equal, a, 0)
    return reduce(reduce_sum, _only(truth, where, False), axis, keepdims)


@implements(np.all)
def all(
    a: ArrayLike, axis: Axis = None, *, keepdims: bool = False, where: ArrayLike = True
) -> Array:
    is_zero = np.logical_not(a) if (a := operand(a)).dtype == bool else equality(equal, a, 0)
    return ~any(is_zero, axis, keepdims=keepdims, where=where)


@implements(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return sum(a != 0, axis, keepdims=keepdims)


@implements(np.cumsum)
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DType | None = None) -> Array:
    a, axis = flat_unless(_widened(a, dtype), axis)
    return cumulative.cumsum(a, axis=axis)


@implements(np.cumprod)
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DType | None = None) -> Array:
    return cumulative.running(np.multiply, *flat_unless(_widened(a, dtype), axis))


def _register_cumulative(function: Function, running: Function, neutral: int) -> None:
    @implements(function)
    def cumulative(
        x: Array,
        *,
        axis: int | None = None,
        dtype: DType | None = None,
        include_initial: bool = False,
    ) -> Array:
        if axis is None and x.ndim > 1:
            raise ValueError(f"{function.__name__} needs an axis for shape {x.shape}.")
        x, axis = flat_unless(x, axis)
        result = running(x, axis, dtype)
        first = np.full(resized(x.shape, axis, 1), neutral, result.dtype)
        return np.concatenate([first, result], axis) if include_initial else result


_register_cumulative(np.cumulative_sum, cumsum, 0)
_register_cumulative(np.cumulative_prod, cumprod, 1)
