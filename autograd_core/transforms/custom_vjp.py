"""custom_vjp: a derivative rule of the user's own, on a body that transforms can see into.

While a derivative is being recorded, `fwd` runs at once and `bwd` gets its residuals. Under a
capture the node holds the body's graph instead, and runs both when it is differentiated. What the
body closes over is then among the operands, and is differentiated through the body itself.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar, cast

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node, Params
from autograd_core.graph.primitive import CLAIMANT, RESULT, Live, Primitive, Send
from autograd_core.graph.snapshot import is_differentiable
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import STAND_INS, Trace, current, standing_in, trace_of
from autograd_core.graph.tree import Structure, flatten, leaves_like, tree_map, unflatten
from autograd_core.guards.tracing import retraced, untraced
from autograd_core.numpy_api.operands import operand
from autograd_core.ops import elementwise
from autograd_core.ops.layout import expand, reduce_sum
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.bodies import copied
from autograd_core.transforms.capture import (
    Capture,
    Graph,
    GraphPrimitive,
    RunTogether,
    capture,
    kind_of,
    kinds_of,
    split,
)
from autograd_core.transforms.faults import capture_checked, require
from autograd_core.transforms.linearity import applied, transposing
from autograd_core.transforms.recording import copy_out, in_full, pull_through, zeros_for
from autograd_core.typing import Array, Function, P, Tree

Result = TypeVar("Result", covariant=True)
# rule(operands, a cotangent for each result, their masks) gives a cotangent and a mask for each
# of the first operands, all in full.
Rule = Callable[[Sequence[Array], Sequence[Array], Sequence[Array]], list[Array]]


class CustomVJP(Protocol[P, Result]):
    """What `custom_vjp` returns."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result: ...

    def defvjp(self, fwd: Function, bwd: Function) -> None: ...


class _Call:
    """One call of the function and its rules, as functions of the Tensors among its arguments."""

    def __init__(
        self, fun: Function, rules: Sequence[Function], args: Sequence[object], static: set[int]
    ) -> None:
        self.fun, (self.fwd, self.bwd) = fun, rules
        self.name = getattr(fun, "__name__", type(fun).__name__)
        self.static = {k: args[k] for k in sorted(static)}
        leaves, self.structure = flatten(tuple(x for k, x in enumerate(args) if k not in static))
        self.leaves = [copied(current(leaf)) for leaf in leaves]
        self.positions = [k for k, leaf in enumerate(self.leaves) if isinstance(leaf, Tensor)]
        self.result_structure: Structure | None = None
        self.stand_ins = STAND_INS.get() or {}  # of the rule that made this call, if one did

    def arguments(self, values: Sequence[Array]) -> list[object]:
        given = dict(zip(self.positions, values, strict=True))
        leaves = [copied(given.get(*pair)) for pair in enumerate(self.leaves)]
        args = list(unflatten(self.structure, leaves))
        for k, value in self.static.items():
            args.insert(k, value)
        return args

    def _flat(self, result: Tree) -> list[Array]:
        leaves, self.result_structure = flatten(result)
        return [copy_out(operand(current(leaf))) for leaf in leaves]

    def body(self, *values: Array) -> list[Array]:
        return self._flat(self.fun(*self.arguments(values)))

    @retraced
    def forward(self, values: Sequence[Array]) -> tuple[list[Array], Tree]:
        with transposing(False):
            pair = self.fwd(*self.arguments(values))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"The fwd rule of {self.name} must return (result, residuals).")
        return self._flat(pair[0]), tree_map(copied, pair[1])

    @retraced
    def backward(self, residuals: Tree, gs: Sequence[Array], likes: Sequence[Array]) -> list[Array]:
        """A cotangent for each of the Tensors, of which `likes` give the shapes and dtypes."""
        title = f"The bwd rule of {self.name}"
        return applied(
            lambda *gs: self._shares(residuals, gs, likes, title), gs, flatten(residuals)[0], title
        )

    def _shares(
        self, residuals: Tree, gs: Sequence[Array], likes: Sequence[Array], title: str
    ) -> list[Array]:
        cotangent = unflatten(self.result_structure, map(copy_out, gs))
        answer = self.bwd(*self.static.values(), tree_map(copied, residuals), cotangent)
        count = len(cast(Structure, self.structure).children)
        if not isinstance(answer, tuple | list) or len(answer) != count:
            raise TypeError(
                f"{title} must return a tuple with one item for each of its {count} "
                "arguments that are not in nondiff_argnums."
            )
        shares = leaves_like(self.structure, answer, f"{title}'s result", spread=True)
        pairs = zip(self.positions, likes, strict=True)
        return [_fitted(current(shares[k]), like, title) for k, like in pairs]

    def __call__(self, *values: Array) -> Sequence[Array]:
        traces = [trace_of(x) for x in values if isinstance(x, Tensor)]
        if not traces:
            return self.body(*values)
        trace = max(traces, key=lambda each: each.level)
        branch = claimant(ruled_graph, {}) if (claimant := CLAIMANT.get()) else None
        if not isinstance(trace, Capture) and not (branch and branch.level > trace.level):
            lower = [_below(trace, x) for x in values]
            results, residuals = self.forward(lower)
            if not any(isinstance(x, Tensor) and trace_of(x).level >= trace.level for x in results):
                if not self._have_rule(results, lower):
                    results = list(self(*lower))
                params = {
                    "call": self,
                    "name": self.name,
                    "residuals": residuals,
                    "kinds": kinds_of(results),
                }
                return trace.record_results(ruled_call, values, params, results)
        return self._as_graph(values)

    def _have_rule(self, results: Sequence[Array], values: Sequence[Array]) -> bool:
        """Whether fwd's results will get the rule from any further derivative, as the body's do."""
        nodes = [x.node for x in values if isinstance(x, Tensor)]
        if all(getattr(x.trace, "is_final", False) for x in nodes):
            return True
        calls = [
            x.node.inputs[0] if isinstance(x, Tensor) and x.node.primitive is RESULT else None
            for x in results
        ]
        return all(
            x
            and getattr(x.params.get("call"), "fun", None) is self.fun
            and list(x.inputs[: len(nodes)]) == nodes
            for x in calls
        )

    def _as_graph(self, values: Sequence[Array]) -> Sequence[Array]:
        kinds = list(map(kind_of, values))
        graph, is_checked = capture_checked(self.body, kinds, claims=lambda *_: True)
        body, free = graph.closed()
        nodes = [x.node if isinstance(x, Tensor) else None for x in (*values, *free)]

        def rule(args: Sequence[Array], gs: Sequence[Array], lives: Sequence[Array]) -> list[Array]:
            own, count = args[: len(values)], len(gs) - is_checked
            known = {node: x for node, x in zip(nodes, args, strict=False) if node}
            with standing_in({**self.stand_ins, **known}):
                results, residuals = self.forward(own)
                if [x.shape for x in results] != [g.shape for g in gs[:count]]:
                    raise ValueError(
                        f"The fwd rule of {self.name} gives other shapes than it does."
                    )
                shares = self.backward(residuals, gs[:count], own)
            used = _any_live(lives)
            return [x for g in shares for x in (elementwise.mask(used, g), expand(used, g.shape))]

        results = list(
            ruled_graph(
                *values, *free, body=body, rule=rule, ruled=len(values), name=self.name, call=self
            )
        )
        if is_checked:
            require(results.pop(), "custom_vjp")
        return results


def _below(trace: Trace, value: Array) -> Array:
    return copy_out(cast(Tensor, value).node.value) if trace.owns(value) else value


def _fitted(share: Array | None, like: Array, title: str) -> Array:
    if share is None or not is_differentiable(like.dtype):
        return expand(like.dtype.type(0), like.shape)
    if (share := operand(share)).shape != like.shape:
        raise ValueError(
            f"{title} gave shape {share.shape} for an argument of shape {like.shape}. Sum over "
            "the axes along which the argument was broadcast."
        )
    return elementwise.as_cotangent(copy_out(share), like.dtype)


def _any_live(lives: Sequence[Array]) -> Array:
    return operand(functools.reduce(np.logical_or, map(np.any, lives)))


def _recorded_pullback(
    node: Node, gs: dict[int, Array], lives: dict[int, Live], send: Send
) -> None:
    call = node.params["call"]
    full = [gs[k] if k in gs else zeros_for(x) for k, x in enumerate(node.value)]
    with standing_in(call.stand_ins):
        shares = call.backward(node.params["residuals"], full, node.inputs)
    masks = [live for live in lives.values() if live is not None]
    used = _any_live(masks) if len(masks) == len(lives) else None
    for x, share in zip(node.inputs, shares, strict=True):
        if x.trace is not None:
            share = _below(x.trace, share)  # bwd may close over a variable
            send(x, share if used is None else elementwise.mask(used, share), used)


class _Recorded(Primitive):
    def apply(self, args: Sequence[Array], params: Params) -> Sequence[Array]:
        """The residuals belong to the first operands, so others make the call again."""
        with standing_in(params["call"].stand_ins):
            return tuple(params["call"](*args))


ruled_call = _Recorded(
    "custom_vjp",
    infer=lambda *operands, kinds, **_: kinds,
    pullback=_recorded_pullback,
    multiple=True,
    takes_complex=True,
)


def _captured_pullback(
    node: Node, gs: dict[int, Array], lives: dict[int, Live], send: Send
) -> None:
    body, ruled = node.params["body"], node.params["ruled"]
    values = [x.value for x in node.inputs]
    seeds = [(gs[k], lives[k]) if k in gs else None for k in range(len(body.outputs))]
    wanted = [k for k, x in enumerate(node.inputs) if x.trace is not None]
    if wanted[0] < ruled:
        full, masks = zip(*map(in_full, seeds, body.outputs), strict=True)
        shares = node.params["rule"](values, full, masks)
        for x, g, live in zip(node.inputs, shares[::2], shares[1::2], strict=False):
            if x.trace is not None:
                send(x, _below(x.trace, g), live)
    if free := [k for k in wanted if k >= ruled]:
        for k, cotangent in zip(free, pull_through(body, values, free, seeds), strict=True):
            if cotangent is not None:
                send(node.inputs[k], *cotangent)


def _with_rule(body: Graph, args: Sequence[Array], params: Mapping[str, object]) -> Sequence[Array]:
    body, free = body.closed()
    return ruled_graph(*args, *free, **{**params, "body": body})


def _batch(
    args: Sequence[Array], batched: Sequence[bool], body: Graph, rule: Rule, **params: object
) -> Sequence[Array]:
    count = len(body.outputs)

    def for_each(args: Sequence[Array], gs: Sequence[Array], lives: Sequence[Array]) -> list[Array]:
        masks = [(x.shape, np.dtype(bool)) for x in body.outputs]
        kinds = [*kinds_of(body.inputs), *kinds_of(body.outputs), *masks]
        one = capture(lambda *leaves: rule(*split(leaves, len(batched), count)), kinds)
        flags = [*batched, *[True] * (2 * count)]
        shares = run_batched(one, [*args[: len(batched)], *gs, *lives], flags)
        return [x if batched[k // 2] else reduce_sum(x, axes=(0,)) for k, x in enumerate(shares)]

    whole = capture(lambda *leaves: run_batched(body, leaves, batched), kinds_of(args))
    return _with_rule(whole, args, {**params, "rule": for_each})


class _Captured(GraphPrimitive):
    def rerun(self, node: Node, run: RunTogether, *operands: Sequence[Array]) -> Sequence[Array]:
        body, args = node.params["body"], [x for each in operands for x in each]
        counts = [len(body.inputs)] * (len(operands) - 1)
        whole = capture(lambda *leaves: run(body, *split(leaves, *counts))[0], kinds_of(args))
        return _with_rule(whole, args, node.params)


ruled_graph: Primitive = _Captured(
    "custom_vjp",
    evaluate=lambda *args, body, **_: tuple(map(copy_out, body.run(args))),
    infer=lambda *operands, body, **_: kinds_of(body.outputs),
    pullback=_captured_pullback,
    batch=_batch,
    multiple=True,
)


def custom_vjp(
    fun: Callable[P, Result], nondiff_argnums: Sequence[int] = ()
) -> CustomVJP[P, Result]:
    """`fun`, with the derivative that `.defvjp(fwd, bwd)` then gives it.

    fwd(*args)                         gives (fun(*args), residuals)
    bwd(*nondiff_args, residuals, g)   gives a tuple: g . d fun / d arg, or None for zero, for each
                                       argument that is not in `nondiff_argnums`

    All three are ordinary NumPy code, so they compile and batch. Forward mode transposes `bwd`,
    and raises if that is not linear in g. Higher orders differentiate the residuals and `bwd`. A
    Tensor that reaches `fun` in another way, by a closure or in `nondiff_argnums`, is
    differentiated through `fun` itself.

    >>> softplus = custom_vjp(lambda x: np.log1p(np.exp(x)))
    >>> softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g / (1 + np.exp(-x)),))
    >>> ag.grad(softplus)(0.0), ag.grad(ag.grad(softplus))(0.0)
    (np.float64(0.5), np.float64(0.25))
    """
    if not callable(fun):
        raise TypeError(f"custom_vjp takes a function, not {type(fun).__name__}.")
    rules: list[Function] = []  # a list, which jit watches

    @functools.wraps(fun)
    def wrapper(*args: object, **kwargs: object) -> object:
        if not rules:
            raise UnsupportedError(f"Give {wrapper.__name__} its rules with .defvjp(fwd, bwd).")
        args = _by_position(fun, args, kwargs)
        call = _Call(fun, rules, args, {range(len(args))[k] for k in nondiff_argnums})
        results = call(*[call.leaves[k] for k in call.positions])
        return unflatten(call.result_structure, results)

    def defvjp(fwd: Function, bwd: Function) -> None:
        rules[:] = fwd, bwd

    wrapper.defvjp = defvjp  # type: ignore[attr-defined]
    return cast(CustomVJP[P, Result], wrapper)


@untraced
def _by_position(fun: Function, args: tuple[object, ...], kwargs: Params) -> tuple[object, ...]:
    """The arguments with keywords and defaults in their places, as the rules take them."""
    if not kwargs and not getattr(fun, "__defaults__", None):
        return args
    bound = inspect.signature(fun).bind(*args, **kwargs)
    bound.apply_defaults()
    if keywords := kwargs.keys() & bound.kwargs.keys():
        raise TypeError(f"custom_vjp cannot pass keyword-only arguments to its rules: {keywords}.")
    return bound.args
