"""Arrays that are built from Tensors, or made to be filled with them."""

from functools import partial
from typing import Any

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import INNERMOST, fillable
from autograd_core.numpy._mirroring import Mirror
from autograd_core.numpy_api.operands import holds_tensor, operand, weak_operand
from autograd_core.ops.elementwise import cast
from autograd_core.typing import Array, ArrayLike, Function


def _new(function: Function, *args: Any, **options: Any) -> Array:
    made = function(*args, **options)
    is_fillable = INNERMOST.get() and type(made) is np.ndarray and made.dtype.kind in "fc"
    if is_fillable and function in (np.empty, np.empty_like):
        made[...] = 0  # a stray NaN would be taken for a fault, and no two captures be alike
    return fillable(made) if is_fillable else made


def _diag(v: ArrayLike, k: int = 0) -> Array:
    return _new(np.diag, v, k) if np.ndim(v) == 1 else np.diag(v, k)  # a matrix gives a view


def _isscalar(element: object) -> bool:
    return not element._is_array if isinstance(element, Tensor) else np.isscalar(element)


def _converted(function: Function, *args: Any, **options: Any) -> Array:
    """What may share its memory with the argument stays plain, so that a write reaches both."""
    is_new = options.get("copy", function in (np.array, np.full)) or (
        args and type(args[0]) in (list, tuple, float, complex)
    )
    for arg in (*args, *options.values()):
        if isinstance(arg, Tensor):  # a list of them fails below, and comes again as one
            return function(*args, **{"like": arg, **options})
    return _new(function, *args, **options) if is_new else function(*args, **options)


def _full_like(a: ArrayLike, fill_value: ArrayLike, *args: Any, **options: Any) -> Array:
    if holds_tensor(fill_value) and not holds_tensor(a):
        a = np.asarray(a, like=operand(fill_value))
    return _new(np.full_like, a, fill_value, *args, **options)


class _Joiner:
    """np.r_ or np.c_."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Array:
        if not holds_tensor(key):
            return _new(self._original.__getitem__, key)
        items = list(key) if isinstance(key, tuple) else [key]
        directive = [items.pop(0)] if isinstance(items[0], str) else []
        items = [np.r_[x] if isinstance(x, slice) else weak_operand(x) for x in items]
        dtype = np.result_type(*items)
        pieces = [cast(operand(x), dtype) for x in items]
        if not directive and self._original is np.r_:
            return np.concatenate([np.atleast_1d(x) for x in pieces])
        if not directive:
            return np.concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in pieces], -1)
        # NumPy arranges the elements' numbers, and the elements follow.
        ends = np.cumsum([x.size for x in pieces])
        numbers = [
            np.arange(n - x.size, n).reshape(x.shape) for x, n in zip(pieces, ends, strict=True)
        ]
        return np.concatenate(pieces, axis=None)[self._original[(*directive, *numbers)]]


_CONVERTERS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.full)
_CONSTRUCTORS: tuple[Function, ...] = (
    *(np.zeros, np.empty, np.ones, np.eye, np.identity, np.tri, np.copy),
    *(np.zeros_like, np.empty_like, np.ones_like),
    *(np.arange, np.linspace, np.logspace, np.geomspace, np.fromfunction, np.pad, np.tile),
)
NAMES = {
    **{f.__name__: Mirror(f, partial(_new, f)) for f in _CONSTRUCTORS},
    **{f.__name__: Mirror(f, partial(_converted, f)) for f in _CONVERTERS},
    "full_like": Mirror(np.full_like, _full_like),
    "diag": Mirror(np.diag, _diag),
    "isscalar": Mirror(np.isscalar, _isscalar),
    "r_": _Joiner(np.r_),
    "c_": _Joiner(np.c_),
}
