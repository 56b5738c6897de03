"""Dividing a classifier's logits by a temperature that grows with their posterior variance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import autograd_core as ag
from mlp.data.types import Array
from mlp.evidence.posterior import variances
from mlp.model.likelihoods import CATEGORICAL
from mlp.model.network import Network

# The approximation is fitted at training rows, and at copies moved by noise of these sizes.
MOVES = 0.3, 1.0, 4.0
RIDGE = 1e-3  # for each row


def temperature(square: Array, variance: Array) -> Array:
    """T(a², variance): σ(a / T) is the mean of σ over N(a, variance), to 5% in the log-odds.

    MacKay's (1992) T² = 1 + s, with s = π variance / 8, gives a Gaussian's tail the weight of a
    logistic's. The divisor here restores it: log-odds grow as a² / (2 variance).
    """
    s = np.pi / 8 * variance
    return np.sqrt(1 + s / (1 + (np.pi / 16) ** 2 * square / (1 + s)))


def temperature_of(net: Network, logits: Array, covariance: Array) -> Array:
    """One for each row's classes, (N, 1), or for each of its labels, (N, K)."""
    if net.likelihood != CATEGORICAL:
        return temperature(logits**2, variances(covariance))
    square, variance = _pairwise_moments(logits, covariance)
    # An empirical correction: the Gaussian overstates doubt more, the more classes it has.
    return temperature(square, variance / (net.n_outputs - 1))


def _pairwise_moments(logits: Array, covariance: Array) -> tuple[Array, Array]:
    """The square and the variance of a_i - a_j, averaged over pairs i ≠ j with weights p_i p_j."""
    first, second = np.triu_indices(logits.shape[1], 1)
    weights = ag.softmax(logits[:, first] + logits[:, second], axis=-1)
    own = variances(covariance)
    variance = np.maximum(own[:, first] + own[:, second] - 2 * covariance[:, first, second], 0.0)
    square = (logits[:, first] - logits[:, second]) ** 2
    return np.sum(weights * square, axis=1)[:, None], np.sum(weights * variance, axis=1)[:, None]


@dataclass(frozen=True)
class Tempering:
    """log(T² - 1) as a further output of the best member, linear in `_features`.

    The exact temperature costs up to P² operations a row, and this a few for each hidden unit.
    """

    weights: np.ndarray  # (2 units + 2, 1 or K)

    @classmethod
    def of(cls, net: Network, w: np.ndarray, X: np.ndarray, temperatures: np.ndarray) -> Tempering:
        """The closest to these temperatures at these rows."""
        design = np.column_stack([*_features(net.forward(net.unpack(w), X)[0]), np.ones(len(X))])
        ridge = RIDGE * len(X) * np.diag(np.arange(design.shape[1]) < design.shape[1] - 1)
        targets = np.log(temperatures**2 - 1 + 1e-4)
        return cls(np.linalg.solve(design.T @ design + ridge, design.T @ targets))

    def doubt(self, inputs: list[Array]) -> Array:
        """T² - 1, from the inputs of each of the member's layers."""
        total, start = self.weights[-1], 0
        for features in _features(inputs):
            total = total + features @ self.weights[start : start + features.shape[1]]
            start += features.shape[1]
        return np.exp(np.minimum(total, 50.0))


def _features(inputs: list[Array]) -> list[Array]:
    """The last hidden layer, kept within ±1 whatever the units, its squares, and x's distance."""
    X, z = inputs[0], inputs[-1]
    z = z / (1 + np.abs(z))
    return [z, z * z, np.log1p(np.mean(X * X, axis=1, keepdims=True))]


@ag.jit
def logits_and_doubt(net: Network, w: Array, tempering: Tempering, X: Array) -> tuple[Array, Array]:
    """The best member's logits, and T² - 1."""
    inputs, logits = net.forward(net.unpack(w), X)
    return logits, tempering.doubt(inputs)
