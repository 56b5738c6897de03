"""Joining arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_core.graph.dispatch import implements
from autograd_core.numpy_api.operands import promoted
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import resized
from autograd_core.ops.slicing import embed


def _join(pieces: Sequence[Any], shape: Any, axis: int, places: Any, dtype: Any) -> Any:
    whole = tuple(map(range, shape))
    keys = tuple((*whole[:axis], place, *whole[axis + 1 :]) for place in places)
    joined = embed(*pieces, shape=shape, keys=keys)
    return joined if dtype is None else cast(joined, dtype)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Any:
    pieces = promoted(*arrays)
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    first = pieces[0].shape
    axis = normalize_axis_index(axis, len(first))
    places, end = [], 0
    for piece in pieces:
        if piece.ndim != len(first) or resized(piece.shape, axis, first[axis]) != first:
            raise ValueError(f"cannot join shapes {first} and {piece.shape} along axis {axis}")
        places.append(range(end, end + piece.shape[axis]))
        end += piece.shape[axis]
    return _join(pieces, resized(first, axis, end), axis, places, dtype)


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Any:
    pieces = promoted(*arrays)
    first = pieces[0].shape
    for piece in pieces:
        if piece.shape != first:
            raise ValueError(f"cannot stack shapes {first} and {piece.shape}")
    axis = normalize_axis_index(axis, len(first) + 1)
    shape = (*first[:axis], len(pieces), *first[axis:])
    return _join(pieces, shape, axis, range(len(pieces)), dtype)
