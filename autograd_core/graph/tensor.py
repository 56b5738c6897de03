"""Tensor: a handle on a node that behaves like a NumPy array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_core.graph.dispatch import REGISTRY, TAKE_LIKE, lookup, spelling
from autograd_core.graph.errors import ConversionError, UnknownValueError, UnsupportedError
from autograd_core.graph.node import Node, Shape

_new = object.__new__

# A failing isinstance is slow enough to show in the time of a small gradient.
PLAIN_TYPES = frozenset({np.ndarray, np.float64, float, int})


def handle(node: Node) -> Tensor:
    tensor = _new(Tensor)
    tensor.node = node
    return tensor


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self: REGISTRY[ufunc](self)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def operate(self: Tensor, other: Any) -> Any:
        implementation: Any = REGISTRY.get(ufunc) or lookup(ufunc)
        node: Any = self.node
        trace = node.trace
        # In scalar code, the general path's search for the innermost trace is much of the work.
        if trace.direct and hasattr(implementation, "pullback"):
            plain = type(other) in PLAIN_TYPES
            if plain or (isinstance(other, Tensor) and other.node.trace is trace):
                second = other if plain else other.node
                if reflected:
                    return trace.record_pair(implementation, second, node)
                return trace.record_pair(implementation, node, second)
        return implementation(other, self) if reflected else implementation(self, other)

    return operate


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    operate = _operator(ufunc)

    def update(self: Tensor, other: Any) -> Any:
        result = operate(self, other)
        # Like NumPy's, scalars are immutable: `total += x` rebinds the name.
        return self.receive(result) if self.node.shape else result

    return update


def _equality(ufunc: np.ufunc) -> Callable[..., Any]:
    def compare(self: Tensor, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return REGISTRY[ufunc](self, other)

    return compare


def _ndarray_attribute(name: str) -> property:
    def read(self: Tensor) -> Any:
        getter = REGISTRY.get(f".{name}")
        if getter is None:
            raise AttributeError(f"A Tensor has no attribute {name!r}, but its `.value` has.")
        return getter(self)

    return property(read)


def _require_receiver(out: Any) -> None:
    if out is not None and not isinstance(out, Tensor):
        raise ConversionError(
            "Writing a Tensor into a plain array would lose its graph. Use `a = a + t` in "
            "place of `a += t`, or make the array with np.zeros(shape, like=t)."
        )


class Tensor:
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

    __slots__ = ("_rows", "node")
    node: Node
    _rows: Any  # set only if this turns into a numpy_api.filling.Filling

    # Makes `series * tensor` come here rather than convert the Tensor.
    __pandas_priority__ = 5000

    def __new__(cls, value: Any, name: str | None = None) -> Tensor:
        return lookup("variable")(value, name)

    @property
    def value(self) -> Any:
        """The NumPy value, cut off from the graph."""
        value: Any = self
        while isinstance(value, Tensor):
            value = value.node.value
        if value is None:
            raise UnknownValueError(
                "Python asked for the value of a Tensor while jit, vmap or checkpoint knew only "
                "its shape. Use np.where in place of `if` or a boolean index."
            )
        if isinstance(value, np.ndarray):
            value = value.view() if value.ndim else value[()]
            if value.ndim:
                value.flags.writeable = False
        return value

    @value.setter
    def value(self, value: Any) -> None:
        raise AttributeError("Only a variable made by ag.Tensor(...) can be given a new value.")

    @property
    def grad(self) -> Any:
        """dy/d(this Tensor) from the latest `y.backward()` that reached it, or None."""
        return self.node.grad

    @grad.setter
    def grad(self, value: Any) -> None:
        self.node.grad = value

    def backward(self, cotangent: Any = None) -> None:
        """Set `.grad` to dy/dx on every Tensor x behind this one, y.

        An array y needs a `cotangent` v of its shape, and then sets v . dy/dx.
        """
        REGISTRY["backward"](self, cotangent)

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

    def detached(self) -> Tensor:
        """A second handle on the same node, which later writes to this one do not move."""
        return handle(self.node)

    def layout(self) -> np.ndarray:
        """An array whose strides are those that NumPy would have given this Tensor."""
        return np.empty_like(self.value)

    def move_to(self, node: Node) -> None:
        """Write in place: nodes never change, so the handle moves to the new contents."""
        self.node = node

    def receive(self, result: Any) -> Tensor:
        """Store a ufunc's result in this Tensor, by the rules of NumPy's `out=`."""
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"Cannot write {result.dtype} values into a {self.dtype} array.")
        if result.ndim > self.ndim:
            raise ValueError(f"Cannot write shape {result.shape} into shape {self.shape}.")
        self[...] = result
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            return (REGISTRY.get(ufunc) or lookup(ufunc))(*args)
        key = ufunc if method == "__call__" else (ufunc, method)
        (out,) = options.pop("out", None) or (None,)
        _require_receiver(out)
        if method == "__call__":
            result = REGISTRY["ufunc_options"](ufunc, args, out, **options)
        else:
            result = lookup(key)(*args, **options)
        return result if out is None else out.receive(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        implementation = lookup(function)
        if "out" in options:
            options = dict(options)
            _require_receiver(out := options.pop("out"))
            result = self.__array_function__(function, types, args, options)
            if out is not None and out.shape != np.shape(result):
                raise ValueError(f"out has shape {out.shape}, but should have {np.shape(result)}.")
            return result if out is None else out.receive(result)
        if function in TAKE_LIKE:
            options = {**options, "like": self}
        try:
            return implementation(*args, **options)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            # The call itself failed: NumPy has an argument that the implementation lacks.
            raise UnsupportedError(
                f"{spelling(function)} does not support these arguments on Tensors: {error}"
            ) from None

    def _conversion_error(self, target: str) -> TypeError:
        return ConversionError(
            f"Converting a Tensor to {target} would lose its graph. Use NumPy's functions "
            "(np.exp, not math.exp; A @ t, not A.dot(t)), np.stack([...]) or "
            "np.array([...], like=t) to build an array, np.zeros(shape, like=t) for one to fill, "
            "or `.value` for the plain numbers."
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.dtype.kind != "f":
            raise ConversionError(
                "Under jit and vmap, a plain array cannot be indexed or filled by a Tensor. "
                "Write np.asarray(a, like=t)[t] for a[t], or use np.where."
            )
        raise self._conversion_error("a NumPy array")

    def __float__(self) -> float:
        raise self._conversion_error("a Python float")

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __floor__(self) -> int:
        return math.floor(self.value)

    def __ceil__(self) -> int:
        return math.ceil(self.value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar Tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __getitem__(self, key: Any) -> Any:
        return REGISTRY["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        REGISTRY["setitem"](self, key, value)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other  # type: ignore[operator]

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    if TYPE_CHECKING:  # a real __getattr__ would slow down every read of `.node`

        def __getattr__(self, attribute: str) -> Any: ...

    def __copy__(self) -> Tensor:
        return self.detached()

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    def __reduce__(self) -> Any:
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
        return round(self.value) if ndigits is None else np.round(self, ndigits)

    def __hash__(self) -> int:
        # `table.get(x)` and `x in {0, 1}` would miss, whatever a captured x turns out to be.
        if not self.shape and self.node.value is None:
            raise UnknownValueError("Under jit, vmap and checkpoint a number cannot be a dict key.")
        return object.__hash__(self)

    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}.items():
    setattr(Tensor, f"__{_name}__", _operator(_ufunc))
    setattr(Tensor, f"__r{_name}__", _operator(_ufunc, reflected=True))
    setattr(Tensor, f"__i{_name}__", _in_place(_ufunc))

for _name in set(dir(np.ndarray)) - set(dir(Tensor)):
    if not _name.startswith("_"):
        setattr(Tensor, _name, _ndarray_attribute(_name))
