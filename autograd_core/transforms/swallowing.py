"""Raising what a function's `except` caught of a Tensor's errors: numbers would not go that way."""

import dis
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TypeVar

from autograd_core.graph.callers import is_tensor_aware, knows_tensors
from autograd_core.graph.errors import MET, last_frame
from autograd_core.guards.origins import Trust, trust_of_module

T = TypeVar("T")

# These functions of NumPy's answer False for whatever they cannot convert.
_HIDING = ("array_equal", "array_equiv")
_ARITHMETIC_ERRORS = {"ZeroDivisionError", "OverflowError", "ArithmeticError", "Exception"}
_BARE_EXCEPT = bytes([dis.opmap["PUSH_EXC_INFO"], 0, dis.opmap["POP_TOP"]])


def _is_users(frame: FrameType, is_capture: bool) -> bool:
    """A capture answers for installed packages too, since the plain call is at hand."""
    names, code = frame.f_globals, frame.f_code
    if trust_of_module(names) is not Trust.FOLLOWED or is_tensor_aware(names.get("__name__")):
        return code.co_name in _HIDING
    return is_capture or "-packages" not in code.co_filename


def _catcher(error: Exception, is_capture: bool) -> FrameType | None:
    """The user's frame that caught the error, or the one that a library raised in its place."""
    frame = last_frame(error)
    while frame and not _is_users(frame, is_capture):
        last = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        has_recovered = last.startswith(("RETURN", "YIELD"))
        frame = None if has_recovered or frame.f_code is unswallowed.__code__ else frame.f_back
    return frame or getattr(error, "within_scipy", None)


def may_catch_arithmetic() -> bool:
    """Whether the function that a transform is running may handle a ZeroDivisionError here."""
    frame: FrameType | None = sys._getframe(2)
    found = False
    while frame and (code := frame.f_code) is not unswallowed.__code__:
        if not _ARITHMETIC_ERRORS.isdisjoint(code.co_names) or _BARE_EXCEPT in code.co_code:
            found |= not knows_tensors(frame)
        frame = frame.f_back
    return found and frame is not None


def unswallowed(function: Callable[..., T], args: Sequence[object], is_capture: bool) -> T:
    """`function(*args)`. Outside a capture, a handler that names the core's error may stand."""
    met: list[Exception] = []
    token = MET.set(met)
    try:
        result = function(*args)
        for error in met:
            frame = _catcher(error, is_capture)
            if frame and (is_capture or type(error).__name__ not in frame.f_code.co_names):
                last = error.__traceback__
                line = last.tb_lineno if last and last.tb_frame is frame else frame.f_lineno
                error.add_note(
                    f"The function caught this at {frame.f_code.co_filename}, line {line}, and so "
                    "went another way than it would on plain numbers."
                )
                raise error
        return result
    except Exception as error:
        if error in met:  # it alone can still be caught, whatever was tried before it
            met[:] = [error]
        raise
    finally:
        MET.reset(token)
        if met and (outer := MET.get()) is not None:
            outer += met
        met.clear()  # their frames hold this one
