"""Training from several starts, and counting the different minima that they reach."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from autograd_core.typing import Function, Tree
from mlp.optimizers.methods import METHODS, check_count
from mlp.optimizers.minimizer import minimize
from mlp.optimizers.objective import ObjectiveLike
from mlp.optimizers.parameters import flatten
from mlp.optimizers.progress import progress_bar
from mlp.optimizers.result import Result
from mlp.optimizers.tolerances import STATIONARY, STOPPING

# Each of two converged runs may lie `near` their minimum, as a share of the parameters' size.
_SAME_POINT = 2 * STATIONARY.near
# The size of a parameter that ends at zero, as a share of its starts'.
_SIZE_AT_ZERO = 1e-2


@dataclass(frozen=True, repr=False)
class BestOfStarts(Result):
    """The result with the lowest value, and the other runs.

    `runs` holds every start's result in order. `minima` holds the best converged run for each
    distinct minimum, lowest first, and `n_minima` counts them.
    """

    n_minima: int
    minima: tuple[Result, ...] = field(repr=False)
    runs: tuple[Result, ...] = field(repr=False)


def multistart(
    f: Function, starts: int | Iterable[Tree] = 10, seed: int | None = 0, **options: Any
) -> BestOfStarts:
    """Run `minimize(f, x0, **options)` from several starts and keep the best.

    `starts` lists the starting points, or for an `Objective` says how many to draw from
    `net.init`. Weight vectors that differ only by the network's symmetries are one minimum.

    >>> best = multistart(lambda x: (x**2 - 1) ** 2 + x / 4, starts=[-2.0, -0.5, 2.0])
    >>> round(float(best.x), 2), best.n_minima
    (-1.03, 2)
    """
    random = np.random.default_rng(seed)
    if isinstance(starts, Integral):
        check_count("starts", starts, least=1)
        if not isinstance(f, ObjectiveLike):
            raise ValueError("starts must list the starting points, unless f is an Objective")
        points: list[Tree] = [f.net.init(random) for _ in range(starts)]
    elif not (points := list(starts)):  # type: ignore[arg-type]
        raise ValueError("starts is empty")
    method = METHODS.get(options.get("method", "auto"))
    if method is not None and "seed" in method.options:
        options["seed"] = random

    runs: list[Result] = []
    with progress_bar(len(points), "starts") as bar:
        try:
            for x0 in points:
                runs.append(minimize(f, x0, **options))
                bar.update()
                if runs[-1].status == "interrupted":
                    break
        except KeyboardInterrupt:
            if not runs:
                raise

    ranked = sorted(runs, key=lambda run: run.fun)
    minima = _distinct_minima(f, [run for run in ranked if run.success], points)
    best = ranked[0]
    if minima and minima[0].fun <= best.fun + 10 * STATIONARY.gain * abs(best.fun):
        best = minima[0]  # an unconverged run that is lower by rounding alone is no better
    converged = sum(run.success for run in runs)
    message = (
        f"{best.message} Best of {len(runs)} of {len(points)} starts; "
        f"converged: {converged}, distinct minima: {len(minima)}."
    )
    fields = {**vars(best), "message": message}
    return BestOfStarts(**fields, n_minima=len(minima), minima=minima, runs=tuple(runs))


def _distinct_minima(
    f: Function, converged: list[Result], starts: list[Tree]
) -> tuple[Result, ...]:
    canonical = f.net.canonical if isinstance(f, ObjectiveLike) else lambda x: flatten(x)[0]
    # A minimum at zero is measured against the starts.
    least_size = _SIZE_AT_ZERO * np.minimum(
        np.max([np.abs(flatten(x0)[0]) for x0 in starts], axis=0), 1
    )
    found: list[tuple[Result, np.ndarray]] = []
    for run in converged:
        x = canonical(run.x)
        reach = _SAME_POINT * np.maximum(
            np.abs(x), np.maximum(least_size, STOPPING.least_size * least_size.max())
        )
        if not any(np.all(np.abs(x - other) <= reach) for _, other in found):
            found.append((run, x))
    return tuple(run for run, _ in found)
