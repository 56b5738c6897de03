"""What transforms return: objects that are named, bound and pickled as functions are."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from autograd_core.typing import Function

Transform = TypeVar("Transform", bound=Function)


class Wrapper:
    """Stands for `_transform(__wrapped__)`, and pickles as that call."""

    __wrapped__: Function
    __name__: str
    __qualname__: str
    _transform: Function

    def __reduce__(self) -> str | tuple[Function, tuple[object, ...]]:
        if _named(self) is self and self.__module__ != "__main__":
            return self.__qualname__
        function = self.__wrapped__
        is_decorated = isinstance(function, FunctionType) and isinstance(_named(function), Wrapper)
        return self._transform, (self._undecorated if is_decorated else function,)

    @functools.cached_property
    def _undecorated(self) -> Function:
        """The function beneath the decorators, which have taken its name, under one of its own.

        pickle can then refer to it, and joblib can send a script's function by value.
        """
        original = self.__wrapped__
        if not isinstance(original, FunctionType):
            return cast(Wrapper, original)._undecorated
        parts = original.__code__, original.__globals__, None, original.__defaults__
        copy = FunctionType(*parts, original.__closure__)
        copy.__kwdefaults__, copy.__module__ = original.__kwdefaults__, original.__module__
        copy.__qualname__ = f"{original.__qualname__}._undecorated"
        return copy


def _named(value: Any) -> object:
    """What the name of `value` now refers to."""
    path = getattr(value, "__qualname__", "").split(".")
    return functools.reduce(
        lambda x, name: getattr(x, name, None), path, sys.modules.get(value.__module__)
    )


class _Transformed(Wrapper, functools.partial):
    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def transformation(transform: Transform) -> Transform:
    """Gives what `transform` returns the signature of its function, and a name such as grad(f)."""

    @functools.wraps(transform)
    def apply(fun: Function, *options: Any, **more: Any) -> Function:
        if not callable(fun):
            raise TypeError(f"{transform.__name__} takes a function, not {type(fun).__name__}.")
        made = _Transformed(transform(fun, *options, **more))
        name = getattr(fun, "__name__", type(fun).__name__)
        made.__name__ = made.__qualname__ = f"{transform.__name__}({name})"
        made.__wrapped__, made.__doc__ = fun, None
        made._transform = functools.partial(_with_options, apply, options, more)
        return made

    return cast(Transform, apply)


def _with_options(transform: Function, options: tuple, more: dict, function: Function) -> Function:
    return transform(function, *options, **more)
