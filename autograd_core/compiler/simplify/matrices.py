"""Linear algebra becomes elementwise work on a small matrix's entries, or else calls to LAPACK."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce

import numpy as np

from autograd_core.compiler.simplify import decompositions, elimination
from autograd_core.compiler.simplify.builder import Builder, rewrites
from autograd_core.compiler.simplify.elimination import LU, Matrix, provided
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import RESULT, Primitive
from autograd_core.ops import determinant, linalg, spectral
from autograd_core.ops.elementwise import broadcast_shape
from autograd_core.ops.layout import expand
from autograd_core.ops.slicing import embed
from autograd_core.typing import Array, Function

_STABLE_MINOR_ROWS = 2  # Laplace's expansion of a larger minor loses digits to cancellation
_MINOR_ROWS = 5  # for higher derivatives, whose expansion doubles in length with each row


def _entries(a: Array) -> Matrix:
    size = range(a.shape[-1])
    return [[a[..., i, j] for j in size] for i in size]


def _assembled(pieces: Mapping[tuple[int | range, ...], Array], shape: Shape) -> Array:
    """A stack of matrices from its entries or rows, with zeros elsewhere."""
    keys = tuple((*map(range, shape[:-2]), *place) for place in pieces)
    shapes = [tuple(len(x) for x in key if isinstance(x, range)) for key in keys]
    return embed(*map(expand, pieces.values(), shapes), shape=shape, keys=keys)


def _from_entries(rows: Matrix, shape: Shape) -> Array:
    return _assembled({(i, j): x for i, row in enumerate(rows) for j, x in enumerate(row)}, shape)


def _solve(a: Array, b: Array, transposed: bool, lower: bool = False) -> Array:
    size, columns = b.shape[-2:]
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), size, columns)
    # Several columns stay an axis, along which the matrix's entries are repeated.
    along, place = (0, 0) if columns == 1 else (slice(None), range(columns))
    rows = [b[..., i, along] for i in range(size)]
    entries = _entries(a)
    factors = LU(entries, []) if lower else elimination.lu(entries)
    are_regular = [x != 0 for x in factors.pivots] if lower else factors.are_regular()

    def repeated(x: Array) -> Array:
        return x[..., None] if columns > 1 and x.ndim else x

    factors = LU(
        [list(map(repeated, row)) for row in factors.rows],
        [(k, i, repeated(swapped)) for k, i, swapped in factors.swaps],
    )
    if lower:
        triangle = elimination.transpose(factors.rows) if transposed else factors.rows
        rows = elimination.substitute(triangle, rows, lower=not transposed)
    else:
        rows = elimination.solve(factors, rows, transposed)
    rows = provided([repeated(reduce(operator.and_, are_regular))], rows)
    return _assembled({(i, place): row for i, row in enumerate(rows)}, shape)


def _inverse(a: Array) -> Array:
    return _solve(a, np.eye(a.shape[-1]), transposed=False)


def _cholesky(a: Array) -> Array:
    return _from_entries(elimination.cholesky(_entries(a)), a.shape)


def _det(a: Array) -> Array:
    factors = elimination.lu(_entries(a))
    volume = factors.signed(reduce(operator.mul, factors.pivots))
    return provided(factors.are_moderate(), [volume + 0.0])[0]  # never -0.0


def _slogdet(a: Array) -> list[Array]:
    factors = elimination.lu(_entries(a))
    sign = factors.signed(reduce(operator.mul, map(np.sign, factors.pivots)))
    logarithm = reduce(operator.add, [np.log(np.abs(x)) for x in factors.pivots])
    return provided(factors.are_regular(), [sign, logarithm])


def _cofactors(a: Array, *directions: Array) -> Array:
    entries, moves = _entries(a), list(map(_entries, directions))
    if len(entries) - 1 <= _STABLE_MINOR_ROWS:
        rows = elimination.by_minors(entries, moves)
    else:
        rows = elimination.cofactors(elimination.lu(entries), moves)
    # One entry that is not finite makes every cofactor NaN.
    is_finite = np.isfinite(sum(x for row in entries + rows for x in row))
    shape = broadcast_shape(a.shape, *[each.shape for each in directions])
    return _from_entries([provided([is_finite], row) for row in rows], shape)


def _factorised(a: Node, factors: tuple[Node, ...]) -> Node:
    """The matrix that the factors are of, so that all who use them share one elimination."""
    source = factors[0].inputs[0] if factors and factors[0].primitive is RESULT else None
    return source.inputs[0] if source and source.primitive is linalg.factorise else a


def _register(
    primitive: Primitive, by_lapack: Function, by_entries: Function | None = None, operands: int = 1
) -> None:
    """Any beyond the first `operands` are results of `factorise`."""

    def rewrite(b: Builder, shape: Shape, *given: Node, **params: Hashable) -> object:
        a, *others = given[:operands]
        if not (b.tuning.is_native and a.size):
            return None
        is_small = a.shape[-1] <= b.tuning.unrolled_matrix_rows
        arguments = _factorised(a, given[operands:]), *others
        if primitive is not linalg.pinv:  # which judges the rank in its operand's precision
            arguments = _doubles(b, arguments)
        function = by_entries if by_entries and is_small else by_lapack
        results = b.inline(function, *arguments, **params)
        return results if primitive.multiple else results[0]

    rewrites(primitive)(rewrite)


def _doubles(b: Builder, operands: Sequence[Node]) -> tuple[Node, ...]:
    """NumPy computes in double precision, whatever it is given."""
    return tuple([b.cast(x, np.dtype(float)) for x in operands])


_register(linalg.solve, decompositions.solve, _solve, operands=2)
_register(linalg.inverse, decompositions.inverse, _inverse)
_register(linalg.cholesky, decompositions.cholesky, _cholesky)
_register(determinant.det, decompositions.det, _det)
_register(determinant.slogdet, decompositions.slogdet, _slogdet)
_register(linalg.qr, decompositions.qr)
_register(linalg.pinv, decompositions.pinv)
_register(spectral.eigh, decompositions.eigh)
_register(spectral.svd, decompositions.svd)
rewrites(linalg.complement)(lambda b, shape, basis, rest: rest)


@rewrites(determinant.cofactors)
def _native_cofactors(b: Builder, shape: Shape, a: Node, *directions: Node) -> Node | None:
    is_small = a.shape[-1] <= (_MINOR_ROWS if directions else b.tuning.unrolled_matrix_rows)
    if not b.tuning.is_native or (directions and not is_small):
        return None
    function = _cofactors if is_small else decompositions.cofactors
    return b.inline(function, *_doubles(b, (a, *directions)))[0]
