"""Patterns of arrays, and how they move when elements are picked, repeated or added up."""

import math
from typing import TypeAlias

import numpy as np
from scipy import sparse

from autograd_core.graph.node import Shape

# A row for each element of an array, which is True at the inputs that it depends on.
Pattern: TypeAlias = sparse.csr_array

# About 10 GB, with the indices and the values of the matrix that would follow.
MOST_ENTRIES = 200_000_000


def numbered(shape: Shape) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def require_sparse(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise MemoryError(
            f"This derivative is not sparse: it has about {entries:,} entries, and the limit is "
            f"{MOST_ENTRIES:,}. A sum or mean that feeds every element does that. Use products "
            "with it instead: ag.jvp, ag.vjp or ag.hvp."
        )


def links(targets: np.ndarray, sources: np.ndarray, rows: int, columns: int) -> Pattern:
    """The matrix with an entry at each (target, source). A negative source stands for none."""
    targets, sources = (each.ravel() for each in np.broadcast_arrays(targets, sources))
    if not (kept := sources >= 0).all():
        targets, sources = targets[kept], sources[kept]
    return Pattern((np.ones(len(sources), bool), (targets, sources)), shape=(rows, columns))


def picked(pattern: Pattern, sources: np.ndarray) -> Pattern:
    """The rows at `sources`, in order."""
    require_sparse(np.diff(pattern.indptr)[sources].sum())
    return pattern[np.ravel(sources)]


def linked(pattern: Pattern, targets: np.ndarray, sources: np.ndarray, size: int) -> Pattern:
    """`size` rows, in which row `targets[i]` includes row `sources[i]` of `pattern`."""
    joining = links(targets, sources, size, pattern.shape[0])
    require_sparse(min(np.diff(pattern.indptr)[joining.indices].sum(), size * pattern.shape[1]))
    return joining @ pattern


def spread(pattern: Pattern, own: Shape, shape: Shape) -> Pattern:
    """The pattern of an array of shape `own`, broadcast to `shape`."""
    if math.prod(own) == math.prod(shape):
        return pattern
    return picked(pattern, np.broadcast_to(numbered(own), shape))


def merged(pattern: Pattern, own: Shape, shape: Shape) -> Pattern:
    """The pattern of an array of shape `own`, summed to `shape`."""
    return linked(pattern, numbered(shape), numbered(own), math.prod(shape))
