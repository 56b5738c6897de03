"""`scipy.special`. Its ufuncs take Tensors as they are, and these other functions do too."""

import numpy as np
import scipy.special as sp
from scipy.special import *  # noqa: F403

from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api import softmax as shifted
from autograd_core.numpy_api.operands import known, operand
from autograd_core.scipy._overriding import overrides
from autograd_core.transforms.faults import holds
from autograd_core.typing import Array, ArrayLike, Axis

__all__ = sp.__all__


@overrides(sp.softmax)
def softmax(x: ArrayLike, axis: Axis = None) -> Array:
    """exp(x) / sum(exp(x)) over `axis`, which is all of them by default.

    >>> softmax(np.zeros(2))
    array([0.5, 0.5])
    """
    return shifted.softmax(x, axis)


@overrides(sp.log_softmax)
def log_softmax(x: ArrayLike, axis: Axis = None) -> Array:
    """x - logsumexp(x) over `axis`, which is all of them by default.

    >>> log_softmax(np.array([0.0, 1000.0]))
    array([-1000.,     0.])
    """
    return shifted.log_softmax(x, axis)


@overrides(sp.logsumexp)
@np.errstate(divide="ignore", over="ignore")
def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    """log(sum(b * exp(a))) over `axis`. With `return_sign`, the log of its size, and its sign.

    >>> float(logsumexp([1000.0, 1000.0], b=0.5))
    1000.0
    """
    if not return_sign:
        return shifted.logsumexp(a, axis, b, keepdims)
    peak, total = shifted.weighted_sum(a, axis, 1 if b is None else b)
    size, sign = peak + np.log(np.abs(total)), np.sign(total)
    return (size, sign) if keepdims else (np.squeeze(size, axis)[()], np.squeeze(sign, axis)[()])


@overrides(sp.polygamma)
def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """Derivative number n of digamma at x, which is (-1)^(n + 1) n! ζ(n + 1, x) for n > 0.

    >>> bool(np.isclose(polygamma(1, 1.0), np.pi**2 / 6))
    True
    """
    n, x = operand(n), operand(x)
    s = np.where(n == 0, 2.0, n + 1.0)
    return np.where(n == 0, sp.digamma(x), (-1.0) ** s * sp.gamma(s) * sp.zeta(s, x))


@overrides(sp.multigammaln)
def multigammaln(a: ArrayLike, d: int) -> Array:
    """d (d - 1) log(π) / 4 + the sum of gammaln(a - j / 2) over j < d.

    >>> float(multigammaln(2.0, 1))
    0.0
    """
    a, d = as_float(operand(a)), known(d)
    if np.ndim(d) or np.floor(d) != d:
        raise ValueError(f"The dimension d must be a whole number, not {d}.")
    if not holds(~(a <= (d - 1) / 2)):
        raise ValueError(f"multigammaln needs a > (d - 1) / 2 = {(d - 1) / 2}.")
    halves = np.arange(d, dtype=a.dtype) / 2
    return d * (d - 1) * np.log(np.pi) / 4 + np.sum(sp.gammaln(a[..., None] - halves), axis=-1)
