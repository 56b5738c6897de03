"""Which nests run together, one tile of rows at a time.

Speed comes from never writing a large intermediate to memory. Nests that work row by row
along some common axis, forward and backward alike, form a stage, and what passes between them
is kept only for the current tile. A sum over the rows ends up in the next stage.
"""

from collections import Counter
from collections.abc import Sequence

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.plans import Stage
from autograd_core.compiler.ir.tasks import Nest, NumPyCall, Task
from autograd_core.compiler.plan.tiling import split_into_chunks


class _Scheduler:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self.position = {task: k for k, task in enumerate(tasks)}
        self.followers: dict[Task, list[Task]] = {task: [] for task in tasks}
        self.waiting: dict[Task, int] = {}
        writers: dict[Buffer, list[Task]] = {}
        for task in tasks:
            before = {w for b in {v.buffer for v in _depended_on(task)} for w in writers.get(b, ())}
            self.waiting[task] = len(before)
            for writer in before:
                self.followers[writer].append(task)
            overwritten = {view.buffer for view in _overwritten(task)}
            for buffer in {view.buffer for view in task.writes}:
                # A task that waited for the earlier writers stands for them from now on.
                writers[buffer] = (
                    [task] if buffer in overwritten else [*writers.get(buffer, ()), task]
                )
        self.ready = {task: None for task in tasks if not self.waiting[task]}

    def finish(self, task: Task) -> None:
        del self.ready[task]
        for follower in self.followers[task]:
            self.waiting[follower] -= 1
            if not self.waiting[follower]:
                self.ready[follower] = None

    def grow(self, seed: Nest, loop: int) -> dict[Nest, int]:
        """The nests that can share tiles with `seed` along `loop`, each with its row loop."""
        rows = seed.shape[loop]
        members: dict[Nest, int] = {}
        row_axes: dict[Buffer, int | None] = {}  # of what the stage writes; None if not by row
        released: Counter[Task] = Counter()
        queue: list[Task] = [seed, *[task for task in self.ready if task is not seed]]
        for nest in queue:
            # A nest with a longer loop than any of the seed's is better off in a stage along that.
            if not isinstance(nest, Nest) or max(nest.shape, default=0) > max(seed.shape):
                continue
            needed = [view for view in _depended_on(nest) if view.buffer in row_axes]
            fitting = [
                axis
                for axis in ([loop] if nest is seed else range(len(nest.shape)))
                if nest.shape[axis] == rows
                and not nest.is_sequential(axis)
                and all(_by_row(view, axis, row_axes[view.buffer]) for view in needed)
            ]
            if not fitting:
                continue
            axis = members[nest] = fitting[0]
            for view in nest.writes:
                own = view.own_axis(axis)
                row_axes[view.buffer] = own if row_axes.get(view.buffer, own) == own else None
            for follower in self.followers[nest]:
                released[follower] += 1
                if released[follower] == self.waiting[follower]:
                    queue.append(follower)
        return members

    def best_stage(self, seed: Nest, tuning: Tuning) -> dict[Nest, int]:
        """The stage that takes in the most work, with a preference for many, contiguous rows."""
        stages = []
        for axis, extent in enumerate(seed.shape):
            if seed.is_sequential(axis):
                continue
            # Tiles along the innermost axis in memory are narrow strips.
            strips = any(abs(view.strides[axis]) == 1 for view in seed.reads + seed.writes)
            if extent >= min(tuning.strip_rows if strips else tuning.tiled_rows, max(seed.shape)):
                members = self.grow(seed, axis)
                rows = extent / (tuning.strip_factor if strips else 1)
                work = sum(nest.cycles for nest in members)
                stages.append((work * rows**tuning.rows_exponent, members))
        return max(stages, key=lambda stage: stage[0])[1]


def _by_row(view: BufferView, axis: int, row_axis: int | None) -> bool:
    return row_axis is not None and view.own_axis(axis) == row_axis


def _overwritten(task: Task) -> list[BufferView]:
    if isinstance(task, Nest):
        return [store.view for store in task.stores if store.follows]
    return [] if isinstance(task, NumPyCall) else task.writes


def _depended_on(task: Task) -> list[BufferView]:
    return task.reads + _overwritten(task)


def _worth_tiling(tasks: Sequence[Task], tuning: Tuning) -> set[Task]:
    """The large nests, and the small ones along the same rows, whose code then fits any length."""
    nests = [x for x in tasks if isinstance(x, Nest) and x.size >= tuning.small_elements]
    nests = [x for x in nests if not x.is_sequential(x.shape.index(max(x.shape)))]
    large = {nest for nest in nests if nest.cycles >= tuning.tiled_cycles}
    rows = {length for nest in large if (length := max(nest.shape)) > tuning.shared_code_rows}
    return {nest for nest in nests if nest in large or max(nest.shape) in rows}


def schedule(tasks: Sequence[Task], tuning: Tuning) -> list[Stage | NumPyCall]:
    """Order `tasks` into stages and calls, and give each stage its chunks."""
    scheduler, tiled = _Scheduler(tasks), _worth_tiling(tasks, tuning)
    steps: list[Stage | NumPyCall] = []

    def run_once(task: Task) -> None:
        if isinstance(task, NumPyCall):
            steps.append(task)
        elif steps and isinstance(steps[-1], Stage) and not steps[-1].row_loops:
            steps[-1].tasks.append(task)
        else:
            steps.append(Stage([task]))

    while scheduler.ready:
        if small := [task for task in scheduler.ready if task not in tiled]:
            native = [task for task in small if not isinstance(task, NumPyCall)]
            for task in sorted(native or small, key=scheduler.position.__getitem__):
                run_once(task)
                scheduler.finish(task)
            continue
        # The stage with the most rows goes last, when most of what it could include is ready.
        large = [task for task in scheduler.ready if isinstance(task, Nest)]
        seed = min(large, key=lambda nest: (max(nest.shape), scheduler.position[nest]))
        members = scheduler.best_stage(seed, tuning)
        for nest in members:
            scheduler.finish(nest)
        ordered = sorted(members, key=scheduler.position.__getitem__)
        stage = Stage([*ordered], members, rows=seed.shape[members[seed]])
        steps.append(stage)
        for total in split_into_chunks(stage, tuning):
            few_sums = total.size < tuning.small_elements * stage.chunks
            if few_sums or total.cycles < tuning.tiled_total_cycles:
                run_once(total)
            else:
                axis = 1 + total.shape[1:].index(max(total.shape[1:]))
                steps.append(totalling := Stage([total], {total: axis}, rows=total.shape[axis]))
                split_into_chunks(totalling, tuning)
    return steps
