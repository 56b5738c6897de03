"""First-order methods: an update rule, a learning rate, and the rows that each gradient sees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlp.curvature.local_model import EPS, TINY
from mlp.optimizers.problem import ObjectiveProblem
from mlp.optimizers.rules import Adam, Averaged, Rates, Rule, Sgd
from mlp.optimizers.run import Run

LearningRate = float | Callable[[int], float]
Seed = int | np.random.Generator | None


def steepest_descent(run: Run, learning_rate: LearningRate | None = None, **options: Any) -> None:
    """x <- x - rate * gradient. Given no rate, it searches for one at every step."""
    if learning_rate is not None:
        sequential_descent(run, learning_rate, batch_size=None, **options)
    elif options:
        raise ValueError(f'method "gd" needs a learning_rate to use {", ".join(options)}')
    else:
        _backtrack(run)


def sequential_descent(
    run: Run,
    learning_rate: LearningRate = 0.01,
    batch_size: int | None = 1,
    momentum: float = 0.0,
    nesterov: bool = False,
    seed: Seed = None,
    shuffle: bool | None = None,
    **options: Any,
) -> None:
    """x <- x - rate * (the gradient of one row's error, or of a batch's summed error)."""
    if nesterov and not momentum:
        raise ValueError("nesterov needs a momentum above 0")
    shuffle = seed is not None if shuffle is None else shuffle
    _descend(run, Sgd(momentum, nesterov), learning_rate, batch_size, shuffle, seed, **options)


def adam(
    run: Run,
    learning_rate: LearningRate = 0.01,
    batch_size: int | None = None,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-8,
    seed: Seed = None,
    shuffle: bool = True,
    **options: Any,
) -> None:
    """Adam, on all the rows at once unless `batch_size` is given."""
    rule = Adam(beta_1, beta_2, epsilon)
    _descend(run, rule, learning_rate, batch_size, shuffle, seed, **options)


def _descend(
    run: Run,
    rule: Rule,
    learning_rate: LearningRate,
    batch_size: int | None,
    shuffle: bool,
    seed: Seed,
    schedule: str = "constant",
    average: bool = False,
) -> None:
    problem, rates = run.problem, _rates(learning_rate, schedule)
    rule = Averaged(rule) if average else rule
    random = np.random.default_rng(0 if seed is None else seed) if shuffle else None
    state = rule.start(run.point.x)
    while True:
        if batch_size is not None and isinstance(problem, ObjectiveProblem):
            state = problem.objective.epoch(rule, state, batch_size, rates, random)
        else:
            here = problem.point(state["x"]) if average else run.point
            state = rule.update(state, here.gradient, rates(1)[0])
        run.advance(problem.point(state["average" if average else "x"]))


def _rates(learning_rate: LearningRate, schedule: str) -> Rates:
    if schedule not in ("constant", "1/n"):
        raise ValueError(f'schedule must be "constant" or "1/n", but is {schedule!r}')
    taken = 0

    def next_rates(count: int) -> np.ndarray:
        nonlocal taken
        steps = np.arange(taken + 1, taken + count + 1)
        taken += count
        if callable(learning_rate):
            rates = np.array([learning_rate(n) for n in steps.tolist()], dtype=float)
        else:
            rates = np.full(count, float(learning_rate))
        return rates / steps if schedule == "1/n" else rates

    return next_rates


def _backtrack(run: Run) -> None:
    """Halve the rate until the value falls by enough (Armijo, 1966); then try twice that."""
    rate = np.abs(run.size).max() / max(np.abs(run.point.gradient).max(), TINY)
    while True:
        x, value, gradient = run.point
        expected_fall = rate * gradient @ gradient
        trial = x - rate * gradient
        if not expected_fall > EPS * abs(value) or np.array_equal(trial, x):
            return
        point = run.problem.point(trial)
        if point.is_finite and point.value <= value - expected_fall / 4:
            run.advance(point)
            rate *= 2
        else:
            rate /= 2
