"""Diagonals and triangles."""

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.operands import operand
from autograd_core.numpy_api.selection import writable
from autograd_core.numpy_api.shapes import moveaxis, read_only_view
from autograd_core.ops.elementwise import where
from autograd_core.ops.layout import reshape_to
from autograd_core.ops.slicing import embed, take_slice
from autograd_core.typing import Array, ArrayLike, DType


def _flat_diagonal(rows: int, columns: int, offset: int) -> range:
    """Where a diagonal lies in the flattened matrix."""
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = offset if offset >= 0 else -offset * columns
    return range(start, rows * columns, columns + 1)[:length]


@implements(np.diagonal)
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    def read(base: Array) -> Array:
        matrices = moveaxis(base, (axis1, axis2), (-2, -1))
        *stack, rows, columns = matrices.shape
        key = (*map(range, stack), _flat_diagonal(rows, columns, offset))
        return take_slice(reshape_to(matrices, (*stack, rows * columns)), key=key)

    return read_only_view(a, read, lambda layout: layout.diagonal(offset, axis1, axis2))


@implements(np.trace)
def trace(
    a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


implements(np.linalg.diagonal)(lambda x, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    size = v.size + abs(k)
    flat = embed(v.ravel(), shape=(size * size,), keys=((_flat_diagonal(size, size, k),),))
    return reshape_to(flat, (size, size))


@implements(np.diag)
def diag(v: Tensor, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag takes a vector or a matrix, not shape {v.shape}.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: ArrayLike) -> None:
    if writable(a).ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"An array of shape {a.shape} has no main diagonal.")
    size = min(a.shape)
    a[(np.arange(size),) * a.ndim] = np.resize(operand(val), size)


def _lower(m: Array, k: int) -> np.ndarray:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, dtype=bool)


implements(np.tril)(lambda m, k=0: where(_lower(m, k), m, m.dtype.type(0)))
implements(np.triu)(lambda m, k=0: where(_lower(m, k - 1), m.dtype.type(0), m))
