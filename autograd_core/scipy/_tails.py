"""The logarithms of the gamma, beta and t distribution functions, with all their derivatives.

SciPy's functions underflow, and have no derivatives in their shapes. In the logarithm or the logit
of its variable each density is log-concave, so the tail that leads away from the mode is the
density times the integral of a smooth function that falls from 1. A Gauss rule takes that integral,
in the same steps for every argument. The other tail is the complement, which loses log10(1 / a)
digits for a shape a below 1, and at most eight.
"""

import math

import numpy as np
import scipy.special as sp
from numpy.polynomial.legendre import leggauss

from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import where
from autograd_core.transforms.partials import as_primitive
from autograd_core.typing import Array

# The integral ends where its integrand has fallen to exp(-_DEPTH), and this rule then gives it
# to rounding.
_DEPTH = 40.0
_NODES, _WEIGHTS = (np.array(leggauss(32)) + [[1], [0]]) / 2  # noqa: RUF005  (on 0 to 1)
# With a small shape the integrand falls too slowly. A recurrence first raises the shape by this.
_SHIFT = 6
# Beyond this, these terms of Stirling's series, in 1 / a, 1 / a³, ..., are exact to rounding.
_LARGE_SHAPE = 16.0
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
# A tail that vanishes with its shape is taken to be proportional to it below this, where the error
# of that meets the rounding error of a complement.
_TINY_SHAPE = 1e-8
# Short of where an exponential, and a square, would overflow.
LARGEST_EXPONENT, _LARGEST_SQUARED = 700.0, 1e100


def log_complement(log_p: Array) -> Array:
    """log(1 - p)."""
    return where(bare(log_p) < -math.log(2), np.log1p(-np.exp(log_p)), np.log(-np.expm1(log_p)))


def _log_poisson(a: Array, x: Array) -> Array:
    """log(x^a exp(-x) / Γ(a + 1)), whose terms would cancel for a large a near x."""
    large = where(bare(a) > _LARGE_SHAPE, a, _LARGE_SHAPE)
    series = _STIRLING[-1]
    for coefficient in _STIRLING[-2::-1]:
        series = series / (large * large) + coefficient
    at_mean = -0.5 * np.log(2 * math.pi * large) - series / large
    near = (bare(a) > _LARGE_SHAPE) & (np.abs(bare(x) - bare(a)) < 0.5 * bare(a))
    ratio = where(near, x / large, x)
    log = np.log(ratio)
    return where(near, a * (log - (ratio - 1)) + at_mean, a * log - x - sp.gammaln(a + 1))


def _extent(c: Array, mass: Array, w: Array | None, sign: Array) -> Array:
    """The |v| at which `_integral` ends: from a parabola, then by Newton's method in logarithms."""
    slope, curvature = np.abs(c - mass), mass if w is None else mass * (1 - w)
    u = 2 * _DEPTH / (slope + np.hypot(slope, np.sqrt(2 * _DEPTH * curvature)))
    for _ in range(2):
        e = np.expm1(sign * u)
        if w is None:
            fall, rate = mass * e, mass * (1 + e)
        else:
            fall, rate = where(w > 0, np.log1p(w * e) / w, e) * mass, mass * (1 + e) / (1 + w * e)
        fall = fall - c * sign * u
        u = u * (_DEPTH / fall) ** (fall / (sign * u * (rate - c)))
    return u


def _integral(c: Array, n: Array, w: Array | None, rightwards: Array) -> Array:
    """∫ exp(c v - n log(1 + w expm1(v))) dv on one side of 0; without w, of c v - n expm1(v)."""
    sign = where(rightwards, 1.0, -1.0)
    extent = _extent(bare(c), bare(n) if w is None else bare(n) * bare(w), bare(w), sign)
    v = (sign * extent)[..., None] * _NODES
    fall = np.expm1(v) if w is None else np.log1p(w[..., None] * np.expm1(v))
    return extent * np.sum(np.exp(c[..., None] * v - n[..., None] * fall) * _WEIGHTS, axis=-1)


def _either_tail(log_tail: Array, is_wanted: Array) -> Array:
    return where(is_wanted, log_tail, log_complement(log_tail))


def _at_zero(x: Array, a: Array, log_factor: Array, is_wanted: Array) -> Array:
    """The log of a tail x^a · factor, or of its complement, which has slopes at x = 0."""
    tail = x**a * np.exp(where(bare(log_factor) > LARGEST_EXPONENT, LARGEST_EXPONENT, log_factor))
    return where(is_wanted, np.log(bare(tail)), np.log1p(-tail))


def _raised(a: Array, vanishes: Array) -> tuple[Array, Array]:
    """A shape that is not tiny, and the log of a's ratio to it."""
    is_tiny = vanishes & (bare(a) < _TINY_SHAPE)
    return where(is_tiny, _TINY_SHAPE, a), np.log(where(is_tiny, a / _TINY_SHAPE, 1))


@as_primitive
def log_gammainc(a: Array, x: Array, upper: Array) -> Array:
    """log P(a, x), or log Q(a, x) where `upper`."""
    (a, log_share), is_infinite = _raised(a, upper), bare(x) == np.inf
    x = where(is_infinite, a + 2, x)
    lower = bare(x) < bare(a) + 1
    integral = _integral(where(lower, a + _SHIFT, a), x, None, ~lower)
    series = 1 + x * integral
    for k in range(_SHIFT - 1, 0, -1):
        series = 1 + x * series / (a + k)
    log_ratio = np.log(where(lower, series, a * integral))
    is_wanted = lower != upper
    result = _either_tail(_log_poisson(a, x) + log_ratio, is_wanted) + log_share
    at_zero = _at_zero(x, a, log_ratio - x - sp.gammaln(a + 1), is_wanted)
    return where(is_infinite, where(upper, -np.inf, 0.0), where(bare(x) == 0, at_zero, result))


def _is_lower(a: Array, b: Array | float, x: Array, y: Array) -> Array:
    """Whether the tail below x, and not the one above, leads away from the mode."""
    return bare(x) * (bare(b) + 1) < bare(y) * (bare(a) + 1)


def _beta_ratio(a: Array, b: Array, x: Array, y: Array) -> Array:
    """I_x(a, b) over x^a y^b / (a B(a, b)), with y = 1 - x, where `_is_lower`."""
    n, large = a + b, bare(x) > 0.5
    series = _integral(where(large, b, a + _SHIFT), n + _SHIFT, where(large, y, x), large)
    series = 1 + (n + (_SHIFT - 1)) * x * series
    for k in range(_SHIFT - 1, 0, -1):
        series = 1 + (n + (k - 1)) * x * series / (a + k)
    return series


def _in_order(keep: Array, first: Array, second: Array | float) -> tuple[Array, Array]:
    return where(keep, first, second), where(keep, second, first)


@as_primitive
def log_betainc(a: Array, b: Array, x: Array, upper: Array) -> Array:
    """log I_x(a, b), or the log of its complement where `upper`."""
    total, (a, by_a), (b, by_b) = a + b, _raised(a, upper), _raised(b, ~upper)
    n, y = a + b, 1 - x
    log_share = where(bare(by_a + by_b) < 0, by_a + by_b + np.log(n / total), 0)
    lower = _is_lower(a, b, x, y)
    (p, q), (near, far) = _in_order(lower, a, b), _in_order(lower, x, y)
    log_ratio = np.log(_beta_ratio(p, q, near, far) * q / n)
    log_kernel = _log_poisson(a, n * x) + _log_poisson(b, n * y) - _log_poisson(n, n)
    log_choices = sp.gammaln(n + 1) - sp.gammaln(a + 1) - sp.gammaln(b + 1)
    is_wanted = lower != upper
    at_zero = _at_zero(near, p, log_ratio + q * np.log(far) + log_choices, is_wanted)
    result = _either_tail(log_kernel + log_ratio, is_wanted) + log_share
    return where(bare(near) == 0, at_zero, result)


def log1p_square(u: Array) -> Array:
    """log(1 + u²), without overflow."""
    is_huge = np.abs(bare(u)) > _LARGEST_SQUARED
    return np.log1p(u * where(is_huge, np.sign(bare(u)), u)) * where(is_huge, 2.0, 1.0)


def t_logpdf(df: Array, t: Array) -> Array:
    log_peak = np.log(sp.poch(0.5 * df, 0.5)) - 0.5 * np.log(math.pi * df)
    return log_peak - 0.5 * (df + 1) * log1p_square(t * df**-0.5)


def finite_df(df: Array) -> Array:
    """In place of infinite degrees of freedom, so many that t is normal to rounding."""
    return where(bare(df) == np.inf, 1e30, df)


@as_primitive
def log_stdtr(df: Array, t: Array) -> Array:
    """The log of Student's distribution function."""
    df, is_infinite, left = finite_df(df), np.isinf(bare(t)), bare(t) < 0
    t = where(is_infinite, 1.0, t)
    square = where(np.abs(bare(t)) > _LARGEST_SQUARED, _LARGEST_SQUARED**2, t * t)
    x, y = df / (df + square), square / (df + square)
    in_tail = _is_lower(a := 0.5 * df, 0.5, x, y)
    ratio = _beta_ratio(*_in_order(in_tail, a, 0.5), *_in_order(in_tail, x, y))
    # This keeps the five digits that `t_logpdf`, like SciPy, loses at df = 10⁴.
    log_peak = _log_poisson(a, a) - _log_poisson(a + 0.5, a) - np.log1p(1 / df)
    log_density = log_peak - 0.5 * math.log(2 * math.pi) - (a + 0.5) * log1p_square(t * df**-0.5)
    # Towards the centre the mass between 0 and t is found, in a form that is smooth at 0.
    central = np.log(0.5 + t * np.exp(log_density) * ratio)
    tail = _either_tail(log_density + np.log(where(left, -t, t) * (ratio / df)), left)
    return where(is_infinite, where(left, -np.inf, 0.0), where(in_tail, tail, central))
