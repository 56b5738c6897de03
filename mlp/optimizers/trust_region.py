"""Trust regions: step to the lowest point of a local model, as far as it has proved reliable."""

from collections.abc import Callable

import numpy as np

from mlp.curvature.local_model import EPS, LocalModel, Step, from_jacobian
from mlp.optimizers.problem import Point, SquaresProblem
from mlp.optimizers.run import Run
from mlp.optimizers.tolerances import STOPPING, SUBSPACES

# Shares of the predicted gain that make a step acceptable, fair and good.
_ACCEPTABLE, _FAIR, _GOOD = 1e-4, 0.25, 0.75


def trust_region(
    run: Run,
    model_at: Callable[[Point], LocalModel],
    take: Callable[[LocalModel, Step], tuple[np.ndarray, float]] | None = None,
) -> None:
    """Descend on the models that `model_at` gives, until none finds a lower point.

    `take` turns a step into a trial point and its value, where a straight line will not do.
    """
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

        if take is None:
            trial = run.clip(x + step.move)
            trial_value = run.problem.value(trial)
        else:
            trial, trial_value = take(model, step)
        agreement = (value - trial_value) / step.gain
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


def gauss_newton(run: Run, relative: bool = False) -> None:
    """Levenberg-Marquardt for residuals, as a trust region on their Jacobian (Moré, 1978).

    Each parameter is measured by the largest effect it has had on the residuals, or with
    `relative` by its own size. A step that does poorly is bent to follow a curved valley, as in
    geodesic acceleration (Transtrum and Sethna, 2012).
    """
    problem = run.problem
    assert isinstance(problem, SquaresProblem)
    effects = np.zeros(len(run.point.x))
    residuals, jacobian = problem.linearise(run.point.x)

    def model_at(point: Point) -> LocalModel:
        nonlocal residuals, jacobian
        residuals, jacobian = problem.linearise(point.x)
        np.maximum(effects, np.linalg.norm(jacobian, axis=0), out=effects)
        scale = 1 / run.size if relative else np.where(effects > 0, effects, 1 / run.size)
        return from_jacobian(jacobian, residuals, scale)

    def take(model: LocalModel, step: Step) -> tuple[np.ndarray, float]:
        trial = run.point.x + step.move
        found = problem.trial_residuals(trial)
        value = float(np.sum(found**2)) / 2
        if not run.point.value - _GOOD * step.gain < value < np.inf:
            return trial, value
        missed = found - residuals - jacobian @ step.move
        u = -(missed @ jacobian @ model.directions) / step.damped_curvatures
        if not np.linalg.norm(u) <= step.length / 2:
            return trial, value
        bent = trial + model.directions @ u
        bent_value = problem.value(bent)
        return (bent, bent_value) if bent_value < value else (trial, value)

    trust_region(run, model_at, take)
