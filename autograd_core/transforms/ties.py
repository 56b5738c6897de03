"""Finding where one value meets several kinks or comparisons at a tie.

Each kink has its own convention for a tie, and conventions do not combine: at x = 0,

    where(x > 0, x, 0) + log1p(exp(-abs(x)))

is smooth, but `where` takes one side and `abs` neither. A *switch* is a node that changes
branch at a tie. The graph alone says which switches read the same value, so a graph in which
none do, such as a network's, has no tie to look for.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import RESULT, Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.ops import arithmetic as ops
from autograd_core.ops.contraction import contract
from autograd_core.ops.elementwise import astype, cast, identity, stop_gradient
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.kinks import absolute, hypot, root, square_under_root
from autograd_core.ops.layout import kept_shape, reduce_sum, reshape_to
from autograd_core.ops.transcendental import cos, cosh

# The value of every node at one point.
Point = dict[Node, Any]
S = TypeVar("S", bound=Node)

EXTREMES = {reduce_max, reduce_min}
_SELECTIONS = {ops.maximum, ops.minimum, ops.fmax, ops.fmin}
AT_ZERO = {absolute, ops.sign, ops.heaviside}
STEPS = {ops.sign, ops.heaviside, ops.tie_share}
SWITCHES = {*EXTREMES, *_SELECTIONS, *AT_ZERO, *STEPS, ops.copysign}

_SAME_BOUNDARY: dict[Primitive, Primitive] = {
    ops.less_equal: ops.greater,
    ops.greater_equal: ops.less,
}
_SUMS = {ops.add, ops.subtract, ops.negative, astype, identity}
_TOTALS = {contract, reduce_sum}
# Operations that turn back at 0 or 1, and so may touch a threshold without crossing it.
_TURNING = {absolute, hypot, root, square_under_root, ops.square, ops.sqrt, ops.power, cos, cosh}
# How many operations back two expressions are compared, or a sum is taken apart.
_DEPTH = 4
# Among this many known elements, a tie is quicker to rule out than a common source.
_FEW_ELEMENTS = 10_000


def tied(switch: Node, point: Point | None = None) -> Any:
    """Where the switch is at a tie, as it was recorded or at another point."""
    x, *others = [bare(point[each] if point else each.value) for each in switch.inputs]
    if switch.primitive in AT_ZERO:
        return x == 0
    if switch.primitive is ops.copysign:
        return (x == 0) | (others[0] == 0)
    if switch.primitive not in EXTREMES:
        return x == others[0]
    axes = switch.params["axes"]
    kept = kept_shape(x.shape, axes)
    at_peak = x == reshape_to(bare(point[switch] if point else switch.value), kept)
    return at_peak & (reshape_to(reduce_sum(cast(at_peak, np.intp), axes=axes), kept) > 1)


def compound_ties(switches: list[S], nodes: Sequence[Node]) -> Iterator[tuple[list[S], Any]]:
    """Each group of switches that read one value, and where its conventions may fail."""
    if len(switches) < 2 and STEPS.isdisjoint([node.primitive for node in switches]):
        return
    switches = [node for node in switches if not is_equality(node) and _may_tie(node)]
    if any(node.primitive is ops.tie_share for node in switches):
        read = {x for node in nodes if node.primitive not in SWITCHES for x in node.inputs}
        switches = [node for node in switches if not _is_slope_of_layer(node, read)]
    yield from _in_other_shapes(switches)
    for related in _by_source(switches):
        for group in _by_threshold(related):
            if len(group) == 1 and not _may_touch(group[0]):
                continue
            distinct = {_boundary(node): node for node in group}.values()
            if len(distinct) < 2 and not any(map(_may_touch, distinct)):
                continue
            once = twice = np.False_
            for switch in distinct:
                tie = tied(switch)
                twice = twice | (tie if _may_touch(switch) else once & tie)
                once = once | tie
            if isinstance(twice, Tensor) or twice.any():
                yield group, twice


def _in_other_shapes(switches: list[S]) -> Iterator[tuple[list[S], Any]]:
    """The same for a step and kinks that read one array in different parts, as x[0] and x."""
    if not any(x.primitive is ops.sign or x.primitive is ops.heaviside for x in switches):
        return
    readers: dict[Node, list[S]] = {}
    for switch in switches:
        if switch.primitive in SWITCHES and _lone(switch):
            (x,) = _traced(switch)
            while _moves(x) and _lone(x):
                (x,) = _traced(x)
            readers.setdefault(x, []).append(switch)
    for group in readers.values():
        steps = [x for x in group if x.primitive in STEPS]
        if steps and len({x.shape for x in group}) > 1:
            at_step = reduce(np.logical_or, [np.any(tied(x)) for x in steps])
            yield from (([x], tied(x) & at_step) for x in group)


def outcome(comparison: Node, point: Point | None = None) -> Any:
    return comparison.primitive(*[bare(point[x] if point else x.value) for x in comparison.inputs])


def is_equality(node: Node) -> bool:
    return node.primitive.may_tie and not node.primitive.is_inequality


def may_hold_at_tie_alone(comparison: Node) -> bool:
    """Whether its outcome at a tie may be that of neither side, as with x == 0 or x * x > 0."""
    if is_equality(comparison):
        return True
    if {0, 1}.isdisjoint(map(_number, comparison.inputs)):
        return False
    terms = _terms(comparison)
    terms += [x for term in terms if term.primitive is reduce_sum for x in _terms(term)]
    return any(term.primitive in _TURNING or _is_square(term) for term in terms)


def _is_square(node: Node) -> bool:
    is_product = node.primitive in (ops.multiply, contract) and len(_traced(node)) == 2
    return is_product and len(set(map(_expression, node.inputs))) == 1


def _traced(node: Node) -> list[Node]:
    return [operand for operand in node.inputs if operand.trace is not None]


def _terms(switch: Node) -> list[Node]:
    """The nodes of which the switch's operands are a weighted sum."""
    terms = _traced(switch)
    for _ in range(_DEPTH):
        terms = [
            part
            for term in terms
            for part in (_traced(term) if _is_linear(term) and len(term.inputs) < 4 else [term])
        ]
    return terms


def _is_linear(node: Node) -> bool:
    scales = node.primitive is ops.divide and node.inputs[1].trace is None
    scales |= node.primitive is ops.multiply and _lone(node)
    return node.primitive in _SUMS or scales or _moves(node)


def _moves(node: Node) -> bool:
    return node.primitive.moves and node.primitive is not RESULT


def _lone(node: Node) -> bool:
    return len(_traced(node)) == 1


def _is_slope_of_layer(switch: Node, read: set[Node]) -> bool:
    """Whether it is the slope of relu(X @ W + b), where nothing else has `read` the operand.

    That kink is real, and a network's curvature need not look for its ties.
    """
    if switch.primitive is not ops.tie_share or not _lone(switch) or _traced(switch)[0] in read:
        return False
    return follows_layer(switch)


def follows_layer(switch: Node) -> bool:
    terms = _terms(switch)
    has_product = any(term.primitive is contract and term.shape for term in terms)
    return has_product and not any(term.primitive is reduce_sum for term in terms)


def _may_tie(switch: Node) -> bool:
    if switch.primitive in EXTREMES or switch.size > _FEW_ELEMENTS:
        return True
    return isinstance(bare(switch.value), Tensor) or bool(np.count_nonzero(tied(switch)))


def _may_touch(switch: Node) -> bool:
    """Whether one step may be wrong by itself, as that of maximum(x * x, 0) is at 0."""
    return switch.primitive in STEPS and any(term.inputs for term in _terms(switch))


def _number(node: Node) -> float | None:
    """The value of a constant that is one known number."""
    is_number = node.trace is None and not node.shape and not isinstance(node.value, Tensor)
    return float(node.value) if is_number else None


def operands_of(switch: Node) -> list[Hashable]:
    return [node if (number := _number(node)) is None else number for node in switch.inputs]


def _boundary(switch: Node) -> Hashable:
    """What is equal for two copies of one switch."""
    primitive = _SAME_BOUNDARY.get(switch.primitive, switch.primitive)
    return primitive, *operands_of(switch), *switch.params.values()


def _expression(node: Node, depth: int = _DEPTH) -> Hashable:
    """What is equal for a value that is written twice, such as x[0], and for few others."""
    if node.trace is None:
        value = bare(node.value)
        return value.node if isinstance(value, Tensor) else np.asarray(value).flat[:8].tobytes()
    primitive = node.primitive
    if primitive is contract:  # a layer's inputs are a network's whole depth
        depth = min(depth, 2)
    if depth and (primitive.elementwise or primitive in _TOTALS or _moves(node)):
        parts = [_expression(operand, depth - 1) for operand in node.inputs]
        return primitive, *node.params.values(), *parts
    return node


def _by_source(switches: Sequence[S]) -> list[list[S]]:
    """The switches, joined wherever elementwise operations lead back to a common value."""
    kinds: dict[Hashable, list[S]] = {}
    for switch in switches:
        is_extreme = switch.primitive in EXTREMES
        shape = switch.inputs[0].shape if is_extreme else switch.shape
        kinds.setdefault((is_extreme, shape), []).append(switch)
    return [group for alike in kinds.values() for group in _joined(alike)]


def _joined(switches: list[S]) -> list[list[S]]:
    if len(switches) == 1:
        return [switches]
    group_of = {switch: [switch] for switch in switches}
    readers: dict[Hashable, S] = {}
    for switch in switches:
        waiting = [*_sources(switch), *_weights(switch)]
        while waiting:
            node = waiting.pop()
            if node.primitive is stop_gradient:
                continue
            key = node if node.primitive.elementwise else _expression(node)
            if key not in readers:
                readers[key] = switch
                waiting += _sources(node) if node.primitive.elementwise else []
            elif (own := group_of[switch]) is not (other := group_of[readers[key]]):
                smaller, larger = sorted((own, other), key=len)
                larger += smaller
                group_of.update(dict.fromkeys(smaller, larger))
    return list({id(group): group for group in group_of.values()}.values())


def _weights(switch: Node) -> list[Node]:
    """w, if the switch reads only products of data with it, as X @ w and -X @ w are."""
    products = [term for term in _terms(switch) if term.primitive in _TOTALS]
    if not all(map(_lone, products)):
        return []
    weights = [x for each in products for x in _traced(each)]
    for x in weights:  # without its transposes and reshapes; a slice is another weight
        weights += _traced(x) if _moves(x) and x.size >= x.inputs[0].size else []
    return weights


def _sources(node: Node) -> list[Node]:
    """The traced operands, without those that only broadcast, such as a bias."""
    traced = _traced(node)
    return [operand for operand in traced if operand.shape == node.shape] or traced


def _threshold(switch: Node) -> tuple[Node, float] | None:
    """(x, c), for a switch that ties where x equals the number c."""
    if switch.primitive in EXTREMES or switch.primitive is ops.copysign or not _lone(switch):
        return None
    if switch.primitive in AT_ZERO:
        return switch.inputs[0], 0.0
    x, limit = sorted(switch.inputs, key=lambda node: node.trace is None)
    return None if (number := _number(limit)) is None else (x, number)


def _by_threshold(group: list[S]) -> list[list[S]]:
    """The group in parts that cannot tie together, as the two bounds of `clip` cannot."""
    if len(group) == 1:
        return [group]
    limits: list[float] = []
    bases, mirrored = set(), False
    for switch in group:
        if (found := _threshold(switch)) is None:
            return [group]
        x, limit = found
        while (x.primitive in _SELECTIONS or x.primitive is absolute) and (inner := _threshold(x)):
            mirrored |= x.primitive is absolute
            x = inner[0]
            if len(limits) > _DEPTH:
                return [group]
        bases.add(x)
        limits.append(limit)
    if len(bases) > 1:
        return [group]
    parts: dict[float, list[S]] = {}
    for switch, limit in zip(group, limits, strict=True):
        parts.setdefault(abs(limit) if mirrored else limit, []).append(switch)
    return list(parts.values())
