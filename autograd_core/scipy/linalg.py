"""`scipy.linalg`. On Tensors, the options that only tune SciPy's work are ignored."""

from typing import Any

import numpy as np
import scipy.linalg as sl
from scipy.linalg import *  # noqa: F403

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.numpy_api import linalg as dense
from autograd_core.numpy_api.operands import known, operand, promoted
from autograd_core.ops.complex import adjoint, conj
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.ops.gathering import gather
from autograd_core.ops.linalg import solve as solve_dense
from autograd_core.scipy import _matrix_functions as matrices
from autograd_core.scipy._linear import Linear, banded, floats, on_columns, transposed_bands
from autograd_core.scipy._overriding import overrides
from autograd_core.transforms.faults import require
from autograd_core.typing import Array, ArrayLike, Axis

__all__ = sl.__all__

Trans = int | str
_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _square(a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Expected a square matrix, but got shape {a.shape}.")
    return a


def _refuse(function: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"scipy.linalg.{function} does not take {name}= on Tensors.")


def _mirrored(a: Array, lower: bool, hermitian: bool = True) -> Array:
    """The matrix of which one triangle is read."""
    read = np.tri(a.shape[-1], dtype=bool)
    return where(read if lower else read.T, a, adjoint(a) if hermitian else a.mT)


def _as_assumed(a: Array, structure: str | None, lower: bool) -> Array:
    """What SciPy reads of `a`, when it is told the structure."""
    match structure:
        case None | "gen" | "general" | "banded":
            return a
        case "sym" | "symmetric":
            return _mirrored(a, lower, hermitian=False)
        case "her" | "hermitian" | "pos" | "positive definite":
            return _mirrored(a, lower)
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
    a = _as_assumed(_square(np.atleast_2d(a)), assume_a, lower)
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
    return np.linalg.inv(_as_assumed(_square(operand(a)), assume_a, lower))


@overrides(sl.det)
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    value = np.linalg.det(operand(a))
    return cast(value, np.result_type(value.dtype, float))


@overrides(sl.norm)
def norm(
    a: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False, **tuning: bool
) -> Array:
    return np.linalg.norm(operand(a), ord, axis, keepdims)


@overrides(sl.pinv)
def pinv(
    a: ArrayLike, *, rtol: float | None = None, check_finite: bool = True, **rest: Any
) -> Array:
    _refuse("pinv", **rest)
    return dense.pinv(a, rtol=rtol)


@overrides(sl.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, cond: float | None = None, **tuning: object) -> tuple:
    a, b = floats(a, b)
    x, misfit, rank, singular_values = np.linalg.lstsq(a, b, -1 if cond is None else cond)
    return x, misfit[0] if b.ndim == 1 and misfit.size else misfit, rank, singular_values


@overrides(sl.svd)
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, **tuning: object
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
    _refuse("qr", pivoting=pivoting, mode=mode not in ("full", "economic", "r"))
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
    _refuse("eigh", type=type != 1, subset_by_value=subset_by_value)
    a = _mirrored(_square(floats(a)[0]), lower)
    if b is not None:
        factor = np.linalg.cholesky(_mirrored(_square(floats(b)[0]), lower))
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
    a: ArrayLike, b: None = None, left: bool = False, right: bool = True, **options: bool
) -> Array | tuple[Array, Array]:
    _refuse("eig", b=b, left=left, homogeneous_eigvals=options.get("homogeneous_eigvals"))
    values, vectors = np.linalg.eig(operand(a)) if right else (np.linalg.eigvals(operand(a)), None)
    widened = cast(values, np.result_type(values.dtype, np.complex64))
    return widened if vectors is None else (widened, vectors)


@overrides(sl.eigvals)
def eigvals(a: ArrayLike, b: None = None, **options: bool) -> Any:
    return eig(a, b, right=False, **options)


@overrides(sl.cholesky)
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(np.atleast_2d(operand(a)), upper=not lower)


@overrides(sl.cho_factor)
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """(c, lower) for `cho_solve`. On Tensors, the triangle that SciPy leaves undefined is zero."""
    return cholesky(a, lower), lower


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
    if not b.ndim or b.shape[-min(b.ndim, 2)] != _square(a).shape[-1]:
        raise ValueError(f"shapes of a {a.shape} and b {b.shape} are incompatible")
    kind = _TRANSPOSITIONS.get(trans)
    a = _transposed(a, trans)
    is_lower = lower == (kind == "N")
    a = np.tril(a if is_lower else a.mT)
    if unit_diagonal:
        a = where(np.eye(a.shape[-1], dtype=bool), 1, a)
    return on_columns(lambda b: solve_dense(a, b, transposed=not is_lower, lower=True), b)


def _rows_in_order(a: Array, order: Array) -> Array:
    stack = np.broadcast_shapes(a.shape[:-2], order.shape[:-1])
    a, order = (
        np.broadcast_to(a, stack + a.shape[-2:]),
        np.broadcast_to(order, stack + a.shape[-2:-1]),
    )
    return gather(a, order[..., None], axis=a.ndim - 2)


@overrides(sl.lu_factor)
def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]:
    (a,) = floats(a)
    pivots = matrices.pivots_of(stop_gradient(a))
    order = matrices.row_order(pivots, size=a.shape[-2])
    return matrices.Factors()(_rows_in_order(a, order)), pivots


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
    places = np.argsort(matrices.row_order(pivots, size=rows), axis=-1)
    lower, upper = matrices.triangles(packed)
    if permute_l:
        return _rows_in_order(lower, places), upper
    permutation = cast(places[..., None] == np.arange(rows), np.finfo(packed.dtype).dtype)
    return cast(places, np.int32) if p_indices else permutation, lower, upper


@overrides(sl.lu_solve)
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: Trans = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    packed, b = floats(lu_and_piv[0], b)
    order = matrices.row_order(operand(lu_and_piv[1]), size=_square(packed).shape[-1])
    if not b.ndim or b.shape[-min(b.ndim, 2)] != packed.shape[-1]:
        raise ValueError(f"Shapes of lu {packed.shape} and b {b.shape} are incompatible")

    def by_lower(columns: Array) -> Array:
        return solve_triangular(packed, columns, trans, lower=True, unit_diagonal=True)

    def both(columns: Array) -> Array:
        if _TRANSPOSITIONS.get(trans) == "N":
            return solve_triangular(packed, by_lower(_rows_in_order(columns, order)))
        x = by_lower(solve_triangular(packed, columns, trans))
        return _rows_in_order(x, np.argsort(order, axis=-1))

    return on_columns(both, b)


def _solved(equation: Linear, b: Array, *coefficients: Array) -> Array:
    """The solution for a `b` that is first broadcast against stacks of coefficients."""
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in (b, *coefficients)])
    return equation(np.broadcast_to(b, stack + b.shape[-2:]), *coefficients)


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
    if bands.shape[-2:] != (lower + upper + 1, b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"ab has shape {bands.shape}, which does not fit {l_and_u} and {b.shape}.")
    return on_columns(lambda b: _solved(banded(lower, upper), b, bands), b)


@overrides(sl.solveh_banded)
def solveh_banded(
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    bands = operand(ab)
    width = bands.shape[-2] - 1
    other = conj(transposed_bands(bands, 0 if lower else width))
    halves = [other[..., :-1, :], bands] if lower else [bands, other[..., 1:, :]]
    return solve_banded((width, width), np.concatenate(halves, axis=-2), b)


@overrides(sl.expm)
def expm(A: ArrayLike) -> Array:
    """The matrix exponential, the sum of Aᵏ / k!.

    >>> import autograd_core as ag
    >>> ag.grad(lambda t: expm(t * np.array([[0.0, 1.0], [-1.0, 0.0]]))[0, 1])(0.0)
    np.float64(1.0)
    """
    return matrices.exponential(_square(np.atleast_2d(floats(A)[0])))


@overrides(sl.sqrtm)
def sqrtm(A: ArrayLike) -> Array:
    """The principal X for which X X = A."""
    a = _square(*floats(A))
    if isinstance(value := bare(a), Tensor):
        root = matrices.SquareRoot()(a)
        require(~np.isnan(root), "sqrtm")  # a complex root of a real matrix changes the dtype
        return root
    root = sl.sqrtm(value)
    return matrices.SquareRoot()(cast(a, root.dtype), found=root)


def _sides_fit(a: Array, b: Array, q: Array) -> None:
    if q.shape[-2:] != (_square(a).shape[-1], _square(b).shape[-1]):
        raise ValueError(f"q has shape {q.shape}, which does not fit {a.shape} and {b.shape}.")


@overrides(sl.solve_sylvester)
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Array:
    a, b, q = floats(a, b, q)
    _sides_fit(a, b, q)
    return _solved(matrices.sylvester, q, a, b)


@overrides(sl.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Array:
    a, q = map(np.atleast_2d, floats(a, q))
    _sides_fit(a, a, q)
    return _solved(matrices.continuous_lyapunov, q, a)


solve_lyapunov = solve_continuous_lyapunov


@overrides(sl.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike, method: str | None = None) -> Array:
    a, q = map(np.atleast_2d, floats(a, q))
    _sides_fit(a, a, q)
    return _solved(matrices.discrete_lyapunov(method), q, a)


@overrides(sl.block_diag)
def block_diag(*arrs: ArrayLike) -> Array:
    blocks = [np.atleast_2d(x) for x in promoted(*arrs)]
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in blocks])
    ends = np.cumsum([x.shape[-1] for x in blocks]).tolist()
    rows = [
        np.pad(
            np.broadcast_to(x, stack + x.shape[-2:]),
            [*[(0, 0)] * (len(stack) + 1), (end - x.shape[-1], ends[-1] - end)],
        )
        for x, end in zip(blocks, ends, strict=True)
    ]
    return np.concatenate(rows, axis=-2)


@overrides(sl.toeplitz)
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    column, row = map(np.atleast_1d, promoted(c, conj(operand(c)) if r is None else r))
    stack = np.broadcast_shapes(column.shape[:-1], row.shape[:-1])
    parts = [np.broadcast_to(x, stack + x.shape[-1:]) for x in (row[..., :0:-1], column)]
    rows, columns = np.arange(column.shape[-1]), np.arange(row.shape[-1])
    return np.concatenate(parts, axis=-1)[..., rows[:, None] + columns[::-1]]
