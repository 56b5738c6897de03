"""The search for the operation that made a result or a gradient NaN or infinite.

A NaN in a discarded branch harms nothing, so the search starts from what is wrong in the
results and follows only the values that carried it there.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_core.drawing.slopes import copy_of, relay
from autograd_core.drawing.subject import Subject, cotangents, plain
from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import RESULT


@dataclass(frozen=True)
class Fault:
    """In `phase`, the operation `culprit` first gave `value`. A picture marks `marked`.

    In the backward phase, `value` is the gradient that the culprit's rule gave an operand;
    `is_sum` says that instead finite shares of its own gradient overflowed as they were added.
    """

    phase: str
    culprit: Node
    marked: Node
    value: Any
    is_sum: bool = False

    @property
    def kind(self) -> str:
        return "NaN" if np.isnan(self.value).any() else "infinity"


def is_finite(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, tuple):
        return all(map(is_finite, value))
    return isinstance(value, int) or bool(np.isfinite(plain(value)).all())


def first_fault(subject: Subject) -> Fault | None:
    """What spoiled the results, or else the variables' gradients; None if all are finite."""
    if spoiled := [node for node in subject.outputs if not is_finite(node.value)]:
        return _in_values(subject, spoiled)
    if subject.is_derivative:
        return None
    leaves = [
        node for node, g in subject.cotangents.items() if not node.inputs and not is_finite(g)
    ]
    return _in_gradients(subject, leaves) if leaves else None


def _spoiling_operands(node: Node) -> list[Node]:
    spoiled = [operand for operand in node.inputs if not is_finite(operand.value)]
    selections = getattr(node.primitive, "used", ())
    if not selections:
        return spoiled
    values = [plain(each.value) for each in (node, *node.inputs)]
    return [
        operand
        for operand, used in zip(node.inputs, selections, strict=True)
        if operand in spoiled
        and (used is None or np.any(used(*values) & ~np.isfinite(plain(operand.value))))
    ]


def _in_values(subject: Subject, spoiled: list[Node]) -> Fault:
    users: dict[Node, Node] = {node: node for node in spoiled}
    for node in spoiled:
        for operand in _spoiling_operands(node):
            if operand not in users:
                users[operand] = node
                spoiled.append(operand)
    node = min(spoiled, key=lambda node: node.serial)
    marked = users[node] if node.primitive.multiple else node
    value = plain(marked.value)
    if marked in subject.provenance.rule_of:
        return Fault("backward", subject.provenance.rule_of[marked], marked, value)
    return Fault("forward" if node.inputs else "input", marked, marked, value)


def _shares(subject: Subject) -> dict[Node, list[tuple[Node, Any]]]:
    """For each operation, its operands with the gradient that its rule sends to each."""
    copies: dict[Node, Node] = {}
    for node in subject.nodes:
        operands = [copies[operand] for operand in node.inputs]
        relayed = [x if x.trace is None or x.primitive.multiple else relay(x) for x in operands]
        copies[node] = copy_of(node, relayed)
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
    carriers = {leaf: subject.cotangents[leaf] for leaf in leaves}
    for node, shares in _shares(subject).items():
        for operand, share in shares:
            if operand in carriers and not is_finite(share):
                carriers[node] = share
        from_bundle = node.primitive is RESULT and node.inputs[0] in carriers
        if from_bundle and not is_finite(subject.cotangents.get(node, 0)):
            carriers[node] = subject.cotangents[node]
    node = max(carriers, key=lambda node: node.serial)
    value = plain(carriers[node])
    if not is_finite(subject.cotangents.get(node, 0)):
        return Fault("backward", node, node, subject.gradient(node), is_sum=True)
    if node.primitive.multiple:
        node = next(each for each in subject.nodes if node in each.inputs)
    # An overflow can vanish from the result, as in 1 / (1 + exp(1000)), and still spoil a slope.
    if spoiled := [each for each in (node, *_spoiling_operands(node)) if not is_finite(each.value)]:
        return _in_values(subject, spoiled)
    return Fault("backward", node, node, value)
