"""A derivative's recheck (see transforms/recheck.py) becomes a check for NaN.

The program computes the plain results. If it sees a NaN in them, a careful program takes over.
"""

import numpy as np

from autograd_core.compiler.simplify.builder import GRAPH_REWRITES, Builder, literal, rewrites
from autograd_core.graph.node import Node
from autograd_core.ops.elementwise import where
from autograd_core.ops.layout import reduce_sum
from autograd_core.transforms.recheck import nan_checked, recheck
from autograd_core.transforms.stationary import marked, with_slopes_of, zero_slope


def _plain_results(b: Builder, node: Node, operands: list[Node]) -> list[Node]:
    doubt, *plain = operands[: 1 + node.params["redo"].count]
    results = [b.apply(where, doubt, b.constant(np.nan, x.dtype), x) for x in plain]
    if node in b.omitted:
        return results
    return [b.intern(nan_checked, (x,), {}, x.shape, x.dtype) for x in results]


GRAPH_REWRITES[recheck] = _plain_results
rewrites(marked)(lambda b, shape, still, x: x)
rewrites(with_slopes_of)(lambda b, shape, x, other: x)
rewrites(zero_slope)(lambda b, shape, x: b.constant(0, x.dtype))
rewrites(reduce_sum)(lambda b, shape, x, axes: b.constant(0, x.dtype) if literal(x) == 0 else None)
