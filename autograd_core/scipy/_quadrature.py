"""quad. A derivative is the integral of the integrand's, with Leibniz's terms at the limits."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import integrate

from autograd_core.graph.errors import UnknownValueError, UnsupportedError
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live
from autograd_core.graph.trace import bare
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.ops.linalg import masked
from autograd_core.scipy._branches import branch_terms, sample
from autograd_core.scipy._jumps import may_jump, nan_at_jumps
from autograd_core.scipy._overriding import holds_tensor
from autograd_core.scipy._routines import (
    REAL,
    Routine,
    TensorSeenError,
    Values,
    are_known,
    captured,
    routine_of,
    succeeded,
    unpacked,
)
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


@dataclass(frozen=True)
class _Slopes:
    """An integrand's derivatives, along a last axis, in the arguments at `moved`."""

    integrand: Routine
    moved: tuple[int, ...]

    def __call__(self, *args: Array) -> Array:
        function = of_some(self.integrand, args, self.moved)
        blocks = jacobian(function, tuple(range(len(self.moved))))(*[args[k] for k in self.moved])
        return np.concatenate([x.reshape(*self.integrand.shape, -1) for x in blocks], axis=-1)


@dataclass(frozen=True, repr=False)
class _Integral(Problem):
    """Its operands are (a, b, *parameters). Its results are the integrals, then their errors."""

    integrand: Routine  # f(x, *parameters), with any shape
    options: tuple[tuple[str, object], ...]

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return (2, *self.integrand.shape), REAL

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        a, b, *parameters = operands
        f = cache(self.integrand.given(*parameters))  # the elements mostly share their nodes
        results = np.full((2, *self.integrand.shape), np.nan)
        for index in np.ndindex(self.integrand.shape):
            value, error, _, *trouble = integrate.quad(
                lambda x, index=index: f(x)[index], a, b, (), True, **dict(self.options)
            )
            results[:, *index] = np.nan if trouble else (value, error)
        return results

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
        if moved := tuple([k - 1 for k in wanted if k > 1]):
            integrand = routine_of(_Slopes(self.integrand, moved), *self.integrand.kinds)
            slopes = _Integral(integrand, self.options)(*operands)[0]
            flat = np.tensordot(
                g, slopes if live is None else masked(live[..., None], slopes), g.ndim
            )
            if may_jump(self.integrand, moved):
                flat = flat * self._nan_at_jumps(operands, [k + 1 for k in moved], slopes)
            pieces = unpacked(flat, kinds_of(operands[k + 1] for k in moved))
            shares |= {k + 1: (piece, used) for k, piece in zip(moved, pieces, strict=True)}
        return shares

    def _nan_at_jumps(self, operands: Sequence[Array], moved: list[int], slopes: Array) -> Array:
        def along(_: object, directions: list[Array]) -> Array:
            return stop_gradient(bare(slopes)) @ np.concatenate([np.ravel(x) for x in directions])

        options = dict(self.options)  # a jump that leaves one of the `points` falls between nodes
        return nan_at_jumps(
            lambda *args: self(*args)[:1],
            along,
            operands,
            moved,
            _tolerances(options),
            "points" in options,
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
        integral = _Integral(Routine(graph), settings)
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
