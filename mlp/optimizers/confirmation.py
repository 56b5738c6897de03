"""Confirms a minimum with the values of the user's own function.

Derivatives come from a recorded graph, which knows nothing of a dependence that passes through
`.value`, a comparison or an inner search, and which trusts every custom rule. So before a run
reports success, differences of plain values must agree with the quadratic model along a few
lines. Rounding, kinks and higher orders also make the two differ, but by amounts that change
with the step. Only a wrong derivative differs by the same amount at every step.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from mlp.curvature.local_model import EPS, LocalModel, reach
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.problem import Point, Problem
from mlp.optimizers.tolerances import TOLERANCES
from mlp.optimizers.verdict import Verdict


class Probes(NamedTuple):
    """How the function is sampled. Noise is the measured rounding error of its value."""

    # Lines with errors to confirm, and without. Further directions share lines.
    most_lines: int = 16
    most_lines_without_errors: int = 4
    # The first step where there is no standard error to go by, as a share of the parameters.
    reach: float = 1e-3
    # Each step is this many times shorter than the last; twelve span nearly six decades.
    shrink: float = 3.0
    most_steps: int = 12
    # The share by which derivatives may differ: 0.005 standard errors, or 0.25% of an error.
    agreement: float = 5e-3
    # A difference is real if it stays within this share of itself over three steps.
    steadiness: float = 0.15
    # Multiples of the noise: one that chance does not reach, and the least rise of a first step,
    # which leaves the third step clear of that.
    chance: float = 5.0
    first_rise: float = 1e4
    # Noise is sampled over this share of a first step, where the function is surely a cubic.
    noise_step: float = 1e-3
    # The same away from the point, as a share of the distance: ten times float32's rounding.
    local: float = 1e-6
    # Jumps that matter to a standard error, in units of the rise over one. Higher ones are taken
    # for the penalty that marks the edge of a domain.
    least_jump: float = 0.2
    highest_jump: float = 1e4
    # A smaller share than this of the fall from the start may be rounding, even at an exact fit.
    lost_share: float = 1e-10
    # Rises, as shares of the value, at which a curvature too weak for the Hessian is looked for.
    trial_rises: tuple[float, ...] = (1e-3, 1e-1, 1e-5, 10.0)
    # A change that survives so many halvings of its interval is a jump.
    halvings: int = 36
    # Sums in float32 differ by their order in about the sixth digit.
    single_precision: float = 1e-5


PROBES = Probes()

_HIDDEN = (
    "Part of its dependence on the parameters is hidden from the derivatives: by .value or "
    "stop_gradient, by an inner search that only compares values (such as bisection), by many "
    "small jumps, by a solver's loose tolerance, or by a primitive with a wrong rule. Keep the "
    "parameters as Tensors, end an inner search with two Newton steps, smooth any jumps, lower "
    "rtol and atol, and test rules with autograd_core.testing.check_grad."
)
_JUMP = (
    "The function jumps as the parameters move, as np.where(x > p, a, b) does with p, and "
    "derivatives cannot see a jump. Smooth it, for example with expit((x - p) / width), or fit "
    "the other parameters at each of a range of positions."
)


class _Unconfirmed(Exception):
    """The function disagrees with its derivatives."""


class Line(NamedTuple):
    """The model along x + t move: slope t + curvature t² / 2."""

    move: np.ndarray
    slope: float
    curvature: float
    share: float  # of each direction in the line, which dilutes an error in one of them

    def times(self, length: float) -> "Line":
        return Line(length * self.move, length * self.slope, length**2 * self.curvature, self.share)


def is_shown(
    line: Line,
    point: Point,
    size: np.ndarray,
    value_at: Callable[[np.ndarray], float],
    rounding: float,
) -> bool:
    """Whether values show the line's curvature or its fall, over a step of some length.

    `rounding` is the rounding error of the parameters, in units where the Hessian is about 1.
    """
    x, value, _ = point
    newton = line.slope**2 / abs(line.curvature)
    shares = abs(value) * np.array(PROBES.trial_rises)
    sizes = reach(line.move, size)

    @cache
    def rise_over_size() -> float:
        return (
            value_at(x + line.move / (2 * sizes))
            + value_at(x - line.move / (2 * sizes))
            - 2 * value
        )

    def at(t: float, change: float) -> float:
        """The function may take very long far out, so a line that has left the valley ends."""
        has_left = abs(t) * sizes > 1 and rise_over_size() > 2 * change
        return np.nan if has_left else value_at(x + t * line.move)

    for rise in filter(None, [*shares, newton, PROBES.first_rise * rounding**2]):
        t = np.sqrt(rise / abs(line.curvature))
        if is_near(
            np.array(at(t, rise) + at(-t, rise) - 2 * value), np.copysign(rise, line.curvature)
        ):
            return True
    return any(at(-fall / line.slope, fall) < value - fall / 2 for fall in shares[shares < newton])


@dataclass(frozen=True)
class Confirmation:
    """Checks the `model` at `point`, which lies `fallen` below the start.

    `error_rise` is how much the value rises over one standard error. It is None where no errors
    are reported, and a wrong curvature then does no harm.
    """

    problem: Problem
    point: Point
    model: LocalModel
    size: np.ndarray
    bounds: Bounds | None
    fallen: float
    error_rise: float | None

    def review(self, verdict: Verdict) -> Verdict:
        """`verdict` if the function bears it out, and otherwise what the function shows."""
        converged = verdict.status == "converged"
        try:
            self._check_value()
            self._check_bounds()
            lines = list(self._lines())
            doubtful = [line for line in lines if not self._check_line(line)]
        except _Unconfirmed as error:
            return Verdict("unconfirmed", message=str(error))
        # Clipped probabilities turn the way to infinity into a plateau.
        is_plateau = self.error_rise is not None and 0 < self.model.flat.sum() == len(
            self.model.flat
        )
        if converged and (is_plateau or any(map(self._rises_on_one_side_only, doubtful))):
            return Verdict("levelled off")
        if any(map(self._jumps, lines)):
            return Verdict("unconfirmed", message=_JUMP)
        # In float32 a redundant direction has a curvature of rounding errors, which no value shows.
        is_clear = not doubtful or self.problem.is_single
        if verdict.status == "stalled" and is_clear and self._is_within_noise():
            return Verdict("converged")
        return Verdict("stalled") if converged and self._is_short_of_errors() else verdict

    def _check_value(self) -> None:
        """The plain function must be the one that was differentiated, and the one probed below."""
        x, move = self.point.x, self._short_move
        pairs = [(x, self.point.value), (x, self.problem.value(x))]
        pairs += [(x + step, self._value(step)) for step in (move, -move)]
        for where, used in pairs:
            plain = self.problem.plain_value(where) if np.isfinite(used) else used
            allowed = PROBES.agreement * self._first_rise + PROBES.single_precision * abs(used)
            if np.isfinite(used) and not abs(plain - used) <= allowed:
                raise _Unconfirmed(
                    f"Called with plain NumPy values the function gives {plain:.7g}, but under "
                    f"differentiation or compilation {used:.7g}. It must not depend on its "
                    "argument's type or on state that changes; try compile=False."
                )

    def _check_bounds(self) -> None:
        """The function must not fall away from the bounds that its gradient presses against."""
        x, value, gradient = self.point
        if self.bounds is None or (free := self.bounds.free(x, gradient)).all():
            return
        movable = ~free & (self.bounds.lower < self.bounds.upper)
        move = np.where(movable, np.sign(gradient), 0.0) * PROBES.reach * self.size
        steps = PROBES.reach ** np.array([0, 0.5, 1])
        if all(self._value(t * move) < value - PROBES.chance * self._noise for t in steps):
            raise _Unconfirmed(f"The function falls from a bound, against its slope. {_HIDDEN}")

    def _check_line(self, line: Line) -> bool:
        """Compare differences with the model at shorter and shorter steps, until they agree.

        Returns whether the function was seen to rise as a parabola, on one side at least.
        """
        noise = PROBES.chance * self._noise
        allowed = PROBES.agreement * line.share * (abs(line.curvature) + abs(line.slope))
        modelled = np.array([line.slope, line.curvature])
        checked = 1 if self.error_rise is None else 2
        history: list[np.ndarray] = []
        bends: list[float] = []
        is_parabola = False
        for t in PROBES.shrink ** -np.arange(PROBES.most_steps):
            rises = np.array([self._rise(t * line.move), self._rise(-t * line.move)])
            if not rises.any():
                break  # the step is lost in rounding, or the function is constant
            if not np.isfinite(rises).all():
                history.clear()
                continue
            predicted = line.curvature * t**2 / 2
            bent = rises - line.slope * np.array([t, -t])
            bends.append(bent.max() / t**2)
            if predicted > PROBES.chance * noise:
                fits = is_near(bent, predicted)
                # Far beyond the parameters' own size, one side may fit by chance.
                is_local = t * reach(line.move, self.size) <= 1
                is_parabola |= bool(fits.all() or (is_local and (fits.any() or _is_steady(bends))))
            measured = np.array([(rises[0] - rises[1]) / (2 * t), rises.sum() / t**2])
            history.append(measured)
            differs = np.abs(measured - modelled) > allowed + noise * np.array([1 / t, 4 / t**2])
            if not differs[:checked].any() and (is_parabola or predicted <= PROBES.chance * noise):
                break
            for order in np.flatnonzero(differs[:checked]).tolist():
                found = np.array(history)[:, order]
                # A step far too long measures nothing, and so misses steadily too.
                is_steady = _is_steady(found - modelled[order]) and (
                    _is_steady(found) or not differs[1 - order]
                )
                if is_steady and not self._is_kink(line, t, order, measured[order]):
                    raise _Unconfirmed(
                        f"The function's own values do not confirm its "
                        f"{('slope', 'curvature')[order]}. {_HIDDEN}"
                    )
        return is_parabola

    def _is_within_noise(self) -> bool:
        """Whether the minimum is close, and noise in the value is what keeps a method from it."""
        step = self.model.remaining_step(self.point.x, self.point.value)
        is_close = reach(step.move, self.size) <= PROBES.reach
        if self.error_rise is not None:
            is_close = step.gain <= PROBES.agreement**2 * self.error_rise
        noise = PROBES.chance * self._noise
        return bool(is_close and step.gain <= noise <= self._natural_rise)

    def _is_short_of_errors(self) -> bool:
        """Whether the step that is left, though tiny beside the parameters, matters to an error."""
        gain = self.model.remaining_step(self.point.x, self.point.value).gain
        return self.error_rise is not None and gain > PROBES.agreement * self._first_rise

    def _is_kink(self, line: Line, t: float, order: int, measured: float) -> bool:
        """Whether the derivatives on both sides explain a difference, as they do at a kink."""
        sides = self.point.x + np.outer([t / 2, -t / 2], line.move)
        if order == 0:
            found = [self.problem.point(x).gradient @ line.move for x in sides]
        else:
            length = np.linalg.norm(line.move)
            found = [length * self.problem.hvp(x, line.move / length) @ line.move for x in sides]
        miss = measured - (line.slope, line.curvature)[order]
        return bool(abs(np.mean(found) - measured) < abs(miss) / 2)

    def _rises_on_one_side_only(self, line: Line) -> bool:
        """Whether the function rises on one side only, as far out on an asymptote."""
        if line.curvature == 0:
            return False
        unit = line.move / reach(line.move, self.size)

        def rises(side: np.ndarray) -> bool | None:
            for t in np.geomspace(PROBES.reach, 2 * TOLERANCES.past_zero, PROBES.most_steps):
                if not np.isfinite(rise := self._rise(t * side)):
                    return None
                # Rounding errors grow on the way to infinity, so they are measured there.
                if abs(rise) > PROBES.chance**2 * self._noise:
                    there = self._noise_along(t * side, PROBES.local * t * side)
                    if there > PROBES.chance * self._noise:
                        return rise > PROBES.first_rise * there
                    if rise > 0:
                        return True
            return False

        sides = {rises(unit), rises(-unit)}
        return False in sides and len(sides) == 2

    def _jumps(self, line: Line) -> bool:
        """Whether the function jumps within a standard error, or anywhere along a flat line."""
        if line.curvature == 0:
            move = line.move / PROBES.reach
            least, highest = PROBES.first_rise * self._noise, np.inf
            lengths = PROBES.reach, PROBES.reach**0.5, TOLERANCES.past_zero
            ends = [sign * t for t in lengths for sign in (1, -1)]
        elif self.error_rise is not None:
            move, ends = line.move, [1.0, -1.0]
            least, highest = np.multiply([PROBES.least_jump, PROBES.highest_jump], self._first_rise)
        else:  # only a jump down shows that this is no minimum
            move, highest = line.move, np.inf
            least = PROBES.least_jump * abs(line.curvature)
            far = PROBES.reach**-0.5
            ends = [t for t in (1, -1, far, -far) if self._rise(t * move) < -least]
        least = max(least, PROBES.lost_share * self.fallen)

        def unexplained(t: float) -> float:
            return self._rise(t * move) - line.curvature * t**2 / 2

        for end in ends:
            (near, at_near), (far, at_far) = (0.0, 0.0), (end, unexplained(end))
            # Rounding errors grow with the value.
            threshold = least + EPS**0.25 * abs(at_far)
            for _ in range(PROBES.halvings):
                if not threshold < abs(at_far - at_near) < np.inf:
                    break
                at_middle = unexplained(middle := (near + far) / 2)
                if abs(at_middle - at_near) > abs(at_far - at_middle):
                    far, at_far = middle, at_middle
                else:
                    near, at_near = middle, at_middle
            else:
                there = self._noise_along(near * move, -PROBES.local * near * move)
                # A divisor that passes through zero marks the edge of the domain.
                before, after = np.sign(self.point.x + np.outer([near, far], move))
                is_edge = abs(at_far - at_near) > highest or np.any(before != after)
                if PROBES.chance**2 * there < abs(at_far - at_near) and not is_edge:
                    return True
        return False

    def _lines(self) -> Iterator[Line]:
        """Lines that hold every direction of the model, each as long as its first step."""
        without_errors = self.error_rise is None
        most = PROBES.most_lines_without_errors if without_errors else PROBES.most_lines
        for line in self._combine(np.eye(len(self.model.flat))[:, self.model.flat], most):
            yield line._replace(curvature=0.0).times(PROBES.reach / reach(line.move, self.size))
        for line in self._combine(self._unit_rises, most):
            length = self._first_rise**0.5
            if without_errors:
                length = min(length, PROBES.reach / reach(line.move, self.size))
            yield line.times(max(length, (PROBES.first_rise * self._noise) ** 0.5))
        x, _, gradient = self.point
        if len(self.model.flat) < np.sum(free := self.model.scale > 0):  # it spans a subspace
            move = free * self.size * np.random.default_rng(0).choice([-1, 1], len(x))
            move /= np.linalg.norm(move)
            line = Line(move, gradient @ move, self.problem.hvp(x, move) @ move, 1 / free.sum())
            yield line.times(PROBES.reach / reach(move, self.size))

    def _combine(self, columns: np.ndarray, most: int) -> Iterator[Line]:
        """The first of these combinations of the model's directions alone, the rest in groups."""
        model, random = self.model, np.random.default_rng(0)
        count, alone = columns.shape[1], most // 2
        groups = [*np.arange(count)[:alone, None], *np.array_split(np.arange(alone, count), alone)]
        if count > 1:  # one direction at a time would not test the covariances between them
            groups.append(np.arange(count))
        for group in filter(len, groups):
            u = columns[:, group] @ random.choice([-1, 1], len(group)) / len(group) ** 0.5
            yield Line(
                model.directions @ u, model.slopes @ u, model.curvatures @ u**2, 1 / len(group)
            )

    @cached_property
    def _unit_rises(self) -> np.ndarray:
        """Conjugate combinations of the curved directions that each raise the model by 1.

        They are ordered by how far they move the parameters, so the least certain come first.
        """
        curved = ~self.model.flat
        u = np.eye(len(curved))[:, curved] * np.sqrt(2 / np.abs(self.model.curvatures[curved]))
        moves = self.model.directions[:, curved] * u.sum(axis=0) / self.size[:, None]
        moves /= np.abs(moves).max(initial=0.0)
        return u @ np.linalg.eigh(moves.T @ moves)[1][:, ::-1]

    @cached_property
    def _short_move(self) -> np.ndarray:
        """A move in every direction, over which the function is close to its model."""
        model = self.model
        moves = np.hstack([model.directions @ self._unit_rises, model.directions[:, model.flat]])
        lengths = PROBES.reach / np.max(np.abs(moves.T) / self.size, axis=1)
        curved = self._unit_rises.shape[1]
        lengths[:curved] = np.minimum(lengths[:curved], self._natural_rise**0.5)
        weights = np.random.default_rng(0).uniform(0.5, 1, len(lengths))
        return moves @ (lengths * weights) / max(len(lengths), 1) ** 0.5

    @cached_property
    def _natural_rise(self) -> float:
        if self.error_rise is not None:
            return self.error_rise
        return PROBES.reach * (abs(self.point.value) + self.fallen)

    @cached_property
    def _first_rise(self) -> float:
        return max(self._natural_rise, PROBES.first_rise * self._noise)

    @cached_property
    def _noise(self) -> float:
        """The rounding error in the value near the point."""
        step = PROBES.noise_step * self._short_move
        step += np.where(step < 0, -np.pi, np.pi) * (step != 0) * np.spacing(np.abs(self.point.x))
        return self._noise_along(np.zeros_like(step), step)

    def _noise_along(self, move: np.ndarray, step: np.ndarray) -> float:
        found = scatter(lambda nearby: self._rise(move + nearby), step)
        return max(found, EPS * abs(self.point.value))

    def _rise(self, move: np.ndarray) -> float:
        return self._value(move) - self._level

    @cached_property
    def _level(self) -> float:
        return self.problem.value(self.point.x)

    def _value(self, move: np.ndarray) -> float:
        return self.problem.probe(self.point.x + move, self.bounds)


def scatter(rise: Callable[[np.ndarray], float], step: np.ndarray) -> float:
    """The scatter of values about a cubic, at multiples of `step` (Moré and Wild, 2011)."""
    # Uneven steps keep rounding errors from falling into step with them.
    t = np.arange(1, 9) + np.sin(np.arange(8) ** 2) / 3
    for side in (step, -step):
        rises = np.array([rise(each * side) for each in t])
        if np.isfinite(rises).all():
            return 2 * float(np.std(rises - np.polyval(np.polyfit(t, rises, 3), t)))
    return 0.0


def is_near(found: np.ndarray, expected: float) -> np.ndarray:
    return np.abs(found - expected) <= PROBES.steadiness * abs(expected)


def _is_steady(estimates: list[float] | np.ndarray) -> bool:
    return len(estimates) >= 3 and bool(is_near(np.array(estimates[-3:]), estimates[-1]).all())
