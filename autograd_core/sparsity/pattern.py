"""Which inputs each element of a graph can depend on.

Every node gets a boolean matrix, with a row for each of its elements and a column for each element
of the inputs. A primitive without a rule here joins every element to every other, which is never
wrong. Only constants, which `jit` watches, can rule a dependence out.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from autograd_core.graph.errors import ConversionError, UnsupportedError
from autograd_core.graph.node import Node, Shape, walk
from autograd_core.graph.primitive import RESULT, Live, Primitive
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.numpy_api.operands import known
from autograd_core.ops.arithmetic import multiply
from autograd_core.ops.contraction import contract, label_sizes
from autograd_core.ops.correlation import sliding_products
from autograd_core.ops.cumulative import cumsum
from autograd_core.ops.elementwise import Elementwise, where
from autograd_core.ops.foreign import Call
from autograd_core.ops.fourier import fft, ifft, irfft, rfft
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import kept_shape
from autograd_core.ops.slicing import embed, numpy_key
from autograd_core.sparsity.links import (
    Pattern,
    linked,
    links,
    merged,
    numbered,
    picked,
    require_sparse,
    spread,
)
from autograd_core.transforms.branch import branch
from autograd_core.transforms.capture import CAPTURING, Graph, split, subgraphs, with_subgraphs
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


class Operand(NamedTuple):
    shape: Shape
    pattern: Pattern | None  # None if it depends on no input
    value: np.ndarray | None  # if it is a constant


# The parts of a node's pattern, to be joined.
Rule = Callable[[Node, Sequence[Operand]], list[Pattern]]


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
            elif is_differentiable(node.dtype) and (parts := _rule(node)(node, operands)):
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


def _varying(operands: Sequence[Operand]) -> list[tuple[int, Shape, Pattern]]:
    return [(k, x.shape, x.pattern) for k, x in enumerate(operands) if x.pattern is not None]


def _rule(node: Node) -> Rule:
    primitive, call = node.primitive, node.params.get("call")
    if primitive in RULES:
        return RULES[primitive]
    if primitive.elementwise or (isinstance(call, Call) and call.elementwise):
        return _elementwise
    return _moved if primitive.moves else _reduced if primitive.reduces else _dense


def _dense(node: Node, operands: Sequence[Operand], shape: Shape | None = None) -> list[Pattern]:
    """Everything depends on everything, or on all of its own matrix in a stack."""
    shape = node.shape if shape is None else shape
    # Constants count too: they may give a stack more axes, or longer ones.
    matrices = [x.shape for x in node.inputs if x.dtype and is_differentiable(x.dtype)]
    stack = np.broadcast_shapes(*[own[:-2] for own in matrices if node.primitive.on_matrices], ())
    within = (*stack, *[1] * (len(shape) - len(stack)))
    parts = []
    for _, own, pattern in _varying(operands):
        kept = own[:-2] if stack else ()
        whole = merged(pattern, own, (*kept, *[1] * (len(own) - len(kept))))
        parts.append(spread(spread(whole, kept, stack), within, shape))
    return parts


def _elementwise(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    primitive, parts = node.primitive, []
    for k, own, pattern in _varying(operands):
        if isinstance(primitive, Elementwise) and not (primitive.rules and primitive.rules[k]):
            continue
        if (used := _used(primitive, k, operands)) is None:
            parts.append(spread(pattern, own, node.shape))
        else:
            sources = np.where(used, numbered(own), -1)
            parts.append(linked(pattern, numbered(node.shape), sources, node.size))
    return parts


def _used(primitive: Primitive, k: int, operands: Sequence[Operand]) -> np.ndarray | None:
    """Where operand k matters, if a constant rules some of it out.

    Outside a capture, the outcome of a comparison would pass for a constant.
    """
    if primitive not in (where, multiply) or not CAPTURING.get():
        return None
    if (other := operands[0 if primitive is where else 1 - k].value) is None:
        return None
    used = other == 0 if k == 2 else other != 0
    return None if used.all() else used


def _moved(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    """Moving the elements' numbers shows where each one came from."""
    if len(operands) == 1:
        sources = node.primitive.evaluate(numbered(operands[0].shape), **node.params)
        return [picked(operands[0].pattern, sources)]
    parts = []
    for k, own, pattern in _varying(operands):
        args = [np.full(x.shape, -1) for x in operands]
        args[k] = numbered(own)
        sources = np.asarray(node.primitive.evaluate(*args, **node.params))
        parts.append(linked(pattern, numbered(node.shape), sources, node.size))
    return parts


def _reduced(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    ((_, own, pattern),) = _varying(operands)
    return [merged(pattern, own, kept_shape(own, node.params["axes"]))]


def _transformed(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    (lines,) = _reduced(node, operands)
    return [spread(lines, kept_shape(node.shape, node.params["axes"]), node.shape)]


def _embedded(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    numbers, pieces = numbered(node.shape), _varying(operands)
    places = [np.ravel(numbers[numpy_key(node.params["keys"][k])]) for k, _, _ in pieces]
    rows = sparse.vstack([pattern for _, _, pattern in pieces], format="csr")
    return [linked(rows, np.concatenate(places), np.arange(rows.shape[0]), node.size)]


def _indexed(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    (x, index), axis = operands, node.params["axis"]
    if index.value is None:
        return _dense(node, operands)
    targets, sources = numbered(node.shape), numbered(x.shape)
    if node.primitive is gather:
        sources = gather(sources, index.value, axis=axis)
    else:
        targets = gather(targets, index.value, axis=axis)
    return [linked(x.pattern, targets, sources, node.size)]


def _contracted(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    *terms, of_out = labels = node.params["labels"]
    sizes = label_sizes(labels, *[x.shape for x in operands])
    parts = []
    for k, own, pattern in _varying(operands):
        term, other = terms[k], operands[1 - k].value
        if other is None or other.all() or not other.ndim:
            summed = tuple(axis for axis, label in enumerate(term) if label not in of_out)
            pattern = merged(pattern, own, kept_shape(own, summed))
            at = dict(zip(of_out, np.indices(node.shape, sparse=True), strict=True))
            term = [label for label in term if label in of_out]
        else:
            # One axis runs over the constant's non-zeros, and the others over the remaining labels.
            free = [label for label in term if label not in terms[1 - k]]
            lengths = [int(np.count_nonzero(other)), *[sizes[label] for label in free]]
            entries, *grid = np.ix_(*map(np.arange, lengths))
            at = dict(zip(free, grid, strict=True))
            for label, places in zip(terms[1 - k], np.argwhere(other).T, strict=True):
                at[label] = places[entries]
        targets, sources = (
            numbered(tuple(map(sizes.__getitem__, each)))[tuple(at[label] for label in each)]
            for each in (of_out, term)
        )
        parts.append(linked(pattern, targets, sources, node.size))
    return parts


def _running(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    numbers = np.moveaxis(numbered(node.shape), node.params["axis"], 0)
    require_sparse(node.size * len(numbers) // 2)
    later, earlier = np.tril_indices(len(numbers))
    return [linked(operands[0].pattern, numbers[later], numbers[earlier], node.size)]


def _slid(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    targets, width = numbered(node.shape)[..., None], operands[1].shape[-1]
    return [
        linked(pattern, targets, sliding_window_view(numbered(own), width, axis=-1), node.size)
        for _, own, pattern in _varying(operands)
    ]


def _all_results(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    if node.value is None:
        shapes = [shape for shape, _ in node.primitive.infer(*node.inputs, **node.params)]
    else:
        shapes = [x.shape for x in node.value]
    return [reduce(_joined, _dense(node, operands, shape)) for shape in shapes]


def _of_body(body: Graph, operands: Sequence[Operand], varied: Sequence[int]) -> Pattern:
    """The dependence of a graph's outputs on its inputs at `varied`."""
    given = zip(body.inputs, operands, strict=True)
    values: dict[Node, object] = {y: x.value for k, (y, x) in enumerate(given) if k not in varied}
    return _from_graph(body, [body.inputs[k] for k in varied], values)


def _rows_of(pattern: Pattern, nodes: Sequence[Node]) -> list[Pattern]:
    return [pattern[span.start : span.stop] for span in spans(nodes)]


def _width(operands: Sequence[Operand]) -> int:
    return _varying(operands)[0][2].shape[1]


def _called(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    """What the node's graph gives, or either of a branch's."""
    bodies, operands = subgraphs(node), operands[1:] if node.primitive is branch else operands
    varied = [k for k, _, _ in _varying(operands)]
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


RULES: dict[Primitive, Rule] = {
    embed: _embedded,
    gather: _indexed,
    scatter_add: _indexed,
    contract: _contracted,
    cumsum: _running,
    sliding_products: _slid,
    **dict.fromkeys((fft, ifft, rfft, irfft), _transformed),
}
# For primitives with several results, these give one pattern for each.
RESULTS: dict[Primitive, Rule] = {
    recompute: _called,
    branch: _called,
    loop: _looped,
    recurrence: _recurred,
    ruled_call: _ruled,
    recheck: _rechecked,
}
