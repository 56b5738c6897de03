"""Tensor: a handle on a node that behaves like a NumPy array."""

from __future__ import annotations

import math
import operator
import sys
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from autograd_core.graph.callers import conversion_advice
from autograd_core.graph.dispatch import (
    GIVE_ARRAYS,
    GIVE_VIEWS,
    HOOKS,
    REGISTRY,
    TAKE_LIKE,
    load_all,
    lookup,
    spelling,
)
from autograd_core.graph.errors import ConversionError, UnknownValueError, UnsupportedError
from autograd_core.graph.labels import (
    HAS_LABELS,
    calling_library,
    is_pandas_writing_in_place,
    is_sparse_operator_asking,
)
from autograd_core.graph.loans import lent
from autograd_core.graph.methods import ArrayMethods
from autograd_core.graph.node import Node
from autograd_core.graph.operators import PLAIN_TYPES as PLAIN_TYPES
from autograd_core.graph.operators import Operators
from autograd_core.graph.snapshot import MASKED_ADVICE, as_array, is_differentiable
from autograd_core.typing import Array, ArrayLike, DType, Function, Shape

_new = object.__new__
_ABC_CHECK = ABCMeta.__instancecheck__.__code__


def handle(node: Node) -> Tensor:
    tensor = _new(Tensor)
    tensor.node = node
    return tensor


def array_handle(node: Node) -> Tensor:
    """A handle that stands for an array, and so can be written to, even if it has no axes."""
    tensor = _new(Tensor if node.shape else _ArrayWithoutAxes)
    tensor.node = node
    return tensor


def as_float(data: ArrayLike) -> Any:
    """`data` as a Tensor or NumPy value of floats: integers become float64, float32 stays."""
    if HAS_LABELS[type(data)]:
        return HOOKS.keeping_labels(as_float, data)
    # A new handle, so that a captured Python float becomes a float64 as a real one does.
    if isinstance(data, Tensor):
        array: Any = array_handle(data.node) if data._is_array else handle(data.node)
    else:
        array = as_array(data) if type(data) is np.ndarray else as_array(data)[()]
    return array if is_differentiable(array.dtype) else array.astype(np.float64)


def _require_receiver(out: object) -> None:
    if out is not None and not isinstance(out, Tensor):
        raise ConversionError(
            "Writing a Tensor into a plain array would lose its graph. Use `a = a + t` in "
            "place of `a += t`, or make the array with autograd_core.numpy, or with "
            "np.zeros(shape, like=t)."
        )


def _in_numpy(error: TypeError, function: Function, args: Any, options: dict) -> Any:
    """NumPy's own result for a call that Tensors refuse, if these are all plain data."""

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor) and not value._is_plain:
            raise error
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        return value._lent() if isinstance(value, Tensor) else value

    return function(*plain(args), **{key: plain(value) for key, value in options.items()})


class Tensor(Operators, ArrayMethods):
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

    __slots__ = ("_pieces", "node")
    node: Node
    _pieces: Any  # set only if this turns into a numpy_api.filling.Filling
    _is_array = False  # whether, even without axes, it stands for an array and not a scalar
    _unlabelled: Tensor | None = None  # set only in a numpy_api.labelled.Labelled

    def __new__(cls, value: ArrayLike, name: str | None = None) -> Tensor:
        if not hasattr(HOOKS, "backward"):
            load_all(until=lambda: hasattr(HOOKS, "backward"))
        if HAS_LABELS[type(value)]:
            return HOOKS.keeping_labels(lambda values: HOOKS.variable(values, name), value)
        return HOOKS.variable(value, name)

    @property
    def value(self) -> Any:
        """The NumPy value, cut off from the graph."""
        value: Any = self
        while isinstance(value, Tensor):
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
        while isinstance(inner.node.value, Tensor):
            inner = inner.node.value
        if inner.node.value is not None or (is_differentiable(self.dtype) and not discrete):
            return self.value
        node = (discrete(inner) if discrete and is_differentiable(self.dtype) else inner).node
        return node.trace.answer(node)[()]  # type: ignore[union-attr]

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
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> np.dtype:
        return self.node.dtype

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

    @property
    def _is_plain(self) -> bool:
        """Whether it is an array from `autograd_core.numpy` that holds nothing traced so far."""
        return not self.node.trace.follows_inputs  # type: ignore[union-attr]

    def _lent(self) -> Any:
        """The value of plain data, for code that may take it for this array's memory."""
        return lent(self.value, self._owner()) if self.size and self.shape else self.value

    # `graph.handles` describes these four, which its subclasses override.

    def _owner(self) -> object:
        return self

    def _detached(self) -> Tensor:
        return handle(self.node)

    def _layout(self) -> np.ndarray:
        return np.empty_like(self.value)

    def _move_to(self, node: Node) -> None:
        self.node = node

    def _stands_for(self) -> type:
        """The type of what a plain call would have in place of this Tensor."""
        if self.node.value is not None and not self._is_plain:
            return type(self)
        return np.ndarray if self.shape or self._is_array else self.dtype.type

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` and `match` answer in a capture as they do in a plain call."""
        caller = sys._getframe(1)
        asker = (caller.f_back or caller if caller.f_code is _ABC_CHECK else caller).f_globals
        knows_tensors = asker.get("__name__", "").startswith(("autograd_core.", "pandas."))
        if knows_tensors or (not self._is_plain and is_sparse_operator_asking()):
            return type(self)
        return self._stands_for()

    @__class__.setter
    def __class__(self, kind: type) -> None:
        vars(object)["__class__"].__set__(self, kind)

    def _receive(self, result: Array) -> Tensor:
        """Store a ufunc's result in this Tensor, by the rules of NumPy's `out=`."""
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"Cannot write {result.dtype} values into a {self.dtype} array.")
        if result.ndim > self.ndim:
            raise ValueError(f"Cannot write shape {result.shape} into shape {self.shape}.")
        self[...] = result
        return self

    @property
    def __pandas_priority__(self) -> int:
        """Higher than pandas' own, so that `series * t` comes here rather than convert t."""
        if is_pandas_writing_in_place():
            raise ConversionError(
                "pandas cannot write a Tensor into a Series or DataFrame. Use `a = a + t` in "
                "place of `a += t`."
            )
        return 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        for arg in (*args, *options.get("out", ())) if options else args:
            if HAS_LABELS[type(arg)]:
                return HOOKS.labelled_ufunc(ufunc, method, *args, **options)
        try:
            if method == "__call__" and not options:
                return (REGISTRY.get(ufunc) or lookup(ufunc))(*args)
            return self._call_ufunc(ufunc, method, *args, **options)
        except (ConversionError, UnsupportedError) as error:
            if not self._is_plain:
                raise
            return _in_numpy(error, getattr(ufunc, method), args, options)

    def _call_ufunc(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        key = ufunc if method == "__call__" else (ufunc, method)
        (out,) = options.pop("out", None) or (None,)
        _require_receiver(out)
        if method == "__call__":
            result = HOOKS.ufunc_with_options(ufunc, args, out, **options)
        else:
            result = lookup(key)(*args, **options)
        return result if out is None else out._receive(result)

    def __array_function__(
        self, function: Function, types: object, args: tuple, options: dict
    ) -> Any:
        for arg in (*args, *options.values()) if options else args:
            if HAS_LABELS[type(arg)]:
                return HOOKS.labelled_function(function, args, options, self)
        try:
            return self._call(function, args, options)
        except (ConversionError, UnsupportedError) as error:
            if not self._is_plain:
                raise
            return _in_numpy(error, function, args, options)

    def _call(self, function: Function, args: tuple, options: dict) -> Any:
        implementation = lookup(function)
        if "out" in options:
            options = dict(options)
            _require_receiver(out := options.pop("out"))
            result = self._call(function, args, options)
            if out is not None and out.shape != np.shape(result):
                raise ValueError(f"out has shape {out.shape}, but should have {np.shape(result)}.")
            return result if out is None else out._receive(result)
        if function in TAKE_LIKE:
            options = {**options, "like": self}
        try:
            result = implementation(*args, **options)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            # The call itself failed: NumPy has an argument that the implementation lacks.
            raise UnsupportedError(
                f"{spelling(function)} does not support these arguments on Tensors: {error}"
            ) from None
        if function in GIVE_VIEWS or not isinstance(result, Tensor) or result.shape:
            return result
        if result._is_array == (function in GIVE_ARRAYS):
            return result
        return array_handle(result.node) if function in GIVE_ARRAYS else handle(result.node)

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
        return ConversionError(message)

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
        return bool(self._answer(lambda x: x != 0))

    def _rounded(self, rounding: Function) -> np.ndarray:
        node, value = self.node, self._answer(rounding)
        if node.trace and self.dtype.kind == "f":
            node.trace.note_choice(None, (node,), rounding(value))
        return value

    def __int__(self) -> int:
        return int(self._rounded(np.trunc))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"A Tensor of {self.dtype}{list(self.shape)} cannot be an integer.")
        return operator.index(self._answer())

    def __floor__(self) -> int:
        return math.floor(self._rounded(np.floor))

    def __ceil__(self) -> int:
        return math.ceil(self._rounded(np.ceil))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar Tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, item: object) -> bool:
        return bool(np.any(self == item))

    def __getitem__(self, key: object) -> Tensor:
        return HOOKS.getitem(self, key)

    def __setitem__(self, key: object, value: ArrayLike) -> None:
        HOOKS.setitem(self, key, value)

    def __copy__(self) -> Tensor:
        return self._detached()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def __reduce__(self) -> str | tuple:
        if self._is_plain:
            return self.value.__reduce__()
        raise self._conversion_error("a pickle")

    def __repr__(self) -> str:
        try:
            contents = np.array2string(np.asarray(self.value), separator=", ", prefix="Tensor(")
            contents = contents if self.shape else str(self.value)
        except UnknownValueError:
            contents = f"shape={self.shape}, dtype={self.dtype}"
        return f"Tensor({contents}, name={self.name!r})" if self.name else f"Tensor({contents})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._answer(np.rint)) if ndigits is None else np.round(self, ndigits)

    def __hash__(self) -> int:
        # `table.get(x)` and `x in {0, 1}` would miss, whatever a captured x turns out to be.
        if not self.shape and self.node.value is None:
            raise UnknownValueError("Under jit, vmap and checkpoint a number cannot be a dict key.")
        return hash(self.value) if self._is_plain and not self.shape else object.__hash__(self)


class _ArrayWithoutAxes(Tensor):
    """Stands for `np.array(1.0)`, which `+=` changes, where it would replace a scalar."""

    __slots__ = ()
    _is_array = True


def _only_on_values(attribute: str) -> property:
    def read(self: Tensor) -> object:
        if self._is_plain:
            return getattr(self._lent(), attribute)
        if calling_library():
            raise AttributeError(*self._conversion_error("an array").args)
        raise AttributeError(f"A Tensor has no attribute {attribute!r}, but its `.value` has.")

    return property(read)


for _name in set(dir(np.ndarray)) - set(dir(Tensor)):
    if not _name.startswith("_"):
        setattr(Tensor, _name, _only_on_values(_name))
