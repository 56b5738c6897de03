"""vmap: capture the function for one example, then run its graph on the whole batch."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from autograd_core.graph.naming import name
from autograd_core.graph.node import Node
from autograd_core.graph.tree import flatten, leaves_like, unflatten
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.layout import expand, move_axis
from autograd_core.transforms.capture import Graph, OnLeaves, capture
from autograd_core.transforms.recording import array_if_numbers, handed_out, named_after


def batched_nodes(graph: Graph, batched: Sequence[bool]) -> set[Node]:
    """The nodes that depend on the inputs for which `batched` is true."""
    found = {node for node, has in zip(graph.inputs, batched, strict=True) if has}
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def _loop_over_batch(node: Node, operands: list[Any], batched: list[bool]) -> Any:
    from autograd_core.transforms.scan import scan  # scan is batched by this module in turn

    def one(carry: None, rows: list[Any]) -> tuple[None, Any]:
        args = [whole if row is None else row for row, whole in zip(rows, operands, strict=True)]
        return None, node.primitive.apply(args, node.params)

    mapped = tuple(x if has else None for x, has in zip(operands, batched, strict=True))
    return scan(one, None, mapped)[1]


def run_batched(graph: Graph, args: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
    """The outputs, all with a leading batch axis, for args that have one where `batched`."""
    size = args[list(batched).index(True)].shape[0]
    carrying = batched_nodes(graph, batched)

    def apply(node: Node, operands: list[Any]) -> Any:
        flags = [operand in carrying for operand in node.inputs]
        if not any(flags):
            result = node.primitive.apply(operands, node.params)
        elif node.primitive.batch is None:
            result = _loop_over_batch(node, operands, flags)
        else:
            result = node.primitive.batch(operands, flags, **node.params)
        return name(result, node.name) if node.name else result

    return [
        value if node in carrying else expand(value, (size, *node.shape))
        for node, value in zip(graph.outputs, graph.run(args, apply), strict=True)
    ]


def _batch_in_front(leaf: Any, axis: int) -> Any:
    array = operand(leaf)
    if not array.ndim:
        raise ValueError("vmap cannot map over a scalar; give in_axes=None for that argument.")
    return move_axis(array, normalize_axis_index(axis, array.ndim), 0)


def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """The function that applies f to every slice along an axis: out[i] = f(x[i]).

    `in_axes` gives each argument's axis, or None for one that all slices share, and `out_axes`
    where that axis goes in each result. Keyword arguments are mapped along axis 0. f runs only
    once, on shapes, so it cannot branch on a value, and all slices share its random draws.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        by_argument = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
        if len(by_argument) != len(args):
            raise ValueError(f"{in_axes=} should have one item for each of {len(args)} arguments.")
        args = tuple(
            array_if_numbers(arg) if isinstance(axis, int) else arg
            for arg, axis in zip(args, by_argument, strict=True)
        )
        leaves, structure = flatten((args, kwargs))
        axes = leaves_like(structure, (in_axes, 0), "in_axes", spread=True)
        mapped = {
            position: _batch_in_front(leaf, axis)
            for position, (leaf, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None
        }
        sizes = {array.shape[0] for array in mapped.values()}
        if not sizes:
            raise ValueError("vmap needs at least one argument with an axis to map over.")
        if len(sizes) > 1:
            raise ValueError(f"vmap needs mapped axes of one length, but found {sorted(sizes)}.")
        function = OnLeaves(fun, structure, leaves, list(mapped))
        graph = capture(function, [(array.shape[1:], array.dtype) for array in mapped.values()])
        results = run_batched(graph, list(mapped.values()), [True] * len(mapped))
        places = leaves_like(function.result_structure, out_axes, "out_axes", spread=True)
        return unflatten(function.result_structure, map(_placed, graph.outputs, results, places))

    return named_after(fun, "vmap", wrapper)


def _placed(node: Node, result: Any, axis: int | None) -> Any:
    if axis is not None:
        return handed_out(move_axis(result, 0, normalize_axis_index(axis, result.ndim)))
    if node.trace is not None:
        raise ValueError("out_axes=None was given for a result that depends on a mapped argument.")
    return handed_out(node.value)
