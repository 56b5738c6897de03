"""What a committee would have predicted for each row had it not been trained on that row.

In the linearised network, leaving row n out takes its curvature H_n = ∂²E/∂a_n² and its slope
g_n = ∂E/∂a_n out of the posterior. The logits' covariance V_n becomes (I - V_n H_n)⁻¹ V_n, and the
logits move by that times g_n. For a linear model with Gaussian noise this is exact.
"""

from typing import NamedTuple

import numpy as np

import autograd_core as ag
from mlp.curvature.matrices import output_curvature
from mlp.data.rows import Rows, block_rows_for, map_rows
from mlp.evidence.posterior import Posterior, variances
from mlp.model import loss

# Nearer to 1, the formula would only magnify what training left unconverged.
LARGEST_LEVERAGE = 0.99


class HeldOut(NamedTuple):
    """For each row and output."""

    logits: np.ndarray
    variance: np.ndarray
    leverage: np.ndarray  # the part of the row's own residual that training takes away


def leave_one_out(posteriors: list[Posterior], shares: np.ndarray, rows: Rows) -> HeldOut:
    """For rows in memory, with the weights that they had in training: 0 if they had no part."""
    members = [
        map_rows(_of_member, [each], rows, block_rows_for(each.covariance.floats_per_row(each.net)))
        for each in posteriors
    ]
    logits, variance, leverage = np.moveaxis(np.stack(members, axis=-1), 1, 0)
    mean = logits @ shares
    # As in `Committee.variance`.
    variance = np.prod(variance**shares, axis=-1) + (logits - mean[..., None]) ** 2 @ shares
    return HeldOut(mean, variance, leverage @ shares)


def _of_member(
    posterior: Posterior, X: np.ndarray, t: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray:
    net, w = posterior.net, posterior.weights
    a, terms = net.logits(w, X), (posterior.noise_precision, t, sample_weight)
    slopes = ag.grad(loss.output_error, argnums=1)(net, a, *terms)
    covariance = posterior.covariance.of_logits(net, w, X)
    pull = covariance @ output_curvature(net, a, *terms)
    identity = np.eye(net.n_outputs)
    if posterior.covariance.structure == "kronecker":
        # Its factors are averages over the rows, so it is as if no one row had been seen.
        without, pull = covariance, np.linalg.solve(identity + pull, pull)
    else:
        largest = np.abs(np.linalg.eigvals(pull)).max(axis=1)
        pull *= LARGEST_LEVERAGE / np.maximum(largest, LARGEST_LEVERAGE)[:, None, None]
        without = np.linalg.solve(identity - pull, covariance)
    shift = (without @ slopes[:, :, None])[:, :, 0]
    return np.stack([a + shift, variances(without), variances(pull)], axis=1)
