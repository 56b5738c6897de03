"""Whether a user's rule is linear in its cotangent, as one that clips a gradient is not.

Forward mode transposes a rule at a cotangent of zero. A second derivative may reach one result by
several routes, which a loop or a checkpoint keeps apart. Only a linear rule gives one answer.
A rule counts as linear if its operations are, or else if it acts so on numbers.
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
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import general, mask, where
from autograd_core.ops.foreign import made_up
from autograd_core.transforms.batching import batched_nodes, dependents_within
from autograd_core.transforms.capture import (
    CAPTURING,
    Graph,
    capture,
    kinds_of,
    subgraphs,
    unclaimed,
    with_subgraphs,
)
from autograd_core.typing import Array

Rule = Callable[..., Sequence[Array]]

_TRANSPOSING: ContextVar[bool] = ContextVar("transposing", default=False)
_SUMS = {"add", "subtract", "from_parts"}
_LINEAR = {"negative", "identity", "astype", "real", "imag", "conjugate", "stop_gradient"}
_SCREENS = {"isnan", "isinf", "isfinite"}  # which make no choice among numbers
_PRODUCTS = {"multiply", "contract"}
_CLIPS = {"maximum", "minimum", "fmax", "fmin"}
# A rule is tried on cotangents this large: past any real clipping if it compares, and otherwise
# only as far as a difference stays accurate.
_FAR, _NEAR = 2.0**40, 2.0**7
_ROUGHLY = 1e-3  # the share by which differences or an iterative solver may err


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


def _is_opaque(node: Node) -> bool:
    """Whether this is a rule that ran on plain arrays only."""
    return "call" in node.params and node.primitive.name.endswith("_rule")


def _has_linear_form(graph: Graph, is_strict: bool) -> bool:
    varying = batched_nodes(graph, [True] * len(graph.inputs))
    varying.update(*[dependents_within(x, varying) for x in varying if x.primitive.multiple])
    has_offset = any(_is_offset(x) for x in graph.outputs if x not in varying)
    counted = varying & _behind(graph.outputs, is_strict)
    may_branch = is_strict and any(map(_is_opaque, counted))
    return not (has_offset or may_branch) and all(_is_linear(x, varying) for x in counted)


def _probes(gs: Sequence[Array | Node], seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    return [np.asarray(random.uniform(0.5, 1, g.shape), g.dtype) for g in gs]


def _acts_linearly(graph: Graph) -> bool:
    """Whether it does on some numbers, as differences and conjugate gradients do."""
    nodes = list(with_subgraphs(graph.nodes))
    if any(x.primitive.may_not_end for x in nodes):
        return False
    may_clip = any(x.primitive.is_inequality or x.primitive.name in _CLIPS for x in nodes)
    reach = -(0.5 if any(map(_is_opaque, nodes)) else _FAR if may_clip else _NEAR)
    us, vs = _probes(graph.inputs, 0), _probes(graph.inputs, 1)
    trials = us, vs, [reach * (u + v) for u, v in zip(us, vs, strict=True)], [0 * u for u in us]
    closed, free = graph.closed()
    free = [made_up(x.node) if isinstance(x, Tensor) else x for x in map(bare, free)]
    token = CAPTURING.set(False)
    try:
        with unclaimed(), np.errstate(all="ignore"):
            return not any(
                np.any(np.abs(at_zero) > 0)
                or np.any(np.abs(far / reach - u - v) > _ROUGHLY * np.abs([u, v]).max(initial=0))
                for u, v, far, at_zero in zip(
                    *[closed.run([*gs, *free]) for gs in trials], strict=True
                )
            )
    except (ArithmeticError, AssertionError, RuntimeError, TypeError, ValueError):
        return False  # a primitive in it cannot take these values
    finally:
        CAPTURING.reset(token)


def _away_from_zero(rule: Rule, gs: Sequence[Array]) -> list[Array]:
    """rule(gs), which at zero is a difference, since a rule may stop early or divide there."""
    are_zero = operand(np.all(np.stack([np.all(bare(g) == 0) for g in gs])))
    probes = _probes(gs, 0)
    moved = rule(*[g + where(are_zero, u, 0 * u) for g, u in zip(gs, probes, strict=True)])
    return [x - mask(are_zero, y) for x, y in zip(moved, rule(*probes), strict=True)]


def _refuse(g: Array, out: Array, x: Array) -> None:
    raise UnsupportedError(
        "A derivative rule that is not linear in its cotangent, such as one that clips it, gives "
        "first derivatives only."
    )


_of_first_order = general(np.positive, _refuse, name="identity")


def has_nonlinear_rule(graph: Graph) -> bool:
    return any(node.primitive is _of_first_order for node in with_subgraphs(graph.nodes))


def applied(
    rule: Rule,
    gs: Sequence[Array],
    known: Iterable[object],
    title: str,
    last: dict[str, object] | None = None,
    key: object = None,
) -> list[Array]:
    """What a user's rule makes of the cotangents. It also reads the `known` values.

    `last` keeps the `key` of the latest call that had a linear form, which spares its like a test.
    """
    is_forward, last = _TRANSPOSING.get(), {} if last is None else last
    traces = [x.node.trace for x in (*gs, *known) if isinstance(x, Tensor)]
    is_final = all(getattr(trace, "is_final", False) for trace in traces)
    with transposing(False):  # a derivative that the rule takes is its own
        if is_final or last.get("linear") == (key := (key, is_forward, kinds_of(gs))):
            return list(rule(*gs))
        try:
            graph = capture(rule, kinds_of(gs))
        except UnknownValueError:
            graph = None
        except TypeError:  # it comes again when the rule runs, if it matters
            return list(rule(*gs))
        if graph and _has_linear_form(graph, is_strict=is_forward):
            last["linear"] = None if any(map(_is_opaque, graph.nodes)) else key
            return list(rule(*gs))
        if graph and _acts_linearly(graph):
            return _away_from_zero(rule, gs) if is_forward else list(rule(*gs))
        if is_forward:
            raise UnsupportedError(
                f"{title} is not linear in its cotangent, so it has no forward mode. Use grad, "
                "vjp or jacobian."
            )
        return list(map(_of_first_order, rule(*gs)))
