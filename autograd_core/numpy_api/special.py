"""SciPy's special functions, registered when one is first used."""

from functools import cache

from autograd_core.graph.dispatch import LOADERS, REGISTRY
from autograd_core.ops.transcendental import logistic


@cache
def _register() -> None:
    import scipy.special

    REGISTRY[scipy.special.expit] = logistic


LOADERS.append(_register)
