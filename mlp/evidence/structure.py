"""What the three ways of holding the posterior precision A = G + diag(α) have in common.

G is the Gauss-Newton matrix of the data's error, and α the weight decay.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

import autograd_core as ag
from mlp.data.types import Array
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.marquardt import Solver

SMALLEST_HALF = 64


class Covariance(Protocol):
    """A⁻¹."""

    structure: ClassVar[str]

    def times(self, net: Network, v: np.ndarray) -> np.ndarray:
        """A⁻¹ v."""

    def of_logits(self, net: Network, w: np.ndarray, X: Array) -> Array:
        """J_n A⁻¹ J_n', of shape (N, K, K), where J_n = ∂a_n/∂w. Differentiable in X."""

    def floats_per_row(self, net: Network) -> int:
        """The memory that `of_logits` needs."""


class Inverse(NamedTuple):
    covariance: Covariance
    log_volume_ratio: float  # log |A| - log |diag(α)|
    determined: np.ndarray  # γ_i = 1 - α_i (A⁻¹)_ii, for each weight
    determined_by_output: np.ndarray  # Σγ, divided among the outputs


class Curvature(Protocol):
    """G at one point."""

    def solver(self, objective: Objective, w: np.ndarray, gradient: np.ndarray) -> Solver:
        """damping -> -(A + damping I)⁻¹ gradient, with the objective's weight decay."""

    def invert(self, scale: float, decay: np.ndarray) -> Inverse:
        """The inverse of scale G + diag(decay)."""


@ag.jit
def layer_factors(net: Network, w: Array, X: Array) -> tuple[list[Array], list[Array]]:
    """For each layer, its inputs u with the constant 1, and the slopes ∂a/∂b of the output units.

    Their shapes are (N, fan_in + 1) and (N, K, fan_out). Their outer product is the Jacobian.
    """
    weights, biases = map(list, zip(*net.unpack(w), strict=True))

    def of_row(x: Array) -> tuple[list[np.ndarray], list[Array]]:
        def forward(biases: list[Array]) -> tuple[list[Array], Array]:
            return net.forward(list(zip(weights, biases, strict=True)), x)

        inputs = [np.concatenate([u, np.ones(1)]) for u in forward(biases)[0]]
        return inputs, ag.jacobian(lambda biases: forward(biases)[1])(biases)

    return ag.vmap(of_row)(X)


def factor_floats(net: Network) -> int:
    """How many floats `layer_factors` returns for each row."""
    return sum(fan_in + 1 + net.n_outputs * fan_out for fan_in, fan_out in net.shapes)


def by_layer(net: Network, v: np.ndarray) -> list[np.ndarray]:
    """A vector over the weights as one (fan_in + 1, fan_out) matrix for each layer."""
    return [v[position] for position in net.positions]


def flatten(layers: Sequence[np.ndarray]) -> np.ndarray:
    """The inverse of `by_layer`."""
    return np.concatenate([layer.ravel() for layer in layers])


def decay_by_input(net: Network, decay: np.ndarray) -> list[np.ndarray]:
    """Each layer's decay for each of its inputs, whose outgoing weights must share one."""
    return [decay[position[:, 0]] for position in net.positions]


def share_among_outputs(net: Network, determined: np.ndarray) -> np.ndarray:
    """Σγ divided in proportion to the γ of each output's own weights. Exact for a linear model."""
    last = net.positions[-1]
    own = np.sum(determined[last], axis=0, where=last >= 0) + np.finfo(float).tiny
    return determined.sum() * (own / own.sum())


def lower_factor(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular L with L L' = matrix. The positive definite matrix is overwritten."""
    from scipy.linalg import cholesky

    # Data without noise leave A singular to within rounding; this much always outweighs that.
    matrix.flat[:: len(matrix) + 1] *= 1 + len(matrix) * np.finfo(float).eps
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The upper triangular R with R R' = matrix⁻¹. The positive definite matrix is overwritten."""
    factor = lower_factor(matrix)
    _invert_lower(factor)
    return factor.T


def _invert_lower(factor: np.ndarray) -> None:
    """In place, and by halves, since LAPACK's own blocks run at half the speed of a product."""
    from scipy.linalg.blas import dtrmm
    from scipy.linalg.lapack import dtrtri

    half = len(factor) // 2
    if half < SMALLEST_HALF:
        factor[:] = dtrtri(factor, lower=True)[0]
        return
    first, second = factor[:half, :half], factor[half:, half:]
    _invert_lower(first)
    _invert_lower(second)
    below = dtrmm(-1.0, first, factor[half:, :half], side=1, lower=True)
    factor[half:, :half] = dtrmm(1.0, second, below, lower=True, overwrite_b=True)


def gram(factors: Array) -> Array:
    """F_n F_n' for each row's (K, anything) matrix F_n."""
    return factors @ np.swapaxes(factors, 1, 2)
