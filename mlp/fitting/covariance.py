"""The uncertainty of the parameters, and of anything that is computed from them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlp.curvature.local_model import LocalModel

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from mlp.curvature.sparse import Factors

# A quantity with a larger share than this in a flat direction is not determined by the data.
_UNDETERMINED_SHARE = 1e-6
# A sparse curvature gets this ridge, well above rounding, so that a singular one has factors too.
# The share by which that may lower a variance is estimated from so many random vectors.
_RIDGE, _MOST_OWED, _PROBES = 1e-13, 1e-2, 8


class Covariance(NamedTuple):
    """dispersion · root' root, in the directions that the data determine.

    The rows of `flat` are the other directions, of length 1 when multiplied by `scale`.
    """

    root: np.ndarray
    dispersion: float = 1.0
    flat: np.ndarray | None = None
    scale: np.ndarray | None = None

    @classmethod
    def of(cls, model: LocalModel, flat: np.ndarray) -> "Covariance":
        """The inverse of the model's curvature, apart from its `flat` directions."""
        root = (model.directions[:, ~flat] / np.sqrt(model.curvatures[~flat])).T
        return cls(root, 1.0, model.directions[:, flat].T, model.scale) if flat.any() else cls(root)

    @property
    def rank(self) -> int:
        return len(self.root)

    def among(self, varied: np.ndarray) -> "Covariance":
        """This covariance of the `varied` parameters, as one of all."""
        parts = self.root, self.flat, self.scale
        root, flat, scale = (None if part is None else spread(part, varied) for part in parts)
        assert root is not None
        return Covariance(root, self.dispersion, flat, scale)

    def errors(self, jacobian: np.ndarray | None = None) -> np.ndarray:
        """The standard errors of the parameters, or of quantities with this Jacobian in them."""
        parts = self.root if jacobian is None else self.root @ jacobian.T
        errors = np.sqrt(self.dispersion * np.vecdot(parts.T, parts.T))
        if self.flat is None or self.scale is None:
            return errors
        inverse = 1 / np.where(self.scale > 0, self.scale, np.inf)
        if jacobian is None:
            flat, whole = self.flat, inverse
        else:
            flat, whole = self.flat @ jacobian.T, np.linalg.norm(jacobian * inverse, axis=1)
        return np.where(np.linalg.norm(flat, axis=0) > _UNDETERMINED_SHARE * whole, np.inf, errors)

    def matrix(self) -> np.ndarray:
        return self.dispersion * self.root.T @ self.root

    def column(self, index: int) -> np.ndarray:
        """One column of the matrix, without the dispersion."""
        return self.root[:, index] @ self.root

    def divided_by(self, factor: float) -> "Covariance":
        return self._replace(root=self.root / np.sqrt(factor))

    def dense(self) -> "Covariance":
        return self


class SparseCovariance(NamedTuple):
    """dispersion · units curvature⁻¹ units', with the methods of a `Covariance`.

    The curvature has a unit diagonal. A parameter whose variance it owes to `_RIDGE` is not
    determined by the data, and has an infinite one.
    """

    curvature: "sparray"
    units: "sparray"  # a row for each parameter, and a column for each that is free
    variances: np.ndarray
    rank: int
    dispersion: float = 1.0

    @classmethod
    def of(cls, curvature: "sparray", free: np.ndarray) -> "SparseCovariance":
        """The inverse in the `free` parameters. Raises if a direction curves downwards."""
        from scipy import sparse

        diagonal = np.abs(curvature.diagonal())
        units = sparse.diags_array(np.where(diagonal > 0, diagonal, 1) ** -0.5, format="csc")[
            :, free
        ]
        curvature = units.T @ curvature @ units + _RIDGE * sparse.eye_array(free.sum())
        factors = _factors(curvature)
        variances = factors.inverse_diagonal()
        rank = len(variances) - round(_RIDGE * variances.sum())
        # The slope of each variance in the ridge is the mean square of the inverse's row.
        probes = np.random.default_rng(0).standard_normal((len(variances), _PROBES))
        owed = _RIDGE * np.mean(factors.solve(probes) ** 2, axis=1)
        variances[owed > _MOST_OWED * variances] = np.inf
        return cls(curvature, units, units.power(2) @ variances, rank)

    @property
    def flat(self) -> np.ndarray | None:
        """Which parameters are not determined, if there are any."""
        return flat if (flat := np.isinf(self.variances)).any() else None

    def among(self, varied: np.ndarray) -> "SparseCovariance":
        from scipy import sparse

        units = sparse.eye_array(len(varied), format="csc")[:, varied] @ self.units
        return self._replace(units=units, variances=spread(self.variances, varied))

    def errors(self, jacobian: np.ndarray | None = None) -> np.ndarray:
        variances = self.variances
        if jacobian is not None:
            slopes = self.units.T @ jacobian.T
            moves = _factors(self.curvature).solve(slopes)
            variances = np.sum(slopes * moves, axis=0)
            variances[_RIDGE * np.sum(moves**2, axis=0) > _MOST_OWED * variances] = np.inf
        return np.sqrt(self.dispersion * variances)

    def matrix(self) -> np.ndarray:
        inverse = _factors(self.curvature).solve(self.units.T.toarray())
        return self.dispersion * self.units @ inverse

    def column(self, index: int) -> np.ndarray:
        unit = np.eye(1, len(self.variances), index)[0]
        return self.units @ _factors(self.curvature).solve(unit @ self.units)

    def divided_by(self, factor: float) -> "SparseCovariance":
        return self._replace(units=self.units / np.sqrt(factor), variances=self.variances / factor)

    def dense(self) -> Covariance:
        curvatures, directions = np.linalg.eigh(self.curvature.toarray())
        directions, is_flat = (self.units @ directions).T, curvatures < _RIDGE / _MOST_OWED
        root = directions[~is_flat] / np.sqrt(curvatures[~is_flat, None])
        if not is_flat.any():
            return Covariance(root, self.dispersion)
        lengths = self.units.sum(axis=1)
        scale = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
        return Covariance(root, self.dispersion, directions[is_flat], scale)


AnyCovariance = Covariance | SparseCovariance


def _factors(curvature: "sparray") -> "Factors":
    from mlp.curvature.sparse import Factors  # SciPy's sparse solvers are slow to import

    return Factors(curvature)


def spread(part: np.ndarray, varied: np.ndarray) -> np.ndarray:
    """Columns for the `varied` parameters, with zeros for the others."""
    whole = np.zeros((*part.shape[:-1], len(varied)), part.dtype)
    whole[..., varied] = part
    return whole
