"""Turning a Python loop, which was recorded step by step, back into a scan.

Differentiating and compiling then take time in proportion to one step, not to all of them.
"""

from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import HOOKS
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT, RESULT
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast
from autograd_core.ops.slicing import embed, take_slice
from autograd_core.transforms.capture import capture, kinds_of, split
from autograd_core.transforms.loop import run_loop
from autograd_core.transforms.periods import FEWEST_STEPS, Run, Wiring, adapted_dtype
from autograd_core.transforms.python_numbers import python_type
from autograd_core.transforms.rows import placed, stacked
from autograd_core.typing import Array, Function

# A shorter graph compiles quickly as it is.
LONG_GRAPH = 1000


def _are_same(values: Sequence[Array]) -> bool:
    first = values[0]
    if isinstance(first, Tensor):
        return all(isinstance(x, Tensor) and x.node is first.node for x in values)
    contents, others = np.asarray(first).tobytes(), [x for x in values if x is not first]
    return all(not isinstance(x, Tensor) and np.asarray(x).tobytes() == contents for x in others)


class _Step:
    """A run's step, and what a scan of it takes.

    Each value has a name: a node's position in the step, or a key of one of the three tables.
    """

    def __init__(self, first: Sequence[Node]) -> None:
        self.first = first
        self.carries: dict[Hashable, tuple[Array, Hashable]] = {}  # the start, and the next value
        self.sequences: dict[Hashable, Array] = {}
        self.fixed: dict[Hashable, Array] = {}
        self.operands: dict[int, list[Hashable]] = {}  # of the positions that are computed

    def carried(self, position: int, starts: Sequence[Node], value: Function) -> Hashable:
        """The name of what `position` was as many steps ago as there are `starts`."""
        name: Hashable = position
        for lag in range(1, len(starts) + 1):
            earlier = position, *starts[-lag:]
            self.carries[earlier], name = (value(starts[-lag]), name), earlier
        return name

    def given(self, user: Node, values: Sequence[Array]) -> Hashable:
        """The name of an operand that comes from before the run, and has a value for each step."""
        name: Hashable = object()
        if _are_same(values):
            self.fixed[name] = values[0]
            return name
        is_known = not any(isinstance(x, Tensor) for x in values)
        stack = np.array(values) if is_known else stacked(list(map(operand, values)))
        if python_type(values[0]) and (dtype := adapted_dtype(user, values[0])) is not None:
            stack = cast(stack, dtype)
        name = stack.node if isinstance(stack, Tensor) else name
        self.sequences[name] = stack
        return name

    def scan(self, steps: int, kept: Sequence[int]) -> tuple[dict[Hashable, Array], list[Array]]:
        """The last values of what is carried, by name, and all values of the `kept` positions."""
        following = [name for _, name in self.carries.values()]

        def step(*leaves: Array) -> list[Array]:
            known = self.fixed | dict(zip([*self.carries, *self.sequences], leaves, strict=True))
            for position, names in self.operands.items():
                known[position] = _applied(self.first[position], [known[x] for x in names])
            return [known[name] for name in [*following, *kept]]

        starts, xs = [start for start, _ in self.carries.values()], list(self.sequences.values())
        body = capture(step, kinds_of(starts) + [(x.shape[1:], x.dtype) for x in xs])
        finals, ys = split(run_loop(body, starts, xs, steps, reverse=False), len(starts))
        return dict(zip(following, finals, strict=True)), ys


def _applied(node: Node, operands: list[Array]) -> Array:
    if node.primitive is RESULT:
        return operands[0][node.params["index"]]
    if node.primitive is embed and len(operands) > FEWEST_STEPS:
        return placed(operands, node.params["keys"], node.params["shape"])
    return node.primitive.apply(operands, node.params)


class _Rewriter:
    """Records a graph again on its own trace, apart from the nodes that no run affects."""

    def __init__(self, wiring: Wiring, outputs: Sequence[Node]) -> None:
        self.nodes, self.last_uses = wiring.nodes, wiring.last_uses(outputs)
        self.new: dict[Node, Any] = {}

    def value(self, node: Node) -> Array:
        if node in self.new:
            return self.new[node]
        return node.value if node.primitive is CONSTANT else handle(node)

    def copy(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if not self.new.keys().isdisjoint(node.inputs):
                self.new[node] = _applied(node, list(map(self.value, node.inputs)))

    def roll(self, run: Run) -> None:
        columns = [self.nodes[run.start + k : run.stop : run.period] for k in range(run.period)]
        step, sources = _Step([column[0] for column in columns]), iter(run.sources)
        for k, column in enumerate(columns):
            own = list(islice(sources, len(column[0].inputs)))
            if k in run.moving_slices:
                self.copy(column)
                step.sequences[k] = stacked(list(map(self.value, column)))
                continue
            step.operands[k] = [
                step.carried(position, [node.inputs[slot] for node in column[:lag]], self.value)
                if position >= 0
                else step.given(column[0], self._values([node.inputs[slot] for node in column]))
                for slot, (position, lag) in enumerate(own)
            ]
        is_read = self.last_uses[run.start : run.stop].reshape(run.steps, run.period) >= run.stop
        kept = [k for k in step.operands if is_read[:, k].any()]
        finals, stacks = step.scan(run.steps, kept)
        for k, stack in zip(kept, stacks, strict=True):
            rows, rest = np.flatnonzero(is_read[:, k]).tolist(), tuple(map(range, stack.shape[1:]))
            if k in finals and rows == [run.steps - 1]:
                self.new[columns[k][-1]] = finals[k]
            else:
                self.new.update(
                    {columns[k][row]: take_slice(stack, key=(row, *rest)) for row in rows}
                )

    def _values(self, nodes: list[Node]) -> list[Array]:
        return list(map(self.value, nodes[:1] if nodes.count(nodes[0]) == len(nodes) else nodes))


@untraced
def rerolled(outputs: Sequence[Node], nodes: Sequence[Node]) -> list[Node]:
    """Equal outputs, given all the `nodes` behind them. Their trace must still be open."""
    operations = [node for node in nodes if node.inputs]
    if len(operations) < LONG_GRAPH:
        return list(outputs)
    wiring = Wiring(operations)
    rewriter, done = _Rewriter(wiring, outputs), 0
    for run in wiring.runs():
        rewriter.copy(wiring.nodes[done : run.start])
        rewriter.roll(run)
        done = run.stop
    rewriter.copy(wiring.nodes[done:] if done else ())
    return [rewriter.new[x].node if x in rewriter.new else x for x in outputs]


HOOKS.rerolled = rerolled
