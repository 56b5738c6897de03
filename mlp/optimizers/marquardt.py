"""Levenberg-Marquardt: Newton steps on a curvature matrix, damped until they go downhill."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import autograd_core as ag
from mlp.curvature.local_model import EPS, LocalModel, defined, from_jacobian
from mlp.optimizers.problem import Point, SquaresProblem
from mlp.optimizers.run import Run

Solver = Callable[[float], np.ndarray]

_SMALLEST_DAMPING, _LARGEST_DAMPING = 1e-300, 1e300
_GOOD = 0.75  # a step that gains this share of what was predicted needs no bending
_SLOW = 1e-4  # a step that gains less than this share of the value


def damped_solver(curvature: np.ndarray, gradient: np.ndarray) -> Solver:
    """The function damping -> -(curvature + damping I)^-1 gradient, by Cholesky factors."""
    from scipy.linalg.lapack import dposv

    def solve(damping: float) -> np.ndarray:
        damped = np.array(curvature, dtype=float, order="C")
        damped.flat[:: len(damped) + 1] += damping
        # The matrix is symmetric, so its transpose is the Fortran-ordered copy that LAPACK wants.
        _, step, failed = dposv(damped.T, -gradient, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the damped curvature is not positive definite")
        return step

    return solve


@dataclass
class Marquardt:
    """The damping, adapted by Nielsen's (1999) rule. The error may change between steps.

    >>> x, slope = np.array([2.0]), np.array([4.0])
    >>> solve = damped_solver(np.array([[2.0]]), slope)
    >>> Marquardt(damping=2.0).step(lambda x: float(x @ x), x, 4.0, slope, solve)
    (array([1.]), 1.0)
    """

    damping: float = 1.0

    def step(
        self,
        error: Callable[[np.ndarray], float],
        x: np.ndarray,
        value: float,
        gradient: np.ndarray,
        solve: Solver,
    ) -> tuple[np.ndarray, float] | None:
        """A point with a lower error, and that error; None if there is none within rounding."""
        damping, growth = max(self.damping, _SMALLEST_DAMPING), 2.0
        lightest = max(1e-12 * damping, _SMALLEST_DAMPING)
        while damping < _LARGEST_DAMPING:
            try:
                step = solve(damping)
            except np.linalg.LinAlgError:
                step = np.full_like(x, np.nan)
            trial = x + step
            predicted = float(step @ (damping * step - gradient)) / 2
            if np.isfinite(predicted):
                if abs(predicted) <= EPS * abs(value) or np.array_equal(trial, x):
                    if growth > 2 or damping <= lightest:
                        return None
                    # No step has failed yet, so this one may be tiny only for its damping.
                    damping *= 1e-4
                    continue
                trial_value = float(error(trial))
                if -np.inf < trial_value < value:
                    agreement = min((value - trial_value) / abs(predicted), 1.0)
                    self.damping = damping * max(1 / 3, 1 - (2 * agreement - 1) ** 3)
                    return trial, trial_value
            damping, growth = damping * growth, growth * 2
        return None


def levenberg_marquardt(run: Run) -> None:
    """Damped steps on the Gauss-Newton matrix, or on the Hessian of a function that has none.

    Gauss-Newton steps converge only linearly where errors remain, so the exact Hessian takes over
    whenever they gain little (Fletcher and Xu, 1987).
    """
    problem, marquardt, slow = run.problem, None, False
    with ag.one_blas_thread(only_scipy=True):
        while True:
            x, value, gradient = run.point
            curvature = defined(problem.hessian(x) if slow else problem.gauss_newton(x))
            if marquardt is None:
                stiffest = np.abs(np.diagonal(curvature)).max() or np.abs(gradient).max()
                marquardt = Marquardt(damping=1e-3 * stiffest)
            solve = damped_solver(curvature, gradient)
            found = marquardt.step(problem.value, x, value, gradient, solve)
            if found is None or not (point := problem.point(found[0])).is_finite:
                return
            slow = value - point.value < _SLOW * abs(value)
            run.advance(point)


def marquardt_on_residuals(run: Run, relative: bool = False) -> None:
    """The same damping on the residuals' Jacobian, which keeps twice the digits of J'J.

    Each parameter is measured by the largest effect it has had on the residuals (Moré, 1978), or
    with `relative` by its own size.
    """
    problem, marquardt = run.problem, None
    assert isinstance(problem, SquaresProblem)
    effects = np.zeros(len(run.point.x))
    while True:
        residuals, jacobian = problem.linearise(run.point.x)
        np.maximum(effects, np.linalg.norm(jacobian, axis=0), out=effects)
        scale = 1 / run.size if relative else np.where(effects > 0, effects, 1 / run.size)
        model = from_jacobian(jacobian, residuals, scale)
        if marquardt is None:
            first = model.bounded_step(float(np.linalg.norm(scale * run.size)))
            marquardt = Marquardt(damping=first.damped_curvatures[-1] - model.curvatures[-1])
        steps = _GeodesicSteps(problem, run.point, model)
        origin = np.zeros_like(model.slopes)
        found = marquardt.step(steps.error, origin, run.point.value, model.slopes, steps.solve)
        if found is None or not (point := problem.point(steps.trial)).is_finite:
            return
        run.advance(point)


class _GeodesicSteps:
    """Steps in a model's basis, bent along a curved valley (Transtrum and Sethna, 2012)."""

    def __init__(self, problem: SquaresProblem, point: Point, model: LocalModel) -> None:
        self._problem, self._point, self._model = problem, point, model
        self.trial, self._damped = point.x, model.curvatures

    def solve(self, damping: float) -> np.ndarray:
        model = self._model
        self._damped = np.maximum(model.curvatures, model.resolution * model.stiffest) + damping
        return -model.slopes / self._damped

    def error(self, u: np.ndarray) -> float:
        """The value after the step `u`, whose end is kept as `trial`."""
        model, (x, before, _) = self._model, self._point
        residuals, jacobian = self._problem.linearise(x)
        self.trial = x + (move := model.directions @ u)
        found = self._problem.trial_residuals(self.trial)
        value = float(np.sum(found**2)) / 2
        gain = -u @ (model.slopes + model.curvatures * u / 2)
        if not before - _GOOD * gain < value < np.inf:
            return value
        missed = found - residuals - jacobian @ move
        bend = -(missed @ jacobian @ model.directions) / self._damped
        if np.linalg.norm(bend) <= np.linalg.norm(u) / 2:
            bent = self.trial + model.directions @ bend
            if (bent_value := self._problem.value(bent)) < value:
                self.trial, value = bent, bent_value
        return value
