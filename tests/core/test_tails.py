"""First and second derivatives keep their relative accuracy far out, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

import autograd_core as ag

TAILS = {
    "expm1": (np.expm1, mp.expm1, [-200, 1e-30]),
    "log1p": (np.log1p, mp.log1p, [-1 + 1e-12, 1e-30, 1e100]),
    "log10": (np.log10, mp.log10, [1e-100, 1e100]),
    "cbrt": (np.cbrt, mp.cbrt, [1e-100, 1e100]),
    "reciprocal": (np.reciprocal, lambda x: 1 / x, [1e-100, 1e100]),
    "tan": (np.tan, mp.tan, [1e-30, 1.57079]),
    "tanh": (np.tanh, mp.tanh, [-100, 1e-30, 5, 20]),
    "cosh": (np.cosh, mp.cosh, [1e-30, 700]),
    "arcsin": (np.arcsin, mp.asin, [1e-30, 1 - 1e-14]),
    "arccos": (np.arccos, mp.acos, [1e-30, -1 + 1e-14]),
    "arctanh": (np.arctanh, mp.atanh, [1e-30, 1 - 1e-14]),
    "arctan": (np.arctan, mp.atan, [1e-30, 1e10, -1e90]),
    "arcsinh": (np.arcsinh, mp.asinh, [1e-30, 1e10, -1e200]),
    "arccosh": (np.arccosh, mp.acosh, [1 + 1e-14, 1e200]),
    "sinc": (np.sinc, mp.sincpi, [1e-30, 1e-4, 0.318, 0.319]),
    "softplus": (lambda x: np.logaddexp(0, x), lambda x: mp.log1p(mp.exp(x)), [-200, 40, 200]),
    "expit": (sp.expit, mp.sigmoid, [-200, 40, 200]),
    "log_expit": (sp.log_expit, lambda x: mp.log(mp.sigmoid(x)), [-200, 40, 200]),
    "logit": (sp.logit, lambda x: mp.log(x / (1 - x)), [1e-100, 1 - 1e-14]),
    "exprel": (sp.exprel, lambda x: mp.expm1(x) / x, [-1e3, 1e-30, 0.99, 1.01]),
    "erf": (sp.erf, mp.erf, [1e-30, 15]),
    "erfc": (sp.erfc, mp.erfc, [-15, 25]),
    "erfcx": (sp.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-20, 5.6, 5.7, 1e4, 1e9]),
    "ndtr": (sp.ndtr, mp.ncdf, [-35, 20]),
    "log_ndtr": (sp.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e10, -1e4, -8.1, -7.9, 20]),
    "gammaln": (sp.gammaln, mp.loggamma, [1e-30, 1e15]),
    "betaln": (lambda a: sp.betaln(a, 2.5), lambda a: mp.log(mp.beta(a, 2.5)), [299, 301, 1e14]),
    "i1": (sp.i1, lambda x: mp.besseli(1, x), [1e-30, 600]),
    "i0e": (sp.i0e, lambda x: mp.besseli(0, x) / mp.exp(abs(x)), [-1e4, 99, 101, 1e8, 1e30]),
    "i1e": (sp.i1e, lambda x: mp.besseli(1, x) / mp.exp(abs(x)), [-1e4, 99, 101, 1e8, 1e30]),
    "ive": (lambda x: sp.ive(2.5, x), lambda x: mp.besseli(2.5, x) / mp.exp(x), [1, 101, 1e8]),
    "ive_high": (lambda x: sp.ive(200, x), lambda x: mp.besseli(200, x) / mp.exp(x), [201, 1e7]),
}


@pytest.mark.parametrize("name", TAILS)
def test_relative_accuracy(name):
    function, exact, points = TAILS[name]
    x = np.array(points, float)
    slope = ag.elementwise_grad(function)
    with mp.workdps(250):
        centres = [(mp.mpf(point), abs(mp.mpf(point)) / 10**50) for point in x]
        samples = [(exact(c - h), exact(c), exact(c + h), h) for c, h in centres]
        first = [float((high - low) / (2 * h)) for low, _, high, h in samples]
        second = [float((high - 2 * middle + low) / h**2) for low, middle, high, h in samples]
    for transform in (lambda f: f, ag.jit):
        np.testing.assert_allclose(transform(slope)(x), first, rtol=1e-11)
        np.testing.assert_allclose(transform(ag.elementwise_grad(slope))(x), second, rtol=1e-9)


def test_log_probability_of_a_dominant_logit():
    logits = np.array([50.0, 0.0])
    assert ag.log_softmax(logits)[0] == pytest.approx(-np.exp(-50), rel=1e-14, abs=0)
    assert ag.logsumexp(logits - 50) == pytest.approx(np.exp(-50), rel=1e-14, abs=0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "row", [[0, 0, 1], [1, 1, 0], [-np.inf, 0, 1], [-np.inf] * 3, [np.nan, 0, 1], [1e3, -1e3, 0]]
)
@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_softmax_family_has_scipys_values(name, row):
    logits = np.array([row, [0.5, -1, 2]])
    want = getattr(sp, name)(logits, axis=1)
    np.testing.assert_allclose(getattr(ag, name)(logits, axis=1), want, rtol=1e-13)
    np.testing.assert_allclose(getattr(ag, name)(ag.Tensor(logits), axis=1).value, want, rtol=1e-13)


@pytest.mark.parametrize("x", [-0.3, -7.5, -1e12 - 0.25, 3.0])
def test_the_curvature_of_gammaln_far_to_the_left(x):
    with mp.workdps(40):
        exact = (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x) if x < 0 else mp.psi(1, x)
    curvature = ag.grad(ag.grad(sp.gammaln))
    assert [curvature(x), ag.jit(curvature)(x)] == pytest.approx([float(exact)] * 2, rel=1e-12)
