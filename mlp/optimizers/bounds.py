"""Limits on the parameters, from the several ways of writing them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from mlp.optimizers.parameters import Layout, by_label, real_array

# A parameter within this share of itself from a bound is on it, but for rounding.
_MARGIN = 1e-12


class _SciPyBounds(Protocol):
    lb: np.ndarray
    ub: np.ndarray


_Limits: TypeAlias = Sequence["float | _Limits | None"] | np.ndarray
BoundsLike: TypeAlias = _Limits | Mapping[str, _Limits] | Mapping[int, _Limits] | _SciPyBounds


class Bounds(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray

    def clip(self, x: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def touched(self, x: np.ndarray) -> np.ndarray:
        """Which parameters lie on a bound."""
        return np.minimum(x - self.lower, self.upper - x) <= _MARGIN * np.abs(x)

    def free(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Which parameters are not pressed against a bound."""
        margin = _MARGIN * np.abs(x)
        pressed_down = (x <= self.lower + margin) & (gradient > 0)
        pressed_up = (x >= self.upper - margin) & (gradient < 0)
        return ~(pressed_down | pressed_up) & (self.lower < self.upper)


def read_bounds(bounds: BoundsLike, layout: Layout, as_pairs: bool | None = True) -> Bounds:
    """Bounds from a dict of pairs, (low, high) pairs, (lows, highs), or SciPy's `Bounds`.

    For two parameters the middle forms look alike. `as_pairs` then says which is meant; None leaves
    that to the way in which they are written.
    """
    limits = np.full((2, layout.size), [[-np.inf], [np.inf]])
    if type(bounds) is tuple or type(bounds) is list:
        bounds = type(bounds)(map(layout.in_order, bounds))
    parts: list[tuple[list[int] | slice, object]] = [(slice(None), bounds)]
    if isinstance(bounds := by_label(bounds), Mapping):
        keyed: Mapping[Hashable, object] = dict(bounds.items())
        parts = [(layout.positions(key, "bounds"), pair) for key, pair in keyed.items()]
    for where, given in parts:
        limits[:, where] = _limits(given, limits[0, where].size, as_pairs)
    lower, upper = limits
    if (wrong := ~_are_ordered(limits)).any():
        first = int(np.argmax(wrong))
        raise ValueError(
            f"bounds must have low <= high, but {layout.labels[first]} has "
            f"({lower[first]}, {upper[first]})"
        )
    return Bounds(lower, upper)


def _are_ordered(limits: np.ndarray) -> np.ndarray:
    lower, upper = limits
    return (lower <= upper) & (lower < np.inf) & (upper > -np.inf)


def _limits(given: object, size: int, as_pairs: bool | None) -> np.ndarray:
    """The lows and highs of `size` parameters, as two rows."""
    if hasattr(given, "lb") and hasattr(given, "ub"):
        given, as_pairs = (given.lb, given.ub), False
    rows = list(given) if np.iterable(given) else []  # type: ignore[call-overload]
    by_sides, by_pairs = _sides(rows, size), None
    table = np.array(rows, dtype=object)
    if table.shape[-1] == 2 and table.size == 2 * size:
        by_pairs = _sides(list(table.reshape(-1, 2).T), size)
    readings = [each for each in (by_pairs, by_sides) if each is not None]
    if not readings:
        raise ValueError(
            f"bounds must be one (low, high) pair, a pair for each of the {size} parameters, "
            f"(lows, highs), or a dict of pairs by name; got {given!r:.80}"
        )
    if as_pairs is None and len(readings) == 2 and not np.array_equal(readings[0], readings[1]):
        valid = [each for each in readings if _are_ordered(each).all()]
        inner = {type(row) is tuple for row in rows}
        if len(valid) == 1:
            return valid[0]
        if valid and (type(given) not in (list, tuple) or inner != {type(given) is list}):
            raise ValueError(
                "For two parameters these bounds could be two (low, high) pairs or (lows, highs). "
                "Write a dict, {0: (low, high), 1: (low, high)}, or scipy.optimize.Bounds."
            )
        as_pairs = type(given) is list
    return readings[0 if as_pairs else -1]


def _sides(rows: list[object], size: int) -> np.ndarray | None:
    """`rows` read as (lows, highs), if they can be."""
    sides = [np.ravel(np.array(row, dtype=object)) for row in rows] if len(rows) == 2 else []
    if not sides or any(len(side) not in (1, size) for side in sides):
        return None
    limits = np.empty((2, size))
    for k, (side, absent) in enumerate(zip(sides, (-np.inf, np.inf), strict=True)):
        limits[k] = real_array([absent if each is None else each for each in side], "bounds")
    return limits
