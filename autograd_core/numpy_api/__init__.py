"""NumPy's and SciPy's functions, composed from primitives. Importing this fills the registry."""

from autograd_core.numpy_api import (  # noqa: F401
    creation,
    diagonals,
    einsum,
    indexing,
    joining,
    linalg,
    methods,
    norms,
    products,
    reductions,
    repetition,
    selection,
    shapes,
    special,
    statistics,
    ufuncs,
)
