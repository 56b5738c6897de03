"""Slopes by central differences, with an estimate of their error.

No single step suits every function: log at 1e-12 needs one far below |x|, log at 1e12 one far
above 1, and sin at 22,616 one far below 1. So a ladder of steps is tried, and a step is
trusted only where its neighbours give the same slope and the two sides of x agree.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# A function along a line: offset -> (values, how much rounding each may hold).
Line = Callable[[float], tuple[np.ndarray, np.ndarray]]

# Steps fall by e, not by 2: a periodic function looks smooth when sampled at h, h/2, h/4, ...
_RUNGS = np.arange(3.0, -34.0, -1.0)
_TRUSTED_SCATTER = 1e-5
_SAFETY = 8.0
# How far a correct rule may lie from the slope, for the rounding in its own formula.
_RULE_TOLERANCE = 1e-7


def _exact(steps: np.ndarray, magnitude: float) -> np.ndarray:
    """The nearest steps that can be added to a number of this magnitude without rounding."""
    return (magnitude + steps) - magnitude


def at_a_glance(
    line: Line, magnitude: float, claimed: np.ndarray, noise: np.ndarray
) -> np.ndarray | None:
    """Which claims one typical step confirms, or None if the ladder could tell more.

    `noise` is the rounding in the values at offset 0. No step can see a slope far below it.
    """
    scale = max(magnitude, 1.0)
    step = float(_exact(np.array(4e-6 * scale), magnitude))
    (above, noise_above), (below, noise_below) = line(step), line(-step)
    rounding = (noise_above + noise_below) / step
    size = np.abs(claimed)
    close = np.abs(claimed - (above - below) / (2 * step)) <= _RULE_TOLERANCE * size + rounding
    resolved = (claimed == 0) | (rounding < 1e-5 * size)
    settled = close & np.isfinite(claimed) & (resolved | (size * scale < noise))
    return resolved if settled.all() else None


class Slopes(NamedTuple):
    """Estimates of each value's slope, with one row for each step."""

    steps: np.ndarray
    estimate: np.ndarray
    error: np.ndarray
    trusted: np.ndarray

    def _column(self, column: int) -> list[np.ndarray]:
        return [part[:, column] for part in (self.estimate, self.error, self.trusted)]

    def sharpest(self, column: int) -> tuple[float, float, float] | None:
        """The trusted (step, slope, error) with the smallest error."""
        estimate, error, trusted = self._column(column)
        if not trusted.any():
            return None
        best = np.argmin(np.where(trusted, error, np.inf))
        return self.steps[best], estimate[best], error[best]

    def confirms(self, column: int, slope: float, slack: float, resolution: float) -> bool:
        """Whether a step whose error is below `resolution` finds this slope."""
        estimate, error, trusted = self._column(column)
        return bool(
            np.any(trusted & (error < resolution) & (abs(estimate - slope) <= error + slack))
        )

    def refutation(
        self, column: int, claimed: float, slack_at_zero: float
    ) -> tuple[float, float] | None:
        """The sharpest (slope, error) that rules out the claim, if the steps leave no doubt.

        Where the slope is zero, a correct rule may still give its rounding: `slack_at_zero`.
        """
        estimate, error, trusted = self._column(column)
        slack = np.where(np.abs(estimate) <= error, slack_at_zero, 0.0)
        allowed = error + slack + _RULE_TOLERANCE * np.abs(estimate)
        supports = np.abs(claimed - estimate) <= allowed
        # Steps can contradict each other: round(x) has slope 1 at long steps and 0 at short.
        apart = np.abs(estimate[:, None] - estimate) > error[:, None] + error
        against = np.flatnonzero(trusted & ~supports & ~(apart & supports).any(axis=1))
        if not against.size:
            return None
        best = against[np.argmin(error[against])]
        return float(estimate[best]), float(error[best])

    def conclusive(self) -> np.ndarray:
        """For each value, whether some step pins its slope down: there is no kink or noise."""
        sharp = (self.error <= 1e-3 * np.abs(self.estimate)) | (self.estimate == 0)
        return (self.trusted & sharp).any(axis=0)


def _ladder(magnitude: float) -> np.ndarray:
    """Falling steps at the scale of x and at the scale of 1."""
    offset = np.round(np.log(magnitude)) if magnitude else 0.0
    steps = _exact(np.exp(np.union1d(_RUNGS, _RUNGS + offset)[::-1]), magnitude)
    return steps[np.isfinite(steps) & (steps > 4 * np.spacing(magnitude))]


def _extrapolated(values: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """The limit at a step of zero, from each two neighbours whose errors go as `powers`."""
    return values[1:] + (values[1:] - values[:-1]) / (powers - 1)


def slopes(line: Line, magnitude: float) -> Slopes:
    """The slopes of `line` at offset 0, which stands for numbers as large as `magnitude`."""
    steps = _ladder(magnitude)
    centre, noise_centre = line(0.0)
    above, noise_above = map(np.array, zip(*map(line, steps), strict=True))
    below, noise_below = map(np.array, zip(*map(line, -steps), strict=True))
    noise = np.maximum(np.maximum(noise_above, noise_below), noise_centre)
    # A value that does not move may have cancelled, like 1 - tanh(25). Its rounding is then
    # that of the terms, whose size only the longer steps reveal.
    largest = np.where(np.isfinite(noise), noise, 0.0).max(axis=0)
    noise = np.where((above == centre) & (below == centre), largest, noise)

    h = steps[:, None]
    ratios = h[:-1] / h[1:]
    estimate = _extrapolated((above - below) / (2 * h), ratios**2)
    kink = np.abs(_extrapolated(((above - centre) - (centre - below)) / h, ratios))[1:-1]
    changes = np.abs(np.diff(estimate, axis=0))
    scatter = np.maximum(changes[:-1], changes[1:]) + kink
    rounding = (noise / h)[2:-1]
    estimate = estimate[1:-1]
    error = _SAFETY * (scatter + rounding)
    trusted = scatter <= _TRUSTED_SCATTER * np.abs(estimate) + 4 * rounding
    return Slopes(steps[2:-1], estimate, error, trusted & np.isfinite(error))
