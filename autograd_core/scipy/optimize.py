"""`scipy.optimize`. SciPy finds x, and the equation that x meets gives its derivatives.

They are in every Tensor that the function takes in `args` or closes over.
"""

import copy
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import scipy.optimize as so
from scipy.optimize import *  # noqa: F403

from autograd_core.graph.errors import UnknownValueError
from autograd_core.numpy_api.operands import known, operand
from autograd_core.ops.elementwise import where
from autograd_core.scipy._nonlinear import captured_root, differentiable, newton_iteration
from autograd_core.scipy._optimality import (
    Constraint,
    Limits,
    constrained,
    limits_of,
    stationarity,
)
from autograd_core.scipy._routines import PartialResult, Values
from autograd_core.transforms.derivatives import grad
from autograd_core.transforms.implicit import with_undefined_slopes
from autograd_core.typing import Array, ArrayLike, Function

__all__ = so.__all__

Result: TypeAlias = so.OptimizeResult | PartialResult
Options = dict[str, object] | None


def _of_x(function: object, args: object, item: int | None = None) -> Any:
    """The function of x alone, or of that item of its result. None if it is no function."""
    if not callable(function):
        return None
    args = args if isinstance(args, tuple) else (args,)
    return lambda x: function(x, *args) if item is None else function(x, *args)[item]


def _with_slopes(fun: Function, jac: object, args: object) -> list[Any]:
    """The function and its derivative, which `jac=True` says that it returns too."""
    is_joint = not callable(jac) and not isinstance(jac, str) and bool(jac)
    if is_joint:
        return [_of_x(fun, args, 0), _of_x(fun, args, 1)]
    return [_of_x(fun, args), _of_x(jac, args)]


def _refuse_unknown(**options: object) -> None:
    for name, value in options.items():
        if value:
            raise UnknownValueError(f"Under jit and vmap, a solver does not take {name}=.")


def _x_of(result: so.OptimizeResult) -> np.ndarray:
    return result.x if result.success else result.x * np.nan


def _completed(result: so.OptimizeResult, **fields: Array) -> so.OptimizeResult:
    """The result with these fields. Its other estimates vary too, by the solver's own steps."""
    for name, value in result.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and name not in fields:
            result[name] = with_undefined_slopes(value, [fields["x"]])
    result.update(fields)
    return result


def _bracketing(solver: Function) -> Function:
    def solve(
        f: Function,
        a: ArrayLike,
        b: ArrayLike,
        args: object = (),
        xtol: float = 2e-12,
        rtol: float = 4 * np.finfo(float).eps,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Array | tuple[Array, so.RootResults]:
        values, function = Values(), _of_x(f, args)
        settings = {"xtol": xtol, "rtol": rtol, "maxiter": maxiter, "full_output": True}
        with suppress(UnknownValueError):
            x, report = values.run(solver, values.returning(f), a, b, args, **settings, disp=disp)
            if values.met_tensor:
                x = report.root = differentiable(x, function, report.converged)
            return (x, report) if full_output else x
        _refuse_unknown(full_output=full_output)
        settings = known(settings)

        def search(a: float, b: float, f: Function) -> float:
            x, report = solver(f, a, b, **settings, disp=False)
            return x if report.converged else np.nan

        return captured_root(function, search, [a, b], [function], [f, args])

    solve.__name__ = solve.__qualname__ = solver.__name__
    solve.__doc__ = f"""The x between a and b at which f(x, *args) = 0.

    >>> import autograd_core as ag
    >>> ag.grad(lambda a: {solver.__name__}(lambda x: x * x - a, 0, 3))(4.0).round(9)
    np.float64(0.25)
    """
    return solve


brentq, brenth, bisect = map(_bracketing, (so.brentq, so.brenth, so.bisect))


def newton(
    func: Function,
    x0: ArrayLike,
    fprime: Function | None = None,
    args: Sequence[object] = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: ArrayLike | None = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Array | tuple:
    """The x near x0 at which func(x, *args) = 0, by Newton's, Halley's or the secant method."""
    values, given = Values(), [func, fprime, fprime2]
    functions = [_of_x(each, tuple(args)) for each in given]
    with suppress(UnknownValueError):
        f, slope, curvature = values.returning(given)
        result = values.run(
            so.newton, f, x0, slope, args, tol, maxiter, curvature, x1, rtol, True, disp
        )
        x, report = result[:2]
        if values.met_tensor:
            x = differentiable(x, functions[0], getattr(report, "converged", report))
            if np.size(x) > 1:
                result = result._replace(root=x)
            else:
                report.root, result = x, (x, report)
        return result if full_output else x
    _refuse_unknown(full_output=full_output)
    (tol, rtol, maxiter), x0, roots = known((tol, rtol, maxiter)), operand(x0), [*given, args]
    if x0.size == 1:
        if x1 is None:
            x1 = x0 * (1 + 1e-4) + where(x0 >= 0, 1e-4, -1e-4)  # as SciPy begins
        iteration = partial(newton_iteration, tol, rtol, maxiter)
        return captured_root(functions[0], iteration, [x0, x1], functions, roots, is_traceable=True)

    def search(x0: np.ndarray, f: Function, slope: Function, curvature: Function) -> np.ndarray:
        x, converged, _ = so.newton(f, x0, slope, (), tol, maxiter, curvature, full_output=True)
        return np.where(converged, x, np.nan)

    return captured_root(functions[0], search, [x0], functions, roots)


def fixed_point(
    func: Function,
    x0: ArrayLike,
    args: Sequence[object] = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Array:
    """The x near x0 at which func(x, *args) = x."""
    values, function = Values(), _of_x(func, tuple(args))

    def residual(x: Array) -> Array:
        return operand(function(x)) - x

    with suppress(UnknownValueError):
        x = values.run(so.fixed_point, values.returning(func), x0, args, xtol, maxiter, method)
        return differentiable(x, residual) if values.met_tensor else x
    settings = known((xtol, maxiter, method))
    return captured_root(
        residual, lambda x0, f: so.fixed_point(f, x0, (), *settings), [x0], [function], [func, args]
    )


def fsolve(
    func: Function,
    x0: ArrayLike,
    args: object = (),
    fprime: Function | None = None,
    full_output: bool = False,
    *more: object,
    **options: object,
) -> Array | tuple:
    """The vector x near x0 at which func(x, *args) = 0."""
    values, functions = Values(), _with_slopes(func, fprime, args)
    with suppress(UnknownValueError):
        f, slopes = values.returning([func, fprime])
        x, report, status, message = values.run(
            so.fsolve, f, x0, args, slopes, True, *more, **options
        )
        if values.met_tensor:
            x = differentiable(x, functions[0], status == 1)
        if status == 0 and not full_output:
            raise TypeError(message)
        if status != 1 and not full_output:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return (x, report, status, message) if full_output else x
    _refuse_unknown(full_output=full_output)
    more, options = known((more, options))

    def search(x0: np.ndarray, f: Function, slopes: Function | None) -> np.ndarray:
        x, _, status, _ = so.fsolve(f, x0, (), slopes, True, *more, **options)
        return x if status == 1 else x * np.nan

    return captured_root(
        functions[0], search, [operand(x0).ravel()], functions, [func, fprime, args]
    )


def root(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str = "hybr",
    jac: Function | bool | None = None,
    tol: float | None = None,
    callback: Function | None = None,
    options: Options = None,
) -> Result:
    """The result whose `x` makes fun(x, *args) zero, or as small as can be if that is longer."""
    values, functions = Values(), _with_slopes(fun, jac, args)
    function = functions[0]

    def residual(x: Array) -> Array:
        misfit = operand(function(x))
        if misfit.size == x.size:
            return misfit
        return grad(lambda x: np.sum(operand(function(x)) ** 2))(x)

    with suppress(UnknownValueError):
        f, slopes = values.returning([fun, jac])
        result = values.run(so.root, f, x0, args, method, slopes, tol, callback, options)
        if not values.met_tensor:
            return result
        x = differentiable(result.x, residual, result.success)
        return _completed(result, x=x, fun=operand(function(x)).reshape(np.shape(result.fun)))
    _refuse_unknown(callback=callback)
    tol, options = known((tol, options))

    def search(x0: np.ndarray, f: Function, slopes: Function | None) -> np.ndarray:
        return _x_of(so.root(f, x0, (), method, slopes, tol, None, options))

    start = operand(x0).ravel() if method.lower() in ("hybr", "lm") else x0
    x = captured_root(residual, search, [start], functions, [fun, jac, args])
    return PartialResult(x=x, fun=np.ravel(operand(function(x))))


def _on_values(constraint: Constraint, values: Values) -> Constraint:
    if isinstance(constraint, dict):
        return {k: values.returning(x) if callable(x) else x for k, x in constraint.items()}
    constraint = copy.copy(constraint)
    for name, part in vars(constraint).items():
        setattr(constraint, name, values.returning(part) if callable(part) else values.of(part))
    return constraint


def minimize(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str | Callable[..., so.OptimizeResult] | None = None,
    jac: Function | str | bool | None = None,
    hess: object = None,
    hessp: Function | None = None,
    bounds: Limits | None = None,
    constraints: Constraint | Sequence[Constraint] | None = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Options = None,
) -> Result:
    """The result whose `x` is a local minimum of fun(x, *args), and whose `fun` is its value.

    >>> import autograd_core as ag
    >>> ag.grad(lambda a: minimize(lambda x: (x[0] - 3 * a) ** 2, [0.0]).x[0])(1.0)
    np.float64(3.0)
    """
    values, functions = Values(), _with_slopes(fun, jac, args)
    is_one = isinstance(constraints, dict | so.LinearConstraint | so.NonlinearConstraint)
    listed = [constraints] if is_one else list(constraints or ())

    def objective(x: Array) -> Array:
        return operand(functions[0](x)).reshape(())[()]

    with suppress(UnknownValueError):
        f, *slopes = values.returning([fun, jac, hess, hessp])
        rules = [_on_values(each, values) for each in listed]
        settings = bounds, rules, tol, callback, options
        result = values.run(so.minimize, f, x0, args, method, *slopes, *settings)
        if not values.met_tensor:
            return result
        limits = limits_of(bounds, len(result.x))
        if listed:
            x = constrained(result.x, objective, limits, listed, result.success)
        else:
            x = differentiable(result.x, stationarity(objective, limits), result.success)
        return _completed(result, x=x, fun=objective(x))
    _refuse_unknown(callback=callback, constraints=listed, hessp=hessp)
    (tol, options), start = known((tol, options)), np.atleast_1d(operand(x0))
    limits = limits_of(bounds, start.size)

    def search(x0: np.ndarray, *rest: Any) -> np.ndarray:
        *sides, f, slopes, curvatures = rest
        box = so.Bounds(*sides, getattr(bounds, "keep_feasible", False)) if sides else None
        given = slopes or jac, curvatures or hess
        return _x_of(so.minimize(f, x0, (), method, *given, bounds=box, tol=tol, options=options))

    functions, roots = [*functions, _of_x(hess, args)], [fun, jac, hess, args]
    x = captured_root(stationarity(objective, limits), search, [start, *limits], functions, roots)
    return PartialResult(x=x, fun=objective(x))
