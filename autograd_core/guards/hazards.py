"""Whether a line is about to change watched state, or to tell a stand-in from its value."""

import gc
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import starmap
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, cast

import numpy as np

from autograd_core.graph.listed import TensorList
from autograd_core.graph.tensor import Tensor
from autograd_core.guards.bytecode import MOST_ARGUMENTS, UNKNOWN, Call, Mentions, Operand
from autograd_core.guards.origins import (
    Trust,
    is_tensor_aware,
    trust_of_class,
    trust_of_function,
    trust_of_module,
)
from autograd_core.guards.watch import ATOMS, CONTAINERS, Watch, memory_of
from autograd_core.guards.writers import MUTATORS, OUTPUT, takes_output

# A search through local containers gives up, and assumes the worst, after this many objects.
_MOST_SEARCHED = 200
_ANYTHING = object()
_INSPECTORS = set(map(id, (type, id, hasattr, getattr, dir, isinstance)))
_APPLIERS = set(map(id, (map, starmap, partial, reduce)))


class Hazards:
    """The line at which `frame` has stopped, with the values that its variables have now."""

    def __init__(self, watch: Watch, frame: FrameType, mentions: Mentions) -> None:
        self._watch, self._mentions, self._locals = watch, mentions, frame.f_locals
        self._knows_tensors = is_tensor_aware(frame.f_globals.get("__name__"))
        self._variables = ChainMap(self._locals, frame.f_globals, frame.f_builtins)

    def writes(self) -> bool:
        """Whether it plainly stores into watched state, be it only what is there already."""
        line = self._mentions
        owners = [self._resolved(target)[0] for target, method in line.written if not method]
        is_store = any(x is not _ANYTHING and self._is_shared(x) for x in owners)
        if not (is_store or self._assigns()):
            return not line.branch and any(map(self._adds_stand_in, line.calls))
        # `if n not in cache: cache[n] = ...` may store nothing. But a capture must not store a
        # stand-in, and cannot stop short of that inside a `try`.
        variables = [Operand(name, (), True) for name in line.variables]
        is_optional = not (line.surely_stores or self._watch.may_catch)
        return not is_optional or bool(self.stand_ins(variables, is_tensor))

    def _adds_stand_in(self, call: Call) -> bool:
        """As `state.update(t=t)` does, though the plain call may find the same value there."""
        callee, bound = self._callee(call.function) if call.method in MUTATORS else (None, [])
        is_shared = type(callee) is MethodDescriptorType and any(map(self._is_shared, bound))
        return is_shared and bool(self.stand_ins(call.arguments, is_tensor))

    def _assigns(self) -> bool:
        return bool(self._mentions.assigned & (self._mentions.globals | self._watch.cells))

    def optional_effects(self) -> set[int]:
        """The ids of the built-ins that it may not call after all, as in `if verbose: print(x)`."""
        calls = self._mentions.calls if self._mentions.branch else ()
        found = [self._callee(call.function)[0] for call in calls]
        builtins = (x for x in found if type(x) is BuiltinFunctionType)
        return {id(x) for x in builtins if trust_of_function(x) is Trust.NONE}

    def may_store(self) -> bool:
        written = self._mentions.written
        targets = [target for target, method in written if not self._is_call(target, method)]
        return self._assigns() or any(map(self._is_shared, self._values(targets)))

    def may_write(self) -> bool:
        calls = filter(self._may_fill, self._mentions.calls)
        given = self._values([each for call in calls for each in call.arguments], inside=True)
        return self.may_store() or any(
            self._is_shared(x) for x in given if not _is_librarys_code(x)
        )

    def never_writes(self) -> bool:
        """Whether that is so whatever the local variables hold the next time."""
        line = self._mentions
        calls = [x for x in line.calls if x.has_room_for_output]
        operands = [x.function for x in calls] + [target for target, _ in line.written]
        if line.assigned or any(x.is_inside or x.variable in self._locals for x in operands):
            return False
        return all(starmap(self._is_call, line.written)) and not any(map(self._may_fill, calls))

    def inspections(self) -> Iterator[tuple[object, Call]]:
        """The calls of `type`, `getattr` and their like. One passed on may see any variable."""
        called = {call.function.variable for call in self._mentions.calls}
        for call in self._mentions.calls:
            function, is_exact = self._resolved(call.function)
            if is_exact and _is_inspector(function):
                yield function, call
        for name in (self._mentions.globals | self._mentions.cells) - called:
            if _is_inspector(function := self._variables.get(name)):
                yield function, Call(Operand(name), [], [UNKNOWN], None)

    def tells_apart(self, function: object, call: Call) -> bool:
        """Whether an inspection may answer for a stand-in as it would not for its value."""
        kinds = self._values(call.arguments[1:], inside=True)
        is_unseen = call.is_raised and not self._watch.may_catch  # the plain function will raise
        if is_unseen or (function is isinstance and not any(kind is Tensor for kind in kinds)):
            return False
        found = self.stand_ins(call.subject, is_stand_in)
        if function in (hasattr, getattr) and isinstance(name := call.literal, str):
            return any(hasattr(x, name) != hasattr(apparent_type(x), name) for x in found)
        return bool(found)

    def stand_ins(self, operands: list[Operand], test: Callable[[object], bool]) -> list[object]:
        values = list(self._values([] if self._knows_tensors else operands))
        if any(value is _ANYTHING for value in values):
            values = list(self._inside(self._locals.values()))
        return [x for x in values if x is _ANYTHING or test(x)]

    def compares_arguments(self) -> bool:
        """Whether `is` may meet an argument, whose identity a capture does not keep."""
        values = self._values([] if self._knows_tensors else self._mentions.compared)
        return any(not isinstance(x, ATOMS) and id(x) not in self._watch.seen for x in values)

    def namespaces(self) -> list[object]:
        """Those that it compares or makes text of, which reads every attribute out of sight."""
        calls = [x for x in self._mentions.calls if x.function.variable in ("str", "repr")]
        operands = self._mentions.read_whole + [each for x in calls for each in x.arguments]
        return [x for x, _ in map(self._resolved, operands) if type(x) is SimpleNamespace]

    def _resolved(self, operand: Operand) -> tuple[object, bool]:
        """The operand's value, or failing that one that holds it; and whether it is the former."""
        if operand.variable in self._mentions.rebound:
            return _ANYTHING, False
        value = self._variables.get(operand.variable, _ANYTHING)
        for name in operand.attributes:
            if isinstance(value, Tensor) or name not in getattr(value, "__dict__", ()):
                return value, False
            value = vars(value)[name]
        return value, not operand.is_inside

    def _values(self, operands: Iterable[Operand], inside: bool = False) -> Iterator[object]:
        resolved = [self._resolved(operand) for operand in operands]
        if inside or not all(is_exact for _, is_exact in resolved):
            return self._inside(value for value, _ in resolved)
        return (value for value, _ in resolved)

    def _inside(self, values: Iterable[object]) -> Iterator[object]:
        """The values, and all that the local ones among them hold."""
        found = {id(value): value for value in values}
        waiting = list(found.values())
        while waiting and len(found) <= _MOST_SEARCHED:
            yield (value := waiting.pop())
            is_shared = id(value) in self._watch.seen and type(value) is not tuple
            if not is_shared and not isinstance(value, Tensor | type | ModuleType):
                holder = value.__closure__ if isinstance(value, FunctionType) else value
                parts = gc.get_referents(holder)
                new = {id(x): x for x in parts if id(x) not in found and x is not type(value)}
                found |= new
                waiting += new.values()
        yield from [_ANYTHING] * bool(waiting)

    def _is_shared(self, value: object) -> bool:
        if isinstance(value, np.ndarray):
            return id(memory_of(value)) in self._watch.memories
        is_immutable = isinstance(value, ATOMS) and not hasattr(value, "__dict__")
        is_watched = id(value) in self._watch.seen and type(value) is not tuple
        return value is _ANYTHING or (is_watched and not is_immutable)

    def _is_call(self, owner: Operand, method: str) -> bool:
        """Whether `owner.method` only shares its name with a method that changes a container."""
        value, is_exact = self._resolved(owner)
        is_function = is_exact and (isinstance(value, ModuleType) or value is object)
        named = Operand(owner.variable, (*owner.attributes, method), owner.is_inside)
        return bool(method) and (is_function or self._is_followed(named))

    def _callee(self, function: Operand) -> tuple[Any, list[object]]:
        """The function that a call runs, and the arguments that are already bound to it."""
        value, is_exact = self._resolved(function)
        bound = []
        if not is_exact and function.attributes:
            owner, is_exact = self._resolved(function._replace(attributes=function.attributes[:-1]))
            value, bound = getattr(type(owner), function.attributes[-1], None), [owner]
        while type(value) in (partial, MethodType, classmethod, staticmethod):
            bound += getattr(value, "args", None) or []
            value = cast(Any, value).func if type(value) is partial else cast(Any, value).__func__
        return (value, bound) if is_exact else (None, [])

    def _is_followed(self, function: Operand) -> bool:
        """Whether the function's own lines will be seen, or it is a local object's method."""
        callee, bound = self._callee(function)
        if isinstance(callee, FunctionType):
            return trust_of_function(callee) in (Trust.FOLLOWED, Trust.OWN)
        if type(callee) is MethodDescriptorType and bound and type(bound[0]) in CONTAINERS:
            return not self._is_shared(bound[0])
        kind = callee if isinstance(callee, type) else type(callee)
        return trust_of_class(kind) in (Trust.FOLLOWED, Trust.OWN)

    def _may_fill(self, call: Call) -> bool:
        """Whether the call may write to an argument, out of sight."""
        if not call.has_room_for_output or self._is_followed(call.function):
            return False
        callee, bound = self._callee(call.function)
        if callee is object.__setattr__:  # by which a frozen dataclass is made
            return any(map(self._is_shared, self._values(call.subject)))
        if id(callee) in _APPLIERS:
            given = call.positional or MOST_ARGUMENTS  # a partial is given at least one more
            count = {map: given - 1, partial: given, reduce: 2}.get(callee)
            applied = filter(_is_librarys_code, self._values(call.arguments[:1], inside=True))
            return any(not callable(x) or takes_output(x, count, *call.keywords) for x in applied)
        if call.is_dropped or any(map(OUTPUT.fullmatch, call.keywords)):
            return True
        if callee is None and call.method:  # as in `(a + b).dot(c, d)`
            owner = next((x for x in (np.ndarray, np.ufunc) if hasattr(x, call.method)), np)
            callee, bound = vars(owner).get(call.method), [owner] * (owner is not np)
            if callee is None:
                return False
        if not callable(callee):
            return any(map(self._is_shared_array, self._values(call.arguments)))
        return takes_output(callee, call.positional and call.positional + len(bound))

    def _is_shared_array(self, value: object) -> bool:
        return isinstance(value, np.ndarray) and self._is_shared(value)


def _is_librarys_code(value: object) -> bool:
    if isinstance(value, ModuleType):
        return trust_of_module(vars(value)) is not Trust.FOLLOWED
    is_function = callable(value) and hasattr(value, "__name__") and not hasattr(value, "__func__")
    return is_function and trust_of_function(value) in (Trust.PURE, Trust.OWN)


def _is_inspector(function: object) -> bool:
    if callable(function) and str(getattr(function, "__module__", "")).startswith("pandas."):
        return getattr(function, "__name__", "").startswith("is_")  # pandas sees Tensors as such
    return id(function) in _INSPECTORS


def is_tensor(value: object) -> bool:
    """Under a capture, even the comparisons of a derivative's Tensor give stand-ins."""
    return isinstance(value, Tensor)


def is_stand_in(value: object) -> bool:
    return apparent_type(value) is not type(value)


def apparent_type(value: object) -> type:
    """The type that `value` would have in a plain call."""
    if type(value) is TensorList and any(map(is_stand_in, value)):
        return list
    return value._stands_for() if isinstance(value, Tensor) else type(value)
