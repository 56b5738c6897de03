"""Jacobians and Hessians: a linear map applied to the identity matrix, in chunks of rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import unflatten
from autograd_core.ops.elementwise import cast
from autograd_core.ops.layout import expand, permute, reshape_to
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import capture
from autograd_core.transforms.loop import run_loop
from autograd_core.transforms.recording import (
    Recording,
    by_argnums,
    focused,
    handed_out,
    named_after,
)

# The most elements that any one intermediate array of a chunk should have.
_CHUNK_ELEMENTS = 1 << 18


def _rows(recording: Recording, position: int) -> list[Any]:
    """For each input, the Jacobian of the output at `position`, one row for each element."""
    output = recording.outputs[position]
    if output.trace is None or not output.size:
        return [np.zeros((output.size, *node.shape), node.dtype) for node in recording.inputs]

    def pull(seed: Any, sparse: bool = False) -> list[Any]:
        seeds = [seed if k == position else None for k in range(len(recording.outputs))]
        return recording.pull(seeds, sparse)

    if output.size == 1:
        gradients = pull(expand(output.dtype.type(1), output.shape))
        return [handed_out(reshape_to(g, (1, *g.shape))) for g in gradients]
    # One infinite slope would spread NaN through the zeros of every other row's seed. Masks
    # prevent that, at a cost which plain arrays need pay only once a NaN has appeared.
    if not isinstance(output.value, Tensor):
        blocks = _on_identity(pull, output)
        if not any(np.isnan(block.max(initial=0)) for block in blocks):
            return blocks
        del blocks
    return _on_identity(partial(pull, sparse=True), output)


@np.errstate(all="ignore")
def _on_identity(pull: Callable[[Any], list[Any]], output: Node) -> list[Any]:
    """`pull` of each basis vector of the output, stacked in new arrays."""
    row = capture(pull, [(output.shape, output.dtype)])
    batched = [node for node in row.nodes if node.trace is not None]
    widest = max(node.size for node in (output, *batched, *row.outputs))
    count = output.size
    chunks = math.ceil(count / max(_CHUNK_ELEMENTS // widest, 1))
    size = math.ceil(count / chunks)

    def chunk(numbers: Any) -> list[Any]:
        identity = cast(numbers[:, None] == np.arange(count), output.dtype)
        return run_batched(row, [reshape_to(identity, (size, *output.shape))], [True])

    if chunks == 1:
        return [handed_out(block) for block in chunk(np.arange(count))]
    numbers = np.arange(chunks * size).reshape(chunks, size)
    blocks = run_loop(capture(chunk, [((size,), numbers.dtype)]), [], [numbers], chunks, False)
    return [block.reshape(chunks * size, *block.shape[2:])[:count] for block in blocks]


def _scalar_or_array(block: Any) -> Any:
    return block if block.shape else handed_out(block)


def _total(nodes: Sequence[Node]) -> int:
    return sum(node.size for node in nodes)


def _blocks(recording: Recording) -> list[list[Any]]:
    """d(output)/d(input) for every pair, by whichever mode needs fewer passes."""
    inputs, outputs = recording.inputs, recording.outputs
    if _total(outputs) <= _total(inputs):
        blocks = [_rows(recording, k) for k in range(len(outputs))]
    else:
        forward = recording.transposed()
        columns = zip(*[_rows(forward, k) for k in range(len(inputs))], strict=True)
        blocks = [[permute(c, (*range(1, c.ndim), 0)) for c in column] for column in columns]
    return [
        [
            _scalar_or_array(cast(reshape_to(block, output.shape + node.shape), node.dtype))
            for node, block in zip(inputs, row, strict=True)
        ]
        for output, row in zip(outputs, blocks, strict=True)
    ]


def jacobian(
    fun: Callable[..., Any], argnums: Any = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The function J[i, j] = df[i]/dx[j], with shape f(x).shape + x.shape.

    For containers, each leaf of f's result is replaced by a container like x.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        recording = Recording(*focused(fun, argnums, args, kwargs), has_aux)
        rows = [by_argnums(recording, argnums, row) for row in _blocks(recording)]
        result = unflatten(recording.output_structure, rows)
        return (result, recording.aux) if has_aux else result

    return named_after(fun, "jacobian", wrapper)


def hessian(fun: Callable[..., Any], argnums: Any = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The function H[i, j] = d²f/dx[i]dx[j], with shape f(x).shape + x.shape + x.shape.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return named_after(fun, "hessian", jacobian(jacobian(fun, argnums, has_aux), argnums, has_aux))
