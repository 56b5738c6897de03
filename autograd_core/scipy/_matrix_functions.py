"""The exponential and square root of a matrix, and equations in matrices."""

import numpy as np
import scipy.linalg as sl

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Live, Send
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.ops import linalg
from autograd_core.ops.complex import adjoint
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.scipy._linear import Linear, OfOneMatrix, floats, on_stacks, square
from autograd_core.scipy._overriding import overrides
from autograd_core.transforms.faults import require
from autograd_core.typing import Array, ArrayLike, Function

# An equation is singular if it magnifies its own rounding to this share of its right side.
_SINGULAR = 0.05


def _largest(x: Array) -> Array:
    return stop_gradient(np.max(np.abs(bare(x)), axis=(-2, -1), keepdims=True, initial=0))


def _expm_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    """exp [[A', G], [0, A']] has the Fréchet derivative at A' along G in its corner."""
    (a,) = node.inputs
    size, transposed = a.shape[-1], a.value.mT
    # A large G would make the algorithm square more often than A needs, and lose digits.
    scale = where((largest := _largest(g)) > 0, largest, 1)
    block = np.block([[transposed, g / scale], [np.zeros(a.shape, a.dtype), transposed]])
    share = exponential(block)[..., :size, size:] * scale
    linalg.send_matrices(send, a, share, linalg.live_matrices(live))


exponential = linalg.on_matrices(
    "expm", sl.expm, linalg.like_first, _expm_pullback, takes_complex=True
)


@overrides(sl.expm)
def expm(A: ArrayLike) -> Array:
    """The matrix exponential, the sum of Aᵏ / k!.

    >>> import autograd_core as ag
    >>> ag.grad(lambda t: expm(t * np.array([[0.0, 1.0], [-1.0, 0.0]]))[0, 1])(0.0)
    np.float64(1.0)
    """
    return exponential(square(np.atleast_2d(floats(A)[0])))


def _nan_unless_finite(solver: Function) -> Function:
    """SciPy refuses NaN, which a cotangent may well hold."""
    return lambda *arrays: (
        solver(*arrays) if all(np.isfinite(x).all() for x in arrays) else arrays[0] * np.nan
    )


def _unless_singular(x: Array, q: Array, size: Array) -> Array:
    """LAPACK perturbs a singular equation, with coefficients of this size, and gives a huge x."""
    rounding = np.finfo(x.dtype).eps * size * _largest(x)
    return x * linalg.nan_where(rounding > _SINGULAR * _largest(q), x.dtype)


sylvester: Linear = Linear(
    lambda x, a, b: a @ x + x @ b,
    _nan_unless_finite(lambda q, a, b: sl.solve_sylvester(a, b, q)),
    lambda g, a, b: _unless_singular(sylvester(g, a.mT, b.mT), g, _largest(a) + _largest(b)),
)
continuous_lyapunov: Linear = Linear(
    lambda x, a: a @ x + x @ adjoint(a),
    _nan_unless_finite(lambda q, a: sl.solve_continuous_lyapunov(a, q)),
    lambda g, a: _unless_singular(continuous_lyapunov(g, a.mT), g, 2 * _largest(a)),
)


def discrete_lyapunov(method: str | None) -> Linear:
    return Linear(
        lambda x, a: x - a @ x @ adjoint(a),
        _nan_unless_finite(lambda q, a: sl.solve_discrete_lyapunov(a, q, method)),
        lambda g, a: _unless_singular(discrete_lyapunov(method)(g, a.mT), g, 1 + _largest(a)),
    )


class SquareRoot(OfOneMatrix):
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


@overrides(sl.sqrtm)
def sqrtm(A: ArrayLike) -> Array:
    """The principal X for which X X = A."""
    a = square(np.atleast_2d(floats(A)[0]))
    if isinstance(value := bare(a), Tensor):
        root = SquareRoot()(a)
        require(~np.isnan(root), "sqrtm")  # a complex root of a real matrix changes the dtype
        return root
    root = sl.sqrtm(value)
    return SquareRoot()(cast(a, root.dtype), found=root)


def _sides_fit(a: Array, b: Array, q: Array) -> None:
    if q.shape[-2:] != (square(a).shape[-1], square(b).shape[-1]):
        raise ValueError(f"q has shape {q.shape}, which does not fit {a.shape} and {b.shape}.")


@overrides(sl.solve_sylvester)
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Array:
    a, b, q = floats(a, b, q)
    _sides_fit(a, b, q)
    return on_stacks(sylvester, q, a, b)


@overrides(sl.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Array:
    a, q = map(np.atleast_2d, floats(a, q))
    _sides_fit(a, a, q)
    return on_stacks(continuous_lyapunov, q, a)


@overrides(sl.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike, method: str | None = None) -> Array:
    a, q = map(np.atleast_2d, floats(a, q))
    _sides_fit(a, a, q)
    return on_stacks(discrete_lyapunov(method), q, a)
