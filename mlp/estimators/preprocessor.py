"""Between the user's table and the network: encoding columns, and standardising."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlp.data.rows import Rows
from mlp.data.types import Array
from mlp.data.validation import require_finite
from mlp.estimators.scaling import Scaler
from mlp.estimators.tables import Columns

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
        """One block of rows to be predicted, checked and standardised."""
        self.columns.require_finite(X)
        return self.inputs(X)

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
