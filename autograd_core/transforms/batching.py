"""Running the graph of one example on a whole batch."""

from collections.abc import Sequence
from typing import Any

from autograd_core.graph.naming import name
from autograd_core.graph.node import Node
from autograd_core.guards.tracing import untraced
from autograd_core.ops.layout import expand
from autograd_core.transforms.capture import Graph


def batched_nodes(graph: Graph, batched: Sequence[bool]) -> set[Node]:
    """The nodes that depend on the inputs for which `batched` is true."""
    found = {node for node, has in zip(graph.inputs, batched, strict=True) if has}
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def _loop_over_batch(node: Node, operands: list[Any], batched: list[bool]) -> Any:
    from autograd_core.transforms.scan import scan  # scan is batched by this module in turn

    def one(carry: None, rows: list[Any]) -> tuple[None, Any]:
        args = [whole if row is None else row for row, whole in zip(rows, operands, strict=True)]
        return None, node.primitive.apply(args, node.params)

    mapped = tuple(x if has else None for x, has in zip(operands, batched, strict=True))
    return scan(one, None, mapped)[1]


@untraced
def run_batched(graph: Graph, args: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
    """The outputs, all with a leading batch axis, for args that have one where `batched`."""
    size = args[list(batched).index(True)].shape[0]
    carrying = batched_nodes(graph, batched)

    def apply(node: Node, operands: list[Any]) -> Any:
        flags = [operand in carrying for operand in node.inputs]
        if not any(flags):
            result = node.primitive.apply(operands, node.params)
        elif node.primitive.batch is None:
            result = _loop_over_batch(node, operands, flags)
        else:
            result = node.primitive.batch(operands, flags, **node.params)
        return name(result, node.name) if node.name else result

    return [
        value if node in carrying else expand(value, (size, *node.shape))
        for node, value in zip(graph.outputs, graph.run(args, apply), strict=True)
    ]
