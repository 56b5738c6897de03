"""New arrays that Tensors can be written into: `like=` and the `_like` constructors."""

from typing import Any

import numpy as np

from autograd_core.graph.dispatch import GIVE_ARRAYS, TAKE_LIKE, implements
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import trace_of
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.numpy_api.shapes import as_shape, in_order
from autograd_core.ops.elementwise import cast, identity
from autograd_core.ops.layout import with_rank
from autograd_core.typing import Array, ArrayLike, DType, Function, ShapeLike


def alongside(data: ArrayLike, like: Tensor) -> Any:
    """`data` on the trace of `like`. Integers and booleans need none unless it is a capture."""
    if isinstance(data, Tensor):
        return fresh(data)
    lifted = trace_of(like).record(identity, (data,), {})
    return lifted if isinstance(lifted, Tensor) else np.array(lifted)


def _takes_like(*functions: Function) -> Function:
    TAKE_LIKE.update(functions)
    GIVE_ARRAYS.update(functions)
    return implements(*functions)


@_takes_like(np.array)
def array(
    object: ArrayLike,
    dtype: DType | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Tensor,
) -> Array:
    data = operand(object)
    data = data if dtype is None else cast(data, dtype)
    if not copy and isinstance(data, Tensor):
        data = in_order(data, order) if order in ("C", "F") and data.shape else data
        return data if data.ndim >= ndmin else data[(None,) * (ndmin - data.ndim)]
    made = alongside(with_rank(data, ndmin), like)
    return np.copy(made, "F") if order == "F" else made


@_takes_like(np.asarray, np.asanyarray)
def asarray(
    a: ArrayLike,
    dtype: DType | None = None,
    order: str | None = None,
    *,
    device: object = None,
    copy: bool | None = None,
    like: Tensor,
) -> Array:
    return array(a, dtype, copy=copy, order=order, like=like)


_takes_like(np.ascontiguousarray)(
    lambda a, dtype=None, *, like: array(a, dtype, copy=None, order="C", ndmin=1, like=like)
)


@_takes_like(np.full)
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DType | None = None,
    order: str = "C",
    *,
    device: object = None,
    like: Tensor,
) -> Array:
    fill = operand(fill_value)
    fill = fill if dtype is None else cast(fill, dtype)
    return alongside(np.broadcast_to(fill, as_shape(shape)), like)


@implements(np.full_like)
def full_like(
    a: Tensor,
    fill_value: ArrayLike,
    dtype: DType | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: object = None,
) -> Array:
    dtype = a.dtype if dtype is None else dtype
    return full(a.shape if shape is None else shape, fill_value, dtype, like=a)


def _register_constructor(function: Function) -> None:
    _takes_like(function)(
        lambda *args, like, **options: alongside(function(*args, **options), like)
    )


for _function in (np.zeros, np.ones, np.eye, np.identity, np.tri, np.arange):
    _register_constructor(_function)

_takes_like(np.empty)(lambda *args, **options: np.zeros(*args, **options))
implements(np.zeros_like, np.empty_like)(
    lambda a, *args, **options: full_like(a, 0, *args, **options)
)
implements(np.ones_like)(lambda a, *args, **options: full_like(a, 1, *args, **options))
GIVE_ARRAYS.update([np.copy, np.empty_like, np.full_like, np.ones_like, np.zeros_like])
