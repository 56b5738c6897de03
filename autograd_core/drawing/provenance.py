"""Where each node came from: the user's source line, and the derivative rule that made it.

Nodes carry neither, so that recording costs nothing until a function is drawn or searched.
"""

import inspect
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import TAPE, Trace
from autograd_core.transforms.sweep import DEFAULT_VISITOR, sweep
from autograd_core.typing import Array, Function

LIBRARIES = f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}"
_SWEEP = inspect.unwrap(sweep).__code__
# The tape has room for one observer.
_observing = threading.RLock()


def _on_tape(value: object) -> Node | None:
    """The tape's node behind a Tensor of any transform that runs on top of the tape."""
    while isinstance(value, Tensor):
        if value.node.trace is TAPE:
            return value.node
        value = value.node.value
    return None


def _caller() -> tuple[FrameType, bool]:
    """The innermost frame of the user's code, and whether a sweep runs inside it."""
    frame = sys._getframe(1)
    is_sweeping = False
    while frame.f_back and frame.f_code.co_filename.startswith(LIBRARIES):
        is_sweeping |= frame.f_code is _SWEEP
        frame = frame.f_back
    return frame, is_sweeping


class Provenance:
    """What was seen during `run`.

    lines            node -> (file name, line number)
    rule_of          node of a backward pass -> the node whose derivative rule recorded it
    derivatives      node of a backward pass -> (y, x), where its value is dy/dx
    differentiated   the result of f, if the function that ran is a derivative such as grad(f)
    """

    def __init__(self) -> None:
        self.lines: dict[Node, tuple[str, int]] = {}
        self.rule_of: dict[Node, Node] = {}
        self.derivatives: dict[Node, tuple[Node, Node]] = {}
        self.differentiated: Node | None = None
        # For each sweep, y; or None if its cotangents are not plain derivatives, as in a vjp.
        self._swept_from: dict[Trace | None, Node | None] = {}
        self._visited: Node | None = None
        self._origin: FrameType | None = None

    def run(self, function: Function, args: Sequence[object]) -> object:
        """`function(*args)`, with the tape and every sweep observed."""
        with _observing, np.errstate(all="ignore"):
            before = TAPE.observer, TAPE.direct
            TAPE.observer, TAPE.direct = self._note, False
            token = DEFAULT_VISITOR.set(self._visit)
            self._origin = _caller()[0]
            try:
                return function(*args)
            finally:
                self._origin = None
                DEFAULT_VISITOR.reset(token)
                TAPE.observer, TAPE.direct = before

    def _note(self, node: Node) -> None:
        frame, is_backward = _caller()
        self.lines[node] = frame.f_code.co_filename, frame.f_lineno
        if is_backward and self._visited:
            self.rule_of[node] = self._visited

    def _visit(self, node: Node, g: Array) -> None:
        self._visited = x = _on_tape(node.value)
        if node.trace not in self._swept_from:
            is_unit = not node.shape and not isinstance(g, Tensor) and g == 1
            self._swept_from[node.trace] = x if is_unit else None
            if self.differentiated is None and _caller()[0] is self._origin:
                self.differentiated = x
        y = self._swept_from[node.trace]
        if x is None or y is None:
            return
        cotangent = _on_tape(g)
        if cotangent is None or cotangent not in self.rule_of or cotangent.shape != x.shape:
            return
        # A sum hands one cotangent to all its terms; it is known best by a named one.
        if x.name or cotangent not in self.derivatives:
            self.derivatives[cotangent] = y, x
