"""Capturing a function for jit: a graph that stands for it, or no trace of having tried."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import ArrayTensor, Tensor
from autograd_core.graph.tree import Structure, flatten
from autograd_core.guards.hazards import apparent_type
from autograd_core.guards.observer import Observer, dry_run
from autograd_core.guards.refusal import Refusal, UsesTensors, users_line
from autograd_core.guards.watch import ATOMS
from autograd_core.jitting.paths import AnsweringCapture, Path
from autograd_core.jitting.signature import Signature
from autograd_core.numpy_api.labelled import labels_of
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.python_numbers import PythonNumber, python_type
from autograd_core.transforms.reuse import without_writes
from autograd_core.typing import Function

# Each part of the arguments is checked on every call.
MOST_LEAVES = 5000


class Output(NamedTuple):
    """Stands for a leaf of the result that the graph computes."""

    python_type: type | None


class Captured(NamedTuple):
    graph: Graph
    is_checked: bool  # whether the graph's last output says if the others stand
    structure: Structure | None  # of the result
    leaves: list[object]  # of the result: an Output, or the value itself where it is constant
    observer: Observer
    path: Path | None  # if it asked for values


class _Argument(ArrayTensor):
    """An array that refuses writes, which compiled code would not pass on to the caller."""

    __slots__ = ()

    def _move_to(self, node: Node) -> None:
        raise Refusal("It writes to an argument.")


class Clearance(NamedTuple):
    """A run that showed a call to be pure. It vouches only for the path that its `inputs` take."""

    observer: Observer
    inputs: Sequence[object] | None


def capture_call(function: Function, signature: Signature, cleared: Clearance | None) -> Captured:
    """The function's graph for calls like this one. Otherwise raises a Refusal."""
    if len(signature.leaves) > MOST_LEAVES:
        raise Refusal(f"Its arguments have over {MOST_LEAVES} parts. Pass long lists as arrays.")
    leaves: list[object] = []
    structure = None

    def flat(*inputs: Tensor) -> list[Tensor]:
        nonlocal leaves, structure
        args, kwargs = signature.arguments(list(map(_stand_in, inputs, signature.inputs)))
        leaves, structure = flatten(without_writes(function, *args, **kwargs))
        return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

    def run() -> tuple[Graph, bool, Path | None]:
        with AnsweringCapture(cleared.inputs if cleared else signature.inputs) as trace:
            graph, is_checked = trace.checked_graph_of(flat, signature.kinds)
            return graph, is_checked, trace.path(graph.inputs)

    try:
        (graph, is_checked, path), observer = dry_run(
            run, signature.roots(function), cleared and cleared.observer, tensors=False
        )
    except Refusal as refusal:
        raise type(refusal)(refusal.reason, refusal.line or users_line(refusal)) from None
    except Exception as error:
        raise Refusal(f"{type(error).__name__}: {error}", users_line(error)) from None
    if any(isinstance(node.value, Tensor) for node in graph.nodes):
        raise UsesTensors("It uses Tensors, which record it.")
    described = [_result_leaf(leaf, observer) for leaf in leaves]
    return Captured(graph, is_checked, structure, described, observer, path)


def _stand_in(tensor: Tensor, value: object) -> Tensor:
    if type(tensor) is PythonNumber or not isinstance(value, np.ndarray):
        return tensor
    argument = object.__new__(_Argument)
    argument.node = tensor.node
    return argument


def _result_leaf(leaf: object, observer: Observer) -> object:
    if isinstance(leaf, Tensor) and not labels_of(leaf):
        return Output(python_type(leaf))
    if type(leaf) is np.ndarray and not leaf.dtype.hasobject:
        return leaf.copy()
    if isinstance(leaf, ATOMS) or id(leaf) in observer.watch.seen:
        return leaf
    # It might hold Tensors, and each call should make a new one.
    raise Refusal(
        f"It returns a {apparent_type(leaf).__name__}; arrays can be returned only in lists, "
        "tuples, dicts and dataclasses."
    )
