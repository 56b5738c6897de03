"""Bringing what users pass into the form that primitives take."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd_core.graph.callers import is_users_call
from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.snapshot import as_array
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import tree_map
from autograd_core.ops.arithmetic import USERS_EQUALITIES
from autograd_core.ops.elementwise import Elementwise, cast
from autograd_core.ops.layout import permute, reduced_shape, reshape_to
from autograd_core.typing import Array, ArrayLike, Axis

Value = TypeVar("Value")


def holds_tensor(*values: object) -> bool:
    """Whether any value is a Tensor, or a list or tuple with one inside."""
    for value in values:
        if isinstance(value, Tensor) or (isinstance(value, list | tuple) and holds_tensor(*value)):
            return True
    return False


def operand(data: ArrayLike) -> Array:
    """`data` as a Tensor or an ndarray, without labels. A list that holds Tensors is stacked."""
    if type(data) is np.ndarray:
        return as_array(data)
    if isinstance(data, Tensor):
        return data if data._unlabelled is None else data._unlabelled
    if isinstance(data, list | tuple) and holds_tensor(*data):
        return np.stack([operand(item) for item in data])
    return as_array(data)


def weak_operand(data: ArrayLike) -> Any:
    """Like `operand`, but Python's numbers stay, to take the precision of what they meet."""
    return data if type(data) in (int, float, bool, complex) else operand(data)


def weak_type(data: object) -> type | None:
    """int or float, if `data` is one of Python's own or a capture's stand-in for one."""
    kind = data._stands_for() if isinstance(data, Tensor) else type(data)
    return kind if kind is int or kind is float else None


def promoted(*items: ArrayLike) -> list[Array]:
    """The items as operands of their common dtype."""
    operands = [*map(operand, items)]
    dtypes = {each.dtype for each in operands}
    if len(dtypes) == 1:
        return operands
    dtype = np.result_type(*dtypes)
    return [cast(each, dtype) for each in operands]


def only_real(data: ArrayLike) -> Array:
    """`data` as the operand of a function that NumPy does not define for complex numbers."""
    if (data := operand(data)).dtype.kind == "c":
        raise TypeError("This function is not defined for complex numbers.")
    return data


def doubled(data: ArrayLike) -> Array:
    """`data` in double precision, real or complex."""
    data = operand(data)
    return cast(data, np.complex128 if data.dtype.kind == "c" else np.float64)


def axes_of(axis: Axis, ndim: int) -> tuple[int, ...]:
    """NumPy's `axis` argument as sorted, non-negative axes."""
    if axis is None or (not ndim and axis in (0, -1)):
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def fresh(value: Value) -> Value:
    """`value` as a result of its own, which writes to the argument it came from do not reach."""
    return value._detached() if isinstance(value, Tensor) else value  # type: ignore[return-value]


def known(data: object) -> Any:
    """The plain value of an argument that decides a shape or a method, and so has no slope."""
    return tree_map(lambda leaf: leaf._answer() if isinstance(leaf, Tensor) else leaf, data)


def flat_unless(a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """`a` and a non-negative axis of it. With axis=None, NumPy works on the flattened array."""
    a = operand(a)
    if axis is None or not a.ndim:
        return reshape_to(a, (a.size,)), 0
    return a, normalize_axis_index(axis, a.ndim)


def merged_last(a: Array, axes: tuple[int, ...]) -> Array:
    """`a` with `axes` moved to the end and merged into one."""
    others = [axis for axis in range(a.ndim) if axis not in axes]
    shape = (*reduced_shape(a.shape, axes), math.prod(a.shape[axis] for axis in axes))
    return reshape_to(permute(a, [*others, *axes]), shape)


HOOKS.operand = operand


def equality(primitive: Elementwise, x: ArrayLike, y: ArrayLike) -> Array:
    """== or != for one of NumPy's functions. If a user called that, its ties are noted."""
    is_inexact = any(isinstance(z, Tensor) and z.dtype.kind in "fc" for z in (x, y))
    return (USERS_EQUALITIES[primitive] if is_inexact and is_users_call(2) else primitive)(x, y)
