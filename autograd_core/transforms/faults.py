"""Captures that can tell when the plain function would have raised.

A graph has no `try`, ignores `np.errstate`, divides Python's floats by zero, overflows its
integers and drops unused work. So it gets a last output that is False wherever one of those may
matter, and the plain function then decides. Most graphs need none.
"""

import contextvars
import inspect
import operator
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import reduce
from typing import Any, Self

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT, Primitive
from autograd_core.graph.tensor import PLAIN_TYPES, ArrayTensor, Tensor, handle
from autograd_core.graph.trace import bare
from autograd_core.guards.tracing import call_untraced, untraced
from autograd_core.transforms.branch import run_branch
from autograd_core.transforms.capture import Capture, Claims, Graph, Kind, unclaimed, with_subgraphs
from autograd_core.transforms.python_numbers import PythonFloat, PythonNumber, python_type
from autograd_core.transforms.rerolling import rerolled
from autograd_core.transforms.sweep import sweep
from autograd_core.typing import Array, Function

_SWEEP = inspect.unwrap(sweep).__code__
# The operators that raise on Python's own numbers.
_WITHOUT_USERS_CODE = PLAIN_TYPES | {Tensor, ArrayTensor, PythonNumber, PythonFloat}
_POWERS = {"power", "square", "sqrt", "reciprocal"}
_DIVISIONS = {"divide", "floor_divide", "remainder", "fmod"}
# Python's integers never overflow. These give the size of a result from its operands as floats.
_GROWING: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "power", "square")},
    "left_shift": lambda x, places: x * 2.0**places,
}
_COUNTER_STEP = 2**16  # a loop that adds less than this does not live to overflow

# NumPy's error state, as an object that is replaced whenever the state changes. It is found this
# way because np.geterr would take a third of a small compiled call.
with np.errstate():
    _within = contextvars.copy_context()
ERROR_STATE = next(each for each in _within if _within[each] is not each.get(None))


_OPEN: ContextVar[tuple["CheckedCapture", ...]] = ContextVar("open captures", default=())


def reported_faults(quiet: Sequence[str] = ("ignore", "warn")) -> list[str]:
    """The kinds of floating-point fault on which NumPy now raises, or calls the user's code."""
    return [kind for kind, mode in np.geterr().items() if mode not in quiet]


def _is_in_rule() -> bool:
    """Derivative rules repeat only what the function itself has done without fault."""
    return any(frame.f_code is _SWEEP for frame, _ in traceback.walk_stack(None))


class CheckedCapture(Capture):
    def __init__(self, compiling: bool = False, claims: Claims | None = None) -> None:
        super().__init__(compiling, claims)
        self.conditions: list[Tensor | np.bool_] = []
        self._fallible: list[Node] = []
        self.holding_fallible: list[list[Node]] = []  # results of a loop or branch; any will do
        self._quiet_state = object() if reported_faults() else ERROR_STATE.get(None)
        self._filters = warnings.filters
        self._is_checking = False
        self.is_final = compiling

    def __enter__(self) -> Self:
        super().__enter__()
        self._tokens.append(_OPEN.set((*_OPEN.get(), self)))
        return self

    def record(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
        if params or not _WITHOUT_USERS_CODE.issuperset(map(type, args)):
            return self._record(primitive, args, params)
        return call_untraced(self._record, primitive, args, params)  # in half the time

    def _record(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
        result = Capture.record(self, primitive, args, params)
        is_quiet = ERROR_STATE.get(None) is self._quiet_state and warnings.filters is self._filters
        is_plain = type(args[0]) is not PythonNumber and type(args[-1]) is not PythonNumber
        if not (is_quiet and is_plain) and not self._is_checking and not primitive.multiple:
            self._is_checking = True
            with unclaimed():
                self._check_arithmetic(primitive, args, result)
            self._is_checking = False
        if primitive.can_raise and not _is_in_rule():
            self._fallible.append((result[0] if primitive.multiple else result).node)
        return result

    def _check_arithmetic(self, primitive: Primitive, args: Sequence[Any], result: Tensor) -> None:
        # Within `warnings.catch_warnings`, a warning may be an error, or be looked for.
        quiet = ("ignore", "warn") if warnings.filters is self._filters else ("ignore",)
        faults, is_python = reported_faults(quiet), all(map(python_type, args))
        if primitive.name in _DIVISIONS and (faults or is_python):
            self._require(args[1] != 0)
        if is_python and result.dtype.kind == "i" and primitive.name in _GROWING:
            self._check_overflow(primitive.name, args)
        if result.dtype.kind in "fc" and (faults or (is_python and primitive.name in _POWERS)):
            self._require(np.isfinite(result))
            if "under" in faults:
                self._require(np.abs(result) >= np.finfo(result.dtype).tiny)

    def _check_overflow(self, name: str, args: Sequence[Array]) -> None:
        is_step = any(isinstance(x, int) and abs(x) < _COUNTER_STEP for x in args)
        if not (is_step and name in ("add", "subtract")):
            self._require(np.abs(_GROWING[name](*[x * 1.0 for x in args])) < 2.0**63)

    def _require(self, condition: Array) -> None:
        if isinstance(holds := np.all(condition), Tensor) or not holds:
            self.conditions.append(holds)

    def assume(self, condition: Callable[[], Array]) -> None:
        if self.is_final:
            with unclaimed():
                self._require(condition())

    def conditions_so_far(self) -> Tensor | np.bool_:
        if len(self.conditions) > 1:
            with unclaimed():
                self.conditions[:] = [reduce(operator.and_, self.conditions)]
        return self.conditions[0] if self.conditions else np.True_

    def checked_graph_of(
        self, function: Callable[..., Sequence[Any]], kinds: Sequence[Kind]
    ) -> tuple[Graph, bool]:
        graph = self.graph_of(function, kinds)
        if (verdict := self.verdict(graph.outputs)) is not None:
            graph = Graph(graph.inputs, [*graph.outputs, self.output(verdict)])
        return _rerolled(graph) if self.is_final else graph, verdict is not None

    def verdict(self, outputs: Sequence[Node]) -> Tensor | np.bool_ | None:
        """Whether the outputs can be trusted; None if they always can."""
        self._is_checking = True
        needed = set(walk(outputs)) if self._fallible or self.holding_fallible else set()
        for results in self.holding_fallible:
            if needed.isdisjoint(results):
                needed.add(results[0])
                self._require(((x := handle(results[0])) == x) | (x != x))
        for node in self._fallible:
            if (node.inputs[0] if node.primitive is RESULT else node) not in needed:
                self._require(np.abs(handle(node)) < np.inf)
        return self.conditions_so_far() if self.conditions else None


def capture_checked(
    function: Callable[..., Sequence[Any]],
    kinds: Sequence[Kind],
    compiling: bool = False,
    claims: Claims | None = None,
) -> tuple[Graph, bool]:
    """Like `capture`; and whether the graph has a last output that must be True."""
    with CheckedCapture(compiling, claims) as trace:
        return trace.checked_graph_of(function, kinds)


def keep_errors(graph: Graph, results: Sequence[Array]) -> None:
    """Let what may raise in the graph of a loop or branch do so, even if no result is used."""
    raising = {x for x in graph.nodes if any(y.primitive.can_raise for y in with_subgraphs([x]))}
    behind: dict[Node, set[int]] = {}  # the outputs that depend on each node
    for k, node in enumerate(graph.outputs[: len(results)]):
        behind.setdefault(node, set()).add(k)
    for node in reversed(graph.nodes) if raising else ():
        positions = behind.get(node, set())
        for operand in node.inputs:
            behind.setdefault(operand, set()).update(positions)
        if positions and node in raising:
            nodes = [x.node for k in sorted(positions) if isinstance(x := bare(results[k]), Tensor)]
            if nodes and isinstance(trace := nodes[0].trace, CheckedCapture):
                trace.holding_fallible.append(nodes)


def if_reached(condition: Array) -> Array:
    """`condition`, but False wherever the plain function would not have come this far."""
    earlier = [trace.conditions_so_far() for trace in _OPEN.get() if trace.conditions]
    return reduce(operator.and_, earlier, condition)


@untraced
def _rerolled(graph: Graph) -> Graph:
    outputs = rerolled(graph.outputs, graph.nodes)
    return graph if tuple(outputs) == graph.outputs else Graph(graph.inputs, outputs)


def _only_if(predicate: Array, flag: Callable[[], Array]) -> Array:
    """predicate & flag(), whose work a program skips unless the predicate holds."""

    def captured(side: Function) -> Graph:
        with Capture(claims=lambda primitive, params: True) as trace:
            return trace.graph_of(lambda: [side()], [])

    return run_branch(predicate, [captured(flag), captured(lambda: np.False_)], [])[0]


HOOKS.only_if = _only_if


def holds(verdicts: Array) -> bool:
    """Whether a graph's results stand. Where that is not yet known, the enclosing graph checks."""
    if not isinstance(verdicts, Tensor):
        return bool(np.all(verdicts))
    if isinstance(trace := verdicts.node.trace, CheckedCapture):
        trace.conditions.append(np.all(verdicts))
    return True


def require(verdicts: Array, transform: str) -> None:
    if not holds(verdicts):
        raise UnsupportedError(
            f"The function given to {transform} met a floating-point fault that Python or "
            "np.errstate would raise, or an integer beyond 64 bits, but a captured graph cannot. "
            "Avoid it with np.where, or use floats."
        )
