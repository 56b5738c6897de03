"""Taking complex numbers apart, and putting them together.

The convention is JAX's. The cotangent g of z = x + iy is dL/dx - i dL/dy, so that dL = Re(g dz).
The rule of a holomorphic function is then its real one, and a transpose stays a transpose.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_core.ops.elementwise import Elementwise, general, is_complex, real, unchanged
from autograd_core.typing import Array


def _from_parts(x: Array | float, y: Array | float) -> Array:
    z = np.empty(np.broadcast(x, y).shape, np.result_type(x, y, 1j))
    z.real, z.imag = x, y
    return z[()]


# x + iy, without the NaN of an infinite y times the real part of i.
from_parts: Elementwise = general(
    _from_parts, unchanged, lambda g, out, x, y: -imag(g), name="complex"
)
imag: Elementwise = general(np.imag, lambda g, out, z: from_parts(0, -g))
conjugate: Elementwise = general(np.conjugate, lambda g, out, z: conjugate(g), passes_nan=True)


def conj(z: Any) -> Any:
    """The conjugate, which costs a real z nothing."""
    return conjugate(z) if is_complex(z) else z


def adjoint(a: Any) -> Any:
    return conj(a).mT


def squared_size(z: Array, square: Callable[[Array], Array] = np.square) -> Array:
    return square(real(z)) + square(imag(z)) if is_complex(z) else square(z)
