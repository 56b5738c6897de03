"""The one product of two arrays behind matmul, dot, tensordot and einsum.

`labels` names the axes of (a, b, result), as einsum's letters do. The operands have one
dtype; no label repeats within an array, each occurs in at least two of the three, and its
axes have equal lengths.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.ops.elementwise import mask
from autograd_core.ops.layout import permute, reduce_sum, reshape_to, with_rank
from autograd_core.typing import Array

Term = tuple[int, ...]
Labels = tuple[Term, Term, Term]


def label_sizes(labels: Labels, a_shape: Shape, b_shape: Shape) -> dict[int, int]:
    return dict(zip(labels[0] + labels[1], a_shape + b_shape, strict=True))


@lru_cache(maxsize=1024)
def _as_matmul(labels: Labels, a_shape: Shape, b_shape: Shape) -> Callable[[Array, Array], Array]:
    """The contraction as one (batched) matrix product between transposes and reshapes."""
    of_a, of_b, of_out = labels
    sizes = label_sizes(labels, a_shape, b_shape)
    batch = [label for label in of_out if label in of_a and label in of_b]
    rows = [label for label in of_out if label not in of_b]
    columns = [label for label in of_out if label not in of_a]
    inner = [label for label in of_a if label not in of_out]

    def merged(*groups: list[int]) -> Shape:
        lengths = [math.prod(sizes[label] for label in group) for group in groups]
        return (*[sizes[label] for label in batch], *lengths)

    a_order, a_matrix = [of_a.index(k) for k in batch + rows + inner], merged(rows, inner)
    b_order, b_matrix = [of_b.index(k) for k in batch + inner + columns], merged(inner, columns)
    produced = batch + rows + columns
    shape, order = [sizes[k] for k in produced], [produced.index(k) for k in of_out]
    product: Any = np.matmul if batch else np.dot
    # np.dot takes a lone number as a scale, and then turns 0 * inf into 0.
    if a_matrix[-1] == 1 and (batch or 1 in (a_matrix[0], b_matrix[1])):
        product = np.multiply
    elif not batch and len(inner) == 1 and max(len(rows), len(columns)) <= 1 and order != [1, 0]:
        turn_a, turn_b = a_order == [1, 0], b_order == [1, 0]
        return lambda a, b: product(a.T if turn_a else a, b.T if turn_b else b)
    return lambda a, b: (
        product(a.transpose(a_order).reshape(a_matrix), b.transpose(b_order).reshape(b_matrix))
        .reshape(shape)
        .transpose(order)[()]
    )


def _infer(a: Node, b: Node, labels: Labels) -> tuple[Shape, np.dtype]:
    sizes = label_sizes(labels, a.shape, b.shape)
    return tuple(sizes[label] for label in labels[2]), a.dtype


def _live_along(live: Array, of_out: Term, wanted: Term) -> Array:
    """Which elements of the operand with axes `wanted` feed any live element of the result."""
    live = with_rank(live, len(of_out))
    axes = tuple(axis for axis, label in enumerate(of_out) if label not in wanted)
    sizes = dict(zip(of_out, live.shape, strict=True))
    live = reduce_sum(live, axes=axes) if axes else live
    kept = [label for label in of_out if label in wanted]
    live = permute(live, [kept.index(label) for label in wanted if label in kept])
    return reshape_to(live, tuple(sizes.get(label, 1) for label in wanted))


def _pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    *terms, of_out = node.params["labels"]
    for position, operand in enumerate(node.inputs):
        if operand.trace is None:
            continue
        own, other_term, other = terms[position], terms[1 - position], node.inputs[1 - position]
        factor = other.value
        if live is not None:
            # A discarded row may hold NaN, which its zero cotangent would not cancel.
            factor = mask(_live_along(live, of_out, other_term), factor)
        if position == 0:
            share = contract(g, factor, labels=(of_out, other_term, own))
        else:
            share = contract(factor, g, labels=(other_term, of_out, own))
        if live is None:
            send(operand, share, None)
        else:
            reached = _live_along(live, of_out, own)
            send(operand, mask(reached, share), reached)


def _batch(args: Sequence[Array], batched: Sequence[bool], labels: Labels) -> Array:
    new = max(labels[0] + labels[1], default=0) + 1
    terms = zip(labels, (*batched, True), strict=True)
    return contract(*args, labels=tuple((new, *term) if has else term for term, has in terms))


contract: Primitive = Primitive(
    "contract",
    evaluate=lambda a, b, labels: _as_matmul(labels, a.shape, b.shape)(a, b),
    infer=_infer,
    pullback=_pullback,
    batch=_batch,
    passes_nan=True,
    takes_complex=True,
)
