"""`scipy.signal`: convolutions, correlations and linear filters."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy.signal as ss
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import next_fast_len
from scipy.signal import *  # noqa: F403

from autograd_core.numpy_api.operands import operand, promoted
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops import correlation
from autograd_core.ops.complex import conj
from autograd_core.ops.elementwise import cast, is_complex, where
from autograd_core.scipy._linear import Linear, floats
from autograd_core.scipy._overriding import holds_tensor, overrides
from autograd_core.transforms.faults import holds
from autograd_core.typing import Array, ArrayLike, Axis, Shape

__all__ = ss.__all__

AxisPairs = Sequence[Sequence[int]]

_PADDINGS = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_PADDINGS |= {"symm": "symmetric", "symmetric": "symmetric"}


def _span(size: int, width: int, mode: str) -> range:
    """The part of the full convolution that a mode keeps along one axis."""
    if mode == "full":
        return range(size + width - 1)
    if mode == "same":
        return range((width - 1) // 2, (width - 1) // 2 + size)
    if mode == "valid":
        return range(min(size, width) - 1, max(size, width))
    raise ValueError(f"mode must be 'valid', 'same' or 'full', not {mode!r}.")


def _spans(first: Sequence[int], second: Sequence[int], mode: str) -> list[range]:
    if len(first) != len(second):
        raise ValueError(f"The inputs need as many axes, but have shapes {first} and {second}.")
    differences = np.subtract(first, second)
    if mode == "valid" and (differences > 0).any() and (differences < 0).any():
        raise ValueError("For 'valid' mode, one must be at least as large in every dimension.")
    return [_span(size, width, mode) for size, width in zip(first, second, strict=True)]


def _margins(first: Shape, second: Shape, spans: Sequence[range]) -> list[tuple[int, int]]:
    """How far the first input is extended, for the second to slide over these spans."""
    sides = zip(first, second, spans, strict=True)
    return [(width - 1 - span.start, span.stop - size) for size, width, span in sides]


def _direct(a: Array, kernel: Array, spans: Sequence[range], padding: str = "constant") -> Array:
    """Sums of products along the last axis, for each place in the kernel's other axes."""
    margins = _margins(a.shape, kernel.shape, spans)
    a = np.pad(a, np.maximum(margins, 0), padding)  # type: ignore[call-overload]
    a = a[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in margins)]
    flipped = np.flip(kernel)

    def term(place: tuple[int, ...]) -> Array:
        rows = tuple(slice(k, k + len(span)) for k, span in zip(place, spans, strict=False))
        return correlation.correlate(a[rows], flipped[place])

    return reduce(np.add, map(term, np.ndindex(kernel.shape[:-1])))


def _contracted(a: Array, b: Array, axes: AxisPairs, dot_axes: AxisPairs, mode: str) -> Array:
    """The result's axes are those of a that take no part, those of b, and the convolved ones."""
    of_a, of_b, dot_a, dot_b = (
        normalize_axis_tuple(each, x.ndim)
        for each, x in zip((*axes, *dot_axes), (a, b, a, b), strict=True)
    )
    sizes, widths = tuple(a.shape[k] for k in of_a), tuple(b.shape[k] for k in of_b)
    spans = _spans(sizes, widths, mode)
    free_a, free_b = a.ndim - len(of_a) - len(dot_a), b.ndim - len(of_b) - len(dot_b)
    if mode != "same" and sizes != widths and np.all(np.less_equal(sizes, widths)):
        swapped = _contracted(b, a, axes[::-1], dot_axes[::-1], mode)
        return moveaxis(swapped, range(free_b), range(free_a, free_a + free_b))
    count = len(of_a)
    a = moveaxis(a, (*dot_a, *of_a), range(free_a, a.ndim))
    a = np.pad(a, [*[(0, 0)] * (a.ndim - count), *_margins(sizes, widths, spans)])
    windows = sliding_window_view(a, widths, tuple(range(-count, 0)))
    summed = (*range(free_a, a.ndim - count), *range(a.ndim, windows.ndim))
    product = np.tensordot(windows, np.flip(b, of_b), (summed, (*dot_b, *of_b)))
    return moveaxis(product, range(free_a, free_a + count), range(-count, 0))


def convolve(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: AxisPairs | None = None,
    dot_axes: AxisPairs | None = None,
) -> Array:
    """out[k] = Σ_i in1[i] in2[k - i], over all axes.

    As in HIPS autograd, `axes` may name the axes of each input to convolve, and `dot_axes` those
    to multiply and sum over. The others come first in the result.

    >>> convolve([1.0, 2.0], [1.0, 1.0])
    array([1., 3., 2.])
    """
    if axes is not None or dot_axes is not None:
        a, b = promoted(in1, in2)
        axes = [range(a.ndim)] * 2 if axes is None else axes
        return _contracted(a, b, axes, dot_axes or [(), ()], mode)
    return _convolve(in1, in2, mode, method)


@overrides(ss.convolve)
def _convolve(in1: ArrayLike, in2: ArrayLike, mode: str, method: str) -> Array:
    a, b = promoted(in1, in2)
    spans = _spans(a.shape, b.shape, mode)
    if not a.ndim:
        return a * b
    if not (a.size and b.size):
        raise ValueError("A convolution of Tensors needs inputs that are not empty.")
    if method == "auto":
        shaped = [np.broadcast_to(x.dtype.type(0), x.shape) for x in (a, b)]
        method = ss.choose_conv_method(*shaped, mode)
    if method not in ("fft", "direct"):
        raise ValueError(f"method must be 'auto', 'direct' or 'fft', not {method!r}.")
    if method == "fft" and a.dtype.kind in "fc":
        return fftconvolve(a, b, mode)
    return _direct(a, b, spans) if a.size >= b.size else _direct(b, a, spans)


@overrides(ss.correlate)
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, conj(np.flip(operand(in2))), mode, method)


@overrides(ss.fftconvolve)
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis = None) -> Array:
    a, b = floats(in1, in2)
    _spans(a.shape, b.shape, "full")
    named = range(a.ndim) if axes is None else normalize_axis_tuple(axes, a.ndim)
    if not (a.size and b.size and (named or axes is None)):
        raise ValueError("A convolution of Tensors needs inputs and axes that are not empty.")
    chosen = [k for k in named if a.shape[k] != 1 and b.shape[k] != 1]  # the rest broadcast
    spans = _spans([a.shape[k] for k in chosen], [b.shape[k] for k in chosen], mode)
    if chosen:
        is_real = not is_complex(a)
        sizes = [next_fast_len(a.shape[k] + b.shape[k] - 1, is_real) for k in chosen]
        forward, back = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
        spectra = [forward(x, sizes, chosen) for x in (a, b)]
        full: Array = back(spectra[0] * spectra[1], sizes, chosen)
    else:
        full = a * b
    kept = [
        _span(size, total - size + 1, "same")
        for size, total in zip(a.shape, full.shape, strict=True)
    ]
    kept = kept if mode == "same" else [*map(range, full.shape)]
    for axis, span in zip(chosen, spans, strict=True):
        kept[axis] = span
    return full[tuple(slice(span.start, span.stop) for span in kept)]


@overrides(ss.convolve2d)
def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,
) -> Array:
    a, b = promoted(in1, in2)
    if not a.ndim == b.ndim == 2 or boundary not in _PADDINGS:
        raise ValueError("convolve2d takes two matrices, and boundary 'fill', 'wrap' or 'symm'.")
    spans = _spans(a.shape, b.shape, mode)
    if mode == "valid":
        return convolve(a, b, mode, "direct")
    if _PADDINGS[boundary] != "constant":
        return _direct(a, b, spans, _PADDINGS[boundary])
    if not holds_tensor(fillvalue) and fillvalue == 0:
        return convolve(a, b, mode, "direct")
    margins = _margins(a.shape, b.shape, spans)
    fill = cast(operand(fillvalue), a.dtype).reshape(())
    filled = where(np.pad(np.ones(a.shape, bool), margins), np.pad(a, margins), fill)
    return convolve(filled, b, "valid", "direct")


def _columnwise(x: Array, taps: Array) -> Array:
    """The full convolution of each column of x with the taps."""
    margins = [(0, 0), (len(taps) - 1,) * 2]
    return correlation.correlate(np.pad(x.T, margins), taps[::-1]).T


# The y whose convolution with the denominator begins with b. Transposed, it runs back in time.
_recursion: Linear = Linear(
    lambda y, a: _columnwise(y, a)[: len(y)],
    lambda b, a: ss.lfilter([1], a, b, axis=0),
    lambda g, a: _recursion(g[::-1], a)[::-1],
    has_columns=True,
)


@overrides(ss.lfilter)
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """The y for which Σ_k a[k] y[n - k] = Σ_k b[k] x[n - k]. With `zi`, the final state too.

    >>> import autograd_core as ag
    >>> ag.grad(lambda r: lfilter([1.0], [1.0, -r], [1.0, 0.0, 0.0])[2])(3.0)
    np.float64(6.0)
    """
    b, a, x, *initial = map(np.atleast_1d, floats(b, a, x, *[] if zi is None else [zi]))
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError("lfilter takes the coefficients b and a as vectors.")
    if not holds(a[0] != 0):
        raise ValueError("lfilter's first coefficient a[0] must not be zero.")
    b, a, x = b / a[0], a / a[0], moveaxis(x, axis, 0)
    steps, order, width = len(x), max(len(a), len(b)) - 1, int(np.prod(x.shape[1:]))

    def extended(columns: Array) -> Array:
        return np.pad(columns, [(0, steps + order - len(columns)), (0, 0)])

    def restored(columns: Array) -> Array:
        return moveaxis(columns.reshape(len(columns), *x.shape[1:]), 0, axis)

    forcing = extended(_columnwise(x.reshape(steps, width), b))
    for state in initial:
        if state.ndim != x.ndim or state.shape[axis] != order:
            raise ValueError(
                f"zi needs x's axes, with length {order}, but has shape {state.shape}."
            )
        state = np.broadcast_to(moveaxis(state, axis, 0), (order, *x.shape[1:]))
        forcing = forcing + extended(state.reshape(order, width))
    y = _recursion(forcing[:steps], a) if len(a) > 1 else forcing[:steps]
    if zi is None:
        return restored(y)
    return restored(y), restored((forcing - extended(_columnwise(y, a)))[steps:])
