"""jit."""

import math
from collections.abc import Callable
from typing import Any


class CompileWarning(UserWarning):
    """A function given to `jit` runs uncompiled."""


def jit(fun: Callable[..., Any]) -> Any:
    import functools

    @functools.wraps(fun)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return fun(*args, **kwargs)

    wrapper.break_even = lambda *args: math.inf  # type: ignore[attr-defined]
    return wrapper
