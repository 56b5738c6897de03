"""Convolution, and polynomials as vectors of coefficients with the highest power first."""

from contextlib import suppress
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.graph.errors import UnknownValueError
from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.graph.trace import bare, trace_of
from autograd_core.numpy_api.operands import doubled, known, operand, promoted
from autograd_core.ops import correlation
from autograd_core.ops.complex import conj
from autograd_core.ops.elementwise import is_complex
from autograd_core.ops.gathering import scatter_add
from autograd_core.ops.layout import with_rank
from autograd_core.typing import Array, ArrayLike


def _vectors(*items: ArrayLike) -> list[Array]:
    vectors = [with_rank(item, 1) for item in promoted(*items)]
    if any(vector.ndim > 1 or not vector.size for vector in vectors):
        raise ValueError(f"Expected vectors, but got shapes {[each.shape for each in vectors]}.")
    return vectors


@implements(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    a, v = _vectors(a, v)
    if len(a) < len(v):
        return conj(correlate(v, a, mode))[::-1]
    overhang = len(v) - 1
    margins: dict[str, Any] = {"valid": 0, "same": (len(v) // 2, overhang // 2), "full": overhang}
    if mode not in margins:
        raise ValueError(f"mode must be 'valid', 'same' or 'full', not {mode!r}")

    def slide(signal: Array, kernel: Array) -> Array:
        return correlation.correlate(np.pad(signal, margins[mode]), kernel)

    result, kernel = slide(a, conj(v)), bare(v)
    if mode == "valid" or v.dtype.kind not in "fc":
        return result
    if isinstance(kernel, Tensor):
        trace_of(kernel).assume(lambda: np.isfinite(kernel))
    elif not (is_finite := np.isfinite(kernel)).all():  # it has spread through the padding
        is_reached = slide(np.ones(len(a), bool), ~is_finite)
        return np.where(is_reached, result, slide(a, np.where(is_finite, conj(v), 0)))
    return result


@implements(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    longer, shorter = sorted(_vectors(a, v), key=len, reverse=True)
    return correlate(longer, conj(shorter)[::-1], mode)


@implements(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    p, x = operand(p), operand(x)
    value = np.zeros(x.shape, x.dtype)
    for coefficient in p:
        value = value * x + coefficient
    return value


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"vander needs a vector, not shape {x.shape}.")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.polyfit)
def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None
) -> Array:
    design, y = vander(doubled(x), deg + 1), operand(y)
    if w is not None:
        design, y = design * operand(w)[:, None], (y.T * operand(w)).T
    scales = np.linalg.norm(design, axis=0)
    return (np.linalg.lstsq(design / scales, y, rcond)[0].T / scales).T


@implements(np.polyadd)
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    shorter, longer = sorted(_vectors(a1, a2), key=len)
    return longer + np.pad(shorter, (len(longer) - len(shorter), 0))


implements(np.polysub)(lambda a1, a2: polyadd(a1, -operand(a2)))


def _trimmed(p: Array) -> Array:
    """Without leading zeros, unless they are being differentiated and so have slopes."""
    if not isinstance(p, Tensor) or p._is_plain:
        return p[min([*np.flatnonzero(bare(p))[:1], len(p) - 1]) :]
    if p.node.value is None:
        trace_of(p).assume(lambda: p[0] != 0)
    return p


@implements(np.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    products = np.multiply.outer(*promoted(*[_trimmed(*_vectors(a)) for a in (a1, a2)]))
    powers = np.add.outer(*map(np.arange, products.shape)).ravel()
    return scatter_add(products.ravel(), powers, axis=0, size=int(powers[-1]) + 1)


@implements(np.poly)
def poly(seq_of_zeros: ArrayLike) -> Array:
    """Complex roots give complex coefficients, whose imaginary parts have slopes even at 0."""
    given = with_rank(as_float(operand(seq_of_zeros)), 1)
    coefficients = np.ones(1, given.dtype)
    for root in given if given.ndim == 1 else np.linalg.eigvals(given):
        coefficients = np.pad(coefficients, (0, 1)) - np.pad(root * coefficients, (1, 0))
    return coefficients if is_complex(given) else coefficients.real


@implements(np.roots)
def roots(p: ArrayLike) -> Array:
    """The eigenvalues of the companion matrix."""
    (p,) = _vectors(as_float(operand(p)))
    if len(p) == 1:
        return np.array([])
    numpys = None
    with suppress(UnknownValueError):
        if p[0] == 0:
            raise ValueError("A leading coefficient of 0 puts a root at infinity. Leave it out.")
        if p[-1] == 0:  # NumPy sets such roots apart, which changes the order
            numpys = np.roots(known(p))
    found = np.linalg.eigvals(
        np.vstack([-p[1:] / p[0], np.eye(len(p) - 2, len(p) - 1, 0, p.dtype)])
    )
    return found if numpys is None else found[np.argmin(abs(numpys[:, None] - found), axis=1)]


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    if m < 0:
        raise ValueError(f"The order of a derivative cannot be negative, but is {m}.")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


GIVE_ARRAYS.add(np.polyint)


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: ArrayLike | None = None) -> Array:
    if m < 0:
        raise ValueError(f"The order of an integral cannot be negative, but is {m}.")
    for constant in np.broadcast_to(operand(0 if k is None else k), (m,)):
        p = np.append(p / np.arange(len(p), 0, -1), constant)
    return p
