"""The largest and smallest element along axes. Ties share the slope evenly."""

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.ops.elementwise import cast, where
from autograd_core.ops.layout import (
    Axes,
    expand,
    kept_shape,
    reduce_sum,
    reduced_shape,
    reshape_to,
    shifted,
)
from autograd_core.typing import Array


def _infer(x: Node, axes: Axes) -> tuple[Shape, np.dtype]:
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError("An empty array has no largest or smallest element.")
    return reduced_shape(x.shape, axes), x.dtype


def _pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    (x,) = node.inputs
    axes = node.params["axes"]
    kept = kept_shape(x.shape, axes)
    chosen = (x.value == reshape_to(node.value, kept)) | np.isnan(x.value)
    share = g / reduce_sum(cast(chosen, x.dtype), axes=axes)
    reached = chosen if live is None else chosen & reshape_to(expand(live, node.shape), kept)
    send(x, where(chosen, reshape_to(share, kept), 0), reached)


def _extreme(name: str, ufunc: np.ufunc) -> Primitive:
    primitive = Primitive(
        name, lambda x, axes: ufunc.reduce(x, axes), _infer, _pullback, reduces=True
    )
    primitive.batch = lambda args, batched, axes: primitive(args[0], axes=shifted(axes))
    return primitive


reduce_max = _extreme("max", np.maximum)
reduce_min = _extreme("min", np.minimum)
