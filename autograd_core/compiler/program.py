"""A compiled graph."""

import math
from collections.abc import Sequence
from typing import Any

from autograd_core.transforms.capture import Graph
from autograd_core.transforms.recording import handed_out


class Program:
    def __init__(self, graph: Graph, strides: Sequence[tuple[int, ...]]) -> None:
        self.run = lambda *args: tuple(map(handed_out, graph.run(args)))

    def report(self) -> Any:
        return ""


def break_even(graph: Graph) -> float:
    return math.inf
