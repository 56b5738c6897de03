"""Ties at which the graph that was recorded may not be the function's, on either side.

A branch for the tie alone, as in where(x == 0, 1, sin(x) / x), says nothing of the slope. Nor can
one sweep combine the kinks that lie on both sides of the edge of a loop, `cond` or `checkpoint`.
The graph shows which switches are such *suspects*. They matter only where they are tied and do not
stay so at a nearby point, which costs a graph that has one a forward pass as far as them.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce
from operator import attrgetter

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.node import NO_PARAMS, Comparison, Node, walk
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare, constant
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.ops.kinks import absolute
from autograd_core.ops.layout import expand
from autograd_core.transforms.batching import batched_nodes, spread_flags
from autograd_core.transforms.capture import (
    COMPILING,
    Graph,
    GraphPrimitive,
    subgraphs,
    with_subgraphs,
)
from autograd_core.transforms.nearby import moved, nudge, precision, values_at
from autograd_core.transforms.ties import (
    AT_ZERO,
    EXTREMES,
    STEPS,
    SWITCHES,
    Point,
    follows_layer,
    is_equality,
    may_hold_at_tie_alone,
    outcome,
    tied,
)
from autograd_core.typing import Array

Truth = Array | np.bool_

# Two numbers are still tied if they differ by no more than so many roundings.
_ROUNDINGS = 32


def is_possible(condition: Truth) -> bool:
    return isinstance(condition, Tensor) or bool(np.any(condition))


def is_open(node: Node) -> bool:
    """Whether the node holds graphs, and has no rule of the user's that overrides them."""
    return isinstance(node.primitive, GraphPrimitive) and "rule" not in node.params


def _within(node: Node, moves: Sequence[bool]) -> Iterator[Node]:
    """The switches in the node's graphs that the operands which `moves` flags can move."""
    carries = node.params.get("carries", len(node.params.get("phases", ())))
    for graph in subgraphs(node):
        flags = list(moves[len(moves) - len(graph.inputs) :])
        moving = batched_nodes(graph, spread_flags(graph, flags, carries))
        for each in walk([x for x in graph.outputs if is_differentiable(x.dtype)]):
            if is_open(each):
                yield from _within(each, [x in moving for x in each.inputs])
            elif (each.primitive.may_tie or each.primitive in SWITCHES) and each in moving:
                yield from [each] * any(is_differentiable(x.dtype) for x in moving & {*each.inputs})


def enclosed(nodes: Sequence[Node], comparisons: Sequence[Node]) -> set[Node]:
    """The suspects within the graphs that `nodes` hold."""
    inner = {
        each
        for node in nodes
        if node.primitive.multiple and is_open(node)
        for each in _within(node, [x.trace is not None for x in node.inputs])
    }
    if not inner:
        return inner
    switches = [*inner, *comparisons, *[node for node in nodes if node.primitive in SWITCHES]]
    # The conventions of kinks alone do combine, and a network's are real.
    sided = [x for x in switches if x.primitive in STEPS or x.primitive.is_inequality]
    if not all(map(follows_layer, sided)) or (
        sided and any(x.primitive is absolute for x in switches)
    ):
        return inner
    return {x for x in inner if x.primitive.may_tie and may_hold_at_tie_alone(x)}


def _exceeds_rounding(result: Array, a: Array, b: Array) -> Array:
    return np.abs(result) > _ROUNDINGS * precision([result]) * np.minimum(np.abs(a), np.abs(b))


def _is_broken(switch: Node, here: Point, near: Point) -> Truth:
    apart = ~tied(switch, near)
    if is_equality(switch) and not switch.shape:
        a, b = [near[x] for x in switch.inputs]
        apart = _exceeds_rounding(a - b, a, b)
    return np.any(tied(switch, here) & apart)


def any_of(flags: Collection[Truth]) -> Truth:
    return reduce(np.logical_or, flags) if flags else np.False_


def _broken_ties(
    nodes: Sequence[Node], suspects: Collection[Node], here: Point, near: Point
) -> dict[Node, Truth]:
    """For each suspect, and each node that holds some: whether a tie `here` is none `near`."""
    flags = {}
    for node in nodes:
        if node in suspects:
            flags[node] = _is_broken(node, here, near)
        elif is_open(node) and _holds(node, suspects):
            args, others = [[bare(point[x]) for x in node.inputs] for point in (here, near)]
            notes = [_note(np.False_, x, each) for x, each in zip(node.inputs, args, strict=True)]
            results = node.primitive.rerun(node, partial(_noting, suspects), notes, args, others)  # type: ignore[attr-defined]
            flags[node] = any_of([_is_noted(x) for x in results if is_differentiable(x.dtype)])
    return flags


def _holds(node: Node, suspects: Collection[Node]) -> bool:
    return any(x in suspects for x in with_subgraphs([node]))


def _note(flag: Truth, node: Node, value: Array) -> Array:
    """What a loop can carry in place of a value: NaN if a broken tie bears on it, or else 0."""
    if not is_differentiable(node.dtype):
        return value
    return expand(cast(where(flag, np.nan, 0.0), node.dtype), node.shape)


def _is_noted(note: Array) -> Truth:
    return np.any(np.isnan(note[..., :1] if note.ndim else note))


def _noting(
    suspects: Collection[Node], graph: Graph, notes: Sequence[Array], *points: Sequence[Array]
) -> list[list[Array]]:
    here, near = (values_at(graph, args) for args in points)
    flags = _broken_ties(graph.nodes, suspects, here, near)
    for node, note in zip(graph.inputs, notes, strict=True):
        flags[node] = _is_noted(note) if is_differentiable(node.dtype) else np.False_
    behind = [any_of([flags[x] for x in walk([each]) if x in flags]) for each in graph.outputs]
    outputs = [graph.typed([point[x] for x in graph.outputs]) for point in (here, near)]
    return [[*map(_note, behind, graph.outputs, outputs[0])], *outputs]


def _values_beside(nodes: Sequence[Node], sign: int = 1) -> Point:
    """The values at a nearby point of all that the `nodes` read."""
    behind = walk([x for node in nodes for x in node.inputs])
    leaves = [node for node in behind if node.trace and not node.inputs]
    xs = [bare(node.value) for node in leaves]

    def apply(node: Node, operands: list[Array]) -> Array:
        if node.primitive is stop_gradient:
            return node.value
        result = node.primitive.apply([*map(bare, operands)], node.params)
        if node.shape or node.primitive not in (ops.add, ops.subtract):
            return result
        # The step of an iteration that has converged stays zero, but for rounding.
        is_real = _exceeds_rounding(result, *map(bare, operands)) | (bare(node.value) != 0)
        return where(is_real, result, 0)

    try:
        values = Graph(leaves, behind).run(moved(xs, sign * nudge(xs)), apply)
    except np.linalg.LinAlgError:  # x is at the edge of the function's domain
        values = [node.value for node in behind]
    return dict(zip(behind, map(bare, values), strict=True))


def _has_tie(node: Node, suspects: Collection[Node]) -> Truth:
    """False if no suspect is tied. The compiler has the function's own scan look for that."""
    if not node.primitive.multiple:
        return np.any(tied(node))
    inside = [x for x in with_subgraphs([node]) if x in suspects]
    if "length" not in node.params or any(x.primitive in (*EXTREMES, ops.copysign) for x in inside):
        return np.True_
    body, carries = node.params["body"], node.params["carries"]
    if not set(body.nodes).issuperset(inside):
        return np.True_
    sides = [(x.inputs[0], constant(0)) if x.primitive in AT_ZERO else x.inputs for x in inside]
    ties = [
        Node(ops.equal, pair, NO_PARAMS, x.shape, np.dtype(bool), None, None)
        for x, pair in zip(inside, sides, strict=True)
    ]
    params = {**node.params, "body": Graph(body.inputs, [*body.outputs[:carries], *ties])}
    results = node.primitive.apply([bare(x.value) for x in node.inputs], params)
    return any_of([np.any(x) for x in results[carries:]])


@np.errstate(all="ignore")
def any_tie_moves(suspects: Collection[Node], nodes: Sequence[Node] = ()) -> Truth:
    """Whether a suspect is at a tie that the inputs can break. It may be within one of `nodes`."""
    ends: list[Node] = [x for x in suspects if isinstance(x, Comparison)]
    ends += [x for x in nodes if x.primitive.multiple and _holds(x, suspects)]
    if not ends:
        return np.False_
    ends.sort(key=attrgetter("serial"))

    def moves() -> Truth:
        near = _values_beside(ends)
        return any_of(_broken_ties(ends, suspects, {x: x.value for x in near}, near).values())

    if not COMPILING.get() or not any(x.primitive.multiple for x in ends):
        return moves()
    has_tie = any_of([_has_tie(x, suspects) for x in ends])
    return HOOKS.only_if(has_tie, moves) if isinstance(has_tie, Tensor) else has_tie and moves()


@np.errstate(all="ignore")
def on_neither_side(comparisons: Sequence[Node]) -> Truth:
    """Where the comparisons, which have one shape, together choose what neither side does."""
    ahead, behind = (
        any_of([tied(x) & (outcome(x, point) != outcome(x)) for x in comparisons])
        for point in (_values_beside(comparisons), _values_beside(comparisons, -1))
    )
    return ahead & behind
