"""The pattern of an operation on arrays, from those of its operands.

A primitive without a rule here joins every element to every other, which is never wrong. Only
constants, which `jit` watches, can rule a dependence out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.ops.arithmetic import multiply
from autograd_core.ops.contraction import contract, label_sizes
from autograd_core.ops.correlation import sliding_products
from autograd_core.ops.cumulative import cumsum
from autograd_core.ops.elementwise import Elementwise, where
from autograd_core.ops.foreign import Call
from autograd_core.ops.fourier import fft, ifft, irfft, rfft
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import kept_shape
from autograd_core.ops.slicing import embed, numpy_key
from autograd_core.sparsity.links import (
    Pattern,
    linked,
    merged,
    numbered,
    picked,
    require_sparse,
    spread,
)
from autograd_core.transforms.capture import CAPTURING


class Operand(NamedTuple):
    shape: Shape
    pattern: Pattern | None  # None if it depends on no input
    value: np.ndarray | None  # if it is a constant


# The parts of a node's pattern, to be joined.
Rule = Callable[[Node, Sequence[Operand]], list[Pattern]]


def varying(operands: Sequence[Operand]) -> list[tuple[int, Shape, Pattern]]:
    return [(k, x.shape, x.pattern) for k, x in enumerate(operands) if x.pattern is not None]


def rule_for(node: Node) -> Rule:
    primitive, call = node.primitive, node.params.get("call")
    if primitive in RULES:
        return RULES[primitive]
    if primitive.elementwise or (isinstance(call, Call) and call.elementwise):
        return _elementwise
    return _moved if primitive.moves else _reduced if primitive.reduces else dense


def dense(node: Node, operands: Sequence[Operand], shape: Shape | None = None) -> list[Pattern]:
    """Everything depends on everything, or on all of its own matrix in a stack."""
    shape = node.shape if shape is None else shape
    # Constants count too: they may give a stack more axes, or longer ones.
    matrices = [x.shape for x in node.inputs if x.dtype and is_differentiable(x.dtype)]
    stack = np.broadcast_shapes(*[own[:-2] for own in matrices if node.primitive.on_matrices], ())
    within = (*stack, *[1] * (len(shape) - len(stack)))
    parts = []
    for _, own, pattern in varying(operands):
        kept = own[:-2] if stack else ()
        whole = merged(pattern, own, (*kept, *[1] * (len(own) - len(kept))))
        parts.append(spread(spread(whole, kept, stack), within, shape))
    return parts


def _elementwise(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    primitive, parts = node.primitive, []
    for k, own, pattern in varying(operands):
        if isinstance(primitive, Elementwise) and not (primitive.rules and primitive.rules[k]):
            continue
        if (used := _used(primitive, k, operands)) is None:
            parts.append(spread(pattern, own, node.shape))
        else:
            sources = np.where(used, numbered(own), -1)
            parts.append(linked(pattern, numbered(node.shape), sources, node.size))
    return parts


def _used(primitive: Primitive, k: int, operands: Sequence[Operand]) -> np.ndarray | None:
    """Where operand k matters, if a constant rules some of it out.

    Outside a capture, the outcome of a comparison would pass for a constant.
    """
    if primitive not in (where, multiply) or not CAPTURING.get():
        return None
    if (other := operands[0 if primitive is where else 1 - k].value) is None:
        return None
    used = other == 0 if k == 2 else other != 0
    return None if used.all() else used


def _moved(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    """Moving the elements' numbers shows where each one came from."""
    if len(operands) == 1:
        sources = node.primitive.evaluate(numbered(operands[0].shape), **node.params)
        return [picked(operands[0].pattern, sources)]
    parts = []
    for k, own, pattern in varying(operands):
        args = [np.full(x.shape, -1) for x in operands]
        args[k] = numbered(own)
        sources = np.asarray(node.primitive.evaluate(*args, **node.params))
        parts.append(linked(pattern, numbered(node.shape), sources, node.size))
    return parts


def _reduced(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    ((_, own, pattern),) = varying(operands)
    return [merged(pattern, own, kept_shape(own, node.params["axes"]))]


def _transformed(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    (lines,) = _reduced(node, operands)
    return [spread(lines, kept_shape(node.shape, node.params["axes"]), node.shape)]


def _embedded(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    numbers, pieces = numbered(node.shape), varying(operands)
    places = [np.ravel(numbers[numpy_key(node.params["keys"][k])]) for k, _, _ in pieces]
    rows = sparse.vstack([pattern for _, _, pattern in pieces], format="csr")
    return [linked(rows, np.concatenate(places), np.arange(rows.shape[0]), node.size)]


def _indexed(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    (x, index), axis = operands, node.params["axis"]
    if index.value is None:
        return dense(node, operands)
    targets, sources = numbered(node.shape), numbered(x.shape)
    if node.primitive is gather:
        sources = gather(sources, index.value, axis=axis)
    else:
        targets = gather(targets, index.value, axis=axis)
    return [linked(x.pattern, targets, sources, node.size)]


def _contracted(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    *terms, of_out = labels = node.params["labels"]
    sizes = label_sizes(labels, *[x.shape for x in operands])
    parts = []
    for k, own, pattern in varying(operands):
        term, other = terms[k], operands[1 - k].value
        if other is None or other.all() or not other.ndim:
            summed = tuple(axis for axis, label in enumerate(term) if label not in of_out)
            pattern = merged(pattern, own, kept_shape(own, summed))
            at = dict(zip(of_out, np.indices(node.shape, sparse=True), strict=True))
            term = [label for label in term if label in of_out]
        else:
            # One axis runs over the constant's non-zeros, and the others over the remaining labels.
            free = [label for label in term if label not in terms[1 - k]]
            lengths = [int(np.count_nonzero(other)), *[sizes[label] for label in free]]
            entries, *grid = np.ix_(*map(np.arange, lengths))
            at = dict(zip(free, grid, strict=True))
            for label, places in zip(terms[1 - k], np.argwhere(other).T, strict=True):
                at[label] = places[entries]
        targets, sources = (
            numbered(tuple(map(sizes.__getitem__, each)))[tuple(at[label] for label in each)]
            for each in (of_out, term)
        )
        parts.append(linked(pattern, targets, sources, node.size))
    return parts


def _running(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    numbers = np.moveaxis(numbered(node.shape), node.params["axis"], 0)
    require_sparse(node.size * len(numbers) // 2)
    later, earlier = np.tril_indices(len(numbers))
    return [linked(operands[0].pattern, numbers[later], numbers[earlier], node.size)]


def _slid(node: Node, operands: Sequence[Operand]) -> list[Pattern]:
    targets, width = numbered(node.shape)[..., None], operands[1].shape[-1]
    return [
        linked(pattern, targets, sliding_window_view(numbered(own), width, axis=-1), node.size)
        for _, own, pattern in varying(operands)
    ]


RULES: dict[Primitive, Rule] = {
    embed: _embedded,
    gather: _indexed,
    scatter_add: _indexed,
    contract: _contracted,
    cumsum: _running,
    sliding_products: _slid,
    **dict.fromkeys((fft, ifft, rfft, irfft), _transformed),
}
