"""Moments, and the reductions that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api import reductions
from autograd_core.numpy_api.operands import doubled, fresh, operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.complex import conj, from_parts, imag, squared_size
from autograd_core.ops.elementwise import cast, is_complex, real, where
from autograd_core.ops.kinks import root, square_under_root
from autograd_core.ops.layout import expand
from autograd_core.typing import Array, ArrayLike, Axis, DType, Function


def _spread(square: Callable[[Array], Array], finish: Callable[[Array], Array]) -> Function:
    def spread(
        a: ArrayLike,
        axis: Axis = None,
        dtype: DType | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> Array:
        a = as_float(operand(a)) if dtype is None else cast(operand(a), dtype)
        if mean is None:
            mean = reductions.mean(a, axis, keepdims=True, where=where)
        total = reductions.sum(squared_size(a - mean, square), axis, keepdims=keepdims, where=where)
        count = reductions.count_of(a, axis, keepdims, where)
        freedom = np.maximum(count - (ddof if correction is None else correction), 0)
        return finish(total / cast(freedom, total.dtype))

    return spread


var = implements(np.var)(_spread(np.square, fresh))
std = implements(np.std)(_spread(square_under_root, root))


def _register_skipping(function: Function, reduction: Function) -> None:
    @implements(function)
    def skipping(a: ArrayLike, *args: Any, where: ArrayLike = True, **options: Any) -> Array:
        return reduction(a, *args, where=~np.isnan(a) & where, **options)


_register_skipping(np.nansum, np.sum)
_register_skipping(np.nanprod, np.prod)
_register_skipping(np.nanmean, np.mean)
_register_skipping(np.nanvar, np.var)
_register_skipping(np.nanstd, np.std)


def without_nan(a: Array, fill: float) -> Array:
    return where(np.isnan(a), fill, a) if is_differentiable(a.dtype) else a


def _register_extreme(function: Function, extreme: Function, loser: float) -> None:
    @implements(function)
    def skipping(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
        result = extreme(without_nan(a, loser), axis, keepdims=keepdims)
        if a.dtype.kind != "f":
            return result
        return where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, result)


_register_extreme(np.nanmax, np.max, -np.inf)
_register_extreme(np.nanmin, np.min, np.inf)
implements(np.nancumsum)(lambda a, axis=None, dtype=None: np.cumsum(without_nan(a, 0), axis, dtype))
implements(np.nancumprod)(
    lambda a, axis=None, dtype=None: np.cumprod(without_nan(a, 1), axis, dtype)
)


@implements(np.average)
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = operand(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = result.dtype.type(reductions.count_of(a, axis))
    else:
        weights = operand(weights)
        if weights.shape != a.shape:
            axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
            if axis is None or weights.shape != tuple(a.shape[each] for each in axes):
                raise ValueError(f"weights of shape {weights.shape} do not fit {a.shape}, {axis=}")
            padded = weights.reshape(weights.shape + (1,) * (a.ndim - weights.ndim))
            weights = moveaxis(padded, range(len(axes)), axes)
        weighted = np.sum(as_float(a) * weights, axis, keepdims=keepdims)
        total = np.sum(weights, axis, weighted.dtype, keepdims=keepdims)
        result = weighted / total
    return (result, expand(total, result.shape)) if returned else result


def _variables(m: ArrayLike, rowvar: bool) -> Array:
    m = operand(m)
    if m.ndim > 2:
        raise ValueError(f"Observations must have one or two axes, not shape {m.shape}.")
    return np.atleast_2d(m if rowvar else m.T)


@implements(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DType | None = None,
) -> Array:
    rows = [_variables(each, rowvar) for each in (m, y) if each is not None]
    data = doubled(np.concatenate(rows)) if dtype is None else cast(np.concatenate(rows), dtype)
    ones = np.ones(data.shape[1], np.finfo(data.dtype).dtype)
    counts, trust = (ones if w is None else operand(w) for w in (fweights, aweights))
    weights = cast(counts * trust, ones.dtype)
    mean, total = average(data, 1, weights, returned=True, keepdims=True)
    ddof = (0 if bias else 1) if ddof is None else ddof
    freedom = np.maximum(total.real - ddof * np.sum(weights * trust) / total.real, 0)
    centred = data - mean
    return np.squeeze(centred @ conj(centred * weights).T / freedom)[()]


GIVE_ARRAYS.add(np.cov)


@implements(np.corrcoef)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DType | None = None
) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(np.diagonal(covariance).real)
    scaled = covariance / deviations[:, None] / deviations
    if is_complex(scaled):
        return from_parts(np.clip(real(scaled), -1, 1), np.clip(imag(scaled), -1, 1))
    return np.clip(scaled, -1, 1)
