"""The uncertainty of the parameters, and of anything that is computed from them."""

from typing import NamedTuple

import numpy as np

from mlp.curvature.local_model import LocalModel

# A quantity with a larger share than this in a flat direction is not determined by the data.
_UNDETERMINED_SHARE = 1e-6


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


def spread(part: np.ndarray, varied: np.ndarray) -> np.ndarray:
    """Columns for the `varied` parameters, with zeros for the others."""
    whole = np.zeros((*part.shape[:-1], len(varied)), part.dtype)
    whole[..., varied] = part
    return whole
