# The public names. Editors read this file, and so does `__init__.py`, to load each on first use.

from . import tree, typing
from .blas import one_blas_thread
from .drawing.diagnosis import find_nan
from .drawing.explanation import explain
from .drawing.picture import draw
from .graph.errors import ConversionError, EscapedError, UnknownValueError, UnsupportedError
from .graph.naming import name
from .graph.tensor import Tensor
from .guards.refusal import CompileWarning
from .jitting.api import jit
from .numpy_api.softmax import log_softmax, logsumexp, softmax
from .sparsity.api import sparse_hessian, sparse_jacobian
from .transforms.checkpoint import checkpoint
from .transforms.control import cond, while_loop
from .transforms.custom import primitive
from .transforms.custom_vjp import custom_vjp
from .transforms.derivatives import grad, hvp, jvp, stop_gradient, value_and_grad, vjp
from .transforms.diagonal import elementwise_grad
from .transforms.jacobians import hessian, jacobian
from .transforms.mapping import vmap
from .transforms.scan import scan

__all__ = [
    "CompileWarning",
    "ConversionError",
    "EscapedError",
    "Tensor",
    "UnknownValueError",
    "UnsupportedError",
    "checkpoint",
    "cond",
    "custom_vjp",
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
    "one_blas_thread",
    "primitive",
    "scan",
    "softmax",
    "sparse_hessian",
    "sparse_jacobian",
    "stop_gradient",
    "tree",
    "typing",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
