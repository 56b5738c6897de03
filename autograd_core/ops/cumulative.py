"""Running sums, and the running and total results of any associative operation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Key, Primitive
from autograd_core.ops.layout import linear_pullback
from autograd_core.ops.slicing import embed, take_slice
from autograd_core.typing import Array

Operation = Callable[[Any, Any], Any]


def key_along(shape: Shape, axis: int, entry: int | range) -> Key:
    """The key that takes `entry` at `axis` and the whole of every other axis."""
    return (*map(range, shape[:axis]), entry, *map(range, shape[axis + 1 :]))


def part(x: Array, axis: int, entry: int | slice) -> Array:
    """x[..., entry, ...], with the entry at `axis`."""
    return take_slice(x, key=key_along(x.shape, axis, range(x.shape[axis])[entry]))


def _sums_from_the_end(g: Array, node: Node) -> Array:
    axis, backwards = node.params["axis"], slice(None, None, -1)
    return part(cumsum(part(g, axis, backwards), axis=axis), axis, backwards)


# Keeps its operand's dtype, as the total sum does.
cumsum: Primitive = Primitive(
    "cumsum",
    evaluate=lambda x, axis: np.add.accumulate(x, axis, x.dtype),
    infer=lambda x, axis: (x.shape, x.dtype),
    pullback=linear_pullback(_sums_from_the_end),
    batch=lambda args, batched, axis: cumsum(args[0], axis=axis + 1),
    takes_complex=True,
)


def _pairs(operation: Operation, x: Array, axis: int) -> Array:
    return operation(part(x, axis, slice(0, -1, 2)), part(x, axis, slice(1, None, 2)))


def fold(operation: Operation, x: Array, axis: int) -> Array:
    """x[0] op x[1] op ... along a non-empty axis, as a tree of neighbouring pairs.

    A product built this way divides by nothing, so zeros are no special case at any order.
    """
    size = x.shape[axis]
    if size == 1:
        return part(x, axis, 0)
    if size == 2:
        return operation(part(x, axis, 0), part(x, axis, 1))
    total = fold(operation, _pairs(operation, x, axis), axis)
    return operation(total, part(x, axis, -1)) if size % 2 else total


def running(operation: Operation, x: Array, axis: int) -> Array:
    """Every prefix x[0] op ... op x[i] along `axis`, in O(n) work and O(log n) nodes."""
    size = x.shape[axis]
    if size < 2:
        return part(x, axis, slice(None))
    odd = running(operation, _pairs(operation, x, axis), axis)
    even = operation(part(odd, axis, slice((size - 1) // 2)), part(x, axis, slice(2, None, 2)))
    places = (0, range(1, size, 2), range(2, size, 2))
    keys = tuple(key_along(x.shape, axis, place) for place in places)
    return embed(part(x, axis, 0), odd, even, shape=x.shape, keys=keys)
