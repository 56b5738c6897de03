"""A random sample of the rows, and what sample weights say about how many rows there are."""

from collections import deque
from typing import Any

import numpy as np

from mlp.data.rows import BLOCK_FLOATS, is_lazy, sum_rows
from mlp.estimators.tables import chunk_proof
from mlp.objective import Objective

# Without the evidence, error bars come from this many training rows, when first asked for.
KEPT_ROWS = 5000


def sample_rows(objective: Objective, count: int, rng: np.random.Generator) -> list[Any]:
    """X, t and sample_weight for `count` random rows, or for all if there are no more."""
    if objective.n_rows <= count:
        return list(objective.data)
    chosen = np.sort(rng.choice(objective.n_rows, count, replace=False))
    sample = [None if array is None else array[chosen] for array in objective.data]
    return [x if x is None or is_lazy(x) else np.asarray(x) for x in sample]


class KeptRows:
    """The latest training rows, or a sample of them that is weighted to stand for them all."""

    def __init__(self) -> None:
        self.batches: deque[list[Any]] = deque()
        self.length = 0

    def add(self, objective: Objective, rng: np.random.Generator) -> None:
        X, t, sample_weight = sample_rows(objective, KEPT_ROWS, rng)
        counts = np.ones(len(X)) if sample_weight is None else as_counts(sample_weight)
        self.batches.append([X, t, counts * (objective.n_rows / len(X))])
        self.length += len(X)
        while self.length > KEPT_ROWS:
            self.length -= len(self.batches.popleft()[0])

    def rows(self) -> list[Any]:
        """X, t and sample_weight. A row that several batches hold is still one observation."""
        if len(self.batches) == 1:
            return self.batches[0]
        X, t, counts = map(np.concatenate, zip(*self.batches, strict=True))
        _, distinct = np.unique(np.hstack([X, t]), axis=0, return_index=True)
        return [X[distinct], t[distinct], counts[distinct]]


def as_counts(sample_weight: Any) -> Any:
    """Weights that add up to the number of observations, which the evidence takes literally.

    Weights are relative, so they are scaled to add up to Kish's effective sample size (Σs)² / Σs².
    """
    if sample_weight is None:
        return None
    total, invalid = sum_rows(_checked_sum, [], [sample_weight], BLOCK_FLOATS)
    if invalid:
        raise ValueError("sample_weight must be finite and not negative")
    if total == 0:
        raise ValueError("sample_weight is zero for every row; some weight must be positive")
    # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
    unit = np.ldexp(1.0, np.frexp(total)[1] - 1)
    weights = sample_weight / unit
    squares = sum_rows(lambda s: np.sum(s**2), [], [weights], BLOCK_FLOATS)
    return weights * chunk_proof(total / unit / squares, len(weights))


def _checked_sum(weights: np.ndarray) -> tuple[Any, ...]:
    return weights.sum(), np.sum(~np.isfinite(weights) | (weights < 0))
