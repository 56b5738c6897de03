"""Decides whether a point is a minimum. Every method's `success` comes from here.

A small gradient proves nothing: it depends on the units, and it vanishes at saddles and on
plateaus too. So the test is how far the Newton step still reaches, which no change of units
alters, and whether the function itself falls along the directions that curve up the least.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mlp.curvature.local_model import EPS, RESOLUTION, LocalModel, reach
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.problem import Point, Problem
from mlp.optimizers.tolerances import STATIONARY, TOLERANCES


class Verdict(NamedTuple):
    status: str  # a key of `run.MESSAGES`
    lower: np.ndarray | None = None  # a point with a lower value, if one was met
    remaining: np.ndarray | None = None  # the Newton step that is left at a minimum
    message: str | None = None  # in place of the status's usual one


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
        step = self.model.remaining_step(x, value)
        distance = reach(step.move, self.size)
        fallen = max(self.start.value - value, 0.0)
        if not STATIONARY.holds(step, self.size, value):
            is_hidden = step.gain <= TOLERANCES.hidden_gain * max(abs(value), fallen)
            return Verdict(
                "levelled off" if is_hidden and distance > STATIONARY.near else "stalled"
            )
        if distance <= STATIONARY.close and self._is_at_a_pole():
            return Verdict("stalled")
        if (lower := self._lower_point(allowance=2 * step.gain)) is not None:
            return Verdict("saddle", lower=lower)
        if self.model.stiffest == 0 and fallen == 0:
            nearby = (x + STATIONARY.near * self.size, x - STATIONARY.near * self.size)
            if all(self.value_at(trial) == value for trial in nearby):
                return Verdict("flat")
        return Verdict("converged", remaining=step.move)

    def judge_stationary(self) -> Verdict:
        """The same where the gradient meets the user's own tolerance: only a clear saddle fails."""
        if not self.point.gradient.any():
            return self.judge()
        bends_down = self.model.curvatures[0] < -TOLERANCES.clear_saddle * self.model.stiffest
        if bends_down and (lower := self._lower_point(allowance=0.0)) is not None:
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
        clearly = value - STATIONARY.gain * abs(value) - self._uncertainty()
        is_far = STATIONARY.near < reach(move, self.size) < np.inf
        return x + move if is_far and self.value_at(x + move) < clearly else None

    def has_an_unsettled_parameter(self) -> bool:
        """Whether some parameter's own Newton step reaches far, which a subspace may miss.

        Products with random signs show about how large each row of the Hessian is.
        """
        x, _, gradient = self.point
        shape = TOLERANCES.probed_directions, len(x)
        moves = np.random.default_rng(0).choice([-1, 1], shape) * self.size
        length = np.linalg.norm(self.size)
        rows = length * np.max([np.abs(self.problem.hvp(x, v / length)) for v in moves], axis=0)
        is_free = self.model.scale > 0
        return bool(np.any(is_free & (rows > 0) & (np.abs(gradient) > STATIONARY.near * rows)))

    def _is_at_a_pole(self) -> bool:
        """Whether descent has only steepened the slope, as when a fitted spread shrinks to 0."""
        steepness = np.abs(self.point.gradient) @ self.size
        at_start = np.abs(self.start.gradient) @ self.size
        return bool(
            steepness
            > TOLERANCES.pole_steepening
            * (at_start + abs(self.start.value) + abs(self.point.value))
        )

    def _rounding(self) -> float:
        """About how much of the value is rounding error, if large terms cancel in it."""
        span = np.minimum(
            self.size, 1 + TOLERANCES.rounding_span * np.abs(self.point.x - self.start.x)
        )
        lengths = self.model.scale * (EPS**0.5 * span + RESOLUTION.rounding * self.size)
        return self.model.stiffest * float(lengths @ lengths)

    def _uncertainty(self) -> float:
        """The least change in the value that means anything."""
        return TOLERANCES.hidden_gain * abs(self.point.value) + self._rounding()

    def _lower_point(self, allowance: float) -> np.ndarray | None:
        """A clearly lower point that can be reached in a straight line without climbing."""
        x, value, _ = self.point
        uncertainty = allowance + self._uncertainty()
        for line, _ in self._softest_lines():
            for unit in (line, -line):
                lowest, lower = value, None
                for length in TOLERANCES.probe_lengths:
                    found = self.value_at(trial := x + length * unit)
                    if not -np.inf < found <= lowest + uncertainty:
                        break
                    if found < lowest - uncertainty:
                        lowest, lower = found, trial
                if lower is not None:
                    return lower
        return None

    def has_drifted(self, values: list[float], magnitudes: list[float]) -> bool:
        """Whether the parameters, whose history this is, have run far along a level valley."""
        level = self.point.value + TOLERANCES.real_fall * abs(self.point.value)
        before = max(magnitudes[np.argmax(np.array(values) <= level)], TOLERANCES.drift_magnitude)
        farthest = np.abs(self.point.x[self.model.scale > 0]).max()
        return bool(farthest > TOLERANCES.drift_factor * before and self.model.weak.any())

    def is_on_an_asymptote(self) -> bool:
        """Whether the value climbs on one side only, as far out on an asymptote.

        Rounding has wiped out the slope there, so the Newton step gives no warning.
        """
        x, value, _ = self.point
        uncertainty = self._uncertainty()
        path = x - self.start.x
        parts = (self.model.scale**2 * path) @ self.model.directions / self.model.stretch**2
        bend = np.abs(self.model.curvatures) @ parts**2
        is_straight = 0 < bend <= TOLERANCES.straight_path * (self.start.value - value)
        probe = partial(self.problem.probe, bounds=self.bounds)
        if is_straight and -bend - uncertainty <= probe(x + path) - value <= uncertainty:
            return True
        for line, curvature in self._softest_lines():
            if (
                abs(value) > EPS * uncertainty
                and curvature <= TOLERANCES.asymptote_curvature * uncertainty
            ):
                trials = x + np.outer([1, -1], TOLERANCES.past_zero * line)
                low, high = np.sort([probe(trial) - value for trial in trials])
                if abs(low) <= uncertainty and high > TOLERANCES.asymptote_climb * uncertainty:
                    return True
        return False

    def _softest_lines(self) -> list[tuple[np.ndarray, float]]:
        """Moves of the parameters' own size that the model says cost least, with the curvature."""
        reaches = np.max(np.abs(self.model.directions.T) / self.size, axis=1)
        units = self.model.directions.T / reaches[:, None]
        curvatures = self.model.curvatures / reaches**2
        lines = [
            (units[i], curvatures[i])
            for i in np.argsort(curvatures)[: TOLERANCES.probed_directions]
        ]
        if len(weak := units[self.model.weak]) > 1:
            # A product such as x y z is flat along every axis, and falls only between them.
            random = np.random.default_rng(0)
            mixtures = random.standard_normal((TOLERANCES.probed_directions, len(weak))) @ weak
            lines += [(mixture / reach(mixture, self.size), np.inf) for mixture in mixtures]
        return lines
