"""Simplifying scans: merge those that run the same steps, and drop what nothing reads."""

from collections.abc import Sequence

import numpy as np

from autograd_core.compiler.simplify.builder import GRAPH_REWRITES, Builder, literal
from autograd_core.compiler.simplify.hoisting import hoisted
from autograd_core.compiler.simplify.stencils import fused_stencils
from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import INPUT, RESULT
from autograd_core.transforms.capture import Graph, carried_behind, new_input
from autograd_core.transforms.loop import loop


def _results_read(b: Builder, body: Graph, carries: int) -> tuple[set[int], list[Node]]:
    """The final carries and the ys that are read from any scan with this body's inputs.

    A scan's derivative runs it again for its history; this lets one loop serve both.
    """
    source = b.sources[-1]
    if source not in b.scan_results:
        b.scan_results[source] = [
            node
            for node in source.nodes
            if node.primitive is RESULT and node.inputs[0].primitive is loop
        ]
    finals = set()
    ys: dict[Node, None] = {}
    for result in b.scan_results[source]:
        other, index = result.inputs[0].params["body"], result.params["index"]
        if other.inputs == body.inputs:
            if index < carries:
                finals.add(index)
            else:
                ys[other.outputs[index]] = None
    return finals, list(ys)


def _live_carries(
    b: Builder, body: Graph, carries: int, finals: set[int], ys: Sequence[Node]
) -> list[int]:
    step = Graph(body.inputs, [*body.outputs[:carries], *ys])
    read = finals | set(range(carries, len(step.outputs)))
    return sorted(k for k in carried_behind(step, carries, read, b.usage.inputs) if k < carries)


def _step_inputs(inner: Builder, scan: Node, operands: list[Node]) -> list[Node]:
    """New inputs for the body. Operands that are alike share one, and uniform ones are literals."""
    carries = scan.params["carries"]
    stepped = carries + scan.params["sequences"]
    shared: dict[tuple[Node, bool], Node] = {}
    inputs = []
    for k, (operand, old) in enumerate(zip(operands, scan.params["body"].inputs, strict=True)):
        if k < carries:
            inputs.append(new_input(old.shape, old.dtype))
        elif (value := literal(operand)) is not None:
            inputs.append(inner.filled(value, old.shape, old.dtype))
        else:
            inputs.append(
                shared.setdefault((operand, k < stepped), new_input(old.shape, old.dtype))
            )
    return inputs


def _pruned(
    b: Builder, scan: Node, operands: list[Node], live: list[int], ys: list[Node]
) -> list[Node]:
    """The results of a scan that computes only the `live` carries and these `ys`."""
    body, carries = scan.params["body"], scan.params["carries"]
    inner = b.inner()
    inputs = _step_inputs(inner, scan, operands)
    outputs = inner.copy(Graph(body.inputs, [*[body.outputs[k] for k in live], *ys]), inputs)

    used = {node for node in walk(outputs) if node.primitive is INPUT}
    read = [k for k in range(carries, len(inputs)) if inputs[k] in used]
    sequences = {inputs[k] for k in read if k < carries + scan.params["sequences"]}
    kept = {inputs[k]: operands[k] for k in live + read}
    if not kept:  # a node without operands would be taken for a leaf
        kept = {new_input((), np.dtype(bool)): b.constant(0, np.dtype(bool))}

    step, given = Graph(list(kept), outputs), list(kept.values())
    if scan.params["length"]:
        step, more = hoisted(b, step, dict(list(kept.items())[len(live) + len(sequences) :]))
        given += more
        step = fused_stencils(inner, step)
    params = {**scan.params, "body": step, "carries": len(live), "sequences": len(sequences)}
    kinds = loop.infer(*given, **params)
    if not params["length"]:
        return [operands[k] for k in live] + [b.filled(0, *kind) for kind in kinds[len(live) :]]
    return b.results(b.intern(loop, tuple(given), params), kinds)


def _simplify_scan(b: Builder, scan: Node, operands: list[Node]) -> dict[int, Node]:
    body, carries = scan.params["body"], scan.params["carries"]
    key = (body.inputs, *operands, b.sources[-1])
    if key not in b.scans:
        finals, ys = _results_read(b, body, carries)
        live = _live_carries(b, body, carries, finals, ys)
        names: list[int | Node] = [*live, *ys]
        b.scans[key] = dict(zip(names, _pruned(b, scan, operands, live, ys), strict=True))
    names = [*range(carries), *body.outputs[carries:]]
    return {k: b.scans[key][name] for k, name in enumerate(names) if name in b.scans[key]}


GRAPH_REWRITES[loop] = _simplify_scan
