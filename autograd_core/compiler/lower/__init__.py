"""The second pass, from a simplified graph to tasks on buffers."""

import itertools
from collections.abc import Sequence

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.tasks import Task
from autograd_core.compiler.lower.lowerer import Lowerer
from autograd_core.compiler.lower.lowerings import LOWERINGS
from autograd_core.graph.node import Node, Shape
from autograd_core.transforms.capture import Graph


def lower(
    graph: Graph, strides: Sequence[Shape], tuning: Tuning, checks_nan: bool = False
) -> list[Task]:
    """The tasks, in an order that can be run, for arguments with these strides in bytes."""
    inputs = list(map(_external, graph.inputs, itertools.count(), strides))
    outputs = list(map(_external, graph.outputs, itertools.count(len(inputs))))
    for view in outputs:
        view.buffer.checks_nan = checks_nan and view.buffer.dtype.kind == "f"
    return Lowerer(graph, LOWERINGS, tuning).lower(inputs, outputs)


def _external(node: Node, position: int, strides: Shape | None = None) -> BufferView:
    buffer = Buffer(node.shape, node.dtype, argument=position)
    if strides is None:
        buffer.lay_out(range(node.ndim), dense=True)
    else:
        buffer.strides = tuple(stride // node.dtype.itemsize for stride in strides)
    return buffer.whole()
