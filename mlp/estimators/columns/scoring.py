"""The effects of many levels on the target, from an additive model with random effects.

A level's plain mean of the target would carry the noise of every other input.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

FOLDS = 10
# Each other input enters as straight pieces between these quantiles, which no outlier can move.
KNOTS = 0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995
BACKFITTING_ROUNDS = 4
# With more targets or classes than this, the scores are their effects' principal components.
MOST_SCORES = 4


def folds_of(inputs: np.ndarray, codes: Sequence[np.ndarray]) -> np.ndarray:
    """A fold for each row that follows from its contents, so that Dask needs no row numbers."""
    contents = pd.DataFrame(np.column_stack([inputs, *codes]))
    hashes = pd.util.hash_pandas_object(contents, index=False)
    # Rows that are alike take turns, or a table of categories would hold out whole levels.
    turns = hashes.groupby(hashes).cumcount().to_numpy()
    return ((hashes.to_numpy() % FOLDS).astype(int) + turns) % FOLDS


def score_levels(
    inputs: np.ndarray, codes: Sequence[np.ndarray], sizes: Sequence[int], targets: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each category: its scores (levels, K), and those without each fold (folds, levels, K)."""
    targets = scale(np.clip(targets, *np.quantile(targets, [KNOTS[0], KNOTS[-1]], axis=0)))
    basis = np.column_stack([np.zeros(len(targets)), *map(_pieces, inputs.T)])
    effects = np.zeros((len(codes), *targets.shape))
    for _ in range(BACKFITTING_ROUNDS):
        rest = targets - effects.sum(axis=0)
        errors = rest - Ridge().fit(basis, rest).predict(basis).reshape(rest.shape)
        for effect, levels, size in zip(effects, codes, sizes, strict=True):
            errors += effect
            effect[:] = _shrunk_means(levels, size, errors)[levels]
            errors -= effect
    folds, results = folds_of(inputs, codes), []
    for effect, levels, size in zip(effects, codes, sizes, strict=True):
        own = errors + effect
        if own.shape[1] > MOST_SCORES:
            own = own @ np.linalg.eigh(effect.T @ effect).eigenvectors[:, -MOST_SCORES:]
        held_out = [_shrunk_means(levels[folds != k], size, own[folds != k]) for k in range(FOLDS)]
        results.append((_shrunk_means(levels, size, own), np.stack(held_out)))
    return results


def _pieces(x: np.ndarray) -> np.ndarray:
    known = x[np.isfinite(x)] if np.isfinite(x).any() else np.zeros(1)
    knots = np.unique(np.quantile(known, KNOTS, method="nearest"))
    x = np.where(np.isfinite(x), x, np.median(known))
    return np.clip((x[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def _shrunk_means(levels: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """Σ values / (n + σ²/τ²), for the variances σ² within levels and τ² between them."""
    counts = np.bincount(levels, minlength=size)[:, None]
    sums = np.column_stack([np.bincount(levels, column, size) for column in values.T])
    freedom = max(len(levels) - np.count_nonzero(counts), 1)
    within = np.sum((values - (sums / np.maximum(counts, 1))[levels]) ** 2) / freedom
    total = np.sum(values**2) / max(len(levels), 1)
    # With no sign of an effect the scores are still kept, for the network to judge.
    between = max(total - within, total / 100, np.finfo(float).tiny)
    return sums / np.maximum(counts + within / between, 1)
