"""The local slopes of a box: its derivative by each source, with the other sources held fixed.

They come from the core's own sweep, over a copy of the box's operations that ends at its sources.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.drawing.boxes import Box, fold
from autograd_core.drawing.formulas import Formula, named, numeral
from autograd_core.drawing.idioms import logistic_operand, textbook_slope
from autograd_core.drawing.subject import Subject, plain
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import INPUT
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import Trace
from autograd_core.ops.elementwise import identity
from autograd_core.ops.transcendental import logistic
from autograd_core.transforms.sweep import Cotangent, sweep


def copy_of(node: Node, inputs: list[Node]) -> Node:
    """The same operation with the same value, on other inputs."""
    return Node(
        node.primitive, tuple(inputs), node.params, node.shape, node.dtype, node.value, node.trace
    )


def identity_of(node: Node) -> Node:
    """A node with the value of `node`, which passes a cotangent on to it unchanged."""
    return Node(identity, (node,), {}, node.shape, node.dtype, node.value, node.trace)


def _interior(box: Box, boxes: dict[Node, Box]) -> tuple[list[Node], list[Node]]:
    """The primitives folded into `box` in the order of recording, and what they read."""
    inside, seen = [box.node], {box.node}
    outside: list[Node] = []
    for node in inside:
        for operand in node.inputs:
            if operand not in seen:
                seen.add(operand)
                (outside if operand in boxes or not operand.inputs else inside).append(operand)
    return sorted(inside, key=lambda node: node.serial), outside


def pull(box: Box, boxes: dict[Node, Box], cotangent: Cotangent) -> dict[Box, Cotangent]:
    """The shares of the box's `cotangent` that its sources get. Discarded sources get none."""
    inside, outside = _interior(box, boxes)
    copies, leaves = {}, {}
    for node in outside:
        if node.trace is not None:
            leaves[node] = Node(INPUT, (), {}, node.shape, node.dtype, node.value, node.trace)
            # Rules do not trouble to tell a leaf which of its elements are live.
            copies[node] = identity_of(leaves[node]) if node.shape else leaves[node]
    for node in inside:
        copies[node] = copy_of(node, [copies.get(operand, operand) for operand in node.inputs])
    reached = sweep([(copies[box.node], *cotangent)], lambda node, g: None)
    shares = {}
    for node, leaf in leaves.items():
        if leaf in reached and node in boxes:
            g, live = map(plain, reached[leaf])
            if live is None or np.any(live):
                shares[boxes[node]] = g, live
    return shares


def unit(box: Box) -> Cotangent:
    return np.ones(box.node.shape, box.node.dtype)[()], None


def local_slopes(box: Box, boxes: dict[Node, Box]) -> dict[Box, complex | None]:
    """d box / d source for each source that has a slope; None where that is a Jacobian.

    So it is for a complex box too, unless that is holomorphic in the source.
    """
    if not box.node.inputs:
        return {}
    slopes = {
        source: np.asarray(g).item() if box.node.size == source.node.size == 1 else None
        for source, (g, _) in pull(box, boxes, unit(box)).items()
    }
    if box.node.dtype.kind == "c" and box.node.size == 1:
        for source, (g, _) in pull(box, boxes, (unit(box)[0] * 1j, None)).items():
            if (slope := slopes[source]) is not None and not np.allclose(g, 1j * slope, atol=0):
                slopes[source] = None
    return slopes


def has_indirect_path(box: Box, source: Box, boxes: dict[Node, Box]) -> bool:
    """Whether `source` also feeds `box` through another box, so that the local slope is only
    a part of d box / d source.
    """
    read = _interior(box, boxes)[1]
    pending = [node for node in read if node is not source.node]
    seen = set(pending)
    while pending:
        for operand in pending.pop().inputs:
            if operand is source.node:
                return True
            if operand not in seen and operand.serial > source.node.serial:
                seen.add(operand)
                pending.append(operand)
    return False


def slope_formula(box: Box, source: Box, boxes: dict[Node, Box]) -> Formula | None:
    """d box / d source in symbols, such as o₁₁·(1 − o₁₁), or None if it has no short formula."""
    inside, outside = _interior(box, boxes)
    if any(node.primitive.multiple for node in inside):
        return None
    with Trace() as symbols, Trace() as differentiated, np.errstate(all="ignore"):
        values = {node: plain(node.value) for node in outside}
        for node in outside:
            if node in boxes:
                values[node] = symbols.input(values[node])
                values[node].node.name = boxes[node].label
        variable = values[source.node] = differentiated.input(values[source.node])
        result = _replay(inside, values, boxes.__contains__)
        if not differentiated.owns(result):
            return None
        result.node.value.node.name = box.label
        reached = sweep([(result.node, *unit(box))], lambda node, g: None)
    if variable.node not in reached:
        return None
    slope = reached[variable.node][0]
    if not isinstance(slope, Tensor):
        return numeral(slope)
    return _written(slope.node, result.node.value.node)


def _replay(inside: list[Node], values: dict[Node, Any], is_shown: Callable[[Node], bool]) -> Any:
    for node in inside:
        # As one primitive, the logistic function has the slope that textbooks give it.
        x = logistic_operand(node, is_shown)
        operands = [values[operand] for operand in node.inputs]
        values[node] = (
            node.primitive.apply(operands, node.params) if x is None else logistic(values[x])
        )
    return values[inside[-1]]


def _written(slope: Node, result: Node) -> Formula | None:
    if slope.name:
        return named(slope.name)
    subject = Subject([slope])
    subject.provenance.rule_of = {n: result for n in subject.nodes if n.serial > result.serial}
    box = fold(subject, "names", 0, read=textbook_slope)[slope]
    return box.formula if all(source.node.name for source in box.sources) else None
