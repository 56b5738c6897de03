"""A user's differential equation: a `Flow` if it can be captured, or else steps on Tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import integrate

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live
from autograd_core.graph.tensor import Tensor
from autograd_core.graph.trace import comparing
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import cast
from autograd_core.scipy._branches import branch_terms, sample
from autograd_core.scipy._flow import EXPLICIT, Flow
from autograd_core.scipy._nonlinear import differentiable
from autograd_core.scipy._routines import (
    REAL,
    Routine,
    are_known,
    captured,
    compared_in,
    succeeded,
    traced_among,
)
from autograd_core.scipy._runge_kutta import Method, Slope
from autograd_core.transforms.capture import Graph
from autograd_core.transforms.implicit import Problem, Shares, with_undefined_slopes
from autograd_core.typing import Array, ArrayLike, Function

# Steps that suit y alone may be far too long for its derivatives, as when y is at rest.
_FEWEST_REPLAYED_STEPS = 64
# Across a change of branch a derivative errs in proportion to the step, so that is halved.
_HALVINGS = 7
# The nodes and the matrix of the three-stage Radau IIA method, which collocates at those nodes.
_NODES = np.array([0.4 - 0.1 * 6**0.5, 0.4 + 0.1 * 6**0.5, 1.0])
_COLLOCATION = (np.vander(_NODES, 4, True)[:, 1:] / [1, 2, 3]) @ np.linalg.inv(
    np.vander(_NODES, 3, True)
)


class _Replayed(Problem):
    """The rows that SciPy found, with the derivatives of its operand, the replayed rows."""

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return operands[0].shape, operands[0].dtype

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0]

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        return {0: (g, live)}


class System:
    """y' = f(t, y) from y(t0) = y0, for a user's f that reads from `roots`."""

    def __init__(
        self, f: Function, t0: ArrayLike, y0: ArrayLike, method: Method, roots: Sequence[object]
    ) -> None:
        y0, t0 = operand(y0), cast(operand(t0), REAL)[()]
        if y0.ndim != 1:
            raise ValueError("`y0` must be 1-dimensional.")
        y0 = cast(y0, np.result_type(y0.dtype, REAL))

        def slope(t: Array, y: Array) -> Array:
            return np.broadcast_to(cast(np.ravel(operand(f(t, y))), y0.dtype), y0.shape)

        self.slope, self.t0, self.y0, self.method = slope, t0, y0, method
        kinds = [((), REAL), (y0.shape, y0.dtype), ((), REAL)]
        self.flow: Flow | None = None
        self._closed_over: list[Array] = []  # without a flow, the slopes that depend on Tensors
        try:
            graph, operands = captured(lambda t, y, _: [slope(t, y), y0], kinds, roots)
        except TypeError:  # it branches on its arguments, converts them, or has effects
            if not are_known(t0, y0):
                raise
        else:
            slopes = Routine(Graph(graph.inputs, graph.outputs[:1]))
            start = Routine(Graph(graph.inputs[2:], graph.outputs[1:]))
            self.parameters = [t0, *operands]
            self.flow = Flow(slopes, start, method, traced_among(self.parameters))

    def on_values(self) -> Function | None:
        """f for plain arrays; None if what it closes over is not yet known."""
        if not self.flow:
            return self._noting
        return (
            self.flow.slope.given(*known(self.parameters)) if are_known(self.parameters) else None
        )

    def _noting(self, t: Array, y: Array) -> np.ndarray:
        with comparing() as made:
            slope = self.slope(t, y)
        self._closed_over += [slope] * isinstance(slope, Tensor) + compared_in(made)
        return known(slope)

    def at(self, times: Array, found: np.ndarray | None = None) -> Array:
        """A row y(t) for each of the times, which are in order. SciPy may have `found` them."""
        if not len(times):
            return np.zeros((0, len(self.y0)), self.y0.dtype)
        if self.flow:
            rows = self.flow(times, *self.parameters, found=found)
            return rows if found is not None else succeeded(rows)
        rows = self._replayed(times)
        return _Replayed()(rows, found=found)

    def failed(self, rows: np.ndarray) -> Array:
        """The rows that a solver left when it failed."""
        if self.flow:
            return with_undefined_slopes(rows, self.parameters)
        return with_undefined_slopes(rows, [self.t0, self.y0, *self._closed_over])

    def _replayed(self, times: Array) -> Array:
        """The rows from steps like SciPy's, taken again on Tensors, for an f that is no graph."""
        is_explicit, method = self.method.name in EXPLICIT, self.method
        t0, ends = known(self.t0), known(times)
        result = integrate.solve_ivp(
            self.on_values(), (t0, ends[-1]), known(self.y0), "RK45" if is_explicit else "Radau",
            dense_output=True, rtol=method.rtol, atol=method.atol,
            max_step=min(method.max_step, abs(ends[-1] - t0) / _FEWEST_REPLAYED_STEPS or np.inf),
        )  # fmt: skip
        if not result.success:
            return self.failed(np.full((len(ends), len(self.y0)), np.nan))
        visits = [*result.t[1:-1], *times]
        t, y, rows = self.t0, self.y0, []
        sizes = np.abs(np.diff(result.y) / (np.diff(result.t) + np.finfo(float).tiny)).max(
            axis=1, initial=0.0
        )

        def stepped(t: Array, y: Array, goal: Array, halvings: int) -> Array:
            h = goal - t
            if is_explicit:
                end = _explicit_step(self.slope, t, y, h)
            else:
                end = _implicit_step(self.slope, t, y, h, result.sol(known(t + _NODES * h)).T)

            def along(s: float) -> Array:  # time is plain here, so it moves no change of branch
                return self.slope((1 - s) * known(t) + s * known(goal), (1 - s) * y + s * end)

            first, last = sample(along, 0.0), sample(along, 1.0)
            if np.array_equal(first.outcomes, last.outcomes):
                return end
            if halvings:
                return stepped(
                    t + h / 2, stepped(t, y, t + h / 2, halvings - 1), goal, halvings - 1
                )
            length = max(abs(t0), abs(ends[-1])) / abs(known(h))
            return end + known(h) * branch_terms(along, (first, last), sizes, False, length)

        for k in np.argsort(np.abs(np.append(result.t[1:-1], ends) - t0), kind="stable"):
            t, y = visits[k], stepped(t, y, visits[k], _HALVINGS)
            rows += [y] * int(k >= len(visits) - len(ends))
        return np.stack(rows)


def _explicit_step(f: Slope, t: Array, y: Array, h: Array) -> Array:
    stages = f(t, y)[None]
    for weights, node in zip(integrate.RK45.A[1:], integrate.RK45.C[1:], strict=True):
        point = y + h * (weights[: len(stages)] @ stages)
        stages = np.concatenate([stages, f(t + node * h, point)[None]])
    return y + h * (integrate.RK45.B @ stages)


def _implicit_step(f: Slope, t: Array, y: Array, h: Array, stages: np.ndarray) -> Array:
    def residual(stages: Array) -> Array:
        slopes = np.stack(
            [f(t + node * h, each) for node, each in zip(_NODES, stages, strict=True)]
        )
        return stages - y - h * (_COLLOCATION @ slopes)

    return differentiable(stages, residual, may_jump=False)[-1]
