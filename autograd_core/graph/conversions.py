"""A Tensor as Python sees it: which type it passes for, and what it can be converted to."""

import math
import operator
import sys
from abc import ABCMeta
from contextlib import suppress
from typing import Any, cast

import numpy as np

from autograd_core.graph.callers import (
    conversion_advice,
    is_shuffling,
    is_tensor_aware,
    knows_tensors,
    lookup_in,
    root_finders_caller,
)
from autograd_core.graph.errors import ConversionError, UnknownValueError, UnsupportedError
from autograd_core.graph.handles.base import Handle
from autograd_core.graph.labels import calling_library, is_sparse_operator_asking
from autograd_core.graph.snapshot import MASKED_ADVICE, is_differentiable
from autograd_core.typing import Array, DType, Function

_ABC_CHECK = ABCMeta.__instancecheck__.__code__


class Conversions(Handle):
    __slots__ = ()

    def _plain_type(self) -> type:
        """The type of what a plain call would have in place of this Tensor."""
        return np.ndarray if self._is_array else self.dtype.type

    def _stands_for(self) -> type:
        """That type, if this Tensor is plain data or has no numbers yet; otherwise its own."""
        return self._plain_type() if self.node.value is None or self._is_plain else type(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` and `match` answer inside a transform as they do in a plain call."""
        caller = sys._getframe(1)
        if is_abstract := caller.f_code is _ABC_CHECK:
            caller = caller.f_back or caller
        if knows_tensors(caller) or self.node.trace.holds_variables:  # type: ignore[union-attr]
            return type(self)
        if is_tensor_aware(caller.f_globals.get("__name__")):
            return self._stands_for()
        if is_abstract and is_shuffling(caller):
            return list  # NumPy warns of all else that its items may be views
        is_operand = not self._is_plain and is_sparse_operator_asking()
        return type(self) if is_operand else self._plain_type()

    @__class__.setter
    def __class__(self, kind: type) -> None:
        vars(object)["__class__"].__set__(self, kind)

    def _conversion_error(self, target: str) -> TypeError:
        if (library := calling_library()) == "numpy.ma":
            return UnsupportedError(MASKED_ADVICE)
        if library:
            return ConversionError(
                f"{library} converts a Tensor here, which would lose its graph. Call .to_numpy() "
                "on the data first, as in `frame.to_numpy() @ t`, and keep Tensors out of tables."
            )
        message, codes = conversion_advice(target)
        self.node.trace.refused = dict.fromkeys(codes, message)  # type: ignore[union-attr]
        error = ConversionError(message)
        error.within_scipy = root_finders_caller()
        return error

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> np.ndarray:
        if self._is_plain:
            return np.array(self._lent(), dtype, copy=copy)
        if self.dtype.kind == "b" and not calling_library():  # a mask, for a plain array
            with suppress(UnknownValueError):
                mask = np.array(self._answer(), dtype)
                mask.flags.writeable = bool(copy)  # a write would not reach this Tensor
                return mask
        if is_sparse_operator_asking():
            return np.array(None)  # on which it hands over to this Tensor's reflected operator
        if not is_differentiable(self.dtype) and not calling_library():
            raise ConversionError(
                "Under jit and vmap, a plain array cannot be indexed or filled by a Tensor. "
                "For a[t], write np.array(a)[t] with autograd_core.numpy, or "
                "np.asarray(a, like=t)[t], or use np.where."
            )
        raise self._conversion_error("a NumPy array")

    def __complex__(self) -> complex:
        return complex(self.value if self._is_plain else float(self))

    def __float__(self) -> float:
        if self._is_plain:
            return float(self.value)
        raise self._conversion_error("a Python float")

    def __bool__(self) -> bool:
        return bool(self != 0 if self.dtype.kind in "fc" else self._answer())

    def _rounded(self, rounding: Function) -> np.ndarray:
        node, value = self.node, self._answer(rounding)
        if node.trace and self.dtype.kind == "f":
            node.trace.note_choice(None, (node,), rounding(value))
        return value

    def __int__(self) -> int:
        return int(self._rounded(np.trunc))

    __trunc__ = __int__

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"A Tensor of {self.dtype}{list(self.shape)} cannot be an integer.")
        return operator.index(self._answer())

    def __floor__(self) -> int:
        return math.floor(self._rounded(np.floor))

    def __ceil__(self) -> int:
        return math.ceil(self._rounded(np.ceil))

    def __reduce__(self) -> str | tuple:
        if self._is_plain:
            return self.value.__reduce__()
        raise self._conversion_error("a pickle")

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return (
            round(self._answer(np.rint))
            if ndigits is None
            else np.round(cast(Array, self), ndigits)
        )

    def __hash__(self) -> int:
        """A number is found by its value, as in `x in {0, 1}`, unless it is a key itself.

        A key goes by identity, or a cache would answer with results that have no graph.
        """
        trace: Any = self.node.trace
        if self.shape or trace.holds_variables:
            return object.__hash__(self)
        if self._is_plain:
            return hash(self.value)
        lookup = lookup_in(sys._getframe(1)) if self.node.serial not in trace.keys else None
        if self.node.value is None:
            raise UnknownValueError("Under jit, vmap and checkpoint a number cannot be a dict key.")
        if lookup == "get":
            raise ConversionError(
                "A dict's `get` looks up a Tensor, but what it holds has no derivative in the key. "
                "Look up `x.value`, or memoise with functools.cache."
            )
        if lookup:
            return hash(self.value)
        trace.keys.add(self.node.serial)
        return object.__hash__(self)
