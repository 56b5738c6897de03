"""`scipy.sparse.linalg`."""

import scipy.sparse.linalg as sl
from scipy.sparse.linalg import *  # noqa: F403

from autograd_core.graph.errors import UnsupportedError
from autograd_core.numpy_api.operands import operand
from autograd_core.numpy_api.sparse import Operand, SparseTensor, as_sparse, is_sparse
from autograd_core.scipy._linear import on_columns, solve_sparse
from autograd_core.scipy._overriding import holds_tensor
from autograd_core.typing import Array

__all__ = sl.__all__


def spsolve(
    A: Operand, b: Operand, permc_spec: str | None = None, use_umfpack: bool = True
) -> Array:
    """The x for which A x = b. A may be a `SparseTensor`, and b a dense Tensor.

    >>> import numpy as np, autograd_core as ag
    >>> from autograd_core.scipy.sparse import diags_array
    >>> ag.grad(lambda d: np.sum(spsolve(diags_array(d), np.ones(2))))(np.array([1.0, 2.0]))
    array([-1.  , -0.25])
    """
    if not (holds_tensor(A, b) or isinstance(A, SparseTensor) or isinstance(b, SparseTensor)):
        return sl.spsolve(A, b, permc_spec, use_umfpack)
    if is_sparse(b) or not is_sparse(A):
        raise UnsupportedError("With Tensors, spsolve takes a sparse A and a dense b.")
    matrix, b = as_sparse(A), operand(b)
    if b.ndim not in (1, 2) or matrix.shape != (len(b), len(b)):
        raise ValueError(f"spsolve needs a square matrix that fits b: {matrix.shape}, {b.shape}.")
    b = b[:, 0] if b.shape[1:] == (1,) else b
    return on_columns(lambda columns: solve_sparse(matrix, columns, permc_spec), b)
