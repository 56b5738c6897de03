"""Reductions along axes."""

import math
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.primitive import Primitive
from autograd_core.numpy_api.operands import axes_of, fresh
from autograd_core.ops.elementwise import cast
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.layout import kept_shape, reduce_sum, reshape_to


def reduce(primitive: Primitive, a: Any, axis: Any, keepdims: bool) -> Any:
    axes = axes_of(axis, a.ndim)
    result = primitive(a, axes=axes) if axes else fresh(a)
    return reshape_to(result, kept_shape(a.shape, axes)) if keepdims else result


@implements(np.sum)
def sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is None and a.dtype.kind != "f":
        dtype = np.zeros(0, a.dtype).sum().dtype
    return reduce(reduce_sum, a if dtype is None else cast(a, dtype), axis, keepdims)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is None and a.dtype.kind != "f":
        dtype = np.float64
    count = math.prod(a.shape[each] for each in axes_of(axis, a.ndim))
    return sum(a, axis, dtype, keepdims=keepdims) / count


@implements(np.max, np.amax)
def max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(reduce_max, a, axis, keepdims)


@implements(np.min, np.amin)
def min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(reduce_min, a, axis, keepdims)


@implements(np.any)
def any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(reduce_sum, cast(a, bool), axis, keepdims)


@implements(np.all)
def all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ~any(np.logical_not(a), axis, keepdims=keepdims)
