"""Intervals, densities and suspect rows, on data whose noise is known."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning

import autograd_core as ag
import mlp
from mlp.data.rows import Rows
from mlp.evidence import search
from mlp.evidence.leave_one_out import leave_one_out
from mlp.evidence.policy import SearchPolicy
from mlp.model.johnson import Johnson, Shape

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N = 1000
NOISES = {
    "normal": lambda x: stats.norm(0, 0.3 + 0 * x),
    "varying": lambda x: stats.norm(0, 0.3 * np.exp(x)),
    "heavy": lambda x: stats.t(3, 0, 0.3 + 0 * x),
    "skewed": lambda x: stats.lognorm(0.8, 0, 0.3 * np.exp(x / 2)),
}


def draw(noise="normal", rows=N, seed=0):
    """The noise depends on the second input, and the curve on the first."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    return X, 10 + 2 * np.sin(X[:, 0]) + NOISES[noise](X[:, 1]).rvs(random_state=rng)


def regressor(**options):
    return mlp.MLPRegressor((5,), random_state=0, n_starts=2, **options)


@pytest.fixture(scope="module")
def models():
    with warnings.catch_warnings(action="error", category=DataConversionWarning):
        return {noise: regressor().fit(*draw(noise)) for noise in NOISES}


@pytest.mark.parametrize("noise", NOISES)
def test_intervals_hold_everywhere_and_the_density_is_near_the_true_one(models, noise):
    model, (X, y) = models[noise], draw(noise, seed=1)
    low, high = model.predict_interval(X, level=0.9)
    truth, curve = NOISES[noise](X[:, 1]), 10 + 2 * np.sin(X[:, 0])
    for part in np.array_split(np.argsort(X[:, 1]), 5):
        tails = truth.cdf(low - curve)[part].mean(), truth.sf(high - curve)[part].mean()
        assert_allclose(tails, 0.05, atol=0.04)
        assert sum(tails) == pytest.approx(0.1, abs=0.04)
    assert model.log_density(X, y).mean() > truth.logpdf(y - curve).mean() - 0.1
    standard_error = np.sqrt(truth.var().mean() / N)
    assert abs(np.mean(model.predict(X) - curve - truth.mean())) < 3 * standard_error
    assert model.noise_std_ == pytest.approx(np.sqrt(truth.var().mean()), rel=0.2)


def test_gaussian_noise_gives_gaussian_intervals_and_no_suspect(models):
    model, (X, y) = models["normal"], draw(seed=1)
    normal = stats.norm(*model.predict(X, return_std=True))
    assert_allclose(model.predict_interval(X), normal.interval(0.95))
    assert_allclose(model.log_density(X, y), normal.logpdf(y))
    assert len(model.suspect_rows_) == 0


def test_mean_std_interval_and_density_describe_one_distribution(models):
    model, x, y = models["skewed"], np.array([[0.5, 1.0]]), np.linspace(5, 45, 8001)
    density = np.exp(model.log_density(np.repeat(x, len(y), axis=0), y))
    (mean,), (std,) = model.predict(x, return_std=True)
    moments = [integrate.trapezoid(density * (y - mean) ** power, y) for power in range(3)]
    assert_allclose(moments, [1, 0, std**2], atol=2e-3)
    below = integrate.cumulative_trapezoid(density, y, initial=0)
    assert_allclose(np.interp(model.predict_interval(x, 0.8), y, below), [[0.1], [0.9]], atol=1e-3)


def test_bounds_and_density_are_differentiable(models):
    model, x = models["skewed"], np.array([0.5, 1.0])
    for f in (
        lambda x: model.predict_interval(x[None])[1][0],
        lambda x: model.log_density(x[None], [12.0])[0],
    ):
        differences = [(f(x + step) - f(x - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
        assert_allclose(ag.grad(f)(x), differences, rtol=1e-5)


@pytest.mark.parametrize("tail, skew", [(0.3, 0.0), (1.2, -1.5)])
def test_johnsons_shape_equals_scipys(tail, skew):
    raw = stats.johnsonsu(-skew / tail, 1 / tail)
    theirs = stats.johnsonsu(*raw.args, -2 * raw.mean() / raw.std(), 2 / raw.std())
    z, ours = np.linspace(-5, 5, 11), Johnson(tail, skew)
    assert_allclose(2 * ours.quantile(z), theirs.ppf(stats.norm.cdf(z)), rtol=1e-7, atol=1e-12)
    assert_allclose(-ours.error(z, 4.0), theirs.logpdf(z))


def test_a_shape_of_two_parts_is_standardised_and_its_quantiles_fit_its_density():
    shape, value = Shape(Johnson(0.5, 0.3), 0.1, 8.0, 3.0), np.linspace(-20, 20, 20001)
    density = np.exp(-shape.error(value, 1.0))
    moments = [integrate.trapezoid(density * value**power, value) for power in range(3)]
    assert_allclose(moments, [1, 0, 1], atol=1e-6)
    below = integrate.cumulative_trapezoid(density, value, initial=0)
    z = np.array([-2.0, 0.0, 1.0, 3.0])
    found = np.interp([shape.quantile(each) for each in z], value, below)
    assert_allclose(found, stats.norm.cdf(z), atol=1e-5)


def test_a_tenth_of_the_rows_jumping_is_part_of_the_mean_and_of_the_interval():
    (X, y), jumps = draw(), np.random.default_rng(1).normal(6, 1, N) * (np.arange(N) % 10 == 0)
    model = regressor().fit(X, y + jumps)
    assert np.mean(model.predict(X) - y) == pytest.approx(0.6, abs=0.05)
    assert np.mean(model.predict_interval(X, 0.9)[1] - y) == pytest.approx(6, abs=0.7)
    assert len(model.suspect_rows_) == 0


def test_leave_one_out_is_exact_for_the_linear_model():
    (X, y), weights = draw(rows=12), np.linspace(0, 2, 12)
    net = mlp.Network([2, 1])

    def fitted(weights):
        E = mlp.Objective(net, X, y, 0.5, weights, noise_precision=3.0)
        w = -np.linalg.solve(E.hessian(np.zeros(3)), E.value_and_grad(np.zeros(3))[1])
        return mlp.laplace(E, w)

    held_out = leave_one_out([fitted(weights)], np.ones(1), Rows(X, y[:, None], weights))
    for row in 0, 5, 11:
        mean, variance = fitted(weights * (np.arange(12) != row)).predict(X[[row]])
        assert_allclose([held_out.logits[row], held_out.variance[row]], [mean[0], variance[0]])


@pytest.mark.parametrize("factor", [100, -1, 2])
@pytest.mark.parametrize("noise", ["normal", "skewed"])
def test_a_mistyped_target_is_named_and_changes_little(models, noise, factor):
    X, y = draw(noise)
    row = np.argmin(X[:, 1])
    y[row] *= factor
    with pytest.warns(DataConversionWarning, match=f"leaves out row {row}, where") as caught:
        model, clean = regressor().fit(X, y), models[noise]
    assert [each.category for each in caught].count(DataConversionWarning) == 1
    assert model.suspect_rows_[0] == row
    assert np.std(model.predict(X) - clean.predict(X)) < 0.03
    assert model.noise_std_ == pytest.approx(clean.noise_std_, rel=0.1)


def test_suspects_are_positions_among_the_rows_as_given(tmp_path):
    X, y = draw("varying")
    y[[3, 20, 700]] = np.nan, 1e4, -1e3
    labels = [f"r{n}" for n in range(N)]
    with pytest.warns(match="target is missing"), pytest.warns(match="rows (r20, r700|r700, r20),"):
        model = regressor().fit(pd.DataFrame(X, labels), pd.Series(y, labels))
    mlp.save(model, tmp_path / "model.npz")
    loaded = mlp.load(tmp_path / "model.npz")
    assert sorted(model.suspect_rows_) == sorted(loaded.suspect_rows_) == [20, 700]
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_a_long_table_is_searched_for_suspects_beyond_its_sample_and_on_dask(monkeypatch):
    monkeypatch.setattr(search, "POLICY", SearchPolicy(fewest_rows=300, most_rows=300))
    X, y = draw("varying")
    spoilt = np.argsort(X[:, 1])[:3]
    y[spoilt] += 1000, 15, -15
    lazy_X, lazy_y = da.from_array(X, chunks=400), da.from_array(y, chunks=300)
    with pytest.warns(DataConversionWarning, match=f"leaves out row.* {spoilt[0]}"):
        eager, lazy = regressor(max_iter=9).fit(X, y), regressor(max_iter=9).fit(lazy_X, lazy_y)
    assert set(eager.suspect_rows_[:3]) == set(lazy.suspect_rows_[:3]) == set(spoilt)
    assert_allclose(da.compute(*lazy.predict_interval(lazy_X)), eager.predict_interval(X), 1e-5)
    assert_allclose(lazy.log_density(lazy_X, lazy_y).compute(), lazy.log_density(X, y))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_the_kronecker_posterior_finds_the_noise_where_some_rows_stand_apart(monkeypatch):
    monkeypatch.setattr(search, "cheapest_structure", lambda *_: "kronecker")
    rng = np.random.default_rng(0)
    X = rng.standard_t(2, size=(300, 10))
    model = regressor().fit(X, np.tanh(X[:, 0]) + X[:, 1] / 9 + rng.normal(0, 0.1, 300))
    assert model.noise_std_ == pytest.approx(0.1, rel=0.2)


def test_each_output_has_its_own_distribution():
    (X, first), (_, second) = draw("normal"), draw("varying")
    y = np.column_stack([first, 100 * second])
    model = regressor().fit(X, y)
    low, high = model.predict_interval([[0.0, -1.0], [0.0, 1.0]])
    assert_allclose(high - low, 3.92 * 0.3 * np.array([[1, 100 / np.e], [1, 100 * np.e]]), 0.2)
    assert model.log_density(X, y).shape == (N,)


def test_counts_have_whole_bounds_and_probabilities():
    X, _ = draw()
    rate = np.exp(1 + X[:, 0] / 2)
    y = np.random.default_rng(0).poisson(rate)
    y[7] = 60
    with pytest.warns(DataConversionWarning, match="leaves out row 7,"):
        model = regressor(loss="poisson").fit(X, y)
    assert_allclose(model.predict_interval(X), stats.poisson(rate).interval(0.95), atol=1)
    assert np.mean(np.abs(model.log_density(X, y) - stats.poisson(rate).logpmf(y))) < 0.05
    assert model.suspect_rows_.tolist() == [7]


def test_counts_that_vary_more_than_poissons_get_wider_intervals_and_are_not_suspect(tmp_path):
    X, _ = draw()
    rate = np.exp(3 + X[:, :1] / 2)
    truth = stats.nbinom([3, 1e9], 1 / (1 + rate / [3, 1e9]))
    y = truth.rvs(random_state=0)
    y[7] *= 100
    with pytest.warns(DataConversionWarning, match="leaves out row 7,"):
        model = regressor(loss="poisson").fit(X, y.clip(max=truth.isf(1e-20).astype(int)))
    assert model.suspect_rows_.tolist() == [7]
    mlp.save(model, tmp_path / "model.npz")
    model, y = mlp.load(tmp_path / "model.npz"), truth.rvs(random_state=1)
    low, high = model.predict_interval(X)
    assert_allclose(np.mean(truth.cdf(high) - truth.cdf(low - 1), axis=0), 0.95, atol=0.025)
    assert_allclose(np.median(model.predict(X, True)[1] / truth.std(), axis=0), 1, atol=0.15)
    assert model.log_density(X, y).mean() > truth.logpmf(y).sum(axis=1).mean() - 0.1


def test_other_solvers_give_gaussian_intervals_and_seek_no_suspects():
    X, y = draw(rows=100)
    model = mlp.MLPRegressor((), solver="lbfgs").fit(X, y)
    assert_allclose(model.predict_interval(X), stats.norm(*model.predict(X, True)).interval(0.95))
    assert not hasattr(model, "suspect_rows_")


@pytest.mark.parametrize("level", [0, 1, 95, np.nan, "high"])
def test_a_level_that_is_no_probability_is_refused(models, level):
    with pytest.raises(ValueError, match="level must"):
        models["normal"].predict_interval([[0.0, 0.0]], level)


@pytest.mark.filterwarnings("error")
def test_the_default_solver_warns_only_if_max_iter_stops_it():
    regressor().fit(*draw())
    with pytest.warns(ConvergenceWarning, match=r"\(5\)"):
        regressor(max_iter=5).fit(*draw())
