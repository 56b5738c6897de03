"""Keeping vmap's graph for its next call, which then need not run the function at all."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from autograd_core.graph.snapshot import NUMBER_KINDS
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.tree import Structure, flatten
from autograd_core.guards.observer import dry_run
from autograd_core.guards.readings import same_value
from autograd_core.guards.refusal import Refusal
from autograd_core.numpy_api.labelled import labels_of
from autograd_core.transforms.capture import Graph, Kind, OnLeaves, classes_in
from autograd_core.transforms.faults import ERROR_STATE, capture_checked
from autograd_core.typing import Function


class Kept(NamedTuple):
    graph: Graph
    is_checked: bool
    result_structure: Structure | None
    is_current: Callable[[], bool]  # whether all else that the function reads is as it was


def is_plain_array(leaf: object) -> bool:
    """Whether a graph can take it as an input, so that it may change from call to call."""
    if type(leaf) is np.ndarray or (isinstance(leaf, Tensor) and not labels_of(leaf)):
        return leaf.dtype.kind in NUMBER_KINDS and leaf.ndim > 0
    return False


class LatestGraph:
    """Holds a graph once two calls in a row are alike, and gives up when one goes stale."""

    def __init__(self) -> None:
        # The latest call, whether it has been captured, and its graph. Threads replace it whole.
        self._latest: tuple[object, tuple[object, ...], bool, Kept | None] = None, (), False, None

    def graph_for(self, function: OnLeaves, kinds: Sequence[Kind]) -> Kept | None:
        inputs = set(function.positions)
        statics = tuple([leaf for k, leaf in enumerate(function.leaves) if k not in inputs])
        form = function.structure, function.positions, kinds, ERROR_STATE.get(None)
        old_form, old_statics, was_tried, kept = self._latest
        if form != old_form or not same_value(statics, old_statics):
            was_tried, kept = False, None
        elif not was_tried:
            was_tried, kept = True, _kept(function, kinds, statics)
        elif kept and not kept.is_current():
            kept = None
        self._latest = form, statics, was_tried, kept
        return kept


def without_writes(function: Function, /, *args: object, **kwargs: object) -> object:
    """Call it, but refuse if it changes its arguments: they are copies, so that would be lost."""

    def contents() -> tuple[list[object], Structure | None]:
        leaves, structure = flatten((args, kwargs))
        # `t += 1` moves a scalar's Tensor too, but would not change the caller's number.
        return [x.node if isinstance(x, Tensor) and x.ndim else x for x in leaves], structure

    before, result, after = contents(), function(*args, **kwargs), contents()
    if before[1] != after[1] or not all(map(operator.is_, before[0], after[0])):
        raise Refusal("It changes an argument.")
    return result


def _kept(function: OnLeaves, kinds: Sequence[Kind], statics: Sequence[object]) -> Kept | None:
    roots = [function.function, *classes_in(function.structure), *statics]
    function.function = partial(without_writes, function.function)
    try:
        (graph, is_checked), seen = dry_run(
            lambda: capture_checked(function, kinds), roots, tensors=False
        )
    except (Refusal, Exception):  # it may need the values of the arrays that are not mapped
        return None
    holds_tensor = any(isinstance(node.value, Tensor) for node in graph.nodes)
    if seen.change or seen.compares_arguments or holds_tensor:
        return None
    is_current = seen.watch.readings.scope.function("", [*seen.watch.guard("False"), "return True"])
    return Kept(graph, is_checked, function.result_structure, is_current)
