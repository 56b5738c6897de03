"""Numbers such as -999 that stand for a missing target."""

import numpy as np

from mlp.data.rows import Rows, in_memory
from mlp.evidence.mistakes import CLEAR, distances_from, sample_with_extremes, standardised
from mlp.evidence.suspects import weights_without

# 99, 999.9 and their like. Single precision holds up to seven nines.
_NINES = np.array(
    [(10**digits - 1) / 10**point for digits in range(1, 8) for point in range(min(digits, 3))]
)
NINES = np.concatenate([_NINES, _NINES.astype(np.float32), 10.0 ** np.arange(8, 13) - 1])
FEWEST_VALUES = 5  # fewer have no spread to be far from, as with one fixed claim among zeros
ASKED_ROWS = 50  # with a code, whose nearest rows say whether the inputs foretell it


def coded_rows(rows: Rows) -> np.ndarray:
    """The positions of the rows that have a code as any target."""
    sample = sample_with_extremes(rows)
    codes = in_memory(_codes, rows.take(sample)) if len(sample) else []
    if not codes:
        return sample[:0]
    is_coded = sum(rows.t[:, output] == code for output, code in codes)
    return np.asarray(np.flatnonzero(is_coded * weights_without(rows)))


def without_rows(rows: Rows, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Targets and weights that are 0 there: a code may be too large to square, or no count."""
    weights = weights_without(rows, positions)
    return rows.t * (weights[:, None] != 0), weights


def _codes(rows: Rows) -> list[tuple[int, float]]:
    """Repeated values with two of three marks: all nines, far off, and on the wrong side of 0."""
    X, targets, _ = rows.take(np.flatnonzero(weights_without(rows)))
    codes = []
    for output, t in enumerate(targets.T):
        values, counts = np.unique(t, return_counts=True)
        are_nines = np.isin(np.abs(values), NINES)
        are_ends = np.isin(values, values[[0, -1]])
        for index in np.flatnonzero((are_nines | are_ends) & (counts > 1)):
            value, others = values[index], values[~are_nines & (values != values[index])]
            if len(others) < 2:
                continue
            centre = np.median(t[np.isin(t, others)])
            is_far = abs(value - centre) / CLEAR.ratio > np.abs(others - centre).max()
            is_far &= (has_spread := len(others) >= FEWEST_VALUES)
            is_opposite = value < 0 <= others[0] or (has_spread and others[-1] <= 0 < value)
            if are_nines[index]:
                is_code = is_opposite or (is_far and not _are_prices(others))
            else:
                is_code = is_opposite and is_far and not _is_foretold(X, t == value)
            codes += [(output, float(value))] * bool(is_code)
    return codes


def _are_prices(values: np.ndarray) -> bool:
    """Whether most of the largest end in 9 too."""
    largest = np.sort(np.abs(values))[-2 * FEWEST_VALUES :]
    return bool(np.mean([f"{value:.6g}".endswith("9") for value in largest]) > 0.5)


def _is_foretold(X: np.ndarray, has_value: np.ndarray) -> bool:
    """Whether such rows are mostly each other's nearest, as where the value is a penalty."""
    X, asked = standardised(X), np.flatnonzero(has_value)[:ASKED_ROWS]
    nearest = [np.argmin(distances_from(X, row)) for row in asked]
    return bool(has_value[nearest].mean() > (1 + 2 * has_value.mean()) / 3)
