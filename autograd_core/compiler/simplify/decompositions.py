"""Linear algebra as calls to LAPACK, with elementwise work between them.

LAPACK sees each matrix transposed (see cpu/lapack.py). Every routine returns at once for a matrix
of no rows, which is how the form of a matrix chooses among them when the program runs.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from autograd_core.compiler.cpu.lapack import Argument, call, changed, empty, given, integer, lapack
from autograd_core.compiler.simplify.builder import Builder, rewrites
from autograd_core.compiler.simplify.elimination import CANCELLED, provided
from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import CONSTANT, Primitive
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api.creation import alongside
from autograd_core.ops.elementwise import cast
from autograd_core.ops.gathering import gather
from autograd_core.ops.layout import broadcast, expand, move_axis
from autograd_core.ops.linalg import pseudo_inverse
from autograd_core.transforms.capture import Kind
from autograd_core.typing import Array

_BLOCK = 64  # columns of workspace that let a routine use its blocked algorithm


def _status() -> Argument:
    return empty(dtype=integer())


def _workspace(length: int, dtype: np.dtype | type = float) -> tuple[Argument, int]:
    return empty(length, dtype=dtype), length


def _each(x: Array) -> Array:
    """One value for each matrix, to broadcast over it."""
    return x[..., None, None]


def _diagonal(a: Array) -> Array:
    index = np.arange(a.shape[-1]).reshape(*[1] * (a.ndim - 2), -1, 1)
    return gather(a, index, axis=a.ndim - 1)[..., 0]


def _is_below(a: Array, transposed: bool = False) -> Array:
    """Whether each place is below the diagonal. It is computed where it is used, not stored."""
    steps = np.arange(float(a.shape[-1]))
    steps = alongside(steps, a) if isinstance(a, Tensor) else steps
    return steps[:, None] < steps if transposed else steps[:, None] > steps


def _all(x: Array) -> Array:
    return np.all(x, axis=(-2, -1))


def _positive_factor(a: Array, rows: Array | int) -> tuple[Array, Array]:
    """L.T for L @ L.T = a, above whatever a held; and whether every pivot stands clear of zero."""
    factor, failed = call("potrf", "L", rows, changed(a), _status())
    are_clear = _diagonal(factor) ** 2 > CANCELLED * np.abs(_diagonal(a))
    return factor, (failed == 0) & np.all(are_clear, axis=-1)


class Factors(NamedTuple):
    """Of matrices that are each one of triangular, positive definite or general."""

    packed: Array  # transposed: the triangle itself, the Cholesky factor, or the LU factors
    pivots: Array
    is_upper: Array
    is_triangular: Array
    is_positive: Array
    is_general: Array
    is_finite: Array  # if not, where a NaN spreads depends on the routine, and NumPy decides

    @property
    def triangle(self) -> Array:
        return np.where(self.is_upper & self.is_triangular, ord("U"), ord("L")).astype(np.uint8)

    @property
    def is_regular(self) -> Array:
        return np.all(_diagonal(self.packed) != 0, axis=-1)


def _find_factors(a: Array) -> list[Array]:
    size, below = a.shape[-1], _is_below(a)
    is_upper = _all((a == 0) | ~below)
    is_triangular = is_upper | _all((a == 0) | ~_is_below(a, transposed=True))
    may_be_positive = _all(a == a.mT) & ~is_triangular
    factor, is_clear = _positive_factor(a, size * may_be_positive)
    is_positive = may_be_positive & is_clear
    is_general = ~(is_triangular | is_positive)
    start, rows = np.where(_each(is_positive), factor, a.mT), size * is_general
    swaps = empty(size, dtype=integer())
    packed, pivots, _ = call("getrf", rows, rows, changed(start), swaps, _status())
    return [packed, pivots, is_upper, is_triangular, is_positive, is_general, _all(np.isfinite(a))]


def _factors_infer(a: Node) -> list[Kind]:
    return [(a.shape, a.dtype), (a.shape[:-1], integer()), *[(a.shape[:-2], np.dtype(bool))] * 5]


# One node, so that all who use a matrix's factors are seen to share them.
_factorise = Primitive("factorise", _find_factors, _factors_infer, multiple=True)


def _folded(
    primitive: Primitive, b: Builder, shape: Shape, *operands: Node, **params: object
) -> list[Node] | None:
    """The results for constant operands, which are found once, while compiling."""
    sources = [x.inputs[0] if x.primitive is broadcast else x for x in operands]
    if any(x.primitive is not CONSTANT for x in sources):
        return None
    arrays = [np.broadcast_to(x.value, y.shape) for x, y in zip(sources, operands, strict=True)]
    with np.errstate(all="ignore"):
        return [b.constant(x, x.dtype) for x in primitive.evaluate(*arrays, **params)]


rewrites(lapack)(partial(_folded, lapack))
rewrites(_factorise)(partial(_folded, _factorise))
rewrites(_factorise)(lambda b, shape, a: b.inline(_find_factors, a))


def _factors(a: Array) -> Factors:
    return Factors(*_factorise(a))


def _divided(lower: Array, b: Array, transposed: bool) -> Array:
    """x for a lower triangle, as x.T @ lower.T = b.T, for which neither need be transposed."""
    size, columns = b.shape[-2:]
    turn = "T" if transposed else "N"
    (x,) = call("trsm", "R", "U", turn, "N", columns, size, 1.0, given(lower), changed(b))
    return provided([_each(np.all(_diagonal(lower) != 0, axis=-1))], [x])[0]


def solve(a: Array, b: Array, transposed: bool, lower: bool = False) -> Array:
    if math.prod(a.shape[:-2]) == 1 and a.ndim <= b.ndim > 2:
        # One call serves the whole stack, as further columns.
        a = a.reshape(a.shape[-2:])
        spread = move_axis(b, b.ndim - 2, 0)
        x = solve(a, spread.reshape(len(a), -1), transposed, lower)
        return move_axis(x.reshape(spread.shape), 0, b.ndim - 2)
    if lower:
        return _divided(a, b, transposed)
    f, (size, columns) = _factors(a), b.shape[-2:]
    packed, turn = given(f.packed), "T" if transposed else "N"
    rows = size * f.is_triangular
    x, _ = call("trtrs", f.triangle, turn, "N", rows, columns, packed, changed(b.mT), _status())
    x, _ = call("potrs", "L", size * f.is_positive, columns, packed, changed(x), _status())
    rows, pivots = size * f.is_general, given(f.pivots, 1)
    x, _ = call("getrs", turn, rows, columns, packed, pivots, changed(x), _status())
    return provided([_each(f.is_regular & f.is_finite)], [x])[0].mT


def inverse(a: Array) -> Array:
    f, size = _factors(a), a.shape[-1]
    x, _ = call("trtri", f.triangle, "N", size * ~f.is_general, changed(f.packed), _status())
    x, _ = call("lauum", "L", size * f.is_positive, changed(x), _status())
    rows, work = size * f.is_general, _workspace(size * _BLOCK)
    x, *_ = call("getri", rows, changed(x), given(f.pivots, 1), *work, _status())
    x = np.where(_each(f.is_positive) & _is_below(a, transposed=True), x, x.mT)
    return provided([_each(f.is_regular & f.is_finite)], [x])[0]


def slogdet(a: Array) -> list[Array]:
    f = _factors(a)
    diagonal = _diagonal(f.packed)
    swapped = f.is_general[..., None] & (f.pivots != np.arange(1, a.shape[-1] + 1))
    flips = np.sum((diagonal < 0) != swapped, axis=-1)
    logarithm = np.sum(np.log(np.abs(diagonal)), axis=-1) * np.where(f.is_positive, 2.0, 1.0)
    sign = np.where(f.is_regular, 1.0 - 2 * (flips & 1), 0.0)
    return provided([f.is_finite, logarithm == logarithm], [sign, logarithm])


def det(a: Array) -> Array:
    sign, logarithm = slogdet(a)
    return sign * np.exp(logarithm)


def cofactors(a: Array) -> Array:
    volume = _each(det(a))
    result = volume * inverse(a).mT
    return provided([np.abs(volume) >= np.finfo(float).tiny, np.isfinite(result)], [result])[0]


def cholesky(a: Array) -> Array:
    factor, is_clear = _positive_factor(a, a.shape[-1])
    return provided([_each(is_clear)], [np.where(_is_below(a, transposed=True), 0.0, factor.mT)])[0]


def _converged(failed: Array, *results: Array) -> list[Array]:
    """The results, which follow the stack with axes of their own."""
    return [provided([failed[..., *[None] * (x.ndim - failed.ndim)] == 0], [x])[0] for x in results]


def eigh(a: Array, triangle: str) -> list[Array]:
    size = a.shape[-1]
    work = *_workspace(size * (2 * size + _BLOCK)), *_workspace(3 + 5 * size, integer())
    arguments = "V", triangle.upper(), size, changed(a), empty(size), *work, _status()
    vectors, values, *_, failed = call("syevd", *arguments)
    return _converged(failed, values, vectors.mT)


def _no_columns(a: Array, rows: int) -> Array:
    return np.zeros((*a.shape[:-2], rows, 0))


def svd(a: Array, complete: bool) -> list[Array]:
    rows, columns = a.shape[-2:]
    rank, longer = sorted((rows, columns))
    of_u, of_v = (rows, columns) if complete else (rank, rank)
    results = empty(rank), empty(of_u, rows), empty(columns, of_v)
    work = *_workspace(4 * rank**2 + 3 * _BLOCK * rank + longer), empty(8 * rank, dtype=integer())
    # A NaN would make LAPACK print a complaint, and infinity can make it loop for ever.
    is_finite = _all(np.isfinite(a))
    arguments = rows * is_finite, columns, changed(a.mT), *results, *work, _status()
    _, s, u, v, _, _, failed = call("gesdd", "A" if complete else "S", *arguments)
    s, u, v = _converged(failed + ~is_finite, s, u.mT, v)
    rest = (u if rows > rank else v)[..., rank:] if complete else _no_columns(a, longer)
    return [u[..., :rank], s, v[..., :rank], rest]


def qr(a: Array, complete: bool) -> list[Array]:
    rows, columns = a.shape[-2:]
    rank, work = min(rows, columns), _workspace(max(rows * complete, columns) * _BLOCK)
    packed, scales, *_ = call("geqrf", rows, columns, changed(a.mT), empty(rank), *work, _status())
    q, width = packed[..., :rank, :], rows if complete else rank
    if width > rank:
        q = np.concatenate([q, expand(np.float64(0), (*a.shape[:-2], width - rank, rows))], -2)
    q, *_ = call("orgqr", rows, width, rank, changed(q), given(scales, 1), *work, _status())
    return [q.mT[..., :rank], np.triu(packed.mT[..., :rank, :]), q.mT[..., rank:]]


def pinv(a: Array, rtol: float) -> list[Array]:
    u, s, v, _ = [cast(x, a.dtype) for x in svd(cast(a, float), complete=False)]
    return list(pseudo_inverse(u, s, v.mT, rtol))
