"""What the methods ask of the thing they minimise, always as a function of one flat vector."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

import autograd_core as ag
from autograd_core.typing import Array, Function
from mlp.optimizers import mistakes
from mlp.optimizers.bounds import Bounds
from mlp.optimizers.compiling import VALUE, CompiledFunction, Program, Runner, Survey, numbers
from mlp.optimizers.objective import ObjectiveLike
from mlp.optimizers.parameters import Layout
from mlp.optimizers.silence import Silence

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A trial point outside a function's domain may raise these in place of returning NaN.
OUTSIDE_DOMAIN = (ArithmeticError, np.linalg.LinAlgError)
# What a function is likely to raise at a point that no method chose.
REFUSALS = (*OUTSIDE_DOMAIN, ValueError, AssertionError)
# Above this many parameters, differentiating in all directions at once takes too much memory.
_BATCHED_HESSIAN_LIMIT = 24
# Differences of gradients step by this share of the parameters, about the cube root of rounding.
# Parameters at zero are taken to have the second size.
_DIFFERENCE_STEP, _LEAST_SIZE = 1e-6, 1e-3


class Sparsity(NamedTuple):
    """When sparse derivatives pay."""

    fewest_parameters: int = 300  # below this, dense factors take a few milliseconds
    density: float = 0.05  # the largest share of non-zeros
    samples: int = 3  # columns that are tried before the pattern is looked for


SPARSITY = Sparsity()
# A relative step off a singular start, long enough for a quotient's slope to keep half its digits.
_BESIDE = 1e-4
# A solver is probed up to so many times its parameters' size. Further out it may be so stiff that
# it never returns, above all where a parameter is the logarithm of a rate.
_SOLVER_REACH = 3.5


class NotFiniteError(ValueError):
    """The start lies outside the function's domain."""


class Point(NamedTuple):
    x: np.ndarray
    value: float
    gradient: np.ndarray

    @property
    def is_finite(self) -> bool:
        return abs(self.value) < np.inf and bool(np.isfinite(self.gradient).all())


class Problem:
    """A scalar function with its derivatives."""

    _limits: np.ndarray | None = None  # on the parameters' magnitudes at a probe

    @cached_property
    def seems_sparse(self) -> bool:
        """Whether it has many parameters, and a few of them each meet only a few others."""
        return False

    @cached_property
    def is_single(self) -> bool:
        """Whether the function computes in float32."""
        return False

    def value(self, x: np.ndarray) -> float:
        """The value at a trial point; NaN outside the function's domain."""
        try:
            return float(self._value(x))
        except OUTSIDE_DOMAIN:
            return np.nan

    def probe(self, x: np.ndarray, bounds: Bounds | None, plain: bool = False) -> float:
        """The same at a point that no method chose, which the function may well refuse."""
        if bounds is not None and not np.array_equal(bounds.clip(x), x):
            return np.nan
        if self._limits is None or np.all(np.abs(x) <= self._limits):
            with Silence(), suppress(Exception):
                return self.plain_value(x) if plain else self.value(x)
        return np.nan

    def focus(self, size: np.ndarray) -> None:
        """Note that the probes to come are about a point whose parameters have this size."""

    def plain_value(self, x: np.ndarray) -> float:
        """The same from the function as its author wrote it, uncompiled."""
        return self.value(x)

    def point(self, x: np.ndarray) -> Point:
        """The value and gradient at a trial point; NaN outside the function's domain."""
        try:
            return self._point(x)
        except OUTSIDE_DOMAIN:
            return Point(x, np.nan, np.full_like(x, np.nan))

    def start(self, x: np.ndarray, clip: Callable[[np.ndarray], np.ndarray]) -> Point:
        """The value and gradient at the starting point, which must be finite.

        A gradient of 0 / 0, as in a Box-Cox transform at the power 0, is finite just beside it.
        """
        point = self._point(x)
        if np.isfinite(point.value) and (is_nan := np.isnan(point.gradient)).any():
            step = _BESIDE * is_nan * np.linspace(1, 2, x.size) * (np.abs(x) + (x == 0))
            trials = (self.point(clip((x + each).astype(x.dtype))) for each in (step, -step))
            point = next((each for each in trials if each.is_finite), point)
        if not point.is_finite:
            what = "gradient" if np.isfinite(point.value) else "value"
            raise NotFiniteError(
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

    def _value(self, x: np.ndarray) -> float:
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

    def _value(self, x: np.ndarray) -> float:
        return self.objective(x)

    def _point(self, x: np.ndarray) -> Point:
        value, gradient = self.objective.value_and_grad(x)
        return Point(x, float(value), np.asarray(gradient, dtype=float))


class OfVector(Protocol):
    def __call__(self, x: Array, /) -> Array: ...


# The next three wrap a function. As named tuples they are trees, whose data `jit` takes as inputs.


class Flat(NamedTuple):
    """The user's `function(x, *args)`, taking x as a flat vector."""

    function: Function
    layout: Layout
    args: tuple[object, ...]

    def __call__(self, x: Array) -> Array:
        return self.function(self.layout.restore(x), *self.args)


class Scalar(NamedTuple):
    function: OfVector

    def __call__(self, x: Array) -> Array:
        value = self.function(x)
        is_container = value is None or isinstance(value, tuple | list | dict)
        shape = () if is_container else np.shape(value)
        if is_container or any(n != 1 for n in shape):
            got = f"an array of shape {shape}" if shape else f"a {type(value).__name__}"
            raise ValueError(
                f"the function must return a scalar, but returned {got}: sum it, or use "
                "least_squares for a vector of residuals. The gradient is found automatically."
            )
        return depending_on(x, value.reshape(()) if shape else value)


class HalfSquares(NamedTuple):
    function: OfVector

    def terms(self, x: Array) -> Array:
        return depending_on(x, as_vector(self.function(x)))

    def __call__(self, x: Array) -> Array:
        residuals = self.terms(x)
        return np.sum(residuals * residuals) / 2


_GRADIENT = Program(lambda f, x: ag.value_and_grad(f)(x), 1, 2, foreseen=5, overhead=5e-5)
_PRODUCT = Program(lambda f, x, v: ag.hvp(f)(x, v), 3, 3)
_HESSIAN = Program(lambda f, x: ag.hessian(f)(x), 6, 3)
_RESIDUALS = VALUE._replace(body=lambda f, x: f.terms(x))
_JACOBIAN = Program(lambda f, x: ag.jacobian(f.terms)(x), 4, 2, foreseen=3)


class FunctionProblem(Problem):
    """A scalar `function` of the flat vector, differentiated by the core, to be started at `x`."""

    def __init__(self, function: OfVector, x: np.ndarray, compile: bool | None) -> None:
        self.function, self._x = function, x
        self.runner = Runner(function, x, compile, self._survey)

    @cached_property
    def is_single(self) -> bool:
        return np.asarray(on_arrays(self.function, self._x)).dtype == np.float32

    def focus(self, size: np.ndarray) -> None:
        self._limits = _SOLVER_REACH * size if self.runner.has_solver else None

    def _survey(self) -> Survey:
        nodes: list[mistakes.Node] = []

        def record(x: Array) -> Array:
            if isinstance(result := self.function(x), ag.Tensor):
                nodes.extend(mistakes.nodes_behind(result.node))
            return result

        with np.errstate(all="ignore"):
            on_arrays(self.function, self._x)  # its errors are in the user's own terms
            # No node shows a solver within vmap or checkpoint. The module is slow to import.
            integrate = sys.modules.get("autograd_core.scipy.integrate")
            with integrate.tightened(1.0) if integrate else nullcontext() as tolerances:
                ag.vjp(record, self._x)
        return Survey(nodes, self._mistake(nodes) if nodes else None, bool(tolerances))

    def _mistake(self, nodes: list[mistakes.Node]) -> str | None:
        return mistakes.column_against_vector(nodes)

    @cached_property
    def seems_sparse(self) -> bool:
        size = len(self._x)
        if size < SPARSITY.fewest_parameters:
            return False
        # The first and last parameters are often shared by all.
        chosen = np.linspace(0, size, SPARSITY.samples + 2, dtype=int)[1:-1]
        columns = (self._column(np.eye(1, size, k)[0]) for k in chosen)
        with suppress(TypeError):  # a rule of the user's has no forward mode
            return all(np.mean(column != 0) <= SPARSITY.density for column in columns)
        return False

    def sparse_matrix(self, x: np.ndarray) -> "csr_array | None":
        """The Hessian, or the Jacobian of residuals, if it is sparse."""
        if self._sparse is None:
            return None
        with suppress(TypeError, MemoryError):  # there is no such derivative, or it is dense
            matrix = self._sparse.quietly(x)
            if self._curvature_entries(matrix) <= SPARSITY.density * len(x) ** 2:
                return matrix
        self._sparse = None
        return None

    @cached_property
    def _sparse(self) -> CompiledFunction | None:
        if not self.seems_sparse:
            return None
        f = self.function
        return ag.sparse_jacobian(f.terms) if isinstance(f, HalfSquares) else ag.sparse_hessian(f)

    def _column(self, unit: np.ndarray) -> np.ndarray:
        return self.hvp(self._x, unit)

    def _curvature_entries(self, matrix: "csr_array") -> int:
        return matrix.nnz

    def plain_value(self, x: np.ndarray) -> float:
        try:
            return float(on_arrays(self.function, x))
        except OUTSIDE_DOMAIN:
            return np.nan

    def hvp(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return numbers(self.runner.run(_PRODUCT, x, direction))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        if len(x) <= _BATCHED_HESSIAN_LIMIT:
            return numbers(self.runner.run(_HESSIAN, x))
        return self._hessian_by_columns(x)

    def _hessian_by_columns(self, x: np.ndarray) -> np.ndarray:
        return np.array([self.hvp(x, direction) for direction in np.eye(len(x))])

    def _value(self, x: np.ndarray) -> float:
        return float(self._evaluate(VALUE, x))

    def _evaluate(self, program: Program, x: np.ndarray) -> np.ndarray:
        return on_arrays(lambda x: self.runner.run(program, x), x)

    def _point(self, x: np.ndarray) -> Point:
        value, gradient = self.runner.run(_GRADIENT, x)
        return Point(x, float(numbers(value)), numbers(gradient))


class FirstOrderProblem(FunctionProblem):
    """A function that may be differentiable only once, like a primitive with an opaque `vjp`.

    First-order methods need curvature only to recognise a minimum, and differences of gradients
    are good enough for that.
    """

    def hvp(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        try:
            return super().hvp(x, direction)
        except TypeError:
            step = _DIFFERENCE_STEP * (_LEAST_SIZE + np.abs(x) @ np.abs(direction)) * direction
            change = self.point(x + step).gradient - self.point(x - step).gradient
            return change / (2 * np.linalg.norm(step))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        try:
            return super().hessian(x)
        except TypeError:
            return self._hessian_by_columns(x)


class SquaresProblem(FunctionProblem):
    """The `HalfSquares` of a function's residuals."""

    _linearised: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self._evaluate(_RESIDUALS, x), dtype=float)

    def trial_residuals(self, x: np.ndarray) -> np.ndarray:
        """The residuals at a trial point; NaN outside the function's domain."""
        try:
            return self.residuals(x)
        except OUTSIDE_DOMAIN:
            return np.array(np.nan)

    def linearise(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and their Jacobian, which may be sparse. The latest pair is kept."""
        if self._linearised is None or not np.array_equal(self._linearised[0], x):
            residuals = self.residuals(x)
            if (jacobian := super().sparse_matrix(x)) is None:
                jacobian = numbers(self.runner.run(_JACOBIAN, x))
            self._linearised = x, residuals, jacobian
        return self._linearised[1:]

    def sparse_matrix(self, x: np.ndarray) -> "csr_array | None":
        return None if isinstance(jacobian := self.linearise(x)[1], np.ndarray) else jacobian

    def gauss_newton(self, x: np.ndarray) -> np.ndarray:
        jacobian = self.linearise(x)[1]
        product = jacobian.T @ jacobian
        return product if isinstance(product, np.ndarray) else product.toarray()

    def _column(self, unit: np.ndarray) -> np.ndarray:
        assert isinstance(self.function, HalfSquares)
        return numbers(ag.jvp(self.function.terms, (self._x,), (unit,))[1])

    def _curvature_entries(self, matrix: "csr_array") -> int:
        """One long row fills a block of J'J."""
        return int(np.diff(matrix.indptr).max()) ** 2

    def _value(self, x: np.ndarray) -> float:
        residuals = self.residuals(x)
        return residuals @ residuals / 2

    def _point(self, x: np.ndarray) -> Point:
        residuals, jacobian = self.linearise(x)
        return Point(x, float(residuals @ residuals) / 2, residuals @ jacobian)


def flat_function(function: Function, x: np.ndarray, layout: Layout, args: object) -> Flat:
    """As in SciPy, `args` that are not a tuple are one argument.

    A function that was written for SciPy may take a Series by position, and is then given an array.
    """
    if not callable(function):
        raise TypeError(f"expected a function to minimise; got {type(function).__name__}")
    flat = Flat(function, layout, args if isinstance(args, tuple) else (args,))
    if layout.axes:
        with Silence(), suppress(Exception):  # the run shows any other error
            try:
                flat(x.copy())
            except KeyError as error:
                if isinstance(error.args[0], Integral):
                    return flat._replace(layout=layout.by_position())
    return flat


def depending_on(x: Array, result: Array) -> Array:
    """A constant from a flat branch, tied to x. The core warns of one, but a run checks itself."""
    is_constant = isinstance(x, ag.Tensor) and not isinstance(result, ag.Tensor)
    return result + 0 * x[0] if is_constant else result


def on_arrays(function: OfVector, x: np.ndarray) -> np.ndarray:
    """`function(x)`, even if it was written for Tensors only."""
    try:
        return numbers(function(x.copy()))  # it may write into its argument
    except (AttributeError, TypeError):
        with suppress(AttributeError, TypeError):
            return numbers(ag.vjp(function, x)[0])
        raise


def as_vector(residuals: Array | Sequence[Array]) -> Array:
    if isinstance(residuals, tuple | list) and residuals:
        residuals = np.concatenate([np.ravel(part) for part in residuals])
    if residuals is None or (vector := np.ravel(residuals)).size == 0:
        raise ValueError("the function returned no residuals")
    if vector.dtype.kind == "c":
        raise TypeError("the residuals are complex: return their real and imaginary parts")
    return vector
