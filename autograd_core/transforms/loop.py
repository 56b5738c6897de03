"""The primitive behind `scan`. Its derivative and its batched form are loops again.

The operands are (*carry, *xs, *fixed). The body takes the same, with one slice of each x, and
gives (*carry, *y). The results are (*final carry, *stacked ys).
"""

from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from autograd_core.graph.node import Node, Params
from autograd_core.graph.primitive import Live, Send
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import expand, move_axis, with_batch
from autograd_core.transforms.batching import batched_nodes, run_batched, spread_flags
from autograd_core.transforms.capture import (
    COMPILING,
    Graph,
    GraphPrimitive,
    Kind,
    Run,
    RunTogether,
    capture,
    split,
)
from autograd_core.transforms.recording import in_full, pull_through
from autograd_core.transforms.sweep import Cotangent
from autograd_core.transforms.ties import SWITCHES
from autograd_core.typing import Array

# Elements of each value that a loop may keep for its backward pass, over all steps.
_MOST_SAVED = 1 << 20


def _settings(params: Params) -> tuple[Graph, int, int, int, bool]:
    return itemgetter("body", "carries", "sequences", "length", "reverse")(params)


def run_loop(
    body: Graph, carry: Sequence[Array], xs: Sequence[Array], length: int, reverse: bool
) -> tuple[Array, ...]:
    """Loop over a newly captured `body`, whose inputs are the carry and one slice of each x."""
    body, fixed = body.closed()
    counts = {"carries": len(carry), "sequences": len(xs)}
    return loop(*carry, *xs, *fixed, body=body, length=length, reverse=reverse, **counts)


def _infer(*operands: Node, body: Graph, carries: int, length: int, **_: object) -> list[Kind]:
    carry, ys = split(body.outputs, carries)
    return [(n.shape, n.dtype) for n in carry] + [((length, *n.shape), n.dtype) for n in ys]


def _kinds(values: Sequence[Array], skip: int = 0) -> list[Kind]:
    return [(np.shape(value)[skip:], value.dtype) for value in values]


def _batch(
    args: Sequence[Array],
    batched: Sequence[bool],
    body: Graph,
    carries: int,
    sequences: int,
    **order: Any,
) -> tuple[Array, ...]:
    flags = [True] * carries + list(batched[carries:])
    carry = with_batch(args, batched)[:carries]
    _, xs, fixed = split(args, carries, sequences)
    xs = [move_axis(x, 0, 1) if has else x for x, has in zip(xs, flags[carries:], strict=False)]
    step = capture(
        lambda *sliced: run_batched(body, [*sliced, *fixed], flags), _kinds(carry) + _kinds(xs, 1)
    )
    final, ys = split(run_loop(step, carry, xs, **order), carries)
    return (*final, *[move_axis(y, 1, 0) for y in ys])


def differentiated_inputs(node: Node, carries: int) -> list[int]:
    """The positions of the body's inputs that depend, at some step, on a traced operand."""
    body = node.params["body"]
    flags = spread_flags(body, [operand.trace is not None for operand in node.inputs], carries)
    return [k for k, has in enumerate(flags) if has and is_differentiable(body.inputs[k].dtype)]


def _reads_few(read: Node, varying: Collection[Node]) -> bool:
    return read.inputs[0] in varying and read.size < read.inputs[0].size / 2


def _worth_saving(body: Graph, carries: int, sequences: int, length: int) -> list[Node]:
    """The values of a step that the backward pass should read rather than compute again."""
    varying = batched_nodes(body, [k < carries + sequences for k in range(len(body.inputs))])
    costly = {node for node in varying if node.primitive.is_costly}
    costly.update(*[node.inputs for node in costly])
    costly.update(n for n in varying if not n.primitive.elementwise and not n.primitive.moves)
    # A few elements spare keeping the array that they are read from, or spread into.
    costly.update(n for n in varying if n.primitive is gather and _reads_few(n, varying))
    costly.difference_update(
        n for n in varying if n.primitive is scatter_add and n.size > n.inputs[0].size
    )
    # A kink is computed again, with what follows it, so that a further derivative sees its ties.
    after_kinks: set[Node] = set()
    for node in body.nodes:
        follows = node.primitive.elementwise and not after_kinks.isdisjoint(node.inputs)
        if follows or node.primitive in SWITCHES:
            after_kinks.add(node)
    costly -= after_kinks
    # Memory stays modest, or in proportion to the carries, which must be kept anyway.
    largest = max(_MOST_SAVED // max(length, 1), 4 * sum(n.size for n in body.inputs[:carries]))
    return [
        node
        for node in body.nodes
        if node in costly and node in varying and node.inputs and not node.primitive.multiple
        if is_differentiable(node.dtype) and node.size <= largest
    ]


def _pullback(node: Node, gs: dict[int, Array], lives: dict[int, Live], send: Send) -> None:
    """Run the loop again to keep each step's carry, then step backwards through the body."""
    body, carries, sequences, length, reverse = _settings(node.params)
    values = [operand.value for operand in node.inputs]
    # Only the compiler drops the saved values that no rule reads, and the work they replace.
    saved = _worth_saving(body, carries, sequences, length) if COMPILING.get() else []
    keeping = Graph(body.inputs, [*body.outputs[:carries], *saved, *body.inputs[:carries]])
    history = loop(*values, **{**node.params, "body": keeping})[carries:]
    _, xs, fixed = split(values, carries, sequences)
    wanted = differentiated_inputs(node, carries)
    # Cotangents of carries and of fixed operands are carried; those of the xs are stacked.
    carried = [k for k in wanted if not carries <= k < carries + sequences]
    stacked = [k for k in wanted if k not in carried]
    used_ys = [k for k in gs if k >= carries]

    def step_back(*leaves: Array) -> list[Array]:
        state, kept, primals, y_gs, y_lives = split(
            leaves, 2 * len(carried), len(saved), carries + sequences, len(used_ys)
        )
        incoming = dict(zip(carried, zip(state[::2], state[1::2], strict=True), strict=True))
        seeds: dict[int, Cotangent] = {k: each for k, each in incoming.items() if k < carries}
        masks = iter(y_lives)
        for k, g in zip(used_ys, y_gs, strict=True):
            seeds[k] = g, None if lives[k] is None else next(masks)
        in_order = [seeds.get(k) for k in range(len(body.outputs))]
        known = dict(zip(saved, kept, strict=True))
        pulled = pull_through(body, [*primals, *fixed], wanted, in_order, known)
        results = {k: in_full(x, body.inputs[k]) for k, x in zip(wanted, pulled, strict=True)}
        for k, (g, live) in incoming.items():
            if k >= carries:
                results[k] = g + results[k][0], live | results[k][1]
        return [part for k in carried + stacked for part in results[k]]

    start = [
        part
        for k in carried
        for part in in_full((gs[k], lives[k]) if k < carries and k in gs else None, body.inputs[k])
    ]
    masks = [expand(lives[k], gs[k].shape) for k in used_ys if lives[k] is not None]
    stepped = [*history, *xs, *[gs[k] for k in used_ys], *masks]
    back = capture(step_back, _kinds(start) + _kinds(stepped, 1))
    results = run_loop(back, start, stepped, length, not reverse)
    for k, g, live in zip(carried + stacked, results[::2], results[1::2], strict=True):
        if node.inputs[k].trace is not None:
            send(node.inputs[k], g, live)


class _Loop(GraphPrimitive):
    def evaluate_by(self, run: Run, *operands: Array, **params: Any) -> Sequence[Array]:
        body, carries, sequences, length, reverse = _settings(params)
        carry, xs, fixed = split(operands, carries, sequences)
        ys = [np.empty((length, *node.shape), node.dtype) for node in body.outputs[carries:]]
        for index in reversed(range(length)) if reverse else range(length):
            results = run(body, [*carry, *[x[index] for x in xs], *fixed])
            carry = [np.asarray(value) for value in results[:carries]]
            for stacked, y in zip(ys, results[carries:], strict=True):
                stacked[index] = y
        return (*[np.asarray(value)[()] for value in carry], *ys)

    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        body, carries, sequences, length, reverse = _settings(node.params)
        count = len(operands)
        carry, xs, fixed = zip(*[split(each, carries, sequences) for each in operands], strict=True)

        def step(*leaves: Array) -> list[Array]:
            parts = split(leaves, *[carries] * count, *[sequences] * count)
            results = run(body, *[[*parts[k], *parts[count + k], *fixed[k]] for k in range(count)])
            return [*[x for each in results for x in each[:carries]], *results[0][carries:]]

        start, stepped = ([x for each in part for x in each] for part in (carry, xs))
        whole = capture(step, _kinds(start) + _kinds(stepped, 1))
        results = run_loop(whole, start, stepped, length, reverse)
        return [*results[:carries], *results[count * carries :]]


loop: GraphPrimitive = _Loop(
    "scan",
    infer=_infer,
    pullback=_pullback,
    batch=_batch,
)
