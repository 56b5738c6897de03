import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import autograd_core as ag
from autograd_core.scipy import sparse
from tests.scipy_api.checks import assert_same_values, assert_supported, compiled

RANDOM = np.random.default_rng(0)
DENSE = np.array([[4.0, 0, 1], [0, 3, 0], [2, 0, 5]])
A, V, M = scipy.sparse.csr_array(DENSE), RANDOM.normal(size=3), RANDOM.normal(size=(3, 2))
PLACES, ENTRIES = ([0, 1, 2, 2, 0], [0, 1, 2, 2, 1]), np.array([3.0, 2, 1, 4, -1])


def tridiagonal(s, d):
    return s.sparse.diags([d[1:], 5 + d, [1.0]], [-1, 0, 1], format="csr")


CASES = {
    "products": (lambda s, v, m: (A @ v, v @ A, A @ m, m.T @ A), V, M),
    "coo_array": (lambda s, e, v: s.sparse.coo_array((e, PLACES)) @ v, ENTRIES, V),
    "spsolve": (lambda s, d, b: s.sparse.linalg.spsolve(tridiagonal(s, d), b), V, M),
    "scaled": (lambda s, k: s.sparse.linalg.spsolve(s.sparse.eye_array(3) + k * A, V), 0.5),
}


@pytest.mark.parametrize("name", CASES)
def test_a_function_is_supported(name):
    assert_supported(*CASES[name])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_any_of_scipys_formats_meets_a_tensor(kind, form):
    a = kind(DENSE[:2]).asformat(form)
    assert_same_values(lambda s, v: (a @ v, v[:2] @ a, (v[0] * a) @ V), V)


def test_arithmetic_is_scipys():
    def call(s, e, v):
        a, b = s.sparse.csr_array((e, PLACES), (3, 3)), tridiagonal(s, v)
        packed = s.sparse.csc_array((e[:3], [0, 2, 1], [0, 2, 2, 3]))
        results = a + b, A - a, -a.T, a @ b, A @ a, b * b, a * v, 2 * a / v[0], A * v[0], A / v[0]
        dense = a + DENSE, DENSE @ a, b * v, a.diagonal(), a.sum(), a.sum(0), a.sum(axis=-1)
        return [x.toarray() for x in (*results, packed)], dense

    assert_same_values(call, ENTRIES, V)


def test_plain_data_makes_scipys_own_matrices():
    matrix = sparse.csr_array(DENSE)
    assert type(matrix) is scipy.sparse.csr_array and isinstance(matrix, sparse.csr_array)
    assert not isinstance(matrix, sparse.coo_array)


def test_a_dense_tensor_is_refused():
    with pytest.raises(ag.UnsupportedError, match="zeros of a dense Tensor"):
        sparse.csr_array(ag.Tensor(DENSE))


def test_memory_follows_the_non_zeros():
    size = 30_000
    laplacian = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size))

    def total(d):
        return np.sum(sparse.linalg.spsolve(laplacian + sparse.diags_array(d), laplacian @ d + 1))

    tracemalloc.start()
    slopes = ag.grad(total)(np.ones(size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * size and slopes[size // 2] == pytest.approx(-1)


def test_a_captured_tensor_is_not_taken_for_an_array():
    a = scipy.sparse.csr_array(DENSE)

    def f(v, k):
        return a @ v + (a * k) @ V + (a / k) @ v

    np.testing.assert_allclose(compiled(f, V, np.float64(2)), 3.5 * DENSE @ V)
