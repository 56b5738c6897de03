"""Vector and matrix norms. All have slope 0 at 0."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_core.graph.dispatch import implements
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.ops.complex import squared_size
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.kinks import root, square_under_root
from autograd_core.ops.layout import kept_shape, reshape_to


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_float(x)
    dtype = np.finfo(x.dtype).dtype
    over = {"axis": axis, "keepdims": keepdims}
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors.")
    is_variable = isinstance(ord, Tensor)  # only the general formula has a slope in it
    ord = cast(ord, dtype) if is_variable else 2.0 if ord is None else float(ord)
    if ord == 2 and x.size and not is_variable:
        return root(np.sum(squared_size(x, square_under_root), **over))
    if ord == 0:
        return np.sum(cast(x != 0, dtype), **over)
    if (ord == 1 and not is_variable) or (ord > 0 and not x.size):
        return np.sum(np.abs(x), **over)
    if np.isinf(ord):
        return np.max(np.abs(x), initial=0, **over) if ord > 0 else np.min(np.abs(x), **over)
    total = np.sum(np.abs(x) ** ord, **over)
    # The root's slope is infinite at 0, so a zero vector takes that of its 2-norm.
    is_zero = np.all(x == 0, **over)
    return where(is_zero, 0 * vector_norm(x, axis=axis, keepdims=keepdims), total ** (1 / ord))


def _matrix_norm(x: Any, ord: Any, rows: int, columns: int) -> Any:
    extreme = np.min if ord in (-1, -2, -np.inf) else np.max
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=(rows, columns))
    if ord in (1, -1, np.inf, -np.inf):
        sums = np.sum(np.abs(x), axis=rows if ord in (1, -1) else columns, keepdims=True)
        return extreme(sums, axis=(rows, columns))
    if ord not in (2, -2, "nuc"):
        raise ValueError(f"Invalid norm order {ord!r} for matrices.")
    values = np.abs(np.linalg.svdvals(np.moveaxis(x, (rows, columns), (-2, -1))))
    return np.sum(values, axis=-1) if ord == "nuc" else extreme(values, axis=-1)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("A norm is taken over one axis or two.")
    result = _matrix_norm(as_float(x), ord, *axes)
    return reshape_to(result, kept_shape(x.shape, axes)) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(np.linalg.inv(x), ord=p)
    values = np.linalg.svdvals(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
