"""The route for any fit: the optimisers' methods in turn, and their test for a minimum."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mlp.curvature.local_model import EPS, from_jacobian
from mlp.fitting.covariance import AnyCovariance, Covariance, SparseCovariance
from mlp.fitting.regular import End
from mlp.fitting.task import Solution, Task
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.confirmation import PROBES
from mlp.optimizers.marquardt import marquardt_on_residuals
from mlp.optimizers.methods import FINISH, Stage, automatic_stages, follow_stages, sparse_stage
from mlp.optimizers.parameters import layout_of
from mlp.optimizers.problem import FunctionProblem, SquaresProblem
from mlp.optimizers.progress import Bar
from mlp.optimizers.run import MESSAGES, Run
from mlp.optimizers.silence import Silence
from mlp.optimizers.tolerances import SUBSPACES

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Below this ratio of least to greatest curvature, in balanced units, fewer than about three digits
# of an inverse would be right. A Jacobian holds the curvature's square root.
_SINGULAR = 1e-13
# The same for a Jacobian in float32, where not one digit would be.
_SINGULAR_IN_SINGLE = 3e-7
# Two values that agree to this share are the same minimum.
_SAME_VALUE = 1e-9
# Rows are tried for being discarded at so many times the parameters' size from the minimum.
_FAR = 10
# Steps from where the short route stopped. One that needs more has usually gone astray.
_ONWARD = 150


def solve(
    task: Task,
    problem: FunctionProblem,
    x: np.ndarray,
    bounds: Bounds | None,
    bar: Bar,
    reached: End | None,
) -> Solution:
    """The fit from `x`, going on from where the short route has `reached`.

    If it fails or is singular, other methods try from the same start, and the better one counts.
    """

    def attempt(stages: Sequence[Stage], reached: End | None) -> Solution:
        layout = layout_of(None, (x.shape,))
        run = Run(problem, x, layout, bar, max_iter=task.max_iter, bounds=bounds)
        if reached:
            run.skip_to(problem.point(reached.point.x), reached.history, "lm")
        follow_stages(run, stages)
        run.refine()
        return _conclude(run, task)

    if task.is_squares and problem.sparse_matrix(x) is not None:
        return attempt([sparse_stage(), *FINISH], None)
    if task.is_squares:
        first, second = (
            [
                Stage("lm", partial(marquardt_on_residuals, relative=each), task.max_iter // 2),
                *FINISH,
            ]
            for each in (False, True)
        )
    else:
        first, second = automatic_stages("lbfgs", len(x), problem.seems_sparse), list(FINISH[1:])
    routes: list[tuple[list[Stage], End | None]] = [(first, None), (second, None)]
    if reached and reached.finding:
        routes[0] = [FINISH[1], *first], reached
    elif reached and task.is_squares and reached.history.shape[1] <= task.max_iter:
        routes.insert(0, ([first[0]._replace(most=_ONWARD)], reached))
    best = attempt(*routes[0])
    for route in routes[1:]:
        if (best.covariance and best.covariance.flat is None) or best.status == "interrupted":
            break
        other = attempt(*route)
        wins_a_tie = other.status == "converged" and best.status in ("max_iter", "stalled")
        same = PROBES.single_precision if problem.is_single else _SAME_VALUE
        margin = same * abs(best.value) * (1 if wins_a_tie else -1)
        best = other if other.value < best.value + margin or other.status == "interrupted" else best
    return best


def _conclude(run: Run, task: Task) -> Solution:
    """Confirm the end of a run, and find the covariance of the parameters that are off bounds."""
    problem, x = run.problem, run.result().x
    on_bound = np.zeros(len(x), bool) if run.bounds is None else run.bounds.touched(x)
    rows = dof = None
    covariance: AnyCovariance | None
    if isinstance(problem, SquaresProblem):
        residuals, jacobian = problem.linearise(x)
        # A still weaker curvature counts where the function's values have shown it to be real.
        shown = run.model.stretch.max(initial=1.0) ** -2 if run.result().success else 1.0
        singular = _SINGULAR_IN_SINGLE if problem.is_single else _SINGULAR
        covariance = of_jacobian(jacobian, ~on_bound, min(singular**2, shown / 100))
        rows = int(rows_with_data(problem, x, run.first.x, run.size, run.clip).sum())
        if not task.knows_noise:
            dof = max(rows - covariance.rank, 0)
            covariance = covariance._replace(
                dispersion=residuals @ residuals / dof if dof else np.nan
            )
        run.confirm(error_rise=None if dof == 0 else covariance.dispersion / 2)
        if dof:
            least = least_dispersion(jacobian, x)
            covariance = covariance._replace(dispersion=max(covariance.dispersion, least))
    else:
        run.confirm(error_rise=0.5)
        covariance = _of_hessian(run, ~on_bound) if run.result().success else None
    end = run.result()
    if end.success and covariance is None:  # the run judged only a subspace of a sparse Hessian
        end = replace(end, success=False, status="saddle", message=MESSAGES["saddle"])
    ending = end.x, end.fun, end.gradient, end.status, end.message, end.method, end.history
    return Solution(*ending, covariance if end.success else None, None, rows, dof, on_bound)


def _of_hessian(run: Run, free: np.ndarray) -> AnyCovariance | None:
    """H⁻¹ of the `free` parameters; None if a sparse H proves not to be that of a minimum."""
    problem, (x, value, _) = run.problem, run.point
    assert isinstance(problem, FunctionProblem)
    if len(x) > SUBSPACES.dense and (hessian := problem.sparse_matrix(x)) is not None:
        try:
            return SparseCovariance.of(hessian, free)
        except np.linalg.LinAlgError:
            return None
    model = run.local_model(run.point, free=free)
    least = max(_SINGULAR * model.stiffest, model.indistinct_curvature(x, value))
    return Covariance.of(model, model.weak & (model.curvatures <= least))


def of_jacobian(
    jacobian: "np.ndarray | csr_array", free: np.ndarray, least: float = _SINGULAR**2
) -> AnyCovariance:
    """(J'J)⁻¹ of the `free` parameters. A curvature below the share `least` of the top is flat."""
    if not isinstance(jacobian, np.ndarray):
        if len(free) > SUBSPACES.dense:
            return SparseCovariance.of(jacobian.T @ jacobian, free)
        jacobian = jacobian.toarray()
    jacobian = jacobian[:, free]
    lengths = np.linalg.norm(jacobian, axis=0)
    # Rows of zeros give the model all its directions even when there are fewer residuals.
    padded = np.pad(jacobian, [(0, max(len(lengths) - len(jacobian), 0)), (0, 0)])
    model = from_jacobian(padded, np.zeros(len(padded)), np.where(lengths > 0, lengths, 1.0))
    return Covariance.of(model.among(free), model.curvatures <= least * model.stiffest)


def least_dispersion(jacobian: "np.ndarray | csr_array", x: np.ndarray) -> float:
    """That of the model's rounding. Even an exact fit says nothing of an effect below it."""
    return float(np.mean((EPS / 4 * (abs(jacobian) @ np.abs(x))) ** 2))


def rows_with_data(
    problem: SquaresProblem,
    x: np.ndarray,
    start: np.ndarray,
    size: np.ndarray,
    clip: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Which residuals count. A discarded one is zero whatever the parameters are."""
    residuals, jacobian = problem.linearise(x)
    discarded = (residuals == 0) & (abs(jacobian).sum(axis=1) == 0)
    if discarded.any():
        far = _FAR * size * np.random.default_rng(0).standard_normal(len(x))
        far = np.clip(far, -size / 2, size / 2) if problem.runner.has_solver else far
        for other in (start, clip(x + far), clip(x - far)):
            with Silence(), suppress(Exception):
                elsewhere = problem.residuals(other)
                if elsewhere.shape == residuals.shape:
                    discarded &= ~(np.abs(elsewhere) > 0)
    return ~discarded
