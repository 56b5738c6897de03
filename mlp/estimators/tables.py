"""Checking the shapes of X, y and the weights, with scikit-learn's validation."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeGuard

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array, validate_data

from mlp.data.local import Block
from mlp.data.memory import require_memory
from mlp.data.missing import require_numbers, require_unmasked
from mlp.data.rows import is_lazy
from mlp.data.types import Frame, Table
from mlp.data.validation import as_rows
from mlp.estimators.cells import spellings

MOST_NAMED = 10  # rows in a warning
FAR_TARGETS = (
    "the fit leaves out {}, where the target looks like a code for a missing value, as -999 does; "
    "if it is true, give alpha a number, which fits every row",
    "the fit leaves out {}, where the other rows make the target implausible; "
    "if it is no mistake, predictions lack such extremes",
    "the fit keeps {}, where the target is far from all others but may be true; "
    "that weighs heavily in the mean, so correct or drop any mistake",
)


def is_frame(X: object) -> TypeGuard[Frame]:
    """Whether X is a pandas or a Dask DataFrame."""
    return hasattr(X, "iloc") and getattr(X, "ndim", 0) == 2


def with_named_rows(X: Table) -> Table:
    """A list of Series or dicts as a DataFrame, so that the cells keep their names."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, pd.Series | dict) for row in X):
        return (
            pd.DataFrame([pd.Series(row, dtype=object) for row in X])
            .reset_index(drop=True)
            .infer_objects()
        )
    return X


def as_text(labels: Iterable[Hashable], what: str) -> list[str]:
    """Column names or levels as they are recorded and saved."""
    labels = list(labels)
    texts = list(map(str, labels))
    if len(set(texts)) < len(set(labels)):
        twice = next(text for text in texts if texts.count(text) > 1)
        raise ValueError(f"two {what} are both written {twice!r}; rename one of them")
    return texts


def require_names(labels: Sequence[Hashable], names: Sequence[str], table: str) -> None:
    """Raise unless the columns' labels, of any type, are the recorded names in their order."""
    for position, (label, name) in enumerate(zip(labels, names, strict=True)):
        if name not in spellings(label):
            raise ValueError(
                f"the columns of {table} must have the same names, in the same order, as in fit; "
                f"column {position} is {label!r}, but was {name}"
            )


def check_table(estimator: BaseEstimator, X: Frame, reset: bool) -> Frame:
    """X as a DataFrame or a numeric matrix, with its columns recorded or checked.

    Its values are checked later, a block at a time, wherever they lie.
    """
    if is_frame(X):
        table, described = X, _without_rows(X)
        if not is_lazy(X):
            check_array(np.broadcast_to(0.0, X.shape), ensure_all_finite=False, estimator=estimator)
        elif reset:
            unknown = [name for name in X.select_dtypes("category") if not X[name].cat.known]
            table = X.categorize(unknown) if unknown else X
    elif is_lazy(X):
        table, described = X, _as_matrix(estimator, np.zeros((1, *X.shape[1:]), X.dtype))
    else:
        table, described = _as_matrix(estimator, X), X
    validate_data(estimator, described, reset=reset, skip_check_array=True)
    return table


def _without_rows(frame: Frame) -> Frame:
    """What scikit-learn checks of a DataFrame: its width, and its names if all are strings."""
    if not all(type(name) is str for name in frame.columns):
        return np.empty((0, len(frame.columns)))
    if not is_lazy(frame):
        return frame
    from dask.dataframe.utils import make_meta

    return make_meta(frame)


def _as_matrix(estimator: BaseEstimator, X: Frame) -> np.ndarray | Frame:
    if sparse.issparse(X):
        require_memory(2 * int(np.prod(X.shape)), "X as a dense matrix", "TruncatedSVD first")
        X = X.toarray()
    require_unmasked(X, "X")
    options = {"ensure_all_finite": False, "estimator": estimator, "input_name": "X"}
    matrix = check_array(X, dtype=None, **options)
    if matrix.dtype.kind in "biuf":
        return X if isinstance(X, np.memmap) else matrix
    cells = np.asarray(X, dtype=object)
    if any(isinstance(cell, str) for cell in cells.flat):
        return pd.DataFrame(cells).infer_objects()
    require_numbers(matrix, "X")
    return check_array(X, dtype=float, **options)


def as_numbers(values: Table, name: str) -> np.ndarray:
    """Targets or weights as a vector or a matrix of numbers. Dask stays lazy."""
    if is_lazy(values):
        return as_rows(values, name)
    require_numbers(values, name)
    return check_array(values, ensure_2d=False, dtype=float, input_name=name)


def check_sample_weight(sample_weight: Table | None) -> np.ndarray | None:
    """A vector of floats, or None."""
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must hold one number a row; got shape {weights.shape}")
    return weights.astype(float)


def warn(message: str) -> None:
    """Say that some of the data are not used as they stand."""
    warnings.warn(message, DataConversionWarning, stacklevel=2)


def warn_far_targets(positions: Sequence[np.ndarray], X: Table, y: Table) -> None:
    """Name the rows of each kind in `FAR_TARGETS`, by their index if they have one."""
    index = next((x.index for x in (y, X) if isinstance(x, pd.Series | pd.DataFrame)), None)
    for rows, message in zip(positions, FAR_TARGETS, strict=True):
        shown = rows[:MOST_NAMED]
        names = ", ".join(map(str, shown if index is None else index[shown]))
        more = f" and {len(rows) - len(shown):,} more" if len(rows) > len(shown) else ""
        if names:
            warn(message.format(f"row{'s' * (len(rows) > 1)} {names}{more}"))


def with_targets(
    X: Table, y: Frame, sample_weight: Table | None
) -> tuple[np.ndarray | None, Block]:
    """The positions of the rows that have a target, or None if all do, and those rows."""
    rows, given = _rows_with_targets(y), {"X": X, "y": y, "sample_weight": sample_weight}
    if rows is None:
        return None, list(given.values())
    taken = [_take_rows(values, rows, len(y), name) for name, values in given.items()]
    warn(f"the target is missing in {len(y) - len(rows):,} of {len(y):,} rows, which are left out")
    return rows, taken


def _rows_with_targets(y: Table) -> np.ndarray | None:
    """The positions of the rows whose target is neither missing nor blank, or None for all."""
    if is_lazy(y) or sparse.issparse(y) or np.ma.isMaskedArray(y):
        return None
    require_unmasked(y, "y")
    # Among strings, NumPy would turn NaN into the label "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim not in (1, 2) or not values.size:
        return None
    is_missing = pd.isna(values)
    if values.dtype.kind in "OU":
        is_missing |= np.vectorize(lambda cell: isinstance(cell, str) and not cell.strip())(values)
    has_target = ~is_missing.reshape(len(values), -1).any(axis=1)
    if not has_target.any():
        raise ValueError("Input y contains NaN or a missing value in every row")
    return None if has_target.all() else np.flatnonzero(has_target)


def _take_rows(values: Frame | None, rows: np.ndarray, n_rows: int, name: str) -> Table | None:
    """These rows, of `n_rows` in all."""
    if values is None:
        return None
    if is_lazy(values):
        raise ValueError("y contains missing values (NaN); drop those rows from the Dask data")
    values = sparse.csr_array(values) if sparse.issparse(values) else values
    length = values.shape[0] if hasattr(values, "shape") else len(values)
    if length != n_rows:
        raise ValueError(f"{name} has {length} rows but y has {n_rows}")
    if hasattr(values, "iloc"):
        taken = values.iloc[rows]
    else:
        taken = values[rows] if hasattr(values, "shape") else [values[row] for row in rows]
    if name == "y" and np.asarray(taken).dtype == object:  # Missing values made it so.
        is_pandas = hasattr(taken, "iloc")
        return taken.astype(object).infer_objects() if is_pandas else np.array(list(taken))
    return taken
