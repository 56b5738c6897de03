"""Joining and splitting arrays."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tree import flatten
from autograd_core.numpy_api.operands import flat_unless, fresh, known, operand, promoted
from autograd_core.ops.cumulative import key_along
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import resized
from autograd_core.ops.layout import move_axis, with_rank
from autograd_core.ops.slicing import embed
from autograd_core.typing import Array, ArrayLike, DType, Function, Shape


def _join(
    pieces: Sequence[ArrayLike],
    shape: Shape,
    axis: int,
    places: Iterable[int | range],
    dtype: DType | None,
) -> Array:
    keys = tuple(key_along(shape, axis, place) for place in places)
    joined = embed(*pieces, shape=shape, keys=keys)
    return joined if dtype is None else cast(joined, dtype)


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, dtype: DType | None = None
) -> Array:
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
def stack(arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DType | None = None) -> Array:
    pieces = promoted(*arrays)
    first = pieces[0].shape
    for piece in pieces:
        if piece.shape != first:
            raise ValueError(f"cannot stack shapes {first} and {piece.shape}")
    axis = normalize_axis_index(axis, len(first) + 1)
    shape = (*first[:axis], len(pieces), *first[axis:])
    return _join(pieces, shape, axis, range(len(pieces)), dtype)


@implements(np.hstack)
def hstack(tup: Sequence[ArrayLike], *, dtype: DType | None = None) -> Array:
    pieces = [with_rank(operand(piece), 1) for piece in tup]
    return concatenate(pieces, 0 if pieces[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def vstack(
    tup: Sequence[ArrayLike], *, dtype: DType | None = None, casting: str = "same_kind"
) -> Array:
    if casting != "same_kind":  # which np.row_stack passes on
        raise UnsupportedError("vstack takes no other casting than 'same_kind' on Tensors.")
    return concatenate([with_rank(operand(piece), 2) for piece in tup], 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[ArrayLike]) -> Array:
    return concatenate([np.atleast_3d(operand(piece)) for piece in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[ArrayLike]) -> Array:
    pieces = map(operand, tup)
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in pieces], 1)


def _depth(nested: object) -> int:
    if isinstance(nested, tuple):
        raise TypeError("np.block arranges its blocks with lists, not tuples.")
    if not isinstance(nested, list):
        return 0
    depths = set(map(_depth, nested))
    if len(depths) != 1:
        raise ValueError("np.block needs lists that are not empty and are nested equally deep.")
    return depths.pop() + 1


GIVE_ARRAYS.add(np.block)


@implements(np.block)
def block(arrays: ArrayLike) -> Array:
    depth = _depth(arrays)
    ndim = max(depth, *[np.ndim(leaf) for leaf in flatten(arrays)[0]])

    def assemble(nested: Any, levels: int) -> Array:
        if not levels:
            return fresh(with_rank(operand(nested), ndim))
        return concatenate([assemble(item, levels - 1) for item in nested], -levels)

    return assemble(arrays, depth)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.insert)
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    arr, axis = flat_unless(arr, axis)
    obj, size = known(obj), arr.shape[axis]
    values = with_rank(cast(operand(values), arr.dtype), arr.ndim)
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        values = move_axis(values, 0, axis)
    places = len(np.insert(np.arange(size), obj, 0)) - size
    count = values.shape[axis] if places == 1 else places
    order = np.insert(np.arange(size), obj, np.arange(size, size + count))
    values = np.broadcast_to(values, resized(arr.shape, axis, count))
    return np.take(concatenate([arr, values], axis), order, axis)


def _splitter(split: Function) -> Callable[..., list[Array]]:
    def implementation(ary: Array, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
        axis = normalize_axis_index(axis, ary.ndim)
        runs = split(np.arange(ary.shape[axis]), known(indices_or_sections))
        slices = [slice(run[0], run[-1] + 1) if len(run) else slice(0) for run in runs]
        return [ary[(*[slice(None)] * axis, piece)] for piece in slices]

    return implements(split)(implementation)


split = _splitter(np.split)
array_split = _splitter(np.array_split)


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: ArrayLike) -> list[Array]:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))
implements(np.unstack)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))
