"""SciPy's special functions, registered when one is first used."""

import math
from functools import cache
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import LOADERS, implements
from autograd_core.numpy_api.operands import only_real
from autograd_core.numpy_api.ufuncs import register_ufuncs, with_series_near_zero
from autograd_core.ops.transcendental import logistic


@np.errstate(all="ignore")
def exprel(x: Any) -> Any:
    x = only_real(x)
    coefficients = [1 / math.factorial(k + 1) for k in range(22)]
    return with_series_near_zero(x, np.expm1(x) / x, coefficients, x)


@cache
def _register() -> None:
    import scipy.special

    from autograd_core.ops import special

    register_ufuncs(special)
    implements(scipy.special.expit)(logistic)
    implements(scipy.special.exprel)(exprel)
    implements(scipy.special.boxcox)(lambda x, power: np.log(x) * exprel(power * np.log(x)))
    implements(np.i0)(lambda x: special.i0(x))


LOADERS.append(_register)
