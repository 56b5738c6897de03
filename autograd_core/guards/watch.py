"""The walk from the lines that a function runs to the state that they can read."""

import dataclasses
import datetime
import functools
import gc
import importlib.util
import operator
import pathlib
import re
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.guards.attributes import Attributes, is_fixed
from autograd_core.guards.bytecode import Mentions
from autograd_core.guards.columns import ColumnUse, is_frame
from autograd_core.guards.origins import (
    UNTRUSTED,
    Trust,
    is_native,
    is_tensor_aware,
    trust_of_class,
    trust_of_function,
    trust_of_module,
)
from autograd_core.guards.readings import Readings
from autograd_core.guards.writers import FUNCTIONS, MUTATORS, takes_output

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
# Strings and attributes by which NumPy and pandas read the clock, in code that cannot be observed.
_CLOCKS = {"now", "today", "utcnow"}
# The methods by which an array writes a file.
_SAVERS = {"tofile", "dump"}
# Attributes of classes and DataFrames that show what no reading covers.
_UNWATCHED = {"__subclasses__", "_mgr"}
# How to read a library's global options, which any of its functions may heed.
_OPTIONS: dict[str, Callable[[ModuleType], object]] = {
    "abc": lambda module: module.get_cache_token(),
    "numpy._core.arrayprint": lambda module: module.get_printoptions(),
    "pandas": lambda module: vars(module.options),
    "sklearn": lambda module: module.get_config(),
    "xarray": lambda module: module.get_options(),
}


def memory_of(array: np.ndarray) -> object:
    owner: object = array
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
    return owner


def _enqueue(queue: deque[object], values: Iterable[object]) -> None:
    queue.extend(value for value in values if type(value) not in PLAIN)


class Watch:
    """Reads the state that a line can reach, just before the line runs."""

    def __init__(self) -> None:
        self.readings = Readings()
        self.seen: dict[int, object] = {}
        self.memories: set[int] = set()  # what owns the elements of the arrays that were reached
        self.codes: set[int] = set()  # of the functions that were reached
        self.cells: set[str] = set()  # the variables that those functions close over
        self.tables: dict[int, ColumnUse] = {}  # the DataFrames that were reached
        self.asks_for_absent = False
        self.may_catch = False  # an exception
        self.holds_tensor = False
        # Found by the latest walk: something that only a plain call can vouch for, or nothing can.
        self.needs_plain_call = False
        self.refusal = ""
        self._variables: set[str] = set()
        self._closures: list[dict[str, CellType]] = []
        self._libraries: set[str] = set()  # whose options have been read
        self._queue: deque[object] = deque()
        self._follow = functools.partial(_enqueue, self._queue)  # a method would make a cycle
        self.attributes = Attributes(self.readings, self._follow)

    def reach(self, values: Iterable[object], skipped: Container[int] = ()) -> None:
        self._follow(values)
        while self._queue:
            value = self._queue.popleft()
            if id(value) not in self.seen and id(value) not in skipped:
                self.seen[id(value)] = value
                self._visit(value)

    def see(
        self, mentions: Mentions, namespace: dict[str, Any], optional: Container[int] = ()
    ) -> None:
        """Watch what a line mentions. `namespace` holds its function's globals.

        A plain call will see whether it calls the functions whose ids are `optional`.
        """
        if mentions.enters_try:
            self.enter_handler()
        self.asks_for_absent |= "__getattr__" in mentions.attributes
        if mentions.matches_class or "__dict__" in mentions.attributes:
            self.attributes.expose_all()
        self.needs_plain_call |= not _SAVERS.isdisjoint(mentions.attributes)
        # Of sys.modules, which leads to everything, only the entries that a line spells are read.
        modules = mentions.strings if "modules" in mentions.attributes else []
        self.seen.update({id(sys.modules): sys.modules} if modules else {})
        self.attributes.mention(mentions.attributes)
        for closure in self._closures if mentions.cells else ():
            self._follow(closure[name] for name in closure.keys() & mentions.cells)
        self._variables |= mentions.cells
        self._follow(mentions.strings)
        builtins = namespace.get("__builtins__", {})
        builtins = builtins if isinstance(builtins, dict) else vars(builtins)
        has_fixed_code = is_tensor_aware(namespace.get("__name__"))
        for name in mentions.globals:
            value = namespace.get(name, builtins.get(name))
            if not (has_fixed_code and (callable(value) or isinstance(value, ModuleType))):
                self.readings.entry(self.readings.scope.name(namespace), name, namespace)
            self._follow([value])
        for name in mentions.imports + modules:
            name = importlib.util.resolve_name(name, namespace.get("__package__") or "__main__")
            for module in (name, name.partition(".")[0]):
                self.readings.entry(self.readings.scope.name(sys.modules), module, sys.modules)
                self._follow([sys.modules.get(module)])
        self.needs_plain_call |= bool(optional)
        self.reach((), optional)
        if not mentions.attributes.isdisjoint(("base", "writeable")):  # beyond an array's elements
            for array in [x for x in self.seen.values() if type(x) is np.ndarray]:
                flag = f"{self.readings.scope.name(array)}.flags.writeable"
                self.readings.value(flag, array.flags.writeable)
                self.reach([array.base] * ("base" in mentions.attributes))
        has_clock = id(getattr(sys.modules.get("pandas"), "Timestamp", None)) in self.seen
        if _CLOCKS.intersection(mentions.strings) or (has_clock and _CLOCKS & mentions.attributes):
            self.refusal = "It reads the clock."
        for name in _UNWATCHED & mentions.attributes:
            self.refusal = f"`{name}` {UNTRUSTED}"

    def look_up_by_string(self, name: str | None) -> None:
        """For `getattr`. A computed name may also find a library's function, with any effect."""
        self.asks_for_absent = True
        if isinstance(name, str):
            self.attributes.mention({name})
        elif not self.attributes.are_all_exposed:
            self.attributes.expose_all()
            self.needs_plain_call = True

    def note_call(self, frame: types.FrameType) -> None:
        """A library's function is entered, perhaps with a DataFrame."""
        arguments = list(frame.f_locals.values()) if self.tables else []
        for use in {self.tables[id(x)] for x in arguments if id(x) in self.tables}:
            use.note(frame, arguments)

    def enter_handler(self) -> None:
        """A `try` or a `with` begins. A later stop would run its handler or its __exit__."""
        self.may_catch = self.asks_for_absent = self.needs_plain_call = True

    def read_options(self, module: str) -> None:
        for name in _OPTIONS.keys() & {module, module.partition(".")[0]} - self._libraries:
            self._libraries.add(name)
            self.readings.result(functools.partial(_OPTIONS[name], sys.modules[name]))

    def guard(self, failure: str) -> list[str]:
        """Lines that return `failure` after any change. Call this once the run is over."""
        while self.tables:
            if (use := self.tables.popitem()[1]).labels is not None:
                self.readings.narrow(use.table, use.part)
        return self.readings.guard(failure, self.asks_for_absent or self.attributes.are_all_exposed)

    def knows(self, code: CodeType) -> bool:
        """Whether it is the code of a function that was reached."""
        return id(code) in self.codes or id(code) in self.attributes.special_names

    def _judge(self, trust: Trust, value: object) -> None:
        self.needs_plain_call |= trust is Trust.OBSERVED
        if trust in (Trust.INTERNAL, Trust.NONE):
            self.refusal = f"`{getattr(value, '__name__', type(value).__name__)}` {UNTRUSTED}"

    def _visit(self, value: object) -> None:
        if type(value) is str:
            if "{" in value:  # as in "{0.scale}".format(x)
                self.attributes.mention(set(re.findall(r"\.([^\W\d]\w*)", value)))
        elif isinstance(value, Tensor):
            self.holds_tensor = True
            self.readings.value(f"{self.readings.scope.name(value)}.node", value.node)
        elif isinstance(value, CellType):
            self._follow(self.readings.contents(value))  # type: ignore[arg-type]
        elif isinstance(value, ModuleType):
            self.attributes.add_owner(value, trust_of_module(vars(value)) is Trust.FOLLOWED)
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
            self.attributes.add_owner(kind)
            self._follow([*kind.__bases__, type(kind)])
            self.needs_plain_call |= "__del__" in vars(kind)  # a dry run cannot stop inside it
        elif issubclass(kind, _REFLECTIVE):
            self.attributes.expose_all()

    def _function(self, function: FunctionType) -> None:
        code, trust = function.__code__, trust_of_function(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self._judge(trust, function)
        if trust is not Trust.FOLLOWED:  # such as a decorator's wrapper, which holds the user's
            self._follow(part for cell in cells.values() for part in gc.get_referents(cell))
            return
        self.codes.add(id(code))
        self.attributes.add_owner(function)
        self._closures.append(cells)
        self._follow(cells[name] for name in cells.keys() & self._variables)
        self.cells.update(cells)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if held := getattr(function, name):
                if not is_fixed(function):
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
        self.needs_plain_call |= name in (MUTATORS if is_method else FUNCTIONS)
        if name in ("vars", "dir", "setattr", "delattr", "__getattribute__"):
            self.attributes.expose_all()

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
            self.attributes.add_owner(value)
            if Trust.FOLLOWED not in trusts and native is not types.SimpleNamespace:
                self.attributes.expose(value)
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
        elif isinstance(value, Iterator | types.FrameType) or native.__name__ == "fortran":
            self._judge(Trust.NONE, value)
        elif isinstance(value, _BUFFERS) or trust_of_class(native) is not Trust.PURE:
            self._pickled(value)
        elif native is not types.SimpleNamespace and not isinstance(value, ATOMS):
            self._follow(gc.get_referents(value))  # a partial, property and so on
            if type(value) is functools.partial and trust_of_function(value.func) is Trust.PURE:
                count = len(value.args) + 1
                self.needs_plain_call |= takes_output(value.func, count, *value.keywords)

    def _pickled(self, value: Any) -> None:
        """An object whose state is out of sight, such as a DataFrame or a random generator."""
        self.needs_plain_call = True
        try:
            self._follow(self.readings.pickled(value))
            self.tables.update({id(value): ColumnUse(value)} if is_frame(value) else {})
        except Exception:  # an object's own pickling may raise anything
            self._judge(Trust.NONE, value)
