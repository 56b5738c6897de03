"""`numpy.fft`, whose functions take lists of Tensors too."""

import numpy.fft as _fft
from numpy.fft import *  # noqa: F403

from autograd_core.numpy import _mirroring

globals().update(_mirroring.names_of(_fft))
