"""Keeping rows together after a Dask merge, sort or shuffle.

Dask gives the rows of a shuffled partition in the order in which they happen to arrive. It also
optimises `frame[["x"]]` and `frame.y` apart, into two shuffles, whose orders then differ.
"""

import functools
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import get_dependencies
from dask.typing import Key
from dask.utils import key_split

import autograd_core as ag
from mlp.data.local import Block
from mlp.data.types import ArrayLike, Frame

# Dask's names for the tasks that move rows, and for the one that waits until all have arrived.
_MOVES_ROWS = re.compile("shuffle|merge|join")
_BARRIER = re.compile("(shuffle-)?barrier")


def paired(columns: Block) -> Block:
    """The columns, cut from a single run of any shuffle that lies behind them."""
    given = [column for column in columns if column is not None]
    graphs = list(map(_graph, given))
    if not any(_MOVES_ROWS.search(key_split(key)) for graph in graphs for key in graph):
        return columns
    unordered, *others = map(_unordered_shuffles, graphs)
    if any(other != unordered for other in others):
        raise ValueError(
            "the inputs, targets and weights cannot be paired: Dask gives the rows of a merge, "
            "sort or shuffle in another order each time, and these do not share one. Pass them all "
            "as columns of one Dask DataFrame, or persist() it before taking arrays from it"
        )
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):  # whose order is repeatable
        columns = [_unoptimised(x) if _is_frame(x) else x for x in columns]
    return dask.persist(*columns, optimize_graph=False) if unordered else columns


def with_index(
    result: Any, method: ag.typing.Function, others: Mapping[str, object], X: Frame
) -> Any:
    """The lazy `method(X, **others)`, as Series or DataFrames if X's rows have no fixed order."""
    if not _unordered_shuffles(_graph(X)):
        return result
    function = functools.partial(method, **others)
    if isinstance(result, da.Array):
        return _by_partition(result, lambda rows: function(X=rows), X)

    def item(number: int, rows: Frame) -> np.ndarray:
        return function(X=rows)[number]

    return type(result)(
        _by_partition(array, functools.partial(item, number), X)
        for number, array in enumerate(result)
    )


def _by_partition(like: da.Array, function: Callable[[Frame], ArrayLike], X: Frame) -> Frame:
    import pandas as pd

    if like.ndim > 2:
        raise ValueError(
            "Dask gives the rows of a merge, sort or shuffle in another order each time, so this "
            "array could not be matched with them; persist() the DataFrame first"
        )
    kind = pd.Series if like.ndim == 1 else pd.DataFrame
    empty = np.empty((0, *like.shape[1:]), like.dtype)

    def labelled(rows: Frame) -> Frame:
        return kind(np.asarray(function(rows)) if len(rows) else empty, index=rows.index)

    return X.map_partitions(labelled, meta=labelled(dask.dataframe.utils.make_meta(X)))


def _is_frame(x: object) -> bool:
    return dask.is_dask_collection(x) and hasattr(x, "map_partitions")


def _unoptimised(frame: Frame) -> Frame:
    """The frame as a fixed graph, which shares its tasks with the other columns of its source."""
    import dask.dataframe as dd

    keys = frame.__dask_keys__()
    # A new name, so that a cluster cannot answer with one column of an earlier run.
    name, divisions = f"paired-{uuid.uuid4().hex}", (None,) * (len(keys) + 1)
    return dd.from_graph(_graph(frame), dd.utils.make_meta(frame), divisions, keys, name)


def _graph(x: Any) -> dict[Key, object]:
    return dict(x.__dask_graph__()) if dask.is_dask_collection(x) else {}


def _unordered_shuffles(graph: dict[Key, object]) -> set[object]:
    """The name of each shuffle that gathers its rows in their order of arrival."""
    barriers = {key for key in graph if _BARRIER.fullmatch(key_split(key))}
    return {
        key[0] if isinstance(key, tuple) else key
        for key in graph
        if barriers and barriers & get_dependencies(graph, key)
    }
