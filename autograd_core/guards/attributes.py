"""The attributes of the objects that a run reaches, followed by name alone.

Once a line has mentioned `.scale`, the `scale` of every such object is watched. That errs on the
safe side.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import NamedTuple

from autograd_core.guards.origins import is_tensor_aware
from autograd_core.guards.readings import Readings


class _Owner(NamedTuple):
    value: object
    table: str  # the expression for its dict
    known: frozenset[str]  # the attributes that it had when it was reached
    inherited: frozenset[str]  # those of its class, which one of its own would hide
    is_followed: bool


def is_fixed(value: object) -> bool:
    """Whether it is code that is never changed, and so needs no checks."""
    return isinstance(value, type | FunctionType) and is_tensor_aware(value.__module__)


class Attributes:
    """Reads each attribute when both its owner and its name are known, and `follow`s its value."""

    def __init__(self, readings: Readings, follow: Callable[[Iterable[object]], None]) -> None:
        self._readings, self._follow = readings, follow
        self.names: set[str] = set()
        # For the code of each special method, the names by which Python calls it unmentioned.
        self.special_names: dict[int, set[str]] = defaultdict(set)
        self.are_all_exposed = False
        self._owners: dict[int, _Owner] = {}
        self._exposed: set[int] = set()

    def add_owner(self, value: object, is_followed: bool = True) -> None:
        stored: Mapping[str, object] = getattr(value, "__dict__", {})
        scope, is_instance = self._readings.scope, not isinstance(value, type | ModuleType)
        has_own_table = is_instance and hasattr(value, "__dict__")
        table = f"{scope.name(value)}.__dict__" if has_own_table else scope.name(stored)
        bases = type(value).__mro__[:-1] if is_instance and type(value) is not FunctionType else ()
        inherited = {name: held for base in bases[::-1] for name, held in vars(base).items()}
        slots = [name for name, held in inherited.items() if type(held) is MemberDescriptorType]
        known = frozenset([*stored, *slots])
        hiding = frozenset(inherited if has_own_table else ()) - known
        owner = self._owners[id(value)] = _Owner(value, table, known, hiding, is_followed)
        self._readings.absence(table, known, self.names)
        for name in [x for x in stored if x[:2] == "__"] if is_followed and not is_instance else ():
            method = getattr(stored[name], "__func__", stored[name])
            if isinstance(method, FunctionType):
                for each in (method, inspect.unwrap(method)):
                    self.special_names[id(getattr(each, "__code__", None))].add(name)
            elif callable(method) and not isinstance(method, type):
                self._look_up(owner, {name})
        self._look_up(owner, self.names)
        if isinstance(value, type) and not is_fixed(value):
            self._count(owner)  # it may gain a special method
        if self.are_all_exposed:
            self.expose(value)

    def mention(self, names: set[str]) -> None:
        if new := names - self.names:
            self.names |= new
            for owner in self._owners.values():
                self._look_up(owner, new)

    def expose(self, value: object) -> None:
        """Watch every attribute of an object, since code that is not followed may read any."""
        owner = self._owners.get(id(value))
        if owner and owner.is_followed and id(value) not in self._exposed:
            self._exposed.add(id(value))
            names = {name for name in owner.known if not name.startswith("__")}
            self._look_up(owner, names | {"__match_args__"})
            self._count(owner)

    def expose_all(self) -> None:
        self.are_all_exposed = True
        for owner in self._owners.values():
            self.expose(owner.value)

    def _count(self, owner: _Owner) -> None:
        count = len(getattr(owner.value, "__dict__", ()))
        self._readings.add(f"len({owner.table})", f"len({owner.table}) == {count}", is_cache=True)

    def _look_up(self, owner: _Owner, names: set[str]) -> None:
        for name in sorted(names & owner.known | names & owner.inherited):
            stored = getattr(owner.value, "__dict__", {})
            is_slot = type(getattr(type(owner.value), name, None)) is MemberDescriptorType
            if is_slot and name not in stored:
                held = getattr(owner.value, name, NotImplemented)
                subject = self._readings.scope.name(owner.value)
                self._readings.value(f"getattr({subject}, {name!r}, NotImplemented)", held)
            elif not (callable(held := stored.get(name)) and is_fixed(owner.value)):
                self._readings.entry(owner.table, name, stored)
            self._follow([held])
