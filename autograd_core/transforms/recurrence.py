"""The primitive behind `while_loop`: a recurrence over a number of steps that it finds itself.

The operands are (*carry, *fixed). The body takes the same and gives the next carry, and the
results are the last. Carry 0 says whether to take a further step.

Each carry has a *phase*, and depends on none of a later one. Those of even phases run from the
first step to the last, and the others from the last to the first. The derivative adds a carry for
each cotangent, in the opposite direction, so it is a recurrence again. No array of unknown length
ever enters a graph: what one pass keeps for the next is a matter for passes.py.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Live, Send
from autograd_core.ops.layout import expand, with_batch
from autograd_core.transforms.batching import (
    any_lane,
    batched_outputs,
    by_lane,
    run_batched,
    spread_flags,
)
from autograd_core.transforms.capture import (
    Behind,
    Graph,
    GraphPrimitive,
    Run,
    RunTogether,
    capture,
    carried_behind,
    kinds_of,
    split,
)
from autograd_core.transforms.loop import differentiated_inputs
from autograd_core.transforms.passes import passes_of
from autograd_core.transforms.recording import in_full, pull_through
from autograd_core.typing import Array

Phases = tuple[int, ...]


def run_recurrence(body: Graph, args: Sequence[Array], phases: Phases) -> Sequence[Array]:
    """The last carry of a newly captured `body`."""
    body, free = body.closed()
    return recurrence(*args, *free, body=body, phases=phases)


def _recur(
    step: Callable[..., Sequence[Array]], args: Sequence[Array], phases: Sequence[int]
) -> Sequence[Array]:
    return run_recurrence(capture(step, kinds_of(args)), args, tuple(phases))


def _batch(
    args: Sequence[Array], batched: Sequence[bool], body: Graph, phases: Phases
) -> Sequence[Array]:
    count, size = len(phases), args[batched.index(True)].shape[0]
    flags = spread_flags(body, batched, count)
    if flags[0]:  # the lanes stop at different steps
        flags[:count] = [True] * count
    pairs = zip(args, with_batch(args, batched), flags, strict=True)
    start = [wide if has else x for x, wide, has in pairs]

    def with_lanes(values: Sequence[Array], wanted: Sequence[bool]) -> list[Array]:
        triples = zip(values, body.outputs, wanted, strict=False)
        return [expand(x, (size, *node.shape)) if has else x for x, node, has in triples]

    def together(*leaves: Array) -> list[Array]:
        return with_lanes(batched_outputs(body, leaves, flags), flags)

    def while_any(_: Array, *leaves: Array) -> list[Array]:
        stepped = run_batched(body, leaves, flags, active=leaves[0])
        carry = [by_lane(leaves[0], *pair) for pair in zip(stepped, leaves, strict=False)]
        return [any_lane(carry[0]), *carry]

    if flags[0]:
        return _recur(while_any, [any_lane(start[0]), *start], [0, *phases])[1:]
    return with_lanes(_recur(together, start, phases), [True] * count)


def _pullback(node: Node, gs: dict[int, Array], lives: dict[int, Live], send: Send) -> None:
    body, phases = node.params["body"], node.params["phases"]
    count = len(phases)
    # A fixed operand's cotangent is a sum over the steps, which can wait for the last pass.
    wanted = {k: phases[k] if k < count else 0 for k in differentiated_inputs(node, count)}

    def step(*leaves: Array) -> list[Array]:
        carry, state, fixed = split(leaves, count, 2 * len(wanted))
        incoming = dict(zip(wanted, zip(state[::2], state[1::2], strict=True), strict=True))
        results = {}
        for phase in sorted(set(wanted.values())):  # apart, or one node might serve two phases
            own = [k for k in wanted if wanted[k] == phase]
            seeds = [incoming.get(k) if phases[k] >= phase else None for k in range(count)]
            for k, pulled in zip(own, pull_through(body, carry + fixed, own, seeds), strict=True):
                g, live = in_full(pulled, body.inputs[k])
                results[k] = (g, live) if k < count else (incoming[k][0] + g, incoming[k][1] | live)
        return [*body.run(carry + fixed), *[part for k in wanted for part in results[k]]]

    carry, fixed = split([operand.value for operand in node.inputs], count)
    cotangents = {k: (g, lives[k]) for k, g in gs.items()}
    start = [part for k in wanted for part in in_full(cotangents.get(k), body.inputs[k])]
    mirrored = [2 * max(phases) + 1 - phase for phase in wanted.values() for _ in range(2)]
    results = _recur(step, [*carry, *start, *fixed], [*phases, *mirrored])[count:]
    for k, g, live in zip(wanted, results[::2], results[1::2], strict=True):
        if node.inputs[k].trace is not None:
            send(node.inputs[k], g, live)


class _Recurrence(GraphPrimitive):
    @np.errstate(all="ignore")  # lanes that have finished may hold anything
    def evaluate_by(self, run: Run, *operands: Array, **params: Any) -> list[Array]:
        body, phases = params["body"], params["phases"]
        finals, fixed = split(operands, len(phases))
        passes = passes_of(body, phases)
        tape: list[dict[Node, Array]] = []  # a record for each step
        for each in passes:
            carry = [finals[k] for k in each.carries]
            is_first = each is passes[0]
            records = reversed(tape) if each.reverse else tape
            for record in map(dict, itertools.repeat(())) if is_first else records:
                if is_first and not carry[0]:
                    break
                outputs = run(each.step, [*carry, *map(record.__getitem__, each.reads), *fixed])
                carry, written = split(each.step.typed(outputs), len(carry))
                record.update(zip(each.writes, written, strict=True))
                if is_first and len(passes) > 1:
                    tape.append(record)
            for k, value in zip(each.carries, carry, strict=True):
                finals[k] = value
        return body.typed(finals)

    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        body, phases = node.params["body"], node.params["phases"]
        count, lists = len(phases), len(operands)

        def step(*leaves: Array) -> list[Array]:
            parts = split(leaves, *[count] * lists, *[len(body.inputs) - count] * lists)
            results = run(body, *[parts[k] + parts[lists + k] for k in range(lists)])
            return [x for each in results for x in each]

        carry, fixed = zip(*[split(each, count) for each in operands], strict=True)
        return _recur(step, [x for each in (*carry, *fixed) for x in each], phases * lists)[:count]

    def operands_behind(self, node: Node, results: set[int], behind: Behind) -> set[int]:
        body = node.params["body"]
        return carried_behind(body, len(body.outputs), {0, *results}, behind)


recurrence: GraphPrimitive = _Recurrence(
    "while",
    infer=lambda *operands, body, phases: kinds_of(body.outputs),
    pullback=_pullback,
    batch=_batch,
    may_not_end=True,
)
