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
from autograd_core.graph.primitive import Live
from autograd_core.graph.tensor import Tensor, handle
from autograd_core.graph.trace import comparing
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import stop_gradient
from autograd_core.scipy._jumps import warn_of_jump
from autograd_core.transforms.implicit import Problem, Shares, with_undefined_slopes
from autograd_core.typing import Array

# As shares of the whole interval: how closely a place is found, and the step for a slope there.
_CLOSE, _STEP = 2.0**-45, 2.0**-26
# Branches meet if they differ by less than this share of the function's size.
_MEETING = 1e-6


class Sample(NamedTuple):
    """A function at s. `sides` are those of its comparisons of Tensors, which gave `outcomes`."""

    s: float
    value: Array
    sides: list[list[Array]]
    outcomes: np.ndarray

    def gap(self, k: int) -> Array:
        """The difference between the sides of the k-th outcome."""
        gaps = [np.ravel(left - right) for left, right in self.sides]
        return np.concatenate([*gaps, np.full(k + 1, np.nan)])[k]


def sample(f: Callable[[float], Array], s: float) -> Sample:
    with comparing() as made:
        value = operand(f(s))
    # Each enclosing trace notes a comparison just before the one within it, which follows more.
    is_repeated = [any(isinstance(x.value, Tensor) for x in pair) for pair, _ in made]
    made = [each for k, each in enumerate(made) if not any(is_repeated[k + 1 : k + 2])]
    sides = [[handle(x) if x.trace else x.value for x in pair] for pair, _ in made]
    return Sample(s, value, sides, np.concatenate([[], *[np.ravel(x) for _, x in made]]))


def _changed(a: Sample, b: Sample) -> np.ndarray:
    """The outcomes that differ. Only an `if` on plain values can add one and change no other."""
    count = min(len(a.outcomes), len(b.outcomes))
    return np.flatnonzero(a.outcomes[:count] != b.outcomes[:count])


def _changes(f: Callable[[float], Array], a: Sample, b: Sample) -> Iterator[tuple[Sample, Sample]]:
    if np.array_equal(a.outcomes, b.outcomes):
        return
    if b.s - a.s > _CLOSE:
        middle = sample(f, (a.s + b.s) / 2)
        yield from _changes(f, a, middle)
        yield from _changes(f, middle, b)
    elif len(_changed(a, b)):
        yield a, b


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
    f: Callable[[float], Array], samples: Sequence[Sample], size: np.ndarray, follows_jumps: bool
) -> Array:
    """Zero, with the derivatives that the changes of branch add to the integral of f over [0, 1].

    They are right to second order at a kink, and to first at a jump if it `follows_jumps`.
    Beyond that they are NaN.
    """
    total = operand(0.0)
    for pair in pairwise(samples):
        for before, after in _changes(f, *pair):
            k, jump = _changed(before, after)[0], before.value - after.value
            gap, height = before.gap(k), known(jump)
            with np.errstate(all="ignore"):
                rise = known(gap) - known(sample(f, max(before.s - _STEP, 0.0)).gap(k))
            crosses = abs(known(after.gap(k)) - known(gap)) < abs(rise)
            is_kink = np.all(np.abs(height) <= _MEETING * size)
            if crosses and (is_kink or follows_jumps):
                shift = (stop_gradient(gap) - gap) * (_STEP / rise)
                total = total + (jump + height) / 2 * shift + _Remainder(1 + int(is_kink))(shift)
            elif not is_kink:
                warn_of_jump()
                total = total + with_undefined_slopes(np.zeros(()), [gap, after.gap(k)])
    return total
