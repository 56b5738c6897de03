"""A long elementwise formula as one node of the graph, and each of its partial derivatives too.

A recorded formula keeps all its intermediates, which for a quadrature are many times the size of
its operands. This one runs on blocks of elements and keeps nothing. The compiler writes it out.
"""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from autograd_core.graph.snapshot import FLOAT64
from autograd_core.graph.trace import Trace
from autograd_core.ops.elementwise import Elementwise, cast
from autograd_core.ops.layout import expand
from autograd_core.transforms.sweep import DEFAULT_VISITOR, sweep
from autograd_core.typing import Array, Function

# So many elements hide Python's overhead, and their intermediates still fit in cache.
_BLOCK = 2048


def _like_result(*operands: np.ndarray) -> np.ndarray:
    return np.ones((), np.result_type(*operands, 1.0))


class Partial(Elementwise):
    """The derivative of `formula` in each operand at `positions`, in turn. See `as_primitive`."""

    def __init__(self, formula: Function, count: int, positions: tuple[int, ...]) -> None:
        rules = [partial(self._rule, position) for position in range(count)]
        name = "".join(f"d{position}_" for position in positions) + formula.__name__.lstrip("_")
        super().__init__(_like_result, *rules, name=name, evaluate=self._by_blocks, is_costly=True)
        self._formula, self._positions, self.written_out = formula, positions, self._in_full

    def slope(self, position: int) -> "Partial":
        return _partial(self._formula, len(self.rules), tuple(sorted((*self._positions, position))))

    def _rule(self, position: int, g: Array, out: Array, *operands: Array) -> Array:
        return g * self.slope(position)(*operands)

    @np.errstate(all="ignore")
    def _in_full(self, *operands: Array) -> Array:
        """The result in double precision, from the formula's own operations."""
        shape = np.broadcast_shapes(*[x.shape for x in operands])
        doubles = [x if x.dtype == bool else cast(x, FLOAT64) for x in operands]
        token = DEFAULT_VISITOR.set(None)  # a picture shows this as one node
        try:
            for position in set(self._positions):
                doubles[position] = expand(doubles[position], shape)
            return expand(_derivative(self._formula, self._positions, doubles), shape)
        finally:
            DEFAULT_VISITOR.reset(token)

    def _by_blocks(self, *operands: np.ndarray) -> np.ndarray:
        arrays = [np.asarray(x) for x in operands]
        shape = np.broadcast_shapes(*[x.shape for x in arrays])
        result = np.empty(math.prod(shape), _like_result(*operands).dtype)
        flat = [np.broadcast_to(x, shape).ravel() if x.ndim else x for x in arrays]
        for start in range(0, result.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            result[block] = self._in_full(*[x[block] if x.ndim else x[()] for x in flat])
        return result.reshape(shape)[()]


_partial = cache(Partial)


def _derivative(formula: Function, positions: Sequence[int], operands: list[Array]) -> Array:
    """Each varied operand has the result's shape, so one sweep gives every element's slope."""
    if not positions:
        return formula(*operands)
    position, *others = positions
    with Trace() as trace:
        x = trace.input(operands[position])
        varied = [x if k == position else each for k, each in enumerate(operands)]
        result = trace.output(_derivative(formula, others, varied))
    return sweep([(result, np.ones(()), None)])[x.node][0]


def as_primitive(formula: Function) -> Partial:
    """`formula(*operands)`, which works element by element on floats and booleans."""
    return _partial(formula, formula.__code__.co_argcount, ())
