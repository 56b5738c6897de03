"""Exponentials, logarithms, activation functions and trigonometry."""

import math
from functools import cache, partial

import numpy as np

from autograd_core.ops.elementwise import Elementwise, is_complex, real, where
from autograd_core.ops.layout import expand
from autograd_core.typing import Array

costly = partial(Elementwise, is_costly=True)
holomorphic = partial(costly, takes_complex=True)

exp = holomorphic(np.exp, lambda g, out, x: g * out)
# out + 1 would cancel to zero in the negative tail.
expm1 = holomorphic(np.expm1, lambda g, out, x: g * np.exp(x))
log = holomorphic(np.log, lambda g, out, x: g / x)
log1p = holomorphic(np.log1p, lambda g, out, x: g / (1 + x))
sin = holomorphic(np.sin, lambda g, out, x: g * np.cos(x))
cos = holomorphic(np.cos, lambda g, out, x: -g * np.sin(x))
tan = holomorphic(np.tan, lambda g, out, x: g * (1 + out * out))
sinh = holomorphic(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = holomorphic(np.cosh, lambda g, out, x: g * np.sinh(x))

_LN2, _LN10 = math.log(2), math.log(10)
exp2 = holomorphic(np.exp2, lambda g, out, x: g * _LN2 * out)
log2 = holomorphic(np.log2, lambda g, out, x: g / _LN2 / x)
log10 = holomorphic(np.log10, lambda g, out, x: g / _LN10 / x)


def _one_minus_square(x: Array) -> Array:
    # The first form cancels near 1, and the slope of the second near 0.
    return where((np.abs(x * x) if is_complex(x) else x * x) < 0.25, 1 - x * x, (1 - x) * (1 + x))


def _over_squared_length(g: Array, numerator: Array | int, x: Array | int, y: Array) -> Array:
    """g * numerator / (x**2 + y**2), without squaring a huge or tiny number."""
    length = np.hypot(x, y)
    return g * (numerator / length / length)


arcsin = holomorphic(np.arcsin, lambda g, out, x: g / np.sqrt(_one_minus_square(x)))
arccos = holomorphic(np.arccos, lambda g, out, x: -g / np.sqrt(_one_minus_square(x)))
arctanh = holomorphic(np.arctanh, lambda g, out, x: g / _one_minus_square(x))
arcsinh = holomorphic(
    np.arcsinh, lambda g, out, x: g / (np.cosh(out) if is_complex(x) else np.hypot(1, x))
)
arccosh = holomorphic(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
arctan = holomorphic(
    np.arctan,
    lambda g, out, x: g / (1 + x * x) if is_complex(x) else _over_squared_length(g, 1, 1, x),
)
arctan2 = costly(
    np.arctan2,
    lambda g, out, y, x: _over_squared_length(g, x, x, y),
    lambda g, out, y, x: _over_squared_length(-g, y, x, y),
)


@cache
def saturation(dtype: np.dtype) -> float:
    """The slope of tanh below which 1 - tanh**2 has lost over a quarter of its digits."""
    return 2.0 ** -(np.finfo(dtype).nmant // 4)


def _sech_squared(x: Array, tanh_x: Array) -> Array:
    slope = 1 - tanh_x * tanh_x
    saturated = slope < saturation(slope.dtype)
    if not np.count_nonzero(saturated):
        return slope
    slope = np.asarray(slope)
    decay = np.exp(-2 * np.abs(np.asarray(expand(x, slope.shape))[saturated]))
    slope[saturated] = 4 * decay / np.square(1 + decay)
    return slope[()]


# The slope of tanh at x. The second operand, tanh(x), is only a shortcut to the value.
sech_squared: Elementwise = costly(
    _sech_squared, lambda g, out, x, tanh_x: g * (-2 * tanh_x * out), None, name="sech_squared"
)


def _tanh_rule(g: Array, out: Array, x: Array) -> Array:
    if not is_complex(x):
        return g * sech_squared(x, out)
    decay = np.exp(where(real(x) < 0, 2 * x, -2 * x))
    return g * (4 * decay / (1 + decay) ** 2)


tanh = holomorphic(np.tanh, _tanh_rule)


@np.errstate(over="ignore")
def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(x * -1.0))


# logistic(x) = (1 + tanh(x / 2)) / 2, so its slope is as accurate in the tails as tanh's.
logistic = costly(
    _logistic, lambda g, out, x: g * (0.25 * sech_squared(0.5 * x, 2 * out - 1)), name="logistic"
)


def _share_of_first(x: Array, y: Array) -> Array:
    """exp(x) / (exp(x) + exp(y)), with equal infinities as a tie."""
    if any(isinstance(operand, int | float) and np.isfinite(operand) for operand in (x, y)):
        return logistic(x - y)
    return logistic(where((x == y) & np.isinf(x), 0, x - y))


logaddexp = costly(
    np.logaddexp,
    lambda g, out, x, y: g * _share_of_first(x, y),
    lambda g, out, x, y: g * _share_of_first(y, x),
)
logaddexp2 = costly(
    np.logaddexp2,
    lambda g, out, x, y: g * _share_of_first(x * _LN2, y * _LN2),
    lambda g, out, x, y: g * _share_of_first(y * _LN2, x * _LN2),
)
