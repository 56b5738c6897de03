"""The paths from a variable to a result: counted, and listed from the largest down."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autograd_core.drawing.boxes import Box, distinct
from autograd_core.drawing.slopes import local_slopes, pull, unit
from autograd_core.graph.node import Node

# Stands for the logarithm of a zero slope, and minus it for that of an infinite one.
_LOG_ZERO = -1e9


@dataclass(frozen=True)
class Path:
    """One term of the chain rule, read from the result y back to the variable x.

    slopes[k] is d names[k] / d names[k + 1], or None where that is a Jacobian. `product` is
    the path's share of dy/dx, and has the shape of x.
    """

    names: tuple[str, ...]
    slopes: tuple[complex | None, ...]
    product: np.ndarray


def _log_size(slope: complex | None) -> float:
    if slope is None:  # a Jacobian has no one size, so the paths with the fewest come first
        return -1.0
    if not math.isfinite(abs(slope)):
        return -_LOG_ZERO
    return math.log(abs(slope)) if slope else _LOG_ZERO


class Paths:
    """The part of a folded graph through which `starts` affect `end`.

    slopes[box][source] is the local slope on each of its edges.
    """

    def __init__(self, boxes: dict[Node, Box], starts: list[Box], end: Box) -> None:
        self.boxes, self.end = boxes, end
        self.slopes: dict[Box, dict[Box, complex | None]] = {start: {} for start in starts}
        # The logarithm of the largest product of slopes from a start to each box.
        self._best = dict.fromkeys(starts, 0.0)
        order = distinct(boxes)
        for box in order:
            if any(source in self.slopes for source in box.sources):
                slopes = local_slopes(box, boxes).items()
                if edges := {source: slope for source, slope in slopes if source in self.slopes}:
                    self.slopes[box] = edges
                    self._best[box] = max(self._through(box, source) for source in edges)
        self.count = self._count_and_prune(order)

    def _through(self, box: Box, source: Box) -> float:
        return _log_size(self.slopes[box][source]) + self._best[source]

    def _count_and_prune(self, order: list[Box]) -> int:
        """The number of paths. Boxes that lead nowhere, as into a discarded branch, are dropped."""
        total, counts = 0, {self.end: 1}
        for box in reversed(order):
            count = counts.pop(box, 0)
            if not count:
                self.slopes.pop(box, None)
            elif box in self.slopes:
                total += 0 if self.slopes[box] else count
                for source in self.slopes[box]:
                    counts[source] = counts.get(source, 0) + count
        return total

    def largest_first(self) -> Iterator[list[Box]]:
        """Each path as its boxes, from the end back to a start.

        The best path takes the best edge at every box. Each edge that it passes over begins a
        candidate, so the first k paths cost k walks however many there are.
        """
        if not self.count:
            return
        ties = itertools.count()
        # (how far it falls short of the best, a tie-break, a path, how much of it, the next box)
        candidates: list[tuple[float, int, list[Box], int, Box]]
        candidates = [(0.0, next(ties), [], 0, self.end)]
        while candidates:
            shortfall, _, earlier, length, box = heapq.heappop(candidates)
            path = [*earlier[:length], box]
            while self.slopes[box]:
                sizes = {source: self._through(box, source) for source in self.slopes[box]}
                box = max(sizes, key=sizes.__getitem__)
                for source, size in sizes.items():
                    if source is not box:
                        loss = shortfall + sizes[box] - size
                        heapq.heappush(candidates, (loss, next(ties), path, len(path), source))
                path.append(box)
            yield path

    def path(self, boxes: list[Box]) -> Path:
        edges = list(itertools.pairwise(boxes))
        slopes = tuple(self.slopes[box][source] for box, source in edges)
        numbers = [slope for slope in slopes if slope is not None]
        if len(numbers) == len(slopes):
            product = np.full(boxes[-1].node.shape, math.prod(numbers, start=1.0))[()]
        else:
            product = self._pulled_along(edges)
        return Path(tuple(box.label for box in boxes), slopes, product)

    def _pulled_along(self, edges: list[tuple[Box, Box]]) -> np.ndarray:
        cotangent = unit(self.end)
        for box, source in edges:
            shares = pull(box, self.boxes, cotangent)
            if source not in shares:
                return np.zeros(edges[-1][1].node.shape)[()]
            cotangent = shares[source]
        return np.array(cotangent[0])[()]
