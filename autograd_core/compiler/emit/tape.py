"""A very long run of scalar operations, as a table and a small loop that interprets it.

LLVM would take longer to compile such code than it is ever likely to run. The loop has one
case for each kind of operation in the table, made from the same native forms as other code.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.compiler.emit.ir import INT32, Code, Value
from autograd_core.compiler.emit.operations import emit_operation, watch
from autograd_core.compiler.tasks import Nest
from autograd_core.graph.node import Node

SLOT_BYTES = 8
# An instruction is a case and up to three operands' slots, or else a literal in its second half.
_FIELDS = 4
_LITERAL = 0


def fits_tape(nest: Nest) -> bool:
    long = not nest.shape and len(nest.nodes) > 1000
    return long and max([len(node.inputs) for node in nest.nodes]) < _FIELDS


def _encode(steps: Sequence[Node], slot: dict[Node, int]) -> tuple[bytes, list[Node]]:
    """The instructions, and an example of each case after the literal's."""
    cases: dict[Any, int] = {}
    examples: list[Node] = []
    table: list[int] = []
    for node in steps:
        operands = node.inputs
        if not operands:
            table += _LITERAL, 0, *np.frombuffer(node.value.tobytes().ljust(8, b"\0"), np.int32)
            continue
        key = (node.primitive, operands[-1].dtype, *node.params.values())
        if key not in cases:
            examples.append(node)
            cases[key] = len(examples)
        table += (
            cases[key],
            slot[operands[0]],
            slot[operands[-1]],
            slot[operands[len(operands) // 2]],
        )
    return np.array(table, np.int32).tobytes(), examples


def emit_tape(code: Code, nest: Nest, pointers: Sequence[str], slots: str, name: str) -> str:
    """Run the nest with each node's value in a slot. Returns the definition of the table `name`."""
    steps = [node for node in nest.nodes if node not in nest.loads]
    slot = {node: SLOT_BYTES * k for k, node in enumerate([*steps, *nest.loads])}
    table, examples = _encode(steps, slot)
    for node, pointer in zip(nest.loads, pointers, strict=False):
        code.store(code.load(pointer, node.dtype), code.at(slots, slot[node]))

    def interpret(count: Value) -> None:
        instruction = code.at(name, count * _FIELDS, INT32)
        result = code.at(slots, count * SLOT_BYTES)

        def field(k: int) -> Value:
            return code.load(code.at(instruction, k, INT32), INT32)

        after, *labels = [code.label() for _ in range(len(examples) + 2)]
        cases = " ".join(f"i32 {k}, label %{label}" for k, label in enumerate(labels))
        code.lines.append(f"switch {field(0)}, label %{after} [{cases}]")
        for label, example in zip(labels, [None, *examples], strict=True):
            code.enter(label)
            if example is None:
                value = code.load(code.at(instruction, 2, INT32))
            else:
                order = {1: (1,), 2: (1, 2), 3: (1, 3, 2)}[len(example.inputs)]
                operands = [
                    code.load(code.at(slots, field(k)), operand.dtype)
                    for k, operand in zip(order, example.inputs, strict=True)
                ]
                value = emit_operation(example, operands)
            code.store(value, result)
            code.jump(after)
        code.enter(after)

    code.count_up(code.constant(len(steps)), 1, interpret)
    for store, pointer in zip(nest.stores, pointers[len(nest.loads) :], strict=True):
        value = code.load(code.at(slots, slot[store.value]), store.value.dtype)
        watch(value, store.view.buffer)
        code.store(value, pointer)
    escaped = table.hex("\\")
    return f'{name} = private constant [{len(table)} x i8] c"\\{escaped}", align 16'
