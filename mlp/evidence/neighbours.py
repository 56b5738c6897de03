"""A normalised radial-basis network with a unit at each training row, for classes.

    p(class | x) = Σ_n softmax_n(log s_n - Σ_d w_d |u_d(x) - u_d(x_n)|) t_n,

where u_d is the rank of input d. It sees the thresholds and small clusters that a smooth network
rounds off, and errs elsewhere, so a mixture of the two often beats both.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import autograd_core as ag
from mlp.data.types import Array

MOST_INPUTS = 16  # the network's most relevant ones
KNOTS = 33  # quantiles of each input, between which its rank is linear
# The weights w start from the root of each input's relevance, scaled to this mean distance.
FIRST_DISTANCE = 10.0
SPREAD = 0.7  # the prior standard deviation of each log w about that start
EVALUATIONS = 12  # of the leave-one-out error; more would only fit its noise
LARGEST_DISTANCE = 600.0  # beyond which a unit would underflow
MOST_DIFFERENCES = 2**24  # held at once while w is learnt
# While w is learnt, this much of each probability is the class's frequency, so that none is zero.
SMOOTHING = 0.01


@dataclass(frozen=True)
class Neighbours:
    """For M inputs, R rows and K outputs."""

    inputs: np.ndarray  # (M,) positions among the network's
    knots: np.ndarray  # (M, KNOTS), ascending
    heights: np.ndarray  # (M, KNOTS): w u at the knots
    centres: np.ndarray  # (M, R): w u of the rows
    log_counts: np.ndarray  # (R,)
    targets: np.ndarray  # (R, K), as probabilities

    def __call__(self, X: Array) -> Array:
        """The probabilities for standardised rows."""
        tables = self.knots, self.heights, self.centres, self.log_counts, self.targets
        return _average(X[:, self.inputs], *tables, self._squarings)

    @cached_property
    def _squarings(self) -> int:
        """How often the exponents must be halved for no product in `_average` to overflow."""
        largest = 4 * np.sum(np.max(np.abs(self.heights), axis=1))
        return int(np.ceil(np.log2(max(largest / LARGEST_DISTANCE, 1.0))))


def _places(X: Array, knots: np.ndarray, heights: np.ndarray) -> Array:
    return np.stack([np.interp(X[:, d], knots[d], heights[d]) for d in range(len(knots))])


@ag.jit
def _average(
    X: Array,
    knots: np.ndarray,
    heights: np.ndarray,
    centres: np.ndarray,
    log_counts: np.ndarray,
    targets: np.ndarray,
    squarings: int,
) -> Array:
    # exp(-|a - b|) = exp(-a) exp(-b) min(exp(2a), exp(2b)), so no pair of rows needs an exp.
    a, b, log_counts = (x / 2**squarings for x in (_places(X, knots, heights), centres, log_counts))
    units = np.exp(log_counts - np.sum(b, axis=0))[:, None] * np.exp(-np.sum(a, axis=0))
    for asked, known in zip(np.exp(2 * a), np.exp(2 * b), strict=True):
        units = units * np.minimum(asked, known[:, None])
    for _ in range(squarings):
        units = np.maximum(units * units, np.exp(-LARGEST_DISTANCE))
    if targets.shape[1] == 1:  # A sum, unlike a product, runs in the loop that makes the units.
        return (np.sum(targets * units, axis=0) / np.sum(units, axis=0))[:, None]
    return (targets.T @ units / np.sum(units, axis=0)).T


def of_own_labels(probabilities: Array, targets: np.ndarray, exclusive: bool) -> Array:
    """The probability of each row's class, (N, 1), or else of each of its 0/1 labels, (N, K)."""
    if exclusive:
        return np.sum(probabilities * targets, axis=1, keepdims=True)
    return probabilities * targets + (1 - probabilities) * (1 - targets)


def fit_neighbours(
    X: np.ndarray, targets: np.ndarray, counts: np.ndarray, relevance: np.ndarray, exclusive: bool
) -> tuple[Neighbours, np.ndarray]:
    """The network whose w best predict each row from the others, and those predictions."""
    from scipy.optimize import minimize
    from scipy.spatial.distance import cdist

    inputs = np.argsort(-relevance * (np.ptp(X, axis=0) > 0), kind="stable")[:MOST_INPUTS]
    knots = np.quantile(X[:, inputs], np.linspace(0, 1, KNOTS), axis=0, method="nearest").T
    ranks = np.mean(np.sign(knots[:, :, None] - knots[:, None]), axis=2) / 2  # shared by ties
    u = np.asarray(_places(X[:, inputs], knots, ranks)).T
    smoothed = targets + SMOOTHING * (np.average(targets, axis=0, weights=counts) - targets)

    asked = np.arange(len(u))[:: -(-len(u) * u.size // MOST_DIFFERENCES)]
    differences = np.abs(u[asked, None].astype(np.float32) - u.astype(np.float32))
    differences = differences.reshape(-1, len(inputs))
    first = np.sqrt(relevance[inputs]) + 1e-12
    first *= FIRST_DISTANCE / (differences.mean(axis=0) @ first + 1e-12)
    others = np.where(np.eye(len(u), dtype=bool), -np.inf, np.log(counts))
    their_others, their_targets = others[asked].astype(np.float32), smoothed.astype(np.float32)

    def weights(z: Array) -> Array:
        return first * np.exp(z[0] + SPREAD * z[1:])

    def error(z: Array) -> Array:
        distances = (differences @ weights(z).astype(np.float32)).reshape(len(asked), -1)
        found = ag.softmax(their_others - distances, axis=1) @ their_targets
        own = of_own_labels(found, targets[asked], exclusive)
        return np.sum(z[1:] ** 2) / 2 - np.sum(counts[asked] @ np.log(own + 1e-6))

    start, bounds = np.zeros(len(inputs) + 1), [(-6, 6)] * (len(inputs) + 1)
    options = {"maxfun": EVALUATIONS}
    w = weights(
        minimize(ag.value_and_grad(error), start, jac=True, bounds=bounds, options=options).x
    )
    centres = np.asarray(u * w)
    held_out = ag.softmax(others - cdist(centres, centres, "cityblock"), axis=1) @ targets
    heights = np.asarray(ranks * w[:, None])
    return Neighbours(inputs, knots, heights, centres.T.copy(), np.log(counts), targets), held_out
