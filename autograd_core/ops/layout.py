"""Primitives that only move or add up elements: reshape, transpose, broadcast and sum.

They keep their operand's dtype. On booleans a sum is `any`, so the rule that carries a
cotangent backwards carries its mask of live elements too.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.typing import Array, Function

Axes = tuple[int, ...]

# np.broadcast_to takes longer than filling this many elements.
_CHEAPER_TO_FILL = 2048


def shape_of(value: object) -> Shape:
    return getattr(value, "shape", ())


def kept_shape(shape: Shape, axes: Axes) -> Shape:
    """The shape of a reduction over `axes` with keepdims."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def reduced_shape(shape: Shape, axes: Axes) -> Shape:
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def reshape_to(value: Array, shape: Shape) -> Array:
    return value if getattr(value, "shape", ()) == shape else reshape(value, shape=shape)


def expand(value: Any, shape: Shape) -> Array:
    return value if getattr(value, "shape", ()) == shape else broadcast(value, shape=shape)


def with_rank(value: Array, ndim: int) -> Array:
    """`value` with leading axes of length one, as broadcasting would add them."""
    shape = shape_of(value)
    return reshape_to(value, (1,) * (ndim - len(shape)) + shape)


def permute(value: Array, order: Sequence[int]) -> Array:
    return value if list(order) == sorted(order) else transpose(value, order=tuple(order))


def move_axis(value: Array, source: int, destination: int) -> Array:
    order = [axis for axis in range(value.ndim) if axis != source]
    order.insert(destination, source)
    return permute(value, order)


@lru_cache(maxsize=1024)
def _broadcast_axes(full: Shape, shape: Shape) -> tuple[Axes, Shape]:
    """The axes along which `shape` was stretched to `full`, and the shape of the sum over them."""
    extra = len(full) - len(shape)
    axes = tuple(a for a, size in enumerate(full) if a < extra or shape[a - extra] == 1 != size)
    return axes, kept_shape(full, axes)[max(extra, 0) :]


def sum_to(value: Array, shape: Shape) -> Array:
    """Undo broadcasting: sum over the axes that `shape` lacks or has with length one."""
    axes, summed_shape = _broadcast_axes(shape_of(value), shape)
    return reshape_to(reduce_sum(value, axes=axes), summed_shape) if axes else value


def send_unbroadcast(send: Send, operand: Node, g: Array, live: Live, full: Shape) -> None:
    """Send the cotangent of `operand` as it was broadcast to the shape `full`."""
    if live is None and not operand.shape and type(g) is np.ndarray and g.shape == full:
        send(operand, np.add.reduce(g, None), None)  # a model's parameter, in a third of the time
        return
    if live is not None:
        live = sum_to(live, operand.shape) if operand.inputs else None
    send(operand, sum_to(expand(g, full), operand.shape), live)


def with_batch(args: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """`args`, with the leading batch axis added to those that lack it."""
    size = args[batched.index(True)].shape[0]
    return [
        arg if has else expand(arg, (size, *shape_of(arg)))
        for arg, has in zip(args, batched, strict=True)
    ]


def shifted(axes: Axes) -> Axes:
    return tuple([axis + 1 for axis in axes])


def linear_pullback(adjoint: Function) -> Callable[..., None]:
    """The pullback of a primitive that rearranges one operand, from adjoint(g, node)."""

    def pullback(node: Node, g: Array, live: Live, send: Send) -> None:
        operand = node.inputs[0]
        if live is not None:
            live = adjoint(expand(live, node.shape), node) if operand.inputs else None
        send(operand, adjoint(g, node), live)

    return pullback


def _broadcast(x: Array, shape: Shape) -> np.ndarray:
    x = np.asarray(x)
    if len(shape) > 2 or not shape or shape[0] * shape[-1] > _CHEAPER_TO_FILL:
        return np.broadcast_to(x, shape)
    filled = np.empty(shape, x.dtype)
    filled[...] = x
    return filled


def _broadcast_batch(args: Sequence[Array], batched: Sequence[bool], shape: Shape) -> Array:
    size, *own = args[0].shape
    aligned = reshape_to(args[0], (size, *[1] * (len(shape) - len(own)), *own))
    return expand(aligned, (size, *shape))


def _sum_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    operand = node.inputs[0]
    if node.shape:
        kept = kept_shape(operand.shape, node.params["axes"])
        g = reshape_to(g, kept)
        live = None if live is None else reshape_to(expand(live, node.shape), kept)
    send(operand, g, live)


reshape: Primitive = Primitive(
    "reshape",
    evaluate=lambda x, shape: np.asarray(x).reshape(shape),
    infer=lambda x, shape: (shape, x.dtype),
    pullback=linear_pullback(lambda g, node: reshape_to(g, node.inputs[0].shape)),
    batch=lambda args, batched, shape: reshape_to(args[0], (args[0].shape[0], *shape)),
    passes_nan=True,
    moves=True,
)

transpose: Primitive = Primitive(
    "transpose",
    evaluate=lambda x, order: x.transpose(order),
    infer=lambda x, order: (tuple(x.shape[axis] for axis in order), x.dtype),
    pullback=linear_pullback(
        lambda g, node: permute(g, [node.params["order"].index(a) for a in range(node.ndim)])
    ),
    batch=lambda args, batched, order: permute(args[0], (0, *shifted(order))),
    passes_nan=True,
    moves=True,
)

broadcast: Primitive = Primitive(
    "broadcast",
    evaluate=_broadcast,
    infer=lambda x, shape: (shape, x.dtype),
    pullback=lambda node, g, live, send: send_unbroadcast(
        send, node.inputs[0], g, live, node.shape
    ),
    batch=_broadcast_batch,
    passes_nan=True,
    moves=True,
)

reduce_sum: Primitive = Primitive(
    "sum",
    evaluate=lambda x, axes: np.add.reduce(x, axes, x.dtype),
    infer=lambda x, axes: (reduced_shape(x.shape, axes), x.dtype),
    pullback=_sum_pullback,
    batch=lambda args, batched, axes: reduce_sum(args[0], axes=shifted(axes)),
    passes_nan=True,
    reduces=True,
    takes_complex=True,
)
