"""The functions that tell a complex number's parts apart."""

import math

import numpy as np

from autograd_core.graph.dispatch import GIVE_ARRAYS, GIVE_VIEWS, implements
from autograd_core.graph.handles.view import view
from autograd_core.graph.tensor import Tensor
from autograd_core.numpy_api import ufuncs  # noqa: F401  (its np.sign is replaced below)
from autograd_core.numpy_api.operands import fresh
from autograd_core.ops import arithmetic, kinks
from autograd_core.ops.complex import conj, from_parts, imag
from autograd_core.ops.elementwise import cast, is_complex, real, where
from autograd_core.typing import Array

GIVE_VIEWS.update([np.real, np.imag])
GIVE_ARRAYS.add(np.real_if_close)

implements(np.conjugate)(lambda z: fresh(conj(cast(z, np.int8) if z.dtype == bool else z)))
implements(np.isreal)(lambda x: imag(x) == 0 if is_complex(x) else np.ones(x.shape, bool)[()])
implements(np.iscomplex)(lambda x: ~np.isreal(x))
implements(np.isrealobj)(lambda x: not is_complex(x))
implements(np.iscomplexobj)(is_complex)


@implements(np.real)
def real_part(val: Tensor) -> Array:
    if not is_complex(val):
        return val
    return view(val, lambda z, changed: real(z), lambda z, x: from_parts(x, imag(z)))


@implements(np.imag)
def imaginary_part(val: Tensor) -> Array:
    if not is_complex(val):
        return np.zeros_like(val)[... if val._is_array else ()]
    return view(val, lambda z, changed: imag(z), lambda z, y: from_parts(real(z), y))


@implements(np.real_if_close)
def real_if_close(a: Tensor, tol: float = 100) -> Array:
    if not is_complex(a):
        return a
    limit = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if np.all(np.abs(imag(a)) < limit) else a


@implements(np.absolute)
def absolute(z: Array) -> Array:
    return kinks.hypot(real(z), imag(z)) if z.dtype.kind == "c" else kinks.absolute(z)


@implements(np.sign)
@np.errstate(invalid="ignore")
def sign(z: Array) -> Array:
    return where(z == 0, 0, z / absolute(z)) if z.dtype.kind == "c" else arithmetic.sign(z)


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    radians = np.arctan2(imag(z), real(z)) if is_complex(z) else np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians
