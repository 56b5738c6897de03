"""Making a regression's predictions add up to its targets, as plain least squares does.

Weights that follow the noise break that: where it is skewed, or is misfit, the rows with large
targets are the ones that count for less, and the mean comes out too low.
"""

from dataclasses import replace

import numpy as np

import autograd_core as ag
from mlp.data.rows import Rows, block_rows_for, sum_rows
from mlp.data.types import Array
from mlp.evidence.expansion import Expansion, normalised
from mlp.evidence.policy import threads_for
from mlp.evidence.posterior import Posterior
from mlp.evidence.search import Members, cost_of_step
from mlp.model.network import Network
from mlp.objective import Objective


def with_true_totals(trained: Objective, members: Members, counts: np.ndarray) -> Members:
    """Each member, moved to its likeliest weights at which Σ counts (y - t) is 0."""
    rows = Rows(trained.X, trained.t, counts)
    with threads_for(cost_of_step(trained)):
        trials = [
            replace(trial, posterior=_conditioned(trial.posterior, trained, rows))
            for trial in members.trials
        ]
    return replace(members, trials=trials)


def _conditioned(posterior: Posterior, trained: Objective, rows: Rows) -> Posterior:
    net, w = posterior.net, posterior.weights
    block_rows = block_rows_for(net.n_outputs * sum(net.sizes))
    excess, slopes = map(np.asarray, sum_rows(_excess_and_slopes, (net, w), rows, block_rows))
    moves = np.stack([posterior.covariance.times(net, slope) for slope in slopes])
    w = w - np.linalg.lstsq(slopes @ moves.T, excess)[0] @ moves
    # The output biases take up what that step's linearisation leaves.
    biases = net.positions[-1][-1]
    w[biases] -= sum_rows(_excess, (net, w), rows, block_rows) / np.diagonal(slopes[:, biases])
    decay, precision = posterior.weight_decay, posterior.noise_precision
    error = normalised(trained, decay, precision)
    return Posterior.of(Expansion.of(error, w, posterior.covariance.structure), decay, precision)


def _excess(net: Network, w: Array, X: Array, t: Array, counts: Array) -> Array:
    return counts @ (net.logits(w, X) - t)


def _excess_and_slopes(net: Network, w: Array, *rows: Array) -> tuple[Array, Array]:
    return _excess(net, w, *rows), ag.jacobian(_excess, argnums=1)(net, w, *rows)
