"""Roots, fixed points and minima, as the solutions of F(x) = 0 for a user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.trace import bare, comparing
from autograd_core.guards.tracing import untraced
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import cast, is_complex, where
from autograd_core.scipy._routines import (
    REAL,
    Routine,
    captured,
    compared_in,
    recorded,
    routine_of,
    succeeded,
)
from autograd_core.scipy._switches import switch_of
from autograd_core.transforms.batching import batched_nodes
from autograd_core.transforms.capture import kinds_of, split, with_subgraphs
from autograd_core.transforms.control import cond, while_loop
from autograd_core.transforms.derivatives import grad
from autograd_core.transforms.implicit import Equation, unless_failed, with_undefined_slopes
from autograd_core.transforms.jacobians import jacobian
from autograd_core.typing import Array, ArrayLike, Function

Residual = Callable[[Array], ArrayLike]

# A solver's success is disbelieved if Newton's method would move x by more than this share of
# 1 + |x|. It has then stopped at a pole, or at a minimum of |F| that is no root.
_LONGEST_STEP = 0.01
# Beside a jump, a difference over this share of Newton's step gives the slope to within this
# share. Rounding does not.
_NEARBY, _SMOOTH = 1 / 64, 0.05
# The dense Jacobian of more unknowns than this takes over 3 GB.
_MOST_UNKNOWNS = 20_000


@dataclass(frozen=True, repr=False)
class _Root(Equation):
    """Its operands are those of `function`, then those of `search`, which finds x."""

    function: Routine
    search: Function | None
    is_traceable: bool = False

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return self.function.kinds[0]

    def residual(self, x: Array, *operands: Array) -> Array:
        return self.function(x, *operands[: len(self.function.kinds) - 1])

    def _found(self, *operands: Array) -> Array:
        rest = operands[len(self.function.kinds) - 1 :]
        if self.search:
            return self.search(*rest)
        x = rest[0]  # the solution for operands that are close to these
        return x - self._divided(self.residual(x, *operands), self.slopes(x, operands))

    @property
    def traceable(self) -> Function | None:
        return self._found if self.is_traceable else None

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        if self.is_traceable:
            return routine_of(self._found, *kinds_of(operands)).given(*operands, is_long=True)()
        shape, dtype = self.function.kinds[0]
        return np.asarray(self._found(*operands), dtype).reshape(shape)

    @cached_property
    def _is_elementwise(self) -> bool:
        graph = self.function.graph
        varying = batched_nodes(graph, [k == 0 for k in range(len(graph.inputs))])
        x = graph.inputs[0]
        return x.size == 1 or all(
            node is x or (node.primitive.elementwise and node.shape == x.shape) for node in varying
        )

    def coupled(self, live: Array) -> Array:
        return live if self._is_elementwise else super().coupled(live)

    def slopes(self, x: Array, operands: Sequence[Array]) -> Array:
        """The Jacobian, or its diagonal if the function is elementwise."""
        if self._is_elementwise:
            return grad(lambda x: np.sum(self.residual(x, *operands)))(x)
        if x.size > _MOST_UNKNOWNS:
            raise UnsupportedError(
                f"The derivative of a solution needs a dense Jacobian, which {x.size} unknowns "
                f"make too large. The most is {_MOST_UNKNOWNS}."
            )
        return jacobian(self.residual)(x, *operands).reshape(x.size, x.size)

    def _divided(self, b: Array, slopes: Array) -> Array:
        if self._is_elementwise:
            return b / slopes
        return np.linalg.solve(slopes, b.ravel()).reshape(b.shape)

    def _size(self, x: Array) -> Array:
        return np.abs(x) if self._is_elementwise else np.max(np.abs(x))

    def lies_on_jump(self, x: Array, slopes: Array, f: Callable[[Array], Array]) -> Array:
        """Whether f misses zero at x by a jump, and not by a kink, rounding or a solver's error."""
        step = self._divided(f(x), slopes)

        def missed(reach: float) -> Array:
            """What the slope leaves out of a central difference."""
            rise = f(x + reach * step) - f(x - reach * step)
            return self._divided(rise, slopes) - 2 * reach * step

        def error_beside(side: int) -> Array:
            rise = f(x + side * step * (1 + _NEARBY)) - f(x + side * step)
            return self._size(self._divided(rise, slopes) / (side * _NEARBY) - step)

        def is_jump() -> Array:
            is_smooth = np.minimum(error_beside(1), error_beside(-1)) < _SMOOTH * self._size(step)
            at_no_distance = 2 * near - missed(2)
            return is_suspect & is_smooth & (self._size(at_no_distance) > self._size(step) / 2)

        is_suspect = self._size(near := missed(1)) > self._size(step) / 2
        return cond(np.any(is_suspect), untraced(is_jump), lambda: is_suspect)

    def solve_transposed(self, g: Array, x: Array, *operands: Array) -> Array:
        def f(x: Array) -> Array:
            return self.residual(x, *map(bare, operands))

        slopes = self.slopes(x, operands)
        step = self._divided(f(bare(x)), bare(slopes))
        is_root = self._size(step) <= _LONGEST_STEP * (1 + self._size(bare(x)))
        if self.search and any(map(switch_of, with_subgraphs(self.function.graph.nodes))):
            is_root = is_root & ~self.lies_on_jump(bare(x), bare(slopes), f)
        weights = self._divided(g, slopes if self._is_elementwise else slopes.T)
        return unless_failed(weights, where(is_root, x, np.nan * x))


def _shaped(residual: Residual) -> Callable[[Array], Array]:
    def shaped(x: Array) -> Array:
        values = operand(residual(x))
        if is_complex(x) or is_complex(values):
            raise UnsupportedError("With Tensors, solve for the real and imaginary parts apart.")
        return cast(values, x.dtype).reshape(x.shape)[()]

    return shaped


def differentiable(
    x: ArrayLike, residual: Residual, success: ArrayLike = True, may_jump: bool = True
) -> Array:
    """The root `x` that a solver has found, as a function of the Tensors that `residual` uses."""
    x, shaped = np.asarray(x)[()], _shaped(residual)
    with np.errstate(all="ignore"), comparing() as made:
        function, operands = recorded(shaped, x)
    equation = _Root(function, None)
    root = equation(*operands, x, *compared_in(made), found=x)
    if may_jump and np.any(success):  # the graph holds only the branches at x
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError, UnsupportedError):
            slopes = equation.slopes(x, known(operands))
            success = success & ~equation.lies_on_jump(x, slopes, lambda x: known(shaped(x)))
    if np.all(success):
        return root
    failed = with_undefined_slopes(x, [*operands, *compared_in(made)])
    return where(success, root, failed) if np.any(success) else failed


def captured_root(
    residual: Residual,
    search: Function,
    starts: Sequence[ArrayLike],
    functions: Sequence[Function | None],
    roots: Sequence[object],
    is_traceable: bool = False,
) -> Array:
    """The x that `search(*starts, *functions)` will find, where the values are not yet known.

    Each of the functions takes an x, which is like the first start. They read from `roots`.
    """
    starts = [cast(operand(x), np.result_type(operand(x).dtype, REAL)) for x in starts]
    kinds = kinds_of(starts[:1])

    def routine(function: Function) -> tuple[Routine, list[Array]]:
        graph, operands = captured(lambda x: [operand(function(x))], kinds, roots)
        return Routine(graph), operands

    equation, operands = routine(_shaped(residual))
    routines, closed_over = zip(*[routine(f) if f else (None, []) for f in functions], strict=True)
    counts = len(starts), *map(len, closed_over)

    def bound(function: Routine | None, values: list[Array]) -> Function | None:
        if function is None:
            return None
        return (lambda x: function(x, *values)) if is_traceable else function.given(*values)

    def run(*values: Array) -> Array:
        first, *parts, _ = split(values, *counts)
        return search(*first, *map(bound, routines, parts))

    rest = [x for each in (starts, *closed_over) for x in each]
    return succeeded(_Root(equation, run, is_traceable)(*operands, *rest))


@np.errstate(all="ignore")
def newton_iteration(
    tol: float,
    rtol: float,
    most: int,
    x0: Array,
    x1: Array,
    f: Function,
    slope: Function | None,
    curvature: Function | None,
) -> Array:
    """The steps of SciPy's `newton` for one unknown, on `while_loop`. NaN if they fail."""

    def secant(state: tuple) -> tuple:
        steps, x, before, f_before = state
        value = f(x)
        return steps + 1, x - value * (x - before) / (value - f_before), x, value

    def tangent(state: tuple) -> tuple:
        steps, x, *_ = state
        value, rise = f(x), slope(x)  # type: ignore[misc]
        step = where(value == 0, 0, value / rise)
        if curvature:
            halley = step * curvature(x) / rise / 2
            step = where(np.abs(halley) < 1, step / (1 - halley), step)
        return steps + 1, x - step, x, value

    def is_close(state: tuple) -> Array:
        steps, x, before, _ = state
        return (steps > 0) & (np.abs(x - before) <= tol + rtol * np.abs(before))

    if slope:
        start: tuple = np.intp(0), x0, x0, x0
    else:
        f0, f1 = f(x0), f(x1)
        start = (
            np.intp(0),
            *map(partial(where, np.abs(f1) < np.abs(f0)), (x0, x1, f1), (x1, x0, f0)),
        )
    end = while_loop(
        lambda state: (state[0] < most) & ~np.all(is_close(state)),
        tangent if slope else secant,
        start,
    )
    return where(is_close(end), end[1], np.nan)
