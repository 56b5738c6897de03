"""vmap: capture the function for one example, then run its graph on the whole batch."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tree import flatten, leaves_like, unflatten
from autograd_core.guards.observer import Observer, rehearse, witness
from autograd_core.guards.refusal import CompileWarning, Doubt, Refusal
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.layout import move_axis
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import CAPTURING, Graph, OnLeaves, classes_in
from autograd_core.transforms.faults import capture_checked, holds
from autograd_core.transforms.recording import array_if_numbers, copy_out
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Array, P

T = TypeVar("T")


def _batch_in_front(leaf: Any, axis: int) -> Any:
    array = operand(leaf)
    if not array.ndim:
        raise ValueError("vmap cannot map over a scalar; give in_axes=None for that argument.")
    return move_axis(array, normalize_axis_index(axis, array.ndim), 0)


@transformation
def vmap(fun: Callable[P, object], in_axes: Any = 0, out_axes: Any = 0) -> Callable[P, Any]:
    """The function that applies f to every slice along an axis: out[i] = f(x[i]).

    `in_axes` gives each argument's axis, or None for one that all slices share, and `out_axes`
    where that axis goes in each result. Keyword arguments are mapped along axis 0. f is captured
    once, on shapes, so it cannot branch on a value. If it has effects or draws random numbers,
    it runs for each slice instead, after a `CompileWarning`.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    def wrapper(*args: Any, **kwargs: object) -> Any:
        by_argument = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
        if len(by_argument) != len(args):
            raise ValueError(f"{in_axes=} should have one item for each of {len(args)} arguments.")
        args = tuple(
            array_if_numbers(arg) if isinstance(axis, int) else arg
            for arg, axis in zip(args, by_argument, strict=True)
        )
        leaves, structure = flatten((args, kwargs))
        axes = leaves_like(structure, (in_axes, 0), "in_axes", spread=True)
        mapped = {
            position: _batch_in_front(leaf, axis)
            for position, (leaf, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None
        }
        sizes = {array.shape[0] for array in mapped.values()}
        if not sizes:
            raise ValueError("vmap needs at least one argument with an axis to map over.")
        if len(sizes) > 1:
            raise ValueError(f"vmap needs mapped axes of one length, but found {sorted(sizes)}.")
        function = OnLeaves(fun, structure, leaves, list(mapped))
        roots = [fun, *classes_in(structure), *[x for k, x in enumerate(leaves) if k not in mapped]]
        results, varies = _mapped(function, list(mapped.values()), roots)
        places = leaves_like(function.result_structure, out_axes, "out_axes", spread=True)
        return unflatten(function.result_structure, map(_placed, results, varies, places))

    return wrapper


def _mapped(
    function: OnLeaves, arrays: list[Array], roots: list[object]
) -> tuple[list[Array], list[bool]]:
    """The results with the batch in front, and whether each depends on the slice."""
    size = len(arrays[0])
    kinds = [(array.shape[1:], array.dtype) for array in arrays]
    done: list[list[Array]] = []  # the results of the slices that have had a plain call

    def next_slice() -> None:
        done.append([copy_out(x) for x in function(*[copy_out(x[len(done)]) for x in arrays])])

    try:
        (graph, is_checked), seen = _captured(
            lambda: capture_checked(function, kinds), roots, next_slice, size
        )
        if seen.change:
            raise UnsupportedError(f"vmap's function ran once for all slices. {seen.change}")
    except Refusal as refusal:
        if CAPTURING.get() or not size:
            raise UnsupportedError(
                f"One graph cannot stand for all of vmap's slices. {refusal}"
            ) from None
        warnings.warn(
            f"vmap runs its function for each slice. {refusal}", CompileWarning, stacklevel=3
        )
    else:
        if (results := _run(graph, arrays, is_checked)) is not None:
            if len(done) > 1:  # the first changed something, and may differ from the graph
                first = zip(done[0], results, strict=True)
                results = [np.concatenate([x[None], rest[1:]]) for x, rest in first]
            return results, [node.trace is not None for node in graph.outputs]
    while len(done) < size:
        next_slice()
    return [_stacked(each) for each in zip(*done, strict=True)], [True] * len(done[0])


def _stacked(results: tuple[Array, ...]) -> Array:
    if len(shapes := {each.shape for each in results}) > 1:
        raise ValueError(f"vmap needs results of one shape, but found {sorted(shapes)}.")
    return np.stack(results)


def _captured(
    capture: Callable[[], T], roots: list[object], next_slice: Callable[[], None], size: int
) -> tuple[T, Observer]:
    """The rehearsed capture. Plain calls on the first slices settle any doubt."""
    with suppress(Doubt):
        return rehearse(capture, roots)
    seen = witness(next_slice if size else capture, roots)[1]
    if seen.change and not seen.refusal and size > 1:  # it may only have filled a cache
        seen = witness(next_slice, roots)[1]
    if seen.impurity:
        raise seen.impurity
    return rehearse(capture, roots, seen)


def _run(graph: Graph, arrays: list[Array], is_checked: bool) -> list[Array] | None:
    """The graph's results; None if the plain function might raise or catch an error instead."""
    try:
        results = run_batched(graph, arrays, [True] * len(arrays))
    except (ArithmeticError, LookupError, np.linalg.LinAlgError):
        if CAPTURING.get() or not len(arrays[0]):
            raise
        return None
    return results if not is_checked or holds(results.pop()) else None


def _placed(result: Array, varies: bool, axis: int | None) -> Array:
    if axis is not None:
        return copy_out(move_axis(result, 0, normalize_axis_index(axis, result.ndim)))
    if varies:
        raise ValueError("out_axes=None was given for a result that depends on a mapped argument.")
    return copy_out(result[0])
