"""Folding a graph into boxes: each holds one value, and its formula in terms of other boxes."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from autograd_core.drawing.formulas import Formula, literal, named, unchanged
from autograd_core.drawing.idioms import Operation, Reader, idiom, operation
from autograd_core.drawing.subject import Subject, plain
from autograd_core.drawing.typography import derivative, subscript, symbol
from autograd_core.graph.node import Node

MAX_BOXES = 60
DETAILS = ("auto", "names", "ops")

# A formula is cut at an operand past this many characters or operations.
_LONGEST, _LONGEST_WITHOUT_NAMES, _MOST_OPERATIONS = 48, 26, 40
# An unnamed value that is used twice is written out twice only if it is as short as this.
_LONGEST_REPEATED = 16
_PLACEHOLDER = Formula("v₀")
_REARRANGEMENTS = {"slice", "reshape", "transpose", "broadcast", "astype", "identity"}


class Kind(Enum):
    PARAMETER = "parameter"
    DATA = "data"
    FORWARD = "forward"
    BACKWARD = "backward"
    SUMMARY = "summary"


@dataclass(eq=False)
class Box:
    """`node`, and the `operations` folded into it. A summary stands for the boxes `inside` it."""

    node: Node
    kind: Kind
    label: str
    formula: Formula | None = None
    sources: list[Box] = field(default_factory=list, repr=False)
    operations: list[Node] = field(default_factory=list, repr=False)
    inside: list[Box] = field(default_factory=list, repr=False)

    @property
    def value(self) -> np.ndarray:
        return plain(self.node.value)


def fold(
    subject: Subject, detail: str, most: int, keep: Collection[Node] = (), read: Reader = idiom
) -> dict[Node, Box]:
    """The boxes of `subject`, sources first. The nodes in `keep` have one, named or not.

    "auto" gives each operation a box if the user named none, and `most` boxes are enough.
    `read` recognises the groups of primitives that count as one operation.
    """
    if detail not in DETAILS:
        raise ValueError(f"detail must be one of {DETAILS}, not {detail!r}.")
    folding = _Folding(subject, keep, None if detail == "ops" else read)
    has_names = any(node.name for node in folding.operations)
    if detail == "ops" or (detail == "auto" and not has_names):
        every = folding.shown | folding.every_operation()
        if detail == "ops" or len(every) <= most:
            folding.shown = every
    folding.cut_formulas(_LONGEST if has_names else _LONGEST_WITHOUT_NAMES)
    return folding.boxes()


class _Folding:
    """Decides which nodes are `shown` in a box of their own, then writes their formulas."""

    def __init__(self, subject: Subject, keep: Collection[Node], read: Reader | None) -> None:
        self.subject = subject
        self.shown = {*subject.outputs, *keep}
        self.operations: dict[Node, Operation] = {}
        self.literals: dict[Node, Formula] = {}
        self.uses = Counter(self.shown)
        self.same_data: dict[Node, Node] = {}
        for node in reversed(subject.nodes):
            if node not in self.uses:
                continue
            if node.inputs:
                found = read(node, self._must_show) if read else None
                found = found or operation(node, node in subject.provenance.rule_of)
                self.operations[node] = found
                self.uses.update(found.operands)
            elif node.trace is None and not self._must_show(node) and (text := literal(node)):
                self.literals[node] = text
                continue
            if not node.inputs or self._must_show(node):
                self.shown.add(node)
        self.nodes = [node for node in subject.nodes if node in self.uses]
        self._merge_data()

    def _must_show(self, node: Node) -> bool:
        derivative_of = self.subject.provenance.derivatives.get(node)
        return bool(node in self.shown or node.name or (derivative_of and derivative_of[1].name))

    def _merge_data(self) -> None:
        """Each use of an array records a constant of its own, but all get one box."""
        first: dict[Hashable, Node] = {}
        fingerprints: dict[int, int] = {}
        for node in self.nodes:
            if node.trace is None and node in self.shown:
                if id(node.value) not in fingerprints:
                    fingerprints[id(node.value)] = hash(np.asarray(plain(node.value)).tobytes())
                contents = node.shape, node.dtype, fingerprints[id(node.value)]
                self.same_data[node] = first.setdefault((node.name, contents), node)
                first.setdefault((None, contents), node)

    def every_operation(self) -> set[Node]:
        return {
            node
            for node, found in self.operations.items()
            if node.primitive.name not in _REARRANGEMENTS
            and found.spell is not unchanged
            and not node.primitive.multiple
        }

    def cut_formulas(self, longest: int) -> None:
        """Show operands whose formulas would make another too long, or be repeated."""
        formulas = dict(self.literals)
        sizes: dict[Node, int] = defaultdict(int)

        def show(node: Node) -> None:
            self.shown.add(node)
            formulas[node], sizes[node] = _PLACEHOLDER, 0

        for node in self.nodes:
            if node in self.operations:
                spell, operands = self.operations[node]
                while True:
                    formulas[node] = spell(node, *[formulas[operand] for operand in operands])
                    sizes[node] = 1 + sum([sizes[operand] for operand in operands])
                    length = len(formulas[node].text)
                    if length <= longest and sizes[node] <= _MOST_OPERATIONS:
                        break
                    folded = [x for x in operands if sizes[x] and not x.primitive.multiple]
                    if not folded:
                        break
                    folded.sort(key=lambda x: len(formulas[x].text), reverse=True)
                    for operand in folded[: (len(folded) + 1) // 2]:
                        show(operand)
                is_repeated = self.uses[node] > 1 and not node.primitive.multiple
                if is_repeated and length > _LONGEST_REPEATED:
                    show(node)
            if node in self.shown:
                show(node)
                if label := self.subject.name(node):
                    formulas[node] = named(symbol(label))
                elif node in self.subject.provenance.derivatives:
                    formulas[node] = named(derivative("y", "x"))

    def boxes(self) -> dict[Node, Box]:
        labels = _Labels(self.subject)
        formulas = dict(self.literals)
        parameters: set[Node] = set()
        boxes: dict[Node, Box] = {}
        for node in self.nodes:
            if (first := self.same_data.get(node, node)) is not node:
                formulas[node], boxes[node] = formulas[first], boxes[first]
                continue
            if node in self.operations:
                spell, operands = self.operations[node]
                formulas[node] = spell(node, *[formulas[operand] for operand in operands])
                if node.primitive.name in _REARRANGEMENTS and operands[0] in parameters:
                    parameters.add(node)
            elif node.trace is not None:
                parameters.add(node)
            if node in self.shown:
                kind = Kind.PARAMETER if node in parameters else self._kind(node)
                box = boxes[node] = Box(node, kind, labels.give(node))
                if node.inputs:
                    box.formula = formulas[node]
                    self._connect(box, boxes)
                formulas[node] = named(box.label)
        return boxes

    def _kind(self, node: Node) -> Kind:
        if node.trace is None:
            return Kind.DATA
        return Kind.BACKWARD if node in self.subject.provenance.rule_of else Kind.FORWARD

    def _connect(self, box: Box, boxes: dict[Node, Box]) -> None:
        """List the box's operations, and its sources in the order of its formula."""
        sources: dict[Box, None] = {}
        seen: set[Node] = set()
        pending = [box.node]
        while pending:
            node = pending.pop()
            if node is not box.node and node in boxes:
                sources[boxes[node]] = None
            elif node in self.operations and node not in seen:
                seen.add(node)
                box.operations.append(node)
                pending.extend(reversed(self.operations[node].operands))
        box.sources = list(sources)


class _Labels:
    """The user's names, and fresh ones for the boxes that have none."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.taken = {symbol(label) for node in subject.nodes if (label := subject.name(node))}
        self.given: dict[Node, str] = {}
        self.counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        candidates = [symbol(subject.title), "f", "out"]
        self.title = next((name for name in candidates if name not in self.taken), "result")
        self.taken.add(self.title)

    def give(self, node: Node) -> str:
        label = self._known(node)
        if label is None:
            letter = "v" if node.inputs else "c" if node.trace is None else "p"
            numbered = (letter + subscript(count) for count in self.counters[letter])
            label = next(name for name in numbered if name not in self.taken)
        self.given[node] = label
        return label

    def _known(self, node: Node) -> str | None:
        if node in self.given:
            return self.given[node]
        if label := self.subject.name(node):
            return symbol(label)
        provenance = self.subject.provenance
        if node is provenance.differentiated:
            return self.title
        is_result = self.subject.outputs == [node]
        if node in provenance.derivatives and (self.subject.is_derivative or not is_result):
            y, x = provenance.derivatives[node]
            if x not in provenance.rule_of and (of := self._known(y)) and (by := self._known(x)):
                return derivative(of, by)
        return self.subject.transforms.format(self.title) if is_result else None


def distinct(boxes: dict[Node, Box]) -> list[Box]:
    """Each box once, sources first."""
    return list(dict.fromkeys(boxes.values()))


def scalar_label(result: Box) -> str:
    """The real number whose gradients a picture of this result shows."""
    label = result.label if result.node.size == 1 else f"sum({result.label})"
    return f"Re({label})" if result.node.dtype.kind == "c" else label
