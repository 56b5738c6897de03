"""Sums and maps over blocks of rows: the one route to data in memory, on disk or on a cluster."""

from __future__ import annotations

import copy
import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, ParamSpec, TypeGuard, TypeVar

import numpy as np

import autograd_core as ag
from mlp.data import local
from mlp.data.local import Block, split

P = ParamSpec("P")
T = TypeVar("T")

# What one block's intermediate arrays may hold: 32 MB.
BLOCK_FLOATS = 2**22


class Rows(NamedTuple):
    """Inputs (N, D), targets (N, K) and weights (N,), which are all on Dask if one of them is."""

    X: np.ndarray
    t: np.ndarray
    sample_weight: np.ndarray | None = None

    def take(self, index: np.ndarray | slice) -> Rows:
        """These rows of each array."""
        X, t, weights = self
        return Rows(X[index], t[index], None if weights is None else weights[index])

    def sample(self, count: int, rng: np.random.Generator) -> Rows:
        """`count` random rows, or all if there are no more."""
        if len(self.X) <= count:
            return self
        sample = self.take(np.sort(rng.choice(len(self.X), count, replace=False)))
        return Rows._make(np.asarray(x) if isinstance(x, np.memmap) else x for x in sample)


def block_rows_for(floats_per_row: int, budget: int = 0) -> int:
    """How many rows fit in `BLOCK_FLOATS`, or in `budget` floats if that is more."""
    return max(1, max(BLOCK_FLOATS, budget) // floats_per_row)


def is_lazy(array: object) -> TypeGuard[Any]:
    """Whether this is a Dask collection. Nobody can hold one without having imported Dask."""
    if isinstance(array, np.ndarray | ag.Tensor):  # and so jit need not look into Dask
        return False
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(array)


def _holder(arrays: Block) -> ModuleType:
    """`local` or `cluster`, which have the same three functions."""
    if not is_lazy(arrays[0]):
        return local
    from mlp.data import cluster

    return cluster


def on_block(function: Callable[..., T], args: Sequence[object], block: Block) -> T:
    """`function(*args, *block)` with contiguous float64 arrays, run where the block lies."""
    return _holder(block).on_block(function, args, block)


def sum_rows(
    function: Callable[..., T], args: Sequence[object], arrays: Block, block_rows: int
) -> T:
    """The sum over blocks of `function(*args, *block)`: an array, or nested sequences of them.

    >>> sum_rows(lambda power, x: np.sum(x**power), [2], [np.arange(4)], block_rows=3)
    np.float64(14.0)
    """
    return _holder(arrays).sum_rows(function, args, arrays, block_rows)


def map_rows(
    function: ag.typing.Function, args: Sequence[object], arrays: Block, block_rows: int
) -> np.ndarray:
    """`function(*args, *block)` for every block, joined along the rows. Lazy on Dask arrays.

    >>> map_rows(np.multiply, [2], [np.arange(4)], block_rows=3)
    array([0., 2., 4., 6.])
    """
    return _holder(arrays).map_rows(function, args, arrays, block_rows)


def in_memory(function: Callable[..., T], rows: Rows, *args: object) -> T:
    """`function(rows, *args)` on all these rows at once. On Dask they stay on one worker."""
    if not is_lazy(rows.X):
        return function(Rows._make(x if x is None else np.asarray(x) for x in rows), *args)
    import dask

    return dask.delayed(lambda *arrays: function(Rows(*arrays), *args))(*rows).compute()


def blocks(arrays: Block, block_rows: int) -> Iterator[Block]:
    """Each block of `split`, brought into this process's memory."""
    return (on_block(lambda *block: block, (), block) for block in split(arrays, block_rows))


def paired(*columns: object) -> Block:
    """The same data, with row n of each still belonging together if Dask has shuffled them."""
    if not any(map(is_lazy, columns)):
        _require_one_order(columns)
        return columns
    from mlp.data import shuffles

    return shuffles.paired(columns)


def _require_one_order(columns: Block) -> None:
    """Raise for pandas objects that hold the same rows in different orders."""
    indexes = [x.index for x in columns if hasattr(type(x), "iloc")]
    for first, other in itertools.pairwise(indexes):
        if len(first) == len(other) and not first.equals(other) and set(first) == set(other):
            raise ValueError(
                "the inputs, targets and weights have the same index in different orders; align "
                "them, as in y.loc[X.index], or call .to_numpy() to pair them by position"
            )


def same_rows(arrays: Block, targets: str) -> Rows:
    """The three arrays, checked to be equally long, and all on Dask if any of them is."""
    if any(map(is_lazy, arrays)):
        from mlp.data import cluster

        arrays = [None if x is None else cluster.with_known_rows(x) for x in arrays]
    for name, array in zip(["X", targets, "sample_weight"], arrays, strict=True):
        if array is not None and len(array) != len(arrays[0]):
            raise ValueError(f"X has {len(arrays[0])} rows but {name} has {len(array)}")
    if len(arrays[0]) == 0:
        raise ValueError("X is empty: it has no rows")
    return Rows(*arrays)


def keeps_index(method: Callable[P, T]) -> Callable[P, T]:
    """For a method with a result for each row of its argument X, which Dask may have shuffled.

    Such rows have no fixed order, so an array of results could not be matched with them.
    The results are then a Dask Series or DataFrame with X's index.
    """
    names = method.__code__.co_varnames
    position = names.index("X")

    @functools.wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        result = method(*args, **kwargs)
        X = args[position] if position < len(args) else kwargs["X"]
        if not (hasattr(type(X), "map_partitions") and is_lazy(X)):
            return result
        from mlp.data import shuffles

        # A lazy result belongs to the model and the weights as they are now.
        named = dict(zip(names, args, strict=False)) | kwargs
        others = {name: copy.copy(value) for name, value in named.items() if name != "X"}
        return shuffles.with_index(result, method, others, X)

    return wrapper


def keeps_rows_apart(function: ag.typing.Function, *samples: np.ndarray) -> bool:
    """Whether the first row's result is the same without the others, as blocks of rows require."""
    with np.errstate(all="ignore"):
        together = function(*[sample.copy() for sample in samples])
        alone = function(*[sample[:1].copy() for sample in samples])
    return np.shape(alone) == together[:1].shape and np.allclose(
        alone, together[:1], equal_nan=True
    )
