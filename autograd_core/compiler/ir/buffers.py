"""Buffers, and views that index them. A buffer's layout and place are chosen late."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import Shape
from autograd_core.graph.primitive import Key

# One step along an axis of a view moves this far along that axis of the buffer: (axis, distance).
AxisStep = tuple[int, int] | None
# A scan, with "step" for its index, or "old" or "new", which take turns at being 0 and 1.
ScanCounter = tuple[Hashable, str]

CACHE_LINE = 64


class Header(IntEnum):
    """Where the 64-bit words at the start of a workspace are, in bytes."""

    STATUS = 0  # its first byte asks for the call to be run again; its second, for it to stop
    CYCLES_LEFT = 8  # until loops of unknown length check for an interrupt
    TAPE_START = 16  # the tapes of nested loops form a stack, which fills the workspace's end
    TAPE_END = 24
    TAPE_NEEDED = 32  # the end that a loop asked for in vain, or else 0


def collides(stride: int, dtype: np.dtype) -> bool:
    """Whether rows this far apart fall on so few of the cache's sets that they evict each other."""
    return stride != 0 and stride * dtype.itemsize % (8 * CACHE_LINE) == 0


def _rounded_up(length: int) -> int:
    """A long axis rounded to four leading bits, so that nearby lengths get the same code."""
    return length if length < 512 else length + -length % (1 << (length.bit_length() - 4))


@dataclass(eq=False, slots=True)
class Buffer:
    """An array in memory: an argument or result, a constant, or else a temporary."""

    shape: Shape
    dtype: np.dtype
    strides: Shape = ()  # in elements
    argument: int | None = None  # its position among the arguments, followed by the results
    checks_nan: bool = False  # whether a NaN stored in it is reported (see simplify/masks.py)
    array: np.ndarray | None = None  # a constant's contents
    order: tuple[int, ...] | None = None  # a temporary's axes, outermost first
    in_scratch: bool = False  # whether each thread has its own, or else it is in the workspace
    on_tape: bool = False  # whether each step of a `While` has its own instead
    offset: int = 0  # in bytes, within the scratch, the workspace or a step's record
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
            stride *= self.shape[axis] if dense else _rounded_up(self.shape[axis])
            if not dense and collides(stride, self.dtype):
                stride += CACHE_LINE // self.dtype.itemsize
        self.strides = tuple(strides)

    def whole(self) -> BufferView:
        steps = tuple([(axis, 1) if size > 1 else None for axis, size in enumerate(self.shape)])
        return BufferView(self, self.shape, (0,) * len(self.shape), steps)


class BufferView(NamedTuple):
    buffer: Buffer
    shape: Shape
    origin: tuple[int, ...]  # the buffer's index at the view's first element
    steps: tuple[AxisStep, ...]  # None for an axis that is broadcast or has length one
    counters: tuple[tuple[ScanCounter, AxisStep], ...] = ()  # how it moves in enclosing scans

    def distance(self, step: AxisStep) -> int:
        return step[1] * self.buffer.strides[step[0]] if step else 0

    @property
    def strides(self) -> Shape:
        return tuple(map(self.distance, self.steps))

    @property
    def offset(self) -> int:
        return sum([i * stride for i, stride in zip(self.origin, self.buffer.strides, strict=True)])

    def arranged(self, shape: Shape, axes: Sequence[int | None]) -> BufferView:
        """A view of `shape` whose axes are the given ones of this view; None repeats."""
        steps = tuple([None if axis is None else self.steps[axis] for axis in axes])
        return BufferView(self.buffer, shape, self.origin, steps, self.counters)

    def transposed(self, order: Sequence[int]) -> BufferView:
        return self.arranged(tuple(self.shape[axis] for axis in order), order)

    def broadcast(self, shape: Shape) -> BufferView:
        if shape == self.shape:
            return self
        own = range(len(self.shape))
        return self.arranged(shape, [*[None] * (len(shape) - len(own)), *own])

    def sliced(self, key: Key) -> BufferView:
        origin, shape, steps = list(self.origin), [], []
        for entry, step in zip(key, self.steps, strict=True):
            if step:
                origin[step[0]] += step[1] * (entry if isinstance(entry, int) else entry.start)
            if isinstance(entry, range):
                shape.append(len(entry))
                steps.append((step[0], step[1] * entry.step) if step and len(entry) > 1 else None)
        return BufferView(self.buffer, tuple(shape), tuple(origin), tuple(steps), self.counters)

    def padded(self, shape: Shape, key: Sequence[range]) -> BufferView:
        """The view of `shape` of which this is the slice `key`. The rest must not be read."""
        origin = list(self.origin)
        for entry, step in zip(key, self.steps, strict=True):
            if step:
                origin[step[0]] -= step[1] * entry.start
        return BufferView(self.buffer, shape, tuple(origin), self.steps, self.counters)

    def split(self, shape: Shape) -> BufferView | None:
        """The reshape to `shape`, if that only splits axes and adds or drops unit ones."""
        own = [(size, step) for size, step in zip(self.shape, self.steps, strict=True) if size > 1]
        steps: list[AxisStep] = []
        remaining, step = 1, None
        for size in shape:
            if remaining == 1 and size > 1:
                remaining, step = own.pop(0)
            if remaining % size:
                return None
            remaining //= size
            steps.append((step[0], step[1] * remaining) if step and size > 1 else None)
        return BufferView(self.buffer, shape, self.origin, tuple(steps), self.counters)

    def row(self, index: int) -> BufferView:
        return self.sliced((index, *map(range, self.shape[1:])))

    def at(self, counter: ScanCounter) -> BufferView:
        """The row that a scan's `counter` is at."""
        counters = (*self.counters, (counter, self.steps[0]))
        return BufferView(self.buffer, self.shape[1:], self.origin, self.steps[1:], counters)

    def own_axis(self, axis: int) -> int | None:
        """The buffer's axis that this view's `axis`, and no other, runs along from end to end."""
        step = self.steps[axis]
        if not step or step[1] != 1 or self.shape[axis] != self.buffer.shape[step[0]]:
            return None
        return None if self.origin[step[0]] else step[0]
