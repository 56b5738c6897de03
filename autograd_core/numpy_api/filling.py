"""Arrays that are filled a little at a time, as by `y[i + 1] = y[i] + ...` in a loop.

Nodes never change, so each write would make a copy of the whole array, and the graph would keep
them all: n steps would cost n² time and memory. Instead, the pieces that were written wait beside
the array, and a read takes each element from the piece that was last written there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Key
from autograd_core.graph.tensor import ArrayTensor, Tensor, handle
from autograd_core.ops.gathering import gather
from autograd_core.ops.layout import reshape_to
from autograd_core.ops.slicing import (
    composed,
    coverage,
    embed,
    numpy_key,
    overwrite,
    relative,
    sliced_shape,
    take_slice,
)
from autograd_core.typing import Array, Shape

# Arrays of fewer elements are simply copied.
WORTH_WAITING = 256
# To read or write more than this share of an array costs about as much as to copy it all.
_LARGE_SHARE = 1 / 4
# So few overlapping pieces are quicker to write in turn than to gather from.
_FEW_PIECES = 8


def _bounds(places: np.ndarray, shape: Shape) -> Key:
    """The smallest slice that holds these flat places."""
    axes = [np.unique(each) for each in np.unravel_index(places, shape)]
    return tuple(range(x[0], x[-1] + 1, np.gcd.reduce(np.diff(x)) or 1) for x in axes)


def _layered(pieces: Sequence[Array], keys: tuple[Key, ...], shape: Shape) -> Array:
    """The array that the pieces cover, with later ones on top."""
    if coverage(shape, keys)[1]:
        return embed(*pieces, shape=shape, keys=keys)
    if len(pieces) <= _FEW_PIECES:
        is_whole = keys[0] == tuple(map(range, shape))
        result = pieces[0] if is_whole else embed(pieces[0], shape=shape, keys=keys[:1])
        for piece, key in zip(pieces[1:], keys[1:], strict=True):
            result = overwrite(result, piece, key=key)
        return result
    sources, end = np.empty(shape, np.intp), 0
    places: list[Key] = []
    for piece, key in zip(pieces, keys, strict=True):
        start, end = end, end + piece.size
        sources[numpy_key(key)] = np.arange(start, end).reshape(piece.shape)
        places.append((range(start, end) if piece.shape else start,))
    rows = [reshape_to(x, (x.size,)) if x.shape else x for x in pieces]
    flat = embed(*rows, shape=(end,), keys=tuple(places))
    return reshape_to(gather(flat, sources.ravel(), axis=0), shape)


class Pieces:
    """An array as the pieces that were written to it, the first of which is the whole."""

    def __init__(self, whole: Node) -> None:
        self.shape, self.dtype, self.writes = whole.shape, whole.dtype, 0
        self.key: Key = tuple(map(range, whole.shape))
        self._large = _LARGE_SHARE * whole.size
        self.replace(whole)

    def replace(self, whole: Node) -> None:
        self.whole, self._pieces = whole, [(self.key, whole)]
        self._owners = np.zeros(self.shape, np.int32)  # the last piece to be written at each place
        self.writes += 1

    def joined(self) -> Node:
        if len(self._pieces) > _FEW_PIECES:
            self.replace(self._assembled(self.key).node)
        elif len(self._pieces) > 1:
            keys, pieces = zip(*self._pieces, strict=True)
            self.replace(_layered(list(map(handle, pieces)), keys, self.shape).node)  # type: ignore[union-attr]
        return self.whole

    def write(self, key: Key, piece: Node) -> None:
        if key == self.key:
            self.replace(piece)
            return
        self._owners[numpy_key(key)] = len(self._pieces)
        self._pieces.append((key, piece))
        self.writes += 1

    def read(self, key: Key) -> Array:
        owners = self._owners[numpy_key(key)]
        if not owners.shape:
            return self._part(int(owners), key, ())
        if not owners.size:
            return take_slice(handle(self.whole), key=key)
        if (first := owners.item(0)) == owners.item(-1) and (owners == first).all():
            return self._part(first, key, owners.shape)
        if owners.size > self._large:
            self.joined()
            return self._part(0, key, owners.shape)
        result = self._assembled(key)
        self.write(key, result.node)  # a slice that grows with each step then has two pieces
        return result

    def _part(self, number: int, key: Key, shape: Shape) -> Array:
        """The elements at `key`, which all lie in that piece."""
        own, piece = self._pieces[number]
        part = handle(piece)
        if key != own and piece.shape:
            part = take_slice(part, key=relative(own, key))
        return part if part.shape == shape else reshape_to(part, shape)

    def _assembled(self, key: Key) -> Tensor:
        owners = self._owners[numpy_key(key)]
        order = np.argsort(owners, axis=None, kind="stable")
        counts = np.unique(owners, return_counts=True)
        pieces, keys, end = [], [], 0
        for number, count in zip(*[each.tolist() for each in counts], strict=True):
            (visible, piece), end = self._pieces[number], end + count
            if count < piece.size:
                visible = composed(key, _bounds(order[end - count : end], owners.shape))
            keys.append(relative(key, visible))
            pieces.append(self._part(number, visible, sliced_shape(keys[-1])))
        return _layered(pieces, tuple(keys), owners.shape)  # type: ignore[return-value]


class Filling(ArrayTensor):
    """What a large Tensor turns into when a small part of it is written to."""

    __slots__ = ()

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self._pieces.joined()

    @property
    def shape(self) -> Shape:
        return self._pieces.shape

    @property
    def dtype(self) -> np.dtype:
        return self._pieces.dtype

    def _move_to(self, node: Node) -> None:
        self._pieces.replace(node)

    def _owner(self) -> object:
        return self._pieces

    def absolute(self, key: Key) -> Key:
        return key

    def read(self, key: Key, is_view: bool) -> Array:
        key = self.absolute(key)
        return _Part(self._pieces, key) if is_view else self._pieces.read(key)

    def write(self, key: Key, piece: Node) -> None:
        self._pieces.write(self.absolute(key), piece)


class _Part(Filling):
    """A view of a slice of a Filling."""

    __slots__ = ("_key", "_node", "_read_at")
    _key: Key
    _node: Node
    _read_at: int

    def __new__(cls, pieces: Pieces, key: Key) -> _Part:
        part = object.__new__(cls)
        part._pieces, part._key, part._read_at = pieces, key, -1
        return part

    @property
    def node(self) -> Node:  # type: ignore[override]
        if self._read_at != self._pieces.writes:
            self._node = self._pieces.read(self._key).node  # type: ignore[union-attr]
            self._read_at = self._pieces.writes
        return self._node

    @property
    def shape(self) -> Shape:
        return sliced_shape(self._key)

    def _move_to(self, node: Node) -> None:
        self._pieces.write(self._key, node)

    def _layout(self) -> np.ndarray:
        return handle(self._pieces.joined())._layout()[*numpy_key(self._key), ...]

    def absolute(self, key: Key) -> Key:
        return composed(self._key, key)


def waits(x: Tensor, key: Key) -> bool:
    """Whether a write to this slice of x waits as a piece. If so, x is now a Filling."""
    is_plain = type(x) is ArrayTensor and x.size >= WORTH_WAITING
    if is_plain and math.prod(sliced_shape(key)) <= _LARGE_SHARE * x.size:
        x._pieces, x.__class__ = Pieces(x.node), Filling
    return isinstance(x, Filling)
