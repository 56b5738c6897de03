"""The few distributions of which all the others are monotone functions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special as sp

from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import where
from autograd_core.scipy._tails import log_betainc, log_complement, log_gammainc, log_stdtr
from autograd_core.typing import Array

Map = Callable[[Array], Array]
# Its second argument says whether it is about the upper tail.
Sided = Callable[[Array, bool], Array]


class Tails(NamedTuple):
    """Neither tail is 1 minus the other, which would round it away."""

    log_tail: Sided
    quantile: Sided
    tail: Sided

    def of(self, forward: Map, backward: Map, falls: bool = False) -> "Tails":
        """The tails of z, if these are the tails of forward(z)."""
        return Tails(
            lambda z, upper: self.log_tail(forward(z), upper != falls),
            lambda q, upper: backward(self.quantile(q, upper != falls)),
            lambda z, upper: self.tail(forward(z), upper != falls),
        )


def _from_logs(log_tail: Sided, quantile: Sided) -> Tails:
    return Tails(log_tail, quantile, lambda z, upper: np.exp(log_tail(z, upper)))


def _symmetric(logcdf: Map, ppf: Map, cdf: Map) -> Tails:
    return Tails(
        lambda z, upper: logcdf(-z if upper else z),
        lambda q, upper: -ppf(q) if upper else ppf(q),
        lambda z, upper: cdf(-z if upper else z),
    )


def to_the_left(z: Array) -> Array:
    """-|z|, with the slope of one side at 0, so that a smooth function of it stays smooth."""
    return where(bare(z) < 0, z, -z)


def _from_left_half(logcdf: Map, ppf: Map) -> Tails:
    """A symmetric distribution, from its functions for z <= 0 and q <= 1/2."""

    def whole_logcdf(z: Array) -> Array:
        log_p = logcdf(to_the_left(z))
        return where(bare(z) < 0, log_p, np.log1p(-np.exp(log_p)))

    def whole_ppf(q: Array) -> Array:
        z = ppf(where(bare(q) < 0.5, q, 1 - q))
        return where(bare(q) < 0.5, z, -z)

    return _symmetric(whole_logcdf, whole_ppf, lambda z: np.exp(whole_logcdf(z)))


NORMAL = _symmetric(sp.log_ndtr, sp.ndtri, sp.ndtr)
LOGISTIC = _symmetric(sp.log_expit, sp.logit, sp.expit)
LAPLACE = _from_left_half(lambda z: z - math.log(2), lambda q: np.log(2 * q))
CAUCHY = _from_left_half(
    lambda z: np.log(np.arctan2(1, -z) / math.pi),
    lambda q: np.sin(math.pi * (q - 0.5)) / np.sin(math.pi * q),
)
UNIFORM = Tails(
    lambda z, upper: np.log1p(-z) if upper else np.log(z),
    lambda q, upper: 1 - q if upper else q,
    lambda z, upper: 1 - z if upper else z,
)
EXPONENTIAL = Tails(
    lambda z, upper: -z if upper else log_complement(-z),
    lambda q, upper: -np.log(q) if upper else -np.log1p(-q),
    lambda z, upper: np.exp(-z) if upper else -np.expm1(-z),
)


def _gumbel_log_tail(z: Array, upper: bool) -> Array:
    # Below -5 the series keeps the curvature's digits, and goes on where exp(z) underflows.
    h = np.exp(z)
    if upper:
        return -h
    series = z + h * (-1 / 2 + h * (1 / 24 - h * h / 2880))
    return where(bare(z) < -5, series, log_complement(-h))


# The logarithm of an exponential variable.
GUMBEL = EXPONENTIAL.of(np.exp, np.log)._replace(log_tail=_gumbel_log_tail)


def student(df: Array | float) -> Tails:
    return _symmetric(
        lambda z: log_stdtr(df, z), lambda q: sp.stdtrit(df, q), lambda z: sp.stdtr(df, z)
    )


def gamma(a: Array | float) -> Tails:
    return Tails(
        lambda z, upper: log_gammainc(a, z, upper),
        lambda q, upper: (sp.gammainccinv if upper else sp.gammaincinv)(a, q),
        lambda z, upper: (sp.gammaincc if upper else sp.gammainc)(a, z),
    )


def beta(a: Array | float, b: Array | float) -> Tails:
    return Tails(
        lambda z, upper: log_betainc(a, b, z, upper),
        lambda q, upper: (sp.betainccinv if upper else sp.betaincinv)(a, b, q),
        lambda z, upper: (sp.betaincc if upper else sp.betainc)(a, b, z),
    )


def beta_odds(a: Array, b: Array) -> Tails:
    """Of x / (1 - x) for a beta variable x. The smaller of x and 1 - x keeps its digits."""

    def log_tail(odds: Array, upper: bool) -> Array:
        small = bare(odds) < 1
        x = where(small, odds, 1) / (1 + odds)
        return log_betainc(where(small, a, b), where(small, b, a), x, small == upper)

    return _from_logs(
        log_tail, lambda q, upper: beta(a, b).quantile(q, upper) / beta(b, a).quantile(q, not upper)
    )


def counting(tails: Callable[[Array], Tails], x: Array, falls: bool) -> Tails:
    """The tails of a count k, which are those at x of a distribution whose shapes depend on k."""
    return Tails(
        lambda k, upper: tails(k).log_tail(x, upper != falls),
        lambda q, upper: NotImplemented,  # SciPy searches for it
        lambda k, upper: tails(k).tail(x, upper != falls),
    )


def _log_ndtr(z: Array) -> Array:
    """With no slope at an infinite z."""
    is_infinite = np.isinf(bare(z))
    return where(is_infinite, np.minimum(bare(z), 0), sp.log_ndtr(where(is_infinite, 0, z)))


def log_normal_mass(start: Array | float, end: Array | float) -> Array:
    """log(Φ(end) - Φ(start)), found on the side of 0 where Φ is small."""
    right = bare(start) > -bare(end)
    low, high = where(right, -end, start), where(right, -start, end)
    up_to = _log_ndtr(high)
    return up_to + log_complement(where(bare(low) == -np.inf, -np.inf, _log_ndtr(low) - up_to))


def truncated_normal(low: Array, high: Array) -> Tails:
    def log_tail(z: Array, upper: bool) -> Array:
        total = log_normal_mass(low, high)
        below, above = log_normal_mass(low, z) - total, log_normal_mass(z, high) - total
        own, other = (above, below) if upper else (below, above)
        return where(bare(own) < bare(other), own, np.log1p(-np.exp(other)))

    def quantile(q: Array, upper: bool) -> Array:
        # Φ(z) = Φ(low) + mass below z, or the mirror image of that where Φ(z) would be near 1.
        total = log_normal_mass(low, high)
        below, above = (np.log1p(-q), np.log(q)) if upper else (np.log(q), np.log1p(-q))
        left = np.logaddexp(log_normal_mass(-np.inf, low), total + below)
        right = np.logaddexp(log_normal_mass(high, np.inf), total + above)
        is_left = bare(left) < bare(right)
        return where(is_left, 1, -1) * sp.ndtri_exp(where(is_left, left, right))

    return _from_logs(log_tail, quantile)
