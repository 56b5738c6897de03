"""The univariate distributions, each as a function from its shapes to its standard form."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaln, exprel, gammaln, i0e, log_ndtr, xlog1py, xlogy

from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import where
from autograd_core.scipy._tails import LARGEST_EXPONENT, finite_df, log1p_square, t_logpdf
from autograd_core.scipy.stats import _standard as standard
from autograd_core.scipy.stats._standard import EXPONENTIAL, GUMBEL, LOGISTIC, NORMAL, Tails
from autograd_core.scipy.stats._univariate import Continuous, Discrete, Law
from autograd_core.typing import Array

_LOG_2, _LOG_PI = math.log(2), math.log(math.pi)
_LOG_2PI = _LOG_2 + _LOG_PI
# Below this |y|, log1p(y) / y is so many terms of its series, since its slopes would cancel.
_SERIES_RADIUS, _SERIES_TERMS = 0.05, 15


def _normal(z: Array) -> Array:
    return -0.5 * (z * z) - 0.5 * _LOG_2PI


def _gamma(a: Array, z: Array) -> Array:
    return xlogy(a - 1, z) - z - gammaln(a)


def _of_power(tails: Tails, c: Array) -> Tails:
    """The tails of z, from those of c log(z)."""
    return tails.of(lambda z: c * np.log(z), lambda u: np.exp(u / c))


def _log1p_over(c: Array, z: Array) -> Array:
    """log(1 + c z) / c, which is z at c = 0."""
    y = c * z
    series: Array | float = 1 / _SERIES_TERMS
    for k in range(_SERIES_TERMS - 1, 0, -1):
        series = 1 / k - y * series
    near = np.abs(bare(y)) < _SERIES_RADIUS
    return where(near, z * series, np.log1p(y) / where(bare(c) == 0, 1, c))


def _expm1_over(c: Array, u: Array) -> Array:
    return u * exprel(c * u)


def _times(factor: Array, x: Array) -> Array:
    """The product, with 0 × ∞ = 0 at the end of a support."""
    return factor * where((bare(factor) == 0) & np.isinf(bare(x)), 0, x)


def _end(c: Array, is_bounded: Array, otherwise: float) -> Array:
    return where(is_bounded, 1 / where(is_bounded, c, 1), otherwise)


@Continuous
def norm() -> Law:
    return Law(_normal, NORMAL)


@Continuous
def lognorm(s: Array) -> Law:
    def log_density(z: Array) -> Array:
        log = np.log(z)
        return _normal(log / s) - log - np.log(s)

    return Law(log_density, _of_power(NORMAL, 1 / s), 0, is_open=True)


@Continuous
def halfnorm() -> Law:
    tails = standard.gamma(0.5).of(lambda z: 0.5 * z * z, lambda u: np.sqrt(2 * u))
    return Law(lambda z: _normal(z) + _LOG_2, tails, 0)


@Continuous
def truncnorm(a: Array, b: Array) -> Law:
    tails = standard.truncated_normal(a, b)
    return Law(
        lambda z: _normal(z) - standard.log_normal_mass(a, b),
        tails,
        a,
        b,
        lambda: bare(a) < bare(b),
    )


@Continuous
def skewnorm(a: Array) -> Law:
    return Law(
        lambda z: _normal(z) + log_ndtr(_times(a, z)) + _LOG_2,
        None,
        valid=lambda: np.isfinite(bare(a)),
    )


@Continuous
def t(df: Array) -> Law:
    return Law(lambda z: t_logpdf(finite_df(df), z), standard.student(df))


@Continuous
def cauchy() -> Law:
    return Law(lambda z: -log1p_square(z) - _LOG_PI, standard.CAUCHY)


@Continuous
def laplace() -> Law:
    return Law(lambda z: -np.abs(z) - _LOG_2, standard.LAPLACE)


@Continuous
def logistic() -> Law:
    def log_density(z: Array) -> Array:
        left = standard.to_the_left(z)
        return left - 2 * np.log1p(np.exp(left))

    return Law(log_density, LOGISTIC)


@Continuous
def fisk(c: Array) -> Law:
    def log_density(z: Array) -> Array:
        return np.log(c) + xlogy(c - 1, z) - 2 * np.logaddexp(0, c * np.log(z))

    return Law(log_density, _of_power(LOGISTIC, c), 0)


@Continuous
def gumbel_l() -> Law:
    return Law(lambda z: z - np.exp(z), GUMBEL)


@Continuous
def gumbel_r() -> Law:
    return Law(lambda z: -z - np.exp(-z), GUMBEL.of(np.negative, np.negative, falls=True))


@Continuous
def genextreme(c: Array) -> Law:
    def log_density(z: Array) -> Array:
        u = _log1p_over(c, -z)
        return where(bare(u) == np.inf, -np.inf, _times(1 - c, u) - np.exp(u))

    tails = GUMBEL.of(lambda z: _log1p_over(c, -z), lambda u: -_expm1_over(c, u), falls=True)
    low, high = _end(c, bare(c) < 0, -np.inf), _end(c, bare(c) > 0, np.inf)
    return Law(log_density, tails, low, high, lambda: np.isfinite(bare(c)))


@Continuous
def weibull_min(c: Array) -> Law:
    return Law(lambda z: np.log(c) + xlogy(c - 1, z) - z**c, _of_power(GUMBEL, c), 0)


@Continuous
def expon() -> Law:
    return Law(np.negative, EXPONENTIAL, 0)


@Continuous
def rayleigh() -> Law:
    tails = EXPONENTIAL.of(lambda z: 0.5 * z * z, lambda u: np.sqrt(2 * u))
    return Law(lambda z: np.log(z) - 0.5 * z * z, tails, 0, is_open=True)


@Continuous
def pareto(b: Array) -> Law:
    return Law(lambda z: np.log(b) - (b + 1) * np.log(z), _of_power(EXPONENTIAL, b), 1)


@Continuous
def lomax(c: Array) -> Law:
    tails = EXPONENTIAL.of(lambda z: c * np.log1p(z), lambda u: np.expm1(u / c))
    return Law(lambda z: np.log(c) - (c + 1) * np.log1p(z), tails, 0)


@Continuous
def genpareto(c: Array) -> Law:
    tails = EXPONENTIAL.of(lambda z: _log1p_over(c, z), lambda u: _expm1_over(c, u))
    high = _end(-c, bare(c) < 0, np.inf)
    return Law(
        lambda z: _times(-1 - c, _log1p_over(c, z)), tails, 0, high, lambda: np.isfinite(bare(c))
    )


@Continuous
def gamma(a: Array) -> Law:
    return Law(lambda z: _gamma(a, z), standard.gamma(a), 0)


@Continuous
def chi2(df: Array) -> Law:
    tails = standard.gamma(df / 2).of(lambda z: z / 2, lambda u: 2 * u)
    return Law(lambda z: _gamma(df / 2, z / 2) - _LOG_2, tails, 0)


@Continuous
def invgamma(a: Array) -> Law:
    tails = standard.gamma(a).of(np.reciprocal, np.reciprocal, falls=True)
    return Law(lambda z: -(a + 1) * np.log(z) - 1 / z - gammaln(a), tails, 0, is_open=True)


@Continuous
def invgauss(mu: Array) -> Law:
    return Law(
        lambda z: _normal((z / mu - 1) / np.sqrt(z)) - 1.5 * np.log(z), None, 0, is_open=True
    )


@Continuous
def beta(a: Array, b: Array) -> Law:
    return Law(
        lambda z: xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b), standard.beta(a, b), 0, 1
    )


@Continuous
def f(dfn: Array, dfd: Array) -> Law:
    a, b, ratio = dfn / 2, dfd / 2, dfn / dfd

    def log_density(z: Array) -> Array:
        odds = ratio * z
        return xlogy(a - 1, odds) - (a + b) * np.log1p(odds) + (np.log(ratio) - betaln(a, b))

    return Law(
        log_density, standard.beta_odds(a, b).of(lambda z: ratio * z, lambda u: u / ratio), 0
    )


@Continuous
def uniform() -> Law:
    return Law(lambda z: 0 * z, standard.UNIFORM, 0, 1)


@Continuous
def vonmises(kappa: Array) -> Law:
    def log_density(z: Array) -> Array:
        return -2 * kappa * np.sin(z / 2) ** 2 - (np.log(i0e(kappa)) + _LOG_2PI)

    return Law(log_density, None, valid=lambda: bare(kappa) >= 0)


def _is_count(n: Array) -> Array:
    return (bare(n) >= 0) & (np.floor(bare(n)) == bare(n))


def _is_probability(p: Array) -> Array:
    return (bare(p) >= 0) & (bare(p) <= 1)


def _log_choices(n: Array, k: Array) -> Array:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))


def _of_trials(p: Array, parts: Callable[[Array], tuple[Array | float, ...]]) -> Law:
    """The mass ways · p^successes · (1 - p)^failures. `parts` gives log(ways) and the counts."""

    def log_mass(k: Array) -> Array:
        log_ways, successes, failures = parts(k)
        return log_ways + xlogy(successes, p) + xlog1py(failures, -p)

    def vanishing_mass(k: Array) -> Array:
        log_ways, successes, failures = parts(k)
        # The ways overflow only where the power is too high to have any slope.
        return np.exp(np.minimum(log_ways, LARGEST_EXPONENT)) * p**successes * (1 - p) ** failures

    return Law(log_mass, None, 0, vanishing_mass=vanishing_mass)


@Discrete
def bernoulli(p: Array) -> Law:
    tails = standard.counting(lambda k: standard.beta(k + 1, 1 - k), p, falls=True)
    law = _of_trials(p, lambda k: (0.0, k, 1 - k))
    return law._replace(tails=tails, high=1, valid=lambda: _is_probability(p))


@Discrete
def binom(n: Array, p: Array) -> Law:
    tails = standard.counting(lambda k: standard.beta(k + 1, n - k), p, falls=True)
    law = _of_trials(p, lambda k: (_log_choices(n, k), k, n - k))
    return law._replace(tails=tails, high=n, valid=lambda: _is_count(n) & _is_probability(p))


@Discrete
def betabinom(n: Array, a: Array, b: Array) -> Law:
    def log_mass(k: Array) -> Array:
        return _log_choices(n, k) + betaln(k + a, n - k + b) - betaln(a, b)

    return Law(log_mass, None, 0, n, lambda: _is_count(n) & (bare(a) > 0) & (bare(b) > 0))


@Discrete
def poisson(mu: Array) -> Law:
    return Law(
        lambda k: xlogy(k, mu) - gammaln(k + 1) - mu,
        standard.counting(lambda k: standard.gamma(k + 1), mu, falls=True),
        0,
        valid=lambda: bare(mu) >= 0,
        vanishing_mass=lambda k: mu**k * np.exp(-mu - gammaln(k + 1)),
    )


@Discrete
def nbinom(n: Array, p: Array) -> Law:
    def log_ways(k: Array) -> Array:
        return gammaln(n + k) - gammaln(k + 1) - gammaln(n)

    return _of_trials(p, lambda k: (log_ways(k), n, k))._replace(
        tails=standard.counting(lambda k: standard.beta(n, k + 1), p, falls=False),
        valid=lambda: (bare(n) > 0) & (bare(p) > 0) & (bare(p) <= 1),
    )


@Discrete
def geom(p: Array) -> Law:
    return _of_trials(p, lambda k: (0.0, 1.0, k - 1))._replace(
        tails=standard.counting(lambda k: standard.beta(1.0, k), p, falls=False),
        low=1,
        valid=lambda: (bare(p) > 0) & (bare(p) <= 1),
    )
