"""Training rows whose targets the other rows make implausible."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from mlp.data.rows import Rows

# Clean data have a suspect row in about this part of all fits.
FALSE_ALARMS = 0.01


def lowest(values: np.ndarray, limit: float) -> np.ndarray:
    """The positions of the values below the limit, lowest first. On Dask only those are fetched."""
    positions = np.asarray(np.flatnonzero(values < limit))
    return positions[np.argsort(np.asarray(values[positions]), kind="stable")]


def log_normal_tails(z: np.ndarray) -> np.ndarray:
    """log P(|Z| > |z|) for each row's furthest output, allowing for the number of outputs."""
    return np.log(2 * z.shape[1]) + special.log_ndtr(-np.abs(z).max(axis=1))


def weights_without(rows: Rows, positions: Sequence[int] | np.ndarray = ()) -> np.ndarray:
    """The rows' weights, with 0 at these positions."""
    _, t, weights = rows
    weights = np.ones_like(t[:, 0], dtype=float) if weights is None else weights.copy()
    if len(positions):
        weights[positions] = 0.0
    return weights
