"""Trust regions: step to the lowest point of a local model, as far as it has proved reliable."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlp.curvature.local_model import EPS, LocalModel
from mlp.optimizers.problem import Point
from mlp.optimizers.run import Run
from mlp.optimizers.tolerances import STOPPING, SUBSPACES


class Tuning(NamedTuple):
    # Shares of the predicted gain that make a step acceptable, fair and good (Nocedal and Wright).
    acceptable: float = 1e-4
    fair: float = 0.25
    good: float = 0.75
    # A step of this share of the radius is on the boundary.
    boundary: float = 0.9
    # A first region too small to show any gain grows by this factor.
    widening: float = 1e3
    # A step that owes less than this share of its gain to resolved curvatures is rounding error.
    resolved: float = 0.01


TUNING = Tuning()


def trust_region(run: Run, model_at: Callable[[Point], LocalModel]) -> None:
    """Descend on the models that `model_at` gives, until none finds a lower point."""
    model = model_at(run.point)
    radius = float(np.linalg.norm(model.scale * run.size))
    ever_rejected = False
    while len(model.slopes):  # bounds may hold every parameter
        x, value, _ = run.point
        step = model.bounded_step(radius)
        on_boundary = step.length >= TUNING.boundary * radius
        if not step.gain > EPS * abs(value) or np.array_equal(x + step.move, x):
            if ever_rejected or not on_boundary or radius > STOPPING.huge:
                return
            radius *= TUNING.widening
            continue
        if not on_boundary and model.newton_step().gain < TUNING.resolved * step.gain:
            return  # what is left lies along curvatures that this model cannot resolve

        trial = run.clip(x + step.move)
        agreement = (value - run.problem.value(trial)) / step.gain
        point = run.problem.point(trial) if agreement > TUNING.acceptable else None
        if point is None or not point.is_finite or point.value >= value:
            radius, ever_rejected = step.length / 4, True
            continue
        if agreement < TUNING.fair:
            radius = step.length / 2
        elif agreement > TUNING.good:
            radius = max(radius, 2 * step.length)
        run.advance(point)
        model = model_at(point)


def trust_newton(run: Run) -> None:
    """A trust region on the exact Hessian. It follows negative curvature out of saddles."""
    count = len(run.point.x)
    krylov = SUBSPACES.step if count > SUBSPACES.dense else None
    trust_region(run, lambda point: run.local_model(point, np.ones(count), krylov))


def balanced_trust_newton(run: Run) -> None:
    """The same in units that even out the Hessian, for parameters of very different sizes."""
    if len(run.point.x) <= SUBSPACES.dense:
        trust_region(run, run.local_model)
