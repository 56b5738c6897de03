"""Solving with a sparse curvature, and the diagonal of its inverse without the rest."""

from collections import Counter

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

# A row with more than this many times the root of the size is eliminated last, as AMD does.
_LONG_ROW = 10


class Factors:
    """matrix = L D L', in an order that keeps L sparse. Raises unless it is positive definite."""

    def __init__(self, matrix: sparse.sparray) -> None:
        matrix = sparse.csc_array(matrix)
        self._order = _elimination_order(matrix)
        self._lu = _unpivoted(matrix[self._order][:, self._order], "NATURAL")
        self._pivots = self._lu.U.diagonal()
        if not (np.all(self._pivots > 0) and np.array_equal(self._lu.perm_r, self._lu.perm_c)):
            raise np.linalg.LinAlgError("The curvature is not positive definite.")

    def solve(self, b: np.ndarray) -> np.ndarray:
        x = np.empty(b.shape)
        x[self._order] = self._lu.solve(b[self._order])
        return x

    def inverse_diagonal(self) -> np.ndarray:
        """By Takahashi's recurrence, which needs the inverse only where L has entries."""
        lower = sparse.tril(self._lu.L, -1, "csc")
        lower.sort_indices()
        rows = np.split(lower.indices, lower.indptr[1:-1])
        entries = np.split(lower.data, lower.indptr[1:-1])
        # A column's rows lie among its parent's, once those that SciPy drops as zeros are put back.
        below = list(rows)
        for each in below:
            if len(each) > 1:
                below[each[0]] = np.union1d(below[each[0]], each[1:])
        waiting = Counter(each[0] for each in below if len(each))
        blocks: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # of the inverse, with their rows
        diagonal = 1 / self._pivots
        for column in reversed(range(len(rows))):
            block = np.empty((len(own := below[column]) + 1,) * 2)
            if len(own):
                waiting[parent := own[0]] -= 1
                held, outer = blocks[parent] if waiting[parent] else blocks.pop(parent)
                places, multipliers = held.searchsorted(own), np.zeros(len(own))
                multipliers[own.searchsorted(rows[column])] = entries[column]
                block[1:, 1:] = outer[places][:, places]
                block[0, 1:] = block[1:, 0] = -block[1:, 1:] @ multipliers
                diagonal[column] -= block[0, 1:] @ multipliers
            block[0, 0] = diagonal[column]
            if waiting[column]:
                blocks[column] = np.append(column, own), block
        result = np.empty(len(rows))
        result[self._order] = diagonal[self._lu.perm_c]
        return result


def _unpivoted(matrix: sparse.csc_array, ordering: str) -> SuperLU:
    try:
        return splu(matrix, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from None


def _elimination_order(matrix: sparse.csc_array) -> np.ndarray:
    """Minimum degree, but for long rows, on which that would take quadratic time."""
    is_long = np.diff(matrix.indptr) > _LONG_ROW * np.sqrt(matrix.shape[0])
    short = np.flatnonzero(~is_long)
    if len(short):
        short = short[np.argsort(_unpivoted(matrix[short][:, short], "MMD_AT_PLUS_A").perm_c)]
    return np.append(short, np.flatnonzero(is_long))
