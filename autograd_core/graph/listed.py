"""Lists of numbers that a transform has made into lists of Tensors."""

from typing import Any

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.tensor import Tensor
from autograd_core.typing import Function


class TensorList(list):
    """A list that NumPy's functions take for an array, as they took the numbers it stands for."""

    __slots__ = ()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: object, **options: object
    ) -> object:
        return self.__array_function__(getattr(ufunc, method), (), args, options)

    def __array_function__(
        self, function: Function, types: object, args: tuple, options: dict
    ) -> object:
        return function(*map(_stacked, args), **{k: _stacked(x) for k, x in options.items()})


def _stacked(value: Any) -> Any:
    if type(value) is TensorList:
        return HOOKS.operand([_stacked(item) for item in value])
    return type(value)(map(_stacked, value)) if type(value) in (list, tuple) else value


def as_list(items: list) -> list:
    for item in items:
        if type(item) is not TensorList and (not isinstance(item, Tensor) or item.node.shape):
            return items
    return TensorList(items) if items else items
