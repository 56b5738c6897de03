"""Traces: each call of a transform records its own graph.

Traces nest as a tower. A node's value is what the same operation gives one level down: an
array, or a Tensor of an enclosing trace. Derivative rules compute with those values, so
they run on plain arrays at first order and are themselves recorded at higher orders. In

    grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0)

the inner trace sees x as a constant, so the two derivatives cannot be confused.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import walk_tb
from types import CodeType, MappingProxyType, TracebackType
from typing import Any, Self, TypeVar

import numpy as np

from autograd_core.graph.callers import running_solver, users_place
from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.errors import ConversionError, EscapedError, UnsupportedError
from autograd_core.graph.labels import HAS_LABELS
from autograd_core.graph.naming import NAMED_DATA, name, name_of
from autograd_core.graph.node import NO_PARAMS, Comparison, Node, Params
from autograd_core.graph.primitive import CONSTANT, INPUT, RESULT, Primitive
from autograd_core.graph.snapshot import FLOAT64, as_array, snapshot
from autograd_core.graph.tensor import PLAIN_TYPES, ArrayTensor, Tensor, array_handle, handle
from autograd_core.typing import Array, ArrayLike

# Python's numbers stay as they are, so that they take the other operand's precision.
_SCALAR_DTYPES: dict[type, np.dtype] = {
    kind: np.dtype(kind) for kind in (float, int, bool, np.float64, np.float32)
}
T = TypeVar("T")
STAND_INS: ContextVar[Mapping[Node, Any] | None] = ContextVar("stand-ins", default=None)
# The trace whose function is now running, if any.
INNERMOST: ContextVar[Trace | None] = ContextVar("innermost", default=None)
_COMPARING: ContextVar[list[Node] | None] = ContextVar("comparing", default=None)

FEWEST_IN_A_SEARCH = 8  # comparisons

_levels = itertools.count()
_new = object.__new__


def constant(data: object) -> Node:
    """A node for a value that the recording trace does not follow."""
    dtype = _SCALAR_DTYPES.get(type(data))
    if dtype is not None:
        node = Node(CONSTANT, (), NO_PARAMS, (), dtype, data, None)
    elif type(data) is not np.ndarray and isinstance(data, Tensor):
        outer = data.node
        if outer.trace is PLAIN:
            return Node(CONSTANT, (), NO_PARAMS, outer.shape, outer.dtype, outer.value, None)
        if trace_of(data).finished:
            return constant(current(data))
        node = Node(CONSTANT, (), NO_PARAMS, outer.shape, outer.dtype, data._detached(), None)
        node.name = outer.name
        return node
    else:
        array = snapshot(as_array(data))
        value = array if array.ndim else int(data) if isinstance(data, int) else array[()]
        node = Node(CONSTANT, (), NO_PARAMS, array.shape, array.dtype, value, None)
    if NAMED_DATA and id(data) in NAMED_DATA:
        node.name = name_of(data)
        if node.name and node.shape:
            name(node.value, node.name)
    return node


def bare(value: Any) -> Any:
    """`value` as no derivative follows it: NumPy's own, or a captured Tensor if it is unknown."""
    while isinstance(value, Tensor) and value.node.value is not None:
        value = value.node.value
    return value


@contextmanager
def standing_in(values: Mapping[Node, Array]) -> Iterator[None]:
    """Lets a derivative rule use Tensors of finished traces: as these `values`, or their own."""
    token = STAND_INS.set(values)
    try:
        yield
    finally:
        STAND_INS.reset(token)


@contextmanager
def comparing() -> Iterator[list[Node]]:
    """Gathers the booleans and integers that are made of Tensors whose traces are open."""
    made: list[Node] = []
    token = _COMPARING.set(made)
    try:
        yield made
    finally:
        _COMPARING.reset(token)
    made[:] = [each for each in made if any(x.trace and not x.trace.finished for x in each.inputs)]


def current(value: T) -> T:
    """`value`, or what stands in for it if it is a Tensor whose trace has finished."""
    while isinstance(value, Tensor) and (trace := trace_of(value)).finished:
        known, node = STAND_INS.get(), value.node
        if known is None or (stand_in := known.get(node, node.value)) is None:
            trace.require_open()
        value = stand_in
    return value


def trace_of(tensor: Tensor) -> Trace:
    return tensor.node.trace  # type: ignore[return-value]


class Trace:
    """Records operations with their values, for differentiation. Use it in a `with` block."""

    follows_inputs = True
    holds_variables = False  # whether its Tensors are the user's own, and stand for nothing else
    # Set to a list, it gathers the operands of the inequalities that its own function makes.
    compared: list[tuple[Node, ...]] | None = None
    is_final = False  # whether no transform will meet its graph, only the compiler
    # Whether it has recorded an operation with several results, such as a loop.
    has_bundles = False
    # The function of scipy.optimize that was seen to make some of them.
    solver: str | None = None
    # Why its latest conversion failed, for each function of SciPy's that was then running.
    refused: Mapping[CodeType, str] = MappingProxyType({})

    def __init__(self) -> None:
        # A trace opened inside another is younger, whichever thread opened it.
        self.level = next(_levels)
        self.finished = False
        # Whether it is open and all its nodes hold plain values, so that it can just evaluate.
        self.direct = True
        # Comparisons are no part of the graph, but a sweep must know those that may be at a tie.
        self.comparisons: list[Comparison] = []
        # The serials of the numbers that have been made keys of a dict, a set or a cache.
        self.keys: set[int] = set()
        # Is shown each result's node. `fast_path` does not look, so `direct` must then be False.
        self.observer: Callable[[Node], None] | None = None

    def __enter__(self) -> Self:
        self._outer = INNERMOST.set(self)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.finished, self.direct = True, False
        INNERMOST.reset(self._outer)
        del self._outer
        if not isinstance(error, Exception) or isinstance(error, ConversionError):
            return
        # NumPy reports `plain[0] = tensor` as "setting an array element with a sequence".
        if type(error) is ValueError and isinstance(error.__cause__, ConversionError):
            raise error.__cause__.with_traceback(traceback) from None
        # SciPy's compiled solvers overlook the error, and then fail in some other way.
        for frame, _ in walk_tb(traceback):
            if frame.f_code in self.refused:
                raise ConversionError(self.refused[frame.f_code]).with_traceback(
                    traceback
                ) from None

    def require_open(self) -> None:
        if self.finished:
            raise EscapedError(
                "This Tensor escaped from a transform (grad, vmap, jit, ...) that has returned. "
                "Return it from the function instead (has_aux=True), or keep its `.value`. A "
                "custom_vjp rule can get it as an argument or a residual."
            )

    def answer(self, node: Node) -> np.ndarray:
        """The value of a captured node, for Python to decide by. Only `jit` can give one."""
        return handle(node).value

    def answered(self) -> Container[Node]:
        """The captured nodes that its answers depend on."""
        return ()

    def require_same_answers(self, changes: Mapping[Node, Array]) -> None:
        """Say that the graph cannot stand for the function where these values change an answer."""

    def assume(self, condition: Callable[[], Array]) -> None:
        """Under `jit`, leave to the plain function each call in which `condition()` fails."""

    def input(self, data: ArrayLike) -> Tensor:
        """A new leaf of this trace that holds a copy of `data`."""
        if HAS_LABELS[type(data)]:
            return HOOKS.keeping_labels(self.input, data)
        node = constant(data)
        node.primitive, node.trace = INPUT, self
        if type(node.value) not in PLAIN_TYPES and isinstance(node.value, Tensor):
            self.direct = False
        is_array = type(data) is np.ndarray or getattr(data, "_is_array", False)
        return array_handle(node) if is_array else handle(node)

    def owns(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.node.trace is self

    def output(self, value: object) -> Node:
        """The node for something that the traced function returned."""
        if isinstance(value, Tensor) and value.node.trace is self:
            return value.node
        try:
            return constant(value)
        except UnsupportedError as error:
            raise UnsupportedError(f"The function must return numbers or arrays. {error}") from None

    def record(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        inputs = []
        values = []
        for arg in args:
            if type(arg) in PLAIN_TYPES or not isinstance(arg, Tensor):
                node = constant(arg)
            elif (node := arg.node).trace is not self:
                node = constant(arg)
                self.direct &= not isinstance(node.value, Tensor)
            inputs.append(node)
            values.append(node.value)
        if not self.direct:
            if self.finished:
                self.require_open()
            value = described = primitive.apply(values, params)
            if isinstance(value, Tensor):
                described = value.node
        elif params:
            value = described = primitive.evaluate(*values, **params)
        else:
            value = described = primitive.evaluate(*values)
        if primitive.multiple:
            for node in inputs:
                primitive.has_slope(node.dtype)
            self.has_bundles = True
            bundle = Node(primitive, tuple(inputs), params, (), None, value, self)
            return tuple(self._result(bundle, index) for index in range(len(value)))
        dtype = described.dtype
        if dtype is not FLOAT64 and not primitive.has_slope(dtype):
            if primitive.may_tie:
                self.note_tie(primitive, tuple(inputs), value)
            else:
                self.note_choice(primitive, tuple(inputs), value)
            return value
        result = _new(ArrayTensor if (shape := described.shape) else Tensor)
        result.node = Node(primitive, tuple(inputs), params, shape, dtype, value, self)
        if self.observer is not None:
            self.observer(result.node)
        return result

    def record_results(
        self, primitive: Primitive, args: Sequence[Array], params: Params, values: Sequence[Array]
    ) -> tuple[Array, ...]:
        """Record an operation with several results, whose `values` are known already."""
        inputs = tuple([self.output(arg) for arg in args])
        self.direct &= not any(isinstance(value, Tensor) for value in values)
        bundle = Node(primitive, inputs, params, (), None, tuple(values), self)
        return tuple(self._result(bundle, index) for index in range(len(values)))

    def note_choice(
        self, primitive: Primitive | None, operands: tuple[Node, ...], outcome: Array
    ) -> None:
        """Show an outcome that has no slope to `comparing`. Python's rounding has no primitive."""
        if (made := _COMPARING.get()) is not None and self.follows_inputs:
            made.append(Node(primitive or CONSTANT, operands, NO_PARAMS, (), None, outcome, None))

    def note_tie(self, comparison: Primitive, operands: tuple[Node, ...], outcome: Array) -> None:
        self.note_choice(comparison, operands, outcome)
        if comparison.is_inequality and self.compared is not None and INNERMOST.get() is self:
            self.compared.append(operands)
            if not len(self.compared) % FEWEST_IN_A_SEARCH:
                self.solver = self.solver or running_solver()
        if operands[0] is operands[1]:  # as in the test for NaN, x != x
            return
        value = None  # the caller may write to a known outcome, so that is not kept
        if self.direct or not isinstance(outcome, Tensor):
            tie = bare(operands[0].value) == bare(operands[1].value)
            if not (tie.any() if outcome.ndim else tie):
                return
        else:
            value = handle(outcome.node)
        if comparison.is_inequality and "c" in (operands[0].dtype.kind, operands[1].dtype.kind):
            return  # NumPy's order has no sides
        node = Comparison(
            comparison, operands, NO_PARAMS, outcome.shape, outcome.dtype, value, None
        )
        node.place = users_place()
        self.comparisons.append(node)

    def _result(self, bundle: Node, index: int) -> Array:
        value = bundle.value[index]
        if not bundle.primitive.has_slope(value.dtype):
            return value.copy()
        node = Node(RESULT, (bundle,), {"index": index}, value.shape, value.dtype, value, self)
        if self.observer is not None:
            self.observer(node)
        return handle(node)


HOOKS.current = current

# The outermost trace, on which `ag.Tensor` variables record. It never finishes.
TAPE = Trace()
TAPE.holds_variables = True


class _Plain(Trace):
    """Beneath all others, and keeps no graph. Its Tensors are plain data that can be filled.

    Writing another trace's Tensor into one moves it to that trace. Until then nothing is lost by
    converting it, and other traces take it for a constant.
    """

    follows_inputs = False

    def __init__(self) -> None:
        super().__init__()
        self.level, self.direct = -1, False

    def record(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        result = super().record(primitive, args, params)
        for each in result if primitive.multiple else [result]:
            if isinstance(each, Tensor):
                each.node.primitive, each.node.inputs, each.node.params = CONSTANT, (), NO_PARAMS
        return result

    def note_tie(self, comparison: Primitive, operands: tuple[Node, ...], outcome: Array) -> None:
        pass


PLAIN = _Plain()


def fillable(array: np.ndarray) -> Tensor:
    """An array that nobody else holds, in a form that Tensors can be written into."""
    return array_handle(Node(CONSTANT, (), NO_PARAMS, array.shape, array.dtype, array[()], PLAIN))
