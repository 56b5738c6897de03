"""One loop nest as vector code.

A loop whose length is no multiple of its block steps back for the last one, so that no store
is ever masked. Sums leave out the elements that it then meets a second time.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from autograd_core.compiler.cpu import operations
from autograd_core.compiler.cpu.code import INDEX, Code, Value
from autograd_core.compiler.ir.plans import Loop
from autograd_core.compiler.ir.tasks import Load, Nest, Store, neutral
from autograd_core.graph.node import Node
from autograd_core.ops.arithmetic import multiply

COMBINE = {"sum": operations.add, "max": operations.maximum, "min": operations.minimum}

# One of the unrolled copies of the body: its distance from the block's start along each loop.
Copy = tuple[int, ...]


class TileRows(NamedTuple):
    first: Value
    length: Value


class Place(NamedTuple):
    """What is known inside the loops that have been entered."""

    pointers: Sequence[str]  # of each load, then each store
    values: dict[Copy, dict[Node, Value]]
    starts: tuple[Value, ...]  # of each loop's current block
    stepped_back: dict[int, Value]  # by how much, for the loops that may have


def emit_nest(
    code: Code, nest: Nest, loops: Sequence[Loop], pointers: Sequence[str], rows: TileRows | None
) -> None:
    """`pointers` address the first element of each load, then of each store."""
    emitter = _NestEmitter(code, nest, loops, rows)
    emitter.descend(Place(pointers, {copy: {} for copy in emitter.copies}, (), {}), [])


class _NestEmitter:
    def __init__(
        self, code: Code, nest: Nest, loops: Sequence[Loop], rows: TileRows | None
    ) -> None:
        self.code, self.nest, self.loops, self.rows = code, nest, loops, rows
        self.accesses = nest.accesses
        self.load_number = {node: k for k, node in enumerate(nest.loads)}
        self.lanes = max([loop.lanes for loop in loops], default=1)
        self.vector = next((depth for depth, loop in enumerate(loops) if loop.lanes > 1), -1)
        self.outer = sum([not loop.reduced for loop in loops])
        self.copies = list(itertools.product(*[range(0, x.block, x.lanes) for x in loops]))
        self.stores = list(enumerate(nest.stores, len(nest.loads)))
        self.sums = [
            (k, store, copy) for k, store in self.stores if store.combine for copy in self.copies
        ]
        # The loops, as bits, that each node changes with. It is computed in the innermost.
        self.varies: dict[Node, int] = {}
        self.by_depth: list[list[Node]] = [[] for _ in range(len(loops) + 1)]
        for node in nest.nodes:
            bits = self.varies[node] = self._variation(node) if loops else 0
            self.by_depth[bits.bit_length()].append(node)

    def _variation(self, node: Node) -> int:
        load = self.nest.loads.get(node)
        if load is None:
            return functools.reduce(operator.or_, [self.varies[x] for x in node.inputs], 0)
        bits = self.varies[load.lookup.node] if load.lookup else 0
        for depth, loop in enumerate(self.loops):
            if loop.strides[self.load_number[node]] or load.is_limited(loop.axes[0]):
                bits |= 1 << depth
        return bits

    def descend(self, place: Place, sums: Sequence[Value]) -> Sequence[Value]:
        """Emit everything inside the loops entered so far, and return the running sums."""
        depth = len(place.starts)
        if depth == len(self.loops):
            sums = self._body(place, sums)
        else:
            if depth == self.outer:
                sums = [self._neutral(store) for _, store, _ in self.sums]
            for copy in self.copies:
                self._compute(place, copy)
            sums = self._loop(place, sums)
        if depth != self.outer:
            return sums
        self._store_sums(place, sums)
        return []

    def _neutral(self, store: Store) -> Value:
        dtype = store.value.dtype
        return self.code.constant(neutral(store.combine, dtype), dtype, self.lanes)

    def _enter(self, place: Place, start: Value, back: Value | None) -> Place:
        """The place in the next loop's block at `start`."""
        depth = len(place.starts)
        strides = self.loops[depth].strides
        offsets = {n: start * n if n != 1 else start for n in dict.fromkeys(strides) if n}
        pointers = [
            self.code.at(pointer, offsets[stride], access.view.buffer.dtype) if stride else pointer
            for pointer, stride, access in zip(place.pointers, strides, self.accesses, strict=True)
        ]
        values = {copy: dict(known) for copy, known in place.values.items()}
        backs = place.stepped_back if back is None else {**place.stepped_back, depth: back}
        return Place(pointers, values, (*place.starts, start), backs)

    def _loop(self, place: Place, sums: Sequence[Value]) -> Sequence[Value]:
        code, loop = self.code, self.loops[len(place.starts)]

        def plain(index: Value, *sums: Value) -> Sequence[Value]:
            return self.descend(self._enter(place, index, None), sums)

        if self.rows is not None and loop.per_row:
            extent = self.rows.length * loop.per_row
        elif loop.extent == loop.block:
            return plain(code.constant(0), *sums)
        else:
            extent = code.constant(loop.extent)
        if not loop.overlaps:
            return code.count_up(extent, loop.block, plain, sums, loop.check_every)
        last = extent - loop.block
        if loop.peeled:
            tail = extent // loop.block * loop.block
            sums = code.count_up(tail, loop.block, plain, sums, loop.check_every)
            return self.descend(self._enter(place, last, tail - last), sums)

        def clamped(index: Value, *sums: Value) -> Sequence[Value]:
            start = index.intrinsic("smin", last)
            return self.descend(self._enter(place, start, index - start), sums)

        return code.count_up(extent, loop.block, clamped, sums, loop.check_every)

    def _compute(self, place: Place, copy: Copy) -> None:
        known, unrolled = place.values[copy], any(copy)
        for node in self.by_depth[len(place.starts)]:
            if unrolled:
                bits = self.varies[node]
                same = tuple([step if bits >> d & 1 else 0 for d, step in enumerate(copy)])
                if same != copy:
                    known[node] = place.values[same][node]
                    continue
            if node in self.load_number:
                known[node] = self._load(self.load_number[node], place, copy, self.lanes)
            elif node.inputs:
                known[node] = operations.emit_operation(node, [known[x] for x in node.inputs])
            else:
                known[node] = self.code.constant(node.value, node.dtype, self.lanes)

    def _body(self, place: Place, sums: Sequence[Value]) -> Sequence[Value]:
        running = list(sums)
        for number, copy in enumerate(self.copies):
            self._compute(place, copy)
            known = place.values[copy]
            for k, store in self.stores:
                if not store.combine:
                    self._store(k, known[store.value], place, copy)
            if running:
                new = self._unseen(place, copy, self.lanes, reduced=True)
                for position in range(number, len(running), len(self.copies)):
                    total, store = running[position], self.sums[position][1]
                    added = self._add_term(total, store, known)
                    running[position] = added if new is None else new.select(added, total)
                    if store.running:
                        self._store(self.sums[position][0], added, place, copy)
        return running or [place.values[copy][store.value] for _, store, copy in self.sums]

    def _add_term(self, total: Value, store: Store, known: dict[Node, Value]) -> Value:
        term = store.value
        is_product = term.primitive is multiply and term not in self.load_number
        if is_product and store.combine == "sum" and term.dtype.kind == "f":
            return known[term.inputs[0]].multiply_add(known[term.inputs[1]], total)
        return COMBINE[store.combine](total, known[term])

    def _unseen(self, place: Place, copy: Copy, lanes: int, reduced: bool) -> Value | None:
        """Which lanes of a copy are met for the first time; None if all are."""
        tests = [
            self.code.counting(lanes, INDEX, copy[depth]) >= back.splat(lanes)
            if depth == self.vector
            else (back <= copy[depth]).splat(lanes)
            for depth, back in place.stepped_back.items()
            if self.loops[depth].reduced == reduced
        ]
        return functools.reduce(operator.and_, tests) if tests else None

    def _store_sums(self, place: Place, sums: Sequence[Value]) -> None:
        totals: dict[tuple[int, Copy], list[Value]] = {}
        for (k, _, copy), value in zip(self.sums, sums, strict=True):
            target = copy[: self.outer] + (0,) * (len(copy) - self.outer)
            totals.setdefault((k, target), []).append(value)
        for (k, copy), parts in totals.items():
            store = self.nest.stores[k - len(self.nest.loads)]
            if store.running and self.outer < len(self.loops):
                continue
            combine = COMBINE[store.combine]
            total = functools.reduce(combine, parts)
            while total.lanes > 1 and self.vector >= self.outer:
                total = combine(*total.halves())
            if store.accumulate:
                before = self._load(k, place, copy, total.lanes)
                new = self._unseen(place, copy, total.lanes, reduced=False)
                total = combine(before, total)
                total = total if new is None else new.select(total, before)
            self._store(k, total, place, copy)

    def _addresses(
        self, k: int, place: Place, copy: Copy, lanes: int
    ) -> tuple[int | None, Callable[[int], str]]:
        """An access's stride from lane to lane (None if irregular), and each lane's address."""
        view, lookup = self.accesses[k].view, self.accesses[k].lookup
        code, dtype = self.code, view.buffer.dtype
        start = sum([step * loop.strides[k] for step, loop in zip(copy, self.loops, strict=True)])
        stride = self.loops[self.vector].strides[k] if lanes > 1 else 0

        def address(lane: int) -> str:
            pointer = code.at(place.pointers[k], start + lane * stride, dtype)
            if lookup is None:
                return pointer
            # A bad index has been reported already; whatever it is, it must stay in bounds.
            index = place.values[copy][lookup.node].lane(lane).intrinsic("umin", lookup.bound - 1)
            return code.at(pointer, index * view.distance(lookup.step), dtype)

        irregular = lookup and lanes > 1 and self.varies[lookup.node] >> self.vector & 1
        return None if irregular else stride, address

    def _inside(self, load: Load, window: Sequence[range], place: Place, copy: Copy) -> Value:
        """Which lanes lie in the load's window."""
        tests = []
        for depth, (loop, start) in enumerate(zip(self.loops, place.starts, strict=False)):
            if load.is_limited(axis := loop.axes[0]):
                if self.rows is not None and loop.per_row:
                    start += self.rows.first
                index = (start + (copy[depth] - window[axis].start)).splat(self.lanes)
                if depth == self.vector:
                    index += self.code.counting(self.lanes, INDEX)
                tests.append(index.bits() < len(window[axis]))
        return functools.reduce(operator.and_, tests)

    def _load(self, k: int, place: Place, copy: Copy, lanes: int) -> Value:
        code, access = self.code, self.accesses[k]
        dtype = access.view.buffer.dtype
        stride, address = self._addresses(k, place, copy, lanes)
        if isinstance(access, Load) and access.window:
            inside = self._inside(access, access.window, place, copy)
            if stride == 1 and dtype.kind != "b":
                return code.load_where(inside, address(0), dtype)
            pointers = [
                code.assign(f"select {inside.lane(lane)}, ptr {address(lane)}, ptr %bases")
                for lane in range(lanes)
            ]
            return inside.select(code.vector([code.load(each, dtype) for each in pointers]), 0)
        if stride == 0:
            return code.load(address(0), dtype).splat(lanes)
        if stride == 1:
            return code.load(address(0), dtype, lanes)
        if stride == 2:  # such as real parts; the two loads overlap, so as to read no further
            rest = code.at(first := address(0), lanes - 1, dtype)
            return code.load(first, dtype, lanes).alternate(code.load(rest, dtype, lanes))
        return code.vector([code.load(address(lane), dtype) for lane in range(lanes)])

    def _store(self, k: int, value: Value, place: Place, copy: Copy) -> None:
        operations.check_for_nan(value, self.accesses[k].view.buffer)
        stride, address = self._addresses(k, place, copy, value.lanes)
        if stride == 1:
            self.code.store(value, address(0))
        else:
            for lane in range(value.lanes):
                self.code.store(value.lane(lane), address(lane))
