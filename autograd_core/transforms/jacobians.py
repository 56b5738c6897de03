"""Jacobians and Hessians: a linear map applied to the identity matrix, in chunks of rows."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import unflatten
from autograd_core.ops.elementwise import cast
from autograd_core.ops.layout import expand, permute, reshape_to
from autograd_core.ops.slicing import take_slice
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import COMPILING, capture, kind_of
from autograd_core.transforms.linearity import has_nonlinear_rule
from autograd_core.transforms.loop import run_loop
from autograd_core.transforms.recording import (
    Recording,
    argnums_partial,
    by_argnums,
    copy_out,
    require_holomorphic,
    require_real,
)
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Argnums, Array, P

# The most elements that any one intermediate array of a chunk should have.
_CHUNK_ELEMENTS = 1 << 18
# Compiled code holds only a tile of each intermediate, and gains from longer chunks.
_FEWEST_COMPILED_ROWS = 32
_NEEDS_TWO_MATRICES = (
    "One matrix holds the slopes of a complex result in a complex argument only if the function is "
    "holomorphic. Pass holomorphic=True, use the real and imaginary parts, or use jvp, vjp or hvp."
)


def _rows(recording: Recording) -> list[Array]:
    """For each input, the Jacobian with one row for each element of every output in turn."""
    outputs = recording.outputs
    if not any(node.trace and node.size for node in outputs):
        return [np.zeros((_total(outputs), *node.shape), node.dtype) for node in recording.inputs]
    if _total(outputs) == 1:
        gradients = recording.pull([expand(node.dtype.type(1), node.shape) for node in outputs])
        return [copy_out(reshape_to(g, (1, *g.shape))) for g in gradients]
    return summed_rows(recording, np.arange(_total(outputs)))


def summed_rows(recording: Recording, groups: np.ndarray) -> list[Array]:
    """For each input, the sum of the Jacobian's rows in each group, and perhaps some padding.

    `groups` numbers the group of every element of every output in turn; -1 is for none.
    """
    # One infinite slope would spread NaN through the zeros of every other row's seed. Masks
    # prevent that, at a cost which plain arrays need pay only once a NaN has appeared.
    if not any(isinstance(node.value, Tensor) for node in recording.outputs):
        blocks = _on_groups(recording, groups, sparse=False)
        if not any(np.isnan(block.max(initial=0)) for block in blocks):
            return blocks
        del blocks
    return _on_groups(recording, groups, sparse=True)


@np.errstate(all="ignore")
def _on_groups(recording: Recording, groups: np.ndarray, sparse: bool) -> list[Array]:
    """The pullbacks of the groups' indicator vectors, stacked in new arrays."""
    outputs = recording.outputs
    row = capture(
        lambda *seeds: recording.pull(seeds, sparse, final=sparse), [kind_of(n) for n in outputs]
    )
    if has_nonlinear_rule(row):  # it may make something of zeros, and treats sums otherwise
        if np.bincount(groups[groups >= 0]).max() > 1:
            raise UnsupportedError("A rule that is not linear in its cotangent needs ag.jacobian.")
        if not sparse:
            return _on_groups(recording, groups, sparse=True)
    batched = [node for node in row.nodes if node.trace is not None]
    widest = max(node.size for node in (*outputs, *batched, *row.outputs))
    count = int(groups.max()) + 1
    fewest = _FEWEST_COMPILED_ROWS if COMPILING.get() else 1
    chunks = math.ceil(count / max(_CHUNK_ELEMENTS // widest, fewest))
    size = math.ceil(count / chunks)

    def chunk(numbers: Array) -> list[Array]:
        seeds = [
            reshape_to(
                cast(numbers[:, None] == groups[span.start : span.stop], node.dtype),
                (size, *node.shape),
            )
            for node, span in zip(outputs, spans(outputs), strict=True)
        ]
        return run_batched(row, seeds, [True] * len(seeds))

    if chunks == 1:
        return [copy_out(block) for block in chunk(np.arange(count, dtype=groups.dtype))]
    numbers = np.arange(chunks * size, dtype=groups.dtype).reshape(chunks, size)
    blocks = run_loop(capture(chunk, [((size,), numbers.dtype)]), [], [numbers], chunks, False)
    return [reshape_to(block, (chunks * size, *block.shape[2:])) for block in blocks]


def spans(nodes: Sequence[Node]) -> list[range]:
    """Where each node's elements lie among those of all."""
    ends = itertools.accumulate(node.size for node in nodes)
    return [range(end - node.size, end) for node, end in zip(nodes, ends, strict=True)]


def _part(block: Array, span: range) -> Array:
    key = (span, *map(range, block.shape[1:]))
    return block if len(span) == len(block) else take_slice(block, key=key)


def _by_output(recording: Recording) -> list[list[Array]]:
    """For each output, its rows of each input's Jacobian."""
    blocks = _rows(recording)
    return [[_part(block, span) for block in blocks] for span in spans(recording.outputs)]


def _by_forward_mode(recording: Recording) -> list[list[Array]] | None:
    """The same, from one pass for each input element; None if a user's rule has no forward mode."""
    try:
        by_input = _by_output(recording.transposed())
    except UnsupportedError:
        return None
    columns = [[row[k] for row in by_input] for k in range(len(recording.outputs))]
    return [[permute(c, (*range(1, c.ndim), 0)) for c in column] for column in columns]


def _scalar_or_array(block: Array) -> Array:
    return block if block.shape else copy_out(block)


def _total(nodes: Sequence[Node]) -> int:
    return sum(node.size for node in nodes)


def _dtype_of_slopes(output: Node, node: Node) -> np.dtype:
    return np.result_type(node.dtype, 1j) if output.dtype.kind == "c" else node.dtype


def _blocks(recording: Recording, holomorphic: bool) -> list[list[Array]]:
    """d(output)/d(input) for every pair, by whichever mode needs fewer passes."""
    inputs, outputs = recording.inputs, recording.outputs
    is_forward = _total(outputs) > _total(inputs)
    # A seed of 1 sees the whole of a complex slope only if it is sown on the real side.
    if holomorphic:
        require_holomorphic(recording)
    elif any(node.dtype.kind == "c" for node in inputs):
        require_real(outputs, _NEEDS_TWO_MATRICES)
        is_forward = False
    elif any(node.dtype.kind == "c" for node in outputs):
        is_forward = True
    if not (blocks := is_forward and _by_forward_mode(recording)):
        require_real(() if holomorphic else outputs, "A complex Jacobian needs forward mode.")
        blocks = _by_output(recording)
    return [
        [
            _scalar_or_array(
                cast(reshape_to(block, output.shape + node.shape), _dtype_of_slopes(output, node))
            )
            for node, block in zip(inputs, row, strict=True)
        ]
        for output, row in zip(outputs, blocks, strict=True)
    ]


@transformation
def jacobian(
    fun: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The function J[i, j] = df[i]/dx[j], with shape f(x).shape + x.shape.

    For containers, each leaf of f's result is replaced by a container like x. Either x or
    the result may be complex (see `grad`), and both if f is `holomorphic`.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        recording = Recording(*argnums_partial(fun, argnums, args, kwargs), has_aux)
        rows = [by_argnums(recording, argnums, row) for row in _blocks(recording, holomorphic)]
        result = unflatten(recording.output_structure, rows)
        return (result, recording.aux) if has_aux else result

    return wrapper


@transformation
def hessian(
    fun: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The function H[i, j] = d²f/dx[i]dx[j], with shape f(x).shape + x.shape + x.shape.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
