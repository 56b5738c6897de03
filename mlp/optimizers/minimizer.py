"""`minimize`: one entry to every method."""

from collections.abc import Callable
from functools import partial
from numbers import Real

import numpy as np

from autograd_core.typing import Function, Tree
from mlp.optimizers.bounds import BoundsLike, read_bounds
from mlp.optimizers.methods import (
    FINISH,
    METHODS,
    automatic_stages,
    check_count,
    check_options,
    follow_stages,
)
from mlp.optimizers.objective import ObjectiveLike
from mlp.optimizers.parameters import Layout, flatten
from mlp.optimizers.problem import (
    FirstOrderProblem,
    FunctionProblem,
    ObjectiveProblem,
    Problem,
    Scalar,
    flat_function,
)
from mlp.optimizers.progress import progress_bar
from mlp.optimizers.result import Result
from mlp.optimizers.run import Run
from mlp.optimizers.scipy_calls import taking_scipys_call
from mlp.optimizers.silence import Ties

# "auto" takes Levenberg-Marquardt while one Gauss-Newton matrix costs about a second or less.
_LM_WEIGHTS, _LM_PRODUCTS = 2000, 5e10


@taking_scipys_call
def minimize(
    f: Function,
    x0: Tree,
    method: str = "auto",
    args: object = (),
    bounds: BoundsLike | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    learning_rate: float | Callable[[int], float] | None = None,
    batch_size: int | None = None,
    seed: int | np.random.Generator | None = None,
    callback: Callable[..., object] | None = None,
    *,
    keep_path: bool = False,
    compile: bool | None = None,
    **options: object,
) -> Result:
    """A local minimum of an `Objective`, or of any scalar NumPy function `f(x, *args)`.

    Args:
        x0: The start: a number, an array, or any tree of them. The result's `x` has its form.
        method: "lm", "lbfgs", "trust-newton", "newton", "gd", "sgd" or "adam". "auto" takes "lm"
            for an `Objective` of moderate size and "lbfgs" otherwise, and goes on with
            "trust-newton" if that stops short of a minimum.
        bounds: A (low, high) pair for each parameter, with None for no limit ("lbfgs", "auto").
        max_iter: The most iterations; with minibatches, the most epochs.
        tol: Stop once no entry of the gradient exceeds this. By default the run goes on until
            nothing changes, whatever the units of `f` and `x`.
        learning_rate: A number, or a function of the step number n = 1, 2, ...
        batch_size: Rows for each step ("sgd", "adam"). A batch's errors are summed.
        seed: Seeds the shuffling of rows. Without one, "sgd" takes them in order.
        callback: Called with x after each iteration. Returning True stops the run.
        keep_path: Keep every iterate in `result.history.path`.
        compile: Whether to compile `f`. By default it is compiled once that pays.
        **options: `momentum` and `nesterov` ("gd", "sgd"); `beta_1`, `beta_2` and `epsilon`
            ("adam"); `shuffle` ("sgd", "adam"); `schedule="1/n"` and `average=True` (all three).

    SciPy's call works too: `args` in third place, its methods' names, and `options`.

    >>> result = minimize(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, [-1.2, 1])
    >>> result.x.round(6), result.success
    (array([1., 1.]), True)
    """
    options.update(bounds=bounds, learning_rate=learning_rate, batch_size=batch_size, seed=seed)
    options = {name: value for name, value in options.items() if value is not None}
    check_options(method, options)
    options.pop("bounds", None)
    if tol is not None and not (isinstance(tol, Real) and tol >= 0):
        raise ValueError(f"tol must be a number of at least 0; got {tol!r}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function; got {type(callback).__name__}")

    x, layout = flatten(x0)
    limits = None if bounds is None else read_bounds(bounds, layout)
    x = x if limits is None else limits.clip(x)
    if isinstance(f, ObjectiveLike):
        layout = layout.by_position()
        problem = _objective_problem(f, layout, args, compile)
    elif batch_size is not None:
        raise ValueError("batch_size needs an Objective: a plain function has no rows")
    else:
        kind = FunctionProblem if method in ("lm", "newton", "trust-newton") else FirstOrderProblem
        function = flat_function(f, x, layout, args)
        problem, layout = kind(Scalar(function), x, compile), function.layout
    name = _choose_method(f, bounds) if method == "auto" else method
    max_iter = METHODS[name].max_iter if max_iter is None else max_iter
    check_count("max_iter", max_iter, least=0)
    steps = partial(METHODS[name].steps, **options)

    # Overflow at a trial point is routine, and divergence is reported in the result.
    with progress_bar(max_iter, name) as bar, np.errstate(all="ignore"), Ties() as ties:
        run = Run(
            problem,
            x,
            layout,
            bar,
            max_iter=max_iter,
            tol=tol,
            bounds=limits,
            callback=callback,
            keep_path=keep_path,
        )
        if method == "auto":
            follow_stages(run, automatic_stages(name, len(x), problem.seems_sparse))
        elif method == "trust-newton":
            follow_stages(run, FINISH)
        else:
            run.follow(name, steps)
        run.confirm()
        result = run.result()
    if not result.success:
        ties.explain()
    return result


def _objective_problem(
    f: ObjectiveLike, layout: Layout, args: object, compile: bool | None
) -> Problem:
    if not isinstance(args, tuple) or args:
        raise ValueError("an Objective holds its own data and does not use args")
    if compile is False:
        raise ValueError("an Objective is always compiled and does not use compile=False")
    if not layout.is_vector or layout.size != f.net.n_weights:
        given = f"shape {layout.shapes[0]}" if layout.structure is None else "a container"
        raise ValueError(
            f"x0 must be a weight vector of length {f.net.n_weights}, as from net.init(); "
            f"got {given}"
        )
    return ObjectiveProblem(f)


def _choose_method(f: Function, bounds: BoundsLike | None) -> str:
    if bounds is not None or not isinstance(f, ObjectiveLike):
        return "lbfgs"
    weights = f.net.n_weights
    products = f.n_rows * f.net.n_outputs * weights**2
    return "lm" if weights <= _LM_WEIGHTS and products <= _LM_PRODUCTS else "lbfgs"
