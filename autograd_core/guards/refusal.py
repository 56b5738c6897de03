"""Why one run of a function cannot stand for others."""

import linecache
import traceback
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import NamedTuple

from autograd_core.guards.origins import Trust, trust_of_module


class CompileWarning(UserWarning):
    """A function given to `jit` runs uncompiled, or one given to `vmap` runs slice by slice."""


class Line(NamedTuple):
    code: CodeType
    number: int


class Refusal(BaseException):
    """Ends a capture. It is no Exception, so that the function's own `except` lets it by."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        self.reason, self.line = reason, line

    def __str__(self) -> str:
        if self.line is None:
            return self.reason
        file, number = self.line.code.co_filename, self.line.number
        text = linecache.getline(file, number).strip()
        return f'{self.reason}\n  File "{file}", line {number}\n    {text}'.rstrip()


class NeedsPlainCall(Refusal):
    """Only a plain call can show whether the line is pure."""


class UsesTensors(Refusal):
    """The function is then called as it is, with no warning, so that the Tensors record it."""


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    for frame, number in frames:
        if trust_of_module(frame.f_globals) is Trust.FOLLOWED and frame.f_code.co_name != "__new__":
            return Line(frame.f_code, number)
    return None


def users_frame(frame: FrameType | None) -> Line | None:
    """The line of the user's code from which `frame` was reached."""
    return _innermost(traceback.walk_stack(frame))


def users_line(error: BaseException) -> Line | None:
    """The innermost line of the user's code that `error` passed through."""
    return _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))
