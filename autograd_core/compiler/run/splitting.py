"""The axes along which an operation can be computed one block of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive
from autograd_core.ops.contraction import contract
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.gathering import gather, resized, scatter_add
from autograd_core.ops.layout import broadcast, reduce_sum, reshape, transpose
from autograd_core.ops.slicing import Key, embed, overwrite, take_slice


class Split(NamedTuple):
    """Where the `rows` lie in each operand and in the result. None means that it has none."""

    rows: int
    operands: tuple[int | None, ...]
    result: int | None

    def params(self, node: Node, count: int) -> dict[str, object]:
        """The node's parameters for a block of `count` rows."""
        params = dict(node.params)
        axis = self.operands[0] if node.primitive is take_slice else self.result
        if axis is None or node.primitive.elementwise:
            return params

        def shortened(key: Key) -> Key:
            return (*key[:axis], range(count), *key[axis + 1 :])

        if "shape" in params:
            params["shape"] = resized(node.shape, axis, count)
        if "key" in params:
            params["key"] = shortened(params["key"])
        if "keys" in params:
            params["keys"] = tuple(map(shortened, params["keys"]))
        return params


def splits(node: Node) -> list[Split]:
    """Empty for an operation that needs its operands whole."""
    rule = _aligned if node.primitive.elementwise else _RULES.get(node.primitive)
    return [split for split in rule(node) if split.rows > 1] if rule else []


def combination(node: Node) -> np.ufunc:
    """What joins the blocks' results where they have no rows."""
    return {reduce_max: np.maximum, reduce_min: np.minimum}.get(node.primitive, np.add)


def _broadcast_axis(operand: Node, axis: int, ndim: int) -> int | None:
    own = axis - ndim + operand.ndim
    return own if own >= 0 and operand.shape[own] > 1 else None


def _aligned(node: Node) -> Iterator[Split]:
    for axis, rows in enumerate(node.shape):
        yield Split(rows, tuple(_broadcast_axis(x, axis, node.ndim) for x in node.inputs), axis)


def _reduced(node: Node) -> Iterator[Split]:
    kept = iter(range(node.ndim))
    for axis, rows in enumerate(node.inputs[0].shape):
        yield Split(rows, (axis,), None if axis in node.params["axes"] else next(kept))


def _contracted(node: Node) -> Iterator[Split]:
    labels, (x, y) = node.params["labels"], node.inputs
    for label, rows in dict(zip(labels[0] + labels[1], x.shape + y.shape, strict=True)).items():
        *operands, result = (term.index(label) if label in term else None for term in labels)
        yield Split(rows, tuple(operands), result)


def _transposed(node: Node) -> Iterator[Split]:
    for axis, source in enumerate(node.params["order"]):
        yield Split(node.shape[axis], (source,), axis)


def _reshaped(node: Node) -> Iterator[Split]:
    before = node.inputs[0].shape
    sources = {(math.prod(before[:axis]), rows): axis for axis, rows in enumerate(before)}
    for axis, rows in enumerate(node.shape):
        if (place := (math.prod(node.shape[:axis]), rows)) in sources:
            yield Split(rows, (sources[place],), axis)


def _whole_axes(array: Node, *keys: Key) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """Each axis that every key takes whole: its length, its number, and that in each slice."""
    for axis, rows in enumerate(array.shape):
        if all(key[axis] == range(rows) for key in keys):
            yield rows, axis, tuple(sum(type(e) is range for e in key[:axis]) for key in keys)


def _sliced(node: Node) -> Iterator[Split]:
    for rows, axis, (own,) in _whole_axes(node.inputs[0], node.params["key"]):
        yield Split(rows, (axis,), own)


def _embedded(node: Node) -> Iterator[Split]:
    for rows, axis, own in _whole_axes(node, *node.params["keys"]):
        yield Split(rows, own, axis)


def _overwritten(node: Node) -> Iterator[Split]:
    for rows, axis, (own,) in _whole_axes(node, node.params["key"]):
        yield Split(rows, (axis, own), axis)


def _gathered(node: Node) -> Iterator[Split]:
    for split in _aligned(node):
        is_lookup = split.result == node.params["axis"]
        yield split._replace(operands=(None, split.result)) if is_lookup else split


def _scattered(node: Node) -> Iterator[Split]:
    values, index = node.inputs
    for axis, rows in enumerate(values.shape):
        operands = axis, _broadcast_axis(index, axis, values.ndim)
        yield Split(rows, operands, None if axis == node.params["axis"] else axis)


_RULES: dict[Primitive, Callable[[Node], Iterator[Split]]] = {
    **dict.fromkeys((reduce_sum, reduce_max, reduce_min), _reduced),
    broadcast: _aligned,
    contract: _contracted,
    transpose: _transposed,
    reshape: _reshaped,
    take_slice: _sliced,
    embed: _embedded,
    overwrite: _overwritten,
    gather: _gathered,
    scatter_add: _scattered,
}
