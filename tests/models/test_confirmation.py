"""Fits check themselves: wrong derivatives fail with their cause, and honest functions pass."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_core as ag
import mlp
from autograd_core.scipy import stats
from mlp.fitting import regular

RANDOM = np.random.default_rng(0)
X = np.linspace(0, 5, 40)
NOISE = 0.1 * RANDOM.normal(size=40)
Y = 1 + 2 * X + NOISE
COUNTS = RANDOM.poisson(np.exp(0.3 + 0.4 * X))


def as_likelihood(residuals, x0, **options):
    return mlp.maximum_likelihood(lambda p: np.sum(residuals(p) ** 2) / 0.02, x0, **options)


def as_minimum(residuals, x0, **options):
    return mlp.minimize(lambda p: np.sum(residuals(p) ** 2), x0, **options)


WITH_ERRORS = [mlp.least_squares, as_likelihood]
FITS = [*WITH_ERRORS, as_minimum]


def bisect(increasing, steps=60):
    low, high = -10.0, 10.0
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if increasing(middle) > 0 else (middle, high)
    return low


@ag.primitive(vjp=lambda g, out, x: g * 1.2 * out)
def exp_with_a_wrong_rule(x):
    return np.exp(x)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "residuals",
    [
        lambda p: p[0] + p[1] * X + 0.1 * p.value[1] * X**2 - Y,
        lambda p: p[0] + p[1] * X + 0.1 * ag.stop_gradient(p[1]) * X**2 - Y,
        lambda p: p[0] + p[1] * X + bisect(lambda r: r**3 + r - p[1], 30) * X**2 - Y,
        lambda p: p[0] + p[1] * X + exp_with_a_wrong_rule(p[1] * X / 4) - Y,
    ],
)
def test_a_wrong_slope_is_named(fit, residuals):
    result = fit(residuals, [0.5, 1.5])
    assert (result.success, result.status) == (False, "unconfirmed")
    assert ".value" in result.message


@pytest.mark.parametrize("steps", [24, 60])
def test_a_profile_by_bisection_has_a_right_minimum_and_a_wrong_curvature(steps):
    def nll(slope):
        level = bisect(lambda a: np.sum(np.exp(a + slope * X) - COUNTS), steps)
        return np.sum(np.exp(level + slope * X) - COUNTS * (level + slope * X))

    fit = mlp.maximum_likelihood(nll, 0.5)
    assert fit.status == "unconfirmed"
    assert "curvature" in fit.message
    assert np.isnan(fit.stderr)


def test_the_fix_for_bisection_that_the_message_gives():
    def whole(p):
        return np.sum(np.exp(p[0] + p[1] * X) - COUNTS * (p[0] + p[1] * X))

    def profile(slope):
        level = bisect(lambda a: np.sum(np.exp(a + slope * X) - COUNTS))
        for _ in range(2):
            level = level - 1 + COUNTS.sum() / np.sum(np.exp(level + slope * X))
        return whole([level, slope])

    fit = mlp.maximum_likelihood(profile, 0.5)
    assert fit.stderr == pytest.approx(mlp.maximum_likelihood(whole, [0, 0]).stderr[1])


@pytest.mark.parametrize("fit", WITH_ERRORS)
@pytest.mark.parametrize(
    "residuals",
    [
        lambda p: p[0] + exp_with_a_wrong_rule(p[1]) * X - Y,
        lambda p: p[0] + (p[1] + ag.stop_gradient(p[1])) * X - Y,
        lambda p: p[0] + ag.stop_gradient(p[1]) * X - Y,
    ],
)
def test_errors_from_wrong_derivatives_are_withheld(fit, residuals):
    result = fit(residuals, [0.5, 0.5])
    assert result.status == "unconfirmed"
    assert np.isnan(result.stderr).all()


@pytest.mark.parametrize(("hidden", "holds"), [(1e-4, True), (0.3, False)])
def test_the_verdict_does_not_depend_on_the_route(monkeypatch, hidden, holds):
    def residuals(p):
        return p[0] + p[1] * X + hidden * ag.stop_gradient(p[1]) * np.sin(3 * X) - Y

    short = mlp.least_squares(residuals, [1, 2])
    descents = iter([lambda *_: None, regular.descend])
    monkeypatch.setattr(regular, "descend", lambda *args: next(descents)(*args))
    general = mlp.least_squares(residuals, [1, 2])
    assert short.success == general.success == holds
    if holds:
        design = np.c_[np.ones(40), X + hidden * np.sin(3 * X)]
        assert_allclose((general.x - np.linalg.lstsq(design, Y)[0]) / general.stderr, 0, atol=1e-3)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("position", [1.0, 3.1, 3.5])
@pytest.mark.parametrize("tilt", [0, 1])
def test_the_position_of_a_jump(fit, position, tilt):
    y = np.where(X > 3.1, 3 + tilt * (X - 3.1), 1) + NOISE
    result = fit(lambda p: np.where(p[0] < X, p[1] + tilt * (X - p[0]), p[2]) - y, [position, 2, 0])
    assert not result.success
    assert "jump" in result.message


@pytest.mark.parametrize("fit", FITS)
def test_a_function_that_differs_on_plain_values(fit):
    result = fit(lambda p: p[0] + p[1] * X - Y * (1 + isinstance(p, ag.Tensor) * X), [0, 1])
    assert not result.success or np.allclose(result.x, np.polyfit(X, Y, 1)[::-1])


@pytest.mark.parametrize("count", [60, 1200])
def test_one_hidden_term_among_many_parameters_with_few_calls(count):
    plain_calls = []

    def f(p, hidden):
        plain_calls.append(not isinstance(p, ag.Tensor))
        return np.sum((p - 1) ** 2) + hidden * ag.stop_gradient(p[7])

    assert mlp.minimize(f, np.zeros(count), args=0.0, compile=False).success
    assert sum(plain_calls) < 120
    assert mlp.minimize(f, np.zeros(count), args=0.5, compile=False).status == "unconfirmed"


def test_a_slow_direction_among_thousands_of_parameters():
    stiffness = np.append(np.geomspace(1, 3e3, 1500), 1e-12)
    target = np.append(np.ones(1500), 300)
    result = mlp.minimize(lambda p: 1 + np.sum(stiffness * (p - target) ** 2), np.zeros(1501))
    assert result.success
    assert_allclose(result.x, target, rtol=1e-3)


@pytest.mark.parametrize("steps", [12, 16, 20])
def test_a_tread_of_a_coarse_bisection_is_no_minimum(steps):
    result = mlp.minimize(lambda b: (b - 1) ** 2 + bisect(lambda a: a**3 + a - b, steps), 0.0)
    assert result.status == "unconfirmed"


@pytest.mark.parametrize("fit", FITS)
def test_a_coarse_bisection_for_each_row(fit):
    def roots(p, steps):
        low, high = np.zeros(40), np.full(40, 10.0)
        for _ in range(steps):
            middle = (low + high) / 2
            is_above = middle**3 + p[1] * middle > p[0] * X + 1
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return low

    y = roots([2, 1], 50) + NOISE
    assert not fit(lambda p: p[2] * roots(p, 15) - y, [1, 1, 1]).success


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("least", [1e-15, 1e-12, 1e-7])
def test_separated_classes_with_clipped_probabilities(least, overlap):
    group = X > 2
    labels = group | (overlap & (np.arange(40) % 2 == 0))

    def nll(p):
        chance = np.clip(special.expit(p[0] + p[1] * (group if overlap else X)), least, 1 - least)
        return -np.sum(np.log(np.where(labels, chance, 1 - chance)))

    assert not mlp.maximum_likelihood(nll, [0, 0]).success


def test_a_hidden_slope_at_a_bound():
    result = mlp.minimize(lambda x: x + 2 * (ag.stop_gradient(x) - 1) ** 2, 0.0, bounds=(0, 2))
    assert result.status == "unconfirmed"


def refuses_negative_slopes(p):
    if p[1] < 1.995:
        raise ValueError("too flat")
    return p[0] + p[1] * X - Y


OFFSET = ag.Tensor(0.0)
HONEST = {
    "rounding": lambda p: (1e7 + p[0] + p[1] * X) - (1e7 + Y),
    "float32 data": lambda p: p[0] + p[1] * X.astype("f4") - Y.astype("f4"),
    "float32": lambda p: p[0].astype("f4") + p[1].astype("f4") * X.astype("f4") - Y.astype("f4"),
    "Tensors only": lambda p: p[0] + p[1] * X - Y + 0 * len(p.value),
    "closure": lambda p: p[0] + p[1] * X - Y + OFFSET,
    "edge": lambda p: p[0] + p[1] * X - Y + 0 * np.log(p[1] - 1.995),
    "penalty": lambda p: p[0] + p[1] * X - Y + np.where(p[1] < 1.995, 1e6, 0),
    "kinks": lambda p: np.abs(p[0] + p[1] * X - Y),
    "relu": lambda p: [np.maximum(r := p[0] + p[1] * X - Y, 0) + np.minimum(r, 0)][0],
    "bisection on data": lambda p: p[0] + p[1] * X - Y + bisect(lambda r: r),
}


@pytest.mark.parametrize("compile", [None, True])
@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("name", HONEST)
@pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")
def test_honest_functions_pass(name, fit, compile):
    result = fit(HONEST[name], [1, 2.1], compile=compile)
    assert result.success, result.message
    assert_allclose(result.x, np.polyfit(X, Y, 1)[::-1], rtol=1e-4)


@pytest.mark.parametrize("fit", [mlp.minimize, mlp.maximum_likelihood])
@pytest.mark.parametrize(
    "f",
    [
        lambda p: np.sum(np.abs(p) + p**2),
        lambda p: np.sum(np.maximum(p, 0) ** 2 + p**2),
        lambda p: np.sum(np.abs(p) ** 3 + p**2),
        lambda p: np.sum(np.abs(p[0] - np.array([-1.0, 1]))) + p[1] ** 2,
        lambda p: np.sum(
            np.where(abs(r := p[0] + p[1] * X - Y) < 0.05, r**2, abs(r) / 10 - 0.0025)
        ),
    ],
)
def test_kinks_at_a_true_minimum_pass(fit, f):
    result = fit(f, [0.0, 0.0])
    assert result.success, result.message


def test_a_jump_in_the_curvature_at_the_minimum_passes():
    def f(p):
        return np.sum((p[0] + p[1] * X - Y) ** 2) + np.where(p[2] > 0, 2, 1) * p[2] ** 2

    assert mlp.maximum_likelihood(f, [0, 0, 0]).success


def test_a_width_within_an_error_of_zero_is_no_jump():
    y = special.expit((X - 2.5) / 0.05)
    fit = mlp.maximum_likelihood(lambda w: (special.expit((X - 2.5) / w) - y) ** 2, 0.1)
    assert fit.success and fit.stderr > fit.x == pytest.approx(0.05)


def polynomial_fit(t, y, degree):
    """Coefficients of powers of t, and their covariance for unit noise, by way of centring."""
    centre, spread = t.mean(), t.std()
    design = np.vander((t - centre) / spread, degree + 1, increasing=True)
    back = np.zeros((degree + 1, degree + 1))
    for power in range(degree + 1):
        shifted = np.polynomial.Polynomial([-centre / spread, 1 / spread]) ** power
        back[: power + 1, power] = shifted.coef
    x, squares = np.linalg.lstsq(design, y)[:2]
    return back @ x, back @ np.linalg.inv(design.T @ design) @ back.T, squares[0]


TIMES = {
    "seconds": (1.7e9 + np.arange(40.0), 1),
    "hours": (1.7e9 + 3600 * np.arange(40.0), 1),
    "milliseconds": (1.7e12 + 1e3 * np.arange(40.0), 1),
    "nanoseconds": (1.7e18 + 6e10 * np.arange(40.0), 1),
    "days, quadratic": (1.7e9 + 86400 * np.arange(40.0), 2),
    "hours, quadratic": (1.7e9 + 3600 * np.arange(40.0), 2),
    **{f"years, degree {k}": (1981 + np.arange(40.0), k) for k in (1, 2, 3, 4)},
}


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("name", TIMES)
def test_times_as_inputs(name, compile):
    t, degree = TIMES[name]
    y = Y + 0.1 * X**degree
    x, cov, squares = polynomial_fit(t, y, degree)
    errors, zeros = np.sqrt(np.diag(cov) * squares), np.zeros(degree + 1)

    def residuals(p):
        return sum(p[k] * t**k for k in range(degree + 1)) - y

    def with_spread(p):
        return np.sum(residuals(p) ** 2) / (2 * p[-1] ** 2) + 40 * np.log(p[-1])

    def with_log_spread(p):
        return np.sum(p[-1] + (residuals(p) / np.exp(p[-1])) ** 2 / 2)

    for result, rows in [
        (mlp.least_squares(residuals, zeros, compile=compile), 39 - degree),
        (mlp.maximum_likelihood(with_spread, [*zeros, 1], compile=compile), 40),
        (mlp.maximum_likelihood(with_log_spread, [*zeros, 0], compile=compile), 40),
        (as_minimum(residuals, zeros, compile=compile), None),
    ]:
        assert result.success, result.message
        assert_allclose((result.x[: degree + 1] - x) / errors, 0, atol=1e-3)
        if rows:
            assert_allclose(result.stderr[: degree + 1], errors / rows**0.5, rtol=1e-3)


@pytest.mark.parametrize("name", ["seconds", "hours", "years, degree 2", "years, degree 3"])
@pytest.mark.parametrize("family", ["poisson", "logistic"])
def test_times_in_a_generalised_linear_model(name, family):
    t, degree = TIMES[name]

    def nll(p, t):
        eta = sum(p[k] * t**k for k in range(degree + 1))
        if family == "poisson":
            return np.sum(np.exp(eta) - COUNTS * eta)
        return np.sum(np.logaddexp(0, eta) - (COUNTS % 3 == 0) * eta)

    raw, centred = (
        mlp.maximum_likelihood(nll, np.zeros(degree + 1), args=each) for each in (t, t - t.mean())
    )
    assert raw.success, raw.message
    assert_allclose([raw.x[-1], raw.stderr[-1]], [centred.x[-1], centred.stderr[-1]], rtol=1e-3)


@pytest.mark.parametrize("fit", FITS)
def test_a_peak_at_a_unix_time(fit):
    def residuals(p, t):
        return p[0] * np.exp(-((t - p[1]) ** 2) / p[2] ** 2) - 3 * np.exp(-((X - 2) ** 2)) - NOISE

    near = fit(lambda p: residuals(p, X), [2, 2.5, 1.5])
    far = fit(lambda p: residuals(p, X + 1.7e9), [2, 1.7e9 + 2.5, 1.5])
    assert far.success, far.message
    assert_allclose(far.x - [0, 1.7e9, 0], near.x, rtol=1e-4)


@pytest.mark.parametrize("fit", FITS)
def test_growth_over_calendar_years_has_a_tiny_amplitude(fit):
    def residuals(p, years):
        return p[0] * np.exp(p[1] * years) - 5 * np.exp(0.08 * X) - NOISE

    near = fit(lambda p: residuals(p, 8 * X), [1, 0])
    far = fit(lambda p: residuals(p, 8 * X + 1980), [1, 0])
    assert far.success, far.message
    assert_allclose(far.x * [np.exp(1980 * far.x[1]), 1], near.x, rtol=1e-5)


def test_a_mean_for_the_sum_of_a_likelihood_is_warned_of():
    with pytest.warns(UserWarning, match="mean over 40 rows.* 6.32 times too large"):
        mlp.maximum_likelihood(lambda p: -np.mean(COUNTS * p - np.exp(p)), 0.0)


KEPT = np.arange(40) % 3 > 0


@pytest.mark.parametrize(
    "discard",
    [
        lambda r: KEPT * r,
        lambda r: np.where(KEPT, r, 0),
        lambda r: np.where(KEPT, r + np.where(KEPT, 0, np.nan), 0),
        lambda r: r / np.where(KEPT, 1, np.inf),
        lambda r: np.concatenate([r[KEPT], np.zeros(5)]),
    ],
)
def test_discarded_rows_are_no_degrees_of_freedom(discard):
    fit = mlp.least_squares(lambda p: discard(p[0] * X + p[1] - Y), [0, 1])
    assert fit.dof == KEPT.sum() - 2
    assert_allclose(fit.cov, np.polyfit(X[KEPT], Y[KEPT], 1, cov=True)[1])


def test_rows_that_hold_data_count():
    assert mlp.least_squares(lambda p: p - np.array([1.0, 2, 3]), 2).dof == 2
    assert mlp.least_squares(lambda p: p * X - Y, 1).dof == 39
    y = np.where(X > 2, 2 * (X - 2) + NOISE, 0)
    assert mlp.least_squares(lambda p: p[0] * np.maximum(X - p[1], 0) - y, [1, 1]).dof == 38


def negative_binomial(mean, size, y):
    gammas = special.gammaln(y + size) - special.gammaln(size)
    return -np.sum(gammas + size * np.log(size / (size + mean)) + y * np.log(mean / (size + mean)))


def random_effects(mean, variance, y):
    return np.sum(np.log(4 + variance) + (y - mean) ** 2 / (4 + variance)) / 2


def student(mean, freedom, y):
    gammas = special.gammaln((freedom + 1) / 2) - special.gammaln(freedom / 2)
    tails = (freedom + 1) / 2 * np.log1p((y - mean) ** 2 / (4 * freedom))
    return np.sum(tails - gammas + np.log(freedom) / 2)


def zero_inflated(mean, odds, y):
    poisson = np.exp(y * np.log(mean) - mean - special.gammaln(y + 1))
    return -np.sum(np.log((odds * (y == 0) + poisson) / (1 + odds)))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("fit", [mlp.maximum_likelihood, mlp.minimize])
@pytest.mark.parametrize(
    ("nll", "link"),
    [
        (negative_binomial, np.positive),
        (negative_binomial, np.exp),
        (random_effects, np.exp),
        (student, np.positive),
        (student, np.exp),
        (zero_inflated, np.exp),
    ],
)
def test_a_maximum_at_infinity_is_no_success(nll, link, fit, seed):
    """The counts vary less than any finite value of the second parameter allows."""
    y = 1 + np.random.default_rng(seed).binomial(6, 0.5, 80)
    assert not fit(lambda p: nll(p[0], link(p[1]), y), [3, 1], compile=False, max_iter=400).success


@pytest.mark.parametrize("link", [np.positive, np.exp])
def test_a_shallow_finite_maximum_is_a_success(link):
    y = np.repeat(np.arange(11), [2, 8, 14, 19, 19, 15, 10, 6, 4, 2, 1])
    fit = mlp.maximum_likelihood(lambda p: negative_binomial(p[0], link(p[1]), y), [3, 1])
    assert (fit.success, fit.singular) == (True, False)
    assert fit.stderr[1] > 1


@pytest.mark.parametrize("bounds", [None, [(None, 100), (None, None)]])
@pytest.mark.parametrize("start", [0.0, -30.0, -800.0])
def test_a_logarithm_that_runs_to_minus_infinity(bounds, start):
    def residuals(p):
        return p[0] - np.exp(p[1]) * X - Y

    assert not as_minimum(residuals, [0, start], bounds=bounds).success
    assert not mlp.least_squares(residuals, [0, start]).success


COLUMN = X[:, None]


@pytest.mark.parametrize(
    ("fit", "f"),
    [
        *((fit, lambda p: p[0] + p[1] * COLUMN - Y) for fit in FITS),
        (mlp.least_squares, lambda p: (Y[:, None] - p[0] - p[1] * X).ravel()),
        (mlp.least_squares, lambda p: p[0] * X + p[1] * COLUMN**2 - Y),
        (mlp.least_squares, lambda p: (p[0] + p[1] * X).reshape(-1, 1) - Y),
        (mlp.minimize, lambda p: np.mean((p[0] + p[1] * COLUMN - Y) ** 2, axis=1).sum()),
        (mlp.minimize, lambda p: np.mean((COLUMN @ p[None, 1:] + p[0] - Y) ** 2)),
        (mlp.minimize, lambda p: np.linalg.norm(p[0] + p[1] * COLUMN - Y)),
        (mlp.minimize, lambda p: np.linalg.norm(p[0] + p[1] * COLUMN - Y, axis=1).sum()),
        (mlp.minimize, lambda p: np.einsum("ij,ij->i", r := p[0] + p[1] * COLUMN - Y, r).sum()),
        (mlp.minimize, lambda p: np.sum(X @ (p[0] + p[1] * COLUMN - Y) ** 2)),
        (mlp.minimize, lambda p: np.nanmean((p[0] + p[1] * COLUMN - Y) ** 2)),
        (mlp.minimize, lambda p: sum(sum(np.where((r := p[0] * COLUMN - Y) > 0, r, 2 * r) ** 2))),
        (mlp.maximum_likelihood, lambda p: -stats.t.logpdf(Y, 4, p[0] + p[1] * COLUMN).sum()),
        (mlp.maximum_likelihood, lambda p: -stats.poisson.logpmf(COUNTS, np.exp(p[1] * COLUMN))),
        (mlp.maximum_likelihood, lambda p: np.sum(np.exp(e := p[0] + p[1] * COLUMN) - COUNTS * e)),
    ],
)
def test_a_column_against_a_vector_is_warned_of(fit, f):
    with pytest.warns(UserWarning, match=r"\(40, 1\) and \(40,\).*\(40, 40\)") as said:
        fit(f, [0, 0.1], max_iter=2)
    assert [each.filename for each in said] == [__file__]


@pytest.mark.parametrize(
    "f",
    [
        lambda p: np.sum((p[0] * COLUMN + p[1] * X - np.add.outer(Y, Y)) ** 2),
        lambda p: np.sum(np.logaddexp(0, (s := p[0] * X)[:, None] - s)) + (p[1] - 1) ** 2,
        lambda p: -np.sum(np.log(np.sum(np.exp(-((p[0] + COLUMN - Y) ** 2) / 50), axis=1))),
        lambda p: np.sum((np.exp(-((COLUMN - p[0] - X) ** 2)) @ Y * p[1] - Y) ** 2),
        lambda p: np.sum((p[0] + p[1] * COLUMN - Y[None, :]) ** 2),
        lambda p: np.sum(np.min((p[0] + COLUMN - Y) ** 2, axis=1)),
        lambda p: np.sum((p[0] + p[1] * COLUMN - Y[:5]) ** 2),
        lambda p: np.sum(np.abs((Y[:, None] - p[0] * COLUMN) - (Y - p[0] * X))),
    ],
)
def test_pairwise_models_are_not_warned_of(f):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mlp.minimize(f, [0.1, 0.1], max_iter=2)
