"""Trained networks that predict together, in standardised units, and how sure they are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ag
from mlp.data.local import Block
from mlp.data.rows import Rows, block_rows_for, sum_rows
from mlp.data.types import Array
from mlp.evidence.design import Design
from mlp.evidence.expansion import Expansion, normalised, resolve_structure
from mlp.evidence.neighbours import Neighbours
from mlp.evidence.noise import Noise
from mlp.evidence.posterior import Posterior, variances
from mlp.evidence.procedure import reestimate_decay, reestimate_precision, weight_groups
from mlp.evidence.tempering import Tempering, logits_and_doubt, temperature_of
from mlp.model import loss
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective

# Relevance and confidence are averages, for which this many rows are plenty.
SUMMARY_ROWS = 2000
# For weights that stay fixed, the decay and the noise settle within this many re-estimates.
REESTIMATES = 6
CLOSE_ROWS = 512  # in each call of the neighbours, so that one compiled function serves all


@dataclass(frozen=True)
class Assessment:
    """What the training rows say about a committee, beyond its weights."""

    posteriors: list[Posterior]
    rows: float  # the number of observations
    noise_variance: np.ndarray  # for each output; for counts, see `fit_dispersion`
    sensitivity: np.ndarray  # the mean of (∂a/∂x)² for each input, summed over the outputs
    confidence: np.ndarray  # (K, P), of the best member; see `confidence_directions`
    noise: list[Noise]  # for each output, relative to `noise_variance`
    suspects: np.ndarray | None = None  # the positions of implausible rows, if they were sought
    log_weights: float = 0.0  # Σ log of the factors by which the noise weighted the rows
    design: Design | None = None  # from which a file's reader computes the covariances again


class Mixture(NamedTuple):
    """A classifier's neighbours, and their share of each probability."""

    neighbours: Neighbours
    share: float

    def __call__(self, X: Array, own: Array) -> Array:
        """The networks' probabilities, with the neighbours' mixed in."""
        return own + self.share * (self.neighbours(X) - own)

    def where_close(self, X: np.ndarray, own: np.ndarray, exclusive: bool) -> np.ndarray:
        """Mixed only in the rows whose likeliest class, or labels, the neighbours could change."""
        if len(X) <= CLOSE_ROWS:
            return np.asarray(self(X, own))
        leads = np.diff(np.sort(own)[:, -2:]) if exclusive else np.abs(2 * own - 1)
        close = np.flatnonzero((1 - self.share) * leads.min(axis=1) <= self.share + 1e-9)
        mixed = own.copy()
        for start in range(0, len(close), CLOSE_ROWS):
            rows = np.resize(close[start : start + CLOSE_ROWS], CLOSE_ROWS)
            mixed[rows] = self(X[rows], own[rows])
        return mixed


@dataclass
class Committee:
    """The networks' logits, averaged with these shares. The first member has the most evidence.

    `source` is the assessment, or a function that makes it when it is first needed.
    """

    net: Network
    weights: np.ndarray  # (members, P)
    shares: np.ndarray
    source: Assessment | Callable[[], Assessment]
    by_evidence: bool = False
    tempering: Tempering | None = None
    sharpness: float = 1.0  # a factor for the tempered logits
    mixture: Mixture | None = None

    @property
    def assessment(self) -> Assessment:
        if not isinstance(self.source, Assessment):
            self.source = self.source()
        return self.source

    def logits(self, X: Array) -> Array:
        return pooled_logits(self.net, self.weights, self.shares, X)

    def probabilities(self, X: Array, unknown: Array | float = 0.0) -> Array:
        """A classifier's outputs. `unknown` is the logits' variance from missing inputs."""
        own = self.own_probabilities(X, unknown)
        return self.mixture(X, own) if self.mixture else own

    def own_probabilities(self, X: Array, unknown: Array | float = 0.0) -> Array:
        """The networks' alone."""
        output = self.net.likelihood.output
        if not self.by_evidence:
            # A lightly penalised network saturates, where linearising it would doubt everything.
            return output(self.logits(X))
        if self.tempering is None:  # as in a file of format 1
            return output(self.logits(X) / self.exact_temperature(X, unknown))
        logits, doubt = logits_and_doubt(self.net, self.weights[0], self.tempering, X)
        logits = self.shares[0] * logits
        if len(self.shares) > 1:
            logits = logits + pooled_logits(self.net, self.weights[1:], self.shares[1:], X)
        if np.ndim(unknown):
            covariance = np.expand_dims(unknown, 2) * np.eye(self.net.n_outputs)
            doubt = doubt + temperature_of(self.net, logits, covariance) ** 2 - 1
        return output(logits * (self.sharpness / np.sqrt(1 + doubt)))

    def exact_temperature(self, X: Array, unknown: Array | float = 0.0) -> Array:
        """From the best member's covariance, which stands for all, at a part of the cost."""
        net, best = self.net, self.assessment.posteriors[0]
        covariance = best.covariance.of_logits(net, best.weights, X)
        covariance = covariance - _covariance_along(
            net, best.weights, self.assessment.confidence, X
        )
        if np.ndim(unknown):
            covariance = covariance + np.expand_dims(unknown, 2) * np.eye(net.n_outputs)
        return temperature_of(net, self.logits(X), covariance)

    def variance(self, X: Array) -> Array:
        """The members' typical posterior variance of the logits, plus their disagreement.

        The mean is geometric: in a gap between the data, the linearised variance of one wiggly
        member can be a thousand times the others'.
        """
        mean = self.logits(X)
        typical: Array = np.ones(())
        disagreement: Array = np.zeros(())
        for share, posterior in zip(self.shares, self.assessment.posteriors, strict=True):
            own = posterior.covariance.of_logits(self.net, posterior.weights, X)
            typical = typical * variances(own) ** share
            deviation = _logits(self.net, posterior.weights, X) - mean
            disagreement = disagreement + share * deviation**2
        return typical + disagreement

    def rows_for_logits(self, all_pairs: bool = True) -> int:
        centres = len(self.mixture.neighbours.targets) if self.mixture and all_pairs else 0
        return block_rows_for(sum(self.net.sizes) + centres)

    def rows_for_covariance(self) -> int:
        posteriors = self.assessment.posteriors
        return block_rows_for(max(each.covariance.floats_per_row(self.net) for each in posteriors))


@ag.jit
def _logits(net: Network, w: Array, X: Array) -> Array:
    return net.logits(w, X)


def pooled_logits(net: Network, weights: np.ndarray, shares: np.ndarray, X: Array) -> Array:
    # A call for each member, so that committees of every size share one compiled function.
    first, *others = (share * _logits(net, w, X) for share, w in zip(shares, weights, strict=True))
    return sum(others, first)


def _covariance_along(net: Network, w: Array, directions: Array, X: Array) -> Array:
    def change(direction: Array) -> Array:
        return ag.jvp(lambda w: net.logits(w, X), (w,), (direction,))[1]

    changes = ag.vmap(change, out_axes=2)(directions)
    return changes @ np.swapaxes(changes, 1, 2)


def _confidence_slopes(net: Network, w: Array, X: Array, sample_weight: Array | None) -> Array:
    def confidence(w: Array) -> Array:
        a = net.logits(w, X)
        if net.likelihood == CATEGORICAL:
            a = a - np.mean(a, axis=1, keepdims=True)
        return _sum_over_rows(a**2, sample_weight)

    return ag.jacobian(confidence)(w)


def confidence_directions(posterior: Posterior, rows: Block) -> np.ndarray:
    """The part D'D of A⁻¹ that only makes a classifier's logits larger or smaller overall.

    Where classes are separable, the true posterior lets the logits grow but not shrink. Its
    Gaussian stand-in lets them change sign, and would cast doubt on every prediction. Leaving out
    this part conditions on each output's Σ_n a_nk².
    """
    net, w = posterior.net, posterior.weights
    if net.likelihood not in (BERNOULLI, CATEGORICAL):
        return np.empty((0, net.n_weights))
    block_rows = block_rows_for(net.n_outputs * sum(net.sizes))
    slopes = np.asarray(sum_rows(_confidence_slopes, (net, w), rows, block_rows))
    moves = np.stack([posterior.covariance.times(net, slope) for slope in slopes])
    values, vectors = np.linalg.eigh(moves @ slopes.T)
    values[values <= 1e-10 * values[-1]] = np.inf
    return (vectors / np.sqrt(values)).T @ moves


def _sum_over_rows(terms: Array, sample_weight: Array | None) -> Array:
    return np.sum(terms, axis=0) if sample_weight is None else sample_weight @ terms


def input_slopes(function: Callable[[Array], Array], X: Array) -> Array:
    """∂function(X)_nk/∂X_nd, of shape (N, K, D), for a function that treats each row alone."""
    return np.swapaxes(ag.jacobian(lambda X: np.sum(function(X), axis=0))(X), 0, 1)


def _squared_slopes(
    net: Network, weights: np.ndarray, shares: np.ndarray, X: Array, sample_weight: Array | None
) -> Array:
    slopes = input_slopes(lambda X: pooled_logits(net, weights, shares, X), X)
    return _sum_over_rows(np.sum(slopes**2, axis=1), sample_weight)


def _pooled_errors(
    net: Network, weights: np.ndarray, shares: np.ndarray, X: Array, *targets: Any
) -> Array:
    a = pooled_logits(net, weights, shares, X)
    return np.sum(loss.error_terms(net, a, None, *targets), axis=0)


def pooled_noise(
    objective: Objective, posteriors: list[Posterior], shares: np.ndarray
) -> np.ndarray:
    """The committee's own squared error over N - γ, which is less than a member's."""
    net = objective.net
    if net.likelihood != GAUSSIAN:
        return np.zeros(net.n_outputs)
    committee = net, np.stack([each.weights for each in posteriors]), shares
    error = sum_rows(_pooled_errors, committee, objective.data, block_rows_for(sum(net.sizes)))
    determined = shares @ [each.determined_by_output for each in posteriors]
    return 2 * error / np.maximum(objective.total_weight - determined, 1e-6)


def assess(objective: Objective, posteriors: list[Posterior], shares: np.ndarray) -> Assessment:
    """With Gaussian noise that is the same everywhere."""
    net = objective.net
    committee = net, np.stack([each.weights for each in posteriors]), shares
    X, _, weights = objective.data.take(slice(None, None, -(-objective.n_rows // SUMMARY_ROWS)))
    rows = X, weights
    block_rows = block_rows_for(net.n_outputs * sum(net.sizes))
    sensitivity = np.asarray(sum_rows(_squared_slopes, committee, rows, block_rows))
    confidence = confidence_directions(posteriors[0], rows)
    variance, noise = pooled_noise(objective, posteriors, shares), [Noise()] * net.n_outputs
    return Assessment(posteriors, objective.total_weight, variance, sensitivity, confidence, noise)


def assess_afterwards(net: Network, w: np.ndarray, rows: Rows) -> Assessment:
    """For weights trained without the evidence: the prior and noise that suit them best."""
    objective = Objective(net, rows.X, rows.t, sample_weight=rows.sample_weight)
    groups = weight_groups(net, "layers")
    decay = np.bincount(groups)[groups] / (np.bincount(groups, w**2)[groups] + 1e-12)
    precision = np.ones(net.n_outputs)
    if net.likelihood == GAUSSIAN:
        precision = np.minimum(objective.ml_noise_precision(w, per_output=True), 1e10)
    structure = resolve_structure(objective, "auto", groups)
    expansion = Expansion.of(normalised(objective, decay, precision), w, structure)
    posterior = Posterior.of(expansion, decay, precision)
    for _ in range(REESTIMATES):
        decay = reestimate_decay(posterior, groups)
        posterior = Posterior.of(expansion, decay, reestimate_precision(posterior, expansion))
    return assess(objective, [posterior], np.ones(1))
