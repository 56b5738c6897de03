"""What leave-one-out predictions of classes or counts show: odd rows, and if neighbours help."""

from dataclasses import replace

import numpy as np

from mlp.data.rows import Rows, in_memory, map_rows
from mlp.data.types import Array
from mlp.evidence.committee import Committee, Mixture
from mlp.evidence.leave_one_out import leave_one_out
from mlp.evidence.mistakes import MOST_MISTAKES, gross_mistakes
from mlp.evidence.neighbours import fit_neighbours, of_own_labels
from mlp.evidence.noise import fit_dispersion, uncertain_counts
from mlp.evidence.suspects import FALSE_ALARMS, lowest, weights_without
from mlp.evidence.tempering import MOVES, Tempering
from mlp.model import loss
from mlp.model.likelihoods import CATEGORICAL, POISSON
from mlp.model.network import Network
from mlp.objective import Objective

# A label is suspect if its row's inputs make it this many times less likely than it usually is.
SUSPECT_ODDS = 50.0
TEMPERING_ROWS = 1200
FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 30, 2000
# Those tried for the neighbours. Below a half, they cannot overturn networks that are sure, so
# `predict` need not ask them about most rows.
SHARES = np.linspace(0.0, 0.48, 13)
# Their leave-one-out log likelihood flatters them, the more so the more inputs they weigh. It must
# gain this much, and more for each input beyond the first few.
LEAST_GAIN, GAIN_FOR_INPUT, FREE_INPUTS = 1.0, 0.5, 6
# The posterior's mean logits exceed those of its mode, and averaging starts shrinks them again.
# So they get a factor, from this prior and the left-out rows.
SHARPNESS, SHARPNESS_SPREAD = 1.2, 0.07
SHARPNESSES = np.exp(np.linspace(-0.2, 0.5, 29))


def review_labels(
    objective: Objective,
    committee: Committee,
    sample: np.ndarray,
    calibrates: bool,
    rng: np.random.Generator,
) -> Committee:
    """The committee with its suspect rows, and counts' dispersion or classes' calibration."""
    rows = objective.data.take(sample)
    committee, usual, scores = in_memory(_review_sample, rows, committee, calibrates, rng)
    if len(sample) < objective.n_rows:
        # Among so many rows, leaving one out changes little.
        args = replace(committee, mixture=None), usual
        scores = map_rows(_fitted_scores, args, objective.data, committee.rows_for_logits())
    is_counts = objective.net.likelihood == POISSON
    limit = FALSE_ALARMS / objective.n_rows if is_counts else 1 / SUSPECT_ODDS
    return replace(committee, source=replace(committee.assessment, suspects=lowest(scores, limit)))


def mistyped_counts(trained: Rows, committee: Committee, weights: np.ndarray) -> np.ndarray:
    """The positions of suspect counts that nothing bears out, among the rows with `weights`."""
    assessment, rows = committee.assessment, trained._replace(sample_weight=weights)
    logits, variance, _ = leave_one_out(assessment.posteriors, committee.shares, trained)
    rate, dispersion, seen = np.exp(logits), assessment.noise_variance, weights_without(trained)
    tails = _count_tails(rate, variance + dispersion, rows.t).min(axis=1)
    is_suspect = tails < FALSE_ALARMS / len(rate)
    # A mistake that the network bent to meet inflates its own variance, so that does not count.
    variance = dispersion + variance * (seen == 0)[:, None]
    # Without the 1, a single event where they are rare would be far off.
    scaled = (rows.t - rate) / np.sqrt(1 + rate + variance * rate**2)
    scaled *= np.sqrt(np.minimum(weights, 1))[:, None]
    found = gross_mistakes(rows, rows.t - rate, scaled, seen * ~is_suspect)
    return found[is_suspect[found]]


def _review_sample(
    rows: Rows, committee: Committee, calibrates: bool, rng: np.random.Generator
) -> tuple[Committee, np.ndarray, np.ndarray]:
    net = committee.net
    usual = np.average(_as_outputs(net, rows.t), axis=0, weights=rows.sample_weight)
    logits, variance, _ = leave_one_out(committee.assessment.posteriors, committee.shares, rows)
    if net.likelihood != POISSON:
        committee = replace(committee, tempering=_fit_tempering(rows, committee, rng))
        if calibrates:
            sharpness = _fit_sharpness(net, _tempered(committee, logits, rows.X), rows)
            committee = replace(committee, sharpness=sharpness)
            outputs = net.likelihood.output(_tempered(committee, logits, rows.X))
            committee = replace(committee, mixture=_fit_mixture(rows, committee, outputs))
    outputs = net.likelihood.output(_tempered(committee, logits, rows.X))
    if net.likelihood == POISSON:
        dispersion = _dispersion(outputs, variance, rows)
        assessment = replace(committee.assessment, noise_variance=dispersion)
        committee, variance = replace(committee, source=assessment), variance + dispersion
    return committee, usual, _scores(net, usual, outputs, variance, rows)


def _dispersion(rate: np.ndarray, variance: np.ndarray, rows: Rows) -> np.ndarray:
    """Fitted without the few least likely counts, then with those that it makes plausible."""
    kept = np.flatnonzero(weights_without(rows))
    rate, variance, rows = rate[kept], variance[kept], rows.take(kept)
    dispersion, limit = np.zeros(rate.shape[1]), FALSE_ALARMS / len(rate)
    most = min(len(rate) // 10, max(MOST_MISTAKES, len(rate) // 100))  # More are a tail.
    for _ in range(2):
        scores = _count_tails(rate, variance + dispersion, rows.t).min(axis=1)
        weights = weights_without(rows, lowest(scores, limit)[:most])
        dispersion = fit_dispersion(rate, variance, rows.t, weights)
    return dispersion


def _fitted_scores(committee: Committee, usual: np.ndarray, *block: np.ndarray) -> np.ndarray:
    rows = Rows(*block)
    outputs = committee.net.likelihood.output(
        _tempered(committee, committee.logits(rows.X), rows.X)
    )
    return _scores(committee.net, usual, outputs, committee.assessment.noise_variance, rows)


def _scores(
    net: Network, usual: np.ndarray, outputs: np.ndarray, variance: np.ndarray, rows: Rows
) -> np.ndarray:
    """For each row's worst output: a count's tail probability, or a label's over its frequency."""
    if net.likelihood == POISSON:
        scores = _count_tails(outputs, variance, rows.t)
    else:
        targets, exclusive = _as_outputs(net, rows.t), net.likelihood == CATEGORICAL
        own, frequency = (of_own_labels(each, targets, exclusive) for each in (outputs, usual))
        scores = np.asarray(own / np.maximum(frequency, 1e-300))
    return np.where(rows.sample_weight is None or rows.sample_weight > 0, scores.min(axis=1), 1.0)


def _count_tails(rate: np.ndarray, variance: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The chance of so extreme a count in any output, where log rates have this variance."""
    counts = uncertain_counts(rate, variance * rate**2)
    return 2 * t.shape[1] * np.minimum(counts.cdf(t), counts.sf(t - 1))


def _fit_tempering(rows: Rows, committee: Committee, rng: np.random.Generator) -> Tempering:
    """From the exact temperature at the rows and around them."""
    # Half the points are unmoved rows. Blocks as long as the table share its compiled code.
    count = TEMPERING_ROWS // len(rows.X) * len(rows.X) or min(len(rows.X), 2 * TEMPERING_ROWS)
    sizes = rng.choice([*MOVES, *np.zeros(len(MOVES))], count)
    X = rows.X[np.resize(rng.permutation(len(rows.X)), count)]
    X = X + sizes[:, None] * X.std(axis=0) * rng.normal(size=X.shape)
    block_rows = min(len(rows.X), committee.rows_for_covariance())
    exact = map_rows(Committee.exact_temperature, [committee], [X], block_rows)
    return Tempering.of(committee.net, committee.weights[0], X, exact)


def _as_outputs(net: Network, t: np.ndarray) -> np.ndarray:
    """The targets in the form of the network's outputs."""
    return (t == np.arange(net.n_outputs)).astype(float) if net.likelihood == CATEGORICAL else t


def _tempered(committee: Committee, logits: Array, X: np.ndarray) -> Array:
    """These logits, scaled as the committee's own would be at these rows."""
    if not committee.tempering:
        return logits
    net, w = committee.net, committee.weights[0]
    doubt = committee.tempering.doubt(net.forward(net.unpack(w), X)[0])
    return committee.sharpness * logits / np.sqrt(1 + doubt)


def _fit_sharpness(net: Network, held_out: Array, rows: Rows) -> float:
    errors = [loss.output_error(net, each * held_out, None, *rows[1:]) for each in SHARPNESSES]
    penalties = (np.log(SHARPNESSES / SHARPNESS) / SHARPNESS_SPREAD) ** 2 / 2
    return float(SHARPNESSES[np.argmin(np.array(errors) + penalties)])


def _fit_mixture(rows: Rows, committee: Committee, held_out: np.ndarray) -> Mixture | None:
    """Neighbours and their share, if mixing them in predicts left-out rows better."""
    net, exclusive = committee.net, committee.net.likelihood == CATEGORICAL
    counts = np.ones(len(rows.X)) if rows.sample_weight is None else rows.sample_weight
    kept = np.flatnonzero(counts)
    if len(kept) < FEWEST_NEIGHBOURS:
        return None
    kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), MOST_NEIGHBOURS)).astype(int)]
    X, targets, counts = rows.X[kept], _as_outputs(net, rows.t[kept]), counts[kept]
    relevance = np.sqrt(committee.assessment.sensitivity * X.var(axis=0))
    neighbours, near = fit_neighbours(X, targets, counts, relevance, exclusive)
    ours, theirs = (of_own_labels(each, targets, exclusive) for each in (held_out[kept], near))
    mixed = ours + SHARES[:, None, None] * (theirs - ours)
    scores = np.sum(np.log(mixed + 1e-6), axis=2) @ counts
    least_gain = LEAST_GAIN + GAIN_FOR_INPUT * max(len(neighbours.inputs) - FREE_INPUTS, 0)
    if scores.max() - scores[0] < least_gain:
        return None
    return Mixture(neighbours, float(SHARES[scores.argmax()]))
