"""The solution of y' = f(t, y). Its derivatives solve further equations, to the same tolerance.

For few parameters these are the sensitivity equations, and for many the adjoint equation.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import cast

import numpy as np
from scipy import sparse

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live
from autograd_core.numpy_api.operands import known
from autograd_core.ops.elementwise import stop_gradient, where
from autograd_core.ops.layout import expand
from autograd_core.ops.linalg import masked
from autograd_core.scipy import _runge_kutta as runge_kutta
from autograd_core.scipy._piecewise import Piecewise, Tracker, resolution, warn_of_jump
from autograd_core.scipy._routines import (
    MOST_KEPT,
    REAL,
    Caller,
    Routine,
    are_known,
    pushed,
    routine_of,
    unpacked,
)
from autograd_core.scipy._runge_kutta import TABLEAUX, Method
from autograd_core.scipy._stepping import Piece, by_odeint, by_scipy, pieces_of
from autograd_core.scipy._switches import switches_of
from autograd_core.transforms.batching import run_batched
from autograd_core.transforms.capture import Kind, kinds_of, split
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
# The absolute tolerance for a derivative that is given none, as a share of the relative one.
_FLOOR = 1e-3
_OFF_TIE = 1e-13  # a move that changes no slope, but ends a tie
# Explicit steps leave a stiff state an error as large as is allowed. The slope magnifies that, and
# with it the rate at which a threshold is crossed. Derivatives across one take at most this rtol.
_RTOL_AT_THRESHOLDS = 1e-7


class _SwitchedError(Exception):
    """Ends steps that were taken in the hope of no crossing."""


@dataclass(frozen=True, repr=False)
class Flow(Problem):
    """A row y(t) for each time. Its operands are (times, *parameters).

    The first parameter is t0, and the times are in order, away from it.
    """

    slope: Routine  # f(t, y, *parameters)
    start: Routine  # y0(*parameters)
    method: Method
    traced: tuple[int, ...]  # the parameters that derivatives may be taken in
    piecewise: Piecewise | None = None  # the same system, if its crossings must be followed

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return operands[0].shape + self.start.shape, self.start.dtype

    @property
    def traceable(self) -> Function | None:
        return self._stepped if self.method.name in TABLEAUX else None

    def _tracker(self, call: Function) -> Tracker | None:
        return Tracker(self.piecewise, call) if self.piecewise else None

    def _stepped(self, times: Array, *parameters: Array) -> Array:
        def call(method: Function, *args: Array) -> Array:
            return routine_of(method, *kinds_of([*args, *parameters]))(*args, *parameters)

        def f(*args: Array) -> Array:
            return call(self.extended, *args) if tracker else self.slope(*args, *parameters)

        tracker, y0 = self._tracker(call), self.start(*parameters)
        return runge_kutta.integrate(f, times, parameters[0], y0, self.method, tracker)

    def extended(self, t: Array, y: Array, mode: Array, *parameters: Array) -> Array:
        """The slope, continued smoothly past the boundaries of a mode wherever that is defined."""
        if not self.piecewise:
            return self.slope(t, y, *parameters)
        # Only the slope itself is right at a lasting tie, by slow work that the start is spared.
        is_first = t == parameters[0]
        own = self.slope(t, where(is_first, y + _OFF_TIE * (1 + y), y), *parameters)
        held = self.piecewise.slope(t, y, mode, *parameters)
        is_within = np.all(self.piecewise.switches.outcomes(t, y, mode, *parameters) == mode)
        return where((is_within & ~is_first) | ~np.isfinite(held), own, held)

    def pieces(self, end: np.ndarray, parameters: Sequence[np.ndarray]) -> list[Piece]:
        call, y0 = Caller(parameters), self.start.given(*parameters)()
        f, tracker = partial(call, self.extended), self._tracker(call)
        return list(pieces_of(f, parameters[0], end, y0, self.method, tracker))

    def _slope_and_mode(self, t: Array, y: Array, *parameters: Array) -> Array:
        switches = cast(Piecewise, self.piecewise).switches
        mode = switches.outcomes(t, y, np.full(switches.count, np.nan), *parameters)
        return np.concatenate([self.slope(t, y, *parameters), mode])

    def _in_one_mode(self, parameters: Sequence[np.ndarray]) -> Function:
        """The slope, for as long as the mode stays what it is just after the start."""
        both = routine_of(self._slope_and_mode, *self.slope.kinds).given(*parameters)
        t0, modes = float(parameters[0]), set()

        def slope(t: float, y: np.ndarray) -> np.ndarray:
            values = both(t, y)
            if t != t0:
                modes.add(values[len(y) :].tobytes())
            if len(modes) > 1:
                raise _SwitchedError
            return values[: len(y)]

        return slope

    def _following(self, moved: tuple[int, ...]) -> Flow:
        """This flow, with any crossings that bear on its derivatives in `moved` followed."""
        if piecewise := self.piecewise:
            piecewise.switches.require_smooth_rules()
        elif switches := switches_of(self.slope, self.traced, moved):
            piecewise = Piecewise(switches)
        else:
            return self
        method, switches = self.method._replace(is_scipys=False), piecewise.switches
        has_jumps = (
            self.piecewise or not switches.are_kinks
        )  # past a kink, the tangents' slope jumps
        if has_jumps and switches.read_state and method.name in EXPLICIT:
            method = method.tightened(_RTOL_AT_THRESHOLDS)
        return replace(self, method=method, piecewise=piecewise)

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
        if self.piecewise:
            if method.name == "LSODA" and self.piecewise.switches.are_kinks:
                with suppress(_SwitchedError):  # a guard such as maximum(y, 0) may never act
                    rows = by_odeint(self._in_one_mode(parameters), t0, times, y0, method)
                    if np.isfinite(rows).all():
                        return rows
            rows, direction = failed, np.sign(times[-1] - t0)
            for piece in reversed(self.pieces(times[-1], parameters)):
                within = direction * (times - piece.start) >= 0
                within &= direction * (piece.end - times) >= 0
                rows[within] = piece.path(times[within]).T if within.any() else 0
            return rows
        if method.name == "LSODA":
            return by_odeint(f, t0, times, y0, method)
        _, first, repeated = np.unique(ordered[1:], return_index=True, return_inverse=True)
        found = by_scipy(f, (t0, times[-1]), y0, method, t_eval=times[first])
        return failed if found is None else found[repeated]

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        times, *parameters = operands
        live = None if live is None else expand(live, x.shape)
        g = masked(live, unless_failed(g, x))
        shares: Shares = {}
        flow = self._following(moved := tuple([k - 1 for k in wanted if k]))
        if 0 in wanted:
            # At a crossing, or within the solver's error of one, take the side that tangents do.
            states = x if flow == self else flow(*operands)
            before = times - stop_gradient(np.sign(times - parameters[0]) * resolution(times))
            flags = [True, True] + [False] * len(parameters)
            (slopes,) = run_batched(self.slope.graph, [before, states, *parameters], flags)
            shares[0] = np.sum(g * masked(live, slopes), axis=1), None
        if not moved:
            return shares
        kinds = kinds_of(parameters[k] for k in moved)
        count, size = sum(parameters[k].size for k in moved), x.shape[1]
        is_cheap = self.method.name in EXPLICIT or (count + 1) * size <= _MOST_STIFF_STATES
        if count <= _MOST_SENSITIVITIES and is_cheap:
            directions = unpacked(np.eye(count), kinds)
            both = _with_tangents(flow, moved, count)(times, *parameters, *directions)
            tangents = both[:, size:].reshape(len(times), count, size)
            flat = np.einsum(
                "tn,tpn->p", g, tangents if live is None else masked(live[:, None], tangents)
            )
        else:
            flat = _Adjoint(flow, moved)(g, times, *parameters)
        can_tell = flow.piecewise and are_known(flat, g)
        if can_tell and np.isnan(known(flat)).any() and np.isfinite(known(g)).all():
            warn_of_jump()
        used = any_live(live)
        pieces = unpacked(masked(used, flat.real), kinds)
        return shares | {k + 1: (piece, used) for k, piece in zip(moved, pieces, strict=True)}


def _flat_gradient(
    function: Function, args: Sequence[Array], moved: Sequence[int], weights: Array
) -> Array:
    recording = Recording(of_some(function, args, moved), [args[k] for k in moved])
    return np.concatenate([np.ravel(each) for each in recording.pull([weights])])


@dataclass(frozen=True)
class _Tangents:
    """Extends a state by `count` tangents. Further parameters give their directions."""

    size: int
    moved: tuple[int, ...]
    count: int

    def split(self, both: Array, rest: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The state with the parameters, and the directions of those that move."""
        parameters, directions = split(rest, len(rest) - len(self.moved))
        tangents = both[self.size :].reshape(self.count, self.size)
        return [both[: self.size], *parameters], [tangents, *directions]

    def of(self, function: Function, both: Array, rest: Sequence[Array]) -> Array:
        """function(state, *parameters), with its tangents."""
        args, directions = self.split(both, rest)
        value, tangents = pushed(function, args, [0, *[k + 1 for k in self.moved]], directions)
        return np.concatenate([value, tangents.ravel()])


@dataclass(frozen=True)
class _PiecewiseTangents(Piecewise):
    inner: Piecewise
    tangents: _Tangents

    def slope(self, t: Array, z: Array, mode: Array, *parameters: Array) -> Array:
        return self.tangents.of(lambda y, *ps: self.inner.slope(t, y, mode, *ps), z, parameters)

    def reset(self, t: Array, z: Array, crossing: Array, *parameters: Array) -> Array:
        y, *own = self.tangents.split(z, parameters)[0]
        return self.tangents.of(self.inner.linearised(t, y, crossing, *own), z, parameters)


@lru_cache(maxsize=MOST_KEPT)
def _with_tangents(flow: Flow, moved: tuple[int, ...], count: int) -> Flow:
    """The flow of y and of `count` tangents. Further parameters give their directions."""
    kinds, (size,) = flow.start.kinds, flow.start.shape
    extension = _Tangents(size, moved, count)

    def slope(t: Array, both: Array, *rest: Array) -> Array:
        return extension.of(partial(flow.slope, t), both, rest)

    def start(*rest: Array) -> Array:
        parameters, directions = split(rest, len(kinds))
        y0, tangents = pushed(flow.start, parameters, moved, directions)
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
    inner = flow.piecewise
    piecewise = inner and _PiecewiseTangents(inner.switches, inner, extension)
    routines = routine_of(slope, *state, *rest), routine_of(start, *rest)
    return Flow(*routines, method, flow.traced, piecewise)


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

    def _rates(self, t: Array, y: Array, mode: Array, adjoint: Array, *parameters: Array) -> Array:
        """The slope of the adjoint, and of the gradient that it gathers."""
        moved = [1, *[k + 3 for k in self.moved]]
        return -_flat_gradient(self.flow.extended, [t, y, mode, *parameters], moved, adjoint)

    def _rate_slopes(self, t: Array, y: Array, mode: Array, *parameters: Array) -> Array:
        rates = jacobian(lambda adjoint: self._rates(t, y, mode, adjoint, *parameters))
        return rates(np.zeros(y.shape, y.dtype))

    def _across(
        self, adjoint: Array, t: Array, y: Array, crossing: Array, *parameters: Array
    ) -> Array:
        """The adjoint before a crossing, and what the gradient gains there."""
        across = cast(Piecewise, self.flow.piecewise).linearised(t, y, crossing, *parameters)
        return _flat_gradient(across, [y, *parameters], [0, *[k + 1 for k in self.moved]], adjoint)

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
        call, rtol = Caller(parameters), np.min(flow.method.rtol)
        name = flow.method.name if flow.method.name in EXPLICIT else "Radau"
        method = flow.method._replace(name=name, rtol=rtol, atol=rtol * _FLOOR, first_step=None)

        def carried_back(state: np.ndarray, span: tuple, piece: Piece) -> np.ndarray:
            def rates(t: float, z: np.ndarray) -> np.ndarray:
                return call(self._rates, t, piece.path(t), piece.mode, z[:size])

            def sparse_jacobian(t: float, _: np.ndarray) -> sparse.csc_array:
                matrix = sparse.csc_array(call(self._rate_slopes, t, piece.path(t), piece.mode))
                matrix.resize(len(state), len(state))
                return matrix

            if span[0] == span[1] or not state.any():
                return state
            options = {} if name in EXPLICIT else {"jac": sparse_jacobian}
            rows = by_scipy(rates, span, state, method, t_eval=span[1:], **options)
            return state * np.nan if rows is None else rows[0]

        # The solution is kept from a forward pass, since integrating it backwards is unstable.
        pieces = flow.pieces(times[-1], parameters)
        if not pieces or pieces[-1].end != times[-1]:
            return state[size:].real * np.nan
        rows, direction = list(zip(times, g / scale, strict=True)), np.sign(times[-1] - t0)
        for piece in reversed(pieces):
            now = piece.end
            if piece.crossing is not None:
                before = call(self._across, state[:size], now, piece.path(now), piece.crossing)
                state = before + np.append(np.zeros(size), state[size:])
            while rows and (direction * (rows[-1][0] - piece.start) > 0 or piece is pieces[0]):
                t, row = rows.pop()
                state, now = carried_back(state, (now, t), piece), t
                state[:size] += row
            state = carried_back(state, (now, piece.start), piece)
        return scale * (state[size:].real + call(self._at_start, state[:size]))

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        """g . x is the derivative of the same sum along g, which one tangent gives."""
        flow, directions = _with_tangents(self.flow, self.moved, 1), unpacked(g[None], self._kinds)

        def along(weights: Array, *rest: Array) -> Array:
            return np.sum(weights * flow(*rest, *directions)[:, weights.shape[1] :]).real

        return pulled_through(along, operands, wanted, (np.array(1.0), None))
