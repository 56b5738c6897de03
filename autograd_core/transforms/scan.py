"""scan: a loop that stays one node of a captured graph, however many steps it takes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tree import Structure, flatten, leaves_like, unflatten
from autograd_core.guards.observer import observed_call
from autograd_core.guards.refusal import Refusal
from autograd_core.numpy_api.labelled import (
    Axes,
    common_labels,
    labelled,
    pandas_labels,
    require_same_rows,
    unlabelled,
)
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.ops.elementwise import astype, cast
from autograd_core.ops.layout import shape_of
from autograd_core.transforms.capture import CAPTURING, Kind, classes_in, kind_of
from autograd_core.transforms.faults import capture_checked, require
from autograd_core.transforms.loop import run_loop
from autograd_core.transforms.python_numbers import PYTHON_TYPES, python_type
from autograd_core.transforms.recording import array_if_numbers, copy_out
from autograd_core.transforms.repeatability import same_computation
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
    require_same_rows(leaves, [0] * len(leaves))
    carry, carry_structure = flatten(init)
    flat = _FlatStep(step, carry_structure, xs_structure, list(map(pandas_labels, carry)))
    loop = _captured_loop if CAPTURING.get() or not count else _python_loop
    results = [copy_out(value) for value in loop(flat, carry, sequences, count, reverse)]
    ys = unflatten(flat.ys_structure, results[len(carry) :])
    return unflatten(carry_structure, map(labelled, results, flat.labels)), ys


class _FlatStep:
    """`step`, from the leaves of (carry, x) to those of (carry, y)."""

    def __init__(
        self, step: Function, carry: Structure | None, xs: Structure | None, labels: list[Axes]
    ) -> None:
        self.step, self.carry_structure, self.xs_structure = step, carry, xs
        self.labels = labels  # of each leaf of the carry
        self.classes = [*classes_in(carry), *classes_in(xs)]
        self.ys_structure: Structure | None = None
        self.has_run = False

    def __call__(self, *leaves: Array) -> list[Array]:
        before, x = list(map(labelled, leaves, self.labels)), leaves[len(self.labels) :]
        result = self.step(unflatten(self.carry_structure, before), unflatten(self.xs_structure, x))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("scan's step must return (carry, y); y may be None.")
        after = leaves_like(self.carry_structure, result[0], "The new carry")
        for old, new in zip(before, after, strict=True):
            if shape_of(old) != shape_of(new):
                raise ValueError(f"scan's carry changed shape: {shape_of(old)} to {shape_of(new)}.")
            if pandas_labels(old):
                common_labels((old, new))
        if not self.has_run:
            self.ys_structure, self.has_run = flatten(result[1])[1], True
        y = leaves_like(self.ys_structure, result[1], "Each step's y")
        return [*map(unlabelled, after), *y]


def _own(value: Array) -> Array:
    """A copy, so that a step which writes to its carry or x changes nothing else."""
    return value if type(value) in PYTHON_TYPES else copy_out(value)


def _python_loop(
    step: _FlatStep, carry: list[Array], xs: Sequence[Array], length: int, reverse: bool
) -> list[Array]:
    order = slice(None, None, -1 if reverse else 1)
    results = [_own(value) for value in carry]
    ys = []
    for index in range(length)[order]:
        results = step(*results[: len(carry)], *[_own(x[index]) for x in xs])
        results = [_own(value) for value in results]
        ys.append(results[len(carry) :])
    return [*results[: len(carry)], *map(_stacked, zip(*ys[order], strict=True))]


def _stacked(ys: Sequence[Array]) -> Array:
    """One y of every step. A carry that began as Python's 0.0 does not widen float32."""
    numbers = [kind() for kind in set(map(type, ys)) if kind in PYTHON_TYPES]
    dtype = np.result_type(*numbers, *{y.dtype for y in ys if type(y) not in PYTHON_TYPES})
    return np.stack([cast(y, dtype) for y in ys])


def _without_loss(before: Array, after: Array) -> Array:
    """A new carry in a dtype that can hold the old one too: 0.5 must not start as 0."""
    old, new = _kind(before)[1], _kind(after)[1]
    if isinstance(new, type) and not isinstance(old, type):
        return astype(after, dtype=np.result_type(old, new()))
    return after if np.can_cast(old, new, "same_kind") else cast(after, old)


def _kind(value: Array) -> Kind:
    return kind_of(value if python_type(value) else operand(value))


def _purely(step: _FlatStep, leaves: Sequence[Array]) -> list[Array]:
    """The step's results, provided that one run of it can stand for all."""

    def run() -> tuple[list[Array], Refusal | None, Refusal | None]:
        results, seen = observed_call(lambda: step(*map(fresh, leaves)), [step.step, *step.classes])
        return list(map(fresh, results)), seen.refusal, seen.change

    results, refusal, change = run()
    if change and not refusal:  # it may only have filled a cache
        again, refusal, repeated = run()
        refusal = refusal or repeated or (None if same_computation(results, again) else change)
    if refusal:
        raise UnsupportedError(
            "scan's step has effects or differs from one call to the next, but under jit, vmap and "
            "checkpoint one graph stands for all steps. Keep what changes in the carry, and pass "
            f"random numbers as xs. {refusal.reason}"
        )
    return results


def _captured_loop(
    step: _FlatStep, carry: list[Array], xs: Sequence[Array], length: int, reverse: bool
) -> list[Array]:
    after: list[Kind] = []

    def typed_step(*leaves: Array) -> list[Array]:
        results = step(*leaves) if step.has_run else _purely(step, leaves)
        results[: len(carry)] = map(_without_loss, leaves[: len(carry)], results)
        after[:] = map(_kind, results[: len(carry)])
        return results

    kinds = [_kind(value) for value in carry]
    x_kinds = [(x.shape[1:], x.dtype) for x in xs]
    # A carry that starts as 0 or 0.0 takes on the dtype that the steps give it.
    for _ in range(len(carry) + 2):
        body, is_checked = capture_checked(typed_step, kinds + x_kinds)
        if repr(after) == repr(kinds):  # == would not tell Python's float from float64
            break
        kinds = list(after)
    else:
        raise TypeError("scan's carry changes its dtype from step to step.")
    start = [cast(operand(value), dtype) for value, (_, dtype) in zip(carry, kinds, strict=True)]
    results = list(run_loop(body, start, xs, length, reverse))
    if is_checked:
        require(results.pop(), "scan")
    return results
