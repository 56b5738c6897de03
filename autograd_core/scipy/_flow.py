"""The solution of y' = f(t, y). Its derivatives solve further equations, to the same tolerance.

For few parameters these are the sensitivity equations, and for many the adjoint equation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate, sparse

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live
from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import stop_gradient
from autograd_core.ops.layout import expand
from autograd_core.ops.linalg import masked
from autograd_core.scipy import _runge_kutta as runge_kutta
from autograd_core.scipy._jumps import may_jump, nan_at_jumps
from autograd_core.scipy._routines import MOST_KEPT, REAL, Routine, routine_of, unpacked
from autograd_core.scipy._runge_kutta import TABLEAUX, Method
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import Kind, capture, kinds_of, split
from autograd_core.transforms.implicit import (
    Problem,
    Shares,
    any_live,
    of_some,
    pulled_through,
    unless_failed,
)
from autograd_core.transforms.jacobians import jacobian
from autograd_core.transforms.recording import Recording
from autograd_core.typing import Array, Function

EXPLICIT = (*TABLEAUX, "DOP853")
# The sensitivities are one more system for each parameter. The adjoint costs about as much as
# this many, because SciPy takes its steps.
_MOST_SENSITIVITIES = 32
# An implicit method factors a dense Jacobian of all of them together.
_MOST_STIFF_STATES = 256
# odeint's own limit, of 500 steps between two times, is too few for longer systems.
_MOST_STEPS = 100_000
# The absolute tolerance for a derivative that is given none, as a share of the relative one.
_FLOOR = 1e-3
# A step across a jump errs by many tolerances, so looser ones than these would hide it.
_JUMP_RTOL, _JUMP_ATOL = 1e-7, 1e-7


def _by_scipy(
    f: Function, span: Sequence[np.ndarray], y0: np.ndarray, method: Method, **options: object
) -> Any:
    """The dense solution, or else its rows at `t_eval`. None if the solver fails."""
    if not (np.isfinite(y0).all() and np.isfinite(f(span[0], y0)).all()):
        return None  # SciPy's first step would never end
    first = method.first_step and min(method.first_step, abs(span[1] - span[0]))
    options.update(rtol=method.rtol, atol=method.atol, max_step=method.max_step, first_step=first)
    result = integrate.solve_ivp(f, span, y0, method.name, **options)
    return (result.sol or result.y.T) if result.success else None


@dataclass(frozen=True, repr=False)
class Flow(Problem):
    """A row y(t) for each time. Its operands are (times, *parameters).

    The first parameter is t0, and the times are in order, away from it.
    """

    slope: Routine  # f(t, y, *parameters)
    start: Routine  # y0(*parameters)
    method: Method

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return operands[0].shape + self.start.shape, self.start.dtype

    @property
    def traceable(self) -> Function | None:
        return self._stepped if self.method.name in TABLEAUX else None

    def _stepped(self, times: Array, *parameters: Array) -> Array:
        def f(t: Array, y: Array) -> Array:
            return self.slope(t, y, *parameters)

        return runge_kutta.integrate(f, times, parameters[0], self.start(*parameters), self.method)

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        if self.traceable:
            return routine_of(self.traceable, *kinds_of(operands)).given(*operands, is_long=True)()
        times, *parameters = operands
        t0, method = parameters[0], self.method
        f, y0 = self.slope.given(*parameters), self.start.given(*parameters)()
        failed = np.full((len(times), len(y0)), np.nan, y0.dtype)
        ordered = np.append(t0, times) * (1 if times[-1] >= t0 else -1)
        if not np.all(np.diff(ordered) >= 0):
            return failed
        if times[-1] == t0:
            return np.tile(y0, (len(times), 1))
        if method.name == "LSODA":  # whose steps odeint takes without Python
            rows, report = integrate.odeint(
                f, y0, np.append(t0, times), full_output=True, tfirst=True, mxstep=_MOST_STEPS,
                rtol=method.rtol, atol=method.atol, tcrit=method.critical_times or None,
                hmax=0 if method.max_step == np.inf else method.max_step,
            )  # fmt: skip
            return rows[1:] if report["message"] == "Integration successful." else failed
        _, first, repeated = np.unique(ordered[1:], return_index=True, return_inverse=True)
        rows = _by_scipy(f, (t0, times[-1]), y0, method, t_eval=times[first])
        return failed if rows is None else rows[repeated]

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        times, *parameters = operands
        live = None if live is None else expand(live, x.shape)
        g = masked(live, unless_failed(g, x))
        shares: Shares = {}
        if 0 in wanted:
            flags = [True, True] + [False] * len(parameters)
            (slopes,) = run_batched(self.slope.graph, [times, x, *parameters], flags)
            shares[0] = np.sum(g * masked(live, slopes), axis=1), None
        if not (moved := tuple([k - 1 for k in wanted if k])):
            return shares
        kinds = kinds_of(parameters[k] for k in moved)
        count, size = sum(parameters[k].size for k in moved), x.shape[1]
        is_cheap = self.method.name in EXPLICIT or (count + 1) * size <= _MOST_STIFF_STATES
        if count <= _MOST_SENSITIVITIES and is_cheap:
            directions = unpacked(np.eye(count), kinds)
            both = _with_tangents(self, moved, count)(times, *parameters, *directions)
            tangents = both[:, size:].reshape(len(times), count, size)
            flat = np.einsum(
                "tn,tpn->p", g, tangents if live is None else masked(live[:, None], tangents)
            )
        else:
            flat = _Adjoint(self, moved)(g, times, *parameters)
        if may_jump(self.slope, [1, *[k + 2 for k in moved]]) and (
            nudged := moved[moved[0] == 0 :]
        ):
            flat = flat * self._nan_at_jumps(times, parameters, nudged)
        used = any_live(live)
        pieces = unpacked(masked(used, flat.real), kinds)
        return shares | {k + 1: (piece, used) for k, piece in zip(moved, pieces, strict=True)}

    def _nan_at_jumps(self, times: Array, parameters: list[Array], moved: tuple[int, ...]) -> Array:
        t0, end = stop_gradient(bare(parameters[0])), stop_gradient(bare(times))[-1]
        times = t0 + (end - t0) * np.array([0.25, 0.5, 0.75, 1])
        rtol = min(float(np.max(self.method.rtol)), _JUMP_RTOL)
        atol = min(float(np.max(self.method.atol)), _JUMP_ATOL)
        # Python's steps would hardly end where the solution chatters along a jump.
        name = self.method.name if self.traceable or self.start.dtype != REAL else "LSODA"
        fine = replace(self, method=self.method._replace(name=name, rtol=rtol, atol=atol))

        def along(parameters: list[Array], directions: list[Array]) -> Array:
            rows = _with_tangents(fine, moved, 1)(
                times, *parameters, *[x[None] for x in directions]
            )
            return rows[:, self.start.shape[0] :]

        return nan_at_jumps(partial(fine, times), along, parameters, moved, (rtol, atol))


def _pushed(
    function: Function, args: Sequence[Array], moved: Sequence[int], directions: Sequence[Array]
) -> tuple[Array, Array]:
    """The function's value, and its derivative along each row of the directions."""
    recording = Recording(of_some(function, args, moved), [args[k] for k in moved])
    linear = recording.transposed()
    row = capture(lambda *tangents: linear.pull(tangents), kinds_of(recording.inputs))
    return recording.value(), run_batched(row, directions, [True] * len(directions))[0]


def _flat_gradient(
    function: Function, args: Sequence[Array], moved: Sequence[int], weights: Array
) -> Array:
    recording = Recording(of_some(function, args, moved), [args[k] for k in moved])
    return np.concatenate([np.ravel(each) for each in recording.pull([weights])])


@lru_cache(maxsize=MOST_KEPT)
def _with_tangents(flow: Flow, moved: tuple[int, ...], count: int) -> Flow:
    """The flow of y and of `count` tangents. Further parameters give their directions."""
    kinds, (size,) = flow.start.kinds, flow.start.shape

    def slope(t: Array, both: Array, *rest: Array) -> Array:
        parameters, directions = split(rest, len(kinds))
        f, tangents = _pushed(
            flow.slope,
            [t, both[:size], *parameters],
            [1, *[k + 2 for k in moved]],
            [both[size:].reshape(count, size), *directions],
        )
        return np.concatenate([f, tangents.ravel()])

    def start(*rest: Array) -> Array:
        parameters, directions = split(rest, len(kinds))
        y0, tangents = _pushed(flow.start, parameters, moved, directions)
        if 0 in moved:  # a later start lags behind
            tangents = tangents - directions[0][:, None] * flow.slope(
                parameters[0], y0, *parameters
            )
        return np.concatenate([y0, tangents.ravel()])

    rest = [*kinds, *[((count, *kinds[k][0]), kinds[k][1]) for k in moved]]
    state = [((), REAL), ((size * (count + 1),), flow.start.dtype)]
    rtol, atol = flow.method.rtol, flow.method.atol
    if isinstance(rtol, tuple):
        rtol *= count + 1
    if isinstance(atol, tuple) or not atol:  # tangents start at 0, where only this tolerance counts
        own = np.broadcast_to(atol, size)
        others = np.where(own > 0, own, np.min(rtol) * _FLOOR)
        atol = tuple(np.append(own, np.tile(others, count)).tolist())
    method = flow.method._replace(rtol=rtol, atol=atol, is_scipys=False)
    return Flow(routine_of(slope, *state, *rest), routine_of(start, *rest), method)


@dataclass(frozen=True, repr=False)
class _Adjoint(Problem):
    """The gradient of Σ g y in the `moved` parameters. Its operands are (g, times, *parameters)."""

    flow: Flow
    moved: tuple[int, ...]

    @property
    def _kinds(self) -> list[Kind]:
        return [self.flow.start.kinds[k] for k in self.moved]

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return (sum(operands[k + 2].size for k in self.moved),), REAL

    def _rates(self, t: Array, y: Array, adjoint: Array, *parameters: Array) -> Array:
        """The slope of the adjoint, and of the gradient that it gathers."""
        moved = [1, *[k + 2 for k in self.moved]]
        return -_flat_gradient(self.flow.slope, [t, y, *parameters], moved, adjoint)

    def _rate_slopes(self, t: Array, y: Array, *parameters: Array) -> Array:
        rates = jacobian(lambda adjoint: self._rates(t, y, adjoint, *parameters))
        return rates(np.zeros(y.shape, y.dtype))

    def _at_start(self, adjoint: Array, *parameters: Array) -> Array:
        t0, y0 = parameters[0], self.flow.start(*parameters)
        flat = _flat_gradient(self.flow.start, parameters, self.moved, adjoint)
        if 0 in self.moved:
            lag = (adjoint @ self.flow.slope(t0, y0, *parameters)).real
            return flat - lag * (np.arange(len(flat)) == 0)
        return flat

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        g, times, *parameters = operands
        flow, size, t0 = self.flow, g.shape[1], parameters[0]
        state = np.zeros(size + self.kind(*operands)[0][0], g.dtype)  # type: ignore[arg-type]
        if not (scale := np.abs(g).max()):
            return state[size:].real
        (t, y), kinds = flow.slope.kinds[:2], flow.start.kinds
        rates = routine_of(self._rates, t, y, y, *kinds).given(*parameters)
        # The solution is kept from a forward pass, since integrating it backwards is unstable.
        f, y0 = flow.slope.given(*parameters), flow.start.given(*parameters)()
        path = _by_scipy(f, (t0, times[-1]), y0, flow.method, dense_output=True)
        rtol = np.min(flow.method.rtol)
        method = flow.method._replace(rtol=rtol, atol=rtol * _FLOOR, first_step=None)
        options: dict[str, Function] = {}
        if method.name not in EXPLICIT:
            slopes = routine_of(self._rate_slopes, t, y, *kinds).given(*parameters)

            def sparse_jacobian(t: float, _: np.ndarray) -> sparse.csc_array:
                matrix = sparse.csc_array(slopes(t, path(t)))
                matrix.resize(len(state), len(state))
                return matrix

            method, options = method._replace(name="Radau"), {"jac": sparse_jacobian}
        for row, span in zip(g[::-1], pairwise([*times[::-1], t0]), strict=True):
            state[:size] += row / scale
            if span[0] != span[1] and state.any():
                rows = path and _by_scipy(
                    lambda t, z: rates(t, path(t), z[:size]),
                    span,
                    state,
                    method,
                    t_eval=span[1:],
                    **options,
                )
                if rows is None:
                    return state[size:].real * np.nan
                (state,) = rows
        at_start = routine_of(self._at_start, y, *kinds).given(*parameters)
        return scale * (state[size:].real + at_start(state[:size]))

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        """g . x is the derivative of the same sum along g, which one tangent gives."""
        flow, directions = _with_tangents(self.flow, self.moved, 1), unpacked(g[None], self._kinds)

        def along(weights: Array, *rest: Array) -> Array:
            return np.sum(weights * flow(*rest, *directions)[:, weights.shape[1] :]).real

        return pulled_through(along, operands, wanted, (np.array(1.0), None))
