"""Simplifying branches and while loops: they compute and take only what is read."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from autograd_core.compiler.simplify.builder import GRAPH_REWRITES, Builder, key_of, literal
from autograd_core.graph.node import Node, Params, walk
from autograd_core.graph.primitive import CONSTANT, Primitive
from autograd_core.transforms.branch import branch
from autograd_core.transforms.capture import Graph, GraphPrimitive, new_input, split, subgraphs
from autograd_core.transforms.recurrence import recurrence

# simplify(builder, node, operands, the results that are read) gives at least those results.
_Simplify = Callable[[Builder, Node, list[Node], list[int]], dict[int, Node]]


def _placeholder(like: Node) -> Node:
    return new_input(like.shape, like.dtype)


def _taken_in(inner: Builder, operands: Sequence[Node], taken: dict[Node, Node]) -> list[Node]:
    """Inputs for operands that never change: one for those alike, and literals for uniform ones."""
    return [
        taken.setdefault(x, _placeholder(x))
        if (value := literal(x)) is None
        else inner.filled(value, x.shape, x.dtype)
        for x in operands
    ]


def _copied(b: Builder, graph: Graph, outputs: Sequence[int], inputs: Sequence[Node]) -> list[Node]:
    return b.copy(Graph(graph.inputs, [graph.outputs[k] for k in outputs]), inputs)


def _outline(param: object) -> Hashable:
    """What is equal for two simplified graphs that compute the same, step for step."""
    if not isinstance(param, Graph):
        return param
    number = {node: k for k, node in enumerate(dict.fromkeys([*param.inputs, *param.nodes]))}

    def step(node: Node) -> Hashable:
        value = None if node.value is None else np.asarray(node.value).tobytes()
        details = *map(number.get, node.inputs), *map(_outline, node.params.values())
        return node.primitive, node.shape, node.dtype, value, *details

    return *map(step, number), *map(number.get, param.outputs)


def _key(primitive: Primitive, operands: Sequence[Node], params: Params) -> Hashable:
    return primitive, *operands, *map(_outline, params.values())


def _run_already(b: Builder, graph: Graph, taken: dict[Node, Node]) -> dict[Node, Node]:
    """The results of a branch's loops that have also run outside it, as in a line search."""
    if not any(node.primitive is recurrence for node in graph.nodes):
        return {}
    outer, found = {own: x for x, own in taken.items()}, {}
    for node in graph.nodes:
        operands = tuple([outer[x] for x in node.inputs if x in outer])
        if node.primitive is CONSTANT:
            outer[node] = b.constant(node.value, node.dtype)
        elif operands and len(operands) == len(node.inputs):
            key = _key if node.primitive is recurrence else key_of
            if same := b.known.get(key(node.primitive, operands, node.params)):
                outer[node] = same
                if operands[0].primitive is recurrence:
                    found[same] = node
    return found


def _results(
    b: Builder, primitive: GraphPrimitive, operands: Sequence[Node], params: Params
) -> list[Node]:
    """The results of a node, which is shared with an equal one that was captured apart."""
    bundle = b.known.setdefault(
        _key(primitive, operands, params), b.intern(primitive, tuple(operands), params)
    )
    return b.results(bundle, primitive.infer(*operands, **params))


def _branch(b: Builder, node: Node, operands: list[Node], read: list[int]) -> dict[int, Node]:
    (predicate, *args), graphs = operands, subgraphs(node)
    if (known := literal(predicate)) is not None:
        return dict(zip(read, _copied(b, graphs[not known], read, args), strict=True))
    taken: dict[Node, Node] = {}
    # A builder for each side, since what one has computed has not run for the other.
    if_true, if_false = (
        _copied(inner := b.inner(), graph, read, _taken_in(inner, args, taken)) for graph in graphs
    )
    both = Graph(list(taken.values()), if_true + if_false)
    if shared := {x: own for x, own in _run_already(b, both, taken).items() if x not in taken}:
        both = both.between([*taken.values(), *shared.values()], both.outputs)
        taken = dict(zip([*taken, *shared], both.inputs, strict=True))
        if_true, if_false = split(both.outputs, len(read))
    used = set(walk(if_true + if_false))
    kept = {x: own for x, own in taken.items() if own in used}
    inputs = list(kept.values())
    params = {"if_true": Graph(inputs, if_true), "if_false": Graph(inputs, if_false)}
    return dict(zip(read, _results(b, branch, [predicate, *kept], params), strict=True))


def _while(b: Builder, node: Node, operands: list[Node], read: list[int]) -> dict[int, Node]:
    body, phases = node.params["body"], node.params["phases"]
    behind = recurrence.operands_behind(node, set(read), b.usage.inputs)
    live = sorted(k for k in behind if k < len(phases))
    inner = b.inner()
    taken: dict[Node, Node] = {}
    inputs = [*map(_placeholder, body.outputs), *_taken_in(inner, operands[len(phases) :], taken)]
    outputs = dict(zip(live, _copied(inner, body, live, inputs), strict=True))
    # A carry that never changes is a fixed operand.
    carried = [k for k in live if not k or outputs[k] is not inputs[k]]
    used = set(walk([outputs[k] for k in carried]))
    fixed = [*[(operands[k], inputs[k]) for k in live if k not in carried], *taken.items()]
    kept = [*[(operands[k], inputs[k]) for k in carried], *[x for x in fixed if x[1] in used]]
    step = Graph([own for _, own in kept], [outputs[k] for k in carried])
    params = {"body": step, "phases": tuple(phases[k] for k in carried)}
    finals = _results(b, recurrence, [x for x, _ in kept], params)
    return {k: operands[k] for k in live} | dict(zip(carried, finals, strict=True))


def _pruned(simplify: _Simplify, b: Builder, node: Node, operands: list[Node]) -> list[Node]:
    """The results. Those that nothing reads are placeholders, which never reach an output."""
    read = sorted(b.usage.results(b.sources[-1], node))
    results = simplify(b, node, operands, read) if read else {}
    return [results.get(k) or _placeholder(x) for k, x in enumerate(subgraphs(node)[0].outputs)]


GRAPH_REWRITES[branch] = partial(_pruned, _branch)
GRAPH_REWRITES[recurrence] = partial(_pruned, _while)
