"""Tensors that share memory with another, as NumPy's slices and transposes do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import ArrayTensor, Tensor, handle
from autograd_core.typing import Array, Function


class View(ArrayTensor):
    """`read(base)`, kept current when the base is written to.

    `write(base, contents)` gives the base's new contents after a write to the view.
    """

    __slots__ = ("_base", "_node", "_read", "_root", "_source", "_write")
    _base: Tensor
    _node: Node
    # The end of the chain of bases, and the node that it held when this view was last read.
    _root: Tensor
    _source: Node
    _read: Function
    _write: Function

    def _chain(self) -> list[View]:
        """This view and those beneath it. `x = x[1:]` in a loop makes more than Python recurses."""
        chain = [self]
        while isinstance(base := chain[-1]._base, View):
            chain.append(base)
        return chain

    @property
    def node(self) -> Node:  # type: ignore[override]
        source = self._root.node
        if source is not self._source:
            for each in reversed(self._chain()):
                if each._source is not source:
                    each._node, each._source = each._read(each._base, True).node, source
        return self._node

    def _owner(self) -> object:
        return self._root._owner()

    def _layout(self) -> np.ndarray:
        layout = self._root._layout()
        for each in reversed(self._chain()):
            layout = each._read(layout, False)
        return layout

    def _move_to(self, node: Node) -> None:
        contents = handle(node)
        for each in self._chain():
            contents = each._write(each._base, contents)
        self._root._move_to(contents.node)
        self._node, self._source = node, self._root.node


def view(base: Array, read: Function, write: Callable[[Tensor, Tensor], Array]) -> Tensor:
    """`read(base)` as a view. `read`'s second argument says whether the base has changed."""
    contents = read(base, False)
    if not isinstance(base, Tensor) or not isinstance(contents, Tensor):
        return contents
    if not base._is_array:
        return contents
    made = object.__new__(View)
    made._root = base._root if type(base) is View else base
    made._base, made._source, made._node = base, made._root.node, contents.node
    made._read, made._write = read, write
    return made
