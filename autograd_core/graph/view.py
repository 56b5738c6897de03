"""Tensors that share memory with another, as NumPy's slices and transposes do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import Tensor


class View(Tensor):
    """`read(base)`, kept current when the base is written to.

    `write(base, contents)` gives the base's new contents after a write to the view.
    """

    __slots__ = ("_base", "_node", "_read", "_source", "_write")
    _base: Tensor
    _node: Node
    _source: Node
    _read: Callable[[Tensor, bool], Tensor]
    _write: Callable[[Tensor, Tensor], Tensor]

    @property
    def node(self) -> Node:  # type: ignore[override]
        source = self._base.node
        if source is not self._source:
            self._node, self._source = self._read(self._base, True).node, source
        return self._node

    def move_to(self, node: Node) -> None:
        contents = object.__new__(Tensor)
        contents.node = node
        self._base.move_to(self._write(self._base, contents).node)
        self._node, self._source = node, self._base.node


def view(base: Any, read: Callable[..., Any], write: Callable[[Tensor, Tensor], Tensor]) -> Any:
    """`read(base)` as a view. `read`'s second argument says whether the base has changed."""
    contents = read(base, False)
    if not isinstance(contents, Tensor) or not contents.node.shape or not base.shape:
        return contents
    made = object.__new__(View)
    made._base, made._source, made._node = base, base.node, contents.node
    made._read, made._write = read, write
    return made
