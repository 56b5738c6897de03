"""Sums and maps over blocks of rows: the one route to data in memory, on disk or on a cluster."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import autograd_core as ag

# What one block's intermediate arrays may hold: 32 MB.
BLOCK_FLOATS = 2**22


def block_rows_for(floats_per_row: int, budget: int = 0) -> int:
    """How many rows fit in `BLOCK_FLOATS`, or in `budget` floats if that is more."""
    return max(1, max(BLOCK_FLOATS, budget) // floats_per_row)


def is_lazy(array: Any) -> bool:
    """Whether this is a Dask collection. Nobody can hold one without having imported Dask."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(array)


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
