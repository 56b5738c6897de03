"""Keeping BLAS on one thread while a program's own threads need the cores.

After any threaded call, BLAS's idle workers spin for many milliseconds. A stage that follows then
has fewer cores than threads, which costs far more than the threads gave a modest factorisation.
"""

from collections.abc import Sequence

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
