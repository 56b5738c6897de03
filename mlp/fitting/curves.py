"""`curve_fit`, which takes SciPy's call."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

import autograd_core as ag
from autograd_core.typing import Array, ArrayLike, Function
from mlp.fitting.api import MAX_ITER, Fixed, SciPyTuning, constrain, read_max_iter
from mlp.fitting.fit import Fit
from mlp.fitting.losses import Rho, read_loss
from mlp.fitting.observations import Observations, observe
from mlp.fitting.solver_error import solve_finely
from mlp.fitting.task import Task
from mlp.optimizers import mistakes
from mlp.optimizers.bounds import Bounds, BoundsLike, read_bounds
from mlp.optimizers.parameters import Layout, flatten, layout_of, real_array
from mlp.optimizers.problem import as_vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Residuals(NamedTuple):
    model: Function
    x: object
    y: np.ndarray
    weights: np.ndarray | None

    def __call__(self, parameters: Array) -> Array:
        predicted, weights = self.model(self.x, *parameters), self.weights
        predicted = as_vector(predicted) if isinstance(predicted, list) else predicted
        if np.shape(predicted) not in (self.y.shape, ()):
            raise ValueError(
                f"The model returns shape {np.shape(predicted)}, but ydata has shape "
                f"{self.y.shape}. Flatten a column of xdata or ydata with .ravel()."
            )
        residuals = np.ravel(predicted - self.y) if self.y.ndim > 1 else predicted - self.y
        if weights is None:
            return residuals
        return weights @ np.ravel(residuals) if weights.ndim == 2 else weights * residuals


class _Traced(NamedTuple):
    """A model whose x is a Tensor too, so `np.zeros_like(x)` and `np.piecewise(x, ...)` record."""

    model: Function

    def __call__(self, x: Array, *parameters: Array) -> Array:
        return self.model(x + 0 * parameters[0], *parameters)


class CurveFit(Fit):
    """A `Fit` that knows its model and data, and unpacks as SciPy's `popt, pcov`."""

    if TYPE_CHECKING:
        _data: Observations

    def __iter__(self) -> Iterator[np.ndarray]:
        if not self.success:
            raise RuntimeError(f"Optimal parameters not found: {self.message}")
        if self._found.on_bound is not None and not np.isfinite(self._errors).all():
            from scipy.optimize import OptimizeWarning

            message = f"Covariance of the parameters could not be estimated in full. {self.message}"
            mistakes.warn(message, OptimizeWarning)
        return iter((self.x, self.cov))

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self)[key]

    def propagate(self, function: Function) -> tuple[Any, Any]:
        """As for any `Fit`. `function` may index the parameters by position or by name."""
        try:
            return super().propagate(function)
        except IndexError:
            with suppress(KeyError):
                return super().propagate(lambda x: function(dict(zip(self.labels, x, strict=True))))
            raise

    def predict(self, x: object) -> np.ndarray:
        """The fitted model at `x`."""
        return self._curve(self._found.x, x)

    def confidence_band(self, x: object, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high): at each `x`, the confidence interval of the model's value."""
        return self.band(lambda parameters: self._curve(parameters, x), level)

    def prediction_band(
        self, x: object, level: float = 0.95, sigma: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(low, high): at each `x`, the interval that holds the share `level` of new data.

        If the fit's `sigma` was uneven, give that of the new data, on the same scale.
        """
        if sigma is None and (sigma := self._data.common_sigma()) is None:
            raise ValueError("The data have different errors, so give those of new data: sigma=")
        noise = self._noise_per_sigma * real_array(sigma, "sigma")
        return self.band(lambda parameters: self._curve(parameters, x), level, noise=noise)

    def plot(
        self,
        curve: Function | None = None,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        ax: Axes | None = None,
        level: float = 0.95,
    ) -> Axes:
        """The data with the fitted curve and its bands, and the residuals below."""
        from mlp.plots.estimates import Data

        if curve is not None or x is not None or y is not None:
            return super().plot(curve, x, y, ax=ax, level=level)
        self._checked_task()
        data, scale = self._data, self._noise_per_sigma
        bars = None if data.sigma is None else scale * data.sigma
        shown = Data(data.x, data.y, bars, *data.names)
        return self._plot_curve(self._curve, shown, scale * (data.common_sigma() or 0), level, ax)

    @property
    def _noise_per_sigma(self) -> float:
        return 1.0 if self.residual_std is None else self.residual_std

    def _curve(self, parameters: Array, x: Any) -> np.ndarray:
        residuals = self._task.function or self._checked_task().function
        assert isinstance(residuals, _Residuals)
        x = real_array(x, "x") if isinstance(x, list | tuple | int | float) else x
        predicted: Any = residuals.model(x, *parameters)
        predicted = as_vector(predicted) if isinstance(predicted, list) else predicted
        is_constant = not np.ndim(predicted) and np.shape(self._data.x) == self._data.y.shape
        return predicted * np.ones(np.shape(x)) if is_constant else predicted

    def _log_variances(self) -> float:
        return self._data.log_variances()


def curve_fit(
    f: Function,
    xdata: object,
    ydata: ArrayLike,
    p0: ArrayLike | Mapping[str, float] | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: BoundsLike | None = None,
    method: str | None = None,
    jac: object = None,
    *,
    nan_policy: str | None = None,
    fixed: Fixed = None,
    loss: str | Rho = "linear",
    f_scale: float = 1.0,
    full_output: bool = False,
    max_iter: int = MAX_ITER,
    compile: bool | None = None,
    **options: Unpack[SciPyTuning],
) -> CurveFit:
    """Fit `ydata = f(xdata, *parameters) + noise` by least squares, as SciPy's `curve_fit` does.

    The parameters take their names from the signature of `f`.

    Args:
        p0: The start, in order or as a dict by name. Those not given start at 1, within the bounds.
        sigma: The errors of `ydata`: one number, one for each point, or their covariance matrix.
        absolute_sigma: Take `sigma` as it is. Otherwise the residuals set its scale.
        bounds: SciPy's (lows, highs), or a dict of (low, high) by name or position.
        nan_policy: "omit" leaves out the points that hold a NaN. Masked points always are.
        method, jac: Have no effect, since derivatives are exact.
        fixed, loss, f_scale, max_iter, compile: As for `least_squares`.

    >>> def decay(t, height, rate):
    ...     return height * np.exp(-rate * t)
    >>> popt, pcov = fit = curve_fit(decay, [0, 1, 2, 3], [2.1, 1.0, 0.55, 0.24])
    >>> popt.round(2), fit.labels
    (array([2.09, 0.71]), ('height', 'rate'))
    """
    if full_output:
        raise TypeError("Drop full_output: the result has .residuals, .jac, .nit and .message.")
    if not callable(f):
        raise TypeError(f"f must be the model, a function; got {type(f).__name__}")
    x, layout = _start(f, p0, bounds)
    x, limits, held = constrain(x, layout, bounds, fixed, as_pairs=False)
    robust, max_iter = read_loss(loss, f_scale), read_max_iter(max_iter, options)
    data = observe(xdata, ydata, sigma, nan_policy, check_finite)
    function = _Residuals(f, _plainest(f, data.x, x, limits), data.y, data.weights)
    knows_noise = bool(absolute_sigma) and not robust
    task = Task(function, layout, True, knows_noise, limits, held, robust, max_iter, compile)
    try:
        fit = CurveFit(*solve_finely(task, x))
    except ag.ConversionError:
        if not isinstance(function.x, np.ndarray):
            raise
        task = task._replace(function=function._replace(model=_Traced(f)))  # type: ignore[arg-type]
        fit = CurveFit(*solve_finely(task, x))
    vars(fit)["_data"] = data
    return fit


def _plainest(model: Function, x: Any, start: np.ndarray, bounds: Bounds | None) -> object:
    """A Series as an array, which compiled code can take as an input, if the model agrees."""
    if type(x) is np.ndarray or not isinstance(x, getattr(sys.modules.get("pandas"), "Series", ())):
        return x
    # The start itself may hide a difference, behind a parameter of zero.
    parameters = start + 1e-3 * (np.abs(start) + (start == 0))
    parameters = bounds.clip(parameters) if bounds else parameters
    with suppress(Exception), np.errstate(all="ignore"):
        array = real_array(x, "xdata")
        if np.allclose(model(array, *parameters), model(x, *parameters), rtol=1e-14, atol=0):
            return array
    return x


def _start(
    f: Function, p0: ArrayLike | Mapping[str, float] | None, bounds: BoundsLike | None
) -> tuple[np.ndarray, Layout]:
    is_plain = type(f) is FunctionType and not f.__dict__
    names, rest = _names_in_code(f.__code__) if is_plain else _names(f)
    if p0 is not None and not isinstance(p0, Mapping):
        x = flatten(p0, "p0")[0]
        if len(x) > len(names) and not rest:
            raise ValueError(f"p0 has {len(x)} values, but the model's parameters are {names}")
        layout = _layout(names, rest, len(x))
        return (x if (ordered := layout.in_order(p0)) is p0 else np.array(ordered, float)), layout
    if not names:
        raise ValueError("Unable to determine number of fit parameters: give p0 as a list")
    x, layout = np.ones(len(names)), _layout(names, rest, len(names))
    if bounds is not None:  # SciPy's choice
        low, high = read_bounds(bounds, layout, as_pairs=False)
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        x[has_low], x[has_high] = low[has_low] + 1, high[has_high] - 1
        both = has_low & has_high
        x[both] = (low[both] + high[both]) / 2
    for name, value in (p0 or {}).items():
        x[layout.positions(name, "p0")] = flatten(value, "p0")[0]
    return x, layout


def _names(f: Function) -> tuple[tuple[str, ...], str]:
    """The names of the model's parameters, and that of its *args if it has them."""
    try:
        found = inspect.signature(f).parameters.values()
    except ValueError:  # a built-in function
        return (), "p"
    named = [each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD]
    rest = [each.name for each in found if each.kind == each.VAR_POSITIONAL]
    return tuple(named[1:]), rest[0] if rest else ""


def _names_in_code(code: CodeType) -> tuple[tuple[str, ...], str]:
    """The same for a plain function, since `inspect` takes a fifth as long as a small fit."""
    has_rest = code.co_flags & inspect.CO_VARARGS
    rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if has_rest else ""
    return code.co_varnames[1 : code.co_argcount], rest


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...], rest: str, count: int) -> Layout:
    labels = *names[:count], *(f"{rest}[{k}]" for k in range(count - len(names)))
    return layout_of(None, ((count,),), labels)
