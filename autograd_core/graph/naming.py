"""Names for pictures, on Tensors and on the plain data that they are combined with."""

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.graph.tensor import Tensor

_REMEMBERED = 4096

# Plain values cannot carry a name, so the latest ones are known by their identity.
NAMED_DATA: OrderedDict[int, tuple[Callable[[], object], str]] = OrderedDict()


class _DistinctInt(int):
    """Python shares its small integers, and naming one must not name them all."""


def name(value: Any, label: str) -> Any:
    """Give `value` a name in pictures and explanations, and return it.

    >>> import autograd_core as ag
    >>> x = ag.Tensor(2.0, name="x")
    >>> ag.name(x * x, "u")
    Tensor(4.0, name='u')
    """
    if isinstance(value, Tensor):
        inner = value
        while isinstance(inner, Tensor):
            inner.node.name = label
            inner = inner.node.value
        return value
    if type(value) is int:
        value = _DistinctInt(value)
    elif type(value) in (float, complex):
        value = -(-value)  # noqa: B002  # a new object, distinct from equal literals
    reference = weakref.ref(value) if isinstance(value, np.ndarray) else lambda: value
    NAMED_DATA[id(value)] = reference, label
    if len(NAMED_DATA) > _REMEMBERED:
        NAMED_DATA.popitem(last=False)
    return value


def name_of(data: object) -> str | None:
    entry = NAMED_DATA.get(id(data))
    return entry[1] if entry and entry[0]() is data else None
