"""Compiles a user's function only once it has been called often enough to pay for that."""

from collections.abc import Callable
from typing import Any

import autograd_core as ag

# Estimating the cost takes as long as a few calls, which short runs are spared.
_CALLS_BEFORE_ESTIMATE = 10
# The core's estimate is for a call that records a graph. Plain NumPy costs about this share of it.
PLAIN_CALL = 1 / 8


class CompiledWhenItPays:
    """Runs uncompiled until that has cost as much as compiling would, then compiles.

    However long the run turns out to be, this takes at most about twice the time of the better
    choice. Calls are counted and not timed, so a run gives the same result every time.
    """

    def __init__(self, function: Callable[..., Any], cost: float = 1.0) -> None:
        self._function, self._compiled = function, ag.jit(function)
        self._cost, self._spent = cost, 0.0
        self._break_even: float | None = None

    def __call__(self, *args: Any) -> Any:
        self._spent += self._cost
        # It is 0 while jit must first see a plain call, which the next one then is.
        if not self._break_even and self._spent >= _CALLS_BEFORE_ESTIMATE:
            self._break_even = self._compiled.break_even(*args)
        pays = self._break_even is not None and self._spent > self._break_even
        return (self._compiled if pays else self._function)(*args)


def prepare(
    function: Callable[..., Any], compile: bool | None, cost: float = 1.0
) -> Callable[..., Any]:
    """`function`, compiled at once (True), never (False), or when it pays (None)."""
    if compile is None:
        return CompiledWhenItPays(function, cost)
    return ag.jit(function) if compile else function
