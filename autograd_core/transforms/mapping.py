"""vmap: capture the function for one example, then run its graph on the whole batch."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tree import flatten, leaves_like, unflatten
from autograd_core.guards.observer import Observer, dry_run, observed_call
from autograd_core.guards.refusal import CompileWarning, NeedsPlainCall, Refusal
from autograd_core.numpy_api.labelled import labels_of_slices
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.layout import move_axis
from autograd_core.transforms.batching import batched_nodes, run_batched
from autograd_core.transforms.capture import CAPTURING, Graph, OnLeaves, classes_in, kind_of
from autograd_core.transforms.faults import capture_checked, holds
from autograd_core.transforms.recording import array_if_numbers, copy_out
from autograd_core.transforms.reuse import LatestGraph, is_plain_array
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Array, P

T = TypeVar("T")
# The results with the batch in front, and whether each depends on the slice.
Results = tuple[list[Array], list[bool]]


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
    it runs for each slice instead, after a `CompileWarning`. Slices are copies. Keep the mapped
    function for repeated calls: it reuses its graph while only its array arguments change.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    latest = LatestGraph()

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
        labels = labels_of_slices([leaves[k] for k in mapped], [axes[k] for k in mapped])
        sizes = {array.shape[0] for array in mapped.values()}
        if not sizes:
            raise ValueError("vmap needs at least one argument with an axis to map over.")
        if len(sizes) > 1:
            raise ValueError(f"vmap needs mapped axes of one length, but found {sorted(sizes)}.")
        shared = {k: arg for k, arg in enumerate(args) if by_argument[k] is None}
        function = OnLeaves(fun, structure, leaves, list(mapped), shared, labels)
        arrays = list(mapped.values())
        results, varies = _repeated(function, arrays, latest) or _mapped(function, arrays)
        places = leaves_like(function.result_structure, out_axes, "out_axes", spread=True)
        return unflatten(function.result_structure, map(_placed, results, varies, places))

    return wrapper


def _repeated(function: OnLeaves, arrays: list[Array], latest: LatestGraph) -> Results | None:
    """The results from the graph of an earlier call, if that stands for this one."""
    if CAPTURING.get() or any(function.labels):  # an enclosing capture must see the function run
        return None
    leaves, mapped = function.leaves, function.positions
    shared = {k: x for k, x in enumerate(leaves) if k not in mapped and is_plain_array(x)}
    kinds = [(x.shape[1:], x.dtype) for x in arrays] + [*map(kind_of, shared.values())]
    on_all = OnLeaves(function.function, function.structure, leaves, [*mapped, *shared])
    if not (kept := latest.graph_for(on_all, kinds)):
        return None
    function.result_structure = kept.result_structure
    return _run(kept.graph, kept.is_checked, arrays, [*shared.values()])


def _mapped(function: OnLeaves, arrays: list[Array]) -> Results:
    size = len(arrays[0])
    shared = [x for k, x in enumerate(function.leaves) if k not in function.positions]
    roots = [function.function, *classes_in(function.structure), *shared, *function.shared.values()]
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
        if size > 1:
            message = f"vmap runs its function for each slice. {refusal}"
            warnings.warn(message, CompileWarning, stacklevel=3)
    else:
        if found := _run(graph, is_checked, arrays, []):
            if len(done) > 1:  # the first changed something, and may differ from the graph
                first = zip(done[0], found[0], strict=True)
                return [np.concatenate([x[None], rest[1:]]) for x, rest in first], found[1]
            return found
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
    """The capture, as a dry run. Plain calls on the first slices show whether it is pure."""
    with suppress(NeedsPlainCall):
        return dry_run(capture, roots)
    seen = observed_call(next_slice if size else capture, roots)[1]
    if seen.change and not seen.refusal and size > 1:  # it may only have filled a cache
        seen = observed_call(next_slice, roots)[1]
    if seen.impurity:
        raise seen.impurity
    return dry_run(capture, roots, seen)


def _run(
    graph: Graph, is_checked: bool, arrays: list[Array], shared: list[Array]
) -> Results | None:
    """The graph's results; None if the plain function might raise or catch an error instead."""
    batched = [True] * len(arrays) + [False] * len(shared)
    try:
        results = run_batched(graph, arrays + shared, batched)
    except (ArithmeticError, LookupError, np.linalg.LinAlgError):
        if CAPTURING.get() or not len(arrays[0]):
            raise
        return None
    if is_checked and not holds(results.pop()):
        return None
    varying = batched_nodes(graph, batched)
    return results, [node in varying for node in graph.outputs]


def _placed(result: Array, varies: bool, axis: int | None) -> Array:
    if axis is not None:
        return copy_out(move_axis(result, 0, normalize_axis_index(axis, result.ndim)))
    if varies:
        raise ValueError("out_axes=None was given for a result that depends on a mapped argument.")
    return copy_out(result[0])
