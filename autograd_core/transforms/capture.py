"""Recording a function from shapes and dtypes alone, as a graph that can be run later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Self

import numpy as np

from autograd_core.graph.node import Node, Shape, walk
from autograd_core.graph.primitive import CONSTANT, INPUT, RESULT, Primitive
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import NO_PARAMS, Trace, constant
from autograd_core.graph.tree import Structure, flatten, unflatten
from autograd_core.ops.elementwise import astype
from autograd_core.transforms.recording import output_node

CAPTURING: ContextVar[bool] = ContextVar("capturing", default=False)


class PythonFloat(Tensor):
    """A captured Python float. Like one, it takes the precision of the array that it meets."""

    __slots__ = ()

    def detached(self) -> Tensor:
        return python_float(self.node)


def python_float(node: Node) -> Tensor:
    made = object.__new__(PythonFloat)
    made.node = node
    return made


def _staying_python(name: str) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        result = getattr(Tensor, name)(*operands)
        plain = all(type(each) in (PythonFloat, float, int, bool) for each in operands)
        return python_float(result.node) if plain else result

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(PythonFloat, _method, _staying_python(_method))
for _method in ("__neg__", "__pos__", "__abs__"):
    setattr(PythonFloat, _method, _staying_python(_method))


def _adapt_python_floats(args: Sequence[Any]) -> list[Any]:
    others = [arg for arg in args if type(arg) is not PythonFloat]
    kinds = [arg if type(arg) in (int, float) else getattr(arg, "dtype", float) for arg in others]
    dtype = np.result_type(1.0, *kinds)
    if dtype == np.float64:
        return list(args)
    return [astype(arg, dtype=dtype) if type(arg) is PythonFloat else arg for arg in args]


class Capture(Trace):
    """Records operations without computing them."""

    def __enter__(self) -> Self:
        self._token = CAPTURING.set(True)
        return self

    def __exit__(self, *exception: object) -> None:
        CAPTURING.reset(self._token)
        super().__exit__()

    def placeholder(self, shape: Shape, dtype: Any) -> Tensor:
        """A new input. The dtype `float` stands for a Python float."""
        node = Node(INPUT, (), NO_PARAMS, shape, np.dtype(dtype), None, self)
        return python_float(node) if dtype is float else handle(node)

    def record(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
        if self.finished:
            self.require_open()
        if PythonFloat in map(type, args) and primitive.elementwise:
            args = _adapt_python_floats(args)
        inputs = tuple(
            [
                arg.node if isinstance(arg, Tensor) and arg.node.trace is self else constant(arg)
                for arg in args
            ]
        )
        if not primitive.multiple:
            shape, dtype = primitive.infer(*inputs, **params)
            return handle(Node(primitive, inputs, params, shape, dtype, None, self))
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
        self, args: Sequence[Any], apply: Callable[[Node, list[Any]], Any] | None = None
    ) -> list[Any]:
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

    def closed(self) -> tuple[Graph, list[Any]]:
        """This graph with the arrays and Tensors that it closes over as further inputs.

        A primitive that holds a graph must take them as operands, or it would hide them from
        the transforms around it.
        """
        free = [
            node
            for node in self.nodes
            if node.primitive is CONSTANT and (node.shape or isinstance(node.value, Tensor))
        ]
        values = [node.value for node in free]
        for node in free:
            node.primitive, node.value = INPUT, None
        return Graph([*self.inputs, *free], self.outputs), values


class OnLeaves:
    """`function` as one from some leaves of its (args, kwargs) to the leaves of its result."""

    def __init__(
        self,
        function: Callable[..., Any],
        structure: Structure | None,
        leaves: Sequence[Any],
        positions: Sequence[int],
    ) -> None:
        self.function, self.structure = function, structure
        self.leaves, self.positions = leaves, positions
        self.result_structure: Structure | None = None

    def __call__(self, *values: Any) -> list[Any]:
        given = dict(zip(self.positions, values, strict=True))
        leaves = [given.get(position, leaf) for position, leaf in enumerate(self.leaves)]
        args, kwargs = unflatten(self.structure, leaves)
        results, self.result_structure = flatten(self.function(*args, **kwargs))
        return results


def kind_of(value: Any) -> tuple[Shape, Any]:
    """What a capture needs to know of a value."""
    return ((), float) if type(value) in (float, PythonFloat) else (value.shape, value.dtype)


def capture(function: Callable[..., Sequence[Any]], kinds: Sequence[tuple[Shape, Any]]) -> Graph:
    """The graph of `function`, which takes and returns flat sequences of arrays."""
    with Capture() as trace:
        tensors = [trace.placeholder(*kind) for kind in kinds]
        inputs = [tensor.node for tensor in tensors]
        return Graph(inputs, [output_node(trace, result) for result in function(*tensors)])
