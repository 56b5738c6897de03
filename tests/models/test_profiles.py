"""Valleys and plateaus that hide their slope are left or refused, and redundancy is neither."""

import warnings

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import mlp

T = np.linspace(0.2, 5, 30)
NOISE = 0.05 * np.random.default_rng(0).normal(size=30)


def as_likelihood(residuals, x0, **options):
    return mlp.maximum_likelihood(lambda p: (residuals(p) / 0.05) ** 2 / 2, x0, **options)


def as_minimum(residuals, x0, **options):
    return mlp.minimize(lambda p: np.sum(residuals(p) ** 2), x0, **options)


FITS = [mlp.least_squares, as_likelihood, as_minimum]


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


def lifetime(t, a, b, c):
    return a * np.exp(-t / b) + c


# The model, its truth, the unit of time and the offset of the data, and each parameter's power of
# that unit.
HIDDEN = {
    "an offset of 1e8": (decay, [3, 0.8, 0.5], 1, 1e8, 0),
    "an offset of 1e10": (decay, [3, 0.8, 0.5], 1, 1e10, 0),
    "a rate far too high": (decay, [3, 0.8, 0.5], 1e6, 0, [0, -1, 0]),
    "a lifetime far too short": (lifetime, [3, 2, 0.5], 1e6, 0, [0, 1, 0]),
}


@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("name", HIDDEN)
def test_a_start_of_ones_ends_at_the_minimum(name, fit, bounds):
    model, truth, unit, offset, powers = HIDDEN[name]
    y = model(T, *truth) + NOISE
    x, cov = scipy.optimize.curve_fit(model, T, y, truth)
    errors, units = np.sqrt(np.diag(cov)), np.float_power(unit, powers)
    start, shift = np.ones(len(x)), offset * (np.arange(len(x)) == len(x) - 1)
    found = fit(lambda p: model(unit * T, *p) - (y + offset), start, bounds=bounds, compile=False)
    assert found.success, found.message
    assert_allclose((np.abs(found.x - shift) / units - x) / errors, 0, atol=0.01)
    if fit is mlp.least_squares:
        assert_allclose(found.stderr / units, errors, rtol=0.01)


@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("fit", FITS)
def test_a_peak_that_misses_the_data_is_no_minimum(fit, bounds):
    years, y = 2000 + T, np.exp(-((T - 2) ** 2)) + NOISE

    def residuals(p):
        return p[0] * np.exp(-(((years - p[1]) / p[2]) ** 2)) + p[3] - y

    found = fit(residuals, np.ones(4), bounds=bounds, max_iter=100, compile=False)
    assert not found.success or np.std(residuals(found.x)) < 0.9 * np.std(y)


@pytest.mark.parametrize("fit", FITS)
def test_a_curve_whose_best_form_is_its_limit_has_no_minimum(fit):
    """Data that bend upwards make a saturating curve a line, with a constant of infinity."""
    y = T + 0.1 * T**2
    found = fit(lambda p: p[0] * T / (p[1] + T) - y, [1, 1], bounds=(0, None), max_iter=300)
    assert not found.success


@pytest.mark.parametrize("fit", FITS)
def test_a_term_that_is_best_switched_off_has_no_minimum(fit):
    assert not fit(lambda p: np.exp(-p * T) + T, 1e4).success


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "slope",
    [lambda a, b: a / b, lambda a, b: a**2 + b**2, lambda a, b: a**2 - b**2, lambda a, _: a],
    ids=["ratio", "circle", "hyperbola", "unused"],
)
def test_a_redundant_parameter_is_no_failure(fit, slope):
    y = 1 + 2 * T + NOISE
    found = fit(lambda p: p[0] + slope(p[1], p[2]) * T - y, [1, 1.5, 1], compile=False)
    assert found.success, found.message
    assert_allclose([slope(*found.x[1:]), found.x[0]], np.polyfit(T, y, 1), rtol=1e-6)
    assert np.abs(found.x).max() < 10


def test_a_tiny_mean_is_no_asymptote():
    """From a start of 1, the path to a mean of 1e-13 is straight and very long."""
    sample = 2e-11 * NOISE
    fit = mlp.maximum_likelihood(lambda p: p[1] + ((sample - p[0]) / np.exp(p[1])) ** 2 / 2, [1, 1])
    assert fit.success, fit.message
    assert_allclose([fit.x[0], np.exp(fit.x[1])], [sample.mean(), sample.std()], rtol=1e-6)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("far_out", ["raises", "warns", "works"])
def test_what_a_function_does_far_out_is_no_failure(fit, far_out):
    y, filters = 1 + 2 * T + NOISE, list(warnings.filters)

    def residuals(p):
        if far_out == "works":  # as a series does whose length follows a parameter
            np.sin(np.arange(min(int(abs(p[2])), 10**6)))
        elif abs(p[2]) > 100:
            warnings.warn("out of range", stacklevel=1) if far_out == "warns" else {}[0]
        reached.append(abs(p[2]) > 1e10)
        return p[0] + p[1] * T - y

    reached = []
    with warnings.catch_warnings(record=True, action="always") as shown:
        found = fit(residuals, [1, 1, 1], compile=False)
    assert found.success and not shown and warnings.filters == filters
    assert_allclose(found.x[1::-1], np.polyfit(T, y, 1), rtol=1e-6)
    assert far_out != "works" or sum(reached) < 10


def test_peaks_so_wide_that_they_are_constants_are_no_minimum():
    t, y = 1e-8 * T, 1e10 * (3 * np.exp(-((T - 4) ** 2)) + NOISE)

    def residuals(p):
        return p[:2] @ np.exp(-(((t - p[2:4, None]) / p[4:, None]) ** 2)) - y

    start = [y.mean() / 2 * np.exp(0.04)] * 2 + [2e8, 2e8, 1e9, 1e9]
    found = as_minimum(residuals, start, max_iter=30, compile=False)
    assert not found.success or found.fun < 0.9 * np.sum((y - y.mean()) ** 2)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("start", [[1, 1, 1], [1.3, 0.7, 1.8]])
def test_a_redundant_parameter_in_single_precision(fit, start):
    t, y = np.float32([T, 1 + 2 * T + NOISE])

    def residuals(p):
        p = p.astype(np.float32)
        return p[0] + p[1] * p[2] * t - y

    found, (x, cov) = fit(residuals, start, compile=False), np.polyfit(T, y, 1, cov=True)
    assert found.success, found.message
    assert_allclose(([found.x[1] * found.x[2], found.x[0]] - x) / np.diag(cov) ** 0.5, 0, atol=0.01)
    if fit is mlp.least_squares:
        assert_allclose(found.stderr, [cov[1, 1] ** 0.5, np.inf, np.inf], rtol=1e-3)


def test_a_curved_valley_is_not_probed_far_along_its_tangent():
    """The length of a series may follow the product, which is huge out there."""
    products = []

    def f(p):
        products.append(abs(p[0] * p[1]) > 1e4)
        return p[0] * p[1] - 3 * np.log(p[0] * p[1])

    assert mlp.minimize(f, [1, 2], compile=False).success and not any(products)
