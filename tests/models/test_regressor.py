"""The regressor's accuracy, error bars and derivatives, on data whose truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV

import autograd_core as ag
import mlp
from benchmarks import uci
from mlp.evidence import expansion, search
from mlp.evidence.policy import SearchPolicy

UNITS = np.array([1000.0, 0.01, 1.0])


def bowl(X):
    """Lowest at (500, -0.005), whatever the third input is."""
    x = X / UNITS
    return 50 + 20 * ((x[:, 0] - 0.5) ** 2 + (x[:, 1] + 0.5) ** 2)


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 3)) * UNITS
    return X, bowl(X) + rng.normal(0, 2.0, rows)


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def model():
    return mlp.MLPRegressor((10,), random_state=0).fit(*draw(300, seed=0))


def test_finds_the_function_the_noise_and_the_inputs_that_matter(model):
    X, _ = draw(500, seed=1)
    assert rmse(model.predict(X) - bowl(X)) < 0.7
    assert model.noise_std_ == pytest.approx(2.0, rel=0.1)
    assert_allclose(model.relevance_, [0.5, 0.5, 0.0], atol=0.04)
    assert 6 <= model.effective_parameters_ < 35
    # The true function's log likelihood, less a price for each parameter.
    assert -3.0 < model.log_evidence_ / 300 < -0.5 * np.log(2 * np.pi * np.e * 4)


def test_intervals_cover_and_widen_away_from_the_data(model):
    X, y = draw(2000, seed=1)
    mean, std = model.predict(X, return_std=True)
    assert 0.91 < np.mean(np.abs(y - mean) < 1.96 * std) < 0.98
    assert_array_equal(mean, model.predict(X))
    _, bare = model.predict(X, return_std=True, include_noise=False)
    assert_allclose(std**2, bare**2 + model.noise_std_**2)
    _, outside = model.predict([[6, 6, 0] * UNITS], return_std=True, include_noise=False)
    assert outside[0] > 10 * np.median(bare)


@pytest.mark.parametrize("which", [0, 1], ids=["mean", "std"])
def test_gradient_in_the_inputs_equals_differences(model, which):
    def f(x):
        return model.predict(x[None], return_std=True)[which][0]

    x, steps = np.array([1.5, 1.0, 0.3]) * UNITS, np.diag(1e-4 * UNITS)
    differences = [(f(x + step) - f(x - step)) / 2e-4 for step in steps]
    assert_allclose(ag.grad(f)(x) * UNITS, differences, rtol=1e-4, atol=1e-6)


def test_sensitivities_are_in_the_users_units(model):
    X = np.array([[1.0, 0.5, 0.0], [-1.0, -1.0, 1.0]]) * UNITS
    assert_allclose(model.sensitivities(X) * UNITS, [[20, 40, 0], [-60, -20, 0]], atol=2)


def test_a_design_is_optimised_through_the_model(model):
    bounds = np.column_stack([-2 * UNITS, 2 * UNITS])
    result = mlp.minimize(lambda x: model.predict(x[None])[0], np.zeros(3), bounds=bounds)
    assert_allclose((result.x / UNITS)[:2], [0.5, -0.5], atol=0.05)


def test_units_do_not_matter(model):
    X, y = draw(300, seed=0)
    other = mlp.MLPRegressor((10,), random_state=0).fit(X / UNITS + 1e3, y * 1e-6)
    assert_allclose(other.predict(X / UNITS + 1e3) * 1e6, model.predict(X), rtol=1e-4)
    assert other.log_evidence_ == pytest.approx(model.log_evidence_ + 300 * np.log(1e6), abs=0.1)


@pytest.mark.parametrize("rows", [12, 400])
def test_each_output_has_its_own_noise(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (rows, 1))
    noise = np.array([0.02, 50.0]) * rng.normal(size=(rows, 2))
    y = np.column_stack([np.sin(X[:, 0]), 100 * X[:, 0]]) + noise
    model = mlp.MLPRegressor((8,), random_state=0, max_iter=50).fit(X, y)
    assert_allclose(model.noise_std_, noise.std(axis=0), rtol=2 / np.sqrt(rows))
    mean, std = model.predict(X, return_std=True)
    assert mean.shape == std.shape == y.shape
    assert model.sensitivities(X).shape == (rows, 2, 1)


@pytest.mark.parametrize("columns", [6, 100])
def test_noisy_nearly_linear_data_are_fitted_as_well_as_by_ridge(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, columns))
    y = X @ rng.normal(0, columns**-0.5, columns) + 0.1 * np.sin(X[:, 0]) + rng.normal(size=2200)
    model = mlp.MLPRegressor(random_state=0).fit(X[:200], y[:200])
    ridge = RidgeCV(np.logspace(-2, 3)).fit(X[:200], y[:200])
    assert rmse(model.predict(X[200:]) - y[200:]) < 1.03 * rmse(ridge.predict(X[200:]) - y[200:])


def test_a_quickly_varying_function_is_not_dismissed_as_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (200, 1))
    model = mlp.MLPRegressor(random_state=0).fit(X, np.sin(6 * X[:, 0]) + rng.normal(0, 0.1, 200))
    assert rmse(model.predict(X) - np.sin(6 * X[:, 0])) < 0.06


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(540, 100))
    y = 2 * X[:, 0] - X[:, 1] + rng.normal(0, 0.3, 540)
    model = mlp.MLPRegressor(random_state=0).fit(X[:40], y[:40])
    mean, std = model.predict(X[40:], return_std=True)
    ridge = RidgeCV().fit(X[:40], y[:40])
    assert rmse(mean - y[40:]) < rmse(ridge.predict(X[40:]) - y[40:])
    assert np.mean(np.abs(mean - y[40:]) < 1.96 * std) > 0.85


def test_many_rows_are_searched_on_a_sample_and_finished_on_all(monkeypatch):
    monkeypatch.setattr(search, "POLICY", SearchPolicy(fewest_rows=100, most_rows=100))
    model = mlp.MLPRegressor((10,), random_state=0, n_starts=2).fit(*draw(3000, seed=0))
    X, _ = draw(300, seed=1)
    assert rmse(model.predict(X) - bowl(X)) < 0.3


def test_a_large_network_takes_the_kronecker_posterior(monkeypatch):
    monkeypatch.setattr(expansion, "LARGEST_EXACT", 20)
    model = mlp.MLPRegressor((10,), random_state=0, n_starts=2).fit(*draw(300, seed=0))
    assert model.posteriors_[0].covariance.structure == "kronecker"
    X, y = draw(2000, seed=1)
    mean, std = model.predict(X, return_std=True)
    assert rmse(mean - bowl(X)) < 1.0
    assert 0.91 < np.mean(np.abs(y - mean) < 1.96 * std) < 0.98


def test_relative_weights_do_not_depend_on_their_scale():
    X, y = draw(300, seed=0)
    y[:100] += 1000
    weights = np.repeat([0.0, 1e-3], [100, 200])
    weighted = mlp.MLPRegressor((), random_state=0).fit(X, y, sample_weight=weights)
    dropped = mlp.MLPRegressor((), random_state=0).fit(X[100:], y[100:])
    assert_allclose(*(each.predict(X, return_std=True) for each in (weighted, dropped)), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"solver": "lbfgs", "alpha": 0.0, "tol": 1e-9}], ids=str)
@pytest.mark.parametrize("scale", [25, 25.000001, 1e-200, 1e200])
def test_whole_number_weights_are_relative_too(options, scale):
    X, y = draw(100, seed=0)
    counts = np.resize([1, 2, 5], 100)
    scale = np.clip(scale, 1e-3, 1e3) if options else scale
    found, expected = (
        mlp.MLPRegressor((), random_state=0, **options).fit(X, y, counts * each)
        for each in (scale, 0.3)
    )
    assert_allclose(*(each.predict(X, return_std=True) for each in (found, expected)), rtol=1e-5)


def test_a_warm_start_learns_from_a_column_that_was_constant():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = mlp.MLPRegressor((), random_state=0, warm_start=True)
    model.fit(X * [1, 0], X[:, 0] + 0.1 * np.cos(1000 * X[:, 0]))
    assert model.fit(X, X.sum(axis=1)).score(X, X.sum(axis=1)) > 0.99


def test_extreme_magnitudes_do_not_overflow():
    X = np.linspace(1, 2, 20)[:, None]
    model = mlp.MLPRegressor((), random_state=0).fit(X * 1e200, X[:, 0] * 1e-200)
    assert_allclose(model.predict(X * 1e200), X[:, 0] * 1e-200, rtol=1e-6)


def test_constant_target_is_predicted_exactly():
    X, _ = draw(12, seed=0)
    model = mlp.MLPRegressor((10,), random_state=0).fit(X, np.full(12, 0.1))
    assert_allclose(model.predict(X, return_std=True), [[0.1] * 12, [0.0] * 12], atol=1e-15)


def test_poisson_loss_fits_counts():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 1))
    rate = 30 * np.exp(np.sin(2 * X[:, 0]))
    model = mlp.MLPRegressor((8,), loss="poisson", random_state=0).fit(X, rng.poisson(rate))
    mean, std = model.predict(X, return_std=True)
    assert rmse(mean / rate - 1) < 0.04
    assert rmse(std / np.sqrt(rate) - 1) < 0.04


def test_coefficients_reproduce_a_single_start():
    X, y = draw(300, seed=0)
    model = mlp.MLPRegressor((10,), random_state=0, n_starts=1, max_iter=9).fit(X, y)
    (W1, W2), (b1, b2) = model.coefs_, model.intercepts_
    assert_allclose((np.tanh(X @ W1 + b1) @ W2 + b2)[:, 0], model.predict(X))
    before = model.log_evidence_
    assert model.set_params(warm_start=True).fit(X, y).log_evidence_ > before


def test_yacht_beats_the_best_published_result(reference_data):
    splits = list(uci.splits(reference_data, "yacht"))[:2]
    error, log_likelihood, *_ = np.mean([uci.evaluate(0, *split) for split in splits], axis=0)
    assert error < 0.67
    assert log_likelihood > -0.47
