"""A fit through a differential equation or an integral, whose solver errs by about its tolerance.

That error shifts the minimum, and its roughness can hide one. Where it may matter, the fit goes on
with a finer solver, which also measures the shift.
"""

from typing import NamedTuple

import numpy as np

from autograd_core.typing import Array
from mlp.fitting.solving import solve, terms_at
from mlp.fitting.task import Solution, Task
from mlp.optimizers.compiling import Recorded
from mlp.optimizers.problem import OfVector
from mlp.optimizers.silence import Ties

# Shares of the user's tolerances: one that shows the error, and one that leaves next to none.
_SHOWING, _FINE = 0.1, 1e-4
# Shifts in standard errors: one that needs no second fit, and the most with which the user's own
# model still agrees with the result.
_HARMLESS, _MOST = 0.05, 0.5
# The same two where there is no noise to go by: as a change in a likelihood, and as a share of
# the parameter.
_HARMLESS_CHANGE, _MOST_SHARE = 1e-4, 1e-5
# Residuals below this share of the solver's error come from data that the same solver made.
_SAME_SOLVER = 1e-3
# From this rtol up, roughness is the likely reason why the short route cannot confirm a minimum.
_LOOSE = 1e-7


class _Tightened(NamedTuple):
    function: OfVector
    share: float

    def __call__(self, x: Array) -> Array:
        from autograd_core.scipy.integrate import tightened  # slow to import

        with tightened(self.share):
            return self.function(x)


def solve_finely(task: Task, start: np.ndarray) -> tuple[Task, Solution]:
    """The fit from `start`, and the task that it solves, whose solvers may be finer."""
    with Ties() as ties:
        task, found = _solve_and_measure(task, start, hands_over=True)
    if found.status != "converged":
        ties.explain()
    return task, found


def _solve_and_measure(task: Task, start: np.ndarray, hands_over: bool) -> tuple[Task, Solution]:
    """The general route takes a thousand solves on a rough function. So the short route first
    `hands_over` to the finer solver, and only if that settles nothing is the long way taken.
    """
    problem = task.problem(start)
    found = solve(task, start, problem, hands_over)
    if not problem.runner.has_solver or found.status in ("interrupted", "max_iter"):
        return task, found
    from autograd_core.scipy.integrate import tightened

    def solved_with(share: float, function: OfVector) -> tuple[np.ndarray, list[float]]:
        whole = task._replace(function=function, fixed=None, loss=None)
        with tightened(share) as rtols, np.errstate(all="ignore"):
            return terms_at(whole.problem(found.x), found.x), rtols

    function, recorded = task.function, Recorded(task.function)
    terms, rtols = solved_with(_SHOWING, function)
    # A solver within the user's own `jit` keeps its tolerances, except on Tensors.
    if len(solved_with(1.0, recorded)[1]) > len(rtols):
        terms, rtols = solved_with(_SHOWING, function := recorded)
    is_measured, is_rough = rtols and np.isfinite(terms).all(), found.status == "rough"
    if is_rough and not (is_measured and max(rtols) >= _LOOSE and _has_noise(found, terms)):
        return _solve_and_measure(task, start, False)
    if not is_measured or _is_harmless(task, found, terms):
        return task, found
    fine_task = task._replace(function=_Tightened(function, _FINE), compile=False)
    fine = solve(fine_task, found.x)
    moves = np.abs(fine.x - found.x)
    has_moved = moves > _MOST_SHARE * np.abs(fine.x)
    if fine.status != "converged" or not fine.covariance:  # perhaps through rounding
        if is_rough:
            is_final = fine.status == "interrupted"
            return (fine_task, fine) if is_final else _solve_and_measure(task, start, False)
        return (fine_task, fine) if has_moved.any() else (task, found)
    with np.errstate(all="ignore"):
        shift = np.max(moves / fine.covariance.errors(), where=has_moved, initial=0.0)
        advised = 10 ** np.floor(np.log10(max(rtols) * np.clip(_HARMLESS / shift, _FINE, _SHOWING)))
    if shift <= _MOST:
        note = f" It took a finer solver than that of rtol={max(rtols):g} to confirm it."
        return fine_task, fine._replace(message=fine.message + note)
    if is_rough and task._replace(fixed=None).problem(fine.x).probe(fine.x, None) < found.value:
        return _solve_and_measure(task, start, False)  # the descent had only stopped early
    message = (
        f"At rtol={max(rtols):g} the solver's error moves the minimum by {shift:.2g} standard "
        f"errors. Lower rtol to {advised:g}, and atol in proportion (for quad, epsrel and epsabs)."
    )
    return fine_task, fine._replace(status="unconfirmed", message=message, covariance=None)


def _has_noise(found: Solution, finer: np.ndarray) -> bool:
    """Whether the terms exceed the solver's error, unlike those of data that it made itself."""
    assert found.terms is not None
    return bool(np.linalg.norm(found.terms) > np.linalg.norm(finer - found.terms))


def _is_harmless(task: Task, found: Solution, finer: np.ndarray) -> bool:
    """Whether the fit stands, though a finer solver gives these terms."""
    if found.status != "converged" or not found.covariance or found.terms is None:
        return False
    if not task.is_squares:
        return bool(np.abs(finer - found.terms).sum() <= _HARMLESS_CHANGE)
    # Only its part along the Jacobian's columns shifts the minimum, so this is a bound.
    error = np.linalg.norm(finer - found.terms)
    is_exact = np.linalg.norm(found.terms) <= _SAME_SOLVER * error
    return bool(is_exact or error <= _HARMLESS * np.sqrt(found.covariance.dispersion))
