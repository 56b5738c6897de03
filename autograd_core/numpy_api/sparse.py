"""Sparse matrices that meet Tensors or hold them, in time and memory that follow the non-zeros."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.errors import UnsupportedError
from autograd_core.numpy_api.operands import operand, weak_operand
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.typing import Array

# A sparse matrix, of SciPy's or of this module, or anything that can be made an array.
Operand: TypeAlias = Any


def _operators(ufunc: np.ufunc) -> list[Callable[[SparseTensor, Operand], Array | SparseTensor]]:
    return [lambda a, b: operate(ufunc, a, b), lambda a, b: operate(ufunc, b, a)]


@dataclass(frozen=True, eq=False, repr=False)
class SparseTensor:
    """A sparse matrix with Tensor entries. Entries at one place add up.

    It has `@`, `+`, `-`, `*`, `/` and the methods below. If it `is_matrix`, `*` is the matrix
    product, as for SciPy's `spmatrix`.
    """

    entries: Array
    rows: np.ndarray
    columns: np.ndarray
    shape: tuple[int, int]
    is_matrix: bool = False

    ndim = 2
    __array_ufunc__ = None

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __truediv__ = _operators(np.divide)[0]
    dot = __matmul__

    @property
    def dtype(self) -> np.dtype:
        return self.entries.dtype

    def __neg__(self) -> SparseTensor:
        return replace(self, entries=-self.entries)

    def transpose(self) -> SparseTensor:
        return replace(self, rows=self.columns, columns=self.rows, shape=self.shape[::-1])

    T = property(transpose)

    def tocoo(self, copy: bool = False) -> SparseTensor:
        return self

    tocsr = tocsc = copy = tocoo

    def toarray(self) -> Array:
        places = self.rows * self.shape[1] + self.columns
        return _summed(self.entries, places, self.shape[0] * self.shape[1]).reshape(self.shape)

    def diagonal(self) -> Array:
        (on,) = np.nonzero(self.rows == self.columns)
        return _summed(gather(self.entries, on, axis=0), self.rows[on], min(self.shape))

    def sum(self, axis: int | None = None) -> Array:
        if axis is None:
            return np.sum(self.entries)
        sums = _summed(self.entries, (self.columns, self.rows)[axis], self.shape[::-1][axis])
        return np.expand_dims(sums, axis) if self.is_matrix else sums

    def __repr__(self) -> str:
        return f"<SparseTensor of shape {self.shape} with {len(self.rows)} entries>"


def is_sparse(value: object) -> bool:
    return hasattr(value, "tocoo")


def as_sparse(matrix: Operand) -> SparseTensor:
    if isinstance(matrix, SparseTensor):
        return matrix
    if matrix.ndim != 2:
        raise UnsupportedError(f"A sparse array that meets a Tensor needs two axes: {matrix!r}.")
    coo = copy.copy(matrix).tocoo()  # SciPy caches flags on it, which `jit` takes for an effect
    rows, columns = (index.astype(np.intp) for index in coo.coords)
    return SparseTensor(coo.data, rows, columns, coo.shape, hasattr(matrix, "getH"))


def _summed(values: Array, places: np.ndarray, size: int) -> Array:
    return scatter_add(values, places.reshape(-1, *[1] * (values.ndim - 1)), axis=0, size=size)


def product(a: SparseTensor, x: Array) -> Array:
    if x.ndim not in (1, 2) or len(x) != a.shape[1]:
        raise ValueError(f"matmul: dimension mismatch, {a.shape} and {x.shape}")
    along_rows = (len(a.rows), *[1] * (x.ndim - 1))
    terms = a.entries.reshape(along_rows) * gather(x, a.columns.reshape(along_rows), axis=0)
    return _summed(cast(terms, np.result_type(terms.dtype, 1.0)), a.rows, a.shape[0])


def _sparse_product(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """Each entry of a meets those in one row of b."""
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"matmul: dimension mismatch, {a.shape} and {b.shape}")
    order = np.argsort(b.rows, kind="stable")
    starts = np.searchsorted(b.rows[order], np.arange(b.shape[0] + 1))
    counts = np.diff(starts)[a.columns]
    left = np.repeat(np.arange(len(counts)), counts)
    right = order[np.arange(len(left)) + (starts[a.columns] + counts - np.cumsum(counts))[left]]
    places, merged = np.unique(a.rows[left] * b.shape[1] + b.columns[right], return_inverse=True)
    terms = gather(a.entries, left, axis=0) * gather(b.entries, right, axis=0)
    rows, columns = np.divmod(places, b.shape[1])
    shape = a.shape[0], b.shape[1]
    return SparseTensor(_summed(terms, merged, len(places)), rows, columns, shape, a.is_matrix)


def _sum(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    if a.shape != b.shape:
        raise ValueError(f"inconsistent shapes {a.shape} and {b.shape}")
    pairs = (a.entries, b.entries), (a.rows, b.rows), (a.columns, b.columns)
    entries, rows, columns = (np.concatenate(pair) for pair in pairs)
    return SparseTensor(entries, rows, columns, a.shape, a.is_matrix)


def _with_dense(
    ufunc: np.ufunc, a: SparseTensor, other: Operand, flipped: bool
) -> Array | SparseTensor:
    """`ufunc(a, other)`, or `ufunc(other, a)` if `flipped`."""
    if ufunc is np.matmul or (ufunc is np.multiply and a.is_matrix and np.ndim(other)):
        return product(a.T, operand(other).T).T if flipped else product(a, operand(other))
    if ufunc in (np.add, np.subtract):
        sides: list[Operand] = [a.toarray(), other]
        return ufunc(*sides[:: -1 if flipped else 1])
    if ufunc is not np.multiply and (ufunc is not np.divide or flipped):
        raise UnsupportedError(f"Tensors have no {ufunc.__name__} with a sparse matrix.")
    if np.ndim(other):
        other = np.broadcast_to(other, a.shape)[a.rows, a.columns]
    return replace(a, entries=a.entries * other if ufunc is np.multiply else a.entries / other)


def operate(ufunc: np.ufunc, left: Operand, right: Operand) -> Array | SparseTensor:
    """What an operator gives if one side or both are sparse."""
    if not is_sparse(left):
        return _with_dense(ufunc, as_sparse(right), weak_operand(left), flipped=True)
    if not is_sparse(right):
        return _with_dense(ufunc, as_sparse(left), weak_operand(right), flipped=False)
    a, b = as_sparse(left), as_sparse(right)
    if ufunc is np.matmul or (ufunc is np.multiply and a.is_matrix):
        return _sparse_product(a, b)
    if ufunc not in (np.add, np.subtract):
        raise UnsupportedError(f"With Tensors, two sparse matrices have no {ufunc.__name__}.")
    return _sum(a, b if ufunc is np.add else -b)


HOOKS.sparse_operator = operate
