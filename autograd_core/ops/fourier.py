"""Discrete Fourier transforms over several axes at once.

They are linear and their matrix is symmetric, so each pullback is a transform again. The real
forms keep half of the last of `axes`, whose full length is `size`.
"""

from collections.abc import Sequence

import numpy as np

from autograd_core.graph.node import Node, Shape
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.ops.complex import conj
from autograd_core.ops.gathering import resized
from autograd_core.ops.layout import Axes, shifted, with_rank
from autograd_core.typing import Array, Function

# The `norm` that gives the inverse transform the scale of the forward one.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
# NumPy's call is the quicker, but unlike SciPy it keeps no plan from one to the next.
_FEW_ELEMENTS = 1024
# Fewer stay in the cache anyway.
_SPACED_ELEMENTS = 1 << 13


def _columns_collide(x: np.ndarray) -> bool:
    """Whether a column falls on so few of the cache's sets that it evicts itself."""
    return x.shape[-1] * x.itemsize % 1024 == 0 and x.size >= _SPACED_ELEMENTS


def _spaced(x: np.ndarray) -> np.ndarray:
    """A copy whose rows are a cache line further apart, and whose planes are a row further."""
    room = [*x.shape[:-1], x.shape[-1] + 64 // x.itemsize]
    room[-2] += 1
    copy = np.empty(room, x.dtype)[tuple(map(slice, x.shape))]
    copy[...] = x
    return copy


def _transform(name: str, infer: Function, transposed: Function) -> Primitive:
    def evaluate(x: np.ndarray, axes: Axes, size: int, norm: str) -> np.ndarray:
        if len(axes) == 1 and x.size <= _FEW_ELEMENTS:
            return getattr(np.fft, name)(x, size, axes[0], norm)
        import scipy.fft

        sizes = [*[x.shape[axis] for axis in axes[:-1]], size] if name == "irfft" else None
        is_spaced = x.dtype.kind == "c" and min(axes) < x.ndim - 1 and _columns_collide(x)
        x = _spaced(x) if is_spaced else x
        return getattr(scipy.fft, f"{name}n")(x, sizes, axes, norm, overwrite_x=is_spaced)

    def pullback(node: Node, g: Array, live: Live, send: Send) -> None:
        if live is not None:
            live = np.any(with_rank(live, node.ndim), node.params["axes"], keepdims=True)
        send(node.inputs[0], transposed(g, **node.params), live)

    def batch(args: Sequence[Array], batched: Sequence[bool], axes: Axes, **rest: object) -> Array:
        return primitive(*args, axes=shifted(axes), **rest)

    primitive = Primitive(
        name, evaluate, infer, pullback, batch, passes_nan=True, takes_complex=True
    )
    return primitive


def _same(x: Node, **params: object) -> tuple[Shape, np.dtype]:
    return x.shape, x.dtype


def _half(x: Node, axes: Axes, size: int, norm: str) -> tuple[Shape, np.dtype]:
    return resized(x.shape, axes[-1], size // 2 + 1), np.result_type(x.dtype, 1j)


def _whole(x: Node, axes: Axes, size: int, norm: str) -> tuple[Shape, np.dtype]:
    return resized(x.shape, axes[-1], size), np.finfo(x.dtype).dtype


def _multiplicity(half: Array, axis: int, size: int) -> np.ndarray:
    """How many frequencies of the whole spectrum each of the half stands for."""
    counts = np.where(2 * np.arange(half.shape[axis]) % size, 2, 1)
    return counts.astype(np.finfo(half.dtype).dtype).reshape(-1, *[1] * (half.ndim - 1 - axis))


def _rfft_transposed(g: Array, axes: Axes, size: int, norm: str) -> Array:
    shared = conj(g) * (1 / _multiplicity(g, axes[-1], size))
    return irfft(shared, axes=axes, size=size, norm=OPPOSITE[norm])


def _irfft_transposed(g: Array, axes: Axes, size: int, norm: str) -> Array:
    half = rfft(g, axes=axes, size=size, norm=OPPOSITE[norm])
    return conj(half) * _multiplicity(half, axes[-1], size)


fft: Primitive = _transform("fft", _same, lambda g, **params: fft(g, **params))
ifft: Primitive = _transform("ifft", _same, lambda g, **params: ifft(g, **params))
rfft = _transform("rfft", _half, _rfft_transposed)
irfft = _transform("irfft", _whole, _irfft_transposed)
