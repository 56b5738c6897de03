"""Branches that are not in the graph, since Python took them by `if` or by a boolean index.

A pure function is called again on each side of the tie, which shows them. For any other, and on
the tape, the slopes that may be wrong are NaN.
"""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import add

import numpy as np

from autograd_core.graph.node import Comparison, Node, walk
from autograd_core.graph.primitive import CONSTANT, Primitive
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import TAPE, Trace, bare, constant
from autograd_core.guards.observer import dry_run
from autograd_core.guards.refusal import Refusal
from autograd_core.ops.elementwise import Elementwise, as_cotangent, general
from autograd_core.ops.kinks import hypot, root, square_under_root
from autograd_core.transforms.nearby import moved, side_step
from autograd_core.transforms.pieces import Whole, whole
from autograd_core.transforms.statements import is_combined, may_decide_a_test
from autograd_core.transforms.suspects import Truth, is_possible, on_neither_side
from autograd_core.transforms.ties import operands_of, outcome, tied
from autograd_core.typing import Array

Flat = Callable[..., Sequence[Array]]

# Beside a tie, a function that runs so many times as long as it did is taken never to end.
_MOST_WORK = 20
_UNKNOWN = (
    "This comparison is at a tie, and the branch that it chose may not have the function's slope, "
    "so the derivative is NaN. Use a series or a function such as scipy.special.exprel near the "
    "tie, move off it, or compare ag.stop_gradient(x) if the branch does have the slope."
)

# NaN where the flag is set, and 0 elsewhere, as are all its derivatives.
_nan_where: Elementwise = general(
    lambda flag, x: np.where(flag, np.nan, np.zeros_like(x))[()],
    None,
    lambda g, out, flag, x: g * out,
    used=(None, lambda out, flag, x: flag),
    name="undefined",
)


class _Bounded(Trace):
    """Stops a loop such as `while x != 0: x -= 1`, which ends only at the tie."""

    def __init__(self, most_nodes: int) -> None:
        super().__init__()
        self._last = constant(0).serial + most_nodes

    def note_tie(self, comparison: Primitive, operands: tuple[Node, ...], outcome: Array) -> None:
        if constant(0).serial > self._last:
            raise ArithmeticError("The function does not end beside the tie.")


def called_again(
    function: Flat, inputs: Sequence[Node], outputs: Sequence[Node], ends: Collection[Node]
) -> list[Whole | None]:
    """The function on each side, or None where it raises. Nothing if neither can be had."""
    xs = [bare(node.value) for node in inputs]
    most_nodes = _MOST_WORK * (constant(0).serial - inputs[0].serial)

    def recorded(point: Sequence[Array]) -> Whole | None:
        with _Bounded(most_nodes) as trace, np.errstate(all="ignore"), suppress(Exception):
            leaves = [trace.input(x) for x in point]
            nodes = [x.node for x in leaves]
            pairs = zip(map(trace.output, function(*leaves)), outputs, strict=True)
            wanted = [(new, old.shape) for new, old in pairs if old in ends]
            if all(new.shape == shape for new, shape in wanted):
                return whole(nodes, [new for new, _ in wanted])
        return None

    step = side_step(inputs)
    try:
        sides = [dry_run(partial(recorded, moved(xs, h)), [function])[0] for h in (step, -step)]
    except Refusal:
        return []
    return sides if any(sides) else []


def warn_of_branch(comparison: Comparison) -> None:
    warnings.warn_explicit(_UNKNOWN, RuntimeWarning, *comparison.place[:2])


def _may_have_branched(comparison: Comparison, nodes: Sequence[Node], is_linked: bool) -> bool:
    """Whether the comparison may have chosen among `nodes` in a way that they do not show."""
    later = [x for x in nodes if x.serial > comparison.serial]
    if not later and any(x.trace is TAPE for x in comparison.inputs):
        return False
    is_tested = may_decide_a_test(comparison)
    if not comparison.shape:
        return not is_linked and (is_tested or any(x.dtype == bool for x in later))
    held, at = outcome(comparison), tied(comparison)
    indices = [x.value for x in later if x.dtype == np.intp and type(x.value) is np.ndarray]
    taken = np.flatnonzero(held), np.flatnonzero(~held)
    is_index = any(np.array_equal(x.ravel(), each) for x in indices for each in taken)
    # NumPy may have combined the outcome with others, out of sight. One outcome decides & and |.
    plain = [x.value for x in later if x.shape == held.shape and x.primitive is CONSTANT]
    masks = [x == 1 for x in plain if type(x) is np.ndarray and np.all((x == 0) | (x == 1))]
    parts = [at, ~at] if not at.all() or is_combined(comparison) else [at]
    has_mask = any(x[part].all() or not x[part].any() for x in masks for part in parts)
    return is_index or (not is_linked and (is_tested or has_mask))


def _undefined(at: Truth, node: Node) -> Array:
    """Zero, with NaN slopes in what moves the node `at` some elements."""
    if node.primitive in (root, hypot):  # the convention for a length of 0 would discard the NaN
        squares = [x for x in walk([node], constants=False) if x.primitive is square_under_root]
        parts = node.inputs if node.primitive is hypot else squares[-1].inputs
        return reduce(
            add, [_undefined(np.any(at) & (bare(x.value) == 0), x) for x in parts if x.trace]
        )
    return np.sum(_nan_where(at, handle(node)))


@np.errstate(all="ignore")
def undefined_after(
    ys: list[Array], groups: Sequence[Sequence[Comparison]], linked: Collection[Node]
) -> list[Array]:
    """The results, with NaN slopes in all that moves a tie at which a branch may be hidden."""
    nodes = walk([y.node for y in ys if isinstance(y, Tensor)])
    for group in groups:
        alike: dict[frozenset[object], list[Comparison]] = {}
        for each in group:
            alike.setdefault(frozenset(operands_of(each)), []).append(each)
        for same in alike.values():
            hides = any(_may_have_branched(x, nodes, x in linked) for x in same)
            if hides and is_possible(at := on_neither_side(same)):
                warn_of_branch(same[0])
                undefined = reduce(add, [_undefined(at, x) for x in same[0].inputs if x.trace])
                ys = [y + as_cotangent(undefined, y.dtype) for y in ys]
    return ys
