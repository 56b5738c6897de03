"""First-order methods: an update rule, a learning rate, and the rows that each gradient sees."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mlp.data import rows
from mlp.model import loss as errors
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.epochs import Epoch, count_batches
from mlp.optimizers.local_model import EPS
from mlp.optimizers.problem import ObjectiveProblem
from mlp.optimizers.rules import Adam, Averaged, Rule, Sgd, State
from mlp.optimizers.run import Run

LearningRate = float | Callable[[int], float]
# The rates of the next so many steps.
Rates = Callable[[int], Any]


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
    seed: Any = None,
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
    seed: Any = None,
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
    seed: Any,
    schedule: str = "constant",
    average: bool = False,
) -> None:
    problem, rates = run.problem, _rates(learning_rate, schedule)
    rule = Averaged(rule) if average else rule
    random = np.random.default_rng(0 if seed is None else seed) if shuffle else None
    state = rule.start(run.point.x)
    while True:
        if batch_size is not None and isinstance(problem, ObjectiveProblem):
            state = _epoch(problem.objective, rule, state, batch_size, rates, random)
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


def _epoch(
    objective: Objective,
    rule: Rule,
    state: State,
    batch_size: int,
    rates: Rates,
    random: np.random.Generator | None,
) -> State:
    """One pass over the rows. Data that are not in memory are shuffled a block at a time."""
    decay, precision = objective.coefficients
    constants = None if decay is None else decay / objective.n_rows, precision
    block_rows = objective.n_rows
    if type(objective.X) is not np.ndarray:
        block_rows = batch_size * rows.block_rows_for(batch_size * objective.net.n_inputs)
    for block in rows.split(objective.data, block_rows):
        count = len(block[0])
        order = None if random is None else random.permutation(count)
        plan = batch_size, rates(count_batches(count, batch_size)), order
        state = rows.on_block(_sweep, (objective.net, rule, state, constants, plan), block)
    return state


def _sweep(net: Network, rule: Rule, state: State, constants: Any, plan: Any, *block: Any) -> State:
    data = [array for array in block if array is not None]
    return _compiled_epoch(net, rule)(state, data, constants, *plan)[0]


@lru_cache(maxsize=32)
def _compiled_epoch(net: Network, rule: Rule) -> Epoch:
    return Epoch(partial(_batch_error, net), rule)


def _batch_error(
    net: Network, w: Any, constants: tuple, X: Any, t: Any, sample_weight: Any = None
) -> Any:
    """The batch's error with its rows' share of the weight decay, so an epoch's terms sum to E."""
    decay_per_row, precision = constants
    decay = None if decay_per_row is None else len(X) * decay_per_row
    return errors.error(net, w, decay, precision, X, t, sample_weight)


def _backtrack(run: Run) -> None:
    """Halve the rate until the value falls by enough (Armijo, 1966); then try twice that."""
    rate = np.abs(run.size).max() / max(np.abs(run.point.gradient).max(), 1e-300)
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
