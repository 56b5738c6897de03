"""The default training: search, judge the rows by their leave-one-out residuals, and finish."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlp.data.rows import in_memory
from mlp.evidence import search
from mlp.evidence.committee import Committee, assess
from mlp.evidence.design import Design
from mlp.evidence.labels import review_labels
from mlp.evidence.posterior import Posterior
from mlp.evidence.residuals import noise_weights, review_residuals
from mlp.evidence.search import Members, Settings, Trial
from mlp.evidence.suspects import isolated_targets, most_mistakes, weights_without
from mlp.model.likelihoods import GAUSSIAN
from mlp.objective import Objective


class Trained(NamedTuple):
    """The result of training."""

    committee: Committee
    best: Trial
    left_out: np.ndarray  # the positions of suspects that had no part in the fit, worst first


def train(objective: Objective, settings: Settings, posterior: Posterior | None = None) -> Trained:
    """A committee for standardised rows, from new starts or a posterior."""
    sample = search.choose_sample(objective, settings.rng)
    if objective.net.likelihood == GAUSSIAN:
        return _train_with_noise(objective, sample, settings, posterior)
    members = _first_fit(objective, sample, settings, posterior)
    if len(sample) < objective.n_rows and not posterior:
        members = search.finish(objective, members, settings)
    # A linear model, or a stated number of starts, is all that the user asked for.
    calibrates = settings.n_starts is None and len(objective.net.sizes) > 2
    committee = _committee(objective, members)
    committee = review_labels(objective, committee, sample, calibrates, settings.rng)
    return Trained(committee, members.trials[0], np.empty(0, dtype=int))


def _train_with_noise(
    objective: Objective, sample: np.ndarray, settings: Settings, posterior: Posterior | None
) -> Trained:
    rows, is_whole = objective.data, len(sample) == objective.n_rows
    isolated = left_out = isolated_targets(rows)
    # The search is done once more if it was dominated by suspects, or lacked rows that are sound.
    for _ in range(2):
        counts, unseen = weights_without(rows, left_out), left_out
        trained = objective.reweighted(counts)
        members = _first_fit(trained, sample, settings, posterior)
        if not (is_whole or posterior):
            trained = objective.reweighted(counts - weights_without(trained.data, sample))
        review = review_residuals(trained, members, weights_without(rows), sample, isolated)
        gross = review.suspects[review.are_gross]
        are_few = len(gross) <= most_mistakes(objective.n_rows)
        left_out = gross[np.isin(gross, isolated) | are_few]
        if np.isin(unseen, left_out).all() and not (are_few and review.suspects_dominate):
            break

    log_weights, named = 0.0, review.suspects
    goes_on = review.calls_for_weights or len(unseen) or len(left_out) or not is_whole
    if goes_on:
        counts = weights_without(rows, left_out)
        weights, log_weights = noise_weights(objective, members, review, counts)
        trained = objective.reweighted(weights)
        members = search.finish(trained, members, settings, is_whole)
    if goes_on or any(noise.shape.main.tail for noise in review.noise):
        review = review_residuals(trained, members, counts, sample, isolated, is_final=True)
    committee = _committee(trained, members)
    committee.source = replace(
        committee.assessment,
        noise=review.noise,
        noise_variance=review.variance,
        suspects=np.concatenate([named, review.suspects[~np.isin(review.suspects, named)]]),
        log_weights=log_weights,
    )
    return Trained(committee, members.trials[0], left_out)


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
