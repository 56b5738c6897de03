"""A very long run of scalar operations, as a table and a small loop that follows it.

LLVM would take longer to compile such code than it is ever likely to run. But it comes from a
Python loop, so it repeats itself. It is cut into phrases, each distinct phrase is compiled once,
and the table lists the phrases with the slots of their operands.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from autograd_core.compiler.cpu.code import INDEX, Code, Value
from autograd_core.compiler.cpu.operations import check_for_nan, emit_operation
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.tasks import Nest
from autograd_core.graph.node import Node

SLOT_BYTES = 8
_ENTRY = np.dtype(np.int32)


def runs_from_table(nest: Nest, tuning: Tuning) -> bool:
    return not nest.shape and len(nest.nodes) > tuning.table_nodes


def _phrases(steps: Sequence[Node], lengths: range) -> Iterator[Sequence[Node]]:
    """Cut where a phrase's opening comes round again, which keeps in step with a loop."""
    kinds = [node.primitive for node in steps]
    start = 0
    while start < len(steps):
        opening = kinds[start : start + lengths.start]
        ends = range(start + lengths.start, start + lengths.stop)
        repeats = (end for end in ends if kinds[end : end + lengths.start] == opening)
        end = next(repeats, ends.stop)
        yield steps[start:end]
        start = end


class PhraseTable:
    def __init__(self, code: Code, nest: Nest, slots: str, name: str, tuning: Tuning) -> None:
        self.code, self.nest, self.slots, self.name, self.tuning = code, nest, slots, name, tuning
        self.steps = [node for node in nest.nodes if node.inputs and node not in nest.loads]
        self.literals = [node for node in nest.nodes if not node.inputs and node not in nest.loads]
        ordered = [*self.steps, *self.literals, *nest.loads]
        self.slot = dict(zip(ordered, range(0, SLOT_BYTES * len(ordered), SLOT_BYTES), strict=True))
        self.cases: dict[Hashable, int] = {}
        self.examples: list[Sequence[Node]] = []
        self.vocabulary = 0
        self.definitions: list[str] = []

    def table(self, contents: bytes) -> str:
        name = f"{self.name}.{len(self.definitions)}"
        escaped = ("\\" + contents.hex("\\")) if contents else ""
        self.definitions.append(f'{name} = private constant [{len(contents)} x i8] c"{escaped}"')
        return name

    def encode(self, phrase: Sequence[Node], entries: list[int]) -> None:
        """Append the phrase's case, and the slot of each operand that comes from before it."""
        slot, first = self.slot, self.slot[phrase[0]]
        end = first + SLOT_BYTES * len(phrase)
        key: list[Hashable] = []
        outside = []
        for node in phrase:
            key += node.primitive, node.dtype, *node.params.values()
            for operand in node.inputs:
                place = slot[operand]
                if first <= place < end:
                    key.append(place - first)
                else:
                    key.append(operand.dtype.char)
                    outside.append(place)
        case = self.cases.get(tuple(key))
        if case is None and len(phrase) > 1 and self.vocabulary > self.tuning.vocabulary_nodes:
            for node in phrase:  # spelt out, one operation at a time
                self.encode([node], entries)
            return
        if case is None:
            case = self.cases[tuple(key)] = len(self.examples)
            self.examples.append(phrase)
            self.vocabulary += len(phrase)
        entries += case, *outside

    def slot_at(self, table: str, position: Value) -> str:
        code = self.code
        return code.at(self.slots, code.load(code.at(table, position, _ENTRY), _ENTRY))

    def emit_steps(self) -> None:
        code = self.code
        entries: list[int] = []
        for phrase in _phrases(self.steps, self.tuning.phrase_nodes):
            self.encode(phrase, entries)
        table = self.table(np.array(entries, _ENTRY).tobytes())

        def follow(position: Value, done: Value) -> tuple[Value, list[Value]]:
            after, *labels = [code.label() for _ in range(len(self.examples) + 1)]
            cases = " ".join(f"i32 {k}, label %{label}" for k, label in enumerate(labels))
            case = code.load(code.at(table, position, _ENTRY), _ENTRY)
            code.lines.append(f"switch {case}, label %{labels[0]} [{cases}]")
            endings = []
            for label, phrase in zip(labels, self.examples, strict=True):
                code.enter(label)
                used = self.emit_phrase(phrase, table, position, code.at(self.slots, done))
                endings.append((used, SLOT_BYTES * len(phrase), code.block))
                code.jump(after)
            code.enter(after)
            phis = [", ".join(f"[{end[k]}, %{end[2]}]" for end in endings) for k in range(2)]
            used_entries, filled = [code.value(f"phi i64 {phi}", INDEX) for phi in phis]
            position += used_entries
            return position < len(entries), [position, done + filled]

        code.repeat(follow, [code.constant(0)] * 2)

    def emit_phrase(self, phrase: Sequence[Node], table: str, position: Value, results: str) -> int:
        """Returns how many entries of the table the phrase takes."""
        code, used = self.code, 1
        values: dict[Node, Value] = {}
        for k, node in enumerate(phrase):
            operands = []
            for operand in node.inputs:
                if operand in values:
                    operands.append(values[operand])
                else:
                    operands.append(code.load(self.slot_at(table, position + used), operand.dtype))
                    used += 1
            values[node] = emit_operation(node, operands)
            code.store(values[node], code.at(results, SLOT_BYTES * k))
        return used

    def transfer(
        self,
        pairs: Sequence[tuple[Node, BufferView]],
        address: Callable[[BufferView], str],
        inwards: bool,
    ) -> None:
        """Copy between slots and elements of buffers, in one loop for each buffer."""
        code = self.code
        by_buffer: dict[BufferView, list[int]] = {}
        for node, view in pairs:
            start = view._replace(origin=(0,) * len(view.origin))
            by_buffer.setdefault(start, []).extend((self.slot[node], view.offset))
        for start, numbers in by_buffer.items():
            table, base = self.table(np.array(numbers, INDEX).tobytes()), address(start)
            body = partial(self._copy, table, base, start.buffer, inwards)
            code.count_up(code.constant(len(numbers)), 2, body)

    def _copy(self, table: str, base: str, buffer: Buffer, inwards: bool, k: Value) -> None:
        code = self.code
        slot, offset = (code.load(code.at(table, k + n, INDEX)) for n in range(2))
        inside, outside = code.at(self.slots, slot), code.at(base, offset, buffer.dtype)
        value = code.load(outside if inwards else inside, buffer.dtype)
        check_for_nan(value, buffer)
        code.store(value, inside if inwards else outside)

    def emit(self, address: Callable[[BufferView], str]) -> str:
        """Run the nest with each node's value in a slot. Returns the definitions of its tables."""
        code, nest = self.code, self.nest
        numbers = b"".join([x.value.tobytes().ljust(SLOT_BYTES, b"\0") for x in self.literals])
        places = code.at(self.slots, SLOT_BYTES * len(self.steps)), self.table(numbers)
        operands = *[f"ptr {place}" for place in places], f"i64 {len(numbers)}", "i1 0"
        code.lines.append(code.call("llvm.memcpy.p0.p0.i64", "void", *operands))
        self.transfer([(x, load.view) for x, load in nest.loads.items()], address, inwards=True)
        if self.steps:
            self.emit_steps()
        self.transfer([(store.value, store.view) for store in nest.stores], address, inwards=False)
        return "\n".join(self.definitions)
