"""Primitives around NumPy calls that the graph cannot see into."""

from collections.abc import Callable, Sequence

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Primitive
from autograd_core.ops.layout import with_batch
from autograd_core.typing import Array, Function


def infer_by_trial(function: Function) -> Callable[..., tuple[Shape, np.dtype]]:
    """Learn a result's shape and dtype from one call on ones."""

    def infer(*operands: Node, **params: object) -> tuple[Shape, np.dtype]:
        samples = [np.ones(operand.shape, operand.dtype)[()] for operand in operands]
        with np.errstate(all="ignore"):
            result = np.asarray(function(*samples, **params))
        return result.shape, result.dtype

    return infer


def along_last_axis(name: str, function: Function, infer: Function | None = None) -> Primitive:
    """A primitive with integer or boolean results that treats leading axes as a batch."""
    primitive = Primitive(name, function, infer or infer_by_trial(function))

    def batch(args: Sequence[Array], batched: Sequence[bool], **params: object) -> Array:
        return primitive(*with_batch(args, batched), **params)

    primitive.batch = batch
    return primitive


def _last_writer(targets: np.ndarray, size: int) -> np.ndarray:
    writers = np.full((*targets.shape[:-1], size), -1, np.intp)
    np.put_along_axis(writers, targets, np.arange(targets.shape[-1]), -1)
    return writers


# For each of `size` places, the last position at which `targets` names it, or -1.
last_writer = along_last_axis(
    "last_writer",
    _last_writer,
    lambda targets, size: ((*targets.shape[:-1], size), np.dtype(np.intp)),
)
