"""Jacobians, Gauss-Newton matrices and exact Hessians, from the core's transforms.

Pushing an identity matrix through a network multiplies mostly zeros. These graphs ask the core
only for derivatives that are not zero by construction, and leave the sums over rows to BLAS.
Throughout, s weighs the rows, and `precision` is as in `mlp.model.loss`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

import autograd_core as ag
from mlp.curvature import layer_blocks
from mlp.curvature.layer_blocks import Weights
from mlp.data.memory import require_memory
from mlp.data.rows import BLOCK_FLOATS, Rows, block_rows_for, sum_rows
from mlp.data.types import Array
from mlp.model import loss as errors
from mlp.model.likelihoods import LIKELIHOODS
from mlp.model.loss import Coefficient
from mlp.model.network import Network, logit_jacobian

# The running total, one block's share, its intermediates, and the result or its eigenvectors.
MATRICES_HELD = 7


def expansion(
    net: Network, w: Array, precision: Coefficient, rows: Rows, exact: bool
) -> tuple[float, np.ndarray, np.ndarray]:
    """The data's error, its gradient, and its Hessian (`exact`) or Gauss-Newton matrix."""
    entries = net.n_weights**2
    require_memory(
        MATRICES_HELD * entries,
        f"working with a dense {net.n_weights:,} x {net.n_weights:,} matrix",
        "E.operator(w), a SciPy LinearOperator, or E.extreme_eigenpairs(w) or E.hvp(w, v)",
    )
    sums: Callable[..., tuple]
    if _suits_jacobian(net, exact):
        sums, block_rows = _by_jacobian, block_rows_for(2 * net.n_dense, entries)
    elif net.n_dense**2 > max(2 * entries, BLOCK_FLOATS):
        sums, block_rows = _by_columns, block_rows_for(sum(net.sizes))
    else:
        sums, block_rows = _by_layers, block_rows_for(layer_blocks.floats_per_row(net), entries)
    total = cast(tuple, sum_rows(sums, (net, w, precision, exact), rows, block_rows))
    value, gradient, matrix, *residual = total
    if residual:
        _add_residual(net, matrix, *residual)
    return value, gradient, matrix


def output_curvature(
    net: Network, a: Array, precision: Coefficient, t: Array, sample_weight: Weights
) -> Array:
    """∂²E/∂a_nk ∂a_nl, of shape (N, K, K)."""
    return errors.for_each_row(partial(errors.output_hessian, net, precision), a, t, sample_weight)


def _suits_jacobian(net: Network, exact: bool) -> bool:
    """J'J costs a pass for each output, and needs an error that is convex in the output."""
    is_one_convex_output = net.n_outputs == 1 and net.likelihood in LIKELIHOODS.values()
    hidden_layers = len(net.shapes) - 1
    units_are_separate = hidden_layers == 0 or (hidden_layers == 1 and net.units.elementwise)
    return is_one_convex_output and (units_are_separate or not exact)


@ag.jit
def _by_jacobian(
    net: Network, w: Array, precision: Coefficient, exact: bool, X: Array, t: Array, s: Weights
) -> tuple[Array, ...]:
    """G = R'R with R_n = sqrt(∂²E/∂a_n²) ∂a_n/∂w, and if need be the rest of H, compressed."""
    curvature = output_curvature(net, net.logits(w, X), precision, t, s)[:, 0]
    root = np.sqrt(np.abs(curvature)) * logit_jacobian(net, w, X)[:, 0]
    matrix = np.einsum("ni,nj->ij", root, root)
    sums = *errors.value_and_grad(net, w, None, precision, X, t, s), matrix
    if exact and len(net.shapes) > 1:
        return *sums, _compressed_residual(net, w, precision, X, t, s)
    return sums


def _compressed_residual(
    net: Network, w: Array, precision: Coefficient, X: Array, t: Array, s: Weights
) -> Array:
    """H - G = Σ_n ∂E/∂a_n ∂²a_n/∂w² for one hidden layer of separate units, in D + 1 rows.

    It joins only weights of the same unit, and never two outgoing ones. So one product with a
    vector, which seeds an input's weights into all the units, gives a row for each unit at once.
    """
    slopes = ag.grad(errors.output_error, argnums=1)(net, net.logits(w, X), precision, t, s)
    product = ag.hvp(lambda w: np.sum(slopes * net.logits(w, X)))
    incoming = net.positions[0]
    seeds = np.zeros((len(incoming), net.n_weights))
    seeds[np.nonzero(incoming >= 0)[0], incoming[incoming >= 0]] = 1.0
    return ag.vmap(lambda seed: product(w, seed))(seeds)


def _add_residual(net: Network, matrix: np.ndarray, compressed: np.ndarray) -> None:
    """Add each entry of `_compressed_residual` to its two places in the matrix."""
    incoming, outgoing = net.positions[0], net.positions[1][: net.sizes[1]].T
    # Axes: the seeded input, another weight of the same unit, the unit.
    seed, row, column = np.broadcast_arrays(
        np.arange(len(incoming))[:, None, None],
        incoming[:, None],
        np.concatenate([incoming, outgoing]),
    )
    upper = (row >= 0) & (column >= row)
    seed, row, column = seed[upper], row[upper], column[upper]
    matrix[row, column] = matrix[column, row] = matrix[row, column] + compressed[seed, column]


@ag.jit
def _by_layers(
    net: Network, w: Array, precision: Coefficient, exact: bool, X: Array, t: Array, s: Weights
) -> tuple[Array, ...]:
    matrix = layer_blocks.curvature_matrix(net, w, precision, exact, X, t, s)
    return *errors.value_and_grad(net, w, None, precision, X, t, s), matrix


def _by_columns(
    net: Network, w: Array, precision: Coefficient, exact: bool, X: Array, t: Array, s: Weights
) -> tuple[Array, ...]:
    """A product with a vector for each weight, where masks leave few of a large network's."""
    product = errors.hvp if exact else errors.gauss_newton_vp
    matrix = np.stack([product(net, w, unit, None, precision, X, t, s) for unit in np.eye(len(w))])
    return *errors.value_and_grad(net, w, None, precision, X, t, s), 0.5 * (matrix + matrix.T)
