"""Stacking and placing many slices of a few arrays, with one operation for each even stretch."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Key
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.ops.layout import move_axis, reduce_sum
from autograd_core.ops.slicing import embed, take_slice
from autograd_core.typing import Array


class _Move(NamedTuple):
    """From one key to the next: an index at `axis` grows by `step`."""

    axis: int
    step: int

    def spanning(self, first: Key, count: int) -> tuple[Key, int]:
        """The slice that has so many keys as its rows, and which of its axes counts them."""
        before, start, after = first[: self.axis], first[self.axis], first[self.axis + 1 :]
        assert isinstance(start, int)
        rows = range(start, start + count * self.step, self.step)
        return (*before, rows, *after), sum(isinstance(entry, range) for entry in before)


_STAYS = _Move(0, 0)


def _move(old: Key, new: Key) -> _Move | None:
    changes = [(axis, x, y) for axis, (x, y) in enumerate(zip(old, new, strict=True)) if x != y]
    match changes:
        case []:
            return _STAYS
        case [(axis, int(x), int(y))]:
            return _Move(axis, y - x)
    return None


def _merged(source: Node, pairs: Sequence[tuple[Key, Key]]) -> Iterator[tuple[Array, Key]]:
    """The pieces and their places, for slices that are (taken, put) at these keys."""
    moves = [tuple(map(_move, old, new)) for old, new in pairwise(pairs)]
    start = 0
    while start < len(pairs):
        (taken, put), end = pairs[start], start + 1
        taking, putting = moves[start] if end < len(pairs) else (None, None)
        if taking is None or taking is _STAYS or putting is None:
            yield take_slice(handle(source), key=taken), put
        else:
            while end < len(pairs) and moves[end - 1] == moves[start]:
                end += 1
            key, axis = taking.spanning(taken, end - start)
            rows = take_slice(handle(source), key=key)
            if putting is _STAYS:
                yield reduce_sum(rows, axes=(axis,)), put
            else:
                put, place = putting.spanning(put, end - start)
                yield move_axis(rows, axis, place), put
        start = end


def placed(pieces: Sequence[Array], keys: Sequence[Key], shape: Shape) -> Array:
    """What `embed` gives."""
    parts: list[tuple[Array, Key]] = []
    slices: dict[Node, list[tuple[Key, Key]]] = {}
    for piece, key in zip(pieces, keys, strict=True):
        node = piece.node if isinstance(piece, Tensor) else None
        if node and node.primitive is take_slice and node.inputs[0].trace is node.trace:
            slices.setdefault(node.inputs[0], []).append((node.params["key"], key))
        else:
            parts.append((piece, key))
    parts += [part for source, pairs in slices.items() for part in _merged(source, pairs)]
    pieces, keys = zip(*parts, strict=True)
    is_whole = keys == (tuple(map(range, shape)),)
    return pieces[0] if is_whole else embed(*pieces, shape=shape, keys=keys)


def stacked(rows: Sequence[Array]) -> Array:
    shape = rows[0].shape
    rest = tuple(map(range, shape))
    return placed(rows, [(k, *rest) for k in range(len(rows))], (len(rows), *shape))
