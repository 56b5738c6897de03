"""SciPy's special functions, registered when one is first used."""

import math
from functools import cache
from typing import Any

import numpy as np

from autograd_core.graph.dispatch import GIVE_ARRAYS, LOADERS, implements
from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api.operands import doubled, only_real
from autograd_core.numpy_api.ufuncs import composed, register_ufuncs, with_series_near_zero
from autograd_core.ops.complex import from_parts
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.transcendental import logistic
from autograd_core.typing import Array, ArrayLike

# Beyond so many σ, the continued fraction gives the Voigt profile to rounding.
_VOIGT_WINGS = 12


@np.errstate(all="ignore")
def exprel(x: Any) -> Any:
    coefficients = [1 / math.factorial(k + 1) for k in range(22)]
    return with_series_near_zero(x, np.expm1(x) / x, coefficients, x)


@np.errstate(all="ignore")
def voigt_profile(x: ArrayLike, sigma: ArrayLike, gamma: ArrayLike) -> Array:
    """Re w(z) / (σ √(2π)) at z = (x + iγ) / (σ √2). Its wings are also smooth at σ = 0."""
    from autograd_core.ops.special import hazard_excess, wofz

    operands = [as_float(only_real(each)) for each in (x, sigma, gamma)]
    dtype = np.result_type(*[each.dtype for each in operands])
    x, sigma, gamma = map(doubled, operands)
    point, width = from_parts(x, gamma), sigma * math.sqrt(2)
    z, variance = from_parts(x / width, gamma / width), sigma * sigma
    core = np.real(wofz(z)) / (width * math.sqrt(math.pi))
    wings = np.imag(-1 / math.pi / (point - variance * hazard_excess(point, -variance)))
    # Along the real axis the continued fraction misses the Gaussian.
    gaussian = np.real(np.exp(-z * z)) / (width * math.sqrt(math.pi))
    wings = where(np.isinf(x), 0, wings + where(gamma < sigma, gaussian, 0))
    profile = where(np.abs(point) > _VOIGT_WINGS * sigma, wings, core)
    return cast(where((sigma == 0) & (point == 0), np.inf, profile), dtype)


@cache
def _register() -> None:
    import scipy.special

    from autograd_core.ops import special

    register_ufuncs(special)
    implements(scipy.special.expit)(logistic)
    composed(scipy.special.exprel)(exprel)
    composed(scipy.special.boxcox)(lambda x, power: np.log(x) * exprel(power * np.log(x)))
    implements(scipy.special.voigt_profile)(voigt_profile)
    implements(np.i0)(lambda x: special.i0(x))


GIVE_ARRAYS.add(np.i0)
LOADERS.append(_register)
