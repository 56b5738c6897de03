"""Functions that change an array's shape. Where NumPy gives a view, so do they."""

import math
import operator
import typing
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd_core.graph.dispatch import GIVE_ARRAYS, GIVE_VIEWS, implements
from autograd_core.graph.errors import UnknownValueError, UnsupportedError
from autograd_core.graph.handles.view import View, view
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.operands import axes_of, fresh, operand
from autograd_core.ops.elementwise import broadcast_shape
from autograd_core.ops.layout import expand, permute, reshape_to
from autograd_core.typing import Array, ArrayLike, Axis, Function, Shape, ShapeLike

GIVE_VIEWS.update([np.reshape, np.squeeze, np.transpose, np.moveaxis])
GIVE_ARRAYS.update([np.broadcast_to, np.expand_dims])

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])


def as_shape(shape: ShapeLike) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))


def _reshaped(a: Tensor, target: Shape, surely_shared: bool, as_numpy: Function) -> Tensor:
    """NumPy reshapes without a copy only where the layout allows, which matters after a write."""

    def require_shared_memory(base: Tensor) -> None:
        if surely_shared or not base.size:
            return
        layout = base._layout()
        if not np.may_share_memory(layout, as_numpy(layout)):
            raise UnsupportedError(
                "An in-place write involves the reshape of a transposed or strided Tensor, which "
                "may or may not share its memory. Take a .copy() of the reshaped Tensor first."
            )

    def read(base: Tensor, changed: bool) -> Tensor:
        if changed:
            require_shared_memory(base)
        return typing.cast(Tensor, fresh(reshape_to(base, target)))

    def write(base: Tensor, contents: Tensor) -> Tensor:
        require_shared_memory(base)
        return typing.cast(Tensor, reshape_to(contents, base.shape))

    return view(a, read, write)


@implements(np.copy)
def copy(a: Array, order: str | None = "K") -> Array:
    """In Fortran's order it is the transpose of an array in C's, so reshapes share as in NumPy."""
    if order != "F" or a.ndim < 2:
        return fresh(a)
    turned = permute(a, range(a.ndim)[::-1])
    return transpose(fresh(reshape_to(reshape_to(turned, (a.size,)), turned.shape)))


def in_order(a: Tensor, order: Any) -> Array:
    """`a` itself if it lies in memory in this order, as in NumPy, and otherwise a copy."""
    try:
        return a if a._layout().flags[order] else copy(a, order)
    except UnknownValueError:  # a capture has no layouts, so a write to the result raises
        if order == "C" and not isinstance(a, View):
            return a
        return _reshaped(a, a.shape, False, partial(np.asarray, order=order))


def _is_fortran(order: str) -> bool:
    if order not in ("C", "F"):
        raise UnsupportedError(f"A Tensor has no memory order {order!r}; use 'C' or 'F'.")
    return order == "F"


@implements(np.reshape)
def reshape(a: Tensor, shape: ShapeLike, order: str = "C") -> Tensor:
    target = as_shape(shape)
    if _is_fortran(order):
        return reshape(a.T, target[::-1]).T
    if target.count(-1) == 1 and (known := -math.prod(target)):
        target = tuple([a.size // known if n == -1 else n for n in target])
    if math.prod(target) != a.size or min(target, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {a.size} into shape {as_shape(shape)}")
    same_axes = a.ndim == 1 or [n for n in a.shape if n != 1] == [n for n in target if n != 1]
    return _reshaped(a, target, same_axes, lambda layout: layout.reshape(target))


@implements(np.ravel)
def ravel(a: Tensor, order: str = "C") -> Tensor:
    if _is_fortran(order):
        return ravel(a.T)
    return _reshaped(a, (a.size,), a.ndim == 1 and not isinstance(a, View), np.ravel)


@implements(np.transpose)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Tensor:
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"axes {axes} do not match an array of shape {a.shape}")
    return view(
        a,
        lambda base, changed: fresh(permute(base, order)),
        lambda base, contents: permute(contents, [order.index(axis) for axis in range(a.ndim)]),
    )


@implements(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.moveaxis)
def moveaxis(a: Array, source: ShapeLike, destination: ShapeLike) -> Array:
    # An array without data whose lengths number its axes shows where NumPy puts each.
    numbered = np.broadcast_to(0, range(a.ndim))
    return transpose(a, np.moveaxis(numbered, source, destination).shape)


@implements(np.expand_dims)
def expand_dims(a: Tensor, axis: ShapeLike) -> Tensor:
    return reshape(a, np.expand_dims(np.broadcast_to(0, a.shape), axis).shape)


def _with_shape(a: Any, shape: Shape) -> Any:
    return a if shape == a.shape else np.reshape(a, shape)


@implements(np.squeeze)
def squeeze(a: Tensor, axis: Axis = None) -> Tensor:
    return _with_shape(a, np.squeeze(np.broadcast_to(0, a.shape), axis).shape)


def _refuse_write(base: Tensor, contents: Tensor) -> Tensor:
    raise ValueError("This view of a Tensor is read-only, as in NumPy. Take a .copy() first.")


def read_only_view(a: Tensor, read: Function, as_numpy: Function) -> Tensor:
    """`read(a)` as a view, whose memory layout is that which `as_numpy` gives an array."""
    return view(
        a,
        lambda base, changed: fresh(read(base)) if isinstance(base, Tensor) else as_numpy(base),
        _refuse_write,
    )


@implements(np.broadcast_to)
def broadcast_to(array: Tensor, shape: ShapeLike) -> Tensor:
    target = as_shape(shape)
    if broadcast_shape(array.shape, target) != target:
        raise ValueError(f"cannot broadcast shape {array.shape} to shape {target}")
    return read_only_view(array, lambda a: expand(a, target), lambda a: np.broadcast_to(a, target))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    arrays = [operand(arg) for arg in args]
    shape = broadcast_shape(*[array.shape for array in arrays])
    return tuple(
        x if x.shape == shape and getattr(x, "_is_array", True) else np.broadcast_to(x, shape)
        for x in arrays
    )


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Tensor) -> Tensor:
    return swapaxes(x, -1, -2)


@implements(np.rollaxis)
def rollaxis(a: Tensor, axis: int, start: int = 0) -> Tensor:
    return transpose(a, np.rollaxis(np.broadcast_to(0, range(a.ndim)), axis, start).shape)


def _register_at_least(function: Function) -> None:
    def padded(array: Array) -> Array:
        return _with_shape(array, function(np.broadcast_to(0, array.shape)).shape)

    @implements(function)
    def at_least(*arrays: ArrayLike) -> Array | tuple[Array, ...]:
        results = tuple(padded(operand(array)) for array in arrays)
        return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _register_at_least(_function)


@implements(np.flip)
def flip(m: Tensor, axis: Axis = None) -> Tensor:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Tensor, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    first, second = normalize_axis_tuple(axes, m.ndim)
    turned = m[...]
    for _ in range(k % 4):
        turned = swapaxes(flip(turned, second), first, second)
    return turned
