"""The special functions that likelihoods use most, on vectors.

Their polynomials are fitted to SciPy's own functions, and agree with them to about 1e-15
(relative, but absolute near the zero of digamma). Unusual arguments go to SciPy itself.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np
import scipy.special as sp
from numpy.polynomial import Chebyshev, Polynomial
from numpy.polynomial.chebyshev import chebfit, chebpts1

from autograd_core.compiler.cpu.code import Value
from autograd_core.compiler.cpu.elementary import (
    at_most,
    exp,
    expm1,
    log,
    log1p,
    logaddexp,
    polynomial,
)
from autograd_core.compiler.cpu.ufunc_loops import call_ufunc
from autograd_core.ops.special import zeta

# From here on the asymptotic series of the gamma functions are exact to rounding.
_ASYMPTOTIC = {8: 10, 4: 5}
# B2, B4, ...
_BERNOULLI = {8: sp.bernoulli(16)[2::2], 4: sp.bernoulli(8)[2::2]}
_PIVOT = 4.0


def _fit(
    t: np.ndarray, values: np.ndarray, degree: int, weights: np.ndarray | None = None
) -> list[float]:
    fit = Chebyshev(chebfit(t, values, degree, w=weights))
    fit += Chebyshev(chebfit(t, values - fit(t), degree, w=weights))  # the first fit's rounding
    return fit.convert(kind=Polynomial).coef.astype(float).tolist()


@cache
def _coefficients(function: Callable[[np.ndarray], np.ndarray], degree: int) -> list[float]:
    t = chebpts1(200)
    return _fit(t, function(t), degree)


def _fitted(
    function: Callable[[np.ndarray], np.ndarray], t: Value, degrees: tuple[int, int]
) -> Value:
    """`function(t)` for -1 <= t <= 1, with the first degree for float32."""
    return polynomial(t, _coefficients(function, degrees[t.dtype.itemsize == 8]))


def _positive(ufunc: np.ufunc, x: Value, usual: Value) -> Value:
    unusual = ~((x > 1e-15) & (x < 1e15))
    return x.code.rarely(unusual, lambda: call_ufunc(ufunc, x), usual)


def _gammaln_near_two(t: np.ndarray) -> np.ndarray:
    """gammaln(2 + s) / s at s = t / 2, from its Taylor series."""
    k = np.arange(2, 40)
    return Polynomial([1 - np.euler_gamma, *((-1) ** k * sp.zetac(k) / k)])(t / 2)


def gammaln(x: Value) -> Value:
    """Stirling's series, or else the recurrence from near 2, which keeps the zeros at 1 and 2."""
    size = x.dtype.itemsize
    nearest = x.intrinsic("rint")
    t, large = x - nearest, nearest > _ASYMPTOTIC[size]
    factor = (nearest < 1).select(x * (x + 1), (nearest < 2).select(x, 1))
    for k in range(2, _ASYMPTOTIC[size]):
        factor = factor * (nearest > k).select(t + k, 1)
    logarithm = log(large.select(x, factor))
    near = t * _fitted(_gammaln_near_two, 2 * t, (9, 17)) + (nearest < 2).select(
        -logarithm, logarithm
    )
    inverse = 1 / x
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI[size], 1)]
    series = inverse.multiply_add(polynomial(inverse * inverse, terms), math.log(2 * math.pi) / 2)
    return _positive(sp.gammaln, x, large.select((x - 0.5) * logarithm - x + series, near))


def _reciprocals(x: Value, squared: bool) -> tuple[Value, Value]:
    """A shifted x that is large enough, and the sum of 1 / x or 1 / x² on the way there."""
    small = at_most(x, _ASYMPTOTIC[x.dtype.itemsize])
    numerator, denominator = x.constant(0), x.constant(1)
    for k in range(_ASYMPTOTIC[x.dtype.itemsize]):
        step = (small + k) * (small + k) if squared else small + k
        numerator, denominator = numerator.multiply_add(step, denominator), denominator * step
    far = small < x
    return far.select(x, x + _ASYMPTOTIC[x.dtype.itemsize]), far.select(0, numerator / denominator)


def digamma(x: Value) -> Value:
    shifted, passed = _reciprocals(x, squared=False)
    inverse = 1 / shifted
    terms = [b / (2 * k) for k, b in enumerate(_BERNOULLI[x.dtype.itemsize], 1)]
    series = inverse * inverse.multiply_add(polynomial(inverse * inverse, terms), 0.5)
    return _positive(sp.digamma, x, log(shifted) - series - passed)


def hurwitz_zeta(s: Value, x: Value) -> Value:
    """Fast for s = 2, the slope of digamma."""
    shifted, passed = _reciprocals(x, squared=True)
    inverse = 1 / shifted
    series = inverse.multiply_add(polynomial(inverse * inverse, _BERNOULLI[x.dtype.itemsize]), 0.5)
    usual = passed + inverse * inverse.multiply_add(series, 1)
    unusual = s.differs(2) | ~((x > 1e-15) & (x < 1e15))
    return x.code.rarely(unusual, lambda: call_ufunc(cast(np.ufunc, zeta.function), s, x), usual)


def _erfcx_compressed(t: np.ndarray) -> np.ndarray:
    z = _PIVOT * (1 + t) / (1 - t)
    return (1 + 2 * z) * sp.erfcx(z)


def _erfcx(z: Value) -> Value:
    """exp(z²) erfc(z) for z >= 0, which times 1 + 2 z is nearly constant."""
    t = 1 - 2 * _PIVOT / (z + _PIVOT)
    return _fitted(_erfcx_compressed, t, (9, 22)) / z.multiply_add(2, 1)


def erfc(x: Value) -> Value:
    tail = _erfcx(abs(x)) * exp(-(x * x))
    return x.equals(0).select(1, (x < 0).select(2 - tail, tail))


@cache
def _erf_exponent(limit: float, degree: int) -> list[float]:
    """-log(erfc(x)) / x in t = 2 x / limit - 1, fitted as closely as erf is sensitive to it."""
    t = chebpts1(400)
    x = (t + 1) * limit / 2
    exponent = np.where(x < 1, -np.log1p(-sp.erf(np.minimum(x, 1))), -np.log(sp.erfc(x))) / x
    return _fit(t, exponent, degree, np.maximum(sp.erfc(x) * x / sp.erf(x), 1e-9))


def erf(x: Value) -> Value:
    limit, degree = (6, 24) if x.dtype.itemsize == 8 else (4, 9)
    z = at_most(abs(x), limit)
    exponent = polynomial(z.multiply_add(2 / limit, -1), _erf_exponent(limit, degree))
    return expm1(-z * exponent).intrinsic("copysign", x)


def ndtr(x: Value) -> Value:
    return 0.5 * erfc(x * -math.sqrt(0.5))


def log_ndtr(x: Value) -> Value:
    z = abs(x) * math.sqrt(0.5)
    scaled, left = 0.5 * _erfcx(z), x < 0
    return left.select(log(scaled) - z * z, log1p(-scaled * exp(-(z * z))))


# Each function's native form and its cycles for one vector.
FORMS: dict[object, tuple[Callable[..., Value], float]] = {
    sp.gammaln: (gammaln, 45),
    sp.digamma: (digamma, 35),
    zeta.function: (hurwitz_zeta, 30),
    sp.erf: (erf, 24),
    sp.erfc: (erfc, 28),
    sp.ndtr: (ndtr, 28),
    sp.log_ndtr: (log_ndtr, 55),
    sp.log_expit: (lambda x: -logaddexp(x.constant(0), -x), 28),
}
