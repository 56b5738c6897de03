"""Functions whose results are positions, truth values or types, and so have no slope."""

from functools import partial
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import implements
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.operands import (
    equality,
    flat_unless,
    known,
    only_real,
    operand,
    promoted,
    weak_operand,
)
from autograd_core.numpy_api.reductions import with_kept
from autograd_core.numpy_api.selection import take
from autograd_core.ops import ordering
from autograd_core.ops.arithmetic import equal, not_equal
from autograd_core.ops.layout import move_axis, reshape_to
from autograd_core.ops.opaque import along_last_axis
from autograd_core.typing import Array, ArrayLike, Function


def _register_position(function: Function, primitive: Primitive) -> None:
    @implements(function)
    def position(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        rows, along = flat_unless(a, axis)
        return with_kept(primitive(move_axis(rows, along, rows.ndim - 1)), a, axis, keepdims)


for _function, _primitive in ordering.POSITIONS.items():
    _register_position(_function, _primitive)


@implements(np.argsort)
def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    """Always stable, which every `kind` allows."""
    a, axis = flat_unless(a, axis)
    return move_axis(ordering.argsort(move_axis(a, axis, a.ndim - 1)), a.ndim - 1, axis)


implements(np.argpartition)(lambda a, kth, axis=-1, kind=None: argsort(a, axis))


@implements(np.searchsorted)
def searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    a, v = promoted(a, v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted needs a sorted vector, not shape {a.shape}.")
    a = a if sorter is None else take(a, sorter)
    return ordering.searchsorted(a, reshape_to(v, (v.size,)), side=side).reshape(v.shape)[()]


def _is_falling(bins: np.ndarray) -> np.ndarray:
    before, after = bins[..., :-1], bins[..., 1:]
    falls = np.any(after < before, axis=-1)
    if np.any(falls & np.any(after > before, axis=-1)):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return falls


_falling = along_last_axis("digitize", _is_falling, lambda a: (a.shape[:-1], np.dtype(bool)))


@implements(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    x, bins, side = only_real(x), only_real(bins), "left" if right else "right"
    falling = len(bins) - searchsorted(bins[::-1], x, side)
    return np.where(_falling(bins), falling, searchsorted(bins, x, side))[()]


def _register_on_values(*functions: Function) -> None:
    def on_values(function: Function, *args: object, **options: object) -> object:
        return function(*known(args), **known(options))

    for function in functions:
        implements(function)(partial(on_values, function))


# Their results decide shapes or Python's branches, so they need the values at once.
_register_on_values(np.isin, np.lexsort, np.array_equiv, np.linalg.matrix_rank)

# These ask only for truth values, which `jit` can guard.
for _function in (np.nonzero, np.flatnonzero, np.argwhere):
    implements(_function)(
        partial(lambda function, a: function(known(equality(not_equal, a, 0))), _function)
    )


@implements(np.allclose)
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Only the answer is asked for, so that under `jit` an assert on it is one guard."""
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    if a1 is None or a2 is None or (a := operand(a1)).shape != (b := operand(a2)).shape:
        return False
    same = equality(equal, a, b)
    return bool(np.all(same | (a != a) & (b != b) if equal_nan else same))


@implements(np.isclose)
@np.errstate(invalid="ignore")
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = weak_operand(a), weak_operand(b)
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.result_type)
def result_type(*items: Any) -> np.dtype:
    return np.result_type(*[item.dtype if isinstance(item, Tensor) else item for item in items])


implements(np.isposinf)(lambda x: only_real(x) == np.inf)
implements(np.isneginf)(lambda x: only_real(x) == -np.inf)
implements(np.diag_indices_from)(lambda arr: np.diag_indices(len(arr), arr.ndim))
implements(np.tril_indices_from)(lambda arr, k=0: np.tril_indices(len(arr), k, arr.shape[1]))
implements(np.triu_indices_from)(lambda arr, k=0: np.triu_indices(len(arr), k, arr.shape[1]))
