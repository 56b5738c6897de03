"""Decides whether a point is a minimum. Every method's `success` comes from here.

A small gradient proves nothing: it depends on the units, and it vanishes at saddles and on
plateaus too. So the test is how far the Newton step still reaches, which no change of units
alters, and whether the function itself falls along the directions that curve up the least.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mlp.optimizers.local_model import EPS, WEAK, LocalModel, Step
from mlp.optimizers.parameters import Bounds
from mlp.optimizers.problem import Point, Problem

# A minimum lies within this fraction of each parameter's size...
_CLOSE = 1e-6
# ...or within this fraction, if reaching it would not change the value's first eleven digits.
_NEAR, _NEGLIGIBLE_GAIN = 1e-3, 1e-11
_PROBED_DIRECTIONS = 3
_PROBE_LENGTHS = 10.0 ** np.arange(-9, 1)


class Verdict(NamedTuple):
    status: str  # a key of `run.MESSAGES`
    lower: np.ndarray | None = None  # a point with a lower value, if one was met
    remaining: np.ndarray | None = None  # the Newton step that is left at a minimum
    message: str | None = None  # in place of the status's usual one


def remaining_step(model: LocalModel, point: Point) -> Step:
    """The Newton step with all curvatures taken as positive, less what is only rounding."""
    # The terms that cancel in a gradient are about as large as H x, or as sqrt(H f).
    stretch = model.stretch
    terms = model.stiffest * np.abs(model.directions.T) @ (model.scale**2 * np.abs(point.x))
    soft = np.abs(model.curvatures) <= WEAK * model.stiffest * stretch**2
    terms = terms / stretch + soft * stretch * np.sqrt(model.stiffest) * np.sqrt(abs(point.value))
    slopes = np.where(np.abs(model.slopes) > 8 * EPS * terms, model.slopes, 0.0)
    curvatures = np.maximum(np.abs(model.curvatures), model.resolution * model.stiffest)
    u = -slopes / np.maximum(curvatures, 1e-100 * np.abs(slopes).max() + 1e-300)
    return Step(model.directions @ u, -float(slopes @ u) / 2, float(np.linalg.norm(u)), curvatures)


@dataclass(frozen=True)
class Candidate:
    """A `point` reached from `start`, with its local model and each parameter's `size`."""

    problem: Problem
    bounds: Bounds | None
    start: Point
    point: Point
    model: LocalModel
    size: np.ndarray

    def value_at(self, x: np.ndarray) -> float:
        return self.problem.probe(x if self.bounds is None else self.bounds.clip(x), None)

    def judge(self) -> Verdict:
        """Whether the point is a minimum, and if not, what it is."""
        x, value, _ = self.point
        step = remaining_step(self.model, self.point)
        distance = self._reach(step.move)
        fallen = max(self.start.value - value, 0.0)
        negligible = _NEGLIGIBLE_GAIN * abs(value)
        if distance <= _CLOSE:
            if self._is_in_a_spike():
                return Verdict("stalled")
            # Close by the parameters' sizes is not close if a large offset makes up those sizes.
            negligible += min(self._rounding(), EPS * fallen)
            for fraction in (1.0, 0.1, 0.01) if step.gain > negligible else ():
                if self.value_at(trial := x + fraction * step.move) < value - negligible:
                    return Verdict("stalled", lower=trial)
        elif distance > _NEAR and step.gain <= 1e-13 * max(abs(value), fallen):
            return Verdict("levelled off")
        elif not (distance <= _NEAR and step.gain <= negligible):
            return Verdict("stalled")

        if (lower := self._way_down(allowance=2 * step.gain)) is not None:
            return Verdict("saddle", lower=lower)
        if self.model.stiffest == 0 and fallen == 0:
            nearby = (x + 1e-3 * self.size, x - 1e-3 * self.size)
            if all(self.value_at(trial) == value for trial in nearby):
                return Verdict("flat")
        return Verdict("converged", remaining=step.move)

    def judge_stationary(self) -> Verdict:
        """The same where the gradient meets the user's own tolerance: only a clear saddle fails."""
        if not self.point.gradient.any():
            return self.judge()
        bends_down = self.model.curvatures[0] < -1e-2 * self.model.stiffest
        if bends_down and (lower := self._way_down(allowance=0.0)) is not None:
            return Verdict("saddle", lower=lower)
        return Verdict("converged")

    def lower_beyond_subspace(self, most_products: int) -> np.ndarray | None:
        """A clearly lower point along the whole Newton step, which a subspace may miss."""
        from scipy.sparse.linalg import LinearOperator, cg

        x, value, gradient = self.point
        free = self.model.scale > 0

        def product(v: np.ndarray) -> np.ndarray:
            length = np.linalg.norm(v) or 1.0
            return free * length * self.problem.hvp(x, v / length)

        hessian = LinearOperator((len(x), len(x)), product, dtype=float)
        move = cg(hessian, -gradient * free, rtol=EPS**0.75, maxiter=most_products)[0]
        clearly = value - _NEGLIGIBLE_GAIN * abs(value) - self._doubt()
        is_far = _NEAR < self._reach(move) < np.inf
        return x + move if is_far and self.value_at(x + move) < clearly else None

    def _is_in_a_spike(self) -> bool:
        """Whether descent has only steepened the slope, as when a fitted spread shrinks to 0."""
        steepness = np.abs(self.point.gradient) @ self.size
        at_start = np.abs(self.start.gradient) @ self.size
        return bool(steepness > 1e6 * (at_start + abs(self.start.value) + abs(self.point.value)))

    def _reach(self, move: np.ndarray) -> float:
        """The largest change to any parameter, as a fraction of its size."""
        return float(np.max(np.abs(move) / self.size))

    def _rounding(self) -> float:
        """About how much of the value is rounding error, if large terms cancel in it."""
        span = np.minimum(self.size, 1 + 1e3 * np.abs(self.point.x - self.start.x))
        lengths = self.model.scale * (EPS**0.5 * span + 8 * EPS * self.size)
        return self.model.stiffest * float(lengths @ lengths)

    def _doubt(self) -> float:
        """The least change in the value that means anything."""
        return 1e-13 * abs(self.point.value) + self._rounding()

    def _way_down(self, allowance: float) -> np.ndarray | None:
        """A clearly lower point that can be reached in a straight line without climbing."""
        x, value, _ = self.point
        doubt = allowance + self._doubt()
        for line, _ in self._softest_lines():
            for unit in (line, -line):
                lowest, lower = value, None
                for length in _PROBE_LENGTHS:
                    found = self.value_at(trial := x + length * unit)
                    if not -np.inf < found <= lowest + doubt:
                        break
                    if found < lowest - doubt:
                        lowest, lower = found, trial
                if lower is not None:
                    return lower
        return None

    def is_on_a_shelf(self) -> bool:
        """Whether the value climbs on one side only, as far out on an asymptote.

        Rounding has wiped out the slope there, so the Newton step gives no warning.
        """
        x, value, _ = self.point
        doubt = self._doubt()
        journey = x - self.start.x
        parts = (self.model.scale**2 * journey) @ self.model.directions / self.model.stretch**2
        bend = np.abs(self.model.curvatures) @ parts**2
        all_but_straight = 0 < bend <= 1e-10 * (self.start.value - value)
        probe = partial(self.problem.probe, bounds=self.bounds)
        if all_but_straight and -bend - doubt <= probe(x + journey) - value <= doubt:
            return True
        for line, curvature in self._softest_lines():
            if abs(value) > EPS * doubt and curvature <= 1e3 * doubt:
                low, high = np.sort([probe(trial) - value for trial in (x + line, x - line)])
                if abs(low) <= doubt and high > 1e6 * doubt:
                    return True
        return False

    def _softest_lines(self) -> list[tuple[np.ndarray, float]]:
        """Moves of the parameters' own size that the model says cost least, with the curvature."""
        reaches = np.max(np.abs(self.model.directions.T) / self.size, axis=1)
        units = self.model.directions.T / reaches[:, None]
        curvatures = self.model.curvatures / reaches**2
        lines = [(units[i], curvatures[i]) for i in np.argsort(curvatures)[:_PROBED_DIRECTIONS]]
        if len(weak := units[self.model.weak]) > 1:
            # A product such as x y z is flat along every axis, and falls only between them.
            random = np.random.default_rng(0)
            mixtures = random.standard_normal((_PROBED_DIRECTIONS, len(weak))) @ weak
            lines += [(mixture / self._reach(mixture), np.inf) for mixture in mixtures]
        return lines
