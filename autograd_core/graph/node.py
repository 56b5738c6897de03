"""The one node type that is differentiated, drawn and compiled, and the one walk over it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd_core.graph.callers import Place
    from autograd_core.graph.primitive import Primitive
    from autograd_core.graph.trace import Trace

Shape = tuple[int, ...]

# The keywords of a primitive, which are no operands: axes, a shape, a graph.
Params = dict[str, Any]

NO_PARAMS: Params = {}

_serials = itertools.count()


class Node:
    """One application of a primitive.

    `value` is a NumPy value, a Tensor of an enclosing trace, or None in a captured graph.
    It is never written to. Constants belong to no trace.
    """

    __slots__ = (
        "dtype",
        "grad",
        "inputs",
        "name",
        "params",
        "primitive",
        "serial",
        "shape",
        "trace",
        "value",
    )

    def __init__(
        self,
        primitive: Primitive,
        inputs: tuple[Node, ...],
        params: Params,
        shape: Shape,
        dtype: Any,
        value: Any,
        trace: Trace | None,
    ) -> None:
        self.primitive = primitive
        self.inputs = inputs
        self.params = params
        self.shape = shape
        self.dtype = dtype
        self.value = value
        self.trace = trace
        self.serial = next(_serials)
        self.name: str | None = None
        self.grad: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<{self.primitive.name} {self.dtype}{list(self.shape)}>"


class Comparison(Node):
    """A comparison that may be at a tie. It is no part of the graph, and no trace owns it."""

    __slots__ = ("place",)
    place: Place


def walk(outputs: Iterable[Node], constants: bool = True) -> list[Node]:
    """Every node behind `outputs` in the order of recording, so inputs precede their users."""
    seen = set(outputs)
    found = list(seen)
    for node in found:
        for operand in node.inputs:
            if operand not in seen and (constants or operand.trace is not None):
                seen.add(operand)
                found.append(operand)
    found.sort(key=attrgetter("serial"))
    return found
