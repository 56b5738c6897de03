"""Levenberg-Marquardt: Newton steps on a curvature matrix, damped until they go downhill."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import autograd_core as ag
from mlp.curvature.local_model import EPS, defined
from mlp.optimizers.run import Run

Solver = Callable[[float], np.ndarray]

_SMALLEST_DAMPING, _LARGEST_DAMPING = 1e-300, 1e300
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
