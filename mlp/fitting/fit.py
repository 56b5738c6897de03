"""What a fit returns: its `Inference`, shown as tables and pictures."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from autograd_core.typing import ArrayLike, Function
from mlp.fitting import table
from mlp.fitting.inference import Inference
from mlp.optimizers.parameters import real_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mlp.plots.estimates import Data

# A table shows so many parameters, and a picture so many profiles.
_MOST_ROWS, _MOST_PROFILES = 100, 7


class Fit(Inference):
    """A `Result` with the uncertainty of its parameters.

    `stderr` has the form of `x`; `cov` and `labels` follow the flattened parameters. An error is 0
    for a fixed parameter, infinite for one that the data do not determine (`singular`), and NaN for
    one that ends on a bound (`at_bound`). If the fit did not converge, all are NaN.

    `residuals`, `dof` (rows less determined parameters) and `residual_std` are None for a
    maximum-likelihood fit.
    """

    def plot(
        self,
        curve: Function | None = None,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        ax: Axes | None = None,
        level: float = 0.95,
    ) -> Axes:
        """The data `x` and `y` with `curve(parameters, x)`, its bands, and the residuals below.

        Without them, it draws the residuals of least squares, or the profiles of a likelihood.
        """
        from mlp.plots import estimates

        if curve is None and x is None and y is None:
            if self.residuals is None:
                return self.plot_profiles(ax=ax, level=level)
            noise = 1.0 if self.residual_std is None else self.residual_std
            return estimates.residuals(self.residuals, self._quantile(level) * noise, level, ax)
        if curve is None or x is None or y is None:
            raise TypeError("plot needs all of curve(parameters, x), x and y, or none of them")
        data = estimates.Data(x, real_array(y, "y"), None, "x", "y")
        noise = self.residual_std or 0.0
        if self.residuals is None or not estimates.are_unweighted(
            self.residuals, curve(self.x, x), data
        ):
            noise = 0.0
        return self._plot_curve(curve, data, noise, level, ax)

    def _plot_curve(
        self, curve: Function, data: Data, noise: float, level: float, ax: Axes | None
    ) -> Axes:
        from mlp.plots import estimates

        def at(x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
            return self.propagate(lambda parameters: curve(parameters, x))

        return estimates.curve(data, at, noise, self._quantile(level), level, ax)

    def plot_profiles(
        self, *parameters: Hashable, ax: Axes | None = None, level: float = 0.95
    ) -> Axes:
        """The profiles of these parameters, or of the first few, against the errors' parabola."""
        from mlp.plots import estimates

        usable = np.flatnonzero((self._errors > 0) & (self._errors < np.inf)).tolist()
        chosen = [k for k in map(self._index, parameters) if k in usable] or usable[:_MOST_PROFILES]
        if not chosen:
            raise ValueError(f"No parameter has a standard error to draw. {self.message}")
        quantile, bounds, curves = self._quantile(level), self._task.bounds, {}
        for index in chosen:
            (profile, error), centre = self._profile(index), self._found.x[index]
            at = centre + error * estimates.profile_steps(quantile)
            at = at if bounds is None else np.clip(at, bounds.lower[index], bounds.upper[index])
            heights = {
                each: profile.height(each) for each in sorted(at, key=lambda a: abs(a - centre))
            }
            curves[self.labels[index]] = (at - centre) / error, np.array([heights[a] for a in at])
        return estimates.profiles(curves, quantile, level, ax)

    def summary(self) -> str:
        """A table of the estimates, their standard errors and 95% intervals."""
        return table.as_text(*self._table)

    def _repr_html_(self) -> str:
        is_small = len(self.labels) <= table.MOST_CORRELATED
        return table.as_html(*self._table, self.correlation if is_small else None)

    @cached_property
    def _table(self) -> tuple[list[table.Row], list[str]]:
        x, errors, bounds = self._found.x, self._errors, self._task.bounds
        ends = x + np.outer([-1, 1], self._quantile(0.95) * errors)
        ends = ends if bounds is None else bounds.clip(ends)
        notes = dict.fromkeys(self.at_bound, "at bound") | dict.fromkeys(self.fixed, "fixed")
        rows = []
        for k, label in enumerate(self.labels[:_MOST_ROWS]):
            if notes.get(label) == "at bound" and len(self.at_bound) <= _MOST_PROFILES:
                with suppress(RuntimeError):
                    ends[:, k] = self.interval(label)
            rows.append(
                table.Row(label, x[k], errors[k], ends[0, k], ends[1, k], notes.get(label, ""))
            )
        remarks = [f"and {len(x) - len(rows)} more parameters"] * (len(x) > len(rows))
        if not self._task.is_squares:
            remarks.append(f"Negative log likelihood: {self.fun:.7g}")
        elif self._task.loss:
            remarks.append(f"Robust loss: {self.fun:.7g}")
        else:
            remarks.append(f"Residual sum of squares: {2 * self.fun:.7g}")
        if self.dof is not None:
            noise = f"{self.residual_std:.4g} on {self.dof} degrees of freedom"
            remarks.append(f"Residual standard deviation: {noise}")
        if self.success and not self._task.loss:
            remarks.append(
                f"AIC: {self.aic:.6g}" + (f", BIC: {self.bic:.6g}" if self._found.rows else "")
            )
        return rows, [*remarks, self.message]
