"""`minimize` on an `Objective`: the textbook rules step for step, and the practical methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlp
from mlp.optimizers.marquardt import Marquardt, damped_solver
from mlp.optimizers.rules import Adam

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(14, 2))
T = X @ [1.0, -2.0] + 0.5 + 0.1 * RANDOM.normal(size=14)
DESIGN = np.column_stack([X, np.ones(14)])
LINE = mlp.Network([2, 1])
LINEAR = mlp.Objective(LINE, X, T)
ZERO = np.zeros(3)
LEAST_SQUARES = np.linalg.lstsq(DESIGN, T)[0]


def linear_gradient(w, rows):
    return DESIGN[rows].T @ (DESIGN[rows] @ w - T[rows])


def batches(size, epochs):
    return [slice(start, start + size) for start in range(0, len(T), size)] * epochs


def test_steepest_descent_is_the_textbook_rule():
    w = ZERO
    for _ in range(5):
        w = w - 0.02 * linear_gradient(w, slice(None))
    assert_allclose(mlp.minimize(LINEAR, ZERO, "gd", learning_rate=0.02, max_iter=5).x, w)


def test_sequential_descent_on_the_linear_model_is_lms():
    w = ZERO
    for row, target in [*zip(DESIGN, T, strict=True)] * 2:
        w = w + 0.05 * row * (target - row @ w)
    assert_allclose(mlp.minimize(LINEAR, ZERO, "sgd", learning_rate=0.05, max_iter=2).x, w)


@pytest.mark.parametrize("nesterov", [False, True])
@pytest.mark.parametrize(
    "rate", [{"learning_rate": 0.03, "schedule": "1/n"}, {"learning_rate": lambda n: 0.03 / n}]
)
def test_minibatches_with_momentum_a_falling_rate_and_averaging(rate, nesterov):
    w, velocity, iterates = ZERO, 0, []
    for n, rows in enumerate(batches(4, epochs=3), start=1):
        descent = 0.03 / n * linear_gradient(w, rows)
        velocity = 0.5 * velocity - descent
        w = w + (0.5 * velocity - descent if nesterov else velocity)
        iterates.append(w)
    options = {"batch_size": 4, "momentum": 0.5, "nesterov": nesterov, "max_iter": 3, **rate}
    result = mlp.minimize(LINEAR, ZERO, "sgd", average=True, **options)
    assert_allclose(result.x, np.mean(iterates, axis=0))
    assert result.fun == pytest.approx(LINEAR(result.x))


def test_an_epoch_counts_the_weight_decay_once_and_weighs_its_rows():
    weights = np.linspace(0, 2, len(T))
    w = np.ones(3)
    for rows in batches(4, epochs=1):
        residuals = weights[rows] * (DESIGN[rows] @ w - T[rows])
        w = w - 0.02 * (residuals @ DESIGN[rows] + 3 * len(residuals) / len(T) * w)
    objective = mlp.Objective(LINE, X, T, weight_decay=3, sample_weight=weights)
    options = {"learning_rate": 0.02, "batch_size": 4, "max_iter": 1}
    assert_allclose(mlp.minimize(objective, np.ones(3), "sgd", **options).x, w)


@pytest.mark.parametrize("size", [None, 4, 100])
def test_adam_is_the_published_algorithm(size):
    w, mean, square = ZERO, 0, 0
    for n, rows in enumerate(batches(size or len(T), epochs=3), start=1):
        gradient = linear_gradient(w, rows)
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        w = w - 0.1 * mean / (1 - 0.9**n) / (np.sqrt(square / (1 - 0.999**n)) + 1e-8)
    options = {"learning_rate": 0.1, "batch_size": size, "shuffle": False, "max_iter": 3}
    assert_allclose(mlp.minimize(LINEAR, ZERO, "adam", **options).x, w)


def test_the_seed_decides_the_order_of_the_rows():
    def train(seed):
        return mlp.minimize(LINEAR, ZERO, "sgd", seed=seed, max_iter=1).x

    assert_array_equal(train(1), train(1))
    assert len({train(seed).tobytes() for seed in (None, 1, 2)}) == 3


def test_epochs_on_dask_arrays_equal_those_in_memory():
    array = pytest.importorskip("dask.array")
    lazy = mlp.Objective(LINE, array.from_array(X, chunks=(5, 2)), array.from_array(T, chunks=3))
    options = {"method": "adam", "batch_size": 4, "seed": 1, "max_iter": 2}
    assert_allclose(mlp.minimize(lazy, ZERO, **options).x, mlp.minimize(LINEAR, ZERO, **options).x)


def test_epochs_resume_from_their_state():
    def epoch(state, rows):
        objective = mlp.Objective(LINE, X[rows], T[rows])
        return objective.epoch(Adam(), state, 7, lambda count: np.full(count, 0.1), None)

    whole = epoch(Adam().start(ZERO), slice(None))
    resumed = epoch(epoch(Adam().start(ZERO), slice(7)), slice(7, None))
    assert_allclose(resumed["x"], whole["x"])


def test_newton_solves_least_squares_in_one_step():
    result = mlp.minimize(LINEAR, [5, 5, 5], "newton")
    assert (result.success, result.nit) == (True, 1)
    assert_allclose(result.x, LEAST_SQUARES)


def test_a_marquardt_step_recovers_from_too_much_damping():
    value, gradient = LINEAR.value_and_grad(ZERO)
    solve = damped_solver(DESIGN.T @ DESIGN, gradient)
    _, lower = Marquardt(damping=1e25).step(LINEAR, ZERO, value, gradient, solve)
    assert lower < value


@pytest.mark.parametrize("method", ["auto", "lm", "lbfgs", "trust-newton"])
@pytest.mark.parametrize(
    ("likelihood", "outputs", "targets"),
    [
        ("gaussian", 1, T),
        ("bernoulli", 1, T > 0),
        ("categorical", 3, np.digitize(T, [-1, 1])),
        ("poisson", 1, np.round(np.abs(T))),
    ],
)
def test_every_likelihood_trains_to_a_minimum(method, likelihood, outputs, targets):
    net = mlp.Network([2, 2, outputs], likelihood=likelihood)
    objective = mlp.Objective(net, X, targets, weight_decay=0.2)
    result = mlp.minimize(objective, net.init(0), method)
    assert result.success, result.message
    assert np.abs(objective.value_and_grad(result.x)[1]).max() < 1e-5
    assert np.linalg.eigvalsh(objective.hessian(result.x))[0] > 0


def test_separable_classes_have_no_minimum():
    objective = mlp.Objective(mlp.Network([2, 1], likelihood="bernoulli"), X, X[:, 0] > 0)
    result = mlp.minimize(objective, ZERO, "lm")
    assert not result.success
    assert "weight decay" in result.message


def test_trust_newton_leaves_the_saddle_at_zero_weights():
    net = mlp.Network([2, 2, 1])
    objective = mlp.Objective(net, X, T, weight_decay=0.2)
    assert mlp.minimize(objective, np.zeros(net.n_weights), "lm").status == "saddle"
    result = mlp.minimize(objective, np.zeros(net.n_weights), "trust-newton")
    assert result.success
    assert result.fun < 0.2 * np.sum((T - T.mean()) ** 2) / 2


def test_starts_that_differ_by_symmetry_are_one_minimum():
    x = np.linspace(-1, 1, 20)
    net = mlp.Network([1, 2, 1])
    objective = mlp.Objective(net, x, x**2, weight_decay=1e-3)
    best = mlp.multistart(objective, net.symmetries(net.init(0)))
    assert len({run.x.round(3).tobytes() for run in best.runs}) == 8
    assert best.n_minima == 1

    best = mlp.multistart(objective, starts=4, seed=1)
    assert best.fun == pytest.approx(min(run.fun for run in best.runs))
    assert best.fun == mlp.multistart(objective, starts=4, seed=1).fun


def test_starts_count_the_minima_of_a_function():
    best = mlp.multistart(lambda x: x**2 / 50 - np.cos(x), [-7, -6, -1, 0.5, 1, 6])
    assert best.x == pytest.approx(0, abs=1e-7)
    assert best.n_minima == 3
    assert sorted(round(minimum.x) for minimum in best.minima) == [-6, 0, 6]
    assert mlp.multistart(lambda x: x**4, [1, 2], max_iter=0).n_minima == 0
    with pytest.raises(ValueError, match="starting points"):
        mlp.multistart(np.cos, 3)


def test_bad_input():
    with pytest.raises(ValueError, match=r"length 3.*\(4,\)"):
        mlp.minimize(LINEAR, np.zeros(4))
    with pytest.raises(ValueError, match="args"):
        mlp.minimize(LINEAR, ZERO, args=(X,))
    with pytest.raises(ValueError, match="batch_size"):
        mlp.minimize(LINEAR, ZERO, "sgd", batch_size=0)
