"""Elementary functions on vectors: range reduction, then a polynomial.

The coefficients, lowest degree first and keyed by the float's size in bytes, interpolate the
stated function at Chebyshev points of the reduced range. Results are within 4 ulp everywhere,
and NaN, infinities and subnormal numbers behave as in NumPy.
"""

import math
from collections.abc import Sequence

import numpy as np

from autograd_core.compiler.cpu.code import Value
from autograd_core.compiler.cpu.ufunc_loops import call_ufunc
from autograd_core.ops.transcendental import saturation

# fmt: off
# (exp(r) - 1 - r) / r² for |r| <= log(2) / 2
_EXP = {
    8: (0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
        0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05,
        2.7557268276905696e-06, 2.7620201591031547e-07, 2.5100472505694996e-08),
    4: (0.5, 0.16666576666119928, 0.04166655421298415, 0.008363232883682618,
        0.0013926250831497611),
}
# (2 atanh(s) / s - 2) / s² in s², for |s| <= 0.172
_LOG = {
    8: (0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
        0.1818289243253687, 0.15331611722055008, 0.14617807153417325),
    4: (0.6666668509542907, 0.39988757716604845, 0.29580985929974424),
}
# p and q in r², where tanh(r) = r (1 + r² p) / (1 + r² q) for |r| <= log(2) / 4
_TANH = {
    8: ((0.11110025419702514, 0.0010574777304479296), (0.44443358753035556, 0.015868673575199447)),
    4: ((0.06659508746290488,), (0.3999282414707986,)),
}
# (sin(r) / r - 1) / r² and (cos(r) - 1) / r² in r², for |r| <= pi / 4
_SIN = {
    8: (-0.16666666666666666, 0.008333333333330925, -0.00019841269836722418,
        2.755731608381636e-06, -2.5051127944014188e-08, 1.5917848524808262e-10),
    4: (-0.16666664650292082, 0.008332745936380422, -0.00019587387068464455),
}
_COS = {
    8: (-0.5, 0.04166666666666664, -0.0013888888888880693, 2.4801587293630193e-05,
        -2.7557315544387844e-07, 2.087588326175103e-09, -1.1367793938832811e-11),
    4: (-0.49999999968871983, 0.041666650548440196, -0.0013887583970817676,
        2.4463116702438325e-05),
}
# Constants as sums of parts so short that their products with a reduced count are exact.
_LOG_2 = {8: (0.6931471806019545, -4.2009150726810846e-11),
          4: (0.693145751953125, 1.4286068203094173e-06)}
_HALF_PI = {8: (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21,
                8.4784276603689e-32),
            4: (1.5703125, 0.0004837512969970703, 7.549533620476723e-08, 2.563344151594519e-12)}
# fmt: on
_LARGEST_REDUCED_ANGLE = {8: 1e6, 4: 8e3}


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    if len(coefficients) > 6:  # even and odd terms apart: two chains, each half as long
        square = x * x
        odd, even = (_horner(square, coefficients[first::2]) for first in (1, 0))
        return odd.multiply_add(x, even)
    return _horner(x, coefficients)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def _shifter(x: Value) -> float:
    """Adding this rounds to an integer, and leaves it, as a biased exponent, in the low bits."""
    info = np.finfo(x.dtype)
    return 1.5 * 2.0**info.nmant + (info.maxexp - 1)


def _nearest(x: Value, scale: float) -> tuple[Value, Value]:
    """The integer k nearest to x * scale, and k plus the shifter."""
    shifted = x.multiply_add(scale, _shifter(x))
    return shifted - _shifter(x), shifted


def _power_of_two(shifted: Value) -> Value:
    return (shifted.bits() << np.finfo(shifted.dtype).nmant).as_float()


def _less_multiple(x: Value, count: Value, parts: Sequence[float]) -> Value:
    for part in parts:
        x = count.multiply_add(-part, x)
    return x


def at_most(x: Value, limit: float) -> Value:
    return (x > limit).select(limit, x)


def at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def _exponential(x: Value, rest: Value | None = None) -> tuple[Value, Value, Value]:
    """(p, a, b) with exp(x + rest) = (1 + p) a b, for a tiny `rest`.

    Two powers of two reach overflow and subnormal numbers.
    """
    size, info = x.dtype.itemsize, np.finfo(x.dtype)
    x = at_least(at_most(x, math.log(info.max) + 1), math.log(info.smallest_subnormal) - 2)
    count, shifted = _nearest(x, 1 / math.log(2))
    half, half_shifted = _nearest(x, 0.5 / math.log(2))
    r = _less_multiple(x, count, _LOG_2[size])
    r = r if rest is None else r + rest
    p = (r * r).multiply_add(polynomial(r, _EXP[size]), r)
    return p, _power_of_two(half_shifted), _power_of_two(shifted - half)


def exp(x: Value) -> Value:
    p, a, b = _exponential(x)
    return p.multiply_add(a, a) * b


def expm1(x: Value) -> Value:
    p, a, b = _exponential(x)
    scale = a * b
    result = (x > 60).select(p.multiply_add(a, a) * b, p.multiply_add(scale, scale - 1))
    return result.intrinsic("copysign", x)


def logistic(x: Value) -> Value:
    decay = exp(-abs(x))
    return (x < 0).select(decay, 1) / (1 + decay)


def tanh(x: Value) -> Value:
    """By the addition formula for |x| = k log(2) / 2 + r; the first tanh is (1 - s) / (1 + s)."""
    magnitude = at_most(abs(x), 20)
    minus_k, shifted = _nearest(magnitude, -2 / math.log(2))
    r = minus_k.multiply_add(math.log(2) / 2, magnitude)
    square, s = r * r, _power_of_two(shifted)
    p, q = (polynomial(square, coefficients) for coefficients in _TANH[x.dtype.itemsize])
    odd, even = (r * square).multiply_add(p, r), square * q
    below, above = 1 - s, 1 + s
    # The small terms are added first, so that each sum is rounded only once at its full size.
    numerator = below + odd.multiply_add(above, even * below)
    ratio = numerator / (above + odd.multiply_add(below, even * above))
    return ratio.intrinsic("copysign", x)


def _sech_squared_tail(x: Value) -> Value:
    decay = exp(-2 * abs(x))
    return 4 * decay / ((1 + decay) * (1 + decay))


def sech_squared(x: Value, tanh_x: Value) -> Value:
    slope = 1 - tanh_x * tanh_x
    saturated = slope < saturation(x.dtype)
    return x.code.rarely(saturated, lambda: x.code.helper("sech2", _sech_squared_tail, x), slope)


def _log_in_parts(x: Value) -> tuple[Value, Value, Value]:
    """Two exact terms and a small one that add up to log(x), for a normal x > 0.

    log(2^k (1 + f)) = k log(2) + 2 atanh(s), with s = f / (2 + f) and 1 + f near 1.
    """
    size, info = x.dtype.itemsize, np.finfo(x.dtype)
    numbers = np.array([1, math.sqrt(0.5), 2.0**info.nmant], x.dtype)
    one, lowest, shifter = numbers.view(f"u{size}").tolist()
    moved = x.bits() + (one - lowest)
    k = ((moved >> info.nmant) | shifter).as_float() - (2.0**info.nmant + info.maxexp - 1)
    f = ((moved & ((1 << info.nmant) - 1)) + lowest).as_float() - 1
    s = f / (2 + f)
    square = s * s
    high, low = _LOG_2[size]
    series = square.multiply_add(polynomial(square, _LOG[size]), -f)
    return k * high, f, s.multiply_add(series, k * low)


def _log_of_normal(x: Value) -> Value:
    whole, f, small = _log_in_parts(x)
    return whole + (f + small)


def _abnormal(x: Value) -> Value:
    info = np.finfo(x.dtype)
    return ~((x >= info.smallest_normal) & (x <= info.max))


def log(x: Value) -> Value:
    return x.code.rarely(_abnormal(x), lambda: call_ufunc(np.log, x), _log_of_normal(x))


def log1p(x: Value) -> Value:
    rounded = 1 + x
    usual = (_log_of_normal(rounded) + (x - (rounded - 1)) / rounded).intrinsic("copysign", x)
    return x.code.rarely(_abnormal(rounded), lambda: call_ufunc(np.log1p, x), usual)


def _leading_half(x: Value) -> Value:
    """x with so few digits that the product of two such numbers is exact."""
    return (x.bits() & -(1 << (np.finfo(x.dtype).nmant // 2 + 1))).as_float()


def power(x: Value, y: Value) -> Value:
    """exp(y log(x)), with the product carried in two parts.

    Whole exponents go to NumPy, whose results for them are exact where they can be.
    """
    whole, f, small = _log_in_parts(x)
    log_high, y_high = _leading_half(whole + (f + small)), _leading_half(y)
    log_low = ((whole - log_high) + f) + small
    rest = y.multiply_add(log_low, (y - y_high) * log_high)
    high = y_high * log_high
    p, a, b = _exponential(high + rest, rest - ((high + rest) - high))
    unusual = _abnormal(x) | ~(abs(y) < 6) | y.equals(y.intrinsic("rint"))
    return x.code.rarely(unusual, lambda: call_ufunc(np.power, x, y), p.multiply_add(a, a) * b)


def logaddexp(x: Value, y: Value) -> Value:
    gap = x.equals(y).select(0, abs(x - y))  # equal infinities are no distance apart
    return (x > y).select(x, y) + log1p(exp(-gap))


def hypot(x: Value, y: Value) -> Value:
    info, squared = np.finfo(x.dtype), x.multiply_add(x, y * y)
    is_usual = (squared > float(info.tiny / info.eps)) & (squared < np.inf)
    is_extreme = ~(is_usual | (x.equals(0) & y.equals(0)))
    return x.code.rarely(is_extreme, lambda: call_ufunc(np.hypot, x, y), squared.intrinsic("sqrt"))


def _sine(x: Value, quarter_turns: int, ufunc: np.ufunc) -> Value:
    size = x.dtype.itemsize
    count, shifted = _nearest(x, 2 / math.pi)
    r = _less_multiple(x, count, _HALF_PI[size])
    square = r * r
    sine = r * square.multiply_add(polynomial(square, _SIN[size]), 1)
    cosine = square.multiply_add(polynomial(square, _COS[size]), 1)
    quadrant = shifted.bits() + (quarter_turns + 1)  # the shifter's bias is 3, modulo 4
    value = (quadrant & 1).equals(0).select(sine, cosine)
    signed = (value.bits() ^ ((quadrant & 2) << (8 * size - 2))).as_float()
    unreduced = (abs(x) > _LARGEST_REDUCED_ANGLE[size]) | x.equals(0)
    return x.code.rarely(unreduced, lambda: call_ufunc(ufunc, x), signed)


def sin(x: Value) -> Value:
    return _sine(x, 0, np.sin)


def cos(x: Value) -> Value:
    return _sine(x, 1, np.cos)
