"""Eigenvalue and singular value decompositions.

Vectors that belong to a repeated value have no derivative, and get NaN. Functions of the
values alone, and of the other vectors, are not affected. The rules leave each complex vector's
phase, and in `eig` its length, to the functions in numpy_api/linalg.py.
"""

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Send
from autograd_core.ops.complex import adjoint, conj, imag
from autograd_core.ops.elementwise import as_cotangent, cast, is_complex, where
from autograd_core.ops.layout import expand
from autograd_core.ops.linalg import (
    inverse,
    live_matrices,
    live_over,
    masked,
    nan_where,
    on_matrices,
    send_matrices,
)
from autograd_core.typing import Array


def _resolution(dtype: np.dtype) -> float:
    """The relative size below which rounding leaves under a third of the digits."""
    return float(np.finfo(dtype).eps) ** (2 / 3)


def _reciprocal(gaps: Array, values: Array) -> Array:
    """1 / gaps, or NaN where they are lost in the rounding of `values`."""
    largest = np.max(np.abs(values), axis=-1, initial=0)[..., None, None]
    resolved = np.abs(gaps) > _resolution(gaps.dtype) * largest
    return where(resolved, gaps.dtype.type(1), gaps.dtype.type(np.nan)) / where(gaps == 0, 1, gaps)


def _by_values(
    g: Array, live: Live, values: Array, left: Array, right: Array
) -> tuple[Array, Live]:
    """left @ diag(g) @ right.T, in which equal values share their slope, and its live columns."""
    tied = values[..., :, None] == values[..., None, :]
    counts = np.sum(cast(tied, values.dtype), axis=-2, keepdims=True)
    shared = np.sum(where(tied, g[..., None], 0), axis=-2, keepdims=True) / counts
    if live is not None:
        live = np.any(tied & expand(live, g.shape)[..., None], axis=-2, keepdims=True)
    return (masked(live, left) * shared) @ adjoint(masked(live, right)), live


def _mixing(vectors: Array, g: Array, columns: Live, factors: Array) -> Array:
    """(M - M.T) * factors with M = vectors.T @ g: how g favours turning one vector to another."""
    overlaps = adjoint(vectors) @ g
    pairs = ~np.eye(g.shape[-1], dtype=bool)
    if columns is not None:
        pairs = pairs & (columns | columns.mT)
    return where(pairs, (overlaps - adjoint(overlaps)) * factors, 0)


def _eigh_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    (a,) = node.inputs
    values, vectors = map(conj, node.value)
    if 0 in g:
        share, columns = _by_values(g[0], live[0], values, vectors, vectors)
        send_matrices(send, a, share, live_matrices(columns))
    if 1 in g:
        columns = live_over(live[1], vectors.shape, -2)
        factors = _reciprocal(values[..., None, :] - values[..., :, None], values) / 2
        share = vectors @ _mixing(vectors, g[1], columns, factors) @ adjoint(vectors)
        send_matrices(send, a, share, live_matrices(columns))


# The operand is Hermitian, and only the Hermitian part of its cotangent counts.
eigh = on_matrices(
    "eigh",
    lambda a, triangle: tuple(np.linalg.eigh(a, triangle)),
    lambda a, triangle: [(a.shape[:-1], np.finfo(a.dtype).dtype), (a.shape, a.dtype)],
    _eigh_pullback,
    multiple=True,
    can_raise=True,
    takes_complex=True,
)


def _eig_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    (a,) = node.inputs
    values, vectors = node.value
    duals = inverse(vectors).mT
    # The duals of a defective value are as large as rounding lets them be, and its slope infinite.
    lengths = np.max(np.abs(duals), axis=-2, keepdims=True, initial=0)
    duals = duals * nan_where(lengths * _resolution(a.dtype) > 1, duals.dtype)
    if 0 in g:
        share, columns = _by_values(g[0], live[0], values, duals, conj(vectors))
        send_matrices(send, a, as_cotangent(share, a.dtype), live_matrices(columns))
    if 1 in g:
        columns = live_over(live[1], vectors.shape, -2)
        pairs = ~np.eye(a.shape[-1], dtype=bool) & (True if columns is None else columns)
        factors = _reciprocal(values[..., None, :] - values[..., :, None], values)
        share = duals @ where(pairs, (vectors.mT @ g[1]) * factors, 0) @ vectors.mT
        send_matrices(send, a, as_cotangent(share, a.dtype), live_matrices(columns))


# The results are complex, whatever the operand.
eig = on_matrices(
    "eig",
    lambda a: tuple(x.astype(np.result_type(a, 1j), copy=False) for x in np.linalg.eig(a)),
    lambda a: [(shape, np.result_type(a.dtype, 1j)) for shape in (a.shape[:-1], a.shape)],
    _eig_pullback,
    multiple=True,
    can_raise=True,
    takes_complex=True,
)


def _svd(a: np.ndarray, complete: bool) -> tuple[np.ndarray, ...]:
    u, s, vt = np.linalg.svd(a, full_matrices=complete)
    rank = s.shape[-1]
    v = adjoint(vt)
    return u[..., :rank], s, v[..., :rank], (u if a.shape[-2] > rank else v)[..., rank:]


def _svd_infer(a: Node, complete: bool) -> list[tuple[Shape, np.dtype]]:
    rows, columns = a.shape[-2:]
    rank, longer = sorted((rows, columns))
    shapes = (rows, rank), (rank,), (columns, rank), (longer, longer - rank if complete else 0)
    dtypes = a.dtype, np.finfo(a.dtype).dtype, a.dtype, a.dtype
    return [(a.shape[:-2] + shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]


def _by_singular_vectors(g: Array, columns: Live, own: Array, s: Array, other: Array) -> Array:
    """The cotangent of own @ diag(s) @ other.T that comes from the cotangent g of `own`."""
    across, down = s[..., None, :], s[..., :, None]
    factors = _reciprocal(across - down, s) * (across / (across + down))
    share = own @ _mixing(own, g, columns, factors)
    if own.shape[-2] > own.shape[-1]:
        share = share + masked(columns, (g - own @ (adjoint(own) @ g)) * _reciprocal(across, s))
    if is_complex(g):  # each of a pair takes half of the change in their relative phase
        turning = 0.5j * imag(np.sum(conj(own) * g, axis=-2, keepdims=True))
        share = share + masked(columns, own * turning * _reciprocal(across, s))
    return share @ adjoint(other)


def _svd_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    (a,) = node.inputs
    u, s, v = map(conj, node.value[:3])
    if 1 in g:
        share, columns = _by_values(g[1], live[1], s, u, v)
        send_matrices(send, a, share, live_matrices(columns))
    for index, own, other in ((0, u, v), (2, v, u)):
        if index in g:
            columns = live_over(live[index], own.shape, -2)
            share = _by_singular_vectors(g[index], columns, own, s, other)
            send_matrices(send, a, adjoint(share) if index else share, live_matrices(columns))


# (u, s, v, the columns that complete the taller of u and v), with a = u @ diag(s) @ v.H.
# The last has its derivative from `complement`.
svd = on_matrices(
    "svd", _svd, _svd_infer, _svd_pullback, multiple=True, can_raise=True, takes_complex=True
)
