"""Between the user's table and the network: encoding columns, and standardising."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

import autograd_core as ag
from mlp.data.rows import Rows
from mlp.data.types import Array
from mlp.data.validation import require_finite
from mlp.estimators.columns import Columns
from mlp.estimators.columns.kinds import Category
from mlp.estimators.scaling import Scaler

_check_targets = partial(require_finite, name="y")


@dataclass(frozen=True)
class Preprocessor:
    """The columns and the scales of a fit. Its methods take rows that `columns` has encoded."""

    columns: Columns
    inputs: Scaler
    targets: Scaler  # the identity, for classes and counts

    @classmethod
    def of(cls, columns: Columns, rows: Rows, scale_targets: bool) -> Preprocessor:
        inputs = Scaler.of(rows.X, rows.sample_weight, columns.require_finite)
        inputs = inputs.with_indicators(columns.indicators)
        if not scale_targets:
            return cls(columns, inputs, Scaler.identity(rows.t.shape[1]))
        return cls(columns, inputs, Scaler.of(rows.t, rows.sample_weight, _check_targets))

    def for_batches(self) -> Preprocessor:
        """A column that is constant in the first batch may yet vary."""
        return replace(self, inputs=self.inputs.keeping_constants())

    def continued(self, rows: Rows) -> Preprocessor:
        """The same scales for further training, but for what was constant and now may not be."""
        inputs = self.inputs
        if np.isinf(inputs.spread).any():
            later = Scaler.of(rows.X, rows.sample_weight, self.columns.require_finite)
            inputs = inputs.including(later)
        return Preprocessor(self.columns, inputs, self.targets.keeping_constants())

    def scale_rows(self, rows: Rows) -> Rows:
        """Training rows, checked and standardised wherever they lie."""
        X = self.inputs.apply(rows.X, self.columns.require_finite)
        return Rows(X, self.targets.apply(rows.t, _check_targets), rows.sample_weight)

    def scale_inputs(self, X: Array) -> Array:
        """One block of rows to be predicted, standardised. What is unknown is at its mean."""
        return self.inputs(self.filled(X))

    def filled(self, X: Array) -> Array:
        """The rows, checked, with the training mean for each input that is unknown."""
        if isinstance(X, ag.Tensor):
            return X
        is_unknown = self._unknown(X)
        return X if is_unknown is None else np.where(is_unknown, self.inputs.centre, X)

    @cached_property
    def unseen_levels(self) -> np.ndarray:
        """The inputs of levels that were declared, but had no training rows."""
        is_idle = np.isinf(self.inputs.spread) & (self.inputs.centre == 0)
        doubts = [isinstance(each, Category) and each.doubts_unseen for each in self.columns.each]
        return np.flatnonzero(
            self.columns.levels & is_idle & np.array(doubts)[self.columns.sources]
        )

    def _unknown(self, X: np.ndarray) -> np.ndarray | None:
        if np.isfinite(X).all() and not len(self.unseen_levels):
            return None
        self.columns.require_finite(X)
        is_unknown, sources = np.isnan(X), self.columns.sources
        for index in self.unseen_levels:
            is_unknown[np.ix_(X[:, index] == 1, sources == sources[index])] = True
        return is_unknown

    def unknown_variance(self, function: Callable[[Array], Array], X: Array) -> np.ndarray | float:
        """How much a function of the standardised rows varies with what is unknown in each.

        An unseen level may be like any of the L seen ones, and their spread understates that of
        a new one by (L - 1) / (L + 1). A number may lie a standard deviation to either side.
        """
        if isinstance(X, ag.Tensor) or (is_unknown := self._unknown(X)) is None:
            return 0.0
        inputs, sources = np.asarray(self.scale_inputs(X)), self.columns.sources
        is_unknown &= np.isfinite(self.inputs.spread)
        central = np.asarray(function(inputs))
        variance = np.zeros_like(central)
        for index in np.flatnonzero(is_unknown.any(axis=0)):
            rows, is_own = is_unknown[:, index], sources == sources[index]
            if self.columns.levels[index]:
                count = int(np.sum(is_own & np.isfinite(self.inputs.spread)))
                steps = [is_own * self.inputs(np.arange(len(sources)) == index)]
                weight = (count + 1) / max(count - 1, 1) / count
            else:
                steps, weight = [sign * (np.arange(len(sources)) == index) for sign in (-1, 1)], 0.5
            for step in steps:
                moved = np.asarray(function(inputs[rows] + step))
                variance[rows] += weight * (moved - central[rows]) ** 2
        return variance

    @property
    def input_variances(self) -> np.ndarray:
        """The variance of each standardised input."""
        centre, spread = self.inputs.centre, self.inputs.spread
        shares = np.where(self.columns.indicators, centre, 0.0)
        return np.where(self.columns.indicators, shares * (1 - shares) / spread**2, spread < np.inf)

    @property
    def target_spread(self) -> np.ndarray:
        """What multiplies the network's outputs. A constant target is predicted exactly."""
        return np.where(np.isinf(self.targets.spread), 0.0, self.targets.spread)

    def unscale_layers(self, layers: list[tuple[np.ndarray, np.ndarray]]) -> None:
        """Put a network's first and last (W, b) into the data's own units."""
        W, b = layers[0]
        W = W / self.inputs.spread[:, None]
        layers[0] = W, b - self.inputs.centre @ W
        W, b = layers[-1]
        layers[-1] = W * self.target_spread, b * self.target_spread + self.targets.centre
