"""The primitive behind solvers. Its derivative is that of the solution, never of the iterations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.graph.snapshot import same_contents
from autograd_core.graph.trace import bare
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import as_cotangent, identity
from autograd_core.ops.layout import expand
from autograd_core.ops.linalg import masked
from autograd_core.transforms.capture import CAPTURING, capture
from autograd_core.transforms.loop import run_loop
from autograd_core.transforms.recording import Recording
from autograd_core.transforms.sweep import Cotangent
from autograd_core.typing import Array, Function

# The cotangents of some operands, by position.
Shares = dict[int, Cotangent]


class Problem(ABC):
    """What defines one array, its solution, in terms of some operands."""

    @abstractmethod
    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        """The solution's shape and dtype."""

    @abstractmethod
    def solve(self, *operands: np.ndarray) -> np.ndarray:
        """The solution, or NaN if the solver fails."""

    @abstractmethod
    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        """The cotangent g of the solution x, pulled back to the operands at `wanted`."""

    @property
    def traceable(self) -> Function | None:
        """`solve` in operations that the compiler can take, where there is such a form."""
        return None

    def batch(self, operands: Sequence[Array], batched: Sequence[bool]) -> Array:
        """Each example is solved by itself, with its own steps."""
        mapped = [x for x, has in zip(operands, batched, strict=True) if has]

        def one(*rows: Array) -> list[Array]:
            row = iter(rows)
            return [
                self(*[next(row) if has else x for x, has in zip(operands, batched, strict=True)])
            ]

        step = capture(one, [(x.shape[1:], x.dtype) for x in mapped])
        return run_loop(step, [], mapped, len(mapped[0]), False)[0]

    def __call__(self, *operands: Array, found: Array | None = None) -> Array:
        """The solution, which the caller may have `found` already."""
        if found is None:
            return solution(*operands, problem=self)
        known = _Known([np.array(bare(x)) for x in operands], np.array(found)[()])
        return solution(*operands, problem=self, known=known)

    def __repr__(self) -> str:
        return type(self).__name__.strip("_")


class Equation(Problem):
    """The x for which F(x, *operands) = 0. By the implicit function theorem,

    g . dx = -λ . dF at fixed x,  where  (dF/dx)' λ = g.
    """

    @abstractmethod
    def residual(self, x: Array, *operands: Array) -> Array:
        """F."""

    @abstractmethod
    def solve_transposed(self, g: Array, x: Array, *operands: Array) -> Array:
        """λ, by operations that are differentiable in their turn."""

    def coupled(self, live: Array) -> Array:
        """The equations that bear on the live elements of x."""
        return operand(np.any(live))

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        live = None if live is None else self.coupled(expand(live, x.shape))
        seed = masked(live, -self.solve_transposed(g, x, *operands)), live
        shares = pulled_through(partial(self.residual, x), operands, wanted, seed)
        if unreached := [k for k in wanted if k not in shares]:
            # F has no slope in these, but where x is no smooth root they may move it, by a jump.
            has_failed = operand(~np.all(np.isfinite(seed[0])))
            shares |= dict.fromkeys(unreached, (masked(has_failed, operand(np.nan)), has_failed))
        return shares


def of_some(function: Function, args: Sequence[Array], positions: Sequence[int]) -> Function:
    """`function` of only the arguments at `positions`."""

    def of_those(*values: Array) -> Array:
        # Rules leave out the masks of leaves, but there may be more graph behind these.
        given = dict(zip(positions, map(identity, values), strict=True))
        return function(*[given.get(k, arg) for k, arg in enumerate(args)])

    return of_those


def pulled_through(
    function: Function, args: Sequence[Array], wanted: Sequence[int], seed: Cotangent
) -> Shares:
    recording = Recording(of_some(function, args, wanted), [args[k] for k in wanted])
    pulled = zip(wanted, recording.pull_live([seed]), strict=True)
    return {k: share for k, share in pulled if share is not None}


def any_live(live: Live) -> Live:
    return None if live is None else operand(np.any(live))


def unless_failed(g: Array, x: Array) -> Array:
    """`g`, but NaN to every order where the solution x is."""
    return g * (1 + 0 * x)


@dataclass(frozen=True, repr=False)
class _Failure(Problem):
    shape: Shape
    dtype: np.dtype

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return self.shape, self.dtype

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        return np.full(self.shape, np.nan, self.dtype)

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        used = any_live(live)
        share = masked(used, np.sum(g * (x * np.nan)))
        return dict.fromkeys(wanted, (share, used))


def with_undefined_slopes(value: np.ndarray, operands: Sequence[Array]) -> Array:
    """`value`, whose derivatives in the operands are all NaN."""
    value = np.asarray(value)
    return _Failure(value.shape, value.dtype)(*operands, found=value)


@dataclass(frozen=True, eq=False, repr=False)
class _Known:
    """The solution at one point. A careful sweep also visits others, which are solved afresh."""

    operands: Sequence[np.ndarray]
    x: np.ndarray

    def __repr__(self) -> str:
        return "solved"


def _evaluate(*operands: np.ndarray, problem: Problem, known: _Known | None = None) -> np.ndarray:
    arrays = [np.asarray(x) for x in operands]
    if known and all(map(same_contents, arrays, known.operands)):
        return known.x
    token = CAPTURING.set(False)  # a solver's loops are on plain values, even during a capture
    try:
        return np.asarray(problem.solve(*arrays))[()]
    finally:
        CAPTURING.reset(token)


def _pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    wanted = [k for k, each in enumerate(node.inputs) if each.trace is not None]
    values = [each.value for each in node.inputs]
    for k, (share, alive) in (
        node.params["problem"].pull(g, live, node.value, values, wanted).items()
    ):
        send(node.inputs[k], as_cotangent(share, node.inputs[k].dtype), alive)


solution: Primitive = Primitive(
    "solution",
    _evaluate,
    infer=lambda *operands, problem, known=None: problem.kind(*operands),
    pullback=_pullback,
    batch=lambda args, batched, problem, known=None: problem.batch(args, batched),
    can_raise=True,
    takes_complex=True,
)
