"""Taking all the switches at a compound tie from one side.

The sides are those of two nearby points. A comparison has already chosen its branch, for a
`where` or for Python's `if`, so the kinks beside it follow it to its side. Comparisons
that hold on neither side, as x > 0 with x < 0 at 0, are a matter for limits.py.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.trace import bare
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.extremes import reduce_max
from autograd_core.ops.kinks import absolute
from autograd_core.ops.layout import kept_shape, reshape_to
from autograd_core.transforms.ties import EXTREMES, STEPS, Point, outcome, tied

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


def one_sided(
    group: Sequence[Node], at: Any, near: Point, far: Point
) -> dict[Node, Callable[..., Any]]:
    """Replacements for the group's operations that take, where `at`, the side of `near`."""
    comparisons = [switch for switch in group if switch.primitive.is_inequality]

    def changes(point: Point) -> Any:
        each = [tied(x) & at & (point[x] != outcome(x)) for x in comparisons]
        return reduce(np.logical_or, each, np.False_)

    turned = changes(near) & ~changes(far)
    replacements: dict[Node, Callable[..., Any]] = {}
    for kink in set(group) - set(comparisons):
        beside = [where(turned, bare(far[x]), bare(near[x])) for x in kink.inputs]
        replacements[kink] = partial(kink_beside, kink, tied(kink) & at, beside)
    return replacements


def kink_beside(kink: Node, at: Any, beside: list[Any], *operands: Any) -> Any:
    """The kink's result, but where `at` from the branch that it takes for the operands `beside`."""
    if kink.primitive in EXTREMES:
        return _extreme_beside(kink, at, beside, *operands)
    branches = _BRANCHES[kink.primitive]
    side = np.sign(branches(*beside)[0])
    _, above, below = branches(*operands)
    result = where(at & (side == -1), below, kink.primitive(*operands))
    return cast(where(at & (side == 1), above, result), kink.dtype)


def kink_by_convention(kink: Node, at: Any, tying: list[Any], *operands: Any) -> Any:
    """The same, from the formula whose slopes are the convention for the operands `tying`."""
    result = kink.primitive(*operands, **kink.params)
    if kink.primitive in STEPS:
        return where(at, kink.primitive(*tying), result)
    if kink.primitive in EXTREMES:
        count = np.sum(at, kink.params["axes"])
        return where(
            count > 0, np.sum(where(at, *operands, 0), kink.params["axes"]) / count, result
        )
    _, above, below = _BRANCHES[kink.primitive](*operands)
    return where(at, above / 2 + below / 2, result)


def _extreme_beside(kink: Node, at: Any, beside: list[Any], x: Any) -> Any:
    axes = kink.params["axes"]
    worst = -np.inf if kink.primitive is reduce_max else np.inf
    rivals = where(at, beside[0], worst)
    best = reshape_to(kink.primitive(rivals, axes=axes), kept_shape(x.shape, axes))
    return kink.primitive(where(at & (rivals != best) & ~np.isnan(best), worst, x), axes=axes)
