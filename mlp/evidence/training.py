"""The default training: search, judge the rows by their leave-one-out residuals, and finish."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlp.data.rows import Rows, in_memory
from mlp.evidence import search
from mlp.evidence.committee import Committee, assess
from mlp.evidence.design import Design
from mlp.evidence.labels import mistyped_counts, review_labels
from mlp.evidence.mistakes import (
    DOMINANT,
    DOUBTFUL,
    MOST_FAR,
    MOST_MISTAKES,
    doubtful_counts,
    isolated_targets,
)
from mlp.evidence.posterior import Posterior
from mlp.evidence.residuals import noise_weights, review_residuals
from mlp.evidence.search import Members, Settings, Trial
from mlp.evidence.suspects import weights_without
from mlp.evidence.totals import with_true_totals
from mlp.model.likelihoods import GAUSSIAN, POISSON
from mlp.objective import Objective


class Trained(NamedTuple):
    """The result of training."""

    committee: Committee
    best: Trial
    left_out: np.ndarray  # the positions of suspects that had no part in the fit, worst first
    far: np.ndarray  # of targets as far off as those, that may be true and so were kept


def train(objective: Objective, settings: Settings, posterior: Posterior | None = None) -> Trained:
    """A committee for standardised rows, from new starts or a posterior."""
    sample = search.choose_sample(objective, settings.rng)
    if objective.net.likelihood == GAUSSIAN:
        return _train_with_noise(objective, sample, settings, posterior)
    if objective.net.likelihood == POISSON:
        return _train_on_counts(objective, sample, settings, posterior)
    return Trained(*_train_once(objective, sample, settings, posterior), *np.empty((2, 0), int))


def _train_once(
    objective: Objective, sample: np.ndarray, settings: Settings, posterior: Posterior | None
) -> tuple[Committee, Trial]:
    members = _first_fit(objective, sample, settings, posterior)
    if len(sample) < objective.n_rows and not posterior:
        members = search.finish(objective, members, settings)
    # A linear model, or a stated number of starts, is all that the user asked for.
    calibrates = settings.n_starts is None and len(objective.net.sizes) > 2
    committee = _committee(objective, members)
    committee = review_labels(objective, committee, sample, calibrates, settings.rng)
    return committee, members.trials[0]


def _train_on_counts(
    objective: Objective, sample: np.ndarray, settings: Settings, posterior: Posterior | None
) -> Trained:
    rows = objective.data
    isolated = isolated_targets(rows)
    # A network would bend to meet a large count, so it stays out until a first fit can judge it.
    unseen = _distinct(isolated, sample[in_memory(doubtful_counts, rows.take(sample))])
    trained = objective.reweighted(weights_without(rows, unseen)) if len(unseen) else objective
    committee, best = _train_once(trained, sample, settings, posterior)
    weights = np.asarray(weights_without(rows, isolated)[sample])
    mistakes = sample[in_memory(mistyped_counts, trained.data.take(sample), committee, weights)]
    left_out = _distinct(isolated, mistakes)[:MOST_MISTAKES]
    if set(left_out) != set(unseen):
        trained = objective.reweighted(weights_without(rows, left_out))
        committee, best = _train_once(trained, sample, settings, posterior)
    return _with_far_targets(rows, committee, best, left_out)


def _train_with_noise(
    objective: Objective, sample: np.ndarray, settings: Settings, posterior: Posterior | None
) -> Trained:
    rows, is_whole = objective.data, len(sample) == objective.n_rows
    isolated = isolated_targets(rows)
    # A network would bend to meet a far target, so it stays out until a first fit can judge it.
    left_out = _distinct(isolated, isolated_targets(rows, DOUBTFUL))
    for _ in range(2):  # The search is done once more if mistakes had a part in it.
        counts, unseen = weights_without(rows, left_out), left_out
        trained = objective.reweighted(counts)
        members = _first_fit(trained, sample, settings, posterior)
        if not (is_whole or posterior):
            trained = objective.reweighted(counts - weights_without(trained.data, sample))
        review = review_residuals(trained, members, weights_without(rows, isolated), sample)
        left_out = _distinct(isolated, review.mistakes)[:MOST_MISTAKES]
        if np.isin(left_out, unseen).all():
            break

    log_weights, named, counts = 0.0, review.suspects, weights_without(rows, left_out)
    goes_on = review.calls_for_weights or set(left_out) != set(unseen) or not is_whole
    if goes_on:
        weights, log_weights = noise_weights(objective, members, review, counts)
        trained = objective.reweighted(weights)
        members = search.finish(trained, members, settings, is_whole)
    has_tail = any(noise.shape.main.tail for noise in review.noise)
    if review.calls_for_weights or has_tail:
        members = with_true_totals(trained, members, counts)
    if goes_on or has_tail:
        review = review_residuals(trained, members, counts, sample, is_final=True)
    committee = _committee(trained, members)
    committee.source = replace(
        committee.assessment,
        noise=review.noise,
        noise_variance=review.variance,
        suspects=_distinct(named, review.suspects),
        log_weights=log_weights,
    )
    return _with_far_targets(rows, committee, members.trials[0], left_out)


def _with_far_targets(
    rows: Rows, committee: Committee, best: Trial, left_out: np.ndarray
) -> Trained:
    """The rows left out, and the far ones that stayed in, become the first suspects."""
    kept = rows._replace(sample_weight=weights_without(rows, left_out))
    many = isolated_targets(kept, most=min(len(rows.t) // 20, MOST_FAR))
    far, assessment = _distinct(isolated_targets(kept, DOMINANT), many), committee.assessment
    assert assessment.suspects is not None
    committee.source = replace(assessment, suspects=_distinct(left_out, far, assessment.suspects))
    return Trained(committee, best, left_out, far)


def _distinct(*positions: np.ndarray) -> np.ndarray:
    return np.array(list(dict.fromkeys(np.concatenate(positions))), dtype=int)


def _first_fit(
    objective: Objective, sample: np.ndarray, settings: Settings, posterior: Posterior | None
) -> Members:
    if posterior:
        return search.warm_start(objective, posterior, settings)
    if objective.is_lazy:
        settings = replace(settings, callback=lambda trial: None)
    return in_memory(search.run_starts, objective.data.take(sample), objective.net, settings)


def _committee(objective: Objective, members: Members) -> Committee:
    assessment = assess(objective, members.posteriors, members.shares)
    assessment = replace(assessment, design=Design.if_smaller(objective, members.posteriors))
    return Committee(objective.net, members.weights, members.shares, assessment, by_evidence=True)
