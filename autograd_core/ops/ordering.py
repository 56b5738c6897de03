"""Positions that come from the order of the elements along the last axis."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from autograd_core.graph.primitive import Primitive
from autograd_core.ops.layout import with_batch
from autograd_core.ops.opaque import along_last_axis
from autograd_core.typing import Array, Function

_INDEX = np.dtype(np.intp)

POSITIONS: dict[Function, Primitive] = {
    function: along_last_axis(function.__name__, partial(function, axis=-1))
    for function in (np.argmax, np.argmin, np.nanargmax, np.nanargmin)
}

argsort = along_last_axis(
    "argsort", lambda a: np.argsort(a, kind="stable"), lambda a: (a.shape, _INDEX)
)


def _search(a: np.ndarray, v: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    found = np.empty(v.shape, _INDEX)
    for row in np.ndindex(a.shape[:-1]):
        found[row] = np.searchsorted(a[row], v[row], side)
    return found


def _search_batch(args: Sequence[Array], batched: Sequence[bool], side: str) -> Array:
    return searchsorted(*(with_batch(args, batched) if args[0].ndim > 1 else args), side=side)


# Each row of a serves the part of v that has the same leading indices.
searchsorted = Primitive(
    "searchsorted", _search, lambda a, v, side: (v.shape, _INDEX), batch=_search_batch
)
