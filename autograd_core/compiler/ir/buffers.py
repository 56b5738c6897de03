"""Buffers, and views that index them. A buffer's layout and place are chosen late."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.node import Shape
from autograd_core.ops.slicing import Key

# One step along an axis of a view moves this far along that axis of the buffer: (axis, distance).
Step = tuple[int, int] | None

CACHE_LINE = 64


def collides(stride: int, dtype: np.dtype) -> bool:
    """Whether rows this far apart fall on so few of the cache's sets that they evict each other."""
    return stride != 0 and stride * dtype.itemsize % (8 * CACHE_LINE) == 0


def _roomy(length: int) -> int:
    """A long axis with room to spare, so that data of nearby lengths get the same code."""
    return length if length < 512 else length + -length % (1 << (length.bit_length() - 4))


@dataclass(eq=False, slots=True)
class Buffer:
    """An array in memory: an argument or result, a constant, or else a temporary."""

    shape: Shape
    dtype: np.dtype
    strides: Shape = ()  # in elements
    argument: int | None = None  # its position among the arguments, followed by the results
    watched: bool = False  # whether a NaN stored in it is reported (see masks.py)
    array: np.ndarray | None = None  # a constant's contents
    order: tuple[int, ...] | None = None  # a temporary's axes, outermost first
    area: str = "workspace"  # or "scratch" (one for each thread), or "partial" (for each chunk)
    offset: int = 0  # in bytes, within its area
    tile_axis: int | None = None  # the axis of which it holds only the current tile

    @property
    def temporary(self) -> bool:
        return self.argument is None and self.array is None

    @property
    def nbytes(self) -> int:
        lengths = [size * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return max(lengths, default=1) * self.dtype.itemsize

    def lay_out(self, order: Sequence[int], dense: bool = False) -> None:
        self.order = tuple(order)
        strides, stride = [0] * len(order), 1
        for axis in reversed(order):
            strides[axis] = stride
            stride *= self.shape[axis] if dense else _roomy(self.shape[axis])
            if not dense and collides(stride, self.dtype):
                stride += CACHE_LINE // self.dtype.itemsize
        self.strides = tuple(strides)

    def whole(self) -> View:
        steps = tuple([(axis, 1) if size > 1 else None for axis, size in enumerate(self.shape)])
        return View(self, self.shape, (0,) * len(self.shape), steps)


class View(NamedTuple):
    buffer: Buffer
    shape: Shape
    origin: tuple[int, ...]  # the buffer's index at the view's first element
    steps: tuple[Step, ...]  # None for an axis that is broadcast or has length one
    counters: tuple[tuple[Any, Step], ...] = ()  # how it moves with the steps of enclosing scans

    def distance(self, step: Step) -> int:
        return step[1] * self.buffer.strides[step[0]] if step else 0

    @property
    def strides(self) -> Shape:
        return tuple(map(self.distance, self.steps))

    @property
    def offset(self) -> int:
        return sum([i * stride for i, stride in zip(self.origin, self.buffer.strides, strict=True)])

    def arranged(self, shape: Shape, axes: Sequence[int | None]) -> View:
        """A view of `shape` whose axes are the given ones of this view; None repeats."""
        steps = tuple([None if axis is None else self.steps[axis] for axis in axes])
        return View(self.buffer, shape, self.origin, steps, self.counters)

    def transposed(self, order: Sequence[int]) -> View:
        return self.arranged(tuple(self.shape[axis] for axis in order), order)

    def broadcast(self, shape: Shape) -> View:
        if shape == self.shape:
            return self
        own = range(len(self.shape))
        return self.arranged(shape, [*[None] * (len(shape) - len(own)), *own])

    def sliced(self, key: Key) -> View:
        origin, shape, steps = list(self.origin), [], []
        for entry, step in zip(key, self.steps, strict=True):
            if step:
                origin[step[0]] += step[1] * (entry if isinstance(entry, int) else entry.start)
            if isinstance(entry, range):
                shape.append(len(entry))
                steps.append((step[0], step[1] * entry.step) if step and len(entry) > 1 else None)
        return View(self.buffer, tuple(shape), tuple(origin), tuple(steps), self.counters)

    def padded(self, shape: Shape, key: Sequence[range]) -> View:
        """The view of `shape` of which this is the slice `key`. The rest must not be read."""
        origin = list(self.origin)
        for entry, step in zip(key, self.steps, strict=True):
            if step:
                origin[step[0]] -= step[1] * entry.start
        return View(self.buffer, shape, tuple(origin), self.steps, self.counters)

    def split(self, shape: Shape) -> View | None:
        """The reshape to `shape`, if that only splits axes and adds or drops unit ones."""
        own = [(size, step) for size, step in zip(self.shape, self.steps, strict=True) if size > 1]
        steps: list[Step] = []
        remaining, step = 1, None
        for size in shape:
            if remaining == 1 and size > 1:
                remaining, step = own.pop(0)
            if remaining % size:
                return None
            remaining //= size
            steps.append((step[0], step[1] * remaining) if step and size > 1 else None)
        return View(self.buffer, shape, self.origin, tuple(steps), self.counters)

    def row(self, index: int) -> View:
        return self.sliced((index, *map(range, self.shape[1:])))

    def at(self, counter: Any) -> View:
        """The row that a scan's `counter` is at."""
        counters = (*self.counters, (counter, self.steps[0]))
        return View(self.buffer, self.shape[1:], self.origin, self.steps[1:], counters)

    def own_axis(self, axis: int) -> int | None:
        """The buffer's axis that this view's `axis`, and no other, runs along from end to end."""
        step = self.steps[axis]
        if not step or step[1] != 1 or self.shape[axis] != self.buffer.shape[step[0]]:
            return None
        return None if self.origin[step[0]] else step[0]
