"""Running the graph of one example on a whole batch."""

from collections.abc import Sequence

from autograd_core.graph.naming import name
from autograd_core.graph.node import Node
from autograd_core.guards.tracing import untraced
from autograd_core.ops.layout import expand
from autograd_core.transforms.capture import Graph
from autograd_core.typing import Array


def batched_nodes(graph: Graph, batched: Sequence[bool]) -> set[Node]:
    """The nodes that depend on the inputs for which `batched` is true."""
    found = {node for node, has in zip(graph.inputs, batched, strict=True) if has}
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


@untraced
def run_batched(graph: Graph, args: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The outputs, all with a leading batch axis, for args that have one where `batched`."""
    size = args[list(batched).index(True)].shape[0]
    carrying = batched_nodes(graph, batched)

    def apply(node: Node, operands: list[Array]) -> Array:
        flags = [operand in carrying for operand in node.inputs]
        if not any(flags):
            result = node.primitive.apply(operands, node.params)
        else:
            result = node.primitive.batch(operands, flags, **node.params)
        return name(result, node.name) if node.name else result

    return [
        value if node in carrying else expand(value, (size, *node.shape))
        for node, value in zip(graph.outputs, graph.run(args, apply), strict=True)
    ]
