"""Differences, integrals, interpolation and evenly spaced numbers."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd_core.graph.dispatch import GIVE_VIEWS, implements
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api.operands import (
    doubled,
    fresh,
    only_real,
    operand,
    promoted,
    weak_operand,
)
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.cumulative import part
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.gathering import gather, resized
from autograd_core.ops.layout import expand, reshape_to
from autograd_core.typing import Array, ArrayLike, Axis, DType, Function


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    return part(a, axis, slice(None, -1)), part(a, axis, slice(1, None))


GIVE_VIEWS.add(np.diff)


@implements(np.diff)
def diff(
    a: Array,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    if n < 0:
        raise ValueError(f"The order of a difference cannot be negative, but is {n}.")
    if n == 0:
        return a
    a = operand(a)
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        pieces = [operand(piece) for piece in (prepend, a, append) if piece is not None]
        edge = resized(a.shape, axis, 1)
        a = np.concatenate([piece if piece.ndim else expand(piece, edge) for piece in pieces], axis)
    for _ in range(n):
        before, after = _neighbours(a, axis)
        a = after != before if a.dtype.kind == "b" else after - before
    return a


@implements(np.ediff1d)
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    steps = diff(operand(ary).ravel())
    pieces = [piece for piece in (to_begin, steps, to_end) if piece is not None]
    return np.concatenate(pieces, axis=None, dtype=steps.dtype)


def _gradient_along(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    """The slopes of the parabolas through each three neighbours, from divided differences."""
    f = moveaxis(f, axis, -1)
    size = f.shape[-1]
    if size <= edge_order or spacing.shape not in ((), (size,)):
        raise ValueError(f"gradient: too few points ({size}), or not one coordinate for each")
    steps = cast(diff(spacing) if spacing.ndim else expand(spacing, (size - 1,)), f.dtype)
    slopes = diff(f) / steps
    spans = steps[:-1] + steps[1:]
    if spacing.ndim:
        inner = (slopes[..., :-1] * steps[1:] + slopes[..., 1:] * steps[:-1]) / spans
    else:
        inner = (f[..., 2:] - f[..., :-2]) / spans
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return moveaxis(np.concatenate([first, inner, last], axis=-1), -1, axis)


@implements(np.gradient)
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    f = as_float(operand(f))
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [operand(spacing) for spacing in varargs or (1.0,)]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError("gradient needs one spacing for each axis, and edge_order 1 or 2.")
    results = [_gradient_along(f, *pair, edge_order) for pair in zip(spacings, axes, strict=True)]
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid)
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    y = operand(y)
    along = normalize_axis_index(axis, y.ndim)
    if x is None:
        steps = weak_operand(dx)
    elif (x := operand(x)).ndim == 1:
        steps = diff(x).reshape(resized((1,) * y.ndim, along, -1))
    else:
        steps = diff(x, axis=axis)
    before, after = _neighbours(y, along)
    return np.sum(steps * (before + after) / 2, axis=axis)


@implements(np.unwrap)
def unwrap(
    p: Array, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Array:
    if discont is not None and np.ndim(discont):  # NumPy's versions differ on an array
        raise UnsupportedError("On Tensors, unwrap takes a single number as `discont`.")
    steps = diff(
        only_real(p), axis=axis, prepend=part(p, normalize_axis_index(axis, p.ndim), slice(1))
    )
    turns = np.sign(steps) * np.ceil(np.abs(steps) / period - 0.5)
    turns = turns if discont is None else where(np.abs(steps) < discont, 0, turns)
    return p - period * np.cumsum(turns, axis)


@implements(np.interp)
@np.errstate(all="ignore")
def interp(
    x: Array,
    xp: Array,
    fp: Array,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Array:
    """At a knot the slope is that of the piece to its right, or of the last piece."""
    x, xp, fp = cast(operand(x), float), cast(operand(xp), float), doubled(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}.")
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = gather(xp % period, order, axis=0), gather(fp, order, axis=0)
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    points = x.ravel()
    start = np.searchsorted(xp[1:-1], points, side="right")
    ends = (start, start + (len(xp) > 1))
    x0, x1, f0, f1 = (gather(values, end, axis=0) for values in (xp, fp) for end in ends)
    inside = where(x0 == x1, f1, f0 + (points - x0) / (x1 - x0) * (f1 - f0))
    if not (isinstance(fp, np.ndarray) and np.isfinite(fp).all()):
        # An infinite or missing value takes over its two pieces, but not their other knots.
        taken = where(points == x1, f1, where(points == x0, f0, f0 + f1 + points))
        inside = where(np.isfinite(f0) & np.isfinite(f1), inside, taken)
    values = where(points > xp[-1], fp[-1] if right is None else right, inside)
    values = where(points < xp[0], fp[0] if left is None else left, values)
    return reshape_to(values, x.shape)[()]


@implements(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    axis: int = 0,
) -> Any:
    start, stop = weak_operand(start), weak_operand(stop)
    span = as_float(stop - start)
    if operator.index(num) < 0:
        raise ValueError(f"The number of samples cannot be negative, but is {num}.")
    intervals = num - 1 if endpoint else num
    step = span / max(intervals, 1)
    counts = np.arange(num, dtype=span.dtype).reshape(num, *[1] * span.ndim)
    points = counts * step + start
    if intervals > 0 and endpoint:
        points = where(counts == intervals, stop, points)
    if dtype is not None:
        points = cast(points if np.dtype(dtype).kind in "fc" else np.floor(points), dtype)
    points = fresh(moveaxis(points, 0, axis))
    return (points, step if intervals > 0 else np.nan) if retstep else points


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    *,
    axis: int = 0,
) -> Array:
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(*promoted(start, stop, base))
    return moveaxis(np.power(base, linspace(start, stop, num, endpoint)), 0, axis)


@implements(np.geomspace)
def geomspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, *, axis: int = 0
) -> Array:
    start, stop = map(doubled, promoted(start, stop))
    sign = np.sign(start)
    points = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    return moveaxis(points, 0, axis)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Array:
    axis = normalize_axis_index(axis, arr.ndim)
    rows = moveaxis(arr, axis, -1)
    outer = rows.shape[:-1]
    results = np.stack([func1d(rows[index], *args, **kwargs) for index in np.ndindex(outer)])
    own = results.ndim - 1
    results = results.reshape(outer + results.shape[1:])
    return moveaxis(results, range(len(outer), results.ndim), range(axis, axis + own))
