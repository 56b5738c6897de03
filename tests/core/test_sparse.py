"""Sparse Jacobians and Hessians equal the dense ones, in few passes and with no needless entry."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import autograd_core as ag
from autograd_core.graph.tree import flatten
from autograd_core.sparsity.colouring import colour
from autograd_core.sparsity.pattern import pattern_of
from autograd_core.transforms.recording import Recording
from tests.compiler.calls import natively, runs_natively
from tests.core.numpy_examples import EXAMPLES

pytestmark = pytest.mark.filterwarnings("error::autograd_core.CompileWarning")

N = 12
X = np.random.default_rng(0).uniform(0.5, 1.5, N)
BAND = np.eye(N) + 2 * np.eye(N, k=2)
EDGES = np.array([[0, 3], [3, 7], [7, 0], [2, 2], [11, 5]])
erf_like = ag.primitive(np.tanh, slopes=lambda out, x: 1 - out**2)
only_reverse = ag.primitive(lambda x: x**2, vjp=lambda g, out, x: 2 * np.asarray(g) * x)


def stencil(x):
    u = x.reshape(3, 4)
    p = np.pad(u, 1)
    return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - np.exp(u)


def filled(x):
    out = np.zeros_like(x)
    out[1:] = x[:-1] ** 2
    out[3] = x[7] * x[8]
    return out


def delayed(x):
    return ag.scan(lambda last, each: (each**2, last * each), x[0], x[1:], reverse=True)[1]


def ruled(function, bwd):
    made = ag.custom_vjp(function)
    made.defvjp(lambda x: (made(x), x), lambda x, g: (bwd(x, g),))
    return made


softplus = ruled(lambda x: np.logaddexp(0, x), lambda x, g: g / (1 + np.exp(-x)))


def roots_by_newton(x):
    def step(state):
        root = (state[0] + x[1:] * x[:-1] / state[0]) / 2
        return root, np.max(abs(root - state[0]))

    return ag.while_loop(lambda state: state[1] > 1e-12, step, (x[1:], 1.0))[0]


# Functions whose Jacobian has no zero at X but the structural ones.
EXACT = {
    "band": lambda x: np.diff(np.sin(x), 2),
    "grid": stencil,
    "own rule": lambda x: softplus(np.diff(x)),
    "while": roots_by_newton,
    "cond": lambda x: ag.cond(x[0] > 0, lambda x: np.diff(x**2), lambda x: np.sin(x[1:]), x),
    "transform": lambda x: abs(np.fft.rfft(x.reshape(4, 3))) ** 2,
    "complex": lambda x: abs(np.exp(1j * x[1:]) * x[:-1] + 1),
    "arrow": lambda x: np.append(np.sum(x**2), x[1:] * x[0]),
    "constant matrix": lambda x: BAND @ x**2,
    "constant matrix on the right": lambda x: (x.reshape(1, N) ** 2) @ BAND,
    "constant factor": lambda x: np.sum(BAND * x**2, axis=1),
    "triangle": lambda x: np.triu(np.outer(x[:3], x[3:6])),
    "gather": lambda x: x[EDGES[:, 0]] * x[EDGES[:, 1]],
    "scatter": lambda x: np.bincount(EDGES[:, 0], x[:5] ** 2, N),
    "writes": filled,
    "running sum": lambda x: np.cumsum(x.reshape(3, 4) ** 2, axis=1),
    "long kernel": lambda x: np.convolve(np.tile(x, 2)[:20] ** 2, np.arange(1.0, 19), "valid"),
    "stack of matrices": lambda x: np.linalg.inv(x.reshape(3, 2, 2)),
    "several results": lambda x: np.linalg.slogdet(x.reshape(3, 2, 2))[1],
    "batched product": lambda x: np.einsum("bi,bj->bij", x.reshape(4, 3)[:, :2], x.reshape(4, 3)),
    "step": lambda x: np.floor(x[::-1] + 1) * x**2,
    "scan": delayed,
    "checkpoint": ag.checkpoint(lambda x: np.roll(x, 1) * x),
    "elementwise primitive": lambda x: erf_like(np.diff(x)),
    "constant": lambda x: np.ones(3),
}


@pytest.mark.parametrize("name", EXACT)
def test_the_pattern_is_the_dense_jacobians(name):
    function = EXACT[name]
    compiled = ag.sparse_jacobian(function)
    for x in (X * 0, X)[name in ("stack of matrices", "several results") :]:
        got = compiled(x)
    dense = ag.jacobian(function)(X).reshape(-1, N)
    assert isinstance(got, sparse.csr_array)
    assert_allclose(got.toarray(), dense, rtol=1e-12, atol=1e-14)
    assert got.nnz == np.count_nonzero(dense) and got.has_canonical_format
    assert "primitive" in name or runs_natively(compiled, X)


@pytest.mark.parametrize("name", ["grid", "arrow", "gather", "scan", "stack of matrices"])
def test_hessians(name):
    def energy(x):
        return np.sum(np.cos(EXACT[name](x)))

    dense = ag.hessian(energy)(X)
    got = natively(ag.sparse_hessian(energy))(X)
    assert_allclose(got.toarray(), dense, rtol=1e-10, atol=1e-12 * np.abs(dense).max())
    assert got.nnz == np.count_nonzero(dense)


def test_the_pattern_covers_every_supported_function():
    for example in EXAMPLES:
        recording = Recording(example.function, example.variables)
        outputs = [node for node in recording.outputs if node.trace]
        pattern = pattern_of(recording.inputs, outputs).toarray()
        # A few rows at random: what they depend on must lie within their pattern.
        chosen = np.random.default_rng(0).random(len(pattern)) < 0.3
        weights = np.split(
            chosen * np.arange(1.0, len(pattern) + 1), np.cumsum([n.size for n in outputs])
        )
        seeds = {node: w.reshape(node.shape) for node, w in zip(outputs, weights, strict=False)}
        pulled = recording.pull([seeds.get(node) for node in recording.outputs], sparse=True)
        moved = np.concatenate([np.ravel(g) for g in pulled] or [[]])
        assert not moved[~pattern[chosen].any(axis=0)].any(), example.key


def test_a_choice_by_value_keeps_both_branches():
    jacobian = ag.sparse_jacobian(lambda x: np.where(x > 1, np.roll(x, 1) ** 2, np.sqrt(x)))
    low, high = jacobian(np.full(N, 0.25)), jacobian(np.full(N, 2.0))
    assert low.nnz == high.nnz == 2 * N
    assert_allclose(low.toarray(), np.eye(N))
    assert_allclose(high.toarray(), 4 * np.roll(np.eye(N), 1, axis=0))


def test_a_change_to_a_constant_or_an_index_is_noticed(recwarn):
    A, order = np.eye(N), np.arange(N)
    jacobian = ag.sparse_jacobian(lambda x, order: (A @ x)[order])
    assert jacobian(X, order).nnz == N
    A[0, 5] = 3.0
    assert_allclose(jacobian(X, order).toarray(), A)
    got = jacobian(X, order[::-1].copy())
    assert_allclose(got.toarray(), A[::-1])
    assert got.nnz == N + 1


def test_an_infinite_slope_stays_in_its_own_entry():
    got = ag.sparse_jacobian(lambda x: np.diff(np.sqrt(x)))(np.array([0.0, 1, 4, 1, 1]))
    assert_allclose(got.data, [-np.inf, 0.5, -0.5, 0.25, -0.25, 0.5, -0.5, 0.5])


def test_containers_lists_float32_aux_and_pickling():
    def function(scale, p):
        return {"u": scale * p["a"] * p["b"], "v": p["b"] ** 2}, p["b"]

    p = {"a": np.float32([1, 2]), "b": np.float32(3)}
    got, aux = ag.sparse_jacobian(function, 1, has_aux=True)(2.0, p)
    assert got.dtype == np.float32 and flatten(aux)[0] == [3]
    assert_allclose(got.toarray(), [[6, 0, 2], [0, 6, 4], [0, 0, 6]])
    again = pickle.loads(pickle.dumps(ag.sparse_jacobian(np.square)))
    assert_allclose(again([1, 2]).toarray(), [[2, 0], [0, 4]])


def test_a_rule_without_forward_mode():
    got = ag.sparse_jacobian(lambda x: only_reverse(x[:2]).sum() + np.arange(N))(X)
    assert_allclose(got.toarray()[:, :2], np.tile(2 * X[:2], (N, 1)))


def test_each_result_is_the_callers_own():
    jacobian = ag.sparse_jacobian(np.square)
    jacobian(np.array([0.0, 1.0])).eliminate_zeros()
    assert_allclose(jacobian(np.ones(2)).toarray(), 2 * np.eye(2))


def test_few_passes():
    band = sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(400, 400)).tolil()
    assert colour(band.tocsr()).passes == 3
    grid = sparse.kronsum(band[:20, :20], band[:20, :20], format="csr")
    assert colour(sparse.csr_array(grid)).passes <= 7
    band[0], band[:, 0] = 1, 1
    assert colour(band.tocsr()).passes <= 5
    assert colour(sparse.csr_array(np.ones((400, 3)))).passes == 3
    assert colour(sparse.csr_array(np.ones((3, 400)))).passes == 3


def test_a_huge_dense_matrix_is_refused():
    with pytest.raises(MemoryError, match="not sparse"):
        ag.sparse_jacobian(lambda x: x - x.mean())(np.ones(100_000))


def shifted_until_large(x):
    return ag.while_loop(lambda y: y.sum() < 1000, lambda y: y + np.roll(y, 1) * x, x)


@pytest.mark.parametrize(
    "function",
    [
        ruled(lambda x: 2 * x, lambda x, g: np.roll(g, 1) * x),
        lambda x: ag.cond(x[0] > x[-1], np.sin, lambda x: np.roll(x, 2) ** 2, x),
        shifted_until_large,
        lambda x: shifted_until_large(np.r_[1:2:24j] * np.append(x, x) / 9),
    ],
)
def test_a_pattern_covers_every_rule_branch_and_number_of_steps(function):
    jacobian = ag.sparse_jacobian(function)
    for x in (X, X[::-1].copy(), X / 3):
        assert_allclose(jacobian(x).toarray(), ag.jacobian(function)(x))


def test_the_curvature_of_a_while_loop_is_banded():
    def energy(x):
        return np.sum(softplus(roots_by_newton(x)))

    hessian = ag.sparse_hessian(energy)(X)
    assert hessian.nnz == 3 * N - 2
    assert_allclose(hessian.toarray(), ag.hessian(energy)(X))


@pytest.mark.parametrize(
    "within",
    [
        lambda f, x: f(x),
        lambda f, x: ag.checkpoint(f)(x),
        lambda f, x: ag.cond(x[0] > 0, f, lambda x: -f(x), x),
        lambda f, x: ag.scan(lambda c, t: (c, t * f(x)), 0.0, np.ones(1))[1][0],
    ],
)
def test_indices_that_are_arguments_give_their_own_pattern(within):
    def function(x, edges):
        return within(lambda x: x[edges[:, 0]] * x[edges[:, 1]], x)

    jacobian = ag.sparse_jacobian(function)
    for edges in (EDGES, EDGES - 2, EDGES):
        expected, found = ag.jacobian(function)(X, edges), jacobian(X, edges)
        assert_allclose(found.toarray(), expected)
        assert found.nnz == np.count_nonzero(expected)


def test_a_constant_sparse_matrix_gives_its_own_pattern():
    matrix = sparse.csr_array(BAND)
    jacobian = ag.sparse_jacobian(lambda x: matrix @ x**2 @ matrix)
    for column in (2, 5):
        matrix.indices[1] = column
        expected = (matrix.T @ matrix).toarray() * 2 * X
        assert jacobian(X).nnz == np.count_nonzero(expected)
        assert_allclose(jacobian(X).toarray(), expected)
    assert any(runs_natively(jacobian, X) for _ in range(3))
