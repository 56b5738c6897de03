"""Running a function line by line, as a debugger does, to learn whether it is pure.

A capture must leave no trace, and nothing is ever undone. So `dry_run` stops *before* the first
line that might have an effect, and raises NeedsPlainCall. The caller then makes that call, which
it owes anyway, through `observed_call`. If it changes nothing, it clears the next dry run to go on.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from types import CodeType, FrameType
from typing import Any, TypeVar

import numpy as np

from autograd_core.guards.bytecode import ON_ENTRY, Mentions, mentions_by_line
from autograd_core.guards.hazards import Hazards, apparent_type, is_stand_in, is_tensor
from autograd_core.guards.origins import Trust
from autograd_core.guards.readings import Readings, shared_generator
from autograd_core.guards.refusal import Line, NeedsPlainCall, Refusal, UsesTensors
from autograd_core.guards.tracing import set_hooks, traced
from autograd_core.guards.watch import Watch

T = TypeVar("T")

# A dry run that fills a cache is repeated, to watch what that holds. Caches may fill each other.
_MOST_DRY_RUNS = 4
_HAS_EFFECT = "It changes something that outlasts the call, or draws random numbers."
_ASKS_FOR_TYPE = "It asks for the type or identity of a value that is not yet known."


def dry_run(
    function: Callable[[], T],
    roots: Sequence[object],
    cleared: Observer | None = None,
    tensors: bool = True,
) -> tuple[T, Observer]:
    """Run a capture that reads from `roots`, or raise a Refusal having had no effect.

    If the observer has a `change`, another thread made it. The capture then stands for this
    call alone.
    """
    for _ in range(_MOST_DRY_RUNS):
        observer = Observer(True, cleared, tensors)
        faults = {}
        if cleared and cleared.watch.may_catch:  # it may catch a warning that is made an error
            observer.watch.readings.result(_raised_warnings)
            faults = _raised_warnings()
        with np.errstate(**faults) if faults else nullcontext():
            result = observer.run(function, roots)
        if any(observer.look_for_change()) or not observer.change:
            break
    if cleared and observer.change:  # it has stored a stand-in where the plain call changed nothing
        raise observer.change
    return result, observer


def observed_call(
    function: Callable[[], T], roots: Sequence[object], inputs: Sequence[object] = ()
) -> tuple[T, Observer]:
    """Make a real call. The observer's `refusal` and `change` say whether it was impure."""
    observer = Observer(False)
    result = observer.run(function, roots)
    observer.look_for_change()
    # It may have stored an input where it already was. A capture would store a stand-in there.
    if observer.store and any(id(each) in observer.watch.seen for each in inputs):
        observer.change = observer.change or Refusal(_HAS_EFFECT, observer.store)
    return result, observer


def _raised_warnings() -> dict[str, Any]:
    """The `np.errstate` that raises where the filters of warnings now make NumPy do so."""
    errors = tuple(kind for action, _, kind, *_ in warnings.filters if action == "error")
    modes = np.geterr().items() if issubclass(RuntimeWarning, errors) else ()
    return {fault: "raise" for fault, mode in modes if mode == "warn"}


class _Stop(BaseException):
    """Unwinds the dry run of the observer that is its argument."""


class Observer:
    """What one run has read and done."""

    def __init__(self, stops: bool, cleared: Observer | None = None, tensors: bool = True) -> None:
        self.watch = Watch()
        self.refusal: Refusal | None = None
        self.change: Refusal | None = None  # to watched state; it may only have filled a cache
        self.store: Line | None = None  # one that may have stored into watched state
        self.compares_arguments = False
        self.needs_plain_call = bool(cleared)  # whether only a plain call could vouch for it
        self.stops, self._cleared, self._allows_tensors = stops, cleared, tensors
        self._handled: set[tuple[Line, type]] = set()  # the exceptions that the function caught
        # For each line that has run: its mentions, if its variables must be looked at each time.
        self._lines: dict[tuple[int, int, int], Mentions | None] = {}
        self._shared = Readings()  # kept apart, since others draw from it between calls
        self._suspect: Line | None = None
        self._writes: set[Line] = set()
        self._writing: FrameType | None = None

    @property
    def impurity(self) -> Refusal | None:
        return self.refusal or self.change

    def run(self, function: Callable[[], T], roots: Sequence[object]) -> T:
        try:
            self.reach(roots, None)
            result = traced(self, function)
        except _Stop as stop:
            if stop.args[0] is not self:
                raise
        except Exception:
            if not (self.stops and self.refusal):
                raise
        finally:
            self._writing = None
        for line, kind in self._cleared._handled - self._handled if self._cleared else ():
            self.refusal = self.refusal or Refusal(f"Its last call caught {kind.__name__}.", line)
        if self.stops and self.refusal:
            raise type(self.refusal)(self.refusal.reason, self.refusal.line)
        return result

    def refuse(self, refusal: Refusal) -> None:
        self.refusal = self.refusal or refusal
        if not self.stops:
            set_hooks()
        elif not self._cleared:  # a cleared run may be in a `try`, whose handlers would then run
            raise _Stop(self)

    def look_for_change(self) -> list[bool]:
        """Storing an equal value counts, since a capture would store a stand-in there."""
        if self.impurity:
            return []
        changes = self.watch.readings.changed(operator.is_) + self._shared.changed()
        if changes:
            self.change = Refusal(_HAS_EFFECT, self._suspect)
        return changes

    def reach(self, values: Iterable[object], line: Line | None) -> None:
        """Watch these values too, and act on all that the watch has found."""
        watch = self.watch
        watch.reach(values)
        reason, needs_plain_call = watch.refusal, watch.needs_plain_call
        watch.refusal, watch.needs_plain_call = "", False
        if watch.holds_tensor and not self._allows_tensors:
            self.refuse(UsesTensors("It uses Tensors, which record it.", line))
        if reason:
            self.refuse(Refusal(reason, line))
        if reason or needs_plain_call:
            self._require_plain_call(line)

    def _require_plain_call(self, line: Line | None) -> None:
        self._suspect = line or self._suspect
        if not self.stops and not self.needs_plain_call:
            self.needs_plain_call = True
            self._shared.pickled(shared_generator())
            set_hooks()
        elif self.stops and (self.refusal or not self._cleared):
            self.refusal = self.refusal or NeedsPlainCall(
                "A plain call must show that it is pure.", line
            )
            raise _Stop(self)

    def enter(self, frame: FrameType) -> None:
        code, line = frame.f_code, Line(frame.f_code, frame.f_lineno)
        if names := self.watch.attributes.special_names.get(id(code)):
            self.watch.see(Mentions(attributes=names), frame.f_globals)
        elif code.co_freevars and not self.watch.knows(code):
            self.refuse(Refusal("It calls a closure that is held out of sight.", line))
        self.watch.codes.update(id(each) for each in code.co_consts if type(each) is CodeType)
        if code.co_name == "__enter__" or ON_ENTRY in mentions_by_line(code):
            self.watch.enter_handler()
        self.reach((), line)

    def enter_library(self, frame: FrameType, trust: Trust, caller: Line | None) -> None:
        arguments = list(frame.f_locals.values())[: frame.f_code.co_argcount + 2]
        if caller:
            self.watch.read_options(str(frame.f_globals.get("__name__")))
            if frame.f_code.co_name == "__enter__" and trust is not Trust.PURE:
                self.watch.enter_handler()
        if frame.f_code.co_name != "__instancecheck__":
            for value in arguments:
                if not isinstance(value, type):
                    self.watch.attributes.expose(value)
            self.watch.needs_plain_call |= bool(caller) and trust is not Trust.PURE
            self.reach((), caller)
        elif caller and is_stand_in(arguments[1]):
            # A stand-in passes for its value, but is also iterable, hashable and so on.
            with suppress(TypeError):
                kind, value = arguments[:2]
                if issubclass(type(value), kind) <= issubclass(apparent_type(value), kind):
                    return
            self.refuse(Refusal(_ASKS_FOR_TYPE, caller))

    def step(self, frame: FrameType, is_line: bool) -> bool:
        """A line is about to run, or the frame to return. Says whether it read the variables."""
        if self._writing is frame:  # a change counts even if undone, as a capture may end halfway
            self._writing = None
            if self.look_for_change():
                set_hooks()
        key = id(frame.f_code), id(frame.f_globals), frame.f_lineno
        mentions = self._lines.get(key)
        if not is_line or (mentions is None and key in self._lines):
            return False
        line = Line(frame.f_code, frame.f_lineno)
        mentions = mentions or mentions_by_line(line.code).get(line.number) or Mentions()
        hazards = Hazards(self.watch, frame, mentions)
        if key not in self._lines:
            self.watch.see(mentions, frame.f_globals, hazards.optional_effects())
            for namespace in hazards.namespaces():
                self.watch.attributes.expose(namespace)
            self.reach((), line)
            self._suspect = self._suspect or (line if mentions.calls else None)
        inspections = list(hazards.inspections())
        for function, call in inspections:
            if hazards.tells_apart(function, call):
                self.refuse(Refusal(_ASKS_FOR_TYPE, line))
            if function in (getattr, hasattr):
                self.watch.look_up_by_string(call.literal)
                self.reach((), line)
        if mentions.compared and hazards.compares_arguments():
            self.compares_arguments = True
            if mentions.compares_truth and hazards.stand_ins(mentions.compared, is_tensor):
                self.refuse(Refusal(_ASKS_FOR_TYPE, line))
        if mentions.may_write and hazards.writes():
            self.change = self.change or Refusal(_HAS_EFFECT, line)
            if self._cleared:  # it might store a stand-in
                self.refuse(self.change)
            self._require_plain_call(line)
            set_hooks()
        elif (
            mentions.may_write and (self.stops or line not in self._writes) and hazards.may_write()
        ):
            self._writes.add(line)
            self.store = line if hazards.may_store() else self.store
            self._writing = None if self.stops else frame
            self._require_plain_call(line)
        needs_looking = mentions.compared or inspections or not hazards.never_writes()
        self._lines[key] = mentions if needs_looking else None
        return True

    def handle(self, error: Exception, line: Line) -> None:
        self._handled.add((line, type(error)))
        if self.stops and not (self._cleared and (line, type(error)) in self._cleared._handled):
            self.refuse(Refusal(f"{type(error).__name__}: {error}", line))
