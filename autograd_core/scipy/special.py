"""`scipy.special`. Its ufuncs take Tensors as they are, and these other functions do too."""

import numpy as np
import scipy.special as sp
from scipy.special import *  # noqa: F403

from autograd_core.numpy_api import softmax as shifted
from autograd_core.scipy._overriding import overrides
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
