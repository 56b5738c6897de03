"""A graph's values at points near x, which show what moves and which way a tie is broken."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import where
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.ties import Point
from autograd_core.typing import Array

# An x is moved as if it were 0 if this power of it underflows, which would seem not to move.
_HIGHEST_POWER = 8
_MOST_KEPT = 20_000  # elements of a direction that is remembered


def precision(values: Sequence[Array | Node]) -> float:
    """The largest relative rounding error among them."""
    return max(float(np.finfo(x.dtype).eps) for x in values if x.dtype.kind in "fc")


def nudge(xs: Sequence[Array]) -> float:
    """The usual relative step h, so small that h**3 only just shows beside 1."""
    return precision(xs) ** (1 / 4)


def side_step(xs: Sequence[Array | Node]) -> float:
    """A step that crosses hardly any branch but those at a tie. Its square still shows beside 1."""
    return precision(xs) ** 0.4


def scattered(like: Array | Node, seed: int, signed: bool = True) -> Any:
    """Unrelated numbers of size 1/2 to 1: the late digits of sines, which need no generator."""
    make = _kept if like.size < _MOST_KEPT else _scattered
    return make(like.shape, like.dtype, seed, signed)


def _scattered(shape: Shape, dtype: np.dtype, seed: int, signed: bool) -> Any:
    digits = np.modf(1e4 * np.sin(np.arange(math.prod(shape)) + np.cbrt(seed + 0.5)))[0]
    digits = (digits + np.sign(digits)) / 2 if signed else (np.abs(digits) + 1) / 2
    if dtype.kind == "c":
        digits = digits * np.exp(1e4j * digits)
    return digits.astype(dtype).reshape(shape)[()]


_kept = lru_cache(64)(_scattered)


def moved(xs: Sequence[Array], step: float, signed: bool = False) -> list[Array]:
    """x + h, for a fixed h of about this relative size in which no two elements move alike.

    Unless it is `signed`, all zeros move the way of the step.
    """
    return [x + step * scattered(x, k, signed) * _scale(x) for k, x in enumerate(xs)]


def _scale(x: Array) -> Array:
    size, least = np.abs(x), float(np.finfo(x.dtype).tiny) ** (1 / _HIGHEST_POWER)
    return where(np.isinf(size) | (size < least), 1, x)


def values_at(graph: Graph, args: Sequence[Array]) -> Point:
    def apply(node: Node, operands: list[Array]) -> Array:
        return node.primitive.apply([bare(operand) for operand in operands], node.params)

    return dict(zip(graph.nodes, Graph(graph.inputs, graph.nodes).run(args, apply), strict=True))
