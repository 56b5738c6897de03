"""Training rows whose targets the other rows make implausible."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from mlp.data.rows import Rows

# Clean data have a suspect row in about this part of all fits.
FALSE_ALARMS = 0.01
# A few targets are isolated if they are this many times as far from the median as any other.
GAP = 3.0
WIDE_GAP, WIDE_SHARE = 10.0, 0.05  # beyond a wider gap, so may this share of the rows be
ISOLATED_ODDS = 10.0  # they are suspect at this many times the usual probability
SAMPLE_ROWS = 20_000  # in which the gap is sought


def most_mistakes(n_rows: int) -> int:
    """More implausible rows than this are no mistakes but a tail, which belongs in the mean."""
    return min(n_rows // 10, max(3, n_rows // 100))


def lowest(values: np.ndarray, limit: float) -> np.ndarray:
    """The positions of the values below the limit, lowest first. On Dask only those are fetched."""
    positions = np.asarray(np.flatnonzero(values < limit))
    return positions[np.argsort(np.asarray(values[positions]), kind="stable")]


def log_normal_tails(z: np.ndarray) -> np.ndarray:
    """log P(|Z| > |z|) for each row's furthest output, allowing for the number of outputs."""
    return np.log(2 * z.shape[1]) + special.log_ndtr(-np.abs(z).max(axis=1))


def isolated_targets(rows: Rows) -> np.ndarray:
    """The positions of a few targets that lie far from all the others, whatever the inputs.

    A network would bend to meet them, so they stay out until a first fit can judge them.
    """
    every = slice(None, None, -(-len(rows.t) // SAMPLE_ROWS))
    t = np.asarray(rows.t[every], dtype=float)
    if rows.sample_weight is not None:
        t = t[np.asarray(rows.sample_weight[every]) > 0]
    if not (most_mistakes(len(t)) and np.isfinite(t).all()):
        return np.empty(0, dtype=int)
    centre = np.median(t, axis=0)
    most = most_mistakes(len(t))
    furthest = np.sort(np.abs(t - centre), axis=0)[::-1][: max(most, int(WIDE_SHARE * len(t))) + 1]
    gaps = np.where(np.arange(len(furthest) - 1) < most, GAP, WIDE_GAP)[:, None]
    is_gap = (furthest[:-1] / gaps > furthest[1:]) & (furthest[1:] > 0)
    ordinary = np.min(np.where(is_gap, furthest[1:], furthest[0]), axis=0)
    fence = np.where(ordinary > 0, ordinary, np.inf)
    distance = abs(rows.t - centre)
    # Beyond that, a square would overflow in the others' units.
    is_isolated = (distance / GAP > fence) & (distance / 1e100 < fence)
    return np.asarray(np.flatnonzero(is_isolated.any(axis=1) & (weights_without(rows) > 0)))


def weights_without(rows: Rows, positions: Sequence[int] | np.ndarray = ()) -> np.ndarray:
    """The rows' weights, with 0 at these positions."""
    _, t, weights = rows
    weights = np.ones_like(t[:, 0], dtype=float) if weights is None else weights.copy()
    if len(positions):
        weights[positions] = 0.0
    return weights
