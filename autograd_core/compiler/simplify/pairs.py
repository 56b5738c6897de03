"""Complex numbers as pairs of real ones, so that no later pass meets any.

Within a graph the two parts are separate values. At its edges, and for NumPy, they lie side by
side along a last axis of length two, which is how complex arrays lie in memory.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_core.compiler.simplify.complex_formulas import FORMULAS, Pair
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, INPUT, RESULT, Primitive
from autograd_core.graph.tensor import handle
from autograd_core.ops.cumulative import part
from autograd_core.ops.elementwise import cast, is_complex
from autograd_core.ops.layout import expand
from autograd_core.transforms.capture import Capture, Graph, GraphPrimitive, with_subgraphs
from autograd_core.transforms.recheck import recheck
from autograd_core.typing import Array, Function

Flags = tuple[bool, ...]

# By the size of a complex number, and of its part.
_PART: dict[int, np.dtype] = {8: np.dtype(np.float32), 16: np.dtype(np.float64)}
_WHOLE: dict[int, np.dtype] = {4: np.dtype(np.complex64), 8: np.dtype(np.complex128)}


def holds_complex(graph: Graph) -> bool:
    dtypes = {node.dtype for node in with_subgraphs([*graph.inputs, *graph.nodes])}
    return any(dtype.kind == "c" for dtype in dtypes - {None})


def _flags(nodes: Sequence[Node]) -> Flags:
    return tuple(map(is_complex, nodes))


def _as_pairs(z: Array | complex) -> np.ndarray:
    z = np.asarray(z)
    return z[..., None].view(_PART[z.itemsize])


def _as_complex(pairs: np.ndarray) -> np.ndarray:
    if pairs.strides[-1] != pairs.itemsize:
        pairs = np.ascontiguousarray(pairs)
    return pairs.view(_WHOLE[pairs.itemsize])[..., 0][()]


def _converted(values: Sequence[Array], flags: Flags, convert: Function) -> tuple[Array, ...]:
    return tuple([convert(x) if flags[k] else x for k, x in enumerate(values)])


def on_pairs(function: Function, inputs: Sequence[Node], outputs: Sequence[Node]) -> Function:
    """A function of complex arrays as one of pairs."""
    takes, gives = _flags(inputs), _flags(outputs)
    return lambda *args: _converted(
        function(*_converted(args, takes, _as_complex)), gives, _as_pairs
    )


def on_complex(function: Function, inputs: Sequence[Node], outputs: Sequence[Node]) -> Function:
    """A function of pairs as one of complex arrays."""
    takes, gives = _flags(inputs), _flags(outputs)
    return lambda *args: _converted(
        function(*_converted(args, takes, _as_pairs)), gives, _as_complex
    )


def paired_strides(graph: Graph, strides: Sequence[Shape]) -> list[Shape]:
    return [
        (*each, node.dtype.itemsize // 2) if is_complex(node) else each
        for node, each in zip(graph.inputs, strides, strict=True)
    ]


def _paired_kind(shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
    return ((*shape, 2), np.finfo(dtype).dtype) if dtype and dtype.kind == "c" else (shape, dtype)


@lru_cache(maxsize=256)
def _through_numpy(primitive: Primitive, takes: Flags, kinds: tuple) -> Primitive:
    """The primitive on pairs, with results of these kinds. NumPy runs it."""
    gives = tuple(dtype.kind == "c" for _, dtype in kinds)
    paired = [_paired_kind(*kind) for kind in kinds]

    def evaluate(*args: np.ndarray, **params: object) -> Array | tuple[Array, ...]:
        results = primitive.evaluate(*_converted(args, takes, _as_complex), **params)
        if primitive.multiple:
            return _converted(results, gives, _as_pairs)
        return _as_pairs(results) if gives[0] else results

    return Primitive(
        primitive.name,
        evaluate,
        lambda *operands, **params: paired if primitive.multiple else paired[0],
        multiple=primitive.multiple,
        passes_nan=primitive.passes_nan,
    )


class _Splitter:
    """Copies graphs. Those that share nodes, as a scan and its history do, still share them."""

    def __init__(self, trace: Capture) -> None:
        self.trace = trace
        self.whole: dict[Node, Any] = {}  # real values, complex ones side by side, and bundles
        self.parts: dict[Node, Pair] = {}

    def graph(self, graph: Graph) -> Graph:
        for node in (*graph.inputs, *graph.nodes):
            if node not in self.whole and node not in self.parts:
                result = self._copy(node)
                (self.parts if type(result) is Pair else self.whole)[node] = result
        return Graph(*[[self._joined(x).node for x in xs] for xs in (graph.inputs, graph.outputs)])

    def _joined(self, node: Node) -> Any:
        if node not in self.whole:
            self.whole[node] = np.stack(self.parts[node], axis=-1)
        return self.whole[node]

    def _split(self, node: Node) -> Any:
        if is_complex(node) and node not in self.parts:
            self.parts[node] = Pair(*[part(self.whole[node], node.ndim, k) for k in (0, 1)])
        return self.parts[node] if is_complex(node) else self.whole[node]

    def _like(self, node: Node, params: dict) -> Any:
        inputs = tuple(self._joined(x).node for x in node.inputs)
        kind = _paired_kind(node.shape, node.dtype)
        return handle(Node(node.primitive, inputs, params, *kind, node.value, self.trace))

    def _constant(self, value: np.ndarray) -> Array:
        return handle(Node(CONSTANT, (), {}, value.shape, value.dtype, value[()], self.trace))

    def _copy(self, node: Node) -> Any:
        primitive, params = node.primitive, node.params
        if primitive is RESULT and type(bundle := self.whole[node.inputs[0]]) is tuple:
            return bundle[params["index"]]
        if isinstance(primitive, GraphPrimitive) or primitive is recheck:
            bodies = {k: self.graph(x) for k, x in params.items() if isinstance(x, Graph)}
            return self._like(node, {**params, **bodies})
        kinds = [(node.shape, node.dtype)]
        if primitive.multiple:
            kinds = primitive.infer(*node.inputs, **params)
        takes = _flags(node.inputs) if primitive is not RESULT else ()
        if primitive in (INPUT, RESULT) or not any([*takes, *[d.kind == "c" for _, d in kinds]]):
            return self._like(node, params)
        if primitive is CONSTANT:
            return Pair(*[self._constant(np.array(f(node.value))) for f in (np.real, np.imag)])
        if primitive in FORMULAS:
            result = FORMULAS[primitive](node, *map(self._split, node.inputs), **params)
            if type(result) is Pair:
                dtype = np.finfo(node.dtype).dtype
                return Pair(*[self._spread(cast(x, dtype), node.shape) for x in result])
            if result is not None:
                return self._spread(result, node.shape)
        call = _through_numpy(primitive, takes, tuple(kinds))
        return call(*map(self._joined, node.inputs), **params)

    def _spread(self, x: Array, shape: Shape) -> Array:
        return expand(x if self.trace.owns(x) else self._constant(np.asarray(x)), shape)


@np.errstate(all="ignore")
def in_pairs(graph: Graph) -> Graph:
    with Capture() as trace:
        return _Splitter(trace).graph(graph)
