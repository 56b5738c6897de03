"""Log-sum-exp and softmax, for arrays and Tensors. SciPy's own do not dispatch."""

from typing import Any

import numpy as np

from autograd_core.graph.variable import as_float
from autograd_core.numpy_api.operands import operand
from autograd_core.ops.elementwise import stop_gradient


def _shifted(a: Any, axis: Any) -> tuple[Any, Any]:
    """`a` less its peak, and the peak. The results do not depend on it, so it has no slope."""
    a = as_float(operand(a))
    peak = np.max(stop_gradient(a), axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    return a - peak, peak


def logsumexp(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """log(sum(exp(a))) over `axis`, without overflow.

    >>> float(logsumexp(np.array([1000.0, 1000.0])) - np.log(2))
    1000.0
    """
    shifted, peak = _shifted(a, axis)
    with np.errstate(divide="ignore"):
        result = np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)[()]


def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x) / sum(exp(x)) over `axis`, without overflow.

    >>> softmax(np.array([1000.0, 1000.0]))
    array([0.5, 0.5])
    """
    weights = np.exp(_shifted(x, axis)[0])
    return weights / np.sum(weights, axis=axis, keepdims=True)


def log_softmax(x: Any, axis: Any = -1) -> Any:
    """x - logsumexp(x) over `axis`.

    >>> log_softmax(np.array([0.0, 1000.0]))
    array([-1000.,     0.])
    """
    shifted, _ = _shifted(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
