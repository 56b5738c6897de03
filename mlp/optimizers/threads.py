"""Keeps a loop that calls both NumPy and SciPy on one pool of BLAS threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def _scipy_blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads the library that is looked for below)
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info() if "scipy.libs" in pool["filepath"]]
    return pools.select(filepath=paths)


def one_blas() -> AbstractContextManager[Any]:
    """Limit the BLAS that SciPy bundles to one thread.

    NumPy bundles another, and the idle threads of each spin against the other's working ones.
    """
    return _scipy_blas().limit(limits=1)
