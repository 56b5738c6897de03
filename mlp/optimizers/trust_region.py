"""Trust regions: step to the lowest point of a local model, as far as it has proved reliable."""

from collections.abc import Callable

import numpy as np

from mlp.curvature.local_model import EPS, LocalModel
from mlp.optimizers.problem import Point
from mlp.optimizers.run import Run
from mlp.optimizers.tolerances import STOPPING, SUBSPACES

# Shares of the predicted gain that make a step acceptable, fair and good.
_ACCEPTABLE, _FAIR, _GOOD = 1e-4, 0.25, 0.75


def trust_region(run: Run, model_at: Callable[[Point], LocalModel]) -> None:
    """Descend on the models that `model_at` gives, until none finds a lower point."""
    model = model_at(run.point)
    radius = float(np.linalg.norm(model.scale * run.size))
    ever_rejected = False
    while True:
        x, value, _ = run.point
        step = model.bounded_step(radius)
        on_boundary = step.length >= 0.9 * radius
        if not step.gain > EPS * abs(value) or np.array_equal(x + step.move, x):
            if ever_rejected or not on_boundary or radius > STOPPING.huge:
                return
            radius *= 1e3  # the region was too small to show any gain
            continue
        if not on_boundary and model.newton_step().gain < step.gain / 100:
            return  # what is left lies along curvatures that this model cannot resolve

        trial = run.clip(x + step.move)
        agreement = (value - run.problem.value(trial)) / step.gain
        point = run.problem.point(trial) if agreement > _ACCEPTABLE else None
        if point is None or not point.is_finite or point.value >= value:
            radius, ever_rejected = step.length / 4, True
            continue
        if agreement < _FAIR:
            radius = step.length / 2
        elif agreement > _GOOD:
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
