"""The first pass, from a captured graph to an equal and simpler one."""

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.simplify import (  # noqa: F401  (they register)
    control,
    matrices,
    rechecks,
    rewrites,
    scans,
    searches,
    solutions,
    updates,
)
from autograd_core.compiler.simplify.builder import Builder
from autograd_core.compiler.simplify.masks import needless_masks
from autograd_core.graph.node import Node
from autograd_core.ops.elementwise import mask
from autograd_core.transforms.capture import Graph, with_subgraphs
from autograd_core.transforms.loop import loop


def simplify(graph: Graph, tuning: Tuning, keep_masks: bool = False) -> tuple[Graph, set[Node]]:
    """The simpler graph, and the nodes that it omits, for which a NaN in a result may be wrong."""
    omitted = {
        node for node in needless_masks(graph) if not (keep_masks and node.primitive is mask)
    }
    unfused = tuning._replace(stencil_nodes=0)  # until each step holds only what is needed
    simple = Builder(unfused, omitted).rebuild(graph)
    if any(node.primitive is loop for node in with_subgraphs(simple.nodes)):
        # What one scan no longer reads, the scan before it need no longer compute.
        for each in (unfused, tuning):
            simple = Builder(each).rebuild(simple)
    return simple, omitted
