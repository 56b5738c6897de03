"""What a graph is lowered to: loop nests, loops and branches around them, and calls to NumPy."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from autograd_core.compiler.ir.buffers import AxisStep, Buffer, BufferView
from autograd_core.graph.node import NO_PARAMS, Node, Shape
from autograd_core.graph.primitive import CONSTANT
from autograd_core.transforms.capture import new_input

# What a loop of unknown length is taken to cost, beyond one step: enough to give up the GIL for.
_UNKNOWN_CYCLES = 20_000


class Lookup(NamedTuple):
    """A further index, computed in the nest: `node` steps of `step`, fewer than `bound`."""

    node: Node
    step: AxisStep
    bound: int


class Load(NamedTuple):
    """Read from `view`; with a `window`, a range for each loop, take zero outside it."""

    view: BufferView
    lookup: Lookup | None = None
    window: tuple[range, ...] | None = None

    def is_limited(self, loop: int) -> bool:
        return self.window is not None and len(self.window[loop]) < self.view.shape[loop]


class Store(NamedTuple):
    """Write `value`, or its reduction by `combine` ("sum", "max", "min") over the reduced loops.

    With `accumulate` it is combined with what is there. A store that `follows` others must
    wait for the earlier ones to its buffer; the rest write places of their own. A `running`
    one writes every partial result along the one reduced loop, which must then run in order.
    """

    view: BufferView
    value: Node
    combine: str = ""
    accumulate: bool = False
    follows: bool = False
    lookup: Lookup | None = None
    running: bool = False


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

    def is_sequential(self, loop: int) -> bool:
        return loop in self.reduced and any(store.running for store in self.stores)

    @property
    def accesses(self) -> list[Load | Store]:
        return [*self.loads.values(), *self.stores]

    @property
    def reads(self) -> list[BufferView]:
        return [load.view for load in self.loads.values()]

    @property
    def writes(self) -> list[BufferView]:
        return [store.view for store in self.stores]


class LeadingDimension(NamedTuple):
    """The distance between a matrix's rows, which is known only once it is laid out."""

    matrix: BufferView
    dtype: np.dtype


@dataclass(eq=False)
class LibraryCall:
    """Call a routine of LAPACK or BLAS from native code. It may read what it `writes`."""

    symbol: str
    cycles: float
    arguments: list[BufferView | LeadingDimension | np.generic] = field(default_factory=list)
    reads: list[BufferView] = field(default_factory=list)
    writes: list[BufferView] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    """Native tasks that run in order."""

    tasks: list[NativeTask]

    @property
    def cycles(self) -> float:
        return sum(task.cycles for task in self.tasks)

    @property
    def reads(self) -> list[BufferView]:
        return [view for task in self.tasks for view in task.reads]

    @property
    def writes(self) -> list[BufferView]:
        return [view for task in self.tasks for view in task.writes]

    @property
    def leaves(self) -> list[NativeTask]:
        """The tasks that hold no others, at any depth."""
        return [x for t in self.tasks for x in (t.leaves if isinstance(t, Block) else [t])]

    @property
    def nests(self) -> list[Nest]:
        return [task for task in self.leaves if isinstance(task, Nest)]


@dataclass(eq=False)
class Scan(Block):
    """Run the tasks `length` times. Their views move with its counters."""

    length: int
    reverse: bool

    @property
    def cycles(self) -> float:
        return self.length * super().cycles


@dataclass(eq=False)
class Branch(Block):
    """Run the tasks if `flag` is `when`."""

    flag: BufferView
    when: bool

    @property
    def reads(self) -> list[BufferView]:
        return [self.flag, *super().reads]


@dataclass(eq=False)
class While(Block):
    """Tasks among which are `Steps`. They share a tape, with the `record` for each step."""

    record: list[Buffer]

    @property
    def cycles(self) -> float:
        return _UNKNOWN_CYCLES + super().cycles


@dataclass(eq=False)
class Steps(Block):
    """One pass of a `While`. The first runs as long as `flag` holds, and the others as often.

    Afterwards its "old" counter is at the last carry.
    """

    reverse: bool
    flag: BufferView | None = None

    @property
    def reads(self) -> list[BufferView]:
        return [*([self.flag] if self.flag else []), *super().reads]


@dataclass(eq=False)
class NumPyCall:
    """Compute `node` in Python, for `reason`. A result that is None is unused."""

    node: Node
    reads: list[BufferView]
    results: list[BufferView | None]
    reason: str

    @property
    def writes(self) -> list[BufferView]:
        return [view for view in self.results if view is not None]


NativeTask = Nest | Block | LibraryCall
Task = NativeTask | NumPyCall


def copying(
    source: BufferView,
    target: BufferView,
    combine: str = "",
    accumulate: bool = False,
    follows: bool = False,
) -> Nest:
    value = new_input(target.shape, target.buffer.dtype)
    store = Store(target, value, combine, accumulate, follows)
    return Nest(target.shape, [value], {value: Load(source)}, [store])


def filling(target: BufferView, value: float) -> Nest:
    dtype = target.buffer.dtype
    node = Node(CONSTANT, (), NO_PARAMS, (), dtype, dtype.type(value), None)
    return Nest(target.shape, [node], {}, [Store(target, node)])


def neutral(combine: str, dtype: np.dtype) -> float:
    """What a reduction starts from."""
    if combine == "sum":
        return 0
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max
    lowest, highest = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return lowest if combine == "max" else highest
