"""The quadratic model around a point, in a basis where its curvature is diagonal.

Newton steps, trust-region steps and the test for a minimum all read this one form, whether it
came from a Hessian, a Jacobian or Hessian-vector products.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

EPS = float(np.finfo(float).eps)


class Resolution(NamedTuple):
    """What can be told from rounding. Curvatures are shares of the stiffest."""

    # A sum's rounding error, as a share of its terms.
    rounding: float = 8 * EPS
    # A weaker curvature may be that of a valley beside a line of minima.
    weak: float = 1e-6
    # Each weak direction costs a product with the Hessian. A network may have hundreds, all flat.
    most_resolved: int = 64
    # Below this, rounding in a direction itself leaves its curvature fewer than two digits.
    least_curvature: float = 1e-29
    # The margin on the curvature that a remaining gradient can explain.
    beside_valley: float = 10.0
    # A Krylov vector with a smaller new share than this has exhausted its subspace.
    exhausted: float = 1e-12


RESOLUTION = Resolution()
TINY = 1e-300  # keeps a divisor off zero


class Stationarity(NamedTuple):
    """The Newton step that may be left at a stationary point, as a share of each parameter's size.

    It is within `close`; or within `near`, and changes the value by under the share `gain`.
    """

    close: float
    near: float
    gain: float

    def holds(self, step: "Step", size: np.ndarray, value: float) -> bool:
        distance = reach(step.move, size)
        return distance <= self.close or (
            distance <= self.near and step.gain <= self.gain * abs(value)
        )


def reach(move: np.ndarray, size: np.ndarray) -> float:
    """The largest change to any parameter, as a share of its size."""
    return np.max(np.abs(move) / size)


class Step(NamedTuple):
    move: np.ndarray
    gain: float  # the fall in value that the model predicts
    length: float  # in the model's scaled units
    damped_curvatures: np.ndarray  # what the slopes were divided by


@dataclass(frozen=True)
class LocalModel:
    """f(x + directions @ u) ≈ f(x) + slopes · u + ½ Σ curvatures u², with curvatures ascending.

    The columns of `scale[:, None] * directions` are orthogonal, and of length 1 unless `resolved`
    has stretched them. A curvature below `resolution` times the largest is rounding error.
    """

    curvatures: np.ndarray
    directions: np.ndarray
    slopes: np.ndarray
    scale: np.ndarray
    resolution: float

    @property
    def stiffest(self) -> float:
        return float(np.abs(self.curvatures).max(initial=0.0))

    @property
    def stretch(self) -> np.ndarray:
        return np.linalg.norm(self.scale[:, None] * self.directions, axis=0)

    @property
    def flat(self) -> np.ndarray:
        """Which directions have no curvature that can be told from zero."""
        return np.abs(self.curvatures) <= self.resolution * self.stiffest

    @property
    def weak(self) -> np.ndarray:
        """Which directions curve up too little to be sure that the function rises along them."""
        return self.curvatures <= RESOLUTION.weak * self.stiffest

    def indistinct_curvature(self, x: np.ndarray, value: float) -> float:
        """What may pass for a curvature just beside a curved valley of minima: about |g| / |x|."""
        if not (self.slopes.any() and self.stiffest):
            return 0.0
        length = np.linalg.norm(self.scale * x) + np.sqrt(abs(value) / self.stiffest)
        return RESOLUTION.beside_valley * np.linalg.norm(self.slopes / self.stretch) / length

    def among(self, free: np.ndarray) -> "LocalModel":
        """This model of the `free` parameters, as one of all that leaves the others in place."""
        directions, scale = np.zeros((len(free), len(self.slopes))), np.zeros(len(free))
        directions[free], scale[free] = self.directions, self.scale
        return replace(self, directions=directions, scale=scale)

    def _step(self, u: np.ndarray, damped_curvatures: np.ndarray) -> Step:
        gain = -float(u @ (self.slopes + self.curvatures * u / 2))
        return Step(self.directions @ u, gain, float(np.linalg.norm(u)), damped_curvatures)

    def newton_step(self) -> Step:
        """To the model's stationary point, whatever its kind; flat directions are left alone."""
        curvatures = np.where(self.flat, np.inf, self.curvatures)
        return self._step(-self.slopes / curvatures, curvatures)

    def remaining_step(self, x: np.ndarray, value: float) -> Step:
        """The Newton step with all curvatures taken as positive, less what is only rounding."""
        # The terms that cancel in a gradient are about as large as H x, or as sqrt(H f).
        stretch = self.stretch
        terms = self.stiffest * np.abs(self.directions.T) @ (self.scale**2 * np.abs(x))
        soft = np.abs(self.curvatures) <= RESOLUTION.weak * self.stiffest * stretch**2
        terms = terms / stretch + soft * stretch * np.sqrt(self.stiffest) * np.sqrt(abs(value))
        slopes = np.where(np.abs(self.slopes) > RESOLUTION.rounding * terms, self.slopes, 0.0)
        curvatures = np.maximum(np.abs(self.curvatures), self.resolution * self.stiffest)
        u = -slopes / np.maximum(curvatures, TINY ** (1 / 3) * np.abs(slopes).max(initial=0) + TINY)
        return Step(
            self.directions @ u, -float(slopes @ u) / 2, float(np.linalg.norm(u)), curvatures
        )

    def bounded_step(self, radius: float) -> Step:
        """The model's lowest point within `radius` (Moré and Sorensen, 1983)."""
        floor = max(self.resolution * self.stiffest, TINY)
        lowest = self.curvatures[0]
        bends_down = lowest < -floor
        curvatures = np.maximum(self.curvatures - (lowest if bends_down else 0), floor)
        # Start from a shift that is too small; Newton's method then rises to the right one.
        shift = max(0.0, float(np.max(np.abs(self.slopes) / radius - curvatures)))
        for _ in range(50):
            u = -self.slopes / (curvatures + shift)
            length = np.linalg.norm(u)
            if length <= 1.01 * radius:
                break
            shift += (length / radius - 1) / np.sum((u / length) ** 2 / (curvatures + shift))
        if bends_down and length < radius:
            # The gradient has no part along the downward bend, as at a saddle: follow it anyway.
            u[0] = np.copysign(np.sqrt(radius**2 - length**2 + u[0] ** 2), u[0])
        return self._step(u, curvatures + shift)


def defined(curvature: np.ndarray) -> np.ndarray:
    """Curvature that does not exist, as at the tip of a cone, counts as none."""
    finite = np.isfinite(curvature)
    return curvature if finite.all() else np.where(finite, curvature, 0.0)


def balance(hessian: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Scales that bring each row's largest entry near 1 (Ruiz, 2001), starting from `scale`."""
    magnitudes = np.abs(hessian)
    for _ in range(12):
        largest = (magnitudes / scale).max(axis=1, initial=0) / scale
        scale = scale * np.sqrt(np.where(largest > 0, largest, 1.0))
    return scale


def from_hessian(hessian: np.ndarray, gradient: np.ndarray, scale: np.ndarray) -> LocalModel:
    curvatures, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    directions = vectors / scale[:, None]
    return LocalModel(curvatures, directions, gradient @ directions, scale, RESOLUTION.rounding)


def resolved(
    model: LocalModel,
    hvp: Callable[[np.ndarray], np.ndarray],
    gradient: np.ndarray,
    is_real: Callable[[np.ndarray, float], bool],
) -> LocalModel:
    """`model` with its weak curvatures measured again, and stretched to the stiffest if real.

    An input with a large offset, such as a Unix time, makes a narrow straight valley. The Hessian's
    entries lose its curvature to rounding, but a product with the valley's direction keeps it, as
    a Jacobian would. `is_real(direction, curvature)` tells such a valley from a flat one.
    """
    curvatures, directions = model.curvatures.copy(), model.directions.copy()
    weak = np.abs(curvatures) <= RESOLUTION.weak * model.stiffest
    if not 0 < weak.sum() <= RESOLUTION.most_resolved or weak.all():
        return model
    unsettled = weak.copy()
    while unsettled.any():
        basis, settled = directions[:, unsettled], directions[:, ~unsettled]
        lengths = np.linalg.norm(basis, axis=0)
        products = np.array([hvp(unit) for unit in (basis / lengths).T]).T * lengths
        # Block elimination removes what is left of the stiffer directions in these.
        coupling = settled.T @ products
        parts = coupling / curvatures[~unsettled, None]
        found, rotation = np.linalg.eigh(defined(basis.T @ products - coupling.T @ parts))
        curvatures[unsettled], directions[:, unsettled] = (
            found,
            (basis - settled @ parts) @ rotation,
        )
        if (largest := np.abs(found).max()) <= RESOLUTION.least_curvature * model.stiffest:
            break
        unsettled &= np.abs(curvatures) <= RESOLUTION.weak * largest
    for index in sorted(np.flatnonzero(weak), key=lambda index: -abs(curvatures[index])):
        ratio = abs(curvatures[index]) / model.stiffest
        if ratio > RESOLUTION.least_curvature and is_real(directions[:, index], curvatures[index]):
            directions[:, index] /= ratio**0.5
            curvatures[index] /= ratio
    order = np.argsort(curvatures)
    directions = directions[:, order]
    return replace(
        model, curvatures=curvatures[order], directions=directions, slopes=gradient @ directions
    )


def from_jacobian(jacobian: np.ndarray, residuals: np.ndarray, scale: np.ndarray) -> LocalModel:
    """The Gauss-Newton model. Never forming J'J keeps twice as many digits."""
    left, singular, right = np.linalg.svd(jacobian / scale, full_matrices=False)
    slopes = singular * (residuals @ left)
    directions = right.T / scale[:, None]
    return LocalModel(
        singular[::-1] ** 2, directions[:, ::-1], slopes[::-1], scale, RESOLUTION.rounding**2
    )


def from_products(
    hvp: Callable[[np.ndarray], np.ndarray], gradient: np.ndarray, dimension: int
) -> LocalModel:
    """The model within a Krylov subspace, for a Hessian too large to form.

    The subspace grows from the gradient and then from a random vector, which finds the downward
    bends that a gradient misses at a symmetric point.
    """
    size = len(gradient)
    dimension = min(dimension, size)
    random = np.random.default_rng(0)
    basis, projected = np.empty((dimension, size)), np.zeros((dimension, dimension))

    def new_part(vector: np.ndarray, known: np.ndarray) -> np.ndarray:
        for _ in range(2):  # the second pass removes the first one's rounding error
            vector = vector - (known @ vector) @ known
        return vector

    candidate = gradient
    for index in range(dimension):
        vector = new_part(candidate, basis[:index])
        exhausted = np.linalg.norm(vector) <= RESOLUTION.exhausted * np.linalg.norm(candidate)
        if exhausted or index == 3 * dimension // 4:
            vector = new_part(random.standard_normal(size), basis[:index])
        basis[index] = vector / np.linalg.norm(vector)
        candidate = hvp(basis[index])
        projected[index, : index + 1] = basis[: index + 1] @ candidate
    curvatures, vectors = np.linalg.eigh(projected)
    directions = basis.T @ vectors
    return LocalModel(
        curvatures, directions, gradient @ directions, np.ones(size), RESOLUTION.rounding
    )
