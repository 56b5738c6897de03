"""Backpropagation: one sweep from the outputs to the inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT, Key, Live
from autograd_core.guards.tracing import untraced
from autograd_core.ops.layout import expand
from autograd_core.ops.slicing import coverage, embed, sliced_shape
from autograd_core.typing import Array

# A cotangent, and where it is live (None for everywhere).
Cotangent = tuple[Array, Live]
# An output, its cotangent, and where that is live.
Seed = tuple[Node, Array, Live]

Visitor = Callable[[Node, Array], None]

# The visitor of sweeps that have none, while a picture is recorded.
DEFAULT_VISITOR: ContextVar[Visitor | None] = ContextVar("visitor", default=None)


def _join_slices(node: Node, slices: list[tuple[Array, Live, Key]]) -> Cotangent:
    pieces, lives, keys = zip(*slices, strict=True)
    g = embed(*pieces, shape=node.shape, keys=keys)
    if not node.inputs or (all(live is None for live in lives) and coverage(node.shape, keys)[1]):
        return g, None
    masks = [
        expand(np.True_ if live is None else live, sliced_shape(key))
        for live, key in zip(lives, keys, strict=True)
    ]
    return g, embed(*masks, shape=node.shape, keys=keys)


@untraced
def sweep(
    seeds: Iterable[Seed],
    visit: Visitor | None = None,
    nodes: list[Node] | None = None,
) -> dict[Node, Cotangent]:
    """The cotangents of the leaves behind `seeds`.

    `visit(node, cotangent)` sees each node that is reached, just before its rule runs. A
    cotangent may be smaller than its node, to which it broadcasts. `nodes` is the walk from
    the seeds, for a caller that has it already. Rules may leave out the mask of a leaf, which
    has nothing behind it to protect.
    """
    visit = visit or DEFAULT_VISITOR.get()
    sums: dict[Node, Any] = {}
    lives: dict[Node, Any] = {}
    # Slices' cotangents wait to be joined at once: reading x[i] for all i costs O(n), not O(n²).
    slices: dict[Node, list[tuple[Array, Live, Key]]] = {}

    def send(operand: Node, g: Array, live: Live, key: Key | None = None) -> None:
        if key is not None:
            slices.setdefault(operand, []).append((g, live, key))
        elif (total := sums.get(operand)) is None:
            sums[operand] = g
            if live is not None:
                lives[operand] = live
        else:
            sums[operand] = total + g
            if lives and (earlier := lives.pop(operand, None)) is not None and live is not None:
                lives[operand] = earlier | live

    leaves = {}
    # Discarded elements may well overflow or be undefined.
    with np.errstate(all="ignore"):
        for node, g, live in seeds:
            send(node, g, live)
        for node in reversed(nodes or walk(sums, constants=False)):
            if slices and node in slices:
                send(node, *_join_slices(node, slices.pop(node)))
            g = sums.pop(node, None)
            if g is None:
                continue
            live = lives.pop(node, None) if lives else None
            primitive = node.primitive
            if primitive.multiple:
                primitive.pullback(node, g, live, send)
                continue
            if visit is not None:
                visit(node, g)
            if live is not None and isinstance(live, np.ndarray | np.bool_) and live.all():
                live = None
            if primitive.elementwise:
                primitive.pullback(node, g, live, send)
            elif primitive is RESULT:
                (bundle,), index = node.inputs, node.params["index"]
                sums.setdefault(bundle, {})[index] = expand(g, node.shape)
                lives.setdefault(bundle, {})[index] = live
            elif node.inputs:
                primitive.pullback(node, expand(g, node.shape), live, send)
            else:
                leaves[node] = expand(g, node.shape), live
    return leaves
