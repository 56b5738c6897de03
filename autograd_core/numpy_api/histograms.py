"""Histograms, and sums by group."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api.operands import (
    doubled,
    holds_tensor,
    known,
    only_real,
    operand,
    weak_operand,
)
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.gathering import scatter_add
from autograd_core.ops.layout import reshape_to
from autograd_core.typing import Array, ArrayLike


@implements(np.histogram)
def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Sequence[ArrayLike] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    counts, (edges,) = _counted([a], [bins], [range], density, weights)
    if not density:
        counts = cast(counts, np.intp if weights is None else operand(weights).dtype)
    return counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Sequence[Any] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:
    points = operand(sample)
    columns = list(np.atleast_2d(points.T if hasattr(sample, "shape") else points))
    weights = None if weights is None else only_real(weights)
    bins = [bins] * len(columns) if isinstance(bins, int | np.integer) else bins
    ranges = [None] * len(columns) if range is None else range
    # Only edges that come from the data have its precision.
    columns = [x if r is None else doubled(x) for x, r in zip(columns, ranges, strict=True)]
    return _counted(columns, bins, ranges, density, weights)


@implements(np.histogram2d)
def histogram2d(
    x: ArrayLike, y: ArrayLike, bins: Any = 10, *args: Any, **options: Any
) -> tuple[Array, ...]:
    is_shared = isinstance(bins, int | np.integer) or len(bins) != 2
    sample = np.stack([operand(x), operand(y)], axis=-1)
    counts, edges = histogramdd(sample, [bins, bins] if is_shared else bins, *args, **options)
    return counts, *edges


def _counted(
    coordinates: Sequence[ArrayLike],
    bins: Sequence[Any],
    ranges: Sequence[Any],
    density: bool | None,
    weights: ArrayLike | None,
) -> tuple[Array, list[Array]]:
    """A count is a step in the data and the edges, so only weights and widths give it a slope."""
    if weights is not None and (weights := operand(weights)).shape != np.shape(coordinates[0]):
        raise ValueError("The weights must have the shape of the data.")
    all_edges = [_bin_edges(*each) for each in zip(coordinates, bins, ranges, strict=True)]
    shares: Any = 1.0 if weights is None else doubled(weights).ravel()
    index: Any = 0
    for a, edges in zip(coordinates, all_edges, strict=True):
        a = only_real(a).ravel()
        shares = where((a >= edges[0]) & (a <= edges[-1]), shares, 0)
        index = index * (len(edges) - 1) + np.searchsorted(edges[1:-1], a, "right")
    shape = tuple(len(edges) - 1 for edges in all_edges)
    counts = reshape_to(scatter_add(shares, index, axis=0, size=math.prod(shape)), shape)
    if density:
        volumes = reduce(np.multiply.outer, [doubled(np.diff(edges)) for edges in all_edges])
        counts = counts / volumes / counts.sum()
    return counts, all_edges


def _bin_edges(a: ArrayLike, bins: Any, range: Sequence[ArrayLike] | None) -> Array:
    if not holds_tensor(a, bins, range):
        return np.histogram_bin_edges(a, bins, range)  # type: ignore[arg-type]
    if isinstance(bins, str):
        bins = len(np.histogram_bin_edges(known(a), bins, known(range))) - 1
    if (edges := operand(bins)).ndim:
        return edges if holds_tensor(edges) else np.histogram_bin_edges([], edges)
    a = as_float(operand(a))
    low, high = (a.min(), a.max()) if range is None else map(weak_operand, range)
    if not holds_tensor(low, high):
        return np.histogram_bin_edges(np.zeros(0, a.dtype), bins, known(range))
    margin = cast(low == high, a.dtype) / 2
    return np.linspace(low - margin, high + margin, bins + 1)


@implements(np.bincount)
def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    if weights is None:
        return np.bincount(known(x), None, minlength)
    size = len(np.bincount(known(x), None, minlength))
    weights = cast(operand(weights), np.float64)
    if weights.shape != np.shape(x):
        raise ValueError("The weights and the list must have the same length.")
    return scatter_add(weights, cast(operand(x), np.intp), axis=0, size=size)
