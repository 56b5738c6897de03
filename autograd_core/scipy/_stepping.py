"""SciPy's own steps for a differential equation, in pieces that end at any crossings."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import integrate

from autograd_core.numpy_api.operands import operand
from autograd_core.scipy._piecewise import Mode, Tracker, resolution
from autograd_core.scipy._runge_kutta import FEWEST_TRACKED_STEPS, SHORT_FIRST_STEP, Method
from autograd_core.typing import Array, Function

# A stretch that is searched for crossings may be this many times the last one that had none.
_GROWTH = 8
# Where a stiff f and the path disagree at a crossing, steps as much shorter are tried, so often.
_MOST_RETRIES = 4
# A solver starts afresh after so many steps: beside a root's cusp, LSODA may creep on for ever.
_LONGEST_PIECE = 500
# odeint's own limit, of 500 steps between two times, is too few for longer systems.
_MOST_STEPS = 100_000


def _options(method: Method, start: Array, end: Array | float) -> dict[str, object]:
    first = method.first_step and min(method.first_step, float(np.abs(end - start)))
    return {
        "rtol": method.rtol,
        "atol": method.atol,
        "max_step": method.max_step,
        "first_step": first,
    }


def _can_start(f: Function, t: Array, y: Array) -> bool:
    """From NaN, SciPy's first step would never end."""
    return bool(np.isfinite(y).all() and np.isfinite(f(t, y)).all())


def by_scipy(
    f: Function, span: Sequence[np.ndarray], y0: np.ndarray, method: Method, **options: object
) -> np.ndarray | None:
    """The solution's rows at `t_eval`. None if the solver fails."""
    if not _can_start(f, span[0], y0):
        return None
    result = integrate.solve_ivp(f, span, y0, method.name, **options, **_options(method, *span))
    return result.y.T if result.success else None


def by_odeint(f: Function, t0: Array, times: Array, y0: np.ndarray, method: Method) -> np.ndarray:
    """LSODA's rows, by steps that odeint takes without Python. NaN if it fails."""
    rows, report = integrate.odeint(
        f, y0, np.append(t0, times), full_output=True, tfirst=True, mxstep=_MOST_STEPS,
        rtol=method.rtol, atol=method.atol, tcrit=method.critical_times or None,
        hmax=0 if method.max_step == np.inf else method.max_step,
    )  # fmt: skip
    return rows[1:] * (1 if report["message"] == "Integration successful." else np.nan)


class Piece(NamedTuple):
    start: Array
    end: Array
    path: Function
    mode: Array
    crossing: Array | None  # at its end


def _rows(step: integrate.DenseOutput, times: Array, width: int) -> np.ndarray:
    return step(times)[:width].T


def _constant(y: Array, times: Array) -> Array:
    return np.multiply.outer(y, np.ones(np.shape(times)))


def pieces_of(
    f: Function, t: Array, end: Array, y: Array, method: Method, tracker: Tracker | None
) -> Iterator[Piece]:
    """The solution of y' = f(t, y, mode), as far as the solver gets."""
    kind = getattr(integrate, method.name) if isinstance(method.name, str) else method.name
    span, direction = float(np.abs(end - t)), np.sign(end - t)
    mode = tracker.start(t, y) if tracker else Mode(np.zeros(1), operand(0))
    longest = min(method.max_step, span / FEWEST_TRACKED_STEPS if tracker else np.inf)
    reach = span * SHORT_FIRST_STEP
    retries: list[tuple[float, float]] = []  # how far shorter steps are taken, and their length
    while np.abs(end - t) > (shortest := resolution(t)):
        held, times, crossing = mode.outcomes, [t], None
        steps: list[integrate.DenseOutput] = []
        if not _can_start(slope := lambda t, y, held=held: f(t, y, held), t, y):
            return
        retries = [each for each in retries if direction * (each[0] - t) > shortest]
        goal, size = retries[-1] if retries else (float(end), longest)
        ahead = [
            x for x in method.critical_times if shortest < direction * (x - t) < np.abs(goal - t)
        ]
        bound = min([*ahead, goal], key=lambda x: direction * x)
        solver = kind(slope, t, y, bound, **_options(method._replace(max_step=size), t, bound))
        while t != bound and crossing is None and len(steps) < _LONGEST_PIECE:
            before = t, y, mode
            solver.step()
            if solver.status == "failed" or not np.isfinite(y := solver.y).all():
                return
            step, reached = solver.dense_output(), operand(solver.t)
            while tracker and t != reached and crossing is None:
                stop = t + direction * reach if reach < np.abs(reached - t) else reached
                t, y, mode, found = tracker.advance(partial(_rows, step), mode, t, stop, y)
                crossing = found if found.any() else None
                reach = reach if found.any() else _GROWTH * min(reach, solver.step_size)
            if tracker and crossing is not None and crossing[-1].any():
                # The rate counts only at a jump. Shorter steps would never pass a root's cusp.
                jump = (slope(t, y) - f(t, y, mode.outcomes))[: tracker.width] * span
                changes = np.abs(np.append(jump, y - step(t)))
                if len(retries) < _MOST_RETRIES and changes.max() > np.min(method.atol):
                    (t, y, mode), crossing = before, None
                    retries.append((solver.t, solver.step_size / _GROWTH))
                    break
            t, retries = t if tracker else reached, retries if crossing is None else []
            steps.append(step)
            times.append(reached)
        if steps:
            yield Piece(times[0], t, integrate.OdeSolution(times, steps), held, crossing)
    yield Piece(t, end, partial(_constant, y), mode.outcomes, None)  # too short for a solver
