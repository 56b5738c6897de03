"""The curvature of any network, in a block for each pair of layers l >= m.

With u a layer's inputs and the constant 1, δ = ∂E/∂a, B = ∂δ/∂a and U = ∂u/∂a for each row n,

    H[l, m][ij, pq] = Σ_n (u_li B_lj,mq + δ_lj U_li,mq) u_mp.

The Gauss-Newton matrix has only the first term, with B from the linearised network. For a single
row ∂/∂a is the same as ∂/∂b, so the core gives δ, B and U as derivatives in the biases.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

import autograd_core as ag
from mlp.data.types import Array
from mlp.model import loss as errors
from mlp.model.loss import Coefficient

if TYPE_CHECKING:
    from mlp.model.network import Network

Weights = Array | None  # of the rows
Blocks = Sequence[Sequence[Array]]  # one for each pair of layers
Forward = Callable[[list[Array]], tuple[list[Array], Array]]  # from biases to inputs and output

# Summing over pairs of inputs saves work, and may take up to this many times the memory.
PAIRS_ALLOWANCE = 4


def curvature_matrix(
    net: Network, w: Array, precision: Coefficient, exact: bool, X: Array, t: Array, s: Weights
) -> Array:
    """The Hessian (`exact`) or Gauss-Newton matrix of the error on rows weighted by s."""
    layers = net.unpack(w)
    weights, biases = map(list, zip(*layers, strict=True))

    def of_row(x: Array, t: Array, s: Weights) -> tuple[Blocks, list[Array], Blocks]:
        def forward(biases: list[Array]) -> tuple[list[Array], Array]:
            return net.forward(list(zip(weights, biases, strict=True)), x)

        factors = _exact_factors if exact else _linearised_factors
        return factors(net, forward, biases, precision, t, s)

    B, deltas, U = errors.for_each_row(of_row, X, t, s)
    u = [np.concatenate([z, np.ones_like(X[:, :1])], axis=1) for z in net.forward(layers, X)[0]]

    @functools.cache
    def block(later: int, earlier: int) -> Array:
        if later < earlier:
            return block(earlier, later).T
        if later == earlier:
            total = _symmetric_sum(u[later], B[later][later])
        else:
            total = _sum_of_products(u[later], B[earlier][later], u[earlier])
        if exact and later > earlier:
            is_diagonal = later == earlier + 1 and net.units.elementwise
            factors = deltas[later], U[earlier][later], u[earlier]
            total = total + _through_inputs(*factors, is_diagonal)
        return total.reshape(total.shape[0] * total.shape[1], -1)

    numbers = range(len(layers))
    matrix = np.block([[block(row, column) for column in numbers] for row in numbers])
    if net.masks is None:
        return matrix
    present = np.flatnonzero(np.concatenate(net.positions, axis=None) >= 0)
    return matrix[present][:, present]


def floats_per_row(net: Network) -> int:
    """Roughly what `curvature_matrix` holds for each row: half of B, U and the outer products."""
    total = 0
    for later, (i, j) in enumerate(net.shapes):
        for p, q in net.shapes[: later + 1]:
            total += (i + j) * q + min(i * p, PAIRS_ALLOWANCE * i * j * q)
    return total // 2


def _exact_factors(
    net: Network,
    forward: Forward,
    biases: list[Array],
    precision: Coefficient,
    t: Array,
    s: Weights,
) -> tuple[Blocks, list[Array], Blocks]:
    """B[m][l], δ[l] and U[m][l] for one row."""

    def error_and_inputs(biases: list[Array]) -> tuple[Array, list[Array]]:
        inputs, a = forward(biases)
        return errors.output_error(net, a, precision, t, s), inputs

    deltas_and_inputs = ag.grad(error_and_inputs, has_aux=True)

    def slopes(layer: int) -> tuple[list[Array], list[Array]]:
        def of_bias(bias: Array) -> tuple[list[Array], list[Array]]:
            return deltas_and_inputs([*biases[:layer], bias, *biases[layer + 1 :]])

        def along(unit: Array) -> tuple[list[Array], list[Array]]:
            return ag.jvp(of_bias, (biases[layer],), (unit,))[1]

        return ag.vmap(along, out_axes=1)(np.eye(len(biases[layer])))

    B, U = zip(*map(slopes, range(len(biases))), strict=True)
    return B, deltas_and_inputs(biases)[0], U


def _linearised_factors(
    net: Network,
    forward: Forward,
    biases: list[Array],
    precision: Coefficient,
    t: Array,
    s: Weights,
) -> tuple[Blocks, list[Array], Blocks]:
    """B[m][l] = A_l' (∂²E/∂a²) A_m for one row, with A_l the slopes of the output's a in a_l."""
    slopes = ag.jacobian(lambda biases: forward(biases)[1])(biases)
    curvature = errors.output_hessian(net, precision, forward(biases)[1], t, s)
    return [[later.T @ (curvature @ earlier) for later in slopes] for earlier in slopes], [], []


def _sum_of_products(left: Array, middle: Array, right: Array) -> Array:
    """Σ_n left_ni middle_njq right_np, with axes ijpq, as the matrix product of less memory."""
    (n, i), (_, j, q), (_, p) = left.shape, middle.shape, right.shape
    middle = middle.reshape(n, j * q)
    if j * q >= p:
        return (_outer(left, right).T @ middle).reshape(i, p, j, q).transpose(0, 2, 1, 3)
    return (_outer(left, middle).T @ right).reshape(i, j, q, p).transpose(0, 1, 3, 2)


def _outer(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def _symmetric_sum(u: Array, B: Array) -> Array:
    """Σ_n u_ni B_njq u_np for a symmetric B. Pairs i <= p and j <= q are a quarter of the work."""
    if u.shape[1] > PAIRS_ALLOWANCE * B.shape[1] ** 2:
        total = _sum_of_products(u, B, u)
        return 0.5 * (total + total.transpose(2, 3, 0, 1))
    (i, p), input_pair = _pairs(u.shape[1])
    (j, q), unit_pair = _pairs(B.shape[1])
    packed = (u[:, i] * u[:, p]).T @ B[:, j, q]
    return packed[input_pair][:, :, unit_pair].transpose(0, 2, 1, 3)


def _pairs(size: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The indices of a matrix's upper triangle, and each entry's place in that list."""
    upper = np.triu_indices(size)
    place = np.empty((size, size), dtype=int)
    place[upper] = place.T[upper] = np.arange(len(upper[0]))
    return upper, place


def _through_inputs(deltas: Array, U: Array, u: Array, is_diagonal: bool) -> Array:
    """Σ_n δ_nj U_niq u_np, with axes ijpq. The last i is the constant 1, for which U is zero."""
    if is_diagonal:
        diagonal = np.diagonal(U, axis1=1, axis2=2)[:, None]
        eye = np.eye(U.shape[1] + 1, U.shape[2])
        return eye[:, None, None] * _sum_of_products(deltas, diagonal, u)[:, 0]
    total = _sum_of_products(deltas, U, u).transpose(1, 0, 2, 3)
    return np.concatenate([total, np.zeros_like(total[:1])])
