"""scan: a loop that stays one node of a captured graph, however many steps it takes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from autograd_core.graph.tree import Structure, flatten, leaves_like, unflatten
from autograd_core.numpy_api.labelled import (
    Axes,
    labelled,
    labels_of_slices,
    pandas_labels,
    unlabelled,
)
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import cast
from autograd_core.transforms.bodies import capture_step, own, require_alike
from autograd_core.transforms.capture import CAPTURING, classes_in
from autograd_core.transforms.faults import keep_errors, require
from autograd_core.transforms.loop import run_loop
from autograd_core.transforms.python_numbers import PYTHON_TYPES
from autograd_core.transforms.recording import array_if_numbers, copy_out
from autograd_core.typing import Array, Function, Tree

Carry = TypeVar("Carry")


def scan(
    step: Callable[[Any, Any], tuple[Carry, Any]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Carry, Any]:
    """The final carry and the stacked ys of `for x in xs: carry, y = step(carry, x)`.

    It is that Python loop, except under `jit` and `vmap`: there one graph stands for every
    step, and compiles to one native loop. The carry must keep its form and shapes. Without `xs`,
    give the `length`. With `reverse` the steps run from the last x to the first.

    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    leaves, xs_structure = flatten(array_if_numbers(xs))
    sequences = [operand(leaf) for leaf in leaves]
    lengths = {x.shape[0] if x.ndim else None for x in sequences} | ({length} - {None})
    if len(lengths) != 1 or (count := lengths.pop()) is None or count < 0:
        shapes = [x.shape for x in sequences]
        raise ValueError(f"scan needs one number of steps, but {length=} and xs have {shapes=}.")
    carry, carry_structure = flatten(init)
    labels = list(map(pandas_labels, carry)), labels_of_slices(leaves, [0] * len(leaves))
    flat = _FlatStep(step, carry_structure, xs_structure, *labels)
    loop = _captured_loop if CAPTURING.get() or not count else _python_loop
    results = [copy_out(value) for value in loop(flat, carry, sequences, count, reverse)]
    ys = unflatten(flat.ys_structure, results[len(carry) :])
    return unflatten(carry_structure, map(labelled, results, flat.labels)), ys


class _FlatStep:
    """`step`, from the leaves of (carry, x) to those of (carry, y)."""

    def __init__(
        self,
        step: Function,
        carry: Structure | None,
        xs: Structure | None,
        labels: list[Axes],
        x_labels: list[Axes],
    ) -> None:
        self.step, self.carry_structure, self.xs_structure = step, carry, xs
        self.labels, self.x_labels = labels, x_labels  # of each leaf of the carry, and of x
        self.classes = [*classes_in(carry), *classes_in(xs)]
        self.ys_structure: Structure | None = None
        self.has_run = False

    def __call__(self, *leaves: Array) -> list[Array]:
        before = list(map(labelled, leaves, self.labels))
        x = map(labelled, leaves[len(before) :], self.x_labels)
        result = self.step(unflatten(self.carry_structure, before), unflatten(self.xs_structure, x))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("scan's step must return (carry, y); y may be None.")
        after = leaves_like(self.carry_structure, result[0], "The new carry")
        require_alike(before, after, "scan")
        if not self.has_run:
            self.ys_structure, self.has_run = flatten(result[1])[1], True
        y = leaves_like(self.ys_structure, result[1], "Each step's y")
        return [*map(unlabelled, after), *y]


def _python_loop(
    step: _FlatStep, carry: list[Array], xs: Sequence[Array], length: int, reverse: bool
) -> list[Array]:
    order = slice(None, None, -1 if reverse else 1)
    results = [own(value) for value in carry]
    ys = []
    for index in range(length)[order]:
        results = step(*results[: len(carry)], *[own(x[index]) for x in xs])
        results = [own(value) for value in results]
        ys.append(results[len(carry) :])
    return [*results[: len(carry)], *map(_stacked, zip(*ys[order], strict=True))]


def _stacked(ys: Sequence[Array]) -> Array:
    """One y of every step. A carry that began as Python's 0.0 does not widen float32."""
    numbers = [kind() for kind in set(map(type, ys)) if kind in PYTHON_TYPES]
    dtype = np.result_type(*numbers, *{y.dtype for y in ys if type(y) not in PYTHON_TYPES})
    return np.stack([cast(y, dtype) for y in ys])


def _captured_loop(
    step: _FlatStep, carry: list[Array], xs: Sequence[Array], length: int, reverse: bool
) -> list[Array]:
    slices, roots = [(x.shape[1:], x.dtype) for x in xs], [step.step, *step.classes]
    body, is_checked, start = capture_step(step, carry, slices, roots, "scan's step")
    results = list(run_loop(body, start, xs, length, reverse))
    keep_errors(body, results)
    if is_checked:
        require(results.pop(), "scan")
    return results
