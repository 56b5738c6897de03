"""The third pass, from tasks to stages, with every choice of layout, tile and block made."""

from collections import Counter
from collections.abc import Sequence

from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.plans import Plan, Stage
from autograd_core.compiler.ir.tasks import NumPyCall, Task
from autograd_core.compiler.plan.blocking import choose_loops
from autograd_core.compiler.plan.layouts import choose_layouts
from autograd_core.compiler.plan.memory import assign_offsets
from autograd_core.compiler.plan.scheduling import schedule
from autograd_core.compiler.plan.tiling import choose_tile
from autograd_core.ops.contraction import contract
from autograd_core.transforms.loop import loop


def plan(tasks: Sequence[Task], target: Target) -> Plan:
    """The plan takes over `tasks`: it lays out their buffers and redirects their accesses."""
    steps = schedule(choose_layouts(tasks, target), target.tuning)
    users = Counter(b for step in steps for b in {view.buffer for view in step.reads + step.writes})
    for stage in [step for step in steps if isinstance(step, Stage)]:
        local = {x.buffer for x in stage.writes if x.buffer.temporary and users[x.buffer] == 1}
        choose_tile(stage, local, target.tuning)
        stage.scratch_bytes = assign_offsets(stage.tasks, in_scratch=True)
        choose_loops(stage, target)
    return Plan(steps, assign_offsets(steps, in_scratch=False), _limits_blas(steps, target.tuning))


def _limits_blas(steps: Sequence[Stage | NumPyCall], tuning: Tuning) -> bool:
    """Whether BLAS's threads, spinning idle during stages, would cost more than they give."""
    calls = [step for step in steps if isinstance(step, NumPyCall)]
    shapes = [view.shape[-2:] for call in calls for view in call.reads if len(view.shape) > 1]
    threaded = sum(step.cycles for step in steps if isinstance(step, Stage) and step.chunks > 1)
    return (
        threaded > tuning.one_blas_thread_cycles
        and any(m == n and m in tuning.one_blas_thread_rows for m, n in shapes)
        and all(max(shape) < tuning.one_blas_thread_rows.stop for shape in shapes)
        and not any(call.node.primitive in (contract, loop) for call in calls)
    )
