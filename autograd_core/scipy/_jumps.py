"""Noticing a function that jumps at a place which the parameters move.

The integral of its derivative then misses a term. Only a comparison or a rounding can make such a
jump, and most that do occur make none, so a graph with one is checked against differences.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.scipy._routines import Routine
from autograd_core.transforms.batching import batched_nodes
from autograd_core.transforms.capture import with_subgraphs
from autograd_core.typing import Array

_STEPS = {"sign", "heaviside", "floor", "ceil", "rint", "trunc", "floor_divide", "remainder"}
_STEPS |= {"tie_share"}  # in the slope of a maximum
# A slope is wrong if it misses by more than this share differences that agree as closely.
_AGREEMENT = 0.05
# Their steps, as shares of the longest. With three, an oscillation hardly agrees by chance.
_SHARES = 1.0, 0.7, 0.4
# The error of a solution may be this many times the solver's tolerance.
_NOISE = 10


def _is_index(node: Node) -> bool:
    """Whether real numbers are made into integers here, as by `searchsorted`."""
    kinds = [x.dtype.kind if x.dtype else "" for x in (node, *node.inputs)]
    return kinds[0] in ("i", "u") and "f" in kinds


def may_jump(function: Routine, moved: Sequence[int]) -> bool:
    graph = function.graph
    varying = batched_nodes(graph, [k in moved for k in range(len(graph.inputs))])
    return any(
        x.primitive.is_inequality or x.primitive.name in _STEPS or _is_index(x)
        for x in with_subgraphs(varying)
    )


def nan_at_jumps(
    solve: Callable[..., Array],
    along: Callable[..., Array],
    operands: Sequence[Array],
    moved: Sequence[int],
    tolerances: tuple[float, float],
    may_overlook: bool = False,
) -> Array:
    """1, or NaN if `along(operands, directions)` is not the slope of `solve(*operands)`.

    If the solver `may_overlook` a jump that has hardly moved, two differences suffice as evidence.
    """
    operands, (rtol, atol) = [stop_gradient(bare(x)) for x in operands], tolerances
    size, directions = rtol**0.2 / 2, {}
    for k in moved:
        x = operands[k]
        weights = np.cos(np.arange(x.size) + k).reshape(x.shape) / 4 + 0.75  # no two move alike
        directions[k] = cast(weights * where((x == 0) | np.isinf(x), 1, x), x.dtype)

    def at(h: float) -> Array:
        nudged = {k: cast(operands[k] + h * v, v.dtype) for k, v in directions.items()}
        return solve(*[nudged.get(k, x) for k, x in enumerate(operands)])

    pairs = [(at(size * share), at(-size * share), share) for share in _SHARES]
    rises = np.stack([(ahead - behind) / (2 * share) for ahead, behind, share in pairs])
    missed = np.abs(rises[0] - size * along(operands, list(directions.values())))
    evidence = np.minimum(missed, np.abs(rises[0]))
    spread = np.abs(np.diff(rises, axis=0)).min(axis=0) if may_overlook else np.ptp(rises, axis=0)
    has_jump = np.any(
        (spread < _AGREEMENT * evidence)
        & (missed > _AGREEMENT * np.abs(rises[0]))
        & (evidence > _NOISE * (rtol * np.abs(pairs[0][0]) + atol))
    )
    has_jump = has_jump | np.any(np.isnan(rises + missed))  # a jump often makes a solver fail
    if not isinstance(has_jump, Tensor) and has_jump:
        warn_of_jump()
    return where(has_jump, np.nan, 1.0)


def warn_of_jump() -> None:
    warnings.warn(
        "A derivative is NaN, because the function given to a solver, or one of its slopes, "
        "jumps at a place that depends on the parameters. Split the interval there, as with "
        "`events`, or smooth the jump. It is also NaN if the solver fails close by, where it "
        "looks for a jump.",
        RuntimeWarning,
        stacklevel=1,
    )
