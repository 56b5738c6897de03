"""The Laplace approximation: a Gaussian over the weights, and the evidence that it implies."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field

import numpy as np

from mlp.data.rows import block_rows_for, keeps_index, map_rows
from mlp.data.types import Array, ArrayLike, Table
from mlp.data.validation import as_inputs, as_vector, read_only, require_finite
from mlp.evidence.expansion import Expansion, normalised, resolve_structure, typical
from mlp.evidence.structure import Covariance
from mlp.model import loss
from mlp.model.likelihoods import GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective


@dataclass(frozen=True)
class Posterior:
    """p(w | data) ≈ N(weights, A⁻¹), where A = G + diag(α) and G is the Gauss-Newton matrix.

    `weight_decay` is the prior precision α of each weight, and `noise_precision` is β for each
    output (1 unless the likelihood is gaussian). `determined` is γ_i = 1 - α_i (A⁻¹)_ii, and
    log_evidence = log p(data | w) - Σ α_i w_i² / 2 - log(|A| / |diag(α)|) / 2.
    For a poisson or a user's likelihood it lacks the constant that the error lacks.
    """

    net: Network
    weights: np.ndarray = field(repr=False)
    weight_decay: np.ndarray = field(repr=False)
    noise_precision: np.ndarray
    log_evidence: float
    covariance: Covariance = field(repr=False)
    determined: np.ndarray = field(repr=False)
    determined_by_output: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, expansion: Expansion, decay: np.ndarray, precision: np.ndarray) -> Posterior:
        net, w = expansion.net, expansion.weights
        covariance, log_ratio, *determined = expansion.curvature.invert(typical(precision), decay)
        log_likelihood = -np.sum(precision * expansion.errors)
        if net.likelihood == GAUSSIAN:
            log_likelihood += expansion.total_weight / 2 * np.sum(np.log(precision / (2 * np.pi)))
        log_evidence = float(log_likelihood - loss.penalty(w, decay) - log_ratio / 2)
        return cls(net, w, decay, precision, log_evidence, covariance, *determined)

    def __repr__(self) -> str:
        return (
            f"<Posterior over {len(self.weights)} weights, {self.effective_parameters:.1f} of them "
            f"determined by the data; log evidence {self.log_evidence:.6g}>"
        )

    def read_only(self) -> Posterior:
        """The same posterior, with vectors that cannot be written to."""
        other = copy.copy(self)
        vars(other).update({k: read_only(v) for k, v in vars(self).items() if np.ndim(v)})
        return other

    @property
    def effective_parameters(self) -> float:
        """γ = Σ γ_i: how many directions in weight space the data fix, rather than the prior."""
        return float(self.determined.sum())

    @keeps_index
    def predict(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """The mean a(w, x) and variance J A⁻¹ J' of the output units' activations, each (N, K).

        For the gaussian likelihood a is the prediction; add 1 / β to include the noise.
        """
        block_rows = block_rows_for(self.covariance.floats_per_row(self.net))
        both = map_rows(Posterior._moments, [self], [as_inputs(X, self.net.n_inputs)], block_rows)
        return both[:, 0], both[:, 1]

    def _moments(self, X: Array) -> Array:
        require_finite(X, "X")
        variance = variances(self.covariance.of_logits(self.net, self.weights, X))
        return np.stack([self.net.logits(self.weights, X), variance], axis=1)


def variances(covariances: Array) -> Array:
    """The diagonal of each row's matrix, which rounding may have pushed below zero."""
    return np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 0.0)


def coefficients_of(objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """The weight decay of every weight, and the noise precision of every output."""
    net = objective.net
    precision = np.full(net.n_outputs, objective.noise_precision)
    if not precision.all():
        raise ValueError("the evidence needs a positive noise_precision for every output")
    return np.full(net.n_weights, objective.weight_decay), precision


def starting_weights(objective: Objective, w: ArrayLike) -> np.ndarray:
    """A checked copy of w."""
    w = as_vector(w, "w", objective.net.n_weights).copy()
    require_finite(w, "w")
    return w


def laplace(objective: Objective, w: ArrayLike, structure: str = "auto") -> Posterior:
    """The Gaussian approximation of exp(-E) about its minimum w.

    The objective's weight decay is the prior precision, and must be positive. `structure` is
    "dense" or "kernel" (both exact), "kronecker" (approximate), or "auto" to choose by size.

    >>> E = Objective(Network([1, 1]), X=[-1, 1], t=[-1, 1], weight_decay=2.0)
    >>> posterior = laplace(E, [0.5, 0.0])
    >>> round(posterior.effective_parameters, 6), posterior.predict([[1.0]])
    (1.0, (array([[0.5]]), array([[0.5]])))
    """
    decay, precision = coefficients_of(objective)
    if not decay.all():
        raise ValueError(
            "laplace needs a positive weight_decay on every weight, which is its prior precision; "
            "maximize_evidence chooses one"
        )
    structure = resolve_structure(objective, structure, decay)
    w = starting_weights(objective, w)
    expansion = Expansion.of(normalised(objective, decay, precision), w, structure)
    return Posterior.of(expansion, decay, precision)
