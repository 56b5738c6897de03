"""Calls to LAPACK: their arguments in the layout that it needs, and loops over a stack."""

from autograd_core.compiler.cpu import lapack
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.tasks import LeadingDimension, LibraryCall, NativeTask, Scan, copying
from autograd_core.compiler.lower.lowerer import Lowerer
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, RESULT


def _in_rows(shape: Shape, like: Node) -> BufferView:
    buffer = Buffer(shape, like.dtype)
    buffer.lay_out(range(len(shape)))
    return buffer.whole()


def _has_rows(view: BufferView, rank: int) -> bool:
    """Whether the last `rank` axes are known to be laid out as LAPACK needs."""
    if not rank:
        return True
    if not view.buffer.strides:
        return False
    return view.strides[-1] == 1 and (rank == 1 or view.strides[-2] >= view.shape[-1])


def place_result(to: Lowerer, node: Node) -> None:
    """A routine writes to a buffer of its own. If it can, its operand is computed there too."""
    (call,) = node.inputs
    if call.primitive is not lapack.lapack:
        return
    place = to.destinations.get(node)
    if not (place and place.buffer.temporary and place.buffer.strides):  # no later routine's
        to.destinations[node] = _in_rows(node.shape, node)
    pairs = zip(call.inputs, call.params["roles"], strict=True)
    x = [x for x, role in pairs if role.is_written][node.params["index"]]
    is_own = x.primitive.elementwise or (
        x.primitive is RESULT and x.inputs[0].primitive is lapack.lapack
    )
    if is_own and x.shape == node.shape and to.uses[x] == 1:
        to.destinations[x] = to.destinations[node]


def add_call(to: Lowerer, node: Node) -> None:
    roles, results = node.params["roles"], to.results[node]
    stack = lapack.stack_shape(node.inputs, roles)
    scans = [Scan([], length, reverse=False) for length in stack]
    call = LibraryCall(lapack.symbol(node.params["name"]), lapack.cycles(node.inputs, roles))
    for x, role in zip(node.inputs, roles, strict=True):
        own = lapack.own_shape(x, role)
        if x.primitive is CONSTANT and not x.shape and not role.is_written:
            call.arguments.append(x.value)
            continue
        if not role.is_written:
            if not _has_rows(view := to.view(x), role.rank):
                to.put(x, view := _in_rows(x.shape, x))
        elif result := results.get(len(call.writes)):
            view = to.view(result)
        else:  # unused, so if it is not read either, the whole stack can share it
            view = _in_rows(stack + own if role.is_read else own, x)
        if role.is_written and role.is_read and to.view(x) != view:
            to.tasks.append(copying(to.view(x).broadcast(view.shape), view))
        view = view.broadcast(stack + own)
        for scan in scans:
            view = view.at((scan, "step"))
        call.arguments.append(view)
        if role.rank == 2:
            call.arguments.append(LeadingDimension(view, lapack.integer()))
        (call.writes if role.is_written else call.reads).append(view)
    task: NativeTask = call
    for scan in reversed(scans):
        scan.tasks.append(task)
        task = scan
    to.tasks.append(task)
