"""Rebuilding a graph: common subexpressions, constant folding, explicit casts and rewrites."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.simplify.usage import Usage
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, RESULT, Primitive
from autograd_core.graph.snapshot import without_repeats
from autograd_core.graph.trace import NO_PARAMS
from autograd_core.ops.elementwise import Elementwise, astype, broadcast_shape, mask, type_of, where
from autograd_core.ops.layout import broadcast, reshape
from autograd_core.transforms.capture import Graph, Kind, capture, new_input
from autograd_core.transforms.recheck import NanSeenError
from autograd_core.typing import Array, Function

# rewrite(builder, shape, *operands, **params) gives an equal, simpler node, or None. For a
# primitive with several results, it gives a list of them.
Rewrite = Callable[..., Any]
REWRITES: dict[Primitive, list[Rewrite]] = {}
# For a primitive that holds a graph: rewrite(builder, node, operands) gives its results.
Results = Sequence[Node] | Mapping[int, Node]
GRAPH_REWRITES: dict[Primitive, Callable[[Builder, Node, list[Node]], Results]] = {}

Nodes = tuple[Node, ...]
_BOOL = np.dtype(bool)


def rewrites(*primitives: Primitive) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        for primitive in primitives:
            REWRITES.setdefault(primitive, []).append(rewrite)
        return rewrite

    return register


def literal(node: Node) -> float | None:
    """The one value that all of a constant's elements have, or None."""
    if node.primitive is broadcast:
        node = node.inputs[0]
    return node.value if node.primitive is CONSTANT and not node.shape else None


@cache
def _loop_dtypes(ufunc: np.ufunc, *types: np.dtype | tuple[type]) -> tuple[np.dtype, ...]:
    """What NumPy converts the operands to. Python's number types come boxed in tuples."""
    unboxed = [kind[0] if isinstance(kind, tuple) else kind for kind in types]
    return ufunc.resolve_dtypes((*unboxed, None))[:-1]


@lru_cache(maxsize=64)
def _graph_of(function: Function, kinds: tuple[Kind, ...], **params: Hashable) -> Graph:
    def listing(*args: Array) -> list[Array]:
        results = function(*args, **params)
        return results if isinstance(results, list) else [results]

    return capture(listing, kinds)


def key_of(primitive: Primitive, operands: Sequence[Node], params: dict) -> Hashable:
    return (primitive, operands, *params.items()) if params else (primitive, operands)


class Builder:
    """Makes the nodes of a simplified graph, each only once, and leaves out the `omitted` masks."""

    def __init__(
        self, tuning: Tuning, omitted: Collection[Node] = (), usage: Usage | None = None
    ) -> None:
        self.tuning, self.omitted = tuning, omitted
        self.known: dict[Hashable, Node] = {}
        self.arrays: list[np.ndarray] = []  # kept alive, because `known` has their addresses
        self.sources: list[Graph] = []  # the graphs being copied, innermost last
        self.scan_results: dict[Graph, list[Node]] = {}  # those that each source reads
        self.usage = usage or Usage(omitted)
        self.scans: dict[Hashable, dict[int | Node, Node]] = {}  # results, by carry or by y

    def constant(self, value: float | np.ndarray, dtype: np.dtype) -> Node:
        if isinstance(value, np.ndarray) and value.ndim:
            return self._array(value.astype(dtype, copy=False))
        if type(value) is int and not -(2**63) <= value < 2**63:  # such as a factorial
            dtype = np.dtype(np.uint64 if 0 < value < 2**64 else float)
        scalar = dtype.type(value)
        key = (dtype, scalar.tobytes())
        if key not in self.known:
            self.known[key] = Node(CONSTANT, (), NO_PARAMS, (), dtype, scalar, None)
        return self.known[key]

    def filled(self, value: float, shape: Shape, dtype: np.dtype) -> Node:
        return self.expand(self.constant(value, dtype), shape)

    def _array(self, array: np.ndarray) -> Node:
        if not array.size:
            return self.filled(0, array.shape, array.dtype)
        large = array.nbytes > self.tuning.hashed_constant_bytes
        contents = (array.ctypes.data, array.strides) if large else array.tobytes()
        key = array.shape, array.dtype, contents
        if key not in self.known:
            distinct = without_repeats(array)
            first = distinct.flat[0]
            uniform = first == distinct.flat[-1] and (distinct == first).all()
            if uniform and (first or (np.signbit(distinct) == np.signbit(first)).all()):
                node = self.constant(first, array.dtype)
            else:
                node = Node(CONSTANT, (), NO_PARAMS, distinct.shape, array.dtype, distinct, None)
            self.known[key] = self.expand(node, array.shape)
            self.arrays.append(array)
        return self.known[key]

    def expand(self, node: Node, shape: Shape) -> Node:
        if node.shape == shape:
            return node
        if node.primitive is broadcast:
            return self.expand(node.inputs[0], shape)
        return self.intern(broadcast, (node,), {"shape": shape}, shape, node.dtype)

    def reshape(self, node: Node, shape: Shape) -> Node:
        return node if node.shape == shape else self.apply(reshape, node, shape=shape)

    def cast(self, node: Node, dtype: np.dtype) -> Node:
        return node if node.dtype == dtype else self.apply(astype, node, dtype=dtype)

    def apply(self, primitive: Primitive, *operands: Node, **params: object) -> Node:
        return self.make(primitive, operands, params, *primitive.infer(*operands, **params))

    def make(
        self, primitive: Primitive, operands: Nodes, params: dict, shape: Shape, dtype: np.dtype
    ) -> Node:
        if shape:
            if 0 in shape:
                return self.filled(0, shape, dtype)
            if primitive.elementwise and any(x.primitive is broadcast for x in operands):
                # Compute once, and repeat the result.
                operands = tuple([x.inputs[0] if x.primitive is broadcast else x for x in operands])
                smaller = broadcast_shape(*[x.shape for x in operands])
                return self.expand(self.make(primitive, operands, params, smaller, dtype), shape)
        for operand in operands:
            if operand.primitive is not CONSTANT:
                break
        else:
            if np.prod(shape) <= max(x.size for x in operands):
                # An error is left for the call that meets it.
                with np.errstate(all="ignore"), suppress(NanSeenError):
                    value = primitive.evaluate(*[x.value for x in operands], **params)
                    return self.constant(value, dtype)
        if primitive.written_out:
            return self.cast(self.inline(primitive.written_out, *operands)[0], dtype)
        for rewrite in REWRITES.get(primitive, ()):
            simpler = rewrite(self, shape, *operands, **params)
            if simpler is not None:
                return self.expand(self.cast(simpler, dtype), shape)
        return self.intern(primitive, operands, params, shape, dtype)

    def intern(
        self,
        primitive: Primitive,
        operands: Nodes,
        params: dict,
        shape: Shape = (),
        dtype: np.dtype | None = None,
    ) -> Node:
        key = key_of(primitive, operands, params)
        node = self.known.get(key)
        if node is None:
            node = self.known[key] = Node(primitive, operands, params, shape, dtype, None, None)
        return node

    def results(self, bundle: Node, kinds: Sequence[tuple[Shape, np.dtype]]) -> list[Node]:
        return [self.intern(RESULT, (bundle,), {"index": k}, *kind) for k, kind in enumerate(kinds)]

    def _several(self, node: Node, operands: Nodes) -> list[Node]:
        kinds = node.primitive.infer(*node.inputs, **node.params)
        for rewrite in REWRITES.get(node.primitive, ()):
            if simpler := rewrite(self, (), *operands, **node.params):
                return [self.cast(x, dtype) for x, (_, dtype) in zip(simpler, kinds, strict=True)]
        return self.results(self.intern(node.primitive, operands, node.params), kinds)

    def inline(self, function: Function, *operands: Node, **params: Hashable) -> list[Node]:
        """The results of NumPy code, which gives an array or a list of them."""
        kinds = tuple([(x.shape, x.dtype) for x in operands])
        return self.copy(_graph_of(function, kinds, **params), operands)

    def _with_casts(self, node: Node, operands: list[Node]) -> list[Node]:
        """An elementwise node's operands in the dtypes that NumPy computes with."""
        primitive = node.primitive
        if primitive is where or primitive is mask:
            dtypes: Sequence[np.dtype] = (_BOOL, node.dtype, node.dtype)
        elif isinstance(primitive, Elementwise) and isinstance(primitive.function, np.ufunc):
            types = [type_of(operand) for operand in node.inputs]
            dtypes = _loop_dtypes(
                primitive.function, *[(t,) if type(t) is type else t for t in types]
            )
        elif node.dtype.kind == "f" and primitive is not astype:
            dtypes = [node.dtype if type(type_of(x)) is type else x.dtype for x in node.inputs]
        else:
            return operands
        if node.dtype != _BOOL and any(map(_overflows, operands, dtypes)):
            raise OverflowError(f"a Python integer is out of bounds for {node.dtype}")
        return [
            # An integer too large for the other operand's dtype still compares correctly.
            x if _overflows(x, dtype) else self.cast(x, dtype)
            for x, dtype in zip(operands, dtypes, strict=False)
        ]

    def copy(self, graph: Graph, inputs: Sequence[Node]) -> list[Node]:
        """The simplified outputs of `graph` applied to `inputs`."""
        self.sources.append(graph)
        new = dict(zip(graph.inputs, inputs, strict=True))
        results: dict[Node, Results] = {}
        for node in graph.nodes:
            primitive = node.primitive
            if not node.inputs:
                if primitive is CONSTANT:
                    new[node] = self.constant(node.value, node.dtype)
                continue
            if primitive is RESULT:
                new[node] = results[node.inputs[0]][node.params["index"]]
                continue
            operands = [new[operand] for operand in node.inputs]
            if primitive in GRAPH_REWRITES:
                results[node] = GRAPH_REWRITES[primitive](self, node, operands)
            elif primitive.multiple:
                results[node] = self._several(node, tuple(operands))
            elif primitive is mask and node in self.omitted:
                new[node] = self.expand(self.cast(operands[1], node.dtype), node.shape)
            else:
                dtype = node.dtype
                if primitive.elementwise:
                    for operand in operands:
                        if operand.dtype is not dtype or dtype.kind != "f":
                            operands = self._with_casts(node, operands)
                            break
                new[node] = self.make(primitive, tuple(operands), node.params, node.shape, dtype)
        self.sources.pop()
        return [new[node] for node in graph.outputs]

    def inner(self) -> Builder:
        """A builder for a graph that one of this one's nodes holds."""
        return Builder(self.tuning, self.omitted, self.usage)

    def rebuild(self, graph: Graph) -> Graph:
        inputs = [new_input(node.shape, node.dtype) for node in graph.inputs]
        return Graph(inputs, self.copy(graph, inputs))


def _overflows(node: Node, dtype: np.dtype) -> bool:
    if node.primitive is not CONSTANT or node.shape or dtype.kind not in "iu":
        return False
    return not np.iinfo(dtype).min <= int(node.value) <= np.iinfo(dtype).max
