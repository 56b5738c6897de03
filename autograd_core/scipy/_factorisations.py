"""Singular values, eigenvalues, and the QR, Cholesky and LU factors."""

from typing import Any

import numpy as np
import scipy.linalg as sl

from autograd_core.numpy_api import linalg as dense
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.complex import adjoint
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.ops.gathering import gather
from autograd_core.ops.opaque import along_last_axis
from autograd_core.scipy._linear import (
    OfOneMatrix,
    floats,
    mirrored,
    refuse,
    square,
)
from autograd_core.scipy._overriding import overrides
from autograd_core.typing import Array, ArrayLike


@overrides(sl.svd)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    *rest: object,
    **tuning: object,
) -> Array | tuple[Array, ...]:
    result = dense.svd(operand(a), full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@overrides(sl.svdvals)
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.svdvals(operand(a))


@overrides(sl.qr)
def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    refuse("qr", pivoting=pivoting, mode=mode not in ("full", "economic", "r"))
    q, r = np.linalg.qr(operand(a), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@overrides(sl.eigh)
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    type: int = 1,
    subset_by_index: tuple[int, int] | None = None,
    subset_by_value: tuple[float, float] | None = None,
    **tuning: object,
) -> Array | tuple[Array, Array]:
    """The w and v for which a v = w b v. On Tensors, each vector's sign may differ from SciPy's."""
    refuse("eigh", type=type != 1, subset_by_value=subset_by_value)
    a = mirrored(square(floats(a)[0]), lower)
    if b is not None:
        factor = np.linalg.cholesky(mirrored(square(floats(b)[0]), lower))
        a = np.linalg.solve(factor, adjoint(np.linalg.solve(factor, a)))
    values, vectors = np.linalg.eigh(a)
    first, last = (0, a.shape[-1] - 1) if subset_by_index is None else subset_by_index
    if subset_by_index is not None and not 0 <= first <= last < a.shape[-1]:
        raise ValueError(f"{subset_by_index=} is not a range of {a.shape[-1]} eigenvalues.")
    values, vectors = values[..., first : last + 1], vectors[..., first : last + 1]
    if eigvals_only:
        return values
    return values, vectors if b is None else np.linalg.solve(adjoint(factor), vectors)


@overrides(sl.eigvalsh)
def eigvalsh(a: ArrayLike, b: ArrayLike | None = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


@overrides(sl.eig)
def eig(
    a: ArrayLike,
    b: None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array | tuple[Array, Array]:
    refuse("eig", b=b, left=left, homogeneous_eigvals=homogeneous_eigvals)
    values, vectors = np.linalg.eig(operand(a)) if right else (np.linalg.eigvals(operand(a)), None)
    widened = cast(values, np.result_type(values.dtype, np.complex64))
    return widened if vectors is None else (widened, vectors)


@overrides(sl.eigvals)
def eigvals(
    a: ArrayLike,
    b: None = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    return eig(a, b, right=False, homogeneous_eigvals=homogeneous_eigvals)


@overrides(sl.cholesky)
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(np.atleast_2d(operand(a)), upper=not lower)


@overrides(sl.cho_factor)
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """(c, lower) for `cho_solve`. As in SciPy, the other triangle of c is that of `a`."""
    factor = cholesky(a, lower)
    written = np.tri(factor.shape[-1], dtype=bool)
    return where(written if lower else written.T, factor, floats(a)[0]), lower


def _pivots(a: np.ndarray) -> np.ndarray:
    return sl.lu_factor(a, check_finite=False)[1].astype(np.int32)


def _order(pivots: np.ndarray, size: int) -> np.ndarray:
    order = np.tile(np.arange(size), (*pivots.shape[:-1], 1))
    for index in np.ndindex(pivots.shape):
        pair = index, (*index[:-1], pivots[index])
        order[pair[0]], order[pair[1]] = order[pair[1]], order[pair[0]]
    return order


# LAPACK's row interchanges for a matrix, and the order of the rows that they leave.
_pivots_of = along_last_axis(
    "pivots", _pivots, lambda a: ((*a.shape[:-2], min(a.shape[-2:])), np.dtype(np.int32))
)
_pivots_of.takes_complex = True
row_order = along_last_axis(
    "row_order", _order, lambda pivots, size: ((*pivots.shape[:-1], size), np.dtype(np.intp))
)


def rows_in_order(a: Array, order: Array) -> Array:
    stack = np.broadcast_shapes(a.shape[:-2], order.shape[:-1])
    a, order = (
        np.broadcast_to(a, stack + a.shape[-2:]),
        np.broadcast_to(order, stack + a.shape[-2:-1]),
    )
    return gather(a, order[..., None], axis=a.ndim - 2)


def _triangles(packed: Array) -> tuple[Array, Array]:
    """L, with ones on its diagonal, and U."""
    rows, columns = packed.shape[-2:]
    rank = min(rows, columns)
    lower = np.tril(packed[..., :rank], -1) + np.eye(rows, rank, dtype=packed.dtype)
    return lower, np.triu(packed[..., :rank, :])


class _Factors(OfOneMatrix):
    """L U = A, packed in one array, for an A whose rows are already in the order of pivoting."""

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        return sl.lu_factor(*operands, check_finite=False)[0]

    def residual(self, x: Array, *operands: Array) -> Array:
        return np.matmul(*_triangles(x)) - operands[0]

    def solve_transposed(self, g: Array, x: Array, *operands: Array) -> Array:
        # Squared up with a unit diagonal, a tall L or a wide U keeps the square matrix's rule.
        rows, columns = x.shape[-2:]
        size, (lower, upper) = max(rows, columns), _triangles(x)
        unit = np.eye(size, dtype=x.dtype)
        rest = np.broadcast_to(unit, (*x.shape[:-2], size, size))
        if rows > columns:
            lower = np.concatenate([lower, rest[..., columns:]], axis=-1)
        elif columns > rows:
            upper = np.concatenate([upper, rest[..., rows:, :]], axis=-2)
        inner = np.tril(lower.mT @ np.tril(g, -1), -1) + np.triu(np.triu(g) @ upper.mT)
        return np.linalg.solve(upper, np.linalg.solve(lower.mT, inner).mT).mT


@overrides(sl.lu_factor)
def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]:
    (a,) = floats(a)
    if a.ndim < 2:
        raise ValueError(f"Expected a matrix, but got shape {a.shape}.")
    pivots = _pivots_of(stop_gradient(a))
    order = row_order(pivots, size=a.shape[-2])
    return _Factors()(rows_in_order(a, order)), pivots


@overrides(sl.lu)
def lu(
    a: ArrayLike,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, ...]:
    packed, pivots = lu_factor(a)
    rows = packed.shape[-2]
    places = np.argsort(row_order(pivots, size=rows), axis=-1)
    lower, upper = _triangles(packed)
    if permute_l:
        return rows_in_order(lower, places), upper
    permutation = cast(places[..., None] == np.arange(rows), np.finfo(packed.dtype).dtype)
    return cast(places, np.int32) if p_indices else permutation, lower, upper
