"""What a graph is lowered to: loop nests, scans of them, and calls to NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autograd_core.compiler.ir.buffers import Step, View
from autograd_core.compiler.simplify.builder import new_input
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT


class Lookup(NamedTuple):
    """A further index, computed in the nest: `node` steps of `step`, fewer than `bound`."""

    node: Node
    step: Step
    bound: int


class Load(NamedTuple):
    """Read from `view`; with a `window`, a range for each loop, take zero outside it."""

    view: View
    lookup: Lookup | None = None
    window: tuple[range, ...] | None = None

    def is_limited(self, loop: int) -> bool:
        return self.window is not None and len(self.window[loop]) < self.view.shape[loop]


class Store(NamedTuple):
    """Write `value`, or its reduction by `combine` ("sum", "max", "min") over the reduced loops.

    With `accumulate` it is combined with what is there. A store that `follows` others must
    wait for the earlier ones to its buffer; the rest write places of their own.
    """

    view: View
    value: Node
    combine: str = ""
    accumulate: bool = False
    follows: bool = False
    lookup: Lookup | None = None


@dataclass(eq=False, slots=True)
class Nest:
    """For each index in `shape`: compute `nodes` in order, then do the `stores`.

    A node is loaded if it is in `loads`, and is otherwise a literal or an elementwise operation.
    Every view has the nest's shape.
    """

    shape: Shape
    nodes: list[Node]
    loads: dict[Node, Load]
    stores: list[Store]
    reduced: tuple[int, ...] = ()
    cycles: float = 0.0  # estimated

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def accesses(self) -> list[Load | Store]:
        return [*self.loads.values(), *self.stores]

    @property
    def reads(self) -> list[View]:
        return [load.view for load in self.loads.values()]

    @property
    def writes(self) -> list[View]:
        return [store.view for store in self.stores]


@dataclass(eq=False)
class Scan:
    """Run `body` `length` times.

    Views move with its counters: (scan, "step"), and (scan, "old") and (scan, "new"), which
    take turns at being 0 and 1.
    """

    length: int
    reverse: bool
    body: list[Any] = field(default_factory=list)

    @property
    def cycles(self) -> float:
        return self.length * sum(task.cycles for task in self.body)

    @property
    def reads(self) -> list[View]:
        return [view for task in self.body for view in task.reads]

    @property
    def writes(self) -> list[View]:
        return [view for task in self.body for view in task.writes]


@dataclass(eq=False)
class Call:
    """`function(operands, results)` fills the result arrays, in Python. None is an unused one."""

    function: Callable[[list[Any], list[Any]], None]
    reads: list[View]
    results: list[View | None]
    node: Node
    reason: str

    @property
    def writes(self) -> list[View]:
        return [view for view in self.results if view is not None]


Task = Nest | Scan | Call


def copying(source: View, target: View, **how: Any) -> Nest:
    value = new_input(target.shape, target.buffer.dtype)
    return Nest(target.shape, [value], {value: Load(source)}, [Store(target, value, **how)])


def filling(target: View, value: Any) -> Nest:
    dtype = target.buffer.dtype
    node = Node(CONSTANT, (), {}, (), dtype, dtype.type(value), None)
    return Nest(target.shape, [node], {}, [Store(target, node)])
