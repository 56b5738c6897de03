"""The least value that the function can have with one parameter held, and intervals from that."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mlp.fitting.solving import solve
from mlp.fitting.task import Solution, Task
from mlp.optimizers.problem import NotFiniteError


class Search(NamedTuple):
    """Distances are multiples of the half-width that the standard error suggests."""

    # The search steps out through these. A profile that is still low after them has no limit.
    distances: tuple[float, ...] = (1, 1.5, 2.5, 5, 10, 30, 100, 1e3, 1e4)
    # The end is found to this share of the last step.
    precision: float = 1e-6
    # The height of a point outside the function's domain, and the most that any counts for.
    highest: float = 100.0
    # A profile that falls by this share of the rise over a standard error has found a better fit.
    lower: float = 1e-2


SEARCH = Search()


class Profile:
    """The profile of parameter `index`. It rises by `dispersion` / 2 over one standard error."""

    def __init__(self, task: Task, found: Solution, index: int, dispersion: float) -> None:
        fixed = np.arange(len(found.x)) == index
        self._task = task._replace(fixed=fixed if task.fixed is None else fixed | task.fixed)
        self._found, self._index, self._dispersion = found, index, dispersion
        self._known = {found.x[index]: (0.0, found.x)}  # the height and the parameters at each
        assert found.covariance
        column = found.covariance.column(index)
        self._trend = column / column[index] if column[index] else np.zeros(len(found.x))

    def height(self, at: float) -> float:
        """The root of the likelihood ratio statistic: the standard errors that `at` is worth."""
        if at not in self._known:
            value, x = self._least(at)
            squared = 2 * (value - self._found.value) / self._dispersion
            if squared < -SEARCH.lower:
                raise RuntimeError(
                    f"The profile has found a better fit, of value {value:.7g}, so this minimum is "
                    f"only local. Fit again from {self._task.layout.restore(x)}."
                )
            self._known[at] = min(max(squared, 0.0) ** 0.5, SEARCH.highest), x
        return self._known[at][0]

    def _least(self, at: float) -> tuple[float, np.ndarray]:
        task, index, centre = self._task, self._index, self._found.x[self._index]
        inner = [each for each in self._known if (each - at) * (each - centre) <= 0]
        nearest = self._known[min(inner, key=lambda each: abs(each - at))][1]
        starts = []
        for x in (nearest + self._trend * (at - nearest[index]), nearest.copy()):
            x = x if task.bounds is None else task.bounds.clip(x)
            x[index] = at
            with np.errstate(all="ignore"):
                value = task._replace(fixed=None).problem(x).probe(x, None)
            starts += [(value, x)] if np.isfinite(value) else []
        assert task.fixed is not None
        for value, x in sorted(starts, key=lambda start: start[0]):
            if task.fixed.all():
                return value, x
            with suppress(NotFiniteError):
                found = solve(task, x)
                if found.status == "interrupted":
                    raise KeyboardInterrupt
                return found.value, found.x
        return np.inf, nearest

    def end(self, side: int, height: float, error: float) -> float:
        """Where the profile reaches `height` on one side, or the bound if it comes first."""
        from scipy.optimize import brentq

        bounds, inside = self._task.bounds, self._found.x[self._index]
        limit = side * np.inf if bounds is None else bounds[side > 0][self._index]
        for distance in SEARCH.distances:
            if inside == limit:
                break
            at = self._found.x[self._index] + side * distance * height * error
            at = limit if side * at > side * limit else at
            if self.height(at) >= height:
                tolerance = SEARCH.precision * abs(at - inside)
                return brentq(lambda at: self.height(at) - height, inside, at, xtol=tolerance)
            inside = at
        return float(limit)
