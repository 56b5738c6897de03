"""Recording a function from shapes and dtypes alone, as a graph that can be run later."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from itertools import accumulate, pairwise
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np

from autograd_core.graph.node import NO_PARAMS, Node, Params, Shape, walk
from autograd_core.graph.primitive import CONSTANT, INPUT, RESULT, Primitive
from autograd_core.graph.snapshot import WORTH_SHARING
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import Trace, constant
from autograd_core.graph.tree import Structure, flatten, unflatten
from autograd_core.transforms.python_numbers import (
    PythonNumber,
    adapted,
    python_number,
    python_type,
)
from autograd_core.typing import Array, Function

CAPTURING: ContextVar[bool] = ContextVar("capturing", default=False)
# Whether the outermost capture is for the compiler, which drops unused work and tiles the rest.
COMPILING: ContextVar[bool] = ContextVar("compiling", default=False)


# A shape and a dtype. `float`, `complex`, `int` and `bool` stand for Python's own numbers.
Kind = tuple[Shape, Any]
# run(graph, *args) gives the graph's outputs for each of several lists of arguments.
RunTogether = Callable[..., Sequence[Sequence[Array]]]
T = TypeVar("T")


class Capture(Trace):
    """Records operations without computing them."""

    def __init__(self, compiling: bool = False) -> None:
        super().__init__()
        self.direct = False
        self._compiling = compiling or COMPILING.get()

    def __enter__(self) -> Self:
        self._tokens = CAPTURING.set(True), COMPILING.set(self._compiling)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        for token in self._tokens:
            token.var.reset(token)
        super().__exit__(kind, error, traceback)

    def graph_of(self, function: Callable[..., Sequence[Array]], kinds: Sequence[Kind]) -> Graph:
        tensors = [self._placeholder(*kind) for kind in kinds]
        inputs = [tensor.node for tensor in tensors]
        return Graph(inputs, [self.output(result) for result in function(*tensors)])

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


class GraphPrimitive(Primitive, ABC):
    """A primitive with graphs among its parameters, such as a loop. It has `multiple` results."""

    @abstractmethod
    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        """The results of `node` for the first list of operands, with `run` computing its graphs.

        Further lists are carried along the same path, for `run` to compare with.
        """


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
        return value.node
    small = value.nbytes < WORTH_SHARING
    return (value.shape, value.dtype, value.tobytes()) if small else id(value)


class OnLeaves:
    """`function` as one from some leaves of its (args, kwargs) to the leaves of its result.

    The arguments in `shared`, by index or keyword, are passed as they are rather than rebuilt, so
    that a change to them reaches the caller.
    """

    def __init__(
        self,
        function: Function,
        structure: Structure | None,
        leaves: Sequence[Array],
        positions: Sequence[int],
        shared: Mapping[Any, object] = NO_PARAMS,
    ) -> None:
        self.function, self.structure, self.shared = function, structure, shared
        self.leaves, self.positions = leaves, positions
        self.result_structure: Structure | None = None

    def __call__(self, *values: Array) -> list[Array]:
        given = dict(zip(self.positions, values, strict=True))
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


def capture(function: Callable[..., Sequence[Array]], kinds: Sequence[Kind]) -> Graph:
    """The graph of `function`, which takes and returns flat sequences of arrays."""
    with Capture() as trace:
        return trace.graph_of(function, kinds)
