"""Inverses and solutions that use a large matrix's triangular or positive definite form.

NumPy has no triangular solver, and SciPy's would start a second BLAS whose threads compete
with NumPy's. Halving a triangle recursively leaves nearly all the work to matrix products.
`root` is what `definite_root` gave for the matrix, so that several calls share one factor.
"""

from contextlib import suppress
from typing import Any

import numpy as np

# Up to this size LAPACK's general routines are as quick.
_BLOCK = 48


def is_large(a: Any) -> bool:
    return a.ndim == 2 and a.shape[0] > _BLOCK


def _is_lower(a: np.ndarray) -> bool:
    if len(a) <= _BLOCK:
        return not np.triu(a, 1).any()
    half = len(a) // 2
    return not a[:half, half:].any() and _is_lower(a[:half, :half]) and _is_lower(a[half:, half:])


def definite_root(a: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a large, symmetric, positive definite matrix. Otherwise zeros."""
    if is_large(a) and np.array_equal(a[0], a[:, 0]) and np.array_equal(a, a.T):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(a.T)
    return np.zeros(a.shape, a.dtype)


def _found(root: Any) -> bool:
    return root is not None and root.ndim == 2 and root[0, 0] > 0


def _invert_lower(a: np.ndarray, out: np.ndarray) -> np.ndarray:
    if len(a) <= _BLOCK:
        out[...] = np.linalg.inv(a.T).T  # an upper triangle needs no pivoting, and stays one
        return out
    first, second = slice(len(a) // 2), slice(len(a) // 2, None)
    top = _invert_lower(a[first, first], out[first, first])
    bottom = _invert_lower(a[second, second], out[second, second])
    out[second, first] = -bottom @ (a[second, first] @ top)
    return out


def _substitute(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    if len(a) <= _BLOCK:
        return np.linalg.solve(a, b)
    halves = slice(len(a) // 2), slice(len(a) // 2, None)
    first, second = halves if lower else halves[::-1]
    x = np.empty(b.shape, b.dtype)
    x[first] = _substitute(a[first, first], b[first], lower)
    x[second] = _substitute(a[second, second], b[second] - a[second, first] @ x[first], lower)
    return x


def inverse(a: np.ndarray, root: Any = None) -> np.ndarray:
    if _found(root):
        half = inverse(root)
        return half.T @ half
    if is_large(a) and _is_lower(a):
        return _invert_lower(a, np.zeros(a.shape, a.dtype))
    if is_large(a) and _is_lower(a.T):
        return inverse(a.T).T
    return np.linalg.inv(a)


def solve(a: np.ndarray, b: np.ndarray, root: Any = None) -> np.ndarray:
    if a.ndim == 2 < b.ndim and b.size:
        # One factorisation serves the whole stack, as further columns.
        columns = np.moveaxis(b, -2, 0)
        x = solve(a, columns.reshape(len(a), -1), root)
        return np.moveaxis(x.reshape(columns.shape), 0, -2)
    if _found(root):
        return _substitute(root.T, _substitute(root, b, lower=True), lower=False)
    if is_large(a) and ((lower := _is_lower(a)) or _is_lower(a.T)):
        return _substitute(a, b, lower)
    return np.linalg.solve(a, b)


def slogdet(a: np.ndarray, root: Any = None) -> tuple[Any, Any]:
    if _found(root):
        return a.dtype.type(1), 2 * np.log(root.diagonal()).sum()
    return tuple(np.linalg.slogdet(a))
