"""All the columns of a fit: choosing their treatments, finding them again, and encoding them."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

import autograd_core as ag
from mlp.data.rows import Rows, block_rows_for, is_lazy, same_rows
from mlp.data.types import Array, Frame
from mlp.data.validation import as_rows, read_only, require_finite
from mlp.estimators import cells
from mlp.estimators.columns.inference import MOSTLY_NUMBERS, infer, noting, relate_dates
from mlp.estimators.columns.kinds import Category, Column, Number, ScoredCategory
from mlp.estimators.columns.outliers import without_mistyped
from mlp.estimators.columns.scoring import folds_of, score_levels
from mlp.estimators.scaling import map_in_place_of
from mlp.estimators.tables import as_text, is_frame, warn


class Relevance(pd.Series):
    """A Series labelled by column, which also takes positions as an array does."""

    def __getitem__(self, key: Hashable) -> float | pd.Series:
        if np.isscalar(key) and str(key) in self.index:  # Labels of any type are kept as text.
            return super().__getitem__(str(key))
        return self.iloc[key] if np.asarray(key).dtype.kind in "iu" else super().__getitem__(key)


@dataclass(frozen=True)
class Columns:
    """Each column's treatment, in the order of the fit."""

    each: list[Column]
    is_named: bool  # False if the names are only the positions of an array's columns

    @classmethod
    def of(
        cls,
        X: Frame,
        t: np.ndarray,
        weights: np.ndarray | None,
        is_named: bool,
        n_classes: int,
        in_batches: bool,
    ) -> Columns:
        """The treatments that suit X. With `n_classes`, t is a column of class numbers."""
        names = as_text(getattr(X, "columns", range(X.shape[1])), "columns of X")
        choose = partial(_choose, names, n_classes, in_batches)
        sample = _sample(X if is_frame(X) else as_rows(X, "X"), t, weights)
        if any(map(is_lazy, sample)):
            import dask

            columns = cls(dask.delayed(choose)(*sample).compute(), is_named)
        else:
            columns = cls(choose(*sample), is_named)
        for column in columns.each:
            if MOSTLY_NUMBERS in column.note:
                warn(f"column {column.name!r}: {column.note}")
        if not len(columns.sources):
            notes = "; ".join(f"{column.name!r}: {column.note}" for column in columns.each)
            raise ValueError(f"X has no column to learn from ({notes})")
        return columns

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.each]

    @property
    def input_names(self) -> list[str]:
        return [column.name + suffix for column in self.each for suffix in column.suffixes]

    @cached_property
    def sources(self) -> np.ndarray:
        """The column behind each of the network's inputs."""
        return np.repeat(range(len(self.each)), [len(column.suffixes) for column in self.each])

    @cached_property
    def indicators(self) -> np.ndarray:
        """Whether each input is a level or a flag."""
        return np.array([each for column in self.each for each in column.indicators], dtype=bool)

    @cached_property
    def levels(self) -> np.ndarray:
        """Whether each input is a level."""
        return np.array([type(column) is Category for column in self.each])[self.sources]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns are the network's inputs as they stand."""
        return all(type(column) is Number and not column.flags_missing for column in self.each)

    def matches_names(self, X: object) -> bool:
        """Whether X's columns are found by their labels. Mere positions can only match numbers."""
        if not is_frame(X):
            return False
        labels = list(X.columns)
        if not self.is_named:
            return set(map(str, labels)) == set(self.names)
        # Compared as text, since False and True equal 0 and 1.
        are_positions = list(map(str, labels)) == list(map(str, range(len(labels))))
        return not are_positions or any(map(str.isdigit, self.names))

    def positions(self, labels: list[Hashable]) -> list[int | None]:
        """Where each column is among the labels: as it was written, or in any case and spacing."""
        texts = [cells.spellings(label) for label in labels]
        if len(labels) == len(self.each) and all(map(list.__contains__, texts, self.names)):
            return list(range(len(labels)))
        exact: dict[str, set[int]] = {}
        loose: dict[str, set[int]] = {}
        names = set(self.names)
        for position, spellings in enumerate(texts):
            for text in spellings:
                index, key = (exact, text) if text in names else (loose, cells.folded(text))
                index.setdefault(key, set()).add(position)
        found = [exact.get(name) or loose.get(cells.folded(name)) or set() for name in self.names]
        needed = [(c.name, at) for c, at in zip(self.each, found, strict=True) if c.suffixes]
        if absent := [name for name, at in needed if not at]:
            listed = ", ".join(map(repr, absent))
            raise ValueError(f"the model needs the column{'s' * (len(absent) > 1)} {listed}")
        for name, at in needed:
            if len(at) > 1 or found.count(at) > 1:
                raise ValueError(f"several columns are named {name!r}; rename all but one")
        return [min(at, default=None) for at in found]

    def select(self, X: Frame) -> Frame:
        """X's columns in the order of the fit. Any column stands in for an absent, ignored one."""
        positions = self.positions(list(X.columns))
        if positions == list(range(len(X.columns))):
            return X
        take = partial(_take_columns, [position or 0 for position in positions])
        return X.map_partitions(take) if is_lazy(X) else take(X)

    def encode(self, X: Frame, for_training: bool = False) -> np.ndarray:
        """The network's inputs. Dask stays lazy, and a memory map stays on disk."""
        if is_lazy(X) and is_frame(X):
            meta = dict.fromkeys(range(len(self.sources)), float)
            encode = partial(self._encode_partition, for_training)
            return X.map_partitions(encode, meta=meta).to_dask_array()
        if is_frame(X):
            return self._encode_frame(for_training, X)
        X = as_rows(X, "X") if is_lazy(X) else X
        if self.is_plain:
            return X
        if self.is_named and any(type(column) not in (Number, Column) for column in self.each):
            raise ValueError("the model was fitted with categories or dates: X must be a DataFrame")
        return map_in_place_of(Columns._encode_matrix, [self], [X])

    def _encode_matrix(self, X: np.ndarray) -> np.ndarray:
        return self._encode_frame(False, pd.DataFrame(X))

    def _encode_partition(self, for_training: bool, frame: Frame) -> Frame:
        return pd.DataFrame(self._encode_frame(for_training, frame), index=frame.index)

    def _encode_frame(self, for_training: bool, frame: Frame) -> np.ndarray:
        if len(frame) == 0:
            return np.empty((0, len(self.sources)))
        if self.is_plain and all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return frame.to_numpy(dtype=float, na_value=np.nan)
        values = [column for _, column in frame.items()]
        parts = _encode_each(self.each, values)
        for column, each, part in zip(self.each, values, parts, strict=True):
            if for_training and type(column) is Category and np.isnan(part).any():
                new = each.iloc[np.argmax(np.isnan(part[:, 0]))]
                warn(
                    f"column {column.name!r}: a new level such as {new!r} is not learnt; fit afresh"
                )
        if for_training and (scored := _scored(self.each)):
            inputs, codes = _scoring_inputs(self.each, values, parts)
            folds = folds_of(inputs, codes)
            for (index, column), levels in zip(scored.items(), codes, strict=True):
                parts[index][levels >= 0] = column.held_out[folds, levels][levels >= 0]
        return np.column_stack(parts)

    def without_mistyped(self, rows: Rows) -> tuple[Columns, Rows]:
        """The encoded training rows without numbers that are far off, and the columns saying so."""
        is_number = np.array([isinstance(column, Number) for column in self.each])[self.sources]
        is_first = np.diff(self.sources, prepend=-1) > 0
        rows, notes = without_mistyped(rows, is_number & is_first)
        each = list(self.each)
        for index, note in notes.items():
            source = self.sources[index]
            each[source] = noting(each[source], note)
            warn(f"column {each[source].name!r}: {note}")
        return replace(self, each=each), rows

    def require_finite(self, inputs: Array) -> None:
        """Raise, naming the column and the fix, if encoded rows hold infinity."""
        if not isinstance(inputs, ag.Tensor) and np.isinf(inputs).any():
            name = self.names[self.sources[np.argwhere(np.isinf(inputs))[0, 1]]]
            raise ValueError(f"X contains infinity in column {name!r}; replace it, or drop its row")

    def relevance(self, squares: np.ndarray) -> np.ndarray | Relevance:
        """Each column's share of the effects, from the square of each input's."""
        effects = np.sqrt(np.bincount(self.sources, squares, len(self.each)))
        shares = read_only(effects / (effects.sum() or 1.0))
        if not self.is_named:
            return shares
        return Relevance(shares, index=self.names, name="relevance", copy=False)

    def treatments(self) -> Frame:
        rows = [(column.kind, len(column.suffixes), column.note) for column in self.each]
        return pd.DataFrame(rows, pd.Index(self.names, name="column"), ["kind", "inputs", "note"])


def _take_columns(positions: list[int], frame: Frame) -> Frame:
    return frame.iloc[:, positions].set_axis(range(len(positions)), axis=1)


def _encode_each(columns: list[Column], values: list[pd.Series]) -> list[np.ndarray]:
    table = {column.name: each for column, each in zip(columns, values, strict=True)}
    return [column.encode(table, each) for column, each in zip(columns, values, strict=True)]


def _scored(columns: list[Column]) -> dict[int, ScoredCategory]:
    return {i: column for i, column in enumerate(columns) if isinstance(column, ScoredCategory)}


def _scoring_inputs(
    columns: list[Column], values: list[pd.Series], parts: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The inputs of the columns that are not scored, and the levels of those that are."""
    scored = _scored(columns)
    inputs = [part[:, :0] if index in scored else part for index, part in enumerate(parts)]
    return np.column_stack(inputs), [column.codes(values[i]) for i, column in scored.items()]


def _sample(X: Frame, t: np.ndarray, weights: np.ndarray | None) -> list[Frame]:
    """Evenly spaced rows that fill one block, or all the rows if there are no more."""
    if is_lazy(X) and is_frame(X):
        lengths = X.map_partitions(len).compute().to_numpy()
        stand_in = np.broadcast_to(0.0, (lengths.sum(), 1))
        _, t, weights = same_rows([stand_in, t, weights], targets="y")
    else:
        stand_in = np.broadcast_to(0.0, (len(X), 1)) if is_frame(X) else X
        stand_in, t, weights = same_rows([stand_in, t, weights], targets="y")
    # Scoring levels needs more rows than measuring numbers does.
    step = -(-len(stand_in) // block_rows_for(X.shape[1] * (1 if is_frame(X) else 8)))
    if is_lazy(X) and is_frame(X):
        import dask

        starts = zip(X.to_delayed(), np.cumsum(lengths) - lengths, strict=True)
        X = dask.delayed(pd.concat)([part.iloc[-start % step :: step] for part, start in starts])
    else:
        X = X.iloc[::step] if is_frame(X) else stand_in[::step]
    return [X, t[::step], None if weights is None else weights[::step]]


def _choose(
    names: list[str],
    n_classes: int,
    in_batches: bool,
    X: Frame,
    t: np.ndarray,
    weights: np.ndarray | None,
) -> list[Column]:
    frame, t = pd.DataFrame(X, copy=False), np.asarray(t, dtype=float)
    if weights is not None and np.any(weights > 0):
        frame, t = frame[weights > 0], t[weights > 0]
    require_finite(t, "y")
    targets = (t == np.arange(n_classes)).astype(float) if n_classes else t
    values = [column for _, column in frame.items()]
    columns = [infer(*each, targets, in_batches) for each in zip(names, values, strict=True)]
    columns = relate_dates(columns, dict(zip(names, values, strict=True)))
    if scored := _scored(columns):
        with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
            inputs, codes = _scoring_inputs(columns, values, _encode_each(columns, values))
        results = score_levels(inputs, codes, [len(c.levels) for c in scored.values()], targets)
        for (index, column), (scores, held_out) in zip(scored.items(), results, strict=True):
            columns[index] = replace(column, scores=scores, held_out=held_out)
    return columns
