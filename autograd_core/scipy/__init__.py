"""SciPy, for Tensors too. On plain data every name gives just what SciPy's does.

>>> import numpy as np
>>> import autograd_core as ag
>>> from autograd_core.scipy import special
>>> ag.grad(special.logsumexp)(np.zeros(2))
array([0.5, 0.5])
"""

import lazy_loader
import scipy

_submodule, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return _submodule(name) if name in __all__ else getattr(scipy, name)
