"""Standardising columns, in memory, on disk or on a cluster."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass

import numpy as np

from mlp.data.rows import block_rows_for, blocks, is_lazy, map_rows, sum_rows
from mlp.data.types import Array, Check
from mlp.data.validation import LARGEST_COPY_BYTES, read_only

# A column whose spread is this small a part of its size differs by rounding alone.
CONSTANT = 1e-14
# So few rows gain nothing from being spread, and in one chunk they are summed as in memory.
ONE_CHUNK_ROWS = 30_000


def order_independent(statistic: np.ndarray | float, n_rows: int) -> np.ndarray | float:
    """A statistic of a long table, rounded so that the order of its sums leaves no trace.

    Training amplifies a difference in the last bit a billion times.
    """
    if n_rows <= ONE_CHUNK_ROWS:
        return statistic
    mantissa, exponent = np.frexp(statistic)
    return np.ldexp(np.round(mantissa, 6), exponent)


@dataclass(frozen=True)
class Scaler:
    """x -> (x - centre) / spread. A constant column has an infinite spread, and so becomes 0."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, sample_weight: np.ndarray | None, check: Check) -> Scaler:
        """The weighted mean and standard deviation. `check` sees every block of rows first."""
        rows = (X, sample_weight), block_rows_for(2 * X.shape[1])
        total, sums, sizes = sum_rows(_first_moments, [check], *rows)
        centre, unit = sums / total, np.where(sizes > 0, sizes / total, 1.0)
        # A second pass, about the mean, keeps the variance accurate under a large offset.
        offset, square = np.divide(sum_rows(_central_moments, [centre, unit], *rows), total)
        spread = np.sqrt(np.maximum(square - offset**2, 0))
        varies, centre = spread > CONSTANT, centre + unit * offset
        spread = order_independent(np.where(varies, unit * spread, 1.0), len(X))
        if len(X) > ONE_CHUNK_ROWS:
            centre = np.where(varies, np.round(centre / spread, 6) * spread, centre)
        return cls(centre, np.where(varies, spread, np.inf))

    @classmethod
    def identity(cls, width: int) -> Scaler:
        return cls(np.zeros(width), np.ones(width))

    def keeping_constants(self) -> Scaler:
        """With a constant column measured in units of its own size, or of 1 if that is more."""
        size = np.maximum(np.abs(self.centre), 1.0)
        return Scaler(self.centre, np.where(np.isinf(self.spread), size, self.spread))

    def including(self, later: Scaler) -> Scaler:
        """With a spread for each constant column that has other values in later rows."""
        own = np.where(np.isinf(later.spread), 0.0, later.spread)
        spread = np.hypot(own, later.centre - self.centre)
        varies = np.isinf(self.spread) & (spread > CONSTANT * np.abs(self.centre))
        return Scaler(self.centre, np.where(varies, spread, self.spread))

    def __call__(self, X: Array) -> Array:
        return (X - self.centre) / self.spread

    def apply(self, X: np.ndarray, check: Check) -> np.ndarray:
        """All the rows, checked and scaled: lazily on Dask, and a large memory map to a file."""
        block_rows = block_rows_for(2 * X.shape[1])
        if not isinstance(X, np.memmap) or X.nbytes <= LARGEST_COPY_BYTES:
            scaled = map_rows(_scaled, [self, check], [X], block_rows)
            return scaled if is_lazy(scaled) else read_only(scaled)  # so that it needs no copy
        with tempfile.TemporaryFile() as file:
            for (block,) in blocks([X], block_rows):
                file.write(_scaled(self, check, block).data)
            file.flush()
            return np.memmap(file, dtype=float, mode="r", shape=X.shape)


def _scaled(scaler: Scaler, check: Check, X: np.ndarray) -> np.ndarray:
    check(X)
    return np.asarray(scaler(X))


def _weights(X: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    return np.ones(len(X)) if sample_weight is None else sample_weight


def _first_moments(
    check: Check, X: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    check(X)
    weights = _weights(X, sample_weight)
    return weights.sum(), weights @ X, weights @ np.abs(X)


def _central_moments(
    centre: np.ndarray, unit: np.ndarray, X: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    weights, deviations = _weights(X, sample_weight), (X - centre) / unit
    return weights @ deviations, weights @ deviations**2
