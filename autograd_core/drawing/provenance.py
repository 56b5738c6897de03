"""Where each node came from: the user's source line, and the derivative rule that made it.

Nodes carry neither, so that recording costs nothing until a function is drawn or searched.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import numpy as np

import autograd_core
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import TAPE, Trace
from autograd_core.transforms.sweep import SPECTATOR, sweep

LIBRARIES = tuple(package.__path__[0] + os.sep for package in (autograd_core, np))
_one_watcher = threading.RLock()


def _on_tape(value: Any) -> Node | None:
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
        is_sweeping |= frame.f_code is sweep.__code__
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

    def run(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """`function(*args)`. Shadowing the tape's `record` shows what it does with any Tensor."""
        with _one_watcher, np.errstate(all="ignore"):
            before = dict(vars(TAPE))
            vars(TAPE).update(record=self._record, direct=False)
            token = SPECTATOR.set(self._visit)
            self._origin = _caller()[0]
            try:
                return function(*args)
            finally:
                self._origin = None
                SPECTATOR.reset(token)
                del vars(TAPE)["record"]
                vars(TAPE).update(before)

    def _record(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
        result = Trace.record(TAPE, primitive, args, params)
        frame, is_backward = _caller()
        line = frame.f_code.co_filename, frame.f_lineno
        for each in result if primitive.multiple else [result]:
            if isinstance(each, Tensor):
                self.lines[each.node] = line
                if is_backward and self._visited:
                    self.rule_of[each.node] = self._visited
        return result

    def _visit(self, node: Node, g: Any) -> None:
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
