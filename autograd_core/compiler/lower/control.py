"""Lowering scans, branches and while loops, whose graphs become blocks of native tasks."""

from collections.abc import Sequence

from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.tasks import Block, Branch, NumPyCall, Scan, Steps, While, copying
from autograd_core.compiler.lower.lowerer import Lowerer, Lowering, temporary
from autograd_core.compiler.simplify.updates import update
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Primitive
from autograd_core.ops.gathering import gather
from autograd_core.ops.slicing import embed
from autograd_core.transforms.branch import branch
from autograd_core.transforms.capture import Graph, split, subgraphs
from autograd_core.transforms.loop import loop
from autograd_core.transforms.passes import passes_of
from autograd_core.transforms.recurrence import recurrence

Readers = dict[Node, list[Node]]


def _shifts_rows(node: Node) -> bool:
    """Whether it puts a slice of most of its longest axis in place."""
    if node.primitive is not embed or not node.shape:
        return False
    rows = max(node.shape)
    entries = [key[node.shape.index(rows)] for key in node.params["keys"]]
    return any(isinstance(each, range) and rows / 2 < len(each) < rows for each in entries)


def _why_python(to: Lowerer, node: Node) -> str | None:
    inside = [each for graph in subgraphs(node) for each in graph.nodes]
    form, part = ("choice of", "branch") if node.primitive is branch else ("loop over", "step")
    if any(map(to.why_not_native, inside)):
        return f"a Python {form} a compiled {part} that calls NumPy"
    is_stencil = any(map(_shifts_rows, inside))
    most = to.tuning.native_stencil_elements if is_stencil else to.tuning.native_step_elements
    large = sum(each.size for each in inside if each.inputs) > most
    return f"a Python {form} a large compiled {part}" if large else None


def _fill(
    to: Lowerer,
    block: Block,
    graph: Graph,
    inputs: Sequence[BufferView],
    outputs: Sequence[BufferView],
    readers_before: Readers | None = None,
) -> None:
    inner = Lowerer(graph, to.table, to.tuning)
    inner.readers_before = readers_before or {}
    for task in inner.lower(inputs, outputs):
        assert not isinstance(task, NumPyCall), "such a node is declined"
        block.tasks.append(task)


def _carried(to: Lowerer, start: Sequence[Node]) -> list[BufferView]:
    """Two places for each carry. A step reads one and writes the other, and then they swap."""
    pairs = [Buffer((2, *x.shape), x.dtype).whole() for x in start]
    for x, pair in zip(start, pairs, strict=True):
        to.put(x, pair.row(0))
    return pairs


def _updates_in_place(step: Graph, carry: int) -> Readers:
    """The updates that make the new carry from the old, if nothing reads what they have changed."""
    readers: Readers = {}
    node = step.outputs[carry]
    while node.primitive is update:
        x = node.inputs[0]
        others = readers[node] = [y for y in step.nodes if x in y.inputs and y is not node]
        are_done = all(y.primitive is gather and y.serial < node.serial for y in others)
        if not are_done or x in step.outputs or x in node.inputs[1:]:
            return {}
        node = x
    return readers if node is step.inputs[carry] else {}


def _places(
    block: Block, step: Graph, pairs: Sequence[BufferView]
) -> tuple[list[BufferView], list[BufferView], Readers]:
    """The places of the old carries and the new, which are the same if updated in place."""
    updates = [_updates_in_place(step, k) for k in range(len(pairs))]
    old, new = (
        [
            x.row(0) if found else x.at((block, which))
            for x, found in zip(pairs, updates, strict=True)
        ]
        for which in ("old", "new")
    )
    return old, new, {node: readers for each in updates for node, readers in each.items()}


def _scan(to: Lowerer, node: Node) -> None:
    body, carries = node.params["body"], node.params["carries"]
    start, xs, fixed = split(node.inputs, carries, node.params["sequences"])
    scan, results = Scan([], node.params["length"], node.params["reverse"]), to.results[node]
    pairs = _carried(to, start)
    old, new, readers = _places(scan, body, pairs)
    ys = [
        to.view(results[k]).at((scan, "step")) if k in results else temporary(y)
        for k, y in enumerate(body.outputs[carries:], carries)
    ]
    inputs = [*old, *[to.view(x).at((scan, "step")) for x in xs], *map(to.view, fixed)]
    _fill(to, scan, body, inputs, new + ys, readers)
    to.tasks.append(scan)
    for k, pair in enumerate(pairs):
        if k in results and start[k].size:
            last = pair.row(scan.length % 2 if old[k] != new[k] else 0)
            to.tasks.append(copying(last, to.view(results[k])))


def _branch(to: Lowerer, node: Node) -> None:
    (flag, *inputs), results = map(to.view, node.inputs), to.results[node]
    for graph, when in zip(subgraphs(node), (True, False), strict=True):
        block = Branch([], flag, when)
        read = Graph(graph.inputs, [graph.outputs[k] for k in results])
        _fill(to, block, read, inputs, [to.view(x) for x in results.values()])
        to.tasks.append(block)


def _while(to: Lowerer, node: Node) -> None:
    body, phases, results = node.params["body"], node.params["phases"], to.results[node]
    start, fixed = split(node.inputs, len(phases))
    pairs, passes = _carried(to, start), passes_of(body, phases)
    tape = {x: Buffer(x.shape, x.dtype, on_tape=True) for each in passes for x in each.writes}
    whole = While([], [buffer for x, buffer in tape.items() if x.size])
    for each in passes:
        steps = Steps([], each.reverse)
        old, new, readers = _places(steps, each.step, [pairs[k] for k in each.carries])
        reads, writes = ([tape[x].whole() for x in part] for part in (each.reads, each.writes))
        steps.flag = old[0] if each is passes[0] else None
        _fill(to, steps, each.step, [*old, *reads, *map(to.view, fixed)], new + writes, readers)
        whole.tasks.append(steps)
        for k, last in zip(each.carries, old, strict=True):
            if k in results and start[k].size:
                whole.tasks.append(copying(last, to.view(results[k])))
    to.tasks.append(whole)


CONTROL_FLOW: dict[Primitive, Lowering] = {
    loop: Lowering(declines=_why_python, tasks=_scan),
    branch: Lowering(declines=_why_python, tasks=_branch),
    recurrence: Lowering(declines=_why_python, tasks=_while),
}
