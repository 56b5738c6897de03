"""What the methods ask of the thing they minimise, always as a function of one flat vector."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ag
from mlp.optimizers import mistakes
from mlp.optimizers.compiling import PLAIN_CALL, prepare
from mlp.optimizers.objective import ObjectiveLike
from mlp.optimizers.parameters import Bounds, Layout

# A trial point outside a function's domain may raise these in place of returning NaN.
_OUTSIDE_DOMAIN = (ArithmeticError, np.linalg.LinAlgError)
# Above this many parameters, differentiating in all directions at once takes too much memory.
_BATCHED_HESSIAN_LIMIT = 24


class Point(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray

    @property
    def is_finite(self) -> bool:
        return abs(self.value) < np.inf and bool(np.isfinite(self.gradient).all())


class Problem:
    """A scalar function with its derivatives."""

    def value(self, x: np.ndarray) -> float:
        """The value at a trial point; NaN outside the function's domain."""
        try:
            return float(self._value(x))
        except _OUTSIDE_DOMAIN:
            return np.nan

    def probe(self, x: np.ndarray, bounds: Bounds | None) -> float:
        """The same at a point that no method chose, which the function may well refuse."""
        if bounds is not None and not np.array_equal(bounds.clip(x), x):
            return np.nan
        try:
            return self.value(x)
        except (ValueError, AssertionError):
            return np.nan

    def plain_value(self, x: np.ndarray) -> float:
        """The same from the function as its author wrote it, uncompiled."""
        return self.value(x)

    def point(self, x: np.ndarray) -> Point:
        """The value and gradient at a trial point; NaN outside the function's domain."""
        try:
            return self._point(x)
        except _OUTSIDE_DOMAIN:
            return Point(x, np.nan, np.full_like(x, np.nan))

    def check_shapes(self, x: np.ndarray, is_likelihood: bool = False) -> None:
        """Warn if the function broadcasts a column against a vector by mistake."""

    def start(self, x: np.ndarray) -> Point:
        """The value and gradient at the starting point, which must be finite."""
        point = self._point(x)
        if not point.is_finite:
            what = "gradient" if np.isfinite(point.value) else "value"
            raise ValueError(
                f"the function's {what} at x0 is NaN or infinite: "
                "check the data for such values, and start inside the function's domain"
            )
        return point

    def hvp(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The Hessian times a unit vector."""
        raise NotImplementedError

    def hessian(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def gauss_newton(self, x: np.ndarray) -> np.ndarray:
        return self.hessian(x)

    def _value(self, x: np.ndarray) -> Any:
        raise NotImplementedError

    def _point(self, x: np.ndarray) -> Point:
        raise NotImplementedError


class ObjectiveProblem(Problem):
    """An `Objective`, which brings its own compiled derivatives."""

    def __init__(self, objective: ObjectiveLike) -> None:
        self.objective = objective

    def hvp(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return self.objective.hvp(x, direction)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        return self.objective.hessian(x)

    def gauss_newton(self, x: np.ndarray) -> np.ndarray:
        return self.objective.gauss_newton(x)

    def _value(self, x: np.ndarray) -> Any:
        return self.objective(x)

    def _point(self, x: np.ndarray) -> Point:
        value, gradient = self.objective.value_and_grad(x)
        return Point(x, float(value), np.asarray(gradient, dtype=float))


class FunctionProblem(Problem):
    """A user's `function(x, *args)`, differentiated by the core."""

    def __init__(
        self, function: Callable[..., Any], layout: Layout, args: tuple, compile: bool | None
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function to minimise; got {type(function).__name__}")

        def scalar(x: Any, *args: Any) -> Any:
            return _as_scalar(function(layout.restore(x), *args))

        self._args, self._plain = args, _on_arrays(scalar, compile=False)
        self._scalar = _on_arrays(scalar, compile)
        self._value_and_grad = prepare(ag.value_and_grad(scalar), compile)
        self._hvp = prepare(ag.hvp(scalar), compile)
        self._hessian = prepare(ag.hessian(scalar), compile)

    def check_shapes(self, x: np.ndarray, is_likelihood: bool = False) -> None:
        results = []

        def record(x: ag.Tensor) -> Any:
            results.append(self._plain(x, *self._args))
            return results[0]

        with np.errstate(all="ignore"):
            self._plain(x, *self._args)  # its errors are in the user's own terms
            ag.vjp(record, x)
        if isinstance(results[0], ag.Tensor):
            nodes = mistakes.nodes_behind(results[0].node)
            mean = is_likelihood and mistakes.mean_for_sum(nodes[-1])
            if message := mistakes.column_against_vector(nodes) or mean:
                mistakes.warn(message)

    def plain_value(self, x: np.ndarray) -> float:
        try:
            return float(_numbers(self._plain(x, *self._args)))
        except _OUTSIDE_DOMAIN:
            return np.nan

    def hvp(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return _numbers(self._hvp(x, direction, *self._args))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        if len(x) <= _BATCHED_HESSIAN_LIMIT:
            return _numbers(self._hessian(x, *self._args))
        return self._hessian_by_columns(x)

    def _hessian_by_columns(self, x: np.ndarray) -> np.ndarray:
        return np.array([self.hvp(x, direction) for direction in np.eye(len(x))])

    def _value(self, x: np.ndarray) -> Any:
        return _numbers(self._scalar(x, *self._args))

    def _point(self, x: np.ndarray) -> Point:
        value, gradient = self._value_and_grad(x, *self._args)
        return Point(x, float(_numbers(value)), _numbers(gradient))


class FirstOrderProblem(FunctionProblem):
    """A function that may be differentiable only once, like a primitive with an opaque `vjp`.

    First-order methods need curvature only to recognise a minimum, and differences of gradients
    are good enough for that.
    """

    def hvp(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        try:
            return super().hvp(x, direction)
        except TypeError:
            step = 1e-6 * (1e-3 + np.abs(x) @ np.abs(direction)) * direction
            change = self.point(x + step).gradient - self.point(x - step).gradient
            return change / (2 * np.linalg.norm(step))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        try:
            return super().hessian(x)
        except TypeError:
            return self._hessian_by_columns(x)


class SquaresProblem(FunctionProblem):
    """Half the sum of squares of a user's `residuals(x, *args)`."""

    def __init__(
        self, residuals: Callable[..., Any], layout: Layout, args: tuple, compile: bool | None
    ) -> None:
        def vector(x: Any, *args: Any) -> Any:
            return _as_vector(residuals(layout.restore(x), *args))

        def half_sum_of_squares(x: Any, *args: Any) -> Any:
            errors = _as_vector(residuals(x, *args))
            return np.sum(errors * errors) / 2

        super().__init__(half_sum_of_squares, layout, args, compile)
        self._residuals = _on_arrays(vector, compile)
        self._jacobian = prepare(ag.jacobian(vector), compile)
        self._linearised: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(_numbers(self._residuals(x, *self._args)), dtype=float)

    def trial_residuals(self, x: np.ndarray) -> np.ndarray:
        """The residuals at a trial point; NaN outside the function's domain."""
        try:
            return self.residuals(x)
        except _OUTSIDE_DOMAIN:
            return np.array(np.nan)

    def linearise(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their Jacobian. The latest pair is kept, as it is asked for twice."""
        if self._linearised is None or not np.array_equal(self._linearised[0], x):
            self._linearised = x, self.residuals(x), _numbers(self._jacobian(x, *self._args))
        return self._linearised[1:]

    def _value(self, x: np.ndarray) -> Any:
        residuals = self.residuals(x)
        return residuals @ residuals / 2

    def _point(self, x: np.ndarray) -> Point:
        residuals, jacobian = self.linearise(x)
        return Point(x, float(residuals @ residuals) / 2, residuals @ jacobian)


def as_arguments(args: Any) -> tuple:
    """As in SciPy, anything but a tuple is one argument."""
    return args if isinstance(args, tuple) else (args,)


def _numbers(result: Any) -> Any:
    """A function that closes over a Tensor returns one."""
    return result.value if isinstance(result, ag.Tensor) else result


def _on_arrays(function: Callable[..., Any], compile: bool | None) -> Callable[..., Any]:
    """`function`, taking an array even if it was written for Tensors only."""
    prepared = prepare(function, compile, PLAIN_CALL)

    def call(x: Any, *args: Any) -> Any:
        try:
            return prepared(x.copy(), *args)  # it may write into its argument
        except (AttributeError, TypeError):
            with suppress(AttributeError, TypeError):
                return ag.vjp(lambda x: function(x, *args), x)[0]
            raise

    return call


def _as_scalar(value: Any) -> Any:
    shape = getattr(value, "shape", ())
    if value is None or isinstance(value, tuple | list | dict) or any(n != 1 for n in shape):
        got = f"an array of shape {shape}" if shape else f"a {type(value).__name__}"
        raise ValueError(
            f"the function must return a scalar, but returned {got}: "
            "sum it, or use least_squares for a vector of residuals"
        )
    return value.reshape(()) if shape else value


def _as_vector(residuals: Any) -> Any:
    if isinstance(residuals, tuple | list) and residuals:
        residuals = np.concatenate([np.ravel(part) for part in residuals])
    if residuals is None or (vector := np.ravel(residuals)).size == 0:
        raise ValueError("the function returned no residuals")
    if vector.dtype.kind == "c":
        raise TypeError("the residuals are complex: return their real and imaginary parts")
    return vector
