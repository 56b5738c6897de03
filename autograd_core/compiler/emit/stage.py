"""One stage as a function: stage(bases, places, scratch, chunk, start, stop).

`bases` holds the addresses of the workspace, arguments and results; `places` says, as a base
and an offset, where each of the stage's buffers is. The code does not mention the number of
rows or any address, so one compilation serves data of every length.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from autograd_core.compiler.cpu.code import INDEX, Code, Value
from autograd_core.compiler.cpu.operations import STATUS, is_long
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.emit.control import ControlFlow
from autograd_core.compiler.emit.library_call import emit_call
from autograd_core.compiler.emit.nest import TileRows, emit_nest
from autograd_core.compiler.emit.table import SLOT_BYTES, PhraseTable, runs_from_table
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.plans import Stage
from autograd_core.compiler.ir.tasks import Block, LibraryCall, NativeTask, Nest

NAME = "@stage"  # replaced when stages are put together in a module
PARAMETERS = "ptr %bases, ptr %places, ptr %scratch, i64 %chunk, i64 %start, i64 %stop"


class Source(NamedTuple):
    text: str
    shared: dict[str, str]
    places: list[Buffer]
    scratch_bytes: int


def _subroutine_parameters(pointers: Sequence[str]) -> str:
    return ", ".join(["ptr %bases, i64 %start, i64 %stop", *[f"ptr {each}" for each in pointers]])


class StageEmitter:
    def __init__(self, stage: Stage, tuning: Tuning) -> None:
        self.stage, self.tuning = stage, tuning
        self.row_cycles = stage.cycles / stage.rows
        self.shared: dict[str, str] = {}
        self.places: dict[Buffer, int] = {}
        self.repeats = Counter(stage.first_alike.values())
        self.subroutines: dict[Nest, str] = {}
        written_out = [nest for nest in self.repeats if not runs_from_table(nest, tuning)]
        self.inline = sum(sum(map(is_long, x.nodes)) for x in written_out) <= tuning.inlined_calls
        self.control = ControlFlow(tuning)
        self.parts: list[str] = []
        self.scratch_bytes = stage.scratch_bytes

    def _begin(self) -> Code:
        code = Code(self.shared)
        code.inline = self.inline
        code.lines.append(f"{STATUS} = load ptr, ptr %bases")
        return code

    def source(self) -> Source:
        code, stage = self._begin(), self.stage
        for clearing in stage.partials.values():
            self._task(code, clearing)
        start, stop = code.named("%start", INDEX), code.named("%stop", INDEX)

        def tile(first: Value) -> tuple[Value, list[Value]]:
            remaining = stop - first
            following = first + (remaining < stage.tile + stage.least).select(remaining, stage.tile)
            self._tasks(code, first, following)
            # The rows pass a multiple of a power of two when their higher bits change.
            with code.when((first ^ following) >= self.tuning.between_checks(self.row_cycles)):
                code.return_if_interrupted()
            return following < stop, [following]

        if stage.row_loops:
            code.repeat(tile, [start])
        else:
            self._tasks(code, start, stop)
        text = "\n".join([*self.parts, code.function(f"void {NAME}({PARAMETERS})")])
        return Source(text, self.shared, list(self.places), self.scratch_bytes)

    def _tasks(self, caller: Code, start: Value, stop: Value) -> None:
        """Emit the tasks for the rows from `start` to `stop`, in functions of bounded length."""
        waiting = self.stage.tasks[::-1]
        while waiting:
            code = self._begin()
            while waiting and len(code.lines) < self.tuning.function_lines:
                self._task(code, waiting.pop())
            name = self._define(code, PARAMETERS)
            shared = PARAMETERS.rsplit(",", 2)[0]
            caller.lines.append(f"call void {name}({shared}, {start}, {stop})")
            if waiting and self.row_cycles * self.stage.tile > self.tuning.interrupt_cycles:
                caller.return_if_interrupted()

    def _task(self, code: Code, task: NativeTask) -> None:
        if isinstance(task, LibraryCall):
            emit_call(code, task, partial(self._address, code, row_loop=None, bases={}))
            return
        if isinstance(task, Block):
            locate = partial(self._address, code, row_loop=None)
            self.control.emit(code, task, partial(self._task, code), lambda x: locate(x, bases={}))
            return
        axis = self.stage.row_loops.get(task)
        address = partial(self._address, code, row_loop=axis, bases={})
        if runs_from_table(task, self.tuning):
            slots = code.at("%scratch", self.stage.scratch_bytes)
            needed = self.stage.scratch_bytes + SLOT_BYTES * len(task.nodes)
            self.scratch_bytes = max(self.scratch_bytes, needed)
            table = PhraseTable(code, task, slots, f"{NAME}.{len(self.parts)}", self.tuning)
            self.parts.append(table.emit(address))
            return
        pointers = [address(view) for view in task.reads + task.writes]
        first = self.stage.first_alike.get(task, task)
        if self.repeats[first] <= 1:
            self._nest(code, task, pointers)
            return
        if first not in self.subroutines:
            own, names = self._begin(), [f"%p{k}" for k in range(len(pointers))]
            self._nest(own, task, names)
            self.subroutines[first] = self._define(own, _subroutine_parameters(names))
        name = self.subroutines[first]
        code.lines.append(f"call void {name}({_subroutine_parameters(pointers)})")
        if any(loop.check_every for loop in self.stage.loops[task]):
            code.return_if_interrupted()

    def _nest(self, code: Code, nest: Nest, pointers: Sequence[str]) -> None:
        start, stop = code.named("%start", INDEX), code.named("%stop", INDEX)
        rows = TileRows(start, stop - start) if nest in self.stage.row_loops else None
        emit_nest(code, nest, self.stage.loops[nest], pointers, rows)

    def _define(self, code: Code, parameters: str) -> str:
        name = f"{NAME}.{len(self.parts)}"
        self.parts.append(code.function(f"internal void {name}({parameters})"))
        return name

    def _address(
        self, code: Code, view: BufferView, row_loop: int | None, bases: dict[Buffer, str]
    ) -> str:
        """Where the view starts, in the current chunk, tile and step."""
        buffer = view.buffer
        if buffer not in bases:
            bases[buffer] = self._base(code, buffer)
        pointer = code.at(bases[buffer], view.offset, buffer.dtype)
        moves = [(self.control.counters[name], view.distance(step)) for name, step in view.counters]
        if buffer in self.stage.partials:
            moves.append((code.named("%chunk", INDEX), buffer.strides[0]))
        elif row_loop is not None and buffer.tile_axis is None:
            moves.append((code.named("%start", INDEX), view.strides[row_loop]))
        for count, stride in moves:
            if stride:
                pointer = code.at(pointer, count * stride, buffer.dtype)
        return pointer

    def _base(self, code: Code, buffer: Buffer) -> str:
        if buffer.on_tape:
            return self.control.on_tape(code, buffer)
        if buffer.in_scratch:
            return code.at("%scratch", buffer.offset)
        place = self.places.setdefault(buffer, len(self.places))
        base, offset = (code.load(code.at("%places", 8 * (2 * place + k))) for k in range(2))
        return code.at(code.load_pointer(code.at("%bases", base, INDEX)), offset)
