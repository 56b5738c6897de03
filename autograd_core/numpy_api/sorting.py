"""Sorting, medians and quantiles."""

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.numpy_api.operands import (
    axes_of,
    flat_unless,
    merged_last,
    only_real,
    operand,
    weak_operand,
    weak_type,
)
from autograd_core.ops.elementwise import also_known_as, cast, stop_gradient, where
from autograd_core.ops.gathering import checked_index, gather, scatter_add
from autograd_core.ops.layout import kept_shape, move_axis, reshape_to
from autograd_core.typing import Array, ArrayLike, Axis, Function


@implements(np.sort)
def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    """A permutation, so that a symmetric function of the result is right at ties to any order."""
    a, axis = flat_unless(a, axis)
    return gather(a, np.argsort(a, axis, stable=True), axis=axis)


implements(np.sort_complex)(lambda a: cast(sort(a), np.sort_complex(np.ones(0, a.dtype)).dtype))
implements(np.partition)(lambda a, kth, axis=-1, kind=None: sort(a, axis))


@np.errstate(invalid="ignore")
def _sharing_ties(ordered: Array) -> Array:
    """The sorted rows unchanged, but with each run of equal values splitting its slope evenly."""
    axis, size = ordered.ndim - 1, ordered.shape[-1]
    runs = np.cumsum(ordered != np.roll(ordered, 1, axis), axis) % size
    fixed = stop_gradient(ordered)
    moves = scatter_add(ordered - fixed, runs, axis=axis, size=size)
    lengths = scatter_add(np.ones(ordered.shape, ordered.dtype), runs, axis=axis, size=size)
    shared = where(np.isfinite(ordered), fixed + gather(moves / lengths, runs, axis=axis), ordered)
    return also_known_as(shared, fixed)


def _between(ordered: Array, position: Array, last: Array, method: str) -> Array:
    """The values at fractional positions in sorted rows whose numbers end at `last`."""

    def at(index: Array) -> Array:
        index = checked_index(cast(index, np.intp), size=ordered.shape[-1])
        return gather(ordered, index, axis=ordered.ndim - 1)

    if method == "linear":
        below = np.where(position == last, np.maximum(last - 1, 0), np.floor(position))
        low, high = at(below), at(below + (last > 0))
        fraction = cast(position - below, ordered.dtype)
        return low * (1 - fraction) + high * fraction
    if method == "midpoint":
        return at(np.floor(position)) / 2 + at(np.ceil(position)) / 2
    rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}.get(method)
    if rounding is None:
        raise UnsupportedError(f"The quantile method {method!r} is not supported on Tensors.")
    return at(rounding(position))


def _quantile(
    a: ArrayLike, q: ArrayLike, axis: Axis, method: str, keepdims: bool, skip_nan: bool
) -> Array:
    a, q, weak = operand(a), operand(q), weak_type(q)
    if not isinstance(q, Tensor) and not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must lie in [0, 1], and percentiles in [0, 100].")
    axes = axes_of(axis, a.ndim)
    ordered = sort(merged_last(as_float(a), axes))
    if not ordered.shape[-1]:
        raise ValueError("An empty array has no median or quantiles.")
    numbers = np.sum(~np.isnan(ordered), axis=-1, keepdims=True)
    last = np.maximum(numbers - 1, 0)
    # A q outside its range whose value is not known yet becomes an index error later.
    position = np.where((q >= 0) & (q <= 1), q, ordered.shape[-1]).ravel() * last
    result = _between(_sharing_ties(ordered), position, last, method)
    if not skip_nan:
        result = where(numbers < ordered.shape[-1], ordered[..., -1:], result)
    if method in ("lower", "higher", "nearest") or (method == "linear" and q.dtype.kind in "iu"):
        result = cast(result, a.dtype)
    elif method == "linear" and not weak:
        result = cast(result, np.result_type(result, q))
    shape = kept_shape(a.shape, axes) if keepdims else result.shape[:-1]
    return reshape_to(move_axis(result, result.ndim - 1, 0), q.shape + shape)[()]


def _register_quantiles(
    median: Function, quantile: Function, percentile: Function, skip_nan: bool
) -> None:
    implements(median)(
        lambda a, axis=None, *, overwrite_input=False, keepdims=False: _quantile(
            a, 0.5, axis, "midpoint", keepdims, skip_nan
        )
    )
    implements(quantile)(
        lambda a, q, axis=None, *, method="linear", keepdims=False: _quantile(
            only_real(a), q, axis, method, keepdims, skip_nan
        )
    )
    implements(percentile)(
        lambda a, q, axis=None, **options: quantile(
            operand(a), weak_operand(q) / 100, axis, **options
        )
    )


_register_quantiles(np.median, np.quantile, np.percentile, skip_nan=False)
_register_quantiles(np.nanmedian, np.nanquantile, np.nanpercentile, skip_nan=True)


@implements(np.unique)
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Array | tuple[Array, ...]:
    _, *extras = np.unique(ar.value, return_index=True, return_inverse=True, return_counts=True)
    counts = extras[-1]
    ordered = sort(ar, None)
    values = (_sharing_ties(ordered) if ar.dtype.kind == "f" else ordered)[counts.cumsum() - counts]
    wanted = (return_index, return_inverse, return_counts)
    chosen = [extra for extra, is_wanted in zip(extras, wanted, strict=True) if is_wanted]
    return (values, *chosen) if chosen else values
