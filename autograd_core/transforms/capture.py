"""Recording a function from shapes and dtypes alone, as a graph that can be run later."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token
from functools import cached_property, partial
from itertools import accumulate, pairwise
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np

from autograd_core.graph.node import NO_PARAMS, Node, Params, Shape, walk
from autograd_core.graph.primitive import CLAIMANT, CONSTANT, INPUT, RESULT, Primitive
from autograd_core.graph.snapshot import WORTH_SHARING, is_differentiable
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import Trace, constant
from autograd_core.graph.tree import Structure, flatten, unflatten
from autograd_core.numpy_api.labelled import Axes, labelled
from autograd_core.ops.elementwise import astype, cast
from autograd_core.ops.slicing import take_slice
from autograd_core.transforms.python_numbers import (
    PythonNumber,
    adapted,
    python_number,
    python_type,
)
from autograd_core.transforms.swallowing import unswallowed
from autograd_core.typing import Array, Function

CAPTURING: ContextVar[bool] = ContextVar("capturing", default=False)
# Whether the outermost capture is for the compiler, which drops unused work and tiles the rest.
COMPILING: ContextVar[bool] = ContextVar("compiling", default=False)


# A shape and a dtype. `float`, `complex`, `int` and `bool` stand for Python's own numbers.
Kind = tuple[Shape, Any]
# run(graph, *args) gives the graph's outputs for each of several lists of arguments.
RunTogether = Callable[..., Sequence[Sequence[Array]]]
# run(graph, args) gives the graph's outputs.
Run = Callable[["Graph", Sequence[Array]], Sequence[Array]]
# behind(graph, positions of outputs) gives the positions of the inputs that bear on them.
Behind = Callable[["Graph", set[int]], set[int]]
# Whether a capture records an operation that has only Tensors of enclosing traces as operands.
Claims = Callable[[Primitive, Params], bool]
T = TypeVar("T")


class Capture(Trace):
    """Records operations without computing them."""

    def __init__(self, compiling: bool = False, claims: Claims | None = None) -> None:
        super().__init__()
        self.direct, self._claims = False, claims
        self._compiling = compiling or COMPILING.get()

    def __enter__(self) -> Self:
        self._tokens: list[Token] = [CAPTURING.set(True), COMPILING.set(self._compiling)]
        if self._claims:
            self._tokens.append(CLAIMANT.set(partial(self._claimant, self._claims, CLAIMANT.get())))
        return super().__enter__()

    def _claimant(
        self, claims: Claims, outer: Function | None, primitive: Primitive, params: Params
    ) -> Trace | None:
        return self if claims(primitive, params) else outer(primitive, params) if outer else None

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        for token in self._tokens:
            token.var.reset(token)
        super().__exit__(kind, error, traceback)

    def graph_of(self, function: Callable[..., Sequence[Array]], kinds: Sequence[Kind]) -> Graph:
        tensors = [self._placeholder(*kind) for kind in kinds]
        inputs = [tensor.node for tensor in tensors]
        return Graph(inputs, list(map(self.output, unswallowed(function, tensors, True))))

    def _placeholder(self, shape: Shape, dtype: np.dtype | type) -> Tensor:
        node = Node(INPUT, (), NO_PARAMS, shape, np.dtype(dtype), None, self)
        return python_number(node) if isinstance(dtype, type) else handle(node)

    def record(self, primitive: Primitive, args: Sequence[Array], params: Params) -> Any:
        if self.finished:
            self.require_open()
        inputs: Any = []
        weak = narrow = False
        for arg in args:
            if not isinstance(arg, Tensor) or (node := arg.node).trace is not self:
                node = constant(arg)
            inputs.append(node)
            if type(arg) is PythonNumber:
                weak = True
            elif node.dtype.itemsize < 8 or node.dtype.char == "F":
                narrow = True
        if weak and narrow and (narrowed := adapted(primitive, args, inputs)):
            return primitive.apply(narrowed, params)
        inputs = tuple(inputs)
        if not primitive.multiple:
            shape, dtype = primitive.infer(*inputs, **params)
            primitive.has_slope(dtype)
            return handle(Node(primitive, inputs, params, shape, dtype, None, self))
        for node in inputs:
            primitive.has_slope(node.dtype)
        bundle = Node(primitive, inputs, params, (), None, None, self)
        return tuple(
            handle(Node(RESULT, (bundle,), {"index": index}, shape, dtype, None, self))
            for index, (shape, dtype) in enumerate(primitive.infer(*inputs, **params))
        )


@contextmanager
def unclaimed() -> Iterator[None]:
    """Operations are recorded where their operands are, even while a branch is being captured."""
    token = CLAIMANT.set(None)
    try:
        yield
    finally:
        CLAIMANT.reset(token)


class Graph:
    """A captured function from a list of arrays to a list of arrays."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)

    @cached_property
    def nodes(self) -> list[Node]:
        return walk(self.outputs)

    @cached_property
    def _steps(self) -> list[tuple[Node, list[Node]]]:
        """Each node to compute, with the operands that are not needed after it."""
        needed = set(self.outputs)
        steps = []
        for node in reversed(self.nodes):
            if node.inputs:
                steps.append((node, list(set(node.inputs) - needed)))
                needed.update(node.inputs)
        return steps[::-1]

    def run(
        self, args: Sequence[Array], apply: Callable[[Node, list[Array]], Array] | None = None
    ) -> list[Array]:
        """The outputs for arrays or Tensors. `apply(node, operands)` replaces each operation."""
        values = {node: node.value for node in self.nodes if node.primitive is CONSTANT}
        values.update(zip(self.inputs, args, strict=True))
        for node, finished in self._steps:
            operands = [values[operand] for operand in node.inputs]
            if node.primitive is RESULT:
                values[node] = operands[0][node.params["index"]]
            elif apply is None:
                values[node] = node.primitive.apply(operands, node.params)
            else:
                values[node] = apply(node, operands)
            for operand in finished:
                del values[operand]
        return [values[node] for node in self.outputs]

    def typed(self, values: Sequence[Array]) -> list[Array]:
        """Values of the outputs, with NumPy's scalars in place of Python's numbers."""
        pairs = zip(values, self.outputs, strict=True)
        return [x if hasattr(x, "dtype") else node.dtype.type(x) for x, node in pairs]

    def converted(self, dtypes: Sequence[np.dtype], extra: Sequence[object] = ()) -> Graph:
        """This graph with its outputs, and then the `extra` constants, in these dtypes."""

        def convert(node: Node, dtype: np.dtype) -> Node:
            if node.primitive is CONSTANT and not isinstance(node.value, Tensor):
                return constant(cast(node.value, dtype))
            if node.dtype == dtype:
                return node
            return Node(astype, (node,), {"dtype": dtype}, node.shape, dtype, None, None)

        return Graph(self.inputs, [*map(convert, [*self.outputs, *map(constant, extra)], dtypes)])

    def between(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> Graph:
        """The part of this graph that leads from some of its nodes to others, as a copy."""
        new = {node: new_input(node.shape, node.dtype) for node in inputs}
        for node in self.nodes:
            if node not in new and node.inputs:
                operands = tuple([new.get(x, x) for x in node.inputs])
                kind = node.shape, node.dtype
                new[node] = Node(node.primitive, operands, node.params, *kind, None, None)
        return Graph([new[x] for x in inputs], [new.get(x, x) for x in outputs])

    def closed(self) -> tuple[Graph, list[Array]]:
        """This graph with the arrays and Tensors that it closes over as further inputs.

        A primitive that holds a graph must take them as operands, or it would hide them from
        the transforms around it.
        """
        free: dict[Any, Node] = {}
        merged: dict[Node, Node] = {}
        for node in self.nodes:
            if node.primitive is CONSTANT and (node.shape or isinstance(node.value, Tensor)):
                merged[node] = free.setdefault(_identity(node.value), node)
            elif not merged.keys().isdisjoint(node.inputs):
                node.inputs = tuple([merged.get(operand, operand) for operand in node.inputs])
        values = [node.value for node in free.values()]
        for node in free.values():
            node.primitive, node.value = INPUT, None
        outputs = [merged.get(node, node) for node in self.outputs]
        return Graph([*self.inputs, *free.values()], outputs), values


def new_input(shape: Shape, dtype: np.dtype) -> Node:
    return Node(INPUT, (), NO_PARAMS, shape, dtype, None, None)


def closed_together(graphs: Sequence[Graph]) -> tuple[list[Graph], list[Array]]:
    """Like `Graph.closed`, but each graph takes what any of them closes over."""
    closed = [graph.closed() for graph in graphs]
    free = {_identity(value): value for _, values in closed for value in values}

    def widened(graph: Graph, values: list[Array]) -> Graph:
        given, own = split(graph.inputs, len(graph.inputs) - len(values))
        known = dict(zip(map(_identity, values), own, strict=True))
        inputs = [known.get(key) or new_input(x.shape, x.dtype) for key, x in free.items()]
        return Graph([*given, *inputs], graph.outputs)

    return [widened(*each) for each in closed], list(free.values())


class GraphPrimitive(Primitive, ABC):
    """A primitive with graphs among its parameters, such as a loop. It has `multiple` results."""

    def __init__(self, name: str, **fields: Any) -> None:
        defaults: Params = {"evaluate": partial(self.evaluate_by, Graph.run), "multiple": True}
        super().__init__(name, **defaults | fields)

    def has_slope(self, dtype: np.dtype) -> bool:
        return is_differentiable(dtype)  # the operations within answer for complex numbers

    @abstractmethod
    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        """The results of `node` for the first list of operands, with `run` computing its graphs.

        Further lists are carried along the same path, for `run` to compare with.
        """

    def evaluate_by(self, run: Run, *operands: Array, **params: Any) -> Sequence[Array]:
        """What `evaluate` gives, with `run` computing the graphs."""
        return run(params["body"], operands)

    def operands_behind(self, node: Node, results: set[int], behind: Behind) -> set[int]:
        """The positions of the operands that bear on some results."""
        return carried_behind(node.params["body"], node.params.get("carries", 0), results, behind)


def carried_behind(body: Graph, carries: int, outputs: set[int], behind: Behind) -> set[int]:
    """The inputs of a loop's body that bear on some outputs, after any number of steps."""
    while True:
        inputs = behind(body, outputs) | {k for k in outputs if k < carries}
        if (carried := {k for k in inputs if k < carries}) <= outputs:
            return inputs
        outputs = outputs | carried


def may_fail(primitive: Primitive, params: Params) -> bool:
    """Whether an operation raises, or never ends, for some values."""
    graphs = [x for x in params.values() if isinstance(x, Graph)] if primitive.multiple else ()
    inside = (may_fail(node.primitive, node.params) for graph in graphs for node in graph.nodes)
    return primitive.can_raise or primitive.may_not_end or any(inside)


def subgraphs(node: Node) -> list[Graph]:
    """The graphs that a node holds."""
    return [each for each in node.params.values() if isinstance(each, Graph)]


def with_subgraphs(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes, and those of the graphs that they hold, to any depth."""
    for node in nodes:
        yield node
        if node.primitive.multiple:
            for graph in subgraphs(node):
                yield from with_subgraphs(graph.nodes)


def split(items: Sequence[T], *counts: int) -> list[list[T]]:
    """`items` in runs of the given lengths, and then the rest."""
    ends = [0, *accumulate(counts), len(items)]
    return [list(items[start:end]) for start, end in pairwise(ends)]


def _identity(value: Array) -> object:
    """What is equal for two uses of one value. Each use of a small array has its own copy."""
    if isinstance(value, Tensor):
        node = value.node  # a step may take the same slice several times
        return (node.inputs[0], node.params["key"]) if node.primitive is take_slice else node
    small = value.nbytes < WORTH_SHARING
    return (value.shape, value.dtype, value.tobytes()) if small else id(value)


class OnLeaves:
    """`function` as one from some leaves of its (args, kwargs) to the leaves of its result.

    The arguments in `shared`, by index or keyword, are passed as they are rather than rebuilt, so
    that a change to them reaches the caller. The leaves at `positions` get pandas' `labels`.
    """

    def __init__(
        self,
        function: Function,
        structure: Structure | None,
        leaves: Sequence[Array],
        positions: Sequence[int],
        shared: Mapping[Any, object] = NO_PARAMS,
        labels: Sequence[Axes] = (),
    ) -> None:
        self.function, self.structure, self.shared = function, structure, shared
        self.leaves, self.positions = leaves, positions
        self.labels = labels or [()] * len(positions)
        self.result_structure: Structure | None = None

    def __call__(self, *values: Array) -> list[Array]:
        given = dict(zip(self.positions, map(labelled, values, self.labels), strict=True))
        leaves = [given.get(position, leaf) for position, leaf in enumerate(self.leaves)]
        args, kwargs = unflatten(self.structure, leaves)
        args = [self.shared.get(k, arg) for k, arg in enumerate(args)]
        kwargs = {key: self.shared.get(key, arg) for key, arg in kwargs.items()}
        results, self.result_structure = flatten(self.function(*args, **kwargs))
        return results


def classes_in(structure: Structure | None) -> set[type]:
    """The classes of a tree's containers, whose methods a function of it may call."""
    if structure is None:
        return set()
    return {structure.kind}.union(*map(classes_in, structure.children))


def kind_of(value: Any) -> Kind:
    """What a capture needs to know of a value."""
    return ((), kind) if (kind := python_type(value)) else (value.shape, value.dtype)


def kinds_of(values: Iterable[Array | Node]) -> list[Kind]:
    """Shapes and dtypes, as the graph that a primitive holds knows its operands."""
    return [(value.shape, value.dtype) for value in values]


def capture(function: Callable[..., Sequence[Array]], kinds: Sequence[Kind]) -> Graph:
    """The graph of `function`, which takes and returns flat sequences of arrays."""
    with Capture() as trace:
        return trace.graph_of(function, kinds)
