"""Estimates and standard errors against NIST's certified values and closed forms."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import mlp
from tests.models import nist
from tests.models.hard_problems import PROBLEMS

RANDOM = np.random.default_rng(0)
T = np.linspace(0, 4, 25)
Y = 1 + 2 * T + 0.3 * RANDOM.normal(size=25)
LINE = scipy.stats.linregress(T, Y)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.MODELS)
def test_nist(reference_data, name, start):
    problem = nist.load(reference_data, name)
    fit = mlp.least_squares(problem.residuals, problem.starts[start])
    assert fit.success, fit.message
    assert nist.digits(fit.x, problem.parameters) >= 6
    assert fit.nit < 250  # straight steps need 600 in the curved valleys
    # Lanczos1's residuals, and so its errors, are at the level of rounding.
    assert nist.digits(fit.stderr, problem.stderr) >= (2 if name == "Lanczos1" else 4)


@pytest.mark.parametrize("name", PROBLEMS)
def test_hard_problems(name):
    residuals, x0, minima = PROBLEMS[name]
    fit = mlp.least_squares(residuals, x0, compile=False)
    assert fit.success, fit.message
    assert any(2 * fit.fun == pytest.approx(known, rel=1e-5, abs=1e-18) for known in minima)


def test_a_straight_line_and_its_summary():
    def residuals(p, t, y):
        return p["intercept"] + p["slope"] * t - y

    fit = mlp.least_squares(residuals, {"intercept": 0, "slope": 0}, args=(T, Y))
    assert fit.x == pytest.approx({"intercept": LINE.intercept, "slope": LINE.slope})
    assert fit.stderr == pytest.approx({"intercept": LINE.intercept_stderr, "slope": LINE.stderr})
    assert_allclose(fit.cov, np.polyfit(T, Y, 1, cov=True)[1][::-1, ::-1])
    assert_allclose(fit.residuals, LINE.intercept + LINE.slope * T - Y)
    assert (fit.dof, fit.singular) == (23, False)
    label, *row = fit.summary().splitlines()[2].split()
    interval = scipy.stats.t.interval(0.95, 23, LINE.slope, LINE.stderr)
    assert label == "slope"
    assert_allclose(np.array(row, float), [LINE.slope, LINE.stderr, *interval], rtol=1e-3)


def test_known_errors():
    sigma = 0.1 + T / 10
    fit = mlp.least_squares(lambda p: (p[0] + p[1] * T - Y) / sigma, [0, 0], absolute_sigma=True)
    x, cov = scipy.optimize.curve_fit(
        lambda t, a, b: a + b * t, T, Y, sigma=sigma, absolute_sigma=True
    )
    assert_allclose(fit.x, x, rtol=1e-6)
    assert_allclose(fit.cov, cov, rtol=1e-5)


def test_residuals_in_several_parts_or_dimensions():
    whole = mlp.least_squares(lambda p: p * T - Y, 1)
    parts = mlp.least_squares(lambda p: [p * T[0] - Y[0], p * T[1:] - Y[1:]], 1)
    table = mlp.least_squares(lambda p: (p * T - Y).reshape(5, 5), 1)
    assert_allclose([parts.x, table.x], whole.x)
    assert_allclose([parts.stderr, table.stderr], whole.stderr)


def test_an_ill_conditioned_fit_is_not_singular():
    fit = mlp.least_squares(lambda p: p[0] + p[1] * (T + 1e7) - Y, [0, 0])
    assert (fit.success, fit.singular) == (True, False)
    assert_allclose([fit.x[1], fit.stderr[1]], [LINE.slope, LINE.stderr], rtol=1e-6)


@pytest.mark.parametrize(
    "slope", [lambda p: p[1] + p[2], lambda p: p[1] * p[2], lambda p: p[1] * np.exp(p[2])]
)
def test_undetermined_parameters_are_flagged_and_the_others_keep_their_errors(slope):
    def residuals(p):
        return p[0] + slope(p) * T - Y

    variance = np.sum((LINE.intercept + LINE.slope * T - Y) ** 2) / 23
    likelihood = mlp.maximum_likelihood(
        lambda p: np.sum(residuals(p) ** 2) / (2 * variance), [0, 1, 0.5]
    )
    for fit in (mlp.least_squares(residuals, [0, 1, 0.5]), likelihood):
        assert (fit.success, fit.singular) == (True, True)
        assert_allclose(fit.stderr, [LINE.intercept_stderr, np.inf, np.inf])
        assert "singular" in fit.message
        assert "x[1], x[2]" in fit.summary()


def test_too_few_residuals():
    fit = mlp.least_squares(lambda p: p[0] + p[1] - 1, [0, 0])
    assert fit.singular
    assert np.isinf(fit.stderr).all()
    fit = mlp.least_squares(lambda p: p - 1, [0, 0])
    assert np.isnan(fit.stderr).all()
    assert "degrees of freedom" in fit.message


def test_a_stationary_point_between_two_peaks_is_left():
    t = np.linspace(-4, 4, 41)
    y = np.exp(-((t - 2) ** 2)) + np.exp(-((t + 2) ** 2))
    fit = mlp.least_squares(lambda centre: np.exp(-((t - centre) ** 2)) - y, 0)
    assert fit.success
    assert abs(fit.x) == pytest.approx(2, abs=0.01)


def test_a_valley_that_leads_to_infinity_is_no_minimum():
    fit = mlp.least_squares(PROBLEMS["Beale"][0], [10, 10])
    assert not fit.success or fit.fun < 1e-20


def test_ctrl_c_keeps_the_best_point():
    def residuals(p):
        if p < 2:
            raise KeyboardInterrupt
        return np.exp(p * T) - Y

    fit = mlp.least_squares(residuals, 3)
    assert (fit.status, 2 <= fit.x < 3, np.isnan(fit.stderr)) == ("interrupted", True, True)


def test_no_errors_without_convergence():
    fit = mlp.least_squares(lambda p: np.exp(p * T) - Y, 3, max_iter=2)
    assert not fit.success
    assert np.isnan(fit.stderr)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_normal_sample(unit):
    sample = unit * Y

    def nll(p):
        return np.sum(np.log(p[1]) + (sample - p[0]) ** 2 / (2 * p[1] ** 2))

    fit = mlp.maximum_likelihood(nll, [0, 1])
    assert fit.success, fit.message
    assert_allclose(fit.x, [sample.mean(), sample.std()], rtol=1e-9)
    assert_allclose(fit.stderr, sample.std() / np.sqrt([25, 50]), rtol=1e-8)
    assert "Negative log likelihood" in fit.summary()


def logistic_nll(w, design, labels):
    logits = design @ w
    return np.sum(np.logaddexp(0, logits) - labels * logits)


def test_logistic_regression():
    design = np.column_stack([np.ones(200), RANDOM.normal(size=(200, 2)) * [1000, 0.001]])
    labels = RANDOM.random(200) < scipy.special.expit(design @ [0.5, 0.001, -1000])
    fit = mlp.maximum_likelihood(logistic_nll, np.zeros(3), args=(design, labels))
    p = scipy.special.expit(design @ fit.x)
    assert_allclose(design.T @ (p - labels) * fit.stderr, 0, atol=1e-9)
    assert_allclose(fit.cov, np.linalg.inv(design.T * p * (1 - p) @ design))


@pytest.mark.parametrize("overlap", [False, True])
def test_separated_classes_have_no_estimate(overlap):
    """With `overlap`, only one group is separated, so the likelihood tends to a finite limit."""
    design = np.column_stack([np.ones(25), T > 2])
    labels = (T > 2) | (overlap & (np.arange(25) % 2 == 0))
    fit = mlp.maximum_likelihood(logistic_nll, np.zeros(2), args=(design, labels))
    assert not fit.success
    assert np.isnan(fit.stderr).all()


def test_a_spread_that_collapses_onto_one_point_is_no_estimate():
    fit = mlp.maximum_likelihood(
        lambda p: np.log(p[1]) + (3 - p[0]) ** 2 / (2 * p[1] ** 2), [0, 1], max_iter=500
    )
    assert not fit.success


def test_bad_input():
    with pytest.raises(ValueError, match="NaN"):
        mlp.least_squares(lambda p: p * T - np.where(T > 1, np.nan, Y), 1)
    with pytest.raises(ValueError, match="no residuals"):
        mlp.least_squares(lambda p: p * T[:0], 1)
    with pytest.raises(TypeError, match="complex"):
        mlp.least_squares(lambda p: p * T - 1j, 1)
    with pytest.raises(ValueError, match="scalar"):
        mlp.maximum_likelihood(lambda p: None, 1)


def box_cox(y, power):
    return np.where(power == 0, np.log(y), (y**power - 1) / power)


@pytest.mark.parametrize("fit", [mlp.maximum_likelihood, mlp.minimize])
def test_a_start_that_has_no_slope(fit):
    y = np.random.default_rng(0).gamma(3, size=60)
    found = fit(lambda k: 30 * np.log(np.var(box_cox(y, k))) - k * np.log(y).sum(), 0.0)
    assert found.success and found.x == pytest.approx(scipy.stats.boxcox(y)[1], rel=1e-5)


@pytest.mark.parametrize("model", [box_cox, lambda t, k: np.log(t) + np.sqrt(k) * t**2])
def test_a_minimum_on_a_bound_that_has_no_slope(model):
    t, y = 2 + T, 1 - 1 / (2 + T)
    fit = mlp.least_squares(lambda p: p[0] * model(t, p[1]) - y, [1, 1], bounds=(0, 3))
    x, cov = scipy.optimize.curve_fit(lambda t, a: a * np.log(t), t, y)
    assert fit.success and fit.at_bound == ("x[1]",)
    assert_allclose([fit.x, fit.stderr], [[x[0], 0], [cov[0, 0] ** 0.5, np.nan]], rtol=1e-5)


@pytest.mark.parametrize("fit", [mlp.maximum_likelihood, mlp.minimize])
def test_a_tie_warns_only_if_the_fit_fails(fit):
    y = np.random.default_rng(0).gamma(3, size=60)
    with pytest.warns(RuntimeWarning, match="A comparison in the function is at a tie"):
        found = fit(lambda k: np.log(np.var(box_cox(y, k))), 0.0, max_iter=0)
    assert not found.success


def test_a_start_from_pandas_keeps_its_labels():
    start, goal = pd.Series({"a": 1, "b": 2}), pd.Series({"a": 3.0, "b": 5.0})
    fit = mlp.least_squares(lambda p: [p - goal, p["a"] - 4], start, bounds={"b": (0, 4)})
    pd.testing.assert_series_equal(fit.x, pd.Series({"a": 3.5, "b": 4}))
    assert fit.at_bound == ("b",) and fit.stderr["a"] == fit.params["a"].stderr
    table = pd.DataFrame({"u": goal, "v": -goal})
    found = mlp.minimize(lambda p: ((p["w"] - table) ** 2).sum().sum(), {"w": 0 * table})
    pd.testing.assert_frame_equal(found.x["w"], table)
    with pytest.raises(Exception, match="pandas would align"):
        mlp.minimize(lambda p: np.sum((p - goal[::-1]) ** 2), start)


def test_a_function_may_take_a_series_by_position():
    fit = mlp.least_squares(lambda p: p[0] + p[1] * T - (1 + 2 * T), pd.Series({"a": 0, "b": 0}))
    assert fit.labels == ("a", "b") and [fit.x[0], fit.x[1]] == pytest.approx([1, 2])


def test_a_compiled_fit_ends_on_a_bound_that_has_no_slope():
    t = np.linspace(0.5, 5, 30)
    for y in 4 - 4 / np.sqrt(t) + np.random.default_rng(0).normal(0, 0.05, (4, 30)):
        fit = mlp.curve_fit(lambda t, a, k: a * box_cox(t, k), t, y, bounds=(0, 3), compile=True)
        assert fit.success and fit.at_bound == ("k",)


def test_a_minimum_just_beside_a_bound_that_has_no_slope():
    y = 1 + 1e-4 * T + 5e-4 * np.cos(7 * T)
    fit = mlp.least_squares(lambda p: p[0] + np.sqrt(p[1]) * T - y, [1, 1], bounds=(0, 3))
    assert fit.success and not fit.at_bound
    assert_allclose([fit.x[1] ** 0.5, fit.x[0]], np.polyfit(T, y, 1), rtol=1e-5)
