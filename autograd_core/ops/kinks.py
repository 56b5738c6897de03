"""The absolute value and the Euclidean length, which have slope 0 at 0.

That convention cannot give the curvature of a smooth function of a length: cos(norm(x)) would
get 0 for -1. So where the answer depends on it, the second derivative is NaN instead. An operand
that stays at zero, such as a point's distance from itself, contributes exactly nothing.
"""

from functools import reduce
from typing import Any

import numpy as np

from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import TAPE
from autograd_core.ops.arithmetic import power
from autograd_core.ops.elementwise import Elementwise, where
from autograd_core.typing import Array

# The identity, for zeros that may not move: its slope times g is NaN unless g is 0.
pinned: Elementwise = Elementwise(
    np.positive, lambda g, out, x: where(g == 0, pinned(g), np.nan), name="identity"
)


absolute = Elementwise(np.absolute, lambda g, out, x: g * np.sign(x))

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


def power_of_kink(x: object, exponent: float) -> Array | None:
    """x**exponent without the kink, if x is an absolute value or a length that it smooths out.

    None otherwise, and where x itself may be asked for its gradient or drawn by name.
    """
    if not isinstance(x, Tensor) or (node := x.node).primitive not in (absolute, root, hypot):
        return None
    if exponent < 2 or node.trace is TAPE or node.name or node.dtype.kind != "f":
        return None
    if exponent % 2:
        return where(x == 0, 0, power(x, exponent))
    operands: list[Any] = [handle(each) if each.trace else each.value for each in node.inputs]
    if node.primitive is root:
        squared = operands[0]
    else:
        squared = reduce(np.add, [each * each for each in operands])
    return squared if exponent == 2 else power(squared, exponent / 2)
