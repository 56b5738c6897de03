"""Operations on complex numbers, in terms of their real and imaginary parts.

formula(node, *operands, **params) gives the result, or None to leave it to NumPy. A real operand
counts as x + 0j, as in NumPy: the sign of that zero decides the side of a branch cut.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import CONSTANT, Primitive
from autograd_core.ops import arithmetic as ops
from autograd_core.ops import transcendental
from autograd_core.ops.complex import conjugate, from_parts, imag
from autograd_core.ops.contraction import contract
from autograd_core.ops.elementwise import (
    also_known_as,
    astype,
    cast,
    identity,
    is_complex,
    mask,
    real,
    stop_gradient,
    type_of,
    where,
)
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import broadcast, reduce_sum, reshape, transpose
from autograd_core.ops.slicing import embed, overwrite, take_slice
from autograd_core.transforms.stationary import marked, with_slopes_of, zero_slope
from autograd_core.typing import Array, Function

_LARGEST_MULTIPLIED_POWER = 99  # NumPy too multiplies up to here


class Pair(NamedTuple):
    real: Any
    imag: Any


FORMULAS: dict[Primitive, Function] = {}


def _promoted(node: Node, operands: tuple[Array | Pair, ...]) -> list[Pair]:
    """The operands as pairs of the precision that the node computes in."""
    types = [kind() if isinstance(kind, type) else kind for kind in map(type_of, node.inputs)]
    dtype = np.finfo(np.result_type(1j, *types)).dtype
    pairs = [x if isinstance(x, Pair) else Pair(x, 0) for x in operands]
    return [Pair(cast(x, dtype), cast(y, dtype)) for x, y in pairs]


def _formula(primitive: Primitive) -> Callable[[Function], Function]:
    def register(formula: Function) -> Function:
        FORMULAS[primitive] = lambda node, *operands: formula(*_promoted(node, operands))
        return formula

    return register


def _on_each_part(node: Node, *operands: Array | Pair, **params: object) -> Pair:
    """For an operation that is linear in its complex operands."""
    parts = [[x[k] if isinstance(x, Pair) else x for x in operands] for k in (0, 1)]
    return Pair(*[node.primitive.apply(each, params) for each in parts])


_LINEAR = (
    *(reshape, transpose, broadcast, reduce_sum, take_slice, embed, overwrite, gather, scatter_add),
    *(ops.negative, ops.rint, identity, also_known_as, stop_gradient, mask, marked, zero_slope),
    with_slopes_of,
)
FORMULAS.update(dict.fromkeys(_LINEAR, _on_each_part))
FORMULAS[from_parts] = lambda node, x, y: Pair(x, y)
FORMULAS[where] = lambda node, condition, *choices: _on_each_part(
    node, condition, *_promoted(node, choices)
)
_formula(real)(lambda z: z.real)
_formula(imag)(lambda z: z.imag)
_formula(conjugate)(lambda z: Pair(z.real, -z.imag))
_formula(ops.add)(lambda z, w: Pair(z.real + w.real, z.imag + w.imag))
_formula(ops.subtract)(lambda z, w: Pair(z.real - w.real, z.imag - w.imag))
_formula(ops.equal)(lambda z, w: (z.real == w.real) & (z.imag == w.imag))
_formula(ops.not_equal)(lambda z, w: (z.real != w.real) | (z.imag != w.imag))
FORMULAS.update({users: FORMULAS[own] for own, users in ops.USERS_EQUALITIES.items()})
_formula(ops.isnan)(lambda z: np.isnan(z.real) | np.isnan(z.imag))
_formula(ops.isinf)(lambda z: np.isinf(z.real) | np.isinf(z.imag))
_formula(ops.isfinite)(lambda z: np.isfinite(z.real) & np.isfinite(z.imag))


def _astype(node: Node, z: Array | Pair, dtype: np.dtype) -> Array | Pair:
    x, y = z if isinstance(z, Pair) else (z, 0)
    return (x != 0) | (y != 0) if dtype.kind == "b" else Pair(x, y)


def _is_real(node: Node) -> bool:
    while node.primitive in (astype, reshape, transpose) and is_complex(node):
        (node,) = node.inputs
    return not is_complex(node) or (node.primitive is CONSTANT and not np.any(node.value.imag))


def _contract(node: Node, a: Pair, b: Pair, **params: object) -> Pair:
    def times(x: Array, y: Array) -> Array:
        return contract(x, y, **params)

    if _is_real(node.inputs[0]):
        return Pair(times(a.real, b.real), times(a.real, b.imag))
    if _is_real(node.inputs[1]):
        return Pair(times(a.real, b.real), times(a.imag, b.real))
    return _multiply(a, b, times)


@_formula(ops.multiply)
def _multiply(z: Pair, w: Pair, times: Function = np.multiply) -> Pair:
    (a, b), (c, d) = z, w
    return Pair(times(a, c) - times(b, d), times(a, d) + times(b, c))


@_formula(ops.divide)
def _divide(z: Pair, w: Pair) -> Pair:
    """Smith's method, which squares nothing."""
    (a, b), (c, d) = z, w
    flat = np.abs(c) >= np.abs(d)
    large, small = where(flat, c, d), where(flat, d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    x = where(flat, a + b * ratio, a * ratio + b) * scale
    y = where(flat, b - a * ratio, b * ratio - a) * scale
    is_pole = (c == 0) & (d == 0)
    return Pair(where(is_pole, a * np.inf, x), where(is_pole, b * np.inf, y))


_formula(ops.square)(lambda z: _multiply(z, z))


def _power(node: Node, z: Array | Pair, exponent: Array | Pair) -> Pair | None:
    n = node.inputs[1].value
    if np.ndim(n) or is_complex(n) or n not in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return None
    result = base = _promoted(node, (z,))[0]
    for bit in f"{int(n):b}"[1:]:
        result = _multiply(result, result)
        result = _multiply(result, base) if bit == "1" else result
    return result


FORMULAS.update({astype: _astype, contract: _contract, ops.power: _power})


def _scaled(size: Array, factor: Array) -> Array:
    """The product, in which an exact zero outweighs an overflow."""
    return where(factor == 0, np.copysign(1, size), size) * factor


@_formula(transcendental.exp)
def _exp(z: Pair) -> Pair:
    size = np.exp(z.real)
    return Pair(_scaled(size, np.cos(z.imag)), _scaled(size, np.sin(z.imag)))


@_formula(transcendental.sinh)
def _sinh(z: Pair) -> Pair:
    x, y = z
    return Pair(_scaled(np.sinh(x), np.cos(y)), _scaled(np.cosh(x), np.sin(y)))


@_formula(transcendental.cosh)
def _cosh(z: Pair) -> Pair:
    x, y = z
    return Pair(_scaled(np.cosh(x), np.cos(y)), _scaled(np.sinh(x), np.sin(y)))


_formula(transcendental.sin)(lambda z: Pair(*_sinh(Pair(z.imag, z.real))[::-1]))
_formula(transcendental.cos)(lambda z: _cosh(Pair(-z.imag, z.real)))


@_formula(transcendental.log)
def _log(z: Pair) -> Pair:
    length = np.hypot(*z)
    large, small = (f(np.abs(z.real), np.abs(z.imag)) for f in (np.maximum, np.minimum))
    near_one = np.log1p((large - 1) * (large + 1) + small * small) / 2
    size = where(np.abs(length - 1) < 0.5, near_one, np.log(length))
    return Pair(size, np.arctan2(z.imag, z.real))


@_formula(ops.sqrt)
def _sqrt(z: Pair) -> Pair:
    x, y = z
    large = np.sqrt(np.abs(x) / 2 + np.hypot(x, y) / 2)
    small = where((y == 0) | np.isinf(y), np.abs(y), np.abs(y) / (2 * large))
    return Pair(where(x < 0, small, large), np.copysign(where(x < 0, large, small), y))
