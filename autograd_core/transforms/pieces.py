"""The smooth pieces of a function that meet at a point, each continued beyond its own side."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import NO_PARAMS, Node, walk
from autograd_core.graph.primitive import CONSTANT
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import bare, constant
from autograd_core.ops.elementwise import where
from autograd_core.transforms.capture import Graph, new_input
from autograd_core.transforms.nearby import values_at
from autograd_core.transforms.recheck import without_doubt
from autograd_core.transforms.suspects import is_open
from autograd_core.transforms.ties import SWITCHES, Point, outcome, tied
from autograd_core.typing import Array

# kink_beside or kink_by_convention; None leaves the kinks as they are.
KinkRule = Callable[..., Array] | None


class Whole(NamedTuple):
    """A function's graph with its comparisons in it. It takes the inputs, then the `constants`."""

    graph: Graph
    constants: list[Array]
    comparisons: dict[Node, Node]  # the copy of each that bears on a result


def whole(
    inputs: Sequence[Node], outputs: Sequence[Node], comparisons: Sequence[Node] = ()
) -> Whole:
    """A copy of the recorded graph, in which conditions are computed from the `comparisons`.

    A captured condition is a node of the capture, and so is followed back through that.
    """
    own = Graph(inputs, [*outputs, *comparisons]).nodes
    links = {each.value.node: each for each in comparisons if each.value is not None}
    links |= _known_conditions(own, [each for each in comparisons if each.value is None])
    start = min((node.serial for node in links), default=np.inf)
    # The values of the graph's own nodes are followed through those nodes.
    passed = {x for node in own if node.trace for x in _values_below(node)}

    def sources(node: Node) -> Sequence[Node]:
        if node in links:
            return [links[node]]
        if node.primitive is CONSTANT and isinstance(node.value, Tensor):
            return [node.value.node]
        return () if node in passed or (node.serial < start and node not in kept) else node.inputs

    kept = {*own, *walk(links.values())}
    found, seen = list(outputs), set(outputs)
    for node in found:
        found += [x for x in dict.fromkeys(sources(node)) if x not in seen]
        seen.update(sources(node))
    new = {node: new_input(node.shape, node.dtype) for node in inputs}
    free: dict[Node, Node] = {}

    def operand(node: Node) -> Node:
        if node in new or (node.primitive is CONSTANT and not isinstance(node.value, Tensor)):
            return new.get(node, node)
        outer = node.value.node if node.primitive is CONSTANT else node
        return free.setdefault(outer, new_input(node.shape, node.dtype))

    # What computes a condition comes just before the condition's first use.
    order = {x: x.serial for x in seen} | {y: x.serial - 0.5 for x, y in links.items()}
    for node in sorted(seen, key=order.__getitem__):
        if any(x in new for x in sources(node)):
            if node in links or node.primitive is CONSTANT:
                new[node] = new[sources(node)[0]]
            else:
                operands = tuple(map(operand, without_doubt(node)))
                new[node] = Node(
                    node.primitive, operands, node.params, node.shape, node.dtype, None, None
                )
    results = list(map(operand, outputs))
    graph = Graph([*map(new.__getitem__, inputs), *free.values()], results)
    values = [x.value if x in kept else handle(x) for x in free]
    return Whole(graph, values, {x: new[x] for x in comparisons if x in new})


def _values_below(node: Node) -> list[Node]:
    below = []
    while isinstance(node.value, Tensor):
        below.append(node := node.value.node)
    return below


def _known_conditions(nodes: Sequence[Node], comparisons: Sequence[Node]) -> dict[Node, Node]:
    """A known outcome is a plain array, so its uses are recognised by their contents."""
    plain = [x for x in nodes if x.primitive is CONSTANT and not isinstance(x.value, Tensor)]
    matches: dict[Node, list[tuple[Node, int]]] = {}
    for comparison in comparisons:
        later = [x for x in plain if x.shape == comparison.shape and x.serial > comparison.serial]
        held, truths = outcome(comparison), [x for x in later if x.dtype == bool]
        if not comparison.shape:  # one truth value tells nothing, unless there is no other
            later = truths if len(truths) == 1 else []
        elif truths and (held.all() or not held.any()):  # np.zeros would pass for it too
            later = truths
        for node, yes in product(later, (1, 0)):
            if np.array_equal(node.value, held if yes else ~held):
                matches.setdefault(node, []).append((comparison, yes))
    links, used = {}, set()
    for node in sorted(matches, key=attrgetter("serial")):
        # Of equal outcomes, the last is used first, as in where(x > 0, a, where(x < 0, b, c)).
        comparison, yes = max(matches[node], key=lambda x: (x[0] not in used, x[0].serial))
        used.add(comparison)
        operands = comparison, *map(constant, map(node.dtype.type, (yes, 1 - yes)))
        links[node] = Node(where, operands, NO_PARAMS, node.shape, node.dtype, None, None)
    return links


def piece(
    graph: Graph,
    here: Point,
    near: Point,
    held: Collection[Node],
    kinks: KinkRule,
    args: Sequence[Array],
) -> list[Array]:
    """The outputs by the branches taken `here`, with ties broken as `near` unless `held`."""

    def apply(node: Node, operands: list[Array]) -> Array:
        if node.primitive.may_tie:
            return here[node] if node in held else where(tied(node, here), near[node], here[node])
        if kinks and node.primitive in SWITCHES:
            return kinks(node, tied(node, here), [bare(near[x]) for x in node.inputs], *operands)
        if is_open(node):
            points = [[bare(point[x]) for x in node.inputs] for point in (here, near)]
            within = partial(_piece_within, held, kinks, node.primitive.may_not_end)
            return node.primitive.rerun(node, within, operands, *points)  # type: ignore[attr-defined]
        return node.primitive.apply(operands, node.params)

    return graph.typed(graph.run(args, apply))


def _piece_within(
    held: Collection[Node],
    kinks: KinkRule,
    is_while: bool,
    graph: Graph,
    args: Sequence[Array],
    *points: Sequence[Array],
) -> list[list[Array]]:
    here, near = (values_at(graph, [*map(bare, each)]) for each in points)
    outputs = [graph.typed([point[x] for x in graph.outputs]) for point in (here, near)]
    results = piece(graph, here, near, held, kinks, args)
    if is_while:  # it takes as many steps as it did
        results[0] = outputs[0][0]
    return [results, *outputs]
