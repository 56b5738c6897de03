"""Likelihoods: an output activation, and the error function that goes with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import autograd_core as ag
from mlp.data.types import Array
from mlp.model.activations import Transfer, identity, logistic, softplus

Error: TypeAlias = Callable[[Any, Any], Any]

# exp(300) is about 1e130: no count comes near it, and its square is still finite.
LARGEST_LOG_RATE = 300.0


@dataclass(frozen=True)
class Likelihood:
    """The distribution of targets t given the output units' activations a.

    `error(a, t)` is -log p(t | a), up to a constant, in plain NumPy. It takes a of shape (N, K)
    and returns one value a row, or one an element. `output(a)` is the network's prediction y.

    >>> cauchy = Likelihood(lambda a, t: np.log1p((a - t) ** 2), name="cauchy")
    >>> cauchy.error(np.array([[2.0]]), np.array([[2.0]]))
    array([[0.]])
    """

    error: Error
    output: Transfer = identity
    name: str = "custom"


def squared_error(a: Array, t: Array) -> Array:
    """(a - t)² / 2."""
    return 0.5 * (a - t) ** 2


def binary_cross_entropy(a: Array, t: Array) -> Array:
    """-t log σ(a) - (1 - t) log(1 - σ(a)), as two terms that cannot cancel."""
    return t * softplus(-a) + (1 - t) * softplus(a)


def class_probabilities(a: Array) -> Array:
    """exp(a_k) / Σ_j exp(a_j)."""
    return ag.softmax(a, axis=-1)


def cross_entropy(a: Array, t: Array) -> Array:
    """-t_k log softmax(a)_k, where t holds 1-of-K rows or one column of class numbers."""
    if t.shape != a.shape:
        t = t == np.arange(a.shape[-1], dtype=float)
    return -ag.log_softmax(a, axis=-1) * t


def poisson_rate(a: Array) -> Array:
    """exp(a), continued past `LARGEST_LOG_RATE` by its Taylor parabola so that it stays finite."""
    excess = np.maximum(a - LARGEST_LOG_RATE, 0.0)
    return np.exp(np.minimum(a, LARGEST_LOG_RATE)) * (1 + excess + 0.5 * excess**2)


def poisson_error(a: Array, t: Array) -> Array:
    """exp(a) - t a."""
    return poisson_rate(a) - t * a


GAUSSIAN = Likelihood(squared_error, identity, "gaussian")
BERNOULLI = Likelihood(binary_cross_entropy, logistic, "bernoulli")
CATEGORICAL = Likelihood(cross_entropy, class_probabilities, "categorical")
POISSON = Likelihood(poisson_error, poisson_rate, "poisson")
LIKELIHOODS = {each.name: each for each in (GAUSSIAN, BERNOULLI, CATEGORICAL, POISSON)}


def as_likelihood(likelihood: str | Likelihood | Error) -> Likelihood:
    """The likelihood that a name or an error function stands for."""
    if isinstance(likelihood, Likelihood):
        return likelihood
    if isinstance(likelihood, str) and likelihood in LIKELIHOODS:
        return LIKELIHOODS[likelihood]
    if callable(likelihood):
        return Likelihood(likelihood)
    names = ", ".join(map(repr, LIKELIHOODS))
    raise ValueError(
        f"likelihood must be a Likelihood, a function error(a, t) or one of {names}; "
        f"got {likelihood!r}"
    )
