"""Capturing a user's function as the body of a loop or a branch."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tensor import ArrayTensor
from autograd_core.guards.observer import observed_call
from autograd_core.guards.refusal import Refusal
from autograd_core.numpy_api.labelled import common_labels, pandas_labels
from autograd_core.numpy_api.operands import fresh, operand
from autograd_core.ops.elementwise import astype, cast
from autograd_core.ops.layout import shape_of
from autograd_core.transforms.capture import Claims, Graph, Kind, kind_of
from autograd_core.transforms.faults import capture_checked
from autograd_core.transforms.python_numbers import python_type
from autograd_core.transforms.recording import copy_out
from autograd_core.transforms.repeatability import same_computation
from autograd_core.typing import Array

T = TypeVar("T")
# From flat arguments to flat results.
Flat = Callable[..., list[Array]]


def own(value: Array) -> Array:
    """A copy, so that a body which writes to its argument changes nothing else."""
    return fresh(value) if python_type(value) else copy_out(value)


def copied(leaf: T) -> T:
    """Like `own`, for any leaf of an argument: what is no array stays as it is."""
    is_array = isinstance(leaf, np.ndarray | ArrayTensor) or pandas_labels(leaf)
    return leaf.copy() if is_array else leaf  # type: ignore[attr-defined]


def kind(value: Array) -> Kind:
    return kind_of(value if python_type(value) else operand(value))


def require_alike(before: Sequence[Array], after: Sequence[Array], transform: str) -> None:
    """Raise unless a carry has kept its shapes and labels."""
    for old, new in zip(before, after, strict=True):
        if (was := shape_of(old)) != shape_of(new):
            raise ValueError(f"{transform}'s carry changed shape: {was} to {shape_of(new)}.")
        if pandas_labels(old):
            common_labels((old, new))


def purely(body: Flat, leaves: Sequence[Array], roots: Sequence[object], title: str) -> list[Array]:
    """The body's results, provided that one run of it can stand for any number."""

    def run() -> tuple[list[Array], Refusal | None, Refusal | None]:
        results, seen = observed_call(lambda: body(*map(fresh, leaves)), roots)
        return list(map(fresh, results)), seen.refusal, seen.change

    results, refusal, change = run()
    if change and not refusal:  # it may only have filled a cache
        again, refusal, repeated = run()
        refusal = refusal or repeated or (None if same_computation(results, again) else change)
    if refusal:
        raise UnsupportedError(
            f"{title} has effects or differs from one call to the next, but under jit, vmap and "
            "checkpoint one graph stands for all its runs. Keep what changes in the carry or the "
            f"result, and pass random numbers in. {refusal.reason}"
        )
    return results


def _without_loss(before: Array, after: Array) -> Array:
    """A new carry in a dtype that can hold the old one too: 0.5 must not start as 0."""
    old, new = kind(before)[1], kind(after)[1]
    if isinstance(new, type) and not isinstance(old, type):
        return astype(after, dtype=np.result_type(old, new()))
    return after if np.can_cast(old, new, "same_kind") else cast(after, old)


def capture_step(
    step: Flat,
    carry: Sequence[Array],
    others: Sequence[Kind],
    roots: Sequence[object],
    title: str,
    claims: Claims | None = None,
) -> tuple[Graph, bool, list[Array]]:
    """`capture_checked` for a step whose arguments and results begin with the carry.

    Also gives the carry in the dtypes that the graph takes: one that starts as 0 or 0.0 takes on
    the dtype that the steps give it.
    """
    after: list[Kind] = []
    is_pure = False

    def typed_step(*leaves: Array) -> list[Array]:
        nonlocal is_pure
        results, is_pure = step(*leaves) if is_pure else purely(step, leaves, roots, title), True
        results[: len(carry)] = map(_without_loss, leaves[: len(carry)], results)
        after[:] = map(kind, results[: len(carry)])
        return results

    kinds = [kind(value) for value in carry]
    for _ in range(len(carry) + 2):
        body, is_checked = capture_checked(typed_step, [*kinds, *others], claims=claims)
        if repr(after) == repr(kinds):  # == would not tell Python's float from float64
            start = [cast(operand(x), dtype) for x, (_, dtype) in zip(carry, kinds, strict=True)]
            return body, is_checked, start
        kinds = list(after)
    raise TypeError(f"{title} changes the carry's dtype from step to step.")
