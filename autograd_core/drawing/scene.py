"""What a picture says: its boxes with their lines of text, its edges and its title."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import NamedTuple

from autograd_core.drawing.boxes import Box, Kind, distinct, fold, scalar_label
from autograd_core.drawing.collapse import FEWEST_BOXES, collapse
from autograd_core.drawing.explanation import Explanation
from autograd_core.drawing.faults import first_fault, is_finite
from autograd_core.drawing.subject import Subject
from autograd_core.drawing.types import Variable
from autograd_core.drawing.typography import (
    derivative,
    dimensions,
    magnitude,
    number,
    printable,
    rms,
)

_PATHS_IN_TITLE = 3
# A heading is wrapped to about a page's width, and a title is cut after a paragraph.
_HEADING_LETTERS, _MOST_TITLE_LINES = 96, 12


class Span(NamedTuple):
    """A piece of a line. Its role is "name", "text", "note", "value", "gradient" or "fault"."""

    role: str
    text: str


Line = list[Span]


def text_of(line: Line) -> str:
    return "".join(span.text for span in line)


def _wrapped(texts: Iterable[str]) -> list[str]:
    return [line for text in texts for line in textwrap.wrap(printable(text), _HEADING_LETTERS)]


class Edge(NamedTuple):
    """An arrow. One on a path from `wrt` carries its local slope, if that is a number."""

    is_on_path: bool = False
    slope: complex | None = None


def _operations(boxes: list[Box]) -> Counter[str]:
    """How often each primitive is applied in `boxes`, apart from cutting out parameters."""
    nodes = {
        node: None for box in boxes if box.kind is not Kind.PARAMETER for node in box.operations
    }
    return Counter(node.primitive.name.replace("contract", "matrix product") for node in nodes)


def _contents(boxes: list[Box]) -> list[str]:
    kinds = Counter(box.kind for box in boxes)
    counts = {
        "operation": _operations(boxes).total(),
        "parameter": kinds[Kind.PARAMETER],
        "constant": kinds[Kind.DATA],
    }
    return [f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]


class Scene:
    """The `boxes` to show, sources first, and the `edges` between them as (source, box)."""

    def __init__(self, subject: Subject, wrt: Variable | None, detail: str, max_nodes: int) -> None:
        if max_nodes < FEWEST_BOXES:
            raise ValueError(f"max_nodes must be at least {FEWEST_BOXES}, not {max_nodes}.")
        is_single = len(subject.outputs) == 1
        if wrt is not None and not is_single:
            raise ValueError(f"wrt needs one result, but there are {len(subject.outputs)}.")
        self.subject = subject
        self.fault = first_fault(subject)
        wanted = [self.fault.marked] if self.fault else []
        wanted += [] if wrt is None else subject.find(wrt)
        self.folded = fold(subject, detail, max_nodes, wanted)
        self.results = [self.folded[node] for node in subject.outputs]
        self.marked = self.folded[self.fault.marked] if self.fault else None
        result = self.results[0]
        self._differentiated = scalar_label(result)
        self.has_gradients = is_single and (wrt is not None or not subject.is_derivative)
        self.explanation = None
        if wrt is not None:
            self.explanation = Explanation(subject, self.folded, wrt, _PATHS_IN_TITLE)

        keep = [self.folded[node] for node in wanted]
        keep += self.marked.sources[:4] if self.marked else []
        every = distinct(self.folded)
        self.users: dict[Box, list[Box]] = {box: [] for box in every}
        for box in every:
            for source in box.sources:
                self.users[source].append(box)
        hidden = self._detach_flat_parameters(set(keep + self.results))
        every = [box for box in every if box not in hidden]
        self._shown = collapse(every, self.results, keep, max_nodes)
        self._slopes = self.explanation.all_paths.slopes if self.explanation else {}
        self.on_path = {self._shown[box] for box in self._slopes}
        self.edges = self._edges()
        self.boxes = self._in_order()

    def _detach_flat_parameters(self, keep: set[Box]) -> set[Box]:
        """Drop the arrows from a vector to the named parameters that are cut from it.

        Their formulas say as much. Returns the vectors that are then left with no arrow.
        """
        unused = set()
        for vector, users in self.users.items():
            pieces = [user for user in users if user.kind is Kind.PARAMETER]
            if len(pieces) > 1 and not vector.formula and vector not in keep:
                for piece in pieces:
                    piece.sources.remove(vector)
                if len(pieces) == len(users):
                    unused.add(vector)
        return unused

    def _edges(self) -> dict[tuple[Box, Box], Edge]:
        edges: dict[tuple[Box, Box], Edge] = {}
        for box, head in self._shown.items():
            for source in box.sources:
                tail = self._shown[source]
                if tail is head:
                    continue
                if source in self._slopes.get(box, ()):
                    slope = self._slopes[box][source] if tail is source and head is box else None
                    edges[tail, head] = Edge(True, slope)
                else:
                    edges.setdefault((tail, head), Edge())
        return edges

    def _in_order(self) -> list[Box]:
        """The boxes as they were recorded, or in any valid order once summaries merge them."""
        boxes = list(dict.fromkeys(self._shown.values()))
        if len(boxes) == len(self._shown):
            return boxes
        sorter: TopologicalSorter[Box] = TopologicalSorter(dict.fromkeys(boxes, ()))
        for source, box in self.edges:
            sorter.add(box, source)
        return list(sorter.static_order())

    def main_line(self) -> list[Box]:
        """The boxes to set in one straight line: the largest path, or else the longest chain."""
        if self.explanation and self.explanation.n_paths in range(1, _PATHS_IN_TITLE + 1):
            chain = self.explanation.chains[0]
        else:
            sources = {box: list(slopes) for box, slopes in self._slopes.items()}
            sources = sources or {box: box.sources for box in self._shown}
            depths: dict[Box, int] = {}
            for box in sources:
                # Data start half a step ahead, so that a network's line begins at its inputs.
                start = int(box.kind is Kind.DATA)
                depths[box] = max([depths[source] + 2 for source in sources[box]], default=start)
            chain = self.results[:1]
            while sources[chain[-1]]:
                chain.append(max(sources[chain[-1]], key=depths.__getitem__))
        return list(
            dict.fromkeys(self._shown[box] for box in reversed(chain) if box in self._shown)
        )

    def gradient_name(self, box: Box) -> str:
        return derivative(self._differentiated, box.label)

    def shows_gradient(self, box: Box) -> bool:
        is_variable = box.kind not in (Kind.DATA, Kind.SUMMARY)
        is_implied = box is self.results[0] and box.formula is not None
        return self.has_gradients and is_variable and not is_implied

    def lines(self, box: Box) -> list[Line]:
        if box.kind is Kind.SUMMARY:
            return self._summary(box.inside)
        shape = box.node.shape
        lines = [[Span("name", box.label)]]
        if box.formula:
            lines[0].append(Span("text", f" = {box.formula.text}"))
        if shape:
            lines.append([Span("note", dimensions(shape))])
        value = Span("value", magnitude(box.value))
        if not shape and not box.formula:
            lines[0] += [Span("text", " = "), value]
        elif box.kind is not Kind.DATA or box.node.size == 1 or not is_finite(box.value):
            lines.append([value])
        if self.shows_gradient(box):
            heading = "grad" if shape else f"{self.gradient_name(box)} ="
            gradient = magnitude(self.subject.gradient(box.node))
            lines.append([Span("gradient", f"{heading} {gradient}")])
        if self.fault and box is self.marked:
            is_slope = self.fault.phase == "backward" and box.kind is not Kind.BACKWARD
            place = "here, going backward" if is_slope else "here"
            lines.append([Span("fault", f"{self.fault.kind} starts {place}")])
        return lines

    def _summary(self, inside: list[Box]) -> list[Line]:
        lines = [[Span("name", text)] for text in _contents(inside)]
        names = _operations(inside)
        commonest = [f"{count:,} {name}" for name, count in names.most_common(3)]
        lines += [[Span("note", text)] for text in commonest + ["…"] * (len(names) > 3)]
        gradients = [self.subject.gradient(box.node) for box in inside if self.shows_gradient(box)]
        if sizes := [rms(g) if g.shape else abs(g) for g in gradients if is_finite(g)]:
            lines.append([Span("gradient", f"|grad| {number(min(sizes))} to {number(max(sizes))}")])
        return lines

    def heading(self, title: str | None) -> list[Line]:
        """The title or the chain rule, then notes on what the picture leaves unsaid."""
        titles = _wrapped(str(title or "").splitlines())
        if len(titles) > _MOST_TITLE_LINES:
            titles[_MOST_TITLE_LINES - 1 :] = ["…"]
        lines = [[Span("text", text)] for text in titles]
        if self.explanation:
            lines += [[Span("gradient", text)] for text in _wrapped(self.explanation.headline())]
        if self.has_gradients and self.results[0].label != self._differentiated:
            lines.append([Span("note", f"Gradients are those of {self._differentiated}.")])
        if any(box.kind is Kind.BACKWARD for box in self.boxes):
            lines.append([Span("note", "Orange boxes are the backward pass.")])
        if left_out := [box for summary in self.boxes for box in summary.inside]:
            note = f"{', '.join(_contents(left_out))} left out, in dashed boxes."
            lines.append([Span("note", f"{note} Raise max_nodes to see more.")])
        return lines

    def description(self, title: str | None) -> str:
        """All that the picture says, for a reader who cannot see it."""
        heading = " ".join(map(text_of, self.heading(title)))
        boxes = "; ".join(", ".join(map(text_of, self.lines(box))) for box in self.boxes)
        return printable(f"A computation graph. {heading}".strip() + f" Its nodes: {boxes}.")
