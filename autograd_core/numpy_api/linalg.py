"""np.linalg's solvers and decompositions."""

import math
import operator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from autograd_core.graph.dispatch import implements
from autograd_core.graph.errors import UnknownValueError, UnsupportedError
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.numpy_api.creation import alongside
from autograd_core.numpy_api.operands import known, operand, promoted
from autograd_core.ops import determinant, linalg, spectral
from autograd_core.ops.complex import adjoint, conj, squared_size
from autograd_core.ops.elementwise import (
    Elementwise,
    cast,
    is_complex,
    real,
    stop_gradient,
    unchanged,
    where,
)
from autograd_core.ops.layout import transpose
from autograd_core.typing import Array, ArrayLike


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _matrices(a: ArrayLike) -> Array:
    a = as_float(operand(a))
    if a.dtype not in (np.float64, np.float32, np.complex128, np.complex64):
        raise TypeError(f"Linear algebra needs single or double precision, not {a.dtype}.")
    if a.ndim < 2:
        raise LinAlgError(f"Expected a matrix or a stack of them, but got shape {a.shape}.")
    return a


def _squares(a: ArrayLike) -> Array:
    a = _matrices(a)
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"The last two axes must be square, but the shape is {a.shape}.")
    return a


def _symmetric(a: ArrayLike, triangle: str) -> Array:
    """The Hermitian matrix that NumPy sees: it reads one triangle and ignores the other."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO must be 'L' or 'U'.")
    a = _squares(a)
    lower = np.tri(a.shape[-1], dtype=bool)
    if is_complex(a):
        a = where(lower & lower.T, real(a), a)
    return where(lower, a, adjoint(a)) if triangle.upper() == "L" else where(lower, adjoint(a), a)


def _phase_change(entries: Array) -> Array:
    """Ones, as the factors that keep `entries` real when they move, as LAPACK does.

    An entry that is lost in rounding has no phase to keep.
    """
    has_phase = np.abs(entries) > float(np.finfo(entries.dtype).eps) ** 0.5
    entries = where(has_phase, entries, 1)
    return np.exp(-1j * np.angle(entries * stop_gradient(conj(entries))))


def _completed(basis: Array, rest: Array) -> Array:
    if not rest.shape[-1]:
        return basis
    return np.concatenate([basis, linalg.complement(basis, stop_gradient(rest))], axis=-1)


def _is_cholesky_factor(a: Array, transposed: bool = False) -> bool:
    if not isinstance(a, Tensor):
        return False
    node, swapped = a.node, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    if transposed:
        if node.primitive is not transpose or node.params["order"] != swapped:
            return False
        node = node.inputs[0]
    return node.primitive is linalg.cholesky


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(_squares(a), as_float(operand(b)))
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(f"solve: shapes {a.shape} and {b.shape} do not fit")
    columns = b[:, None] if b.ndim == 1 else b
    if _is_cholesky_factor(a):
        x = linalg.solve(a, columns, transposed=False, lower=True)
    elif _is_cholesky_factor(a, transposed=True):
        x = linalg.solve(a.mT, columns, transposed=True, lower=True)
    else:
        x = linalg.solve(a, columns, *linalg.factorise(a), transposed=False)
    return x[..., 0] if b.ndim == 1 else x


@implements(np.linalg.inv)
def inv(a: ArrayLike) -> Array:
    a = _squares(a)
    return linalg.inverse(a, *linalg.factorise(a))


@implements(np.linalg.det)
def det(a: ArrayLike) -> Array:
    return determinant.det(_squares(a))


@implements(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> SlogdetResult:
    a = _squares(a)
    return SlogdetResult(*determinant.slogdet(a, *linalg.factorise(a)))


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, *, upper: bool = False) -> Array:
    factor = linalg.cholesky(_symmetric(a, "U" if upper else "L"))
    return adjoint(factor) if upper else factor


@implements(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    values, vectors = spectral.eigh(_symmetric(a, UPLO), triangle=UPLO)
    if is_complex(vectors):
        vectors = vectors * _phase_change(
            vectors[..., :1, :] if UPLO in "Ll" else vectors[..., -1:, :]
        )
    return EighResult(values, vectors)


@implements(np.linalg.eig)
def eig(a: ArrayLike) -> EigResult:
    """NumPy gives a real spectrum as real. Where that cannot be asked, it stays complex."""
    values, vectors = spectral.eig(a := _squares(a))
    if vectors.size:  # each has length 1, and its largest entry is real
        largest = np.argmax(np.abs(vectors.real) - np.abs(vectors.imag), axis=-2, keepdims=True)
        vectors = vectors * _phase_change(np.take_along_axis(vectors, largest, -2))
        vectors = vectors / np.linalg.vector_norm(vectors, axis=-2, keepdims=True)
    may_be_real = not is_complex(a) and np.isrealobj(np.linalg.eigvals([[1]]))
    with suppress(UnknownValueError):
        if may_be_real and not np.any(values.imag != 0):
            return EigResult(real(values), real(vectors))
    return EigResult(values, vectors)


implements(np.linalg.eigvals)(lambda a: eig(a).eigenvalues)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    u, s, v, rest = spectral.svd(_matrices(a), complete=bool(full_matrices and compute_uv))
    if not compute_uv:
        return s
    if is_complex(u):
        change = _phase_change((u if a.shape[-2] < a.shape[-1] else v)[..., :1, :])
        u, v = u * change, v * change
    if a.shape[-2] > a.shape[-1]:
        return SVDResult(_completed(u, rest), s, adjoint(v))
    return SVDResult(u, s, adjoint(_completed(v, rest)))


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)


@implements(np.linalg.qr)
def qr(a: ArrayLike, mode: str = "reduced") -> Array | QRResult:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError("On Tensors, qr's mode must be 'reduced', 'complete' or 'r'.")
    q, r, rest = linalg.qr(_matrices(a), complete=mode == "complete")
    if rest.shape[-1]:
        zeros = np.zeros((*r.shape[:-2], rest.shape[-1], r.shape[-1]), r.dtype)
        r = np.concatenate([r, zeros], axis=-2)
    return r if mode == "r" else QRResult(_completed(q, rest), r)


def _rounding_level(a: Array) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


@implements(np.linalg.pinv)
def pinv(
    a: ArrayLike, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = 1e-15
) -> Array:
    a = _symmetric(a, "L") if hermitian else _matrices(a)
    rtol = rtol if rcond is None else rcond
    return linalg.pinv(a, rtol=_rounding_level(a) if rtol is None else float(known(rtol)))[0]


def _at_full_rank(misfit: Array, is_full: Array) -> Array:
    if not np.all(is_full):
        raise LinAlgError(
            "lstsq gives no residuals for a matrix of deficient rank, but under jit and vmap "
            "their shape is fixed. Compute them as np.sum((a @ x - b) ** 2, axis=0)."
        )
    return np.where(is_full, misfit, 0)


_requiring_full_rank = Elementwise(_at_full_rank, unchanged, None, name="lstsq_residuals")


@implements(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = promoted(_matrices(a), as_float(operand(b)))
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq: shapes {a.shape} and {b.shape} do not fit")
    rtol = _rounding_level(a) if rcond is None else float(known(rcond))
    inverse, rank, _ = linalg.pinv(a, rtol=float(np.finfo(a.dtype).eps) if rtol < 0 else rtol)
    x = inverse @ b
    misfit = np.atleast_1d(np.sum(squared_size(a @ x - b), axis=0))
    has_residuals = len(a) > a.shape[1]
    try:
        has_residuals = has_residuals and known(rank) == a.shape[1]
    except UnknownValueError:
        misfit = _requiring_full_rank(misfit, rank == a.shape[1])
    return (
        x,
        misfit if has_residuals else misfit[:0],
        cast(rank, np.int32)[()],
        np.linalg.svdvals(a),
    )


@implements(np.linalg.matrix_power)
def matrix_power(a: Tensor, n: int) -> Array:
    _squares(a)
    n = operator.index(n)
    if n < 0:
        return np.linalg.matrix_power(inv(a), -n)
    if n == 0:
        return alongside(np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape), a)
    if n == 1:
        return a
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


@implements(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    size = math.prod(a.shape[ind:])
    return inv(a.reshape(size, -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    return solve(a.reshape(b.size, -1), b.ravel()).reshape(a.shape[b.ndim :])
