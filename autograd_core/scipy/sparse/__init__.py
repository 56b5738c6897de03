"""`scipy.sparse`. With Tensor entries, its constructors give a `SparseTensor`."""

from abc import ABCMeta
from collections.abc import Sequence
from importlib import import_module

import numpy as np
import scipy.sparse as sp
from scipy.sparse import *  # noqa: F403

from autograd_core.graph.errors import UnsupportedError
from autograd_core.numpy_api.operands import known, operand
from autograd_core.numpy_api.sparse import SparseTensor, as_sparse
from autograd_core.ops.elementwise import cast
from autograd_core.scipy._overriding import holds_tensor, overrides
from autograd_core.typing import ArrayLike, DType

linalg = import_module(f"{__name__}.linalg")  # in place of SciPy's

__all__ = [*sp.__all__, "SparseTensor"]

Size = tuple[int, int] | None


def _with_entries(entries: ArrayLike, numbered: object, dtype: DType | None) -> SparseTensor:
    """SciPy has placed the entries' numbers, counted from 1, and so checked all the rest."""
    pattern, entries = as_sparse(numbered), operand(entries)
    entries = cast(entries[cast(pattern.entries, np.intp) - 1], dtype or entries.dtype)
    return SparseTensor(entries, pattern.rows, pattern.columns, pattern.shape, pattern.is_matrix)


def _numbers(entries: ArrayLike) -> np.ndarray:
    shape = operand(entries).shape
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


class _StandIn(ABCMeta):
    """Makes a subclass of one of SciPy's formats pass for it, and take Tensors."""

    def __call__(cls, arg1: object, *args: object, **options: object) -> object:
        if isinstance(cls.__base__, _StandIn):  # a user's subclass
            return super().__call__(arg1, *args, **options)
        if holds_tensor(arg1) or isinstance(arg1, SparseTensor):
            return _construct(cls.__base__, arg1, *args, **options)  # type: ignore[arg-type]
        return cls.__base__(arg1, *args, **options)  # type: ignore[misc]

    def __instancecheck__(cls, value: object) -> bool:
        kind = cls if isinstance(cls.__base__, _StandIn) else cls.__base__
        return kind in type(value).__mro__


def _construct(
    kind: type, arg1: object, shape: Size = None, dtype: DType | None = None, copy: bool = False
) -> SparseTensor:
    is_matrix = issubclass(kind, sp.spmatrix)
    if isinstance(arg1, SparseTensor):
        shape, arg1 = shape or arg1.shape, (arg1.entries, (arg1.rows, arg1.columns))
    if not isinstance(arg1, tuple):
        raise UnsupportedError(
            "The zeros of a dense Tensor have derivatives too, so it has no sparse form. "
            f"Give {kind.__name__}((entries, (rows, columns)))."
        )
    entries, *places = arg1
    if len(places) == 1:  # only this format keeps entries at one place apart
        kind = sp.coo_matrix if is_matrix else sp.coo_array
    return _with_entries(entries, kind((_numbers(entries), *known(places)), shape), dtype)


def _format(kind: type) -> type:
    doc = f"SciPy's `{kind.__name__}`. With Tensor entries it gives a `SparseTensor`."
    return _StandIn(kind.__name__, (kind,), {"__doc__": doc, "__module__": __name__})


coo_array, csr_array, csc_array = map(_format, (sp.coo_array, sp.csr_array, sp.csc_array))
coo_matrix, csr_matrix, csc_matrix = map(_format, (sp.coo_matrix, sp.csr_matrix, sp.csc_matrix))


@overrides(sp.diags_array)
def diags_array(
    diagonals: Sequence[ArrayLike],
    /,
    *,
    offsets: int | Sequence[int] = 0,
    shape: Size = None,
    format: str | None = None,
    dtype: DType | None = None,
) -> SparseTensor:
    """The sparse matrix with these diagonals.

    >>> import autograd_core as ag
    >>> ag.grad(lambda d: np.sum(diags_array(d) @ np.array([2.0, 3.0])))(np.ones(2))
    array([2., 3.])
    """
    listed = [diagonals] if np.ndim(offsets) == 0 else diagonals
    parts = [np.atleast_1d(operand(each)) for each in listed]  # type: ignore[arg-type]
    entries = np.concatenate(parts)
    numbers = np.split(_numbers(entries), np.cumsum([len(each) for each in parts])[:-1])
    numbered = sp.diags_array(numbers, offsets=np.atleast_1d(offsets), shape=shape)
    return _with_entries(entries, numbered, dtype)


@overrides(sp.diags)
def diags(
    diagonals: Sequence[ArrayLike],
    offsets: int | Sequence[int] = 0,
    shape: Size = None,
    format: str | None = None,
    dtype: DType | None = None,
) -> SparseTensor:
    return _construct(
        sp.coo_matrix, diags_array(diagonals, offsets=offsets, shape=shape, dtype=dtype)
    )


def issparse(x: object) -> bool:
    """Whether `x` is one of SciPy's sparse arrays or matrices, or a `SparseTensor`."""
    return isinstance(x, SparseTensor) or sp.issparse(x)
