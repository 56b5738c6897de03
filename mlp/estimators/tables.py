"""Tables as users hold them, turned into rows of floats by scikit-learn's validation."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_array, validate_data

import autograd_core as ag
from mlp.data.memory import require_memory
from mlp.data.missing import require_numbers, require_unmasked
from mlp.data.rows import is_lazy
from mlp.data.types import Array, Frame, Table
from mlp.data.validation import as_rows


def is_frame(X: object) -> TypeGuard[Frame]:
    """Whether X is a pandas or a Dask DataFrame."""
    return hasattr(X, "iloc") and getattr(X, "ndim", 0) == 2


def as_text(labels: Iterable[Hashable], what: str) -> list[str]:
    """Column names or levels as they are recorded and saved."""
    labels = list(labels)
    texts = list(map(str, labels))
    if len(set(texts)) < len(set(labels)):
        twice = next(text for text in texts if texts.count(text) > 1)
        raise ValueError(f"two {what} are both written {twice!r}; rename one of them")
    return texts


def _spellings(label: Hashable) -> list[str]:
    """The text of the label and of those equal to it: a merge turns 1 into 1.0."""
    if isinstance(label, numbers.Real) and float(label).is_integer():
        whole = int(float(label))
        return [str(each) for each in (label, whole, float(whole), bool(whole)) if each == label]
    return [str(label)]


def require_names(labels: Sequence[Hashable], names: Sequence[str], table: str) -> None:
    """Raise unless the columns' labels, of any type, are the recorded names in their order."""
    for position, (label, name) in enumerate(zip(labels, names, strict=True)):
        if name not in _spellings(label):
            raise ValueError(
                f"the columns of {table} must have the same names, in the same order, as in fit; "
                f"column {position} is {label!r}, but was {name}"
            )


@dataclass(frozen=True)
class Columns:
    """Each column's name and, for a `category` column, its levels as text (otherwise None).

    A numeric column is one input of the network, and a category is one input for each level.
    """

    names: list[str]
    levels: list[list[str] | None]
    is_named: bool  # False if the names are only the positions of an array's columns

    @classmethod
    def of(cls, X: Frame) -> Columns:
        names = as_text(getattr(X, "columns", range(X.shape[1])), "columns of X")
        if not is_frame(X):
            return cls(names, [None] * len(names), is_named=False)
        levels = [
            as_text(dtype.categories, f"levels of column {name!r}") if dtype == "category" else None
            for name, dtype in zip(names, X.dtypes, strict=True)
        ]
        return cls(names, levels, is_named=True)

    @property
    def has_categories(self) -> bool:
        return any(self.levels)

    @property
    def sources(self) -> np.ndarray:
        """The column behind each of the network's inputs."""
        return np.repeat(range(len(self.names)), [len(each or [0]) for each in self.levels])

    @property
    def input_names(self) -> list[str]:
        return [
            name + suffix
            for name, levels in zip(self.names, self.levels, strict=True)
            for suffix in [f"_{level}" for level in levels or ()] or [""]
        ]

    def encode(self, X: Frame) -> np.ndarray:
        """The network's inputs. Dask stays lazy, and a memory map stays on disk."""
        if is_frame(X) and self._is_comparable(list(X.columns)):
            require_names(X.columns, self.names, "X")
        if is_lazy(X) and is_frame(X):
            meta = dict.fromkeys(range(len(self.sources)), float)
            return X.map_partitions(self._encode_partition, meta=meta).to_dask_array()
        if is_frame(X):
            return self._encode_frame(X)
        if self.has_categories:
            raise ValueError("the model was fitted with category columns, so X must be a DataFrame")
        return as_rows(X, "X") if is_lazy(X) else X

    def _is_comparable(self, labels: list[Hashable]) -> bool:
        """Whether the labels can contradict the names. Mere positions contradict only numbers."""
        if not self.is_named:
            return set(map(str, labels)) == set(self.names)
        return labels != list(range(len(labels))) or any(map(str.isdigit, self.names))

    def _encode_partition(self, frame: Frame) -> Frame:
        return type(frame)(self._encode_frame(frame), index=frame.index)

    def _encode_frame(self, frame: Frame) -> np.ndarray:
        if len(frame) == 0:
            return np.empty((0, len(self.sources)))
        if not self.has_categories and all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return frame.to_numpy(dtype=float, na_value=np.nan)
        columns = zip(self.names, self.levels, frame.items(), strict=True)
        return np.column_stack(
            [
                _one_hot(column, name, levels) if levels else _numbers(column, name)
                for name, levels, (_, column) in columns
            ]
        )

    def require_finite(self, inputs: Array) -> None:
        """Raise, naming the column and the fix, if encoded rows hold NaN or infinity."""
        if isinstance(inputs, ag.Tensor) or np.isfinite(inputs).all():
            return
        row, index = np.argwhere(~np.isfinite(inputs))[0]
        name = self.names[self.sources[index]]
        if np.isnan(inputs[row, index]):
            raise _missing(name)
        raise ValueError(f"X contains infinity in column {name!r}; replace it, or drop those rows")


def _missing(name: str) -> ValueError:
    return ValueError(
        f"X contains missing values (NaN) in column {name!r}; drop those rows with dropna(), or "
        "fill them with fillna() or scikit-learn's SimpleImputer"
    )


def _text(name: object, example: object) -> ValueError:
    return ValueError(
        f"X contains text in column {str(name)!r} (such as {str(example)!r}); convert it to "
        "numbers, drop it, or make it a category of a DataFrame with .astype('category')"
    )


def _numbers(column: Frame, name: str) -> np.ndarray:
    if column.dtype.kind == "c":
        raise ValueError(f"column {name!r} of X is complex; convert it to real numbers, or drop it")
    if column.isna().any():
        raise _missing(name)
    if column.dtype.kind not in "biuf":
        require_numbers(column, f"column {name!r} of X")
        for value in column:
            if isinstance(value, str | bytes):
                raise _text(name, value)
    return column.to_numpy(dtype=float)


def _one_hot(column: Frame, name: str, levels: list[str]) -> np.ndarray:
    if column.isna().any():
        raise _missing(name)
    column = column.astype("category").cat.remove_unused_categories()
    known = set(levels)
    present = [
        next((text for text in _spellings(level) if text in known), str(level))
        for level in column.cat.categories
    ]
    if unknown := [level for level in present if level not in known]:
        raise ValueError(
            f"column {name!r} of X has the category {unknown[0]!r}, which was not one of its "
            "categories in fit; drop those rows, or fit again with it"
        )
    require_memory(2 * len(column) * len(levels), f"encoding column {name!r}", "fewer categories")
    encoder = OneHotEncoder(categories=[levels], sparse_output=False)
    return encoder.fit_transform(np.array(present, dtype=object)[:, None])[column.cat.codes]


def check_table(estimator: BaseEstimator, X: Frame, reset: bool) -> Frame:
    """X as a DataFrame or a numeric matrix, with its columns recorded or checked.

    Its values are checked for NaN later, a block at a time, wherever they lie.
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


def _as_matrix(estimator: BaseEstimator, X: Frame) -> np.ndarray:
    if sparse.issparse(X):
        require_memory(2 * int(np.prod(X.shape)), "X as a dense matrix", "TruncatedSVD first")
        X = X.toarray()
    require_unmasked(X, "X")
    options = {"ensure_all_finite": False, "estimator": estimator, "input_name": "X"}
    matrix = check_array(X, dtype=None, **options)
    if matrix.dtype.kind in "biuf":
        return X if isinstance(X, np.memmap) else matrix
    for (_, index), value in np.ndenumerate(np.asarray(X, dtype=object)):
        if isinstance(value, str | bytes):
            raise _text(getattr(X, "columns", range(index + 1))[index], value)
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
