"""Warns when a column (N, 1) and a vector (N,) have been broadcast to N x N by mistake.

A pairwise model makes such an array on purpose, and shows it: it turns a vector of its own into
the column, pairs a vector with itself, combines the array with N x N data, or goes on to use its
rows and columns.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_core as ag

_FEWEST_ROWS = 3  # smaller squares are more likely matrices of parameters than rows of data
_CALLERS_BELOW_THE_USER = 4


def warn_of_broadcasting(result: object) -> None:
    """Look through the graph behind a function's `result`."""
    if not isinstance(result, ag.Tensor):
        return
    nodes = [result.node]
    seen = set(nodes)
    for node in nodes:
        nodes += (new := set(node.inputs) - seen)
        seen |= new
    for rows in sorted({node.shape[0] for node in nodes if _joins_column_and_vector(node)}):
        if not _is_pairwise_model(nodes, rows):
            warnings.warn(
                f"The function combines arrays of shapes ({rows}, 1) and ({rows},), which NumPy "
                f"broadcasts to ({rows}, {rows}), so every row is compared with every other. If "
                "rows should be matched one to one, flatten the column with .ravel(). If all "
                f"pairs are meant, give the vector the shape (1, {rows}).",
                stacklevel=_CALLERS_BELOW_THE_USER,
            )


def _joins_column_and_vector(node: Any) -> bool:
    if len(node.shape) != 2 or not node.shape[0] == node.shape[1] >= _FEWEST_ROWS:
        return False
    vector, column = node.shape[:1], (node.shape[0], 1)
    given = [each.shape for each in node.inputs if [i.shape for i in each.inputs] != [vector]]
    return column in given and vector in [each.shape for each in node.inputs]


def _is_pairwise_model(nodes: Iterable[Any], rows: int) -> bool:
    square, pairs_a_vector_with_itself = (rows, rows), True
    for node in nodes:
        data = {each.shape for each in node.inputs if not each.inputs}
        is_made_from_square = any(each.shape == square for each in node.inputs)
        if square in data or (is_made_from_square and node.size not in (1, rows * rows)):
            return True
        if node.shape == square:
            parts = [each.value.ravel() for each in node.inputs if each.size == rows]
            pairs_a_vector_with_itself &= not parts or (len(parts) == 2 and np.allclose(*parts))
    return pairs_a_vector_with_itself
