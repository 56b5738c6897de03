"""Tensor: a handle on a node that behaves like a NumPy scalar or array."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core.graph.callers import is_shuffling
from autograd_core.graph.conversions import Conversions
from autograd_core.graph.dispatch import HOOKS, load_all
from autograd_core.graph.errors import MissingAttributeError, UnknownValueError
from autograd_core.graph.labels import HAS_LABELS, calling_library
from autograd_core.graph.methods import ArrayMethods
from autograd_core.graph.node import Node
from autograd_core.graph.operators import PLAIN_TYPES as PLAIN_TYPES
from autograd_core.graph.operators import Operators
from autograd_core.graph.overrides import Overrides
from autograd_core.graph.snapshot import FLOAT64, as_array, is_differentiable
from autograd_core.typing import Array, ArrayLike

_new = object.__new__


def handle(node: Node) -> Tensor:
    tensor = _new(ArrayTensor if node.shape else Tensor)
    tensor.node = node
    return tensor


def array_handle(node: Node) -> Tensor:
    """A handle that stands for an array, and so can be written to, even if it has no axes."""
    tensor = _new(ArrayTensor)
    tensor.node = node
    return tensor


def as_float(data: ArrayLike) -> Any:
    """`data` as a Tensor or NumPy value of floats: integers become float64, float32 stays."""
    if type(data) is float:
        return np.float64(data)
    if type(data) is np.ndarray and data.dtype is FLOAT64:
        return data
    if HAS_LABELS[type(data)]:
        return HOOKS.keeping_labels(as_float, data)
    # A new handle, so that a captured Python float becomes a float64 as a real one does.
    if isinstance(data, Tensor):
        array: Any = data._anew(data._is_array)
    else:
        array = as_array(data) if type(data) is np.ndarray else as_array(data)[()]
    return array if is_differentiable(array.dtype) else array.astype(np.float64)


class Tensor(Operators, ArrayMethods, Conversions, Overrides):
    """A variable that records the NumPy operations applied to it.

    >>> import autograd_core as ag
    >>> x = ag.Tensor(3.0, name="x")
    >>> y = x * np.sin(x)
    >>> y.backward()
    >>> bool(np.isclose(x.grad, np.sin(3) + 3 * np.cos(3)))
    True
    >>> x.value -= 0.1 * x.grad

    The ndarray methods (`sum`, `reshape`, ...) call the NumPy function of the same name.
    """

    __slots__ = ()
    __hash__ = Conversions.__hash__

    def __new__(cls, value: ArrayLike, name: str | None = None) -> Tensor:
        if not hasattr(HOOKS, "backward"):
            load_all(until=lambda: hasattr(HOOKS, "backward"))
        if HAS_LABELS[type(value)]:
            return HOOKS.keeping_labels(lambda values: HOOKS.variable(values, name), value)
        return HOOKS.variable(value, name)

    @property
    def grad(self) -> Any:
        """dy/d(this Tensor) from the latest `y.backward()` that reached it, or None."""
        return self.node.grad

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        self.node.grad = value

    def backward(self, cotangent: ArrayLike | None = None) -> None:
        """Set `.grad` to dy/dx on every Tensor x behind this one, y.

        An array y needs a `cotangent` v of its shape, and then sets v . dy/dx.
        """
        HOOKS.backward(self, cotangent)

    @property
    def name(self) -> str | None:
        return self.node.name

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Tensor:
        return np.real(self)  # type: ignore[return-value]

    @real.setter
    def real(self, value: ArrayLike) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Array:
        return np.imag(self)

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        if self.dtype.kind != "c":
            raise TypeError("A real array has no imaginary part to set.")
        self.imag[...] = value

    device = "cpu"

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return import_module("autograd_core.numpy")

    def _anew(self, is_array: bool) -> Tensor:
        return array_handle(self.node) if is_array else handle(self.node)

    def _detached(self) -> Tensor:
        return handle(self.node)

    def _receive(self, result: Array) -> Tensor:
        """Store a ufunc's result in this Tensor, by the rules of NumPy's `out=`."""
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"Cannot write {result.dtype} values into a {self.dtype} array.")
        if result.ndim > self.ndim:
            raise ValueError(f"Cannot write shape {result.shape} into shape {self.shape}.")
        self[...] = result
        return self

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Tensor]: ...
    else:
        __iter__ = None  # or Python would iterate over a scalar by indexing it

    def __getitem__(self, key: object) -> Tensor:
        return HOOKS.getitem(self, key)

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        HOOKS.setitem(self, key, value)

    def __copy__(self) -> Tensor:
        return self._detached()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def __repr__(self) -> str:
        try:
            contents = np.array2string(np.asarray(self.value), separator=", ", prefix="Tensor(")
            contents = contents if self.shape else str(self.value)
        except UnknownValueError:
            contents = f"shape={self.shape}, dtype={self.dtype}"
        name = self.node.name
        return f"Tensor({contents}, name={name!r})" if name else f"Tensor({contents})"


class ArrayTensor(Tensor):
    """Stands for an array, even `np.array(1.0)`. A scalar has no length, and `+=` replaces it."""

    __slots__ = ()
    _is_array = True

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a Tensor without axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, item: object) -> bool:
        return bool(np.any(self == item))

    def __pow__(self, other: ArrayLike) -> Tensor:  # type: ignore[override]
        # NumPy's operator squares truth values in int8, where its ufunc gives int64.
        is_square = type(other) is int and other == 2 and self.node.dtype.kind == "b"
        return np.square(self) if is_square else Tensor.__pow__(self, other)  # type: ignore[return-value]

    def __getitem__(self, key: object) -> Tensor:
        item = HOOKS.getitem(self, key)
        # NumPy's generators swap two rows of anything but an ndarray as they would a list's items.
        return item._detached() if item._is_array and is_shuffling(sys._getframe(1)) else item


def _only_on_values(attribute: str) -> property:
    def read(self: Tensor) -> object:
        if self._is_plain:
            return getattr(self._lent(), attribute)
        if calling_library():
            raise AttributeError(*self._conversion_error("an array").args)
        if hasattr(self._plain_type(), attribute):
            raise MissingAttributeError(f"A Tensor has no {attribute!r}, but its `.value` has.")
        raise AttributeError(f"A Tensor has no attribute {attribute!r}.")

    return property(read)


for _name in {*dir(np.ndarray), *dir(float)} - set(dir(Tensor)):
    if not _name.startswith("_"):
        setattr(Tensor, _name, _only_on_values(_name))
