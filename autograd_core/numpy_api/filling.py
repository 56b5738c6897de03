"""Arrays that are filled one row at a time, as by `y[i + 1] = y[i] + ...` in a loop.

Nodes never change, so each write would make a copy of the whole array, and the graph would keep
them all: n steps would cost n² time and memory. Instead, the rows that were written wait beside
the array until something reads more than one row.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Key
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.ops.elementwise import where
from autograd_core.ops.slicing import embed, numpy_key, overwrite, take_slice
from autograd_core.typing import Array, Shape

# Arrays of fewer elements are simply copied.
WORTH_WAITING = 256


class _Rows:
    """An array as `whole`, with the slices along `axis` that have since been read or written."""

    def __init__(self, whole: Node) -> None:
        self.whole, self.axis = whole, 0
        self.known: dict[int, Node] = {}
        self.waiting: dict[int, Node] = {}

    def key(self, axis: int, index: int) -> Key:
        return tuple(index if a == axis else range(n) for a, n in enumerate(self.whole.shape))

    def _turn_to(self, axis: int) -> None:
        if axis != self.axis:
            self.joined()
            self.axis, self.known = axis, {}

    def read(self, axis: int, index: int) -> Node:
        self._turn_to(axis)
        if index not in self.known:
            self.known[index] = take_slice(handle(self.whole), key=self.key(axis, index)).node
        return self.known[index]

    def write(self, axis: int, index: int, row: Node) -> None:
        self._turn_to(axis)
        self.known[index] = self.waiting[index] = row

    def joined(self) -> Node:
        if self.waiting:
            self.whole, self.waiting = self._with_waiting_rows().node, {}
        return self.whole

    def _with_waiting_rows(self) -> Tensor:
        whole, shape = handle(self.whole), self.whole.shape
        rows = [handle(row) for row in self.waiting.values()]
        keys = tuple(self.key(self.axis, index) for index in self.waiting)
        if len(rows) == 1:
            return overwrite(whole, rows[0], key=keys[0])
        placed = embed(*rows, shape=shape, keys=keys)
        written = np.zeros([n if a == self.axis else 1 for a, n in enumerate(shape)], bool)
        written.put(list(self.waiting), True)
        return placed if written.all() else where(written, placed, whole)


class Filling(Tensor):
    """What a large Tensor turns into when one of its rows is written to."""

    __slots__ = ()

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self._rows.joined()

    @property
    def shape(self) -> Shape:
        return self._rows.whole.shape

    @property
    def dtype(self) -> np.dtype:
        return self._rows.whole.dtype

    def _move_to(self, node: Node) -> None:
        self._rows = _Rows(node)


class _Row(Tensor):
    """A view of one slice of a Filling."""

    __slots__ = ("_array", "_place")
    _array: Filling
    _place: tuple[int, int]

    def __new__(cls, array: Filling, axis: int, index: int) -> _Row:
        row = object.__new__(cls)
        row._array, row._place = array, (axis, index)
        return row

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self._array._rows.read(*self._place)

    def _move_to(self, node: Node) -> None:
        self._array._rows.write(*self._place, node)

    def _layout(self) -> np.ndarray:
        return self._array._layout()[numpy_key(self._array._rows.key(*self._place))]


def narrowed(x: Array, key: Any, writing: bool = False) -> tuple[Any, object]:
    """A Tensor and a key that name the same elements as x[key]: a row of x, where that pays."""
    if not (type(x) is Filling or (writing and type(x) is Tensor and x.size >= WORTH_WAITING)):
        return x, key
    entries, shape = key if type(key) is tuple else (key,), x.shape
    single = [axis for axis, entry in enumerate(entries) if type(entry) is not slice]
    if not single or len(entries) > len(shape):
        return x, key
    for axis in single:
        is_index = type(entries[axis]) is int or isinstance(entries[axis], np.integer)
        if not is_index or not -shape[axis] <= entries[axis] < shape[axis]:
            return x, key
    if type(x) is Tensor:
        x._rows, x.__class__ = _Rows(x.node), Filling
    axis = x._rows.axis if x._rows.known else -1
    if axis not in single:
        axis = max(single, key=shape.__getitem__)
    row = _Row(x, axis, int(entries[axis]) % shape[axis])  # type: ignore[arg-type]
    return row, entries[:axis] + entries[axis + 1 :]
