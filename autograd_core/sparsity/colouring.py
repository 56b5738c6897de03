"""Grouping the columns, or rows, of a pattern so that one pass serves each group.

Columns that share no row can be added up in one forward pass and told apart again (Curtis, Powell
and Reid), and likewise rows in a reverse pass. A few full rows would leave no two columns apart, so
the longest rows go to reverse mode.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Colouring(NamedTuple):
    """The pass for each column in forward mode, and each row in reverse mode; -1 for none."""

    columns: np.ndarray
    rows: np.ndarray

    @property
    def passes(self) -> int:
        return sum(int(each.max(initial=-1)) + 1 for each in self)


def colour_rows(pattern: sparse.csr_array) -> np.ndarray:
    """For each row in turn, the first colour that none of its columns has met."""
    met = [0] * pattern.shape[1]  # a set of colours, as bits
    indices, colours = memoryview(pattern.indices), []
    for start, end in pairwise(memoryview(pattern.indptr)):
        columns, taken = indices[start:end], 0
        for column in columns:
            taken |= met[column]
        first_free = ~taken & (taken + 1)
        for column in columns:
            met[column] |= first_free
        colours.append(first_free.bit_length() - 1 if end > start else -1)
    return np.array(colours, np.int32)


def _split_at(pattern: sparse.csr_array, longest: int) -> Colouring:
    """Forward mode for rows of up to `longest` entries, and reverse mode for the others."""
    is_long = np.diff(pattern.indptr) > longest
    rows = np.full(pattern.shape[0], -1, np.int32)
    rows[is_long] = colour_rows(pattern[is_long])
    return Colouring(colour_rows(pattern[~is_long].T.tocsr()), rows)


def colour(pattern: sparse.csr_array, forward: bool = True) -> Colouring:
    """A colouring that needs few passes. Without `forward` they are all in reverse mode."""
    lengths = np.diff(pattern.indptr)
    # Rows of one length at most, and then twice that, and so on.
    limits = [0, *2 ** np.unique(np.frexp(lengths - 1)[1])] if forward else [0]

    def fewest_passes(limit: int) -> int:
        crowding = np.bincount(pattern.indices[np.repeat(lengths > limit, lengths)])
        return lengths[lengths <= limit].max(initial=0) + crowding.max(initial=0)

    return _split_at(pattern, min(limits, key=fewest_passes))
