"""The elementwise functions."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import (
    GIVE_ARRAYS,
    GIVE_VIEWS,
    HOOKS,
    REGISTRY,
    implements,
    lookup,
    spelling,
)
from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import NO_PARAMS
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.numpy_api.operands import (
    doubled,
    equality,
    fresh,
    only_real,
    operand,
    weak_operand,
    weak_type,
)
from autograd_core.ops import arithmetic, elementwise, kinks, transcendental
from autograd_core.ops.complex import from_parts, imag
from autograd_core.ops.elementwise import Elementwise, cast, is_complex, real
from autograd_core.typing import Array, ArrayLike, DType, Function


def register_ufuncs(module: ModuleType) -> None:
    """Make each ufunc that has a primitive in `module` dispatch to it."""
    for primitive in vars(module).values():
        if isinstance(primitive, Elementwise) and isinstance(primitive.function, np.ufunc):
            REGISTRY[primitive.function] = primitive


def composed(*ufuncs: np.ufunc) -> Callable[[Function], Function]:
    """Register a formula for ufuncs of reals, with its operands in the precision they pick."""

    @cache
    def precision(*kinds: type | np.dtype) -> np.dtype:
        samples = [kind(1) if isinstance(kind, type) else np.ones(1, kind) for kind in kinds]
        return np.asarray(ufuncs[0](*samples)).dtype

    def register(formula: Function) -> Function:
        def call(*args: ArrayLike) -> Array:
            operands = [only_real(arg) for arg in args]
            kinds = [weak_type(x) or y.dtype for x, y in zip(args, operands, strict=True)]
            return formula(*[cast(each, precision(*kinds)) for each in operands])

        return implements(*ufuncs)(call)

    return register


GIVE_ARRAYS.add(np.where)
GIVE_VIEWS.add(np.astype)

register_ufuncs(arithmetic)
register_ufuncs(transcendental)
implements(np.hypot)(kinks.hypot)
composed(np.fabs)(kinks.absolute)
implements(np.positive)(fresh)
composed(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
composed(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
implements(np.fix)(lambda x: arithmetic.trunc(x))
implements(np.divmod)(lambda x, y: (arithmetic.floor_divide(x, y), arithmetic.remainder(x, y)))


implements(np.equal)(lambda x, y: equality(arithmetic.equal, x, y))
implements(np.not_equal)(lambda x, y: equality(arithmetic.not_equal, x, y))


def call_with_options(
    ufunc: np.ufunc,
    args: Sequence[ArrayLike],
    out: Tensor | None,
    where: ArrayLike = True,
    dtype: DType | None = None,
    **others: object,
) -> Array:
    axis = {"axis": others.pop("axis")} if ufunc is np.vecdot and "axis" in others else {}
    if others or (where is not True and out is None):
        raise UnsupportedError(
            f"{spelling(ufunc)} takes only dtype=, out= and, with out=, where= on Tensors."
        )
    if dtype is not None:
        args = [cast(operand(arg), dtype) for arg in args]
    result = lookup(ufunc)(*args, **axis)
    return result if where is True else np.where(where, result, out)


@implements(np.power)
def power(x: ArrayLike, y: Any) -> Array:
    if type(y) in (int, float) and (smooth := kinks.power_of_kink(x, y)) is not None:
        return smooth
    if type(y) is int and y == 2 and isinstance(x, Tensor) and x.node.dtype.kind != "b":
        return arithmetic.square.apply((x,), NO_PARAMS)
    return arithmetic.power.apply((x, y), NO_PARAMS)


implements(np.square)(lambda x: power(x, 2) if x.dtype.kind == "f" else arithmetic.square(x))
implements(np.float_power)(lambda x, y: np.power(doubled(x), doubled(y)))


@implements(np.where)
def where(condition: ArrayLike, *choices: ArrayLike) -> Array | tuple[Array, ...]:
    if not choices:
        return np.nonzero(operand(condition))
    if (condition := operand(condition)).dtype != bool:
        condition = equality(arithmetic.not_equal, condition, 0)
    return elementwise.where(condition, *map(weak_operand, choices))


@implements(np.astype)
def astype(x: Tensor, dtype: DType, copy: bool = True, device: object = None) -> Array:
    if not copy and x.dtype == dtype:
        return x
    if is_complex(x) and np.dtype(dtype).kind in "fiu":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
        return astype(x.real, dtype)
    result = fresh(cast(x, dtype))
    return result._anew(x._is_array) if isinstance(result, Tensor) else result


@implements(np.clip)
def clip(
    a: Any,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Array:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    a = operand(a).copy() if weak_type(a) else a  # NumPy converts it, and so fixes its precision
    a = fresh(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.round, np.around)
def round(a: Array, decimals: int = 0) -> Array:
    if a.dtype.kind in "iu":
        return fresh(a) if decimals >= 0 else cast(round(as_float(a), decimals), a.dtype)
    if not decimals:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@composed(np.modf)
def modf(x: Array) -> tuple[Array, Array]:
    return elementwise.where(np.isinf(x), 0, np.fmod(x, 1)), np.trunc(x)


_exponent = Elementwise(lambda x: np.frexp(x)[1], name="exponent")


@implements(np.frexp)
def frexp(x: ArrayLike) -> tuple[Array, Array]:
    exponent = _exponent(x)
    return np.ldexp(x, -exponent), exponent


@implements(np.nan_to_num)
def nan_to_num(
    x: Tensor,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    if is_complex(x):
        result = from_parts(*[nan_to_num(z, True, nan, posinf, neginf) for z in (real(x), imag(x))])
        return result if copy else x._receive(result)
    if x.dtype.kind != "f":
        return fresh(x)
    limits = np.finfo(x.dtype)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    bounded = np.where(x == np.inf, high, np.where(x == -np.inf, low, x))
    result = cast(np.where(np.isnan(x), nan, bounded), x.dtype)
    return result if copy else x._receive(result)


def with_series_near_zero(
    x: Array, value: Array, coefficients: list[float], argument: Array
) -> Array:
    """`value`, or a polynomial for |x| < 1, where the derivatives of a quotient would cancel."""
    series: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        series = series * argument + coefficient
    return elementwise.where(np.abs(x) < 1, series, value)


@implements(np.sinc)
@np.errstate(all="ignore")
def sinc(x: Array) -> Array:
    angle = math.pi * x
    coefficients = [(-1) ** k / math.factorial(2 * k + 1) for k in range(12)]
    return with_series_near_zero(angle, np.sin(angle) / angle, coefficients, angle * angle)


HOOKS.ufunc_with_options = call_with_options
