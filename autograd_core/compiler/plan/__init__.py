"""The third pass, from tasks to stages, with every choice of layout, tile and block made."""

from collections import Counter
from collections.abc import Sequence

from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.plans import Limited, Plan, Stage
from autograd_core.compiler.ir.tasks import LibraryCall, NumPyCall, Task
from autograd_core.compiler.plan.blocking import choose_loops
from autograd_core.compiler.plan.layouts import choose_layouts
from autograd_core.compiler.plan.memory import assign_offsets
from autograd_core.compiler.plan.scheduling import schedule
from autograd_core.compiler.plan.tiling import choose_tile
from autograd_core.ops.contraction import contract
from autograd_core.transforms.capture import subgraphs


def plan(tasks: Sequence[Task], target: Target) -> Plan:
    """The plan takes over `tasks`: it lays out their buffers and redirects their accesses."""
    steps = schedule(choose_layouts(tasks, target), target.tuning)
    users = Counter(b for step in steps for b in {view.buffer for view in step.reads + step.writes})
    for stage in [step for step in steps if isinstance(step, Stage)]:
        local = {x.buffer for x in stage.writes if x.buffer.temporary and users[x.buffer] == 1}
        choose_tile(stage, local, target.tuning)
        stage.scratch_bytes = assign_offsets(stage.tasks, in_scratch=True)
        choose_loops(stage, target)
    return Plan(steps, assign_offsets(steps, in_scratch=False), _limited_blas(steps, target.tuning))


def _limited_blas(steps: Sequence[Stage | NumPyCall], tuning: Tuning) -> Limited:
    """Whose BLAS has threads that, spinning idle between calls, would cost more than they give."""
    stages = [step for step in steps if isinstance(step, Stage)]
    calls = [step for step in steps if isinstance(step, NumPyCall)]
    routines = [x for stage in stages for x in stage.leaves if isinstance(x, LibraryCall)]
    has_products = any(call.node.primitive is contract or subgraphs(call.node) for call in calls)

    def are_modest(tasks: Sequence[NumPyCall | LibraryCall]) -> bool:
        shapes = [x.shape[-2:] for task in tasks for x in task.reads + task.writes if x.shape[1:]]
        sides, rows = [m for m, n in shapes if m == n], tuning.one_blas_thread_rows
        return max(sides, default=0) in rows

    threaded = sum(stage.cycles for stage in stages if stage.chunks > 1)
    if threaded > tuning.one_blas_thread_cycles and not has_products:
        return "all" if are_modest([*calls, *routines]) else None
    return "scipy" if has_products and are_modest(routines) else None
