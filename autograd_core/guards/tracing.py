"""Python's debugging hooks, turned into the events that observers care about."""

from __future__ import annotations

import dataclasses
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.tensor import Tensor
from autograd_core.guards.hazards import is_stand_in
from autograd_core.guards.origins import UNTRUSTED, Trust, trust_of_function, trust_of_module
from autograd_core.guards.refusal import Line, Refusal

if TYPE_CHECKING:
    from autograd_core.guards.observer import Observer

P = ParamSpec("P")
T = TypeVar("T")
Hook = Callable[[FrameType, str, Any], Any]

_SHOWING = Tensor.__repr__.__code__
_IMPORTERS = ("_find_and_load", "_handle_fromlist")
_TAKING_APART = dataclasses.fields.__code__  # as the transforms do
# Nearly every call is in one of these, so they are recognised first.
_own_files: set[str] = set()


class _Thread(threading.local):
    observers: tuple[Observer, ...] = ()  # the outermost first
    is_importing = False
    is_paused = False


_thread = _Thread()
_pausing = threading.Lock()
_pauses: list[bool] = []  # for each pause in progress, whether the first found the collector on


@contextmanager
def collector_paused() -> Iterator[None]:
    """Keeps finalisers from running amid the traced lines. It also speeds up a large capture."""
    with _pausing:
        _pauses.append(_pauses[0] if _pauses else gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _pausing:
            if _pauses.pop() and not _pauses:
                gc.enable()


def traced(observer: Observer, function: Callable[[], T]) -> T:
    """`function()`, shown to `observer` and to those around it."""
    outer, was_paused = _thread.observers, _thread.is_paused
    trace, profile = sys.gettrace(), sys.getprofile()
    with collector_paused():
        try:
            _thread.observers, _thread.is_paused = (*outer, observer), False
            set_hooks()
            return function()
        finally:
            sys.settrace(None)
            _thread.observers, _thread.is_paused, _thread.is_importing = outer, was_paused, False
            if outer:
                set_hooks()
            else:
                if sys.getprofile() is not profile:  # cProfile's can only be set by itself
                    getattr(profile, "enable", partial(sys.setprofile, profile))()
                sys.settrace(trace)


def _switching(is_paused: bool, function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def switched(*args: P.args, **kwargs: P.kwargs) -> T:
        if not _thread.observers or _thread.is_paused is is_paused:
            return function(*args, **kwargs)
        try:
            _thread.is_paused = is_paused
            set_hooks()
            return function(*args, **kwargs)
        finally:
            _thread.is_paused = not is_paused
            set_hooks()

    return switched


def untraced(function: Callable[P, T]) -> Callable[P, T]:
    """Marks long work of the core's own, which the hooks would slow to half its speed."""
    return _switching(True, function)


def call_untraced(function: Callable[..., T], *args: object) -> T:
    """A cheaper `untraced`, for short work that never calls the user's code."""
    if sys.gettrace() is not _on_call:
        return function(*args)
    try:
        sys.settrace(None)
        return function(*args)
    finally:
        sys.settrace(_on_call)


HOOKS.call_untraced = call_untraced


def retraced(function: Callable[P, T]) -> Callable[P, T]:
    """Marks where such work calls the user's code again."""
    return _switching(False, function)


def watched(value: T) -> T:
    """Marks a library's object that the core hands to the user's code, by a way no line shows."""
    _tell("reach", [value], None)
    return value


def set_hooks() -> None:
    """Set the hooks that the observers still need. The one on compiled calls is costly."""
    observers = () if _thread.is_paused else _thread.observers
    active = [each for each in observers if each.stops or not each.impurity]
    if any(each.needs_plain_call and not each.stops for each in active):
        sys.setprofile(_on_compiled_call)
    elif sys.getprofile() is _on_compiled_call:
        sys.setprofile(None)
    sys.settrace(_on_call if active else None)


def _tell(event: str, *details: object) -> bool:
    """Call this method of each observer. A fault in one must not reach the user's function."""
    answer = False
    for observer in _thread.observers:
        try:
            answer |= bool(getattr(observer, event)(*details))
        except Exception as error:
            observer.refuse(Refusal(f"It cannot be watched: {error!r}"))
    return answer


def _users_line(frame: FrameType | None) -> Line | None:
    """The line from which the frame was reached, unless that was through the core."""
    while frame and not _is_followed(frame):
        frame = None if trust_of_module(frame.f_globals) is Trust.OWN else frame.f_back
    return frame and Line(frame.f_code, frame.f_lineno)


def _is_followed(frame: FrameType) -> bool:
    return getattr(frame.f_trace, "func", frame.f_trace) in (_in_users_code, _after_error)


def _on_call(frame: FrameType, event: str, _: object) -> Hook | None:
    code = frame.f_code
    if (code.co_filename in _own_files and code is not _SHOWING) or _thread.is_importing:
        return None
    trust, caller = trust_of_module(frame.f_globals), frame.f_back or frame
    if trust is Trust.OWN:
        _own_files.update([] if code.co_filename.startswith("<") else [code.co_filename])
        if code is _SHOWING and is_stand_in(frame.f_locals["self"]):
            reason = "It makes text of a value that is not yet known."
            _tell("refuse", Refusal(reason, _users_line(caller)))
        return None
    is_reached = _thread.observers[0].watch.knows(code)
    is_installed = trust is not Trust.FOLLOWED or "-packages" in code.co_filename
    is_lazy_name = code.co_name == "__getattr__" and code.co_argcount == 1
    if code.co_name in _IMPORTERS or (is_lazy_name and is_installed and not is_reached):
        _thread.is_importing = True  # its effects happen once, whoever imports
        return _in_import
    # What a library calls of its own accord is part of that library.
    is_generated = "__file__" not in frame.f_globals and not code.co_freevars
    is_users = is_reached or _is_followed(caller) or not (is_installed or is_generated)
    if trust is Trust.FOLLOWED and is_users:
        _tell("enter", frame)
        return _in_users_code
    for observer in _thread.observers:
        observer.watch.note_call(frame)
    if code is _TAKING_APART or caller.f_code.co_filename not in _own_files:
        _tell("enter_library", frame, trust, _users_line(caller) if _is_followed(caller) else None)
    return None


def _in_import(frame: FrameType, event: str, result: object) -> Hook:
    if event == "return":
        _thread.is_importing = False
        if frame.f_back and _is_followed(frame.f_back):
            _tell("reach", [result], _users_line(frame.f_back))
    return _in_import


def _in_users_code(frame: FrameType, event: str, detail: Any) -> Hook:
    if event == "exception" and not issubclass(detail[0], StopIteration | GeneratorExit):
        return partial(_after_error, detail[1], Line(frame.f_code, frame.f_lineno))
    if _tell("step", frame, event == "line"):
        # Until 3.13, Python copies this dict back to the variables when the hook returns. Read
        # afresh, it cannot undo what another thread has meanwhile written to a shared variable.
        frame.f_locals  # noqa: B018
    return _in_users_code


def _after_error(error: Exception, line: Line, frame: FrameType, event: str, detail: Any) -> Hook:
    if event == "line" and isinstance(error, Exception):  # a handler
        _tell("handle", error, line)
    return _in_users_code(frame, event, detail)


def _on_compiled_call(frame: FrameType, event: str, function: Any) -> None:
    if event != "c_call" or frame.f_code.co_filename in _own_files or _thread.is_importing:
        return
    if trust_of_function(function) is Trust.NONE and (line := _users_line(frame)):
        _tell("refuse", Refusal(f"`{function.__qualname__}` {UNTRUSTED}", line))
