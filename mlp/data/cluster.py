"""The sums and maps of `rows` on Dask arrays: a task for each chunk, where the chunk lies."""

import copy
import functools
import math
import operator
import warnings
from collections.abc import Sequence
from typing import TypeAlias

import cloudpickle
import dask
import dask.array as da
import distributed
import numpy as np

import autograd_core as ag
from mlp.data import local
from mlp.data.local import Block
from mlp.data.types import ArrayLike, Check, Frame

Function: TypeAlias = ag.typing.Function

# Partial sums are added this many at a time, in an order that no scheduling can change.
FAN_IN = 8


def as_array(collection: Frame, check: Check) -> da.Array:
    """A Dask array, Series or DataFrame as an array, whose chunks are checked as they are read."""
    if hasattr(collection, "to_dask_array"):
        with warnings.catch_warnings():
            # Strings and nullable numbers become objects, which is what is wanted.
            warnings.filterwarnings("ignore", "Dask currently has limited support")
            collection = collection.to_dask_array()
    empty = np.empty((0,) * collection.ndim, collection.dtype)
    return collection.map_blocks(functools.partial(_checked, check), meta=empty)


def _checked(check: Check, chunk: np.ndarray) -> np.ndarray:
    check(chunk)
    return np.asarray(chunk)


def with_known_rows(array: ArrayLike) -> da.Array:
    """A Dask array whose chunks' lengths are known, which a filter or a DataFrame leaves open."""
    lazy = da.asarray(array)
    return lazy.copy().compute_chunk_sizes() if np.isnan(lazy.shape[0]) else lazy


def place(arrays: Block) -> Block:
    """Aligned arrays that stay on the cluster's workers, if there is a cluster.

    Dask recomputes a lost worker's chunks, and spills to disk those that do not fit in memory.
    Without a cluster the arrays stay lazy, and each pass reads them from their source.
    """
    arrays = _align(arrays)
    try:
        distributed.default_client()
    except ValueError:
        return arrays
    return list(dask.persist(*arrays))


def sum_rows(function: Function, args: Sequence[object], arrays: Block, block_rows: int) -> object:
    """`local.sum_rows` on every chunk, added up on the workers."""
    # One node holds the weights, so that they travel once to each worker and not with each task.
    job = dask.delayed(_job(local.sum_rows, function, args, block_rows=block_rows))
    terms = [dask.delayed(operator.call)(job, *chunks) for chunks in _chunks(arrays)]
    while len(terms) > 1:
        groups = (terms[start : start + FAN_IN] for start in range(0, len(terms), FAN_IN))
        terms = [dask.delayed(functools.reduce)(local.add, group) for group in groups]
    return terms[0].compute()


def map_rows(
    function: Function, args: Sequence[object], arrays: Block, block_rows: int
) -> da.Array:
    """`local.map_rows` on every chunk, lazily."""
    job, arrays = _job(local.map_rows, function, args, block_rows=block_rows), _align(arrays)
    with np.errstate(all="ignore"):
        sample = job(*[None if x is None else np.zeros((1, *x.shape[1:])) for x in arrays])
    operands: list[object] = []
    for number, array in enumerate(arrays):
        axes = None if array is None else ("row", f"columns of {number}")[: array.ndim]
        operands += [array, axes]
    new_axes = {f"axis {axis}": length for axis, length in enumerate(sample.shape[1:])}
    return da.blockwise(
        job,
        ("row", *new_axes),
        *operands,
        new_axes=new_axes,
        concatenate=True,
        meta=sample[:0],
    )


def on_block(function: Function, args: Sequence[object], block: Block) -> object:
    """`local.on_block` as one task, whichever chunks the block's rows come from."""
    return dask.delayed(_job(local.on_block, function, args))(*block).compute()


class _Code(bytes):
    """A pickled function or network, which each process loads, and so compiles, only once."""


_load = functools.lru_cache(maxsize=64)(cloudpickle.loads)


def _job(
    over_rows: Function, function: Function, args: Sequence[object], **options: int
) -> Function:
    """A function of a chunk of each array."""
    if any(isinstance(arg, ag.Tensor) for arg in args):
        raise TypeError(
            "a graph cannot be recorded across Dask tasks; use the Objective's own "
            "value_and_grad, hvp and hessian, or compute() the data first"
        )
    # The caller may write to its arrays before a lazy result is computed, hence the copies.
    call = [_Code(cloudpickle.dumps(x)) if callable(x) else copy.copy(x) for x in (function, *args)]
    return functools.partial(_run, functools.partial(over_rows, **options), call)


def _run(over_rows: Function, call: Block, *chunks: np.ndarray | None) -> object:
    function, *args = (_load(x) if isinstance(x, _Code) else x for x in call)
    return over_rows(function, args, chunks)


def _align(arrays: Block) -> Block:
    """The arrays cut at the same rows as the first, into whole rows, without empty chunks."""
    first, *others = arrays
    if all(array is None for array in others):
        return [first.rechunk(dict.fromkeys(range(1, first.ndim), -1)), *others]
    arrays = [None if array is None else with_known_rows(array) for array in arrays]
    lengths = tuple(length for length in arrays[0].chunks[0] if length) or (0,)
    if len(set(lengths)) > 2:  # Each length is compiled separately, so even them out.
        (lengths,) = da.core.normalize_chunks(
            math.ceil(sum(lengths) / len(lengths)), [sum(lengths)]
        )
    return [None if x is None else x.rechunk((lengths, *x.shape[1:])) for x in arrays]


def _chunks(arrays: Block) -> list[Block]:
    arrays = _align(arrays)
    nones = [None] * arrays[0].numblocks[0]
    columns = [nones if array is None else array.to_delayed().ravel() for array in arrays]
    return list(zip(*columns, strict=True))
