"""Whether two captures amount to the same."""

from typing import Any

import numpy as np

from autograd_core.graph.snapshot import same_contents
from autograd_core.jitting.guards.readings import same_value
from autograd_core.transforms.capture import Graph


def same_capture(a: Any, b: Any) -> bool:
    """Whether two graphs, or containers of graphs, arrays and plain values, are equal."""
    if type(a) is not type(b):
        return False
    if isinstance(a, Graph):
        return same_capture(_listing(a), _listing(b))
    if isinstance(a, dict):
        return same_capture(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same_capture, a, b))
    if isinstance(a, np.ndarray):
        return same_contents(a, b)
    return same_value(a, b) or (not isinstance(a, float) and bool(a == b))


def _listing(graph: Graph) -> list[Any]:
    nodes = dict.fromkeys([*graph.inputs, *graph.nodes])
    numbers = {node: number for number, node in enumerate(nodes)}
    steps = [
        (node.primitive.name, [numbers[each] for each in node.inputs], node.params, node.value)
        for node in nodes
    ]
    return [steps, [numbers[node] for node in graph.outputs]]
