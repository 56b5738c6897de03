"""checkpoint: trade a second forward pass for the memory of the first."""

from collections.abc import Callable, Sequence

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import flatten, unflatten
from autograd_core.numpy_api.labelled import Axes, labelled, labels_of
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import (
    Graph,
    GraphPrimitive,
    OnLeaves,
    RunTogether,
    capture,
    kind_of,
)
from autograd_core.transforms.faults import capture_checked, require
from autograd_core.transforms.recording import copy_out, pull_through
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Array, P, R


def _pullback(node: Node, gs: dict[int, Array], lives: dict[int, Live], send: Send) -> None:
    body = node.params["body"]
    wanted = [k for k, operand in enumerate(node.inputs) if operand.trace is not None]
    values = [operand.value for operand in node.inputs]
    seeds = [(gs[k], lives[k]) if k in gs else None for k in range(len(body.outputs))]
    for k, cotangent in zip(wanted, pull_through(body, values, wanted, seeds), strict=True):
        if cotangent is not None:
            send(node.inputs[k], *cotangent)


def _call(body: Graph, args: Sequence[Array]) -> tuple[Tensor, ...]:
    body, closed_over = body.closed()
    return recompute(*args, *closed_over, body=body)


class _Recompute(GraphPrimitive):
    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        return run(node.params["body"], *operands)[0]


recompute: Primitive = _Recompute(
    "checkpoint",
    evaluate=lambda *args, body: tuple(map(copy_out, body.run(args))),
    infer=lambda *operands, body: [(node.shape, node.dtype) for node in body.outputs],
    pullback=_pullback,
    batch=lambda args, batched, body: _call(
        capture(lambda *args: run_batched(body, args, batched), [kind_of(arg) for arg in args]),
        args,
    ),
    multiple=True,
)


def _write_back(tensor: Tensor, contents: Tensor, arguments: list[Tensor]) -> None:
    before = [each.node for each in arguments]
    tensor._move_to(contents.node)
    if sum(each.node is not node for each, node in zip(arguments, before, strict=True)) > 1:
        raise UnsupportedError(
            "A checkpointed function wrote to an argument that shares memory with another. "
            "Pass it a .copy()."
        )


@transformation
def checkpoint(fun: Callable[P, R]) -> Callable[P, R]:
    """f, with its intermediate values computed again in the backward pass rather than kept.

    f is captured from shapes, so it cannot branch on a value that is being differentiated.

    >>> import numpy as np, autograd_core as ag
    >>> ag.grad(checkpoint(lambda x: np.sin(np.sin(x))))(0.0)
    np.float64(1.0)
    """

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        leaves, structure = flatten((args, kwargs))
        traced = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, Tensor)}
        if not traced:
            return fun(*args, **kwargs)
        shared = {
            key: arg
            for key, arg in (*enumerate(args), *kwargs.items())
            if not any(isinstance(leaf, Tensor) for leaf in flatten(arg)[0])
        }
        tensors = list(traced.values())
        function = OnLeaves(fun, structure, leaves, [*traced], shared, [*map(labels_of, tensors)])
        written: list[Tensor] = []
        labels: list[Axes] = []

        def with_writes(*inputs: Tensor) -> list[Array]:
            """The results, and then the new contents of the arguments that were written to."""
            before = [each.node for each in inputs]
            results = function(*inputs)
            labels[:] = map(labels_of, results)
            moved = [k for k, each in enumerate(inputs) if each.node is not before[k]]
            written.extend(tensors[k] for k in moved)
            return [*results, *[inputs[k] for k in moved]]

        body, is_checked = capture_checked(with_writes, [kind_of(leaf) for leaf in tensors])
        results = list(_call(body, tensors))
        if is_checked:
            require(results.pop(), "checkpoint")
        count = len(results) - len(written)
        for tensor, contents in zip(written, results[count:], strict=True):
            _write_back(tensor, contents, tensors)
        return unflatten(function.result_structure, map(labelled, results[:count], labels))

    return wrapper
