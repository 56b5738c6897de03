"""Finding the stretches of a graph that repeat one step, as a Python loop records them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT, RESULT
from autograd_core.graph.snapshot import FLOAT64
from autograd_core.graph.tensor import Tensor
from autograd_core.ops.slicing import take_slice
from autograd_core.transforms.python_numbers import python_type
from autograd_core.transforms.recheck import recheck

FEWEST_STEPS = 8
_OPENING = 12  # nodes, whose next appearances are the likely periods
_LONGEST_PERIOD = 5000
_MOST_TRIES = 12  # of periods, at each place
_LONGEST_LAG = 4  # in steps; each takes a carry
# Larger arrays are better left unrolled, where tiles and threads can span the steps.
_MOST_ELEMENTS = 4096


class Run(NamedTuple):
    start: int
    period: int
    steps: int
    # For each operand in a step: the position of its node in a step, or -1 if it comes from
    # before the run; and how many steps earlier that was.
    sources: list[tuple[int, int]]
    moving_slices: set[int]  # the positions that slice an earlier array anew at each step

    @property
    def stop(self) -> int:
        return self.start + self.period * self.steps


def adapted_dtype(user: Node, number: object) -> np.dtype | None:
    """The dtype of an array that `user` treats as it does this Python number, if that is plain."""
    others = {x.dtype.char for x in user.inputs if not python_type(x.value)} - {"?"}
    kind = python_type(number)
    if kind is float and others <= {"f"}:
        return np.dtype("f" if others else "d")
    fits = kind is not int or not isinstance(number, int) or abs(number) < 2**63
    return np.dtype(kind) if fits and others <= {"d", np.dtype(int).char} else None


def _numbered(items: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(item, len(numbers)) for item in items]


def _identity(number: object) -> Hashable:
    return number.node if isinstance(number, Tensor) else repr(number)


def _kind(node: Node) -> Hashable:
    """What is equal for nodes that one operation in a step can stand for."""
    primitive, params = node.primitive, node.params
    if primitive is recheck or (node.shape and node.size > _MOST_ELEMENTS):
        return node
    kind = [
        primitive,
        node.shape,
        node.dtype,
        *(() if primitive is take_slice else params.values()),
    ]
    for x in node.inputs:
        kind += x.shape, x.dtype
        if x.primitive is CONSTANT and python_type(x.value):
            is_usual = type(x.value) is float and node.dtype is FLOAT64
            # A Python number takes its type from the others, and must stay if that is not plain.
            kind.append(is_usual or adapted_dtype(node, x.value) is not None or _identity(x.value))
    return tuple(kind)


class Wiring:
    """Operations in the order of recording, as numbers that can be compared in bulk."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.number = nodes, {node: k for k, node in enumerate(nodes)}
        kinds = _numbered(map(_kind, nodes))
        self.kinds, self.text = np.array(kinds), "".join([chr(kind & 0xFFFF) for kind in kinds])
        self.keys = np.array(_numbered([node.params.get("key") for node in nodes]))
        self.sources = np.array([self.number.get(x, -1) for node in nodes for x in node.inputs])
        self.first_operand = np.cumsum([0, *[len(node.inputs) for node in nodes]])

    def last_uses(self, outputs: Sequence[Node]) -> np.ndarray:
        count = len(self.nodes)
        last = np.zeros(count + 1, int)
        np.maximum.at(last, self.sources, np.repeat(np.arange(count), np.diff(self.first_operand)))
        last[[self.number.get(node, -1) for node in outputs]] = count
        return last

    def runs(self) -> Iterator[Run]:
        start = 0
        while start < len(self.nodes):
            run = self._best_from(start)
            if run:
                yield run
            start = run.stop if run else start + _OPENING + 1

    def _best_from(self, start: int) -> Run | None:
        """The run that leaves out the most nodes."""
        opening, best, period = self.text[start : start + _OPENING], None, 0
        if self.nodes[start].primitive is RESULT:
            return None
        for _ in range(_MOST_TRIES):
            period = self.text.find(opening, start + period + 1, start + _LONGEST_PERIOD) - start
            if period < 0:
                break
            if run := self._longest(start, period):
                if best is None or run.stop - run.period > best.stop - best.period:
                    best = run
                period = run.stop - start - _OPENING  # an outer loop's is longer than this one
        return best

    def _longest(self, start: int, period: int) -> Run | None:
        steps = FEWEST_STEPS
        if not self.text.startswith(self.text[start : start + period] * steps, start):
            return None
        while (run := self._within(start, period, steps)) and run.steps == steps:
            steps *= 4  # so that the search takes time in proportion to what it finds
        return run

    def _within(self, start: int, period: int, steps: int) -> Run | None:
        """The run of at most so many steps."""

        def table(values: np.ndarray, start: int, width: int) -> np.ndarray:
            return values[start : start + width * steps].reshape(steps, width)

        def leading(are_right: np.ndarray) -> int:
            return int(np.argmin(np.append(are_right.all(axis=1), False)))

        steps = min(steps, (len(self.nodes) - start) // period)
        kinds = table(self.kinds, start, period)
        steps = leading(kinds == kinds[0])
        if steps < FEWEST_STEPS:
            return None
        firsts = self.first_operand[start : start + period + 1]
        sources = table(self.sources, firsts[0], firsts[-1] - firsts[0])
        # The step of the longest lag shows where every operand comes from.
        is_inside = sources[_LONGEST_LAG] >= start
        rows, positions = np.divmod(sources[_LONGEST_LAG] - start, period)
        lags = np.where(is_inside, _LONGEST_LAG - rows, 0)
        expected = (np.arange(steps)[:, None] - lags) * period + positions + start
        from_inside = is_inside & (expected >= start)
        are_right = np.where(from_inside, sources == expected, sources < start)
        keys = table(self.keys, start, period)
        moves = keys != keys[0]
        steps = leading(np.hstack([are_right, ~(moves & is_inside[firsts[:-1] - firsts[0]])]))
        stop = start + period * steps
        if stop < len(self.nodes) and self.nodes[stop].primitive is RESULT:
            steps -= 1
        if steps < FEWEST_STEPS:
            return None
        origins = zip(np.where(is_inside, positions, -1).tolist(), lags.tolist(), strict=True)
        moving = set(np.flatnonzero(moves[:steps].any(axis=0)).tolist())
        return Run(start, period, steps, list(origins), moving)
