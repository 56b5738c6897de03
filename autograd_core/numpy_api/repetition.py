"""Repeating, shifting and padding."""

import math
from typing import Any, Literal

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.operands import flat_unless, fresh, known, operand
from autograd_core.numpy_api.shapes import as_shape, read_only_view
from autograd_core.ops.cumulative import part
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import resized
from autograd_core.ops.layout import expand, reshape_to, with_rank
from autograd_core.typing import Array, ArrayLike, Axis, Function, ShapeLike

GIVE_ARRAYS.update([np.tile, np.resize, np.roll, np.pad, stride_tricks.sliding_window_view])


@implements(np.tile)
def tile(A: ArrayLike, reps: ShapeLike) -> Array:
    counts = as_shape(known(reps))
    a = with_rank(operand(A), len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    spaced = reshape_to(a, tuple(n for size in a.shape for n in (1, size)))
    copies = np.broadcast_to(spaced, tuple(n for pair in pairs for n in pair))
    return fresh(reshape_to(copies, tuple(map(math.prod, pairs))))


@implements(np.repeat)
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    a, axis = flat_unless(a, axis)
    counts = np.asarray(known(repeats))
    if counts.size != 1:
        return np.take(a, np.repeat(np.arange(a.shape[axis]), counts), axis)
    (count,) = as_shape(counts.item())
    spaced = np.expand_dims(a, axis + 1)
    copies = np.broadcast_to(spaced, resized(spaced.shape, axis + 1, count))
    return fresh(reshape_to(copies, resized(a.shape, axis, a.shape[axis] * count)))


@implements(np.resize)
def resize(a: Array, new_shape: ShapeLike) -> Array:
    shape = as_shape(new_shape)
    size = math.prod(shape)
    if not a.size:
        return np.zeros_like(a, shape=shape)
    return tile(a.ravel(), math.ceil(size / a.size))[:size].reshape(shape)


@implements(np.roll)
def roll(a: Array, shift: ShapeLike, axis: Axis = None) -> Array:
    if axis is None:
        return reshape_to(roll(a.ravel(), shift, 0), a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for steps, each in np.broadcast(known(shift), axes):
        cut = -int(steps) % max(a.shape[each], 1)
        if cut:
            a = np.concatenate([part(a, each, slice(cut, None)), part(a, each, slice(cut))], each)
    return fresh(a)


@implements(np.meshgrid)
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Array, ...]:
    vectors = [operand(x) for x in xi]
    grids = np.meshgrid(*[np.empty(x.size, bool) for x in vectors], sparse=True, indexing=indexing)
    lines = [x.reshape(grid.shape) for x, grid in zip(vectors, grids, strict=True)]
    return tuple(
        x.copy() if copy else x for x in (lines if sparse else np.broadcast_arrays(*lines))
    )


@implements(stride_tricks.sliding_window_view)
def sliding_window_view(x: Tensor, window_shape: ShapeLike, axis: Axis = None) -> Array:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)

    def read(base: Array) -> Array:
        for width, each in zip(as_shape(window_shape), axes, strict=True):
            count = base.shape[each] - width + 1
            if count < 1:
                raise ValueError(f"a window of {width} does not fit shape {x.shape}")
            base = np.stack([part(base, each, slice(k, k + count)) for k in range(width)], -1)
        return base

    return read_only_view(
        x, read, lambda a: stride_tricks.sliding_window_view(a, window_shape, axis)
    )


def _per_side(values: ArrayLike, ndim: int) -> Array:
    """One value for each side of each axis."""
    return np.broadcast_to(operand(values), (ndim, 2))


_STATISTICS: dict[str, Function] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
_COPYING = ("edge", "wrap", "reflect", "symmetric")
# The one keyword that each mode takes.
_KEYWORDS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys((*_COPYING, "empty"), ""),
}


def _margin(a: Array, axis: int, side: int, width: int, mode: str, option: Array) -> Array:
    """The `width` slices that pad `a` before (side 0) or after (side 1) along `axis`."""
    if mode in _STATISTICS:
        length = min(int(option), a.shape[axis])
        nearest = part(a, axis, slice(a.shape[axis] - length, None) if side else slice(length))
        option = _STATISTICS[mode](nearest, axis=axis, keepdims=True)
        option = option if a.dtype.kind in "fc" else np.rint(option)
    elif mode == "linear_ramp":
        ramp = np.linspace(option, part(a, axis, -side), width, False, dtype=a.dtype, axis=axis)
        option = np.flip(ramp, axis) if side else ramp
    return expand(cast(option, a.dtype), resized(a.shape, axis, width))


def _widths(pad_width: ArrayLike, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        given = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(ndim)]
    widths = _per_side(known(pad_width), ndim)
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError("pad_width must hold integers that are not negative.")
    return np.asarray(widths).tolist()


@implements(np.pad)
def pad(array: Tensor, pad_width: ArrayLike, mode: Any = "constant", **options: ArrayLike) -> Array:
    a: Array = fresh(array)
    if options.get("reflect_type") == "even":
        del options["reflect_type"]
    if mode not in _KEYWORDS or options.keys() - {_KEYWORDS[mode]}:
        raise UnsupportedError(f"np.pad does not support mode {mode!r} with {options} on Tensors.")
    default, given = a.size if mode in _STATISTICS else 0, options.get(_KEYWORDS[mode])
    values = _per_side(default if given is None else given, a.ndim)
    for axis, sides in enumerate(_widths(pad_width, a.ndim)):
        if not any(sides):
            continue
        if mode in _COPYING:
            a = np.take(a, np.pad(np.arange(a.shape[axis]), sides, mode), axis)
        else:
            before, after = (_margin(a, axis, k, sides[k], mode, values[axis, k]) for k in (0, 1))
            a = np.concatenate([piece for piece in (before, a, after) if piece.shape[axis]], axis)
    return a
