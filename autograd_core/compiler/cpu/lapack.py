"""Any routine of SciPy's LAPACK or BLAS as a primitive, which native code calls by its address.

Arrays are in C's order, so a routine sees each matrix transposed. Axes before an argument's own
are a stack, and broadcast.
"""

import ctypes
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from autograd_core.compiler.cpu.ufunc_loops import SYMBOLS
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Primitive
from autograd_core.ops.elementwise import broadcast_shape, cast
from autograd_core.transforms.capture import Kind
from autograd_core.typing import Array


class Role(NamedTuple):
    """How a routine uses an argument. A matrix is followed by its leading dimension."""

    rank: int
    is_read: bool = True
    is_written: bool = False


SCALAR = Role(0)
Argument = tuple[Array, Role]


@cache
def _function(name: str) -> tuple[int, str]:
    """The routine's address, and its signature in C."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    found = LowLevelCallable.from_cython(
        cython_blas if name in cython_blas.__pyx_capi__ else cython_lapack, name
    )
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return get_pointer(found.function, found.signature.encode()), found.signature


def symbol(name: str) -> str:
    SYMBOLS[f"lapack.{name}"] = _function(name)[0]
    return f"lapack.{name}"


def integer() -> np.dtype:
    """LAPACK's, which is a choice of SciPy's build."""
    return np.dtype(np.int32 if ", int *" in _function("dpotrf")[1] else np.int64)


def own_shape(x: Node | np.ndarray, role: Role) -> Shape:
    return x.shape[x.ndim - role.rank :]


def stack_shape(operands: tuple[Node | np.ndarray, ...], roles: tuple[Role, ...]) -> Shape:
    pairs = zip(operands, roles, strict=True)
    return broadcast_shape(*[x.shape[: x.ndim - role.rank] for x, role in pairs])


def _infer(*operands: Node | np.ndarray, name: str, roles: tuple[Role, ...]) -> list[Kind]:
    stack, pairs = stack_shape(operands, roles), zip(operands, roles, strict=True)
    return [(stack + own_shape(x, role), x.dtype) for x, role in pairs if role.is_written]


def _evaluate(*operands: np.ndarray, name: str, roles: tuple[Role, ...]) -> list[np.ndarray]:
    """The call through ctypes, for operands that are known while compiling."""
    stack = stack_shape(operands, roles)
    arrays = [
        np.array(np.broadcast_to(x, stack + own_shape(x, role)), order="C")
        for x, role in zip(operands, roles, strict=True)
    ]
    for index in np.ndindex(stack):
        parts = []
        for array, role in zip(arrays, roles, strict=True):
            parts.append(array[*index, ...])
            if role.rank == 2:
                parts.append(np.array(array.shape[-1], integer()))
        routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(parts))(_function(name)[0])
        routine(*[part.ctypes.data for part in parts])
    return [array for array, role in zip(arrays, roles, strict=True) if role.is_written]


# Its results are the arguments that it writes.
lapack = Primitive("lapack", _evaluate, _infer, multiple=True)


def given(x: Array, rank: int = 2) -> Argument:
    return x, Role(rank)


def changed(x: Array, rank: int = 2) -> Argument:
    return x, Role(rank, is_written=True)


def empty(*shape: int, dtype: np.dtype | type = float) -> Argument:
    zeros = np.broadcast_to(np.zeros((), dtype), shape)
    return zeros, Role(len(shape), is_read=False, is_written=True)


def _argument(value: Argument | Array | str | float) -> Argument:
    if isinstance(value, tuple):
        return value
    if isinstance(value, str):
        return np.array(ord(value), np.uint8), SCALAR
    array = np.array(value) if isinstance(value, int | float) else value
    return cast(array, integer()) if array.dtype.kind == "i" else array, SCALAR


def call(name: str, *arguments: Argument | Array | str | float) -> tuple[Array, ...]:
    """What the double-precision routine writes. Scalar arguments need no role."""
    operands, roles = zip(*map(_argument, arguments), strict=True)
    return lapack(*operands, name=f"d{name}", roles=roles)


def cycles(operands: tuple[Node, ...], roles: tuple[Role, ...]) -> float:
    """A rough time for one call."""
    shapes = [own_shape(x, role) for x, role in zip(operands, roles, strict=True)]
    return 500 + max(math.prod(shape) for shape in shapes) ** 1.5 / 8
