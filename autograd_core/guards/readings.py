"""Pieces of state as they were first read, each as an expression that is true while it lasts."""

import copy
import gc
import io
import operator
import pickle
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import CellType, MethodType
from typing import Any

import numpy as np

from autograd_core.graph.snapshot import same_contents, snapshot
from autograd_core.guards.origins import is_users_own
from autograd_core.guards.source import Scope, compiled
from autograd_core.typing import Function

_BY_VALUE = (int, float, str, bytes, range, slice, np.number, MethodType)
# Up to this many bytes, an array is compared inline with a copy of its bytes.
_INLINE_BYTES = 1 << 20
# Up to this many items, a list is compared inline.
_INLINE_ITEMS = 8


def same_value(a: object, b: object) -> bool:
    """Whether no function could tell two values apart, as it can 1 and True, or 0.0 and -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, float | slice | np.number):
        return repr(a) == repr(b)
    return isinstance(a, _BY_VALUE) and a == b


def still(scope: Scope, expression: str, value: object) -> str:
    """A check that `expression` gives `value`."""
    name = scope.name(value)
    if isinstance(value, _BY_VALUE) or type(value) is tuple:
        return f"({expression} is {name} or {scope.name(same_value)}({expression}, {name}))"
    return f"{expression} is {name}"


def members(container: Iterable[object]) -> tuple[object, ...]:
    if isinstance(container, dict):
        kind = OrderedDict if isinstance(container, OrderedDict) else dict
        return (*kind.keys(container), *kind.values(container))
    if isinstance(container, CellType):
        return tuple(gc.get_referents(container))
    return tuple(container.flat if isinstance(container, np.ndarray) else container)


def _same_members(container: Iterable[object], before: tuple[object, ...], same: Function) -> bool:
    now = members(container)
    return len(now) == len(before) and (all(map(operator.is_, now, before)) or same(now, before))


def remembered(cached: object) -> dict[object, object]:
    """What a function under `functools.lru_cache` holds, by identity."""
    parts = [each for each in gc.get_referents(cached) if each is not vars(cached)]
    table = parts.pop(max(k for k, each in enumerate(parts) if type(each) is dict))
    held: dict[object, object] = {id(each): each for each in parts}
    return held | {(id(key), id(result)): (key, result) for key, result in table.items()}


def shared_generator() -> object:
    """The one that libraries draw from, unless they are given one."""
    return np.random.random.__self__  # type: ignore[attr-defined]


class _Pickler(pickle.Pickler):
    """Writes a library's object, but only the identities of the user's objects in it."""

    def __init__(self, value: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        super().__init__(stream := io.BytesIO(), 5, buffer_callback=buffers.append)
        self._whole = value
        self.foreign: list[object] = []
        self.dump(value)
        self.text = stream.getvalue()
        self.buffers = [each.raw() for each in buffers]

    def reducer_override(self, value: object) -> Any:
        is_shared = "numpy.random" in sys.modules and value is shared_generator()
        if value is self._whole or not (is_shared or is_users_own(value)):
            return NotImplemented
        self.foreign += [] if is_shared else [value]
        return int, (id(value),)


class Readings:
    """The checks of one run. Only the first reading of anything counts: it precedes any change."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.nbytes = 0  # of the copies that it holds
        self._checks: dict[str, str] = {}
        self._copies: dict[str, list[bytes]] = {}  # of each pickle and its buffers
        # State that a run may fill in without that being an effect.
        self._caches: set[str] = set()
        # Checks that matter between calls only to code that can ask whether an attribute exists.
        self._absences: set[str] = set()
        self._once: set[str] = set()  # and those that never do

    def add(self, subject: str, check: str, is_cache: bool = False) -> None:
        self._checks.setdefault(subject, check)
        self._caches.update([subject] * is_cache)

    def value(self, expression: str, value: object) -> None:
        self.add(expression, still(self.scope, expression, value))

    def result(self, read: Callable[[], object]) -> None:
        name, first = self.scope.name(read), self.scope.name(copy.deepcopy(read()))
        self.add(name, f"{name}() == {first}", is_cache=True)

    def entry(self, table: str, key: str, entries: Mapping[str, object]) -> None:
        """An item of the dict that the expression `table` gives, or its absence."""
        if key in entries:
            self.value(f"{table}[{key!r}]", entries[key])
        else:
            self.add(f"{table}[{key!r}]", f"{key!r} not in {table}", is_cache=True)

    def absence(self, table: str, known: frozenset[str], names: set[str]) -> None:
        """That the dict has gained none of these names, to which the caller may go on adding."""
        gained = f"{table}.keys() & {self.scope.name(names)} <= {self.scope.name(known)}"
        self.add(table, gained, is_cache=True)
        self._absences.add(table)

    def contents(self, container: Iterable[object]) -> tuple[object, ...]:
        """The items of a list, dict, set, deque, cell or array of objects."""
        name, before = self.scope.name(container), members(container)
        given = ", ".join(map(self.scope.name, (container, before, same_value)))
        check = f"{self.scope.name(_same_members)}({given})"
        if type(container) in (dict, set) and not before:
            check = f"not {name}"
        elif type(container) is list and len(before) <= _INLINE_ITEMS:
            items = [still(self.scope, f"{name}[{k}]", item) for k, item in enumerate(before)]
            check = " and ".join([f"len({name}) == {len(before)}", *items])
        elif isinstance(container, CellType) and before:
            check = still(self.scope, f"{name}.cell_contents", before[0])
        self.add(name, check)
        return before

    def numbers(self, array: np.ndarray) -> None:
        """The elements of an array. A large one shares its copy with the graph's constant."""
        scope, name = self.scope, self.scope.name(array)
        self.nbytes += array.nbytes
        if array.nbytes > _INLINE_BYTES or not array.flags.forc or array.dtype.kind not in "fiub":
            self.add(name, f"{scope.name(same_contents)}({name}, {scope.name(snapshot(array))})")
            return
        # bytes.startswith is a memcmp on any C-contiguous buffer, with no copy.
        buffer, data = (name, array) if array.flags.c_contiguous else (f"{name}.T", array.T)
        self.add(
            name,
            f"{name}.shape == {array.shape} and {name}.dtype is {scope.name(array.dtype)} "
            f"and {scope.name(data.tobytes())}.startswith({buffer})",
        )

    def pickled(self, value: object) -> list[object]:
        """All the state of a library's object, such as a DataFrame. Gives the user's parts."""
        return self._pickled(self.scope.name(value), lambda: value)

    def narrow(self, value: object, part: Callable[[], object]) -> None:
        """From now on, check only a `part` of an object that was `pickled` and is unchanged."""
        subject = self.scope.name(value)
        del self._checks[subject]
        self.nbytes -= sum(map(len, self._copies[subject]))
        self._copies[subject].clear()
        self._pickled(subject, part)

    def _pickled(self, subject: str, read: Callable[[], object]) -> list[object]:
        first = _Pickler(read())
        copies = self._copies[subject] = [first.text, *[each.tobytes() for each in first.buffers]]
        self.nbytes += sum(map(len, copies))

        def is_same() -> bool:
            now = _Pickler(read())
            parts: list[bytes | memoryview] = [now.text, *now.buffers]
            sizes = [*map(len, parts)] == [*map(len, copies)]
            return sizes and all(map(bytes.startswith, copies, parts))

        self.add(subject, f"{self.scope.name(is_same)}()")
        return first.foreign

    def memoised(self, cached: Callable[..., object]) -> Iterable[object]:
        """That a cache has forgotten nothing; and, within this run, that it has learnt nothing."""
        name, held = self.scope.name(cached), remembered(cached)
        holds = f"{self.scope.name(remembered)}({name}).keys()"
        self.add(name, f"{holds} >= {self.scope.name(held)}.keys()", is_cache=True)
        self.add(holds, f"{holds} == {self.scope.name(held)}.keys()", is_cache=True)
        self._once.add(holds)
        return held.values()

    def changed(self, same: Function = same_value) -> list[bool]:
        """For each reading that no longer holds, whether it is more than a cache."""
        objects = {**self.scope.objects, self.scope.name(same_value): same}
        failed = [key for key, check in self._checks.items() if not _holds(check, objects)]
        return [key not in self._caches for key in failed]

    def guard(self, failure: str, absences: bool) -> list[str]:
        """Lines of Python that return `failure` if anything has changed."""
        checks = [
            f"    if not ({check}): return {failure}"
            for key, check in self._checks.items()
            if key not in self._once and (absences or key not in self._absences)
        ]
        return ["try:", *checks, "except Exception:", f"    return {failure}"] if checks else []


def _holds(check: str, namespace: dict[str, object]) -> bool:
    with suppress(Exception):  # what it reads may be gone
        return bool(eval(compiled(check, "eval"), namespace))
    return False
