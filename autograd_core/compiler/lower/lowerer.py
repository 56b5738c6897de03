"""Lowering one graph, by a table that says how for each primitive.

A value that is bound for a result or a concatenation is computed straight into its place there
(destination passing).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autograd_core.compiler.cpu.operations import has_native_form
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.ir.buffers import Buffer, BufferView
from autograd_core.compiler.ir.tasks import Load, Nest, NumPyCall, Store, Task, copying
from autograd_core.compiler.lower.fusion import Group, fuse
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, RESULT, Primitive
from autograd_core.transforms.capture import Graph


class Lowering(NamedTuple):
    """How a primitive becomes native work: as a view, or else fused, or else as its own tasks."""

    declines: Callable[[Lowerer, Node], str | None] | None = None  # why NumPy should run it
    destinations: Callable[[Lowerer, Node], None] | None = None  # places its operands
    view: Callable[[Lowerer, Node], BufferView | None] | None = None
    fuses: Callable[[Lowerer, Node], bool] | None = None
    load: Callable[[Lowerer, Node], Load] | None = None  # when fused, it reads its first operand so
    tasks: Callable[[Lowerer, Node], None] | None = None


FUSED = Lowering(fuses=lambda lowerer, node: True)


def temporary(node: Node) -> BufferView:
    return Buffer(node.shape, node.dtype).whole()


def _constant(node: Node) -> BufferView:
    array = np.asarray(node.value)
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        array = array.copy()
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Buffer(array.shape, array.dtype, strides, array=array).whole()


def spread(view: BufferView, shape: Shape, reduced: Sequence[int]) -> BufferView:
    """The view of a reduction's result over the loops of its operand."""
    kept = iter(range(len(shape)))
    return view.arranged(shape, [None if a in reduced else next(kept) for a in range(len(shape))])


class Lowerer:
    def __init__(self, graph: Graph, table: Mapping[Primitive, Lowering], tuning: Tuning) -> None:
        self.graph, self.table, self.tuning = graph, table, tuning
        self.tasks: list[Task] = []
        self.views: dict[Node, BufferView] = {}
        self.destinations: dict[Node, BufferView] = {}
        self.results: dict[Node, dict[int, Node]] = {}  # of the nodes that have several
        # For each update in place, the nodes that must first have read what it changes.
        self.readers_before: dict[Node, list[Node]] = {}

    def lower(self, inputs: Sequence[BufferView], outputs: Sequence[BufferView]) -> list[Task]:
        """The tasks that compute the graph from and into these views."""
        graph = self.graph
        self.views.update(zip(graph.inputs, inputs, strict=True))
        placed = [pair for pair in zip(graph.outputs, outputs, strict=True) if pair[0].size]
        self.destinations.update(reversed(placed))
        for node in reversed(graph.nodes):
            if place_operands := self.table.get(node.primitive, FUSED).destinations:
                place_operands(self, node)
        reasons = {node: why for node in graph.nodes if (why := self.why_not_native(node))}
        free = {node for node in graph.nodes if not node.inputs or self._is_free(node)}
        fusable = {x for x in graph.nodes if x not in free and x not in reasons and self._fuses(x)}
        groups = fuse(graph.nodes, free, fusable, self.readers_before, self.tuning)
        stored = {*graph.outputs, *[operand for node in free for operand in node.inputs]}
        for group in groups:
            inside = set(group.nodes)
            stored.update([x for node in group.nodes for x in node.inputs if x not in inside])
        for group in groups:
            node = group.nodes[0]
            if group.shape is not None:
                self._add_nest(group, group.shape, stored)
            elif node not in reasons and (add_tasks := self.table[node.primitive].tasks):
                add_tasks(self, node)
            else:
                self._add_call(node, reasons[node])
        for node, view in placed:
            self.put(node, view)
        return self.tasks

    @cached_property
    def uses(self) -> Counter[Node]:
        return Counter([*self.graph.outputs, *[x for n in self.graph.nodes for x in n.inputs]])

    def why_not_native(self, node: Node) -> str | None:
        if lowering := self.table.get(node.primitive):
            return lowering.declines(self, node) if lowering.declines else None
        return None if has_native_form(node) else "has no native form"

    def view(self, node: Node) -> BufferView:
        """Where the node's value is."""
        if node not in self.views:
            constant = node.primitive is CONSTANT
            self.views[node] = _constant(node) if constant else self.destination(node)
        return self.views[node]

    def destination(self, node: Node) -> BufferView:
        """Where the node is to be computed: where a user wants it, or else in a new temporary."""
        if node not in self.destinations:
            self.destinations[node] = temporary(node)
        return self.destinations[node]

    def put(self, node: Node, target: BufferView, add: bool = False, follows: bool = False) -> None:
        """Copy or add the node's value to `target`, unless that is where it is."""
        if node.size and self.view(node) != target:
            self.tasks.append(copying(self.view(node), target, "sum" if add else "", add, follows))

    def _is_free(self, node: Node) -> bool:
        """Whether the node needs no work of its own; if so, note where it is."""
        if node.primitive is RESULT:
            self.results.setdefault(node.inputs[0], {})[node.params["index"]] = node
            return True
        as_view = self.table.get(node.primitive, FUSED).view
        if as_view and (found := as_view(self, node)):
            self.views[node] = found
            return True
        return False

    def _fuses(self, node: Node) -> bool:
        fuses = self.table.get(node.primitive, FUSED).fuses
        return fuses is not None and fuses(self, node)

    def _add_nest(self, group: Group, shape: Shape, stored: set[Node]) -> None:
        nest = Nest(shape, [], {}, [], group.reduced or ())
        present = set()
        for node in group.nodes:
            load = self.table.get(node.primitive, FUSED).load
            for operand in node.inputs[1:] if load else node.inputs:
                if operand not in present:
                    present.add(operand)
                    nest.nodes.append(operand)
                    if operand.primitive is not CONSTANT or operand.shape:
                        nest.loads[operand] = Load(self.view(operand).broadcast(shape))
            if node.primitive.reduces:
                target = spread(self.view(node), shape, nest.reduced)
                nest.stores.append(Store(target, node.inputs[0], node.primitive.name))
                continue
            if load:
                nest.loads[node] = load(self, node)
            present.add(node)
            nest.nodes.append(node)
            if node in stored:
                nest.stores.append(Store(self.view(node), node))
        self.tasks.append(nest)

    def _add_call(self, node: Node, reason: str) -> None:
        operands = []
        for x in node.inputs:
            view = self.view(x)
            if x.size and view != view.buffer.whole() and not _contiguous(view.buffer):
                self.put(x, view := temporary(x))
            operands.append(view)
        results = self.results[node] if node.primitive.multiple else {0: node}
        targets = [self.view(results[k]) if k in results else None for k in range(max(results) + 1)]
        self.tasks.append(NumPyCall(node, operands, targets, reason))


def _contiguous(buffer: Buffer) -> bool:
    """Whether NumPy can make any view of the buffer."""
    if buffer.temporary:
        return True
    dense = Buffer(buffer.shape, buffer.dtype)
    dense.lay_out(range(len(buffer.shape)), dense=True)
    return dense.whole().strides == buffer.whole().strides or buffer.array is not None
