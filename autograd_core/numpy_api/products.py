"""Matrix and tensor products, all through the one contraction."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.numpy_api.operands import promoted
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.complex import conj
from autograd_core.ops.contraction import Labels, contract
from autograd_core.ops.elementwise import broadcast_shape
from autograd_core.ops.layout import reshape_to, with_rank
from autograd_core.typing import Array, ArrayLike, Shape


@lru_cache(maxsize=1024)
def _matmul_plan(a: Shape, b: Shape) -> tuple[Shape, Shape, Labels]:
    """The operands' shapes without their broadcast batch axes, and the contraction's labels."""
    if not a or not b or a[-1] != b[-min(len(b), 2)]:
        raise ValueError(f"matmul: shapes {a} and {b} do not fit; the inner lengths must agree")
    batch = broadcast_shape(a[:-2], b[:-2])
    row, inner, column = range(len(batch), len(batch) + 3)

    def own_batch(shape: Shape) -> tuple[int, ...]:
        first = len(batch) - len(shape[:-2])
        return tuple(axis for axis, n in enumerate(shape[:-2], first) if n == batch[axis])

    rows, columns = (row,) * (len(a) > 1), (column,) * (len(b) > 1)
    labels = (
        (*own_batch(a), *rows, inner),
        (*own_batch(b), inner, *columns),
        (*range(len(batch)), *rows, *columns),
    )
    a, b = ((*[batch[axis] for axis in own_batch(shape)], *shape[-2:]) for shape in (a, b))
    return a, b, labels


@implements(np.matmul, np.linalg.matmul)
def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    a_shape, b_shape, labels = _matmul_plan(a.shape, b.shape)
    return contract(reshape_to(a, a_shape), reshape_to(b, b_shape), labels=labels)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    a, b = promoted(a, b)
    if not np.iterable(axes):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    a_axes, b_axes = normalize_axis_tuple(axes[0], a.ndim), normalize_axis_tuple(axes[1], b.ndim)
    if [a.shape[axis] for axis in a_axes] != [b.shape[axis] for axis in b_axes]:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ on axes {a_axes} and {b_axes}")
    shared = dict(zip(b_axes, a_axes, strict=True))
    of_a = tuple(range(a.ndim))
    of_b = tuple(shared.get(axis, a.ndim + axis) for axis in range(b.ndim))
    of_out = tuple(label for label in of_a + of_b if label not in a_axes)
    return contract(a, b, labels=(of_a, of_b, of_out))


GIVE_ARRAYS.update([np.tensordot, np.linalg.tensordot, np.cross, np.linalg.tensorsolve])


@implements(np.dot)
def dot(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@implements(np.outer, np.linalg.outer)
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    return a.reshape(-1, 1) * b.reshape(1, -1)


@implements(np.inner)
def inner(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    return matmul(conj(a).ravel(), b.ravel())


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1) -> Array:
    a, b = (moveaxis(x, axis, -1) for x in promoted(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    return np.einsum("...i,...i->...", conj(a), b)


@implements(np.matvec)
def matvec(x1: ArrayLike, x2: ArrayLike) -> Array:
    a, b = promoted(x1, x2)
    return vecdot(conj(a), b[..., None, :])


@implements(np.vecmat)
def vecmat(x1: ArrayLike, x2: ArrayLike) -> Array:
    a, b = promoted(x1, x2)
    return matvec(b.mT, conj(a))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    factors = promoted(*arrays)
    if len(factors) < 2:
        raise ValueError("multi_dot needs at least two arrays.")
    while len(factors) > 1:
        # Multiply first the neighbours whose shared axis is the longest.
        k = max(range(1, len(factors)), key=lambda k: len(factors[k]))
        factors[k - 1 : k + 1] = [matmul(factors[k - 1], factors[k])]
    return factors[0]


@implements(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = promoted(a, b)
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    coarse = reshape_to(a, tuple(n for size in a.shape for n in (size, 1)))
    fine = reshape_to(b, tuple(n for size in b.shape for n in (1, size)))
    return reshape_to(coarse * fine, tuple(m * n for m, n in zip(a.shape, b.shape, strict=True)))


@implements(np.cross, np.linalg.cross)
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(a, b)
    u, v = list(moveaxis(a, axisa, 0)), list(moveaxis(b, axisb, 0))
    if {len(u), len(v)} - {2, 3}:
        raise ValueError("cross needs vectors of two or three components.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0][:3], [*v, 0][:3]
    components = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(components, axis=axisc)
