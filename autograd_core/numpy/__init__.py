"""NumPy itself, with the calls that NumPy does not hand over to a Tensor.

Arrays can be built from Tensors, and any function takes lists of them. Inside a transform, a new
array of floats can be filled with them. On plain data outside one, every name is NumPy's own.

>>> import autograd_core as ag
>>> import autograd_core.numpy as np
>>> def f(t):
...     rotation = np.eye(3)
...     rotation[:2, :2] = np.array([[np.cos(t), -np.sin(t)], [np.sin(t), np.cos(t)]])
...     return np.sum([rotation[1, 0], t])
>>> ag.grad(f)(0.0)
np.float64(2.0)
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

import numpy as _numpy

from autograd_core.numpy import _building, _mirroring

if _TYPE_CHECKING:
    from numpy import *  # noqa: F403
else:
    globals().update(
        _mirroring.array_api_extensions() | _mirroring.names_of(_numpy) | _building.NAMES
    )
    for _name in ("fft", "linalg", "polynomial", "random"):
        globals()[_name] = _import_module(f"{__name__}.{_name}")
