"""Solutions, inverses and determinants of arrays, from one factorisation that they share.

SciPy's LAPACK serves small matrices, for which it starts no threads. On large ones its threads
would compete with those of NumPy's BLAS, and NumPy has no triangular solver. So triangles are
halved recursively, which leaves nearly all the work to matrix products. SciPy's wrappers shift
pivots in place while they run, and so are given copies.
"""

from contextlib import suppress
from functools import cache
from typing import TypeGuard

import numpy as np

from autograd_core.typing import Function

_BLOCK = 48


@cache
def _lapack(name: str, dtype: np.dtype) -> Function:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


def factorise(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The LU factors and pivots of a small matrix, or the Cholesky factor of a large one.

    The factors are zeros where there are none, or for a stack. Then NumPy's own routines run.
    """
    pivots = np.zeros(a.shape[:-1], np.int32)
    if a.ndim == 2 and 0 < len(a) <= _BLOCK:
        factors, pivots, singular = _lapack("getrf", a.dtype)(a)
        if not singular:
            return factors, pivots
    elif (
        a.ndim == 2
        and a.dtype.kind == "f"
        and np.array_equal(a[:1], a.T[:1])
        and np.array_equal(a, a.T)
    ):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(a.T), pivots
    return np.zeros(a.shape, a.dtype), pivots


def _found(factors: np.ndarray | None) -> TypeGuard[np.ndarray]:
    return factors is not None and factors.ndim == 2 and factors.size > 0 and factors[0, 0] != 0


def _is_large(a: np.ndarray) -> bool:
    return a.ndim == 2 and len(a) > _BLOCK


def _is_lower(a: np.ndarray) -> bool:
    if len(a) <= _BLOCK:
        return not np.triu(a, 1).any()
    half = len(a) // 2
    return not a[:half, half:].any() and _is_lower(a[:half, :half]) and _is_lower(a[half:, half:])


def _invert_lower(a: np.ndarray, out: np.ndarray) -> np.ndarray:
    if len(a) <= _BLOCK:
        out[...], singular = _lapack("trtri", a.dtype)(a, lower=True)
        if singular:
            raise np.linalg.LinAlgError("Singular matrix")
        return out
    first, second = slice(len(a) // 2), slice(len(a) // 2, None)
    top = _invert_lower(a[first, first], out[first, first])
    bottom = _invert_lower(a[second, second], out[second, second])
    out[second, first] = -bottom @ (a[second, first] @ top)
    return out


def _substitute(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    if len(a) <= _BLOCK:
        if not 0 < b.size <= _BLOCK**2:
            return np.linalg.solve(a, b)
        x, singular = _lapack("trtrs", a.dtype)(a, b, lower)
        if singular:
            raise np.linalg.LinAlgError("Singular matrix")
        return x
    halves = slice(len(a) // 2), slice(len(a) // 2, None)
    first, second = halves if lower else halves[::-1]
    x = np.empty(b.shape, b.dtype)
    x[first] = _substitute(a[first, first], b[first], lower)
    x[second] = _substitute(a[second, second], b[second] - a[second, first] @ x[first], lower)
    return x


def inverse(
    a: np.ndarray, factors: np.ndarray | None = None, pivots: np.ndarray | None = None
) -> np.ndarray:
    if not _is_large(a):
        invert = _lapack("getri", a.dtype)
        return invert(factors, np.array(pivots))[0] if _found(factors) else np.linalg.inv(a)
    if _found(factors):
        half = _invert_lower(factors, np.zeros(a.shape, a.dtype))
        return half.T @ half
    if _is_lower(a):
        return _invert_lower(a, np.zeros(a.shape, a.dtype))
    return inverse(a.T).T if _is_lower(a.T) else np.linalg.inv(a)


def solve(
    a: np.ndarray,
    b: np.ndarray,
    factors: np.ndarray | None = None,
    pivots: np.ndarray | None = None,
    *,
    transposed: bool,
    lower: bool = False,
) -> np.ndarray:
    if a.ndim == 2 < b.ndim and b.size:
        # One factorisation serves the whole stack, as further columns.
        columns = np.moveaxis(b, -2, 0)
        flat = columns.reshape(len(a), -1)
        x = solve(a, flat, factors, pivots, transposed=transposed, lower=lower)
        return np.moveaxis(x.reshape(columns.shape), 0, -2)
    a = a.mT if transposed else a
    if lower and a.ndim == b.ndim == 2:
        return _substitute(a, b, not transposed)
    if _is_large(a):
        if _found(factors):
            return _substitute(factors.T, _substitute(factors, b, lower=True), lower=False)
        if (is_lower := _is_lower(a)) or _is_lower(a.T):
            return _substitute(a, b, is_lower)
    elif _found(factors) and 0 < b.size <= _BLOCK**2:
        return _lapack("getrs", a.dtype)(factors, np.array(pivots), b, transposed)[0]
    return np.linalg.solve(a, b)


def slogdet(
    a: np.ndarray, factors: np.ndarray, pivots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if not _found(factors) or a.dtype.kind == "c":
        return tuple(np.linalg.slogdet(a))
    diagonal = factors.diagonal()
    logarithm = np.add.reduce(np.log(np.abs(diagonal)))
    if _is_large(a):
        return a.dtype.type(1), 2 * logarithm
    flips = np.count_nonzero((diagonal < 0) != (pivots != np.arange(len(a))))
    return a.dtype.type(-1 if flips % 2 else 1), logarithm
