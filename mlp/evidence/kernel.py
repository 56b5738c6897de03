"""The exact posterior precision through the rows, for few rows and any number of weights.

With G = R'R, where R has a row for each output of each data row, Woodbury's identity gives
A⁻¹ = α⁻¹ - α⁻¹ R' C⁻¹ R α⁻¹ with C = I + R α⁻¹ R'. R is held as each layer's two factors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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
    lower_factor,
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
        factors = self.inputs, self.slopes, self.decays
        return _woodbury(net, factors, lambda rows: self.root @ (rows @ self.root), v)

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


def _woodbury(
    net: Network,
    factors: Sequence[list[np.ndarray]],
    solve: Callable[[np.ndarray], np.ndarray],
    v: np.ndarray,
) -> np.ndarray:
    """A⁻¹ v, from each layer's inputs, slopes and decays, and a function that applies C⁻¹."""
    layers = list(zip(*factors, by_layer(net, v), strict=True))
    along_rows = np.sum([np.sum((u / α) @ part * g, axis=1) for u, g, α, part in layers], axis=0)
    pull = solve(along_rows)[:, None]
    return flatten([(part - u.T @ (pull * g)) / α[:, None] for u, g, α, part in layers])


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
        self.slopes = [np.asarray(roots @ g).reshape(-1, g.shape[2]) for g in slopes]
        self.alike = [g @ g.T for g in self.slopes]

    def _matrix(self, scale: float, decays: list[np.ndarray]) -> np.ndarray:
        """C."""
        matrix = np.eye(len(self.inputs[0]))
        for u, alike, decay in zip(self.inputs, self.alike, decays, strict=True):
            term = (u * (scale / decay)) @ u.T
            term *= alike
            matrix += term
        return matrix

    def solver(self, objective: Objective, w: np.ndarray, gradient: np.ndarray) -> Solver:
        from scipy.linalg import cho_solve

        def solve(damping: float) -> np.ndarray:
            decays = decay_by_input(self.net, np.asarray(objective.weight_decay) + damping)
            factor = lower_factor(self._matrix(1.0, decays)), True
            inverse = partial(cho_solve, factor, check_finite=False)
            return _woodbury(self.net, (self.inputs, self.slopes, decays), inverse, -gradient)

        return solve

    def invert(self, scale: float, decay: np.ndarray) -> Inverse:
        from scipy.linalg.lapack import dlauum

        decays = decay_by_input(self.net, decay)
        slopes = [np.sqrt(scale) * g for g in self.slopes]
        root = inverse_root(self._matrix(scale, decays))
        covariance = KernelCovariance(self.inputs, slopes, decays, root)
        # One triangle of C⁻¹, which counts twice in a quadratic form, but for its diagonal.
        half = dlauum(root.T, lower=True)[0].T
        by_output = np.sum(1 - np.diagonal(half).reshape(-1, self.net.n_outputs), axis=0)
        half.flat[:: len(half) + 1] /= 2
        determined = []
        for u, alike, their_decay, (_, fan_out) in zip(
            self.inputs, self.alike, decays, self.net.shapes, strict=True
        ):
            by_input = 2 * scale * np.sum(u * ((half * alike) @ u), axis=0) / their_decay
            determined.append(np.repeat(np.maximum(by_input, 0) / fan_out, fan_out))
        log_ratio = -2 * np.sum(np.log(np.diagonal(covariance.root)))
        return Inverse(covariance, log_ratio, flatten(determined), by_output)
