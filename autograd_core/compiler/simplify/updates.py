"""Changing a few elements of a large array, at indices that are computed, without a pass over it.

In a loop this is done in place (see lower/control.py), so a step costs only what it touches.
"""

import numpy as np

from autograd_core.compiler.simplify.builder import Builder, literal, rewrites
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Primitive
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.elementwise import where
from autograd_core.ops.gathering import gather, resized, scatter_add
from autograd_core.typing import Array

_FEW = 1 / 8  # of the elements; to change more, a pass over all is about as quick


def _update(x: np.ndarray, values: np.ndarray, index: np.ndarray, axis: int, adds: bool) -> Array:
    sums = scatter_add(values, index, axis=axis, size=x.shape[axis])
    is_set = scatter_add(np.ones(values.shape, bool), index, axis=axis, size=x.shape[axis])
    return x + sums if adds else np.where(is_set, sums, x)


# x, with `values` added or written where scatter_add would put them.
update = Primitive("update", _update, lambda x, *_, **params: (x.shape, x.dtype))


def _updated(b: Builder, x: Node, values: Node, like: Node, adds: bool) -> Node:
    """With the index and axis of the scatter `like`."""
    params = {"axis": like.params["axis"], "adds": adds}
    return b.intern(update, (x, values, like.inputs[-1]), params, x.shape, x.dtype)


def _is_sparse(b: Builder, x: Node) -> bool:
    """Whether x is zero but for a few sums."""
    while x.primitive is update and x.params["adds"]:
        x = x.inputs[0]
    return b.tuning.is_native and x.primitive is scatter_add and x.inputs[0].size <= _FEW * x.size


@rewrites(ops.add)
def _add_few(b: Builder, shape: Shape, x: Node, y: Node) -> Node | None:
    if not shape or x.shape != y.shape:
        return None
    if not _is_sparse(b, y):
        return _add_few(b, shape, y, x) if _is_sparse(b, x) else None
    later = []
    while y.primitive is update:
        later.append(y)
        y = y.inputs[0]
    for each in (y, *reversed(later)):
        x = _updated(b, x, each.inputs[-2], each, adds=True)
    return x


def _marks_one(b: Builder, chosen: Node, shape: Shape) -> bool:
    """Whether it is True at one index along an axis of `shape`, and only there."""
    if chosen.primitive is not scatter_add or chosen.ndim != len(shape) or not b.tuning.is_native:
        return False
    marks, axis = chosen.inputs[0], chosen.params["axis"]
    return bool(literal(marks)) and marks.shape[axis] == 1 and chosen.shape[axis] == shape[axis]


def _same_places(x: Node, chosen: Node) -> bool:
    return x.inputs[1] is chosen.inputs[1] and x.params["axis"] == chosen.params["axis"]


@rewrites(where)
def _write_one(b: Builder, shape: Shape, chosen: Node, new: Node, old: Node) -> Node | None:
    if chosen.primitive is ops.logical_not:
        chosen, new, old = chosen.inputs[0], old, new
    if old.shape != shape or not _marks_one(b, chosen, shape):
        return None
    if new.primitive is scatter_add and new.shape == shape and _same_places(new, chosen):
        if new.inputs[0].shape[new.params["axis"]] != 1:
            return None
        return _updated(b, old, new.inputs[0], chosen, adds=False)
    if not new.shape:
        # A derivative goes on to read what it clears. Made now, that node comes before the update.
        b.apply(gather, old, chosen.inputs[1], axis=chosen.params["axis"])
        values = b.expand(new, resized(shape, chosen.params["axis"], 1))
        return _updated(b, old, values, chosen, adds=False)
    return None


@rewrites(gather)
def _read_chosen(b: Builder, shape: Shape, x: Node, index: Node, axis: int) -> Node | None:
    if x.primitive is not where or not _marks_one(b, chosen := x.inputs[0], x.shape):
        return None
    is_there = chosen.inputs[1] is index and chosen.params["axis"] == axis
    return b.apply(gather, b.expand(x.inputs[1], x.shape), index, axis=axis) if is_there else None
