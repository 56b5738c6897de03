"""Standardising columns, in memory, on disk or on a cluster."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlp.data.local import Block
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
        """The weighted mean and standard deviation, without NaN. `check` sees every block first."""
        rows = (X, sample_weight), block_rows_for(2 * X.shape[1])
        total, sums, sizes = sum_rows(_first_moments, [check], *rows)
        total = np.where(total > 0, total, 1.0)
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

    def with_indicators(self, is_indicator: np.ndarray) -> Scaler:
        """With these columns' 0 and 1 two units apart: standardised, a rare 1 would be huge."""
        return Scaler(
            self.centre, np.where(is_indicator & (self.spread < np.inf), 0.5, self.spread)
        )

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
        """All the rows, checked and scaled, with NaN at the centre."""
        return map_in_place_of(_scaled, [self, check], [X])

    def filled(self, X: np.ndarray) -> np.ndarray:
        """X with the centre in place of NaN."""
        is_unknown = np.isnan(X)
        return np.where(is_unknown, self.centre, X) if is_unknown.any() else X


def map_in_place_of(
    function: Callable[..., np.ndarray], args: Sequence[object], arrays: Block
) -> np.ndarray:
    """`map_rows`, kept as the first array is: lazily on Dask, and a large memory map in a file."""
    X, block_rows = arrays[0], block_rows_for(4 * arrays[0].shape[1])
    if not isinstance(X, np.memmap) or X.nbytes <= LARGEST_COPY_BYTES:
        result = map_rows(function, args, arrays, block_rows)
        return result if is_lazy(result) else read_only(result)  # so that it needs no copy
    with tempfile.TemporaryFile() as file:
        for block in blocks(arrays, block_rows):
            file.write(np.ascontiguousarray(function(*args, *block)).data)
        file.flush()
        return np.memmap(file, dtype=float, mode="r").reshape(len(X), -1)


def _scaled(scaler: Scaler, check: Check, X: np.ndarray) -> np.ndarray:
    check(X)
    return np.asarray(scaler(scaler.filled(X)))


def _weights(X: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    return np.ones(len(X)) if sample_weight is None else sample_weight


def _first_moments(
    check: Check, X: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    check(X)
    weights, is_known = _weights(X, sample_weight), ~np.isnan(X)
    X = np.where(is_known, X, 0.0)
    return weights @ is_known, weights @ X, weights @ np.abs(X)


def _central_moments(
    centre: np.ndarray, unit: np.ndarray, X: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    weights, deviations = _weights(X, sample_weight), (X - centre) / unit
    deviations[np.isnan(X)] = 0.0
    return weights @ deviations, weights @ deviations**2
