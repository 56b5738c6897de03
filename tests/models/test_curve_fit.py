"""`curve_fit` against SciPy's, and the habits that users bring from it."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import mlp
from tests.models.compiled import fresh, native_calls, versions

T = np.linspace(0, 5, 30)
SIGMA = 0.03 + T / 50
Y = 3 * np.exp(-0.8 * T) + 0.5 + SIGMA * np.random.default_rng(0).normal(size=30)
CORRELATED = np.outer(SIGMA, SIGMA) * 0.5 ** np.abs(np.arange(30)[:, None] - np.arange(30))
HOLES = np.where(np.arange(30) % 7 == 2, np.nan, 0)


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def filled(t, a, b):
    out = np.zeros_like(t)
    out[t > 0] = a + b * np.log(t[t > 0])
    return out


def plane(x, a, b=2.0):
    return a * np.exp(-x[0]) + b * x[1]


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"p0": (2, 1, 0), "maxfev": 5000, "method": "lm"},
        {"sigma": SIGMA},
        {"sigma": list(SIGMA), "absolute_sigma": True},
        {"sigma": 0.1, "absolute_sigma": True},
        {"sigma": CORRELATED},
        {"sigma": CORRELATED, "absolute_sigma": True},
        {"bounds": (0, [10, 5, np.inf])},
        {"bounds": scipy.optimize.Bounds([0, 0, 0], 10)},
        {"xdata": list(T), "ydata": Y.astype("f4")},
        {"xdata": pd.Series(T), "ydata": pd.Series(Y), "sigma": pd.Series(SIGMA)},
        {"xdata": T + HOLES[::-1], "ydata": Y + HOLES, "nan_policy": "omit"},
        {"ydata": Y + HOLES, "sigma": CORRELATED, "nan_policy": "omit"},
        {"f": plane, "xdata": np.stack([T + HOLES, T**0]), "nan_policy": "omit"},
        {"f": plane, "xdata": (T, T**0), "p0": [1]},
        {"f": plane, "xdata": (T, T**0), "bounds": ([0, 0.1], [5, 10])},
        {"f": lambda t, *p: p[0] + p[1] * t, "p0": [0, 0]},
        {"f": functools.partial(decay, floor=0.5)},
        {"f": lambda t, level: level},
        {"f": lambda t, a, b: [a + b * each for each in t]},
        {"f": lambda t, a, b: np.piecewise(t, [t < 2], [lambda t: a + b * (t - 2), a])},
        {"f": filled},
        {"f": lambda d, a: a * d["t"], "xdata": pd.DataFrame({"t": T})},
        {"f": lambda t, a, b: a * t / t.std() + b, "xdata": pd.Series(T), "p0": [0, 0]},
    ],
)
def test_scipys_call_gives_scipys_answer(call):
    call = {"f": decay, "xdata": T, "ydata": Y, **call}
    popt, pcov = fit = mlp.curve_fit(**call)
    expected = scipy.optimize.curve_fit(**call, ftol=1e-14, xtol=1e-14)
    assert_allclose(popt, expected[0], rtol=1e-6)
    assert_allclose(pcov, expected[1], rtol=1e-4)
    assert fit[0] is popt and type(popt) is np.ndarray


def test_names_come_from_the_signature():
    fit = mlp.curve_fit(
        decay, T, Y, {"rate": 2}, bounds={"height": (0, None)}, fixed={"floor": 0.5}
    )
    popt, pcov = scipy.optimize.curve_fit(lambda t, a, b: decay(t, a, b, 0.5), T, Y)
    assert (fit.labels, fit.fixed) == (("height", "rate", "floor"), ("floor",))
    assert_allclose(fit.params["rate"], [popt[1], pcov[1, 1] ** 0.5], rtol=1e-5)
    assert fit.propagate(lambda p: 1 / p["rate"]) == fit.propagate(lambda p: 1 / p[1])


def test_masked_points_are_left_out():
    kept = HOLES == 0
    fit = mlp.curve_fit(decay, T, np.ma.masked_equal(np.where(kept, Y, -999), -999))
    assert_allclose(fit.cov, mlp.curve_fit(decay, T[kept], Y[kept]).cov)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"ydata": Y + HOLES}, "ydata.*NaN.*nan_policy"),
        ({"xdata": T + HOLES, "nan_policy": "raise"}, "xdata.*NaN"),
        ({"nan_policy": "propagate"}, "nan_policy"),
        ({"ydata": Y[:, None]}, r"shape \(30,\).*\(30, 1\)"),
        ({"xdata": T[:, None]}, r"shape \(30, 1\).*\(30,\)"),
        ({"xdata": T[:0], "ydata": []}, "empty"),
        ({"sigma": T}, "positive"),
        ({"sigma": SIGMA[1:]}, "30 errors"),
        ({"sigma": np.triu(CORRELATED)}, "symmetric"),
        ({"xdata": pd.Series(T), "ydata": pd.Series(Y)[::-1]}, "index"),
        ({"xdata": T.astype("m8[D]")}, "timedelta64"),
        ({"p0": [1, 1, 1, 1]}, "4 values"),
        ({"f": lambda t, *p: p[0]}, "give p0"),
        ({"fixed": "flor"}, "'flor'.*height, rate, floor"),
        ({"fixed": [0, 1, -1]}, "every parameter"),
        ({"fixed": [0, 0, 1]}, "flatnonzero"),
        ({"fixed": np.array([False, False, True])}, "flatnonzero"),
        ({"fixed": {"floor": True}}, "list them"),
        ({"fixed": {"floor": 3}, "bounds": (0, 2)}, "floor is fixed outside"),
        ({"loss": "hubert"}, "huber"),
        ({"full_output": True}, "residuals"),
        ({"maxiter": 3}, "max_iter="),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        mlp.curve_fit(**{"f": decay, "xdata": T, "ydata": Y, **call})


def test_a_series_of_parameters_is_read_by_its_labels():
    def backwards(*values):
        return pd.Series(values, ["floor", "rate", "height"])

    assert list(mlp.curve_fit(decay, T, Y, backwards(0, 1, 3), max_iter=0).x) == [3, 1, 0]
    assert mlp.curve_fit(decay, T, Y, fixed=pd.Series({"floor": 0})).fixed == ("floor",)
    for bounds in (0, backwards(0.4, 9, 9)), backwards((0, 0.4), (0, 9), (0, 9)):
        assert mlp.curve_fit(decay, T, Y, bounds=bounds).at_bound == ("floor",)


def test_scipys_method_and_jac_by_position():
    assert mlp.curve_fit(decay, T, Y, None, None, False, True, (0, 9), "trf", "3-point").success
    with pytest.raises(TypeError, match="Drop '3-point'"):
        mlp.least_squares(lambda p: p - Y, 0.0, "3-point")


@pytest.mark.parametrize("loss", ["linear", "huber"])
def test_constant_data_give_no_error_of_zero_for_a_rate(loss):
    fit = mlp.curve_fit(decay, T, np.ones(30), loss=loss)
    assert not fit.params["rate"].stderr < 0.1


def test_an_exact_fit_shows_no_noise():
    assert np.isnan(mlp.curve_fit(decay, T[:3], Y[:3]).sandwich().stderr).all()
    line = mlp.curve_fit(lambda t, a, b: a * t + b, T, 2 * T + 1, loss="huber")
    assert line.residual_std < 1e-15
    assert_allclose(mlp.curve_fit(lambda t, a, b: a * t + b, T, 0.3 * T + 0.1).interval("a"), 0.3)


def test_a_likelihoods_terms_may_be_a_list():
    fit = mlp.maximum_likelihood(lambda mean: [(y - mean) ** 2 / 2 for y in Y[:4]], 0.0)
    assert_allclose([fit.x, fit.stderr], [Y[:4].mean(), 0.5])


def test_rows_that_are_predicted_with_certainty_count_in_the_bic():
    x, y = np.array([-1, -1, -1, 1, 1, 1, 90, 5]), np.array([0, 0, 1, 0, 1, 1, 1, 0])
    fit = mlp.maximum_likelihood(lambda b: (x != 5) * (np.logaddexp(0, b * x) - y * b * x), 0.0)
    assert_allclose(fit.bic - 2 * fit.fun, np.log(7))


def test_unpacking_hides_no_failure():
    with pytest.raises(RuntimeError, match="max_iter"):
        _, _ = mlp.curve_fit(decay, T, Y, max_iter=1)
    with pytest.warns(scipy.optimize.OptimizeWarning, match="a, b"):
        _, _ = mlp.curve_fit(lambda t, a, b: a * b * t, T, Y)


def test_the_bands_of_a_line_are_the_textbook_ones():
    fit, at = mlp.curve_fit(lambda t, a, b: a + b * t, T, Y, sigma=7.0), np.array([-1.0, 2, 9])
    line = np.polyval(np.polyfit(T, Y, 1), at)
    s = np.sqrt(np.sum((Y - np.polyval(np.polyfit(T, Y, 1), T)) ** 2) / 28)
    leverage = 1 / 30 + (at - T.mean()) ** 2 / (30 * T.var())
    assert_allclose(fit.predict(list(at)), line)
    for band, spread in [(fit.confidence_band, leverage), (fit.prediction_band, 1 + leverage)]:
        assert_allclose(band(at, 0.9), scipy.stats.t.interval(0.9, 28, line, s * np.sqrt(spread)))
    with pytest.raises(ValueError, match="sigma="):
        mlp.curve_fit(decay, T, Y, sigma=SIGMA).prediction_band(at)


@pytest.mark.parametrize("sigma", [SIGMA, CORRELATED])
def test_the_criteria_count_known_errors(sigma):
    fit = mlp.curve_fit(decay, T, Y, sigma=sigma, absolute_sigma=True)
    cov = sigma if sigma.ndim == 2 else np.diag(sigma**2)
    deviance = -2 * scipy.stats.multivariate_normal.logpdf(Y, decay(T, *fit.x), cov)
    assert_allclose([fit.aic, fit.bic], [deviance + 6, deviance + 3 * np.log(30)])


def test_intervals_and_bands_cover():
    random, hits, model = np.random.default_rng(1), [], fresh(decay)
    for _ in range(150):
        y, new = decay(T[::3], 3, 0.8, 0.5) + 0.2 * random.normal(size=(2, 10))
        fit = mlp.curve_fit(model, T[::3], y, [3, 1, 0])
        ends = fit.interval("rate", 0.8), fit.confidence_band(1.0, 0.8), fit.prediction_band(0, 0.8)
        truths = 0.8, decay(1, 3, 0.8, 0.5), new[0]
        hits.append([low < x < high for x, (low, high) in zip(truths, ends, strict=True)])
    assert_allclose(np.mean(hits, axis=0), 0.8, atol=0.08)  # 2.5 standard errors


def test_a_fit_is_pickled_with_its_function_if_that_can_be():
    fit = mlp.curve_fit(decay, T, Y)
    assert pickle.loads(pickle.dumps(fit)).interval("rate") == pytest.approx(fit.interval("rate"))
    fit = mlp.least_squares(lambda p: p["a"] - Y, {"a": 0}, loss="huber")
    copy = pickle.loads(pickle.dumps(fit))
    assert (copy.summary(), copy.propagate(lambda p: p["a"])) == (fit.summary(), fit.params["a"])
    with pytest.raises(RuntimeError, match="pickled"):
        copy.interval("a")


def on_a_global(p):
    return p[0] + p[1] * T - DATA


DATA = Y


def test_small_fits_compile_once_they_have_paid_and_never_reuse_old_data(monkeypatch):
    residuals = fresh(on_a_global)
    for count in range(150):
        monkeypatch.setitem(globals(), "DATA", Y + count * T)
        fit = mlp.least_squares(residuals, [0, 0])
        assert_allclose(fit.x[::-1], np.polyfit(T, DATA, 1))
        assert count > 3 or not versions(residuals)
    assert native_calls(residuals) > 30 and len(versions(residuals)) <= 2


@pytest.mark.parametrize(
    "make",
    [
        lambda y: lambda p: p * T - y,
        lambda y: lambda p, y=y: p * T - y,
        lambda y: functools.partial(lambda p, y: p * T - y, y=y),
    ],
)
def test_new_closures_share_their_code(make):
    fits = [mlp.least_squares(make(scale * Y), 0.0, compile=True) for scale in (1, 2, 3)]
    assert_allclose([fit.x for fit in fits], np.arange(1, 4) * (T @ Y) / (T @ T))
    assert all(version.calls[0] >= 3 for version in versions(make(Y))) and versions(make(Y))


def test_compiled_fits_follow_state_that_is_no_input():
    class Settings:
        scale = 1.0

    def residuals(p):
        return p * T - Settings.scale * Y * scipy.stats.norm.cdf(T)

    first = mlp.least_squares(residuals, 0.0, compile=True)
    Settings.scale = 2.0
    assert mlp.least_squares(residuals, 0.0, compile=True).x == pytest.approx(2 * first.x)
    assert native_calls(residuals)


@pytest.mark.filterwarnings("error")
def test_a_function_that_branches_compiles_an_attempt_at_a_time():
    def nll(rate):
        return np.inf if rate <= 0 else np.sum(rate * Y - np.log(rate))

    assert mlp.maximum_likelihood(nll, 2.0, compile=True).x == pytest.approx(1 / Y.mean())
    assert native_calls(nll) >= 3


def test_a_function_may_close_over_anything():
    family, calls = {"y": Y}, []
    family["self"] = family

    def residuals(p):
        calls.append(1)
        return p * T - family["self"]["y"]

    assert mlp.least_squares(residuals, 0.0).x == pytest.approx(T @ Y / (T @ T)) and calls


def shifted(x, a):
    return np.sum((x - a) ** 2)


@pytest.mark.parametrize(
    ("given", "keywords"),
    [
        ([(2,)], {}),
        ([(2,), "BFGS"], {}),
        ([(2,)], {"method": "L-BFGS-B", "bounds": [(0, 3), (0, 3)], "jac": "2-point"}),
        ([], {"args": (2,), "method": None, "options": {"maxiter": 1e3, "disp": False}}),
        (["trust-exact"], {"args": 2, "constraints": ()}),
    ],
)
def test_minimize_takes_scipys_call(given, keywords):
    result = mlp.minimize(shifted, [0, 0], *given, **keywords)
    assert_allclose([result["x"], result.jac], [[2, 2], [0, 0]], atol=1e-8)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"method": "Nelder-Mead"}, "Leave method out"),
        ({"options": {"maxfev": 3}}, "max_iter="),
        ({"jac": True}, "only its value"),
        ({"constraints": [{"type": "eq"}]}, "ag.grad"),
    ],
)
def test_other_habits_are_told_what_to_write(keywords, words):
    with pytest.raises((ValueError, TypeError), match=words):
        mlp.minimize(shifted, [0, 0], (2,), **keywords)


def test_scipys_least_squares_call_and_fields():
    def residuals(p, t, y):
        return decay(t, *p) - y

    call = {"args": (T,), "kwargs": {"y": Y}, "method": "trf", "xtol": 1e-14, "ftol": 1e-14}
    ours, theirs = (
        each.least_squares(residuals, [1, 1, 0], **call) for each in (mlp, scipy.optimize)
    )
    assert ours.cost == pytest.approx(theirs.cost)
    assert_allclose(ours.jac, theirs.jac, rtol=1e-5, atol=1e-7)
    with pytest.raises(AttributeError, match=r"\.nit"):
        _ = ours.nfev
    assert mlp.minimize(shifted, [0, 0], (2,), options={"maxiter": 0}).status == "max_iter"
