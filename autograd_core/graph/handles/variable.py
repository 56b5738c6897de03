"""The Tensors that users make, whose value can be read, changed and set."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.handles.base import Handle
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import INPUT
from autograd_core.graph.snapshot import as_array, same_contents
from autograd_core.graph.tensor import ArrayTensor, Tensor, as_float
from autograd_core.graph.trace import TAPE
from autograd_core.typing import ArrayLike


class Gradient:
    """Shared by all the leaves that one variable has had, so that `.grad` outlives a step."""

    value: ArrayLike | None = None


class Variable(ArrayTensor):
    """What `Tensor(value)` makes.

    Its `.value` is a writable array of its own. The graph holds a copy, and a use after a
    write starts a new leaf, so that graphs recorded earlier keep their derivatives.
    """

    __slots__ = ("_array", "_gradient")
    _array: np.ndarray | None
    _gradient: Gradient
    _node: Any = vars(Handle)["node"]  # the slot itself, which _Shared hides behind a property
    _is_array: Any = property(lambda self: bool(self._node.shape))

    def _start_leaf(self, value: np.ndarray) -> None:
        if self._node.primitive is not INPUT:
            self._gradient.value = self._node.grad
        if value.shape != self._node.shape:
            self._gradient = Gradient()
        self._become_leaf(value, self._node.name)

    def _become_leaf(self, value: np.ndarray, name: str | None) -> None:
        self._node = TAPE.input(as_float(value)).node
        self._node.params = {"gradient": self._gradient}
        self._node.name = name

    def _hold(self, array: np.ndarray | None) -> None:
        self._array, self.__class__ = array, Variable if array is None else _Shared

    def _move_to(self, node: Node) -> None:
        self._node = node
        self._hold(None)

    @property
    def value(self) -> Any:
        if not self._node.shape:
            return super().value
        if self._array is None:
            self._hold(self._node.value.copy())
        return self._array

    @value.setter
    def value(self, value: ArrayLike) -> None:
        if value is not self._array or value is None:
            self._start_leaf(as_array(value))
            self._hold(None)

    @property
    def grad(self) -> Any:
        return self._gradient.value if self._node.primitive is INPUT else self._node.grad

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        self._gradient.value = self._node.grad = value

    def __copy__(self) -> Tensor:
        return variable(self.value, self.name)

    def __reduce__(self) -> tuple:
        return Tensor, (self.value, self.name)


class _Shared(Variable):
    """A variable whose `.value` is held by someone, who may write to it at any time."""

    __slots__ = ()

    @property
    def node(self) -> Node:  # type: ignore[override]
        array = self._array
        if array is None:  # another thread is in here
            return self._node
        if not same_contents(array, self._node.value):
            self._start_leaf(array)
        # Once nobody else holds the array it cannot change, and need not be compared again.
        watcher = weakref.ref(array)
        array = self._array = None
        self._hold(watcher())
        return self._node


def variable(value: ArrayLike, name: str | None) -> Variable:
    made = object.__new__(Variable)
    made._gradient, made._array = Gradient(), None
    made._become_leaf(as_array(value), name)
    return made


HOOKS.variable = variable
