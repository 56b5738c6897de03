"""From a simplified graph to tasks on buffers.

Slices, transposes and broadcasts become views. A value that is bound for a result or a
concatenation is computed straight into its place there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_core.compiler.ir.buffers import Buffer, View
from autograd_core.compiler.ir.tasks import (
    Call,
    Load,
    Lookup,
    Nest,
    Scan,
    Store,
    Task,
    copying,
    filling,
)
from autograd_core.compiler.lower.fallback import call_function, why_not_native
from autograd_core.compiler.lower.fusion import REDUCTIONS, Group, fuse
from autograd_core.compiler.simplify.builder import new_input
from autograd_core.compiler.simplify.rewrites import worth_padding
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, RESULT
from autograd_core.ops.arithmetic import multiply
from autograd_core.ops.contraction import contract, label_sizes
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import broadcast, reshape, transpose
from autograd_core.ops.slicing import coverage, embed, overwrite, take_slice
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.loop import loop, split


def temporary(node: Node) -> View:
    return Buffer(node.shape, node.dtype).whole()


def _constant(node: Node) -> View:
    array = np.asarray(node.value)
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        array = array.copy()
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Buffer(array.shape, array.dtype, strides, array=array).whole()


def _spread(view: View, shape: Shape, reduced: Sequence[int]) -> View:
    """The view of a reduction's result over the loops of its operand."""
    kept = iter(range(len(shape)))
    return view.arranged(shape, [None if a in reduced else next(kept) for a in range(len(shape))])


def lower(graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> list[Task]:
    """The tasks, in an order that can be run, that compute `graph` from and into these views."""
    return _Lowering(graph, inputs, outputs).tasks


class _Lowering:
    def __init__(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        self.tasks: list[Task] = []
        self.views = dict(zip(graph.inputs, inputs, strict=True))
        self.reasons = {node: why for node in graph.nodes if (why := why_not_native(node))}
        self.results: dict[Node, dict[int, Node]] = {}
        placed = [pair for pair in zip(graph.outputs, outputs, strict=True) if pair[0].size]
        self.homes = dict(reversed(placed))
        self._pass_homes_back(graph)
        free = {node for node in graph.nodes if not node.inputs or self._is_view(node)}
        groups = fuse(graph.nodes, free, self._fusable)
        self.stored = {*graph.outputs, *[operand for node in free for operand in node.inputs]}
        for group in groups:
            inside = set(group.nodes)
            self.stored.update([x for node in group.nodes for x in node.inputs if x not in inside])
        for group in groups:
            if group.shape is None:
                self._lower_alone(group.nodes[0])
            else:
                self._lower_fused(group, group.shape)
        for node, view in placed:
            self._put(node, view)

    def _pass_homes_back(self, graph: Graph) -> None:
        homes = self.homes
        uses: dict[Node, int] = {}
        if any(node.primitive is overwrite for node in graph.nodes):
            for operand in [*graph.outputs, *[x for node in graph.nodes for x in node.inputs]]:
                uses[operand] = uses.get(operand, 0) + 1
        for node in reversed(graph.nodes):
            primitive, home = node.primitive, homes.get(node)
            if primitive is reshape:
                (x,) = node.inputs
                if home is None and temporary(x).split(node.shape) is None:
                    home = homes[node] = temporary(node)
                if home and (unmerged := home.split(x.shape)):
                    homes.setdefault(x, unmerged)
            elif primitive is transpose and home:
                homes.setdefault(node.inputs[0], home.transposed(np.argsort(node.params["order"])))
            elif primitive is embed and coverage(node.shape, node.params["keys"])[1]:
                home = homes[node] = home or temporary(node)
                for piece, key in zip(node.inputs, node.params["keys"], strict=True):
                    homes.setdefault(piece, home.sliced(key))
            elif (
                primitive is overwrite
                and uses[x := node.inputs[0]] == 1
                and x.primitive is overwrite
            ):
                homes[x] = homes[node] = home or temporary(node)

    def view(self, node: Node) -> View:
        """Where the node's value is."""
        if node not in self.views:
            constant = node.primitive is CONSTANT
            self.views[node] = (
                _constant(node) if constant else self.homes.get(node) or temporary(node)
            )
        return self.views[node]

    def _is_view(self, node: Node) -> bool:
        """Whether the node needs no work of its own; if so, note its view."""
        primitive, x = node.primitive, node.inputs[0]
        if primitive is RESULT:
            self.results.setdefault(x, {})[node.params["index"]] = node
            return True
        found: View | None
        if primitive is take_slice:
            found = self.view(x).sliced(node.params["key"])
        elif primitive is transpose:
            found = self.view(x).transposed(node.params["order"])
        elif primitive is broadcast:
            found = self.view(x).broadcast(node.shape)
        elif primitive is reshape:
            home = self.homes.get(node)
            at_home = home and home.split(x.shape) == self.view(x)
            found = home if at_home else self.view(x).split(node.shape)
        else:
            return False
        if found:
            self.views[node] = found
        return found is not None

    def _fusable(self, node: Node) -> bool:
        primitive = node.primitive
        if primitive is embed:
            return len(node.inputs) == 1 and worth_padding(node.shape, node.params["keys"])
        kind = primitive.elementwise or primitive is gather or primitive in REDUCTIONS
        return kind and node not in self.reasons

    def _put(self, node: Node, target: View, **how: Any) -> None:
        if node.size and self.view(node) != target:
            self.tasks.append(copying(self.view(node), target, **how))

    def _lower_fused(self, group: Group, shape: Shape) -> None:
        nest = Nest(shape, [], {}, [], group.reduced or ())
        present = set()
        for node in group.nodes:
            primitive = node.primitive
            indexed = primitive is gather or primitive is embed
            for operand in node.inputs[1:] if indexed else node.inputs:
                if operand not in present:
                    present.add(operand)
                    nest.nodes.append(operand)
                    if operand.primitive is not CONSTANT or operand.shape:
                        nest.loads[operand] = Load(self.view(operand).broadcast(shape))
            if primitive in REDUCTIONS:
                target = _spread(self.view(node), shape, nest.reduced)
                nest.stores.append(Store(target, node.inputs[0], primitive.name))
                continue
            if primitive is gather:
                nest.loads[node] = Load(*self._looked_up(node.inputs[0], node, shape))
            elif primitive is embed:
                (key,) = node.params["keys"]
                nest.loads[node] = Load(self.view(node.inputs[0]).padded(shape, key), window=key)
            present.add(node)
            nest.nodes.append(node)
            if node in self.stored:
                nest.stores.append(Store(self.view(node), node))
        self.tasks.append(nest)

    def _looked_up(self, table: Node, node: Node, shape: Shape) -> tuple[View, Lookup]:
        view, axis = self.view(table), node.params["axis"]
        others = [None if each == axis else each for each in range(len(shape))]
        lookup = Lookup(node.inputs[1], view.steps[axis], table.shape[axis])
        return view.arranged(shape, others), lookup

    def _lower_alone(self, node: Node) -> None:
        primitive = node.primitive
        if node in self.reasons:
            self._lower_call(node)
        elif primitive is contract:
            self._lower_contraction(node)
        elif primitive is loop:
            self._lower_scan(node)
        elif primitive is reshape:
            unmerged = self.view(node).split(node.inputs[0].shape)
            assert unmerged, "a reshape that is no view only merges axes"
            self._put(node.inputs[0], unmerged)
        elif primitive is overwrite:
            self._put(node.inputs[0], self.view(node))
            self._put(node.inputs[1], self.view(node).sliced(node.params["key"]), follows=True)
        elif primitive is embed:
            disjoint, full = coverage(node.shape, node.params["keys"])
            how = {} if disjoint else {"combine": "sum", "accumulate": True}
            if not full:
                self.tasks.append(filling(self.view(node), 0))
            for piece, key in zip(node.inputs, node.params["keys"], strict=True):
                self._put(piece, self.view(node).sliced(key), follows=not full, **how)
        else:
            assert primitive is scatter_add
            shape = node.inputs[0].shape
            target, lookup = self._looked_up(node, node, shape)
            loads = {x: Load(self.view(x).broadcast(shape)) for x in node.inputs}
            store = Store(
                target, node.inputs[0], "sum", accumulate=True, follows=True, lookup=lookup
            )
            self.tasks += [filling(self.view(node), 0), Nest(shape, list(loads), loads, [store])]

    def _lower_contraction(self, node: Node) -> None:
        *terms, of_out = labels = node.params["labels"]
        sizes = label_sizes(labels, *[x.shape for x in node.inputs])
        loops = [*of_out, *[label for label in terms[0] if label not in of_out]]
        shape = tuple(sizes[label] for label in loops)
        loads = {
            new_input(shape, node.dtype): Load(
                self.view(x).arranged(shape, [term.index(k) if k in term else None for k in loops])
            )
            for x, term in zip(node.inputs, terms, strict=True)
        }
        product = Node(multiply, tuple(loads), {}, shape, node.dtype, None, None)
        reduced = tuple(range(len(of_out), len(loops)))
        store = Store(_spread(self.view(node), shape, reduced), product, "sum")
        self.tasks.append(Nest(shape, [*loads, product], loads, [store], reduced))

    def _lower_scan(self, node: Node) -> None:
        body, carries = node.params["body"], node.params["carries"]
        start, xs, fixed = split(node.inputs, carries, node.params["sequences"])
        scan = Scan(node.params["length"], node.params["reverse"])
        results = self.results[node]
        # Each carry has two places. A step reads one and writes the other, and then they swap.
        pairs = [Buffer((2, *x.shape), x.dtype).whole() for x in start]
        for x, pair in zip(start, pairs, strict=True):
            self._put(x, pair.row(0))
        current, following = (
            [pair.at((scan, which)) for pair in pairs] for which in ("old", "new")
        )
        ys = [
            self.view(results[k]).at((scan, "step")) if k in results else temporary(y)
            for k, y in enumerate(body.outputs)
            if k >= carries
        ]
        steps = [self.view(x).at((scan, "step")) for x in xs]
        scan.body = lower(body, [*current, *steps, *map(self.view, fixed)], following + ys)
        self.tasks.append(scan)
        for k, pair in enumerate(pairs):
            if k in results and start[k].size:
                self.tasks.append(copying(pair.row(scan.length % 2), self.view(results[k])))

    def _lower_call(self, node: Node) -> None:
        operands = []
        for x in node.inputs:
            view = self.view(x)
            if x.size and view != view.buffer.whole() and not _contiguous(view.buffer):
                self._put(x, view := temporary(x))
            operands.append(view)
        results = self.results[node] if node.primitive.multiple else {0: node}
        targets = [self.view(results[k]) if k in results else None for k in range(max(results) + 1)]
        self.tasks.append(Call(call_function(node), operands, targets, node, self.reasons[node]))


def _contiguous(buffer: Buffer) -> bool:
    """Whether NumPy can make any view of the buffer."""
    if buffer.temporary:
        return True
    dense = Buffer(buffer.shape, buffer.dtype)
    dense.lay_out(range(len(buffer.shape)), dense=True)
    return dense.whole().strides == buffer.whole().strides or buffer.array is not None
