"""Leaving out the masks of discarded elements until a NaN shows that they are needed.

A `mask` only turns a NaN, from 0 * inf, back into zero. If every operation after it would
carry that NaN to an output, the program may omit the mask, and all the work that says where
it applies, and check its outputs instead.
"""

from collections.abc import Iterable

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import RESULT
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.ops import elementwise
from autograd_core.transforms.capture import Graph, GraphPrimitive
from autograd_core.transforms.recheck import recheck


def _hiding_nan(graph: Graph, hidden_outputs: Iterable[int], masks: dict[Node, bool]) -> set[Node]:
    """The nodes whose NaN might change an output without showing in it.

    Notes in `masks` whether each mask, and each recheck, is one of them.
    """

    def inputs_hiding(inner: Graph, outputs: set[int]) -> set[int]:
        found = _hiding_nan(inner, outputs, masks)
        return {k for k, node in enumerate(inner.inputs) if node in found}

    hiding = {graph.outputs[k] for k in hidden_outputs}
    hidden_results: dict[Node, set[int]] = {}
    for node in reversed(graph.nodes):
        primitive = node.primitive
        if primitive is RESULT:
            if node in hiding:
                hidden_results.setdefault(node.inputs[0], set()).add(node.params["index"])
        elif primitive is recheck:
            hidden = hidden_results.get(node, set())
            hiding.update([node.inputs[0], *[node.inputs[1 + k] for k in hidden]])
            masks[node] = masks.get(node, False) or bool(hidden)
        elif isinstance(primitive, GraphPrimitive):
            # A NaN that reaches a condition never shows, whichever results are hidden.
            behind = primitive.operands_behind(node, hidden_results.get(node, set()), inputs_hiding)
            hiding.update(node.inputs[k] for k in behind)
        elif node in hiding or not primitive.passes_nan or not is_differentiable(node.dtype):
            hiding.update(node.inputs)
        if primitive is elementwise.mask:
            masks[node] = masks.get(node, False) or node in hiding
    return hiding


def needless_masks(graph: Graph) -> set[Node]:
    """The masks and rechecks that may be left out, provided that no output then holds a NaN."""
    if not any(
        node.primitive.multiple or node.primitive is elementwise.mask for node in graph.nodes
    ):
        return set()
    masks: dict[Node, bool] = {}
    _hiding_nan(graph, (), masks)
    return {node for node, hidden in masks.items() if not hidden}
