"""Linear algebra on small matrices, written out entry by entry.

A matrix is a list of rows, and an entry is an array over the whole stack. So these functions are
elementwise, and the later passes keep one matrix in registers or run a stack across vector lanes.
They follow LAPACK's unblocked algorithms. Wherever rounding alone might decide whether LAPACK
raises, they leave the call to NumPy.
"""

import operator
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from autograd_core.transforms.recheck import required
from autograd_core.typing import Array

Matrix = list[list[Array]]

# A pivot this small beside the terms that it is the difference of may be nothing but rounding.
CANCELLED = 2.0**-44


def provided(conditions: Iterable[Array], values: Sequence[Array]) -> list[Array]:
    """`values`, none of which can be used without a check that the conditions hold."""
    holds = required(reduce(operator.and_, conditions))
    return [np.where(holds, x, 0) for x in values]


def _swap(condition: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return np.where(condition, y, x), np.where(condition, x, y)


def _less(x: Array, terms: Iterable[Array]) -> Array:
    return reduce(operator.sub, terms, x)


class LU(NamedTuple):
    rows: Matrix  # U, and below it L without its diagonal of ones
    swaps: Sequence[tuple[int, int, Array]]  # two rows, and whether they changed places

    @property
    def pivots(self) -> list[Array]:
        return [row[k] for k, row in enumerate(self.rows)]

    def signed(self, x: Array) -> Array:
        """x times the permutation's determinant."""
        is_odd = reduce(operator.xor, [swapped for _, _, swapped in self.swaps], np.False_)
        return np.where(is_odd, -x, x)

    def are_regular(self) -> list[Array]:
        """Whether each pivot is finite and clear of zero. LAPACK alone knows where NaN spreads."""
        tests: list[Array] = []
        for k, row in enumerate(self.rows):
            terms = sum(np.abs(row[j] * self.rows[j][k]) for j in range(k))
            size = np.abs(row[k])
            tests.append((size > CANCELLED * terms + np.finfo(float).tiny) & (size < np.inf))
        return tests

    def are_moderate(self) -> list[Array]:
        """Whether no product of the pivots can overflow or underflow."""
        limit = 2.0 ** (np.finfo(float).maxexp // (len(self.rows) + 1))
        return [~(x > limit) & ~((x < 1 / limit) & (x > 0)) for x in map(np.abs, self.pivots)]


def lu(a: Matrix) -> LU:
    """Gaussian elimination with partial pivoting, which passes over a column of zeros."""
    rows, swaps = [list(row) for row in a], []
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            larger = np.abs(rows[i][k]) > np.abs(rows[k][k])
            pairs = [_swap(larger, x, y) for x, y in zip(rows[k], rows[i], strict=True)]
            rows[k], rows[i] = map(list, zip(*pairs, strict=True))
            swaps.append((k, i, larger))
        pivot = np.where(rows[k][k] == 0, 1, rows[k][k])
        for row in rows[k + 1 :]:
            row[k] = row[k] / pivot
            for j in range(k + 1, len(rows)):
                row[j] = row[j] - row[k] * rows[k][j]
    return LU(rows, swaps)


def transpose(a: Matrix) -> Matrix:
    return [list(column) for column in zip(*a, strict=True)]


def substitute(a: Matrix, b: Sequence[Array], lower: bool, unit: bool = False) -> list[Array]:
    """The rows of x in t @ x = b, for one triangle t of a. With `unit`, its diagonal is ones."""
    x: dict[int, Array] = {}
    for i in range(len(a)) if lower else reversed(range(len(a))):
        rest = _less(b[i], [a[i][j] * known for j, known in x.items()])
        x[i] = rest if unit else rest / a[i][i]
    return [x[i] for i in range(len(a))]


def permuted(factors: LU, b: Sequence[Array], back: bool = False) -> list[Array]:
    rows = list(b)
    for k, i, swapped in reversed(factors.swaps) if back else factors.swaps:
        rows[k], rows[i] = _swap(swapped, rows[k], rows[i])
    return rows


def forward(factors: LU, b: Sequence[Array]) -> list[Array]:
    """b after the row operations that turned the matrix into U."""
    return substitute(factors.rows, permuted(factors, b), lower=True, unit=True)


def forward_transposed(factors: LU, b: Sequence[Array]) -> list[Array]:
    rows = substitute(transpose(factors.rows), b, lower=False, unit=True)
    return permuted(factors, rows, back=True)


def solve(factors: LU, b: Sequence[Array], transposed: bool) -> list[Array]:
    if transposed:
        return forward_transposed(factors, substitute(transpose(factors.rows), b, lower=True))
    return substitute(factors.rows, forward(factors, b), lower=False)


def cholesky(a: Matrix) -> Matrix:
    """The rows of the lower factor, each as far as the diagonal."""
    rows: Matrix = []
    are_positive = []
    for i, given in enumerate(a):
        row = substitute(rows, given, lower=True)
        pivot = _less(given[i], [x * x for x in row])
        are_positive.append(pivot > CANCELLED * np.abs(given[i]))
        rows.append([*row, np.sqrt(pivot)])
    return [provided(are_positive, row) for row in rows]


def by_minors(a: Sequence[Sequence[Array | None]], directions: Sequence[Matrix]) -> Matrix:
    """The cofactors of a, differentiated along each direction, by Laplace's expansion.

    This divides by nothing, so a singular matrix is no special case. An entry of None is zero.
    """
    Indices = tuple[int, ...]

    def without(items: Indices, item: int) -> Indices:
        return tuple(each for each in items if each != item)

    @cache
    def minor(rows: Indices, columns: Indices, unused: Indices) -> Array | None:
        """Each `unused` direction gives one of the rows, and a gives the others."""
        if len(unused) > len(rows):
            return None
        if not rows:
            return np.ones(())
        total = None
        for source, left in [(a, unused), *[(directions[k], without(unused, k)) for k in unused]]:
            for place, j in enumerate(columns):
                entry = source[rows[0]][j]
                if entry is None:
                    continue
                if (rest := minor(rows[1:], without(columns, j), left)) is not None:
                    term = -(entry * rest) if place % 2 else entry * rest
                    total = term if total is None else total + term
        return total

    every, unused = tuple(range(len(a))), tuple(range(len(directions)))
    minors = [[minor(without(every, i), without(every, j), unused) for j in every] for i in every]
    return [
        [np.zeros(()) if x is None else -x if (i + j) % 2 else x for j, x in enumerate(row)]
        for i, row in enumerate(minors)
    ]


def cofactors(factors: LU, directions: Sequence[Matrix]) -> Matrix:
    """Those of U, taken back through the row operations. Its minors suffer little cancellation."""
    upper = [[x if j >= i else None for j, x in enumerate(y)] for i, y in enumerate(factors.rows)]
    turned = [transpose([forward(factors, x) for x in transpose(each)]) for each in directions]
    columns = [forward_transposed(factors, x) for x in transpose(by_minors(upper, turned))]
    are_moderate = factors.are_moderate()
    return [provided(are_moderate, list(map(factors.signed, row))) for row in transpose(columns)]
