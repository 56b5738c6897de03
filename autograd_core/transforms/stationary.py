"""Elements that cannot move, and so contribute nothing whatever their slope.

In sqrt(D * t) with the datum t = 0, the root is 0 for every D, but the chain rule gives
inf * 0. So does an infinite bin edge, or an exponential that has overflowed. Such an element
has the same value at two nearby points, whereas cbrt(x) at 0 has not, and keeps its NaN.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import reduce
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import Send
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import bare
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.elementwise import as_cotangent, astype, general, identity, unchanged, where
from autograd_core.ops.kinks import pinned
from autograd_core.ops.layout import send_unbroadcast

# Whether this sweep is the one for which the marks were made. Enclosing traces record them
# too, but may well move what is a constant here.
HEEDING: ContextVar[bool] = ContextVar("heeding", default=False)

# A number that overflows when multiplied by this power of the largest is as good as infinite.
_HEADROOM = 0.1

# x, with the derivatives of another value.
with_slopes_of = general(lambda x, other: np.asarray(x)[()], None, unchanged, name="identity")

# The position of the operand whose growth can make the result vanish.
_DIVISORS = {ops.divide: 1, ops.reciprocal: 0, ops.power: 0}
_FINITE_SLOPES = {ops.add, ops.subtract, ops.negative, astype, identity, with_slopes_of}

# The slope of a stationary x: zero, with no derivative for a transform that does move x.
zero_slope = general(
    lambda x: np.zeros_like(x)[()], lambda g, out, x: g * np.nan, name="zero_slope"
)

# x, with a note of where it is stationary. Pictures pass through it, as through a mask.
marked = general(
    lambda still, x: np.broadcast_arrays(still, x)[1][()], None, unchanged, name="mask"
)


def _nearly_overflows(x: Any) -> Any:
    if getattr(x, "dtype", np.dtype(int)).kind != "f":
        return np.False_
    return np.isfinite(x) & np.isinf(x * float(np.finfo(x.dtype).max) ** _HEADROOM)


def mark(node: Node, operands: list[Any], result: Any, *nearby: dict[Node, Any]) -> Any:
    """The `result` of `node`, marked where the `nearby` points leave it as it is."""
    primitive: Any = node.primitive
    if not primitive.elementwise or primitive in _FINITE_SLOPES or primitive.used:
        return result
    if not isinstance(result, Tensor) or not is_differentiable(result.dtype):
        return result
    if not any(primitive.rules):
        return result
    source, value = (node.inputs[0], operands[0]) if primitive is zero_slope else (node, result)
    first, second = (bare(point[source]) == bare(value) for point in nearby)
    # A pole is infinite at neither point, and an exponential that only just overflows at one.
    still = (first & second) | (np.isinf(bare(value)) & (first | second))
    if primitive in _DIVISORS:  # the slopes of 1 / exp(700) overflow, though it does not quite
        divisor = bare(operands[_DIVISORS[primitive]])
        still = still | (_nearly_overflows(divisor) & (bare(value) * bare(value) == 0))
    return marked(still, result) if isinstance(still, Tensor) or still.any() else result


def _pullback(node: Node, g: Any, live: Any, send: Send) -> None:
    """Where a stationary element meets an infinity or NaN, replace its slopes by zero."""
    still, result = node.inputs
    primitive: Any = result.primitive
    if not HEEDING.get() or not primitive.elementwise:
        return send(result, g, live)
    values = [bare(each.value) for each in (result, *result.inputs)]
    rules = [
        (x, rule)
        for x, rule in zip(result.inputs, primitive.rules, strict=True)
        if x.trace and rule
    ]
    slopes = [rule(result.dtype.type(1), *values, **result.params) for _, rule in rules]
    huge = reduce(np.logical_or, map(_nearly_overflows, values))
    infinite = [~np.isfinite(value) for value in (*values, *slopes) if value is not None]
    stuck = still.value & reduce(np.logical_or, infinite, huge)
    live = np.True_ if live is None else live
    send(result, where(stuck, 0, g), ~stuck & live)
    # A huge operand is discarded outright, since its tangent may have overflowed.
    reached = stuck & live & ~huge
    share = where(reached, g * zero_slope(result.value), 0)
    for operand, _ in rules:
        send_unbroadcast(send, operand, as_cotangent(share, operand.dtype), reached, node.shape)
    return None


marked.pullback = _pullback


def zero_lengths(cotangents: Sequence[Node]) -> list[Any]:
    """For each length at 0 behind the recorded `cotangents`, a zero with no derivative.

    Forward mode sees only what is linear in the cotangents, so it would lose the zeros that
    kinks.py pins, and give cos(norm(x)) the curvature 0.
    """
    zeros = []
    for node in walk(cotangents, constants=False):
        x = node.inputs[1].value if node.primitive is where else None
        if isinstance(x, Tensor) and x.node.primitive is pinned:
            at_zero = node.inputs[0].value
            if isinstance(at_zero, Tensor) or np.any(at_zero):
                zeros.append(np.sum(where(at_zero, zero_slope(handle(x.node.inputs[0])), 0)))
    return zeros
