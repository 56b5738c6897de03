"""The walk from the lines that a function runs to the state that they can read."""

import importlib.util
import inspect
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial, partialmethod
from operator import attrgetter, methodcaller
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.jitting.guards import libraries, readings
from autograd_core.jitting.guards.bytecode import (
    Line,
    Mentions,
    Reach,
    mentions_by_line,
    with_nested,
)
from autograd_core.jitting.guards.libraries import home_of, is_library, is_users
from autograd_core.jitting.guards.readings import ATOMS, Reading
from autograd_core.jitting.guards.state import State

# The label of what was reached by no name in the code: the function itself, or an argument.
ROOT = ""

_WRAPPERS: dict[Any, tuple[str, ...]] = {
    MethodType | classmethod | staticmethod: ("__func__", "__self__"),
    partial | partialmethod | cached_property: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    np.vectorize: ("pyfunc",),
}


@dataclass
class _Owner:
    """An object whose attributes are followed as lines come to mention them."""

    value: Any
    is_users: bool
    followed: set[str] = field(default_factory=set)
    reach: Reach | None = None


class Watch:
    """Reads the state that a line can reach, just before the line runs.

    Attributes and closed-over variables are followed by name alone: once a line has mentioned
    `.scale`, the `scale` of every object that is reached is watched. That errs on the safe side.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.state = State()
        self.lines: dict[str, Line] = {}  # for each label, the line to blame if it changes
        self.forbidden: set[str] = set()  # labels of what has effects or cannot be watched
        self.holds_tensor = False
        self.calls_unknown_code = False
        self._scope = self.state.scope
        self._assigned: set[str] = set()
        self._reach = Reach.NAMED
        self._seen: dict[tuple[int, str], Any] = {}
        self._owners: dict[int, _Owner] = {}
        self._memoised: list[Any] = []
        self._queue = deque((root, ROOT) for root in roots)
        self._walk()

    def has_seen(self, value: Any) -> bool:
        return any(value is seen for seen in self._seen.values())

    def see(self, line: Line, mentions: Mentions, namespace: dict[str, Any]) -> None:
        """Watch what a line mentions. `namespace` holds its function's globals."""
        self._reach = max(self._reach, mentions.reach)
        for label in mentions.labels:
            if label in mentions.assigned and label not in self._assigned:
                self._assigned.add(label)
                self.lines[label] = line
            self.lines.setdefault(label, line)
            if label.startswith("import "):
                self._import(label, namespace.get("__package__"))
        for name in mentions.globals:
            value = namespace.get(name, vars(sys.modules["builtins"]).get(name))
            self._read(readings.entry(self._scope, namespace, name), name, value)
        self._walk()
        while self._memoised:  # a remembered result hides the lines that computed it
            self.see_everything(self._owners.keys() - {id(self._memoised.pop())})

    def see_everything(self, excepted: Iterable[int] = ()) -> None:
        """Watch what any line of any function within reach mentions, whether it runs or not."""
        done = set(excepted)
        while waiting := [each.value for key, each in self._owners.items() if key not in done]:
            done.update(map(id, waiting))
            for owner in waiting:
                if isinstance(owner, FunctionType):
                    for code in with_nested(owner.__code__):
                        for number, mentions in mentions_by_line(code).items():
                            self.see(Line(code, number), mentions, owner.__globals__)
                elif not isinstance(owner, ModuleType):
                    kind = owner if isinstance(owner, type) else type(owner)
                    for name in libraries.special_methods(kind):
                        self._class_attribute(kind, name, f".{name}")
            self._walk()

    def _walk(self) -> None:
        self._follow_names()
        while self._queue:
            self._visit(*self._queue.popleft())
            if not self._queue:
                self._follow_names()

    def _read(self, reading: Reading, label: str, *values: Any) -> None:
        self.state.add(reading, label)
        self._follow(values, label)

    def _attribute(self, owner: Any, name: str, value: Any, label: str) -> None:
        self._read(readings.attribute(self._scope, owner, name, value), label, value)

    def _follow(self, values: Iterable[Any], label: str) -> None:
        plain = (float, int, str, bool, type(None))
        self._queue.extend((value, label) for value in values if type(value) not in plain)

    def _own(self, value: Any) -> None:
        self._owners.setdefault(id(value), _Owner(value, is_users(value)))

    def _visit(self, value: Any, label: str) -> None:
        if (id(value), label) in self._seen:
            return
        self._seen[id(value), label] = value
        if isinstance(value, Tensor):
            self.holds_tensor = True
        elif parts := next((v for k, v in _WRAPPERS.items() if isinstance(value, k)), None):
            self._follow([getattr(value, part, None) for part in parts], label)
        elif generator := libraries.generator_in(value):
            self._read(readings.random_state(self._scope, generator), label)
        elif is_users(value):
            self._users(value, label)
        elif libraries.has_effects(home_of(value)):
            self.forbidden.add(label)
        elif not self._container(value, label):
            self._foreign(value, label)

    def _container(self, value: Any, label: str) -> bool:
        if isinstance(value, tuple | frozenset):
            self._follow(value, label)
        elif isinstance(value, list | dict | set | deque | MappingProxyType):
            self._read(readings.contents(self._scope, value), label, *readings.members(value))
            self._follow([value.default_factory] if isinstance(value, defaultdict) else [], label)
        elif type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            self._read(readings.numbers_in(self._scope, value), label)
            self.state.nbytes += value.nbytes
        else:
            return False
        return True

    def _users(self, value: Any, label: str) -> None:
        """A function, class, module or object whose lines are seen as they run."""
        self._own(value)
        if isinstance(value, FunctionType):
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                if held := getattr(value, name):
                    self._attribute(value, name, held, label)
        if isinstance(value, FunctionType | type | ModuleType):
            count = readings.attribute_count(self._scope, value, self._assigned)
            self._read(count._replace(every_call=False), label)
            return
        self.state.add(readings.attribute(self._scope, value, "__class__", type(value)), label)
        if callable(value) and not isinstance(type(value).__call__, FunctionType):
            self._expect_unknown_code()  # an extension's function
        if hasattr(value, "__dict__"):
            self._read(readings.attribute_count(self._scope, value), label)
        if not self._container(value, label) and libraries.has_hidden_state(type(value)):
            self._whole(value, label)

    def _foreign(self, value: Any, label: str) -> None:
        """Anything from a library, whose lines are not seen."""
        home = home_of(value)
        if isinstance(value, ATOMS) or type(value) is object:
            if not libraries.is_pure(home):
                self._own(value)
            return
        if not libraries.is_pure(home):
            self._expect_unknown_code()
        is_code = isinstance(value, ModuleType) or (callable(value) and hasattr(value, "__name__"))
        if is_code and libraries.names_an_effect(value.__name__):
            self.forbidden.add(label)
        elif isinstance(value, FunctionType):  # such as grad(f), which closes over f
            for cell in value.__closure__ or ():
                self._follow(readings.cell_contents(cell), label)
        elif isinstance(value, BuiltinFunctionType | MethodWrapperType):
            if not isinstance(value.__self__, ModuleType):
                self._follow([value.__self__], label)
        elif isinstance(value, type | ModuleType):
            self._own(value)
        elif isinstance(value, attrgetter | methodcaller):
            self._reach = Reach.ANY
        elif "__wrapped__" in getattr(value, "__dict__", ()):
            self._follow([value.__wrapped__], label)
            if hasattr(value, "cache_clear") and id(value.__wrapped__) not in self._owners:
                self._memoised.append(value.__wrapped__)
        elif home.startswith("autograd_core"):
            self._follow(getattr(value, "__dict__", {}).values(), label)
        elif not is_code and home not in ("typing", "types"):
            self._own(value)
            self._whole(value, label)

    def _whole(self, value: Any, label: str) -> None:
        """An object whose state is out of sight, such as a DataFrame or a sparse matrix."""
        if isinstance(value, Iterator):
            self.forbidden.add(label)
            return
        try:
            self._read(readings.pickled(self._scope, value), label)
        except Exception:  # an object's own pickling may raise anything
            self.forbidden.add(label)
        self.state.nbytes += sys.getsizeof(value)
        held = getattr(value, "__dict__", {}).values()
        self._follow([each for each in held if isinstance(each, FunctionType)], label)

    def _expect_unknown_code(self) -> None:
        if not self.calls_unknown_code:
            self.calls_unknown_code = True
            self._follow(libraries.shared_generators(), ROOT)

    def _import(self, label: str, package: str | None) -> None:
        name = label.removeprefix("import ")
        with suppress(ImportError):
            name = importlib.util.resolve_name(name, package)
        if libraries.has_effects(name):
            self.forbidden.add(label)
        elif name in sys.modules:
            self._follow([sys.modules[name], sys.modules.get(name.partition(".")[0])], label)
        else:  # the import is then a change, after which the function is captured again
            absent = readings.entry(self._scope, sys.modules, name)
            self._read(Reading(absent.subject, absent.check), label)

    def _follow_names(self) -> None:
        """Look up, on each object reached, the labels that are new to it."""
        for owner in self._owners.values():
            value, labels = owner.value, self.lines.keys() - owner.followed
            if owner.is_users and owner.reach != self._reach:
                owner.reach = self._reach
                labels.update(f".{name}" for name in _unmentioned(value, self._reach))
            owner.followed |= labels
            look_up = self._users_attribute if owner.is_users else self._foreign_attribute
            for label in sorted(labels):
                if label.startswith("."):
                    look_up(value, label[1:])
                elif isinstance(value, FunctionType) and label in value.__code__.co_freevars:
                    self._closed_over(value, label)

    def _closed_over(self, function: Any, name: str) -> None:
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        if held := readings.cell_contents(cell):
            self._attribute(cell, "cell_contents", held[0], name)
        else:
            self._read(readings.empty_cell(self._scope, cell), name)

    def _users_attribute(self, owner: Any, name: str) -> None:
        label = f".{name}" if f".{name}" in self.lines else ROOT
        if isinstance(owner, type):
            self._class_attribute(owner, name, label)
            return
        kind, stored = type(owner), getattr(owner, "__dict__", {})
        if name in stored:
            self._attribute(owner, name, stored[name], label)
        if isinstance(owner, FunctionType | ModuleType):
            return
        if not isinstance(getattr(kind, name, None), MemberDescriptorType):
            self._class_attribute(kind, name, label)
        elif hasattr(owner, name):  # one of its __slots__
            self._attribute(owner, name, getattr(owner, name), label)
        else:
            self._read(readings.empty_slot(self._scope, owner, name), label)

    def _class_attribute(self, kind: type, name: str, label: str) -> None:
        """Every definition of `name` in the user's classes, since super() reaches them all."""
        bases = [base for base in kind.__mro__ if name in vars(base)]
        for base in bases:
            value = vars(base)[name]
            if not is_library(home_of(base)) and not libraries.is_storage(value):
                self._attribute(kind if base is bases[0] else base, name, value, label)

    def _foreign_attribute(self, owner: Any, name: str) -> None:
        if libraries.names_an_effect(name) and inspect.getattr_static(owner, name, None):
            self.forbidden.add(f".{name}")
        elif isinstance(owner, ModuleType):
            submodule = f"{owner.__name__}.{name}"
            if libraries.has_effects(submodule):
                self.forbidden.add(f".{name}")
            elif submodule in sys.modules:
                self._follow([sys.modules[submodule]], f".{name}")


def _unmentioned(owner: Any, reach: Reach) -> list[str]:
    """The attributes of `owner` that may be read though no line mentions them."""
    if reach is Reach.ANY and not isinstance(owner, FunctionType):
        return [name for name in dir(owner) if not name.startswith("__")]
    if isinstance(owner, FunctionType | type | ModuleType):
        return []
    names = list(getattr(type(owner), "__dataclass_fields__", ()))
    if reach is Reach.STORED or libraries.extends_one(type(owner)):
        names += getattr(owner, "__dict__", ())
    return names
