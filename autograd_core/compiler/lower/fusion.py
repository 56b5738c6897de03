"""Which nodes share a loop nest."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.graph.node import Node, Shape
from autograd_core.ops.gathering import gather
from autograd_core.ops.layout import Axes

# The first group to use a node, and whether it reads the node from memory. Groups are numbered
# from the last to run, so the greater of two uses is the earlier deadline.
_Use = tuple[int, bool]
_AT_THE_END: _Use = (-1, True)


@dataclass(eq=False, slots=True)
class Group:
    """Nodes computed in one pass over `shape`. Without a shape, one node that fuses with none."""

    shape: Shape | None
    capacity: int
    phase: int
    nodes: list[Node]
    reduced: Axes | None

    def admits(self, shape: Shape, reduced: Axes | None) -> bool:
        fits = self.shape == shape and len(self.nodes) < self.capacity
        return fits and (reduced is None or self.reduced in (None, reduced))


def _phases(nodes: Sequence[Node], free: Collection[Node], elements: int) -> dict[Node, int]:
    """For nodes of at most so many `elements`, how many passes over larger ones must come first.

    A small node that shared a nest with a later one would hold back the passes that need it.
    """
    if not any(node.shape and node.size > elements and node not in free for node in nodes):
        return {}
    passes: dict[Node, int] = {}
    small: dict[Node, int] = {}
    for node in nodes:
        count = max([passes[x] for x in node.inputs], default=0)
        is_small = not node.shape or node.size <= elements
        if node not in free and not (is_small and all(x in small for x in node.inputs)):
            count += 1
        passes[node] = count
        if is_small:
            small[node] = count
    return small


class _Grouping:
    def __init__(self, nodes: Sequence[Node], free: Collection[Node], tuning: Tuning) -> None:
        self.tuning = tuning
        self.groups: list[Group] = []
        self.phases = _phases(nodes, free, tuning.small_elements)
        self.latest_small: dict[tuple[Shape, int], int] = {}  # by shape and phase
        scalars = sum([not node.shape for node in nodes])
        many = scalars > tuning.compiled_scalar_nodes
        self.scalar_capacity = scalars if many else tuning.fused_nodes

    def start(
        self, node: Node, shape: Shape | None, phase: int, reduced: Axes | None = None
    ) -> int:
        """Put `node` in a new group, and give that group's number."""
        if shape is not None and math.prod(shape) <= self.tuning.small_elements:
            self.latest_small[shape, phase] = len(self.groups)
        capacity = self.tuning.fused_nodes if shape else self.scalar_capacity
        self.groups.append(Group(shape, capacity, phase, [node], reduced))
        return len(self.groups) - 1

    def join(self, node: Node, use: _Use) -> int:
        """Put `node` with its first user, or else with other small nodes, or in a new group."""
        number, from_memory = use
        spanned, reduced = node, None
        if node.primitive.reduces:  # its result is complete only once its nest has ended
            spanned, reduced, from_memory = node.inputs[0], node.params["axes"], True
        shape, phase = spanned.shape, self.phases.get(spanned, 0)
        last_allowed = number + from_memory
        if from_memory or self.groups[number].phase != phase:
            number = self.latest_small.get((shape, phase), -1)
        if number < last_allowed or not (group := self.groups[number]).admits(shape, reduced):
            return self.start(node, shape, phase, reduced)
        group.nodes.append(node)
        group.reduced = reduced or group.reduced
        return number


def fuse(
    nodes: Sequence[Node],
    free: Collection[Node],
    fusable: Collection[Node],
    after: Mapping[Node, Sequence[Node]],
    tuning: Tuning,
) -> list[Group]:
    """Group `nodes`, except the `free` ones that need no work, in an order that can be run.

    Going backwards, each node joins the first group that uses it if it can, so that it is
    computed as late as possible and need not be stored. Some must also come `after` nodes that
    are not their operands.
    """
    grouping = _Grouping(nodes, free, tuning)
    first_use: dict[Node, _Use] = {}
    for node in reversed(nodes):
        use = first_use.get(node, _AT_THE_END)
        if node in free:
            number, shape = use[0], None
        else:
            number = grouping.join(node, use) if node in fusable else grouping.start(node, None, 0)
            shape = grouping.groups[number].shape
        table = node.inputs[0] if node.primitive is gather else None
        for operand in (*node.inputs, *after.get(node, ())):
            use = number, operand.shape != shape or operand is table
            if use > first_use.get(operand, _AT_THE_END):
                first_use[operand] = use
    for group in grouping.groups:
        group.nodes.reverse()
    return grouping.groups[::-1]
