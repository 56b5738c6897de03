"""The determinant, whose derivatives of every order are right at singular matrices too."""

import itertools
from functools import reduce
from typing import Any

import numpy as np

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Live, Send
from autograd_core.ops import factoring
from autograd_core.ops.complex import adjoint, conj, from_parts, imag
from autograd_core.ops.elementwise import is_complex
from autograd_core.ops.layout import expand
from autograd_core.ops.linalg import (
    inverse,
    like_first,
    live_matrices,
    nan_where,
    on_matrices,
    send_matrices,
)
from autograd_core.typing import Array, Axis


def _products_without(s: np.ndarray, order: int) -> np.ndarray:
    """P[..., i, j, ...] is the product of s without s[i], s[j], ..., or 0 if an index repeats."""
    size = s.shape[-1]
    indices = np.ix_(*[range(size)] * order)
    products = np.ones((*s.shape[:-1], *[size] * order), s.dtype)
    for first, second in itertools.combinations(indices, 2):
        products *= first != second
    for k in range(size):
        kept = reduce(np.logical_and, [index != k for index in indices])
        np.multiply(products, s[..., k, *[None] * order], out=products, where=kept)
    return products


def _at_diagonal(s: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
    """`cofactors` at the matrix diag(s), from Leibniz's sum over permutations."""
    order, size = len(directions) + 1, s.shape[-1]
    products = _products_without(s, order)
    total: Any = 0
    for columns in itertools.permutations(range(order)):
        terms: list[Any] = [products, [..., *range(order)]]
        for row, direction in enumerate(directions, 1):
            terms += [direction, [..., row, columns[row]]]
        if columns[0]:
            term = np.einsum(*terms, [..., 0, columns[0]])
        else:
            term = np.einsum(*terms, [..., 0])[..., None] * np.eye(size, dtype=s.dtype)
        swaps = sum(left > right for left, right in itertools.combinations(columns, 2))
        total = total - term if swaps % 2 else total + term
    return total


def _scales(a: np.ndarray, axis: Axis) -> np.ndarray:
    return np.frexp(np.abs(a).max(axis, keepdims=True, initial=0))[1]


def _ldexp(a: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "c":
        return from_parts(np.ldexp(a.real, exponents), np.ldexp(a.imag, exponents))
    return np.ldexp(a, exponents)


def _in_units(
    a: np.ndarray, directions: tuple[np.ndarray, ...], rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`cofactors` with rows and columns scaled by powers of two, and log2 of each entry's noise."""
    scales = rows + columns
    u, s, vt = np.linalg.svd(_ldexp(a, -scales))
    rotated = [adjoint(u) @ _ldexp(direction, -scales) @ adjoint(vt) for direction in directions]
    sign = np.sign(np.linalg.det(u @ vt))[..., None, None]
    volume = rows.sum(-2, keepdims=True) + columns.sum(-1, keepdims=True)
    result = _ldexp(sign * (conj(u) @ _at_diagonal(s, rotated) @ conj(vt)), volume - scales)
    # The largest term has the directions and the largest singular values as its factors.
    kept = s[..., None, : max(s.shape[-1] - 1 - len(directions), 0)]
    floor = np.finfo(a.dtype).eps * s[..., None, :1]
    noise = volume - scales + np.log2(np.maximum(kept, floor)).sum(-1, keepdims=True)
    for direction in rotated:
        noise = noise + _scales(direction, (-2, -1))
    return result, noise


def _by_singular_values(a: np.ndarray, directions: tuple[np.ndarray, ...]) -> np.ndarray:
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    a = np.where(finite, a, 0)
    # Rows and columns in very different units would drown each other in the SVD.
    rows = _scales(a, -1)
    columns = _scales(_ldexp(a, -rows), -2)
    result, noise = _in_units(a, directions, rows, columns)
    if directions and a.size and np.ptp(rows + columns) > 8:
        # But scaling up a tiny row magnifies the rounding of terms that should cancel within it.
        plain, plain_noise = _in_units(a, directions, 0 * rows, 0 * columns)
        result = np.where(plain_noise < noise, plain, result)
    return np.where(finite, result, np.nan)


@np.errstate(all="ignore")
def _cofactors(a: np.ndarray, *directions: np.ndarray) -> np.ndarray:
    if not directions:
        # Both come from the same LU factors, so the product is accurate however small a pivot is.
        volume = np.linalg.det(a)[..., None, None]
        if np.all(np.abs(volume) >= np.finfo(a.dtype).tiny):
            result = volume * np.linalg.inv(a).mT
            if np.isfinite(result).all():
                return result
    return _by_singular_values(a, directions)


def _cofactors_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    # Derivatives are symmetric in their directions, so g simply joins them or replaces one.
    values = [operand.value for operand in node.inputs]
    for position, operand in enumerate(node.inputs):
        if operand.trace is not None:
            others = values[:position] + values[position + 1 :] if position else values
            send_matrices(send, operand, cofactors(*others, g), live_matrices(live))


# cofactors(a) is the gradient of det at a; cofactors(a, b, ...) is its derivative along b, ...
cofactors = on_matrices(
    "cofactors", _cofactors, like_first, _cofactors_pullback, takes_complex=True
)


def _send_scaled(send: Send, a: Node, gradient: Array, g: Array, live: Live) -> None:
    live = None if live is None else expand(live, a.shape[:-2])[..., None, None]
    send_matrices(send, a, g[..., None, None] * gradient, live)


def _det_pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    (a,) = node.inputs
    _send_scaled(send, a, cofactors(a.value), g, live)


det = on_matrices(
    "det", np.linalg.det, lambda a: (a.shape[:-2], a.dtype), _det_pullback, takes_complex=True
)


def _slogdet_pullback(node: Node, g: dict[int, Array], live: dict[int, Live], send: Send) -> None:
    a, *factors = node.inputs
    sign = node.value[0]
    if 0 in g and is_complex(sign):  # it turns with the imaginary part of the logarithm
        g = {**g, 0: from_parts(0, imag(g[0] * sign))}
    elif not (g := {1: g[1]} if 1 in g else {}):
        return
    regular = a.value * nan_where((sign == 0)[..., None, None], a.dtype)
    gradient = inverse(regular, *[each.value for each in factors]).mT
    for index, scale in g.items():
        _send_scaled(send, a, gradient, scale, live[index])


slogdet = on_matrices(
    "slogdet",
    factoring.slogdet,
    lambda a, *factors: [(a.shape[:-2], a.dtype), (a.shape[:-2], np.finfo(a.dtype).dtype)],
    _slogdet_pullback,
    multiple=True,
    takes_complex=True,
)
