"""solve_ivp and odeint."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import integrate
from scipy.optimize import OptimizeResult

from autograd_core.graph.errors import UnknownValueError
from autograd_core.graph.trace import bare
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import cast
from autograd_core.scipy._nonlinear import differentiable
from autograd_core.scipy._routines import (
    REAL,
    PartialResult,
    TensorSeenError,
    Values,
    are_known,
)
from autograd_core.scipy._runge_kutta import Method
from autograd_core.scipy._system import System
from autograd_core.transforms.capture import COMPILING
from autograd_core.typing import Array, ArrayLike, Function

_ODEINT_TOLERANCE = 1.49012e-8
_FINEST_RTOL = 1e-12  # below which rounding decides the steps
_TIGHTENED: ContextVar[tuple[float, list[float]] | None] = ContextVar("tightened", default=None)


@contextmanager
def tightened(share: float) -> Iterator[list[float]]:
    """Within it, `solve_ivp` and `odeint` take this share of their tolerances, except under `jit`.

    `quad` takes its default ones in place of any that are looser.
    The change in a result shows the solvers' error. The list gathers the rtol that each was given.

    >>> with tightened(1e-6) as given:
    ...     error = solve_ivp(lambda t, y: y, (0, 1), [1.0]).y[0, -1] - np.e
    >>> given, bool(abs(error) < 1e-8)
    ([0.001], True)
    """
    given: list[float] = []
    token = _TIGHTENED.set((share, given))
    try:
        yield given
    finally:
        _TIGHTENED.reset(token)


def tolerances(rtol: ArrayLike, atol: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    if not (setting := _TIGHTENED.get()) or COMPILING.get():  # compiled code would keep them
        return rtol, atol
    share, given = setting
    given.append(float(np.max(known(rtol))))
    share = max(share, _FINEST_RTOL / max(given[-1], _FINEST_RTOL))
    return np.multiply(known(rtol), share), np.multiply(known(atol), share)


@dataclass(frozen=True)
class _DenseOutput:
    """`sol`: the solution at any times, which may be Tensors."""

    system: System
    end: Array
    on_values: integrate.OdeSolution | None = None
    success: bool = True

    def __call__(self, t: ArrayLike) -> Array:
        t, system = cast(operand(t), REAL), self.system
        order = np.argsort(bare(t.ravel() * np.sign(self.end - system.t0)))
        times = np.take(t, order)
        if self.on_values is not None and are_known(t):
            found = self.on_values(known(times)).T
            rows = system.at(times, found) if self.success else system.failed(found)
        else:
            rows = _captured_rows(system, times, self.end)
        return np.take(rows, np.argsort(order), axis=0).T.reshape(-1, *t.shape)


def _captured_rows(system: System, times: Array, end: Array) -> Array:
    """SciPy goes on to the end, which decides its last step and its success."""
    return system.at(np.append(times, end))[:-1]


class _NativeResult(OptimizeResult):
    """A success in compiled steps. For its message and its counts, SciPy takes them again."""

    def __init__(self, solve: Callable[[], OptimizeResult], **fields: Array) -> None:
        super().__init__(fields, success=True, status=0, sol=None, t_events=None, y_events=None)
        object.__setattr__(self, "_solve", cache(solve))

    def __missing__(self, name: str) -> object:
        if name not in ("message", "nfev", "njev", "nlu"):
            raise KeyError(name)
        return self._solve()[name]


def _hashable(option: ArrayLike | None) -> Any:
    value = None if option is None else np.asarray(known(option), float).tolist()
    return tuple(value) if isinstance(value, list) else value


def _event_times(system: System, event: Function, times: np.ndarray) -> Array:
    def residual(times: Array) -> Array:
        return np.stack([event(t, y) for t, y in zip(times, system.at(times), strict=True)])

    return differentiable(times, residual, may_jump=False) if len(times) else times


def solve_ivp(
    fun: Function,
    t_span: Sequence[ArrayLike],
    y0: ArrayLike,
    method: str | type = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Sequence[object] | None = None,
    **options: Any,
) -> OptimizeResult | PartialResult:
    """The result whose `y` solves y' = fun(t, y, *args) from y0, over `t_span`.

    It has derivatives in y0, the times, and every Tensor that `fun` takes or closes over. Under
    `jit` and `vmap`, give `t_eval` or `dense_output`, since the steps are not known beforehand.

    >>> import autograd_core as ag
    >>> def final(rate):
    ...     return solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], rtol=1e-8).y[0, -1]
    >>> ag.grad(final)(0.0).round(6)
    np.float64(-1.0)
    """
    if _TIGHTENED.get():
        given = Method._field_defaults | options
        options["rtol"], options["atol"] = tolerances(given["rtol"], given["atol"])

    def by_scipy(values: Values, f: Function) -> OptimizeResult:
        given = (
            {**options, "jac": values.returning(options["jac"])}
            if callable(options.get("jac"))
            else options
        )
        rest: tuple = method, t_eval, dense_output, values.returning(events), vectorized, args
        return values.run(integrate.solve_ivp, f, t_span, y0, *rest, **given)

    with suppress(TensorSeenError):
        values = Values(stops=True)
        return by_scipy(values, values.returning(fun))
    extra = () if args is None else args
    names = "rtol", "atol", "max_step", "first_step"
    settings = {name: _hashable(options[name]) for name in names if name in options}
    system = System(
        lambda t, y: fun(t, y[:, None] if vectorized else y, *extra),
        t_span[0],
        y0,
        Method(method, **settings),
        [fun, args],
    )
    end = cast(operand(t_span[1]), REAL)[()]
    times = None if t_eval is None else cast(operand(t_eval), REAL)
    if not ((f := system.on_values()) and are_known(end, times)):
        if events is not None or not system.flow:
            raise UnknownValueError("Under jit and vmap, solve_ivp takes no events, and no `if`.")
        fields = {} if times is None else {"t": times, "y": _captured_rows(system, times, end).T}
        sol = _DenseOutput(system, end) if dense_output else None
        return PartialResult("It has `t` and `y` only with t_eval.", **fields, sol=sol, status=0)

    def on_columns(t: float, y: np.ndarray, *_: object) -> np.ndarray:
        return np.stack([f(t, column) for column in y.T], axis=1)

    solve = partial(by_scipy, Values(), on_columns if vectorized else lambda t, y, *_: f(t, y))
    is_plain = events is None and not dense_output and set(options) <= set(names)
    if is_plain and times is not None and system.flow and system.flow.traceable:
        rows = system.flow(np.append(times, end), *system.parameters)
        if np.isfinite(known(rows)).all():
            return _NativeResult(solve, t=times.copy(), y=rows[:-1].T)
    result = solve()
    at = system.at if result.success else lambda times, found: system.failed(found)
    if events is not None:
        for k, event in enumerate([events] if callable(events) else events):
            found, rows = result.t_events[k], result.y_events[k]
            when = _event_times(system, lambda t, y, event=event: event(t, y, *extra), found)
            if len(found):
                result.t_events[k] = when if result.success else system.failed(found)
                result.y_events[k] = at(when, rows)
                end = when[-1] if result.status == 1 and found[-1] in result.t[-1:] else end
    if times is None:
        last = [end] if result.success else result.t[1:][-1:]
        times = np.concatenate([operand([system.t0]), result.t[1:-1], operand(last)])
    result.t = times[: len(result.t)]
    if len(result.t):
        result.y = at(result.t, result.y.T).T
    if dense_output:
        result.sol = _DenseOutput(system, end, result.sol, result.success)
    return result


def odeint(
    func: Function,
    y0: ArrayLike,
    t: ArrayLike,
    args: Sequence[object] = (),
    Dfun: Function | None = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: int | None = None,
    mu: int | None = None,
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    tcrit: ArrayLike | None = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    *more: int,
    tfirst: bool = False,
    **options: int,
) -> Array | tuple[Array, dict[str, object]]:
    """A row y(t) for each time, where y' = func(y, t, *args) and y(t[0]) = y0. See `solve_ivp`."""
    rtol, atol = tolerances(*[_ODEINT_TOLERANCE if x is None else x for x in (rtol, atol)])

    def by_scipy(values: Values, f: Function, reports: bool) -> Any:
        rest: tuple = (
            args,
            values.returning(Dfun),
            col_deriv,
            reports,
            ml,
            mu,
            rtol,
            atol,
            tcrit,
            h0,
            hmax,
        )
        return values.run(integrate.odeint, f, y0, t, *rest, *more, tfirst=tfirst, **options)

    with suppress(TensorSeenError):
        values = Values(stops=True)
        return by_scipy(values, values.returning(func), full_output)
    times = cast(operand(t), REAL)
    method = Method(
        "LSODA",
        rtol=_hashable(rtol),
        atol=_hashable(atol),
        max_step=_hashable(hmax) or np.inf,
        critical_times=() if tcrit is None else _hashable(np.ravel(tcrit)),
    )
    system = System(
        lambda t, y: func(t, y, *args) if tfirst else func(y, t, *args),
        times[0],
        np.atleast_1d(operand(y0)),
        method,
        [func, args],
    )
    if not ((f := system.on_values()) and are_known(times)):
        if full_output or not system.flow:
            raise UnknownValueError("Under jit and vmap, odeint takes no full_output, and no `if`.")
        return system.at(times)
    in_order = (lambda t, y, *_: f(t, y)) if tfirst else (lambda y, t, *_: f(t, y))
    rows, report = by_scipy(Values(), in_order, True)
    success = report["message"].startswith(("Integration successful", "Nothing was done"))
    rows = system.at(times, rows) if success else system.failed(rows)
    return (rows, report) if full_output else rows
