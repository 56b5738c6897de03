"""Keeping BLAS on one thread while a program's own threads need the cores.

After any threaded call, BLAS's idle workers spin for many milliseconds. A stage that follows then
has fewer cores than threads, which costs far more than the threads gave a modest factorisation.
"""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from autograd_core.compiler.ir.tasks import Call
from autograd_core.compiler.plan.stages import Stage
from autograd_core.ops.contraction import contract
from autograd_core.transforms.loop import loop

# Square matrices of these orders wake BLAS's threads without repaying them.
_MODEST = range(48, 600)
_WORTH_LIMITING = 1_000_000  # cycles in threaded stages


def should_limit(steps: Sequence[Stage | Call]) -> bool:
    calls = [step for step in steps if isinstance(step, Call)]
    shapes = [view.shape[-2:] for call in calls for view in call.reads if len(view.shape) > 1]
    threaded = sum(step.cycles for step in steps if isinstance(step, Stage) and step.chunks > 1)
    return (
        threaded > _WORTH_LIMITING
        and any(rows == columns and rows in _MODEST for rows, columns in shapes)
        and all(max(shape) < _MODEST.stop for shape in shapes)
        and not any(call.node.primitive in (contract, loop) for call in calls)
    )


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OneThread:
    """The limit is the whole process's, so it lasts until the last overlapping call is done."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _pools().limit(limits=1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


ONE_THREAD = _OneThread()
