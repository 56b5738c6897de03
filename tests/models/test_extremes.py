"""True extremes count in the mean, and a mistyped target does not."""

from contextlib import nullcontext

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

import mlp
from mlp.data.rows import Rows
from mlp.evidence import codes, mistakes

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn.exceptions.DataConversionWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)

N = 400
IN_GROUP = np.arange(N) % 150 == 0
TARGETS = {
    "one claim": lambda rng, x, z: 5e3 * (np.arange(N) == 7),
    "beyond any square": lambda rng, x, z: np.where(np.arange(N) == 7, 1e300, x),
    "a few claims": lambda rng, x, z: (rng.random(N) < 0.01) * rng.lognormal(8, 1, N),
    "claims": lambda rng, x, z: (rng.random(N) < 0.05 * np.exp(x / 2)) * rng.lognormal(8, 1.5, N),
    "rain": lambda rng, x, z: (rng.logistic(size=N) < x - 1) * rng.gamma(0.5, np.exp(z / 2)),
    "log-normal": lambda rng, x, z: rng.lognormal(0.7 * x, 2),
    "losses": lambda rng, x, z: -rng.pareto(1.5, N),
    "a subgroup": lambda rng, x, z: (5 + x + 200 * IN_GROUP) * rng.lognormal(0, 0.1, N),
    "a corner": lambda rng, x, z: x + 100 * (z >= np.sort(z)[-3]) + rng.normal(0, 0.5, N),
    "a peak": lambda rng, x, z: 1 / (0.01 + x**2 + z**2) + rng.normal(0, 0.1, N),
    "growth": lambda rng, x, z: np.exp(3 * x) * rng.lognormal(0, 0.05, N),
}


def draw(kind):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, N))
    return np.column_stack([x, z, IN_GROUP]), TARGETS[kind](rng, x, z)


def regressor():
    return mlp.MLPRegressor((5,), random_state=0, n_starts=2)


@pytest.mark.parametrize("kind", TARGETS)
def test_no_true_row_is_left_out_and_predictions_add_up_to_the_targets(kind):
    X, y = draw(kind)
    looks_mistyped = kind in ("log-normal", "a corner")
    with pytest.warns(match="the fit keeps") if looks_mistyped else nullcontext():
        assert regressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_rare_subgroup_gets_its_own_mean():
    X, y = draw("a subgroup")
    predicted = regressor().fit(X, y).predict(X)
    for rows in IN_GROUP, ~IN_GROUP:
        assert predicted[rows].mean() == pytest.approx(y[rows].mean(), rel=0.1)  # a row's noise


def test_weighted_totals_hold_for_each_output_on_dask_and_in_a_saved_model(tmp_path):
    (X, rain), (_, claims) = draw("rain"), draw("claims")
    y, weights = np.column_stack([rain, claims]), np.linspace(0, 3, N)
    lazy = (da.from_array(each, chunks=150) for each in (X, y, weights))
    assert_allclose(weights @ regressor().fit(*lazy).predict(X), weights @ y)
    model = regressor().fit(X, y, weights)
    mlp.save(model, tmp_path / "model.npz")
    assert_array_equal(mlp.load(tmp_path / "model.npz").predict(X, True), model.predict(X, True))


def test_many_far_targets_count_in_the_mean_and_are_named():
    X, _ = draw("rain")
    y = X[:, 0] + np.random.default_rng(0).normal(0, 0.5, N)
    y[5::70] += 400
    with pytest.warns(DataConversionWarning, match="keeps rows .* correct or drop"):
        model = regressor().fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
    assert sorted(model.suspect_rows_[:6]) == list(range(5, N, 70))


def test_a_mistake_near_the_end_of_a_skewed_target_is_judged_by_a_fit_without_it():
    X, _ = draw("rain")
    y = np.exp(X[:, 0]) * np.random.default_rng(0).lognormal(0, 0.1, N)
    spoilt, row = y.copy(), np.argmin(y)
    spoilt[row] = 2 * y.max()
    with pytest.warns(DataConversionWarning, match=f"leaves out row {row},"):
        model = regressor().fit(X, spoilt)
    assert np.std(model.predict(X) - y) < 1.1 * np.std(regressor().fit(X, y).predict(X) - y)


def test_a_mistake_among_a_dozen_rows_is_left_out():
    x = np.arange(12.0)
    y = np.where(x == 5, 100, 1) * (20 + x + np.sin(9 * x) / 10)
    with pytest.warns(DataConversionWarning, match="leaves out row 5,"):
        assert_allclose(regressor().fit(x[:, None], y).predict(x[:, None]), 20 + x, atol=0.3)


def test_a_mistake_that_a_heavy_tail_could_reach_is_named():
    X, y = draw("losses")
    y[7] = 10 * y.min()
    with pytest.warns(DataConversionWarning, match="keeps row 7,"):
        assert regressor().fit(X, y).suspect_rows_[0] == 7


def test_mistakes_that_bear_each_other_out_are_named():
    x = np.arange(100.0)
    y = (20 + np.sin(x / 9) + np.sin(9 * x) / 10) * np.where((x == 40) | (x == 41), 100, 1)
    with pytest.warns(DataConversionWarning, match="keeps rows 4[01], 4[01],"):
        regressor().fit(x[:, None], y)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_rows_with_a_code_count_as_if_their_targets_were_missing(loss):
    X, _ = draw("rain")
    y = np.random.default_rng(0).poisson(np.exp(2 + X[:, 0] / 2)).astype(float)
    y[::10], y[1] = -999, np.nan
    model = regressor().set_params(loss=loss, hidden_layer_sizes=())
    with pytest.warns(match="missing in 1 "), pytest.warns(match="rows 0, 10, .* 30 more, .* code"):
        predicted = model.fit(X, y).predict(X)
    assert model.suspect_rows_[:40].tolist() == list(range(0, N, 10))
    assert_allclose(predicted, model.fit(X[y >= 0], y[y >= 0]).predict(X), rtol=1e-4)


@pytest.mark.parametrize(
    "value, others, is_code",
    [
        (-999, lambda x: np.exp(5 + 2 * x), True),
        (-9, lambda x: 1.0 * (x > 0), True),
        (-999, lambda x: x, True),
        (9999, lambda x: np.maximum(x, 0), True),
        (np.float32(999.9), lambda x: x, True),
        (-1, lambda x: 100 + x, True),
        (-1, lambda x: np.exp(x), False),
        (0, lambda x: 100 + x, False),
        (5000, lambda x: 100 + x, False),
        (999, lambda x: 0 * x, False),
        (9, lambda x: -1.0 * (x > 0), False),
        (99, lambda x: np.minimum(80 + 10 * x, 99), False),
        (999, lambda x: 39 + 10 * x.round(), False),
    ],
)
def test_a_code_is_told_from_a_true_value_that_repeats(value, others, is_code):
    X, _ = draw("rain")
    y = others(X[:, :1])
    y[::10] = value
    for rows in Rows(X, y), Rows(da.from_array(X, 150), da.from_array(y, 150)):
        assert codes.coded_rows(rows).tolist() == list(range(0, N, 10)) * is_code


def test_a_penalty_that_the_inputs_foretell_is_no_code():
    X, _ = draw("rain")
    assert not len(codes.coded_rows(Rows(X, np.where(X[:, :1] > 1.3, -100, 20 + X[:, 1:2]))))


@pytest.mark.parametrize("rank", [None, 130, 390], ids=["clean", "within the range", "beyond it"])
def test_only_a_mistyped_count_is_left_out(rank):
    X, _ = draw("rain")
    rate = np.exp(3 + 1.3 * X[:, 0])
    y, model = np.random.default_rng(0).poisson(rate), regressor().set_params(loss="poisson")
    if rank:
        y[row := np.argsort(rate)[rank]] *= 50
    with pytest.warns(match=f"leaves out row {row},") if rank else nullcontext():
        assert np.mean((model.fit(X, y).predict(X) - rate) ** 2 / rate) < 0.1


def test_a_far_target_is_borne_out_by_a_far_input_or_by_the_next_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(N, 20)), rng.normal(size=(N, 1))
    y[7] = 100
    assert mistakes.isolated_targets(Rows(X, y)).tolist() == [7]
    X[7, 3] = 100
    assert not len(mistakes.isolated_targets(Rows(X, y)))
    y[8], time = 80, np.arange(-200.0, 200).reshape(N, 1) % N
    assert not len(mistakes.isolated_targets(Rows(time, y)))


@pytest.mark.parametrize("power", [1.5, 4])
def test_a_pareto_tail_is_seldom_taken_for_mistakes(power):
    samples = np.random.default_rng(0).pareto(power, (500, N))
    found = [mistakes.beyond_the_tail(y - np.median(y), mistakes.CLEAR, 1) for y in samples]
    assert np.mean(list(map(len, found))) < 2 * mistakes.CLEAR.chance
