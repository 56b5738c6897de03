"""`scipy.integrate`: differential equations, and integrals of functions and of samples."""

import numpy as np
import scipy.integrate as si
from scipy.integrate import *  # noqa: F403

from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api.operands import operand, weak_operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.elementwise import where
from autograd_core.scipy._initial_value import odeint as odeint
from autograd_core.scipy._initial_value import solve_ivp as solve_ivp
from autograd_core.scipy._initial_value import tightened as tightened
from autograd_core.scipy._overriding import overrides
from autograd_core.scipy._quadrature import quad as quad
from autograd_core.typing import Array, ArrayLike

__all__ = si.__all__


def _samples(y: ArrayLike, x: ArrayLike | None, dx: ArrayLike, axis: int) -> tuple[Array, Array]:
    """The samples along the last axis, and the steps between them."""
    y = moveaxis(as_float(operand(y)), axis, -1)
    if not y.shape[-1]:
        raise ValueError("At least one point is required along `axis`.")
    if x is None:
        return y, weak_operand(dx) * np.ones(y.shape[-1] - 1, np.finfo(y.dtype).dtype)
    x = as_float(operand(x))
    x = x if x.ndim == 1 else moveaxis(x, axis, -1)
    if x.ndim not in (1, y.ndim) or x.shape[-1] != y.shape[-1]:
        raise ValueError("x must be a vector or have y's axes, and have y's length along `axis`.")
    return y, np.diff(x)


@overrides(si.trapezoid)
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    y, h = _samples(y, x, dx, axis)
    return np.sum(h * (y[..., :-1] + y[..., 1:]) / 2, axis=-1)


@overrides(si.cumulative_trapezoid)
def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: int = -1,
    initial: float | None = None,
) -> Array:
    if initial not in (None, 0):
        raise ValueError("`initial` must be `None` or `0`.")
    y, h = _samples(y, x, dx, axis)
    areas = h * (y[..., :-1] + y[..., 1:]) / 2
    return moveaxis(np.cumulative_sum(areas, axis=-1, include_initial=initial == 0), -1, axis)


def _ratio(a: Array, b: Array) -> Array:
    """a / b, and zero where two points coincide."""
    return where(b == 0, 0, a / where(b == 0, 1, b))


@overrides(si.simpson)
def simpson(
    y: ArrayLike, x: ArrayLike | None = None, *, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral of the parabolas through each three samples.

    >>> import autograd_core as ag
    >>> ag.grad(lambda y: simpson(y, dx=3))(np.zeros(3))
    array([1., 4., 1.])
    """
    samples, h = _samples(y, x, dx, axis)
    if (steps := h.shape[-1]) < 2:
        return trapezoid(y, x, dx, axis)
    left, right = h[..., 0 : steps - 1 : 2], h[..., 1:steps:2]
    both = left + right
    weights = 2 - _ratio(right, left), _ratio(both * both, left * right), 2 - _ratio(left, right)
    values = [samples[..., k : steps - 1 + k : 2] for k in range(3)]
    total = np.sum(both / 6 * sum(map(np.multiply, weights, values)), axis=-1)
    if steps % 2 == 0:
        return total
    # The step that is left over lies under the parabola through the last three samples.
    left, right = h[..., -2], h[..., -1]
    return total + right / 6 * (
        _ratio(2 * right + 3 * left, left + right) * samples[..., -1]
        + _ratio(right + 3 * left, left) * samples[..., -2]
        - _ratio(right * right, left * (left + right)) * samples[..., -3]
    )
