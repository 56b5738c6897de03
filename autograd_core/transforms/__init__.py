"""Functions of functions: derivatives, batching, loops and capture."""

from autograd_core import numpy_api  # noqa: F401  (rules are written in NumPy calls)
from autograd_core.transforms import backward  # noqa: F401  (registers itself)
