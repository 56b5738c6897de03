"""A very long run of scalar operations, as a table and a small loop that interprets it.

LLVM would take longer to compile such code than it is ever likely to run. The loop has one
case for each kind of operation in the table, made from the same native forms as other code.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.compiler.emit.ir import FLOAT64, INT32, Code, Value
from autograd_core.compiler.emit.operations import emit_operation, watch
from autograd_core.compiler.tasks import Nest
from autograd_core.graph.node import Node

SLOT_BYTES = 8
# An instruction is a case and the slots of its first, last and middle operand.
_FIELDS = 4
_FIELD_OF_OPERAND = {1: (1,), 2: (1, 2), 3: (1, 3, 2)}


def fits_tape(nest: Nest) -> bool:
    long = not nest.shape and len(nest.nodes) > 1000
    return long and max([len(node.inputs) for node in nest.nodes]) < _FIELDS


def _encode(steps: Sequence[Node], slot: dict[Node, int]) -> tuple[bytes, list[tuple[Node, Any]]]:
    """The instructions, and for each case an example: a node, and the one before it."""
    cases: dict[Any, int] = {}
    examples: list[tuple[Node, Any]] = []
    table: list[int] = []
    previous = None
    for node in steps:
        operands = node.inputs
        first, middle, last = operands[0], operands[len(operands) // 2], operands[-1]
        key: Any = (node.primitive, last.dtype, node.dtype, first is previous, last is previous)
        if node.params or middle is not last:
            key += (middle is previous, *node.params.values())
        case = cases.get(key)
        if case is None:
            case = cases[key] = len(examples)
            examples.append((node, previous))
        table += case, slot[first], slot[last], slot[middle]
        previous = node
    return np.array(table, np.int32).tobytes(), examples


def _table(name: str, contents: bytes) -> str:
    escaped = ("\\" + contents.hex("\\")) if contents else ""
    return f'{name} = private constant [{len(contents)} x i8] c"{escaped}", align 16'


def emit_tape(code: Code, nest: Nest, pointers: Sequence[str], slots: str, name: str) -> str:
    """Run the nest with each node's value in a slot. Returns the definitions of its tables."""
    steps = [node for node in nest.nodes if node.inputs and node not in nest.loads]
    literals = [node for node in nest.nodes if not node.inputs and node not in nest.loads]
    slot = {node: SLOT_BYTES * k for k, node in enumerate([*steps, *literals, *nest.loads])}
    instructions, examples = _encode(steps, slot)
    numbers = b"".join([node.value.tobytes().ljust(SLOT_BYTES, b"\0") for node in literals])
    copy = f"ptr {code.at(slots, SLOT_BYTES * len(steps))}", f"ptr {name}.literals"
    code.lines.append(
        code.call("llvm.memcpy.p0.p0.i64", "void", *copy, f"i64 {len(numbers)}", "i1 0")
    )
    for node, pointer in zip(nest.loads, pointers, strict=False):
        code.store(code.load(pointer, node.dtype), code.at(slots, slot[node]))

    def interpret(count: Value, latest: Value) -> list[Value]:
        """`latest` is the previous result, which a chain need not wait to read back."""
        instruction = code.at(name, count * _FIELDS, INT32)
        result = code.at(slots, count * SLOT_BYTES)

        def field(k: int) -> Value:
            return code.load(code.at(instruction, k, INT32), INT32)

        after, *labels = [code.label() for _ in range(len(examples) + 1)]
        cases = " ".join(f"i32 {k}, label %{label}" for k, label in enumerate(labels))
        code.lines.append(f"switch {field(0)}, label %{labels[0]} [{cases}]")
        endings = []
        for label, (node, previous) in zip(labels, examples, strict=True):
            code.enter(label)
            operands = [
                latest
                if x is previous and x.dtype == FLOAT64
                else code.load(code.at(slots, field(k)), x.dtype)
                for k, x in zip(_FIELD_OF_OPERAND[len(node.inputs)], node.inputs, strict=True)
            ]
            value = emit_operation(node, operands)
            code.store(value, result)
            endings.append(f"[{(value if node.dtype == FLOAT64 else latest).ref}, %{code.block}]")
            code.jump(after)
        code.enter(after)
        return [latest.like(f"phi {latest.type} {', '.join(endings)}")]

    if steps:
        code.count_up(code.constant(len(steps)), 1, interpret, [code.constant(0, FLOAT64)])
    for store, pointer in zip(nest.stores, pointers[len(nest.loads) :], strict=True):
        value = code.load(code.at(slots, slot[store.value]), store.value.dtype)
        watch(value, store.view.buffer)
        code.store(value, pointer)
    return _table(name, instructions) + "\n" + _table(f"{name}.literals", numbers)
