"""The tuned numbers that decide when a run stops and what it may claim.

All are ratios, so none depends on the units of the function or its parameters. "Size" is a
parameter's magnitude, or its start's if it ends near zero.
"""

from typing import NamedTuple

import numpy as np

from mlp.curvature.local_model import Stationarity

# Six digits of the parameters; or three of them, and eleven of the value.
STATIONARY = Stationarity(close=1e-6, near=1e-3, gain=1e-11)


class Tolerances(NamedTuple):
    """The test for a minimum."""

    # The share of the value that rounding in a sum hides.
    hidden_gain: float = 1e-13
    # With `tol`, a saddle is clear if it curves down by this share of the stiffest curvature.
    clear_saddle: float = 1e-2
    # Descent that makes the slope so many times steeper has met a pole.
    pole_steepening: float = 1e6
    # Rounding is assumed up to so many times the distance travelled; an offset beyond it is exact.
    rounding_span: float = 1e3
    # The path from the start is straight if its curvature explains under this share of the fall.
    straight_path: float = 1e-10
    # An asymptote, in multiples of the value's uncertainty: the most that the model may rise over
    # one size, and the least that the function climbs on the other side.
    asymptote_curvature: float = 1e3
    asymptote_climb: float = 1e6
    # The length of a long probe, in sizes. At exactly 1, a ratio of parameters would be 0 / 0.
    past_zero: float = 1.1
    # Parameters drift to infinity if they grow by this factor, and past this magnitude, once the
    # value is within this share of its last.
    drift_factor: float = 3.0
    drift_magnitude: float = 100.0
    real_fall: float = 1e-5
    # The function is probed along so many directions of least curvature, at these shares of size.
    probed_directions: int = 3
    probe_lengths: tuple[float, ...] = tuple(10.0 ** np.arange(-9, 1))


class Stopping(NamedTuple):
    """When a run is worth examining, and when it has gone wrong."""

    # A step has changed nothing: as a share of the value, and of size. About 50 and 500 roundings.
    settled_value: float = 1e-14
    settled_step: float = 1e-13
    # Below this norm, a gradient's square is about to underflow.
    least_gradient: float = 1e-140
    # At max_iter, examine a point whose gradient has fallen to this share of its largest.
    small_gradient: float = 1e-5
    # A parameter that starts near zero is given this share of the largest one's size.
    least_size: float = 1e-3
    # Unbounded: parameters past this magnitude, whose square is still finite, or grown by this
    # factor when the run ends.
    huge: float = 1e100
    runaway_growth: float = 1e8
    # Diverged: the rise in the second half of a run over that in the first, or over the start's
    # value. The jitter of a stochastic method stays below both.
    climb_growth: float = 1.5
    climb_height: float = 10.0
    # Steps by gradients alone may raise the value by this share, which is rounding in a long sum.
    polish_rise: float = 1e-7
    polish_steps: int = 20  # Newton's method doubles its digits, or in a quartic gains a bit
    # After an examination that fails, so many steps and half of those so far pass before the next.
    least_wait: int = 5


class Subspaces(NamedTuple):
    """Dimensions of the models of large problems. Each dimension costs a Hessian product."""

    dense: int = 1000  # up to so many parameters, the whole Hessian is formed
    step: int = 48  # for one step of a trust region
    saddle: int = 40  # to look for a clear saddle, once `tol` is met
    # For the test for a minimum: as many as fit in so many numbers (80 MB), within these limits.
    numbers: int = 10_000_000
    fewest: int = 20
    most: int = 300


TOLERANCES, STOPPING, SUBSPACES = Tolerances(), Stopping(), Subspaces()
