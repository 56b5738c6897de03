"""Arithmetic, comparisons and the selections maximum and minimum."""

import operator

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.ops.elementwise import Elementwise, Rule, cast, general, unchanged, where
from autograd_core.typing import Array

# Python's operators are ten times faster than ufuncs on NumPy's scalars.
add = general(np.add, unchanged, unchanged, evaluate=operator.add, passes_nan=True)
subtract = general(
    np.subtract, unchanged, lambda g, out, x, y: -g, evaluate=operator.sub, passes_nan=True
)
negative = general(np.negative, lambda g, out, x: -g, evaluate=operator.neg, passes_nan=True)
multiply = general(
    np.multiply,
    lambda g, out, x, y: g * y,
    lambda g, out, x, y: g * x,
    evaluate=operator.mul,
    passes_nan=True,
)
# -x / y**2 would overflow or underflow in y**2 long before the slope does.
divide = general(
    np.divide,
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -(g / y) * out,
    evaluate=operator.truediv,
    passes_nan=True,
)
square = general(
    np.square,
    lambda g, out, x: g * 2 * x,
    evaluate=lambda x: x * x if isinstance(x, float) else np.square(x),
    passes_nan=True,
)
sqrt = general(np.sqrt, lambda g, out, x: g * 0.5 / out, passes_nan=True)
cbrt = Elementwise(np.cbrt, lambda g, out, x: g / (3 * out * out))
reciprocal = general(np.reciprocal, lambda g, out, x: -g * out * out)
ldexp = Elementwise(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None)
nextafter = Elementwise(np.nextafter, unchanged, None)
copysign = Elementwise(np.copysign, lambda g, out, x, y: g * (np.sign(x) * np.sign(out)), None)
remainder = Elementwise(np.remainder, unchanged, lambda g, out, x, y: -g * np.floor_divide(x, y))
fmod = Elementwise(np.fmod, unchanged, lambda g, out, x, y: -g * np.rint((x - out) / y))
heaviside = Elementwise(np.heaviside, None, unchanged, used=(None, lambda out, x, y: x == 0))

# Steps have slope 0.
sign = Elementwise(np.sign, None)
floor = Elementwise(np.floor, None)
ceil = Elementwise(np.ceil, None)
trunc = Elementwise(np.trunc, None)
rint = general(np.rint, None)
spacing = Elementwise(np.spacing, None)
floor_divide = Elementwise(np.floor_divide, None, None)


def _power_by_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float):
        return None if y == 0 else g if y == 1 else g * y * (x if y == 2 else x ** (y - 1))
    # x**0 is constant, but y * x**(y - 1) is 0 * inf at x = 0. Where y is itself being
    # differentiated, the exponent must stay y - 1 at every other x.
    y = cast(y, out.dtype)
    constant = (y == 0) & (x == 0) if isinstance(y, Tensor) else y == 0
    return g * y * x ** where(constant, 0, y - 1)


def _power_by_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    x = cast(x, out.dtype)
    return g * out * np.log(where(x == 0, 1, x))


power = general(np.power, _power_by_base, _power_by_exponent)


def _tie_share(x: Array, y: Array) -> Array:
    return (1 - 0.5 * np.asarray(x == y, np.result_type(x, y)))[()]


# The slope of maximum(x, y) in an x that has not lost. As a node, it shows a second derivative
# where the tie is.
tie_share = Elementwise(_tie_share, None, None, name="tie_share")


def _if_larger(g: Array, out: Array, x: Array, y: Array) -> Array:
    if not isinstance(out, Tensor):  # no further derivative will be taken
        return where(x == y, 0.5 * g, g)
    operands = [each if type(each) in (int, float) else cast(each, out.dtype) for each in (x, y)]
    return g * tie_share(*operands)


_LARGER_WINS = (_if_larger, lambda g, out, x, y: _if_larger(g, out, y, x))
_SMALLER_WINS = _LARGER_WINS[::-1]


def _extreme(ufunc: np.ufunc, rules: tuple[Rule, ...], comparison: np.ufunc) -> Elementwise:
    loses = Elementwise(comparison)  # part of this kink, and no inequality of the user's
    # "Has not lost" is true of NaN too, which NumPy passes on.
    used = (lambda out, x, y: ~loses(x, y), lambda out, x, y: ~loses(y, x))
    return Elementwise(ufunc, *rules, used=used)


maximum = _extreme(np.maximum, _LARGER_WINS, np.less)
minimum = _extreme(np.minimum, _SMALLER_WINS, np.greater)

_equal_to_result = (lambda out, x, y: out == x, lambda out, x, y: out == y)
fmax = Elementwise(np.fmax, *_LARGER_WINS, used=_equal_to_result)
fmin = Elementwise(np.fmin, *_SMALLER_WINS, used=_equal_to_result)

equal = Elementwise(np.equal)
not_equal = Elementwise(np.not_equal)
# The core's own rules hold at their ties, but a user's branch for a tie needs looking into.
USERS_EQUALITIES = {each: Elementwise(each.function, may_tie=True) for each in (equal, not_equal)}
less = Elementwise(np.less, is_inequality=True, may_tie=True)
less_equal = Elementwise(np.less_equal, is_inequality=True, may_tie=True)
greater = Elementwise(np.greater, is_inequality=True, may_tie=True)
greater_equal = Elementwise(np.greater_equal, is_inequality=True, may_tie=True)
isnan = Elementwise(np.isnan)
isinf = Elementwise(np.isinf)
isfinite = Elementwise(np.isfinite)
signbit = Elementwise(np.signbit)
logical_not = Elementwise(np.logical_not)
logical_and = Elementwise(np.logical_and)
logical_or = Elementwise(np.logical_or)
logical_xor = Elementwise(np.logical_xor)
invert = Elementwise(np.invert)
bitwise_and = Elementwise(np.bitwise_and)
bitwise_or = Elementwise(np.bitwise_or)
bitwise_xor = Elementwise(np.bitwise_xor)
bitwise_count = Elementwise(np.bitwise_count)
left_shift = Elementwise(np.left_shift)
right_shift = Elementwise(np.right_shift)
gcd = Elementwise(np.gcd)
lcm = Elementwise(np.lcm)
