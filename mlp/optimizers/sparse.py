"""Levenberg-Marquardt for many parameters, each of which meets only a few others."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mlp.curvature.local_model import EPS
from mlp.curvature.sparse import Factors
from mlp.optimizers.marquardt import TUNING, Marquardt, Solver
from mlp.optimizers.problem import FunctionProblem, SquaresProblem
from mlp.optimizers.run import Run

# Up to so many residuals for each parameter, steps come from J itself and not from J'J. Such
# systems, discretised equations for instance, are often too ill conditioned to be squared.
_NEARLY_SQUARE = 2


def sparse_marquardt(run: Run) -> None:
    """Damped steps, with each parameter measured by the largest curvature that it has had."""
    problem, marquardt = run.problem, Marquardt(TUNING.first**2)
    assert isinstance(problem, FunctionProblem)
    greatest = np.zeros(len(run.point.x))
    while (free := run.free(run.point)).any():
        x, value, gradient = run.point
        if (matrix := problem.sparse_matrix(x)) is None:
            return
        is_squares = isinstance(problem, SquaresProblem)
        diagonal = matrix.power(2).sum(axis=0) if is_squares else np.abs(matrix.diagonal())
        np.maximum(greatest, diagonal, out=greatest)
        lengths = np.where(greatest > 0, greatest**-0.5, run.size)
        units = sparse.diags_array(lengths, format="csc")[:, free]
        slopes = gradient @ units
        if isinstance(problem, SquaresProblem):
            solve = _least_squares_solver(matrix @ units, problem.linearise(x)[0])
        else:
            solve = _damped_solver(units.T @ matrix @ units, slopes)

        def moved(u: np.ndarray, x: np.ndarray = x, units: sparse.sparray = units) -> np.ndarray:
            return run.clip(x + units @ u)

        found = marquardt.step(lambda u: problem.value(moved(u)), 0 * slopes, value, slopes, solve)
        if found is None or not (point := problem.point(moved(found[0]))).is_finite:
            return
        run.advance(point)


def _damped_solver(curvature: sparse.sparray, slopes: np.ndarray) -> Solver:
    identity = sparse.eye_array(len(slopes))
    return lambda damping: -Factors(curvature + damping * identity).solve(slopes)


def _least_squares_solver(jacobian: sparse.sparray, residuals: np.ndarray) -> Solver:
    rows, columns = jacobian.shape
    if rows > _NEARLY_SQUARE * columns:
        return _damped_solver(jacobian.T @ jacobian, residuals @ jacobian)
    coupling = sparse.block_array([[None, jacobian], [jacobian.T, None]])
    signs = sparse.diags_array(np.repeat([1.0, -1.0], [rows, columns]))

    def solve(damping: float) -> np.ndarray:
        """The augmented system, which is as well conditioned as J (Saunders, 1995)."""
        system = sparse.csc_array(coupling + max(damping**0.5, EPS) * signs)
        return splu(system).solve(np.append(-residuals, np.zeros(columns)))[rows:]

    return solve
