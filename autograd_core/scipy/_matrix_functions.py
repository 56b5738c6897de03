"""The exponential and square root of a matrix, its LU factors, and equations in matrices."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sl

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Send
from autograd_core.graph.trace import bare
from autograd_core.ops import linalg
from autograd_core.ops.complex import adjoint
from autograd_core.ops.elementwise import stop_gradient, where
from autograd_core.ops.opaque import along_last_axis
from autograd_core.scipy._linear import Linear
from autograd_core.transforms.implicit import Equation
from autograd_core.typing import Array, Function


def _expm_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    """exp [[A', G], [0, A']] has the Fréchet derivative at A' along G in its corner."""
    (a,) = node.inputs
    size, transposed = a.shape[-1], a.value.mT
    # A large G would make the algorithm square more often than A needs, and lose digits.
    largest = np.max(np.abs(bare(g)), axis=(-2, -1), keepdims=True, initial=0)
    scale = stop_gradient(where(largest > 0, largest, 1))
    block = np.block([[transposed, g / scale], [np.zeros(a.shape, a.dtype), transposed]])
    share = exponential(block)[..., :size, size:] * scale
    linalg.send_matrices(send, a, share, linalg.live_matrices(live))


exponential = linalg.on_matrices(
    "expm", sl.expm, linalg.like_first, _expm_pullback, takes_complex=True
)


def _nan_unless_finite(solver: Function) -> Function:
    """SciPy refuses NaN, which a cotangent may well hold."""
    return lambda *arrays: (
        solver(*arrays) if all(np.isfinite(x).all() for x in arrays) else arrays[0] * np.nan
    )


sylvester: Linear = Linear(
    lambda x, a, b: a @ x + x @ b,
    _nan_unless_finite(lambda q, a, b: sl.solve_sylvester(a, b, q)),
    lambda g, a, b: sylvester(g, a.mT, b.mT),
)
continuous_lyapunov: Linear = Linear(
    lambda x, a: a @ x + x @ adjoint(a),
    _nan_unless_finite(lambda q, a: sl.solve_continuous_lyapunov(a, q)),
    lambda g, a: continuous_lyapunov(g, a.mT),
)


def discrete_lyapunov(method: str | None) -> Linear:
    return Linear(
        lambda x, a: x - a @ x @ adjoint(a),
        _nan_unless_finite(lambda q, a: sl.solve_discrete_lyapunov(a, q, method)),
        lambda g, a: discrete_lyapunov(method)(g, a.mT),
    )


@dataclass(frozen=True, repr=False)
class _OfOneMatrix(Equation):
    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return linalg.like_first(*operands)


class SquareRoot(_OfOneMatrix):
    """X X = A. It is NaN where A is real and X is not."""

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        root = sl.sqrtm(*operands)
        return root if root.dtype.kind == operands[0].dtype.kind else operands[0] * np.nan

    def residual(self, x: Array, *operands: Array) -> Array:
        return x @ x - operands[0]

    def solve_transposed(self, g: Array, x: Array, *operands: Array) -> Array:
        # LAPACK would perturb a singular equation, and give a large finite answer.
        is_singular = np.linalg.slogdet(stop_gradient(x))[0] == 0
        return sylvester(g, x.mT, x.mT) * linalg.nan_where(is_singular[..., None, None], x.dtype)


def _pivots(a: np.ndarray) -> np.ndarray:
    return sl.lu_factor(a, check_finite=False)[1].astype(np.int32)


def _order(pivots: np.ndarray, size: int) -> np.ndarray:
    order = np.tile(np.arange(size), (*pivots.shape[:-1], 1))
    for index in np.ndindex(pivots.shape):
        pair = index, (*index[:-1], pivots[index])
        order[pair[0]], order[pair[1]] = order[pair[1]], order[pair[0]]
    return order


# LAPACK's row interchanges for a matrix, and the order of the rows that they leave.
pivots_of = along_last_axis(
    "pivots", _pivots, lambda a: ((*a.shape[:-2], min(a.shape[-2:])), np.dtype(np.int32))
)
pivots_of.takes_complex = True
row_order = along_last_axis(
    "row_order", _order, lambda pivots, size: ((*pivots.shape[:-1], size), np.dtype(np.intp))
)


def triangles(packed: Array) -> tuple[Array, Array]:
    """L, with ones on its diagonal, and U."""
    rows, columns = packed.shape[-2:]
    rank = min(rows, columns)
    lower = np.tril(packed[..., :rank], -1) + np.eye(rows, rank, dtype=packed.dtype)
    return lower, np.triu(packed[..., :rank, :])


class Factors(_OfOneMatrix):
    """L U = A, packed in one array, for an A whose rows are already in the order of pivoting."""

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        return sl.lu_factor(*operands, check_finite=False)[0]

    def residual(self, x: Array, *operands: Array) -> Array:
        return np.matmul(*triangles(x)) - operands[0]

    def solve_transposed(self, g: Array, x: Array, *operands: Array) -> Array:
        # Squared up with a unit diagonal, a tall L or a wide U keeps the square matrix's rule.
        rows, columns = x.shape[-2:]
        size, (lower, upper) = max(rows, columns), triangles(x)
        unit = np.eye(size, dtype=x.dtype)
        rest = np.broadcast_to(unit, (*x.shape[:-2], size, size))
        if rows > columns:
            lower = np.concatenate([lower, rest[..., columns:]], axis=-1)
        elif columns > rows:
            upper = np.concatenate([upper, rest[..., rows:, :]], axis=-2)
        inner = np.tril(lower.mT @ np.tril(g, -1), -1) + np.triu(np.triu(g) @ upper.mT)
        return np.linalg.solve(upper, np.linalg.solve(lower.mT, inner).mT).mT
