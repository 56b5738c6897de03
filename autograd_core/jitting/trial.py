"""Capturing a function for jit: a graph that stands for it, or no trace of having tried."""

import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import Structure, flatten
from autograd_core.jitting.guards.bytecode import Line
from autograd_core.jitting.guards.readings import ATOMS
from autograd_core.jitting.guards.refusal import Uncompilable, UsesTensors, users_line
from autograd_core.jitting.guards.sameness import same_capture
from autograd_core.jitting.guards.state import State
from autograd_core.jitting.guards.tracing import Tracer, collector_paused
from autograd_core.jitting.guards.watch import Watch
from autograd_core.jitting.signature import Signature
from autograd_core.transforms.capture import Graph, capture
from autograd_core.transforms.python_numbers import PythonNumber, python_type

# Each part of the arguments is checked on every call.
MOST_LEAVES = 5000
# Used only to choose the line that a warning names.
_DRAWS = {"random", "normal", "standard_normal", "uniform", "integers", "choice", "rvs", "sample"}


class Output(NamedTuple):
    """Stands for a leaf of the result that the graph computes."""

    is_python_float: bool


class Captured(NamedTuple):
    graph: Graph
    structure: Structure | None  # of the result
    leaves: list[Any]  # of the result: an Output, or the value itself where it is constant


class _Argument(Tensor):
    """An input that refuses writes, which compiled code would not pass on to the caller."""

    __slots__ = ()

    def _move_to(self, node: Node) -> None:
        raise Uncompilable("It writes to an argument.")


@collector_paused()
def capture_purely(function: Callable[..., Any], signature: Signature) -> tuple[Captured, State]:
    """The function's graph, and the state for which it is right. Otherwise raises Uncompilable.

    A change that a second run does not repeat, such as filling a cache, is no side effect.
    Other changes are undone, so that the uncompiled run makes them just once.
    """
    if len(signature.leaves) > MOST_LEAVES:
        reason = f"Its arguments have over {MOST_LEAVES} parts. Pass long lists as arrays."
        raise Uncompilable(reason, first_line(function))
    roots = [function, *signature.statics, *signature.classes()]
    watches = []
    try:
        watches.append(Watch(roots))
        captured = _capture(function, signature, watches[0])
        blamed = _blame(watches[0])
        if blamed or watches[0].calls_unknown_code:
            watches.append(Watch(roots))
            _confirm(function, signature, watches[1], captured, blamed)
        return captured, watches[-1].state
    except BaseException as error:
        for watch in reversed(watches):
            watch.state.restore()
        if isinstance(error, Uncompilable):
            line = error.line or users_line(error) or first_line(function)
            raise type(error)(error.reason, line) from None
        if isinstance(error, Exception):
            reason = f"{type(error).__name__}: {error}"
            raise Uncompilable(reason, users_line(error) or first_line(function)) from None
        raise


def first_line(function: Callable[..., Any]) -> Line | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code and Line(code, code.co_firstlineno)


def _confirm(
    function: Callable[..., Any],
    signature: Signature,
    watch: Watch,
    first: Captured,
    blamed: Uncompilable | None,
) -> None:
    """Require that a second capture gives the same graph and changes nothing."""
    try:
        is_same = same_capture(first, _capture(function, signature, watch))
    except UsesTensors:  # the first capture stored them
        is_same = False
    if not is_same or _blame(watch):
        raise blamed or Uncompilable("Two runs on the same arguments differ.")


def _blame(watch: Watch) -> Uncompilable | None:
    """The line that changed what `watch` has read, if one did."""
    labels = watch.state.changed()
    if not labels:
        return None
    draws = [label for label in watch.lines if label.lstrip(".") in _DRAWS]
    for label in [*labels, *draws]:
        if label in watch.lines:
            reason = f"`{label.lstrip('.')}` is changed or draws random numbers."
            return Uncompilable(reason, watch.lines[label])
    return Uncompilable("It draws random numbers, or changes an object that it is given.")


def _capture(function: Callable[..., Any], signature: Signature, watch: Watch) -> Captured:
    found = []

    def flat(*inputs: Tensor) -> list[Tensor]:
        args, kwargs = signature.arguments([_read_only(tensor) for tensor in inputs])
        before = flatten((args, kwargs))
        with Tracer(watch):
            result = function(*args, **kwargs)
        after = flatten((args, kwargs))
        if before[1] != after[1] or not all(map(operator.is_, before[0], after[0])):
            raise Uncompilable("It changes a container that it is given.")
        leaves, structure = flatten(result)
        found.append((structure, [_result_leaf(leaf, watch) for leaf in leaves]))
        return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

    graph = capture(flat, signature.kinds, compiling=True)
    if any(isinstance(node.value, Tensor) for node in graph.nodes):
        raise UsesTensors("It uses Tensors, which record it.")
    return Captured(graph, *found[0])


def _read_only(tensor: Tensor) -> Tensor:
    if type(tensor) is PythonNumber:
        return tensor
    argument = object.__new__(_Argument)
    argument.node = tensor.node
    return argument


def _result_leaf(leaf: Any, watch: Watch) -> Any:
    if isinstance(leaf, Tensor):
        return Output(python_type(leaf) is float)
    if type(leaf) is np.ndarray and not leaf.dtype.hasobject:
        return leaf.copy()
    if isinstance(leaf, ATOMS) or watch.has_seen(leaf):
        return leaf
    # It might hold Tensors, and each call should make a new one.
    raise Uncompilable(
        f"It returns a {type(leaf).__name__}; arrays can be returned only in lists, tuples, "
        "dicts and dataclasses."
    )
