"""The exact posterior precision through the rows, for few rows and any number of weights.

With G = R'R, where R has a row for each output of each data row, Woodbury's identity gives
A⁻¹ = α⁻¹ - α⁻¹ R' C⁻¹ R α⁻¹ with C = I + R α⁻¹ R'. R is held as each layer's two factors.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import autograd_core as ag
from mlp.curvature.matrices import output_curvature
from mlp.data.rows import blocks
from mlp.data.types import Array
from mlp.evidence.structure import (
    Inverse,
    by_layer,
    decay_by_input,
    factor_floats,
    flatten,
    gram,
    inverse_root,
    layer_factors,
)
from mlp.model.loss import Coefficient
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.marquardt import Solver


@dataclass(frozen=True)
class KernelCovariance:
    """Row r of R is inputs[l][r] ⊗ slopes[l][r] in layer l, and C⁻¹ = root root'."""

    structure: ClassVar[str] = "kernel"
    inputs: list[np.ndarray]
    slopes: list[np.ndarray]
    decays: list[np.ndarray]
    root: np.ndarray

    def times(self, net: Network, v: np.ndarray) -> np.ndarray:
        layers = list(zip(self.inputs, self.slopes, self.decays, by_layer(net, v), strict=True))
        along_rows = sum(np.sum((u / decay) @ part * g, axis=1) for u, g, decay, part in layers)
        pull = (self.root @ (along_rows @ self.root))[:, None]
        return flatten([(part - u.T @ (pull * g)) / decay[:, None] for u, g, decay, part in layers])

    def of_logits(self, net: Network, w: np.ndarray, X: Array) -> Array:
        shape = len(X), net.n_outputs, len(self.root)
        prior = cross = np.zeros(())
        for u, g, known_u, known_g, decay in zip(
            *layer_factors(net, w, X), self.inputs, self.slopes, self.decays, strict=True
        ):
            prior = prior + np.sum(u**2 / decay, axis=1)[:, None, None] * gram(g)
            alike = (g.reshape(-1, g.shape[2]) @ known_g.T).reshape(shape)
            cross = cross + ((u / decay) @ known_u.T)[:, None] * alike
        return prior - gram((cross.reshape(-1, len(self.root)) @ self.root).reshape(shape))

    def floats_per_row(self, net: Network) -> int:
        return factor_floats(net) + 4 * net.n_outputs * len(self.root)


@ag.jit
def _row_terms(
    net: Network, w: Array, precision: Coefficient, X: Array, *targets: Any
) -> tuple[list[Array], list[Array], Array]:
    return *layer_factors(net, w, X), output_curvature(net, net.logits(w, X), precision, *targets)


class KernelCurvature:
    def __init__(self, objective: Objective, w: np.ndarray) -> None:
        self.net = net = objective.net
        (rows,) = blocks(objective.data, objective.n_rows)
        inputs, slopes, curvature = _row_terms(net, w, objective.coefficients[1], *rows)
        values, vectors = np.linalg.eigh(curvature)
        roots = gram(vectors * np.abs(values[:, None]) ** 0.25)
        self.inputs = [np.repeat(u, net.n_outputs, axis=0) for u in inputs]
        self.slopes = [(roots @ g).reshape(-1, g.shape[2]) for g in slopes]
        self.alike = [g @ g.T for g in self.slopes]

    def _covariance(self, scale: float, decay: np.ndarray) -> KernelCovariance:
        decays = decay_by_input(self.net, decay)
        matrix = np.eye(len(self.inputs[0]))
        for u, alike, their_decay in zip(self.inputs, self.alike, decays, strict=True):
            matrix += (u * (scale / their_decay)) @ u.T * alike
        slopes = [np.sqrt(scale) * g for g in self.slopes]
        return KernelCovariance(self.inputs, slopes, decays, inverse_root(matrix))

    def solver(self, objective: Objective, w: np.ndarray, gradient: np.ndarray) -> Solver:
        decay = np.asarray(objective.weight_decay)
        return lambda damping: self._covariance(1.0, decay + damping).times(self.net, -gradient)

    def invert(self, scale: float, decay: np.ndarray) -> Inverse:
        covariance = self._covariance(scale, decay)
        inverse = covariance.root @ covariance.root.T
        determined = []
        for u, alike, their_decay, (_, fan_out) in zip(
            self.inputs, self.alike, covariance.decays, self.net.shapes, strict=True
        ):
            by_input = scale * np.sum(u * ((inverse * alike) @ u), axis=0) / their_decay
            determined.append(np.repeat(np.maximum(by_input, 0) / fan_out, fan_out))
        by_output = np.sum(1 - np.diagonal(inverse).reshape(-1, self.net.n_outputs), axis=0)
        log_ratio = -2 * np.sum(np.log(np.diagonal(covariance.root)))
        return Inverse(covariance, log_ratio, flatten(determined), by_output)
