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


for _name in (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "astype", "choose", "clip"),
    *("conj", "conjugate", "copy", "cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min"),
    *("nonzero", "prod", "put", "ravel", "repeat", "round", "searchsorted", "squeeze", "std"),
    *("sum", "swapaxes", "take", "trace", "var"),
):
    _method(_name, getattr(np, _name))

_method("reshape", lambda a, *shape, order="C": np.reshape(a, _spread(shape), order=order))
_method("transpose", lambda a, *axes: np.transpose(a, _spread(axes) if axes else None))
_method("flatten", lambda a, order="C": np.ravel(a, order).copy())
_method("compress", lambda a, condition, axis=None: np.compress(condition, a, axis))
_method("fill", np.copyto)
_method("sort", lambda a, *args, **options: np.copyto(a, np.sort(a, *args, **options)))
_method("partition", lambda a, *args, **options: np.copyto(a, np.partition(a, *args, **options)))
# These two raise the error that says how to get plain numbers.
_method("item", lambda a, *index: float(a))
_method("tolist", np.asarray)
_attribute("T", np.transpose)
_attribute("mT", np.matrix_transpose)
_attribute("real", np.real)
_attribute("imag", np.imag)
_attribute("itemsize", lambda a: a.dtype.itemsize)
_attribute("nbytes", lambda a: a.size * a.dtype.itemsize)
