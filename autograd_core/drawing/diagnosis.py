"""find_nan: a report on the operation that first made a NaN or an infinity."""

import linecache
import os
from typing import Any

import numpy as np

from autograd_core.drawing.faults import Fault, first_fault
from autograd_core.drawing.formulas import numeral
from autograd_core.drawing.idioms import operation
from autograd_core.drawing.picture import Drawing
from autograd_core.drawing.subject import Subject, plain, subject_of
from autograd_core.drawing.types import Target
from autograd_core.drawing.typography import abridged, described, number, symbol
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import RESULT
from autograd_core.typing import Argnums


def find_nan(target: Target, *args: object, argnums: Argnums | None = None) -> "Diagnosis | None":
    """Name the operation that made the result or a gradient NaN or infinite; None if none is.

    `target` is a Tensor, or a function to call on `args` as `draw` does. Source lines are noted
    only during that call, so only a function's report has one.

    >>> report = ag.find_nan(lambda x: np.sqrt(x - 1), 1.0)
    >>> report.phase, report.operation
    ('backward', 'sqrt')
    """
    subject = subject_of(target, args, argnums)
    fault = first_fault(subject)
    return Diagnosis(subject, fault) if fault else None


class Diagnosis:
    """Where a NaN or an infinity began. Print it, or `.draw()` the graph with that node marked.

    phase                    "forward", "backward", or "input" for one that came in with the data
    operation, operands      the primitive's name, and its operands' values
    value                    what it gave: its result, or in the backward phase a gradient
    index                    the first element of `value` that did harm
    filename, lineno, line   the user's source line, or None
    """

    def __init__(self, subject: Subject, fault: Fault) -> None:
        self._subject, self._fault = subject, fault
        operation = fault.operation
        self._node = operation.inputs[0] if operation.primitive is RESULT else operation
        self.phase = fault.phase
        self.operation = self._node.primitive.name
        self.operands = tuple(np.array(plain(x.value))[()] for x in self._node.inputs)
        self.value = np.array(fault.value)[()]
        self.index = fault.index
        self.filename, self.lineno = self._source()
        self.line: str | None = None
        if self.filename and self.lineno:
            self.line = linecache.getline(self.filename, self.lineno).strip() or None

    def _source(self) -> tuple[str | None, int | None]:
        """The operation's line; for an input, the first line that used it."""
        provenance, node = self._subject.provenance, self._fault.operation
        if not node.inputs:
            node = next((user for user in self._subject.nodes if node in user.inputs), node)
        while node in provenance.rule_of:
            node = provenance.rule_of[node]
        return provenance.lines.get(node, (None, None))

    def draw(self, **options: Any) -> Drawing:
        """The graph with the operation marked. It takes the options of `ag.draw`."""
        return Drawing(self._subject, **options)

    def _example(self) -> str | None:
        """An elementwise operation as it ran on the first bad element."""
        node = self._node
        if not node.primitive.elementwise or self.value.shape != node.shape:
            return None
        *elements, result = (
            np.broadcast_to(value, node.shape)[self.index]
            for value in (*self.operands, plain(node.value))
        )
        numerals = dict(zip(node.inputs, map(numeral, elements), strict=True))
        spell, operands = operation(node, is_backward=False)
        return f"{spell(node, *[numerals[x] for x in operands]).text} = {number(result)}"

    def _label(self, node: Node) -> str | None:
        name = self._subject.name(node)
        return symbol(name) if name else None

    def _what(self) -> str:
        kind = self._fault.kind
        if self.phase == "input":
            return f"{kind} came in with {self._label(self._node) or 'a constant'}"
        where = f"{kind} first appears in the {self.phase} pass"
        if self._fault.is_sum:
            return (
                f"{where}, as the gradients of {self._label(self._node) or self.operation} add up"
            )
        return f"{where}, in {'the slope of ' * (self.phase == 'backward')}{self.operation}"

    def _details(self) -> list[str]:
        operands = [
            " = ".join(filter(None, [self._label(operand), described(value)]))
            for operand, value in zip(self._node.inputs, self.operands, strict=True)
        ]
        rows = {
            "operands": ", ".join(abridged(operands, 7)),
            "gradient" if self.phase == "backward" else "value": described(self.value),
            "first at index": str(list(self.index)) if self.index else None,
            "computing": self._example(),
        }
        return [f"{heading}: {text}" for heading, text in rows.items() if text]

    def __str__(self) -> str:
        lines = [f"{self._what()}:", *[f"  {line}" for line in self._details()]]
        if self.filename:
            # A notebook's cells have made-up file names, which would tell the reader nothing.
            place = f'File "{self.filename}"' if os.path.exists(self.filename) else "In your code"
            lines.append(f"  {place}, line {self.lineno}")
            lines += [f"    {self.line}"] if self.line else []
        elif self.phase != "input":
            lines.append("For the source line, pass a function: ag.find_nan(f, *args).")
        return "\n".join(lines)

    __repr__ = __str__
