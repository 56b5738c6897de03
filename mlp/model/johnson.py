"""Johnson's (1949) S_U distribution, with mean 0 and variance 1: noise with a tail and a skew.

It is that of sinh(tail z + skew) for a standard normal z, shifted and scaled. A tail of 0 is the
normal itself, and a large skew gives the log-normal. Everything about it has a closed form.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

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


class Shape(NamedTuple):
    """A Johnson shape, of which a part `share` is replaced by a normal: a second kind of row.

    `centre` and `width` are that normal's, in units of the main part's standard deviation. The
    whole is again shifted and scaled to mean 0 and variance 1.
    """

    main: Johnson = Johnson()
    share: Array | float = 0.0
    centre: Array | float = 0.0
    width: Array | float = 1.0

    def quantile(self, z: float) -> float:
        """The value with as much probability below it as z has under the standard normal."""
        from scipy.optimize import brentq

        main, other = float(self.main.quantile(z)), float(self.centre + self.width * z)
        if self.share == 0:
            return main
        mean, std = self._moments()
        low, high = (min(main, other) - 1 - mean) / std, (max(main, other) + 1 - mean) / std
        return brentq(lambda value: self.normal_score(np.array(value)) - z, low, high)

    def normal_score(self, value: np.ndarray) -> Array:
        """The inverse of `quantile`."""
        if self.share == 0:
            return self.main.normal_score(value)
        mean, std = self._moments()
        raw = mean + std * value
        scores = np.stack([self.main.normal_score(raw), (raw - self.centre) / self.width], axis=-1)
        side = np.where(value > 0, -1.0, 1.0)  # The nearer tail is the more precise.
        shares = np.array([1 - self.share, self.share])
        tail = special.logsumexp(special.log_ndtr(side[..., None] * scores), axis=-1, b=shares)
        return side * special.ndtri_exp(tail)

    def error(self, residual: Array, variance: Array) -> Array:
        """-log p(residual), for this shape stretched to that variance."""
        if self.share == 0:
            return self.main.error(residual, variance)
        mean, std = self._moments()
        unit = np.sqrt(variance) / std
        value = mean + residual / unit
        main = np.log1p(-self.share) - self.main.error(value, np.ones(()))
        other = np.log(self.share) - Johnson().error(value - self.centre, np.square(self.width))
        return np.log(unit) - np.logaddexp(main, other)

    def _moments(self) -> tuple[Array | float, Array]:
        mean = self.share * self.centre
        square = 1 - self.share + self.share * (self.width**2 + self.centre**2)
        return mean, np.sqrt(square - mean**2)
