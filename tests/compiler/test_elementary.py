"""The native elementary functions against mpmath, over their whole range."""

import functools

import mpmath
import numpy as np
import pytest
import scipy.special

import autograd_core as ag
from tests.compiler.native import program_for, targeting

FUNCTIONS = {
    "exp": (np.exp, mpmath.exp),
    "expm1": (np.expm1, mpmath.expm1),
    "log": (np.log, mpmath.log),
    "log1p": (np.log1p, mpmath.log1p),
    "tanh": (np.tanh, mpmath.tanh),
    "sin": (np.sin, mpmath.sin),
    "cos": (np.cos, mpmath.cos),
    "expit": (scipy.special.expit, lambda x: 1 / (1 + mpmath.exp(-x))),
    "softplus": (lambda x: np.logaddexp(0, x), lambda x: mpmath.log1p(mpmath.exp(x))),
}
GROWING = {"exp", "expm1", "expit", "softplus"}


@functools.cache
def samples(name, dtype):
    """Arguments of every magnitude and at the hard places, with their exact results."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edge = float(np.log(info.max))
    exponents = rng.uniform(info.minexp - info.nmant, info.maxexp - 1, 300)
    x = np.concatenate(
        [
            np.exp2(exponents) * rng.choice([-1, 1], 300),
            *[rng.uniform(-width, width, 250) for width in (0.5, 3, 40, 1.2 * edge)],
            *[centre + rng.normal(size=60) * 10 ** rng.uniform(-15, 0, 60) for centre in (-1, 1)],
            *[np.pi / 2 * rng.integers(1, most, 100) for most in (50, 5000, 700_000)],
        ]
    ).astype(dtype)
    x = x[
        (x > {"log": 0, "log1p": -1}.get(name, -np.inf)) & ((name not in GROWING) | (abs(x) < 1e4))
    ]
    with mpmath.workprec(120):
        return x, [FUNCTIONS[name][1](mpmath.mpf(float(each))) for each in x]


@pytest.mark.parametrize("processor", ["host", "baseline"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_four_ulp(name, dtype, processor):
    x, exact = samples(name, dtype)
    with targeting(processor):
        (got,) = program_for(FUNCTIONS[name][0], x).run(x)
    for argument, value, truth in zip(x, got, exact, strict=True):
        if abs(truth) > np.finfo(dtype).max:
            assert value == np.inf
        else:
            ulp = float(np.spacing(abs(dtype(truth))))
            assert abs(float(value) - truth) <= 4 * mpmath.mpf(ulp), (argument, value, truth)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs extended precision")
@pytest.mark.parametrize("processor", ["host", "baseline"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tanh_densely_where_its_terms_cancel(dtype, processor):
    x = np.random.default_rng(0).uniform(0.1, 0.6, 500_000).astype(dtype)
    with targeting(processor):
        (got,) = program_for(np.tanh, x).run(x)
    exact = np.tanh(x.astype(np.longdouble))
    assert np.max(abs(got - exact) / np.spacing(exact.astype(dtype))) <= 4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values_follow_numpy(name, dtype):
    largest = np.finfo(dtype).max
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, -2, largest, -largest], dtype)
    function = FUNCTIONS[name][0]
    (got,) = program_for(function, x).run(x)
    with np.errstate(all="ignore"):
        want = function(x)
    np.testing.assert_allclose(got, want, rtol=8 * np.finfo(dtype).eps)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@pytest.mark.parametrize("processor", ["host", "baseline"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_power_within_four_ulp(dtype, processor):
    rng, largest = np.random.default_rng(0), np.finfo(dtype).maxexp - 1
    x = np.r_[rng.uniform(0, 3, 1500), np.exp2(rng.uniform(-largest, largest, 1500))].astype(dtype)
    y = rng.uniform(-7, 7, len(x)).astype(dtype)
    special = np.array([0, -0.0, 1, -1, 2, -2, 0.5, 3, np.inf, -np.inf, np.nan], dtype)
    pairs = [each.ravel() for each in np.meshgrid(special, special)]
    with targeting(processor), np.errstate(all="ignore"), mpmath.workprec(120):
        (got,) = program_for(np.power, x, y).run(x, y)
        exact = [mpmath.mpf(float(a)) ** float(b) for a, b in zip(x, y, strict=True)]
        np.testing.assert_array_max_ulp(got, np.array(exact, float).astype(dtype), 3)
        (got,) = program_for(np.power, *pairs).run(*pairs)
        np.testing.assert_allclose(got, np.power(*pairs), rtol=4 * np.finfo(dtype).eps)


SPECIAL = {
    name: getattr(scipy.special, name)
    for name in ("gammaln", "digamma", "erf", "erfc", "ndtr", "log_ndtr", "log_expit")
}
SPECIAL["trigamma"] = lambda x: ag.grad(lambda x: np.sum(scipy.special.digamma(x)))(x)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_agree_with_scipy(name, dtype):
    rng = np.random.default_rng(0)
    edges = [0, 1, 2, 1 + 1e-6, 2 - 1e-6, -3, np.inf, -np.inf, np.nan, *np.arange(0.5, 13)]
    x = np.r_[
        edges,
        rng.uniform(-30, 30, 3000),
        rng.uniform(-3, 3, 3000),
        10 ** rng.uniform(-30, 30, 3000),
    ]
    x, eps = x.astype(dtype), np.finfo(dtype).eps
    (got,) = program_for(SPECIAL[name], x).run(x)
    with np.errstate(all="ignore"):
        want = SPECIAL[name](x.astype(float)).astype(dtype)
    if name == "gammaln":  # SciPy loses digits beside the zeros at 1 and 2
        near = abs(x - 1.5) < 1
        want[near] = [mpmath.loggamma(float(each)) for each in x[near]]
    # In a Gaussian tail the rounding of x² alone moves the result by x² eps.
    tails = name in ("erfc", "ndtr", "log_ndtr")
    rtol = eps * (32 + 2 * tails * np.minimum(np.nan_to_num(abs(x)), 40) ** 2)
    atol = 8 * eps if name == "digamma" else np.finfo(dtype).tiny
    wrong = ~np.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True)
    assert not wrong.any(), (x[wrong], got[wrong], want[wrong])


@pytest.mark.parametrize("exponent", [-2.5, -1.5, -0.5, 1.5, 2.5])
def test_half_powers_are_roots_with_the_edges_of_powers(exponent):
    x = np.array([-np.inf, -2, -0.0, 0, 5e-324, 1e-120, 0.3, 7, 1e120, np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ag.jit(lambda x: x**exponent)(x), x**exponent, rtol=2e-15)
