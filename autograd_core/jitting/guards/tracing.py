"""Following a capture line by line, as a debugger does."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, NoReturn, Self

from autograd_core.graph.errors import ConversionError, UnknownValueError, UnsupportedError
from autograd_core.graph.tensor import Tensor
from autograd_core.jitting.guards.bytecode import Line, Mentions, mentions_by_line
from autograd_core.jitting.guards.libraries import is_library
from autograd_core.jitting.guards.refusal import Uncompilable, UsesTensors
from autograd_core.jitting.guards.watch import ROOT, Watch

# Tracing slows a capture down. After this many calls, all code within reach is watched instead.
MOST_CALLS = 100_000

_TENSOR_ERRORS = (ConversionError, UnknownValueError, UnsupportedError)
_TYPE_TESTS = {"isinstance", "type", "__class__"}
_NUMBER_TYPES = {"ndarray", "float", "floating", "float64", "generic", "number", "Number", "Real"}
_SHOWING = Tensor.__repr__.__code__
_IMPORTERS = ("_find_and_load", "__getattr__")  # the second as a module's own function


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


class Tracer:
    """Shows `watch` each of the user's lines before it runs, and stops at one with an effect.

    A `print` under `if verbose:` thus costs the compilation only when it would print.
    """

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._calls_left = MOST_CALLS
        self._importing = False
        # For each line that has run: its labels, and the variables whose type it tests.
        self._known: dict[tuple[int, int], tuple[Line, list[str], list[str]]] = {}
        self._refusal: Uncompilable | None = None

    def __enter__(self) -> Self:
        self._require_allowed([ROOT], None)
        self._previous = sys.gettrace()
        self._hook = self._on_call  # CPython may still use it after it has switched tracing off
        sys.settrace(self._hook)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        sys.settrace(self._previous)
        del self._hook
        if self._refusal and not error:
            raise self._refusal

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if self._importing:
            return None
        self._calls_left -= 1
        if not self._calls_left:
            self._watch.see_everything()
            self._require_allowed([ROOT], None)
            if not self._watch.forbidden:
                sys.settrace(None)
        code = frame.f_code
        if code.co_qualname in _IMPORTERS:
            self._importing = True
            return self._in_import
        if code is _SHOWING:
            self._stop(Uncompilable("It makes text of a value that is not yet known."))
        if is_library(frame.f_globals.get("__name__", "")):
            return None
        if code.co_name.startswith("__"):  # Python calls special methods without naming them
            method = Mentions(labels=[f".{code.co_name}"])
            self._watch.see(Line(code, code.co_firstlineno), method, frame.f_globals)
        return self._in_users_code

    def _in_import(self, frame: FrameType, event: str, _: Any) -> Any:
        self._importing = event != "return"
        return self._in_import

    def _in_users_code(self, frame: FrameType, event: str, detail: Any) -> Any:
        if event == "line":
            self._before_line(frame)
        elif event == "exception" and issubclass(detail[0], _TENSOR_ERRORS):
            refusal = Uncompilable(str(detail[1]), Line(frame.f_code, frame.f_lineno))
            return partial(self._after_error, refusal)
        return self._in_users_code

    def _after_error(self, refusal: Uncompilable, frame: FrameType, event: str, detail: Any) -> Any:
        if event == "line":  # a handler: the function takes a path that arrays would not
            self._refusal = self._refusal or refusal
        return self._in_users_code(frame, event, detail)

    def _before_line(self, frame: FrameType) -> None:
        key = id(frame.f_code), frame.f_lineno
        if key not in self._known:
            line = Line(frame.f_code, frame.f_lineno)
            mentions = mentions_by_line(line.code).get(line.number, Mentions())
            self._watch.see(line, mentions, frame.f_globals)
            self._known[key] = line, [ROOT, *mentions.labels], _type_tested(line, mentions)
        line, labels, tested = self._known[key]
        self._require_allowed(labels, line)
        if tested and any(isinstance(frame.f_locals.get(name), Tensor) for name in tested):
            self._stop(Uncompilable("It asks for the type of a value that jit replaces.", line))

    def _require_allowed(self, labels: list[str], line: Line | None) -> None:
        if self._watch.holds_tensor:
            self._stop(UsesTensors("It uses Tensors, which record it.", line))
        for label in self._watch.forbidden.intersection(labels):
            what = f"`{label.lstrip('.')}`" if label else "Something that it holds or is given"
            self._stop(Uncompilable(f"{what} is random, has effects or cannot be watched.", line))

    def _stop(self, refusal: Uncompilable) -> NoReturn:
        # Raising ends the tracing, so the refusal must stand even if a bare `except:` swallows it.
        self._refusal = type(refusal)(refusal.reason, refusal.line)
        raise refusal


def _type_tested(line: Line, mentions: Mentions) -> list[str]:
    """The variables of a line such as `isinstance(x, float)`, in code unaware of Tensors."""
    names = {label.lstrip(".") for label in mentions.labels}
    is_test = "isscalar" in names or (names & _TYPE_TESTS and names & _NUMBER_TYPES)
    return mentions.locals if is_test and "Tensor" not in line.code.co_names else []
