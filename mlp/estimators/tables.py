"""Tables as users hold them, turned into rows of floats by scikit-learn's validation."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

import autograd_core as ag
from mlp.data.memory import require_memory
from mlp.data.rows import is_lazy

# So few rows gain nothing from being spread, and in one chunk they are summed as in memory.
ONE_CHUNK_ROWS = 30_000


def chunk_proof(statistic: Any, n_rows: int) -> Any:
    """A statistic of a long table, rounded so that the order of its sums leaves no trace.

    Training amplifies a difference in the last bit a billion times.
    """
    if n_rows <= ONE_CHUNK_ROWS:
        return statistic
    mantissa, exponent = np.frexp(statistic)
    return np.ldexp(np.round(mantissa, 6), exponent)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or a Dask DataFrame."""
    return hasattr(X, "iloc") and X.ndim == 2


@dataclass(frozen=True)
class Columns:
    """Each column's name and, for a `category` column, its levels as text (otherwise None).

    A numeric column is one input of the network, and a category is one input for each level.
    """

    names: list[str]
    levels: list[list[str] | None]

    @classmethod
    def of(cls, X: Any) -> Columns:
        if not is_frame(X):
            names = getattr(X, "columns", range(X.shape[1]))
            return cls(list(map(str, names)), [None] * X.shape[1])
        levels = [
            list(map(str, dtype.categories)) if dtype == "category" else None for dtype in X.dtypes
        ]
        return cls(list(map(str, X.columns)), levels)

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

    def encode(self, X: Any) -> Any:
        """The network's inputs. Dask stays lazy, and a memory map stays on disk."""
        if is_lazy(X) and is_frame(X):
            return X.map_partitions(self._encode_partition, meta=self._empty()).to_dask_array()
        if is_frame(X):
            return self._encode_frame(X)
        if self.has_categories:
            raise ValueError("the model was fitted with category columns, so X must be a DataFrame")
        return X

    def _empty(self) -> dict[int, type]:
        return dict.fromkeys(range(len(self.sources)), float)

    def _encode_partition(self, frame: Any) -> Any:
        return type(frame)(self._encode_frame(frame), index=frame.index)

    def _encode_frame(self, frame: Any) -> np.ndarray:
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

    def require_finite(self, inputs: Any) -> None:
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


def _text(name: Any, example: Any) -> ValueError:
    return ValueError(
        f"X contains text in column {str(name)!r} (such as {str(example)!r}); convert it to "
        "numbers, drop it, or make it a category of a DataFrame with .astype('category')"
    )


def _numbers(column: Any, name: str) -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise ValueError(
            f"column {name!r} of X has dtype {column.dtype}; convert it to real numbers, or drop it"
        )
    if column.isna().any():
        raise _missing(name)
    if column.dtype.kind not in "biuf":
        for value in column:
            if isinstance(value, str | bytes):
                raise _text(name, value)
    return column.to_numpy(dtype=float)


def _one_hot(column: Any, name: str, levels: list[str]) -> np.ndarray:
    if column.isna().any():
        raise _missing(name)
    column = column.astype("category").cat.remove_unused_categories()
    present = list(map(str, column.cat.categories))
    if unknown := [level for level in present if level not in levels]:
        raise ValueError(
            f"column {name!r} of X has the category {unknown[0]!r}, which was not one of its "
            "categories in fit; drop those rows, or fit again with it"
        )
    require_memory(2 * len(column) * len(levels), f"encoding column {name!r}", "fewer categories")
    encoder = OneHotEncoder(categories=[levels], sparse_output=False)
    return encoder.fit_transform(np.array(present, dtype=object)[:, None])[column.cat.codes]


def check_table(estimator: Any, X: Any, reset: bool) -> Any:
    """X as a DataFrame or a numeric matrix, with its columns recorded or checked.

    Its values are checked for NaN later, a block at a time, wherever they lie.
    """
    if is_lazy(X):
        return _check_lazy(estimator, X, reset)
    if is_frame(X):
        table = X
        check_array(np.broadcast_to(0.0, X.shape), ensure_all_finite=False, estimator=estimator)
    else:
        table = _as_matrix(estimator, X)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return table


def _check_lazy(estimator: Any, X: Any, reset: bool) -> Any:
    if is_frame(X):
        validate_data(estimator, X._meta, reset=reset, skip_check_array=True)
        unknown = [name for name in X.select_dtypes("category") if not X[name].cat.known]
        return X.categorize(unknown) if reset and unknown else X
    stand_in = _as_matrix(estimator, np.zeros((1, *X.shape[1:]), X.dtype))
    validate_data(estimator, stand_in, reset=reset, skip_check_array=True)
    return X


def _as_matrix(estimator: Any, X: Any) -> np.ndarray:
    if sparse.issparse(X):
        require_memory(2 * int(np.prod(X.shape)), "X as a dense matrix", "TruncatedSVD first")
        X = X.toarray()
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    options = {"ensure_all_finite": False, "estimator": estimator, "input_name": "X"}
    matrix = check_array(X, dtype=None, **options)
    if matrix.dtype.kind in "biuf":
        return X if isinstance(X, np.memmap) else matrix
    for (_, index), value in np.ndenumerate(np.asarray(X, dtype=object)):
        if isinstance(value, str | bytes):
            raise _text(getattr(X, "columns", range(index + 1))[index], value)
    return check_array(X, dtype=float, **options)


def as_array(values: Any) -> Any:
    """A Dask Series or DataFrame as a Dask array. Anything else stays as it is."""
    if not hasattr(values, "to_dask_array"):
        return values
    with warnings.catch_warnings():
        # String labels become objects, which is what is wanted.
        warnings.filterwarnings("ignore", "Dask currently has limited support")
        return values.to_dask_array()


def computed(*columns: Any) -> list[Any]:
    """The columns in this process's memory, whether or not they were on Dask."""
    return [column.compute() if is_lazy(column) else column for column in columns]


def check_sample_weight(sample_weight: Any) -> Any:
    """A vector of floats, or None."""
    if sample_weight is None:
        return None
    if is_lazy(sample_weight):
        weights = as_array(sample_weight)
    else:
        weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must hold one number a row; got shape {weights.shape}")
    return weights.astype(float)


def same_rows(X: Any, t: Any, sample_weight: Any) -> list[Any]:
    """The three arrays, checked to be equally long, and all on Dask if any of them is."""
    arrays = [X, t] if sample_weight is None else [X, t, sample_weight]
    if on_dask := any(map(is_lazy, arrays)):
        from mlp.data.cluster import with_known_rows

        arrays = list(map(with_known_rows, arrays))
    check_consistent_length(*arrays)
    if len(arrays[0]) == 0:
        raise ValueError("X is empty: it has no rows")
    if on_dask and len(arrays[0]) <= ONE_CHUNK_ROWS:
        arrays = [array.rechunk(-1) for array in arrays]
    return [*arrays, None][:3]
