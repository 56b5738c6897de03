"""Taking all the switches at a compound tie from one side.

The sides are those of two nearby points. A comparison has already chosen its branch, for a
`where` or for Python's `if`, so the kinks beside it follow it to its side. Only comparisons
that hold on neither side, as x > 0 with x < 0 at 0, are made again.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.extremes import reduce_max
from autograd_core.ops.kinks import absolute
from autograd_core.ops.layout import kept_shape, reshape_to
from autograd_core.transforms.ties import EXTREMES, tied

# The value of every node at one point.
Point = dict[Node, Any]
# For each node that selects by a comparison: the position of the condition, and the comparison.
Selectors = dict[Node, tuple[int, Node]]

# For each kink: (a gap that is zero at the tie, the result above it, the result below it).
_BRANCHES: dict[Any, Callable[..., tuple[Any, Any, Any]]] = {
    absolute: lambda x: (x, x, -x),
    ops.sign: lambda x: (x, 1, -1),
    ops.heaviside: lambda x, at_zero: (x, 1, 0),
    ops.tie_share: lambda x, y: (x - y, 1, 0),
    ops.copysign: lambda x, y: (np.sign(x) * np.sign(y), x, -x),
    **dict.fromkeys([ops.maximum, ops.fmax], lambda x, y: (x - y, x, y)),
    **dict.fromkeys([ops.minimum, ops.fmin], lambda x, y: (y - x, x, y)),
}
# Among how many of the latest comparisons a condition is sought.
_RECENT = 16
# The operands that may be a condition.
_CONDITIONS: dict[Primitive, tuple[int, ...]] = {where: (0,), ops.multiply: (0, 1)}

# What a sweep makes its comparisons with once it has taken a side. Enclosing traces record them,
# and so know to leave the selections that follow as they are.
DECIDED: dict[Primitive, Primitive] = {
    each: copy(each) for each in (ops.less, ops.less_equal, ops.greater, ops.greater_equal)
}


def selectors(nodes: Sequence[Node], comparisons: Sequence[Node]) -> Selectors:
    """Each `where` or product among `nodes` that selects by one of the `comparisons`.

    A known outcome is a plain array, so it is recognised by its contents. Among equal ones,
    the latest that is still unused is taken.
    """
    found: Selectors = {}
    used = set()
    serials = [each.serial for each in comparisons]
    for node in nodes if comparisons else ():
        for position in _CONDITIONS.get(node.primitive, ()):
            condition = node.inputs[position]
            if condition.dtype != bool:
                continue
            end = bisect(serials, condition.serial)
            earlier = comparisons[max(end - _RECENT, 0) : end]
            matches = [each for each in earlier if _is_outcome(condition, each)]
            if matches and earlier[-1].primitive in DECIDED:
                latest = max(matches, key=lambda each: (each not in used, each.serial))
                used.add(latest)
                found[node] = position, latest
    return found


def _is_outcome(condition: Node, comparison: Node) -> bool:
    if isinstance(condition.value, Tensor):
        return comparison.value is not None and comparison.value.node is condition.value.node
    return comparison.value is None and np.array_equal(condition.value, _outcome(comparison))


def _outcome(comparison: Node) -> Any:
    return comparison.primitive(*[bare(operand.value) for operand in comparison.inputs])


def one_sided(
    group: Sequence[Node], at: Any, near: Point, far: Point, selecting: Selectors
) -> dict[Node, Callable[..., Any]]:
    """Replacements for the group's operations that take, where `at`, the side of `near`."""
    comparisons = [switch for switch in group if switch.primitive.is_inequality]
    outcomes = {each: (tied(each) & at, _outcome(each)) for each in comparisons}

    def changes(among: Sequence[Node], point: Point) -> Any:
        each = [outcomes[node][0] & (point[node] != outcomes[node][1]) for node in among]
        return reduce(np.logical_or, each, np.False_)

    turned = changes(comparisons, near) & ~changes(comparisons, far)
    replacements: dict[Node, Callable[..., Any]] = {}
    for kink in set(group) - set(comparisons):
        beside = [where(turned, bare(far[x]), bare(near[x])) for x in kink.inputs]
        choose = _extreme_beside if kink.primitive in EXTREMES else _branch_beside
        replacements[kink] = partial(choose, kink, tied(kink) & at, beside)

    own = {node: link for node, link in selecting.items() if link[1] in outcomes}
    linked = [comparison for _, comparison in own.values()]
    disagree = changes(linked, near) & changes(linked, far)
    for node, (position, comparison) in own.items():
        flipped = disagree & changes([comparison], near)
        replacements[node] = partial(_selected_again, node, position, flipped)
    return replacements


def _branch_beside(kink: Node, at: Any, beside: list[Any], *operands: Any) -> Any:
    branches = _BRANCHES[kink.primitive]
    side = np.sign(branches(*beside)[0])
    _, above, below = branches(*operands)
    result = where(at & (side == -1), below, kink.primitive(*operands))
    return cast(where(at & (side == 1), above, result), kink.dtype)


def _extreme_beside(kink: Node, at: Any, beside: list[Any], x: Any) -> Any:
    axes = kink.params["axes"]
    worst = -np.inf if kink.primitive is reduce_max else np.inf
    rivals = where(at, beside[0], worst)
    best = reshape_to(kink.primitive(rivals, axes=axes), kept_shape(x.shape, axes))
    return kink.primitive(where(at & (rivals != best) & ~np.isnan(best), worst, x), axes=axes)


def _selected_again(node: Node, position: int, flipped: Any, *operands: Any) -> Any:
    """The selection with the other outcome where `flipped`, unless its value would jump."""
    others = [bare(x) for k, x in enumerate(operands) if k != position]
    continuous = others[0] == (others[1] if node.primitive is where else 0)
    chosen = list(operands)
    chosen[position] = operands[position] != (flipped & continuous)
    return node.primitive(*chosen)
