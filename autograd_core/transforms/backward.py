"""`y.backward()`: the sweep over the tape on which users' variables record."""

from typing import Any

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.node import Comparison, Node, walk
from autograd_core.graph.snapshot import as_array
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import TAPE, trace_of
from autograd_core.ops.elementwise import cast
from autograd_core.ops.layout import expand
from autograd_core.transforms.careful import rechecked
from autograd_core.transforms.limits import with_limits
from autograd_core.transforms.recheck import doubt_about, may_hold_nan
from autograd_core.transforms.recording import copy_out, require_real
from autograd_core.transforms.sweep import sweep
from autograd_core.typing import Array, ArrayLike


def _seed(y: Tensor, cotangent: ArrayLike | None) -> Array:
    if cotangent is None:
        if y.size != 1:
            raise TypeError(
                f"backward() needs a scalar, but this Tensor has shape {y.shape}. "
                "Sum it, or pass a cotangent of that shape."
            )
        require_real([y.node], "backward() needs a real scalar, or a cotangent. Take y.real.")
        return y.dtype.type(1)
    cotangent = as_array(cotangent)
    if cotangent.shape != y.shape:
        raise ValueError(f"The cotangent has shape {cotangent.shape}, but should have {y.shape}.")
    return cast(cotangent, y.dtype)


def _current_ties(nodes: list[Node]) -> list[Comparison]:
    """The tape's ties, less those of earlier training steps, whose graphs they keep alive."""
    if TAPE.comparisons:
        start = next((node for node in nodes if node.inputs), nodes[0]).serial
        leaves = {node for node in nodes if not node.inputs}
        TAPE.comparisons = [
            tie
            for tie in TAPE.comparisons
            if tie.serial > start
            or all(x.inputs or x in leaves for x in walk([tie], constants=False))
        ]
    return TAPE.comparisons[:]


def _as_grad(node: Node, g: Array | None) -> Array | None:
    if g is not None:
        return copy_out(expand(g, node.shape))
    return None if node.primitive.multiple else np.zeros(node.shape, node.dtype)[()]


def backward(y: Tensor, cotangent: ArrayLike | None) -> None:
    if trace_of(y) is not TAPE:
        trace_of(y).require_open()
        raise RuntimeError("backward() cannot be used inside a transform; nest ag.grad instead.")
    seed = _seed(y, cotangent)
    nodes = walk([y.node], constants=False)
    reached: dict[Node, Any] = {}
    comparisons = _current_ties(nodes)
    end, swept = y.node, nodes
    if comparisons or TAPE.has_bundles:
        (end,) = with_limits(TAPE, [y.node], comparisons)
        swept = nodes if end is y.node else walk([end], constants=False)
    sweep([(end, seed, None)], reached.__setitem__, swept)
    doubt = doubt_about(swept, comparisons)
    if doubt or any(may_hold_nan(g) for node, g in reached.items() if not node.inputs):
        plain = {node: expand(g, node.shape) for node, g in reached.items()}
        reached = rechecked([(end, seed, None)], comparisons, doubt, plain)
    if end is not y.node:  # the slopes came by other branches than those of these nodes
        reached.update({x: x.dtype.type(np.nan) for x in nodes[:-1] if x.inputs and x.dtype})
        reached[y.node] = seed
    totals: dict[Any, Any] = {}
    for node in nodes:
        g = reached.pop(node, None)
        node.grad = g if type(g) is np.float64 and not node.shape else _as_grad(node, g)
        if not node.inputs:
            gradient = node.params["gradient"]
            totals[gradient] = totals[gradient] + node.grad if gradient in totals else node.grad
    for gradient, total in totals.items():
        gradient.value = total


HOOKS.backward = backward
