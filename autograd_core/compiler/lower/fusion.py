"""Which nodes share a loop nest."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from autograd_core.graph.node import Node, Shape
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.gathering import gather
from autograd_core.ops.layout import reduce_sum

REDUCTIONS = (reduce_sum, reduce_max, reduce_min)

# LLVM's time grows faster than the length of a loop's body.
_LONGEST = 400
# More scalar operations than this stay together, to be run from a table (see emit/tape.py).
_MOST_SCALARS_COMPILED = 2000
# Unrelated nodes this small share a nest just to have fewer nests.
_SMALL = 64


@dataclass(eq=False, slots=True)
class Group:
    """Nodes computed in one pass over `shape`. Without a shape, one node that fuses with none."""

    shape: Shape | None
    capacity: int
    phase: int
    nodes: list[Node] = field(default_factory=list)
    reduced: tuple[int, ...] | None = None

    def admits(self, shape: Shape, reduced: tuple[int, ...] | None) -> bool:
        fits = self.shape == shape and len(self.nodes) < self.capacity
        return fits and (reduced is None or self.reduced in (None, reduced))


def _phases(nodes: Sequence[Node], free: Collection[Node]) -> dict[Node, int]:
    """For small nodes, how many passes over large arrays must come first.

    A small node that shared a nest with a later one would hold back the passes that need it.
    """
    passes: dict[Node, int] = {}
    small: dict[Node, int] = {}
    for node in nodes:
        count = max([passes[x] for x in node.inputs], default=0)
        is_small = not node.shape or node.size <= _SMALL
        if node not in free and not (is_small and all(x in small for x in node.inputs)):
            count += 1
        passes[node] = count
        if is_small:
            small[node] = count
    return small


def fuse(
    nodes: Sequence[Node], free: Collection[Node], fusable: Callable[[Node], bool]
) -> list[Group]:
    """Group `nodes`, except the `free` ones that need no work, in an order that can be run.

    Going backwards, each node joins the first group that uses it if it can, so that it is
    computed as late as possible and need not be stored.
    """
    groups: list[Group] = []  # the last to run comes first
    # Twice the number of the earliest group that uses a node, plus one if it reads from memory.
    deadline: dict[Node, int] = {}
    latest_small: dict[tuple[Shape, int], int] = {}
    scalars = sum([not node.shape for node in nodes])
    scalar_capacity = scalars if scalars > _MOST_SCALARS_COMPILED else _LONGEST
    phases = (
        _phases(nodes, free)
        if any(n.shape and n.size > _SMALL and n not in free for n in nodes)
        else {}
    )
    for node in reversed(nodes):
        due = deadline.get(node, -1)
        shape = reduced = None
        if node in free:
            own = due | 1
        else:
            number, phase = -1, phases.get(node, 0)
            if fusable(node):
                shape = node.shape
                if node.primitive in REDUCTIONS:
                    shape, reduced, due = node.inputs[0].shape, node.params["axes"], due | 1
                    phase = phases.get(node.inputs[0], 0)
                number = due // 2
                if due & 1 or groups[number].phase != phase:
                    number = latest_small.get((shape, phase), -1)
                if 2 * number < due or number < 0 or not groups[number].admits(shape, reduced):
                    number = -1
            if number < 0:
                number = len(groups)
                groups.append(Group(shape, _LONGEST if shape else scalar_capacity, phase))
                if shape is not None and math.prod(shape) <= _SMALL:
                    latest_small[shape, phase] = number
            group = groups[number]
            group.nodes.append(node)
            group.reduced = reduced or group.reduced
            own = 2 * number
        for operand in node.inputs:
            in_step = operand.shape == shape and not (
                node.primitive is gather and operand is node.inputs[0]
            )
            needed = own if in_step else own | 1
            if needed > deadline.get(operand, -1):
                deadline[operand] = needed
    for group in groups:
        group.nodes.reverse()
    return groups[::-1]
