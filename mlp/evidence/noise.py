"""Noise that may vary with the input, have heavy tails and be skewed, as far as residuals show it.

It is fitted to leave-one-out residuals, since a network's own are too small just where it is
most flexible. The size comes first, by a likelihood that outliers barely move, and then the shape.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import autograd_core as ag
from mlp.data.types import Array
from mlp.evidence.structure import inverse_root
from mlp.model.johnson import Johnson, Shape

# The log likelihood that a varying size, or a shape, must gain. Chance gives it once in a hundred.
LEAST_GAIN = 4.5
FEWEST_ROWS = 20  # fewer residuals say nothing of either
# The size is a sum of tanh steps, which divide each column's rows into this many equal parts.
STEPS = 8
MOST_COLUMNS = 12  # the likeliest ones, beside the prediction itself
# A column's trend or its bends stay in use if their squared signal-to-noise ratio exceeds this.
THRESHOLD = 2.0
ESTIMATES = 15  # of the decays, with a Newton step after each
STUDENT_FREEDOM = 4.0
# Rows are weighted by their noise variance to this power. With -1 the noisy rows, which hold most
# of the squared error, would be fitted worse.
WEIGHT_POWER = -0.5
# Where targets are exact, as a tip of 0 is, the size stops at this part of the typical one.
SMALLEST_SIZE = 0.01
TAILS = 0.02, 1.5  # beyond the upper one, nearly all the variance lies in rows never seen
SKEW_PRIOR = 1.0  # a standard deviation; a large skew would rule out one side altogether
# A left-out row still helped to choose the decays and the hidden units. New rows' variance is
# larger by about this many times the mean leverage.
OPTIMISM = 1.5
# Likelihood alone says little of a heavy tail's variance, so its log is held near the observed.
VARIANCE_PRIOR = 0.3
SECOND_SHARES = 0.01, 0.5
SECOND_GAIN = 8.0  # what a second kind of row must gain, for its three parameters

# Those tried for counts: the variance of a row's rate about the predicted one, over its square.
DISPERSIONS = np.append(0.0, np.geomspace(1e-6, 100, 81))


class Residuals(NamedTuple):
    """One output's leave-one-out results for some rows, in standardised units."""

    X: np.ndarray
    mean: np.ndarray
    residual: np.ndarray
    variance: np.ndarray  # of the mean
    leverage: np.ndarray
    counts: np.ndarray

    def take(self, index: np.ndarray) -> Residuals:
        return Residuals._make(each[index] for each in self)


class Steps(NamedTuple):
    """Hidden units tanh((u - centre) / width), where u is a column of [mean, inputs]."""

    columns: np.ndarray
    centres: np.ndarray
    widths: np.ndarray

    def __call__(self, X: Array, mean: Array) -> Array:
        inputs = np.concatenate([mean[:, None], X], axis=1)[:, self.columns]
        return np.tanh((inputs - self.centres) / self.widths)


NO_STEPS = Steps(np.empty(0, dtype=int), np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Noise:
    """One output's noise. Its log standard deviation is `offset` + `steps` · `heights`.

    That is relative to the noise's root mean square over the training rows.
    """

    shape: Shape = field(default_factory=Shape)
    steps: Steps = NO_STEPS
    heights: np.ndarray = field(default_factory=lambda: np.empty(0))
    offset: float = 0.0

    @property
    def varies(self) -> bool:
        return len(self.heights) > 0

    def relative_variance(self, X: Array, mean: Array) -> Array:
        if not self.varies:
            return np.ones(len(X))
        return np.exp(2 * (self.offset + self.steps(X, mean) @ self.heights))


def relative_variances(noise: list[Noise], X: Array, mean: Array) -> Array:
    """Each output's noise variance at each row, over its mean on the training rows."""
    return np.stack([own.relative_variance(X, mean[:, k]) for k, own in enumerate(noise)], axis=1)


def local_variance(variance: Array, relative: Array) -> Array:
    """The variance of the mean, where the noise has this relative variance.

    Training's weights allow for only part of the noise's variation, and so does the posterior.
    """
    return variance * relative ** (1 + WEIGHT_POWER)


def uncertain_counts(rate: Array, variance: Array) -> Any:
    """Poisson counts whose rate has this variance, as a gamma: the negative binomial."""
    from scipy.stats import nbinom

    rate = np.maximum(rate, 1e-100)
    # Any less dispersion would be lost to rounding.
    dispersion = np.maximum(variance / rate, 1e-7)
    return nbinom(rate / dispersion, 1 / (1 + dispersion))


def fit_dispersion(
    rate: np.ndarray, variance: np.ndarray, t: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each output's φ in Var t = rate + φ rate², from left-out log rates of this variance.

    It is 0 unless the counts clearly vary more than Poisson's. Fractions say nothing of it.
    """
    logs = (uncertain_counts(rate, (variance + each) * rate**2).logpmf(t) for each in DISPERSIONS)
    scores = np.array([weights @ np.where(np.isfinite(each), each, 0.0) for each in logs])
    is_clear = scores.max(axis=0) - scores[0] > LEAST_GAIN
    return np.where(is_clear & np.all(t % 1 == 0, axis=0), DISPERSIONS[scores.argmax(axis=0)], 0.0)


def fit_noise(rows: Residuals, variance: float, is_final: bool) -> tuple[Noise, float]:
    """The noise and its mean variance, which is `variance` if it is Gaussian and does not vary.

    Only a final fit, without the mistaken rows, is held to the observed variance or may have a
    second part. Either would explain mistakes away.
    """
    rows = rows.take(rows.counts > 0)
    if rows.counts.sum() < FEWEST_ROWS or not (variance > 0 and np.any(rows.residual)):
        return Noise(), variance
    noise, log_size = _fit_size(rows)
    relative = np.asarray(noise.relative_variance(rows.X, rows.mean))
    mean = float(np.average(relative, weights=rows.counts))
    rows = rows._replace(variance=np.asarray(local_variance(rows.variance, relative / mean)))
    shape, log_factor = _fit_shape(rows, log_size, is_final)
    log_factor += np.log1p(OPTIMISM * np.average(rows.leverage, weights=rows.counts)) / 2
    if not noise.varies:
        return Noise(shape), np.exp(2 * (log_size[0] + log_factor)) if shape.main.tail else variance
    noise = replace(noise, shape=shape, offset=noise.offset - np.log(mean) / 2)
    return noise, mean * np.exp(2 * log_factor)


def size_error(log_size: Array, square: Array) -> Array:
    """-log p(residual) under Student's t, up to a constant. It is convex in the log of the size."""
    return log_size + (STUDENT_FREEDOM + 1) / 2 * np.log1p(
        square * np.exp(-2 * log_size) / STUDENT_FREEDOM
    )


def _fit_size(rows: Residuals) -> tuple[Noise, np.ndarray]:
    """The noise's size up to a factor, and each row's leave-one-out estimate of its logarithm."""
    square = rows.residual**2 * (1 - rows.leverage)
    typical = np.quantile(square[square > 0], 0.75)
    square = square / typical + SMALLEST_SIZE**2
    _, constant = _fit_log_size(np.empty((len(square), 0)), NO_STEPS.columns, square, rows.counts)
    steps = _choose_steps(rows, square)
    # Each column has one trend, in which its steps are equally high, and a bend for each step.
    _, column = np.unique(steps.columns, return_inverse=True)
    trends = column[:, None] == np.arange(column.max(initial=-1) + 1)
    has_bends = np.bincount(column)[column] > 1
    basis = np.hstack([trends / trends.sum(axis=0), np.eye(len(column))[:, has_bends]])
    groups = np.concatenate([np.arange(trends.shape[1]), trends.shape[1] + column[has_bends]])
    features = np.asarray(steps(rows.X, rows.mean) @ basis)
    w, varying = _fit_log_size(features, groups, square, rows.counts)
    unit = np.log(typical) / 2
    gain = rows.counts @ (size_error(constant, square) - size_error(varying, square))
    if gain < LEAST_GAIN + np.log(rows.X.shape[1]):  # The more columns, the more chances.
        return Noise(), np.full(len(square), unit + np.median(constant))
    return Noise(steps=steps, heights=basis @ w[:-1], offset=unit + w[-1]), unit + varying


def _choose_steps(rows: Residuals, square: np.ndarray) -> Steps:
    """Steps along the mean, and along the columns where one step best explains large residuals."""
    inputs = np.column_stack([rows.mean, rows.X])
    # The outermost edges leave out a few rows, which may be far from the rest.
    edges = np.quantile(inputs, np.linspace(0.01, 0.99, STEPS + 1), axis=0, method="nearest").T
    is_large = square > np.median(square)
    candidates = []
    for column, (values, own) in enumerate(zip(inputs.T, edges, strict=True)):
        own = np.unique(own.round(6))  # Inputs are standardised, and closer ones are the same.
        centres, widths = (own[1:] + own[:-1]) / 2, np.diff(own) / 2
        if len(centres):
            units = np.tanh((values[:, None] - centres) / widths)
            signal = np.max(
                np.abs((is_large - is_large.mean()) @ units) / (units.std(axis=0) + 1e-12)
            )
            steps = np.full(len(centres), column), centres, widths
            candidates.append((signal if column else np.inf, steps))
    candidates.sort(key=lambda each: -each[0])
    chosen = [steps for _, steps in candidates[: MOST_COLUMNS + 1]]
    return Steps._make(map(np.concatenate, zip(NO_STEPS, *chosen, strict=True)))


def _fit_log_size(
    features: np.ndarray, groups: np.ndarray, square: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A linear model's weights, with the bias last, and each row's leave-one-out prediction.

    Each group's decay is chosen by the evidence, as the network's are.
    """
    design = np.column_stack([features, np.ones(len(square))])
    slope = ag.elementwise_grad(lambda a: counts * size_error(a, square))
    # Newton's method can overshoot, so steps use the curvature that the likelihood expects.
    information = counts * 2 * STUDENT_FREEDOM / (STUDENT_FREEDOM + 3)
    curvature = design.T @ (information[:, None] * design)
    w, decay = np.zeros(design.shape[1]), np.append(np.full(len(groups), 10.0), 1e-6)
    for estimate in range(ESTIMATES):
        root = inverse_root(curvature + np.diag(decay))
        for _ in range(2):
            w = w - root @ ((slope(design @ w) @ design + decay * w) @ root)
        determined = np.maximum(1 - decay * np.sum(root**2, axis=1), 0)[:-1]
        if estimate < ESTIMATES - 1:
            count, size = np.bincount(groups, determined), np.bincount(groups, w[:-1] ** 2)
            decay[:-1] = np.clip(THRESHOLD * count / (size + 1e-300), 0.1, 1e8)[groups]
    variance = np.sum((design @ root) ** 2, axis=1)
    without = variance / np.maximum(1 - information * variance, 0.1)
    return w, design @ w + without * slope(design @ w)


def _fit_shape(rows: Residuals, log_size: np.ndarray, is_final: bool) -> tuple[Shape, float]:
    """The simplest shape that no other beats clearly, and the log of a factor for the size."""
    from scipy.optimize import minimize

    size = np.average(np.exp(2 * log_size), weights=rows.counts)
    observed = np.average(rows.residual**2 * (1 - rows.leverage), weights=rows.counts)

    def error(parameters: Array) -> Array:
        shape, log_factor = _shape(*parameters[1:]), parameters[0]
        variance = np.exp(2 * (log_size + log_factor)) + rows.variance
        total = rows.counts @ shape.error(rows.residual, variance)
        total = total + (shape.main.skew / SKEW_PRIOR) ** 2 / 2
        if is_final:
            total = total + ((2 * log_factor + np.log(size / observed)) / VARIANCE_PRIOR) ** 2 / 2
        return total / rows.counts.sum()

    def fit(*start: float) -> tuple[list[float], float]:
        bounds = [(-3, 12), TAILS, (-4, 4), np.log(SECOND_SHARES), (-30, 30), (-2, 12)]
        function = ag.value_and_grad(error)
        result = minimize(function, start, jac=True, bounds=bounds[: len(start)], tol=1e-6)
        return result.x.tolist(), result.fun * rows.counts.sum()

    (best, least), (tailed, its_error) = fit(0.3), fit(0.4, 0.5, 0.0)
    if its_error < least - LEAST_GAIN:
        best, least = tailed, its_error
        if is_final:
            # The second part starts as the largest residuals.
            scaled = rows.residual * np.exp(-log_size)
            far = scaled[np.abs(scaled) >= np.quantile(np.abs(scaled), 0.9)]
            start = np.log(0.1), far.mean() / (far.std() + 1), np.log(far.std() + 1)
            mixed, its_error = fit(np.log(np.mean(scaled**2)) / 2, 0.5, 0.0, *start)
            best = mixed if its_error < least - SECOND_GAIN else best
    return _shape(*best[1:]), best[0]


def _shape(*parameters: Array | float) -> Shape:
    """From nothing, a tail and a skew, or also a second part's log share, z score and log width."""
    main = Johnson(*parameters[:2])
    if len(parameters) <= 2:
        return Shape(main)
    log_share, centre, log_width = parameters[2:]
    return Shape(main, np.exp(log_share), centre * np.exp(log_width), np.exp(log_width))
