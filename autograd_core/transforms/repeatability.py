"""Whether a function that is captured once, to stand for many calls, does the same each time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT, INPUT
from autograd_core.graph.snapshot import same_contents
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import constant
from autograd_core.ops.foreign import Call
from autograd_core.transforms.capture import Graph, subgraphs


def _source(node: Node) -> Node:
    """The node itself, or the one of an enclosing trace that it holds as a constant."""
    while node.primitive is CONSTANT and isinstance(node.value, Tensor):
        node = node.value.node
    return node


def same_computation(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two runs got their results by the same operations on the same values."""
    waiting = [(constant(a), constant(b)) for a, b in zip(first, second, strict=True)]
    matched: set[tuple[Node, Node]] = set()
    while waiting:
        a, b = map(_source, waiting.pop())
        if a is b or (a, b) in matched:
            continue
        matched.add((a, b))
        if a.primitive is INPUT or _outline(a) != _outline(b):
            return False
        if a.primitive is CONSTANT and not same_contents(np.asarray(a.value), np.asarray(b.value)):
            return False
        waiting += zip(a.inputs, b.inputs, strict=True)
        for one, other in zip(subgraphs(a), subgraphs(b), strict=True):
            matched.update(zip(one.inputs, other.inputs, strict=True))
            waiting += zip(one.outputs, other.outputs, strict=False)
    return True


def _outline(node: Node) -> tuple[Any, ...]:
    # Each run may make graphs and primitives of its own.
    params = [value for value in node.params.values() if not isinstance(value, Graph | Call)]
    return node.primitive.name, node.shape, len(node.inputs), params
