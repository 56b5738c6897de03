"""The order of each temporary's axes in memory, and copies of operands in a better order."""

from collections.abc import Sequence
from typing import TypeVar

from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.tasks import Block, Load, Nest, NumPyCall, Task, copying
from autograd_core.compiler.plan.costs import Costs, loops_of

_BYTES_PER_CYCLE = 32  # from the outer caches
_Task = TypeVar("_Task", bound=Task)


def _lay_out(buffer: Buffer, target: Target) -> None:
    """Put innermost the last axis that fills several vectors, or else the longest."""
    shape = buffer.shape
    enough = target.tuning.innermost_vectors * target.vector_bytes // max(buffer.dtype.itemsize, 4)
    axes = range(len(shape))
    innermost = max(axes, key=lambda axis: (min(shape[axis], enough), axis), default=None)
    buffer.lay_out(sorted(axes, key=lambda axis: axis == innermost))


def choose_layouts(tasks: Sequence[_Task], target: Target) -> list[_Task | Nest]:
    """Lay out the temporaries, estimate each nest's cycles, and add the packing that pays."""
    for task in tasks:
        if isinstance(task, NumPyCall):
            for view in task.reads + task.writes:
                if view.buffer.temporary:
                    view.buffer.lay_out(range(len(view.buffer.shape)), dense=True)
    prepared: list[_Task | Nest] = []
    packed: dict[BufferView, Buffer] = {}
    for task in tasks:
        if isinstance(task, Block):
            task.tasks = choose_layouts(task.tasks, target)
        elif isinstance(task, Nest):
            prepared += _packing(task, target, packed)
        prepared.append(task)
    return prepared


def _packing(nest: Nest, target: Target, packed: dict[BufferView, Buffer]) -> list[Nest]:
    """Copies that make the nest's much-reused operands contiguous across lanes."""
    for view in nest.reads + nest.writes:
        if view.buffer.order is None and view.buffer.temporary:
            _lay_out(view.buffer, target)
    if not nest.shape:
        nest.cycles = len(nest.nodes)
        return []
    costs = Costs(nest, loops_of(nest), target)
    vector = costs.best_loop(packing=True)
    sizes = {
        view.buffer: min(view.buffer.nbytes, 8 * nest.size) for view in nest.reads + nest.writes
    }
    nest.cycles = costs.across(vector, packing=True) + sum(sizes.values()) / _BYTES_PER_CYCLE
    copies = []
    for k, (node, load) in enumerate(list(nest.loads.items())):
        if vector and (costs.worth_packing(k, vector) or costs.worth_spacing(k)):
            axes = [axis for axis, step in enumerate(load.view.steps) if step]
            axes.sort(key=lambda axis: -abs(load.view.strides[axis]))
            axes.sort(key=lambda axis: axis in vector.axes)
            source = load.view.transposed(axes)
            if source not in packed or packed[source].nbytes > target.tuning.shared_copy_bytes:
                buffer = packed[source] = Buffer(source.shape, node.dtype)
                buffer.lay_out(range(len(axes)))
                copies.append(copying(source, buffer.whole()))
                copies[-1].cycles = copies[-1].size
            places = [axes.index(a) if a in axes else None for a in range(len(nest.shape))]
            nest.loads[node] = Load(packed[source].whole().arranged(nest.shape, places))
    return copies
