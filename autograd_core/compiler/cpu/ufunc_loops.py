"""Any floating-point ufunc, NumPy's or SciPy's, as a native call to its own inner loop."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from autograd_core.compiler.cpu.code import Value


class _UFunc(ctypes.Structure):
    """The start of NumPy's public PyUFuncObject."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


@cache
def inner_loop(ufunc: np.ufunc, dtype: np.dtype) -> tuple[int, int] | None:
    """The addresses of the loop whose operands and result all have `dtype`, and of its data."""
    signature = f"{dtype.char * ufunc.nin}->{dtype.char}"
    record = _UFunc.from_address(id(ufunc))
    if dtype.kind != "f" or signature not in ufunc.types or not record.functions:
        return None
    index = ufunc.types.index(signature)
    function = record.functions[index]
    return (function, (record.data[index] if record.data else None) or 0) if function else None


def call_ufunc(ufunc: Any, *operands: Value) -> Value:
    function, data = inner_loop(ufunc, operands[0].dtype) or (0, 0)

    def through_memory(*values: Value) -> Value:
        code, first = values[0].code, values[0]
        count = len(values) + 1
        arrays = [code.assign(f"alloca {first.type}") for _ in range(count)]
        pointers, sizes = (code.assign(f"alloca i64, i32 {count + 1}") for _ in range(2))
        for array, value in zip(arrays, values, strict=False):
            code.store(value, array)
        code.store(code.constant(first.lanes), sizes)
        for k, array in enumerate(arrays):
            code.lines.append(f"store ptr {array}, ptr {code.at(pointers, 8 * k)}")
            code.store(code.constant(first.dtype.itemsize), code.at(sizes, 8 * (k + 1)))
        code.lines.append(
            f"call void inttoptr (i64 {function} to ptr)(ptr {pointers}, ptr {sizes}, "
            f"ptr {code.at(sizes, 8)}, ptr inttoptr (i64 {data} to ptr))"
        )
        return code.load(arrays[-1], first.dtype, first.lanes)

    return operands[0].code.helper(f"ufunc.{function}.{data}", through_memory, *operands)
