"""Register blocking: the order of a nest's loops, the one across lanes, and those unrolled."""

import itertools
import math
from collections.abc import Hashable, Sequence

from autograd_core.compiler.cpu.target import Target
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.plans import Loop, Stage
from autograd_core.compiler.ir.tasks import Nest
from autograd_core.compiler.plan.costs import Costs, Tile, loops_of

_SPARE_REGISTERS = 4  # for a product's operands
_LARGEST_INLINED = 8  # elements in a nest whose code is no longer than a call to it


def choose_loops(stage: Stage, target: Target) -> None:
    outermost = set(stage.tasks)
    by_pattern: dict[Hashable, Nest] = {}
    for nest in stage.nests:
        axis = stage.row_loops.get(nest)
        pattern = _pattern(nest, axis) if nest.size > _LARGEST_INLINED else nest
        first = stage.first_alike[nest] = by_pattern.setdefault(pattern, nest)
        tile = None if axis is None else Tile(axis, stage.tile, stage.least)
        repeated = bool(tile) or nest not in outermost
        if first is nest:
            stage.loops[nest] = _arrange(nest, tile, target, repeated)
            _place_check(nest, stage.loops[nest], target.tuning)
        stage.loops[nest] = stage.loops[first]
    for nest in stage.partials.values():
        stage.loops[nest] = _arrange(nest, None, target, repeated=True)


def _place_check(nest: Nest, loops: Sequence[Loop], tuning: Tuning) -> None:
    """Check for interrupts in the innermost loop that runs for long, if any does."""
    cycles = nest.cycles / max(nest.size, 1) * math.prod(loop.block for loop in loops)
    for loop in reversed(loops):
        blocks = math.ceil(loop.extent / loop.block)
        if blocks > 1 and cycles * blocks > tuning.interrupt_cycles:
            loop.check_every = tuning.between_checks(cycles)
            return
        cycles *= blocks


def _pattern(nest: Nest, row_loop: int | None) -> Hashable:
    """All that a nest's code depends on. Like layers and unrolled steps share one subroutine."""
    number = {node: k for k, node in enumerate(nest.nodes)}
    operations = [
        x.dtype if x in nest.loads else (x.primitive, x.dtype, repr(x.value), *x.params.values())
        for x in nest.nodes
    ]
    operands = [number[x] for node in nest.nodes if node not in nest.loads for x in node.inputs]
    accesses = [
        (
            x.view.strides,
            x.view.buffer.checks_nan,
            x.lookup and (number[x.lookup.node], x.view.distance(x.lookup.step), x.lookup.bound),
        )
        for x in nest.accesses
    ]
    loads = [(number[node], load.window) for node, load in nest.loads.items()]
    stores = [(number[x.value], x.combine, x.accumulate, x.running) for x in nest.stores]
    return nest.shape, nest.reduced, row_loop, *operations, *operands, *accesses, *loads, *stores


def _arrange(nest: Nest, tile: Tile | None, target: Target, repeated: bool) -> list[Loop]:
    """The nest's loops in the order to emit them, with their lanes and copies chosen."""
    loops = loops_of(nest, tile)
    if not loops:
        return loops
    costs, tuning = Costs(nest, loops, target), target.tuning
    for loop in loops:
        loop.peeled = loop.reduced and len(nest.nodes) <= tuning.peeled_nodes
    vector = costs.best_loop()
    if vector is None:
        return loops
    vector.lanes = costs.lanes(vector)
    others = [loop for loop in loops if loop is not vector]
    if nest.reduced and costs.arithmetic <= 1 and len(nest.stores) == 1 and nest.loads:
        unrolled = sorted((loop for loop in others if not loop.reduced), key=lambda x: -x.extent)
        _block_product(costs, vector, unrolled[:2], repeated)
        return sorted(
            [vector, *others], key=lambda loop: (loop.reduced, loop.reduced and loop is vector)
        )
    waste = -vector.extent % (2 * vector.lanes) - -vector.extent % vector.lanes
    fits = vector.least >= 2 * vector.lanes and waste <= tuning.doubled_waste_share * vector.extent
    if fits and len(nest.nodes) < tuning.doubled_nodes:
        vector.lanes *= 2  # two independent chains of instructions hide each other's latency
    return sorted([*others, vector], key=lambda loop: loop.reduced)


def _block_product(costs: Costs, vector: Loop, others: Sequence[Loop], repeated: bool) -> None:
    loops, tuning = [vector, *others], costs.target.tuning
    counts = [[n for n in tuning.unrolled_copies if n * x.lanes <= x.least] for x in loops]
    choices = [
        dict(zip(loops, choice, strict=True))
        for choice in itertools.product(*counts)
        if math.prod(choice) <= costs.target.registers - _SPARE_REGISTERS
    ]
    per_copy = 1 if repeated else tuning.copy_cycles
    best = min(choices, key=lambda c: costs.blocked(vector, c) + per_copy * math.prod(c.values()))
    for loop, count in best.items():
        loop.copies = count
