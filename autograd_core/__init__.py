"""Differentiate, draw and compile plain NumPy code.

>>> import numpy as np
>>> import autograd_core as ag
>>> ag.grad(np.tanh)(0.0)
np.float64(1.0)
"""

from importlib import import_module

import lazy_loader

from autograd_core.graph.dispatch import LOADERS

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `Tensor` is defined beneath what it can do, which loads when the first one is made.
LOADERS.append(lambda: import_module(f"{__name__}.transforms"))
# These ufuncs' rules are themselves found by a transform.
LOADERS.append(lambda: import_module(f"{__name__}.scipy._incomplete"))
