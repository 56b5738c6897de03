"""The local quadratic approximation of an error surface, and its eigenpairs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import scipy

from mlp.curvature.local_model import EPS, TINY, LocalModel, Stationarity, from_hessian
from mlp.data.types import ArrayLike
from mlp.data.validation import as_floats, read_only, require_finite

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

# The optimisers' test, for a point that any method may have found: eight digits of the weights, or
# eight of the value however far the step goes.
STATIONARY = Stationarity(close=1e-8, near=np.inf, gain=1e-8)

LANCZOS_VECTORS = 60
LANCZOS_TOLERANCE = 1e-9


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Quadratic:
    """q(w) = value + gradient' d + d' hessian d / 2, with d = w - point.

    >>> q = Quadratic(point=[0, 0], value=1.0, gradient=[0, 0], hessian=[[2, 0], [0, 8]])
    >>> q.kind, float(q([1, 1])), q.contour_axes(delta=1.0)
    ('minimum', 6.0, array([1. , 0.5]))
    """

    point: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    def __init__(
        self, point: ArrayLike, value: float, gradient: ArrayLike, hessian: ArrayLike
    ) -> None:
        n = np.size(point)
        given = {"point": point, "value": value, "gradient": gradient, "hessian": hessian}
        for name, shape in zip(given, [(n,), (), (n,), (n, n)], strict=True):
            array = np.array(as_floats(given[name], name))
            if array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}; got {array.shape}")
            require_finite(array, f"the quadratic's {name}")
            object.__setattr__(self, name, read_only(array)[()])

    def __call__(self, w: ArrayLike) -> np.ndarray:
        """The approximation at w, or at each row of w."""
        w = as_floats(w, "w")
        if w.shape[-1:] != self.point.shape:
            raise ValueError(f"w must have length {len(self.point)}; got shape {w.shape}")
        step = w - self.point
        return self.value + np.sum(step * (self.gradient + 0.5 * step @ self.hessian), axis=-1)

    @cached_property
    def _model(self) -> LocalModel:
        """The form in which the optimisers test for a minimum, in the weights' own units."""
        model = from_hessian(self.hessian, self.gradient, np.ones(len(self.point)))
        return replace(model, resolution=4 * len(self.point) * EPS)

    @property
    def eigenvalues(self) -> np.ndarray:
        """The Hessian's eigenvalues λ_i, in ascending order."""
        return read_only(self._model.curvatures)

    @property
    def eigenvectors(self) -> np.ndarray:
        """The Hessian's orthonormal eigenvectors u_i, as columns."""
        return read_only(self._model.directions)

    @property
    def newton_step(self) -> np.ndarray:
        """-H⁻¹ g, which leads to q's stationary point. It has no part along flat directions."""
        return self._model.newton_step().move

    def contour_axes(self, delta: float = 1.0) -> np.ndarray:
        """sqrt(2 delta / λ_i): how far along each eigenvector q rises by `delta` from its centre.

        The length is infinite where q is flat or curves downwards.
        """
        if not 0 < delta < np.inf:
            raise ValueError(f"delta must be a positive number; got {delta}")
        rises = self.eigenvalues > self._rounding
        lengths = np.full(len(rises), np.inf)
        lengths[rises] = np.sqrt(2 * delta / self.eigenvalues[rises])
        return lengths

    @cached_property
    def kind(self) -> str:
        """One of "minimum", "maximum", "saddle", "degenerate" and "not stationary".

        At a degenerate point some eigenvalue cannot be told from zero and the rest agree in sign,
        so that second derivatives do not decide.
        """
        step = self._model.remaining_step(self.point, self.value)
        if not STATIONARY.holds(step, np.abs(self.point).max(keepdims=True) + TINY, self.value):
            return "not stationary"
        zero = self._rounding + self._model.indistinct_curvature(self.point, self.value)
        rises, falls = self.eigenvalues > zero, self.eigenvalues < -zero
        if rises.any() and falls.any():
            return "saddle"
        return "minimum" if rises.all() else "maximum" if falls.all() else "degenerate"

    @property
    def _rounding(self) -> float:
        """The size of the eigenvalues' rounding errors."""
        return self._model.resolution * self._model.stiffest

    def __repr__(self) -> str:
        low, high = self.eigenvalues[[0, -1]]
        return (
            f"<Quadratic: {self.kind}, value {self.value:.6g}, gradient norm "
            f"{np.linalg.norm(self.gradient):.3g}, eigenvalues {low:.3g} to {high:.3g}>"
        )


def symmetric_operator(product: Callable[[np.ndarray], np.ndarray], size: int) -> LinearOperator:
    """The symmetric matrix that has this product with vectors."""

    def matvec(v: np.ndarray) -> np.ndarray:
        return product(np.ravel(v))

    return scipy.sparse.linalg.LinearOperator((size, size), matvec, rmatvec=matvec, dtype=float)


def extreme_eigenpairs(matrix: LinearOperator, k: int, which: str) -> tuple[np.ndarray, np.ndarray]:
    """The k "largest" or "smallest" eigenvalues, ascending, and their eigenvectors, by Lanczos."""
    size = matrix.shape[0]
    if which not in ("largest", "smallest"):
        raise ValueError(f"which must be 'largest' or 'smallest'; got {which!r}")
    if not isinstance(k, Integral) or not 1 <= k <= size:
        raise ValueError(f"k must be an integer from 1 to {size}; got {k!r}")
    n_vectors = max(2 * k + 1, LANCZOS_VECTORS)
    if size <= n_vectors:
        values, vectors = np.linalg.eigh(matrix @ np.eye(size))
        wanted = slice(-k, None) if which == "largest" else slice(k)
        return values[wanted], vectors[:, wanted]
    start = np.random.default_rng(0).normal(size=size)
    # ARPACK's tolerance is relative to the eigenvalue, which it cannot meet for one near zero.
    # So move the wanted end of the spectrum away from zero, by the matrix's typical size.
    typical = np.linalg.norm(matrix @ start) / np.linalg.norm(start) or 1.0
    shift, end = (typical, "LA") if which == "largest" else (-typical, "SA")
    shifted = symmetric_operator(lambda v: matrix @ v + shift * v, size)
    values, vectors = scipy.sparse.linalg.eigsh(
        shifted, k, which=end, v0=start, ncv=n_vectors, tol=LANCZOS_TOLERANCE
    )
    return values - shift, vectors
