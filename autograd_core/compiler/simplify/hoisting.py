"""Moving out of a loop what is the same at every step, such as the factors of a fixed matrix."""

from collections.abc import Mapping

from autograd_core.compiler.simplify.builder import Builder
from autograd_core.graph.node import Node
from autograd_core.ops.layout import broadcast, reshape, transpose
from autograd_core.ops.slicing import take_slice
from autograd_core.transforms.capture import Graph

_VIEWS = (broadcast, reshape, take_slice, transpose)


def hoisted(b: Builder, body: Graph, fixed: Mapping[Node, Node]) -> tuple[Graph, list[Node]]:
    """The body with further inputs, and their operands. `fixed` has those of its fixed inputs."""
    varying = set(body.inputs).difference(fixed)
    for node in body.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
    largest = max([b.tuning.hoisted_elements, *[x.size for x in fixed]])
    needed, moved = set(body.outputs), []
    for node in reversed(body.nodes):
        if node in needed and node.inputs:
            stays = node in varying or node.primitive in _VIEWS or node.primitive.multiple
            if stays or node.size > largest:
                needed.update(node.inputs)
            else:
                moved.append(node)
    if not moved:
        return body, []
    operands = b.copy(Graph(list(fixed), moved), list(fixed.values()))
    return body.between([*body.inputs, *moved], body.outputs), operands
