"""Solving a x = b, by a's structure or its factors."""

import numpy as np
import scipy.linalg as sl

from autograd_core.numpy_api import linalg as dense
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.complex import adjoint, conj
from autograd_core.ops.elementwise import where
from autograd_core.ops.linalg import solve as solve_dense
from autograd_core.scipy._factorisations import row_order, rows_in_order
from autograd_core.scipy._linear import (
    Linear,
    banded,
    floats,
    mirrored,
    on_columns,
    on_stacks,
    refuse,
    square,
    transposed_bands,
)
from autograd_core.scipy._overriding import overrides
from autograd_core.typing import Array, ArrayLike

Trans = int | str
_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _as_assumed(a: Array, structure: str | None, lower: bool) -> Array:
    """What SciPy reads of `a`, when it is told the structure."""
    match structure:
        case None | "gen" | "general" | "banded":
            return a
        case "sym" | "symmetric":
            return mirrored(a, lower, hermitian=False)
        case "her" | "hermitian" | "pos" | "positive definite":
            return mirrored(a, lower)
        case "diagonal":
            return np.triu(np.tril(a))
        case "tridiagonal":
            return np.triu(np.tril(a, 1), -1)
        case "lower triangular":
            return np.tril(a)
        case "upper triangular":
            return np.triu(a)
    raise ValueError(f"{structure} is not a recognized matrix structure")


def _transposed(a: Array, trans: Trans) -> Array:
    if trans not in _TRANSPOSITIONS:
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")
    kind = _TRANSPOSITIONS[trans]
    return a if kind == "N" else a.mT if kind == "T" else adjoint(a)


@overrides(sl.solve)
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = floats(a, b)
    a = _as_assumed(square(np.atleast_2d(a)), assume_a, lower)
    if a.shape == (1, 1) and b.ndim == 1:  # as SciPy has it, each number is then a right side
        return solve(a, b[None], assume_a=assume_a)[0]
    if assume_a in ("pos", "positive definite"):
        return cho_solve((np.linalg.cholesky(a.mT if transposed else a), True), b)
    return np.linalg.solve(a.mT if transposed else a, np.atleast_1d(b))


@overrides(sl.inv)
def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    a = _as_assumed(square(floats(a)[0]), assume_a, lower)
    if assume_a in ("pos", "positive definite"):
        return solve(a, np.eye(a.shape[-1], dtype=a.dtype), assume_a="pos")
    return np.linalg.inv(a)


@overrides(sl.pinv)
def pinv(
    a: ArrayLike, *, rtol: float | None = None, check_finite: bool = True, **rest: object
) -> Array:
    refuse("pinv", **rest)
    return dense.pinv(a, rtol=rtol)


@overrides(sl.lstsq)
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple:
    a, b = floats(a, b)
    # gelsy drops columns, and not singular values.
    refuse("lstsq", lapack_driver=lapack_driver == "gelsy" and cond is not None)
    x, misfit, rank, singular_values = np.linalg.lstsq(a, b, -1 if cond is None else cond)
    if lapack_driver == "gelsy":
        return x, misfit[:0], rank, None
    return x, misfit[0] if b.ndim == 1 and misfit.size else misfit, rank, singular_values


@overrides(sl.cho_solve)
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    factor, lower = c_and_lower
    first, second = "NC" if lower else "CN"

    def both(columns: Array) -> Array:
        half = solve_triangular(factor, columns, first, lower)
        return solve_triangular(factor, half, second, lower)

    return on_columns(both, operand(b))


@overrides(sl.solve_triangular)
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Trans = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x for which a x = b, where only one triangle of `a` is read.

    >>> import autograd_core as ag
    >>> ag.grad(lambda a: solve_triangular(a, [1.0, 1.0], lower=True)[1])(np.eye(2))
    array([[ 0.,  0.],
           [-1., -1.]])
    """
    a, b = floats(a, b)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != square(a).shape[-1]:
        raise ValueError(f"shapes of a {a.shape} and b {b.shape} are incompatible")
    kind = _TRANSPOSITIONS.get(trans)
    a = _transposed(a, trans)
    is_lower = bool(lower) == (kind == "N")
    a = np.tril(a if is_lower else a.mT)
    if unit_diagonal:
        a = where(np.eye(a.shape[-1], dtype=bool), 1, a)
    return on_columns(lambda b: solve_dense(a, b, transposed=not is_lower, lower=True), b)


@overrides(sl.lu_solve)
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: Trans = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    packed, b = floats(lu_and_piv[0], b)
    order = row_order(operand(lu_and_piv[1]), size=square(packed).shape[-1])
    if not b.ndim or b.shape[-min(b.ndim, 2)] != packed.shape[-1]:
        raise ValueError(f"Shapes of lu {packed.shape} and b {b.shape} are incompatible")

    def by_lower(columns: Array) -> Array:
        return solve_triangular(packed, columns, trans, lower=True, unit_diagonal=True)

    def both(columns: Array) -> Array:
        if _TRANSPOSITIONS.get(trans) == "N":
            return solve_triangular(packed, by_lower(rows_in_order(columns, order)))
        x = by_lower(solve_triangular(packed, columns, trans))
        return rows_in_order(x, np.argsort(order, axis=-1))

    return on_columns(both, b)


def _by_bands(equation: Linear, bands: Array, b: Array) -> Array:
    if not b.ndim or bands.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"ab has {bands.shape[-1]} columns, but b has shape {b.shape}.")
    return on_columns(lambda b: on_stacks(equation, b, bands), b)


@overrides(sl.solve_banded)
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    (lower, upper), (bands, b) = map(int, known(l_and_u)), floats(ab, b)
    if bands.shape[-2:-1] != (lower + upper + 1,):
        raise ValueError(f"ab has shape {bands.shape}, which does not fit {l_and_u}.")
    return _by_bands(banded(lower, upper), bands, b)


@overrides(sl.solveh_banded)
def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    bands, b = floats(ab, b)
    width = bands.shape[-2] - 1
    is_diagonal = np.arange(width + 1)[:, None] == (0 if lower else width)
    bands = where(is_diagonal, bands.real, bands)
    other = conj(transposed_bands(bands, 0 if lower else width))
    halves = [other[..., :-1, :], bands] if lower else [bands, other[..., 1:, :]]
    return _by_bands(banded(width, width, is_definite=True), np.concatenate(halves, axis=-2), b)
