"""SciPy's L-BFGS-B, guarded against NaN trials and restarted in better units when it stalls."""

from contextlib import suppress

import numpy as np

import autograd_core as ag
from mlp.curvature.local_model import TINY
from mlp.optimizers.run import Run
from mlp.optimizers.tolerances import STOPPING

_NO_LIMIT = 2**31 - 1
# A trial that rises by so many times its expected fall is too high to interpolate.
_TOO_HIGH = 1e6
# Trials in one line search. Each halves a step that is too long, so this spans twelve decades.
_MOST_TRIALS = 40


class _Restart(Exception):
    """The line search brought no improvement, or the parameters have outgrown their units."""


def lbfgs(run: Run) -> None:
    """Limited-memory BFGS, within the run's bounds if it has any."""
    with ag.one_blas_thread(only_scipy=True):
        _descend(run, np.ones(len(run.point.x)))
        while True:
            value = run.point.value
            # Powers of two scale without rounding, so a point on a bound stays exactly on it.
            _descend(run, 2.0 ** np.round(np.log2(run.size)))
            if value - run.point.value <= STOPPING.settled_value * abs(value):
                return


def _descend(run: Run, unit: np.ndarray) -> None:
    """One run of L-BFGS-B on x / unit, with the function scaled to a first slope of 1."""
    from scipy import optimize

    steepness = np.abs(run.free_gradient(run.point) * unit).max()
    if not steepness > TINY:
        return
    gradient_unit = unit / steepness
    latest = run.point
    outgrown = STOPPING.runaway_growth * np.max(run.size / unit)

    def evaluate(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        here, x = run.point, run.clip(scaled * unit)
        latest = here if np.array_equal(x, here.x) else run.problem.point(x)
        _, value, gradient = latest
        expected_fall = abs(here.gradient @ (x - here.x))
        if not latest.is_finite or value > here.value + _TOO_HIGH * expected_fall + abs(here.value):
            # The line search cannot interpolate such a value. Show it a hill, and it backs off.
            value, gradient = here.value + expected_fall, -3 * here.gradient
        return value / steepness, gradient * gradient_unit

    def accept(scaled: np.ndarray) -> None:
        if latest is run.point or not (latest.is_finite and latest.value <= run.point.value):
            raise _Restart
        run.advance(latest)
        if np.abs(scaled).max() > outgrown:
            raise _Restart

    bounds = run.bounds and optimize.Bounds(run.bounds.lower / unit, run.bounds.upper / unit)
    # The run decides when to stop.
    options = {
        "ftol": 0,
        "gtol": 0,
        "maxiter": _NO_LIMIT,
        "maxfun": _NO_LIMIT,
        "maxls": _MOST_TRIALS,
    }
    with suppress(_Restart):
        optimize.minimize(
            evaluate,
            run.point.x / unit,
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            callback=accept,
            options=options,
        )
