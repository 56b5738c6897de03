"""Dividing a recurrence into passes over its steps, with a tape of what later ones read."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import RESULT
from autograd_core.transforms.batching import batched_nodes
from autograd_core.transforms.capture import Graph

# A value is taped if it is no larger than this many elements, or this many times all the carries.
_ALWAYS_TAPED, _TAPED_PER_CARRY = 256, 4


class Pass(NamedTuple):
    """`step` takes (*carry, *reads, *fixed) and gives (*carry, *writes)."""

    step: Graph
    carries: list[int]  # their positions in the recurrence
    reads: list[Node]  # from the tape, at the current step
    writes: list[Node]
    reverse: bool


_known: WeakKeyDictionary[Graph, list[Pass]] = WeakKeyDictionary()


def _earliest_phases(body: Graph, phases: Sequence[int]) -> list[int]:
    """The first phase in which each carry can run, in its own direction."""
    found = [phase % 2 for phase in phases]
    while True:
        ready = dict(zip(body.inputs, found, strict=False))
        for node in body.nodes:
            ready[node] = max([ready[x] for x in node.inputs], default=ready.get(node, 0))
        grown = [
            max(old, ready[node] + (ready[node] - old) % 2)
            for old, node in zip(found, body.outputs, strict=True)
        ]
        if grown == found:
            return found
        assert max(grown) <= max(phases), "no carry depends on one of a later phase"
        found = grown


def _is_worth_taping(node: Node, largest: int) -> bool:
    primitive = node.primitive
    is_cheap = (primitive.elementwise and not primitive.is_costly) or primitive.moves
    return (primitive is RESULT or not is_cheap) and not primitive.multiple and node.size <= largest


def passes_of(body: Graph, phases: Sequence[int]) -> list[Pass]:
    """The passes in order. The first holds carry 0, and finds the number of steps."""
    if body in _known:
        return _known[body]
    count, earliest = len(phases), _earliest_phases(body, phases)
    varying = batched_nodes(body, [k < count for k in range(len(body.inputs))])
    largest = max(_ALWAYS_TAPED, _TAPED_PER_CARRY * sum(x.size for x in body.inputs[:count]))
    taping: dict[Node, list[Node]] = {}  # what a pass could tape, with that pass's writes
    outlines = []
    for phase in sorted(set(earliest)):
        carries = [k for k in range(count) if earliest[k] == phase]
        reached = {body.outputs[k] for k in carries}
        for node in reversed(body.nodes):
            if node in reached and node not in taping:
                reached.update(node.inputs)
        reads = [node for node in body.nodes if node in reached and node in taping]
        for node in reads:
            taping[node] += [node] * (node not in taping[node])
        writes: list[Node] = []
        costly = [x for x in reached & varying if x.inputs and _is_worth_taping(x, largest)]
        for node in [*costly, *[body.inputs[k] for k in carries]]:
            taping.setdefault(node, writes)
        outlines.append((carries, reads, writes, bool(phase % 2)))
    passes = []
    for carries, reads, writes, reverse in outlines:
        inputs = [*[body.inputs[k] for k in carries], *reads, *body.inputs[count:]]
        step = body.between(inputs, [*[body.outputs[k] for k in carries], *writes])
        passes.append(Pass(step, carries, reads, writes, reverse))
    return _known.setdefault(body, passes)
