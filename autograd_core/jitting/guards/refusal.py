"""Why a function must run uncompiled."""

import linecache
import traceback

from autograd_core.jitting.guards.bytecode import Line
from autograd_core.jitting.guards.libraries import is_library


class Uncompilable(BaseException):
    """Ends a capture. It is no Exception, so that the function's own `except` lets it by."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        self.reason, self.line = reason, line

    def __str__(self) -> str:
        if self.line is None:
            return self.reason
        file, number = self.line.code.co_filename, self.line.number
        text = linecache.getline(file, number).strip()
        return f'{self.reason}\n  File "{file}", line {number}\n    {text}'.rstrip()


class UsesTensors(Uncompilable):
    """The function is then called as it is, with no warning, so that the Tensors record it."""


def users_line(error: BaseException) -> Line | None:
    """The innermost line of the user's code that `error` passed through."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not is_library(frame.f_globals.get("__name__", "")):
            return Line(frame.f_code, number)
    return None
