"""SciPy's special functions. Importing this imports SciPy."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.special as sp
from numpy.polynomial import Polynomial

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.tensor import Tensor
from autograd_core.ops.elementwise import Elementwise, where
from autograd_core.ops.transcendental import logistic
from autograd_core.typing import Array

_SQRT_2 = math.sqrt(2)
_SQRT_2PI = math.sqrt(2 * math.pi)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_FAR_TAIL = 8.0


def _no_rule(what: str) -> Callable[..., Any]:
    def refuse(*_: Any) -> Any:
        raise UnsupportedError(f"There is no derivative with respect to {what}.")

    return refuse


logit = Elementwise(sp.logit, lambda g, out, x: g / (x * (1 - x)))
log_expit = Elementwise(sp.log_expit, lambda g, out, x: g * logistic(-x))


def hazard_excess(z: Array, variance: Array | float = 1) -> Array:
    """pdf(z) / (1 - cdf(z)) - z by Laplace's continued fraction, to rounding for z >= 8.

    With the variance -1/2 it is -w'(z) / w(z) for Faddeeva's w, far out in the upper half-plane.
    """
    fraction = z
    for k in range(16, 1, -1):
        fraction = z + k * variance / fraction
    return 1 / fraction


def _log_ndtr_rule(g: Any, out: Any, x: Any) -> Any:
    central = np.exp(-0.5 * x * x - out) / _SQRT_2PI
    return g * where(x < -_FAR_TAIL, hazard_excess(-x) - x, central)


def _erfcx_rule(g: Any, out: Any, x: Any) -> Any:
    z = _SQRT_2 * x
    return g * where(z > _FAR_TAIL, -_SQRT_2 * out * hazard_excess(z), 2 * x * out - _ERF_SLOPE)


erf = Elementwise(sp.erf, lambda g, out, x: g * _ERF_SLOPE * np.exp(-x * x))
erfc = Elementwise(sp.erfc, lambda g, out, x: g * -_ERF_SLOPE * np.exp(-x * x))
erfcx = Elementwise(sp.erfcx, _erfcx_rule)
erfinv = Elementwise(sp.erfinv, lambda g, out, x: g / _ERF_SLOPE * np.exp(out * out))
erfcinv = Elementwise(sp.erfcinv, lambda g, out, x: g / -_ERF_SLOPE * np.exp(out * out))
ndtr = Elementwise(sp.ndtr, lambda g, out, x: g / _SQRT_2PI * np.exp(-0.5 * x * x))
log_ndtr = Elementwise(sp.log_ndtr, _log_ndtr_rule)
ndtri = Elementwise(sp.ndtri, lambda g, out, x: g * _SQRT_2PI * np.exp(0.5 * out * out))
ndtri_exp = Elementwise(sp.ndtri_exp, lambda g, out, x: g / _log_ndtr_rule(1, x, out))


def _wofz_rule(g: Array, out: Array, z: Array) -> Array:
    # Far out the plain form cancels. There w is a continued fraction, plus exp(-z²) once along
    # the real axis and twice below it.
    excess, y = hazard_excess(z, -0.5), np.imag(z)
    gaussian = where(y > 1, 0, np.exp(-z * z))
    gaussian = where(y < -1, 2 * gaussian, gaussian)
    far = -1j * _ERF_SLOPE * excess / (2 * z - excess) - 2 * z * gaussian
    return g * where(np.abs(z) > _FAR_TAIL, far, 1j * _ERF_SLOPE - 2 * z * out)


wofz: Elementwise = Elementwise(sp.wofz, _wofz_rule, takes_complex=True)


class _UfuncFinder:
    """An operand for which a function returns the ufunc that it calls."""

    def __array_ufunc__(self, ufunc: np.ufunc, *_: Any, **options: Any) -> np.ufunc:
        return ufunc


zeta: Elementwise = Elementwise(
    inspect.unwrap(sp.zeta)(2.0, _UfuncFinder()),
    _no_rule("the exponent of zeta"),
    lambda g, out, s, q: g * -s * zeta(s + 1, q),
    name="zeta",
)
lambertw = Elementwise(
    sp.lambertw(_UfuncFinder()),
    lambda g, out, z, branch, tolerance: g / (z + np.exp(out)),
    None,
    None,
    name="lambertw",
    takes_complex=True,
)


def _trigamma(x: Array) -> Array:
    """Reflected for negative x, where zeta takes |x| steps and cannot be interrupted."""
    left = x < 0
    right = zeta(2.0, where(left, 1 - x, x))
    return where(left, (math.pi / np.sin(math.pi * (x - np.rint(x)))) ** 2 - right, right)


digamma = Elementwise(sp.digamma, lambda g, out, x: g * _trigamma(x), name="digamma")
gamma = Elementwise(sp.gamma, lambda g, out, x: g * out * digamma(x))
gammaln = Elementwise(sp.gammaln, lambda g, out, x: g * digamma(x))
loggamma = Elementwise(sp.loggamma, lambda g, out, x: g * digamma(x))
gammasgn = Elementwise(sp.gammasgn, None)


def _slope_through_zeros(out: Array, x: Array, reflected: Array) -> Array:
    """The slope of out = c / Γ(x), given c Γ(1 - x). At its zeros, digamma(x) has poles."""
    left = x < 0.5
    return where(left, np.cos(math.pi * x) * reflected, 0) - out * digamma(where(left, 1 - x, x))


rgamma = Elementwise(sp.rgamma, lambda g, out, x: g * _slope_through_zeros(out, x, gamma(1 - x)))


def _digamma_rise(a: Any, b: Any) -> Any:
    """digamma(a + b) - digamma(a). Where a is large, the asymptotic series avoids cancellation."""
    u, v = np.divide(1, a), np.divide(1, a + b)
    series = np.log1p(b * u) + b * u * v * (0.5 + (u + v) * (10 - u * u - v * v) / 120)
    return where((a > 300) & (b > 0), series, digamma(a + b) - digamma(a))


betaln = Elementwise(
    sp.betaln,
    lambda g, out, a, b: -g * _digamma_rise(a, b),
    lambda g, out, a, b: -g * _digamma_rise(b, a),
)
beta = Elementwise(
    sp.beta,
    lambda g, out, a, b: -g * out * _digamma_rise(a, b),
    lambda g, out, a, b: -g * out * _digamma_rise(b, a),
)
poch = Elementwise(
    sp.poch,
    lambda g, out, a, m: g * out * _digamma_rise(a, m),
    lambda g, out, a, m: g * out * digamma(a + m),
)


def _binom_by_factorial(out: Array, n: Array, k: Array) -> Array:
    """The slope of n! / (k! (n - k)!) through its k! alone."""
    return _slope_through_zeros(out, k + 1, beta(n + 1, -k))


def _binom_by_n(g: Array, out: Array, n: Array, k: Array) -> Array:
    reflected = out * digamma(n + 1) + _binom_by_factorial(out, n, n - k)
    return g * where(n - k > -0.5, out * _digamma_rise(n - k + 1, k), reflected)


binom = Elementwise(
    sp.binom,
    _binom_by_n,
    lambda g, out, n, k: g * (_binom_by_factorial(out, n, k) - _binom_by_factorial(out, n, n - k)),
)


def _ratio(x: Any, y: Any) -> Any:
    """x / y, with 0 / 0 = 0: these functions do not depend on y where x is 0."""
    return x / where((x == 0) & (y == 0), 1, y)


xlogy = Elementwise(
    sp.xlogy, lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y)
)
xlog1py = Elementwise(
    sp.xlog1py, lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y)
)
# Compiled, the value and the slope in x then share one logarithm.
xlogy.written_out = lambda x, y: where((x == 0) & (y == y), 0, x * np.log(y))
xlog1py.written_out = lambda x, y: where((x == 0) & (y == y), 0, x * np.log1p(y))
entr = Elementwise(sp.entr, lambda g, out, x: -g * (1 + np.log(x)))
rel_entr = Elementwise(
    sp.rel_entr,
    lambda g, out, x, y: g * (1 + np.log(x / y)),
    lambda g, out, x, y: -g * _ratio(x, y),
)
kl_div = Elementwise(
    sp.kl_div,
    lambda g, out, x, y: g * np.log(x / y),
    lambda g, out, x, y: g * (1 - _ratio(x, y)),
)

expi = Elementwise(sp.expi, lambda g, out, x: g * np.exp(x) / x)
exp1 = Elementwise(sp.exp1, lambda g, out, x: -g * np.exp(-x) / x)


def _log_slope_series(terms: int) -> list[np.ndarray]:
    """P[k] in Debye's series w = x I'(x) / I(x) = r + sum of P[k](q) / r**k over k >= 0.

    Here r**2 = x**2 + v**2 and q = (x / r)**2. They follow from x w' + w**2 = r**2.
    """
    q = Polynomial([0, 1])
    series = [q**0]
    for k in range(1, terms + 1):
        products = sum(series[j] * series[k - j] for j in range(1, k))
        last = series[-1]
        series.append(-((2 - k) * q * last + 2 * q * (1 - q) * last.deriv() + products) / 2)
    return [each.coef for each in series[1:]]


# Beyond this |x| these terms give the slope to 1e-13, and within it the difference of
# neighbouring orders leaves the curvature ten digits.
_BESSEL_FAR_OUT = 100.0
_DEBYE_SERIES = _log_slope_series(8)


def _horner(coefficients: Sequence[Any], x: Any) -> Any:
    return reduce(lambda total, each: total * x + each, reversed(coefficients))


def _scaled_bessel_slope(v: Any, x: Any, out: Any, neighbours: Any) -> Any:
    """The slope of out = ive(v, x), from the mean of the two neighbouring orders.

    That mean is ever closer to `out`, so far out a series replaces their difference.
    """
    size = np.abs(x)
    near = neighbours - np.sign(x) * out
    far = (size > _BESSEL_FAR_OUT) & (size > np.abs(v))
    if not isinstance(far, Tensor) and not far.any():
        return near
    ratio = 0.0 if isinstance(v, float) and v == 0 else v / size
    q = 1 / (1 + ratio * ratio)
    root = q**0.5
    corrections = _horner([_horner(each.tolist(), q) for each in _DEBYE_SERIES], root / size)
    # r - |x|, without the cancellation.
    return where(far, out * ((v * ratio * root / (1 + root) + corrections) / x), near)


# Slopes go through the neighbouring orders, which divides by nothing at x = 0.
_no_order_rule = _no_rule("the order of a Bessel function")
iv: Elementwise = Elementwise(
    sp.iv, _no_order_rule, lambda g, out, v, x: g * (iv(v - 1, x) + iv(v + 1, x)) / 2
)
ive: Elementwise = Elementwise(
    sp.ive,
    _no_order_rule,
    lambda g, out, v, x: g * _scaled_bessel_slope(v, x, out, (ive(v - 1, x) + ive(v + 1, x)) / 2),
)
jv: Elementwise = Elementwise(
    sp.jv, _no_order_rule, lambda g, out, v, x: g * (jv(v - 1, x) - jv(v + 1, x)) / 2
)
yv: Elementwise = Elementwise(
    sp.yv, _no_order_rule, lambda g, out, v, x: g * (yv(v - 1, x) - yv(v + 1, x)) / 2
)
yn: Elementwise = Elementwise(  # SciPy truncates its order
    sp.yn, _no_order_rule, lambda g, out, n, x: g * (np.trunc(n) * out / x - yn(np.trunc(n) + 1, x))
)
kv: Elementwise = Elementwise(
    sp.kv, _no_order_rule, lambda g, out, v, x: -g * (kv(v - 1, x) + kv(v + 1, x)) / 2
)
i0: Elementwise = Elementwise(sp.i0, lambda g, out, x: g * i1(x))
i1: Elementwise = Elementwise(sp.i1, lambda g, out, x: g * (i0(x) + iv(2.0, x)) / 2)
i0e: Elementwise = Elementwise(
    sp.i0e, lambda g, out, x: g * _scaled_bessel_slope(0.0, x, out, i1e(x))
)
i1e: Elementwise = Elementwise(
    sp.i1e, lambda g, out, x: g * _scaled_bessel_slope(1.0, x, out, (i0e(x) + ive(2.0, x)) / 2)
)
j0: Elementwise = Elementwise(sp.j0, lambda g, out, x: -g * j1(x))
j1: Elementwise = Elementwise(sp.j1, lambda g, out, x: g * (j0(x) - jv(2.0, x)) / 2)
y0: Elementwise = Elementwise(sp.y0, lambda g, out, x: -g * y1(x))
y1: Elementwise = Elementwise(sp.y1, lambda g, out, x: g * (y0(x) - out / x))
k0: Elementwise = Elementwise(sp.k0, lambda g, out, x: -g * k1(x))
k1: Elementwise = Elementwise(sp.k1, lambda g, out, x: -g * (k0(x) + out / x))
