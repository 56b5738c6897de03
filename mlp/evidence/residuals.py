"""What a regression's leave-one-out residuals show: the noise, and rows that do not belong."""

from typing import NamedTuple

import numpy as np

from mlp.data.rows import Rows, block_rows_for, in_memory, map_rows
from mlp.evidence.committee import pooled_logits, pooled_noise
from mlp.evidence.leave_one_out import leave_one_out
from mlp.evidence.mistakes import gross_mistakes, with_largest
from mlp.evidence.noise import (
    WEIGHT_POWER,
    Noise,
    Residuals,
    fit_noise,
    local_variance,
    relative_variances,
)
from mlp.evidence.search import Members
from mlp.evidence.suspects import FALSE_ALARMS, log_normal_tails, lowest
from mlp.model.network import Network
from mlp.objective import Objective

# Noise with less of the target's variance than this is mostly misfit, which must keep its weight.
LEAST_NOISE = 0.003


class Review(NamedTuple):
    """What the residuals of a fit show."""

    noise: list[Noise]
    variance: np.ndarray
    suspects: np.ndarray
    mistakes: np.ndarray  # the suspects that nothing bears out, and that could distort the fit
    calls_for_weights: bool  # whether rows should count for less where the noise is larger


def review_residuals(
    trained: Objective,
    members: Members,
    counts: np.ndarray,
    sample: np.ndarray,
    is_final: bool = False,
) -> Review:
    """The noise in the sample, and the suspects among all the rows that have a count.

    `trained` has the weights that the members were trained with, and 0 for rows that they were not.
    """
    net, n_rows, examined = trained.net, trained.n_rows, sample
    variance = pooled_noise(trained, members.posteriors, members.shares)
    if len(sample) < n_rows:
        committee = net, members.weights, members.shares, variance
        rows = trained.X, trained.t, counts
        sizes = map_rows(_residual_sizes, committee, rows, block_rows_for(sum(net.sizes)))
        examined = with_largest(sample, sizes)
    is_sampled = np.isin(examined, sample)
    args = members, np.asarray(counts[examined]), is_sampled, variance, n_rows, is_final
    review = in_memory(_review_in_memory, trained.data.take(examined), *args)
    return review._replace(suspects=examined[review.suspects], mistakes=examined[review.mistakes])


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
    is_final: bool,
) -> Review:
    held_out, doubt, leverage = leave_one_out(members.posteriors, members.shares, rows)
    # Among equal inputs, the leave-one-out mean would give the residual away.
    mean = np.asarray(
        pooled_logits(members.posteriors[0].net, members.weights, members.shares, rows.X)
    )
    residuals, noise, variance = rows.t - held_out, [], variance.copy()
    for k, columns in enumerate(zip(mean.T, residuals.T, doubt.T, leverage.T, strict=True)):
        sampled = Residuals(rows.X, *columns, counts * is_sampled)
        own, variance[k] = fit_noise(sampled, variance[k], is_final)
        noise.append(own)
    # A low weight may mean that the row is known to be imprecise.
    scaled = residuals * np.sqrt(np.minimum(counts, 1))[:, None]
    relative = relative_variances(noise, rows.X, mean)
    scaled /= np.sqrt(variance * relative + local_variance(doubt, relative) + 1e-300)
    z = np.column_stack([own.shape.normal_score(u) for own, u in zip(noise, scaled.T, strict=True)])
    suspects = lowest(np.where(counts > 0, log_normal_tails(z), 0.0), np.log(FALSE_ALARMS / n_rows))
    squares, others = residuals**2, counts * is_sampled
    others[suspects] = 0.0
    mistakes = gross_mistakes(rows._replace(sample_weight=counts), residuals, scaled, others)
    # A bump that one large residual raised would take that row's weight away, and bias the mean.
    # So weights must also suit the squares when they come from the leave-one-out means.
    factors = np.asarray(relative_variances(noise, rows.X, held_out)) ** WEIGHT_POWER
    factors /= np.exp(others @ np.log(factors) / others.sum())
    suits = np.prod(others @ (factors * squares) / (others @ squares + 1e-300)) < 1
    calls = suits and any(own.varies for own in noise) and variance.min() > LEAST_NOISE
    return Review(noise, variance, suspects, mistakes, bool(calls))


def noise_weights(
    objective: Objective, members: Members, review: Review, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """Less weight where the noise is larger, and Σ log of the factors that make it so.

    The weights keep their sum, which the evidence takes for the number of observations.
    """
    if not review.calls_for_weights:
        return counts, 0.0
    args = objective.net, members.weights, members.shares, review.noise
    logs = map_rows(_log_factors, args, [objective.X], block_rows_for(sum(objective.net.sizes)))
    logs = logs - float(np.log(np.sum(counts * np.exp(logs)) / np.sum(counts)))
    return counts * np.exp(logs), float(np.sum(counts * logs))


def _log_factors(
    net: Network, weights: np.ndarray, shares: np.ndarray, noise: list[Noise], X: np.ndarray
) -> np.ndarray:
    variances = relative_variances(noise, X, pooled_logits(net, weights, shares, X))
    return WEIGHT_POWER * np.mean(np.log(variances), axis=1)
