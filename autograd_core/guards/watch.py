"""The walk from the lines that a function runs to the state that they can read."""

import dataclasses
import datetime
import functools
import gc
import importlib.util
import inspect
import operator
import pathlib
import re
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.guards import origins
from autograd_core.guards.bytecode import MUTATORS, Mentions
from autograd_core.guards.columns import ColumnUse, is_frame
from autograd_core.guards.origins import (
    UNTRUSTED,
    UNTRUSTED_NAMES,
    Trust,
    is_native,
    is_tensor_aware,
    trust_of_class,
    trust_of_function,
)
from autograd_core.guards.readings import Readings

PLAIN = frozenset({float, int, bool, complex, bytes, range, type(None), type(...), object})
# Immutable, and holding nothing that is not.
ATOMS = (
    *(int, float, complex, str, bytes, range, CodeType, re.Pattern),
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.DynamicClassAttribute),
    *(np.number, np.bool_, np.datetime64, np.dtype, np.ufunc, np.finfo, np.iinfo),
    *(datetime.date, datetime.timedelta, pathlib.PurePath, dataclasses.Field),
)
CONTAINERS = (list, dict, set, deque)
_BUFFERS = (bytearray, memoryview, np.void)
_CACHED = type(functools.cache(len))
# These can read any attribute, though no line names it.
_REFLECTIVE = (operator.attrgetter, operator.methodcaller)
_WRITING = re.compile(r"(set|del)(attr|item)|i(add|sub|mul|truediv|pow|concat)|insort.*")
# Strings and attributes by which NumPy and pandas read the clock, in code that cannot be observed.
_CLOCKS = {"now", "today", "utcnow"}


class _Owner(NamedTuple):
    """An object whose attributes are followed as lines come to mention them."""

    value: object
    table: str  # the expression for its dict
    known: frozenset[str]  # the attributes that it had when it was reached
    inherited: frozenset[str]  # those of its class, which one of its own would hide
    is_fixed: bool  # whether it is code that is never changed, and so needs no checks
    is_followed: bool


def memory_of(array: np.ndarray) -> object:
    owner: object = array
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
    return owner


class Watch:
    """Reads the state that a line can reach, just before the line runs.

    Attributes and closed-over variables are followed by name alone: once a line has mentioned
    `.scale`, the `scale` of every object that is reached is watched. That errs on the safe side.
    """

    def __init__(self) -> None:
        self.readings = Readings()
        self.seen: dict[int, object] = {}
        self.memories: set[int] = set()  # what owns the elements of the arrays that were reached
        self.codes: set[int] = set()  # of the functions that were reached
        self.special_names: dict[int, set[str]] = defaultdict(set)
        self.cells: set[str] = set()  # the variables that those functions close over
        self.tables: dict[int, ColumnUse] = {}  # the DataFrames that were reached
        self.asks_for_absent = False
        self.holds_tensor = False
        # Found by the latest walk: something that only a plain call can vouch for, or nothing can.
        self.needs_plain_call = False
        self.refusal = ""
        self._attributes: set[str] = set()
        self._variables: set[str] = set()
        self._owners: dict[int, _Owner] = {}
        self._closures: list[dict[str, CellType]] = []
        self._exposed: set[int] = set()
        self._exposes_all = False
        self._queue: deque[object] = deque()

    def reach(self, values: Iterable[object]) -> None:
        self._follow(values)
        while self._queue:
            value = self._queue.popleft()
            if id(value) not in self.seen:
                self.seen[id(value)] = value
                self._visit(value)

    def see(self, mentions: Mentions, namespace: dict[str, Any]) -> None:
        """Watch what a line mentions. `namespace` holds its function's globals."""
        self.asks_for_absent |= mentions.enters_try or "__getattr__" in mentions.attributes
        if mentions.matches_class or "__dict__" in mentions.attributes:
            self.expose_all()
        self.needs_plain_call |= not UNTRUSTED_NAMES.isdisjoint(mentions.attributes)
        # Of sys.modules, which leads to everything, only the entries that a line spells are read.
        modules = mentions.strings if "modules" in mentions.attributes else []
        self.seen.update({id(sys.modules): sys.modules} if modules else {})
        self.mention(mentions.attributes)
        for closure in self._closures if mentions.cells else ():
            self._follow(closure[name] for name in closure.keys() & mentions.cells)
        self._variables |= mentions.cells
        self._follow(mentions.strings)
        builtins = namespace.get("__builtins__", {})
        builtins = builtins if isinstance(builtins, dict) else vars(builtins)
        is_fixed = is_tensor_aware(namespace.get("__name__"))
        for name in mentions.globals:
            value = namespace.get(name, builtins.get(name))
            if not (is_fixed and (callable(value) or isinstance(value, ModuleType))):
                self.readings.entry(self.readings.scope.name(namespace), name, namespace)
            self._follow([value])
        for name in mentions.imports + modules:
            name = importlib.util.resolve_name(name, namespace.get("__package__") or "__main__")
            for module in (name, name.partition(".")[0]):
                self.readings.entry(self.readings.scope.name(sys.modules), module, sys.modules)
                self._follow([sys.modules.get(module)])
            self.needs_plain_call |= name not in sys.modules and bool(mentions.imports)
        self.reach(())
        has_clock = id(getattr(sys.modules.get("pandas"), "Timestamp", None)) in self.seen
        if _CLOCKS.intersection(mentions.strings) or (has_clock and _CLOCKS & mentions.attributes):
            self.refusal = "It reads the clock."

    def mention(self, attributes: set[str]) -> None:
        if new := attributes - self._attributes:
            self._attributes |= new
            for owner in list(self._owners.values()):
                if not new.isdisjoint(owner.known) or not new.isdisjoint(owner.inherited):
                    self._look_up(owner, new)

    def expose(self, value: object) -> None:
        """Watch every attribute of an object, since code that is not followed may read any."""
        owner = self._owners.get(id(value))
        if owner and owner.is_followed and id(value) not in self._exposed:
            self._exposed.add(id(value))
            names = {name for name in owner.known if not name.startswith("__")}
            self._look_up(owner, names | (owner.known & {"__match_args__"}))
            self._count(owner)

    def expose_all(self) -> None:
        self._exposes_all = self.asks_for_absent = True
        for owner in list(self._owners.values()):
            self.expose(owner.value)

    def look_up_by_string(self, name: str | None) -> None:
        """For `getattr`. A computed name may also find a library's function, with any effect."""
        self.asks_for_absent = True
        if isinstance(name, str):
            self.mention({name})
        elif not self._exposes_all:
            self.expose_all()
            self.needs_plain_call = True

    def note_call(self, frame: types.FrameType) -> None:
        """A library's function is entered, perhaps with a DataFrame."""
        arguments = list(frame.f_locals.values()) if self.tables else []
        for use in {self.tables[id(x)] for x in arguments if id(x) in self.tables}:
            use.note(frame, arguments)

    def guard(self, failure: str) -> list[str]:
        """Lines that return `failure` after any change. Call this once the run is over."""
        while self.tables:
            if (use := self.tables.popitem()[1]).labels is not None:
                self.readings.narrow(use.table, use.part)
        return self.readings.guard(failure, self.asks_for_absent)

    def _follow(self, values: Iterable[object]) -> None:
        self._queue.extend(value for value in values if type(value) not in PLAIN)

    def _count(self, owner: _Owner) -> None:
        count = len(getattr(owner.value, "__dict__", ()))
        self.readings.add(f"len({owner.table})", f"len({owner.table}) == {count}", is_cache=True)

    def _judge(self, trust: Trust, value: object) -> None:
        self.needs_plain_call |= trust is Trust.OBSERVED
        if trust in (Trust.INTERNAL, Trust.NONE):
            self.refusal = f"`{getattr(value, '__name__', type(value).__name__)}` {UNTRUSTED}"

    def _visit(self, value: object) -> None:
        if type(value) is str:
            if "{" in value:  # as in "{0.scale}".format(x)
                self.mention(set(re.findall(r"\.([^\W\d]\w*)", value)))
        elif isinstance(value, Tensor):
            self.holds_tensor = True
            self.readings.value(f"{self.readings.scope.name(value)}.node", value.node)
        elif isinstance(value, CellType):
            self._follow(self.readings.contents(value))  # type: ignore[arg-type]
        elif isinstance(value, ModuleType):
            self._own(value, origins.trust_of_module(vars(value)) is Trust.FOLLOWED)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, _CACHED):
            self._follow(self.readings.memoised(value))
        elif is_native(type(value)) and callable(value) and hasattr(value, "__qualname__"):
            self._compiled_function(value)
        else:
            self._instance(value)

    def _class(self, kind: type) -> None:
        trust = trust_of_class(kind)
        self._judge(trust, kind)
        if trust is Trust.FOLLOWED:
            self._own(kind, True)
            if not self._owners[id(kind)].is_fixed:
                self._count(self._owners[id(kind)])  # it may gain a special method
            self._follow([*kind.__bases__, type(kind)])
        elif issubclass(kind, _REFLECTIVE):
            self.expose_all()

    def _function(self, function: FunctionType) -> None:
        code, trust = function.__code__, trust_of_function(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self._judge(trust, function)
        if trust is not Trust.FOLLOWED:  # such as a decorator's wrapper, which holds the user's
            self._follow(part for cell in cells.values() for part in gc.get_referents(cell))
            return
        self.codes.add(id(code))
        self._own(function, True)
        self._closures.append(cells)
        self._follow(cells[name] for name in cells.keys() & self._variables)
        self.cells.update(cells)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if held := getattr(function, name):
                if not self._owners[id(function)].is_fixed:
                    self.readings.value(f"{self.readings.scope.name(function)}.{name}", held)
                self._follow([held])

    def _compiled_function(self, function: Any) -> None:
        owner = getattr(function, "__self__", None)
        self._follow([] if isinstance(owner, ModuleType) else [owner])
        if hasattr(function, "__func__") or hasattr(function, "__wrapped__"):
            self._follow([getattr(function, "__func__", None) or function.__wrapped__])
            return
        self._judge(trust_of_function(function), function)
        name = function.__name__
        is_method = hasattr(function, "__objclass__") or not isinstance(owner, ModuleType | None)
        self.needs_plain_call |= name in MUTATORS if is_method else bool(_WRITING.fullmatch(name))
        if name in ("vars", "dir", "setattr", "delattr", "__getattribute__"):
            self.expose_all()

    def _instance(self, value: Any) -> None:
        kind: type = type(value)
        trusts = {trust_of_class(base) for base in kind.__mro__}
        native = next((base for base in kind.__mro__ if is_native(base)), None)
        if isinstance(value, ATOMS) and Trust.FOLLOWED not in trusts:
            self.needs_plain_call |= Trust.OBSERVED in trusts
            return
        if isinstance(value, functools.cached_property):
            self._follow([value.func])
            return
        if trust_of_class(kind) is Trust.OWN:  # of the user's, it can hold only functions
            self._follow(filter(callable, getattr(value, "__dict__", {}).values()))
            self._follow([value.func, *value.args] if native is functools.partial else ())
            self._follow(self.readings.contents(value) if native is list else ())
            return
        self._follow([] if isinstance(value, tuple) and native is kind else [kind])
        if trust_of_class(kind) is Trust.OBSERVED:
            self._pickled(value)
            return
        if native is not None:
            self._native_state(value, native)
        if native is not kind or isinstance(value, types.SimpleNamespace):
            self.readings.value(f"{self.readings.scope.name(value)}.__class__", kind)
            self._own(value, True)
            if Trust.FOLLOWED not in trusts and native is not types.SimpleNamespace:
                self.expose(value)
                # A container's methods, which are not followed, may write to it.
                self.needs_plain_call |= hasattr(kind, "__setitem__")

    def _native_state(self, value: Any, native: type) -> None:
        """What an object holds besides its attributes."""
        if isinstance(value, np.ndarray):
            self.memories.add(id(memory_of(value)))
            array = np.asarray(value)
            if array.dtype.hasobject:
                self._follow(self.readings.contents(array))
            else:
                self.readings.numbers(array)
        elif isinstance(value, CONTAINERS):
            self._follow(self.readings.contents(value))
            if isinstance(value, defaultdict):  # to read it may be to write to it
                self._follow([value.default_factory])
                self.needs_plain_call = True
        elif isinstance(value, tuple):
            self._follow(value)
        elif isinstance(value, weakref.ref):
            self._follow([value()])
        elif isinstance(value, Iterator | types.FrameType):
            self._judge(Trust.NONE, value)
        elif isinstance(value, _BUFFERS) or trust_of_class(native) is not Trust.PURE:
            self._pickled(value)
        elif native is not types.SimpleNamespace and not isinstance(value, ATOMS):
            self._follow(gc.get_referents(value))  # a partial, property and so on

    def _pickled(self, value: Any) -> None:
        """An object whose state is out of sight, such as a DataFrame or a random generator."""
        self.needs_plain_call = True
        try:
            self._follow(self.readings.pickled(value))
            self.tables.update({id(value): ColumnUse(value)} if is_frame(value) else {})
        except Exception:  # an object's own pickling may raise anything
            self._judge(Trust.NONE, value)

    def _own(self, value: object, is_followed: bool) -> None:
        stored: Mapping[str, object] = getattr(value, "__dict__", {})
        scope, is_instance = self.readings.scope, not isinstance(value, type | ModuleType)
        has_own_table = is_instance and hasattr(value, "__dict__")
        table = f"{scope.name(value)}.__dict__" if has_own_table else scope.name(stored)
        bases = type(value).__mro__[:-1] if is_instance and type(value) is not FunctionType else ()
        inherited = {name: held for base in bases[::-1] for name, held in vars(base).items()}
        slots = [name for name, held in inherited.items() if type(held) is MemberDescriptorType]
        is_fixed = isinstance(value, type | FunctionType) and is_tensor_aware(value.__module__)
        known = frozenset([*stored, *slots])
        hiding = frozenset(inherited if has_own_table else ()) - known
        owner = self._owners[id(value)] = _Owner(value, table, known, hiding, is_fixed, is_followed)
        self.readings.absence(table, known, self._attributes)
        # Python calls these without naming them.
        for name in [x for x in stored if x[:2] == "__"] if is_followed and not is_instance else ():
            method = getattr(stored[name], "__func__", stored[name])
            if isinstance(method, FunctionType):
                for each in (method, inspect.unwrap(method)):
                    self.codes.add(id(code := getattr(each, "__code__", None)))
                    self.special_names[id(code)].add(name)
            elif callable(method) and not isinstance(method, type):
                self._look_up(owner, {name})
        self._look_up(owner, self._attributes)
        if self._exposes_all:
            self.expose(value)

    def _look_up(self, owner: _Owner, names: set[str]) -> None:
        stored = getattr(owner.value, "__dict__", {})
        for name in sorted(names & owner.known | names & owner.inherited):
            if name in stored or not isinstance(
                getattr(type(owner.value), name, None), MemberDescriptorType
            ):
                held = stored.get(name)
                if not (owner.is_fixed and callable(held)):
                    self.readings.entry(owner.table, name, stored)
            else:
                held = getattr(owner.value, name, NotImplemented)
                slot = f"getattr({self.readings.scope.name(owner.value)}, {name!r}, NotImplemented)"
                self.readings.value(slot, held)
            self._follow([held])
