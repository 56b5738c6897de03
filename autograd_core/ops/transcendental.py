"""Exponentials, logarithms, activation functions, sine and cosine."""

from typing import Any

import numpy as np

from autograd_core.ops.elementwise import Elementwise, where

exp = Elementwise(np.exp, lambda g, out, x: g * out)
# out + 1 would cancel to zero in the negative tail.
expm1 = Elementwise(np.expm1, lambda g, out, x: g * np.exp(x))
log = Elementwise(np.log, lambda g, out, x: g / x)
log1p = Elementwise(np.log1p, lambda g, out, x: g / (1 + x))
sin = Elementwise(np.sin, lambda g, out, x: g * np.cos(x))
cos = Elementwise(np.cos, lambda g, out, x: -g * np.sin(x))


def saturation(dtype: np.dtype) -> float:
    """The slope of tanh below which 1 - tanh**2 has lost over a quarter of its digits."""
    return 2.0 ** -(np.finfo(dtype).nmant // 4)


def _sech_squared(x: Any, tanh_x: Any) -> Any:
    slope = 1 - tanh_x * tanh_x
    saturated = slope < saturation(slope.dtype)
    if not np.count_nonzero(saturated):
        return slope
    slope = np.array(slope)
    decay = np.exp(-2 * np.abs(np.broadcast_to(x, slope.shape)[saturated]))
    slope[saturated] = 4 * decay / (1 + decay) ** 2
    return slope[()]


# The slope of tanh at x. The second operand, tanh(x), is only a shortcut to the value.
sech_squared: Elementwise = Elementwise(
    _sech_squared, lambda g, out, x, tanh_x: g * (-2 * tanh_x * out), None, name="sech_squared"
)
tanh = Elementwise(np.tanh, lambda g, out, x: g * sech_squared(x, out))


@np.errstate(over="ignore")
def _logistic(x: Any) -> Any:
    return 1 / (1 + np.exp(x * -1.0))


# logistic(x) = (1 + tanh(x / 2)) / 2, so its slope is as accurate in the tails as tanh's.
logistic = Elementwise(
    _logistic, lambda g, out, x: g * (0.25 * sech_squared(0.5 * x, 2 * out - 1)), name="logistic"
)


def _share_of_first(x: Any, y: Any) -> Any:
    """exp(x) / (exp(x) + exp(y)), with equal infinities as a tie."""
    if any(isinstance(operand, int | float) and np.isfinite(operand) for operand in (x, y)):
        return logistic(x - y)
    return logistic(where((x == y) & np.isinf(x), 0, x - y))


logaddexp = Elementwise(
    np.logaddexp,
    lambda g, out, x, y: g * _share_of_first(x, y),
    lambda g, out, x, y: g * _share_of_first(y, x),
)
