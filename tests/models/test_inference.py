"""Bounds, fixed parameters, losses, intervals and sandwiches, against closed forms and SciPy."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import mlp
from mlp.fitting import regular

RANDOM = np.random.default_rng(0)
T = np.linspace(-1, 2, 30)
A = np.vander(T, 3, increasing=True)
Y = A @ [1, 2, -0.3] + 0.2 * RANDOM.normal(size=30)
DIRTY = Y + 6.0 * (np.arange(30) % 10 == 3)


def parabola(p):
    return A @ p - Y


def by_squares(residuals, x0, **options):
    return mlp.least_squares(lambda p: residuals(p) / 0.2, x0, absolute_sigma=True, **options)


def by_likelihood(residuals, x0, **options):
    return mlp.maximum_likelihood(lambda p: residuals(p) ** 2 / 0.08, x0, **options)


BOTH = pytest.mark.parametrize("fit", [by_squares, by_likelihood])


def linear(columns, y):
    """The estimates and their errors for a known noise of 0.2."""
    inverse = np.linalg.pinv(A[:, columns])
    return inverse @ y, 0.2 * np.linalg.norm(inverse, axis=1)


@BOTH
@pytest.mark.parametrize("compile", [None, True])
@pytest.mark.parametrize(
    "option", [{"fixed": [1]}, {"fixed": "x[1]"}, {"fixed": {-2: 1.5}}, {"bounds": {1: (1.5, 1.5)}}]
)
def test_a_fixed_parameter(fit, option, compile):
    result = fit(parabola, [0, 1.5, 0], compile=compile, **option)
    x, errors = linear([0, 2], Y - 1.5 * T)
    assert_allclose([result.x, result.stderr], [np.insert(x, 1, 1.5), np.insert(errors, 1, 0)])
    assert (result.fixed, result.at_bound, result.interval(1)) == (("x[1]",), (), (1.5, 1.5))
    assert not result.cov[1].any() and "fixed" in result.summary()


def test_a_fixed_parameter_needs_no_slope_and_takes_no_degree_of_freedom():
    start = {"scale": [0, 0], "power": 2}
    fit = mlp.least_squares(
        lambda p: p["scale"] @ [T**0, T ** p["power"]] - Y, start, fixed="power"
    )
    assert_allclose(fit.x["scale"], linear([0, 2], Y)[0])
    assert fit.dof == 28 and np.isfinite(fit.sandwich().cov).all()


@BOTH
@pytest.mark.parametrize("start", [0.0, 1.0, -1.0])
def test_a_parameter_on_a_bound(fit, start):
    result = fit(parabola, [0, 0, start], bounds={2: (0, None)})
    x, errors = linear([0, 1], Y)
    assert (result.success, result.at_bound, result.x[2]) == (True, ("x[2]",), 0)
    assert_allclose([result.x, result.stderr], [[*x, 0], [*errors, np.nan]])
    free, error = (each[2] for each in linear([0, 1, 2], Y))
    end = free + np.hypot(free, 1.959964 * error)
    assert result.interval(2) == pytest.approx((0, end), rel=1e-5)
    assert result.summary().splitlines()[3].split()[2:5] == ["at", "bound", "0"]
    assert_allclose(result.propagate(lambda p: p[1:])[1], [errors[1], np.nan])


@BOTH
def test_a_bound_nearby_cuts_the_interval_and_is_never_crossed(fit):
    x, errors = (each[1] for each in linear([0, 1, 2], Y))

    def residuals(p):
        assert p[1] <= x + errors / 2
        return parabola(p)

    result = fit(residuals, [0, 0, 0], bounds={1: (None, x + errors / 2)})
    assert (result.at_bound, result.stderr[1]) == ((), pytest.approx(errors))
    assert_allclose(result.interval(1), [x - 1.959964 * errors, x + errors / 2])


@BOTH
@pytest.mark.parametrize("seed", range(6))
def test_many_bounds_against_scipy(fit, seed):
    random = np.random.default_rng(seed)
    M, b = random.normal(size=(20, 6)) + 1, 2 * random.normal(size=20)
    result = fit(lambda p: M @ p - b, np.zeros(6), bounds=(-0.1, 0.2) if seed else (9, 10))
    expected = scipy.optimize.lsq_linear(M, b, (-0.1, 0.2) if seed else (9, 10), "bvls")
    assert result.success, result.message
    assert_allclose(result.x, expected.x, atol=1e-9)
    assert len(result.at_bound) == np.count_nonzero(expected.active_mask)


@pytest.mark.parametrize(
    ("bounds", "x"),
    [
        ([(0, 1), (5, 10)], [1, 7]),
        (([0, 1], [5, 10]), [5, 7]),
        (((0, 1), (5, 10)), None),
        (((0, 3), (0, 2)), [3, 2]),
        (((3, 0), (6, 1)), [6, 1]),
        ((0, [2, np.inf]), [2, 7]),
    ],
)
def test_two_pairs_or_lows_and_highs(bounds, x):
    if x is None:
        with pytest.raises(ValueError, match="could be"):
            mlp.least_squares(lambda p: p - 7, [1, 1], bounds=bounds)
    else:
        assert_allclose(mlp.least_squares(lambda p: p - 7, [1, 1], bounds=bounds).x, x)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses_are_scipys(loss):
    call = {"x0": [1, 1.8, 0], "loss": loss, "f_scale": 0.3}
    fit = mlp.least_squares(lambda p: A @ p - DIRTY, **call)
    found = scipy.optimize.least_squares(lambda p: A @ p - DIRTY, **call, ftol=1e-15, xtol=1e-15)
    assert_allclose([*fit.x, fit.cost], [*found.x, found.cost], rtol=1e-5)
    assert_allclose(fit.residuals, A @ fit.x - DIRTY)
    assert_allclose(fit.stderr, linear([0, 1, 2], Y)[1], rtol=0.5)
    assert np.ptp(fit.interval(1)) == pytest.approx(2 * 2.05 * fit.stderr[1], rel=0.2)


def test_hubers_covariance():
    fit = mlp.least_squares(lambda p: A @ p - DIRTY, [0, 0, 0], loss="huber", f_scale=0.3)
    slopes, inner = np.clip(fit.residuals, -0.3, 0.3), np.abs(fit.residuals) < 0.3
    factor = (1 + 0.1 * inner.var() / inner.mean() ** 2) / inner.mean()
    assert_allclose(fit.cov, factor**2 * slopes @ slopes / 27 * np.linalg.inv(A.T @ A))
    bread = np.linalg.inv(A.T * inner @ A)
    assert_allclose(fit.sandwich().cov, bread @ (A.T * slopes**2 @ A) @ bread)


def test_the_profile_of_a_linear_model_is_students_interval():
    fit = mlp.least_squares(parabola, [0, 0, 0])
    assert_allclose(fit.interval(-1, 0.9), scipy.stats.t.interval(0.9, 27, fit.x[2], fit.stderr[2]))


@pytest.mark.parametrize("level", [0.5, 0.999])
def test_the_profile_of_a_spread_from_four_rows(level):
    def nll(p):
        return np.log(p["spread"]) + ((Y[:4] - p["mean"]) / p["spread"]) ** 2 / 2

    fit, limit = (
        mlp.maximum_likelihood(nll, {"mean": 0, "spread": 1}),
        scipy.stats.chi2.ppf(level, 1),
    )
    half = Y[:4].std() * np.sqrt(np.expm1(limit / 4))
    assert_allclose(fit.interval("mean", level), Y[:4].mean() + np.array([-half, half]), rtol=1e-5)
    ratios = (Y[:4].std() / np.array(fit.interval("spread", level))) ** 2
    assert_allclose(4 * (ratios - np.log(ratios) - 1), limit, rtol=1e-4)
    assert ratios[0] > 1 > ratios[1]


def test_a_profile_without_a_limit():
    x = np.arange(1.0, 7)
    fit = mlp.curve_fit(
        lambda x, top, half: top * x / (half + x),
        x,
        x - x**2 / 60 + np.sin(9 * x) / 3,
        [30, 30],
        bounds=(0, np.inf),
    )
    low, high = fit.interval("half")
    assert 0 < low < fit.x[1] and high == np.inf


def test_a_profile_that_finds_a_better_fit_says_so():
    fit = mlp.maximum_likelihood(lambda x: (x**2 - 1) ** 2 + x / 4, 1.0)
    with pytest.raises(RuntimeError, match="better fit"):
        fit.interval(0)


def test_data_that_change_after_the_fit_are_noticed():
    y = Y.copy()
    fit = mlp.least_squares(lambda p: A @ p - y, [0, 0, 0])
    y[3] += 1
    with pytest.raises(RuntimeError, match="changed"):
        fit.interval(0)


@BOTH
def test_propagation(fit):
    result = fit(parabola, [0, 0, 0])
    value, error = result.propagate(lambda p: {"top": -p[1] / (2 * p[2]), "curve": A @ p})
    slope = np.array([0, -1, result.x[1] / result.x[2]]) / (2 * result.x[2])
    assert_allclose(value["curve"], A @ result.x)
    assert_allclose(error["top"] ** 2, slope @ result.cov @ slope)
    assert_allclose(error["curve"] ** 2, np.diag(A @ result.cov @ A.T))


@BOTH
def test_a_product_has_an_error_though_its_factors_have_none(fit):
    result = fit(lambda p: p[0] + p[1] * p[2] * T - Y, [0, 1, 2])
    errors = result.propagate(lambda p: [p[1] * p[2], p[1] / p[2]])[1]
    assert_allclose(errors, [linear([0, 1], Y)[1][1], np.inf])


def test_the_criteria_agree_between_squares_and_their_likelihood():
    def nll(p):
        return np.log(2 * np.pi * p[3] ** 2) / 2 + (parabola(p[:3]) / p[3]) ** 2 / 2

    squares = mlp.least_squares(parabola, [0, 0, 0])
    deviance = -2 * scipy.stats.norm.logpdf(squares.residuals, 0, squares.residuals.std()).sum()
    for fit in (squares, mlp.maximum_likelihood(nll, [0, 0, 0, 1])):
        assert_allclose([fit.aic, fit.bic], [deviance + 8, deviance + 4 * np.log(30)])
    with pytest.raises(ValueError, match="a term for each row"):
        _ = mlp.maximum_likelihood(lambda p: np.sum(nll(p)), [0, 0, 0, 1]).bic


@BOTH
def test_the_sandwich_is_whites(fit):
    result, inverse = fit(parabola, [0, 0, 0]).sandwich(), np.linalg.pinv(A)
    assert_allclose(result.cov, inverse * parabola(result.x) ** 2 @ inverse.T)
    assert np.ptp(result.interval(1)) == pytest.approx(2 * 1.959964 * result.stderr[1], rel=1e-5)


def test_sandwich_errors_cover_where_the_likelihood_is_wrong():
    def nll(p, counts):
        return np.exp(p) - counts * p

    hits = []
    for counts in np.random.default_rng(0).negative_binomial(1, 1 / 6, (150, 200)):
        fit = mlp.maximum_likelihood(nll, 1.0, counts)
        hits.append([abs(fit.x - np.log(5)) < 1.645 * f.stderr for f in (fit, fit.sandwich())])
    usual, sandwich = np.mean(hits, axis=0)
    assert usual < 0.65 and abs(sandwich - 0.9) < 0.06


@pytest.mark.parametrize("fit", [mlp.least_squares, by_likelihood])
def test_both_routes_give_the_same_fit(fit, monkeypatch):
    def residuals(p):
        return p[0] + p[1] * np.tanh(p[2] * T) - Y

    with monkeypatch.context() as patch:
        patch.setattr(mlp.fitting.general, "solve", None)
        short = fit(residuals, [0, 3, 1])
    monkeypatch.setattr(regular, "descend", lambda *args: None)
    general = fit(residuals, [0, 3, 1])
    assert_allclose(short.x, general.x, rtol=1e-9)
    assert_allclose(short.cov, general.cov, rtol=1e-5)


def test_the_table_shows_correlations_and_keeps_names_as_text():
    fit = mlp.least_squares(lambda p: p["<b>"] + p["slope"] * T - Y, {"<b>": 0, "slope": 0})
    page = fit._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;" in page
    assert f">{-T.mean() / np.sqrt(np.mean(T**2)):.3f}<" in page


def test_the_plot_shows_the_bands_and_the_residuals():
    fit = mlp.curve_fit(lambda t, a, b: a + b * t, T, Y)
    ax = fit.plot(level=0.9)
    bands = {each.get_label(): each.get_paths()[0].vertices[:, 1] for each in ax.collections}
    assert bands["90% for the curve"].max() == pytest.approx(fit.confidence_band(2, 0.9)[1])
    assert bands["90% for data"].min() == pytest.approx(fit.prediction_band(-1, 0.9)[0])
    assert_allclose(ax.figure.axes[1].collections[0].get_offsets(), np.c_[T, -fit.residuals])
    plt.close("all")


def test_plots_without_a_curve_and_of_a_model_that_needs_all_its_points():
    fit = mlp.curve_fit(lambda t, a, b: a + b * np.cumsum(t**0), T, Y)
    assert_allclose(fit.plot().lines[0].get_ydata(), fit.predict(T))
    fit = mlp.least_squares(parabola, [0, 0, 0])
    assert_allclose(fit.plot().collections[0].get_offsets()[:, 1], fit.residuals)
    distances, heights = by_likelihood(lambda p: p - Y, 0.0).plot().lines[0].get_data()
    assert_allclose(heights, distances**2, atol=1e-9)
    plt.close("all")


def test_a_sandwich_prints_its_own_errors_after_the_fit_was_printed():
    fit = mlp.maximum_likelihood(lambda rate: rate - np.array([0, 1, 9, 30]) * np.log(rate), 1.0)
    assert f"{fit.stderr:.4g}" in fit.summary()
    assert f"{fit.sandwich().stderr:.4g}" in fit.sandwich().summary()
