"""How a Tensor reaches the layers above: NumPy's functions by a registry, the rest by hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from autograd_core.graph.errors import UnsupportedError

if TYPE_CHECKING:
    from autograd_core.graph.tensor import Tensor
    from autograd_core.typing import ArrayLike, Function

    # A NumPy function, a ufunc, or a ufunc with the name of one of its methods.
    Key = Function | tuple[np.ufunc, str]

Implementation = TypeVar("Implementation", bound="Function")

REGISTRY: dict[Key, Function] = {}

# Functions that NumPy dispatches on their `like=` argument, which it then leaves out.
TAKE_LIKE: set[Function] = set()

# A result without axes is a scalar, unless it comes from a function that always makes an array,
# or from one that passes on its argument's memory.
GIVE_ARRAYS: set[Function] = set()
GIVE_VIEWS: set[Function] = set()

# Each fills in entries or hooks that need a heavy import, and so runs only when one is missed.
LOADERS: list[Callable[[], object]] = []


class Hooks:
    """The operations that have no NumPy function. The module that defines each one sets it."""

    variable: Callable[[ArrayLike, str | None], Tensor]
    operand: Callable[[ArrayLike], Any]
    current: Function
    getitem: Callable[[Tensor, object], Tensor]
    setitem: Callable[[Tensor, object, ArrayLike], None]
    backward: Callable[[Tensor, ArrayLike | None], None]
    ufunc_with_options: Function
    record_pair: Function
    call_untraced: Function
    rerolled: Function  # set by the time anything is captured for the compiler
    only_if: Function  # likewise
    sparse_operator: Function
    # For calls in which a Tensor meets labelled data.
    labelled_ufunc: Function
    labelled_function: Function
    keeping_labels: Callable[[Function, object], Any]


HOOKS = Hooks()


def inner_ufunc(function: Any) -> Any:
    """With SCIPY_ARRAY_API set, SciPy wraps its ufuncs, and it is these that reach a Tensor."""
    inner = getattr(function, "__wrapped__", None)
    return inner if isinstance(inner, np.ufunc) else function


def implements(*keys: Key) -> Callable[[Implementation], Implementation]:
    """Register the decorated function as what each of `keys` does on Tensors."""

    def register(implementation: Implementation) -> Implementation:
        REGISTRY.update(dict.fromkeys(map(inner_ufunc, keys), implementation))
        return implementation

    return register


def load_all(until: Callable[[], bool] = lambda: False) -> None:
    for loader in LOADERS:
        if not until():
            loader()


def spelling(key: Key) -> str:
    """How a user writes the function that a registry key stands for."""
    if isinstance(key, tuple):
        return f"{spelling(key[0])}.{key[1]}"
    module = getattr(key, "__module__", None)
    return f"{module}.{key.__name__}" if module else key.__name__


def lookup(key: Key) -> Function:
    if key not in REGISTRY:
        load_all()
    if key not in REGISTRY:
        raise UnsupportedError(
            f"{spelling(key)} is not supported on Tensors. Write it with supported functions, "
            "give it a rule with ag.primitive, or call it on `.value` if it needs no derivative."
        )
    return REGISTRY[key]
