"""Warnings of two slips that run without an error and give a wrong fit."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Protocol

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FEWEST_ROWS = 3  # smaller squares are more likely matrices of parameters than rows of data
# What mixtures and nearest neighbours do with each row of a square, and no norm or total does.
_ROW_MODELS = {"log", "log1p", "logsumexp", "min"}
# Library functions give these constants of their argument's shape, which are no data.
_MASKING = {"where", "multiply"}


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class Node(Protocol):
    """What is read of the nodes behind a Tensor."""

    serial: int
    shape: tuple[int, ...]
    value: np.ndarray
    params: dict[str, object]

    @property
    def inputs(self) -> Sequence["Node"]: ...

    @property
    def primitive(self) -> _Named: ...

    @property
    def size(self) -> int: ...


def nodes_behind(result: Node) -> list[Node]:
    """In the order of recording."""
    nodes, seen = [result], {result}
    for node in nodes:
        for each in node.inputs:
            if each not in seen:
                seen.add(each)
                nodes.append(each)
    return sorted(nodes, key=lambda node: node.serial)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def mean_for_sum(node: Node) -> str | None:
    """A warning if a negative log likelihood is the mean over the rows."""
    while node.primitive.name in ("negative", "reshape"):
        node = node.inputs[0]
    if node.primitive.name != "divide" or node.inputs[0].primitive.name != "sum":
        return None
    total, count = node.inputs
    rows = total.inputs[0].size
    if count.inputs or count.size != 1 or not count.value == rows >= _FEWEST_ROWS:
        return None
    return (
        f"The negative log likelihood is a mean over {rows} rows, so the standard errors are "
        f"{rows**0.5:.3g} times too large. Return the sum. If the divisor is not the number of "
        "rows, divide before summing."
    )


def column_against_vector(nodes: Sequence[Node]) -> str | None:
    """A warning if a column (N, 1) and a vector (N,) have been broadcast to N x N.

    A pairwise model does that on purpose, and shows it: it pairs a vector with itself or with
    another result, combines the square with N x N data, or reduces it to a result for each row,
    which then meets other data or is a mixture's likelihood.
    """
    for rows in sorted({node.shape[0] for node in nodes if _joins_column_and_vector(node)}):
        if not _is_pairwise_model(nodes, rows):
            return (
                f"The function combines arrays of shapes ({rows}, 1) and ({rows},), which NumPy "
                f"broadcasts to ({rows}, {rows}), so every row is compared with every other. If "
                "rows should be matched one to one, flatten the column with .ravel(). If all "
                f"pairs are meant, give the vector the shape (1, {rows})."
            )
    return None


def _joins_column_and_vector(node: Node) -> bool:
    if len(node.shape) != 2 or not node.shape[0] == node.shape[1] >= _FEWEST_ROWS:
        return False
    given = {_given_shape(each): each for each in node.inputs}
    vector, column = given.get(node.shape[:1]), given.get((node.shape[0], 1))
    if vector is None or column is None:
        return False
    return not (vector.inputs and [each.shape for each in column.inputs] == [vector.shape])


def _is_pairwise_model(nodes: Sequence[Node], rows: int) -> bool:
    pairs_a_vector_with_itself = True
    from_square: set[Node] = set()
    for node in nodes:
        data = [_given_shape(each) for each in node.inputs if not each.inputs]
        if (rows, rows) in data and node.primitive.name not in _MASKING:
            return True
        if node.shape == (rows, rows) and node.inputs:
            parts = [each.value.ravel() for each in node.inputs if each.size == rows]
            pairs_a_vector_with_itself &= not parts or (
                len(parts) == 2 and np.allclose(parts[0], parts[1])
            )
        elif from_square.isdisjoint(node.inputs):
            continue
        from_square.add(node)
        if node.size == rows and node.primitive.name in _ROW_MODELS:
            return True
        arrays = [each for each in node.inputs if each.size > 1 and each.value.dtype.kind == "f"]
        reduced = [each for each in arrays if each in from_square and each.size < rows * rows]
        if reduced and not from_square.issuperset(arrays):
            return True
    return pairs_a_vector_with_itself


def _given_shape(node: Node) -> tuple[int, ...]:
    """A distribution broadcasts its data beforehand, which leaves equal rows or columns."""
    if not node.inputs and len(node.shape) == 2 and min(node.shape) > 1:
        if np.all(node.value[:, 0] == node.value.T):
            return (len(node.value), 1) if np.any(node.value != node.value[0]) else ()
        if np.all(node.value == node.value[0]):
            return node.shape[1:]
    return node.shape
