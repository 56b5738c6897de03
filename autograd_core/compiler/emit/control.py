"""The loops and branches around nests."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from autograd_core.compiler.cpu.code import BOOL, INDEX, Code, Value
from autograd_core.compiler.cpu.operations import STATUS
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.buffers import Buffer, BufferView, Header, ScanCounter
from autograd_core.compiler.ir.tasks import Block, Branch, NativeTask, Scan, Steps, While

Emit = Callable[[NativeTask], None]
Locate = Callable[[BufferView], str]


@dataclass
class _Tape:
    """The part of the workspace that one `While` uses. Places are offsets in bytes."""

    offsets: dict[Buffer, int]  # within a record
    record_bytes: int
    start: Value
    end: Value  # of the records so far, where an inner loop's tape starts
    current: Value  # this step's record
    steps: Value  # once the first pass has counted them


def _word(code: Code, field: Header) -> str:
    return code.at(STATUS, int(field))


class ControlFlow:
    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.counters: dict[ScanCounter, Value] = {}
        self.tapes: list[_Tape] = []  # the innermost last

    def on_tape(self, code: Code, buffer: Buffer) -> str:
        """The address of a buffer in the current step's record."""
        tape = next(each for each in self.tapes if buffer in each.offsets)
        return code.at(STATUS, tape.current + tape.offsets[buffer])

    def emit(self, code: Code, block: Block, emit: Emit, locate: Locate) -> None:
        def contents() -> None:
            for task in block.tasks:
                emit(task)

        if isinstance(block, Branch):
            with code.when(code.load(locate(block.flag), BOOL).equals(block.when)):
                contents()
        elif isinstance(block, Scan):
            self._scan(code, block, contents)
        elif isinstance(block, Steps):
            self._steps(code, block, contents, locate)
        elif isinstance(block, While):
            self.tapes.append(self._new_tape(code, block))
            contents()
            self.tapes.pop()

    def _at_step(self, loop: Block, count: Value) -> None:
        self.counters[loop, "old"], self.counters[loop, "new"] = count & 1, ~count & 1

    def _scan(self, code: Code, scan: Scan, contents: Callable[[], None]) -> None:
        def step(count: Value) -> None:
            self.counters[scan, "step"] = scan.length - 1 - count if scan.reverse else count
            self._at_step(scan, count)
            contents()

        every = self.tuning.between_checks(scan.cycles / scan.length)
        code.count_up(code.constant(scan.length), 1, step, (), every if every < scan.length else 0)

    def _new_tape(self, code: Code, loop: While) -> _Tape:
        offsets, size = {}, 0
        for buffer in loop.record:
            offsets[buffer] = size
            size += buffer.nbytes + -buffer.nbytes % INDEX.itemsize
        start = self.tapes[-1].end if self.tapes else code.load(_word(code, Header.TAPE_START))
        return _Tape(offsets, size, start, start, start, code.constant(0))

    def _steps(
        self, code: Code, steps: Steps, contents: Callable[[], None], locate: Locate
    ) -> None:
        tape = self.tapes[-1]

        def goes_on(count: Value) -> Value:
            self._at_step(steps, count)
            index = tape.steps - 1 - count if steps.reverse else count
            tape.current = tape.start + index * tape.record_bytes
            if steps.flag is None:
                wanted = count < tape.steps
            else:
                wanted = code.load(locate(steps.flag), BOOL)
                tape.end = tape.current + tape.record_bytes
                if tape.record_bytes:
                    _reserve(code, tape.end)
            # Once the results are to be discarded, the carry may be one that never ends the loop.
            return wanted & code.load(_word(code, Header.STATUS)).equals(0)

        def step(count: Value) -> None:
            contents()
            self._spend(code, steps.cycles)

        count = code.count_while(goes_on, step)
        if steps.flag is not None:
            tape.steps = count

    def _spend(self, code: Code, cycles: float) -> None:
        """Check for an interrupt now and then. Nested loops share one count of their work."""
        place = _word(code, Header.CYCLES_LEFT)
        left = code.load(place) - max(math.ceil(cycles), 1)
        code.store(left, place)
        with code.when(left < 0):
            code.store(code.constant(self.tuning.interrupt_cycles), place)
            code.return_if_interrupted()


def _reserve(code: Code, end: Value) -> None:
    """If the tape is too short, ask for the call to be run again with a longer one."""
    with code.when(end > code.load(_word(code, Header.TAPE_END))):
        code.store(end, _word(code, Header.TAPE_NEEDED))
        code.store(code.constant(True, BOOL), STATUS)
