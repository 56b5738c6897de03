"""An approximate posterior precision for many rows and many weights.

Layers are taken to be independent, and each layer's block of G to be a Kronecker product of a
matrix over its inputs and one over its units (Martens and Grosse, 2015; Ritter et al., 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import autograd_core as ag
from mlp.curvature.matrices import output_curvature
from mlp.data.memory import require_memory
from mlp.data.rows import block_rows_for, sum_rows
from mlp.data.types import Array
from mlp.evidence.structure import (
    Inverse,
    by_layer,
    decay_by_input,
    factor_floats,
    flatten,
    layer_factors,
    share_among_outputs,
)
from mlp.model.loss import Coefficient
from mlp.model.network import Network
from mlp.objective import Objective
from mlp.optimizers.marquardt import Solver

# A step is solved this roughly, by conjugate gradients on the exact G.
CG_STEPS, CG_TOLERANCE = 8, 0.1


@dataclass(frozen=True)
class KroneckerCovariance:
    """Layer l's block of A⁻¹ is B diag(variances[l]) B', with B = inputs[l] ⊗ units[l]."""

    structure: ClassVar[str] = "kronecker"
    inputs: list[np.ndarray]
    units: list[np.ndarray]
    variances: list[np.ndarray]

    def times(self, net: Network, v: np.ndarray) -> np.ndarray:
        layers = zip(self.inputs, self.units, self.variances, by_layer(net, v), strict=True)
        return flatten([U @ (U.T @ part @ V * variance) @ V.T for U, V, variance, part in layers])

    def of_logits(self, net: Network, w: np.ndarray, X: Array) -> Array:
        total = np.zeros(())
        for u, g, U, V, variance in zip(
            *layer_factors(net, w, X), self.inputs, self.units, self.variances, strict=True
        ):
            turned = (g.reshape(-1, len(V)) @ V).reshape(g.shape)
            weighted = turned * ((u @ U) ** 2 @ variance)[:, None]
            total = total + weighted @ np.swapaxes(turned, 1, 2)
        return total

    def floats_per_row(self, net: Network) -> int:
        return 3 * factor_floats(net)


@ag.jit
def _factor_sums(
    net: Network, w: Array, precision: Coefficient, X: Array, *targets: Any
) -> list[tuple[Array, Array]]:
    """For each layer, Σ_n tr(B_n) u_n u_n' and Σ_n B_n, where B_n = g_n' (∂²E/∂a_n²) g_n."""
    curvature = output_curvature(net, net.logits(w, X), precision, *targets)
    sums = []
    for u, g in zip(*layer_factors(net, w, X), strict=True):
        pulled = curvature @ g
        weighted = np.sqrt(np.abs(np.sum(g * pulled, axis=(1, 2))))[:, None] * u
        units = g.reshape(-1, g.shape[2]).T @ pulled.reshape(-1, g.shape[2])
        sums.append((weighted.T @ weighted, units))
    return sums


class KroneckerCurvature:
    def __init__(self, objective: Objective, w: np.ndarray) -> None:
        self.net = net = objective.net
        widest = max(net.sizes)
        require_memory(6 * widest**2, f"a factor over {widest:,} units", "fewer columns or units")
        args = net, w, objective.coefficients[1]
        self.sums = sum_rows(_factor_sums, args, objective.data, block_rows_for(factor_floats(net)))
        self.rank = net.n_outputs * min(objective.n_rows, objective.total_weight)

    def _spectra(self, decay: np.ndarray) -> tuple[list[np.ndarray], ...]:
        """Each layer's eigenvectors and eigenvalues of G, relative to the prior."""
        inputs, units, eigenvalues = [], [], []
        for (over_inputs, over_units), their_decay in zip(
            self.sums, decay_by_input(self.net, decay), strict=True
        ):
            spread = their_decay[:, None] ** -0.5
            a, U = np.linalg.eigh(spread * over_inputs * spread.T)
            b, V = np.linalg.eigh(over_units / (np.trace(over_units) + np.finfo(float).tiny))
            inputs.append(spread * U)
            units.append(V)
            eigenvalues.append(np.outer(np.maximum(a, 0), np.maximum(b, 0)))
        return inputs, units, eigenvalues

    def solver(self, objective: Objective, w: np.ndarray, gradient: np.ndarray) -> Solver:
        from scipy.sparse.linalg import LinearOperator, cg

        def operator(product: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            return LinearOperator((len(w), len(w)), product, dtype=float)

        def solve(damping: float) -> np.ndarray:
            damped = objective.replace(weight_decay=objective.weight_decay + damping)
            inputs, units, eigenvalues = self._spectra(np.asarray(damped.weight_decay))
            rough = KroneckerCovariance(inputs, units, [1 / (1 + each) for each in eigenvalues])
            matrix = operator(lambda v: damped.gauss_newton_vp(w, v))
            preconditioner = operator(lambda v: rough.times(self.net, v))
            return cg(matrix, -gradient, M=preconditioner, rtol=CG_TOLERANCE, maxiter=CG_STEPS)[0]

        return solve

    def invert(self, scale: float, decay: np.ndarray) -> Inverse:
        inputs, units, eigenvalues = self._spectra(decay)
        spectrum = scale * flatten(eigenvalues)
        kept = _rank_correction(spectrum, self.rank)
        variances = [1 / (1 + kept * scale * each) for each in eigenvalues]
        layers = zip(inputs, units, variances, strict=True)
        determined = decay * flatten([U**2 @ (1 - each) @ V.T**2 for U, V, each in layers])
        log_ratio = np.sum(np.log1p(kept * spectrum)) - self.rank * np.log(kept) - determined.sum()
        covariance = KroneckerCovariance(inputs, units, variances)
        return Inverse(covariance, log_ratio, determined, share_among_outputs(self.net, determined))


def _rank_correction(spectrum: np.ndarray, rank: float) -> float:
    """The c with c = 1 - γ / rank, where γ = Σ cλ / (1 + cλ).

    A Kronecker product has full rank however few the rows, and would claim more determined
    parameters than there are observations. By the Marchenko-Pastur law, `rank` rows drawn with
    that covariance constrain the weights as cG does.
    """
    from scipy.optimize import brentq

    def excess(log_c: float) -> float:
        scaled = np.exp(log_c) * spectrum
        return np.expm1(log_c) + np.sum(scaled / (1 + scaled)) / rank

    return float(np.exp(brentq(excess, -np.log(2 + 2 * spectrum.sum() / rank), 0.0)))
