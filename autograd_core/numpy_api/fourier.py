"""np.fft."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd_core.graph.dispatch import GIVE_ARRAYS, implements
from autograd_core.graph.primitive import Primitive
from autograd_core.graph.tensor import as_float
from autograd_core.numpy_api.operands import axes_of, operand
from autograd_core.ops import fourier
from autograd_core.ops.complex import conj
from autograd_core.ops.cumulative import part
from autograd_core.ops.elementwise import cast, is_complex
from autograd_core.typing import Array, ArrayLike, Axis

Sizes = Sequence[int | None] | None


def with_length(a: Array, axis: int, length: int) -> Array:
    """`a` cut short or padded with zeros."""
    if (missing := length - a.shape[axis]) <= 0:
        return part(a, axis, slice(length)) if missing else a
    return np.pad(a, [(0, missing * (each == axis)) for each in range(a.ndim)])


def transform(
    kind: Primitive, a: ArrayLike, s: Sizes, axes: Sequence[int] | None, norm: str | None
) -> Array:
    a = as_float(given := operand(a))
    if (norm := norm or "backward") not in fourier.OPPOSITE:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    if kind is fourier.rfft and is_complex(a):
        raise TypeError("A real Fourier transform needs real numbers. Use fft for complex ones.")
    axes = range(-len(a.shape if s is None else s), 0) if axes is None else axes
    axes = [normalize_axis_index(axis, a.ndim) for axis in axes]
    sizes = [a.shape[axis] for axis in axes]
    if kind is fourier.irfft and (s is None or s[-1] is None):
        sizes[-1] = 2 * (sizes[-1] - 1)
    if s is not None:
        sizes = [own if n in (None, -1) else n for own, n in zip(sizes, s, strict=True)]
    if not axes:
        return given
    if min(sizes) < 1 or len(set(axes)) < len(axes):
        raise ValueError(f"A Fourier transform needs points along distinct axes: {sizes}, {axes}.")
    last = sizes[-1] // 2 + 1 if kind is fourier.irfft else sizes[-1]
    for axis, length in zip(axes, [*sizes[:-1], last], strict=True):
        a = with_length(a, axis, length)
    a = cast(a, np.result_type(a.dtype, np.float32 if kind is fourier.rfft else np.complex64))
    return kind(a, axes=tuple(axes), size=int(sizes[-1]), norm=norm)


def _register(kind: Primitive) -> None:
    one, two, many = (getattr(np.fft, kind.name + suffix) for suffix in ("", "2", "n"))
    GIVE_ARRAYS.update([two, many])
    implements(one)(lambda a, n=None, axis=-1, norm=None: transform(kind, a, [n], [axis], norm))
    implements(two)(lambda a, s=None, axes=(-2, -1), norm=None: transform(kind, a, s, axes, norm))
    implements(many)(lambda a, s=None, axes=None, norm=None: transform(kind, a, s, axes, norm))


for _kind in (fourier.fft, fourier.ifft, fourier.rfft, fourier.irfft):
    _register(_kind)


def _opposite(norm: str | None) -> str | None:
    return fourier.OPPOSITE.get(norm or "backward", norm)


@implements(np.fft.hfft)
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return transform(fourier.irfft, conj(a), [n], [axis], _opposite(norm))


@implements(np.fft.ihfft)
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return conj(transform(fourier.rfft, a, [n], [axis], _opposite(norm)))


def _shifted(x: Array, axes: Axis, direction: int) -> Array:
    axes = axes_of(axes, x.ndim)
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)


implements(np.fft.fftshift)(lambda x, axes=None: _shifted(x, axes, 1))
implements(np.fft.ifftshift)(lambda x, axes=None: _shifted(x, axes, -1))
