"""One stage as a function: stage(bases, places, scratch, chunk, start, stop).

`bases` holds the addresses of the workspace, arguments and results; `places` says, as a base
and an offset, where each of the stage's buffers is. The code does not mention the number of
rows or any address, so one compilation serves data of every length.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from autograd_core.compiler.cpu.code import INDEX, Code, Value
from autograd_core.compiler.cpu.operations import STATUS, is_long
from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.emit.nest import Rows, emit_nest, neutral
from autograd_core.compiler.emit.table import SLOT_BYTES, emit_tape, fits_tape
from autograd_core.compiler.ir.buffers import Buffer, View
from autograd_core.compiler.ir.tasks import Nest, Scan, filling
from autograd_core.compiler.plan.stages import Stage
from autograd_core.compiler.plan.vectors import Tile, arrange

NAME = "@stage"  # replaced when stages are put together in a module
PARAMETERS = "ptr %bases, ptr %places, ptr %scratch, i64 %chunk, i64 %start, i64 %stop"

# With more uses of long functions than this, a stage calls them.
_MOST_INLINED = 12
# A longer stage is cut into several functions, to keep LLVM's time linear.
_LINES_PER_FUNCTION = 1500


class Source(NamedTuple):
    text: str
    shared: dict[str, str]
    places: list[Buffer]
    scratch_bytes: int


def _nests(tasks: Sequence[Nest | Scan]) -> Iterator[Nest]:
    for task in tasks:
        yield from _nests(task.body) if isinstance(task, Scan) else [task]


def _pattern(nest: Nest, row_loop: int | None) -> Hashable:
    """All that a nest's code depends on. Like layers and unrolled steps share one subroutine."""
    number = {node: k for k, node in enumerate(nest.nodes)}
    operations = [
        node.dtype
        if node in nest.loads
        else (
            node.primitive,
            node.dtype,
            repr(node.value),
            *node.params.values(),
            *map(number.get, node.inputs),
        )
        for node in nest.nodes
    ]
    accesses = [
        (
            x.view.strides,
            x.view.buffer.watched,
            x.lookup and (number[x.lookup.node], x.view.distance(x.lookup.step), x.lookup.bound),
        )
        for x in nest.accesses
    ]
    loads = [(number[node], load.window) for node, load in nest.loads.items()]
    stores = [(number[store.value], store.combine, store.accumulate) for store in nest.stores]
    return nest.shape, nest.reduced, row_loop, *operations, *accesses, *loads, *stores


def _subroutine_parameters(pointers: Sequence[str]) -> str:
    return ", ".join(["ptr %bases, i64 %start, i64 %stop", *[f"ptr {each}" for each in pointers]])


def emit_stage(stage: Stage, target: Target) -> Source:
    emitter = _StageEmitter(stage, target)
    return Source(emitter.text(), emitter.shared, list(emitter.places), emitter.scratch_bytes)


class _StageEmitter:
    def __init__(self, stage: Stage, target: Target) -> None:
        self.stage, self.target = stage, target
        self.shared: dict[str, str] = {}
        self.places: dict[Buffer, int] = {}
        nests = list(_nests(stage.tasks))
        self.patterns = {x: _pattern(x, stage.row_loops.get(x)) for x in nests if x.size > 8}
        self.outermost = set(stage.tasks)
        self.repeats = Counter(self.patterns.values())
        self.subroutines: dict[Hashable, str] = {}
        distinct = {self.patterns.get(nest, nest): nest for nest in nests if not fits_tape(nest)}
        long = sum(sum(map(is_long, nest.nodes)) for nest in distinct.values())
        self.inline = long <= _MOST_INLINED
        self.counters: dict[tuple[Scan, str], Value] = {}
        self.parts: list[str] = []
        self.scratch_bytes = stage.scratch_bytes

    def _begin(self) -> Code:
        code = Code(self.shared)
        code.inline = self.inline
        code.lines.append(f"{STATUS} = load ptr, ptr %bases")
        return code

    def text(self) -> str:
        code = self._begin()
        for sums, combine in self.stage.partials.items():
            self._task(code, filling(sums.whole().row(0), neutral(combine, sums.dtype)))
        start, stop = code.named("%start", INDEX), code.named("%stop", INDEX)

        def tile(first: Value) -> tuple[Value, list[Value]]:
            remaining = stop - first
            rows = (remaining < self.stage.tile + self.stage.least).select(
                remaining, self.stage.tile
            )
            following = first + rows
            self._tasks(code, first, following)
            return following < stop, [following]

        if self.stage.row_loops:
            code.repeat(tile, [start])
        else:
            self._tasks(code, start, stop)
        return "\n".join([*self.parts, code.function(f"void {NAME}({PARAMETERS})")])

    def _tasks(self, caller: Code, start: Value, stop: Value) -> None:
        """Emit the tasks for the rows from `start` to `stop`, in functions of bounded length."""
        waiting = self.stage.tasks[::-1]
        while waiting:
            code = self._begin()
            while waiting and len(code.lines) < _LINES_PER_FUNCTION:
                self._task(code, waiting.pop())
            name = self._define(code, PARAMETERS)
            shared = PARAMETERS.rsplit(",", 2)[0]
            caller.lines.append(f"call void {name}({shared}, {start}, {stop})")

    def _task(self, code: Code, task: Nest | Scan) -> None:
        if isinstance(task, Scan):

            def step(count: Value) -> None:
                self.counters[task, "step"] = task.length - 1 - count if task.reverse else count
                self.counters[task, "old"], self.counters[task, "new"] = count & 1, ~count & 1
                for inner in task.body:
                    self._task(code, inner)

            code.count_up(code.constant(task.length), 1, step)
            return
        axis = self.stage.row_loops.get(task)
        address = partial(self._address, code, row_loop=axis, bases={})
        if fits_tape(task):
            slots = code.at("%scratch", self.stage.scratch_bytes)
            needed = self.stage.scratch_bytes + SLOT_BYTES * len(task.nodes)
            self.scratch_bytes = max(self.scratch_bytes, needed)
            self.parts.append(emit_tape(code, task, address, slots, f"{NAME}.{len(self.parts)}"))
            return
        pointers = [address(view) for view in task.reads + task.writes]
        pattern = self.patterns.get(task)
        if pattern is None or self.repeats[pattern] == 1:
            self._nest(code, task, pointers)
        else:
            if pattern not in self.subroutines:
                own, names = self._begin(), [f"%p{k}" for k in range(len(pointers))]
                self._nest(own, task, names)
                self.subroutines[pattern] = self._define(own, _subroutine_parameters(names))
            code.lines.append(
                f"call void {self.subroutines[pattern]}({_subroutine_parameters(pointers)})"
            )

    def _nest(self, code: Code, nest: Nest, pointers: Sequence[str]) -> None:
        tile = rows = None
        if nest in self.stage.row_loops:
            tile = Tile(self.stage.row_loops[nest], self.stage.tile, self.stage.least)
            start = code.named("%start", INDEX)
            rows = Rows(start, code.named("%stop", INDEX) - start)
        loops = arrange(nest, tile, self.target, repeated=bool(tile) or nest not in self.outermost)
        emit_nest(code, nest, loops, pointers, rows)

    def _define(self, code: Code, parameters: str) -> str:
        name = f"{NAME}.{len(self.parts)}"
        self.parts.append(code.function(f"internal void {name}({parameters})"))
        return name

    def _address(
        self, code: Code, view: View, row_loop: int | None, bases: dict[Buffer, str]
    ) -> str:
        """Where the view starts, in the current chunk, tile and step."""
        buffer = view.buffer
        if buffer not in bases:
            bases[buffer] = self._base(code, buffer)
        pointer = code.at(bases[buffer], view.offset, buffer.dtype)
        moves = [(self.counters[name], view.distance(step)) for name, step in view.counters]
        if buffer in self.stage.partials:
            moves.append((code.named("%chunk", INDEX), buffer.strides[0]))
        elif row_loop is not None and buffer.tile_axis is None:
            moves.append((code.named("%start", INDEX), view.strides[row_loop]))
        for count, stride in moves:
            if stride:
                pointer = code.at(pointer, count * stride, buffer.dtype)
        return pointer

    def _base(self, code: Code, buffer: Buffer) -> str:
        if buffer.area == "scratch":
            return code.at("%scratch", buffer.offset)
        place = self.places.setdefault(buffer, len(self.places))
        base, offset = (code.load(code.at("%places", 8 * (2 * place + k))) for k in range(2))
        return code.at(code.load_pointer(code.at("%bases", base, INDEX)), offset)
