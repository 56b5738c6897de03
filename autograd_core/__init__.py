"""Differentiate, draw and compile plain NumPy code.

>>> import numpy as np
>>> import autograd_core as ag
>>> ag.grad(np.tanh)(0.0)
np.float64(1.0)
"""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autograd_core.graph.dispatch import LOADERS

if TYPE_CHECKING:
    from autograd_core.blas import one_blas_thread
    from autograd_core.drawing.diagnosis import find_nan
    from autograd_core.drawing.explanation import explain
    from autograd_core.drawing.picture import draw
    from autograd_core.graph.errors import (
        ConversionError,
        EscapedError,
        UnknownValueError,
        UnsupportedError,
    )
    from autograd_core.graph.naming import name
    from autograd_core.graph.tensor import Tensor
    from autograd_core.jitting.api import CompileWarning, jit
    from autograd_core.numpy_api.softmax import log_softmax, logsumexp, softmax
    from autograd_core.transforms.batching import vmap
    from autograd_core.transforms.checkpoint import checkpoint
    from autograd_core.transforms.custom import primitive
    from autograd_core.transforms.derivatives import (
        grad,
        hvp,
        jvp,
        stop_gradient,
        value_and_grad,
        vjp,
    )
    from autograd_core.transforms.diagonal import elementwise_grad
    from autograd_core.transforms.jacobians import hessian, jacobian
    from autograd_core.transforms.scan import scan

# Each public name and its module, which loads on first use so that importing stays quick.
_MODULES = {
    "CompileWarning": "jitting.api",
    "ConversionError": "graph.errors",
    "EscapedError": "graph.errors",
    "Tensor": "graph.tensor",
    "UnknownValueError": "graph.errors",
    "UnsupportedError": "graph.errors",
    "checkpoint": "transforms.checkpoint",
    "draw": "drawing.picture",
    "elementwise_grad": "transforms.diagonal",
    "explain": "drawing.explanation",
    "find_nan": "drawing.diagnosis",
    "grad": "transforms.derivatives",
    "hessian": "transforms.jacobians",
    "hvp": "transforms.derivatives",
    "jacobian": "transforms.jacobians",
    "jit": "jitting.api",
    "jvp": "transforms.derivatives",
    "log_softmax": "numpy_api.softmax",
    "logsumexp": "numpy_api.softmax",
    "name": "graph.naming",
    "one_blas_thread": "blas",
    "primitive": "transforms.custom",
    "scan": "transforms.scan",
    "softmax": "numpy_api.softmax",
    "stop_gradient": "transforms.derivatives",
    "value_and_grad": "transforms.derivatives",
    "vjp": "transforms.derivatives",
    "vmap": "transforms.batching",
}

__all__ = sorted(_MODULES)


def _fill_registry() -> None:
    import_module(f"{__name__}.transforms")


# A Tensor can also arrive without any public name being used: from a pickle.
LOADERS.append(_fill_registry)


def __getattr__(attribute: str) -> Any:
    if attribute not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")
    _fill_registry()
    globals()[attribute] = getattr(import_module(f"{__name__}.{_MODULES[attribute]}"), attribute)
    return globals()[attribute]


def __dir__() -> list[str]:
    return __all__
