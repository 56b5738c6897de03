"""`scipy.fft`: NumPy's transforms, and the discrete cosine and sine transforms."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft as sf
from numpy.lib.array_utils import normalize_axis_tuple
from scipy.fft import *  # noqa: F403

from autograd_core.graph.node import Node
from autograd_core.graph.primitive import Live, Primitive, Send
from autograd_core.numpy_api.fourier import with_length
from autograd_core.numpy_api.operands import operand
from autograd_core.numpy_api.shapes import moveaxis
from autograd_core.ops.fourier import OPPOSITE
from autograd_core.ops.linalg import live_over
from autograd_core.scipy._linear import floats
from autograd_core.scipy._overriding import overrides
from autograd_core.typing import Array, ArrayLike, Function

__all__ = sf.__all__

Integers = int | Sequence[int] | None

_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}
# The ends of the operand and of the result that weigh √2 more than in the orthogonal transform.
_LIGHT_INPUTS = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
_HEAVY_OUTPUTS = {("dct", 1): [0, -1], ("dct", 2): [0], ("dst", 2): [-1]}


def _listed(values: Integers) -> list[int] | None:
    return None if values is None else np.atleast_1d(values).tolist()


def _numpys(name: str) -> Function:
    """NumPy's transform with SciPy's arguments, of which those after `norm` only tune the work."""
    function = getattr(np.fft, name)

    def along_axis(
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        *tuning: object,
        **more: object,
    ) -> Array:
        return function(operand(x), n, axis, norm)

    def along_axes(
        x: ArrayLike,
        s: Integers = None,
        axes: Integers = (-2, -1) if name[-1] == "2" else None,
        norm: str | None = None,
        *tuning: object,
        **more: object,
    ) -> Array:
        return function(operand(x), _listed(s), _listed(axes), norm)

    return _standing_for(name, along_axis if name[-1] == "t" else along_axes)


def _standing_for(name: str, function: Function) -> Function:
    function.__name__ = function.__qualname__ = name
    return overrides(getattr(sf, name))(function)


fft, ifft, rfft, irfft, hfft, ihfft = map(
    _numpys, ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
)
fft2, ifft2, rfft2, irfft2 = map(_numpys, ("fft2", "ifft2", "rfft2", "irfft2"))
fftn, ifftn, rfftn, irfftn = map(_numpys, ("fftn", "ifftn", "rfftn", "irfftn"))
fftshift = _standing_for("fftshift", lambda x, axes=None: np.fft.fftshift(operand(x), axes))
ifftshift = _standing_for("ifftshift", lambda x, axes=None: np.fft.ifftshift(operand(x), axes))
fftfreq = _standing_for("fftfreq", lambda n, d=1.0: sf.fftfreq(n) / d)
rfftfreq = _standing_for("rfftfreq", lambda n, d=1.0: sf.rfftfreq(n) / d)


def _pullback(node: Node, g: Array, live: Live, send: Send) -> None:
    inverse = {**node.params, "type": _INVERSE_TYPES[node.params["type"]]}
    send(node.inputs[0], _orthogonal(g, **inverse), live_over(live, node.shape, -1))


# The orthonormal cosine or sine transform along the last axis. Its transpose is its inverse.
_orthogonal: Primitive = Primitive(
    "trigonometric_transform",
    evaluate=lambda x, family, type: getattr(sf, family)(x, type, norm="ortho"),
    infer=lambda x, family, type: (x.shape, x.dtype),
    pullback=_pullback,
    batch=lambda args, batched, **params: _orthogonal(*args, **params),
    takes_complex=True,
)


def _transform(x: Array, family: str, type: int, norm: str, orthogonalize: bool) -> Array:
    size = x.shape[-1]
    period = 2 * (size + (type == 1) * (-1 if family == "dct" else 1))
    before, after = np.ones((2, size), np.finfo(x.dtype).dtype)
    if not orthogonalize:
        before[_LIGHT_INPUTS.get((family, type), [])] = math.sqrt(0.5)
        after[_HEAVY_OUTPUTS.get((family, type), [])] = math.sqrt(2)
    after *= period ** {"backward": 0.5, "ortho": 0, "forward": -0.5}[norm]
    return _orthogonal(x * before, family=family, type=type) * after


def _trigonometric(name: str) -> tuple[Function, Function]:
    """The transform along one axis, and along several."""

    def along_axes(
        x: ArrayLike,
        type: int = 2,
        s: Integers = None,
        axes: Integers = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        (x,), sizes, norm = floats(x), _listed(s), norm or "backward"
        if type not in _INVERSE_TYPES or norm not in OPPOSITE:
            raise ValueError(f"{name} has no {type=} with {norm=}.")
        if name[0] == "i":
            type, norm = _INVERSE_TYPES[type], OPPOSITE[norm]
        orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
        chosen = _listed(range(-len(sizes or x.shape), 0) if axes is None else axes) or []
        if sizes is not None and len(sizes) != len(chosen):
            raise ValueError(f"{name}n needs one length for each axis, but has {s=} and {axes=}.")
        for axis, size in zip(
            normalize_axis_tuple(chosen, x.ndim), sizes or [-1] * len(chosen), strict=True
        ):
            x = moveaxis(x if size == -1 else with_length(x, axis, size), axis, -1)
            x = moveaxis(_transform(x, name[-3:], type, norm, orthogonalize), -1, axis)
        return x

    def along_axis(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        if n is not None and n < 1:
            raise ValueError(f"{name} needs at least one point, but has {n=}.")
        return along_axes(x, type, n, axis, norm, orthogonalize=orthogonalize)

    return _standing_for(name, along_axis), _standing_for(f"{name}n", along_axes)


(dct, dctn), (idct, idctn) = map(_trigonometric, ("dct", "idct"))
(dst, dstn), (idst, idstn) = map(_trigonometric, ("dst", "idst"))
