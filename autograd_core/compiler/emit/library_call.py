"""A call in Fortran's convention, which passes every argument by its address."""

from collections.abc import Callable

import numpy as np

from autograd_core.compiler.cpu.code import Code
from autograd_core.compiler.ir.buffers import BufferView
from autograd_core.compiler.ir.tasks import LeadingDimension, LibraryCall


def emit_call(code: Code, call: LibraryCall, address: Callable[[BufferView], str]) -> None:
    pointers = []
    for argument in call.arguments:
        if isinstance(argument, BufferView):
            pointers.append(address(argument))
            continue
        if isinstance(argument, LeadingDimension):
            view, dtype = argument
            argument = dtype.type(max(view.strides[-2], view.shape[-1]))
        pointers.append(_literal(code, argument))
    code.lines.append(code.call(call.symbol, "void", *[f"ptr {each}" for each in pointers]))


def _literal(code: Code, number: np.generic) -> str:
    name = f"@literal.{number.dtype}.{number.tobytes().hex()}"
    code.shared[name] = f"{name} = private constant {code.constant(number.item(), number.dtype)}"
    return name
