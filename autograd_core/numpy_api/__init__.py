"""NumPy's and SciPy's functions, composed from primitives. Importing this fills the registry."""

from autograd_core.graph import fast_path  # noqa: F401
from autograd_core.graph.handles import variable  # noqa: F401
from autograd_core.numpy_api import (  # noqa: F401
    calculus,
    complex,
    creation,
    diagonals,
    discrete,
    einsum,
    fourier,
    histograms,
    indexing,
    joining,
    linalg,
    norms,
    pandas_rules,
    polynomials,
    products,
    reductions,
    repetition,
    selection,
    shapes,
    sorting,
    sparse,
    special,
    statistics,
    ufunc_methods,
    ufuncs,
)
