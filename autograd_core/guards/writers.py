"""Which functions of Python, NumPy and SciPy may write to what they are given."""

import inspect
import operator
import re
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from types import MappingProxyType

import numpy as np

_IN_PLACE = {f"i{name.strip('_')}" for name in vars(operator)} & set(vars(operator))
FUNCTIONS = {*_IN_PLACE, "setattr", "delattr", "setitem", "delitem", "insort_left", "insort_right"}
# A container changes by the methods that its frozen counterpart lacks.
_FROZEN = {deque: tuple, list: tuple, set: frozenset, OrderedDict: MappingProxyType}
MUTATORS = {name for kind in _FROZEN for name in dir(kind) if not hasattr(_FROZEN[kind], name)}
MUTATORS -= {"copy", "maxlen", "__dict__"}
MUTATORS |= {"fill", "put", "resize", "partition", "byteswap", *[f"__{x}__" for x in FUNCTIONS]}

# As the name of a parameter, or of the function itself.
OUTPUT = re.compile(r"out|overwrite.*|copy|copyto|put.*|place|fill_diagonal|at")
# By name, since a callable object may hold data or be unhashable.
_parameters: dict[tuple[object, ...], list[inspect.Parameter] | None] = {}


def takes_output(function: Callable[..., object], count: int | None, *keywords: str) -> bool:
    """Whether a library's function may fill one of `count` arguments (None for any) or these."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    if (
        key := (type(function), module, getattr(function, "__qualname__", name))
    ) not in _parameters:
        _parameters[key] = None
        with suppress(ValueError):
            _parameters[key] = [*inspect.signature(function).parameters.values()]
    if isinstance(function, np.ufunc):
        names = [*["x"] * function.nin, "out"]
    elif (found := _parameters[key]) is None:  # of such functions, np.dot has `out` the earliest
        names = [] if module == "builtins" else ["a", "b", "out"]
    else:
        names = [each.name for each in found if count is None or each.kind < each.KEYWORD_ONLY]
    return any(map(OUTPUT.fullmatch, [name, *names[:count], *keywords]))
