"""From a task to its solution, by the shortest route that can vouch for it."""

import numpy as np

from mlp.fitting import general, regular
from mlp.fitting.covariance import Covariance, spread
from mlp.fitting.task import Solution, Task, Total
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.confirmation import PROBES
from mlp.optimizers.problem import (
    FunctionProblem,
    HalfSquares,
    SquaresProblem,
    on_arrays,
)
from mlp.optimizers.progress import Bar
from mlp.optimizers.result import History
from mlp.optimizers.run import MESSAGES
from mlp.optimizers.tolerances import STATIONARY


def solve(
    task: Task, start: np.ndarray, problem: FunctionProblem | None = None, hands_over: bool = False
) -> Solution:
    """The fit from `start`, which holds the fixed parameters too.

    If it `hands_over`, a fit through a solver that the short route cannot confirm ends as "rough".
    """
    problem, x, bounds = problem or task.problem(start), start, task.bounds
    if (varied := None if task.fixed is None else ~task.fixed) is not None:
        x, bounds = x[varied], bounds and Bounds(bounds.lower[varied], bounds.upper[varied])
    with Bar(None, "fitting") as bar, np.errstate(all="ignore"):  # trial points often overflow
        found = _either_route(task, problem, x, bounds, bar, hands_over)
    if varied is not None:
        found = found._replace(
            x=np.where(varied, spread(found.x, varied), start),
            gradient=spread(found.gradient, varied),
            covariance=found.covariance and found.covariance.among(varied),
            on_bound=None if found.on_bound is None else spread(found.on_bound, varied),
        )
    if (
        task.bounds
        and found.on_bound is not None
        and (held := _on_bound_without_slope(task, start, found))
    ):
        return held
    return _with_robust_errors(task, found) if task.loss and found.status != "rough" else found


@np.errstate(all="ignore")
def _on_bound_without_slope(task: Task, start: np.ndarray, found: Solution) -> Solution | None:
    """The fit on a bound that has a value but no slope, as √x has at 0, if it ends just beside one.

    No method steps onto such a bound, and the derivatives beside it may be all rounding.
    """
    assert task.bounds
    x, (lower, upper) = found.x, task.bounds
    nearest, inward = np.where(
        x - lower < upper - x, [lower, np.ones(len(x))], [upper, -np.ones(len(x))]
    )
    size = np.maximum(np.abs(x), np.abs(start) + (start == 0))
    fixed = np.zeros(len(x), bool) if task.fixed is None else task.fixed
    beside = (np.abs(x - nearest) <= STATIONARY.close * size) & (x != nearest) & ~fixed
    if not beside.any() or found.status not in ("converged", "stalled", "levelled off"):
        return None
    whole, edge = task._replace(fixed=None, compile=False).problem(x), np.where(beside, nearest, x)
    if not np.isfinite(value := whole.probe(edge, None)):
        return None
    beside &= ~np.isfinite(whole.point(edge).gradient)
    # Rounding may lower one value beside the bound, but only a real minimum lowers all around it.
    around = np.outer(np.linspace(0.5, 1.5, 8), x - edge)
    if all(whole.probe(edge + move, task.bounds) < value for move in around):
        return None
    moves = np.outer([STATIONARY.close, STATIONARY.near], beside * inward * size)
    if not all(whole.probe(edge + move, task.bounds) > value for move in moves):
        return None
    if (fixed | beside).all():  # nothing is left to fit
        covariance = found.covariance and found.covariance.dense()._replace(
            root=np.empty((0, len(x))), flat=None
        )
        held = found._replace(x=edge, value=value, covariance=covariance, on_bound=beside)
        return _with_robust_errors(task, held) if task.loss else held
    held = solve(task._replace(fixed=fixed | beside), edge)
    return held._replace(on_bound=beside if held.on_bound is None else beside | held.on_bound)


def _either_route(
    task: Task,
    problem: FunctionProblem,
    x: np.ndarray,
    bounds: Bounds | None,
    bar: Bar,
    hands_over: bool,
) -> Solution:
    end = regular.descend(problem, x, bounds, task.knows_noise, task.max_iter, bar)
    if end and (found := _regular(task, problem, x, bounds, end)):
        return found
    if hands_over and problem.runner.has_solver and end and end.history.shape[1] <= task.max_iter:
        (x, value, gradient, *_), history = end.point, History(end.history[0], end.history[1], None)
        return Solution(x, value, gradient, "rough", "", "lm", history, None, terms_at(problem, x))
    found = general.solve(task, problem, x, bounds, bar, end)
    if found.status in ("stalled", "saddle", "unconfirmed"):
        # The short route's check has the last word too, so that the start does not decide.
        steps = task.max_iter + 1 - len(found.history.value)
        end = regular.descend(problem, found.x, bounds, task.knows_noise, max(steps, 0), bar)
        if end and (again := _regular(task, problem, x, bounds, end)):
            before, (values, norms, _) = found.history, end.history[:, 1:]
            both = np.append(before.value, values), np.append(before.gradient_norm, norms)
            return again._replace(history=History(*both, None))
    terms = terms_at(problem, found.x)
    rows = found.rows if task.is_squares else _likelihood_rows(problem, terms, x)
    return found._replace(terms=terms, rows=rows)


def _regular(
    task: Task,
    problem: FunctionProblem,
    start: np.ndarray,
    bounds: Bounds | None,
    end: regular.End,
) -> Solution | None:
    """The solution, if it is confirmed and the plain function has the value that was minimised."""
    point, finding, history = end.point, end.finding, History(end.history[0], end.history[1], None)
    if end.was_interrupted:
        stop = point.x, point.value, point.gradient, "interrupted", MESSAGES["interrupted"], "lm"
        return Solution(*stop, history)
    if not (finding and finding.is_confirmed):
        return None
    x = finding.x
    terms = terms_at(problem, x)
    value = float(terms.dot(terms) / 2 if task.is_squares else terms.sum())
    if not abs(value - point.value) <= PROBES.agreement * point.dispersion / 2:
        return None
    rows: int | None
    dof, dispersion = None, 1.0
    if isinstance(problem, SquaresProblem):
        if (rows := int(np.count_nonzero(terms))) < len(terms):
            clip = bounds.clip if bounds else np.positive
            size = np.maximum(np.abs(x), np.abs(start))
            rows = int(general.rows_with_data(problem, x, start, size, clip).sum())
        if not task.knows_noise:
            if (dof := rows - len(x)) <= 0:
                return None
            dispersion = 2 * value / dof
    else:
        rows = _likelihood_rows(problem, terms, start)
    # The last Newton step has removed the gradient but for its second order.
    gradient = point.gradient + point.curvature.dot(x - point.x)
    ending = x, value, gradient, "converged", MESSAGES["converged"], "lm", history
    return Solution(*ending, Covariance(finding.root, dispersion), terms, rows, dof)


def terms_at(problem: FunctionProblem, x: np.ndarray) -> np.ndarray:
    """The residuals or the likelihood's terms, from the plain function."""
    f = problem.function
    assert isinstance(f, HalfSquares | Total)
    return np.asarray(on_arrays(f.terms, x), float)


def _likelihood_rows(problem: FunctionProblem, terms: np.ndarray, start: np.ndarray) -> int | None:
    """A row of weight zero does not count, but one that the fit predicts with certainty does."""
    if terms.size > 1 and not terms.all():
        at_start = terms_at(problem, start)
        terms = (terms != 0) | (at_start != 0) if at_start.shape == terms.shape else terms
    return int(np.count_nonzero(terms)) if terms.size > 1 else None


@np.errstate(all="ignore")
def _with_robust_errors(task: Task, found: Solution) -> Solution:
    """Huber's covariance in place of that of the shrunken residuals, and the residuals in full."""
    problem = task._replace(loss=None).problem(found.x)
    assert task.loss and isinstance(problem, SquaresProblem)
    varied = np.ones(len(found.x), bool) if task.fixed is None else ~task.fixed
    residuals, jacobian = problem.linearise(found.x[varied])
    if not found.covariance:
        return found._replace(terms=residuals)
    free = np.ones(varied.sum(), bool) if found.on_bound is None else ~found.on_bound[varied]
    covariance = general.of_jacobian(jacobian, free).among(varied)
    holds_data = (residuals != 0) | (abs(jacobian).sum(axis=1) != 0)
    dispersion, curvature = task.loss.dispersion(residuals[holds_data], covariance.rank)
    dispersion = max(dispersion, curvature * general.least_dispersion(jacobian, found.x[varied]))
    covariance = covariance.divided_by(curvature)._replace(dispersion=dispersion)
    return found._replace(covariance=covariance, terms=residuals)
