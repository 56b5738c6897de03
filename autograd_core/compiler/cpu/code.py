"""Writing LLVM IR as text, through values that have Python's arithmetic operators.

There are no fast-math flags: every operation rounds, overflows and passes NaN on as NumPy's.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

BOOL, BYTE, INT32, INDEX = (np.dtype(name) for name in ("bool", "uint8", "int32", "int64"))


@cache
def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    if dtype.kind == "f":
        scalar = "double" if dtype.itemsize == 8 else "float"
    else:
        scalar = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def _suffix(dtype: np.dtype, lanes: int) -> str:
    scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def _arithmetic(floating: str | None, integer: str | None, reflected: bool = False) -> Operator:
    def operator(a: Value, b: Operand) -> Value:
        b = b if isinstance(b, Value) else a.constant(b)
        left, right = (b, a) if reflected else (a, b)
        opcode = floating if a.dtype.kind == "f" else integer
        return a.like(f"{opcode} {a.type} {left.ref}, {right.ref}")

    return operator


def _comparison(floating: str, integer: str) -> Operator:
    def compare(a: Value, b: Operand) -> Value:
        if a.dtype.kind == "f":
            opcode = f"fcmp {floating}"
        else:
            sign = "" if integer in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
            opcode = f"icmp {sign}{integer}"
        return a.code.value(f"{opcode} {a}, {a.coerce(b).ref}", BOOL, a.lanes)

    return compare


class Value:
    """A scalar or a vector in a register."""

    __slots__ = ("code", "dtype", "lanes", "ref", "type")
    __array_ufunc__ = None  # NumPy's scalars defer to these operators

    def __init__(self, code: Code, ref: str, dtype: np.dtype, lanes: int, type: str) -> None:
        self.code, self.ref, self.dtype, self.lanes, self.type = code, ref, dtype, lanes, type

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def like(self, instruction: str) -> Value:
        """The result of an instruction whose type is this value's."""
        return Value(self.code, self.code.assign(instruction), self.dtype, self.lanes, self.type)

    def constant(self, number: float) -> Value:
        return self.code.constant(number, self.dtype, self.lanes)

    def coerce(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.constant(other)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        operands = [self, *map(self.coerce, others)]
        return self.like(
            self.code.call(f"llvm.{name}.{_suffix(self.dtype, self.lanes)}", self.type, *operands)
        )

    def multiply_add(self, factor: Operand, term: Operand) -> Value:
        """self * factor + term, with one rounding where the processor has that."""
        return self.intrinsic("fmuladd", factor, term)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        typed = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(typed, Value), "one choice must give the type"
        return typed.like(f"select {self}, {typed.coerce(if_true)}, {typed.coerce(if_false)}")

    def convert(self, opcode: str, dtype: np.dtype) -> Value:
        instruction = f"{opcode} {self} to {type_name(dtype, self.lanes)}"
        return self.code.value(instruction, dtype, self.lanes)

    def bits(self) -> Value:
        return self.convert("bitcast", np.dtype(f"u{self.dtype.itemsize}"))

    def as_float(self) -> Value:
        return self.convert("bitcast", np.dtype(f"f{self.dtype.itemsize}"))

    def lane(self, index: int) -> Value:
        if self.lanes == 1:
            return self
        return self.code.value(f"extractelement {self}, i32 {index}", self.dtype)

    def splat(self, lanes: int) -> Value:
        if lanes == 1:
            return self
        vector = type_name(self.dtype, lanes)
        first = self.code.value(f"insertelement {vector} poison, {self}, i32 0", self.dtype, lanes)
        return first.like(
            f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def halves(self) -> tuple[Value, Value]:
        half = self.lanes // 2
        if half == 1:
            return self.lane(0), self.lane(1)
        low, high = (
            self.code.value(f"shufflevector {self}, {self.type} poison, {picks}", self.dtype, half)
            for picks in (self.code.counting(half, INT32, start) for start in (0, half))
        )
        return low, high

    def alternate(self, rest: Value) -> Value:
        """Every second lane of this and then of `rest`, whose first lane is this one's last."""
        picks = ", ".join(f"i32 {k + (k >= self.lanes)}" for k in range(0, 2 * self.lanes, 2))
        return self.like(f"shufflevector {self}, {rest}, <{self.lanes} x i32> <{picks}>")

    def any(self) -> Value:
        if self.lanes == 1:
            return self
        name = f"llvm.vector.reduce.or.{_suffix(BOOL, self.lanes)}"
        return self.code.value(self.code.call(name, "i1", self), BOOL)

    def __neg__(self) -> Value:
        return self.like(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", None), _arithmetic("fdiv", None, True)
    __floordiv__ = _arithmetic(None, "udiv")
    __and__, __or__, __xor__ = (_arithmetic(None, opcode) for opcode in ("and", "or", "xor"))
    __lshift__, __rshift__ = _arithmetic(None, "shl"), _arithmetic(None, "lshr")
    __lt__, __le__ = _comparison("olt", "lt"), _comparison("ole", "le")
    __gt__, __ge__ = _comparison("ogt", "gt"), _comparison("oge", "ge")
    equals, differs = _comparison("oeq", "eq"), _comparison("une", "ne")


Operand = Value | float  # a number takes the other operand's type
Operator = Callable[[Value, Operand], Value]


class Code:
    """The body of one function. Pointers are plain register names."""

    def __init__(self, shared: dict[str, str] | None = None) -> None:
        self.lines = ["entry:"]
        self.block = "entry"
        self.count = 0
        # The declarations and helper functions that the module needs, by name.
        self.shared = {} if shared is None else shared
        # Whether elementary functions are written out at each use, or called.
        self.inline = True

    def function(self, header: str, result: Value | str = "void") -> str:
        return "\n".join([f"define {header} nounwind {{", *self.lines, f"ret {result}", "}"])

    def assign(self, instruction: str) -> str:
        self.count += 1
        ref = f"%v{self.count}"
        self.lines.append(f"{ref} = {instruction}")
        return ref

    def named(self, ref: str, dtype: np.dtype, lanes: int = 1) -> Value:
        return Value(self, ref, dtype, lanes, type_name(dtype, lanes))

    def value(self, instruction: str, dtype: np.dtype, lanes: int = 1) -> Value:
        return self.named(self.assign(instruction), dtype, lanes)

    def constant(self, number: float, dtype: np.dtype = INDEX, lanes: int = 1) -> Value:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(number)).hex()
        else:
            text = str(bool(number)).lower() if dtype.kind == "b" else str(int(number))
        return self.named(
            text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes
        )

    def counting(self, lanes: int, dtype: np.dtype, start: int = 0) -> Value:
        numbers = ", ".join(f"{type_name(dtype)} {start + lane}" for lane in range(lanes))
        return self.named(f"<{numbers}>" if lanes > 1 else str(start), dtype, lanes)

    def vector(self, lanes: Sequence[Value]) -> Value:
        if len(lanes) == 1:
            return lanes[0]
        vector = self.named("poison", lanes[0].dtype, len(lanes))
        for index, lane in enumerate(lanes):
            vector = vector.like(f"insertelement {vector}, {lane}, i32 {index}")
        return vector

    def call(self, name: str, returns: str, *operands: Value | str) -> str:
        """The instruction that calls `name`. Operands are values, or text such as "ptr %p"."""
        if name not in self.shared:
            types = [x.type if isinstance(x, Value) else x.split()[0] for x in operands]
            self.shared[name] = f"declare {returns} @{name}({', '.join(types)})"
        return f"call {returns} @{name}({', '.join(map(str, operands))})"

    def helper(self, name: str, body: Callable[..., Value], *operands: Value) -> Value:
        """`body(*operands)`, as a call to a function that the module defines once."""
        first = operands[0]
        name = f"{name}.{_suffix(first.dtype, first.lanes)}"
        if name not in self.shared:
            code = Code(self.shared)
            parameters = [code.named(f"%x{k}", x.dtype, x.lanes) for k, x in enumerate(operands)]
            result = body(*parameters)
            header = f"internal {first.type} @{name}({', '.join(map(str, parameters))})"
            self.shared[name] = code.function(header, result)
        return first.like(self.call(name, first.type, *operands))

    def at(self, pointer: str, offset: Value | int, dtype: np.dtype = BYTE) -> str:
        """The address `offset` elements of `dtype` after `pointer`."""
        if isinstance(offset, int):
            if not offset:
                return pointer
            offset = self.constant(offset)
        element = type_name(BYTE if dtype.kind == "b" else dtype)
        return self.assign(f"getelementptr {element}, ptr {pointer}, {offset}")

    def load(self, pointer: str, dtype: np.dtype = INDEX, lanes: int = 1) -> Value:
        if dtype.kind == "b":
            return self.load(pointer, BYTE, lanes).differs(0)
        return self.value(f"load {type_name(dtype, lanes)}, ptr {pointer}, align 1", dtype, lanes)

    def load_where(self, wanted: Value, pointer: str, dtype: np.dtype) -> Value:
        """Zero in the lanes that are not wanted, whose memory is not touched."""
        zeros = self.constant(0, dtype, wanted.lanes)
        name = f"llvm.masked.load.{_suffix(dtype, wanted.lanes)}.p0"
        return zeros.like(self.call(name, zeros.type, f"ptr {pointer}", "i32 1", wanted, zeros))

    def load_pointer(self, pointer: str) -> str:
        return self.assign(f"load ptr, ptr {pointer}")

    def store(self, value: Value, pointer: str) -> None:
        if value.dtype.kind == "b":
            value = value.convert("zext", BYTE)
        self.lines.append(f"store {value}, ptr {pointer}, align 1")

    def label(self) -> str:
        self.count += 1
        return f"b{self.count}"

    def enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.lines.append(f"br label %{label}")

    def branch(self, condition: Value, if_true: str, if_false: str) -> None:
        self.lines.append(f"br {condition}, label %{if_true}, label %{if_false}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self.label(), self.label()
        self.branch(condition, then, after)
        self.enter(then)
        yield
        self.jump(after)
        self.enter(after)

    def rarely(self, condition: Value, instead: Callable[[], Value], usual: Value) -> Value:
        """`usual`, with `instead()` in the lanes of `condition`, computed only if there are any."""
        expected = self.call("llvm.expect.i1", "i1", condition.any(), "i1 false")
        rare, before = self.value(expected, BOOL), self.block
        with self.when(rare):
            replaced = condition.select(instead(), usual)
            inside = self.block
        return usual.like(f"phi {usual.type} [{usual.ref}, %{before}], [{replaced.ref}, %{inside}]")

    def repeat(
        self, body: Callable[..., tuple[Value, Sequence[Value]]], initial: Sequence[Value]
    ) -> list[Value]:
        """Do `again, state = body(*state)` at least once, until `again` is false."""
        top, after, before = self.label(), self.label(), self.block
        self.jump(top)
        self.enter(top)
        first = len(self.lines)
        state = [value.like("") for value in initial]
        again, final = body(*state)
        for k, (phi, start, end) in enumerate(zip(state, initial, final, strict=True)):
            sources = f"[{start.ref}, %{before}], [{end.ref}, %{self.block}]"
            self.lines[first + k] += f"phi {phi.type} {sources}"
        self.branch(again, top, after)
        self.enter(after)
        return list(final)

    def count_while(self, test: Callable[[Value], Value], body: Callable[[Value], None]) -> Value:
        """Do `body(i)` for i = 0, 1, ... as long as `test(i)` holds, and give the count."""

        def once(index: Value) -> tuple[Value, list[Value]]:
            with self.when(again := test(index)):
                body(index)
            return again, [index + 1]

        return self.repeat(once, [self.constant(0)])[0] - 1

    def return_if_interrupted(self) -> None:
        """The runtime then discards the results (see run/runtime.ll)."""
        stop, after = self.label(), self.label()
        self.branch(self.value(self.call("interrupted", "i1", "ptr %bases"), BOOL), stop, after)
        self.lines += f"{stop}:", "ret void"
        self.enter(after)

    def count_up(
        self,
        stop: Value,
        step: int,
        body: Callable[..., Sequence[Value] | None],
        initial: Sequence[Value] = (),
        check_every: int = 0,
    ) -> list[Value]:
        """Do `state = body(i, *state)` for i in range(0, stop, step), which must not be empty.

        With `check_every`, an outer loop checks for an interrupt after so many iterations.
        """

        def once(end: Value, index: Value, *state: Value) -> tuple[Value, list[Value]]:
            after = body(index, *state) or ()
            following = index + step
            return following < end, [following, *after]

        def strip(first: Value, *state: Value) -> tuple[Value, list[Value]]:
            end = (first + step * check_every).intrinsic("smin", stop)
            after = self.repeat(partial(once, end), [first, *state])
            self.return_if_interrupted()
            return end < stop, after

        outermost = strip if check_every else partial(once, stop)
        return self.repeat(outermost, [self.constant(0), *initial])[1:]
