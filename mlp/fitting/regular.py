"""A fit's short route, for a minimum that is well conditioned and clear of bounds and jumps.

It is Levenberg-Marquardt and a comparison of the function with its quadratic model, written without
a branch so that they compile together with the user's function. It can only confirm a minimum.
Whatever it cannot confirm goes to the general route, which decides.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

import autograd_core as ag
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.compiling import Program, numbers
from mlp.optimizers.confirmation import PROBES
from mlp.optimizers.marquardt import TUNING, Damping, attempt, choose
from mlp.optimizers.problem import (
    OUTSIDE_DOMAIN,
    REFUSALS,
    FunctionProblem,
    HalfSquares,
    OfVector,
    on_arrays,
)
from mlp.optimizers.progress import Bar


class Limits(NamedTuple):
    """Gains are shares of the rise over one standard error, and so squares of standard errors."""

    # Beyond so many parameters, a Jacobian or a Hessian at every step costs more than it saves.
    squares: int = 100
    likelihood: int = 24
    attempts: int = 50
    # Compiled code returns after so many, for the progress bar. Most fits need fewer.
    at_once: float = 25.0
    # A gain that is not worth another step, which would move the errors in their eighth digit.
    last_gain: float = 1e-14
    # A gain of this share of the value is lost in its rounding, and also ends the descent.
    lost_gain: float = 1e-14
    # After a step that gains less than this, the next gain is foreseen from the last two. That
    # needs a function close to its parabola, as the value of about so many rows is.
    short_gain: float = 1e-4
    many_rows: float = 1000.0
    # The gain that may be left, and is then taken by a Newton step on the exact Hessian.
    remaining_gain: float = 1e-6
    # Correlations may inflate a variance by this factor, which leaves its inverse nine digits.
    inflation: float = 1e6
    # Probes lie at one standard error, and at this share and its square. A curvature that is off by
    # 0.3% then shows as much as the least jump that matters, and so does a far smaller slope.
    nearer: float = 1 / 8
    # Lines to probe along. Further directions share them.
    lines: int = 4


LIMITS = Limits()
# An adaptive solver's error stalls the descent early, and would swamp the nearest probes. These
# leave a Newton step of a thirtieth of a standard error, and show a curvature that is off by 2%.
_WITH_SOLVER = LIMITS._replace(remaining_gain=1e-3, nearer=1 / 3)


class Expansion(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # J'J for residuals, and otherwise the Hessian
    dispersion: float  # twice the rise over one standard error


class Descent(NamedTuple):
    point: Expansion
    scale: np.ndarray  # the largest curvature that each parameter has had
    damping: Damping
    gain: float  # of the last attempt, and 0 if it failed
    history: np.ndarray  # three rows: values, gradient norms, and the largest parameters
    steps: float  # taken, with the start as the first
    attempts: float  # left, and -1 once the descent has converged


class Finding(NamedTuple):
    x: np.ndarray
    root: np.ndarray  # of the inverse of the curvature
    is_stationary: bool
    is_confirmed: bool


class End(NamedTuple):
    point: Expansion
    history: np.ndarray
    finding: Finding | None  # None unless the point is stationary
    was_interrupted: bool


def conjugate_directions(matrix: np.ndarray) -> np.ndarray:
    """The inverse Cholesky factor D, with D matrix D' = I. Where NumPy would raise it is NaN.

    >>> conjugate_directions(np.diag([4.0, 25.0]))
    array([[0.5, 0. ],
           [0. , 0.2]])
    """

    def take(basis: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        direction = unit @ basis
        direction = direction / np.sqrt(direction @ matrix @ direction)
        return basis - (basis @ (matrix @ direction))[:, None] * direction, direction

    units = np.eye(len(matrix))
    return ag.scan(take, units, units)[1]


def _expand(f: OfVector, x: np.ndarray, knows_noise: bool) -> Expansion:
    if not isinstance(f, HalfSquares):

        def gradient_and_value(x: np.ndarray) -> tuple[np.ndarray, tuple[float, np.ndarray]]:
            value, gradient = ag.value_and_grad(f)(x)
            return gradient, (value, gradient)

        hessian, (value, gradient) = ag.jacobian(gradient_and_value, has_aux=True)(x)
        return Expansion(x, np.float64(1) * value, gradient, hessian, np.float64(1))
    jacobian, residuals = ag.jacobian(lambda x: (f.terms(x),) * 2, has_aux=True)(x)
    residuals = residuals.astype(float)
    squares = residuals @ residuals
    dispersion = np.float64(1) if knows_noise else squares / (len(residuals) - len(x))
    return Expansion(x, squares / 2, residuals @ jacobian, jacobian.T @ jacobian, dispersion)


def _advance(
    expand: Callable[[np.ndarray], Expansion], state: Descent, bounds: Bounds | None
) -> Descent:
    """One attempt at a step, within the bounds."""
    here = state.point
    gradient, curvature = here.gradient, here.curvature
    units = np.sqrt(np.where(state.scale > 0, state.scale, 1.0))
    free = 1 / units if bounds is None else bounds.free(here.x, gradient) / units
    slopes, curvature = free * gradient, free * curvature * free[:, None]

    def solve(damping: float) -> np.ndarray:
        root = conjugate_directions(curvature + damping * np.eye(len(slopes)))
        return -(root @ slopes) @ root

    def evaluate(step: np.ndarray) -> tuple[float, Expansion]:
        x = here.x + free * step
        trial = expand(x if bounds is None else bounds.clip(x))
        return trial.value + 0 * (np.sum(trial.gradient) + np.sum(trial.curvature)), trial

    value, trial, gain, damping = attempt(state.damping, here.value, slopes, solve, evaluate)
    last_gain = LIMITS.last_gain * here.dispersion / 2 + LIMITS.lost_gain * np.abs(here.value)
    is_short = (gain <= LIMITS.short_gain * here.dispersion / 2) & (value < here.value)
    is_large = np.abs(here.value) >= LIMITS.many_rows * here.dispersion / 2
    leaves_little = is_short & is_large & (gain * gain <= last_gain * state.gain)
    is_last = ((gain <= last_gain) | leaves_little) & (state.steps > 0)
    moves = np.isfinite(value) & (value < np.where(is_last, here.value + last_gain, here.value))
    point = ag.tree.map(partial(choose, moves), trial, here)
    pull = (
        point.gradient if bounds is None else bounds.free(point.x, point.gradient) * point.gradient
    )
    entry = np.stack([point.value, np.sqrt(pull @ pull), np.max(np.abs(point.x))])[:, None]
    steps = state.steps + moves
    return Descent(
        point,
        np.maximum(state.scale, np.abs(np.diagonal(point.curvature))),
        damping,
        choose(moves, gain, 0.0),
        np.where(np.arange(LIMITS.attempts + 1) == steps - 1, entry, state.history),
        steps,
        choose(is_last, -1.0, (steps > 0) * (state.attempts - 1)),
    )


def _examine(
    f: OfVector,
    value_at: OfVector,
    point: Expansion,
    bounds: Bounds | None,
    limits: Limits = LIMITS,
) -> Finding:
    """Whether the function is its quadratic model and a smooth remainder, within a standard error.

    Along each line, what the model leaves unexplained at one distance is taken as a cubic and a
    quartic term, which must predict it at the next. Close to the point that confirms the slope and
    the curvature, and further out that no jump or plateau lies between.
    """
    x, value, gradient, curvature, dispersion = point
    root = directions = conjugate_directions(curvature)
    if isinstance(f, HalfSquares):
        directions = conjugate_directions(ag.hessian(f.__call__)(x))
    slopes, rise = directions @ gradient, dispersion / 2
    is_stationary = (slopes @ slopes <= limits.remaining_gain * dispersion) & np.all(
        np.sum(root**2, axis=0) * np.diagonal(curvature) <= LIMITS.inflation
    )
    mixtures, shares = _mixtures(len(x))
    lines = np.where(is_stationary, np.sqrt(dispersion) * mixtures @ directions, 0.0)
    q = limits.nearer
    t = np.outer([1, q, q**2], [1, -1])[:, :, None]  # axes: distance, side, line
    probes = wanted = (x + t[..., None] * lines).reshape(-1, len(x))
    probes = probes if bounds is None else bounds.clip(probes)
    values = ag.scan(lambda _, probe: (None, value_at(probe)), None, probes)[1]
    rises = values.reshape(3, 2, -1) - value
    left = rises - t * (lines @ gradient) - t**2 * rise
    odd, even = (left[1:] - left[1:, ::-1]) / 2, (left[1:] + left[1:, ::-1]) / 2
    missed = np.abs(left[:2] - odd / q**3 - even / q**4)
    allowed = PROBES.least_jump * rise * shares
    # Where nothing is left to explain, the remainder need not be smooth, as Huber's loss is not.
    is_right = np.minimum(missed[1], np.abs(left[2]) / q**4) < allowed * q**2
    has_no_jump = np.minimum(missed[0], np.abs(left[0])) < PROBES.least_jump * np.maximum(
        rise * shares, left[0]
    )
    is_smooth = is_right & has_no_jump & (rises[0] > rise / 4)
    is_confirmed = is_stationary & np.all(is_smooth) & np.all(probes == wanted)
    return Finding(x - slopes @ directions, root, is_stationary, is_confirmed)


def _mixtures(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit combinations that hold each direction, then all at once, and a direction's share."""
    members = np.arange(size) % LIMITS.lines == np.arange(min(size, LIMITS.lines))[:, None]
    shares = 1 / members.sum(axis=1)
    if size > 1:  # which tests the covariances between the others
        members, shares = np.vstack([members, np.ones(size)]), np.append(shares, 1.0)
    # Unequal weights keep errors in two directions from cancelling.
    weights = members * np.where(np.arange(size) % 3, 1, -1) * (3 + np.sin(np.arange(size)))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True), shares


def _whole(
    f: OfVector, state: Descent, bounds: Bounds | None, knows_noise: bool, attempts: float
) -> tuple[Descent, Finding]:
    """Up to so many attempts as one loop, and what the function shows at their end."""
    advance = partial(_advance, partial(_expand, f, knows_noise=knows_noise), bounds=bounds)
    left = np.maximum(state.attempts - attempts, 0)
    state = ag.while_loop(lambda state: state.attempts > left, advance, state)
    return state, _examine(f, f, state.point, bounds)


def _one_attempt(
    f: OfVector, state: Descent, bounds: Bounds | None, knows_noise: bool, _: float
) -> tuple[Descent, None]:
    """For a function that branches in Python, which compiles only outside a loop."""
    return _advance(partial(_expand, f, knows_noise=knows_noise), state, bounds), None


def _plain_attempt(
    f: OfVector, state: Descent, bounds: Bounds | None, knows_noise: bool, _: float
) -> tuple[Descent, None]:
    """One attempt uncompiled, where a trial may raise, and a poor one is not differentiated."""
    here = state.point

    def expand(x: np.ndarray) -> Expansion:
        if not state.steps:
            return ag.tree.map(numbers, _expand(f, x, knows_noise))
        with suppress(*OUTSIDE_DOMAIN):
            if np.array_equal(x, here.x):
                return here
            if on_arrays(f, x) < here.value + here.dispersion:
                return ag.tree.map(numbers, _expand(f, x, knows_noise))
        return here._replace(value=np.inf)

    return _advance(expand, state, bounds), None


_WHOLE = Program(_whole, gradients=3.5, size=5, foreseen=7, overhead=4e-4, least=0.15)
_ONE = _WHOLE._replace(body=_one_attempt, size=3, least=0.0)


def descend(
    problem: FunctionProblem,
    x: np.ndarray,
    bounds: Bounds | None,
    knows_noise: bool,
    max_iter: int,
    bar: Bar,
) -> End | None:
    """Where the descent from `x` ends. None if it cannot start, or does not suit the problem."""
    f, runner = problem.function, problem.runner
    if len(x) > (LIMITS.squares if isinstance(f, HalfSquares) else LIMITS.likelihood):
        return None
    blank = _blank(len(x), min(max_iter, LIMITS.attempts))
    state, finding, has_raised = Descent(Expansion(x, *blank.point[1:]), *blank[1:]), None, False
    try:
        while state.attempts > 0:
            before, inputs = state.steps, (state, bounds, knows_noise)
            try:
                if has_raised:
                    state, finding = _plain_attempt(f, *inputs, 1.0)
                elif done := runner.native(_WHOLE, *inputs, LIMITS.at_once):
                    state, finding = done
                else:
                    program = _ONE if runner.has_failed(_WHOLE) else _WHOLE
                    state, finding = runner.run(program, *inputs, 1.0, plain=_plain_attempt)
            except REFUSALS:
                if has_raised:  # not by a probe or a trial
                    raise
                has_raised = True
            bar.update(int(state.steps - before))
        is_doubtful = finding is None or (runner.has_solver and not finding.is_confirmed)
        if state.attempts and is_doubtful:
            limits = _WITH_SOLVER if runner.has_solver else LIMITS
            value_at = partial(on_arrays, runner.uncompiled)
            with suppress(*REFUSALS):
                finding = ag.tree.map(numbers, _examine(f, value_at, state.point, bounds, limits))
    except KeyboardInterrupt:
        if not state.steps:
            raise
        return End(state.point, state.history[:, : int(state.steps)], None, True)
    finding = finding if state.attempts and finding and finding.is_stationary else None
    history = state.history[:, : int(state.steps)]
    return End(state.point, history, finding, False) if state.steps else None


@lru_cache(maxsize=64)
def _blank(size: int, steps: int) -> Descent:
    """A state whose first attempt is a step of zero, which evaluates the start."""
    zero, vector = np.float64(0), np.zeros(size)
    point = Expansion(vector, zero + np.inf, vector, np.zeros((size, size)), zero)
    damping = Damping(zero + 3 * TUNING.first, zero + 2)
    return Descent(
        point, vector, damping, zero, np.zeros((3, LIMITS.attempts + 1)), zero, zero + steps + 1
    )
