"""Jacobians, Gauss-Newton matrices and exact Hessians, from the core's transforms.

Pushing an identity matrix through a network multiplies mostly zeros. These graphs ask the core
only for derivatives that are not zero by construction, and leave the sums over rows to BLAS.
Throughout, `rows` is (X, t, sample_weight) and `precision` is as in `mlp.errors`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd_core as ag
from mlp import errors
from mlp.likelihoods import LIKELIHOODS
from mlp.memory import require_memory
from mlp.rows import BLOCK_FLOATS, block_rows_for, sum_rows

if TYPE_CHECKING:
    from mlp.network import Network

# The running total, one block's share, its intermediates, and the result or its eigenvectors.
MATRICES_HELD = 5


def expansion(
    net: Network, w: Any, precision: Any, rows: Sequence[Any], exact: bool
) -> tuple[Any, Any, Any]:
    """The data's error, its gradient, and its Hessian (`exact`) or Gauss-Newton matrix."""
    entries = net.n_weights**2
    require_memory(
        MATRICES_HELD * entries,
        f"working with a dense {net.n_weights:,} x {net.n_weights:,} matrix",
        "E.operator(w), a SciPy LinearOperator, or E.extreme_eigenpairs(w) or E.hvp(w, v)",
    )
    args = net, w, precision, exact
    if _suits_jacobian(net, exact):
        return sum_rows(_by_jacobian, args, rows, block_rows_for(2 * net.n_dense, entries))
    if net.n_dense**2 > max(2 * entries, BLOCK_FLOATS):
        return sum_rows(_by_columns, args, rows, block_rows_for(sum(net.sizes)))
    block_rows = block_rows_for(_floats_per_row(net), entries)
    value, gradient, blocks = sum_rows(_by_layers, args, rows, block_rows)
    return value, gradient, _assemble(net, blocks)


@ag.jit
def logit_jacobian(net: Network, w: Any, X: Any) -> Any:
    """∂a_nk/∂w_i, of shape (N, K, P)."""
    return ag.vmap(lambda x: ag.jacobian(net.logits)(w, x))(X)


@ag.jit
def output_jacobian(net: Network, w: Any, X: Any) -> Any:
    """∂y_nk/∂w_i, of shape (N, K, P)."""
    return ag.vmap(lambda x: ag.jacobian(lambda w: net.outputs(w, x[None])[0])(w))(X)


def output_curvature(net: Network, a: Any, precision: Any, t: Any, sample_weight: Any) -> Any:
    """∂²E/∂a_nk ∂a_nl, of shape (N, K, K)."""

    def of_row(a: Any, *targets: Any) -> Any:
        return ag.hessian(lambda a: errors.output_error(net, a, precision, *targets))(a)

    return errors.for_each_row(of_row, a, t, sample_weight)


def _suits_jacobian(net: Network, exact: bool) -> bool:
    """J'J costs a pass for each output, and needs an error that is convex in the output."""
    is_one_convex_output = net.n_outputs == 1 and net.likelihood in LIKELIHOODS.values()
    hidden_layers = len(net.shapes) - 1
    units_are_separate = hidden_layers == 0 or (hidden_layers == 1 and net.units.elementwise)
    return is_one_convex_output and (units_are_separate or not exact)


@ag.jit
def _by_jacobian(net: Network, w: Any, precision: Any, exact: bool, *rows: Any) -> Any:
    """G = R'R with R_n = sqrt(∂²E/∂a_n²) ∂a_n/∂w, and H = G + Σ_n ∂E/∂a_n ∂²a_n/∂w²."""
    X, *targets = rows
    curvature = output_curvature(net, net.logits(w, X), precision, *targets)[:, 0]
    root = np.sqrt(np.abs(curvature)) * logit_jacobian(net, w, X)[:, 0]
    matrix = root.T @ root
    if exact and len(net.shapes) > 1:
        matrix = matrix + _residual_curvature(net, w, precision, *rows)
    return *errors.value_and_grad(net, w, None, precision, *rows), matrix


def _residual_curvature(net: Network, w: Any, precision: Any, X: Any, *targets: Any) -> Any:
    """H - G for one hidden layer of separate units.

    It joins only weights of the same unit, and never two outgoing ones. So one product with a
    vector, which seeds an input's weights into all the units, gives a row for each unit at once.
    """
    slopes = ag.grad(errors.output_error, argnums=1)(net, net.logits(w, X), precision, *targets)
    product = ag.hvp(lambda w: np.sum(slopes * net.logits(w, X)))
    incoming, outgoing = net.positions[0], net.positions[1][: net.sizes[1]].T
    seeds = np.zeros((len(incoming), net.n_weights))
    seeds[np.nonzero(incoming >= 0)[0], incoming[incoming >= 0]] = 1.0
    products = ag.vmap(lambda seed: product(w, seed))(seeds)

    # Axes: the seeded input, another weight of the same unit, the unit.
    seed, row, column = np.broadcast_arrays(
        np.arange(len(incoming))[:, None, None],
        incoming[:, None],
        np.concatenate([incoming, outgoing]),
    )
    upper = (row >= 0) & (column >= row)
    seed, row, column = seed[upper], row[upper], column[upper]
    matrix = np.zeros((net.n_weights, net.n_weights), like=products)
    matrix[row, column] = matrix[column, row] = products[seed, column]
    return matrix


@ag.jit
def _by_layers(net: Network, w: Any, precision: Any, exact: bool, *rows: Any) -> Any:
    """The blocks l >= m of the matrix, for any network.

    With u a layer's inputs and the constant 1, δ = ∂E/∂a, B = ∂δ/∂a and U = ∂u/∂a,
    H[l, m][ij, pq] = Σ_n (u_li B_lj,mq + δ_lj U_li,mq) u_mp.
    G has only the first term, with B taken from the linearised network.
    """
    layers = net.unpack(w)
    u, deltas, B, U = errors.for_each_row(
        lambda *row: _row_derivatives(net, layers, precision, exact, *row), *rows
    )
    blocks: list[list[Any]] = []
    for later in range(len(layers)):
        blocks.append([])
        for earlier in range(later + 1):
            block = _sum_of_products(u[later], B[earlier][later], u[earlier])
            if exact and later > earlier:
                through_inputs = _sum_of_products(deltas[later], U[earlier][later], u[earlier])
                block = block + through_inputs.transpose(1, 0, 2, 3)
            blocks[later].append(block.reshape(block.shape[0] * block.shape[1], -1))
    return *errors.value_and_grad(net, w, None, precision, *rows), blocks


def _row_derivatives(
    net: Network, layers: Sequence[Any], precision: Any, exact: bool, x: Any, *targets: Any
) -> tuple[Any, ...]:
    """u[l], δ[l], B[m][l] and U[m][l] for one row, where ∂/∂a is the same as ∂/∂b."""
    weights, biases = map(list, zip(*layers, strict=True))

    def forward(biases: list[Any]) -> tuple[list[Any], Any]:
        return net.forward(list(zip(weights, biases, strict=True)), x)

    def linearised(moved: list[Any]) -> tuple[list[Any], Any]:
        steps = [new - old for new, old in zip(moved, biases, strict=True)]
        (inputs, a), (_, change) = ag.jvp(forward, (biases,), (steps,))
        return inputs, a + change

    def error_and_inputs(biases: list[Any]) -> tuple[Any, list[Any]]:
        inputs, a = forward(biases) if exact else linearised(biases)
        with_one = [np.concatenate([z, np.ones(1)]) for z in inputs]
        return errors.output_error(net, a, precision, *targets), with_one

    deltas_and_inputs = ag.grad(error_and_inputs, has_aux=True)

    def slopes(layer: int) -> Any:
        def of_bias(bias: Any) -> Any:
            return deltas_and_inputs([*biases[:layer], bias, *biases[layer + 1 :]])

        def along(unit: Any) -> Any:
            return ag.jvp(of_bias, (biases[layer],), (unit,))[1]

        return ag.vmap(along, out_axes=1)(np.eye(net.sizes[layer + 1]))

    deltas, u = deltas_and_inputs(biases)
    B, U = zip(*map(slopes, range(len(layers))), strict=True)
    return u, deltas, B, U


def _sum_of_products(left: Any, middle: Any, right: Any) -> Any:
    """Σ_n left_ni middle_njq right_np, with axes ijpq, as the matrix product of least memory."""
    (n, i), (_, j, q), (_, p) = left.shape, middle.shape, right.shape
    middle = middle.reshape(n, j * q)
    if j * q >= min(i, p):
        return (_outer(left, right).T @ middle).reshape(i, p, j, q).transpose(0, 2, 1, 3)
    return (_outer(left, middle).T @ right).reshape(i, j, q, p).transpose(0, 1, 3, 2)


def _outer(left: Any, right: Any) -> Any:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def _floats_per_row(net: Network) -> int:
    """An estimate of what `_by_layers` holds for each row: B, U and the outer products."""
    total = 0
    for later, (i, j) in enumerate(net.shapes):
        for p, q in net.shapes[: later + 1]:
            total += 2 * (i + j) * q + min(i * p, i * j * q) + j * p
    return total


def _assemble(net: Network, blocks: Sequence[Sequence[Any]]) -> Any:
    """The symmetric matrix with these lower blocks, less the rows and columns of absent weights."""

    def block(row: int, column: int) -> Any:
        if row == column:
            return 0.5 * (blocks[row][row] + blocks[row][row].T)
        return blocks[row][column] if row > column else blocks[column][row].T

    layers = range(len(blocks))
    matrix = np.block([[block(row, column) for column in layers] for row in layers])
    if net.masks is None:
        return matrix
    present = np.concatenate([position.ravel() >= 0 for position in net.positions])
    return matrix[np.ix_(present, present)]


def _by_columns(net: Network, w: Any, precision: Any, exact: bool, *rows: Any) -> Any:
    """A product with a vector for each weight, where masks leave few of a large network's."""
    product = errors.hvp if exact else errors.gauss_newton_vp
    matrix = np.stack([product(net, w, unit, None, precision, *rows) for unit in np.eye(len(w))])
    return *errors.value_and_grad(net, w, None, precision, *rows), 0.5 * (matrix + matrix.T)
