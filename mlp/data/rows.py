"""Sums and maps over blocks of rows: the one route to data in memory, on disk or on a cluster."""

import copy
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

import autograd_core as ag

P = ParamSpec("P")
T = TypeVar("T")

# What one block's intermediate arrays may hold: 32 MB.
BLOCK_FLOATS = 2**22


def block_rows_for(floats_per_row: int, budget: int = 0) -> int:
    """How many rows fit in `BLOCK_FLOATS`, or in `budget` floats if that is more."""
    return max(1, max(BLOCK_FLOATS, budget) // floats_per_row)


def is_lazy(array: Any) -> bool:
    """Whether this is a Dask collection. Nobody can hold one without having imported Dask."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(array)


def paired(*columns: Any) -> Sequence[Any]:
    """The same data, with row n of each still belonging together if Dask has shuffled them."""
    if not any(map(is_lazy, columns)):
        return columns
    from mlp.data import shuffles

    return shuffles.paired(columns)


def keeps_index(method: Callable[P, T]) -> Callable[P, T]:
    """For a method with a result for each row of its argument X, which Dask may have shuffled.

    Such rows have no fixed order, so an array of results could not be matched with them.
    The results are then a Dask Series or DataFrame with X's index.
    """
    position = method.__code__.co_varnames.index("X")

    @functools.wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        result = method(*args, **kwargs)
        X = args[position] if position < len(args) else kwargs["X"]
        if not (is_lazy(X) and hasattr(X, "map_partitions")):
            return result
        from mlp.data import shuffles

        # A lazy result belongs to the model and the weights as they are now.
        named: dict[str, Any] = dict(zip(method.__code__.co_varnames, args, strict=False)) | kwargs
        others = {name: copy.copy(value) for name, value in named.items() if name != "X"}
        return shuffles.with_index(result, functools.partial(method, **others), X)

    return wrapper


def keeps_rows_apart(function: Callable[..., Any], *samples: np.ndarray) -> bool:
    """Whether the first row's result is the same without the others, as blocks of rows require."""
    with np.errstate(all="ignore"):
        together = function(*[sample.copy() for sample in samples])
        alone = function(*[sample[:1].copy() for sample in samples])
    return np.shape(alone) == together[:1].shape and np.allclose(
        alone, together[:1], equal_nan=True
    )


def split(arrays: Sequence[Any], block_rows: int) -> Iterator[Sequence[Any]]:
    """The same rows of every array, `block_rows` at a time, left where they lie.

    None stays None. Arrays without rows give one empty block.
    """
    if len(arrays[0]) <= block_rows:
        yield arrays
        return
    for start in range(0, len(arrays[0]), block_rows):
        yield [None if x is None else x[start : start + block_rows] for x in arrays]


def on_block(function: Callable[..., Any], args: Sequence[Any], block: Sequence[Any]) -> Any:
    """`function(*args, *block)` with contiguous float64 arrays, run where the block lies."""
    if is_lazy(block[0]):
        from mlp.data import cluster

        return cluster.on_block(function, args, block)
    return function(*args, *map(_contiguous, block))


def _contiguous(x: Any) -> Any:
    return x if x is None or isinstance(x, ag.Tensor) else np.ascontiguousarray(x, dtype=float)


def blocks(arrays: Sequence[Any], block_rows: int) -> Iterator[Sequence[Any]]:
    """Each block of `split`, brought into this process's memory."""
    return (on_block(lambda *block: block, (), block) for block in split(arrays, block_rows))


def sum_rows(
    function: Callable[..., Any], args: Sequence[Any], arrays: Sequence[Any], block_rows: int
) -> Any:
    """The sum over blocks of `function(*args, *block)`: an array, or nested sequences of them.

    >>> sum_rows(lambda power, x: np.sum(x**power), [2], [np.arange(4)], block_rows=3)
    np.float64(14.0)
    """
    if is_lazy(arrays[0]):
        from mlp.data import cluster

        return cluster.sum_chunks(function, args, arrays, block_rows)
    terms = (on_block(function, args, block) for block in split(arrays, block_rows))
    return functools.reduce(add, terms)


def add(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two equally nested sequences of arrays."""
    if isinstance(first, tuple | list):
        return tuple(map(add, first, second))
    return first + second


def map_rows(
    function: Callable[..., Any], args: Sequence[Any], arrays: Sequence[Any], block_rows: int
) -> Any:
    """`function(*args, *block)` for every block, joined along the rows. Lazy on Dask arrays.

    >>> map_rows(np.multiply, [2], [np.arange(4)], block_rows=3)
    array([0., 2., 4., 6.])
    """
    if is_lazy(arrays[0]):
        from mlp.data import cluster

        return cluster.map_chunks(function, args, arrays, block_rows)
    parts = (on_block(function, args, block) for block in split(arrays, block_rows))
    first = next(parts)
    if len(first) == len(arrays[0]):
        return first
    # Filling one array takes half the memory of concatenating the parts.
    joined = np.zeros_like(first, shape=(len(arrays[0]), *first.shape[1:]))
    joined[:block_rows] = first
    for number, part in enumerate(parts, start=1):
        joined[number * block_rows : (number + 1) * block_rows] = part
    return joined
