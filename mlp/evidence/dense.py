"""The exact posterior precision as a P x P matrix, for networks of a few thousand weights."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlp.data.types import Array
from mlp.evidence.structure import Inverse, gram, inverse_root, share_among_outputs
from mlp.model.network import Network, logit_jacobian
from mlp.objective import Objective
from mlp.optimizers.marquardt import Solver, damped_solver


@dataclass(frozen=True)
class DenseCovariance:
    """A⁻¹ = root root'."""

    structure: ClassVar[str] = "dense"
    root: np.ndarray

    def times(self, net: Network, v: np.ndarray) -> np.ndarray:
        return self.root @ (v @ self.root)

    def of_logits(self, net: Network, w: np.ndarray, X: Array) -> Array:
        jacobian = logit_jacobian(net, w, X)
        whitened = jacobian.reshape(-1, net.n_weights) @ self.root
        return gram(whitened.reshape(jacobian.shape))

    def floats_per_row(self, net: Network) -> int:
        return 2 * net.n_outputs * net.n_dense


class DenseCurvature:
    def __init__(self, objective: Objective, w: np.ndarray) -> None:
        self.net = objective.net
        self.matrix = objective.replace(weight_decay=0.0).gauss_newton(w)

    def solver(self, objective: Objective, w: np.ndarray, gradient: np.ndarray) -> Solver:
        solve = damped_solver(self.matrix, gradient)
        return lambda damping: solve(objective.weight_decay + damping)

    def invert(self, scale: float, decay: np.ndarray) -> Inverse:
        precision = np.multiply(scale, self.matrix, order="C")
        precision.flat[:: len(decay) + 1] += decay
        root = inverse_root(precision)
        determined = np.maximum(1 - decay * np.einsum("ij,ij->i", root, root), 0)
        log_ratio = -np.sum(np.log(decay * np.diagonal(root) ** 2))
        by_output = share_among_outputs(self.net, determined)
        return Inverse(DenseCovariance(root), log_ratio, determined, by_output)
