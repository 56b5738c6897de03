"""Symmetric eigenvalue and singular value decompositions.

Vectors that belong to a repeated value have no derivative, and get NaN. Functions of the
values alone, and of the other vectors, are not affected.
"""

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Send
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.layout import expand
from autograd_core.ops.linalg import live_matrices, live_over, masked, on_matrices, send_matrices
from autograd_core.typing import Array


def _reciprocal(gaps: Array, values: Array) -> Array:
    """1 / gaps, or NaN where rounding in `values` would leave under a third of the digits."""
    largest = np.max(np.abs(values), axis=-1, initial=0)[..., None, None]
    resolved = np.abs(gaps) > float(np.finfo(gaps.dtype).eps) ** (2 / 3) * largest
    return where(resolved, gaps.dtype.type(1), gaps.dtype.type(np.nan)) / gaps


def _by_values(
    g: Array, live: Live, values: Array, left: Array, right: Array
) -> tuple[Array, Live]:
    """left @ diag(g) @ right.T, in which equal values share their slope, and its live columns."""
    tied = values[..., :, None] == values[..., None, :]
    counts = np.sum(cast(tied, values.dtype), axis=-2, keepdims=True)
    shared = np.sum(where(tied, g[..., None], 0), axis=-2, keepdims=True) / counts
    if live is not None:
        live = np.any(tied & expand(live, g.shape)[..., None], axis=-2, keepdims=True)
    return (masked(live, left) * shared) @ masked(live, right).mT, live


def _mixing(vectors: Array, g: Array, columns: Live, factors: Array) -> Array:
    """(M - M.T) * factors with M = vectors.T @ g: how g favours turning one vector to another."""
    overlaps = vectors.mT @ g
    pairs = ~np.eye(g.shape[-1], dtype=bool)
    if columns is not None:
        pairs = pairs & (columns | columns.mT)
    return where(pairs, (overlaps - overlaps.mT) * factors, 0)


def _eigh_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    (a,) = node.inputs
    values, vectors = node.value
    if 0 in g:
        share, columns = _by_values(g[0], live[0], values, vectors, vectors)
        send_matrices(send, a, share, live_matrices(columns))
    if 1 in g:
        columns = live_over(live[1], vectors.shape, -2)
        factors = _reciprocal(values[..., None, :] - values[..., :, None], values) / 2
        share = vectors @ _mixing(vectors, g[1], columns, factors) @ vectors.mT
        send_matrices(send, a, share, live_matrices(columns))


# The operand is symmetric, and only the symmetric part of its cotangent counts.
eigh = on_matrices(
    "eigh",
    lambda a, triangle: tuple(np.linalg.eigh(a, triangle)),
    lambda a, triangle: [(a.shape[:-1], a.dtype), (a.shape, a.dtype)],
    _eigh_pullback,
    multiple=True,
    can_raise=True,
)


def _svd(a: np.ndarray, complete: bool) -> tuple[np.ndarray, ...]:
    u, s, vt = np.linalg.svd(a, full_matrices=complete)
    rank = s.shape[-1]
    rest = u[..., rank:] if a.shape[-2] > rank else vt.mT[..., rank:]
    return u[..., :rank], s, vt.mT[..., :rank], rest


def _svd_infer(a: Node, complete: bool) -> list[tuple[Shape, np.dtype]]:
    rows, columns = a.shape[-2:]
    rank, longer = sorted((rows, columns))
    shapes = (rows, rank), (rank,), (columns, rank), (longer, longer - rank if complete else 0)
    return [(a.shape[:-2] + shape, a.dtype) for shape in shapes]


def _by_singular_vectors(g: Array, columns: Live, own: Array, s: Array, other: Array) -> Array:
    """The cotangent of own @ diag(s) @ other.T that comes from the cotangent g of `own`."""
    across, down = s[..., None, :], s[..., :, None]
    factors = _reciprocal(across - down, s) * (across / (across + down))
    share = own @ _mixing(own, g, columns, factors)
    if own.shape[-2] > own.shape[-1]:
        share = share + masked(columns, (g - own @ (own.mT @ g)) * _reciprocal(across, s))
    return share @ other.mT


def _svd_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    (a,) = node.inputs
    u, s, v, _ = node.value
    if 1 in g:
        share, columns = _by_values(g[1], live[1], s, u, v)
        send_matrices(send, a, share, live_matrices(columns))
    for index, own, other in ((0, u, v), (2, v, u)):
        if index in g:
            columns = live_over(live[index], own.shape, -2)
            share = _by_singular_vectors(g[index], columns, own, s, other)
            send_matrices(send, a, share.mT if index else share, live_matrices(columns))


# (u, s, v, the columns that complete the taller of u and v), with a = u @ diag(s) @ v.T.
# The last has its derivative from `complement`.
svd = on_matrices("svd", _svd, _svd_infer, _svd_pullback, multiple=True, can_raise=True)
