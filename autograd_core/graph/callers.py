"""Finding the user's own call on the stack, so that a message can name it."""

import ast
import dis
import itertools
import linecache
import sys
import traceback
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from types import CodeType, FrameType
from typing import NamedTuple

_ANY_CONVERSION = (
    "Use `import autograd_core.numpy as np`, whose arrays can be built from and filled with "
    "Tensors, or pass like=t to NumPy's array or zeros. Write np.exp, not math.exp, and A @ t, not "
    "A.dot(t). `t.value` gives the plain numbers."
)

# The modules between a user's operator or ufunc and its primitive.
_DISPATCHERS = tuple(
    f"autograd_core.{name}"
    for name in ("graph.", "guards.", "numpy_api.labelled", "transforms.python_numbers")
)


def _module_path(frame: FrameType) -> list[str]:
    return frame.f_globals.get("__name__", "").split(".")


def _library_frames(*packages: str) -> list[FrameType]:
    """The frames from the caller of this module up to the first that is in none of `packages`."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))
    return list(itertools.takewhile(lambda frame: _module_path(frame)[0] in packages, frames))


def knows_tensors(frame: FrameType) -> bool:
    """Whether the frame's code must see a Tensor as what it is, not as what it stands for."""
    return frame.f_globals.get("__name__", "").startswith(("autograd_core.", "pandas."))


def is_tensor_aware(module: object) -> bool:
    """Whether the named module's package declares itself to be built on the core.

    Its type tests then see a Tensor that is being differentiated as what it is, they are taken to
    treat any other as an array, and its functions are never replaced.
    """
    package = sys.modules.get(str(module).partition(".")[0])
    return "__tensor_aware__" in getattr(package, "__dict__", ())


def is_within_tensor_aware() -> bool:
    """Whether such a package has called the code that is now running, as a fit calls its model."""
    frames = traceback.walk_stack(sys._getframe())
    return any(is_tensor_aware(frame.f_globals.get("__name__")) for frame, _ in frames)


def is_calling(frame: FrameType) -> bool:
    """Whether the frame is in a call. One of compiled code has no frame of its own."""
    return "CALL" in dis.opname[frame.f_code.co_code[frame.f_lasti]]


def reads_attribute_next(frame: FrameType) -> bool:
    """Whether the frame will ask for an attribute of what it is now computing."""
    following = frame.f_code.co_code[frame.f_lasti + 2 :].lstrip(b"\0")  # past the caches
    return dis.opname[following[0]] in ("LOAD_ATTR", "LOAD_METHOD")


def is_shuffling(frame: FrameType) -> bool:
    return "shuffle" in frame.f_code.co_names and is_calling(frame)


def lookup_in(frame: FrameType) -> str | None:
    """How the user's code in this frame is searching a set or a dict: by "in", "get" or not."""
    code, offset = frame.f_code, frame.f_lasti
    if knows_tensors(frame):
        return None
    if dis.opname[code.co_code[offset]] == "CONTAINS_OP":
        return "in"
    may_get = "get" in code.co_names and is_calling(frame)
    return "get" if may_get and (_as_written(code, offset) or ".get").endswith(".get") else None


def users_level() -> int:
    """The `stacklevel` at which the caller's warning points to the user's line."""
    return len(_library_frames("autograd_core")) + 1


class Place(NamedTuple):
    file: str
    line: int
    is_statement: bool  # whether that line did it itself, and not a lambda or a transform in it


def users_place() -> Place:
    """The line from which the core was called."""
    frame, is_direct = sys._getframe(1), True
    while (name := frame.f_globals.get("__name__", "")).startswith(
        "autograd_core."
    ) and frame.f_back:
        is_direct &= name.startswith(_DISPATCHERS) or ".transforms." not in name
        frame = frame.f_back
    code = frame.f_code
    return Place(code.co_filename, frame.f_lineno, is_direct and code.co_name != "<lambda>")


def is_users_call(depth: int) -> bool:
    """Whether the NumPy call that is implemented so many frames up came from outside the core."""
    frame = sys._getframe(depth + 1)
    while (name := frame.f_globals.get("__name__", "")).startswith(_DISPATCHERS) and frame.f_back:
        frame = frame.f_back
    return not name.startswith("autograd_core.")


def root_finders_caller() -> FrameType | None:
    """The frame that called one of SciPy's scalar root finders, if that is converting a Tensor."""
    frames = _library_frames("autograd_core", "numpy", "scipy")
    asker = next((x for x in frames if _module_path(x)[0] != "autograd_core"), None)
    is_finder = asker and _module_path(asker) == ["scipy", "optimize", "_zeros_py"]
    return frames[-1].f_back if is_finder else None


def running_solver() -> str | None:
    """The function of scipy.optimize whose own code is now operating on a Tensor, if any."""
    frames = _library_frames("autograd_core", "numpy", "scipy")
    # A SciPy frame beyond the function's own trace only called it, as an objective.
    inside = itertools.takewhile(lambda frame: _module_path(frame)[1:2] != ["transforms"], frames)
    names = [x.f_code.co_name for x in inside if _module_path(x)[:2] == ["scipy", "optimize"]]
    return f"scipy.optimize.{names[-1]}" if names else None


@lru_cache(maxsize=256)
def _as_written(code: CodeType, offset: int) -> str | None:
    """What this instruction calls or indexes. Compiled code has no frame to tell its name."""
    first, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    if first and last and (lines := linecache.getlines(code.co_filename)[first - 1 : last]):
        text = "".join(lines[:-1]).encode() + lines[-1].encode()[:end]
        with suppress(SyntaxError, ValueError):
            match ast.parse(text[start:], mode="eval").body:
                case ast.Call(function):
                    return ast.unparse(function)
                case ast.Subscript(array):
                    return f"{ast.unparse(array)}[...]"
    return None


def _public_name(frame: FrameType, path: list[str]) -> str | None:
    """Such as scipy.stats.norm.logpdf, unless the frame is a wrapper's or an unnamed object's."""
    code, owner = frame.f_code, getattr(frame.f_locals.get("self"), "name", None)
    if isinstance(owner, str) and "<" not in code.co_qualname:
        path = [*path, owner]
    elif code.co_name != code.co_qualname:
        return None
    return None if code.co_name[0] == "_" else ".".join([*path, code.co_name])


def conversion_advice(target: str) -> tuple[str, set[CodeType]]:
    """What to say of a conversion to `target` that is being made now, and SciPy's code in it."""
    frames = _library_frames("autograd_core", "numpy", "scipy")
    caller, advice = frames[-1].f_back, _ANY_CONVERSION
    name = caller and _as_written(caller.f_code, caller.f_lasti)
    paths = {
        frame: list(itertools.takewhile(lambda part: part[0] != "_", path))
        for frame in reversed(frames)
        if (path := _module_path(frame))[0] != "autograd_core"
    }
    # The outermost frame, but for the decorators that all of SciPy shares.
    if entry := next((frame for frame, path in paths.items() if path != ["scipy"]), None):
        path = paths[entry]
        name = _public_name(entry, path) or name or ".".join(path)
        if path[0] == "scipy":
            advice = "Write it with NumPy's functions, or give it a rule with ag.primitive."
            if find_spec(f"autograd_core.scipy.{path[1]}"):
                advice = (
                    f"The manual's page on SciPy lists what takes Tensors after `from "
                    f"autograd_core.scipy import {path[1]}`. If that is your import already, this "
                    "call takes plain data only: write it with NumPy, or use ag.primitive."
                )
    message = f"{name or 'A call'} converts a Tensor to {target}, which would lose its graph."
    return f"{message} {advice}", {x.f_code for x, path in paths.items() if path[0] == "scipy"}
