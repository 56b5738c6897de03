"""Differentiate, draw and compile plain NumPy code.

>>> import numpy as np
>>> import autograd_core as ag
>>> ag.grad(np.tanh)(0.0)
np.float64(1.0)
"""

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
from autograd_core.transforms.derivatives import grad, hvp, jvp, stop_gradient, value_and_grad, vjp
from autograd_core.transforms.jacobians import hessian, jacobian
from autograd_core.transforms.scan import scan

__all__ = [
    "CompileWarning",
    "ConversionError",
    "EscapedError",
    "Tensor",
    "UnknownValueError",
    "UnsupportedError",
    "checkpoint",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "log_softmax",
    "logsumexp",
    "name",
    "scan",
    "softmax",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
