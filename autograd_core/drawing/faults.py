"""The search for the operation that made a result or a gradient NaN or infinite.

A NaN in a discarded branch harms nothing, so the search starts from what is wrong in the
results and follows only the values that carried it there.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autograd_core.drawing.slopes import copy_of, identity_of
from autograd_core.drawing.subject import Subject, cotangents, plain
from autograd_core.drawing.types import Mask
from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT
from autograd_core.ops.layout import expand, sum_to
from autograd_core.typing import Array, ArrayLike


@dataclass(frozen=True)
class Fault:
    """In `phase`, `operation` first gave `value`, bad at `index`. `marked` is drawn.

    In the backward phase, `value` is the gradient that the operation's rule gave an operand;
    `is_sum` says that instead finite shares of its own gradient overflowed as they were added.
    """

    phase: str
    operation: Node
    marked: Node
    value: np.ndarray
    index: tuple[int, ...]
    is_sum: bool = False

    @property
    def kind(self) -> str:
        return "NaN" if np.isnan(np.asarray(self.value)[self.index]) else "infinity"


def is_finite(value: ArrayLike | tuple[Array, ...]) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, tuple):
        return all(map(is_finite, value))
    return isinstance(value, int) or bool(np.isfinite(plain(value)).all())


def first_fault(subject: Subject) -> Fault | None:
    """The origin of a bad result, or else of a variable's bad gradient; None if all are finite."""
    if bad_values := {node: _bad(node) for node in subject.outputs if not is_finite(node.value)}:
        return _in_values(subject, bad_values)
    if subject.is_derivative:
        return None
    leaves = [
        node for node, g in subject.cotangents.items() if not node.inputs and not is_finite(g)
    ]
    return _in_gradients(subject, leaves) if leaves else None


def _bad(node: Node) -> Mask:
    return np.True_ if node.primitive.multiple else ~np.isfinite(plain(node.value))


def _first(bad: Mask) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(bad), np.shape(bad))))


def _bad_operands(node: Node, harmful: Mask) -> Iterator[tuple[Node, Mask]]:
    """Each operand, with its bad elements that went into the `harmful` ones of `node`."""
    selections = getattr(node.primitive, "used", None) or [None] * len(node.inputs)
    for operand, used in zip(node.inputs, selections, strict=True):
        if is_finite(operand.value):
            continue
        bad = _bad(operand)
        if node.primitive.elementwise and (node.shape or used):
            chosen = used(*[plain(x.value) for x in (node, *node.inputs)]) if used else True
            bad = plain(sum_to(expand(bad & harmful & chosen, node.shape), operand.shape))
        if bad.any():
            yield operand, bad


def _in_values(subject: Subject, harmful: dict[Node, Mask]) -> Fault:
    """The origin of the bad elements that `harmful` marks in each of its nodes."""
    for node in reversed(subject.nodes):
        if node in harmful:
            for operand, bad in _bad_operands(node, harmful[node]):
                harmful[operand] = harmful[operand] | bad if operand in harmful else bad
    node = min(harmful, key=lambda node: node.serial)
    if node.primitive.multiple:
        node = next(result for result in harmful if node in result.inputs)
    found = plain(node.value), _first(harmful[node])
    if node in subject.provenance.rule_of:
        return Fault("backward", subject.provenance.rule_of[node], node, *found)
    return Fault("forward" if node.inputs else "input", node, node, *found)


def _shares(subject: Subject) -> dict[Node, list[tuple[Node, Array]]]:
    """For each operation, its operands with the gradient that its rule sends to each."""
    copies: dict[Node, Node] = {}
    for node in subject.nodes:
        operands = [copies[operand] for operand in node.inputs]
        edges = [x if x.trace is None or x.primitive.multiple else identity_of(x) for x in operands]
        copies[node] = copy_of(node, edges)
    outputs = [copies[node] for node in subject.outputs]
    sent = cotangents(outputs, walk(outputs))
    return {
        node: [
            (x, sent[edge])
            for x, edge in zip(node.inputs, copy.inputs, strict=True)
            if edge in sent
        ]
        for node, copy in copies.items()
    }


def _in_gradients(subject: Subject, leaves: list[Node]) -> Fault:
    # Each node through which a variable got a bad gradient, and what it sent that way.
    sent_by = {leaf: subject.cotangents[leaf] for leaf in leaves}
    for node, shares in _shares(subject).items():
        for operand, share in shares:
            if operand in sent_by and not is_finite(share):
                sent_by[node] = share
        from_tuple = node.primitive is RESULT and node.inputs[0] in sent_by
        if from_tuple and not is_finite(subject.cotangents.get(node, 0)):
            sent_by[node] = subject.cotangents[node]
    node = max(sent_by, key=lambda node: node.serial)
    value = plain(sent_by[node])
    is_sum = not is_finite(subject.cotangents.get(node, 0))
    if is_sum:
        value = subject.gradient(node)
    elif node.primitive.multiple:
        node = next(result for result in subject.nodes if node in result.inputs)
    # An overflow can vanish from the result, as in 1 / (1 + exp(1000)), and still make a slope NaN.
    elif bad_values := _behind_bad_slope(node, ~np.isfinite(value)):
        return _in_values(subject, bad_values)
    return Fault("backward", node, node, value, _first(~np.isfinite(value)), is_sum)


def _behind_bad_slope(node: Node, bad: Mask) -> dict[Node, Mask]:
    """The bad values of `node` or its operands, where its rule gave a `bad` gradient."""
    if not node.primitive.elementwise or bad.shape != node.shape:
        bad = np.True_
    bad_values = dict(_bad_operands(node, bad))
    if (own := _bad(node) & bad).any():
        bad_values[node] = own
    return bad_values
