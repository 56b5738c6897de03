"""NumPy's names, with functions that take lists of Tensors."""

import functools
import os
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import inner_ufunc
from autograd_core.graph.errors import ConversionError
from autograd_core.numpy_api.operands import holds_tensor, operand
from autograd_core.typing import Function

# NumPy's own `__getattr__` loads its rarer submodules, in a way that jit's guards can follow.
_SPECIAL_NAMES = (
    *("__all__", "__getattr__", "__version__"),
    *("__array_api_version__", "__array_namespace_info__"),
)
# These answer False for whatever they cannot convert.
_HIDE_ERRORS = (np.array_equal, np.array_equiv)


def _stacked(value: Any) -> Any:
    """Each list that holds Tensors as one Tensor, from the inside out, as far as shapes agree."""
    if not isinstance(value, list | tuple) or not holds_tensor(*value):
        return value
    items = list(map(_stacked, value))
    is_ragged = any(type(x) is list and holds_tensor(x) for x in items)
    return items if is_ragged or len({operand(x).shape for x in items}) > 1 else operand(items)


class Mirror:
    """One of NumPy's functions, to which it compares equal. `call` stands in for it.

    It is no Python function, so that jit's guards judge it by the function that it holds.
    """

    __wrapped__: Function

    def __init__(self, function: Function, call: Function | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._call = call or function

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        try:
            return self._call(*args, **options)
        except ConversionError:
            lists = [x for x in (*args, *options.values()) if isinstance(x, list | tuple)]
            if not holds_tensor(*lists):
                raise
        return _on_stacked(self._call, *args, **options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return Mirror(found) if name in ("reduce", "accumulate", "reduceat", "outer") else found

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == (other.__wrapped__ if isinstance(other, Mirror) else other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple:
        return Mirror, (self.__wrapped__, self._call)


def _on_stacked(function: Function, /, *args: object, **options: object) -> object:
    return function(*map(_stacked, args), **{key: _stacked(x) for key, x in options.items()})


def _mirrored(value: Any) -> object:
    if not isinstance(value, np.ufunc | type(np.sum)):  # only these ever hand a call over
        return value
    return Mirror(value, functools.partial(_on_stacked, value) if value in _HIDE_ERRORS else None)


def array_api_extensions() -> dict[str, SimpleNamespace]:
    """With its array API switched on, SciPy looks for its ufuncs in a Tensor's namespace."""
    if not os.environ.get("SCIPY_ARRAY_API"):
        return {}
    import scipy.special

    found = {name: inner_ufunc(value) for name, value in vars(scipy.special).items()}
    return {"special": SimpleNamespace(**{k: f for k, f in found.items() if type(f) is np.ufunc})}


def names_of(module: ModuleType) -> dict[str, object]:
    names = [name for name in vars(module) if name[0] != "_" or name in _SPECIAL_NAMES]
    return {name: _mirrored(vars(module)[name]) for name in names}
