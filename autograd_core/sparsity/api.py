"""sparse_jacobian and sparse_hessian: a few passes, each of which gives many columns or rows."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from autograd_core.graph.errors import UnsupportedError
from autograd_core.guards.tracing import untraced
from autograd_core.jitting.api import Compiled
from autograd_core.ops.elementwise import cast
from autograd_core.sparsity.colouring import colour
from autograd_core.sparsity.pattern import pattern_of
from autograd_core.transforms.derivatives import grad
from autograd_core.transforms.jacobians import summed_rows
from autograd_core.transforms.recording import (
    Recording,
    argnums_partial,
    array_if_numbers,
    require_real,
)
from autograd_core.transforms.wrapping import transformation
from autograd_core.typing import Argnums, Array, Function, P

# The entries, their columns, where each row starts, and the shape.
Parts = tuple[Array, np.ndarray, np.ndarray, tuple[int, int]]


def sparse_jacobian(
    fun: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False
) -> Compiled[P, Any]:
    """The compiled function J[i, j] = df[i]/dx[j], as a `scipy.sparse.csr_array`.

    i and j count the elements of f(x) and x in order, through any containers. The pattern comes
    from the graph, so it holds for every x, and an entry that is zero at this x is stored too.

    >>> sparse_jacobian(lambda x: np.diff(x**2))(np.array([1.0, 2.0, 3.0])).toarray()
    array([[-2.,  4.,  0.],
           [ 0., -4.,  6.]])
    """
    return _SparseResult(nonzeros(fun, argnums, has_aux))


def sparse_hessian(
    fun: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False
) -> Compiled[P, Any]:
    """The compiled function H[i, j] = d²f/dx[i]dx[j] of a scalar f. See `sparse_jacobian`.

    >>> sparse_hessian(lambda x: np.sum(x**3))(np.ones(1000)).nnz
    1000
    """
    return sparse_jacobian(grad(fun, argnums, has_aux), argnums, has_aux)


_empty = lru_cache(maxsize=8)(sparse.csr_array)


class _SparseResult(Compiled):
    """Compiled code gives a matrix's parts, which are put together here."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._transform = _SparseResult  # type: ignore[assignment]

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return _assembled(*super().__call__(*args, **kwargs))

    def quietly(self, /, *args: object, **kwargs: object) -> object:
        return _assembled(*super().quietly(*args, **kwargs))

    def if_compiled(self, /, *args: object, **kwargs: object) -> object:
        return (found := super().if_compiled(*args, **kwargs)) and _assembled(*found)


def _assembled(parts: Parts, *aux: object) -> object:
    matrix = copy.copy(_empty(parts[-1]))  # the constructor's checks take as long as a small call
    matrix.data, matrix.indices, matrix.indptr = parts[:-1]
    return (matrix, *aux) if aux else matrix


@transformation
def nonzeros(fun: Function, argnums: Argnums, has_aux: bool) -> Function:
    def wrapper(*args: object, **kwargs: object) -> tuple[object, ...]:
        function, chosen = argnums_partial(fun, argnums, args, kwargs)
        recording = Recording(function, [array_if_numbers(x) for x in chosen], has_aux)
        return _parts(recording), *([recording.aux] if has_aux else [])

    return wrapper


@untraced
def _parts(recording: Recording) -> Parts:
    require_real(
        [*recording.inputs, *recording.outputs],
        "Sparse derivatives need real arguments and results. Use the real and imaginary parts.",
    )
    pattern = pattern_of(recording.inputs, recording.outputs)
    height, width = pattern.shape
    colouring, blocks = colour(pattern), []
    try:
        if colouring.columns.max(initial=-1) >= 0:
            blocks.append(_products(recording.transposed(), colouring.columns))
    except UnsupportedError:  # a user's rule has no forward mode
        colouring = colour(pattern, forward=False)
    forward_size = blocks[0].size if blocks else 0
    if colouring.rows.max(initial=-1) >= 0:
        blocks.append(_products(recording, colouring.rows))

    columns = pattern.indices.astype(np.intp)
    rows = np.repeat(np.arange(height), np.diff(pattern.indptr))
    by_column, by_row = (each.astype(np.intp) for each in colouring)
    places = np.where(
        by_row[rows] < 0,
        by_column[columns] * height + rows,
        forward_size + by_row[rows] * width + columns,
    )
    dtype = np.result_type(np.float32, *[node.dtype for node in recording.inputs])
    entries = cast(np.concatenate(blocks)[places], dtype) if blocks else np.zeros(0, dtype)
    index = np.int32 if max(pattern.nnz, width) < 2**31 else np.int64
    return entries, columns.astype(index), pattern.indptr.astype(index), (height, width)


def _products(recording: Recording, colours: np.ndarray) -> Array:
    """For each colour in turn, the sum of the Jacobian's rows that have it."""
    count = int(colours.max()) + 1
    blocks = [block[:count].reshape(count, -1) for block in summed_rows(recording, colours)]
    return np.concatenate(blocks, axis=1).ravel()
