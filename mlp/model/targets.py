"""Checking that a data set suits a network and its likelihood."""

import numpy as np

import autograd_core as ag
from mlp.data.rows import (
    Rows,
    block_rows_for,
    is_lazy,
    keeps_rows_apart,
    paired,
    same_rows,
    sum_rows,
)
from mlp.data.types import Array, Table
from mlp.data.validation import as_inputs, as_rows, private_copy, require_finite
from mlp.model import loss
from mlp.model.likelihoods import BERNOULLI, CATEGORICAL, GAUSSIAN, LIKELIHOODS, POISSON
from mlp.model.network import Network


def as_data(net: Network, X: Table, t: Table, sample_weight: Table | None) -> tuple[Rows, float]:
    """The checked rows, and the sum of their weights."""
    X, t, sample_weight = paired(X, t, sample_weight)
    weights = None if sample_weight is None else as_rows(sample_weight, "sample_weight")
    if weights is not None and weights.ndim != 1:
        raise ValueError(f"sample_weight must hold one number a row; got shape {weights.shape}")
    arrays = as_inputs(X, net.n_inputs), _as_targets(t, net), weights
    rows = same_rows(arrays, targets="t")
    if is_lazy(rows.X):
        from mlp.data import cluster

        rows = Rows(*cluster.place(rows))
    rows = Rows._make(map(private_copy, rows))
    block_rows = block_rows_for(2 * (net.n_inputs + net.n_outputs))
    total_weight = sum_rows(_check_block, [net], rows, block_rows)
    if not isinstance(total_weight, ag.Tensor) and total_weight == 0:
        raise ValueError("sample_weight is zero for every row")
    return rows, total_weight


def _as_targets(targets: Table, net: Network) -> np.ndarray:
    """t with shape (N, K). Class numbers stay one column; a user's likelihood takes any columns."""
    given = as_rows(targets, "t")
    t = given[:, None] if given.ndim == 1 else given
    takes_labels = net.likelihood == CATEGORICAL
    widths = (net.n_outputs, 1) if takes_labels else (net.n_outputs,)
    if t.ndim != 2 or (net.likelihood in LIKELIHOODS.values() and t.shape[1] not in widths):
        labels = ", or hold one class number a row" if takes_labels else ""
        raise ValueError(
            f"the targets t must have shape (rows, {net.n_outputs}), a column for each of the "
            f"network's outputs{labels}; got shape {given.shape}"
        )
    return t


def _check_block(net: Network, X: Array, t: Array, sample_weight: Array | None) -> float:
    """Check the values in a block of rows, and return its weight."""
    require_finite(X, "X")
    require_finite(t, "t")
    if isinstance(t, np.ndarray):
        _check_targets(net, t)
    if sample_weight is None:
        return float(len(X))
    require_finite(sample_weight, "sample_weight")
    if isinstance(sample_weight, np.ndarray):
        _require(sample_weight >= 0, sample_weight, "sample_weight must not be negative")
    return np.sum(sample_weight)


def _check_targets(net: Network, t: np.ndarray) -> None:
    if net.likelihood == BERNOULLI:
        _require((t >= 0) & (t <= 1), t, "bernoulli targets t (labels) must lie between 0 and 1")
    elif net.likelihood == POISSON:
        _require(t >= 0, t, "poisson targets t (counts) must not be negative")
    elif net.likelihood == CATEGORICAL and t.shape[1] == 1:
        rule = f"class labels in t must be integers in the range 0 to {net.n_outputs - 1}"
        _require((t >= 0) & (t < net.n_outputs) & (t == np.round(t)), t, rule)
    elif net.likelihood == CATEGORICAL:
        _require(t >= 0, t, "1-of-K targets t must not be negative")
        sums = np.sum(t, axis=1)
        _require(np.abs(sums - 1) < 1e-5, sums, "each row of 1-of-K targets t must sum to 1")
    elif net.likelihood != GAUSSIAN and len(t):
        _check_users_likelihood(net, np.resize(t[:3], (3, t.shape[1])))


def _check_users_likelihood(net: Network, t: np.ndarray) -> None:
    def terms(a: np.ndarray, t: np.ndarray) -> Array:
        return loss.error_terms(net, a, None, t, None)

    a = np.random.default_rng(0).uniform(0.1, 0.9, size=(len(t), net.n_outputs))
    rule = (
        "a likelihood must give each row a result that depends on that row of a and t alone; "
        "reduce with axis=-1, and pass other data about the rows as further columns of t"
    )
    try:
        is_by_row = keeps_rows_apart(terms, a, t) and keeps_rows_apart(net.likelihood.output, a)
    except ValueError as error:
        error.add_note(f"It was tried on a few rows: {rule}.")
        raise
    if not is_by_row:
        raise ValueError(rule)


def _require(holds: np.ndarray, values: np.ndarray, rule: str) -> None:
    if not holds.all():
        raise ValueError(f"{rule}; found {values[~holds][0]:g}")
