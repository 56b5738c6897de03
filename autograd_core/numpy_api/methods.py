"""The ndarray methods and attributes of a Tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import REGISTRY
from autograd_core.graph.tensor import Tensor


def _attribute(name: str, getter: Callable[[Tensor], Any]) -> None:
    REGISTRY[f".{name}"] = getter


def _method(name: str, function: Callable[..., Any]) -> None:
    _attribute(name, lambda tensor: partial(function, tensor))


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Both x.reshape(2, 3) and x.reshape((2, 3))."""
    return arguments[0] if len(arguments) == 1 else arguments


for _name in "all any astype copy clip cumprod cumsum diagonal dot max mean min prod ravel repeat squeeze std sum swapaxes take trace var".split():  # noqa: SIM905
    _method(_name, getattr(np, _name))

_method("reshape", lambda a, *shape, order="C": np.reshape(a, _spread(shape), order=order))
_method("transpose", lambda a, *axes: np.transpose(a, _spread(axes) if axes else None))
_method("flatten", lambda a, order="C": np.ravel(a, order).copy())
_method("item", float)
_attribute("T", np.transpose)
_attribute("mT", lambda a: np.swapaxes(a, -1, -2))
