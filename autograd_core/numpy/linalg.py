"""`numpy.linalg`, whose functions take lists of Tensors too."""

import numpy.linalg as _linalg
from numpy.linalg import *  # noqa: F403

from autograd_core.numpy import _mirroring

globals().update(_mirroring.names_of(_linalg))
