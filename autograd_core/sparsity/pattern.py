"""Which inputs each element of a graph can depend on.

Every node gets a boolean matrix, with a row for each of its elements and a column for each element
of the inputs. `rules` has the operations on arrays, and here are those that hold graphs.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from autograd_core.graph.errors import ConversionError, UnsupportedError
from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT, Live, Primitive
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.numpy_api.operands import known
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.sparsity.links import (
    Pattern,
    links,
    numbered,
    require_sparse,
)
from autograd_core.sparsity.rules import Operand, Rule, dense, rule_for, varying
from autograd_core.transforms.branch import branch
from autograd_core.transforms.capture import Graph, split, subgraphs, with_subgraphs
from autograd_core.transforms.checkpoint import recompute
from autograd_core.transforms.custom_vjp import ruled_call
from autograd_core.transforms.jacobians import spans
from autograd_core.transforms.loop import loop
from autograd_core.transforms.recheck import recheck
from autograd_core.transforms.recording import Recording, zeros_for
from autograd_core.transforms.recurrence import recurrence
from autograd_core.typing import Array

# A `while` loop whose pattern still grows after so many steps is taken to fill it.
_MOST_STEPS = 16


def pattern_of(inputs: Sequence[Node], outputs: Sequence[Node]) -> Pattern:
    """The pattern of a recording's Jacobian, with sorted indices."""
    nodes = walk(outputs)
    indices = {x for node in nodes for x in _indices(node)}
    # An index that a capture does not know is asked for, so that a change in it is noticed.
    values = {node: known(node.value) for node in indices}
    values |= {node: node.value for node in nodes if node.trace is None and node not in indices}
    pattern = _from_graph(Graph(inputs, outputs), inputs, values)
    pattern.sort_indices()
    return pattern


def _indices(node: Node) -> list[Node]:
    """The operands that may say which elements a node reads."""
    if node.primitive in (gather, scatter_add):
        return [node.inputs[1]]
    if node.primitive in RESULTS and any(
        x.primitive in (gather, scatter_add) for x in with_subgraphs([node])
    ):
        return [x for x in node.inputs if x.shape and x.dtype.kind in "iu"]
    return []


def _from_graph(graph: Graph, varied: Sequence[Node], values: dict[Node, object]) -> Pattern:
    """The dependence of all the graph's outputs on all of `varied`."""
    width = sum(node.size for node in varied)
    found: dict[Node, Pattern] = {
        node: links(np.arange(node.size), np.arange(span.start, span.stop), node.size, width)
        for node, span in zip(varied, spans(varied), strict=True)
        if is_differentiable(node.dtype)
    }
    results: dict[Node, list[Pattern]] = {}
    uses = Counter([*graph.outputs, *[x for node in graph.nodes for x in node.inputs]])

    def operand(node: Node) -> Operand:
        value = bare(values.get(node, None if node.trace else node.value))
        is_constant = value is not None and not isinstance(value, Tensor)
        return Operand(node.shape, found.get(node), np.asarray(value) if is_constant else None)

    for node in graph.nodes:
        if node.primitive is RESULT:
            if node.inputs[0] in results and is_differentiable(node.dtype):
                found[node] = results[node.inputs[0]][node.params["index"]]
        elif any(x in found for x in node.inputs):
            operands = [operand(x) for x in node.inputs]
            if node.primitive.multiple:
                results[node] = RESULTS.get(node.primitive, _all_results)(node, operands)
            elif is_differentiable(node.dtype) and (parts := rule_for(node)(node, operands)):
                found[node] = reduce(_joined, parts)
        elif node.inputs and node.dtype and not is_differentiable(node.dtype):
            given = [operand(x).value for x in node.inputs]
            if all(x is not None for x in given):  # an index that a body works out
                values[node] = node.primitive(*given, **node.params)
        uses.subtract(node.inputs)
        for x in node.inputs:
            if not uses[x]:
                found.pop(x, None)
    return _stacked([operand(node) for node in graph.outputs], width)


def _joined(a: Pattern, b: Pattern) -> Pattern:
    return a if a is b else a + b


def _stacked(operands: Sequence[Operand], width: int) -> Pattern:
    blocks = [
        Pattern((math.prod(x.shape), width), dtype=bool) if x.pattern is None else x.pattern
        for x in operands
    ]
    return sparse.vstack(blocks or [Pattern((0, width), dtype=bool)], format="csr")


def _all_results(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    if node.value is None:
        shapes = [shape for shape, _ in node.primitive.infer(*node.inputs, **node.params)]
    else:
        shapes = [x.shape for x in node.value]
    return [reduce(_joined, dense(node, operands, shape)) for shape in shapes]


def _of_body(body: Graph, operands: Sequence[Operand], varied: Sequence[int]) -> Pattern:
    """The dependence of a graph's outputs on its inputs at `varied`."""
    given = zip(body.inputs, operands, strict=True)
    values: dict[Node, object] = {y: x.value for k, (y, x) in enumerate(given) if k not in varied}
    return _from_graph(body, [body.inputs[k] for k in varied], values)


def _rows_of(pattern: Pattern, nodes: Sequence[Node]) -> list[Pattern]:
    return [pattern[span.start : span.stop] for span in spans(nodes)]


def _width(operands: Sequence[Operand]) -> int:
    return varying(operands)[0][2].shape[1]


def _called(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    """What the node's graph gives, or either of a branch's."""
    bodies, operands = subgraphs(node), operands[1:] if node.primitive is branch else operands
    varied = [k for k, _, _ in varying(operands)]
    before = _stacked([operands[k] for k in varied], _width(operands))
    either = reduce(_joined, [_of_body(body, operands, varied) for body in bodies])
    return _rows_of(either @ before, bodies[0].outputs)


def _ruled(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    """The transposed pattern of the user's rule, which need not be that of the function."""
    by_node, receivers = dict(zip(node.inputs, operands, strict=True)), []

    def pulled(*gs: Array) -> list[Array]:
        shares: list[Array] = []

        def send(x: Node, g: Array, live: Live) -> None:
            receivers.append(by_node[x])
            shares.append(g)

        node.primitive.pullback(node, dict(enumerate(gs)), dict.fromkeys(range(len(gs))), send)
        return shares

    try:
        rule = Recording(pulled, list(map(zeros_for, node.value)))
    except (ConversionError, UnsupportedError):
        return _all_results(node, operands)
    forward = pattern_of(rule.inputs, rule.outputs).T.tocsr()
    return _rows_of(forward @ _stacked(receivers, _width(operands)), rule.inputs)


def _recurred(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    """All that any number of steps can reach."""
    body, carries, width = node.params["body"], len(node.params["phases"]), _width(operands)
    varied = [k for k, x in enumerate(operands) if k < carries or x.pattern is not None]
    step, carry = _of_body(body, operands, varied), _stacked(operands[:carries], width)
    steady = _stacked([operands[k] for k in varied[carries:]], width)
    for _ in range(_MOST_STEPS):
        before, carry = carry, carry + step @ sparse.vstack([carry, steady], format="csr")
        if carry.nnz == before.nnz:
            return _rows_of(carry, body.outputs)
        require_sparse(carry.nnz)
    return _all_results(node, operands)


def _looped(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    body, carries, sequences = (node.params[key] for key in ("body", "carries", "sequences"))
    length, width = node.params["length"], _width(operands)
    start, xs, fixed = split(operands, carries, sequences)
    varied = [k for k, x in enumerate(operands) if k < carries + sequences or x.pattern is not None]
    step = _of_body(body, operands, varied)
    carry, sequence = _stacked(start, width), _stacked(xs, width)
    steady = _stacked([x for x in fixed if x.pattern is not None], width)
    # For each step, the rows of `sequence` that it reads.
    ends = np.cumsum([0, *[math.prod(x.shape) for x in xs]])
    slices = [
        end + numbered((length, x.size))
        for end, x in zip(ends, body.inputs[carries:][:sequences], strict=False)
    ]
    read = np.hstack([np.empty((length, 0), int), *slices])
    order = slice(None, None, -1 if node.params["reverse"] else 1)
    ys = []
    for rows in read[order]:
        after = step @ sparse.vstack([carry, sequence[rows], steady], format="csr")
        carry = after[: carry.shape[0]]
        ys.append(_rows_of(after[carry.shape[0] :], body.outputs[carries:]))
    stacked = [
        sparse.vstack([Pattern((0, width), dtype=bool), *[y[k] for y in ys[order]]], format="csr")
        for k in range(len(body.outputs) - carries)
    ]
    return [*_rows_of(carry, body.outputs[:carries]), *stacked]


def _rechecked(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    return [_stacked([x], _width(operands)) for x in operands[1:][: node.params["redo"].count]]


# For primitives with several results, these give one pattern for each.
RESULTS: dict[Primitive, Rule] = {
    recompute: _called,
    branch: _called,
    loop: _looped,
    recurrence: _recurred,
    ruled_call: _ruled,
    recheck: _rechecked,
}
