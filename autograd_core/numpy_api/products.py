"""Matrix and tensor products, all through the one contraction."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd_core.graph.dispatch import implements
from autograd_core.graph.node import Shape
from autograd_core.numpy_api.operands import promoted
from autograd_core.ops.contraction import Labels, contract
from autograd_core.ops.elementwise import broadcast_shape
from autograd_core.ops.layout import reshape_to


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


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    a, b = promoted(a, b)
    a_shape, b_shape, labels = _matmul_plan(a.shape, b.shape)
    return contract(reshape_to(a, a_shape), reshape_to(b, b_shape), labels=labels)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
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


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = promoted(a, b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    a, b = promoted(a, b)
    return a.reshape(-1, 1) * b.reshape(1, -1)
