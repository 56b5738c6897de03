"""Values, slopes and curvatures against mpmath, out to where SciPy's own underflow or cancel."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy import special, stats
from autograd_core.testing import check_grad
from tests.compiler.calls import natively


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def left_t(x, df):
    return lower_beta(df / 2, 0.5, df / (df + x * x)) / 2


def faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def voigt(x, sigma, gamma):
    return faddeeva((x + 1j * gamma) / sigma / mp.sqrt(2)).real / sigma / mp.sqrt(2 * mp.pi)


# A logarithm of a tail, that tail, and points.
LOG_TAILS = [
    (stats.gamma.logsf, lambda x, a: upper_gamma(a, x), [(1e5, 2.5), (0.3, 0.01), (1e-9, 3.5)]),
    (stats.gamma.logcdf, lambda x, a: lower_gamma(a, x), [(1e-90, 7.5), (60, 2.5), (990, 1000.5)]),
    (stats.beta.logcdf, lambda x, a, b: lower_beta(a, b, x), [(1e-9, 90, 3), (0.9, 0.2, 0.1)]),
    (stats.beta.logsf, lambda x, a, b: lower_beta(b, a, 1 - x), [(0.4, 0.3, 2000.5)]),
    (stats.t.logcdf, left_t, [(-1e80, 5.5), (-45, 2000.5), (-0.4, 0.3)]),
    (stats.f.logsf, lambda x, m, n: lower_beta(n / 2, m / 2, n / (n + m * x)), [(1e30, 3, 41)]),
    (stats.norm.logsf, lambda x: mp.ncdf(-x), [(300,), (-9,)]),
    (stats.lognorm.logcdf, lambda x, s: mp.ncdf(mp.log(x) / s), [(1e-20, 0.5)]),
    (stats.halfnorm.logsf, lambda x: 2 * mp.ncdf(-x), [(60,)]),
    (stats.cauchy.logsf, lambda x: mp.acot(x) / mp.pi, [(1e30,)]),
    (stats.laplace.logcdf, lambda x: 1 - mp.exp(-x) / 2, [(50,)]),
    (stats.gumbel_r.logsf, lambda x: -mp.expm1(-mp.exp(-x)), [(30,), (5.1,), (-3.5,)]),
    (stats.weibull_min.logcdf, lambda x, c: -mp.expm1(-(x**c)), [(1e-9, 50)]),
    (stats.genpareto.logsf, lambda x, c: (1 + c * x) ** (-1 / c), [(900, 1e-7), (1, 0.06)]),
    (
        lambda x, a: stats.truncnorm.logsf(x, a, np.inf),
        lambda x, a: mp.ncdf(-x) / mp.ncdf(-a),
        [(50, 40)],
    ),
    (lambda mu: stats.poisson.logsf(400, mu), lambda mu: lower_gamma(401, mu), [(2,)]),
    (lambda p: stats.binom.logcdf(3, 5000, p), lambda p: lower_beta(4997, 4, 1 - p), [(0.5,)]),
    (
        lambda n, p: stats.nbinom.logsf(2000, n, p),
        lambda n, p: lower_beta(2001, n, 1 - p),
        [(2.5, 0.6)],
    ),
]
FUNCTIONS = [
    (sp.gammaincc, upper_gamma, [(2.5, 400), (2.5, 1e-6)]),
    (sp.betainc, lower_beta, [(2.5, 30.5, 1e-20), (2.5, 30.5, 0.8)]),
    (sp.binom, mp.binomial, [(2, 4), (0, 3), (2.5, -1), (1e6, 3)]),
    (sp.rgamma, mp.rgamma, [(0,), (-3,)]),
    (lambda x: sp.lambertw(x).real, mp.lambertw, [(0,), (-0.36,), (1e30,)]),
    (
        lambda x, y: sp.wofz(x + 1j * y).imag,
        lambda x, y: faddeeva(x + 1j * y).imag,
        [(1e5, 3), (7, -6)],
    ),
    (sp.voigt_profile, voigt, [(1e5, 1, 2), (1, 1e-6, 2), (12.5, 1, 0), (3, 1, 0.01)]),
    (lambda x: special.polygamma(3, x), lambda x: mp.psi(3, x), [(0.01,), (1e4,)]),
]
CASES = [
    *[(f, lambda *p, tail=tail: mp.log(tail(*p)), p) for f, tail, ps in LOG_TAILS for p in ps],
    *[(f, exact, point) for f, exact, points in FUNCTIONS for point in points],
]


@pytest.mark.parametrize(("function", "exact", "point"), CASES)
def test_value_slopes_and_curvatures(function, exact, point):
    """Derivatives are in steps of each argument's own size, which makes them comparable."""
    point = np.array(point, float)
    steps, units = np.where(point == 0, 1, np.abs(point)), np.eye(len(point), dtype=int)

    def derivative(orders):
        def moved(*u):
            return exact(*[mp.mpf(x) + h * v for x, h, v in zip(point, steps, u, strict=True)])

        with mp.workdps(70):
            return float(mp.diff(moved, [0] * len(point), orders.tolist(), h=1e-15, addprec=0))

    def ours(p):
        return function(*p)

    value, slopes = ag.value_and_grad(ours)(point)
    assert_allclose(value, derivative(0 * units[0]), 1e-12)
    exact_slopes = [derivative(each) for each in units]
    rounding = 1e-14 * np.max(np.abs(exact_slopes))
    assert_allclose(slopes * steps, exact_slopes, 1e-10, rounding)
    curvatures = ag.hessian(ours)(point) * np.outer(steps, steps)
    assert_allclose(curvatures, [[derivative(i + j) for j in units] for i in units], 1e-9, rounding)


def test_compiled_curvatures_are_as_accurate():
    x = np.array([1e-9, 0.3, 3.5, 1e5])
    hessian = ag.hessian(lambda p: np.sum(stats.gamma.logsf(x, p[0], scale=p[1])))
    assert_allclose(natively(hessian)(np.array([2.5, 1.0])), hessian(np.array([2.5, 1.0])), 1e-12)


@pytest.mark.parametrize("a", [1e-7, 1e-9, 1e-30])
def test_tiny_shapes_keep_seven_digits(a):
    for family, others in (stats.gamma, ()), (stats.beta, (2.0,)), (stats.beta, (3 * a,)):
        value, (by_x, by_a) = ag.value_and_grad(family.logsf, (0, 1))(0.3, a, *others)
        sf, ahead = family.sf(0.3, a, *others), family.sf(0.3, a * (1 + 1e-7), *others)
        assert_allclose([np.exp(value), by_x], [sf, -family.pdf(0.3, a, *others) / sf], 1e-6)
        assert_allclose(a * by_a, np.log(ahead / sf) / 1e-7, 1e-6)


def test_heavy_tails_go_on_where_a_square_would_overflow():
    x = ag.Tensor(1e200)
    assert_allclose(stats.t.logsf(x, 1).value, -np.log(np.pi) - np.log(1e200), 1e-15)
    assert_allclose(stats.cauchy.logpdf(x).value, -np.log(np.pi) - 2 * np.log(1e200), 1e-15)


def test_third_derivatives_in_shapes():
    assert check_grad(lambda a: stats.beta.logsf(0.4, a, 2.0), 1.5, order=3).inconclusive == 0


def test_tails_agree_with_scipy_over_all_shapes():
    random = np.random.default_rng(0)
    (a, b), q = 10 ** random.uniform(-1, 5, (2, 3000)), random.uniform(size=3000) ** 8
    for family, shapes in (stats.gamma, [a]), (stats.beta, [a, b]), (stats.t, [a]):
        x = family.ppf(q, *shapes)
        for log_tail, tail in (family.logcdf, family.cdf), (family.logsf, family.sf):
            got = np.exp(log_tail(ag.Tensor(x), *shapes).value)
            assert_allclose(got[np.abs(x) < 1e150], tail(x, *shapes)[np.abs(x) < 1e150], 1e-11)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("logsumexp", {"axis": 0, "b": [[2.0], [0.0]], "keepdims": True}),
        ("logsumexp", {"axis": 1, "b": [1.0, -2.0], "return_sign": True}),
        ("softmax", {}),
        ("log_softmax", {"axis": 0}),
        ("multigammaln", {"d": 3}),
        ("polygamma", {"n": [0, 2]}),
    ],
)
def test_functions_that_are_no_ufuncs(name, options):
    def function(x, module=special):
        given = {"a": x} if name in ("logsumexp", "multigammaln") else {"x": x}
        return getattr(module, name)(**given, **options)

    def compiled(x):
        return ag.jvp(function, (x,), (x,))

    x = np.array([[1.3, 2.0], [4.0, 1.1]])
    assert check_grad(function, x, order=2).confirmed
    assert_allclose(compiled(x)[0], function(x, sp), 1e-13, strict=True)
    assert_allclose(natively(compiled)(x), compiled(x), atol=1e-13)
    assert_allclose(
        ag.vmap(function)(x[None]), np.expand_dims(function(x), -3 + ("return_sign" in options))
    )


def test_multigammaln_checks_its_domain_as_scipy_does():
    with pytest.raises(ValueError, match="condition a"):
        ag.jit(special.multigammaln)(0.9, 3)
    with pytest.raises(ValueError, match="needs a >"):
        ag.grad(special.multigammaln)(0.9, 3)
