"""Tests a minimum along the profiles of the parameters that it leaves loose.

Derivatives cannot tell three cases apart: a parameter that is redundant, one whose term has
vanished, and one far out in a curved valley, where two large terms cancel. In each the slope and
the curvature are lost in rounding. So the parameter is scaled up and down by many decades, with
the others minimised again at each step. Only a redundant one leaves the value level throughout.
"""

import itertools
import time
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlp.curvature.local_model import EPS, TINY, Step, balance, defined, from_hessian
from mlp.optimizers.confirmation import PROBES, is_near, scatter
from mlp.optimizers.silence import Silence
from mlp.optimizers.tolerances import STATIONARY
from mlp.optimizers.verdict import Candidate, Verdict


class Search(NamedTuple):
    # A parameter is loose if changing it by its size costs under this share of the value, or if
    # it has this share in a flat direction. So many are followed, the loosest first.
    loose: float = 1e-4
    flat_share: float = 1e-6
    most_parameters: int = 8
    # The factors of the steps: short at first, to learn how the valley bends.
    factors: tuple[float, ...] = (1.25, 1.6, 2.0, 2.5, 4.0, *[10.0] * 12, *[1e3] * 5)
    # Newton steps at each, halvings of one, and the share of the change at which they stop.
    steps: int = 12
    halvings: int = 8
    precision: float = 1e-2
    # Columns of Hessians for the whole search, which bounds its cost where parameters are many.
    columns: int = 2000
    # A rise is gradual if, after so many bisections, it is within this factor of the least that
    # can be seen. One that starts at a kink is far steeper.
    bisections: int = 6
    gradual: float = 100.0
    # Shares of the parameters over which rounding is measured: for float32, down to float64.
    noise_steps: tuple[float, ...] = (1e-6, 1e-10, 1e-14)
    # Minimising seeks out rounding errors, so a change counts only at so many times their size.
    margin: float = 1e3
    # Ranges of a parameter: one that shows a level profile to be real, and one which, covered on
    # the profile of another, spares it its own.
    level: float = 100.0
    covered: float = 1e10
    # After a level stretch of this factor outwards, a rise may be only a failure to settle.
    wide: float = 4.0
    # A profile ends where a value takes this many times as long as at the point, and over so many
    # seconds: the function's work grows with the parameter, as a loop's or a stiff solver's does.
    slowdown: float = 100.0
    seconds: float = 0.005


SEARCH = Search()


class Place(NamedTuple):
    """A point on a profile."""

    x: np.ndarray
    rise: float  # NaN if the other parameters did not settle
    least: float  # the least change in the value that means anything there


class Side(NamedTuple):
    """A profile in one direction, as far as it does not rise."""

    lower: Place | None
    last: Place
    risen: Place | None
    is_lost: bool = False  # whether the others could not settle even at the first step


class Profiles:
    def __init__(self, candidate: Candidate) -> None:
        self._problem, self._bounds = candidate.problem, candidate.bounds
        self._model, self._size = candidate.model, candidate.size
        self._x, self._value, _ = candidate.point
        self._start = candidate.start.x
        self._hessians = SEARCH.columns // len(self._x)

    def judge(self) -> Verdict | None:
        """What the point is, if a profile shows it to be no minimum."""
        if abs(self._value) < (rounding := self._rounding(self._x)):
            # The fit is exact, unless the descent has been led into rounding errors.
            is_exact = rounding <= SEARCH.margin * self._rounding(self._start)
            return None if is_exact else Verdict("levelled off")
        verdict, is_level, is_lost, is_covered = None, False, False, np.zeros(len(self._x), bool)
        for index, trend in self.loose:
            own = np.arange(len(self._x)) == index
            has_vanished = self._is_level(own)
            if is_covered[index] and not has_vanished:
                continue
            # A vanished term that comes back may be suppressed again, so it is also followed alone.
            for free in [~own, np.zeros_like(own)] if has_vanished else [~own]:
                sides = self._follow(own, free, trend, 1), self._follow(own, free, trend, -1)
                verdict = self._shown(own, free, *sides) or verdict
                if verdict and verdict.lower is not None:
                    return verdict
                low, high = np.sort([np.abs(side.last.x / self._x) for side in sides], axis=0)
                is_covered |= (low < 1 / SEARCH.covered) & (high > SEARCH.covered)
                is_level |= high[index] > SEARCH.level * low[index]
                is_lost |= any(side.is_lost for side in sides)
        for (first, _), (second, _) in itertools.combinations(self.loose, 2):
            # A peak that lies far away comes back only if its position and width shrink together.
            own, free = np.isin(np.arange(len(self._x)), [first, second]), np.zeros_like(is_covered)
            if self._is_level(own):
                sides = self._follow(own, free, self._x, 1), self._follow(own, free, self._x, -1)
                verdict = self._shown(own, free, *sides) or verdict
                if verdict and verdict.lower is not None:
                    return verdict
        is_hidden = is_lost and not is_level and self._hessians > 0 and self._model.weak.any()
        return Verdict("levelled off") if is_hidden else verdict

    def _is_level(self, own: np.ndarray) -> bool:
        return abs(self._rise(self._x * SEARCH.factors[0] ** own)) <= self._least

    @cached_property
    def loose(self) -> list[tuple[int, np.ndarray]]:
        """The loose parameters, each with the change in all that goes with a unit change in it."""
        model, x, size = self._model, self._x, self._size
        curvatures = np.abs(model.curvatures) - model.indistinct_curvature(x, self._value)
        is_flat = curvatures <= model.resolution * model.stiffest
        flat, curved = model.directions[:, is_flat], model.directions[:, ~is_flat]
        shares = model.scale * np.linalg.norm(flat / model.stretch[is_flat], axis=1)
        root = curved / np.sqrt(curvatures[~is_flat])
        rises = size**2 / np.maximum(2 * np.sum(root**2, axis=1), TINY)
        rises[shares > SEARCH.flat_share] = 0
        # A slope that was taken for rounding may be real.
        is_pulled = np.abs(model.newton_step().move) > STATIONARY.near * size
        is_loose = (is_pulled | (rises <= SEARCH.loose * abs(self._value))) & (x * model.scale != 0)
        found = []
        order = np.lexsort((-shares, rises))
        for index in order[is_loose[order]][: SEARCH.most_parameters]:
            basis = root if rises[index] else flat
            trend = basis @ basis[index] / (basis[index] @ basis[index])
            seen = np.array([self._rise(x + side * size[index] * trend) for side in (1, -1)])
            if not (rises[index] and is_near(seen, rises[index]).all()):
                found.append((index, trend))
        return found

    def _follow(self, own: np.ndarray, free: np.ndarray, trend: np.ndarray, power: int) -> Side:
        """The profile of the `own` parameter, outwards (a `power` of 1) or towards zero (-1)."""
        last, lower = Place(self._x, 0.0, self._least), None
        exponents = np.nan_to_num(trend * self._x[own][0] / self._x)
        misses = np.arange(3.0)
        for factor in np.power(SEARCH.factors, power):
            x, level = last.x, lower.rise if lower else 0.0
            if not np.array_equal(self._clip(alone := x * factor**own), alone):
                break
            line, curve = x + (alone - x)[own][0] * trend, x * factor**exponents
            each = np.where(free, [alone, line, curve], alone)
            guesses = each[np.argsort(misses)]  # a poor one may lie where the function is slow
            here = self._settle(free, *guesses)
            for index, _ in self.loose if np.isnan(here.rise) and here.least < np.inf else ():
                # A second flat direction may throw the steps far, so it is held.
                held = self._settle(free & (np.arange(len(x)) != index), *guesses)
                if free[index] and held.rise <= level + SEARCH.gradual * held.least:
                    here = held
                    break
            if np.isnan(here.rise) or here.least > abs(self._value) + self._least:
                return Side(lower, last, None, x is self._x and here.least < np.inf)
            here = here._replace(least=max(here.least, last.least))
            if here.rise > level + here.least:
                return Side(lower, last, here)
            last, lower = here, here if here.rise < level - here.least else lower
            if self._is_slow(here.x):
                break
            misses = np.abs((each - here.x) / np.maximum(np.abs(here.x), TINY)).max(axis=1)
            trend = (here.x - x) / (here.x - x)[own][0]
            exponents = np.nan_to_num(np.log(np.abs(here.x / x)) / np.log(factor))
        return Side(lower, last, None)

    def _shown(
        self, own: np.ndarray, free: np.ndarray, outward: Side, inward: Side
    ) -> Verdict | None:
        """A lower point, or a value that sinks gradually towards infinity or a divisor of zero."""
        if found := [side.lower for side in (outward, inward) if side.lower]:
            return Verdict("saddle", lower=min(found, key=lambda place: place.rise).x)
        if inward.risen and abs(outward.last.x / self._x)[own][0] >= SEARCH.wide:
            outward = outward._replace(risen=None)
        level, (_, near, far, _) = (inward, outward) if outward.risen else (outward, inward)
        if level.risen or not far or level.last.x is self._x:
            return None
        with np.errstate(divide="raise", invalid="raise"):
            at_zero = self._clip(self._x * ~own)
            if level is inward and np.isfinite(self._problem.probe(at_zero, None, plain=True)):
                return None
        # A valley may go on beyond infinity, as that of a exp(-b t) + c does when b changes sign.
        exponents = np.log(np.abs(far.x / self._x)) / np.log((far.x / self._x)[own][0])
        mirrored = np.where(np.round(exponents) % 2 == 1, -far.x, far.x)
        if (beyond := self._settle(free, mirrored)).rise < -beyond.least:
            return Verdict("saddle", lower=beyond.x)
        for _ in range(SEARCH.bisections):
            if not far.rise > SEARCH.gradual * far.least:
                break
            middle = np.copysign(np.sqrt(np.abs(near.x * far.x)), far.x)
            here = self._settle(free, np.where(own, middle, near.x), middle, (near.x + far.x) / 2)
            if here.rise < -here.least:
                return Verdict("saddle", lower=here.x)
            near, far = (here, far) if here.rise <= here.least else (near, here)
        return Verdict("levelled off") if far.rise <= SEARCH.gradual * far.least else None

    def _settle(self, free: np.ndarray, start: np.ndarray, *guesses: np.ndarray) -> Place:
        """The least value in the `free` parameters, from `start` or a better guess at them."""
        x, rise = start, np.inf
        for guess in (start, *guesses) if free.any() else (start,):
            found = self._rise(trial := self._clip(np.where(free, guess, start)))
            if abs(found) <= self._least and not self._is_released(trial, free):
                return Place(trial, found, self._least)
            x, rise = (trial, found) if found < rise else (x, rise)
        if not np.isfinite(rise):
            return Place(x, np.nan, np.nan)
        is_settled = not free.any()
        for _ in range(SEARCH.steps):
            if is_settled or (step := self._newton_step(x, free)) is None:
                break
            is_settled = step.gain <= self._least + SEARCH.precision * abs(rise)
            for share in 0.5 ** np.arange(SEARCH.halvings):
                if (
                    -np.inf
                    < (found := self._rise(trial := self._clip(x + share * step.move)))
                    < rise
                ):
                    x, rise = trial, found
                    break
            else:
                break
        least = self._least + self._rounding(x)
        return Place(x, rise if is_settled or rise <= least else np.nan, least)

    def _is_slow(self, x: np.ndarray) -> bool:
        """A call is repeated, since the first ones may compile."""

        def seconds(x: np.ndarray) -> float:
            start = time.thread_time()
            self._rise(x)
            return time.thread_time() - start

        return all(
            SEARCH.seconds < (taken := seconds(x)) and taken > SEARCH.slowdown * seconds(self._x)
            for _ in range(3)
        )

    def _is_released(self, x: np.ndarray, free: np.ndarray) -> bool:
        """Whether a parameter can leave its bound, as the height of a peak that has moved."""
        if self._bounds and (held := free & (self._model.scale == 0)).any():
            with Silence(), suppress(Exception):
                gradient = self._problem.point(x).gradient
                return bool(np.any(held & self._bounds.free(x, gradient) & (gradient != 0)))
        return False

    def _newton_step(self, x: np.ndarray, free: np.ndarray) -> Step | None:
        if self._hessians:
            self._hessians -= 1
            with Silence(), suppress(Exception):
                _, value, gradient = self._problem.point(x)
                free = free & self._bounds.free(x, gradient) if self._bounds else free
                hessian = defined(self._problem.gauss_newton(x))[np.ix_(free, free)]
                units = balance(hessian, 1 / np.maximum(np.abs(x), self._size)[free])
                return (
                    from_hessian(hessian, gradient[free], units)
                    .among(free)
                    .remaining_step(x, value)
                )
        return None

    @cached_property
    def _least(self) -> float:
        """The least change that means anything: beyond rounding, and what is left to descend."""
        left = -self._rise(self._x + self._model.remaining_step(self._x, self._value).move)
        rounding = STATIONARY.gain * abs(self._value) + self._rounding(self._x)
        return rounding + PROBES.chance * np.fmax(left, 0.0)

    def _rounding(self, x: np.ndarray) -> float:
        """The most that rounding may change the value at `x`."""
        value = self._problem.probe(x, None)

        def rise(move: np.ndarray) -> float:
            return self._problem.probe(x + move, self._bounds) - value

        for share in SEARCH.noise_steps:
            step = share * x * np.cos(np.arange(len(x))) * (self._model.scale > 0)
            if abs(rise(step)) <= SEARCH.precision * abs(value):
                break
        # In t + x, all t are rounded in the same way for every x nearby, which leaves no scatter.
        steady = EPS / share * np.sqrt(np.abs(value * np.nan_to_num(rise(step) + rise(-step))))
        return SEARCH.margin * max(scatter(rise, step), EPS * abs(value)) + PROBES.chance * steady

    def _rise(self, x: np.ndarray) -> float:
        return self._problem.probe(x, self._bounds) - self._value

    def _clip(self, x: np.ndarray) -> np.ndarray:
        return x if self._bounds is None else self._bounds.clip(x)
