"""The plan: which nests run together, one tile of rows at a time.

Speed comes from never writing a large intermediate to memory. Nests that work row by row
along some common axis, forward and backward alike, form a stage, and what passes between them
is kept only for the current tile. A sum over the rows ends up in the next stage.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from autograd_core.compiler.ir.buffers import Buffer, View
from autograd_core.compiler.ir.tasks import Call, Nest, Scan, Store, Task, copying
from autograd_core.compiler.plan.memory import assign_offsets
from autograd_core.ops.gathering import resized

# Less work than this is not worth tiling, in cycles.
_WORTH_TILING = 4000
# Rows in a tile: multiples of every block length, as far as they can be.
_TILES = (1, 2, 4, 8, 16, 48, 96, 192, 384, 768)
_FIRST_LEVEL_CACHE = 32 << 10
_SECOND_LEVEL_CACHE = 1 << 20
# Chunks, the threads' units of work, are fixed by size so that results never depend on threads.
_CYCLES_PER_CHUNK = 12_000
_MOST_CHUNKS = 64
_MOST_PARTIAL_BYTES = 16 << 20


@dataclass(eq=False)
class Stage:
    """Native tasks run in order: once, or for each tile of `rows`, along each nest's row loop."""

    tasks: list[Nest | Scan]
    row_loops: dict[Nest, int] = field(default_factory=dict)
    rows: int = 1
    tile: int = 1
    chunks: int = 1
    # Sums over rows go to a buffer whose first axis is the chunk; each with how it combines.
    partials: dict[Buffer, str] = field(default_factory=dict)
    scratch_bytes: int = 0

    @property
    def least(self) -> int:
        """A remainder of fewer rows than this joins the tile before it."""
        return min(self.tile, 32)

    @property
    def cycles(self) -> float:
        return sum(task.cycles for task in self.tasks)

    @property
    def reads(self) -> list[View]:
        return [view for task in self.tasks for view in task.reads]

    @property
    def writes(self) -> list[View]:
        return [view for task in self.tasks for view in task.writes]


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

    def best_stage(self, seed: Nest) -> dict[Nest, int]:
        """The stage that takes in the most work, with a preference for many, contiguous rows."""
        stages = []
        for axis, extent in enumerate(seed.shape):
            # Tiles along the innermost axis in memory are narrow strips.
            strips = any(abs(view.strides[axis]) == 1 for view in seed.reads + seed.writes)
            if extent >= min(256 if strips else 16, max(seed.shape)):
                members = self.grow(seed, axis)
                length = extent / (8 if strips else 1)
                stages.append((sum(nest.cycles for nest in members) * length**0.1, members))
        return max(stages, key=lambda stage: stage[0])[1]


def _by_row(view: View, axis: int, row_axis: int | None) -> bool:
    return row_axis is not None and view.own_axis(axis) == row_axis


def _overwritten(task: Task) -> list[View]:
    if isinstance(task, Nest):
        return [store.view for store in task.stores if store.follows]
    return task.writes if isinstance(task, Scan) else []


def _depended_on(task: Task) -> list[View]:
    return task.reads + _overwritten(task)


def _worth_tiling(tasks: Sequence[Task]) -> set[Task]:
    """The large nests, and the small ones along the same rows, whose code then fits any length."""
    nests = [task for task in tasks if isinstance(task, Nest) and task.size >= 64]
    large = {nest for nest in nests if nest.cycles >= _WORTH_TILING}
    rows = {length for nest in large if (length := max(nest.shape)) > _TILES[-3]}
    return {nest for nest in nests if nest in large or max(nest.shape) in rows}


def plan(tasks: Sequence[Task]) -> list[Stage | Call]:
    """Order `tasks` into stages and calls, and give each stage its tiles, chunks and scratch."""
    scheduler, tiled = _Scheduler(tasks), _worth_tiling(tasks)
    steps: list[Stage | Call] = []

    def run_once(task: Task) -> None:
        if isinstance(task, Call):
            steps.append(task)
        elif steps and isinstance(steps[-1], Stage) and not steps[-1].row_loops:
            steps[-1].tasks.append(task)
        else:
            steps.append(Stage([task]))

    while scheduler.ready:
        if small := [task for task in scheduler.ready if task not in tiled]:
            native = [task for task in small if not isinstance(task, Call)]
            for task in sorted(native or small, key=scheduler.position.__getitem__):
                run_once(task)
                scheduler.finish(task)
            continue
        # The stage with the most rows goes last, when most of what it could include is ready.
        large = [task for task in scheduler.ready if isinstance(task, Nest)]
        seed = min(large, key=lambda nest: (max(nest.shape), scheduler.position[nest]))
        members = scheduler.best_stage(seed)
        for nest in members:
            scheduler.finish(nest)
        ordered = sorted(members, key=scheduler.position.__getitem__)
        stage = Stage([*ordered], members, rows=seed.shape[members[seed]])
        steps.append(stage)
        for total in _split_into_chunks(stage):
            if total.cycles < 4 * _CYCLES_PER_CHUNK or total.size < 64 * stage.chunks:
                run_once(total)
            else:
                axis = 1 + total.shape[1:].index(max(total.shape[1:]))
                steps.append(totalling := Stage([total], {total: axis}, rows=total.shape[axis]))
                _split_into_chunks(totalling)
    users = Counter(b for step in steps for b in {view.buffer for view in step.reads + step.writes})
    for step in steps:
        if isinstance(step, Stage):
            _keep_in_scratch(step, {buffer for buffer in _temporaries(step) if users[buffer] == 1})
    return steps


def _temporaries(stage: Stage) -> list[Buffer]:
    return [view.buffer for view in stage.writes if view.buffer.temporary]


def _split_into_chunks(stage: Stage) -> list[Nest]:
    """Redirect sums over rows to a partial sum for each chunk; give the nests that total them."""
    over_rows = [
        (nest, k)
        for nest, axis in stage.row_loops.items()
        for k, store in enumerate(nest.stores)
        if store.view.steps[axis] is None
    ]
    elements = sum(math.prod(_destination(nest.stores[k]).shape) for nest, k in over_rows)
    # Each chunk's sums must be cleared and added up, which only many threads would repay.
    affordable = stage.cycles / max(elements, 1)
    wanted = min(
        stage.cycles / _CYCLES_PER_CHUNK,
        max(min(affordable / 10, 8), affordable / 200),
        max(_MOST_PARTIAL_BYTES / max(8 * elements, 1), 2),
        max(stage.rows / 16, min(stage.rows / 4, 8)),
        _MOST_CHUNKS,
    )
    stage.chunks = 1 << int(math.log2(max(wanted, 1)))
    totals = []
    for nest, k in over_rows:
        store = nest.stores[k]
        if store.accumulate and stage.chunks == 1:
            continue
        assert store.combine
        destination = _destination(store)
        partial = Buffer((stage.chunks, *destination.shape), destination.buffer.dtype)
        by_stride = sorted(enumerate(destination.strides, 1), key=lambda pair: -abs(pair[1]))
        partial.lay_out([0, *[axis for axis, _ in by_stride]])
        stage.partials[partial] = store.combine
        own = [axis for axis, step in enumerate(store.view.steps) if step]
        axes = [own.index(axis) + 1 if axis in own else None for axis in range(len(nest.shape))]
        lookup = store.lookup and store.lookup._replace(step=(len(partial.shape) - 1, 1))
        view = partial.whole().arranged(nest.shape, axes)
        nest.stores[k] = store._replace(view=view, accumulate=True, lookup=lookup)
        target = destination.broadcast(partial.shape)
        total = copying(partial.whole(), target, combine=store.combine, accumulate=store.accumulate)
        total.reduced, total.cycles = (0,), total.size
        totals.append(total)
    return totals


def _destination(store: Store) -> View:
    """Every place that the store may write, once: its own axes, then the one it looks up."""
    view = store.view.transposed([axis for axis, step in enumerate(store.view.steps) if step])
    if store.lookup:
        shape, steps = (*view.shape, store.lookup.bound), (*view.steps, store.lookup.step)
        view = view._replace(shape=shape, steps=steps)
    return view


def _keep_in_scratch(stage: Stage, local: set[Buffer]) -> None:
    """Choose the tile, and shrink to it the temporaries that no other stage uses."""
    row_axes: dict[Buffer, int | None] = {}
    for nest, axis in stage.row_loops.items():
        for view in nest.reads + nest.writes:
            own = view.own_axis(axis)
            row_axes[view.buffer] = own if row_axes.get(view.buffer, own) == own else None
    if stage.row_loops:
        local = {buffer for buffer in local if row_axes[buffer] is not None}
        stage.tile = _tile(stage, local)
    for buffer in local:
        buffer.area = "scratch"
        buffer.tile_axis = row_axes.get(buffer)
        if buffer.tile_axis is not None:
            rows = min(stage.tile + stage.least, stage.rows)
            buffer.shape = resized(buffer.shape, buffer.tile_axis, rows)
            buffer.lay_out(buffer.order or ())
    stage.scratch_bytes = assign_offsets(stage.tasks, "scratch")


def _tile(stage: Stage, local: set[Buffer]) -> int:
    """The most rows for which the busiest nest stays in the first-level cache.

    Sums over rows and lanes across rows want more than a few, for which the second level will do.
    """
    per_row, many = 1, False
    for nest, axis in stage.row_loops.items():
        by_row = {view.buffer: view for view in nest.reads + nest.writes if view.steps[axis]}
        sizes = [_row_bytes(view, axis) for view in by_row.values()]
        per_row = max(per_row, sum(sizes))
        many |= axis in nest.reduced or any(view.strides[axis] == 1 for view in by_row.values())
    rows = _FIRST_LEVEL_CACHE / per_row
    if many:
        rows = max(rows, min(48, _SECOND_LEVEL_CACHE / per_row), 8)
    return max(tile for tile in _TILES if tile <= max(min(rows, stage.rows // stage.chunks), 1))


def _row_bytes(view: View, axis: int) -> int:
    lengths = [n for k, n in enumerate(view.shape) if view.steps[k] and k != axis]
    return math.prod(lengths) * view.buffer.dtype.itemsize
