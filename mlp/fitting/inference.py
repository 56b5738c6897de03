"""A fit's estimates, their errors, and what follows from them."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

import autograd_core as ag
from autograd_core.typing import ArrayLike, Function
from mlp.fitting.covariance import AnyCovariance, spread
from mlp.fitting.profile import Profile
from mlp.fitting.solving import terms_at
from mlp.fitting.task import Solution, Task, Total
from mlp.optimizers.compiling import numbers
from mlp.optimizers.parameters import list_some, real_array
from mlp.optimizers.problem import HalfSquares
from mlp.optimizers.result import Result

# A normal distribution's standard deviation over its median absolute deviation.
_STD_PER_MAD = 1.482602
# Residuals that still agree to this share, of the largest, come from the same function and data.
_SAME_TERMS = 1e-5
# A fit that gives a parameter to this share of itself is exact, and its profiles are only rounding.
_EXACT = 1e-14


class Estimate(NamedTuple):
    value: float
    stderr: float


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Inference(Result):
    """The estimates of a fit, their errors, and the intervals and criteria that follow."""

    stderr: Any
    singular: bool
    residuals: np.ndarray | None
    dof: int | None

    if TYPE_CHECKING:
        _task: Task
        _found: Solution
        _covariance: AnyCovariance | None
        _errors: np.ndarray

    def __init__(
        self, task: Task, found: Solution, covariance: AnyCovariance | None = None
    ) -> None:
        covariance = covariance or found.covariance
        restore, message = task.layout.restore, found.message
        errors = np.full(len(found.x), np.nan) if covariance is None else covariance.errors()
        if found.on_bound is not None:
            errors[found.on_bound] = np.nan
        if found.on_bound is not None or covariance is not found.covariance or not covariance:
            message += _remarks(task, found, covariance, errors)
        # Its own arrays are copies, which no write to a field can change.
        vars(self).update(
            x=restore(found.x.copy()),
            fun=found.value,
            success=found.status == "converged",
            status=found.status,
            message=message,
            nit=len(found.history.value) - 1,
            method=found.method,
            gradient=restore(found.gradient),
            history=found.history,
            stderr=restore(errors.copy()),
            singular=covariance is not None and covariance.flat is not None,
            residuals=found.terms if task.is_squares else None,
            dof=found.dof,
            _task=task,
            _found=found,
            _covariance=covariance,
            _errors=errors,
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return self._task.layout.labels

    @property
    def params(self) -> dict[str, Estimate]:
        """The value and standard error of each parameter, by its label."""
        estimates = map(Estimate, self._found.x.tolist(), self._errors.tolist())
        return dict(zip(self.labels, estimates, strict=True))

    @property
    def fixed(self) -> tuple[str, ...]:
        return _named(self._task, self._task.fixed)

    @property
    def at_bound(self) -> tuple[str, ...]:
        """The labels of the parameters that ended on a bound."""
        return _named(self._task, self._found.on_bound)

    @cached_property
    def cov(self) -> np.ndarray:
        errors = self._errors
        if self._covariance is None:
            return np.full((len(errors), len(errors)), np.nan)
        cov = self._covariance.matrix()
        if self._found.on_bound is not None:
            unknown = np.flatnonzero(~np.isfinite(errors))
            cov[unknown, :] = cov[:, unknown] = np.nan
            cov[unknown, unknown] = errors[unknown]
        return cov

    @property
    @np.errstate(all="ignore")
    def correlation(self) -> np.ndarray:
        return self.cov / self._errors / self._errors[:, None]

    @property
    def residual_std(self) -> float | None:
        """The noise, as the residuals show it. With a robust loss, outliers do not inflate it."""
        if self.dof is None or self.residuals is None:
            return None
        if self._task.loss:
            sizes = np.abs(self.residuals[self.residuals != 0])
            return _STD_PER_MAD * float(np.median(sizes)) if sizes.size else 0.0
        return (2 * self.fun / self.dof) ** 0.5 if self.dof else np.nan

    @property
    def cost(self) -> float:
        """SciPy's name for `fun`."""
        return self.fun

    @property
    def jac(self) -> np.ndarray:
        """As in SciPy: the Jacobian of the residuals, or the gradient of a likelihood."""
        if not self._task.is_squares:
            return self._found.gradient
        return self._term_slopes(self._checked_task()._replace(loss=None))

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2k - 2 log L. For least squares, an estimated noise counts in k."""
        deviance, count = self._deviance_and_count()
        return deviance + 2 * count

    @property
    def bic(self) -> float:
        """Schwarz's criterion, k log N - 2 log L, where N counts the rows."""
        deviance, count = self._deviance_and_count()
        return deviance + count * float(np.log(self._rows("bic")))

    def _deviance_and_count(self) -> tuple[float, int]:
        if self._task.loss:
            raise ValueError("A robust loss is no likelihood, so it has no aic or bic.")
        if self._found.covariance is None:
            return np.nan, 0
        count, rows = self._found.covariance.rank + len(self.at_bound), self._found.rows or 0
        if not self._task.is_squares:
            return 2 * self.fun, count
        if self._task.knows_noise:
            return 2 * self.fun + rows * float(np.log(2 * np.pi)) + self._log_variances(), count
        with np.errstate(divide="ignore"):
            deviance = rows * float(1 + np.log(4 * np.pi * self.fun / rows))
        return deviance + self._log_variances(), count + 1

    def _log_variances(self) -> float:
        """Σ log σ², for known errors that the residuals were divided by."""
        return 0.0

    def _rows(self, wanted: str) -> int:
        if self._found.rows is None:
            raise ValueError(
                f"{wanted} needs the rows of the likelihood. Let the function return an array with "
                "a term for each row, in place of their sum."
            )
        return self._found.rows

    def interval(self, parameter: Hashable, level: float = 0.95) -> tuple[float, float]:
        """The confidence interval of one parameter, by name or position, from its profile.

        It holds the values that a likelihood ratio test does not reject, with the other parameters
        fitted again at each. It stops at a bound, and is infinite where the data set no limit.

        >>> import mlp
        >>> fit = mlp.maximum_likelihood(lambda rate: rate - 3 * np.log(rate), 1.0)
        >>> np.round(fit.interval(0), 2)
        array([0.75, 7.78])
        """
        index, height = self._index(parameter), self._quantile(level)
        value, error = float(self._found.x[index]), self._errors[index]
        if self._covariance is None or np.isnan(self._covariance.dispersion):
            return np.nan, np.nan
        if error == 0 or self._covariance.dispersion == 0:
            return value, value
        if np.any((self._errors > 0) & (self._errors < _EXACT * np.abs(self._found.x))):
            reach = 0.0 if np.isnan(error) else height * float(error)
            return value - reach, value + reach
        profile, step = self._profile(index)
        return profile.end(-1, height, step), profile.end(1, height, step)

    def _profile(self, index: int) -> tuple[Profile, float]:
        """A parameter's profile, and about how far it goes for one standard error."""
        task, found, error = self._checked_task(), self._found, self._errors[index]
        assert found.covariance
        dispersion = found.covariance.dispersion
        if np.isfinite(error):  # a sandwich stretches the profile as it does the error
            dispersion *= (error / found.covariance.errors()[index]) ** 2
        else:
            unit = (np.arange(len(found.x)) == index) * 1.0
            with np.errstate(all="ignore"):
                curvature = task._replace(fixed=None).problem(found.x).hvp(found.x, unit)[index]
            steepness = abs(found.gradient[index]) / dispersion
            steepness += np.sqrt(np.nan_to_num(abs(curvature)) / dispersion)
            error = 1 / steepness if steepness else abs(found.x[index]) or 1.0
        return Profile(task, found, index, dispersion), error

    def _index(self, parameter: Hashable) -> int:
        positions = self._task.layout.positions(parameter, "interval")
        if len(positions) > 1:
            raise ValueError(
                f"{parameter!r} is several parameters; name one, as {self.labels[positions[0]]!r}"
            )
        return positions[0]

    def _quantile(self, level: float) -> float:
        """The half-width of a central interval, in standard errors."""
        from scipy import special

        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, as 0.95 does; got {level!r}")
        return float(special.stdtrit(self.dof or np.inf, (1 + level) / 2))

    def propagate(self, function: Function) -> tuple[Any, Any]:
        """The value of `function(x)` and its standard error, by the delta method: √(g' cov g).

        The result may be a number, an array such as a curve, or a tree of them.

        >>> import mlp
        >>> fit = mlp.least_squares(lambda side: side - np.array([2.9, 3.1]), 1.0)
        >>> np.round(fit.propagate(lambda side: side**2), 3)
        array([9. , 0.6])
        """
        x, restore = self._found.x, self._task.layout.restore
        values, unravel = ag.tree.ravel(function(restore(x.copy())))
        if self._covariance is None:
            return unravel(values), unravel(np.full(len(values), np.nan))
        with np.errstate(all="ignore"):
            jacobian = numbers(ag.jacobian(lambda x: ag.tree.ravel(function(restore(x)))[0])(x))
            if self._task.fixed is not None:
                jacobian[:, self._task.fixed] = 0
            errors = self._covariance.errors(jacobian)
        if self._found.on_bound is not None:
            errors[jacobian[:, self._found.on_bound].any(axis=1)] = np.nan
        return unravel(values), unravel(errors)

    def band(
        self, function: Function, level: float = 0.95, *, noise: ArrayLike = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """(low, high): a pointwise confidence band for the curve `function(x)`.

        With the standard deviation of new data as `noise`, it is a prediction band.
        """
        value, error = map(np.asarray, self.propagate(function))
        half_width = self._quantile(level) * np.hypot(error, real_array(noise, "noise"))
        return value - half_width, value + half_width

    def sandwich(self) -> Self:
        """The same fit with the covariance A⁻¹ (Σ g g') A⁻¹, from each row's gradient g.

        A is the curvature. These errors hold for many independent rows even if the noise is uneven
        or the likelihood is the wrong one (White, 1982).
        """
        rows = self._rows("sandwich")
        task, found, usual = self._checked_task(), self._found, self._found.covariance
        if usual is None:
            return self
        usual = usual.dense()
        root, gradients = usual.root, self._term_slopes(task)
        problem = task._replace(fixed=None).problem(found.x)
        if task.is_squares:
            gradients = gradients * terms_at(problem, found.x)[:, None]
        scores = gradients @ root.T
        if task.loss:  # Huber's curvature takes the noise to be the same on every row
            products = np.array([problem.hvp(found.x, direction) for direction in root])
            scores = np.linalg.solve(np.nan_to_num(products) @ root.T, scores.T).T
        # The gradients sum to zero, so with no rows to spare they show none of the noise.
        dispersion = 1.0 if rows > usual.rank else np.nan
        root = np.linalg.qr(scores, mode="r") @ root
        covariance = usual._replace(root=root, dispersion=dispersion)
        other = object.__new__(type(self))
        for name, value in vars(self).items():
            if not isinstance(getattr(type(self), name, None), cached_property):
                vars(other)[name] = value
        Inference.__init__(other, task, found, covariance)
        return other

    @np.errstate(all="ignore")
    def _term_slopes(self, task: Task) -> np.ndarray:
        """The Jacobian of the residuals or terms, with zeros for the fixed parameters."""
        x = self._found.x
        varied = np.ones(len(x), bool) if task.fixed is None else ~task.fixed
        f = task.problem(x).function
        assert isinstance(f, HalfSquares | Total)
        return spread(numbers(ag.jacobian(f.terms)(x[varied])), varied)

    def _checked_task(self) -> Task:
        """The task, if its function is still the one that was fitted."""
        task, x, terms = self._task, self._found.x, self._found.terms
        if task.function is None:
            raise RuntimeError(
                "This needs the fitted function, which could not be pickled with the fit. Define "
                "it with def at the top of a module, or ask before pickling."
            )
        with np.errstate(all="ignore"):
            now = terms_at(task._replace(loss=None, fixed=None).problem(x), x)
        assert terms is not None
        allowed = _SAME_TERMS * (np.abs(terms).max() if task.is_squares else 1 + np.abs(terms))
        if now.shape != terms.shape or not np.all(np.abs(now - terms) <= allowed):
            raise RuntimeError("The function or its data have changed since the fit. Fit again.")
        return task

    def __getstate__(self) -> dict[str, object]:
        """A function that pickle cannot name, such as a lambda, is left behind."""
        try:
            pickle.dumps(self._task)
        except (pickle.PicklingError, AttributeError, TypeError):
            loss = self._task.loss and self._task.loss._replace(rho=np.positive)
            return vars(self) | {"_task": self._task._replace(function=None, loss=loss)}  # type: ignore[arg-type]
        return vars(self)

    def __deepcopy__(self, memo: object) -> Self:
        other = object.__new__(type(self))
        vars(other).update(copy.deepcopy(vars(self) | {"_task": None}), _task=self._task)
        return other


def _named(task: Task, mask: np.ndarray | None) -> tuple[str, ...]:
    return () if mask is None else tuple(task.layout.labels[k] for k in np.flatnonzero(mask))


def _remarks(
    task: Task, found: Solution, covariance: AnyCovariance | None, errors: np.ndarray
) -> str:
    if covariance is None:
        return " There are no standard errors away from a minimum."
    remarks = "" if covariance is found.covariance else " The errors are sandwich estimates."
    if at_bound := _named(task, found.on_bound):
        remarks += (
            f" On a bound: {list_some(at_bound)}. Such a parameter has a one-sided interval and no "
            "standard error, and the other errors take it as fixed."
        )
    if undetermined := _named(task, np.isinf(errors)):
        remarks += (
            f" The curvature is singular: the data do not determine {list_some(undetermined)}. "
            "If an input has a large offset, as times have, subtract it."
        )
    elif np.isnan(covariance.dispersion):
        remarks += " No degrees of freedom are left from which to estimate the noise."
    return remarks
