"""Objects that stand in for SciPy's distributions, frozen or not."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, Concatenate, TypeVar

import numpy as np
import scipy.stats

from autograd_core.graph.snapshot import FLOAT64
from autograd_core.graph.tensor import as_float
from autograd_core.guards.tracing import watched
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast
from autograd_core.scipy._overriding import holds_tensor
from autograd_core.typing import Array, ArrayLike, P

D = TypeVar("D", bound="Distribution")


def double(data: ArrayLike) -> Array:
    """`data` as SciPy's distributions take it: in double precision, and without labels."""
    return cast(as_float(operand(data)), FLOAT64)


def method(for_tensors: Callable[Concatenate[D, P], Array]) -> Callable[Concatenate[D, P], Array]:
    """Leaves a call that holds no Tensor to SciPy's method of the same name."""
    quietly = np.errstate(all="ignore")(for_tensors)

    @functools.wraps(for_tensors)
    def either(self: D, /, *args: P.args, **kwargs: P.kwargs) -> Array:
        if not holds_tensor(*args, *kwargs.values()):
            return getattr(self._original, for_tensors.__name__)(*args, **kwargs)
        if "k" in kwargs:  # what SciPy calls the x of a discrete distribution
            return quietly(self, kwargs.pop("k"), *args, **kwargs)  # type: ignore[arg-type]
        return quietly(self, *args, **kwargs)

    return either


class _Proxy:
    """Has whatever else SciPy's object has."""

    _original: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_original":
            raise AttributeError(name)
        found = getattr(self._original, name)
        # The guards must see the generator that it draws from.
        return watched(found) if name in ("rvs", "random_state") else found

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._original, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._original)


class Distribution(_Proxy):
    """Calling it with its parameters freezes it."""

    _name: str

    def __init__(self, name: str) -> None:
        text = f"SciPy's `{name}`. The page on SciPy says which of its methods take Tensors."
        # Only its name: the guards would take SciPy's object for a reason to run plainly first.
        vars(self).update(_name=name, __doc__=text)

    @property
    def _original(self) -> Any:  # type: ignore[override]
        return getattr(scipy.stats, self._name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """SciPy's functions test the type of a distribution that they are given."""
        return type(self._original)

    def __call__(self, *args: ArrayLike, **kwargs: ArrayLike) -> Frozen:
        return Frozen(self, *args, **kwargs)

    freeze = __call__

    def __reduce__(self) -> tuple[Callable[[str], Distribution], tuple[str]]:
        return _named, (self._name,)

    def __repr__(self) -> str:
        return f"<autograd_core.scipy.stats.{self._name}>"


def _named(name: str) -> Distribution:
    return getattr(importlib.import_module(__package__), name)


class Frozen(_Proxy):
    """A distribution with its parameters, which its methods then leave out."""

    _given: functools.partial[Frozen]

    def __init__(self, family: Distribution, /, *args: ArrayLike, **kwargs: ArrayLike) -> None:
        # The guards watch what a partial holds.
        vars(self)["_given"] = functools.partial(family, *args, **kwargs)

    @functools.cached_property
    def _original(self) -> Any:  # type: ignore[override]
        given: Any = self._given
        return given.func._original(*given.args, **given.keywords)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Frozen if self._holds_tensor() else type(self._original)

    def _holds_tensor(self) -> bool:
        return holds_tensor(*self._given.args, *self._given.keywords.values())

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or not hasattr(type(self._given.func), name):
            return super().__getattr__(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, /, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        if not (self._holds_tensor() or holds_tensor(*args, *kwargs.values())):
            return getattr(self._original, name)(*args, **kwargs)
        given = self._given
        parameters = {key: x for key, x in given.keywords.items() if key != "seed"}
        return getattr(given.func, name)(*args, *kwargs.values(), *given.args, **parameters)

    def __reduce__(self) -> tuple[Callable[[], Frozen], tuple[()], dict[str, object]]:
        return self._given, (), vars(self)
