"""The slopes of a smooth function, at a tie where its graph has others (see suspects.py).

The pieces of the function on two opposite sides are compared with the piece that was recorded:
by their slopes, or failing that over a range of steps. If both differ from it by one and the same
slope, the function is smooth, and its derivatives are taken from them: exactly, or as NaN where
they meet 0 / 0. At a jump or a real kink the recorded piece stands. A higher derivative makes the
same test of the lower one.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.node import Comparison, Node, Shape, walk
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import Tensor, as_float, handle
from autograd_core.graph.trace import Trace, bare, trace_of
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast, where
from autograd_core.transforms.capture import Graph, split, with_subgraphs
from autograd_core.transforms.hidden import Flat, called_again, undefined_after, warn_of_branch
from autograd_core.transforms.nearby import moved, nudge, precision, scattered, side_step, values_at
from autograd_core.transforms.pieces import KinkRule, piece, whole
from autograd_core.transforms.recheck import HAS_FALLBACK, Redo, recheck, required, small_nodes
from autograd_core.transforms.sides import kink_beside, kink_by_convention
from autograd_core.transforms.statements import chooses_nothing
from autograd_core.transforms.stationary import with_slopes_of
from autograd_core.transforms.suspects import (
    Truth,
    any_of,
    any_tie_moves,
    enclosed,
    is_possible,
    on_neither_side,
)
from autograd_core.transforms.sweep import sweep
from autograd_core.transforms.ties import (
    SWITCHES,
    Point,
    compound_ties,
    is_equality,
    may_hold_at_tie_alone,
    tied,
)
from autograd_core.typing import Array, Function

# From a rule for the kinks and the inputs, to the outputs.
Piece = Callable[[KinkRule, Sequence[Array]], list[Array]]

# The relative steps. They span the function's unknown scale, and the noise of a quotient near 0/0.
_STEPS = 8.0 ** -np.arange(1, 13)
# Two slopes are the same if they agree to this share.
_AGREEMENT = 0.05
# A difference must exceed so many roundings of the value.
_ROUNDINGS = 64
# About how many copies of the function it takes to judge a tie by slopes.
_PASSES = 15
# Differences take seconds on a longer scan, so jit leaves a tie in one to the plain function.
_MOST_STEPS = 32


class _Layout(NamedTuple):
    """The graphs of the recorded piece and of those ahead and behind, or one for all three."""

    graphs: Sequence[Graph | None]  # None for a side on which the function raises
    inputs: int
    suspects: Collection[Node]  # in the first graph
    has_bundles: bool  # whether some are within loops and branches
    has_kinks: bool  # and some of those are kinks


class _Side(NamedTuple):
    sign: int
    function: Piece
    held: Piece  # the same, but with the suspect comparisons as they were recorded


@untraced
def with_limits(
    trace: Trace,
    outputs: list[Node],
    comparisons: Sequence[Comparison],
    inputs: Sequence[Node] = (),
    function: Flat | None = None,
) -> list[Node]:
    """The `outputs` of `function`, or nodes with their values and the function's true slopes.

    The tape has no function to call again, and its inputs are all the variables.
    """
    ends = [x for x in outputs if x.dtype.kind in "fc" or type(x.value) is int]
    nodes = walk(ends, constants=False) if trace.has_bundles else []
    inner = enclosed(nodes, comparisons)
    alone = [x for x in comparisons if may_hold_at_tie_alone(x) and not chooses_nothing(x)]
    pairs = list(compound_ties(list(comparisons), ()))  # x > 0 and x < 0 may both miss a tie
    known = _known_ties(alone, [group for group, at in pairs if not isinstance(at, Tensor)])
    unknown = [[x] for x in alone if x.value is not None]
    unknown_pairs = [(group, at) for group, at in pairs if isinstance(at, Tensor)]
    if not ends or not (known or inner or unknown or unknown_pairs):
        return outputs
    inputs = inputs or [x for x in walk([*ends, *comparisons], constants=False) if not x.inputs]
    _leave_to_python([*unknown, *[group for group, _ in unknown_pairs]])
    suspects = {*alone, *chain(*known), *[x for group, _ in unknown_pairs for x in group]}
    centre = whole(inputs, ends, [x for x in comparisons if x in suspects or not is_equality(x)])
    doubts: list[Truth] = [np.any(at) for x, at in unknown_pairs if centre.comparisons.keys() & x]
    doubts.append(any_tie_moves(inner | (centre.comparisons.keys() & chain(*unknown)), nodes))
    doubt: Truth = np.True_ if known else any_of(doubts)
    if not is_possible(doubt):
        return outputs

    is_long = inner and any(x.params.get("length", 0) > _MOST_STEPS for x in with_subgraphs(nodes))
    if is_long and isinstance(doubt, Tensor) and trace_of(doubt).is_final:
        trace_of(doubt).assume(lambda: ~doubt)
        return outputs

    # A branch may well give a constant, even the integer 1.
    ys = [handle(x) if x.trace else as_float(operand(x.value)) for x in ends]
    sides = called_again(function, inputs, outputs, ends) if known and function else []
    if known and not sides:
        ys = undefined_after(ys, known, centre.comparisons)
    held = inner | {new for old, new in centre.comparisons.items() if old in suspects}
    if sides or held:
        wholes = [centre, *sides]
        has_kinks = any(x.primitive in SWITCHES for x in inner)
        layout = _Layout([x and x.graph for x in wholes], len(inputs), held, bool(inner), has_kinks)
        redo = partial(_limits, layout, len(ys), known[0][0] if known else None)
        constants = [x for each in wholes if each for x in each.constants]
        operands: list[Any] = [*ys, doubt, *map(handle, inputs), *constants]
        if isinstance(doubt, Tensor):
            size = 0 if inner else _PASSES * small_nodes(centre.graph.nodes)
            ys = recheck(doubt, *operands, redo=Redo(redo, len(ys), size))
        else:
            ys = redo(*operands)
    new = {x: trace.output(y) for x, y in zip(ends, ys, strict=True) if trace.owns(y)}
    for old, node in new.items():
        node.value = old.value if old.trace else node.value
    return [new.get(node, node) for node in outputs]


def _known_ties(alone: list[Comparison], pairs: list[list[Comparison]]) -> list[list[Comparison]]:
    """The groups of comparisons, with outcomes at hand, that hold on neither side of a tie."""
    known = [x for x in alone if x.value is None]
    groups = [[x] for x in known] if is_possible(any_tie_moves(known)) else []
    # The elements of x == x.max() may each hold on a side, and all together on none.
    sure = [group for group in groups if all(x.trace for x in group[0].inputs)]
    return [x for x in groups + pairs if x in sure or is_possible(on_neither_side(x))]


def _leave_to_python(groups: list[list[Comparison]]) -> None:
    """Under `jit`, only the plain function can show the other side of an `if` or an index."""
    answered = cache(lambda capture: capture.answered())
    beside: dict[Trace, dict[Node, Array]] = {}
    for group in groups:
        captured = [x for x in group if x.value is not None]
        asked = [x for x in captured if x.value.node in answered(trace_of(x.value))]
        at = on_neither_side(group) if asked else None
        for x in asked:
            beside.setdefault(trace_of(x.value), {})[x.value.node] = x.value ^ (at & tied(x))
    for capture, outcomes in beside.items():
        capture.require_same_answers(outcomes)


def _any_comparison_moves(layout: _Layout, operands: Sequence[Array]) -> Truth:
    (graph,) = [each for each in layout.graphs if each]
    xs, constants = split([*map(bare, operands)], layout.inputs)
    comparisons = [node for node in graph.nodes if node.primitive.may_tie]
    part = Graph(graph.inputs, comparisons)
    here, near = (values_at(part, [*each, *constants]) for each in (xs, moved(xs, nudge(xs))))
    return any_of([np.any(tied(x, here) & ~tied(x, near)) for x in comparisons])


def _sides(layout: _Layout, operands: Sequence[Array]) -> tuple[Piece, list[_Side]]:
    """The recorded piece, and the sides ahead and behind on which the function does not raise."""
    counts = [len(graph.inputs) - layout.inputs if graph else 0 for graph in layout.graphs]
    xs, *constants = split(operands, layout.inputs, *counts)
    plain, graphs = [*map(bare, xs)], {k: x for k, x in enumerate(layout.graphs) if x}

    @cache
    def point(k: int, sign: int) -> Point:
        args = moved(plain, sign * side_step(xs)) if sign else plain
        return values_at(graphs[k], [*args, *map(bare, constants[k])])

    def on_side(k: int, sign: int, held: Collection[Node] = ()) -> Piece:
        broken = partial(piece, graphs[k], point(k, 0), point(k, sign), held)
        return lambda kinks, args: broken(kinks, [*args, *constants[k]])

    return on_side(0, 0), [
        _Side(sign, on_side(k, sign), on_side(0, sign, layout.suspects))
        for k, sign in zip((1, 2) if len(counts) > 1 else (0, 0), (1, -1), strict=True)
        if k in graphs
    ]


@np.errstate(all="ignore")
def _limits(layout: _Layout, count: int, cause: Comparison | None, *operands: Array) -> list[Array]:
    ys, (doubt,), rest = split(operands, count, 1)
    if not layout.has_bundles and is_possible(doubt) and cause is None:
        doubt = doubt & _any_comparison_moves(layout, rest)
    if not is_possible(doubt):
        return ys
    xs, size = rest[: layout.inputs], sum(y.size for y in ys)
    try:
        _, sides = _sides(layout, rest)
    except np.linalg.LinAlgError:  # x is at the edge of the function's domain
        return ys
    is_clear: Truth = np.False_
    missed: Array = np.zeros(size, bool)
    if not layout.has_bundles:  # the slopes of loops take long to compile
        is_clear, missed = _by_slopes(sides, [*map(bare, xs)], _flat([*map(bare, ys)]))
        missed = missed & is_clear & doubt
    if is_possible(unclear := doubt & ~is_clear):
        test = partial(_by_differences, layout, size)
        missed = missed | _tested(*map(bare, [unclear, *rest]), test=test, shape=(size,))
    if not is_possible(missed):
        return ys
    if layout.has_bundles and HAS_FALLBACK.get():  # NumPy has made the test, and gets the rest too
        return [where(required(~np.any(missed)), y, np.nan) for y in ys]
    limits = [side.function(kink_beside, xs) for side in sides]
    ends = np.cumsum([y.size for y in ys]).tolist()
    for k, y in enumerate(ys):
        at = missed[ends[k] - y.size : ends[k]].reshape(y.shape)
        limit = cast(sum(each[k] for each in limits) / len(limits), y.dtype)
        gap = np.abs(bare(limit) - bare(y))
        is_other = gap > precision([y]) ** (1 / 2) * (1 + np.abs(bare(y)))
        ys[k] = with_slopes_of(y, where(at, limit * cast(where(is_other, np.nan, 1.0), y.dtype), y))
        fails = np.any(at & (is_other | np.isnan(gap)))
        if cause and not isinstance(fails, Tensor) and fails:
            warn_of_branch(cause)
    return ys


def _flat(values: Sequence[Array]) -> Array:
    return np.concatenate([np.ravel(as_float(x)) for x in values])


def _differentiated(each: Piece, xs: list[Array]) -> tuple[Array, Array]:
    """The piece's values, and the gradient of one combination of them."""
    with Trace() as trace:
        inputs = [trace.input(x) for x in xs]
        end = trace.output(_flat(each(kink_beside, inputs)))
    reached = sweep([(end, scattered(end, -1), None)] if end.trace else [])
    slopes = [reached.get(x.node, [np.zeros(x.shape, x.dtype)])[0] for x in inputs]
    return bare(end.value), bare(_flat(slopes))


def _by_slopes(sides: Sequence[_Side], xs: list[Array], y: Array) -> tuple[Truth, Array]:
    """Whether values and slopes at x settle the matter, and which results then miss a slope."""
    rounding = _ROUNDINGS * precision([*xs, y])
    jumps: Truth = np.False_
    joins: Truth = np.True_
    gains, noise = [], 0
    for side in sides:
        (limit, slope), (_, own) = (_differentiated(x, xs) for x in (side.function, side.held))
        near = bare(_flat(side.function(None, moved(xs, side.sign * side_step(xs)))))
        gap = np.abs(limit - y)
        joins = joins & np.all(gap <= rounding * np.abs(y))
        jumps = jumps | (np.abs(near - limit) < _AGREEMENT * gap) | np.isinf(limit)
        gains.append(slope - own)
        noise = noise + rounding * (np.abs(slope) + np.abs(own))
    joins = joins & np.all(np.isfinite(noise))
    is_smooth = np.all(np.abs(gains[0] - gains[-1]) <= noise)
    stands: Truth = np.all(np.abs(gains[0] + gains[-1]) <= noise)
    if y.size == 1:  # one of several results may be smooth beside another's kink
        stands = stands | ~is_smooth
    stands = np.all(jumps) | (joins & stands)
    return stands | (joins & is_smooth), ~stands & np.isfinite(y)


@np.errstate(all="ignore")
def _by_differences(layout: _Layout, size: int, doubt: Array, *operands: Array) -> np.ndarray:
    """For each element of the results: whether it is smooth, with a slope that was not recorded."""
    missed = np.zeros(size, bool)
    if not doubt:
        return missed
    args = [np.asarray(x)[()] for x in operands]
    xs, results = args[: layout.inputs], [x for each in layout.graphs if each for x in each.outputs]
    rounding = _ROUNDINGS * precision([*xs, *results])
    try:
        centre, sides = _sides(layout, args)
    except np.linalg.LinAlgError:
        return missed

    def values(each: Piece, kinks: KinkRule, sign: int) -> np.ndarray:
        rows = np.full(
            (len(_STEPS), size), np.nan, np.result_type(*[x.dtype for x in results], float)
        )
        for row, step in zip(rows, _STEPS.tolist(), strict=True):
            with suppress(ValueError, RuntimeError):  # a long step may leave a solver's domain
                row[:] = _flat(each(kinks, moved(xs, sign * step)))
        return rows / (sign * _STEPS[:, None])

    for own, other in [(None, None), (kink_by_convention, kink_beside)][: 1 + layout.has_kinks]:
        recorded = [values(centre if own else x.held, own, x.sign) for x in sides]
        gains = np.subtract([values(x.function, other, x.sign) for x in sides], recorded)
        # At the edge of the function's domain, one side decides.
        up, down = gains[0], gains[-1]
        up, down = np.where(np.isnan(up[-1]), down, up), np.where(np.isnan(down[-1]), up, down)
        slope = (up + down) / 2
        noise = rounding * np.fmax.reduce(np.abs(recorded))
        spread = np.maximum(np.abs(slope[:-1] - slope[1:]), np.abs(up - down)[1:] / 2)
        missed |= np.any((spread < _AGREEMENT * abs(slope[1:])) & (abs(slope) > noise)[1:], axis=0)
    return missed


def _batch(args: Sequence[Array], batched: Sequence[bool], test: Function, shape: Shape) -> Array:
    lanes = args[batched.index(True)].shape[0]

    def for_each(*args: np.ndarray) -> np.ndarray:
        pairs = list(zip(args, batched, strict=True))
        rows = [test(*[x[k] if has else x for x, has in pairs]) for k in range(lanes)]
        return np.array(rows, bool).reshape(lanes, *shape)

    return _tested(*args, test=for_each, shape=(lanes, *shape))


# test(*operands), which NumPy runs. As a graph it would be dozens of copies of the function.
_tested: Primitive = Primitive(
    "limit_test",
    evaluate=lambda *args, test, shape: test(*args),
    infer=lambda *operands, test, shape: (shape, np.dtype(bool)),
    batch=_batch,
)
