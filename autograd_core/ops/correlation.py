"""Sliding dot products along the last axis, in memory that grows only with the operands.

    correlate(a, v)[..., i] = sum over k of a[..., i + k] * v[..., k]

a is at least as long as v, they have one dtype, and their other axes broadcast.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.ops.elementwise import align_batched, broadcast_shape, mask
from autograd_core.ops.layout import expand, send_unbroadcast
from autograd_core.typing import Array

# Up to this length a kernel is written out as shifted slices, which compile to native code.
_SHORT_KERNEL = 16


def _evaluate(a: np.ndarray, v: np.ndarray) -> np.ndarray:
    if a.ndim == v.ndim == 1:
        return np.correlate(a, v.conj())  # NumPy conjugates it back
    return np.einsum("...ik,...k->...i", sliding_window_view(a, v.shape[-1], axis=-1), v)


def _infer(a: Node, v: Node) -> tuple[Shape, np.dtype]:
    return (*broadcast_shape(a.shape[:-1], v.shape[:-1]), a.shape[-1] - v.shape[-1] + 1), a.dtype


def _convolve(a: Array, v: Array) -> Array:
    a, v = (a, v) if a.shape[-1] >= v.shape[-1] else (v, a)
    margins = [(0, 0)] * (a.ndim - 1) + [(v.shape[-1] - 1,) * 2]
    return sliding_products(np.pad(a, margins), v[..., ::-1])


def _pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    a, v = node.inputs

    def send_share(operand: Node, other: Array, product: Callable[[Array, Array], Array]) -> None:
        share = product(other, g)
        reached = None if live is None else product(np.ones(other.shape, bool), live)
        share = share if reached is None else mask(reached, share)
        send_unbroadcast(send, operand, share, reached, share.shape)

    signal = a.value
    if live is not None:
        live = expand(live, node.shape)
        signal = mask(_convolve(np.ones(v.shape[-1], bool), live), signal)
    if a.trace is not None:
        send_share(a, v.value, _convolve)
    if v.trace is not None:
        send_share(v, signal, sliding_products)


sliding_products: Primitive = Primitive(
    "correlate",
    _evaluate,
    _infer,
    _pullback,
    batch=lambda args, batched: sliding_products(*align_batched(args, batched)),
    takes_complex=True,
)


def correlate(a: Array, v: Array) -> Array:
    width = v.shape[-1]
    if width > _SHORT_KERNEL:
        return sliding_products(a, v)
    count = a.shape[-1] - width + 1
    return reduce(np.add, [a[..., k : k + count] * v[..., k : k + 1] for k in range(width)])
