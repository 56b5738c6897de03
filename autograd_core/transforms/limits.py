"""The slopes of a smooth function, at a tie where its graph has others (see suspects.py).

The pieces of the function on two opposite sides are compared with the piece that was recorded,
over a range of steps. If both differ from it by one and the same slope, the function is smooth,
and its derivatives are taken from them: exactly, or as NaN where they meet 0 / 0. At a jump or a
real kink the recorded piece stands. A higher derivative makes the same test of the lower one.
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
from autograd_core.graph.trace import Trace, bare
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast, general, unchanged, where
from autograd_core.transforms.capture import Graph, split
from autograd_core.transforms.hidden import Flat, called_again, undefined_after, warn_of_branch
from autograd_core.transforms.nearby import moved, nudge, precision, side_step, values_at
from autograd_core.transforms.pieces import KinkRule, piece, whole
from autograd_core.transforms.recheck import HAS_FALLBACK, Redo, recheck, required
from autograd_core.transforms.sides import kink_beside, kink_by_convention
from autograd_core.transforms.suspects import (
    Truth,
    any_of,
    any_tie_moves,
    enclosed,
    is_check,
    is_possible,
    on_neither_side,
)
from autograd_core.transforms.ties import SWITCHES, compound_ties, may_hold_at_tie_alone, tied
from autograd_core.typing import Array, Function

# From a rule for the kinks and the inputs, to the outputs.
Piece = Callable[[KinkRule, Sequence[Array]], list[Array]]

# The relative steps. They span the function's unknown scale, and the noise of a quotient near 0/0.
_STEPS = 8.0 ** -np.arange(1, 13)
# Two slopes are the same if they agree to this share.
_AGREEMENT = 0.05
# A difference must exceed so many roundings of the value.
_ROUNDINGS = 64

# x, with the derivatives of another value.
with_slopes_of = general(lambda x, other: np.asarray(x)[()], None, unchanged, name="identity")


class _Layout(NamedTuple):
    """The graphs of the recorded piece and of those ahead and behind, or one for all three."""

    graphs: Sequence[Graph | None]  # None for a side on which the function raises
    inputs: int
    enclosed: Collection[Node]  # the suspects within loops and branches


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
    alone = [x for x in comparisons if may_hold_at_tie_alone(x) and not is_check(x)]
    pairs = list(compound_ties(list(comparisons), ()))  # x > 0 and x < 0 may both miss a tie
    known = _known_ties(alone, [group for group, at in pairs if not isinstance(at, Tensor)])
    captured = [x for x in comparisons if x.value is not None]
    unknown = [[x] for x in alone if x.value is not None]
    unknown_pairs = [(group, at) for group, at in pairs if isinstance(at, Tensor)]
    if not ends or not (known or inner or unknown or unknown_pairs):
        return outputs
    inputs = inputs or [x for x in walk([*ends, *comparisons], constants=False) if not x.inputs]
    _leave_to_python([*unknown, *[group for group, _ in unknown_pairs]])
    centre = whole(inputs, ends, captured)
    doubts: list[Truth] = [np.any(at) for x, at in unknown_pairs if centre.comparisons & {*x}]
    doubts.append(any_tie_moves(inner | (centre.comparisons & {*chain(*unknown)}), nodes))
    doubt: Truth = np.True_ if known else any_of(doubts)
    if not is_possible(doubt):
        return outputs

    # A branch may well give a constant, even the integer 1.
    ys = [handle(x) if x.trace else as_float(operand(x.value)) for x in ends]
    sides = called_again(function, inputs, outputs, ends) if known and function else []
    if known and not sides:
        centre = whole(inputs, ends, [*captured, *chain(*known)])
        ys = undefined_after(ys, known, centre.comparisons)
    if sides or inner or centre.comparisons:
        wholes = [centre, *sides]
        layout = _Layout([x and x.graph for x in wholes], len(inputs), inner)
        redo = partial(_limits, layout, len(ys), known[0][0] if known else None)
        constants = [x for each in wholes if each for x in each.constants]
        operands: list[Any] = [*ys, doubt, *map(handle, inputs), *constants]
        if isinstance(doubt, Tensor):
            ys = recheck(doubt, *operands, redo=Redo(redo, len(ys), 0))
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
    return groups + [group for group in pairs if is_possible(on_neither_side(group))]


def _leave_to_python(groups: list[list[Comparison]]) -> None:
    """Under `jit`, only the plain function can show the other side of an `if` or an index."""
    answered = cache(lambda capture: capture.answered())
    for group in groups:
        outcomes = [x.value.node for x in group if x.value is not None]
        if asked := [x.trace for x in outcomes if x in answered(x.trace)]:
            asked[0].refuse_answers(np.any(on_neither_side(group)))


def _any_comparison_moves(layout: _Layout, operands: Sequence[Array]) -> Truth:
    (graph,) = [each for each in layout.graphs if each]
    xs, constants = split([*map(bare, operands)], layout.inputs)
    comparisons = [node for node in graph.nodes if node.primitive.may_tie]
    part = Graph(graph.inputs, comparisons)
    here, near = (values_at(part, [*each, *constants]) for each in (xs, moved(xs, nudge(xs))))
    return any_of([np.any(tied(x, here) & ~tied(x, near)) for x in comparisons])


def _pieces(layout: _Layout, operands: Sequence[Array]) -> list[Piece | None]:
    counts = [len(graph.inputs) - layout.inputs if graph else 0 for graph in layout.graphs]
    xs, *constants = split(operands, layout.inputs, *counts)
    sources = list(zip(layout.graphs, constants, strict=False)) * (3 // len(counts))
    plain, step = [*map(bare, xs)], side_step(xs)

    def on_side(graph: Graph, own: list[Array], h: float) -> Piece:
        here = values_at(graph, [*plain, *map(bare, own)])
        near = values_at(graph, [*moved(plain, h), *map(bare, own)]) if h else here
        return lambda kinks, args: piece(graph, here, near, kinks, [*args, *own])

    pairs = zip(sources, (0, step, -step), strict=True)
    return [on_side(graph, own, h) if graph else None for (graph, own), h in pairs]


@np.errstate(all="ignore")
def _limits(layout: _Layout, count: int, cause: Comparison | None, *operands: Array) -> list[Array]:
    ys, (doubt,), rest = split(operands, count, 1)
    if not layout.enclosed and is_possible(doubt) and cause is None:
        doubt = doubt & _any_comparison_moves(layout, rest)
    size = sum(y.size for y in ys)
    test = partial(_misses_slope, layout, size)
    missed = _tested(*map(bare, [doubt, *rest]), test=test, shape=(size,))
    if not is_possible(missed):
        return ys
    if HAS_FALLBACK.get():  # NumPy has made the test already, and is left the rest too
        return [where(required(~np.any(missed)), y, np.nan) for y in ys]
    sides = [each(kink_beside, rest[: layout.inputs]) for each in _pieces(layout, rest)[1:] if each]
    ends = np.cumsum([y.size for y in ys]).tolist()
    for k, y in enumerate(ys):
        at = missed[ends[k] - y.size : ends[k]].reshape(y.shape)
        limit = cast(sum(side[k] for side in sides) / len(sides), y.dtype)
        gap = np.abs(bare(limit) - bare(y))
        is_other = gap > precision([y]) ** (1 / 2) * (1 + np.abs(bare(y)))
        ys[k] = with_slopes_of(y, where(at, limit * cast(where(is_other, np.nan, 1.0), y.dtype), y))
        fails = np.any(at & (is_other | np.isnan(gap)))
        if cause and not isinstance(fails, Tensor) and fails:
            warn_of_branch(cause)
    return ys


@np.errstate(all="ignore")
def _misses_slope(layout: _Layout, size: int, doubt: Array, *operands: Array) -> np.ndarray:
    """For each element of the results: whether it is smooth, with a slope that was not recorded."""
    missed = np.zeros(size, bool)
    if not doubt:
        return missed
    args = [np.asarray(x)[()] for x in operands]
    xs, results = args[: layout.inputs], [x for each in layout.graphs if each for x in each.outputs]
    rounding = _ROUNDINGS * precision([*xs, *results])
    try:
        centre, ahead, behind = _pieces(layout, args)
    except np.linalg.LinAlgError:  # x is at the edge of the function's domain
        return missed

    def values(side: Piece | None, kinks: KinkRule, sign: int) -> np.ndarray:
        rows = np.full(
            (len(_STEPS), size), np.nan, np.result_type(*[x.dtype for x in results], float)
        )
        for row, step in zip(rows, _STEPS.tolist(), strict=True):
            with suppress(ValueError, RuntimeError):  # a long step may leave a solver's domain
                if side:
                    row[:] = np.concatenate([*map(np.ravel, side(kinks, moved(xs, sign * step)))])
        return rows / _STEPS[:, None]

    has_kinks = any(x.primitive in SWITCHES for x in layout.enclosed)
    for own, other in [(None, None), (kink_by_convention, kink_beside)][: 1 + has_kinks]:
        recorded = values(centre, own, 1), values(centre, own, -1)
        up, down = values(ahead, other, 1) - recorded[0], recorded[1] - values(behind, other, -1)
        # At the edge of the function's domain, one side decides.
        up, down = np.where(np.isnan(up[-1]), down, up), np.where(np.isnan(down[-1]), up, down)
        slope = (up + down) / 2
        noise = rounding * np.fmax(*map(np.abs, recorded))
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
