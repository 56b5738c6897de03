"""The sweep that runs again when the plain one has met a NaN or a compound tie.

It evaluates the graph at two nearby points, x + h and x - h. No slope is taken from them. They
only show which elements cannot move (stationary.py), and which branch each kink takes on each
side (sides.py). The graph is recorded again with that knowledge, and swept as usual. At a tie
this is done for each side. If the two agree, the function is smooth and that is its slope. If
not, the kink is real, and the conventions stand.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, walk
from autograd_core.graph.primitive import CONSTANT
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import Trace, bare
from autograd_core.ops.elementwise import cast, mask, where
from autograd_core.ops.layout import expand
from autograd_core.transforms.capture import Graph, GraphPrimitive, split
from autograd_core.transforms.nearby import moved, nudge, scattered, values_at
from autograd_core.transforms.recheck import SETTLING, Redo, recheck, small_nodes
from autograd_core.transforms.sides import one_sided
from autograd_core.transforms.stationary import HEEDING, mark, marked
from autograd_core.transforms.sweep import Cotangent, Seed, sweep
from autograd_core.transforms.ties import SWITCHES, Point, compound_ties

# From the outputs' cotangents to those of some nodes.
Pullback = Callable[[Sequence[Cotangent], Sequence[Node]], list[Any]]
Groups = list[tuple[list[Node], Any]]


def rechecked(
    seeds: Sequence[Seed],
    comparisons: Sequence[Node],
    doubt: Any,
    plain: dict[Node, Any],
    is_linear: bool = False,
) -> dict[Node, Any]:
    """The `plain` cotangents from `seeds`, made again if there is a `doubt` or a NaN."""
    outputs, gs, lives = zip(*seeds, strict=True)
    nodes = walk([*outputs, *comparisons])
    leaves = [node for node in nodes if node.trace is not None and not node.inputs]
    # What enclosing traces follow must be among the operands, where they can see it.
    outer = [
        node for node in nodes if node.primitive is CONSTANT and isinstance(node.value, Tensor)
    ]
    followed = {node.value.node: node.value for node in outer}
    graph = Graph([*leaves, *outer], [*outputs, *plain, *comparisons])
    given = [k for k, live in enumerate(lives) if live is not None]

    def redo(*operands: Any) -> list[Any]:
        before, (doubt,), xs, constants, gs, masks = split(
            operands, len(plain), 1, len(leaves), len(followed), len(outputs)
        )
        values, lives = (
            dict(zip(followed, constants, strict=True)),
            dict(zip(given, masks, strict=True)),
        )
        cotangents = [(g, lives.get(k)) for k, g in enumerate(gs)]
        with np.errstate(all="ignore"), Trace() as trace:
            inputs = [trace.input(x) for x in xs]
            args = [*inputs, *[values[node.value.node] for node in outer]]
            results = run_settled(graph, args)
            ends = [trace.output(x) for x in results[: len(outputs) + len(plain)]]
        compared, trace.comparisons = trace.comparisons, []
        again = Graph([x.node for x in inputs], [*ends, *compared])
        return _corrected(before, doubt, again, compared, cotangents, is_linear)

    operands = [leaf.value for leaf in leaves], followed.values(), gs, [lives[k] for k in given]
    flat = [value for part in operands for value in part]
    results = recheck(
        doubt, *plain.values(), doubt, *flat, redo=Redo(redo, len(plain), small_nodes(nodes))
    )
    return dict(zip(plain, results, strict=True))


@contextmanager
def switched_on(flag: ContextVar[bool]) -> Iterator[None]:
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def run_settled(graph: Graph, args: Sequence[Any]) -> list[Any]:
    """The graph's outputs, with the careful form of every derivative in it written out."""

    def apply(node: Node, operands: list[Any]) -> Any:
        if isinstance(node.primitive, GraphPrimitive):
            return node.primitive.rerun(node, lambda *each: [run_settled(*each)], operands)
        return node.primitive.apply(operands, node.params)

    with switched_on(SETTLING):
        return graph.run(args, apply)


@np.errstate(all="ignore")
def _corrected(
    plain: Sequence[Any],
    doubt: Any,
    graph: Graph,
    comparisons: Sequence[Node],
    cotangents: list[Cotangent],
    is_linear: bool,
) -> list[Any]:
    """`plain` with its doubtful elements replaced.

    The graph's outputs are those of `cotangents`, the nodes of `plain`, and the comparisons.
    """
    finite = [np.isfinite(bare(node.value)) for node in graph.outputs[: len(cotangents)]]
    is_known = not any(isinstance(each, Tensor) for each in (doubt, *finite))
    if is_known and not doubt and not any(map(np.any, finite)):
        return list(plain)
    # An overflow that reaches an output has not vanished: log(1 + exp(x)) is no constant.
    overflows: Any = np.False_
    for k, ((g, live), is_finite) in enumerate(zip(cotangents, finite, strict=True)):
        if not is_linear:  # in forward mode, an output's NaN is that of a slope
            overflows = overflows | np.any(~is_finite if live is None else ~is_finite & live)
        g = g * cast(where(is_finite, 1.0, np.nan), g.dtype)
        cotangents[k] = g if live is None else mask(live, g), live
    # The NaN that an inner derivative has at a tie, from finite data, passes on to this one.
    ends = graph.outputs[: len(cotangents)]
    data = [x for x in graph.nodes if not x.inputs and x.size > 1 and x.dtype.kind in "fc"]
    signs = [~np.isfinite(bare(x.value)) for x in data] + [np.isinf(bare(x.value)) for x in ends]
    overflows = overflows & reduce(np.logical_or, map(np.any, signs))
    switches = [node for node in graph.nodes if node.primitive in SWITCHES]
    groups = list(compound_ties([*switches, *comparisons], graph.nodes))
    try:
        ahead, behind = [values_at(graph, args) for args in _nearby(graph.inputs)]
    except np.linalg.LinAlgError:  # x is at the edge of the function's domain
        return [g * cast(where(doubt, np.nan, 1.0), g.dtype) for g in plain]

    def pullback(near: Point, far: Point, groups: Groups) -> Pullback:
        replacements = {}
        for group, at in groups:
            replacements.update(one_sided(group, at, near, far))
        return _recorded_again(graph, partial(_marking, near, far, replacements))

    wanted = graph.outputs[len(cotangents) :][: len(plain)]
    afters = pullback(ahead, behind, [])(cotangents, wanted)
    if groups:
        compares = any(x.primitive.is_inequality for group, _ in groups for x in group)
        sides = pullback(ahead, behind, groups), pullback(behind, ahead, groups)
        smooth = _agree(graph, sides, cotangents, strictly=compares)
        if isinstance(smooth, Tensor) or smooth:
            slopes = zip(afters, *[side(cotangents, wanted) for side in sides], strict=True)
            afters = [where(smooth, 0.5 * a + 0.5 * b, usual) for usual, a, b in slopes]
    results = []
    for old, new in zip(plain, afters, strict=True):
        is_better = where(np.isnan(bare(new)), doubt & ~overflows, doubt | np.isnan(bare(old)))
        results.append(cast(where(is_better, new, old), old.dtype))
    return results


def _agree(
    graph: Graph, sides: Sequence[Pullback], cotangents: list[Cotangent], strictly: bool
) -> Any:
    """Whether the two sides have one Jacobian. Unless `strictly`, infinite slopes do not count.

    The cotangents themselves cannot tell, since those of forward mode are zeros.
    """
    probes = []
    for number, (node, (_, live)) in enumerate(zip(graph.outputs, cotangents, strict=False)):
        g = scattered(node, -1 - number)
        probes.append((g, None) if live is None else (where(live, g, 0), live))
    agree: Any = np.True_
    for pair in zip(*[side(probes, graph.inputs) for side in sides], strict=True):
        a, b = map(bare, pair)
        eps = float(np.finfo(a.dtype).eps)
        gap = np.abs(a - b)
        is_rounding = gap <= eps ** (1 / 2) * np.abs(a) + eps ** (3 / 4)
        agree = agree & np.all(where(np.isfinite(gap), is_rounding, not strictly))
    return agree


def _nearby(inputs: Sequence[Node]) -> tuple[list[Any], list[Any]]:
    xs = [bare(node.value) for node in inputs]
    return moved(xs, nudge(xs), signed=True), moved(xs, -nudge(xs), signed=True)


def _recorded_again(graph: Graph, apply: Callable[..., Any]) -> Pullback:
    """The pullback of the graph, with `apply` in place of each operation."""
    with Trace() as trace:
        inputs = [trace.input(node.value) for node in graph.inputs]
        results = [trace.output(x) for x in [*inputs, *graph.run(inputs, apply)]]
    trace.comparisons.clear()
    copies = dict(zip([*graph.inputs, *graph.outputs], results, strict=True))

    def pullback(cotangents: Sequence[Cotangent], wanted: Sequence[Node]) -> list[Any]:
        pairs = zip(map(copies.__getitem__, graph.outputs), cotangents, strict=False)
        reached: dict[Node, Any] = {}
        with switched_on(HEEDING):
            sweep([(node, *each) for node, each in pairs if node.trace], reached.__setitem__)
        return [expand(reached.get(copies[x], x.dtype.type(0)), x.shape) for x in wanted]

    return pullback


def _marking(near: Point, far: Point, replacements: dict, node: Node, operands: list[Any]) -> Any:
    """The result of `node`, from one side of a tie, or with its stationary elements marked."""
    if node in replacements:
        return replacements[node](*operands)
    if node.primitive is marked:  # by the sweep of an inner derivative
        return operands[1]
    if isinstance(node.primitive, GraphPrimitive):
        nearby = [[bare(point[x]) for x in node.inputs] for point in (near, far)]
        return node.primitive.rerun(node, _marking_within, operands, *nearby)
    return mark(node, operands, node.primitive.apply(operands, node.params), near, far)


def _marking_within(graph: Graph, args: Sequence[Any], *nearby: Sequence[Any]) -> list[list[Any]]:
    """A node's own graph, run at the two nearby points as well, so that it can be marked."""
    near, far = (values_at(graph, each) for each in nearby)
    outputs = [[bare(point[each]) for each in graph.outputs] for point in (near, far)]
    return [graph.run(args, partial(_marking, near, far, {})), *outputs]
