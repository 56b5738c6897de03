"""New arrays that Tensors can be written into: `like=` and the `_like` constructors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import TAKE_LIKE, implements
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import trace_of
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.numpy_api.shapes import as_shape
from autograd_core.ops.elementwise import cast, identity
from autograd_core.ops.layout import with_rank


def alongside(data: Any, like: Tensor) -> Any:
    """`data` on the trace of `like`. Integers and booleans need none unless it is a capture."""
    if isinstance(data, Tensor):
        return fresh(data)
    lifted = trace_of(like).record(identity, (data,), {})
    return lifted if isinstance(lifted, Tensor) else np.array(lifted)


def _takes_like(function: Any) -> Callable[..., Any]:
    TAKE_LIKE.add(function)
    return implements(function)


@_takes_like(np.array)
def array(object: Any, dtype: Any = None, *, ndmin: int = 0, like: Tensor) -> Any:
    data = operand(object)
    data = data if dtype is None else cast(data, dtype)
    return alongside(with_rank(data, ndmin), like)


@_takes_like(np.asarray)
def asarray(a: Any, dtype: Any = None, *, like: Tensor) -> Any:
    if isinstance(a, Tensor):
        return a if dtype is None else cast(a, dtype)
    return array(a, dtype, like=like)


@_takes_like(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, like: Tensor) -> Any:
    fill = operand(fill_value)
    fill = fill if dtype is None else cast(fill, dtype)
    return alongside(np.broadcast_to(fill, as_shape(shape)), like)


@implements(np.full_like)
def full_like(a: Tensor, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = a.dtype if dtype is None else dtype
    return full(a.shape if shape is None else shape, fill_value, dtype, like=a)


def _register_filled(function: Any, like_function: Any, fill: int) -> None:
    _takes_like(function)(lambda shape, dtype=float, *, like: full(shape, fill, dtype, like=like))
    implements(like_function)(
        lambda a, dtype=None, shape=None: full_like(a, fill, dtype, shape=shape)
    )


_register_filled(np.zeros, np.zeros_like, 0)
_register_filled(np.empty, np.empty_like, 0)
_register_filled(np.ones, np.ones_like, 1)

implements(np.copy)(lambda a, order="K": fresh(a))
