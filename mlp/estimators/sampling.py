"""The rows kept for error bars, and what sample weights say about how many rows there are."""

from collections import deque

import numpy as np

from mlp.data.rows import BLOCK_FLOATS, Rows, sum_rows
from mlp.estimators.scaling import order_independent
from mlp.evidence.committee import Assessment, assess_afterwards
from mlp.model.network import Network

# Without the evidence, error bars come from this many training rows, when first asked for.
KEPT_ROWS = 5000


class KeptRows:
    """The latest training rows, or a sample of them that is weighted to stand for them all."""

    def __init__(self) -> None:
        self.batches: deque[Rows] = deque()
        self.length = 0

    def add(self, rows: Rows, rng: np.random.Generator) -> None:
        X, t, sample_weight = rows.sample(KEPT_ROWS, rng)
        counts = np.ones(len(X)) if sample_weight is None else as_counts(sample_weight)
        self.batches.append(Rows(X, t, counts * (len(rows.X) / len(X))))
        self.length += len(X)
        while self.length > KEPT_ROWS:
            self.length -= len(self.batches.popleft().X)

    def rows(self) -> Rows:
        """A row that several batches hold is still one observation."""
        if len(self.batches) == 1:
            return self.batches[0]
        X, t, counts = map(np.concatenate, zip(*self.batches, strict=True))
        _, distinct = np.unique(np.hstack([X, t]), axis=0, return_index=True)
        return Rows(X, t, counts).take(distinct)

    def assess(self, net: Network, w: np.ndarray) -> Assessment:
        return assess_afterwards(net, w, self.rows())


def as_counts(sample_weight: np.ndarray) -> np.ndarray:
    """Weights that add up to the number of observations, which the evidence takes literally.

    Weights are relative, so they are scaled to add up to Kish's effective sample size (Σs)² / Σs².
    """
    total, invalid = sum_rows(_checked_sum, [], [sample_weight], BLOCK_FLOATS)
    if invalid:
        raise ValueError("sample_weight must be finite and not negative")
    if total == 0:
        raise ValueError("sample_weight is zero for every row; some weight must be positive")
    # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
    unit = np.ldexp(1.0, np.frexp(total)[1] - 1)
    weights = sample_weight / unit
    squares = sum_rows(lambda s: np.sum(s**2), [], [weights], BLOCK_FLOATS)
    return weights * order_independent(total / unit / squares, len(weights))


def _checked_sum(weights: np.ndarray) -> tuple[float, np.integer]:
    return weights.sum(), np.sum(~np.isfinite(weights) | (weights < 0))
