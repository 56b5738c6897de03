"""`scipy.linalg`. On Tensors, the options that only tune SciPy's work are ignored."""

from typing import Any

import numpy as np
import scipy.linalg as sl
from scipy.linalg import *  # noqa: F403

from autograd_core.numpy_api.operands import operand, promoted
from autograd_core.ops.complex import conj
from autograd_core.ops.elementwise import cast
from autograd_core.scipy._factorisations import cho_factor as cho_factor
from autograd_core.scipy._factorisations import cholesky as cholesky
from autograd_core.scipy._factorisations import eig as eig
from autograd_core.scipy._factorisations import eigh as eigh
from autograd_core.scipy._factorisations import eigvals as eigvals
from autograd_core.scipy._factorisations import eigvalsh as eigvalsh
from autograd_core.scipy._factorisations import lu as lu
from autograd_core.scipy._factorisations import lu_factor as lu_factor
from autograd_core.scipy._factorisations import qr as qr
from autograd_core.scipy._factorisations import svd as svd
from autograd_core.scipy._factorisations import svdvals as svdvals
from autograd_core.scipy._linear_systems import cho_solve as cho_solve
from autograd_core.scipy._linear_systems import inv as inv
from autograd_core.scipy._linear_systems import lstsq as lstsq
from autograd_core.scipy._linear_systems import lu_solve as lu_solve
from autograd_core.scipy._linear_systems import pinv as pinv
from autograd_core.scipy._linear_systems import solve as solve
from autograd_core.scipy._linear_systems import solve_banded as solve_banded
from autograd_core.scipy._linear_systems import solve_triangular as solve_triangular
from autograd_core.scipy._linear_systems import solveh_banded as solveh_banded
from autograd_core.scipy._matrix_functions import expm as expm
from autograd_core.scipy._matrix_functions import (
    solve_continuous_lyapunov as solve_continuous_lyapunov,
)
from autograd_core.scipy._matrix_functions import solve_discrete_lyapunov as solve_discrete_lyapunov
from autograd_core.scipy._matrix_functions import solve_sylvester as solve_sylvester
from autograd_core.scipy._matrix_functions import sqrtm as sqrtm
from autograd_core.scipy._overriding import overrides
from autograd_core.typing import Array, ArrayLike, Axis

__all__ = sl.__all__


solve_lyapunov = solve_continuous_lyapunov


@overrides(sl.det)
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    value = np.linalg.det(operand(a))
    return cast(value, np.result_type(value.dtype, float))


@overrides(sl.norm)
def norm(
    a: ArrayLike,
    ord: Any = None,
    axis: Axis = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Array:
    return np.linalg.norm(operand(a), ord, axis, keepdims)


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
