"""Keeping rows together after a Dask merge, sort or shuffle.

Dask gives the rows of a shuffled partition in the order in which they happen to arrive. It also
optimises `frame[["x"]]` and `frame.y` apart, into two shuffles, whose orders then differ.
"""

import functools
import re
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.core import get_dependencies
from dask.task_spec import Task

import autograd_core as ag
from mlp.data.local import Block
from mlp.data.types import ArrayLike, Frame

# Dask's names for the tasks that gather a partition's rows: in their order of arrival, or in any
# order that depends on how the graph was optimised.
_UNORDERED = re.compile("diskshuffle|shuffle-barrier")
_GATHERING = re.compile(f"{_UNORDERED.pattern}|taskshuffle|simpleshuffle|broadcastjoin")
# And for those whose rows depend on where the partitions begin and end.
_BY_PARTITION = re.compile(b"(merge|sample)-[0-9a-f]{32}")


def paired(columns: Block) -> Block:
    """The columns, cut from a single run of any shuffle that lies behind them."""
    ordered = list(filter(_has_order, columns))
    shuffles, *others = map(_shuffles, ordered)
    # An array has been optimised already, so its files can no longer be left apart.
    fixed = [] if all(map(_is_frame, ordered)) else ordered
    groupings = {_file_groups(x.optimize() if _is_frame(x) else x) for x in fixed}
    if any(other != shuffles for other in others) or len(groupings) > 1:
        raise ValueError(
            "the inputs, targets and weights cannot be paired: Dask gives the rows of a merge, "
            "sample, sort or shuffle in no fixed order, and these do not share one. Pass them all "
            "as columns of one Dask DataFrame, or persist() it before taking arrays from it"
        )
    if not shuffles and len({x.optimize().npartitions for x in columns if _is_frame(x)}) < 2:
        return columns
    # Dask groups files by the columns read, and the rows of a sample or a merge follow the groups.
    # So leave files apart, and shuffle by tasks, whose order is repeatable.
    with dask.config.set({"optimization.tune.active": False, "dataframe.shuffle.method": "tasks"}):
        columns = [_frozen(x if shuffles else x.optimize()) if _is_frame(x) else x for x in columns]
    is_unordered = any(map(_UNORDERED.search, shuffles))
    return dask.persist(*columns, optimize_graph=False) if is_unordered else columns


def with_index(
    result: Any, method: ag.typing.Function, others: Mapping[str, object], X: Frame
) -> Any:
    """The lazy `method(X, **others)`, as Series or DataFrames if X's rows have no fixed order."""
    if not (_file_groups(X) or _shuffles(X)):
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


def _has_order(x: object) -> bool:
    """Whether the order of the rows matters, as that of equal weights does not."""
    return x is not None and not (isinstance(x, np.ndarray) and np.all(x == x.flat[:1]))


def _is_frame(x: object) -> bool:
    return dask.is_dask_collection(x) and hasattr(x, "map_partitions")


def _frozen(frame: Frame) -> Frame:
    """The frame with its present tasks, which Dask can no longer optimise into others."""
    import dask.dataframe as dd

    keys = frame.__dask_keys__()
    # A new name, so that a cluster cannot answer with one column of an earlier run.
    name, divisions = f"paired-{uuid.uuid4().hex}", (None,) * (len(keys) + 1)
    return dd.from_graph(
        dict(frame.__dask_graph__()), dd.utils.make_meta(frame), divisions, keys, name
    )


def _shuffles(x: Any) -> set[str]:
    """The name of each shuffle that x has yet to run. A persisted one gathers nothing more."""
    graph = dict(x.__dask_graph__()) if dask.is_dask_collection(x) else {}
    names = {key: _name(key) for key in graph}
    gathering = (key for key, name in names.items() if _GATHERING.search(name))
    return {names[key] for key in gathering if len(get_dependencies(graph, key)) > 1}


def _file_groups(x: Any) -> frozenset[int]:
    """In how many groups of Parquet files each sample or merge behind x is made."""
    graph = dict(x.__dask_graph__()) if dask.is_dask_collection(x) else {}
    if not any("parquet" in _name(key) for key in graph):
        return frozenset()
    tasks: dict[str, list[object]] = {}
    for key, task in graph.items():
        if isinstance(task, Task):
            tasks.setdefault(_name(key), []).append(task)
    # A fused task's name may leave out some of its parts, but its pickle has them all.
    return frozenset(
        len(each) for each in tasks.values() if _BY_PARTITION.search(cloudpickle.dumps(each[0]))
    )


def _name(key: object) -> str:
    return key[0] if isinstance(key, tuple) else str(key)
