"""Derivatives of y' = f(t, y), and of an integral, where f changes branch at moving places.

Each piece is solved with its mode held, up to the *crossing* at which a switch changes. If that
comes later by dτ, the state gains (f before - f after) dτ. So its derivatives are *reset* there,
and form a system with the same crossings, whose own derivatives follow in the same way.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast, where
from autograd_core.scipy._routines import pushed
from autograd_core.scipy._switches import Switches, arbitrary
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import capture
from autograd_core.transforms.control import cond, while_loop
from autograd_core.typing import Array, Function

# path(times, width) gives the first `width` elements of the state, in a row for each time.
Path = Callable[[Array, int], Array]

# The mode is read at this many times in a step, and then again between the two around a change.
_SAMPLES, _ROUNDS = 16, 10
_OVERSHOOT = 4 / _SAMPLES**_ROUNDS  # more than that leaves, as a share of the step
_STILL_TO_GO = np.linspace(1, 0, _SAMPLES + 1)
# As shares of a step: the span of a difference for the velocity, and a move that counts as none.
_DIFFERENCE, _STALL = 1e-5, 1e-6
# After so many crossings on the spot, beyond one for each switch, the solution slides along a jump.
_MOST_STALLS = 50
# Two switches have one boundary if an arbitrary change shifts them alike, to within this share.
_ALIKE = 1e-7
# If f and the path disagree by more than this share on how fast a boundary is crossed, the path
# counts. A stiff f magnifies the solver's error, and that error alone may cross a boundary.
_DISAGREEMENT = 0.02


class Mode(NamedTuple):
    outcomes: Array
    stalls: Array  # how many crossings have just been made on the spot


@dataclass(frozen=True)
class Piecewise:
    """A system of the state z. This is the user's own; those of derivatives derive from it."""

    switches: Switches

    def slope(self, t: Array, z: Array, mode: Array, *parameters: Array) -> Array:
        return self.switches.held(t, z, mode, *parameters)

    def reset(self, t: Array, z: Array, crossing: Array, *parameters: Array) -> Array:
        return z

    def linearised(
        self, t: Array, z: Array, crossing: Array, *parameters: Array
    ) -> Callable[..., Array]:
        """The state past a crossing, to first order in (z, *parameters) around those given."""
        old, new, overshoots, addition = crossing

        def gap(t: Array, z: Array, *parameters: Array) -> Array:
            return np.sum(
                where(overshoots != 0, self.switches.gaps(t, z, old, new, *parameters), 0)
            )

        # Each branch is read just outside its own side, where a root such as x**0.1 has reached 0.
        back, passed = np.sum(overshoots), self.reset(t, z, crossing, *parameters)
        beyond, within = self.slope(t, z, old, *parameters), self.slope(t, passed, new, *parameters)
        way = back * _defined(beyond, within)
        incoming = _defined(beyond, self.slope(t - back, z - way, old, *parameters))
        outgoing = _defined(self.slope(t - back, passed - way, new, *parameters), within)
        level, (rate,) = pushed(gap, [t, z, *parameters], [0, 1], [np.ones(1), incoming[None]])
        rate = rate + np.sum(addition)
        slowness = where(rate == 0, 0, 1 / rate)  # 0 for a start from rest on the boundary

        def across(z: Array, *parameters: Array) -> Array:
            delay = (level - gap(t, z, *parameters)) * slowness
            after = self.reset(t + delay, z + delay * incoming, crossing, *parameters)
            return after - delay * outgoing

        return across

    def crossing(
        self, t: Array, y: Array, old: Array, velocity: Array, overshoot: Array, *parameters: Array
    ) -> Array:
        """Rows: the old mode, the new, and the leading switch's overshoot and extra rate.

        (t, y) is past the boundary by less than that time. Switches with another one wait.
        """
        switches = self.switches
        found = switches.outcomes(t, y, old, *parameters)
        field = switches.held(t, y, old, *parameters)
        probes = [arbitrary(x, k) for k, x in enumerate([y, *parameters])]
        directions = [
            np.array([1.0, 1.0, 0.0]),
            np.stack([cast(field, y.dtype).reshape(y.shape), velocity, probes[0]]),
            *[
                np.stack([0 * probes[k + 1], 0 * probes[k + 1], probes[k + 1]])
                for k in switches.traced
            ],
        ]
        by_field, by_path, by_probe = pushed(
            lambda t, y, *parameters: switches.gaps(t, y, old, found, *parameters),
            [t, y, *parameters],
            [0, 1, *[k + 2 for k in switches.traced]],
            directions,
        )[1]
        differs = found != old
        leads = differs & (np.arange(len(old)) == np.argmax(differs))
        shifts = where(by_path == 0, 0, by_probe / by_path)
        shift = np.sum(where(leads, shifts, 0))
        waits = differs & ~leads & ~(np.abs(shifts - shift) <= _ALIKE * np.abs(shift))
        held = where(waits, old, np.nan)
        new = where(waits, old, switches.outcomes(t, y, held, *parameters))
        is_off = np.abs(by_path - by_field) > _DISAGREEMENT * np.abs(by_path)
        return np.stack([old, new, overshoot * leads, where(leads & is_off, by_path - by_field, 0)])

    def outcomes(self, times: Array, ys: Array, mode: Array, *parameters: Array) -> Array:
        """A row for each of several points."""
        kinds = [(x.shape[1:], x.dtype) for x in (times, ys)]
        one = capture(lambda t, y: [self.switches.outcomes(t, y, mode, *parameters)], kinds)
        return run_batched(one, [times, ys], [True, True])[0]


def resolution(t: Array) -> Array:
    return _SAMPLES * np.finfo(float).eps * np.abs(t)


def _defined(x: Array, otherwise: Array) -> Array:
    return where(np.isfinite(x), x, otherwise)


class Tracker:
    """Follows the mode of a system along a solver's steps, in a capture or on plain arrays.

    `call(method, *args)` adds the parameters.
    """

    def __init__(self, system: Piecewise, call: Function) -> None:
        self.system, self.call, self.width = system, call, system.switches.width

    def modes_at(self, times: Array, ys: Array) -> Array:
        return self.call(
            self.system.outcomes, times, ys, np.full(self.system.switches.count, np.nan)
        )

    def start(self, t: Array, z: Array) -> Mode:
        return Mode(self.modes_at(t[None], z[None, : self.width])[0], operand(0))

    def _narrowed(self, path: Path, outcomes: Array, bracket: tuple) -> tuple:
        low, high, rounds, _ = bracket
        times = high - (high - low) * _STILL_TO_GO
        rows = self.call(self.system.outcomes, times[1:], path(times[1:], self.width), outcomes)
        differs = np.any(rows != outcomes, axis=1)
        is_found = np.any(differs)
        first = where(is_found, np.argmax(differs), _SAMPLES - 1)
        return np.take(times, first), np.take(times, first + 1), rounds + 1, is_found | (rounds > 0)

    def first_change(self, path: Path, outcomes: Array, start: Array, end: Array) -> tuple:
        """A time just past the first change of mode, and whether there is one."""
        _, high, _, is_found = while_loop(
            untraced(lambda bracket: bracket[3] & (bracket[2] < _ROUNDS)),
            untraced(partial(self._narrowed, path, outcomes)),
            (start, end, operand(0), operand(True)),
        )
        return high, is_found

    def crossing(self, path: Path, outcomes: Array, t: Array, h: Array) -> Array:
        later = t + h * _DIFFERENCE + np.sign(h) * resolution(t)
        y, after = path(np.stack([t, later]), self.width)
        overshoot = h * _OVERSHOOT + np.sign(h) * resolution(t)
        return self.call(self.system.crossing, t, y, outcomes, (after - y) / (later - t), overshoot)

    def advance(
        self, path: Path, mode: Mode, start: Array, end: Array, z: Array
    ) -> tuple[Array, Array, Mode, Array]:
        """The time, state and mode past the first crossing of a step to z, or else at its end."""
        high, is_found = self.first_change(path, mode.outcomes, start, end)

        @untraced
        def cross() -> tuple[Array, Array, Mode, Array]:
            crossing = self.crossing(path, mode.outcomes, high, end - start)
            after = self.call(self.system.reset, high, path(high[None], len(z))[0], crossing)
            least = _STALL * np.abs(end - start) + resolution(start)
            stalls = where(np.abs(high - start) <= least, mode.stalls + 1, 0)
            slides = stalls > len(mode.outcomes) + _MOST_STALLS
            return high, where(slides, np.nan, after), Mode(crossing[1], stalls), crossing

        @untraced
        def go_on() -> tuple[Array, Array, Mode, Array]:
            return end, z, Mode(mode.outcomes, operand(0)), np.zeros((4, len(mode.outcomes)))

        return cond(is_found & (end != start) & np.all(np.isfinite(z)), cross, go_on)


def warn_of_jump() -> None:
    warnings.warn(
        "A derivative is NaN. The function given to a solver, or one of its slopes, jumps at a "
        "place that depends on the parameters, and that could not be followed. Write a jump with "
        "np.where and not with `if`, and smooth one along which the solution slides.",
        RuntimeWarning,
        stacklevel=1,
    )
