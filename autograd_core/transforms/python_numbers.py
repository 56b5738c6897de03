"""Tensors that stand for Python's own numbers, and behave as those do.

Unlike NumPy's scalars, Python's take the precision of the array that they meet, and its truth
values count as 0 and 1 in arithmetic.
"""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.graph.callers import is_calling, knows_tensors, reads_attribute_next
from autograd_core.graph.fast_path import record_pair
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.graph.trace import Trace, bare
from autograd_core.graph.tree import COMMON_LEAVES
from autograd_core.ops.arithmetic import add, divide, ldexp, multiply, subtract
from autograd_core.ops.elementwise import astype, type_of
from autograd_core.transforms.swallowing import may_catch_arithmetic
from autograd_core.typing import Array, ArrayLike, Function

_TYPES: dict[str, type] = {"f": float, "c": complex, "i": int, "b": bool}
_WIDEST = tuple(map(np.dtype, (float, complex, int, np.uint64)))
_RECORDED_DIRECTLY = {"add": add, "sub": subtract, "mul": multiply, "truediv": divide}
PYTHON_TYPES = (float, complex, int, bool)


class PythonNumber(Tensor):
    """A captured float, complex, int or bool."""

    __slots__ = ()

    def _detached(self) -> Tensor:
        return python_number(self.node)

    def _plain_type(self) -> type:
        return _TYPES[self.dtype.kind]

    def __round__(self, ndigits: int | None = None) -> float:
        """Python rounds the decimal digits exactly, which np.round does not: it needs the value."""
        return super().__round__() if ndigits is None else round(self.value.item(), ndigits)


class PythonFloat(Tensor):
    """A Python number that is being differentiated. It is computed with as a float64."""

    __slots__ = ()

    def _plain_type(self) -> type:
        return float


_PLAIN_REALS = {float, int, bool}
_PYTHON_REALS = {*_PLAIN_REALS, PythonNumber, PythonFloat}
COMMON_LEAVES.update(_PYTHON_REALS)


def python_number(node: Node, kind: type[Tensor] = PythonNumber) -> Tensor:
    made = object.__new__(kind)
    made.node = node
    return made


def varied(trace: Trace, leaf: ArrayLike) -> Tensor:
    """A new input of a derivative's trace, in floats, which passes for what `leaf` is."""
    tensor = trace.input(as_float(leaf))
    return _like_python(tensor) if type(leaf) in _PYTHON_REALS else tensor


def python_type(value: object) -> type | None:
    """float, complex, int or bool, if `value` is one or stands for one."""
    if type(value) is PythonNumber:
        return _TYPES[value.dtype.kind]
    return type(value) if type(value) in PYTHON_TYPES else None


def as_python(scalar: Array) -> Any:
    """The number of Python's own that a loop or a branch has computed from such numbers."""
    scalar = bare(scalar)
    return python_number(scalar.node) if isinstance(scalar, Tensor) else np.asarray(scalar).item()


def _counted(number: Array) -> Array:
    is_truth = type(number) is PythonNumber and number.dtype.kind == "b"
    return astype(number, dtype=np.dtype(int)) if is_truth else number


def _staying_python(name: str, is_arithmetic: bool) -> Function:
    inherited = getattr(Tensor, name)

    def method(*operands: Array) -> Array:
        if not all(map(python_type, operands)):
            result = inherited(*operands)
            return _like_python(result) if type(operands[-1]) is PythonFloat else result
        result = inherited(*map(_counted, operands) if is_arithmetic else operands)
        return python_number(result.node)

    return method


def _like_python(result: Array) -> Any:
    """An input that stands for one of Python's numbers, or an operator's result on such."""
    if type(result) is Tensor and result.node.dtype.kind == "f":
        return python_number(result.node, PythonFloat)
    if result.dtype.kind != "b":
        return result
    # The core writes ~(x > 0), and code for arrays (x > 0).astype(float).
    if knows_tensors(caller := sys._getframe(2)) or reads_attribute_next(caller):
        return result
    return python_number(result.node) if isinstance(result, Tensor) else bool(result)


def _staying_float(name: str) -> Function:
    inherited, operation = getattr(Tensor, name), name.strip("_")
    primitive = next((x for end, x in _RECORDED_DIRECTLY.items() if operation.endswith(end)), None)
    can_raise, is_reflected = operation.endswith(("div", "mod", "pow")), operation[0] == "r"
    in_python: Any = can_raise and getattr(float, name.replace("__i", "__"))

    def unary(self: Tensor) -> Array:
        return _like_python(inherited(self))

    def binary(self: Any, other: Any) -> Array:
        if (kind := type(other)) not in _PYTHON_REALS and (can_raise or kind is not Tensor):
            return inherited(self, other)
        node, second = self.node, other if kind in _PLAIN_REALS else other.node
        is_direct = node.trace.direct and (second is other or second.trace is node.trace)
        # Python's errors are raised only to a handler: np.where(x > 0, 1 / x, 0) has a slope at 0.
        if can_raise and is_direct:
            try:
                in_python(node.value, other if second is other else second.value)
            except ArithmeticError:
                if may_catch_arithmetic():
                    raise
        elif can_raise and may_catch_arithmetic():
            with np.errstate(all="ignore"):
                if not np.isfinite(inherited(self, other)):
                    in_python(self.value, getattr(other, "value", other))
        if not (primitive and is_direct):
            result = inherited(self, other)
            return result if kind is Tensor else _like_python(result)
        x, y = (second, node) if is_reflected else (node, second)
        return record_pair(node.trace, primitive, x, y, Tensor if kind is Tensor else PythonFloat)

    return unary if operation in _UNARY else binary


def _hidden_from_hasattr(name: str) -> property:
    """An attribute of NumPy's scalars, which code that asks for it by a string does not find."""
    inherited = inspect.getattr_static(Tensor, name)

    def read(self: Tensor) -> object:
        caller = sys._getframe(1)
        if name in caller.f_code.co_consts and is_calling(caller) and not knows_tensors(caller):
            raise AttributeError(f"'float' object has no attribute {name!r}")
        return inherited.__get__(self)

    return property(read)


def _with_variants(*names: str) -> list[str]:
    return [f"{prefix}{name}" for name in names for prefix in ("", "r", "i")]


_UNARY = ("neg", "pos", "abs", "invert")
_ARITHMETIC = [
    *_with_variants("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"),
    *_UNARY,
]
_LOGIC = [*_with_variants("and", "or", "xor"), "eq", "ne", "lt", "le", "gt", "ge"]
for _name in _ARITHMETIC + _LOGIC:
    setattr(PythonNumber, f"__{_name}__", _staying_python(f"__{_name}__", _name in _ARITHMETIC))
    setattr(PythonFloat, f"__{_name}__", _staying_float(f"__{_name}__"))
for _name in set(dir(np.ndarray)) - {*dir(float), "device"}:
    if not _name.startswith("_"):
        setattr(PythonFloat, _name, _hidden_from_hasattr(_name))


def adapted(
    primitive: Primitive, args: Sequence[Array], nodes: Sequence[Node]
) -> list[Array] | None:
    """`args` with their Python numbers in the others' dtype, if that is a narrower one."""
    if not primitive.elementwise:
        return None
    kinds = [python_type(arg) or type_of(node) for arg, node in zip(args, nodes, strict=True)]
    dtype = np.result_type(*[kind() if isinstance(kind, type) else kind for kind in kinds])
    adapts = [type(arg) is PythonNumber and arg.dtype.kind != "b" for arg in args]
    if dtype in _WIDEST or not any(adapts) or primitive is ldexp:
        return None
    # Some of SciPy's ufuncs, such as xlogy and beta, take a Python float for a float64.
    if isinstance(ufunc := getattr(primitive, "function", None), np.ufunc) and dtype.kind == "f":
        samples = [kind(1) if isinstance(kind, type) else np.ones(1, kind) for kind in kinds]
        with np.errstate(all="ignore"):
            if ufunc(*samples).dtype == np.float64:
                return None
    # Integers are compared and divided at their full size.
    if dtype.kind not in "fc" and primitive.infer(*nodes)[1].kind != "i":
        return None
    return [astype(x, dtype=dtype) if does else x for x, does in zip(args, adapts, strict=True)]
