"""The registry through which NumPy calls on Tensors reach their implementations."""

from collections.abc import Callable
from typing import Any, TypeVar

from autograd_core.graph.errors import UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])

# Keys are NumPy functions, ufuncs, (ufunc, method name) pairs, and the names of the Tensor
# operations that have no NumPy function: "getitem", "backward", ".T" and so on.
REGISTRY: dict[Any, Callable[..., Any]] = {}

# Functions that NumPy dispatches on their `like=` argument, which it then leaves out.
TAKE_LIKE: set[Any] = set()

# Each adds entries that need a heavy import, and so runs only after a lookup has missed.
LOADERS: list[Callable[[], Any]] = []


def implements(*keys: Any) -> Callable[[Function], Function]:
    """Register the decorated function as what each of `keys` does on Tensors."""

    def register(implementation: Function) -> Function:
        REGISTRY.update(dict.fromkeys(keys, implementation))
        return implementation

    return register


def load_all() -> None:
    for loader in LOADERS:
        loader()


def spelling(key: Any) -> str:
    """How a user writes the function that a registry key stands for."""
    if isinstance(key, tuple):
        return f"{spelling(key[0])}.{key[1]}"
    module = getattr(key, "__module__", None)
    return f"{module}.{key.__name__}" if module else key.__name__


def lookup(key: Any) -> Callable[..., Any]:
    if key not in REGISTRY:
        load_all()
    if key not in REGISTRY:
        raise UnsupportedError(
            f"{spelling(key)} is not supported on Tensors. Write it with supported functions, "
            "give it a rule with ag.primitive, or call it on `.value` if it needs no derivative."
        )
    return REGISTRY[key]
