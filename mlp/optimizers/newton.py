"""Newton's method as the textbook states it, and as the last polish of a safeguarded run."""

import numpy as np

from mlp.curvature.local_model import EPS
from mlp.optimizers.run import Run
from mlp.optimizers.tolerances import STATIONARY, STOPPING, SUBSPACES


def newton(run: Run) -> None:
    """x <- x - H^-1 g with no safeguard, so it is drawn to saddles and maxima too."""
    while True:
        step = run.local_model(run.point).newton_step()
        tiny = np.all(np.abs(step.move) <= STATIONARY.close**2 * np.abs(run.point.x))
        if tiny or (abs(step.gain) <= EPS**1.5 * abs(run.point.value) and step.gain != 0):
            return
        run.advance(run.problem.point(run.point.x + step.move))


def polish(run: Run) -> None:
    """Finish by gradients alone, where rounding in the value hides any further descent.

    The steps count only if they end at a minimum, since no value vouches for them on the way.
    """
    if len(run.point.x) > SUBSPACES.dense:
        return
    point, gain = run.point, np.inf
    ceiling = (
        point.value
        + STOPPING.polish_rise * abs(point.value)
        + STOPPING.settled_value * abs(run.first.value)
    )
    for _ in range(STOPPING.polish_steps):
        step = run.local_model(point).remaining_step(point.x, point.value)
        if not 0 < step.gain < gain:
            break
        trial = run.problem.point(run.clip(point.x + step.move))
        if not (trial.is_finite and trial.value <= ceiling):
            break
        point, gain = trial, step.gain
    if point is not run.point and run.examine(point).status == "converged":
        run.advance(point)
