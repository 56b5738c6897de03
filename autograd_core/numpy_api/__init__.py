"""NumPy's and SciPy's functions, composed from primitives. Importing this fills the registry."""

from autograd_core.numpy_api import (  # noqa: F401
    creation,
    indexing,
    joining,
    methods,
    products,
    reductions,
    shapes,
    special,
    ufuncs,
)
