"""Picking elements by position or by condition."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.graph.errors import ConversionError
from autograd_core.graph.node import Node, walk
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import trace_of
from autograd_core.numpy_api.indexing import getitem
from autograd_core.numpy_api.operands import flat_unless, fresh, known, operand
from autograd_core.ops.elementwise import broadcast_shape, cast
from autograd_core.ops.gathering import checked_index, gather, resized
from autograd_core.typing import Array, ArrayLike, Function

GIVE_ARRAYS.update([np.select, np.piecewise])


def _integers(indices: ArrayLike) -> Array:
    indices = operand(indices)
    if indices.dtype.kind in "fc" and indices.size:
        raise IndexError("An index must hold integers, not floats.")
    return cast(indices, np.intp)


def _in_range(indices: ArrayLike, size: int, mode: str) -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = _integers(indices)
    if mode == "raise":
        return indices
    return indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)


@implements(np.take)
def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise"
) -> Array:
    a, axis = flat_unless(a, axis)
    indices = _in_range(indices, a.shape[axis], mode)
    return fresh(getitem(a, (*[slice(None)] * axis, indices)))


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    arr, axis = flat_unless(arr, axis)
    indices = _integers(indices)
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of axes")
    broadcast_shape(resized(arr.shape, axis, 1), indices.shape)
    return gather(arr, checked_index(indices, size=arr.shape[axis]), axis=axis)


@implements(np.delete)
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_unless(arr, axis)
    return take(arr, np.delete(np.arange(arr.shape[axis]), known(obj)), axis)


@implements(np.compress)
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    return take(a, np.flatnonzero(known(condition)), axis)


implements(np.extract)(lambda condition, arr: compress(condition, arr))


@implements(np.select)
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> ArrayLike:
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = np.where(condition, choice, result)
    return result


@implements(np.choose)
def choose(a: ArrayLike, choices: Sequence[ArrayLike], *, mode: str = "raise") -> Array:
    index, *options = np.broadcast_arrays(_in_range(a, len(choices), mode), *map(operand, choices))
    # Unlike an index, a choice may not be negative.
    index = np.where(index < 0, len(options), index)
    return take_along_axis(np.stack(options), index[None], 0)[0]


@implements(np.piecewise)
def piecewise(
    x: ArrayLike,
    condlist: Any,
    funclist: Sequence[Function | ArrayLike],
    *args: object,
    **kw: object,
) -> Array:
    x = operand(x)
    single = not isinstance(condlist, list | tuple) and np.ndim(condlist) == x.ndim
    conditions = [cast(operand(each), bool) for each in ([condlist] if single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    elif len(funclist) != len(conditions):
        raise ValueError(f"{len(conditions)} conditions need as many functions, or one more")
    result = np.zeros(x.shape, x.dtype)
    for condition, piece in zip(conditions, funclist, strict=True):
        if callable(piece):
            piece = _on_chosen(lambda part, f=piece: f(part, *args, **kw), x, condition)
        result = np.where(condition, cast(operand(piece), x.dtype), result)
    return result


def _is_elementwise(result: Node, argument: Node) -> bool:
    dependent = {argument}
    for node in walk([result]):
        if not dependent.isdisjoint(node.inputs):
            dependent.add(node)
    return all(node.primitive.elementwise for node in dependent - {argument})


def _on_chosen(function: Function, x: Array, condition: Array) -> ArrayLike:
    """An array that holds function(x[condition]) where the condition is true."""
    if isinstance(x, Tensor) and (isinstance(condition, Tensor) or trace_of(x).comparisons):
        # The condition is unknown or may be at a tie. An elementwise function can take all of x.
        with np.errstate(all="ignore"):
            whole = function(fresh(x))
        if not isinstance(whole, Tensor) or _is_elementwise(whole.node, x.node):
            return whole
    chosen = np.broadcast_to(known(condition), x.shape)
    if not chosen.any():
        return 0
    values = operand(function(x[chosen]))
    return np.broadcast_to(values, (chosen.sum(),))[np.maximum(chosen.cumsum() - 1, 0)].reshape(
        x.shape
    )


def writable(target: Array) -> Tensor:
    if not isinstance(target, Tensor):
        raise ConversionError(
            "Writing a Tensor into a plain array would lose its graph. Make the array with "
            "autograd_core.numpy, or with np.zeros(shape, like=t) or np.array(a, like=t)."
        )
    return target


@implements(np.copyto)
def copyto(dst: Array, src: ArrayLike, *, where: ArrayLike = True) -> None:
    writable(dst)[...] = src if where is True else np.where(where, src, dst)


@implements(np.put)
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    flat = writable(a).flatten()
    indices = _in_range(ind, a.size, mode).ravel()
    flat[indices] = np.resize(operand(v), indices.size)
    a[...] = flat.reshape(a.shape)


@implements(np.putmask)
def putmask(a: Array, mask: ArrayLike, values: ArrayLike) -> None:
    copyto(a, np.resize(operand(values), np.shape(a)), where=np.reshape(mask, np.shape(a)))


@implements(np.place)
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    put(arr, np.flatnonzero(known(mask)), vals)


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int) -> None:
    key: list[Array] = list(np.ix_(*map(np.arange, writable(arr).shape)))
    key[axis] = _integers(indices)
    writable(arr)[tuple(key)] = values
