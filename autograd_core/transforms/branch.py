"""The primitive behind `cond`. Its derivative is a branch again.

The operands are (predicate, *args), and both graphs take the args.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from autograd_core.graph.node import Node, Params
from autograd_core.graph.primitive import Live, Send
from autograd_core.graph.tensor import Tensor
from autograd_core.ops.layout import expand
from autograd_core.transforms.batching import any_lane, by_lane, run_batched
from autograd_core.transforms.capture import (
    COMPILING,
    Behind,
    Graph,
    GraphPrimitive,
    Run,
    RunTogether,
    capture,
    closed_together,
    kinds_of,
    may_fail,
    split,
    subgraphs,
)
from autograd_core.transforms.recording import in_full, pull_through, zeros_for
from autograd_core.typing import Array


def run_branch(predicate: Array, graphs: Sequence[Graph], args: Sequence[Array]) -> Sequence[Array]:
    """The results of one of two newly captured graphs: the first if the predicate holds."""
    (if_true, if_false), free = closed_together(graphs)
    return branch(predicate, *args, *free, if_true=if_true, if_false=if_false)


def _mapped(
    function: Callable[..., Sequence[Array]],
    predicate: Array,
    graphs: Sequence[Graph],
    args: Sequence[Array],
) -> Sequence[Array]:
    """A branch between `function(graph, *args)` for the two graphs."""
    captured = [capture(partial(function, graph), kinds_of(args)) for graph in graphs]
    return run_branch(predicate, captured, args)


def _on_lanes(
    graph: Graph, active: Array, args: Sequence[Array], batched: Sequence[bool]
) -> Sequence[Array]:
    """The graph's outputs for a batch, of which only the `active` lanes will be kept."""

    def run(active: Array, *args: Array) -> list[Array]:
        return run_batched(graph, args, batched, active)

    # Compiled code prints no warnings, and can fuse the two sides with what is around them.
    if COMPILING.get() and not any(may_fail(x.primitive, x.params) for x in graph.nodes):
        with np.errstate(all="ignore"):
            return run(active, *args)

    def skip(*_: Array) -> list[Array]:
        return [expand(zeros_for(node), (*active.shape, *node.shape)) for node in graph.outputs]

    graphs = [capture(each, kinds_of([active, *args])) for each in (run, skip)]
    return run_branch(any_lane(active), graphs, [active, *args])


def _batch(
    operands: Sequence[Array], batched: Sequence[bool], if_true: Graph, if_false: Graph
) -> Sequence[Array]:
    (predicate, *args), flags = operands, batched[1:]
    if not batched[0]:
        graphs = if_true, if_false
        return _mapped(lambda graph, *xs: run_batched(graph, xs, flags), predicate, graphs, args)
    sides = _on_lanes(if_true, predicate, args, flags), _on_lanes(if_false, ~predicate, args, flags)
    return [by_lane(predicate, *pair) for pair in zip(*sides, strict=True)]


def _pullback(node: Node, gs: dict[int, Array], lives: dict[int, Live], send: Send) -> None:
    """Run the branch that was taken again, and pull back through it."""
    predicate, *operands = node.inputs
    wanted = [k for k, operand in enumerate(operands) if operand.trace is not None]
    masked = {k: live for k in gs if (live := lives[k]) is not None}

    def pulled(graph: Graph, *leaves: Array) -> list[Array]:
        args, cotangents, masks = split(leaves, len(operands), len(gs))
        mask_of = dict(zip(masked, masks, strict=True))
        seeds = {k: (g, mask_of.get(k)) for k, g in zip(gs, cotangents, strict=True)}
        results = pull_through(graph, args, wanted, [*map(seeds.get, range(len(graph.outputs)))])
        pairs = zip(results, wanted, strict=True)
        return [part for each, k in pairs for part in in_full(each, operands[k])]

    args = [*[x.value for x in operands], *gs.values(), *masked.values()]
    results = _mapped(pulled, predicate.value, subgraphs(node), args)
    for k, g, live in zip(wanted, results[::2], results[1::2], strict=True):
        send(operands[k], g, live)


class _Branch(GraphPrimitive):
    def apply(self, args: Sequence[Array], params: Params) -> Sequence[Array]:
        if isinstance(args[0], Tensor):
            return super().apply(args, params)
        return self.evaluate_by(Graph.run, *args, **params)

    @np.errstate(all="ignore")  # lanes that took the other branch may hold anything
    def evaluate_by(self, run: Run, *operands: Array, **params: Graph) -> Sequence[Array]:
        graph = params["if_true" if operands[0] else "if_false"]
        return graph.typed(run(graph, operands[1:]))

    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        def first_results(graph: Graph, *leaves: Array) -> Sequence[Array]:
            return run(graph, *split(leaves, *[len(graph.inputs)] * (len(operands) - 1)))[0]

        args = [x for each in operands for x in each[1:]]
        return _mapped(first_results, operands[0][0], subgraphs(node), args)

    def operands_behind(self, node: Node, results: set[int], behind: Behind) -> set[int]:
        return {0, *[k + 1 for graph in subgraphs(node) for k in behind(graph, results)]}


branch: GraphPrimitive = _Branch(
    "cond",
    infer=lambda *operands, if_true, if_false: kinds_of(if_true.outputs),
    pullback=_pullback,
    batch=_batch,
)
