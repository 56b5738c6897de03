"""Local rewrites. Each keeps the value, NaN and infinity included, up to rounding."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.simplify.builder import GRAPH_REWRITES, Builder, literal, rewrites
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, Key
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.contraction import Labels, contract, label_sizes
from autograd_core.ops.elementwise import (
    also_known_as,
    astype,
    identity,
    mask,
    stop_gradient,
    where,
)
from autograd_core.ops.gathering import scatter_add
from autograd_core.ops.kinks import absolute
from autograd_core.ops.layout import Axes, broadcast, reduce_sum, reshape, transpose
from autograd_core.ops.slicing import coverage, embed, sliced_shape, take_slice
from autograd_core.transforms.checkpoint import recompute
from autograd_core.transforms.custom_vjp import ruled_graph

Keys = tuple[Key, ...]
_LARGEST_SQUARED_POWER = 16  # each squaring doubles the rounding error
_LARGEST_HALF_POWER = 3  # as in the potentials and forces of physics, and their curvatures

for _inlined in (recompute, ruled_graph):
    GRAPH_REWRITES[_inlined] = lambda b, node, operands: b.copy(node.params["body"], operands)

rewrites(identity, stop_gradient)(lambda b, shape, x: x)
rewrites(also_known_as)(lambda b, shape, x, cheaper: cheaper)
rewrites(broadcast)(lambda b, result, x, shape: x)  # the builder expands every result
rewrites(astype)(lambda b, shape, x, dtype: x if x.dtype == dtype else None)


@rewrites(ops.multiply)
def _by_constant(b: Builder, shape: Shape, x: Node, y: Node) -> Node | None:
    if not x.inputs and literal(x) is not None:
        return b.make(ops.multiply, (y, x), {}, shape, x.dtype) if x.dtype == y.dtype else None
    return x if not y.inputs and literal(y) == 1 else None


@rewrites(ops.power)
def _constant_power(b: Builder, shape: Shape, x: Node, y: Node) -> Node | None:
    """Small whole powers by repeated squaring; NumPy too takes x**0.5 as a square root."""
    exponent = literal(y)
    if exponent is None or x.dtype.kind != "f":
        return None
    if exponent == 0.5:
        return b.apply(ops.sqrt, x)
    if exponent % 1 == 0.5 and abs(exponent) < _LARGEST_HALF_POWER:
        # Unlike a root, such a power is positive for -0.0 and for -inf.
        infinity = b.constant(math.inf, x.dtype)
        is_lowest = b.apply(ops.equal, x, b.constant(-math.inf, x.dtype))
        root = b.apply(absolute, b.apply(ops.sqrt, b.apply(where, is_lowest, infinity, x)))
        return b.apply(ops.power, root, b.constant(2 * exponent, x.dtype))
    if not (abs(exponent) <= _LARGEST_SQUARED_POWER and exponent == int(exponent)):
        return None
    result = b.constant(1, x.dtype)
    if exponent < 0:
        x = b.apply(ops.divide, result, x)
    for bit in f"{abs(int(exponent)):b}":
        result = b.apply(ops.multiply, result, result)
        if bit == "1":
            result = b.apply(ops.multiply, result, x)
    return result


@rewrites(ops.power)
def _whole_powers(b: Builder, shape: Shape, x: Node, y: Node) -> Node | None:
    """A table of powers, as products of the few whose exponents are powers of two."""
    if y.primitive is not CONSTANT or not y.shape or x.dtype.kind != "f" or not b.tuning.is_native:
        return None
    sizes = np.abs(y.value)
    if not np.all((sizes < 2**16) & (sizes == np.floor(sizes))):
        return None
    bits = int(sizes.max()).bit_length()
    if sizes.max() > _LARGEST_SQUARED_POWER and x.size * bits > math.prod(shape):
        return None
    result = one = b.constant(1, x.dtype)
    for sign, bit in itertools.product((1, -1), range(bits)):
        is_factor = (np.sign(y.value) == sign) & (sizes.astype(int) >> bit & 1 == 1)
        factor = b.apply(ops.power, x, b.constant(sign * 2**bit, x.dtype))
        chosen = b.apply(where, b.constant(is_factor, is_factor.dtype), factor, one)
        result = b.apply(ops.multiply, result, chosen)
    return result


@rewrites(where, mask)
def _known_choice(
    b: Builder, shape: Shape, condition: Node, x: Node, y: Node | None = None
) -> Node | None:
    chosen = literal(condition)
    if chosen is None:
        return x if x is y else None
    return x if chosen else y or b.constant(0, x.dtype)


@rewrites(reshape, transpose, take_slice)
def _of_uniform(b: Builder, result: Shape, /, x: Node, **params: object) -> Node | None:
    return x.inputs[0] if x.primitive is broadcast and not x.inputs[0].shape else None


def _boundaries(shape: Shape) -> set[int]:
    """Where a shape cuts the flat order of its elements into axes."""
    return {1, *itertools.accumulate(shape, operator.mul)}


@rewrites(reshape)
def _merge_then_split(b: Builder, result: Shape, /, x: Node, shape: Shape) -> Node | None:
    """Leave only reshapes that merge axes or that split them, never both."""
    while x.primitive is reshape:
        x = x.inputs[0]
    if x.shape == shape:
        return x
    before, after = _boundaries(x.shape), _boundaries(shape)
    if not (before <= after or after <= before):
        common = tuple(end // start for start, end in itertools.pairwise(sorted(before & after)))
        x = b.intern(reshape, (x,), {"shape": common}, common, x.dtype)
    return b.intern(reshape, (x,), {"shape": shape}, shape, x.dtype)


@rewrites(transpose)
def _of_transpose(b: Builder, shape: Shape, x: Node, order: Axes) -> Node | None:
    if x.primitive is transpose:
        return b.apply(transpose, x.inputs[0], order=tuple(x.params["order"][k] for k in order))
    moved = [axis for axis in order if x.shape[axis] != 1]
    return b.reshape(x, shape) if moved == sorted(moved) else None


@rewrites(take_slice)
def _of_embedded(b: Builder, shape: Shape, x: Node, key: Key) -> Node | None:
    if x.primitive is not embed or len(x.inputs) > b.tuning.searched_pieces:
        return None
    keys = x.params["keys"]
    return x.inputs[keys.index(key)] if key in keys and coverage(x.shape, keys)[0] else None


@rewrites(embed)
def _gather_pieces(
    b: Builder, result: Shape, /, *pieces: Node, shape: Shape, keys: Keys
) -> Node | None:
    """Drop empty pieces, and add up those that go to one place."""
    places: dict[Key, list[Node]] = {}
    for piece, key in zip(pieces, keys, strict=True):
        if piece.size:
            places.setdefault(key, []).append(piece)
    if not places:
        return b.constant(0, pieces[0].dtype)
    if len(places) == len(pieces):
        whole = len(pieces) == 1 and pieces[0].size == math.prod(shape)
        forwards = all(isinstance(entry, int) or entry.step > 0 for entry in keys[0])
        return b.reshape(pieces[0], shape) if whole and forwards else None
    sums = [functools.reduce(lambda x, y: b.apply(ops.add, x, y), same) for same in places.values()]
    return b.apply(embed, *sums, shape=shape, keys=tuple(places))


def worth_padding(shape: Shape, keys: Keys, tuning: Tuning) -> bool:
    """Whether pieces are better read with zeros around them than added into a cleared array."""
    if not all(isinstance(entry, range) and entry.step == 1 for key in keys for entry in key):
        return False
    share = sum(math.prod(sliced_shape(key)) for key in keys) / math.prod(shape)
    # A stencil's pieces each cover most of the array; many small ones would be mostly padding.
    few = len(keys) <= min(share / tuning.padded_share + 2, tuning.padded_pieces)
    return share >= tuning.padded_share and few and not coverage(shape, keys)[1]


@rewrites(embed)
def _as_padded_sum(
    b: Builder, result: Shape, /, *pieces: Node, shape: Shape, keys: Keys
) -> Node | None:
    """The derivative of a stencil becomes a stencil, computed in one pass."""
    if not worth_padding(shape, keys, b.tuning):
        return None
    if len(pieces) > 1:
        padded = [
            b.apply(embed, x, shape=shape, keys=(k,)) for x, k in zip(pieces, keys, strict=True)
        ]
        return functools.reduce(lambda x, y: b.apply(ops.add, x, y), padded)
    # A multiple of a stored array need not be stored too.
    (piece,) = pieces
    factor = literal(piece.inputs[1]) if piece.primitive is ops.multiply else None
    if factor is not None and math.isfinite(factor) and factor > 0:
        return b.apply(
            ops.multiply, b.apply(embed, piece.inputs[0], shape=shape, keys=keys), piece.inputs[1]
        )
    if piece.primitive is ops.negative:
        return b.apply(
            ops.subtract,
            b.constant(0, piece.dtype),
            b.apply(embed, *piece.inputs, shape=shape, keys=keys),
        )
    return None


@rewrites(reduce_sum, contract, scatter_add)
def _of_nothing(b: Builder, shape: Shape, x: Node, *others: Node, **params: object) -> Node | None:
    return None if x.size else b.constant(0, x.dtype)


@rewrites(reduce_sum)
def _of_one(b: Builder, shape: Shape, x: Node, axes: Axes) -> Node | None:
    return b.reshape(x, shape) if x.size == math.prod(shape) else None


@rewrites(contract)
def _canonical(b: Builder, shape: Shape, x: Node, y: Node, labels: Labels) -> Node | None:
    """Take in transposes and number the labels in order, so that equal products look equal."""
    operands, terms = [x, y], list(labels)
    for k, operand in enumerate(operands):
        if operand.primitive is transpose:
            order = operand.params["order"]
            operands[k] = operand.inputs[0]
            terms[k] = tuple(terms[k][order.index(axis)] for axis in range(operand.ndim))
    numbered = list(dict.fromkeys(terms[0] + terms[1]))
    renamed = tuple(tuple(map(numbered.index, term)) for term in terms)
    same = operands == [x, y] and renamed == labels
    return None if same else b.apply(contract, *operands, labels=renamed)


@rewrites(contract)
def _without_reuse(b: Builder, shape: Shape, x: Node, y: Node, labels: Labels) -> Node | None:
    """Outer and inner products are a multiplication and a sum, which fuse with their neighbours."""
    sizes = label_sizes(labels, x.shape, y.shape)
    summed = [label for label in labels[0] if label not in labels[2] and sizes[label] > 1]
    if summed and not x.size == y.size == math.prod(sizes.values()):
        return None
    order = [label for label in labels[0] if sizes[label] > 1] if summed else list(labels[2])

    def arranged(node: Node, term: Sequence[int], wanted: Sequence[int]) -> Node:
        axes = sorted(
            range(len(term)), key=lambda a: wanted.index(term[a]) if term[a] in wanted else -1
        )
        moved = b.apply(transpose, node, order=tuple(axes))
        return b.reshape(moved, tuple(sizes[label] if label in term else 1 for label in wanted))

    product = b.apply(ops.multiply, arranged(x, labels[0], order), arranged(y, labels[1], order))
    if not summed:
        return product
    total = b.apply(reduce_sum, product, axes=tuple(map(order.index, summed)))
    return arranged(total, [label for label in order if label not in summed], labels[2])
