"""What every Tensor can tell of its node: the shape, the dtype and the value."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core.graph.errors import UnknownValueError
from autograd_core.graph.loans import lent
from autograd_core.graph.node import Node
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.typing import ArrayLike, Function, Shape

if TYPE_CHECKING:
    from autograd_core.graph.tensor import Tensor


class Handle:
    __slots__ = ("_pieces", "node")
    node: Node
    _pieces: Any  # set only if this turns into a numpy_api.filling.Filling
    _is_array = False  # whether it stands for an array, perhaps without axes, and not a scalar
    _unlabelled: Tensor | None = None  # set only in a numpy_api.labelled.Labelled

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...
        @property
        def dtype(self) -> np.dtype: ...
    else:  # read all the time, and quickest without a frame of Python's
        shape, dtype = property(attrgetter("node.shape")), property(attrgetter("node.dtype"))

    @property
    def value(self) -> Any:
        """The NumPy value, cut off from the graph."""
        value: Any = self
        while isinstance(value, Handle):
            value = value.node.value
        if value is None:
            raise UnknownValueError(
                "Python asked for the value of a Tensor while jit, vmap or checkpoint knew only "
                "its shape. Use np.where or ag.cond in place of `if` or a boolean index, and "
                "ag.while_loop in place of `while`."
            )
        if isinstance(value, np.ndarray):
            value = value.view() if value.ndim else value[()]
            if value.ndim:
                value.flags.writeable = False
        return value

    @value.setter
    def value(self, value: ArrayLike) -> None:
        raise AttributeError("Only a variable made by ag.Tensor(...) can be given a new value.")

    def _answer(self, discrete: Function | None = None) -> Any:
        """The value, where Python needs it to choose a path or a shape.

        Under `jit` it becomes a guard. It must be one of few, or become so by `discrete`.
        """
        inner = self
        while isinstance(inner.node.value, Handle):
            inner = inner.node.value
        if inner.node.value is not None or (is_differentiable(self.dtype) and not discrete):
            return self.value
        node = (discrete(inner) if discrete and is_differentiable(self.dtype) else inner).node
        return node.trace.answer(node)[()]  # type: ignore[union-attr]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def _is_plain(self) -> bool:
        """Whether it is an array from `autograd_core.numpy` that holds nothing traced so far."""
        return not self.node.trace.follows_inputs  # type: ignore[union-attr]

    def _lent(self) -> Any:
        """The value of plain data, for code that may take it for this array's memory."""
        return lent(self.value, self._owner()) if self.size and self.shape else self.value

    def _owner(self) -> object:
        return self

    def _layout(self) -> np.ndarray:
        return np.empty_like(self.value)

    def _move_to(self, node: Node) -> None:
        self.node = node
