"""One piece of state as it was before a capture: how to check it, and how to put it back."""

import datetime
import keyword
import numbers
import operator
import pathlib
import pickle
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import (
    CellType,
    CodeType,
    DynamicClassAttribute,
    EllipsisType,
    MethodType,
    NoneType,
    NotImplementedType,
)
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.snapshot import same_contents, snapshot
from autograd_core.jitting.guards.source import Scope

# Immutable, and holding nothing that is not.
ATOMS = (
    *(int, float, str, bytes, range, slice, numbers.Number),
    *(NoneType, EllipsisType, NotImplementedType, CodeType, DynamicClassAttribute),
    *(np.bool_, np.datetime64, np.dtype, np.ufunc, np.finfo, np.iinfo),
    *(datetime.date, datetime.timedelta, pathlib.PurePath, re.Pattern),
)
_BY_VALUE = (int, float, str, bytes, range, slice, np.number, MethodType)
# Up to this many bytes, an array is compared inline with a copy of its bytes.
_INLINE_BYTES = 1 << 20


class Reading(NamedTuple):
    subject: str  # which piece of state it is
    check: str  # an expression that is true while the state is the same
    restore: Callable[[], Any] = lambda: None
    # False for state that matters only if the function itself changes it.
    every_call: bool = True


def same_value(a: Any, b: Any) -> bool:
    """Whether no function could tell two values apart, as it can 1 and True, or 0.0 and -0.0."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, float | slice | np.number):
        return repr(a) == repr(b)
    return isinstance(a, _BY_VALUE) and a == b


def still(scope: Scope, expression: str, value: Any) -> str:
    """A check that `expression` gives `value`."""
    name = scope.name(value)
    if isinstance(value, _BY_VALUE) or type(value) is tuple:
        return f"({expression} is {name} or {scope.name(same_value)}({expression}, {name}))"
    return f"{expression} is {name}"


def entry(scope: Scope, table: dict[str, Any], key: str) -> Reading:
    """A variable in a module's globals, or its absence."""
    name = scope.name(table)
    if key not in table:
        return Reading(f"{name}[{key}]", f"{key!r} not in {name}", partial(table.pop, key, None))
    check = still(scope, f"{name}[{key!r}]", table[key])
    return Reading(f"{name}[{key}]", check, partial(table.__setitem__, key, table[key]))


def attribute(scope: Scope, owner: Any, name: str, value: Any) -> Reading:
    """An attribute that `owner` stores as `value`, or that a class inherits."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    if isinstance(owner, type):
        holder = next(base for base in owner.__mro__ if name in vars(base))
        restore = partial(setattr, owner, name, value)
        is_plain = is_plain and getattr(owner, name, None) is value  # unlike a classmethod
    else:
        holder, restore = owner, partial(object.__setattr__, owner, name, value)
    subject = f"{scope.name(owner)}.{name}"
    expression = subject if is_plain else f"{scope.name(holder)}.__dict__[{name!r}]"
    return Reading(subject, still(scope, expression, value), restore)


def cell_contents(cell: CellType) -> list[Any]:
    with suppress(ValueError):
        return [cell.cell_contents]
    return []


def empty_cell(scope: Scope, cell: CellType) -> Reading:
    check = f"not {scope.name(cell_contents)}({scope.name(cell)})"
    return Reading(
        f"{scope.name(cell)}.cell_contents", check, partial(delattr, cell, "cell_contents")
    )


def empty_slot(scope: Scope, owner: Any, name: str) -> Reading:
    check = f"not hasattr({scope.name(owner)}, {name!r})"
    return Reading(f"{scope.name(owner)}.{name}", check, partial(delattr, owner, name))


def attribute_count(scope: Scope, owner: Any, assigned: set[str] | None = None) -> Reading:
    """That `owner` has gained no attribute, which might hide a method or hold a result.

    Restoring removes the new ones, or only those whose labels are in `assigned` by then.
    """
    known = set(vars(owner))

    def restore() -> None:
        for name in set(vars(owner)) - known:
            if assigned is None or f".{name}" in assigned:
                (delattr if isinstance(owner, type) else object.__delattr__)(owner, name)

    count = f"len({scope.name(owner)}.__dict__)"
    return Reading(count, f"{count} == {len(known)}", restore)


def members(container: Any) -> tuple[Any, ...]:
    if isinstance(container, Mapping):
        return (*container, *container.values())
    return tuple(container)


def _same_members(container: Any, before: tuple[Any, ...]) -> bool:
    now = members(container)
    return len(now) == len(before) and (
        all(map(operator.is_, now, before)) or same_value(now, before)
    )


def contents(scope: Scope, container: Any) -> Reading:
    """The items of a list, deque, set or dict."""
    name, before = scope.name(container), members(container)
    is_mapping = isinstance(container, Mapping)
    items = dict(container) if is_mapping else before

    def restore() -> None:
        container.clear()
        (container.update if is_mapping or isinstance(container, set) else container.extend)(items)

    if type(container) is list and len(container) <= 8:
        checks = [still(scope, f"{name}[{k}]", item) for k, item in enumerate(container)]
        return Reading(name, " and ".join([f"len({name}) == {len(container)}", *checks]), restore)
    return Reading(name, f"{scope.name(_same_members)}({name}, {scope.name(before)})", restore)


def numbers_in(scope: Scope, array: np.ndarray) -> Reading:
    """The elements of an array. A large one shares its copy with the graph's constant."""
    name, copy = scope.name(array), snapshot(array)
    restore = partial(np.copyto, array, copy)
    if array.nbytes > _INLINE_BYTES or not array.flags.forc or array.dtype.kind not in "fiub":
        return Reading(name, f"{scope.name(same_contents)}({name}, {scope.name(copy)})", restore)
    # bytes.startswith is a memcmp on any C-contiguous buffer, with no copy.
    buffer, data = (name, array) if array.flags.c_contiguous else (f"{name}.T", array.T)
    check = (
        f"{name}.shape == {array.shape} and {name}.dtype is {scope.name(array.dtype)} "
        f"and {scope.name(data.tobytes())}.startswith({buffer})"
    )
    return Reading(name, check, restore)


def pickled(scope: Scope, value: Any) -> Reading:
    """All the state of a library's object, such as a DataFrame. Raises if it has no pickle."""
    name, dumps = scope.name(value), scope.name(pickle.dumps)
    return Reading(name, f"{dumps}({name}, 5) == {scope.name(pickle.dumps(value, 5))}")


def random_state(scope: Scope, generator: Any) -> Reading:
    """The state of a random.Random, a RandomState or a BitGenerator."""
    if hasattr(generator, "getstate"):
        get, put = generator.getstate, generator.setstate
    elif hasattr(generator, "get_state"):
        get, put = partial(generator.get_state, legacy=False), generator.set_state
    else:
        get, put = partial(getattr, generator, "state"), partial(setattr, generator, "state")
    before = get()

    def undisturbed() -> bool:
        return pickle.dumps(get()) == pickle.dumps(before)

    check = f"{scope.name(undisturbed)}()"
    return Reading(scope.name(generator), check, partial(put, before), every_call=False)
