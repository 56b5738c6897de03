"""The switches of f(t, y, *parameters): comparisons, roundings and kinks, which choose a branch.

Their outcomes, as one vector, are the *mode*. With the mode held, f is smooth.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT
from autograd_core.numpy_api.operands import operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.ops.foreign import Call
from autograd_core.ops.gathering import gather
from autograd_core.scipy._routines import MOST_KEPT, REAL, Routine
from autograd_core.transforms.batching import batched_nodes, dependents_within
from autograd_core.transforms.capture import (
    Graph,
    capture,
    kinds_of,
    split,
    subgraphs,
    with_subgraphs,
)
from autograd_core.transforms.implicit import of_some
from autograd_core.transforms.jacobians import spans
from autograd_core.transforms.recording import Recording
from autograd_core.typing import Array, Function

# A longer loop is not written out to reach the switches in it.
_MOST_UNROLLED = 256
# Switches at fixed times add no term. They are followed for accuracy, but not so many knots.
_LONGEST_TABLE = 64
# A loop that stops on a number this small has converged, so one step more makes no real jump.
_LOOSEST_TOLERANCE = 1e-4
# A rule is compared with its body's slope this far from a possible tie, and to within this share.
_OFF_TIE, _AGREEMENT = 1e-9, 1e-4


class _Switch(NamedTuple):
    outcome: Function  # of the operands
    held: Function  # the result, from an outcome and the operands
    gap: Function  # of two outcomes and the operands: what is constant on their boundary


def arbitrary(x: Array | Node, seed: int) -> np.ndarray:
    return np.asarray(2 + np.sin(np.arange(x.size) ** 2 + 1 / (seed + 1)), x.dtype).reshape(x.shape)


def _first(old: Array, new: Array, x: Array, y: object = None) -> Array:
    return x


def _difference(old: Array, new: Array, x: Array, y: Array) -> Array:
    return x - y


def _ratio(old: Array, new: Array, x: Array, y: Array) -> Array:
    return x / y


def _at(x: Array, positions: Array) -> Array:
    """The elements at these positions in each row."""
    index = cast(positions, np.intp).reshape(*x.shape[:-1], -1)
    return gather(x, index, axis=x.ndim - 1).reshape(positions.shape)


def _rivalry(old: Array, new: Array, x: Array) -> Array:
    return _at(x, new) - _at(x, old)


def _from_edge(old: Array, new: Array, edges: Array, x: Array) -> Array:
    index = np.minimum(np.minimum(old, new), edges.shape[-1] - 1)
    return x - _at(edges, index)


def _extreme(position: Function, axes: tuple[int, ...]) -> _Switch:
    def rows(x: Array) -> Array:
        x = moveaxis(x, axes, range(-len(axes), 0))
        return x.reshape(*x.shape[: -len(axes)], -1)

    return _Switch(
        lambda x: position(rows(x), axis=-1),
        lambda outcome, x: _at(rows(x), outcome),
        lambda old, new, x: _rivalry(old, new, rows(x)),
    )


def _angle(is_below: Array, y: Array, x: Array) -> Array:
    """arctan2, continued across its cut."""
    return np.arctan2(y, x) + 2 * np.pi * (x < 0) * ((y < 0) - is_below)


def _selection(wins: Function) -> _Switch:
    return _Switch(
        lambda x, y: 1.0 * wins(x, y) - wins(y, x),
        lambda lead, x, y: where(lead > 0, x, where(lead < 0, y, (x + y) / 2)),
        _difference,
    )


_SWITCHES = {
    **dict.fromkeys(["maximum", "fmax"], _selection(np.greater)),
    **dict.fromkeys(["minimum", "fmin"], _selection(np.less)),
    "absolute": _Switch(np.sign, np.multiply, _first),
    "heaviside": _Switch(lambda x, _: np.sign(x), lambda s, x, y: np.heaviside(s, y), _first),
    "remainder": _Switch(np.floor_divide, lambda n, x, y: x - n * y, _ratio),
    "fmod": _Switch(
        lambda x, y: np.rint((x - np.fmod(x, y)) / y), lambda n, x, y: x - n * y, _ratio
    ),
    "arctan2": _Switch(lambda y, x: y < 0, _angle, _first),
    "copysign": _Switch(
        lambda x, y: np.signbit(x) != np.signbit(y),
        lambda flips, x, y: (1 - 2 * flips) * x,
        lambda old, new, x, y: x * y,
    ),
}
_KINKS = {"maximum", "fmax", "minimum", "fmin", "max", "min", "absolute"}
# The operations whose result is itself the outcome, and their gaps.
_STEPS: dict[str, Function] = {"floor_divide": _ratio, "searchsorted": _from_edge}
_STEPS |= dict.fromkeys(["less", "less_equal", "greater", "greater_equal"], _difference)
_STEPS |= dict.fromkeys(["sign", "signbit", "floor", "ceil", "rint", "trunc"], _first)
_STEPS |= dict.fromkeys(["argmax", "argmin", "nanargmax", "nanargmin", "argsort"], _rivalry)


# Where the domain of each function's last operand begins.
_LOWEST = {"sqrt": 0, "log": 0, "xlogy": 0, "log1p": -1, "xlog1py": -1, "arcsin": -1, "arccos": -1}


def _in_domain(name: str, operands: list[Array]) -> list[Array]:
    """A switch often guards a function's domain, past which that then keeps its last value."""
    if name == "power":
        x, y = operands
        return [where(np.signbit(x) & (y != np.floor(y)), 0, x), y]
    *others, x = operands
    x = where(np.signbit(x - _LOWEST[name]), _LOWEST[name], x)
    return [*others, where(np.signbit(1 - x), 1, x) if name.startswith("arc") else x]


def switch_of(node: Node) -> _Switch | None:
    kinds, name = {x.dtype.kind for x in node.inputs if x.dtype}, node.primitive.name
    if "f" not in kinds or "c" in kinds or not all(x.size for x in node.inputs):
        return None
    if name in _STEPS or (name == "astype" and node.dtype.kind in "iu"):
        outcome = partial(node.primitive, **node.params)
        return _Switch(outcome, lambda outcome, *_: outcome, _STEPS.get(name, _first))
    if name in ("max", "min") and node.params["axes"]:
        return _extreme(np.argmax if name == "max" else np.argmin, node.params["axes"])
    return _SWITCHES.get(name)


def _tests_convergence(node: Node) -> bool:
    limits = [x.value for x in node.inputs if x.primitive is CONSTANT]
    return node.primitive.is_inequality and any(0 < x <= _LOOSEST_TOLERANCE for x in limits)


def _switches_within(node: Node) -> set[Node]:
    """Those in the node's graphs, short of any body that has a user's rule."""
    graphs = [] if node.primitive.name == "custom_vjp" else subgraphs(node)
    found, needed = set(), {x for graph in graphs for x in graph.outputs}
    for x in [x for graph in graphs for x in reversed(graph.nodes)]:
        if x in needed and not (node.primitive.may_not_end and _tests_convergence(x)):
            needed.update(x.inputs)
            found |= {x} if switch_of(x) else _switches_within(x)
    return found


def _may_hide_switches(node: Node) -> bool:
    return any(map(switch_of, with_subgraphs([x for g in subgraphs(node) for x in g.nodes])))


def _shares(f: Function, args: Sequence[Array], moved: Sequence[int]) -> list[Array]:
    """An arbitrary cotangent of f(args), pulled back."""
    recording = Recording(of_some(lambda *xs: f(xs), args, moved), [args[k] for k in moved])
    return recording.pull([arbitrary(x, k) for k, x in enumerate(recording.outputs)])


def _rule_switches(node: Node, varying: set[Node]) -> bool:
    """Whether this is a user's primitive with a switch in its rule."""
    if not isinstance(node.params.get("call"), Call):
        return False
    moved = [k for k, x in enumerate(node.inputs) if x in varying and x.dtype.kind == "f"]
    f = partial(node.primitive.apply, params=node.params)
    rule = capture(lambda *args: _shares(f, args, moved), kinds_of(node.inputs))
    return any(map(switch_of, with_subgraphs(rule.nodes)))


def _by_body_if_true(node: Node, operands: list[Array]) -> Sequence[Array]:
    """A function with a user's rule, by its body wherever the rule is that body's derivative.

    Such a rule leaves out the body's jumps. Any other, as a straight-through one, stands for them.
    """
    body, ruled = node.params["body"], node.primitive.apply(operands, node.params)
    moved = [k for k, x in enumerate(body.inputs) if x.dtype.kind == "f"]

    def trusted(*args: Array) -> list[Array]:
        """For each argument, whether the rule is true. Last, whether it is true or zero in all."""
        points = list(args)
        for k in moved:
            points[k] = where(
                args[k] == 0, _OFF_TIE, args[k] * (1 + _OFF_TIE * arbitrary(args[k], k))
            )
        ways = body.run, partial(node.primitive.apply, params=node.params)
        own, given = (_shares(f, points, moved) for f in ways)
        pairs = zip(own, given, strict=True)
        agree = [np.all(np.abs(x - y) <= _AGREEMENT * np.abs(y)) for x, y in pairs]
        is_true = np.all(np.stack([x | ~np.any(y) for x, y in zip(agree, given, strict=True)]))
        return [cast(operand(x & is_true), REAL) for x in (*agree, is_true)]

    plain = capture(lambda *args: body.run(args, _written_out), kinds_of(body.inputs))
    if not moved or any(map(_switches_within, plain.nodes)):
        return ruled
    try:
        test, free = capture(trusted, kinds_of(body.inputs)).closed()
    except UnsupportedError:  # the body has no derivative of its own
        return ruled
    # As a body with a rule, the test shows none of its own comparisons as switches.
    flags = node.primitive(*map(stop_gradient, [*operands, *free]), **{**node.params, "body": test})
    *may_move, is_true = (cast(x, bool) for x in flags)
    args = list(operands)
    for k, flag in zip(moved, may_move, strict=True):
        args[k] = where(flag, args[k], stop_gradient(args[k]))
    return [where(is_true, *pair) for pair in zip(plain.run(args), ruled, strict=True)]


def _written_out(node: Node, operands: list[Array]) -> Any:
    """The node's results, with any switches in its graphs brought into the open."""
    params, name = node.params, node.primitive.name
    if not _may_hide_switches(node):
        return node.primitive.apply(operands, params)
    if name == "custom_vjp":
        return _by_body_if_true(node, operands)
    if name == "cond":
        sides = [graph.run(operands[1:], _written_out) for graph in subgraphs(node)]
        return [where(operands[0], *pair) for pair in zip(*sides, strict=True)]
    if name == "checkpoint":
        return params["body"].run(operands, _written_out)
    if name != "scan" or not 0 < params["length"] <= _MOST_UNROLLED:
        return node.primitive.apply(operands, params)
    carry, xs, fixed = split(operands, params["carries"], params["sequences"])
    order, ys = slice(None, None, -1 if params["reverse"] else 1), []
    for k in range(params["length"])[order]:
        results = params["body"].run([*carry, *[x[k] for x in xs], *fixed], _written_out)
        carry, y = split(params["body"].typed(results), len(carry))
        ys.append(y)
    return [*carry, *map(np.stack, zip(*ys[order], strict=True))]


def _varying(graph: Graph, moved: Sequence[int]) -> tuple[set[Node], set[Node]]:
    """The nodes that change along a solution, and those that the parameters change."""
    places = range(len(graph.inputs))
    return (
        batched_nodes(graph, [k < 2 for k in places]),
        batched_nodes(graph, [k == 1 or k - 2 in moved for k in places]),
    )


def _moving(graph: Graph, moved: Sequence[int]) -> list[Node]:
    """The switches that may change along a solution, at a time which the parameters move."""
    in_time, shifted = _varying(graph, moved)
    both = [x for x in graph.nodes if x in in_time and x in shifted]
    for x in both:
        if (hidden := _switches_within(x)) and (
            hidden & dependents_within(x, in_time) & dependents_within(x, shifted)
        ):
            raise UnsupportedError(
                "The function given to a solver has a comparison or a kink inside a while_loop, or "
                f"a scan of over {_MOST_UNROLLED} steps. It may jump there, at a place that cannot "
                "be followed. Use np.where, %, or a root finder of autograd_core.scipy, or give "
                "the loop its derivative with ag.custom_vjp."
            )
    return [x for x in both if switch_of(x)]


@dataclass(frozen=True)
class Switches:
    """The switches of a function, which has derivatives in its `traced` parameters.

    The methods ignore any further elements of the state, and any further parameters.
    """

    function: Routine
    traced: tuple[int, ...]

    @cached_property
    def _spans(self) -> dict[Node, slice]:
        graph = self.function.graph
        moving = set(_moving(graph, self.traced))
        in_time, _ = _varying(graph, ())
        fixed = {x for x in in_time if switch_of(x) and x.inputs[0].size <= _LONGEST_TABLE}
        nodes = [x for x in graph.nodes if x in moving or x in fixed]
        return {x: slice(r.start, r.stop) for x, r in zip(nodes, spans(nodes), strict=True)}

    def require_smooth_rules(self) -> None:
        """For higher orders, which would miss the jumps in a primitive's slope."""
        in_time, shifted = _varying(self.function.graph, self.traced)
        if any(_rule_switches(x, shifted) for x in in_time & shifted):
            raise UnsupportedError(
                "The function given to a solver has both jumps or kinks of its own, and a "
                "primitive whose rule has some. It has first derivatives only. Write that "
                "primitive with ag.custom_vjp."
            )

    @cached_property
    def are_kinks(self) -> bool:
        return all(node.primitive.name in _KINKS for node in self._spans)

    @cached_property
    def read_state(self) -> bool:
        graph = self.function.graph
        of_state = batched_nodes(graph, [x is graph.inputs[1] for x in graph.inputs])
        return not of_state.isdisjoint(self._spans)

    @property
    def count(self) -> int:
        return sum(node.size for node in self._spans)

    @property
    def width(self) -> int:
        """Of the state that the switches read."""
        return self.function.graph.inputs[1].size

    def _run(self, mode_of: Callable[..., Array], t: Array, y: Array, *parameters: Array) -> Array:
        """The function, where `mode_of(node, switch, *operands)` decides each switch."""
        graph = self.function.graph

        def apply(node: Node, operands: list[Array]) -> Array:
            if (name := node.primitive.name) in (*_LOWEST, "power") and node.dtype.kind == "f":
                operands = _in_domain(name, operands)
            if node not in self._spans or not (switch := switch_of(node)):
                return node.primitive.apply(operands, node.params)
            outcome = mode_of(node, switch, *operands)
            return cast(np.broadcast_to(switch.held(outcome, *operands), node.shape), node.dtype)

        y = np.ravel(y)[: self.width].reshape(graph.inputs[1].shape)
        return graph.run([t, y, *parameters[: len(graph.inputs) - 2]], apply)[0]

    def _part(self, mode: Array, node: Node) -> Array:
        return mode[self._spans[node]].reshape(node.shape)

    def held(self, t: Array, y: Array, mode: Array, *parameters: Array) -> Array:
        """The function with its switches held."""
        return self._run(lambda node, *_: self._part(mode, node), t, y, *parameters)

    def outcomes(self, t: Array, y: Array, mode: Array, *parameters: Array) -> Array:
        """What each switch would choose, with those before it held where `mode` is not NaN."""
        found = []

        def mode_of(node: Node, switch: _Switch, *operands: Array) -> Array:
            own, given = cast(operand(switch.outcome(*operands)), REAL), self._part(mode, node)
            found.append(where(np.isnan(own), 0.0, own))
            return where(np.isnan(given), found[-1], given)

        self._run(mode_of, t, y, *parameters)
        return np.concatenate([np.ravel(x) for x in found])

    def gaps(self, t: Array, y: Array, old: Array, new: Array, *parameters: Array) -> Array:
        """For each switch, a smooth function that is constant where `old` turns into `new`."""
        found = []

        def mode_of(node: Node, switch: _Switch, *operands: Array) -> Array:
            gap = switch.gap(self._part(old, node), self._part(new, node), *operands)
            found.append(np.broadcast_to(cast(gap, REAL), node.shape))
            return self._part(old, node)

        self._run(mode_of, t, y, *parameters)
        return np.concatenate([np.ravel(x) for x in found])


@lru_cache(maxsize=MOST_KEPT)
def switches_of(
    function: Routine, traced: tuple[int, ...], moved: tuple[int, ...]
) -> Switches | None:
    """None if neither the state nor the `moved` parameters move a switch."""
    graph = function.graph
    if any(map(_may_hide_switches, graph.nodes)):
        graph = capture(lambda *args: function.graph.run(args, _written_out), function.kinds)
    return Switches(Routine(graph), traced) if _moving(graph, moved) else None
