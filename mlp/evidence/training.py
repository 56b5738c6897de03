"""The default training: search, judge the rows by their leave-one-out residuals, and finish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from mlp.data.rows import Rows, block_rows_for, is_lazy, map_rows
from mlp.evidence import search
from mlp.evidence.committee import Committee, assess, pooled_logits, pooled_noise
from mlp.evidence.leave_one_out import leave_one_out
from mlp.evidence.noise import Noise, Residuals, fit_noise, relative_variances
from mlp.evidence.posterior import Posterior
from mlp.evidence.search import Members, Settings, Trial
from mlp.evidence.suspects import (
    implausible,
    isolated_targets,
    log_normal_tails,
    most_mistakes,
    weights_without,
)
from mlp.model.likelihoods import GAUSSIAN
from mlp.model.network import Network
from mlp.objective import Objective

T = TypeVar("T")

# Rows are weighted by their noise variance to this power. With -1 the noisy rows, which hold most
# of the squared error, would be fitted worse.
WEIGHT_POWER = -0.5
# Outside the sample, only this many of the largest residuals get a leave-one-out estimate.
MOST_CANDIDATES = 2000


class Review(NamedTuple):
    """What the residuals of a fit show."""

    noise: list[Noise]
    variance: np.ndarray
    suspects: np.ndarray
    suspects_dominate: bool  # whether those that were fitted held most of the squared error


def train(
    objective: Objective, settings: Settings, posterior: Posterior | None = None
) -> tuple[Committee, Trial]:
    """A committee for standardised rows, from new starts or a posterior, and its best trial."""
    net, rows = objective.net, objective.data
    sample = search.choose_sample(objective, settings.rng)
    is_whole = len(sample) == objective.n_rows
    if net.likelihood != GAUSSIAN:
        members = _first_fit(objective, sample, settings, posterior)
        if not (is_whole or posterior):
            members = search.finish(objective, members, settings)
        return _committee(objective, members), members.trials[0]

    left_out = isolated_targets(rows)
    for _ in range(2):
        counts = weights_without(rows, left_out)
        trained = objective.reweighted(counts)
        members = _first_fit(trained, sample, settings, posterior)
        if not (is_whole or posterior):
            trained = objective.reweighted(counts - weights_without(trained.data, sample))
        review = _review(trained, members, weights_without(rows), sample)
        is_few = len(review.suspects) <= most_mistakes(objective.n_rows)
        before, left_out = left_out, review.suspects[: None if is_few else 0]
        if not (is_few and review.suspects_dominate):
            break

    log_weights = 0.0
    varies = any(noise.varies for noise in review.noise)
    if varies or len(before) or len(left_out) or not is_whole:
        counts = weights_without(rows, left_out)
        weights, log_weights = _noise_weights(objective, members, review.noise, counts)
        trained = objective.reweighted(weights)
        members = search.finish(trained, members, settings, is_whole)
        review = _review(trained, members, counts, sample)
    committee = _committee(trained, members)
    committee.source = replace(
        committee.assessment,
        noise=review.noise,
        noise_variance=review.variance,
        suspects=np.concatenate([left_out, review.suspects[~np.isin(review.suspects, left_out)]]),
        log_weights=log_weights,
    )
    return committee, members.trials[0]


def _in_memory(function: Callable[..., T], rows: Rows, *args: object) -> T:
    """`function(rows, *args)`. On Dask it is one task, so that the rows stay on a worker."""
    if not is_lazy(rows.X):
        return function(Rows._make(x if x is None else np.asarray(x) for x in rows), *args)
    import dask

    return dask.delayed(lambda *arrays: function(Rows(*arrays), *args))(*rows).compute()


def _first_fit(
    objective: Objective, sample: np.ndarray, settings: Settings, posterior: Posterior | None
) -> Members:
    if posterior:
        return search.warm_start(objective, posterior, settings)
    if objective.is_lazy:
        settings = replace(settings, callback=lambda trial: None)
    return _in_memory(search.run_starts, objective.data.take(sample), objective.net, settings)


def _committee(objective: Objective, members: Members) -> Committee:
    assessment = assess(objective, members.posteriors, members.shares)
    return Committee(objective.net, members.weights, members.shares, assessment, by_evidence=True)


def _review(trained: Objective, members: Members, counts: np.ndarray, sample: np.ndarray) -> Review:
    """The noise in the sample, and the suspects among all the rows that have a count."""
    net, n_rows, examined = trained.net, trained.n_rows, sample
    variance = pooled_noise(trained, members.posteriors, members.shares)
    if len(sample) < n_rows:
        committee = net, members.weights, members.shares, variance
        rows = trained.X, trained.t, counts
        sizes = map_rows(_residual_sizes, committee, rows, block_rows_for(sum(net.sizes)))
        count = min(MOST_CANDIDATES, most_mistakes(n_rows) + 1)
        largest = sizes.argtopk(count) if is_lazy(sizes) else np.argpartition(-sizes, count)[:count]
        examined = np.union1d(sample, np.asarray(largest))
    args = members, np.asarray(counts[examined]), np.isin(examined, sample), variance, n_rows
    review = _in_memory(_review_in_memory, trained.data.take(examined), *args)
    return review._replace(suspects=examined[review.suspects])


def _residual_sizes(
    net: Network, weights: np.ndarray, shares: np.ndarray, variance: np.ndarray, *rows: np.ndarray
) -> np.ndarray:
    X, t, counts = rows
    squares = (t - pooled_logits(net, weights, shares, X)) ** 2 / (variance + 1e-300)
    return np.max(squares, axis=1) * np.minimum(counts, 1)


def _review_in_memory(
    rows: Rows,
    members: Members,
    counts: np.ndarray,
    is_sampled: np.ndarray,
    variance: np.ndarray,
    n_rows: int,
) -> Review:
    held_out, doubt, leverage = leave_one_out(members.posteriors, members.shares, rows)
    # Among equal inputs, the leave-one-out mean would give the residual away.
    mean = np.asarray(
        pooled_logits(members.posteriors[0].net, members.weights, members.shares, rows.X)
    )
    residuals, noise, variance = rows.t - held_out, [], variance.copy()
    for k, columns in enumerate(zip(mean.T, residuals.T, doubt.T, leverage.T, strict=True)):
        own, variance[k] = fit_noise(Residuals(rows.X, *columns, counts * is_sampled), variance[k])
        noise.append(own)
    # A low weight may mean that the row is known to be imprecise.
    scaled = residuals * np.sqrt(np.minimum(counts, 1))[:, None]
    scaled /= np.sqrt(variance * relative_variances(noise, rows.X, mean) + doubt + 1e-300)
    z = np.column_stack([own.shape.normal_score(u) for own, u in zip(noise, scaled.T, strict=True)])
    suspects = implausible(np.where(counts > 0, log_normal_tails(z), 0.0), n_rows)
    assert rows.sample_weight is not None
    squares = rows.sample_weight[:, None] * residuals**2
    dominate = np.any(2 * squares[suspects].sum(axis=0) > squares.sum(axis=0))
    return Review(noise, variance, suspects, bool(dominate))


def _noise_weights(
    objective: Objective, members: Members, noise: list[Noise], counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """Less weight where the noise is larger, and Σ log of the factors that make it so.

    The weights keep their sum, which the evidence takes for the number of observations.
    """
    args = objective.net, members.weights, members.shares, noise
    logs = map_rows(_log_factors, args, [objective.X], block_rows_for(sum(objective.net.sizes)))
    logs = logs - float(np.log(np.sum(counts * np.exp(logs)) / np.sum(counts)))
    return counts * np.exp(logs), float(np.sum(counts * logs))


def _log_factors(
    net: Network, weights: np.ndarray, shares: np.ndarray, noise: list[Noise], X: np.ndarray
) -> np.ndarray:
    variances = relative_variances(noise, X, pooled_logits(net, weights, shares, X))
    return WEIGHT_POWER * np.mean(np.log(variances), axis=1)
