"""Fusing a chain of stencils, as in a Runge-Kutta step, by computing neighbours again.

Each slice or concatenation ends a loop nest, and so costs passes over memory. But a slice of cheap
elementwise work is that work on slices, and a concatenation is a choice among its pieces. Moved
down to the inputs like this, they become shifted loads in one nest.
"""

from functools import cache

import numpy as np

from autograd_core.compiler.simplify.builder import Builder
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Key
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.elementwise import where
from autograd_core.ops.layout import broadcast
from autograd_core.ops.slicing import coverage, embed, take_slice
from autograd_core.transforms.capture import Graph

Window = tuple[range, ...]  # of a node's indices, which may reach beyond its ends

_CHEAP = {ops.add, ops.subtract, ops.multiply, ops.negative, ops.square, where}
_MOST_PIECES = 3
# In cycles for each vector: one operation, a shifted load, and writing and reading back an array.
_OPERATION, _LOAD, _ROUND_TRIP = 0.3, 1, 6


def _is_plain(key: Key) -> bool:
    return all(isinstance(entry, range) and entry.step == 1 for entry in key)


def _moved(window: Window, key: Key, sign: int) -> Window:
    shifts = [sign * entry.start for entry in key if isinstance(entry, range)]
    return tuple(range(x.start + k, x.stop + k) for x, k in zip(window, shifts, strict=True))


def _overlap(x: Window, y: Window) -> Window:
    return tuple(
        range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(x, y, strict=True)
    )


class _Shifter:
    def __init__(self, b: Builder, most_nodes: int) -> None:
        self.b, self.most_nodes = b, most_nodes
        self.marks = cache(self._marks)
        self.known: dict[tuple[Node, Window], Node] = {}

    def _marks(self, start: int, stop: int, length: int, later_axes: int) -> Node:
        index = np.arange(length).reshape(-1, *[1] * later_axes)
        return self.b.constant((start <= index) & (index < stop), np.dtype(bool))

    def whole(self, node: Node) -> Node:
        found = self.at(node, tuple(map(range, node.shape)))
        return self.b.expand(found, node.shape)

    def at(self, node: Node, window: Window) -> Node:
        """What broadcasts to node[window]. Beyond the node's ends it may hold anything."""
        last = window[len(window) - node.ndim :]
        window = tuple(
            x if size > 1 else range(size) for x, size in zip(last, node.shape, strict=True)
        )
        if (node, window) not in self.known:
            if len(self.known) > self.most_nodes:
                raise RecursionError
            self.known[node, window] = self._new(node, window)
        return self.known[node, window]

    def _new(self, node: Node, window: Window) -> Node:
        b, primitive, whole = self.b, node.primitive, tuple(map(range, node.shape))
        if primitive is broadcast:
            return self.at(node.inputs[0], window)
        if primitive in _CHEAP:
            return b.apply(primitive, *[self.at(x, window) for x in node.inputs])
        if primitive is take_slice and _is_plain(key := node.params["key"]):
            return self.at(node.inputs[0], _moved(window, key, 1))
        if primitive is embed and len(keys := node.params["keys"]) <= _MOST_PIECES:
            is_disjoint, is_full = coverage(node.shape, keys)
            if is_disjoint and all(map(_is_plain, keys)):
                return self._chosen(node, window, is_full)
        if window == whole:
            operands = tuple(map(self.whole, node.inputs))
            same = operands == node.inputs
            return (
                node if same else b.intern(primitive, operands, node.params, node.shape, node.dtype)
            )
        if not all(inside := _overlap(window, whole)):
            return b.constant(0, node.dtype)
        part = (
            self.whole(node)
            if inside == whole
            else b.apply(take_slice, self.whole(node), key=inside)
        )
        return b.apply(
            embed, part, shape=tuple(map(len, window)), keys=(_moved(inside, window, -1),)
        )

    def _chosen(self, node: Node, window: Window, is_full: bool) -> Node:
        b, wanted = self.b, _overlap(window, tuple(map(range, node.shape)))
        result = None if is_full else b.constant(0, node.dtype)
        for piece, key in zip(node.inputs, node.params["keys"], strict=True):
            if all(_overlap(wanted, key)):
                value = self.at(piece, _moved(window, key, -1))
                place = _overlap(_moved(key, window, -1), tuple(range(len(x)) for x in window))
                for axis, (entry, own) in enumerate(zip(key, wanted, strict=True)):
                    if result is not None and (entry.start > own.start or entry.stop < own.stop):
                        span = place[axis].start, place[axis].stop, len(window[axis])
                        value = b.apply(
                            where, self.marks(*span, node.ndim - 1 - axis), value, result
                        )
                result = value
        return result or b.constant(0, node.dtype)


def _cycles(graph: Graph) -> float:
    """Roughly, for each lane."""
    total = 0.0
    stored: set[Node] = set()
    for node in graph.nodes:
        if node.primitive.elementwise:
            total += _OPERATION * node.size
        elif node.inputs:
            total += _LOAD * node.size * (node.primitive is take_slice)
            stored.update(x for x in node.inputs if x.inputs and x.primitive is not take_slice)
    return total + _ROUND_TRIP * sum(x.size for x in stored)


def fused_stencils(b: Builder, step: Graph) -> Graph:
    """The step, or an equal one that is much quicker."""
    tuning, nodes = b.tuning, step.nodes
    is_large = any(x.primitive is take_slice and x.size >= tuning.stencil_elements for x in nodes)
    if not (tuning.is_native and is_large and len(nodes) <= tuning.stencil_nodes):
        return step
    try:
        fused = Graph(
            step.inputs, list(map(_Shifter(b, 4 * tuning.stencil_nodes).whole, step.outputs))
        )
    except RecursionError:  # too long, or too deep
        return step
    return fused if _cycles(fused) < tuning.stencil_share * _cycles(step) else step
