"""A nest's loops, and a rough model of the cycles that each way of running them takes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from autograd_core.compiler.cpu.operations import cycles_of
from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.ir.buffers import collides
from autograd_core.compiler.ir.plans import Loop
from autograd_core.compiler.ir.tasks import Load, Nest

_CONTIGUOUS = 0.25  # cycles to load or store a vector, or to count a loop
_HORIZONTAL = 4  # cycles to add up the lanes of a vector


class Tile(NamedTuple):
    """A nest's `loop` runs over a tile of about `rows` rows, and never fewer than `least`."""

    loop: int
    rows: int
    least: int


def loops_of(nest: Nest, tile: Tile | None = None) -> list[Loop]:
    """The nest's loops, outermost first, merged where memory is contiguous across them."""
    if not nest.shape:
        return []
    strides = [view.strides for view in nest.reads + nest.writes]
    loops = []
    for axis, extent in enumerate(nest.shape):
        along = tuple([each[axis] for each in strides])
        if tile and axis == tile.loop:
            loops.append(Loop((axis,), tile.rows, tile.least, along, axis in nest.reduced, 1))
        elif extent > 1:
            loops.append(Loop((axis,), extent, extent, along, axis in nest.reduced))
    loops.sort(key=lambda loop: (loop.reduced, -sum(map(abs, loop.strides))))
    merged = loops[:1]
    for inner in loops[1:]:
        outer, size = merged[-1], inner.extent
        contiguous = outer.strides == tuple([stride * size for stride in inner.strides])
        limited = any(x.is_limited(a) for x in nest.loads.values() for a in outer.axes + inner.axes)
        if contiguous and outer.reduced == inner.reduced and not (inner.per_row or limited):
            sizes = outer.extent * size, outer.least * size
            axes = outer.axes + inner.axes
            merged[-1] = Loop(axes, *sizes, inner.strides, inner.reduced, outer.per_row * size)
        else:
            merged.append(inner)
    return merged


class Costs:
    def __init__(self, nest: Nest, loops: Sequence[Loop], target: Target) -> None:
        self.nest, self.loops, self.target = nest, loops, target
        self.accesses = nest.accesses
        self.arithmetic = sum([cycles_of(node) for node in nest.nodes if node not in nest.loads])
        sizes = [node.dtype.itemsize for node in nest.nodes if node.dtype.kind == "f"]
        self.width = target.vector_bytes // max(sizes, default=2)
        self.iterations = math.prod([loop.extent for loop in loops])

    def lanes(self, loop: Loop) -> int:
        return min(self.width, 1 << (loop.least.bit_length() - 1))

    def reuse(self, load: int) -> int:
        """How often each element is read, if the load is plain enough to be from a copy."""
        access = self.accesses[load]
        if access.lookup or (isinstance(access, Load) and access.window):
            return 1
        return math.prod([loop.extent for loop in self.loops if not loop.strides[load]])

    def looks_up_along(self, access: int, loop: Loop) -> bool:
        lookup = self.accesses[access].lookup
        if lookup is None:
            return False
        index = self.nest.loads.get(lookup.node)
        return index is None or bool(index.lookup or loop.strides[self.accesses.index(index)])

    def worth_packing(self, load: int, loop: Loop) -> bool:
        scattered = loop.strides[load] not in (0, 1) and len(loop.axes) == 1
        return scattered and self.reuse(load) >= self.target.tuning.packed_reads

    def worth_spacing(self, load: int) -> bool:
        dtype, tuning = self.accesses[load].view.buffer.dtype, self.target.tuning
        long_sums = [x for x in self.loops if x.reduced and x.extent > tuning.spaced_rows]
        evicted = any(collides(loop.strides[load], dtype) for loop in long_sums)
        return evicted and self.reuse(load) >= tuning.spaced_reads

    def across(self, loop: Loop | None, packing: bool = False) -> float:
        """The cycles with vector lanes across `loop`."""
        if loop is None:
            return self.iterations * (self.arithmetic + len(self.accesses) / 2 + 1)
        lanes = self.lanes(loop)
        inner = math.prod([each.extent for each in self.loops if each.reduced])
        cycles = self.arithmetic + _CONTIGUOUS
        for k, access in enumerate(self.accesses):
            cost = _CONTIGUOUS if loop.strides[k] in (0, 1) else lanes
            if loop.strides[k] == 2 and isinstance(access, Load):
                cost = 4 * _CONTIGUOUS  # two loads and a shuffle
            if self.looks_up_along(k, loop):
                cost = 2 * lanes
            if isinstance(access, Load):
                if packing and self.worth_packing(k, loop):
                    cost = _CONTIGUOUS + lanes / self.reuse(k)
            elif access.lookup and (self.looks_up_along(k, loop) or not loop.strides[k]):
                return math.inf  # lanes could collide
            elif access.combine and loop.reduced:
                cost = _HORIZONTAL * min(lanes, loop.extent) / inner
            elif access.combine and not access.running:
                cost /= inner
            cycles += cost
        return cycles * self.iterations / loop.extent * math.ceil(loop.extent / lanes)

    def best_loop(self, packing: bool = False) -> Loop | None:
        candidates = [
            loop
            for loop in reversed(self.loops)
            if loop.least > 1 and not self.nest.is_sequential(loop.axes[0])
        ]
        return min([*candidates, None], key=lambda loop: self.across(loop, packing))

    def blocked(self, vector: Loop, copies: dict[Loop, int]) -> float:
        """The cycles of a product with these loops unrolled, so that loads are shared."""
        sums = math.prod(copies.values())
        loads = [
            math.prod([count for loop, count in copies.items() if loop.strides[k]])
            for k in range(len(self.nest.loads))
        ]
        if sums + min(loads) * (min(loads) < sums) + 1 > self.target.registers:
            return math.inf
        outer = inner = 1
        for loop in self.loops:
            blocks = math.ceil(loop.extent / (loop.lanes * copies.get(loop, 1)))
            outer, inner = (outer, inner * blocks) if loop.reduced else (outer * blocks, inner)
        # A cycle starts two multiply-adds and one or two loads, and a multiply-add takes four.
        # Among ties, fewer loads are better. Entering the inner loop takes about ten.
        step = max(sums / 2, sum(loads) / 1.5, 4) + sum(loads) / 16
        return outer * (inner * step + sums * (_HORIZONTAL if vector.reduced else 1) + 10)
