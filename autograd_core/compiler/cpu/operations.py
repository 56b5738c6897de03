"""The native form of each elementwise primitive."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from autograd_core.compiler.cpu import elementary
from autograd_core.compiler.cpu.code import BOOL, INDEX, Value
from autograd_core.compiler.cpu.ufunc_loops import call_ufunc, inner_loop
from autograd_core.compiler.ir.buffers import Buffer
from autograd_core.graph.node import Node
from autograd_core.ops.arithmetic import tie_share
from autograd_core.ops.elementwise import Elementwise, astype, mask, where
from autograd_core.ops.gathering import checked_index
from autograd_core.ops.transcendental import logistic, sech_squared
from autograd_core.transforms.recheck import nan_checked, required

# The pointer, in every stage, to a byte that asks for the call to be run again, more carefully.
STATUS = "%workspace"
_UFUNC_LOOP_CYCLES = 100
_LONG = 6  # functions of more cycles than this may be called rather than written out


class Form(NamedTuple):
    emit: Callable[..., Value]
    kinds: str  # of the operands' common dtype
    cycles: float = 0.4  # for one vector


def convert(x: Value, dtype: np.dtype) -> Value:
    source, target = x.dtype, dtype
    if source == target:
        return x
    if target.kind == "b":
        return x.differs(0)
    if target.kind == "f":
        if source.kind != "f":
            return x.convert("sitofp" if source.kind == "i" else "uitofp", target)
        return x.convert("fpext" if source.itemsize < target.itemsize else "fptrunc", target)
    if source.kind == "f":
        whole = (abs(x) < 2.0**63).select(x.convert("fptosi", INDEX), -(2**63))
        if target == np.uint64:
            return ((x >= 2.0**63) & (x < 2.0**64)).select(
                x.convert("fptoui", target), whole.bits()
            )
        return convert(whole, target)
    if source.kind == "b" or source.itemsize < target.itemsize:
        return x.convert("sext" if source.kind == "i" else "zext", target)
    return x.convert("trunc" if source.itemsize > target.itemsize else "bitcast", target)


def _is_nan(x: Value) -> Value:
    return x.differs(x)


def maximum(x: Value, y: Value) -> Value:
    larger = (x > y).select(x, y)
    return _is_nan(x).select(x, larger) if x.dtype.kind == "f" else larger


def minimum(x: Value, y: Value) -> Value:
    smaller = (x < y).select(x, y)
    return _is_nan(x).select(x, smaller) if x.dtype.kind == "f" else smaller


def add(x: Value, y: Value) -> Value:
    return x | y if x.dtype.kind == "b" else x + y


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, abs(x) if x.dtype.kind == "f" else x))


def _divided(ufunc: np.ufunc, x: Value, y: Value) -> Value:
    """x // y or x % y. For integers these round down, give 0 for y = 0, and never trap."""
    if x.dtype.kind == "f":
        return call_ufunc(ufunc, x, y)
    is_signed = x.dtype.kind == "i"
    is_special = y.equals(0) | y.equals(-1) if is_signed else y.equals(0)
    divisor = is_special.select(1, y)
    quotient = x.like(f"{'sdiv' if is_signed else 'udiv'} {x}, {divisor.ref}")
    rest = x - quotient * divisor
    is_too_high = rest.differs(0) & ((rest ^ divisor) < 0)
    if ufunc is np.remainder:
        return is_too_high.select(rest + divisor, rest)
    return is_special.select(x * y, is_too_high.select(quotient - 1, quotient))


def _rerun_if(failed: Value) -> None:
    with failed.code.when(failed.any()):
        failed.code.store(failed.code.constant(True, BOOL), STATUS)


def _checked_index(index: Value, size: int) -> Value:
    wide = convert(index, INDEX)
    wrapped = (wide < 0).select(wide + size, wide) if index.dtype.kind == "i" else wide
    _rerun_if((wrapped < 0) | (wrapped >= size))
    return wrapped


def _nan_checked(x: Value) -> Value:
    _rerun_if(_is_nan(x))
    return x


def _required(condition: Value) -> Value:
    _rerun_if(~condition)
    return condition.constant(True)


def check_for_nan(x: Value, buffer: Buffer) -> None:
    """Call this for every value stored."""
    if buffer.checks_nan:
        _rerun_if(_is_nan(x))


def _logical(combine: Callable[..., Value]) -> Form:
    return Form(lambda *values: combine(*[convert(x, BOOL) for x in values]), "fiub")


# By the function that an elementwise primitive computes.
FORMS: dict[object, Form] = {
    np.positive: Form(lambda x: x, "fiu", 0),
    np.reciprocal: Form(lambda x: 1 / x, "f", 4),
    np.copysign: Form(lambda x, y: x.intrinsic("copysign", y), "f"),
    np.add: Form(add, "fiub"),
    np.subtract: Form(operator.sub, "fiu"),
    np.multiply: Form(operator.mul, "fiub"),
    np.divide: Form(operator.truediv, "f", 4),
    **{x: Form(partial(_divided, x), "fiu", _LONG) for x in (np.floor_divide, np.remainder)},
    np.negative: Form(operator.neg, "fiu"),
    np.square: Form(lambda x: x * x, "fiu"),
    np.sqrt: Form(lambda x: x.intrinsic("sqrt"), "f", 6),
    np.sign: Form(_sign, "fi", 1),
    **{
        ufunc: Form(operator.methodcaller("intrinsic", ufunc.__name__), "f")
        for ufunc in (np.floor, np.ceil, np.trunc, np.rint)
    },
    np.absolute: Form(lambda x: abs(x) if x.dtype.kind == "f" else (x < 0).select(-x, x), "fiu"),
    np.maximum: Form(maximum, "fiub", 1),
    np.minimum: Form(minimum, "fiub", 1),
    np.equal: Form(Value.equals, "fiub"),
    np.not_equal: Form(Value.differs, "fiub"),
    np.less: Form(operator.lt, "fiub"),
    np.less_equal: Form(operator.le, "fiub"),
    np.greater: Form(operator.gt, "fiub"),
    np.greater_equal: Form(operator.ge, "fiub"),
    np.isnan: Form(_is_nan, "fiub"),
    np.isinf: Form(lambda x: abs(x).equals(np.inf), "f"),
    np.isfinite: Form(lambda x: abs(x) < np.inf, "f"),
    np.invert: Form(operator.invert, "iub"),
    np.bitwise_and: Form(operator.and_, "iub"),
    np.bitwise_or: Form(operator.or_, "iub"),
    np.bitwise_xor: Form(operator.xor, "iub"),
    np.logical_not: _logical(operator.invert),
    np.logical_and: _logical(operator.and_),
    np.logical_or: _logical(operator.or_),
    np.logical_xor: _logical(operator.xor),
    np.exp: Form(elementary.exp, "f", 10),
    np.expm1: Form(elementary.expm1, "f", 12),
    np.log: Form(elementary.log, "f", 12),
    np.log1p: Form(elementary.log1p, "f", 16),
    np.power: Form(elementary.power, "f", 30),
    np.hypot: Form(elementary.hypot, "f", 8),
    np.logaddexp: Form(elementary.logaddexp, "f", 28),
    logistic.function: Form(elementary.logistic, "f", 12),
    np.tanh: Form(elementary.tanh, "f", 9),
    sech_squared.function: Form(elementary.sech_squared, "f", 2),
    np.sin: Form(elementary.sin, "f", 14),
    np.cos: Form(elementary.cos, "f", 14),
    astype.function: Form(convert, "fiub"),
    where.function: Form(Value.select, "fiub"),
    mask.function: Form(lambda live, x: live.select(x, 0), "fiub"),
    tie_share.function: Form(lambda x, y: x.equals(y).select(x.constant(0.5), 1), "f"),
    nan_checked.function: Form(_nan_checked, "f", 1),
    required.function: Form(_required, "b", 1),
    checked_index.function: Form(_checked_index, "iu", 1),
}


def _form(function: object) -> Form | None:
    if function not in FORMS and "autograd_core.ops.special" in sys.modules:
        from autograd_core.compiler.cpu import special

        FORMS.update(
            {key: Form(emit, "f", cycles) for key, (emit, cycles) in special.FORMS.items()}
        )
    return FORMS.get(function)


def has_native_form(node: Node) -> bool:
    primitive = node.primitive
    if not isinstance(primitive, Elementwise):
        return False
    dtype = node.inputs[-1].dtype
    if primitive is not where and primitive is not mask:
        for operand in node.inputs:
            if operand.dtype is not dtype and operand.dtype != dtype:
                return False
    if form := _form(primitive.function):
        return dtype.kind in form.kinds
    ufunc = primitive.function
    return isinstance(ufunc, np.ufunc) and node.dtype == dtype and bool(inner_loop(ufunc, dtype))


def cycles_of(node: Node) -> float:
    if not isinstance(node.primitive, Elementwise):
        return 0
    form = FORMS.get(node.primitive.function)
    return form.cycles if form else _UFUNC_LOOP_CYCLES


def is_long(node: Node) -> bool:
    return _LONG < cycles_of(node) < _UFUNC_LOOP_CYCLES


def emit_operation(node: Node, operands: list[Value]) -> Value:
    primitive = node.primitive
    assert isinstance(primitive, Elementwise)
    form = FORMS.get(primitive.function)
    if form is None:
        assert isinstance(primitive.function, np.ufunc)
        return call_ufunc(primitive.function, *operands)
    if form.cycles > _LONG and not operands[0].code.inline:
        return operands[0].code.helper(f"native.{primitive.name}", form.emit, *operands)
    return form.emit(*operands, **node.params)
