"""Whether a user's rule is linear in its cotangent, as one that clips a gradient is not.

Forward mode transposes a rule at a cotangent of zero. A second derivative may reach one result by
several routes, which a loop or a checkpoint keeps apart. Only a linear rule gives one answer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from autograd_core.graph.errors import UnknownValueError, UnsupportedError
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT, INPUT
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import general
from autograd_core.transforms.batching import batched_nodes, dependents_within
from autograd_core.transforms.capture import Graph, capture, kinds_of, subgraphs, with_subgraphs
from autograd_core.typing import Array

Rule = Callable[..., Sequence[Array]]

_TRANSPOSING: ContextVar[bool] = ContextVar("transposing", default=False)
_SUMS = {"add", "subtract", "from_parts"}
_LINEAR = {"negative", "identity", "astype", "real", "imag", "conjugate", "stop_gradient"}
_SCREENS = {"isnan", "isinf", "isfinite"}  # which make no choice among numbers
_PRODUCTS = {"multiply", "contract"}


@contextmanager
def transposing(is_on: bool) -> Iterator[None]:
    """Says whether the sweeps within are recorded to give forward mode."""
    token = _TRANSPOSING.set(is_on)
    try:
        yield
    finally:
        _TRANSPOSING.reset(token)


def _is_offset(node: Node, may_be_input: bool = True) -> bool:
    """Whether a term is not zero. What a loop starts from is taken to be zero."""
    if node.primitive is CONSTANT or node.value is not None:
        value = bare(node.value)
        return _is_offset(value.node, False) if isinstance(value, Tensor) else bool(np.any(value))
    if node.primitive.moves or node.primitive.name in _LINEAR:
        return any(_is_offset(x, may_be_input) for x in node.inputs if x.dtype != bool)
    return not (may_be_input and node.primitive is INPUT)


def _is_linear(node: Node, varying: set[Node]) -> bool:
    name, flags = node.primitive.name, [x in varying for x in node.inputs]
    if not node.inputs or node.dtype is None or name in _LINEAR:
        return True
    if node.dtype.kind not in "fc":
        return not any(x in varying and x.dtype and x.dtype.kind in "fc" for x in node.inputs)
    if name in _SUMS or name in ("where", "mask"):
        terms = node.inputs if name in _SUMS else node.inputs[1:]
        return not any(_is_offset(x) for x in terms if x not in varying)
    if name in _PRODUCTS:
        return sum(flags) == 1
    if name in ("divide", "ldexp"):
        return not flags[1]
    return not node.primitive.elementwise and name not in ("max", "min")


def _behind(outputs: Sequence[Node], is_strict: bool) -> set[Node]:
    """The nodes that count. Tests for zero, and a while loop's test, do only if it `is_strict`."""
    found, waiting = set(), list(outputs)
    while waiting:
        name = (node := waiting.pop()).primitive.name
        if node in found or name in _SCREENS or (not is_strict and name in ("equal", "not_equal")):
            continue
        found.add(node)
        first = node.primitive.may_not_end and not is_strict
        waiting += [
            x for each in (node.inputs, *[g.outputs for g in subgraphs(node)]) for x in each[first:]
        ]
    return found


def _is_linear_rule(rule: Rule, gs: Sequence[Array], is_strict: bool) -> bool:
    try:
        graph = capture(rule, kinds_of(gs))
    except TypeError as error:  # any other comes again when the rule runs, if it matters
        return not isinstance(error, UnknownValueError)
    varying = batched_nodes(graph, [True] * len(gs))
    varying.update(*[dependents_within(x, varying) for x in varying if x.primitive.multiple])
    has_offset = any(_is_offset(x) for x in graph.outputs if x not in varying)
    counted = varying & _behind(graph.outputs, is_strict)
    return not has_offset and all(_is_linear(x, varying) for x in counted)


def _refuse(g: Array, out: Array, x: Array) -> None:
    raise UnsupportedError(
        "A derivative rule that is not linear in its cotangent, such as one that clips it, gives "
        "first derivatives only."
    )


_of_first_order = general(np.positive, _refuse, name="identity")


def has_nonlinear_rule(graph: Graph) -> bool:
    return any(node.primitive is _of_first_order for node in with_subgraphs(graph.nodes))


def applied(rule: Rule, gs: Sequence[Array], known: Iterable[object], title: str) -> list[Array]:
    """What a user's rule makes of the cotangents. It also reads the `known` values."""
    is_forward = _TRANSPOSING.get()
    traces = [x.node.trace for x in (*gs, *known) if isinstance(x, Tensor)]
    is_last = all(getattr(trace, "is_final", False) for trace in traces)
    with transposing(False):  # a derivative that the rule takes is its own
        if is_last or _is_linear_rule(rule, gs, is_strict=is_forward):
            return list(rule(*gs))
        if is_forward:
            raise UnsupportedError(
                f"{title} is not linear in its cotangent, so it has no forward mode. Use grad, "
                "vjp or jacobian."
            )
        return list(map(_of_first_order, rule(*gs)))
