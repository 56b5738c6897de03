"""`scipy.interpolate`: cubic splines in their knots, their values and where they are read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.interpolate as si
from numpy.lib.array_utils import normalize_axis_index
from scipy.interpolate import *  # noqa: F403

from autograd_core.numpy_api.operands import operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.numpy_api.sparse import SparseTensor
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.gathering import gather
from autograd_core.scipy._linear import solve_sparse
from autograd_core.scipy._overriding import holds_tensor
from autograd_core.transforms.faults import holds
from autograd_core.typing import Array, ArrayLike

__all__ = si.__all__

Extrapolation = bool | str | None
# A name, or the order of a derivative and its value.
Condition = str | tuple[int, ArrayLike]
# The coefficients of some knots' slopes, and what their sum must be.
_Row = tuple[list[tuple[int, Array | float]], Array]

_NAMED_CONDITIONS = {"clamped": (1, 0.0), "natural": (2, 0.0)}


@dataclass(frozen=True, eq=False)
class _Pieces:
    """A piecewise polynomial, with the attributes of SciPy's `PPoly`."""

    c: Array
    x: Array
    extrapolate: Extrapolation
    axis: int

    def _along(self, values: Array) -> Array:
        """`values`, with an axis of length one for each of the spline's own."""
        return values.reshape(values.shape + (1,) * (self.c.ndim - 2))

    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: Extrapolation = None) -> Array:
        if nu < 0:
            raise ValueError("Order of derivative cannot be negative")
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        x, knots = cast(operand(x), float), self.x
        points = x.ravel()
        if extrapolate == "periodic":
            points = knots[0] + (points - knots[0]) % (knots[-1] - knots[0])
        piece = np.searchsorted(knots[1:-1], points, side="right")
        offsets = self._along(points - gather(knots, piece, axis=0))
        values, *lower = gather(self.derivative(nu).c, self._along(piece)[None], axis=1)
        for coefficient in lower:
            values = values * offsets + coefficient
        is_unknown = (
            np.isnan(points) if extrapolate else ~((points >= knots[0]) & (points <= knots[-1]))
        )
        values = values * self._along(where(is_unknown, np.nan, 1.0))
        values = values.reshape(x.shape + self.c.shape[2:])
        return moveaxis(values, range(x.ndim), range(self.axis, self.axis + x.ndim))

    def derivative(self, nu: int = 1) -> _Pieces:
        if nu < 0:
            return self.antiderivative(-nu)
        factors = np.array([math.perm(power, nu) for power in range(len(self.c))[::-1]], float)
        c = self.c * self._along(factors[:, None]) if nu else self.c
        return replace(self, c=c[: max(len(c) - nu, 1)])

    def antiderivative(self, nu: int = 1) -> _Pieces:
        if nu <= 0:
            return self.derivative(-nu)
        powers = self._along(np.arange(len(self.c), 0.0, -1)[:, None])
        c = self.c / powers
        areas = np.sum(c * self._along(np.diff(self.x)) ** powers, axis=0)
        c = np.concatenate([c, (np.cumsum(areas, axis=0) - areas)[None]])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return _Pieces(c, self.x, extrapolate, self.axis).antiderivative(nu - 1)

    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: Extrapolation = None) -> Array:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        integral, first, last = self.antiderivative(), self.x[0], self.x[-1]
        area = integral(b, 0, extrapolate) - integral(a, 0, extrapolate)
        if extrapolate != "periodic":
            return area
        return area + ((b - first) // (last - first) - (a - first) // (last - first)) * integral(
            last
        )


def _end_row(condition: Condition, h: Array, m: Array, end: int, is_parabola: bool) -> _Row:
    """One end's equation. Widths h and secants m count from that end, which is knot `end`."""
    inward = -1 if end else 1
    if condition != "not-a-knot":
        order, value = _NAMED_CONDITIONS[condition] if isinstance(condition, str) else condition
        value = operand(value).ravel() * np.ones(m.shape[1:])
        if order == 1:
            return [(end, 1.0)], value
        if order == 2:
            return [(end, 2.0), (end + inward, 1.0)], 3 * m[0] - inward * value * h[0] / 2
        raise ValueError("The specified derivative order must be 1 or 2.")
    if len(h) == 1:
        return [(end, 1.0)], m[0]
    if is_parabola:
        return [(end, 1.0), (end + inward, 1.0)], 2 * m[0]
    both = h[0] + h[1]
    total = ((h[0] + 2 * both) * h[1] * m[0] + h[0] ** 2 * m[1]) / both
    return [(end, h[1]), (end + inward, both)], total


def _knot_slopes(h: Array, m: Array, conditions: Sequence[Condition]) -> Array:
    """The slopes that make the curvature continuous, from the pieces' widths and secants."""
    last = len(h)
    is_periodic = conditions[0] == "periodic"
    inner = np.arange(0 if is_periodic else 1, last)
    before = (inner - 1) % last
    entries = [h[inner], 2 * (h[before] + h[inner]), h[before]]
    rows, columns = [np.arange(len(inner))] * 3, [before, inner, inner + 1]
    totals = [3 * (h[inner, None] * m[before] + h[before, None] * m[inner])]
    if is_periodic:
        ends: list[_Row] = [([(0, 1.0), (last, -1.0)], np.zeros(m.shape[1:]))]
    else:
        is_parabola = last == 2 and all(each == "not-a-knot" for each in conditions)
        ends = [
            _end_row(conditions[0], h, m, 0, is_parabola),
            _end_row(conditions[1], h[::-1], m[::-1], last, is_parabola),
        ]
    for row, (terms, total) in enumerate(ends, len(inner)):
        rows.append(np.full(len(terms), row))
        columns.append(np.array([knot for knot, _ in terms]))
        entries.append(np.stack([operand(weight) for _, weight in terms]))
        totals.append(total[None])
    places = np.concatenate(rows), np.concatenate(columns)
    matrix = SparseTensor(np.concatenate(entries), *places, (last + 1, last + 1))
    return solve_sparse(matrix, np.concatenate(totals))


def _spline(
    x: ArrayLike,
    y: ArrayLike,
    axis: int = 0,
    bc_type: str | Sequence[Condition] = "not-a-knot",
    extrapolate: Extrapolation = None,
) -> _Pieces:
    x, y = cast(operand(x), float), operand(y)
    axis = normalize_axis_index(axis, y.ndim)
    y = moveaxis(cast(y, np.result_type(y.dtype, float)), axis, 0)
    if x.ndim != 1 or len(x) < 2 or len(x) != len(y):
        raise ValueError(f"x needs two knots or more, one for each y, but has shape {x.shape}.")
    h, flat = np.diff(x), y.reshape(len(y), -1)
    if not (holds(np.isfinite(x)) and holds(np.isfinite(y))):
        raise ValueError("`x` and `y` must contain only finite values.")
    if not holds(h > 0):
        raise ValueError("`x` must be strictly increasing sequence.")
    conditions = [bc_type] * 2 if isinstance(bc_type, str) else bc_type
    is_periodic = bc_type == "periodic"
    names = {each for each in conditions if isinstance(each, str)}
    if len(conditions) != 2 or not (is_periodic or names <= {"not-a-knot", *_NAMED_CONDITIONS}):
        raise ValueError(f"{bc_type=} is not allowed.")
    shapes = {operand(each[1]).shape for each in conditions if not isinstance(each, str)}
    if shapes - {(), y.shape[1:]}:
        raise ValueError(f"An end condition's value needs shape {y.shape[1:]}, not {shapes}.")
    if is_periodic and not holds(np.isclose(y[0], y[-1], rtol=1e-15, atol=1e-15)):
        raise ValueError("The first and last `y` must be identical when bc_type='periodic'.")
    widths = h[:, None]
    secants = np.diff(flat, axis=0) / widths
    slopes = _knot_slopes(h, secants, conditions)
    excess = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
    c = np.stack(
        [excess / widths, (secants - slopes[:-1]) / widths - excess, slopes[:-1], flat[:-1]]
    )
    if extrapolate is None:
        extrapolate = "periodic" if is_periodic else True
    return _Pieces(c.reshape(4, len(h), *y.shape[1:]), x, extrapolate, axis)


class CubicSpline(si.CubicSpline):
    """The piecewise cubic through (x, y) whose slope and curvature are continuous.

    With Tensors among its data it can be called, and has `derivative`, `antiderivative` and
    `integrate`. Made from plain data it is SciPy's, and takes Tensors in those too.

    >>> import autograd_core as ag
    >>> float(ag.grad(CubicSpline([0, 1, 2, 3], [0, 1, 8, 27]))(2.0).round(9))
    12.0
    """

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if holds_tensor(*args, *options.values()):
            return _spline(*args, **options)
        return super().__new__(cls)

    def _pieces(self) -> _Pieces:
        return _Pieces(self.c, self.x, self.extrapolate, self.axis)

    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: Extrapolation = None) -> Array:
        """The `nu`-th derivative at x."""
        return (self._pieces() if holds_tensor(x) else super().__call__)(x, nu, extrapolate)

    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: Extrapolation = None) -> Array:
        """The integral from a to b."""
        return (self._pieces().integrate if holds_tensor(a, b) else super().integrate)(
            a, b, extrapolate
        )
