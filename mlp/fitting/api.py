"""`least_squares` and `maximum_likelihood`."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import TypeAlias, TypedDict, Unpack

import numpy as np

from autograd_core.typing import ArrayLike, Function, Tree
from mlp.fitting.fit import Fit
from mlp.fitting.losses import Rho, read_loss
from mlp.fitting.solver_error import solve_finely
from mlp.fitting.task import Task
from mlp.optimizers.bounds import Bounds, BoundsLike, read_bounds
from mlp.optimizers.methods import check_count
from mlp.optimizers.parameters import Layout, by_label, flatten, real_array
from mlp.optimizers.problem import flat_function

# Names or positions, or a dict that also gives the values to hold them at.
Fixed: TypeAlias = str | int | Iterable[Hashable] | Mapping[str, ArrayLike] | None
MAX_ITER = 2000


class SciPyTuning(TypedDict, total=False):
    """SciPy's keywords. The first two set `max_iter`. The rest have no effect, since derivatives
    are exact, and a fit runs to full precision whatever the scales."""

    maxfev: int | None
    max_nfev: int | None
    tol: float | None
    ftol: float | None
    xtol: float | None
    gtol: float | None
    x_scale: object
    diff_step: object
    epsfcn: float | None
    jac_sparsity: object
    tr_solver: str | None
    tr_options: object
    verbose: int


class SciPyOptions(SciPyTuning, total=False):
    method: str | None
    jac: object


def least_squares(
    residuals: Function,
    x0: Tree,
    args: object = (),
    *,
    bounds: BoundsLike | None = None,
    fixed: Fixed = None,
    loss: str | Rho = "linear",
    f_scale: float = 1.0,
    absolute_sigma: bool = False,
    max_iter: int = MAX_ITER,
    compile: bool | None = None,
    kwargs: Mapping[str, object] | None = None,
    **options: Unpack[SciPyOptions],
) -> Fit:
    """Minimise ½ Σ residuals(x, *args)², and estimate the covariance s² (J'J)⁻¹.

    J is the residuals' exact Jacobian, and s² = Σ r² / (N - P) estimates the noise.

    Args:
        x0: The start: a number, an array, or any tree of them.
        bounds: A dict of (low, high) by name or position, a pair for each parameter, or SciPy's
            (lows, highs). None is no limit.
        fixed: The names or positions of parameters to keep at their start, or a dict of values.
        loss: "soft_l1", "huber", "cauchy", "arctan" or a function ρ, to minimise
            ½ Σ c² ρ((r / c)²) with c = `f_scale`, the size at which a residual becomes an outlier.
        absolute_sigma: Take s = 1, for residuals that are already divided by known errors.
        compile: Whether to compile. By default that is done once it pays, and kept for later fits.

    >>> t, y = np.array([0.0, 1, 2, 3]), np.array([2.1, 1.0, 0.55, 0.24])
    >>> fit = least_squares(lambda p: p[0] * np.exp(-p[1] * t) - y, [1, 1])
    >>> fit.x.round(2), fit.stderr.round(2)
    (array([2.09, 0.71]), array([0.04, 0.03]))
    """
    if isinstance(args, str) and args in ("2-point", "3-point", "cs"):
        raise TypeError(f"The third argument is args, not jac. Drop {args!r}: slopes are exact.")
    x, layout = flatten(x0)
    residuals = partial(residuals, **kwargs) if kwargs else residuals
    x, limits, held = constrain(x, layout, bounds, fixed)
    # SciPy's least_squares, unlike its minimize, unpacks a list of arguments.
    function = flat_function(residuals, x, layout, tuple(args) if isinstance(args, list) else args)
    layout = function.layout
    robust, max_iter = read_loss(loss, f_scale), read_max_iter(max_iter, options)
    knows_noise = bool(absolute_sigma) and not robust
    task = Task(function, layout, True, knows_noise, limits, held, robust, max_iter, compile)
    return Fit(*solve_finely(task, x))


def maximum_likelihood(
    nll: Function,
    x0: Tree,
    args: object = (),
    *,
    bounds: BoundsLike | None = None,
    fixed: Fixed = None,
    loss: str = "linear",
    max_iter: int = MAX_ITER,
    compile: bool | None = None,
    **options: Unpack[SciPyOptions],
) -> Fit:
    """Minimise a negative log likelihood `nll(x, *args)`, and estimate the covariance H⁻¹.

    H is the exact Hessian at the minimum: the observed information. `nll` returns the sum over the
    data, or an array with a term for each row, which `Fit.bic` and `Fit.sandwich` need. The other
    arguments are those of `least_squares`, but a likelihood is its own `loss`.

    >>> counts = np.array([3, 5, 4, 4])
    >>> fit = maximum_likelihood(lambda rate: rate - counts * np.log(rate), 1.0)
    >>> round(float(fit.x), 6), round(float(fit.stderr), 6)
    (4.0, 1.0)
    """
    if loss != "linear":
        raise ValueError(
            "A likelihood has no residuals to apply a loss to. For outliers, write it with heavy "
            "tails, such as Student's t, or use least_squares(..., loss=). For errors that survive "
            "a wrong likelihood, use fit.sandwich()."
        )
    x, layout = flatten(x0)
    x, limits, held = constrain(x, layout, bounds, fixed)
    function, max_iter = flat_function(nll, x, layout, args), read_max_iter(max_iter, options)
    task = Task(function, function.layout, False, True, limits, held, None, max_iter, compile)
    return Fit(*solve_finely(task, x))


def read_max_iter(max_iter: int, options: SciPyTuning) -> int:
    if options:
        if unknown := options.keys() - SciPyOptions.__optional_keys__:
            advice = " Write max_iter= for a limit." if unknown & {"options", "maxiter"} else ""
            raise TypeError(f"a fit has no keyword argument {min(unknown)!r}.{advice}")
        max_iter = options.get("max_nfev") or options.get("maxfev") or max_iter
    if max_iter is not MAX_ITER:
        check_count("max_iter", max_iter, least=0)
    return max_iter


def constrain(
    x: np.ndarray,
    layout: Layout,
    bounds: BoundsLike | None,
    fixed: Fixed,
    as_pairs: bool | None = None,
) -> tuple[np.ndarray, Bounds | None, np.ndarray | None]:
    """The start within its bounds, those bounds, and a mask of the fixed parameters."""
    if bounds is None and fixed is None:
        return x, None, None
    held, fixed = np.zeros(len(x), bool), by_label(() if fixed is None else fixed)
    keys = list(fixed) if np.iterable(fixed) and not isinstance(fixed, str) else [fixed]
    if len(keys) == len(x) > 1 and all(key in (0, 1) for key in keys):
        raise ValueError(
            "fixed takes the names or positions of parameters, not a flag for each. For flags, "
            "write fixed=np.flatnonzero(flags)."
        )
    for key in keys:
        held[positions := layout.positions(key, "fixed")] = True
        if isinstance(fixed, Mapping):
            x[positions] = _fixed_values(key, fixed[key])  # type: ignore[index]
    limits = None if bounds is None else read_bounds(bounds, layout, as_pairs)
    if limits:
        if (outside := held & (limits.clip(x) != x)).any():
            raise ValueError(f"{layout.labels[np.argmax(outside)]} is fixed outside its bounds")
        x, held = limits.clip(x), held | (limits.lower == limits.upper)
    if held.all():
        raise ValueError("every parameter is fixed: there is nothing to fit")
    return x, limits, held if held.any() else None


def _fixed_values(key: Hashable, given: object) -> np.ndarray:
    values = real_array(given, f"fixed[{key!r}]").ravel()
    if np.asarray(given).dtype == bool or not np.isfinite(values).all():
        raise ValueError(
            f"fixed[{key!r}] must be the finite value to hold it at; got {given!r}. To keep "
            f"parameters at their start, list them: fixed=[{key!r}]"
        )
    return values
