"""Indexing by arrays: one gather, and the scatter-add that is its adjoint.

    gather(x, index, axis)[..., k, ...] = x[..., index[..., k, ...], ...]

`index` has x's rank and dtype intp, and the other axes broadcast. Its entries lie in
range(x.shape[axis]); `checked_index` makes them so.
"""

import math
from collections.abc import Sequence

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.ops.complex import from_parts
from autograd_core.ops.elementwise import Elementwise, broadcast_shape
from autograd_core.ops.layout import expand, reshape_to, sum_to, with_batch
from autograd_core.typing import Array


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _checked_index(index: Array, size: int) -> Array:
    index = np.asarray(index)
    outside = (index < -size) | (index >= size)
    if outside.any():
        raise IndexError(f"index {index[outside][0]} is out of bounds for an axis of size {size}")
    index = index.astype(np.intp)
    return np.where(index < 0, index + size, index)[()]


checked_index = Elementwise(_checked_index, name="checked_index", can_raise=True)
checked_index.infer = lambda index, size: (index.shape, np.dtype(np.intp))


def _gather(x: np.ndarray, index: np.ndarray, axis: int) -> np.ndarray:
    if index.size == index.shape[axis] != 0:
        return x.take(index.ravel(), axis)
    return np.take_along_axis(x, index, axis)


def _gathered_shape(x: Node, index: Node, axis: int) -> tuple[Shape, np.dtype]:
    return broadcast_shape(resized(x.shape, axis, 1), index.shape), x.dtype


def _gather_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    x, index = node.inputs
    axis = node.params["axis"]

    def adjoint(values: Array) -> Array:
        return sum_to(scatter_add(values, index.value, axis=axis, size=x.shape[axis]), x.shape)

    live = expand(np.True_, index.shape) if live is None else expand(live, node.shape)
    send(x, adjoint(g), adjoint(live) if x.inputs else None)


def _scatter_add(values: np.ndarray, index: np.ndarray, axis: int, size: int) -> np.ndarray:
    if values.dtype.kind == "c":
        return from_parts(*[_scatter_add(x, index, axis, size) for x in (values.real, values.imag)])
    shape = resized(values.shape, axis, size)
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    starts = np.arange(before)[:, None] * (size * after) + np.arange(after)
    flat = starts.reshape(resized(shape, axis, 1)) + index * after
    sums = np.bincount(expand(flat, values.shape).ravel(), values.ravel(), math.prod(shape))
    return sums.reshape(shape).astype(values.dtype, copy=False)


def _scatter_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    values, index = node.inputs
    axis = node.params["axis"]
    if live is not None:
        live = gather(expand(live, node.shape), index.value, axis=axis)
    send(values, gather(g, index.value, axis=axis), live)


def _leading(value: Array, batched: bool) -> Array:
    return value if batched else reshape_to(value, (1, *value.shape))


def _scatter_batch(args: Sequence[Array], batched: Sequence[bool], axis: int, size: int) -> Array:
    values = with_batch(args, batched)[0]
    return scatter_add(values, _leading(args[1], batched[1]), axis=axis + 1, size=size)


gather: Primitive = Primitive(
    "gather",
    evaluate=_gather,
    infer=_gathered_shape,
    pullback=_gather_pullback,
    batch=lambda args, batched, axis: gather(*map(_leading, args, batched), axis=axis + 1),
    passes_nan=True,
    moves=True,
)

# `index` broadcasts to the shape of `values`, which are not integers.
scatter_add: Primitive = Primitive(
    "scatter_add",
    evaluate=_scatter_add,
    infer=lambda values, index, axis, size: (resized(values.shape, axis, size), values.dtype),
    pullback=_scatter_pullback,
    batch=_scatter_batch,
    passes_nan=True,
    takes_complex=True,
)
