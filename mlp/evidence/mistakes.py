"""Telling mistyped targets from true extremes, which belong in the mean.

A target is taken for a mistake only if nothing else in the table bears it out: the other rows'
tail does not reach it, similar rows have nothing like it, and its inputs do not single it out.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from mlp.data.rows import Rows, in_memory, is_lazy
from mlp.evidence.suspects import FALSE_ALARMS, weights_without


class Gap(NamedTuple):
    """What sets a value apart."""

    ratio: float  # to the next largest
    chance: float  # that the others' tail gives such a ratio
    local_ratio: float  # of its target to those of similar rows, or 0 if they have no say


CLEAR, DOUBTFUL = Gap(3.0, FALSE_ALARMS, 3.0), Gap(1.5, np.inf, 1.5)  # among targets
# Among scaled residuals, which are also large wherever the noise's size came out too small.
CLEAR_RESIDUAL = Gap(4.0, FALSE_ALARMS / 10, 1.5)
# Whatever bears it out, such a target dominates the squared error, and so deserves a look.
DOMINANT = Gap(5.0, np.inf, 0.0)
# A residual does no harm to the fit unless it is this many times the root mean square.
GROSS = 8.0
WIDE_GAP = 40.0  # a ratio that is clear even where few rows show the tail
MOST_MISTAKES = 3  # more are a kind of row, and stay in the fit
MOST_FAR = 200  # rows of such a kind that are still named
FEWEST_TAIL_ROWS, TAIL_ROWS = 4, 100  # the next largest, up to half of a side, show the tail
SHIFTS = np.geomspace(0.01, 10, 16)  # for tails from Pareto's to nearly exponential
SIMILAR_ROWS = 8  # those with the nearest inputs, whose targets say what is usual there
OUTSIDE = 1.5  # at this many times the others' reach along an input, no row is similar
SAMPLE_ROWS = 20_000  # of a long table, beside the largest


def isolated_targets(rows: Rows, gap: Gap = CLEAR, most: int = MOST_MISTAKES) -> np.ndarray:
    """The positions of unexplained targets that are far from all others, and so need no fit."""
    if not len(sample := sample_with_extremes(rows)):
        return sample
    return sample[in_memory(_isolated_in_memory, rows.take(sample), gap, most)]


def _isolated_in_memory(rows: Rows, gap: Gap, most: int) -> np.ndarray:
    centre = np.median(rows.t[weights_without(rows) > 0], axis=0)
    return unexplained(rows, rows.t - centre, gap, most)


def sample_with_extremes(rows: Rows) -> np.ndarray:
    """The positions of a sample and of the furthest targets, or none if the targets are invalid."""
    n_rows, is_counted = len(rows.t), weights_without(rows) > 0
    sample = np.arange(0, n_rows, -(-n_rows // SAMPLE_ROWS))
    t = np.asarray(rows.t[sample], dtype=float)[np.asarray(is_counted[sample])]
    if not (len(t) and np.isfinite(t).all()):
        return sample[:0]
    if len(sample) == n_rows:
        return sample
    sizes = abs(rows.t - np.median(t, axis=0)) / (np.ptp(t, axis=0) + np.finfo(float).tiny)
    return with_largest(sample, sizes.max(axis=1) * is_counted)


def with_largest(sample: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The sample's positions, and those of the largest sizes. On Dask only those are fetched."""
    count = min(MOST_FAR + TAIL_ROWS + 1, len(sizes) - 1)
    largest = sizes.argtopk(count) if is_lazy(sizes) else np.argpartition(-sizes, count)[:count]
    return np.union1d(sample, np.asarray(largest))


def unexplained(
    rows: Rows, errors: np.ndarray, gap: Gap = CLEAR_RESIDUAL, most: int = MOST_MISTAKES
) -> np.ndarray:
    """The positions of up to `most` rows with errors that nothing bears out, worst first."""
    kept, found = np.flatnonzero(weights_without(rows)), list[int]()
    for t, own in zip(rows.t[kept].T, errors[kept].T, strict=True):
        own = np.where(t == np.median(t), 0.0, own)  # A fit gives even zeros an error.
        if len(far := beyond_the_tail(own, gap, most)):
            X = standardised(rows.X[kept])
            found += [
                row
                for row in far[~_are_outside(X, far)]
                if not gap.local_ratio
                or (
                    not _is_in_a_group(X, t, row, far)
                    and _differs_from_similar(X, t, row, far, gap.local_ratio)
                )
            ]
    return kept[list(dict.fromkeys(found))][:most]


def doubtful_counts(rows: Rows) -> np.ndarray:
    """The positions of counts that stand out from those of similar rows, by their ratio."""
    from sklearn.neighbors import NearestNeighbors

    kept = np.flatnonzero(weights_without(rows))
    if len(kept) <= SIMILAR_ROWS:
        return kept[:0]
    rows = rows.take(kept)
    similar = (
        NearestNeighbors(n_neighbors=SIMILAR_ROWS, algorithm="brute").fit(rows.X).kneighbors()[1]
    )
    logs = np.log1p(rows.t)
    excess = np.maximum(logs - np.median(logs[similar], axis=1), 0)
    return kept[unexplained(rows, excess, DOUBTFUL)]


def gross_mistakes(
    rows: Rows, residuals: np.ndarray, scaled: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Unexplained rows whose residuals dwarf the usual ones, which `others` are the weights of."""
    squares, found = residuals**2, unexplained(rows, scaled)
    return found[np.any(squares[found] > GROSS**2 * (others @ squares / others.sum()), axis=1)]


def standardised(X: np.ndarray) -> np.ndarray:
    """With 0 for what is missing or constant."""
    known = np.ma.masked_invalid(X)
    return ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0.0)


def distances_from(X: np.ndarray, row: int) -> np.ndarray:
    """Squared, and infinite for the row itself."""
    distances = np.sum((X - X[row]) ** 2, axis=1)
    distances[row] = np.inf
    return distances


def beyond_the_tail(deviations: np.ndarray, gap: Gap, most: int) -> np.ndarray:
    """The positions of up to `most` deviations beyond such a gap, largest first."""
    order = np.argsort(-np.abs(deviations), kind="stable")
    sizes, signs = np.abs(deviations[order]), np.sign(deviations[order])
    for count in np.flatnonzero(sizes[:-1][:most] / gap.ratio > sizes[1:][:most])[::-1] + 1:
        if sizes[0] / 1e100 > sizes[count]:  # Its square would overflow in the others' units.
            continue
        is_wide = sizes[count - 1] / WIDE_GAP > sizes[count]
        if is_wide and np.count_nonzero(sizes[count:]) >= 2 * FEWEST_TAIL_ROWS:
            return order[:count]
        is_own = signs == signs[count - 1]  # Neither zeros nor the other side show this tail.
        rank = int(is_own[:count].sum())
        rows = min(TAIL_ROWS, is_own[count:].sum() // 2)
        tail = sizes[is_own][rank - 1 : rank + rows + 1]
        if rows >= FEWEST_TAIL_ROWS and _chance_of_gap(tail, rank) < gap.chance / count:
            return order[:count]
    return order[:0]


def _chance_of_gap(tail: np.ndarray, rank: int) -> float:
    """That the first of these falling values, of this rank, is so far above the others.

    In a generalised Pareto tail, the spacings j log(d_j / d_j+1) are independent and exponential
    for some shift of d (Hill, 1975). So one is v times the sum of the next k with chance
    (1 + v)^-k. That is averaged over the shifts, by their likelihood.
    """
    logs = np.log(tail - tail[-1] + SHIFTS[:, None] * (np.mean(tail[1:] - tail[-1]) or tail[-1]))
    spacings, k = -np.diff(logs) * (rank + np.arange(len(tail) - 1)), len(tail) - 2
    others = spacings[:, 1:].sum(axis=1) + 1e-100
    likelihood = special.softmax(-k * np.log(others) - logs[:, 1:-1].sum(axis=1))
    return float(likelihood @ (1 + spacings[:, 0] / others) ** -k)


def _are_outside(X: np.ndarray, far: np.ndarray) -> np.ndarray:
    distances = np.abs(X - np.median(X, axis=0))
    return np.any(distances[far] > OUTSIDE * np.delete(distances, far, axis=0).max(axis=0), axis=1)


def _is_in_a_group(X: np.ndarray, t: np.ndarray, row: int, far: np.ndarray) -> bool:
    """Whether rows with such targets lie nearer to one end of an input than chance puts them."""
    ratios = (t[far] - np.median(t)) / (t[row] - np.median(t))
    group = X[far[(ratios > 0.1) & (ratios < 10)]]
    shares = np.mean(group.min(axis=0) <= X, axis=0), np.mean(group.max(axis=0) >= X, axis=0)
    return len(group) > 1 and np.size(shares) * np.min(shares) ** len(group) < FALSE_ALARMS


def _differs_from_similar(
    X: np.ndarray, t: np.ndarray, row: int, far: np.ndarray, ratio: float
) -> bool:
    """Whether the target is `ratio` times as far off as those of the nearest rows."""
    distances = distances_from(X, row)
    # Another far row is often among the nearest by chance, but seldom the very nearest.
    distances[far[distances[far] > 1.001 * np.delete(distances, far).min()]] = np.inf
    near = t[np.argsort(distances, kind="stable")[:SIMILAR_ROWS]]
    usual = np.median(near)
    return bool(abs(t[row] - usual) / ratio > np.abs(near - usual).max())
