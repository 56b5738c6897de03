"""Python's operators on a Tensor. Each does what its ufunc does, with a short cut for speed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core.graph.callers import knows_tensors
from autograd_core.graph.dispatch import HOOKS, REGISTRY
from autograd_core.graph.labels import HAS_LABELS
from autograd_core.graph.node import NO_PARAMS
from autograd_core.typing import Array, ArrayLike

if TYPE_CHECKING:
    from autograd_core.graph.tensor import Tensor

    Operator = Callable[[Any, ArrayLike], Tensor]

# A failing isinstance is slow enough to show in the time of a small gradient.
PLAIN_TYPES = frozenset({np.ndarray, np.float64, float, int})


def _unary(ufunc: np.ufunc) -> Callable[[Any], Tensor]:
    return lambda self: REGISTRY[ufunc](self) if self._unlabelled is None else ufunc(self)


def _binary(ufunc: np.ufunc, reflected: bool = False) -> Operator:
    def operate(self: Any, other: Any) -> Tensor:
        plain = type(other) in PLAIN_TYPES
        if self._unlabelled is not None or (not plain and HAS_LABELS[type(other)]):
            return HOOKS.labelled_ufunc(
                ufunc, "__call__", *(self, other)[:: -1 if reflected else 1]
            )
        implementation = REGISTRY[ufunc]
        node = self.node
        trace = node.trace
        # Scalar code spends much of its time in finding the innermost trace: see `fast_path`.
        alike = plain or (isinstance(other, Operators) and other.node.trace is trace)
        if alike and trace.direct and hasattr(implementation, "pullback"):
            second = other if plain else other.node
            if reflected:
                return HOOKS.record_pair(trace, implementation, second, node)
            return HOOKS.record_pair(trace, implementation, node, second)
        if alike and isinstance(node.value, Operators) and hasattr(implementation, "apply"):
            pair = (other, self) if reflected else (self, other)
            return HOOKS.call_untraced(implementation.apply, pair, NO_PARAMS)
        if not alike and not isinstance(other, Operators) and hasattr(other, "tocoo"):
            return HOOKS.sparse_operator(ufunc, *(self, other)[:: -1 if reflected else 1])
        return implementation(other, self) if reflected else implementation(self, other)

    return operate


def _arithmetic(ufunc: np.ufunc) -> tuple[Operator, Operator, Operator]:
    """The operator, its reflection, and its form in place."""
    operate = _binary(ufunc)

    def update(self: Tensor, other: ArrayLike) -> Tensor:
        result = operate(self, other)
        # Like NumPy's, scalars are immutable: `total += x` rebinds the name.
        if not self._is_array:
            return result
        if HAS_LABELS[type(result)] and self._unlabelled is None:  # `array += series` is a Series
            return HOOKS.keeping_labels(self._receive, result)
        return self._receive(result)

    return operate, _binary(ufunc, reflected=True), update


def _comparison(ufunc: np.ufunc) -> Callable[[Any, ArrayLike], Array]:
    return _binary(ufunc)


def _equality(ufunc: np.ufunc) -> Callable[[object, object], Any]:
    operate = _binary(ufunc)

    def compare(self: Any, other: Any) -> Any:
        if other is not None and not isinstance(other, str):
            return operate(self, other)
        if not self.shape or self.node.trace.holds_variables or knows_tensors(sys._getframe(1)):
            return NotImplemented  # so that `None in tensors` has an answer
        outcome = np.full(self.shape, ufunc is np.not_equal)
        return (
            outcome if self._unlabelled is None else HOOKS.keeping_labels(lambda _: outcome, self)
        )

    return compare


class Operators:
    __slots__ = ()
    node: Any

    __array_priority__ = 5000  # higher than pandas', whose ufuncs then hand a call over

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __divmod__(self, other: ArrayLike) -> tuple[Tensor, Tensor]:
        return self.__floordiv__(other), self.__mod__(other)

    def __rdivmod__(self, other: ArrayLike) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)
