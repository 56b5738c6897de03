"""The equations that hold at a minimum, within bounds and constraints."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import cast, where
from autograd_core.scipy._nonlinear import differentiable
from autograd_core.transforms.derivatives import grad, stop_gradient
from autograd_core.transforms.jacobians import jacobian
from autograd_core.typing import Array, ArrayLike

OfX = Callable[[Array], Array]
Limits: TypeAlias = Bounds | Sequence[tuple[ArrayLike | None, ArrayLike | None]]
Constraint: TypeAlias = dict[str, Any] | LinearConstraint | NonlinearConstraint

# An inequality binds if x is within this share of 1 + |x| of where it becomes an equality.
_BINDING = 1e-6


def limits_of(bounds: Limits | None, size: int) -> list[Array]:
    """The lower and the upper bounds as two vectors, if there are any."""
    if bounds is None:
        return []
    if isinstance(bounds, Bounds):
        sides = [bounds.lb, bounds.ub]
    else:
        sides = [
            [absent if pair[side] is None else pair[side] for pair in bounds]
            for side, absent in enumerate((-np.inf, np.inf))
        ]
    return [np.broadcast_to(cast(operand(side), float).ravel(), (size,)) for side in sides]


def stationarity(objective: OfX, limits: Sequence[Array]) -> OfX:
    """The gradient, or the distance from a bound that Newton's step along that axis would cross."""
    gradient = grad(objective)

    def residual(x: Array) -> Array:
        if not limits:
            return gradient(x)
        (low, high), slopes = limits, gradient(x)
        curvatures = np.abs(np.diagonal(jacobian(gradient)(stop_gradient(x))))
        goal = stop_gradient(x - slopes / curvatures)
        at_low, at_high = (goal <= low) | (low == high), goal >= high
        return where(at_low, x - low, where(at_high, x - high, slopes))

    return residual


def _parts(constraint: Constraint) -> tuple[OfX, Array | float, Array | float]:
    """A constraint's function, and the least and the most that it may be."""
    if isinstance(constraint, dict):
        most = 0.0 if constraint["type"].lower() == "eq" else np.inf
        return lambda x: constraint["fun"](x, *constraint.get("args", ())), 0.0, most
    if isinstance(constraint, LinearConstraint):
        return lambda x: constraint.A @ x, constraint.lb, constraint.ub
    return constraint.fun, constraint.lb, constraint.ub


def constrained(
    x: np.ndarray,
    objective: OfX,
    limits: Sequence[Array],
    constraints: Sequence[Constraint],
    success: bool,
) -> Array:
    """The minimum x, from the Karush-Kuhn-Tucker equations of the constraints that bind."""
    parts = [_parts(each) for each in constraints]
    if limits:
        parts.append((lambda x: x, limits[0], limits[1]))

    def margins(x: Array) -> Array:
        values = [(operand(function(x)), low, high) for function, low, high in parts]
        sides = [[np.ravel(c - low), np.ravel(high - c)] for c, low, high in values]
        return np.concatenate([np.stack(each) for each in sides], axis=1)

    with np.errstate(all="ignore"):
        gaps, normals = known(margins(x)), known(jacobian(margins)(x))
    binds = np.abs(gaps) <= _BINDING * (np.abs(normals) @ (1 + np.abs(x)))
    binds[0] |= gaps[0] + gaps[1] == 0  # an equality binds, once
    binds[1] &= ~binds[0]
    multipliers = np.linalg.lstsq(normals[binds].T, known(grad(objective)(x)))[0]

    def lagrangian(both: Array) -> Array:
        return objective(both[: len(x)]) - both[len(x) :] @ margins(both[: len(x)])[binds]

    return differentiable(np.concatenate([x, multipliers]), grad(lagrangian), success)[: len(x)]
