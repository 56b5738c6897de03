"""The multivariate normal and Dirichlet distributions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special as sp
import scipy.stats

from autograd_core.graph.trace import bare
from autograd_core.ops.elementwise import where
from autograd_core.scipy.stats._proxy import Distribution, double, method
from autograd_core.transforms.faults import holds
from autograd_core.typing import Array, ArrayLike

_LOG_2PI = math.log(2 * math.pi)
# SciPy's limits: for an eigenvalue that counts as 0, as a share of the largest; for the distance
# from the support, as a multiple of that eigenvalue; and for the sum of a point of the simplex.
_SINGULAR = 1e6 * float(np.finfo(float).eps)
_OFF_SUPPORT = 1e3
_OFF_SIMPLEX = 1e-9


class _Spread(NamedTuple):
    """What the density needs of a covariance."""

    rank: Array | int
    log_determinant: Array
    squared_distance: Callable[[Array], Array]


def _definite(cov: Array) -> _Spread:
    factor = np.linalg.cholesky(cov)

    def squared_distance(offsets: Array) -> Array:
        rows = offsets.reshape(-1, len(cov))
        is_few = len(rows) < len(cov)
        white = np.linalg.solve(factor, rows.T).T if is_few else rows @ np.linalg.inv(factor).T
        return np.sum(white * white, axis=-1).reshape(offsets.shape[:-1])

    return _Spread(len(cov), 2 * np.sum(np.log(np.diagonal(factor))), squared_distance)


def _semidefinite(cov: Array) -> _Spread:
    cov = np.tril(cov) + np.tril(cov, -1).T
    values = np.linalg.eigvalsh(bare(cov))
    negligible = _SINGULAR * np.max(np.abs(values))
    if not holds(values >= -negligible):
        raise ValueError("The covariance must be positive semidefinite.")
    # Unlike eigenvectors, these have derivatives where eigenvalues repeat.
    inverse = np.linalg.pinv(cov, _SINGULAR)
    null, unit = np.eye(len(cov)) - cov @ inverse, where(negligible > 0, np.max(values), 1)
    rank = np.sum(values > negligible)
    log_determinant = np.linalg.slogdet(cov + unit * null)[1] - (len(cov) - rank) * np.log(unit)

    def squared_distance(offsets: Array) -> Array:
        gap = np.linalg.norm(bare(offsets) @ bare(null), axis=-1)
        is_outside = (rank < len(cov)) & (gap >= _OFF_SUPPORT * negligible)
        return where(is_outside, np.inf, np.sum(offsets @ inverse * offsets, axis=-1))

    return _Spread(rank, log_determinant, squared_distance)


def _parameters(
    mean: ArrayLike | None, cov: ArrayLike | None, allow_singular: bool
) -> tuple[Array, _Spread]:
    if isinstance(cov, scipy.stats.Covariance):
        allow_singular, cov = cov.rank < cov.shape[-1], cov.covariance
    matrix = double(1.0 if cov is None else cov)
    centre = np.zeros(len(matrix) if matrix.ndim > 1 else 1) if mean is None else double(mean)
    if (size := centre.size) == 1:
        centre = centre.reshape(1)
    if centre.ndim != 1 or matrix.shape not in ((), (size,), (size, size)):
        raise ValueError(
            f"A mean of shape {centre.shape} and a covariance of shape {matrix.shape} do not fit: "
            "they must be a vector, and a number, vector or square matrix of its length."
        )
    matrix = matrix if matrix.ndim == 2 else matrix * np.eye(size)
    return centre, (_semidefinite if allow_singular else _definite)(matrix)


class MultivariateNormal(Distribution):
    @method
    def logpdf(
        self,
        x: ArrayLike,
        mean: ArrayLike | None = None,
        cov: ArrayLike | None = 1,
        allow_singular: bool = False,
    ) -> Array:
        points, (centre, spread) = double(x), _parameters(mean, cov, allow_singular)
        points = points.reshape(-1, 1) if points.ndim < 2 and centre.size == 1 else points
        constant = spread.rank * _LOG_2PI + spread.log_determinant
        return np.squeeze(-0.5 * (spread.squared_distance(points - centre) + constant))[()]

    @method
    def pdf(self, x: ArrayLike, *args: ArrayLike, **kwargs: ArrayLike) -> Array:
        return np.exp(self.logpdf(x, *args, **kwargs))  # type: ignore[arg-type]

    @method
    def entropy(
        self, mean: ArrayLike | None = None, cov: ArrayLike | None = 1, allow_singular: bool = False
    ) -> Array:
        spread = _parameters(mean, cov, allow_singular)[1]
        return 0.5 * (spread.rank * (_LOG_2PI + 1) + spread.log_determinant)


class Dirichlet(Distribution):
    @method
    def logpdf(self, x: ArrayLike, alpha: ArrayLike) -> Array:
        shares, counts = double(x), double(alpha)
        if counts.ndim != 1 or not shares.ndim or len(counts) - len(shares) not in (0, 1):
            raise ValueError(
                "alpha must be a vector, and x must have as many rows or one fewer, but their "
                f"shapes are {counts.shape} and {shares.shape}."
            )
        if len(shares) < len(counts):
            shares = np.concatenate([shares, 1 - np.sum(shares, axis=0, keepdims=True)])
        powers = (counts - 1).reshape(-1, *[1] * (shares.ndim - 1))
        if not holds(~(bare(counts) <= 0)):
            raise ValueError("Every alpha must be positive.")
        known = bare(shares)
        is_outside = (known < 0) | (known > 1) | ((known == 0) & (bare(powers) < 0))
        if not holds(~(is_outside | (np.abs(np.sum(known, axis=0) - 1) > _OFF_SIMPLEX))):
            raise ValueError(
                "Each column of x must lie in the simplex: between 0 and 1, with the sum 1, and "
                "above 0 where alpha is below 1."
            )
        log_beta = np.sum(sp.gammaln(counts)) - sp.gammaln(np.sum(counts))
        return np.squeeze(np.sum(sp.xlogy(powers, shares), axis=0) - log_beta)[()]

    @method
    def pdf(self, x: ArrayLike, alpha: ArrayLike) -> Array:
        return np.exp(self.logpdf(x, alpha))


multivariate_normal = MultivariateNormal("multivariate_normal")
dirichlet = Dirichlet("dirichlet")
