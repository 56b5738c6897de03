"""quad. A derivative is the integral of the integrand's, with Leibniz's terms at the limits."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import integrate

from autograd_core.graph.errors import UnknownValueError, UnsupportedError
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.ops.linalg import masked
from autograd_core.scipy._branches import branch_terms, sample
from autograd_core.scipy._initial_value import tolerances
from autograd_core.scipy._overriding import holds_tensor
from autograd_core.scipy._piecewise import Piecewise, Tracker
from autograd_core.scipy._routines import (
    REAL,
    Caller,
    Routine,
    TensorSeenError,
    Values,
    are_known,
    captured,
    routine_of,
    succeeded,
    traced_among,
    unpacked,
)
from autograd_core.scipy._switches import switches_of
from autograd_core.transforms.capture import kinds_of
from autograd_core.transforms.implicit import (
    Problem,
    Shares,
    any_live,
    of_some,
    unless_failed,
    with_undefined_slopes,
)
from autograd_core.transforms.jacobians import jacobian
from autograd_core.typing import Array, ArrayLike, Function

_OPTIONS = "epsabs", "epsrel", "limit", "points", "weight", "wvar", "wopts", "maxp1", "limlst"
_TOLERANCE = 1.49e-8
# Gauss's rule with this many nodes is at least as exact as QUADPACK's Kronrod rule with 21.
_GAUSS_NODES = 16
# Changes of branch are sought between so many even steps, and between the nodes that quad visits.
_EVEN_STEPS, _MOST_CROSSINGS = 1024, 10_000
_SHORTEST_PIECE = 1e-12  # as a share of what is searched


def _slopes(function: Function, args: Sequence[Array], moved: Sequence[int]) -> Array:
    """The function's derivatives, along a last axis, in the arguments at `moved`."""
    values = [args[k] for k in moved]
    blocks = jacobian(of_some(function, args, moved), tuple(range(len(moved))))(*values)
    flat = [x.reshape(*x.shape[: x.ndim - v.ndim], -1) for x, v in zip(blocks, values, strict=True)]
    return np.concatenate(flat, axis=-1)


def _weight(x: Array, name: str, wvar: Any, a: float, b: float) -> Array:
    if name.startswith("alg"):
        logs = {"loga": [x - a], "logb": [b - x], "log": [x - a, b - x]}.get(name[4:], [])
        return math.prod(map(np.log, logs), start=(x - a) ** wvar[0] * (b - x) ** wvar[1])
    return 1 / (x - wvar) if name == "cauchy" else getattr(np, name)(wvar * x)


@dataclass(frozen=True)
class _Derived:
    """Functions of (x, *parameters) that the derivative of an integral needs."""

    integrand: Routine
    moved: tuple[int, ...] = ()
    weight: tuple = ()

    def slopes(self, x: Array, *parameters: Array) -> Array:
        return _slopes(partial(self.integrand, x), parameters, self.moved)

    def as_right_side(self, x: Array, _: Array, *parameters: Array) -> Array:
        return self.integrand(x, *parameters) * (_weight(x, *self.weight) if self.weight else 1)


@dataclass(frozen=True)
class _PiecewiseSlopes(Piecewise):
    """Its state is the integral so far, on which nothing depends."""

    inner: Piecewise
    moved: tuple[int, ...]

    def slope(self, t: Array, z: Array, mode: Array, *parameters: Array) -> Array:
        return _slopes(partial(self.inner.slope, t, z[..., 0], mode), parameters, self.moved)

    def reset(self, t: Array, z: Array, crossing: Array, *parameters: Array) -> Array:
        zero = np.zeros(z.shape[:-1])
        across = self.inner.linearised(t, zero, crossing, *parameters)
        return z + _slopes(partial(across, zero), parameters, self.moved)


def _no_state(times: Array, width: int) -> np.ndarray:
    return np.zeros((len(times), width))


@dataclass(frozen=True, repr=False)
class _Integral(Problem):
    """Its operands are (a, b, *parameters). Its results are the integrals, then their errors."""

    integrand: Routine  # f(x, *parameters), with any shape
    options: tuple[tuple[str, Any], ...]
    traced: tuple[int, ...]  # the parameters that derivatives may be taken in
    weight: tuple  # the name of any weight function, wvar, and the limits
    piecewise: Piecewise | None = None  # the same integral, if its crossings add to it

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return (2, *self.integrand.shape), REAL

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        a, b, *parameters = operands
        f = cache(self.integrand.given(*parameters))  # the elements mostly share their nodes
        results, edges = np.zeros((2, *self.integrand.shape)), [a, b]
        if self.piecewise and a != b:
            tracker = Tracker(self.piecewise, Caller(parameters))
            places, results[0] = self._crossings(tracker, a, b)
            edges[1:1] = [] if self.weight else places
        for (start, end), index in product(pairwise(edges), np.ndindex(self.integrand.shape)):
            value, error, _, *trouble = integrate.quad(
                lambda x, index=index: f(x)[index], start, end, (), True, **dict(self.options)
            )
            results[:, *index] += np.nan if trouble else (value, error)
        return results

    def _searched(self, tracker: Tracker, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Places from a to b, between which the mode should change only once."""
        switches, sizes = tracker.system.switches, {}

        def size(x: float) -> float:
            sizes[x] = abs(tracker.call(switches.function.__call__, x, 0.0)).sum()
            return sizes[x]

        integrate.quad(size, a, b, (), True, **dict(self.options))
        nodes = np.array(sorted(sizes))
        weights = np.nan_to_num([sizes[x] for x in nodes]) * np.gradient(nodes)
        counting = np.flatnonzero(weights >= np.finfo(float).eps * weights.max())
        ends = nodes[np.clip(counting[[0, -1]] + [-1, 1], 0, len(nodes) - 1)]
        # A finite limit's own mode counts, as in Leibniz's terms, unless that is 0 / 0.
        mode = np.zeros(switches.count)
        for k, limit in enumerate(np.sort([a, b])):
            if np.isfinite(limit):
                gaps = tracker.call(switches.gaps, limit, 0.0, mode, mode)
                ends[k] = nodes[-k] if np.isnan(gaps).any() else limit
        grid = np.union1d(np.clip(nodes, *ends), np.linspace(ends[0], ends[1], _EVEN_STEPS + 1))
        return grid if a < b else grid[::-1]

    def _crossings(self, tracker: Tracker, a: np.ndarray, b: np.ndarray) -> tuple[list, np.ndarray]:
        """The places, in order from a to b, and what they add to the integral."""
        grid = self._searched(tracker, a, b)
        padded = np.pad(grid, (0, -len(grid) % _EVEN_STEPS), "edge").reshape(-1, _EVEN_STEPS)
        modes = np.concatenate([tracker.modes_at(row, _no_state(row, 1)) for row in padded])
        places: list[np.ndarray] = []
        total = np.zeros(self.integrand.shape)
        for k in np.flatnonzero(np.any(modes[1:] != modes[:-1], axis=1)):
            x, mode = grid[k], modes[k]
            while (found := tracker.first_change(_no_state, mode, x, grid[k + 1]))[1]:
                if len(places) == _MOST_CROSSINGS:
                    return [], total * np.nan
                crossing = tracker.crossing(_no_state, mode, found[0], grid[k + 1] - grid[k])
                x, mode = found[0], crossing[1]
                total = tracker.call(tracker.system.reset, x, total, crossing)
                places.append(x)
        # Between two changes at one place, as of a sign through 0, there may be only a pole.
        least, pairs = _SHORTEST_PIECE * abs(grid[-1] - grid[0]), pairwise([a, *places])
        return [x for last, x in pairs if min(abs(x - last), abs(b - x)) > least], total

    def pull(
        self, g: Array, live: Live, x: Array, operands: Sequence[Array], wanted: Sequence[int]
    ) -> Shares:
        parameters = operands[2:]
        shares: Shares = {}
        live = None if live is None else np.broadcast_to(live, x.shape)[0]
        used = any_live(live)
        g = masked(live, unless_failed(g[0], x[0]))
        for k, sign in (0, -1), (1, 1):
            if k in wanted:
                is_finite = np.isfinite(operands[k])
                edge = where(is_finite, self.integrand(operands[k], *parameters), 0)
                shares[k] = sign * np.sum(g * masked(live, edge)), used
        if moved := tuple([k - 2 for k in wanted if k > 1]):
            slopes = self._derivative(moved)(*operands)[0]
            flat = np.tensordot(
                g, slopes if live is None else masked(live[..., None], slopes), g.ndim
            )
            pieces = unpacked(flat, kinds_of(parameters[k] for k in moved))
            shares |= {k + 2: (piece, used) for k, piece in zip(moved, pieces, strict=True)}
        return shares

    def _derivative(self, moved: tuple[int, ...]) -> _Integral:
        (x, *kinds), inner = self.integrand.kinds, self.piecewise
        if inner:
            inner.switches.require_smooth_rules()
        else:
            right_side = routine_of(
                _Derived(self.integrand, weight=self.weight).as_right_side, x, x, *kinds
            )
            switches = switches_of(right_side, self.traced, moved)
            inner = Piecewise(switches) if switches else None
        return replace(
            self,
            integrand=routine_of(_Derived(self.integrand, moved).slopes, x, *kinds),
            piecewise=inner and _PiecewiseSlopes(inner.switches, inner, moved),
        )


def _tolerances(options: dict) -> tuple[float, float]:
    return options.get("epsrel", _TOLERANCE) or _TOLERANCE, options.get("epsabs", _TOLERANCE)


def _by_fixed_rule(f: Callable[[Array], Array], a: Array, b: Array, options: dict) -> Array:
    """The integral by Gauss's rule on intervals that suit f, for an f that is no graph."""
    if "weight" in options:
        raise UnsupportedError("With weight=, quad's integrand must not branch on x or convert it.")
    low, high = known(a), known(b)
    if np.isinf(low) and np.isinf(high):
        zero = np.array(0.0)
        return _by_fixed_rule(f, a, zero, options) + _by_fixed_rule(f, zero, b, options)
    if np.isinf(low):
        return -_by_fixed_rule(f, b, a, options)

    def stretched(u: float) -> Array:
        if np.isinf(high):
            return np.sign(high) * f(a + np.sign(high) * u / (1 - u)) / (1 - u) ** 2
        return (b - a) * f(a + (b - a) * u)

    breaks = [(x - low) / (high - low) for x in options.get("points", ())]
    tolerances = _tolerances(options)[::-1]
    report = integrate.quad_vec(
        Values().returning(stretched), 0, 1, *tolerances, points=breaks, full_output=True
    )[2]
    nodes, weights = np.polynomial.legendre.leggauss(_GAUSS_NODES)
    starts, stops = np.sort(report.intervals, axis=0).T[:, :, None]
    places = np.ravel(starts + (stops - starts) * (nodes + 1) / 2)
    samples = [sample(stretched, u) for u in places]
    values = np.stack([each.value for each in samples])
    total = np.ravel((stops - starts) / 2 * weights) @ values
    total = total + branch_terms(stretched, samples, np.abs(known(values)).max(), True)
    return operand(total if report.success else total * np.nan)


def quad(
    func: Function,
    a: ArrayLike,
    b: ArrayLike,
    args: object = (),
    full_output: bool = False,
    *more: object,
    complex_func: bool = False,
    **options: Any,
) -> tuple:
    """The integral of func(x, *args) from a to b, and an estimate of its error.

    It has derivatives in its limits, and in every Tensor that `func` takes or closes over.

    >>> import autograd_core as ag
    >>> ag.grad(lambda k: quad(lambda x: np.exp(-k * x), 0, np.inf)[0])(2.0).round(9)
    np.float64(-0.25)
    """
    options.update(zip(_OPTIONS, more, strict=False))
    if max(loose := known(_tolerances(options))) > _TOLERANCE and tolerances(*loose)[0] < loose[0]:
        # A mere share may leave the same nodes, and so show none of the error.
        options["epsrel"], options["epsabs"] = np.minimum(loose, _TOLERANCE).tolist()
    with suppress(TensorSeenError):
        values = Values(stops=True)
        given = values.returning(func), a, b, args, full_output
        return values.run(integrate.quad, *given, complex_func=complex_func, **options)
    extra = args if isinstance(args, tuple) else (args,)
    if complex_func:
        x, y = (
            quad(lambda *args, part=part: part(func(*args)), a, b, args, full_output, **options)
            for part in (np.real, np.imag)
        )
        reports = [{"real": x[2:], "imag": y[2:]}] if full_output else []
        return x[0] + 1j * y[0], x[1] + 1j * y[1], *reports
    if options.get("weight") and holds_tensor(a, b, options.get("wvar")):
        raise UnsupportedError("With weight=, quad has no derivatives in its limits or in wvar.")
    options = {name: known(value) for name, value in options.items() if value is not None}
    low, high = limits = [cast(operand(each), REAL).reshape(())[()] for each in (a, b)]

    def f(x: Array) -> Array:
        return cast(operand(func(x, *extra)), REAL).reshape(())[()]

    try:
        graph, parameters = captured(lambda x: [f(x)], [((), REAL)], [func, args])
    except TypeError:  # it branches on x, converts it, or has effects
        integral, on_values = None, Values().returning(f)
    else:
        settings = tuple((k, tuple(x) if np.ndim(x) else x) for k, x in options.items())
        weight = (
            (options["weight"], dict(settings)["wvar"], *map(float, known(limits)))
            if "weight" in options
            else ()
        )
        integral = _Integral(Routine(graph), settings, traced_among(parameters), weight)
        if not are_known(limits, parameters):
            if full_output:
                raise UnknownValueError("Under jit and vmap, quad takes no full_output.")
            value, error = succeeded(integral(*limits, *parameters))
            return value, stop_gradient(error)
        on_values = integral.integrand.given(*known(parameters))
    found, error, report, *trouble = integrate.quad(on_values, *known(limits), (), True, **options)
    if integral:
        value = integral(*limits, *parameters, found=np.array([found, error]))[0]
    else:
        value = _by_fixed_rule(f, low, high, options)
        value = found + (value - stop_gradient(value))
    if trouble:
        value = with_undefined_slopes(found, [value])
        if not full_output:
            warnings.warn(trouble[0], integrate.IntegrationWarning, stacklevel=2)
    return (value, error, report, *trouble) if full_output else (value, error)
