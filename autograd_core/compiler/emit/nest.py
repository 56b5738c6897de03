"""One loop nest as vector code.

No lane is ever masked off in memory. A loop whose length is no multiple of its block steps
back for the last one, and sums leave out the elements that it then meets a second time.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from autograd_core.compiler.emit import operations
from autograd_core.compiler.emit.ir import INDEX, Code, Value
from autograd_core.compiler.tasks import Nest, Store
from autograd_core.compiler.vectors import Loop
from autograd_core.graph.node import Node
from autograd_core.ops.arithmetic import multiply

COMBINE = {"sum": operations.add, "max": operations.maximum, "min": operations.minimum}

# One of the unrolled copies of the body: its distance from the block's start along each loop.
Copy = tuple[int, ...]
Values = dict[Copy, dict[Node, Value]]


def neutral(combine: str | None, dtype: np.dtype) -> float:
    """What a reduction starts from."""
    if combine == "sum":
        return 0
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max
    lowest, highest = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return lowest if combine == "max" else highest


def emit_nest(
    code: Code, nest: Nest, loops: Sequence[Loop], pointers: Sequence[str], rows: Value | None
) -> None:
    """`pointers` address the first element of each load, then of each store."""
    emitter = _NestEmitter(code, nest, loops, rows)
    emitter.descend(0, pointers, {copy: {} for copy in emitter.copies}, {}, [])


class _NestEmitter:
    def __init__(self, code: Code, nest: Nest, loops: Sequence[Loop], rows: Value | None) -> None:
        self.code, self.nest, self.loops, self.rows = code, nest, loops, rows
        self.accesses = [*nest.loads.values(), *nest.stores]
        self.load_number = {node: k for k, node in enumerate(nest.loads)}
        self.lanes = max([loop.lanes for loop in loops], default=1)
        self.vector = next((depth for depth, loop in enumerate(loops) if loop.lanes > 1), None)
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
        k = self.load_number[node]
        bits = sum([1 << depth for depth, loop in enumerate(self.loops) if loop.strides[k]])
        return bits | (self.varies[load.lookup.index] if load.lookup else 0)

    def descend(
        self,
        depth: int,
        pointers: Sequence[str],
        values: Values,
        stepped_back: dict[int, Value],
        sums: Sequence[Value],
    ) -> Sequence[Value]:
        """Emit everything inside the first `depth` loops, and return the running sums."""
        innermost = depth == len(self.loops)
        if depth == self.outer and not innermost:
            sums = [self._neutral(store, self.lanes) for _, store, _ in self.sums]
        if innermost:
            sums = self._body(pointers, values, stepped_back, sums)
        else:
            for copy in self.copies:
                self._compute(depth, copy, pointers, values)
            sums = self._loop(depth, pointers, values, stepped_back, sums)
        if depth != self.outer:
            return sums
        self._store_sums(pointers, values, stepped_back, sums)
        return []

    def _neutral(self, store: Store, lanes: int) -> Value:
        dtype = store.value.dtype
        return self.code.constant(neutral(store.combine, dtype), dtype, lanes)

    def _loop(
        self,
        depth: int,
        pointers: Sequence[str],
        values: Values,
        stepped_back: dict[int, Value],
        sums: Sequence[Value],
    ) -> Sequence[Value]:
        code, loop = self.code, self.loops[depth]

        def block(start: Value | int, back: Value | None, sums: Sequence[Value]) -> Sequence[Value]:
            offsets = {n: start * n if n != 1 else start for n in dict.fromkeys(loop.strides) if n}
            moved = [
                code.at(pointer, offsets[stride], access.view.buffer.dtype) if stride else pointer
                for pointer, stride, access in zip(
                    pointers, loop.strides, self.accesses, strict=True
                )
            ]
            inner = {copy: dict(known) for copy, known in values.items()}
            backs = stepped_back if back is None else {**stepped_back, depth: back}
            return self.descend(depth + 1, moved, inner, backs, sums)

        if self.rows is not None and loop.per_row:
            extent = self.rows * loop.per_row
        elif loop.extent == loop.block:
            return block(0, None, sums)
        else:
            extent = code.constant(loop.extent)
        if not loop.overlaps:
            return code.count_up(extent, loop.block, lambda i, *sums: block(i, None, sums), sums)
        last = extent - loop.block
        if loop.reduced and len(self.nest.nodes) <= 4:
            # A short body is repeated for the tail, to keep the test out of the loop.
            tail = extent // loop.block * loop.block
            sums = code.count_up(tail, loop.block, lambda i, *sums: block(i, None, sums), sums)
            return block(last, tail - last, sums)

        def clamped(index: Value, *sums: Value) -> Sequence[Value]:
            start = index.intrinsic("smin", last)
            return block(start, index - start, sums)

        return code.count_up(extent, loop.block, clamped, sums)

    def _compute(self, depth: int, copy: Copy, pointers: Sequence[str], values: Values) -> None:
        known, unrolled = values[copy], any(copy)
        for node in self.by_depth[depth]:
            if unrolled:
                bits = self.varies[node]
                same = tuple([step if bits >> d & 1 else 0 for d, step in enumerate(copy)])
                if same != copy:
                    known[node] = values[same][node]
                    continue
            if node in self.load_number:
                known[node] = self._load(self.load_number[node], pointers, copy, known)
            elif node.inputs:
                known[node] = operations.emit_operation(node, [known[x] for x in node.inputs])
            else:
                known[node] = self.code.constant(node.value, node.dtype, self.lanes)

    def _body(
        self,
        pointers: Sequence[str],
        values: Values,
        stepped_back: dict[int, Value],
        sums: Sequence[Value],
    ) -> Sequence[Value]:
        running = list(sums)
        for number, copy in enumerate(self.copies):
            self._compute(len(self.loops), copy, pointers, values)
            known = values[copy]
            for k, store in self.stores:
                if not store.combine:
                    self._store(k, known[store.value], pointers, copy, known)
            if running:
                new = self._unseen(stepped_back, copy, self.lanes, reduced=True)
                for position in range(number, len(running), len(self.copies)):
                    total, store = running[position], self.sums[position][1]
                    added = self._add_term(total, store, known)
                    running[position] = added if new is None else new.select(added, total)
        return running or [values[copy][store.value] for _, store, copy in self.sums]

    def _add_term(self, total: Value, store: Store, known: dict[Node, Value]) -> Value:
        term = store.value
        is_product = term.primitive is multiply and term not in self.load_number
        if is_product and store.combine == "sum" and term.dtype.kind == "f":
            return known[term.inputs[0]].multiply_add(known[term.inputs[1]], total)
        return COMBINE[store.combine or ""](total, known[term])

    def _unseen(
        self, stepped_back: dict[int, Value], copy: Copy, lanes: int, reduced: bool
    ) -> Value | None:
        """Which lanes of a copy are met for the first time; None if all are."""
        tests = []
        for depth, back in stepped_back.items():
            loop = self.loops[depth]
            if loop.reduced == reduced:
                if depth == self.vector:
                    tests.append(self.code.counting(lanes, INDEX, copy[depth]) >= back.splat(lanes))
                else:
                    tests.append((back <= copy[depth]).splat(lanes))
        return functools.reduce(operator.and_, tests) if tests else None

    def _store_sums(
        self,
        pointers: Sequence[str],
        values: Values,
        stepped_back: dict[int, Value],
        sums: Sequence[Value],
    ) -> None:
        totals: dict[tuple[int, Copy], list[Value]] = {}
        for (k, _, copy), value in zip(self.sums, sums, strict=True):
            place = copy[: self.outer] + (0,) * (len(copy) - self.outer)
            totals.setdefault((k, place), []).append(value)
        for (k, copy), parts in totals.items():
            store = self.accesses[k]
            combine = COMBINE[store.combine]
            total = functools.reduce(combine, parts)
            while total.lanes > 1 and self.vector >= self.outer:
                total = combine(*total.halves())
            if store.accumulate:
                before = self._load(k, pointers, copy, values[copy], total.lanes)
                new = self._unseen(stepped_back, copy, total.lanes, reduced=False)
                total = combine(before, total)
                total = total if new is None else new.select(total, before)
            self._store(k, total, pointers, copy, values[copy])

    def _addresses(
        self, k: int, pointers: Sequence[str], copy: Copy, known: dict[Node, Value], lanes: int
    ) -> tuple[int | None, Callable[[int], str]]:
        """An access's stride from lane to lane (None if irregular), and each lane's address."""
        view, lookup = self.accesses[k].view, self.accesses[k].lookup
        code, dtype = self.code, view.buffer.dtype
        start = sum([step * loop.strides[k] for step, loop in zip(copy, self.loops, strict=True)])
        stride = self.loops[self.vector].strides[k] if lanes > 1 else 0

        def address(lane: int) -> str:
            pointer = code.at(pointers[k], start + lane * stride, dtype)
            if lookup is None:
                return pointer
            # A bad index has been reported already; whatever it is, it must stay in bounds.
            index = known[lookup.index].lane(lane).intrinsic("umin", lookup.bound - 1)
            return code.at(pointer, index * view.distance(lookup.step), dtype)

        irregular = lookup and lanes > 1 and self.varies[lookup.index] >> self.vector & 1
        return None if irregular else stride, address

    def _load(
        self, k: int, pointers: Sequence[str], copy: Copy, known: dict[Node, Value], lanes: int = 0
    ) -> Value:
        lanes, dtype = lanes or self.lanes, self.accesses[k].view.buffer.dtype
        stride, address = self._addresses(k, pointers, copy, known, lanes)
        if stride == 0:
            return self.code.load(address(0), dtype).splat(lanes)
        if stride == 1:
            return self.code.load(address(0), dtype, lanes)
        return self.code.vector([self.code.load(address(lane), dtype) for lane in range(lanes)])

    def _store(
        self, k: int, value: Value, pointers: Sequence[str], copy: Copy, known: dict[Node, Value]
    ) -> None:
        stride, address = self._addresses(k, pointers, copy, known, value.lanes)
        if stride == 1:
            self.code.store(value, address(0))
        else:
            for lane in range(value.lanes):
                self.code.store(value.lane(lane), address(lane))
