"""`scipy.stats`, whose usual distributions take Tensors in every argument.

>>> import autograd_core as ag
>>> round(float(ag.grad(lambda a: gamma.logsf(2000.0, a))(3.0)), 6)
6.678618
"""

import sys

import numpy as np
import scipy.stats
from scipy.stats import *  # noqa: F403

from autograd_core.guards.tracing import watched
from autograd_core.scipy.stats._multivariate import dirichlet, multivariate_normal
from autograd_core.scipy.stats._table import (  # noqa: F401
    bernoulli,
    beta,
    betabinom,
    binom,
    cauchy,
    chi2,
    expon,
    f,
    fisk,
    gamma,
    genextreme,
    genpareto,
    geom,
    gumbel_l,
    gumbel_r,
    halfnorm,
    invgamma,
    invgauss,
    laplace,
    logistic,
    lognorm,
    lomax,
    nbinom,
    norm,
    pareto,
    poisson,
    rayleigh,
    skewnorm,
    t,
    truncnorm,
    uniform,
    vonmises,
    weibull_min,
)

__all__ = scipy.stats.__all__

# The guards follow attributes by name alone, so `np.log` would lead them to `stats.log`, and they
# would ask for a plain first call. Such names are found only when they are asked for.
_LIKE_NUMPYS = {name: globals().pop(name) for name in set(__all__) & set(np.__all__)}


def __getattr__(name: str) -> object:
    if name not in _LIKE_NUMPYS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return watched(_LIKE_NUMPYS[name])


def __dir__() -> list[str]:
    return sorted(__all__)


# HIPS autograd has these as modules, and its programs say `import ….stats.norm as norm`.
for _each in beta, chi2, dirichlet, gamma, multivariate_normal, norm, poisson, t:
    sys.modules[f"{__name__}.{_each._name}"] = _each  # type: ignore[assignment]
