"""Fitting any NumPy model, with standard errors from its exact derivatives."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mlp.curvature.local_model import LocalModel, from_jacobian
from mlp.optimizers.marquardt import marquardt_on_residuals
from mlp.optimizers.methods import FINISH, Stage, automatic_stages, check_count, follow_stages
from mlp.optimizers.parameters import Layout, flatten, list_some
from mlp.optimizers.problem import (
    HalfSquares,
    LikelihoodProblem,
    Problem,
    Scalar,
    SquaresProblem,
    flat_function,
)
from mlp.optimizers.progress import progress_bar
from mlp.optimizers.result import Result
from mlp.optimizers.run import Run

# Below these ratios of least to greatest curvature, in balanced units, fewer than about three
# digits of an inverse would be right. A Jacobian holds the curvature's square root.
_SINGULAR_HESSIAN = 1e-13
_SINGULAR_GAUSS_NEWTON = _SINGULAR_HESSIAN**2
# A parameter with a larger share than this in a flat direction is not determined by the data.
_UNDETERMINED_SHARE = 1e-6


@dataclass(frozen=True, repr=False)
class Fit(Result):
    """A `Result` with the uncertainty of its parameters.

    `stderr` has the form of `x`; `cov` and `labels` follow the flattened parameters. If the data
    leave some parameters undetermined, `singular` is True, their errors are infinite and their
    covariances NaN. If the fit did not converge, all are NaN.

    `residuals`, `dof` (rows less determined parameters) and `residual_std` are None for a
    maximum-likelihood fit.
    """

    stderr: Any
    singular: bool
    cov: np.ndarray = field(repr=False)
    labels: tuple[str, ...] = field(repr=False)
    residuals: np.ndarray | None = field(default=None, repr=False)
    dof: int | None = field(default=None, repr=False)
    residual_std: float | None = field(default=None, repr=False)

    def summary(self) -> str:
        """A table of the estimates, their standard errors and 95% intervals."""
        from scipy import special

        quantile = special.stdtrit(self.dof or np.inf, 0.975)
        width = max(len(label) for label in (*self.labels, "parameter"))
        titles = "".join(f"{title:>14}" for title in ("estimate", "std. error", "2.5%", "97.5%"))
        lines = [f"{'parameter':<{width}}{titles}"]
        errors = np.sqrt(np.diagonal(self.cov))
        for label, x, error in zip(self.labels, flatten(self.x)[0], errors, strict=True):
            low, high = x - quantile * error, x + quantile * error
            lines.append(f"{label:<{width}} {x:13.7g} {error:13.4g} {low:13.6g} {high:13.6g}")
        if self.residuals is None:
            lines.append(f"Negative log likelihood: {self.fun:.7g}")
        else:
            lines.append(f"Residual sum of squares: {2 * self.fun:.7g}")
            if self.dof is not None:
                spread = f"{self.residual_std:.4g} on {self.dof} degrees of freedom"
                lines.append(f"Residual standard deviation: {spread}")
        return "\n".join([*lines, self.message])


def least_squares(
    residuals: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    absolute_sigma: bool = False,
    max_iter: int = 2000,
    compile: bool | None = None,
) -> Fit:
    """Minimise ½ Σ residuals(x, *args)², and estimate the covariance s² (J'J)⁻¹.

    J is the residuals' exact Jacobian, and s² = Σ r² / (N - P) estimates the noise. If the
    residuals are already divided by known errors, `absolute_sigma=True` takes s = 1.
    `x0` is a number, an array, or a dict of them.

    >>> t, y = np.array([0.0, 1, 2, 3]), np.array([2.1, 1.0, 0.55, 0.24])
    >>> fit = least_squares(lambda p: p[0] * np.exp(-p[1] * t) - y, [1, 1])
    >>> fit.x.round(2), fit.stderr.round(2)
    (array([2.09, 0.71]), array([0.04, 0.03]))
    """
    x, layout = flatten(x0)
    # SciPy's least_squares, unlike its minimize, unpacks a list of arguments.
    flat = flat_function(residuals, layout, tuple(args) if isinstance(args, list) else args)
    problem = SquaresProblem(HalfSquares(flat), x, compile)

    def attempt(relative: bool) -> Fit:
        lm = Stage("lm", partial(marquardt_on_residuals, relative=relative), most=max_iter // 2)
        run = _solve(problem, x, layout, [lm, *FINISH], max_iter)
        errors, jacobian = problem.linearise(flatten(run.result().x)[0])
        lengths = np.linalg.norm(jacobian, axis=0)
        # Rows of zeros give the model all P directions even when there are fewer residuals.
        missing = max(len(x) - len(errors), 0)
        model = from_jacobian(
            np.pad(jacobian, [(0, missing), (0, 0)]),
            np.pad(errors, (0, missing)),
            np.where(lengths > 0, lengths, 1.0),
        )
        # A still weaker curvature counts where the function's values have shown it to be real.
        confirmed = run.model.stretch.max() ** -2 if run.result().success else 1.0
        flat = model.curvatures <= min(_SINGULAR_GAUSS_NEWTON, confirmed / 100) * model.stiffest
        if absolute_sigma:
            run.confirm(error_rise=0.5)
            return _with_errors(run.result(), layout, model, flat, 1.0, residuals=errors)
        dof = _count_rows(run, problem, errors, jacobian) - int(np.sum(~flat))
        variance = errors @ errors / dof if dof else np.nan
        run.confirm(error_rise=variance / 2 if dof else None)
        noise = {"residuals": errors, "dof": dof, "residual_std": variance**0.5}
        return _with_errors(run.result(), layout, model, flat, variance, **noise)

    with np.errstate(all="ignore"):
        return _better_of(lambda: attempt(relative=False), lambda: attempt(relative=True))


def maximum_likelihood(
    nll: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    max_iter: int = 2000,
    compile: bool | None = None,
) -> Fit:
    """Minimise a negative log likelihood `nll(x, *args)`, and estimate the covariance H⁻¹.

    H is the exact Hessian at the minimum: the observed information. `nll` must be the sum over
    the data, not their mean. `x0` is a number, an array, or a dict of them.

    >>> counts = np.array([3, 5, 4, 4])
    >>> fit = maximum_likelihood(lambda rate: np.sum(rate - counts * np.log(rate)), 1.0)
    >>> round(float(fit.x), 6), round(float(fit.stderr), 6)
    (4.0, 1.0)
    """
    x, layout = flatten(x0)
    problem = LikelihoodProblem(Scalar(flat_function(nll, layout, args)), x, compile)

    def attempt(stages: Sequence[Stage]) -> Fit:
        run = _solve(problem, x, layout, stages, max_iter)
        run.confirm(error_rise=0.5, most_noise=0.5)
        model = run.local_model(run.point)
        flat = model.curvatures <= _SINGULAR_HESSIAN * model.stiffest
        return _with_errors(run.result(), layout, model, flat, 1.0)

    with np.errstate(all="ignore"):
        usual = automatic_stages("lbfgs", len(x))
        return _better_of(lambda: attempt(usual), lambda: attempt(FINISH[1:]))


def _solve(
    problem: Problem, x: np.ndarray, layout: Layout, stages: Sequence[Stage], max_iter: int
) -> Run:
    check_count("max_iter", max_iter, least=0)
    with progress_bar(max_iter, "fitting") as bar:
        run = Run(problem, x, layout, bar, max_iter=max_iter)
        follow_stages(run, stages)
    run.refine()
    return run


def _count_rows(run: Run, problem: SquaresProblem, errors: np.ndarray, jacobian: np.ndarray) -> int:
    """The residuals that hold data. A discarded one is zero whatever the parameters are."""
    discarded = (errors == 0) & ~jacobian.any(axis=1)
    far = 10 * run.size * np.random.default_rng(0).standard_normal(len(run.size))
    for x in (run.first.x, run.point.x + far, run.point.x - far) if discarded.any() else ():
        with suppress(ArithmeticError, ValueError, AssertionError):  # outside the domain
            elsewhere = problem.residuals(x)
            if elsewhere.shape == errors.shape:
                discarded &= ~(np.abs(elsewhere) > 0)
    return len(errors) - int(discarded.sum())


def _better_of(first: Callable[[], Fit], second: Callable[[], Fit]) -> Fit:
    """The first fit, unless it went astray and another route from the same start does better."""
    fit = first()
    if (fit.success and not fit.singular) or fit.status == "interrupted":
        return fit
    other = second()
    wins_a_tie = other.success and fit.status in ("max_iter", "stalled")
    margin = 1e-9 * abs(fit.fun) * (1 if wins_a_tie else -1)
    return other if other.fun < fit.fun + margin else fit


def _with_errors(
    result: Result,
    layout: Layout,
    model: LocalModel,
    flat: np.ndarray,
    variance: float,
    **extras: Any,
) -> Fit:
    """`result` with the covariance variance / curvature, from the directions that are not flat."""
    kept = model.directions[:, ~flat]
    cov = variance * (kept / model.curvatures[~flat]) @ kept.T
    shares = np.linalg.norm(model.scale[:, None] * model.directions[:, flat], axis=1)
    undetermined = np.flatnonzero(shares > _UNDETERMINED_SHARE)
    labels, message = layout.labels, result.message
    if not result.success:
        cov[:] = np.nan
        message += " There are no standard errors away from a minimum."
    elif len(undetermined):
        cov[undetermined, :] = cov[:, undetermined] = np.nan
        cov[undetermined, undetermined] = np.inf
        names = list_some([labels[index] for index in undetermined])
        message += f" The curvature is singular: the data do not determine {names}."
        message += " If an input has a large offset, as times have, subtract it."
    elif np.isnan(variance):
        message += " No degrees of freedom are left from which to estimate the noise."
    return Fit(
        **{**vars(result), "message": message},
        stderr=layout.restore(np.sqrt(np.diagonal(cov))),
        singular=bool(flat.any()),
        cov=cov,
        labels=labels,
        **extras,
    )
