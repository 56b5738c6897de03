"""Running a graph with NumPy alone, in bounded memory.

Large operations that share an axis of rows form a *stage*, which runs on one block of rows at a
time. Only what is needed outside the stage is ever stored whole. Any other operation is evaluated
as it stands, so a new primitive needs nothing here.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from autograd_core.compiler.run.splitting import Split, combination, splits
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import RESULT, Primitive
from autograd_core.ops.gathering import resized
from autograd_core.ops.layout import broadcast, reshape, transpose
from autograd_core.ops.slicing import take_slice
from autograd_core.transforms.capture import Graph, new_input

# A node's value, or with an axis a block of it.
_Part = tuple[Node, int | None]
_VIEWS = (broadcast, reshape, take_slice, transpose)


def _parts(node: Node, split: Split) -> list[_Part]:
    return list(zip(node.inputs, split.operands, strict=True))


def _rows(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


class _Stage:
    """Computes the `kept` nodes from its `operands`, by way of the other `members`."""

    def __init__(self, members: Mapping[Node, Split], kept: Sequence[Node], elements: int) -> None:
        self.members, self.kept = members, kept
        read = [part for node, split in members.items() for part in _parts(node, split)]
        self.operands = list(dict.fromkeys(part for part in read if part[0] not in members))
        parts = [*self.operands, *[(node, split.result) for node, split in members.items()]]
        self.rows = next(iter(members.values())).rows
        # Every block goes through the arrays that have no rows, so it should be as large as they.
        elements = max([elements, *[node.size for node, axis in parts if axis is None]])
        widest = max(node.size for node, axis in parts if axis is not None) // self.rows
        self.block_rows = max(elements // max(widest, 1), 1)
        self.body = cache(self._body)

    def _body(self, count: int) -> Graph:
        def shape(node: Node, axis: int | None) -> tuple[int, ...]:
            return node.shape if axis is None else resized(node.shape, axis, count)

        new = {(x, axis): new_input(shape(x, axis), x.dtype) for x, axis in self.operands}
        inputs = list(new.values())
        for node, split in self.members.items():
            operands = tuple(new[part] for part in _parts(node, split))
            params, kind = split.params(node, count), (shape(node, split.result), node.dtype)
            new[node, split.result] = Node(node.primitive, operands, params, *kind, None, None)
        return Graph(inputs, [new[node, self.members[node].result] for node in self.kept])

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        results = [np.empty(node.shape, node.dtype) for node in self.kept]
        for start in range(0, self.rows, self.block_rows):
            stop = min(start + self.block_rows, self.rows)
            given = [
                array if axis is None else array[_rows(axis, start, stop)]
                for array, (_, axis) in zip(arrays, self.operands, strict=True)
            ]
            blocks = self.body(stop - start).run(given)
            for node, result, block in zip(self.kept, results, blocks, strict=True):
                if (axis := self.members[node].result) is not None:
                    result[_rows(axis, start, stop)] = block
                elif start:
                    combination(node)(result, block, out=result)
                else:
                    result[...] = block
        return [result[()] for result in results]


def _schedule(graph: Graph, elements: int) -> tuple[dict[Node, Split], dict[Node, int]]:
    """How each large node is split, and the round in which each node runs.

    A round runs its whole nodes and then its stages. A stage has one number of rows.
    """
    chosen: dict[Node, Split] = {}
    rounds: dict[Node, int] = {}

    def streams(x: Node, axis: int | None) -> bool:
        return axis is not None and x in chosen and chosen[x].result == axis

    def merit(node: Node, split: Split) -> tuple[int, int]:
        return split.rows, sum(streams(*part) for part in _parts(node, split))

    for node in graph.nodes:
        parts: list[_Part] = [(x, None) for x in node.inputs]
        if options := splits(node):
            split = max(options, key=lambda split: merit(node, split))
            is_large = max(x.size for x in (node, *node.inputs)) > elements
            if merit(node, split)[1] or (is_large and node.primitive not in _VIEWS):
                chosen[node], parts = split, _parts(node, split)
        waits = [rounds[x] + (x in chosen and not streams(x, axis)) for x, axis in parts]
        rounds[node] = max(waits, default=0)
    return chosen, rounds


def in_blocks(graph: Graph, elements: int) -> Graph:
    """An equal graph with a node for each stage, whose blocks have about so many `elements`."""
    chosen, rounds = _schedule(graph, elements)
    step = {x: (rounds[x], chosen[x].rows if x in chosen else 0) for x in graph.nodes}
    stored = {*graph.outputs, *[x for n in graph.nodes for x in n.inputs if step[x] != step[n]]}
    steps = defaultdict(list)
    for node in graph.nodes:
        if node.inputs:
            steps[step[node]].append(node)

    new: dict[Node, Node] = {}

    def copy(primitive: Primitive, operands: Sequence[Node], params: dict, like: Node) -> Node:
        inputs = tuple([new.get(x, x) for x in operands])
        return Node(primitive, inputs, params, like.shape, like.dtype, None, None)

    for (_, rows), nodes in sorted(steps.items()):
        if rows:
            kept = [node for node in nodes if node in stored]
            stage = _Stage({node: chosen[node] for node in nodes}, kept, elements)
            primitive = Primitive("stage", evaluate=stage, multiple=True)
            bundle = copy(primitive, [x for x, _ in stage.operands], {}, kept[0])
            new |= {x: copy(RESULT, [bundle], {"index": k}, x) for k, x in enumerate(kept)}
        else:
            for node in nodes:
                bodies = {k: x for k, x in node.params.items() if isinstance(x, Graph)}
                params = {**node.params, **{k: in_blocks(x, elements) for k, x in bodies.items()}}
                new[node] = copy(node.primitive, node.inputs, params, node)
    return Graph(graph.inputs, [new.get(node, node) for node in graph.outputs])
