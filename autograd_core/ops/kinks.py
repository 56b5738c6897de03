"""The absolute value and the Euclidean length, which have slope 0 at 0.

That convention cannot give the curvature of a smooth function of them: cos(abs(x)) would get
0 for -1. So where the answer depends on it, the second derivative is NaN instead. An operand
that stays at zero, such as a point's distance from itself, contributes exactly nothing.
"""

from typing import Any

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.ops.elementwise import Elementwise, where

# The identity, for zeros that may not move: its slope times g is NaN unless g is 0.
pinned: Elementwise = Elementwise(
    np.positive, lambda g, out, x: where(g == 0, pinned(g), np.nan), name="identity"
)


def _absolute_rule(g: Any, out: Any, x: Any) -> Any:
    share = g * np.sign(x)
    # With a constant g the function is straight on both sides, and curvature 0 is right.
    g_varies = isinstance(g, Tensor) and isinstance(x, Tensor) and g.node.trace is x.node.trace
    return where(x == 0, pinned(x), share) if g_varies else share


absolute = Elementwise(np.absolute, _absolute_rule)

hypot = Elementwise(
    np.hypot,
    lambda g, out, x, y: where(out == 0, pinned(x), g * (x / out)),
    lambda g, out, x, y: where(out == 0, pinned(y), g * (y / out)),
)

# A length is root(sum(square_under_root(x))). At length 0 the root's slope is infinite, and
# that is how the squares know that they are at the kink.
root = Elementwise(np.sqrt, lambda g, out, x: g * 0.5 / out)
square_under_root = Elementwise(
    np.square, lambda g, out, x: where((x == 0) & ~np.isfinite(g), pinned(x), g * 2 * x)
)
