"""Dividing a stage's rows: into chunks for the threads, and those into tiles for the cache."""

import math

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.plans import Stage
from autograd_core.compiler.ir.tasks import Nest, Store, copying, filling, neutral
from autograd_core.ops.gathering import resized


def _chunks(stage: Stage, partial_elements: int, tuning: Tuning) -> int:
    """The most that repay their cost, as a power of two."""
    per_partial = stage.cycles / max(partial_elements, 1)
    few, many = (
        min(per_partial / cycles, stage.rows / rows)
        for cycles, rows in zip(tuning.cycles_per_partial, tuning.chunk_rows, strict=True)
    )
    wanted = min(
        max(min(few, tuning.few_chunks), many),
        stage.cycles / tuning.chunk_cycles,
        max(tuning.partial_bytes / max(8 * partial_elements, 1), 2),
        tuning.most_chunks,
    )
    return 1 << int(math.log2(max(wanted, 1)))


def split_into_chunks(stage: Stage, tuning: Tuning) -> list[Nest]:
    """Redirect sums over rows to a partial sum for each chunk; give the nests that total them."""
    over_rows = [
        (nest, k)
        for nest, axis in stage.row_loops.items()
        for k, store in enumerate(nest.stores)
        if store.view.steps[axis] is None
    ]
    elements = sum(math.prod(_destination(nest.stores[k]).shape) for nest, k in over_rows)
    stage.chunks = _chunks(stage, elements, tuning)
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
        stage.partials[partial] = filling(
            partial.whole().row(0), neutral(store.combine, partial.dtype)
        )
        own = [axis for axis, step in enumerate(store.view.steps) if step]
        axes = [own.index(axis) + 1 if axis in own else None for axis in range(len(nest.shape))]
        lookup = store.lookup and store.lookup._replace(step=(len(partial.shape) - 1, 1))
        view = partial.whole().arranged(nest.shape, axes)
        nest.stores[k] = store._replace(view=view, accumulate=True, lookup=lookup)
        target = destination.broadcast(partial.shape)
        total = copying(partial.whole(), target, store.combine, store.accumulate)
        total.reduced, total.cycles = (0,), total.size
        totals.append(total)
    return totals


def _destination(store: Store) -> BufferView:
    """Every place that the store may write, once: its own axes, then the one it looks up."""
    view = store.view.transposed([axis for axis, step in enumerate(store.view.steps) if step])
    if store.lookup:
        shape, steps = (*view.shape, store.lookup.bound), (*view.steps, store.lookup.step)
        view = view._replace(shape=shape, steps=steps)
    return view


def choose_tile(stage: Stage, local: set[Buffer], tuning: Tuning) -> None:
    """Choose the tile, and shrink to it the `local` temporaries, which no other stage uses."""
    row_axes: dict[Buffer, int | None] = {}
    for nest, axis in stage.row_loops.items():
        for view in nest.reads + nest.writes:
            own = view.own_axis(axis)
            row_axes[view.buffer] = own if row_axes.get(view.buffer, own) == own else None
    if stage.row_loops:
        local = {buffer for buffer in local if row_axes[buffer] is not None}
        stage.tile = _tile(stage, tuning)
        stage.least = min(stage.tile, tuning.remainder_rows)
    for buffer in local:
        buffer.in_scratch = True
        buffer.tile_axis = row_axes.get(buffer)
        if buffer.tile_axis is not None:
            rows = min(stage.tile + stage.least, stage.rows)
            buffer.shape = resized(buffer.shape, buffer.tile_axis, rows)
            buffer.lay_out(buffer.order or ())


def _tile(stage: Stage, tuning: Tuning) -> int:
    """The most rows for which the busiest nest stays in the first-level cache.

    Sums over rows and lanes across rows want more than a few, for which the second level will do.
    """
    per_row, many = 1, False
    for nest, axis in stage.row_loops.items():
        by_row = {view.buffer: view for view in nest.reads + nest.writes if view.steps[axis]}
        sizes = [_row_bytes(view, axis) for view in by_row.values()]
        per_row = max(per_row, sum(sizes))
        many |= axis in nest.reduced or any(view.strides[axis] == 1 for view in by_row.values())
    rows, in_second_level = (size / per_row for size in tuning.cache_bytes)
    if many:
        needed, wanted = tuning.long_tile_rows
        rows = max(rows, min(wanted, in_second_level), needed)
    return max(n for n in tuning.tile_rows if n <= max(min(rows, stage.rows // stage.chunks), 1))


def _row_bytes(view: BufferView, axis: int) -> int:
    lengths = [n for k, n in enumerate(view.shape) if view.steps[k] and k != axis]
    return math.prod(lengths) * view.buffer.dtype.itemsize
