"""SciPy's RK23 and RK45, step for step, in loops that compile."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.integrate import RK23, RK45

from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.complex import squared_size
from autograd_core.ops.elementwise import where
from autograd_core.scipy._piecewise import Mode, Tracker
from autograd_core.transforms.control import while_loop
from autograd_core.transforms.scan import scan
from autograd_core.typing import Array

Slope = Callable[..., Array]

TABLEAUX = {"RK23": RK23, "RK45": RK45}
# SciPy's margin on the next step's size, and the least and most by which that may be multiplied.
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0
SHORT_FIRST_STEP = 1e-6  # as a share of the span
# A held mode may allow long steps, within which a switch could change and change back unseen.
FEWEST_TRACKED_STEPS = 16


class Method(NamedTuple):
    """The options of `solve_ivp` that decide the steps, and the times that `odeint` must visit."""

    name: str | type
    rtol: float | tuple[float, ...] = 1e-3
    atol: float | tuple[float, ...] = 1e-6
    max_step: float = np.inf
    first_step: float | None = None
    critical_times: tuple[float, ...] = ()
    # Whether the steps must be SciPy's. If not, a short first one saves compiling f twice more.
    is_scipys: bool = True

    def tightened(self, rtol: float) -> "Method":
        """With both tolerances in proportion, if that is needed to reach this `rtol`."""
        share = rtol / max(np.max(self.rtol), rtol)
        finer = [np.multiply(x, share).tolist() for x in (self.rtol, self.atol)]
        relative, absolute = (tuple(x) if isinstance(x, list) else x for x in finer)
        return self._replace(rtol=relative, atol=absolute)


class _State(NamedTuple):
    t: Array
    y: Array
    size: Array  # of the next step
    was_rejected: Array
    # The latest step, within which the solution is interpolated.
    t_before: Array
    h: Array
    y_before: Array
    stages: Array
    mode: Mode | None


def _norm(x: Array) -> Array:
    return np.sqrt(np.sum(squared_size(x)) / x.size)


def _shortest_step(t: Array) -> Array:
    return 10 * np.finfo(float).eps * np.abs(t) + np.finfo(float).tiny


def _first_step(f: Slope, t: Array, y: Array, span: Array, method: Method) -> Array:
    """Hairer, Nørsett and Wanner's choice, from the sizes of y and its first two derivatives."""
    if method.first_step or not method.is_scipys:
        return operand(method.first_step or SHORT_FIRST_STEP * np.abs(span))
    slope = f(t, y)
    scale = np.array(method.atol) + np.abs(y) * np.array(method.rtol)
    d0, d1 = _norm(y / scale), _norm(slope / scale)
    trial = np.minimum(where((d0 < 1e-5) | (d1 < 1e-5), 1e-6, 0.01 * d0 / d1), np.abs(span))
    h = trial * np.sign(span)
    largest = np.maximum(d1, _norm((f(t + h, y + h * slope) - slope) / scale) / trial)
    exponent = 1 / (TABLEAUX[str(method.name)].error_estimator_order + 1)
    size = where(largest <= 1e-15, np.maximum(1e-6, trial * 1e-3), (0.01 / largest) ** exponent)
    return np.minimum(100 * trial, size)


@np.errstate(all="ignore")
def integrate(
    f: Slope, times: Array, t0: Array, y0: Array, method: Method, tracker: Tracker | None = None
) -> Array:
    """A row y(t) for each of the times, which are in order. It is NaN where the steps fail.

    With a `tracker`, f also takes the mode, and a step ends at any crossing.
    """
    tableau = TABLEAUX[str(method.name)]
    count, end = tableau.n_stages, times[-1]
    direction = np.sign(end - t0)
    # The last stage is the slope at the new y.
    weights = np.zeros((count + 1, count + 1))
    weights[:-1, : tableau.A.shape[1]], weights[-1, :-1] = tableau.A, tableau.B
    rows = weights, np.append(tableau.C, 1.0), np.eye(count + 1)[:, :, None]
    part = np.abs(end - t0) / FEWEST_TRACKED_STEPS
    longest = np.minimum(method.max_step, part) if tracker else method.max_step
    blank = np.zeros((count + 1, len(y0)), y0.dtype)

    def interpolated(state: _State, times: Array, width: int) -> Array:
        elapsed = (times - state.t_before)[..., None]
        share = where(state.h == 0, 0.0, elapsed / state.h)
        blend = tableau.P[:, -1]
        for coefficients in tableau.P.T[-2::-1]:
            blend = blend * share + coefficients
        return state.y_before[:width] + elapsed * (blend @ state.stages[:, :width])

    @untraced
    def attempt(state: _State) -> _State:
        t, y, held = state.t, state.y, state.mode[:1] if state.mode else ()
        size = np.minimum(state.size, longest)
        after = where(size > np.abs(end - t), end, t + direction * size)
        h = after - t

        @untraced
        def stage(carry: tuple[Array, Array], row: tuple[Array, ...]) -> tuple[tuple, None]:
            weight, node, place = row
            point = y + h * (weight @ carry[0])
            return (carry[0] + place * f(t + node * h, point, *held), point), None

        (stages, new), _ = scan(stage, (blank, y), rows)
        scale = np.array(method.atol) + np.maximum(np.abs(y), np.abs(new)) * np.array(method.rtol)
        error = _norm(h * (tableau.E @ stages) / scale)
        factor = _SAFETY * error ** (-1 / (tableau.error_estimator_order + 1))
        longer = np.abs(h) * np.minimum(factor, where(state.was_rejected, 1.0, _MOST_FACTOR))
        shorter = np.abs(h) * where(factor > _LEAST_FACTOR, factor, _LEAST_FACTOR)
        state = state._replace(
            was_rejected=~(error < 1), t_before=t, h=h, y_before=y, stages=stages
        )
        if tracker and state.mode:
            path, end_of_step = partial(interpolated, state), where(error < 1, after, t)
            reached, new, mode, _ = tracker.advance(path, state.mode, t, end_of_step, new)
            longer = where(reached == after, longer, np.minimum(longer, np.abs(h)))
            state, after = state._replace(mode=mode), reached
        accepted = after, new, np.maximum(longer, _shortest_step(after))
        chosen = [where(error < 1, *pair) for pair in zip(accepted, (t, y, shorter), strict=True)]
        return state._replace(t=chosen[0], y=chosen[1], size=chosen[2])

    @untraced
    def reach(state: _State, goal: Array) -> tuple[_State, Array]:
        def is_short(state: _State) -> Array:
            return direction * (goal - state.t) > 0

        state = while_loop(lambda s: is_short(s) & (s.size >= _shortest_step(s.t)), attempt, state)
        elapsed = goal - state.t_before
        is_valid = ~is_short(state) & (direction * elapsed >= 0) & ((state.h != 0) | (elapsed == 0))
        return state, where(is_valid, interpolated(state, goal, len(y0)), np.nan)

    size = np.maximum(_first_step(f, t0, y0, end - t0, method), _shortest_step(t0))
    mode = tracker.start(t0, y0) if tracker else None
    first = _State(t0, y0, size, operand(False), t0, 0 * size, y0, blank, mode)
    if tracker and mode:  # Their graphs are made now: a loop would judge users' rules as its step.
        f(t0, y0, mode.outcomes)
        crossing = tracker.crossing(partial(interpolated, first), mode.outcomes, t0, size)
        tracker.call(tracker.system.reset, t0, y0, crossing)
    return scan(reach, first, times)[1]
