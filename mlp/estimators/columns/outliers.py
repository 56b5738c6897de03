"""Values so far from the rest of their column that they would set its scale on their own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlp.data.rows import Rows, block_rows_for, on_block, sum_rows
from mlp.estimators.scaling import map_in_place_of

# A value is far off if it lies this many times as far from the median as all the others do.
GAP = 3.0
# Up to this many values, or this share of them, can be far off together.
MOST_VALUES, MOST_SHARE = 3, 0.01
# Fewer values than this, away from the median, say too little of a column's tails.
FEWEST_OTHERS = 25


def bulk(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and how far from it the values reach that are not far off."""
    medians, reaches = np.zeros(X.shape[1]), np.full(X.shape[1], np.inf)
    for index, column in enumerate(X.T):
        values = column[np.isfinite(column)]
        medians[index] = np.median(values) if len(values) else 0.0
        most = max(MOST_VALUES, int(MOST_SHARE * len(values)))
        distances = -np.sort(-np.abs(values - medians[index]))
        if np.count_nonzero(distances) >= most + FEWEST_OTHERS:
            gaps = np.flatnonzero(distances[:most] / GAP > distances[1 : most + 1])
            reaches[index] = distances[gaps[-1] + 1 if len(gaps) else 0]
    return medians, reaches


@dataclass(frozen=True)
class _Fences:
    inputs: tuple[np.ndarray, np.ndarray]
    targets: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(
        cls, is_checked: np.ndarray, X: np.ndarray, t: np.ndarray, weights: np.ndarray | None
    ) -> _Fences:
        counts = slice(None) if weights is None else weights > 0
        median, reach = bulk(X[counts])
        return cls((median, np.where(is_checked, reach, np.inf)), bulk(t[counts]))

    def are_mistyped(self, X: np.ndarray, t: np.ndarray) -> np.ndarray:
        """A target that is far off too bears its row's inputs out."""
        (median, reach), (target_median, target_reach) = self.inputs, self.targets
        is_ordinary = np.all(np.abs(t - target_median) <= target_reach, axis=1, keepdims=True)
        return (np.abs(X - median) / GAP > reach) & np.isfinite(X) & is_ordinary


def _count(fences: _Fences, X: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mistyped = fences.are_mistyped(X, t)
    return mistyped.sum(axis=0), np.sum(X, axis=0, where=mistyped)


def _blank(fences: _Fences, X: np.ndarray, t: np.ndarray) -> np.ndarray:
    return np.where(fences.are_mistyped(X, t), np.nan, X)


def without_mistyped(rows: Rows, is_checked: np.ndarray) -> tuple[Rows, dict[int, str]]:
    """The rows with NaN for each input that is far off, and a note for each input that had one."""
    block_rows = block_rows_for(4 * rows.X.shape[1])
    sample = rows.take(slice(None, None, -(-len(rows.X) // block_rows)))
    fences = on_block(_Fences.of, [is_checked], sample)
    counts, sums = sum_rows(_count, [fences], [rows.X, rows.t], block_rows)
    notes = {
        int(index): f"the value {sums[index]:.6g} lies far from the others, and counts as missing"
        if counts[index] == 1
        else f"{counts[index]:,} values lie far from the others, and count as missing"
        for index in np.flatnonzero(counts)
    }
    return rows._replace(X=map_in_place_of(_blank, [fences], rows[:2])) if notes else rows, notes
