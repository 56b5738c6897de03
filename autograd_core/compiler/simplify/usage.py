"""What is really read, through loops and branches, once masks and rechecks are left out."""

from collections.abc import Collection, Iterable
from functools import cache

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import RESULT
from autograd_core.ops.elementwise import mask
from autograd_core.transforms.branch import branch
from autograd_core.transforms.capture import Graph, GraphPrimitive
from autograd_core.transforms.recheck import recheck
from autograd_core.transforms.recurrence import recurrence

# The nodes that are read; for one with several results, which of them.
_Read = dict[Node, set[int]]


class Usage:
    def __init__(self, omitted: Collection[Node]) -> None:
        self.omitted = omitted
        self._known: dict[tuple[Graph, frozenset[int]], _Read] = {}

    def inputs(self, graph: Graph, outputs: Iterable[int]) -> set[int]:
        """The positions of the inputs that some outputs read."""
        read = self._read(graph, frozenset(outputs))
        return {k for k, node in enumerate(graph.inputs) if node in read}

    def results(self, graph: Graph, node: Node) -> set[int]:
        """The results of `node` that the graph's outputs read."""
        return self._read(graph, _all_outputs(len(graph.outputs))).get(node, set())

    def _read(self, graph: Graph, outputs: frozenset[int]) -> _Read:
        if (graph, outputs) not in self._known:
            read: _Read = {graph.outputs[k]: set() for k in outputs}
            for node in reversed(graph.nodes):
                if node in read:
                    for k in self._operands(node, read[node]):
                        read.setdefault(node.inputs[k], set())
                    if node.primitive is RESULT:
                        read[node.inputs[0]].add(node.params["index"])
            self._known[graph, outputs] = read
        return self._known[graph, outputs]

    def _operands(self, node: Node, results: set[int]) -> Iterable[int]:
        primitive = node.primitive
        if primitive is mask and node in self.omitted:
            return [1]
        if primitive is recheck:
            return [0, *[1 + k for k in results]]
        # Scans are merged, and checkpoints copied whole, so they may compute more than is read.
        if isinstance(primitive, GraphPrimitive) and primitive in (branch, recurrence):
            return primitive.operands_behind(node, results, self.inputs)
        return range(len(node.inputs))


@cache
def _all_outputs(count: int) -> frozenset[int]:
    return frozenset(range(count))
