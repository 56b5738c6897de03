"""Differentiate, draw and compile plain NumPy code.

>>> import numpy as np
>>> import autograd_core as ag
>>> ag.grad(np.tanh)(0.0)
np.float64(1.0)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autograd_core.compiler.jit import CompileWarning, jit
from autograd_core.graph.errors import (
    ConversionError,
    EscapedError,
    UnknownValueError,
    UnsupportedError,
)
from autograd_core.graph.naming import name
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.softmax import log_softmax, logsumexp, softmax
from autograd_core.transforms import backward as _backward  # noqa: F401  (registers itself)
from autograd_core.transforms.batching import vmap
from autograd_core.transforms.checkpoint import checkpoint
from autograd_core.transforms.custom import primitive
from autograd_core.transforms.derivatives import grad, hvp, jvp, stop_gradient, value_and_grad, vjp
from autograd_core.transforms.diagonal import elementwise_grad
from autograd_core.transforms.jacobians import hessian, jacobian
from autograd_core.transforms.scan import scan

if TYPE_CHECKING:
    from autograd_core.drawing.diagnosis import find_nan
    from autograd_core.drawing.explanation import explain
    from autograd_core.drawing.picture import draw

# Loaded on first use, since drawing imports Graphviz.
_DRAWING = {"draw": "picture", "explain": "explanation", "find_nan": "diagnosis"}

__all__ = [
    "CompileWarning",
    "ConversionError",
    "EscapedError",
    "Tensor",
    "UnknownValueError",
    "UnsupportedError",
    "checkpoint",
    "draw",
    "elementwise_grad",
    "explain",
    "find_nan",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "log_softmax",
    "logsumexp",
    "name",
    "primitive",
    "scan",
    "softmax",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(attribute: str) -> Any:
    if attribute not in _DRAWING:
        raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")
    return getattr(import_module(f"{__name__}.drawing.{_DRAWING[attribute]}"), attribute)


def __dir__() -> list[str]:
    return __all__
