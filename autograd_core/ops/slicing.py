"""Basic slicing, its adjoint, and assignment to a slice."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Key, Live, Primitive, Send
from autograd_core.ops.layout import expand, with_batch
from autograd_core.typing import Array


@lru_cache(maxsize=4096)
def numpy_key(key: Key) -> tuple[int | slice, ...]:
    return tuple(entry if isinstance(entry, int) else _as_slice(entry) for entry in key)


def _as_slice(indices: range) -> slice:
    if not indices:
        return slice(0, 0)
    return slice(indices.start, None if indices.stop < 0 else indices.stop, indices.step)


def sliced_shape(key: Key) -> Shape:
    return tuple([len(entry) for entry in key if isinstance(entry, range)])


def composed(outer: Key, inner: Key) -> Key:
    """The key of x[outer][inner] in x."""

    def entry(whole: range, part: int | range) -> int | range:
        if isinstance(part, int):
            return whole[part]
        return whole[_as_slice(part)]

    parts = iter(inner)
    return tuple([entry(x, next(parts)) if isinstance(x, range) else x for x in outer])


def relative(outer: Key, key: Key) -> Key:
    """The key of x[key] in x[outer], which must hold all of it."""

    def entry(whole: range, part: int | range) -> int | range:
        if isinstance(part, int):
            return whole.index(part)
        start, step = whole.index(part[0]), part.step // whole.step if len(part) > 1 else 1
        return range(start, start + step * (len(part) - 1) + (1 if step > 0 else -1), step)

    return tuple([entry(x, y) for x, y in zip(outer, key, strict=True) if isinstance(x, range)])


@lru_cache(maxsize=256)
def coverage(shape: Shape, keys: tuple[Key, ...]) -> tuple[bool, bool]:
    """Whether the slices `keys` are known to be disjoint, and whether they then fill `shape`."""
    varying = [axis for axis in range(len(shape)) if any(k[axis] != keys[0][axis] for k in keys)]
    if len(varying) > 1:
        disjoint = len(set(keys)) == len(keys) and not any(
            isinstance(key[axis], range) for key in keys for axis in varying
        )
    elif varying:
        entries = [key[varying[0]] for key in keys]
        ends = [(e, e) if isinstance(e, int) else (e[0], e[-1]) for e in entries if e != range(0)]
        spans = sorted(map(sorted, ends))
        disjoint = all(left[1] < right[0] for left, right in pairwise(spans))
        if not disjoint and any(isinstance(e, range) and abs(e.step) > 1 for e in entries):
            taken = np.zeros(shape[varying[0]], np.int32)  # they may interleave
            for entry in numpy_key(tuple(entries)):
                taken[entry] += 1
            disjoint = bool(taken.max() <= 1)
    else:
        disjoint = len(keys) == 1
    filled = sum(math.prod(sliced_shape(key)) for key in keys)
    return disjoint, disjoint and filled == math.prod(shape)


def _embed(*pieces: Array, shape: Shape, keys: tuple[Key, ...]) -> np.ndarray:
    out = np.zeros(shape, pieces[0].dtype)
    disjoint, _ = coverage(shape, keys)
    for piece, key in zip(pieces, keys, strict=True):
        if disjoint:
            out[numpy_key(key)] = piece
        else:
            out[numpy_key(key)] += piece
    return out


def _send_slice(send: Send, operand: Node, g: Array, live: Live, key: Key) -> None:
    if operand.trace is not None:
        live = None if live is None else take_slice(expand(live, g.shape), key=key)
        send(operand, take_slice(g, key=key), live)


def _embed_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    for piece, key in zip(node.inputs, node.params["keys"], strict=True):
        _send_slice(send, piece, g, live, key)


def _embed_batch(
    args: Sequence[Array], batched: Sequence[bool], shape: Shape, keys: Sequence[Key]
) -> Array:
    pieces = with_batch(args, batched)
    size = pieces[0].shape[0]
    return embed(*pieces, shape=(size, *shape), keys=tuple((range(size), *key) for key in keys))


def _overwrite(x: Array, piece: Array, key: Key) -> np.ndarray:
    out = np.array(x)
    out[numpy_key(key)] = piece
    return out


def _overwrite_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    x, piece = node.inputs
    key = node.params["key"]
    _send_slice(send, piece, g, live, key)
    if x.trace is not None:
        live = expand(np.True_ if live is None else live, node.shape)
        zeros = expand(node.dtype.type(0), piece.shape)
        kept = overwrite(live, expand(np.False_, piece.shape), key=key)
        send(x, overwrite(g, zeros, key=key), kept)


def _overwrite_batch(args: Sequence[Array], batched: Sequence[bool], key: Key) -> Array:
    x, piece = with_batch(args, batched)
    return overwrite(x, piece, key=(range(x.shape[0]), *key))


take_slice: Primitive = Primitive(
    "slice",
    evaluate=lambda x, key: x[numpy_key(key)],
    infer=lambda x, key: (sliced_shape(key), x.dtype),
    pullback=lambda node, g, live, send: send(node.inputs[0], g, live, node.params["key"]),
    batch=lambda args, batched, key: take_slice(args[0], key=(range(args[0].shape[0]), *key)),
    passes_nan=True,
    moves=True,
)

# The sum of `pieces` of one dtype, each placed at its key in zeros of `shape`. It is the
# adjoint of any number of slices at once, and with disjoint keys it concatenates.
embed: Primitive = Primitive(
    "embed",
    evaluate=_embed,
    infer=lambda *pieces, shape, keys: (shape, pieces[0].dtype),
    pullback=_embed_pullback,
    batch=_embed_batch,
    passes_nan=True,
    moves=True,
)

# A copy of x with x[key] = piece. The piece has the slice's shape and x's dtype.
overwrite: Primitive = Primitive(
    "overwrite",
    evaluate=_overwrite,
    infer=lambda x, piece, key: (x.shape, x.dtype),
    pullback=_overwrite_pullback,
    batch=_overwrite_batch,
    passes_nan=True,
    moves=True,
)
