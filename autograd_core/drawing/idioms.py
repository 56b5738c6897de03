"""Groups of primitives that a reader knows as one operation, such as a softmax."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from autograd_core.drawing.formulas import (
    ATOM,
    PRODUCT,
    SUM,
    Formula,
    Spelling,
    call,
    is_number,
    reduction,
    spelling_of,
    unchanged,
)
from autograd_core.drawing.subject import plain
from autograd_core.graph.node import Node
from autograd_core.graph.trace import Trace
from autograd_core.numpy_api.softmax import log_softmax, logsumexp, softmax
from autograd_core.typing import Function

IsShown = Callable[[Node], bool]
Pattern: TypeAlias = tuple["Pattern", ...] | str | float | None


class Operation(NamedTuple):
    """A node as it is read: spell(node, *the formulas of operands)."""

    spell: Spelling
    operands: tuple[Node, ...]


Reader = Callable[[Node, IsShown], Operation | None]


class _Match:
    """Compares a node with a pattern, and keeps the nodes that its letters stood for.

    A pattern is (primitive's name, *operands' patterns), a literal number, None for any constant,
    or a letter for anything. Reshapes are looked through. No match contains a node that `is_shown`.
    """

    def __init__(self, root: Node, is_shown: IsShown) -> None:
        self.root, self.is_shown = root, is_shown
        self.letters: dict[str, Node] = {}
        self.reduction: Node | None = None

    def fits(self, node: Node, pattern: Pattern) -> bool:
        if pattern is None:
            return node.trace is None
        if isinstance(pattern, str):
            return self.letters.setdefault(pattern, node) is node
        if not isinstance(pattern, tuple):
            return is_number(node, pattern)
        if node is not self.root and self.is_shown(node):
            return False
        if node.primitive.name == "reshape":
            return self.fits(node.inputs[0], pattern)
        if "axes" in node.params:
            self.reduction = node
        return node.primitive.name == pattern[0] and all(map(self.fits, node.inputs, pattern[1:]))


def _pattern_of(node: Node) -> Pattern:
    if node.trace is None:
        return None if node.shape else node.value
    if node.primitive.name == "reshape":
        return _pattern_of(node.inputs[0])
    return (node.primitive.name, *map(_pattern_of, node.inputs)) if node.inputs else "x"


def _recorded(function: Function) -> tuple[str, Pattern]:
    """The name and the pattern of one of the core's functions, however it is composed."""
    with Trace() as trace:
        result = function(trace.input(np.eye(2)), axis=0)
    return function.__name__, _pattern_of(result.node)


_LOGISTIC = ("divide", 1, ("add", 1, ("exp", ("negative", "x"))))
_LOGISTIC_SLOPE = (
    "multiply",
    0.25,
    ("sech_squared", ("multiply", 0.5, "x"), ("subtract", ("multiply", 2, "out"), 1)),
)

# Functions of the pattern's letter x.
_FUNCTIONS: list[tuple[str, Pattern]] = [
    _recorded(softmax),
    _recorded(log_softmax),
    _recorded(logsumexp),
    ("abs", ("hypot", ("real", "x"), ("imag", "x"))),
    ("σ", _LOGISTIC),
    ("σ′", _LOGISTIC_SLOPE),
    ("softplus", ("logaddexp", 0, "x")),
    ("softplus", ("logaddexp", "x", 0)),
]


def _matched(node: Node, pattern: Pattern, is_shown: IsShown) -> _Match | None:
    if not isinstance(pattern, tuple) or node.primitive.name != pattern[0]:
        return None
    match = _Match(node, is_shown)
    return match if match.fits(node, pattern) else None


def logistic_operand(node: Node, is_shown: IsShown) -> Node | None:
    """x, if `node` is 1 / (1 + exp(-x))."""
    match = _matched(node, _LOGISTIC, is_shown)
    return match.letters["x"] if match else None


def _as_call(function: str, reducing: Node | None, x: Node) -> Operation:
    if reducing is None or ("softmax" in function and reducing.params["axes"] == (x.ndim - 1,)):
        return Operation(lambda node, x: call(function, x), (x,))
    return Operation(lambda node, x: reduction(function, reducing, x), (x,))


def idiom(node: Node, is_shown: IsShown) -> Operation | None:
    """The operation that ends at `node`, if it is one of the well-known groups."""
    for function, pattern in _FUNCTIONS:
        if match := _matched(node, pattern, is_shown):
            return _as_call(function, match.reduction, match.letters["x"])
    if node.primitive.name == "divide":
        total, count = node.inputs
        if total.primitive.name == "sum" and not is_shown(total):
            (x,) = total.inputs
            if is_number(count, math.prod(x.shape[axis] for axis in total.params["axes"])):
                return _as_call("mean", total, x)
    return None


def textbook_slope(node: Node, is_shown: IsShown) -> Operation | None:
    """The slope of tanh or the logistic function, written in terms of the function's result.

    Pictures do not use it: their arrows must be the ones along which gradients flow.
    """
    if match := _matched(node, _LOGISTIC_SLOPE, is_shown):
        return Operation(
            lambda node, out: Formula("{0}·(1 − {0})".format(out.at(PRODUCT)), PRODUCT),
            (match.letters["out"],),
        )
    if node.primitive.name == "sech_squared":
        return Operation(lambda node, out: Formula(f"1 − {out.at(ATOM)}²", SUM), node.inputs[1:])
    return idiom(node, is_shown)


def operation(node: Node, is_backward: bool) -> Operation:
    """One primitive, without the operands that would tell a reader nothing."""
    match node.primitive.name:
        case "sech_squared":
            return _as_call("sech²", None, node.inputs[0])
        case "mask":
            return Operation(unchanged, node.inputs[1:])
        case "gather" | "scatter_add":
            return Operation(spelling_of(node), node.inputs[:1])
        case "multiply" if is_backward and is_number(node.inputs[0], 1):  # dy/dy
            return Operation(unchanged, node.inputs[1:])
        case "multiply" if is_backward and is_number(node.inputs[1], 1):
            return Operation(unchanged, node.inputs[:1])
        case "where" if is_backward and not np.any(plain(node.inputs[0].value)):  # no ties
            return Operation(unchanged, node.inputs[2:])
    return Operation(spelling_of(node), node.inputs)
