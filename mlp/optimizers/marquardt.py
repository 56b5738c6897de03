"""Levenberg-Marquardt: Newton steps on a curvature matrix, damped until they go downhill.

`attempt` is the method. It has no branch, so it also compiles together with the function. Its
callers differ only in where the curvature comes from and how they solve with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

import autograd_core as ag
from mlp.curvature.local_model import EPS, LocalModel, defined, from_jacobian
from mlp.optimizers.problem import SquaresProblem
from mlp.optimizers.run import Run

T = TypeVar("T")
Solver = Callable[[float], np.ndarray]  # from a damping to its step, which is NaN if there is none


class Tuning(NamedTuple):
    # The first damping, as a share of the largest curvature, and its limits within float64.
    first: float = 1e-3
    smallest: float = 1e-300
    largest: float = 1e300
    # A step may be tiny only for its damping, which is then cut by this factor, up to three times.
    cut: float = 1e-4
    # A step that gains less than this share of the value is slow.
    slow: float = 1e-4
    # A step that gains this share of what was predicted needs no bending.
    good: float = 0.75


TUNING = Tuning()


class Damping(NamedTuple):
    size: float
    growth: float = 2.0  # by which the next failure multiplies the size


def attempt(
    damping: Damping,
    value: float,
    gradient: np.ndarray,
    solve: Solver,
    evaluate: Callable[[np.ndarray], tuple[float, T]],
) -> tuple[float, T, float, Damping]:
    """Try one step. Gives its `evaluate(step)`, its predicted fall, and the next damping.

    The damping follows Nielsen's (1999) rule.
    """
    size, growth = damping
    step = solve(size)
    predicted = step @ (size * step - gradient) / 2
    found, details = evaluate(np.where(np.isfinite(predicted), step, 0.0))
    is_lower = np.isfinite(found) & np.isfinite(predicted) & (found < value)
    agreement = np.minimum((value - found) / np.abs(predicted), 1.0)
    shrink = np.maximum(1 / 3, 1 - (2 * agreement - 1) ** 3)
    after = Damping(size * choose(is_lower, shrink, growth), choose(is_lower, 2.0, 2 * growth))
    return found, details, predicted, after


def choose(condition: bool, chosen: T, otherwise: T) -> T:
    """`np.where`, which keeps a number a number."""
    return np.where(condition, chosen, otherwise)[()]  # type: ignore[call-overload]


def damped_solver(curvature: np.ndarray, gradient: np.ndarray) -> Solver:
    """The function damping -> -(curvature + damping I)^-1 gradient, by Cholesky factors."""
    from scipy.linalg.lapack import dposv

    def solve(damping: float) -> np.ndarray:
        damped = np.array(curvature, dtype=float, order="C")
        damped.flat[:: len(damped) + 1] += damping
        # The matrix is symmetric, so its transpose is the Fortran-ordered copy that LAPACK wants.
        _, step, failed = dposv(damped.T, -gradient, lower=True, overwrite_a=True)
        return np.full_like(gradient, np.nan) if failed else step

    return solve


@dataclass
class Marquardt:
    """Attempts steps until one goes downhill. The error may change between calls.

    >>> x, slope = np.array([2.0]), np.array([4.0])
    >>> solve = damped_solver(np.array([[2.0]]), slope)
    >>> Marquardt(damping=2.0).step(lambda x: float(x @ x), x, 4.0, slope, solve)
    (array([1.]), 1.0)
    """

    damping: float = 1.0

    @np.errstate(all="ignore")
    def step(
        self,
        error: Callable[[np.ndarray], float],
        x: np.ndarray,
        value: float,
        gradient: np.ndarray,
        solve: Solver,
    ) -> tuple[np.ndarray, float] | None:
        """A point with a lower error, and that error; None if there is none within rounding."""

        def solve_or_nan(damping: float) -> np.ndarray:
            try:
                return solve(damping)
            except np.linalg.LinAlgError:
                return np.full_like(x, np.nan)

        def evaluate(step: np.ndarray) -> tuple[float, np.ndarray]:
            trial = x + step
            return value if (trial == x).all() else float(error(trial)), trial

        damping = Damping(max(self.damping, TUNING.smallest))
        lightest = max(TUNING.cut**3 * damping.size, TUNING.smallest)
        while damping.size < TUNING.largest:
            found, trial, predicted, after = attempt(
                damping, value, gradient, solve_or_nan, evaluate
            )
            if abs(predicted) <= EPS * abs(value) or (
                abs(predicted) < np.inf and (trial == x).all()
            ):
                if damping.growth > 2 or damping.size <= lightest:  # a step has failed already
                    return None
                after = Damping(TUNING.cut * damping.size)
            elif -np.inf < found < value:
                self.damping = float(after.size)
                return trial, found
            damping = after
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
                marquardt = Marquardt(damping=TUNING.first * stiffest)
            solve = damped_solver(curvature, gradient)
            found = marquardt.step(problem.value, x, value, gradient, solve)
            if found is None or not (point := problem.point(found[0])).is_finite:
                return
            slow = value - point.value < TUNING.slow * abs(value)
            run.advance(point)


def marquardt_on_residuals(run: Run, relative: bool = False) -> None:
    """Damped steps on the residuals' Jacobian itself, which keeps twice the digits of J'J.

    Each parameter is measured by the largest effect it has had on the residuals (Moré, 1978), or
    with `relative` by its own size. The first step is no longer than the parameters.
    """
    problem, marquardt = run.problem, None
    assert isinstance(problem, SquaresProblem)
    effects = np.zeros(len(run.point.x))
    while (free := run.free(run.point)).any():
        residuals, jacobian = problem.linearise(run.point.x)
        np.maximum(effects, np.linalg.norm(jacobian, axis=0), out=effects)
        scale = 1 / run.size if relative else np.where(effects > 0, effects, 1 / run.size)
        model = from_jacobian(jacobian[:, free], residuals, scale[free]).among(free)
        if marquardt is None:
            first = model.bounded_step(float(np.linalg.norm(model.scale * run.size)))
            bounded = first.damped_curvatures[-1] - model.stiffest
            marquardt = Marquardt(max(bounded, TUNING.first**2 * model.stiffest))
        steps = _GeodesicSteps(problem, run, model)
        origin = np.zeros_like(model.slopes)
        found = marquardt.step(steps.error, origin, run.point.value, model.slopes, steps.solve)
        if found is None or not (point := problem.point(steps.trial)).is_finite:
            return
        run.advance(point)


class _GeodesicSteps:
    """Steps in a model's basis, bent along a curved valley (Transtrum and Sethna, 2012)."""

    def __init__(self, problem: SquaresProblem, run: Run, model: LocalModel) -> None:
        self._problem, self._run, self._model = problem, run, model
        self.trial, self._damped = run.point.x, model.curvatures

    def solve(self, damping: float) -> np.ndarray:
        model = self._model
        self._damped = np.maximum(model.curvatures, model.resolution * model.stiffest) + damping
        return -model.slopes / self._damped

    def error(self, u: np.ndarray) -> float:
        """The value after the step `u`, whose end is kept as `trial`."""
        model, (x, before, _) = self._model, self._run.point
        residuals, jacobian = self._problem.linearise(x)
        self.trial = self._run.clip(x + model.directions @ u)
        found = self._problem.trial_residuals(self.trial)
        value = float(np.sum(found**2)) / 2
        gain = -u @ (model.slopes + model.curvatures * u / 2)
        if not before - TUNING.good * gain < value < np.inf:
            return value
        missed = found - residuals - jacobian @ (self.trial - x)
        bend = -(missed @ jacobian @ model.directions) / self._damped
        if np.linalg.norm(bend) <= np.linalg.norm(u) / 2:
            bent = self._run.clip(self.trial + model.directions @ bend)
            if (bent_value := self._problem.value(bent)) < value:
                self.trial, value = bent, bent_value
        return value
