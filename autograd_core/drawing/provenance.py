"""Where each node came from: the user's source line, and the derivative rule that made it.

Nodes carry neither, so that recording costs nothing until a function is drawn or searched.
"""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

import autograd_core
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import TAPE, Trace
from autograd_core.transforms.sweep import SPECTATOR, sweep

_LIBRARIES = tuple(package.__path__[0] + os.sep for package in (autograd_core, np))
_one_watcher = threading.RLock()


def _on_tape(value: Any) -> Node | None:
    """The tape's node behind a Tensor of any transform that runs on top of the tape."""
    while isinstance(value, Tensor):
        if value.node.trace is TAPE:
            return value.node
        value = value.node.value
    return None


class Provenance:
    """What was seen while `watching()`.

    lines         node -> (file name, line number)
    rule_of       node of a backward pass -> the node whose derivative rule recorded it
    derivatives   node of a backward pass -> (y, x), where its value is dy/dx
    """

    def __init__(self) -> None:
        self.lines: dict[Node, tuple[str, int]] = {}
        self.rule_of: dict[Node, Node] = {}
        self.derivatives: dict[Node, tuple[Node, Node]] = {}
        self._swept_from: dict[Trace | None, Node] = {}
        self._visited: Node | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Shadow the tape's `record`, so that the Tensors a function closes over are seen too."""
        with _one_watcher:
            before = dict(vars(TAPE))
            vars(TAPE)["record"] = self._record
            token = SPECTATOR.set(self._visit)
            try:
                yield
            finally:
                SPECTATOR.reset(token)
                del vars(TAPE)["record"]
                vars(TAPE).update(before)

    def _record(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
        result = Trace.record(TAPE, primitive, args, params)
        frame: FrameType = sys._getframe(1)
        is_backward = False
        while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
            is_backward |= frame.f_code is sweep.__code__
            frame = frame.f_back
        line = frame.f_code.co_filename, frame.f_lineno
        for each in result if primitive.multiple else [result]:
            if isinstance(each, Tensor):
                self.lines[each.node] = line
                if is_backward and self._visited:
                    self.rule_of[each.node] = self._visited
        return result

    def _visit(self, node: Node, g: Any) -> None:
        self._visited = x = _on_tape(node.value)
        if x is None:
            return
        y = self._swept_from.setdefault(node.trace, x)
        cotangent = _on_tape(g)
        if cotangent is None or cotangent not in self.rule_of or cotangent.shape != x.shape:
            return
        # A sum hands one cotangent to all its terms; it is known best by a named one.
        if x.name or cotangent not in self.derivatives:
            self.derivatives[cotangent] = y, x
