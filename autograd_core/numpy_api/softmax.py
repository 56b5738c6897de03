"""Log-sum-exp and softmax, for arrays and Tensors. SciPy's own do not dispatch."""

from typing import Any, NamedTuple

import numpy as np

from autograd_core.graph.tensor import Tensor, as_float
from autograd_core.numpy_api.operands import only_real, operand, weak_operand
from autograd_core.ops.elementwise import cast, stop_gradient, where
from autograd_core.typing import Array, ArrayLike, Axis


class _Shifted(NamedTuple):
    """a = peak + logs, weights = exp(logs), and the weights sum to 1 + excess."""

    peak: Any
    logs: Any
    weights: Any
    excess: Any


def _exponents(a: ArrayLike) -> Array:
    """Shifting by a complex peak would take the logarithm off its principal branch."""
    a = operand(a)
    return as_float(only_real(a) if isinstance(a, Tensor) else a)


@np.errstate(invalid="ignore")
def _shifted(a: Any, axis: Any, infinities_tie: bool = False) -> _Shifted:
    # A dominant entry is set apart as the constant 1. Summed with the others it would round
    # them away, and with them its own log-probability and the slopes of that.
    over = {"axis": axis, "keepdims": True}
    peak = np.max(a, **over) if a.size else np.max(a, initial=-np.inf, **over)
    at_peak = a == peak
    ties = np.sum(cast(at_peak, a.dtype), **over)
    set_apart = (ties == 1) | np.isinf(peak) if infinities_tie else ties == 1
    dominant = at_peak & set_apart
    logs = where(dominant, 0, a - peak)
    weights = np.exp(logs)
    excess = np.sum(where(dominant, 0, weights), **over) + where(set_apart, ties - 1, -1)
    return _Shifted(peak, logs, weights, excess)


def weighted_sum(a: ArrayLike, axis: Axis, b: ArrayLike) -> tuple[Array, Array]:
    """sum(b * exp(a)) = exp(peak) * total, as (peak, total) with the axes kept."""
    exponents, weights = _exponents(a), weak_operand(b)
    peak = stop_gradient(np.max(where(weights == 0, -np.inf, exponents), axis=axis, keepdims=True))
    peak = where(np.isfinite(peak), peak, 0)
    terms = np.exp(exponents - peak)
    terms = where((weights == 0) & np.isinf(terms), 0, terms)
    return peak, np.sum(weights * terms, axis=axis, keepdims=True)


@np.errstate(divide="ignore", over="ignore")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    """log(sum(b * exp(a))) over `axis`, without overflow. The weights b default to 1.

    >>> float(logsumexp(np.array([1000.0, 1000.0])) - np.log(2))
    1000.0
    """
    a = _exponents(a)
    if b is None:
        shifted = _shifted(a, axis, infinities_tie=True)
        result = shifted.peak + np.log1p(shifted.excess)
    else:
        peak, total = weighted_sum(a, axis, b)
        result = peak + np.log(total)
    return result if keepdims else np.squeeze(result, axis)[()]


def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x) / sum(exp(x)) over `axis`, without overflow.

    >>> softmax(np.array([1000.0, 1000.0]))
    array([0.5, 0.5])
    """
    shifted = _shifted(_exponents(x), axis)
    return shifted.weights / (1 + shifted.excess)


def log_softmax(x: Any, axis: Any = -1) -> Any:
    """x - logsumexp(x) over `axis`.

    >>> log_softmax(np.array([0.0, 1000.0]))
    array([-1000.,     0.])
    """
    shifted = _shifted(_exponents(x), axis)
    return shifted.logs - np.log1p(shifted.excess)
