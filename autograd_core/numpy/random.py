"""`numpy.random`. A draw has no derivative: write `mean + deviation * rng.normal()`."""

from numpy.random import *  # noqa: F403
from numpy.random import __all__ as __all__
