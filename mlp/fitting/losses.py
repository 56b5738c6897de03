"""Robust losses ½ Σ c² ρ((r / c)²), which let outliers pull less than squares do."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

import autograd_core as ag
from autograd_core.typing import Array
from mlp.optimizers.problem import OfVector, as_vector

Rho = Callable[[Array], Array]

# Below this z, ρ(z) / z is taken at this z: it is then constant to eleven digits.
_LEAST_SQUARE = 1e-11

# SciPy's losses, under its names. Each is z near 0, in a form that keeps its digits there.
LOSSES: dict[str, Rho] = {
    "soft_l1": lambda z: 2 * z / (1 + np.sqrt(1 + z)),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


class Loss(NamedTuple):
    rho: Rho
    scale: float

    def roots(self, residuals: Array) -> Array:
        """The residuals, shrunk so that half the sum of their squares is the loss."""
        z = (residuals / self.scale) ** 2
        z = np.where(z < _LEAST_SQUARE, _LEAST_SQUARE, z)
        return residuals * np.sqrt(self.rho(z) / z)

    def dispersion(self, residuals: np.ndarray, parameters: int) -> tuple[float, float]:
        """(d, m): the covariance is d (m J'J)⁻¹, by Huber's (1981) formula for few rows.

        With ψ the loss's slope, m is the mean of ψ'. The loss rises by d / 2 over a standard error.
        """
        slope = ag.elementwise_grad(lambda r: self.roots(r) ** 2 / 2)
        slopes, curvatures = slope(residuals), ag.elementwise_grad(slope)(residuals)
        rows, mean = len(residuals), curvatures.mean()
        if not (mean > 0 and rows > parameters):
            return np.nan, 1.0
        correction = 1 + parameters / rows * curvatures.var() / mean**2
        return correction**2 * (slopes @ slopes) / (rows - parameters) / mean, mean


class Robust(NamedTuple):
    function: OfVector
    rho: Rho
    scale: float

    def __call__(self, x: Array) -> Array:
        return Loss(self.rho, self.scale).roots(as_vector(self.function(x)))


def read_loss(loss: str | Rho | None, f_scale: float) -> Loss | None:
    if loss is None or loss == "linear":
        return None
    if not (isinstance(f_scale, Real) and 0 < f_scale < np.inf):
        raise ValueError(f"f_scale must be a positive number; got {f_scale!r}")
    if not callable(loss) and loss not in LOSSES:
        raise ValueError(f"loss must be linear, {', '.join(LOSSES)} or a function; got {loss!r}")
    if callable(loss) and np.shape(loss(np.ones(2))) != (2,):
        raise ValueError("loss(z) must return only ρ(z), one for each z; its slopes are automatic")
    return Loss(loss if callable(loss) else LOSSES[loss], float(f_scale))
