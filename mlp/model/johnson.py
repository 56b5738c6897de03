"""Johnson's (1949) S_U distribution, with mean 0 and variance 1: noise with a tail and a skew.

It is that of sinh(tail z + skew) for a standard normal z, shifted and scaled. A tail of 0 is the
normal itself, and a large skew gives the log-normal. Everything about it has a closed form.
"""

from typing import NamedTuple

import numpy as np

from mlp.data.types import Array


class Johnson(NamedTuple):
    """The shape. Its methods are plain NumPy, which the core differentiates in any argument.

    >>> Johnson(tail=0.5, skew=1.0).quantile(np.array([-1.96, 1.96])).round(2)
    array([-1.44,  2.44])
    """

    tail: Array | float = 0.0
    skew: Array | float = 0.0

    def quantile(self, z: Array | float) -> Array | float:
        """The value with as much probability below it as z has under the standard normal."""
        if self.tail == 0:
            return z
        mean, std = self._moments()
        return (np.sinh(self.tail * z + self.skew) - mean) / std

    def normal_score(self, value: Array) -> Array:
        """The inverse of `quantile`."""
        if self.tail == 0:
            return value
        mean, std = self._moments()
        return (np.arcsinh(mean + std * value) - self.skew) / self.tail

    def error(self, residual: Array, variance: Array) -> Array:
        """-log p(residual), for this shape stretched to that variance."""
        z = self.normal_score(residual / np.sqrt(variance))
        error = 0.5 * (z**2 + np.log(2 * np.pi * variance))
        if self.tail == 0:
            return error
        return error + np.log(self.tail * np.cosh(self.tail * z + self.skew) / self._moments()[1])

    def _moments(self) -> tuple[Array, Array]:
        """The mean and standard deviation of sinh(tail z + skew)."""
        growth = np.exp(self.tail**2)
        variance = 0.5 * np.expm1(self.tail**2) * (growth * np.cosh(2 * self.skew) + 1)
        return np.sqrt(growth) * np.sinh(self.skew), np.sqrt(variance)
