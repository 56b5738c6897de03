"""Simplifying scans: merge those that run the same steps, and drop what nothing reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.compiler.simplify.builder import GRAPH_REWRITES, Builder, literal, new_input
from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.loop import loop


def _wanted(b: Builder, body: Graph, carries: int) -> tuple[set[int], list[Node]]:
    """The final carries and the ys that are read from any scan with this body's inputs.

    A scan's derivative runs it again for its history; this lets one loop serve both.
    """
    source = b.sources[-1]
    if source not in b.known:
        b.known[source] = [
            node
            for node in source.nodes
            if node.primitive is RESULT and node.inputs[0].primitive is loop
        ]
    finals = set()
    ys: dict[Node, None] = {}
    for result in b.known[source]:
        other, index = result.inputs[0].params["body"], result.params["index"]
        if other.inputs == body.inputs:
            if index < carries:
                finals.add(index)
            else:
                ys[other.outputs[index]] = None
    return finals, list(ys)


def _live_carries(body: Graph, carries: int, finals: set[int], ys: Sequence[Node]) -> list[int]:
    live = finals
    while True:
        reached = set(walk([*ys, *[body.outputs[k] for k in live]]))
        grown = live | {k for k in range(carries) if body.inputs[k] in reached}
        if grown == live:
            return sorted(live)
        live = grown


def _simplify_loop(b: Builder, node: Node, operands: list[Node]) -> dict[int, Node]:
    body, carries, length = (node.params[key] for key in ("body", "carries", "length"))
    stepped = carries + node.params["sequences"]
    finals, ys = _wanted(b, body, carries)
    key = (body.inputs, *operands, b.sources[-1])
    if key not in b.known:
        live = _live_carries(body, carries, finals, ys)
        inner = Builder(b.needless)
        inputs = [new_input(each.shape, each.dtype) for each in body.inputs[:carries]]
        shared: dict[Any, Node] = {}
        for k in range(carries, len(operands)):
            value, like = literal(operands[k]), body.inputs[k]
            if value is None:
                own = new_input(like.shape, like.dtype)
                inputs.append(shared.setdefault((operands[k], k < stepped), own))
            else:
                inputs.append(inner.filled(value, like.shape, like.dtype))
        outputs = inner.copy(Graph(body.inputs, [*[body.outputs[k] for k in live], *ys]), inputs)
        used = set(walk(outputs))
        kept = {inputs[k]: operands[k] for k in live}
        kept |= {each: x for (x, _), each in shared.items() if each in used}
        sequences = sum(is_sequence and each in used for (_, is_sequence), each in shared.items())
        if not kept:  # a node without operands would be taken for a leaf
            unused = b.constant(0, np.dtype(bool))
            kept = {new_input((), unused.dtype): unused}
        params = {**node.params, "body": Graph(list(kept), outputs)}
        params.update(carries=len(live), sequences=sequences)
        bundle = b.intern(loop, tuple(kept.values()), params, (), None)
        kinds = loop.infer(*bundle.inputs, **params)
        results = b.results(bundle, kinds)
        if not length:
            results = [operands[k] for k in live] + [
                b.filled(0, *kind) for kind in kinds[len(live) :]
            ]
        b.known[key] = dict(zip([*live, *ys], results, strict=True))
    found = b.known[key]
    return {k: found.get(k if k < carries else y) for k, y in enumerate(body.outputs)}


GRAPH_REWRITES[loop] = _simplify_loop
