"""Searching and sorting, as comparisons that fuse with their neighbours. NaN is the largest."""

from collections.abc import Callable, Hashable

import numpy as np

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.simplify.builder import Builder, rewrites
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Primitive
from autograd_core.ops import ordering
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import gather
from autograd_core.ops.layout import transpose
from autograd_core.ops.opaque import last_writer
from autograd_core.typing import Array, Function


def _precedes(x: Array, y: Array, or_equals: bool = False) -> Array:
    return (x <= y) | (y != y) if or_equals else ~(x >= y) & (x == x)


def _bisect(a: Array, v: Array, side: str) -> Array:
    """A fixed number of halvings, with no branch to mispredict."""
    values = v.reshape(*a.shape[:-1], -1)
    # The answer is one of the `count` positions from `found` on.
    found, count = np.zeros([1] * a.ndim, np.intp), a.shape[-1] + 1
    while half := count // 2:
        probe = gather(a[..., half - 1 :], found, axis=a.ndim - 1)
        found = np.where(_precedes(probe, values, side == "right"), found + half, found)
        count -= half
    return np.broadcast_to(found, values.shape).reshape(v.shape)


def _first_of(extreme: Function) -> Function:
    def position(a: Array) -> Array:
        is_chosen = (a == extreme(a, axis=-1, keepdims=True)) | (a != a)
        return np.min(np.where(is_chosen, np.arange(a.shape[-1]), a.shape[-1]), axis=-1)

    return position


def _by_ranks(a: Array) -> Array:
    """A stable argsort, from the number of elements that go before each."""
    places = np.arange(a.shape[-1])
    others, own = a[..., :, None], a[..., None, :]
    is_earlier = places[:, None] < places
    before = _precedes(others, own) | is_earlier & _precedes(others, own, or_equals=True)
    ranks = np.sum(cast(before, np.intp), axis=-2)
    return np.sum(np.where(ranks[..., None] == places, places[:, None], 0), axis=-2)


def _last_writer(targets: Array, size: int) -> Array:
    turns = np.arange(targets.shape[-1])[:, None]
    return np.max(np.where(targets[..., None] == np.arange(size), turns, -1), axis=-2)


def _register(
    primitive: Primitive, function: Function, most: Callable[[Tuning], float] = lambda _: np.inf
) -> None:
    """For rows of at most so many elements."""

    def rewrite(b: Builder, shape: Shape, *operands: Node, **params: Hashable) -> Node | None:
        if b.tuning.is_native and operands[0].shape[-1] <= most(b.tuning):
            return b.inline(function, *operands, **params)[0]
        return None

    rewrites(primitive)(rewrite)


_register(ordering.searchsorted, _bisect)
_register(ordering.POSITIONS[np.argmax], _first_of(np.max))
_register(ordering.POSITIONS[np.argmin], _first_of(np.min))
_register(ordering.argsort, _by_ranks, lambda tuning: tuning.compared_elements)
_register(last_writer, _last_writer, lambda tuning: tuning.compared_elements)

# NumPy sorts values many times faster than it finds their order.
sort = Primitive("sort", np.sort, lambda a, axis: (a.shape, a.dtype))


@rewrites(gather)
def _in_own_order(b: Builder, shape: Shape, x: Node, index: Node, axis: int) -> Node | None:
    order = index.inputs[0] if index.primitive is transpose else index
    if order.primitive is not ordering.argsort or index.shape != x.shape:
        return None
    last = (*[each for each in range(x.ndim) if each != axis], axis)
    rows, places = (b.apply(transpose, each, order=last) for each in (x, index))
    return b.apply(sort, x, axis=axis) if places is order and rows is order.inputs[0] else None
