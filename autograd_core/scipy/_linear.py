"""Linear equations with a structure that one of SciPy's solvers knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_banded, solveh_banded
from scipy.sparse import csc_array
from scipy.sparse.linalg import spsolve

from autograd_core.graph.errors import UnsupportedError
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api.operands import operand, promoted
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.numpy_api.sparse import SparseTensor, product
from autograd_core.ops.complex import adjoint
from autograd_core.ops.elementwise import is_complex, where
from autograd_core.ops.linalg import like_first
from autograd_core.transforms.implicit import Equation
from autograd_core.typing import Array, ArrayLike, Function


def floats(*items: ArrayLike) -> list[Array]:
    """The items as operands of one floating-point dtype."""
    return [as_float(x) for x in promoted(*map(operand, items))]


@dataclass(frozen=True, repr=False)
class Linear(Equation):
    """The x, shaped like b, for which product(x, *a) = b. Its operands are (b, *a).

    `solver(b, *a)` finds it for plain arrays, and `transposed(g, *a)` solves the transposed
    equation for Tensors too. With `has_columns`, each column of b is an equation by itself.
    """

    product: Function
    solver: Function
    transposed: Function
    has_columns: bool = False

    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return operands[0].shape, operands[0].dtype

    def solve(self, *operands: np.ndarray) -> np.ndarray:
        b = operands[0]
        return np.asarray(self.solver(*operands), b.dtype).reshape(b.shape) if b.size else b

    def residual(self, x: Array, *operands: Array) -> Array:
        return self.product(x, *operands[1:]) - operands[0]

    def solve_transposed(self, g: Array, x: Array, *operands: Array) -> Array:
        return self.transposed(g, *operands[1:])

    def coupled(self, live: Array) -> Array:
        return np.any(live, axis=-2, keepdims=True) if self.has_columns else super().coupled(live)

    def batch(self, operands: Sequence[Array], batched: Sequence[bool]) -> Array:
        if not self.has_columns or any(batched[1:]):
            return super().batch(operands, batched)
        b = moveaxis(operands[0], 0, -1)  # one factorisation serves all, as further columns
        x = self(b.reshape(*b.shape[:-2], b.shape[-2] * b.shape[-1]), *operands[1:])
        return moveaxis(x.reshape(b.shape), -1, 0)


def on_columns(solve: Function, b: Array) -> Array:
    """`solve(b)`, where a vector counts as one column."""
    return solve(b[:, None])[..., 0] if b.ndim == 1 else solve(b)


def shifted(x: Array, rows: int) -> Array:
    """The rows of `x` moved down, or up if `rows` is negative. Zeros fill the gap."""
    size = x.shape[-2]
    before, after = min(max(rows, 0), size), min(max(-rows, 0), size)
    margins = [*[(0, 0)] * (x.ndim - 2), (before, after), (0, 0)]
    return np.pad(x[..., after : size - before, :], margins)


def _band_product(x: Array, bands: Array, upper: int) -> Array:
    terms = [shifted(bands[..., k, :, None] * x, k - upper) for k in range(bands.shape[-2])]
    return sum(terms[1:], terms[0])


def transposed_bands(bands: Array, upper: int) -> Array:
    """The bands of the transposed matrix, in LAPACK's storage."""
    moved = [shifted(bands[..., k, :, None], k - upper) for k in range(bands.shape[-2])]
    return np.concatenate(moved[::-1], axis=-1).mT


def banded(lower: int, upper: int, is_definite: bool = False) -> Linear:
    """The equation whose operands are (b, bands). It raises unless it `is_definite` as claimed."""

    def solver(b: np.ndarray, bands: np.ndarray) -> np.ndarray:
        if is_definite:
            return solveh_banded(bands[..., : upper + 1, :], b, check_finite=False)
        return solve_banded((lower, upper), bands, b, check_finite=False)

    return Linear(
        lambda x, bands: _band_product(x, bands, upper),
        solver,
        lambda g, bands: banded(upper, lower)(g, transposed_bands(bands, upper)),
        has_columns=True,
    )


def solve_sparse(matrix: SparseTensor, b: Array, ordering: str | None = None) -> Array:
    """The X for which `matrix` @ X = b, by SciPy's sparse factorisation."""

    def solver(b: np.ndarray, entries: np.ndarray) -> np.ndarray:
        return spsolve(
            csc_array((entries, (matrix.rows, matrix.columns)), matrix.shape), b, ordering
        )

    equation = Linear(
        lambda x, entries: product(replace(matrix, entries=entries), x),
        solver,
        lambda g, entries: solve_sparse(replace(matrix.T, entries=entries), g, ordering),
        has_columns=True,
    )
    return equation(*floats(b, matrix.entries))


def square(a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Expected a square matrix, but got shape {a.shape}.")
    return a


def refuse(function: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"scipy.linalg.{function} does not take {name}= on Tensors.")


def mirrored(a: Array, lower: bool, hermitian: bool = True) -> Array:
    """The matrix of which one triangle is read."""
    read = np.tri(a.shape[-1], dtype=bool)
    a = where(read if lower else read.T, a, adjoint(a) if hermitian else a.mT)
    return where(read & read.T, a.real, a) if hermitian and is_complex(a) else a


def on_stacks(equation: Linear, b: Array, *coefficients: Array) -> Array:
    """The solution for a `b` that is first broadcast against stacks of coefficients."""
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in (b, *coefficients)])
    return equation(np.broadcast_to(b, stack + b.shape[-2:]), *coefficients)


@dataclass(frozen=True, repr=False)
class OfOneMatrix(Equation):
    def kind(self, *operands: Node) -> tuple[Shape, np.dtype]:
        return like_first(*operands)
