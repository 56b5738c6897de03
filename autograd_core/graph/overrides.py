"""The protocols by which NumPy and pandas hand a call over to a Tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import (
    GIVE_ARRAYS,
    GIVE_VIEWS,
    HOOKS,
    REGISTRY,
    TAKE_LIKE,
    lookup,
    spelling,
)
from autograd_core.graph.errors import ConversionError, UnsupportedError
from autograd_core.graph.handles.base import Handle
from autograd_core.graph.labels import HAS_LABELS, is_pandas_writing_in_place
from autograd_core.graph.node import NO_PARAMS
from autograd_core.typing import Function


def _require_receiver(out: object) -> None:
    if out is not None and not isinstance(out, Handle):
        raise ConversionError(
            "Writing a Tensor into a plain array would lose its graph. Use `a = a + t` in "
            "place of `a += t`, or make the array with autograd_core.numpy, or with "
            "np.zeros(shape, like=t)."
        )


def _in_numpy(error: TypeError, function: Function, args: Any, options: dict) -> Any:
    """NumPy's own result for a call that Tensors refuse, if these are all plain data."""

    def plain(value: Any) -> Any:
        if isinstance(value, Handle) and not value._is_plain:
            raise error
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        return value._lent() if isinstance(value, Handle) else value

    return function(*plain(args), **{key: plain(value) for key, value in options.items()})


class Overrides(Handle):
    __slots__ = ()
    _anew: Callable[[bool], Handle]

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
                implementation: Any = REGISTRY.get(ufunc) or lookup(ufunc)
                if apply := getattr(implementation, "apply", None):  # a primitive: save a call
                    return apply(args, NO_PARAMS)
                return implementation(*args)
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
        is_array = function in GIVE_ARRAYS
        if not isinstance(result, Overrides):
            return np.asarray(result) if is_array and isinstance(result, np.generic) else result
        if result.shape or function in GIVE_VIEWS:
            return result
        # A scalar is NumPy's, even where the argument was one of Python's numbers.
        return result if is_array and result._is_array else result._anew(is_array)
