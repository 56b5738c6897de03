"""Compiles a user's function only once it has been called often enough to pay for that."""

from collections.abc import Callable
from typing import Any

import autograd_core as ag

# Estimating the cost takes about as long as one call, which the shortest runs are spared.
_CALLS_BEFORE_ESTIMATE = 4


class CompiledWhenItPays:
    """Runs uncompiled until that has cost as much as compiling would, then compiles.

    However long the run turns out to be, this takes at most about twice the time of the better
    choice. Calls are counted and not timed, so a run gives the same result every time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled = ag.jit(function)
        self._calls = 0
        self._break_even = float("inf")

    def __call__(self, *args: Any) -> Any:
        self._calls += 1
        if self._calls == _CALLS_BEFORE_ESTIMATE:
            self._break_even = self._compiled.break_even(*args)
        return (self._compiled if self._calls > self._break_even else self._function)(*args)


def compiler(compile: bool | None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The decorator for `compile`: True for at once, False for never, None for when it pays."""
    if compile is None:
        return CompiledWhenItPays
    return ag.jit if compile else lambda function: function
