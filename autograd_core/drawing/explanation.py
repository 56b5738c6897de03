"""explain: the chain rule by name, in symbols and by number."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd_core.drawing.boxes import MAX_BOXES, Box, fold, scalar_label
from autograd_core.drawing.formulas import PRODUCT
from autograd_core.drawing.paths import Path, Paths
from autograd_core.drawing.slopes import has_indirect_path, slope_formula
from autograd_core.drawing.subject import Subject, subject_of
from autograd_core.drawing.types import Target, Variable
from autograd_core.drawing.typography import (
    abridged,
    derivative,
    described,
    direct,
    factor,
    is_symbol,
    latex,
    number,
    symbol,
)
from autograd_core.graph.node import Node

MAX_PATHS = 8
_MOST_FACTORS = 9
_MOST_DEFINITIONS = 16


class _Notation(NamedTuple):
    """How to write a formula, the derivative of one name by another, and a direct term."""

    text: Callable[[str], str]
    derivative: Callable[[str, str], str]
    direct: Callable[[str], str]


_UNICODE = _Notation(str, derivative, direct)
_LATEX_DIRECT = r"\left({}\right)_{{\text{{direct}}}}"


def explain(
    y: Target,
    *args: Any,
    wrt: Variable | None = None,
    detail: str = "auto",
    max_paths: int = MAX_PATHS,
) -> "Explanation":
    """The chain rule for dy/dx: the sum, over paths from x to y, of the product of local slopes.

    Call it as `explain(y, x)` with a scalar Tensor y and a Tensor or name x, or as
    `explain(f, *args, wrt=name)`, where `wrt` defaults to the first argument. The `max_paths`
    largest paths are written out, and the rest summed. `detail` is that of `draw`.

    >>> x = ag.Tensor(0.5, name="x")
    >>> u = ag.name(x**2, "u")
    >>> print(ag.explain(ag.name(np.sin(u), "y"), x))
    ∂y/∂x = ∂y/∂u · ∂u/∂x
          = cos(u) · 2·x
          = 0.969 × 1
          = 0.969
    """
    if not callable(y):
        if len(args) + (wrt is not None) != 1:
            raise TypeError("explain(y, x) takes the result and one variable.")
        wrt, args = args[0] if args else wrt, ()
    if max_paths < 1:
        raise ValueError(f"max_paths must be at least 1, not {max_paths}.")
    subject = subject_of(y, args, wrt=wrt)
    if wrt is None:
        if not subject.arguments:
            raise TypeError("explain needs wrt= for a function without arguments.")
        wrt = subject.arguments[0]
    shapes = [node.shape for node in subject.outputs]
    if len(shapes) > 1 or math.prod(shapes[0]) != 1:
        raise ValueError(
            f"explain needs one scalar result, but got shape {', '.join(map(str, shapes))}. "
            "Pick an element, or sum it."
        )
    targets = subject.find(wrt)
    return Explanation(subject, fold(subject, detail, MAX_BOXES, targets), wrt, max_paths)


class Explanation:
    """The chain rule for one derivative. It prints as text, and shows as LaTeX in Jupyter.

    total       dy/dx, as backpropagation gives it
    paths       the largest terms, as `Path`s with `.names`, `.slopes` and `.product`
    n_paths     how many paths there are in all
    remainder   the sum of the paths that are not listed
    """

    def __init__(
        self, subject: Subject, boxes: dict[Node, Box], wrt: Variable, max_paths: int
    ) -> None:
        targets = subject.find(wrt)
        end = boxes[subject.outputs[0]]
        self.all_paths = Paths(boxes, [boxes[node] for node in targets], end)
        self.chains = list(itertools.islice(self.all_paths.largest_first(), max_paths))
        self.paths = [self.all_paths.path(chain) for chain in self.chains]
        self.n_paths = self.all_paths.count
        self._y = scalar_label(end)
        if isinstance(wrt, str) or targets:
            self._x = boxes[targets[0]].label
            gradients = [subject.gradient(node) for node in targets]
        else:  # a Tensor that the result does not depend on
            self._x, gradients = symbol(wrt.node.name or "x"), [np.zeros(wrt.shape, wrt.dtype)]
        names = {subject.title, *filter(None, map(subject.name, boxes))}
        self._plain_names = {symbol(name) for name in names if not is_symbol(name)}
        with np.errstate(all="ignore"):
            self.total = np.sum(gradients, axis=0)
            self.remainder = np.zeros_like(self.total)[()]
            if self.n_paths > len(self.paths):
                self.remainder = self.total - sum(path.product for path in self.paths)

    def _rest(self) -> str:
        """The paths that are not listed, in words."""
        count = self.n_paths - len(self.paths)
        if count < 10**9:
            return f"{count:,} more path{'s' * (count > 1)}"
        exponent, fraction = divmod(math.log10(count), 1)
        return f"{10**fraction:.2f}e{exponent:.0f} more paths"

    def _symbols(self, chain: list[Box]) -> list[str] | None:
        """A path's slopes in symbols, if they all have a short formula."""
        if len(chain) > _MOST_FACTORS + 1 or any(box.node.size != 1 for box in chain):
            return None
        edges = list(itertools.pairwise(chain))
        if any(self.all_paths.slopes[box][source] is None for box, source in edges):
            return None
        formulas = [slope_formula(*edge, self.all_paths.boxes) for edge in edges]
        written = [formula.at(PRODUCT) for formula in formulas if formula]
        return written if len(written) == len(formulas) else None

    def _is_direct(self, box: Box, source: Box) -> bool:
        """Whether the slope along this arrow must be told from the derivative of the same name."""
        is_whole_path = box is self.all_paths.end and not self.all_paths.slopes[source]
        return self.n_paths > 1 and (
            is_whole_path or has_indirect_path(box, source, self.all_paths.boxes)
        )

    def _by_name(self, chain: list[Box], notation: _Notation, most: int) -> list[str]:
        def slope(arrow: tuple[Box, Box]) -> str:
            name = notation.derivative(arrow[0].label, arrow[1].label)
            return notation.direct(name) if self._is_direct(*arrow) else name

        return abridged(list(itertools.pairwise(chain)), most, slope)

    def _rows(self, notation: _Notation) -> list[list[str]]:
        """The right-hand sides of the derivation, each as a list of terms to be added."""
        text = notation.text

        def product(factors: list[str], sign: str) -> str:
            factors = [text(f) if f == "…" else f for f in abridged(factors, _MOST_FACTORS)]
            return f" {text(sign)} ".join(factors) or "1"

        rest = [text(f"({self._rest()})")] if self.n_paths > len(self.paths) else []
        by_name = [self._by_name(chain, notation, _MOST_FACTORS) for chain in self.chains]
        rows = [[product(factors, "·") for factors in by_name] + rest]
        symbols = [self._symbols(chain) for chain in self.chains]
        if None not in symbols:
            rows.append([product([text(f) for f in each or ()], "·") for each in symbols] + rest)
        if all(None not in path.slopes for path in self.paths):
            rows.append([product([text(f) for f in _factors(p)], "×") for p in self.paths] + rest)
        if self.n_paths > 1:
            shares = [path.product for path in self.paths] + [self.remainder] * len(rest)
            rows.append([text(described(share)) for share in shares])
        rows.append([text(described(self.total))])
        itself = [notation.derivative(self._y, self._x)]
        return [row for row, _ in itertools.groupby(rows) if row and row != itself]

    def _definitions(self) -> list[tuple[str, str]]:
        """The formulas of the values on or beside the paths that the user did not name."""
        boxes = {source for chain in self.chains for box in chain[:-1] for source in box.sources}
        unnamed = sorted((box for box in boxes if not box.node.name), key=lambda b: b.node.serial)
        lines = [(box.label, box.formula.text) for box in unnamed if box.formula]
        return lines if len(lines) <= _MOST_DEFINITIONS else []

    def headline(self) -> list[str]:
        """The derivation in a line for each of the largest paths, as a picture's title."""
        name, total = derivative(self._y, self._x), described(self.total)
        if not self.n_paths:
            return [f"{name} = 0: no path leads from {self._x} to {self._y}"]
        lines = []
        for chain, path in zip(self.chains, self.paths, strict=True):
            sides = [" · ".join(self._by_name(chain, _UNICODE, 6))]
            if None not in path.slopes:
                sides.append(" × ".join(abridged(_factors(path), 6)))
            sides.append(described(path.product) if self.n_paths > 1 else total)
            lines.append([side for side in dict.fromkeys(sides) if side])
        if self.n_paths == 1:
            return [" = ".join(dict.fromkeys([name, *lines[0]]))]
        if self.n_paths > len(self.paths):
            lines.append([self._rest(), described(self.remainder)])
        return [f"{name} = {total}, the sum of", *map(" = ".join, lines)]

    def __str__(self) -> str:
        name = derivative(self._y, self._x)
        lines: list[str] = []
        for terms in self._rows(_UNICODE):
            for line in _sum_lines(terms, one_line=sum(map(len, terms)) <= 60):
                lines.append(f"{name if not lines else ' ' * len(name)} {line}")
        for position, (label, formula) in enumerate(self._definitions()):
            lines.append(f"{'where' if position == 0 else '':5} {label} = {formula}")
        return "\n".join(lines)

    __repr__ = __str__

    def latex(self) -> str:
        """The derivation as an `aligned` environment, for math mode."""
        text = functools.partial(latex, plain_names=self._plain_names)

        def fraction(of: str, by: str) -> str:
            return rf"\frac{{\partial {text(of)}}}{{\partial {text(by)}}}"

        lines = []
        for terms in self._rows(_Notation(text, fraction, _LATEX_DIRECT.format)):
            one_line = len(terms) == 1 or sum(map(len, terms)) <= 160
            lines += [f"&{line}" for line in _sum_lines(terms, one_line, indent=r"\quad ")]
        lines[0] = f"{fraction(self._y, self._x)} {lines[0]}"
        lines += [f"{text(label)} &= {text(formula)}" for label, formula in self._definitions()]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _factors(path: Path) -> list[str]:
    slopes = [slope for slope in path.slopes if slope is not None]
    return [*map(number, slopes[:1]), *map(factor, slopes[1:])]


def _sum_lines(terms: list[str], one_line: bool, indent: str = "") -> list[str]:
    """ "= a + b − c" on one line, or on one line for each term."""
    signed = [f"{t[0]} {t[1:]}" if t[0] in "−-" else f"+ {t}" for t in terms[1:]]
    if one_line:
        return [" ".join(["=", terms[0], *signed])]
    return [f"= {terms[0]}", *[indent + term for term in signed]]
