"""Any floating-point ufunc, NumPy's or SciPy's, as a native call to its own inner loop."""

import ctypes
import itertools
import re
from functools import cache

import numpy as np

from autograd_core.compiler.cpu.code import Value

# The addresses of each loop and of its data, by the symbols that code knows them by.
SYMBOLS: dict[str, int] = {}
_OWNERS: dict[str, np.ufunc] = {}


class _UFunc(ctypes.Structure):
    """The start of NumPy's public PyUFuncObject."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


@cache
def inner_loop(ufunc: np.ufunc, dtype: np.dtype) -> str | None:
    """The symbol of the loop whose operands and result all have `dtype`."""
    signature = f"{dtype.char * ufunc.nin}->{dtype.char}"
    record = _UFunc.from_address(id(ufunc))
    if dtype.kind != "f" or signature not in ufunc.types or not record.functions:
        return None
    index = ufunc.types.index(signature)
    if not record.functions[index]:
        return None
    # Names are not unique: both NumPy and SciPy have a log1p.
    name = re.sub(r"\W", "_", ufunc.__name__, flags=re.ASCII)
    symbols = (f"ufunc.{name}.{dtype}.{number}" for number in itertools.count())
    symbol = next(each for each in symbols if _OWNERS.setdefault(each, ufunc) is ufunc)
    SYMBOLS[symbol] = record.functions[index]
    if record.data and record.data[index]:
        SYMBOLS[f"{symbol}.data"] = record.data[index]
    return symbol


def call_ufunc(ufunc: np.ufunc, *operands: Value) -> Value:
    symbol = inner_loop(ufunc, operands[0].dtype)
    assert symbol, "only a ufunc with a loop is lowered to a nest"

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
        data = "null"
        if (name := f"{symbol}.data") in SYMBOLS:
            data, code.shared[name] = f"@{name}", f"@{name} = external global i8"
        arguments = [f"ptr {each}" for each in (pointers, sizes, code.at(sizes, 8), data)]
        code.lines.append(code.call(symbol, "void", *arguments))
        return code.load(arrays[-1], first.dtype, first.lanes)

    return operands[0].code.helper(symbol, through_memory, *operands)
