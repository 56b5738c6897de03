"""Running the graph of one example on a whole batch."""

from collections.abc import Sequence

import numpy as np

from autograd_core.graph.naming import name
from autograd_core.graph.node import Node
from autograd_core.guards.tracing import untraced
from autograd_core.ops.elementwise import where
from autograd_core.ops.extremes import reduce_max
from autograd_core.ops.gathering import gather
from autograd_core.ops.layout import expand, reduce_sum, reshape_to, with_rank
from autograd_core.transforms.capture import Graph, may_fail, subgraphs
from autograd_core.typing import Array


def batched_nodes(graph: Graph, batched: Sequence[bool]) -> set[Node]:
    """The nodes that depend on the inputs for which `batched` is true."""
    found = {node for node, has in zip(graph.inputs, batched, strict=True) if has}
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def spread_flags(body: Graph, flagged: Sequence[bool], carries: int) -> list[bool]:
    """Which inputs of a loop's body depend, at some step, on the `flagged` ones."""
    flags = list(flagged)
    while True:
        reached = batched_nodes(body, flags)
        grown = [flags[k] or body.outputs[k] in reached for k in range(carries)]
        if grown == flags[:carries]:
            return flags
        flags[:carries] = grown


def dependents_within(node: Node, dependents: set[Node]) -> set[Node]:
    """The nodes of the graphs that `node` holds, to any depth, which depend on `dependents`."""
    found: set[Node] = set()
    carries = node.params.get("carries") or len(node.params.get("phases", ()))
    for graph in subgraphs(node):
        flags = [x in dependents for x in node.inputs[len(node.inputs) - len(graph.inputs) :]]
        inner = batched_nodes(graph, spread_flags(graph, flags, carries))
        found.update(inner, *[dependents_within(x, inner) for x in inner if x.primitive.multiple])
    return found


def any_lane(active: Array) -> Array:
    return reduce_sum(active, axes=(0,))


def by_lane(active: Array, x: Array, y: Array) -> Array:
    """x in the `active` lanes of a batch, and y in the others."""
    return where(reshape_to(active, (*active.shape, *[1] * (x.ndim - 1))), x, y)


def _as_active(active: Array, x: Array) -> Array:
    """x, with a copy of one active lane in all the others."""
    if not len(active):
        return x
    lane = reduce_max(where(active, np.arange(len(active)), 0), axes=(0,))
    return by_lane(active, x, gather(x, with_rank(lane, x.ndim), axis=0))


@untraced
def batched_outputs(
    graph: Graph, args: Sequence[Array], batched: Sequence[bool], active: Array | None = None
) -> list[Array]:
    """The outputs, with a leading batch axis on those that depend on an arg that has one.

    Only the `active` lanes, of which there must be one, can raise or keep a loop running.
    """
    carrying = batched_nodes(graph, batched)

    def apply(node: Node, operands: list[Array]) -> Array:
        flags = [operand in carrying for operand in node.inputs]
        if active is not None and may_fail(node.primitive, node.params):
            pairs = zip(operands, flags, strict=True)
            operands = [_as_active(active, x) if has else x for x, has in pairs]
        if not any(flags):
            result = node.primitive.apply(operands, node.params)
        else:
            result = node.primitive.batch(operands, flags, **node.params)
        return name(result, node.name) if node.name else result

    return graph.run(args, apply)


def run_batched(
    graph: Graph, args: Sequence[Array], batched: Sequence[bool], active: Array | None = None
) -> list[Array]:
    """The outputs, all with a leading batch axis, for args that have one where `batched`."""
    size = len(args[list(batched).index(True)] if active is None else active)
    outputs = zip(graph.outputs, batched_outputs(graph, args, batched, active), strict=True)
    return [expand(value, (size, *node.shape)) for node, value in outputs]
