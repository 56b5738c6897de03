"""How a nest uses the vector unit: buffer layouts, the loop across lanes, and register blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autograd_core.compiler.cpu.operations import cycles_of
from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.ir.buffers import Buffer, collides
from autograd_core.compiler.ir.tasks import Load, Nest, Scan, Task, copying

# Adding up the lanes of a vector, in cycles.
_HORIZONTAL = 4
_BYTES_PER_CYCLE = 32
_LARGEST_SHARED_COPY = 1 << 20


class Tile(NamedTuple):
    """A nest's `loop` runs over a tile of about `rows` rows, and never fewer than `least`."""

    loop: int
    rows: int
    least: int


@dataclass(eq=False, slots=True)
class Loop:
    axes: tuple[int, ...]  # the nest's loops that were merged into it, innermost last
    extent: int
    least: int  # the shortest that it can be
    strides: tuple[int, ...]  # of each load, then each store
    reduced: bool
    per_row: int = 0  # if it covers a tile, its iterations for each row
    lanes: int = 1
    copies: int = 1  # of the body, unrolled

    @property
    def block(self) -> int:
        return self.lanes * self.copies

    @property
    def overlaps(self) -> bool:
        """Whether the last block must step back over elements that are already done."""
        return bool((self.per_row or self.extent) % self.block)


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
    """A rough model of the cycles that a nest takes, for choosing among ways to run it."""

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
        return scattered and self.reuse(load) >= 4

    def worth_spacing(self, load: int) -> bool:
        dtype = self.accesses[load].view.buffer.dtype
        long_sums = [loop for loop in self.loops if loop.reduced and loop.extent > 32]
        evicted = any(collides(loop.strides[load], dtype) for loop in long_sums)
        return evicted and self.reuse(load) >= 64

    def across(self, loop: Loop | None, packing: bool = False) -> float:
        """The cycles with vector lanes across `loop`."""
        if loop is None:
            return self.iterations * (self.arithmetic + len(self.accesses) / 2 + 1)
        lanes = self.lanes(loop)
        inner = math.prod([each.extent for each in self.loops if each.reduced])
        cycles = self.arithmetic + 0.25
        for k, access in enumerate(self.accesses):
            cost = 0.25 if loop.strides[k] in (0, 1) else lanes
            if self.looks_up_along(k, loop):
                cost = 2 * lanes
            if isinstance(access, Load):
                if packing and self.worth_packing(k, loop):
                    cost = 0.25 + lanes / self.reuse(k)
            elif access.lookup and (self.looks_up_along(k, loop) or not loop.strides[k]):
                return math.inf  # lanes could collide
            elif access.combine and loop.reduced:
                cost = _HORIZONTAL * min(lanes, loop.extent) / inner
            elif access.combine:
                cost /= inner
            cycles += cost
        return cycles * self.iterations / loop.extent * math.ceil(loop.extent / lanes)

    def best_loop(self, packing: bool = False) -> Loop | None:
        candidates = [loop for loop in reversed(self.loops) if loop.least > 1]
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
        step = max(sums / 2, sum(loads) / 1.5, 4) + sum(loads) / 16
        return outer * (inner * step + sums * (_HORIZONTAL if vector.reduced else 1) + 10)


def arrange(nest: Nest, tile: Tile | None, target: Target, repeated: bool) -> list[Loop]:
    """The nest's loops in the order to emit them, with their lanes and copies chosen."""
    loops = loops_of(nest, tile)
    if not loops:
        return loops
    costs = Costs(nest, loops, target)
    vector = costs.best_loop()
    if vector is None:
        return loops
    vector.lanes = costs.lanes(vector)
    others = [loop for loop in loops if loop is not vector]
    if nest.reduced and costs.arithmetic <= 1 and len(nest.stores) == 1 and nest.loads:
        unrolled = sorted((loop for loop in others if not loop.reduced), key=lambda x: -x.extent)
        _block_product(costs, vector, unrolled[:2], repeated)
        return sorted(
            [vector, *others], key=lambda loop: (loop.reduced, loop.reduced and loop is vector)
        )
    padding = -vector.extent % (2 * vector.lanes) - -vector.extent % vector.lanes
    if vector.least >= 2 * vector.lanes and padding <= vector.extent / 8 and len(nest.nodes) < 64:
        vector.lanes *= 2  # two independent chains of instructions hide each other's latency
    return sorted([*others, vector], key=lambda loop: loop.reduced)


def _block_product(costs: Costs, vector: Loop, others: Sequence[Loop], repeated: bool) -> None:
    loops = [vector, *others]
    counts = [
        [n for n in (1, 2, 3, 4, 5, 6, 7, 8, 12) if n * loop.lanes <= loop.least] for loop in loops
    ]
    most = costs.target.registers - 4
    choices = [
        dict(zip(loops, choice, strict=True))
        for choice in itertools.product(*counts)
        if math.prod(choice) <= most
    ]
    # Longer code takes longer to compile, which a nest that runs just once may not repay.
    per_copy = 1 if repeated else 30
    best = min(choices, key=lambda c: costs.blocked(vector, c) + per_copy * math.prod(c.values()))
    for loop, count in best.items():
        loop.copies = count


def _lay_out(buffer: Buffer, target: Target) -> None:
    """Put innermost the last axis that fills several vectors, or else the longest."""
    shape = buffer.shape
    enough = 4 * target.vector_bytes // max(buffer.dtype.itemsize, 4)
    axes = range(len(shape))
    innermost = max(axes, key=lambda axis: (min(shape[axis], enough), axis), default=None)
    buffer.lay_out(sorted(axes, key=lambda axis: axis == innermost))


def prepare(tasks: Sequence[Task], target: Target) -> list[Task]:
    """Lay out the temporaries, estimate each nest's cycles, and add the packing that pays."""
    for task in tasks:
        if not isinstance(task, Nest | Scan):
            for view in task.reads + task.writes:
                if view.buffer.temporary:
                    view.buffer.lay_out(range(len(view.buffer.shape)), dense=True)
    prepared: list[Task] = []
    packed: dict[object, Buffer] = {}
    for task in tasks:
        if isinstance(task, Scan):
            task.body = prepare(task.body, target)
        elif isinstance(task, Nest):
            prepared += _packing(task, target, packed)
        prepared.append(task)
    return prepared


def _packing(nest: Nest, target: Target, packed: dict[object, Buffer]) -> list[Nest]:
    """Copies that make the nest's much-reused operands contiguous across lanes."""
    for view in nest.reads + nest.writes:
        if view.buffer.order is None and view.buffer.temporary:
            _lay_out(view.buffer, target)
    if not nest.shape:
        nest.cycles = len(nest.nodes)
        return []
    costs = Costs(nest, loops_of(nest), target)
    vector = costs.best_loop(packing=True)
    sizes = {
        view.buffer: min(view.buffer.nbytes, 8 * nest.size) for view in nest.reads + nest.writes
    }
    nest.cycles = costs.across(vector, packing=True) + sum(sizes.values()) / _BYTES_PER_CYCLE
    copies = []
    for k, (node, load) in enumerate(list(nest.loads.items())):
        if vector and (costs.worth_packing(k, vector) or costs.worth_spacing(k)):
            axes = [axis for axis, step in enumerate(load.view.steps) if step]
            axes.sort(key=lambda axis: -abs(load.view.strides[axis]))
            axes.sort(key=lambda axis: axis in vector.axes)
            source = load.view.transposed(axes)
            # A large copy is made anew for each nest, so that it need only exist for one tile.
            if source not in packed or packed[source].nbytes > _LARGEST_SHARED_COPY:
                buffer = packed[source] = Buffer(source.shape, node.dtype)
                buffer.lay_out(range(len(axes)))
                copies.append(copying(source, buffer.whole()))
                copies[-1].cycles = copies[-1].size
            places = [axes.index(a) if a in axes else None for a in range(len(nest.shape))]
            nest.loads[node] = Load(packed[source].whole().arranged(nest.shape, places))
    return copies
