"""The elementwise functions."""

from typing import Any

import numpy as np

from autograd_core.graph.dispatch import REGISTRY, implements, lookup, spelling
from autograd_core.graph.errors import UnsupportedError
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.ops import arithmetic, elementwise, transcendental
from autograd_core.ops.elementwise import Elementwise, cast

for _module in (arithmetic, transcendental):
    for _primitive in vars(_module).values():
        if isinstance(_primitive, Elementwise) and isinstance(_primitive.function, np.ufunc):
            REGISTRY[_primitive.function] = _primitive

implements(np.positive)(fresh)


@implements("ufunc_options")
def call_with_options(
    ufunc: np.ufunc, args: Any, out: Any, where: Any = True, dtype: Any = None, **others: Any
) -> Any:
    if others or (where is not True and out is None):
        raise UnsupportedError(
            f"{spelling(ufunc)} takes only dtype=, out= and, with out=, where= on Tensors."
        )
    if dtype is not None:
        args = [cast(operand(arg), dtype) for arg in args]
    result = lookup(ufunc)(*args)
    return result if where is True else np.where(where, result, out)


@implements(np.power)
def power(x: Any, y: Any) -> Any:
    return arithmetic.square(x) if type(y) is int and y == 2 else arithmetic.power(x, y)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition.value)
    return elementwise.where(cast(operand(condition), bool), *choices)


@implements(np.astype)
def astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    if np.dtype(dtype).kind not in "fiub":
        raise UnsupportedError(f"A Tensor holds real numbers, and cannot become {np.dtype(dtype)}.")
    return fresh(cast(x, dtype)) if copy else cast(x, dtype)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    a = fresh(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)
