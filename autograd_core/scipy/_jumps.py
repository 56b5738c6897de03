"""Noticing a function that jumps at a place which the parameters move.

The integral of its derivative then misses a term. Only a comparison or a rounding can make such a
jump, and most that do occur make none, so a graph with one is checked against differences.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.scipy._routines import Routine
from autograd_core.transforms.batching import batched_nodes
from autograd_core.transforms.capture import with_subgraphs
from autograd_core.typing import Array

_STEPS = {"sign", "heaviside", "floor", "ceil", "rint", "trunc", "floor_divide", "remainder"}
# A slope is wrong if it is off by this share, beyond the differences' own error. That is taken as
# their asymmetry, plus this multiple of the solver's tolerance in each value.
_MISMATCH, _NOISE = 0.02, 10


def may_jump(function: Routine, moved: Sequence[int]) -> bool:
    graph = function.graph
    varying = batched_nodes(graph, [k in moved for k in range(len(graph.inputs))])
    return any(x.primitive.is_inequality or x.primitive.name in _STEPS for x in with_subgraphs(varying))


def nan_at_jumps(
    solve: Callable[..., Array],
    along: Callable[..., Array],
    operands: Sequence[Array],
    moved: Sequence[int],
    tolerances: tuple[float, float],
) -> Array:
    """1, or NaN if `along(operands, directions)` is not the slope of `solve(*operands)`."""
    operands, (rtol, atol) = [stop_gradient(bare(x)) for x in operands], tolerances
    size, directions = np.cbrt(rtol) / 2, {}
    for k in moved:
        x = operands[k]
        weights = np.cos(np.arange(x.size) + k).reshape(x.shape) / 4 + 0.75  # no two move alike
        directions[k] = cast(weights * where((x == 0) | np.isinf(x), 1, x), x.dtype)
    behind, here, ahead = (
        solve(*[cast(x + h * directions[k], x.dtype) if k in moved else x for k, x in enumerate(operands)])
        for h in (-size, 0.0, size)
    )
    rise, claimed = (ahead - behind) / 2, size * along(operands, list(directions.values()))
    allowed = _MISMATCH * np.abs(rise) + np.abs(ahead - 2 * here + behind)
    allowed = np.max(allowed + _NOISE * (rtol * np.abs(here) + atol), axis=0)
    has_jump = np.any(np.abs(rise - claimed) > allowed)
    if not isinstance(has_jump, Tensor) and has_jump:
        warnings.warn(
            "A derivative is NaN, because the function given to a solver, or one of its slopes, "
            "jumps at a place that depends on the parameters. Split the interval there, as with "
            "`events`, or smooth the jump.",
            RuntimeWarning,
            stacklevel=1,
        )
    return where(has_jump, np.nan, 1.0)
