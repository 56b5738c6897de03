"""Where a function that is no graph changes branch, at a place which Tensors move.

If the place moves by δ and the branches differ there by J, the integral gains J δ. At a kink J
starts from zero and falls back to it at the new place, so the gain is J δ / 2, of second order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, Live
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import comparing, constant
from autograd_core.numpy_api.operands import known, operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.elementwise import stop_gradient
from autograd_core.scipy._piecewise import warn_of_jump
from autograd_core.transforms.implicit import Problem, Shares, with_undefined_slopes
from autograd_core.transforms.ties import EXTREMES
from autograd_core.typing import Array, Function

# As shares of the whole interval: how closely a place is found, and the step for a slope there.
_CLOSE, _STEP = 2.0**-45, 2.0**-26
# Branches meet if they differ by less than this share of the function's size.
_MEETING = 1e-6
# Past so many samples between two others, the changes are too many to follow.
_MOST_SAMPLES = 2000


def _difference(x: Array, y: Array | float = 0) -> Array:
    return x - y


# For each operation with branches: what moves smoothly across them, and which branch it then takes.
_BRANCHES: dict[str, tuple[Function, Function]] = {
    **dict.fromkeys(
        ["sign", "absolute", "maximum", "minimum", "fmax", "fmin"], (_difference, np.signbit)
    ),
    "remainder": (np.divide, np.floor),
    "floor_divide": (np.divide, np.floor),
    **{f.__name__: (_difference, f) for f in (np.floor, np.ceil, np.rint, np.trunc)},
    **dict.fromkeys(["heaviside", "arctan2"], (lambda x, _: x, np.signbit)),
    "fmod": (np.divide, np.trunc),
    "copysign": (np.multiply, np.signbit),
}


class Sample(NamedTuple):
    """A function at s, with the `outcomes` of its choices, and the `gaps` that decide them."""

    s: float
    value: Array
    gaps: list[Array]
    outcomes: np.ndarray

    def gap(self, k: int) -> Array:
        return np.concatenate([*self.gaps, np.full(k + 1, np.nan)])[k]


def _choice(node: Node) -> tuple[Array, np.ndarray]:
    operands = [handle(x) if x.trace else x.value for x in node.inputs]
    if node.trace and node.primitive in EXTREMES:  # the gap is its lead over the next in order
        axes, sign = node.params["axes"], 1 if node.primitive.name == "max" else -1
        x = moveaxis(sign * operands[0], axes, range(-len(axes), 0)).reshape(node.size, -1)
        return np.ptp(np.sort(x)[:, -2:], axis=1), np.argmax(known(x), axis=1)
    if node.trace:
        gap_of, branch = _BRANCHES[node.primitive.name]
        gap = gap_of(*operands)
        return gap, branch(known(gap))
    if node.primitive.is_inequality or node.primitive.name in ("signbit", "constant"):  # or int()
        return _difference(*operands), known(node.value)
    return np.full(node.value.shape, np.nan) * sum(map(np.sum, operands)), known(node.value)


def _has_sides(choice: Node) -> bool:
    """A test such as == has none. It changes only at a point, or with a step behind it."""
    has_order = choice.primitive.is_inequality or choice.primitive.name == "signbit"
    return has_order or known(choice.value).dtype != bool


def _choices_since(first: int, value: Array, made: list[Node]) -> list[Node]:
    """Those `made`, and the operations with branches behind them and the value, in order."""
    stack, found = list(made), set()
    stack += [value.node] if isinstance(value, Tensor) else []
    while stack:
        if (node := stack.pop()).serial > first and node not in found:
            found.add(node)
            stack += node.inputs
            if node.primitive is CONSTANT and isinstance(node.value, Tensor):
                stack.append(node.value.node)
    steps = [
        x for x in found if x.trace and (x.primitive.name in _BRANCHES or x.primitive in EXTREMES)
    ]
    real = [
        x
        for x in [*filter(_has_sides, made), *steps]
        if all(each.dtype.kind != "c" for each in x.inputs)
    ]
    return sorted(real, key=lambda node: node.serial)


def sample(f: Callable[[float], Array], s: float) -> Sample:
    first = constant(s).serial
    with comparing() as made:
        value = operand(f(s))
    # Each enclosing trace notes a choice just before the one within it, which follows more.
    is_repeat = [
        x.primitive is not CONSTANT and any(isinstance(y.value, Tensor) for y in x.inputs)
        for x in made
    ]
    made = [each for k, each in enumerate(made) if not any(is_repeat[k + 1 : k + 2])]
    choices = [_choice(node) for node in _choices_since(first, value, made)]
    outcomes = np.concatenate([[], *[np.ravel(outcome) for _, outcome in choices]])
    return Sample(s, value, [np.ravel(gap) for gap, _ in choices], np.nan_to_num(outcomes))


def _changes(
    f: Callable[[float], Array], a: Sample, b: Sample, close: float, budget: Iterator[int]
) -> Iterator[tuple[Sample, Sample]]:
    if np.array_equal(a.outcomes, b.outcomes):
        return
    if b.s - a.s > close and next(budget, 0):
        middle = sample(f, (a.s + b.s) / 2)
        yield from _changes(f, a, middle, close, budget)
        yield from _changes(f, middle, b, close, budget)
    else:
        yield a, b


def _shift(
    f: Callable[[float], Array], before: Sample, after: Sample, length: float
) -> Array | None:
    """How far Tensors move a change: NaN if that is unknown, and None if plain values make it."""
    count = min(len(before.outcomes), len(after.outcomes))
    step = _STEP * length
    near, step = (before, -step) if before.s > step else (after, step)
    for k in np.flatnonzero(before.outcomes[:count] != after.outcomes[:count])[:1].tolist():
        gap = near.gap(k)
        if np.isnan(known(gap)) or after.s - before.s > _CLOSE * length:
            return with_undefined_slopes(np.zeros(()), [gap])
        rise = known(sample(f, near.s + step).gap(k)) - known(gap)
        if abs(known(after.gap(k)) - known(before.gap(k))) < abs(rise):
            return (stop_gradient(gap) - gap) * (step / rise)
    return None


@dataclass(frozen=True, repr=False)
class _Remainder(Problem):
    """Zero, like its derivatives in one number up to `order`. The further ones are NaN."""

    order: int

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return (), operands[0].dtype

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        return np.zeros_like(operands[0])

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        if self.order == 1:
            return {0: (g * with_undefined_slopes(np.zeros((), x.dtype), operands), live)}
        return {0: (g * _Remainder(self.order - 1)(*operands), live)}


def branch_terms(
    f: Callable[[float], Array],
    samples: Sequence[Sample],
    size: np.ndarray,
    follows_jumps: bool,
    length: float = 1,
) -> Array:
    """Zero, with the derivatives that the changes of branch add to the integral of f over [0, 1].

    They are right to second order at a kink, and to first at a jump if it `follows_jumps`.
    Beyond that they are NaN. [0, 1] may be part of an interval of a greater `length`.
    """
    total = operand(0.0)
    for pair in pairwise(samples):
        for before, after in _changes(f, *pair, _CLOSE * length, iter(range(_MOST_SAMPLES, 0, -1))):
            if (shift := _shift(f, before, after, length)) is None:
                continue
            jump = before.value - after.value
            is_kink = bool(np.all(np.abs(known(jump)) <= _MEETING * size))
            if is_kink or follows_jumps:
                total = total + (jump + known(jump)) / 2 * shift + _Remainder(1 + is_kink)(shift)
            else:
                warn_of_jump()
                total = total + with_undefined_slopes(np.zeros(()), [shift])
    return total
