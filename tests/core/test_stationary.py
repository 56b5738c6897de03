"""Elements that cannot move contribute nothing, by every route to a derivative."""

import mpmath
import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose

import autograd_core as ag
from tests.core.routes import FIRST, SECOND, forward, native

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF = np.inf
P = np.array([1.3, 0.7])
DOSES, EDGES, ENERGIES = np.array([0, 0.5, 2]), np.array([-INF, 0.5, INF]), np.array([1, 2000.0, 3])

# name: (a term, data). Only the data that are neither 0, infinite nor huge depend on P.
TERMS = {
    "diffusion": (lambda p, t: np.sqrt(p[0] * t * p[1]), DOSES),
    "two_rates": (lambda p, t: np.cbrt(p[0] * t + p[1] * t**2), DOSES),
    "hill": (lambda p, d: 1 / (1 + (d / p[0]) ** p[1]), DOSES),
    "inverted_hill": (lambda p, d: 1 / (1 + (p[0] / d) ** p[1]), DOSES),
    "log_dose": (lambda p, d: sp.expit(p[1] * np.log(d / p[0])), DOSES),
    "weibull": (lambda p, t: np.exp(-((t * p[0]) ** (2 * p[1]))), DOSES),
    "saturation": (lambda p, t: (1 - np.exp(-p[0] * t)) ** p[1], DOSES),
    "zero_row": (lambda p, t: np.sqrt((t[..., None] * [1.0, 2.0]) @ p), DOSES),
    "normal_bins": (lambda p, e: sp.ndtr((e - p[0]) / p[1]), EDGES),
    "cauchy_bins": (lambda p, e: np.arctan((e - p[0]) / p[1]), EDGES),
    "logistic_bins": (lambda p, e: 1 / (1 + np.exp((p[0] - e) * p[1])), EDGES),
    "planck": (lambda p, e: p[1] * e**3 / np.expm1(e / p[0]), ENERGIES),
    "fermi": (lambda p, e: 1 / (1 + np.exp((e - p[1]) / p[0])), ENERGIES),
    "sech": (lambda p, e: p[1] / np.cosh(e * p[0]) ** 2, ENERGIES),
    "underflow": (lambda p, e: np.exp(-e * p[0]) ** p[1], ENERGIES),
}


def without_the_stationary(term, data):
    moving = data[np.isfinite(data) & (data != 0) & (data < 1000)]
    return lambda p: np.sum(term(p, moving))


def in_a_scan(term, data):
    return lambda p: ag.scan(lambda total, x: (total + term(p, x), None), 0.0, data)[0]


@pytest.mark.parametrize("name", TERMS)
def test_slopes_and_curvatures_are_those_of_the_moving_terms(name):
    term, data = TERMS[name]
    for routes, plain in (
        ({**FIRST, "native": lambda f: native(ag.grad(f))}, ag.grad),
        (SECOND, ag.hessian),
    ):
        want = plain(without_the_stationary(term, data))(P)
        for route, transform in routes.items():
            got = transform(lambda p: np.sum(term(p, data)))(P)
            assert_allclose(got, want, 1e-10, 1e-14, err_msg=route)


@pytest.mark.parametrize("name", ["hill", "normal_bins", "planck"])
@pytest.mark.parametrize("transform", [ag.grad, forward, ag.hessian])
def test_data_as_an_argument_or_mapped_or_scanned(name, transform):
    term, data = TERMS[name]
    want = transform(without_the_stationary(term, data))(P)
    whole = native(lambda p, data: transform(lambda p: np.sum(term(p, data)))(p))
    each = ag.vmap(lambda x: transform(lambda p: term(p, x))(P))
    scanned = native(lambda p, data: transform(in_a_scan(term, data))(p))
    saved = transform(ag.checkpoint(in_a_scan(term, data)))
    for got in (whole(P, data), each(data).sum(0), scanned(P, data), saved(P)):
        assert_allclose(got, want, 1e-10)


@pytest.mark.parametrize("name", ["planck", "fermi"])
def test_a_spectrum_that_runs_through_the_overflow(name):
    term, _ = TERMS[name]
    energies = np.linspace(1, 1200, 2000)
    for routes, plain in ((FIRST, ag.grad), (SECOND, ag.hessian)):
        want = plain(lambda p: np.sum(term(p, energies[:300])))(P)
        for route, transform in routes.items():
            got = transform(lambda p: np.sum(term(p, energies)))(P)
            assert_allclose(got, want, 1e-10, 1e-14, err_msg=route)


def test_hill_slope_against_high_precision():
    def hill(k):
        return sum(1 / (1 + (mpmath.mpf(d) / k) ** mpmath.mpf(0.7)) for d in DOSES)

    got = ag.grad(lambda k: np.sum(1 / (1 + (DOSES / k) ** 0.7)))(1.3)
    assert_allclose(got, float(mpmath.diff(hill, 1.3)), 1e-12)


def test_a_state_that_starts_at_zero():
    def growth(rate):
        return ag.scan(lambda y, _: (y + rate + np.sqrt(y), None), 0.0, length=2)[0]

    for transform in (ag.grad, lambda f: native(ag.grad(f))):
        assert_allclose(transform(growth)(np.float64(4)), 2.25)


def test_gradient_steps_within_a_compiled_loop():
    def descend(w):
        loss = ag.grad(lambda w: np.sum(np.sqrt(np.tanh(w) * DOSES)))
        return ag.scan(lambda w, _: (np.maximum(w - 0.1 * loss(w), 0.2), None), w, length=3)[0]

    assert_allclose(native(descend)(np.float64(1)), descend(1.0))
    assert np.isfinite(descend(1.0))


def test_backward_keeps_the_slopes_of_intermediates():
    rate = ag.Tensor(4.0)
    spread = rate * np.array([0.0, 1.0])
    np.sum(np.sqrt(spread)).backward()
    assert rate.grad == 0.25
    assert list(spread.grad) == [INF, 0.25]


def test_float32_stays_float32():
    doses = DOSES.astype(np.float32)
    slope = ag.grad(lambda k: np.sum(np.sqrt(k * doses)))
    for got in (slope(np.float32(1)), native(slope)(np.float32(1))):
        assert got.dtype == np.float32
        assert_allclose(got, np.sqrt(DOSES).sum() / 2, 1e-6)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: np.cbrt(x) ** 3, 0),
        (lambda x: np.sqrt(x) ** 2, 0),
        (lambda x: 1 / (1 / x), 0),
        (lambda x: np.exp(np.log(x)), 0),
        (lambda x: np.sqrt(x**4), 0),
        (lambda x: np.cbrt(x**3), 1e-200),
        (lambda x: np.sqrt(1 - np.cos(x)), 0),
        (lambda x: np.log(1 + np.exp(x)), 1000),
    ],
)
def test_what_does_move_gets_no_finite_slope(function, x):
    for route, transform in FIRST.items():
        assert np.isnan(transform(lambda x: np.sum(function(x)))(np.array([x], float))), route


@pytest.mark.parametrize("term", [lambda k, t: np.sqrt(k * t), lambda k, t: 1 / (1 + k / t)])
def test_a_datum_that_an_enclosing_transform_moves(term):
    def slope(t):
        return np.sum(ag.grad(lambda k: np.sum(term(k, t)))(2.0))

    def mapped(t):
        return np.sum(ag.vmap(lambda t: ag.grad(term)(2.0, t))(t))

    for route, transform in FIRST.items():
        for function in (slope, mapped):
            assert not np.isfinite(transform(function)(np.zeros(1))), route


def test_a_mixed_derivative_at_zero_data_is_untouched():
    def slope(t):
        return ag.grad(lambda k: np.sum(np.sin(k * t)))(2.0)

    for route, transform in FIRST.items():
        assert transform(slope)(np.zeros(1)) == 1, route
