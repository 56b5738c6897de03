"""Sums and maps over blocks of rows that this process holds, in memory or in a memory map."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

import autograd_core as ag

T = TypeVar("T")
# Equally long arrays, or None for one that is absent. The first is always present.
Block: TypeAlias = Sequence[Any]


def split(arrays: Block, block_rows: int) -> Iterator[Block]:
    """The same rows of every array, `block_rows` at a time, left where they lie.

    None stays None. Arrays without rows give one empty block.
    """
    if len(arrays[0]) <= block_rows:
        yield arrays
        return
    for start in range(0, len(arrays[0]), block_rows):
        yield [None if x is None else x[start : start + block_rows] for x in arrays]


def on_block(function: Callable[..., T], args: Sequence[object], block: Block) -> T:
    """`function(*args, *block)` with contiguous float64 arrays."""
    return function(*args, *map(_contiguous, block))


def _contiguous(x: object) -> object:
    return x if x is None or isinstance(x, ag.Tensor) else np.ascontiguousarray(x, dtype=float)


def add(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two equally nested sequences of arrays."""
    if isinstance(first, tuple | list):
        return tuple(map(add, first, second))
    return first + second


def sum_rows(
    function: Callable[..., T], args: Sequence[object], arrays: Block, block_rows: int
) -> T:
    terms = (on_block(function, args, block) for block in split(arrays, block_rows))
    return functools.reduce(add, terms)


def map_rows(
    function: ag.typing.Function, args: Sequence[object], arrays: Block, block_rows: int
) -> np.ndarray:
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
