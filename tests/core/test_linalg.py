"""Linear algebra at singular matrices, at higher orders, and where no derivative exists."""

import itertools

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.testing import check_grad

la = np.linalg


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def leibniz(a):
    signs = la.det(np.eye(len(a))[orders := list(itertools.permutations(range(len(a))))])
    return np.sum(signs * np.prod(a[np.arange(len(a)), orders], axis=1))


@pytest.mark.parametrize("rank", range(5))
def test_det_is_a_polynomial_at_every_rank(rank):
    a = normal(4, rank) @ normal(rank, 4)
    ours, exact = la.det, leibniz
    for _ in range(3):
        ours, exact = ag.jacobian(ours), ag.jacobian(exact)
        np.testing.assert_allclose(ours(a), exact(a), atol=1e-12)


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("tiny", [1e-9, 1e-50])
def test_det_hessian_is_not_swamped_by_a_tiny_row_or_column(size, tiny):
    a = np.random.default_rng(size).normal(size=(size, size))
    a[-1] *= tiny
    for matrix in (a, a.T):
        np.testing.assert_allclose(
            ag.hessian(la.det)(matrix), ag.hessian(leibniz)(matrix), atol=1e-13
        )


def test_det_hessian_keeps_small_entries_in_mixed_units():
    units = np.array([1e-8, 1, 1e8])
    a = units[:, None] * normal(3, 3) * units
    want = ag.hessian(leibniz)(a)
    np.testing.assert_allclose(ag.hessian(la.det)(a)[want != 0], want[want != 0], rtol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        la.inv,
        lambda a: la.cholesky(a @ a.T),
        lambda a: la.slogdet(a)[1],
        lambda a: la.eigvalsh(a),
        la.svdvals,
        la.pinv,
    ],
)
def test_third_order(function):
    assert check_grad(function, normal(2, 2) + 2 * np.eye(2), order=3).confirmed


def test_rank_deficient_least_squares():
    def solution(left, right):
        return la.lstsq(left @ right, np.arange(4.0), rcond=1e-10)[0]

    assert check_grad(solution, normal(4, 2), normal(2, 3)).confirmed


def test_only_the_triangle_that_numpy_reads_has_slopes():
    gradient = ag.grad(lambda a: np.sum(la.cholesky(a)))(np.array([[4.0, np.nan], [2.0, 2.0]]))
    np.testing.assert_allclose(gradient, [[0.25, 0], [0, 0.5]], atol=1e-15)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda a: la.eigh(a)[1][0, 0], np.eye(2)),
        (lambda a: la.eigh(a)[1][0, 0], np.array([[1, 1e-17], [1e-17, 1 + 2e-16]])),
        (lambda a: la.svd(a)[0][0, 0], np.eye(2)),
        (lambda a: la.svd(a)[0][0, -1], normal(4, 2)),
        (lambda a: la.qr(a, "complete")[0][0, -1], normal(4, 2)),
        (lambda a: la.qr(a)[0][0, 0], np.zeros((2, 2))),
        (lambda a: la.slogdet(a)[1], np.ones((2, 2))),
        (lambda a: la.pinv(a, rcond=0.5)[0, 0], np.diag([3.0, 1.0])),
    ],
)
def test_a_derivative_that_is_not_determined_is_nan(function, a):
    assert np.isnan(ag.grad(function)(a)).any()


def test_the_leading_columns_of_a_full_svd_are_determined():
    assert check_grad(lambda a: la.svd(a)[0][:, :2], normal(4, 2)).confirmed


LARGE = normal(101, 101) / 30 + np.eye(101)
FORMS = {
    "general": LARGE,
    "lower": np.tril(LARGE),
    "upper": np.triu(LARGE),
    "nearly_lower": np.tril(LARGE) + np.diag(np.arange(100) == 99, 1),
    "definite": LARGE @ LARGE.T,
    "indefinite": LARGE + LARGE.T - 4 * np.diag(np.arange(101) == 100),
}


@pytest.mark.parametrize("form", FORMS)
def test_large_matrices_of_every_form(form):
    a, b, v = FORMS[form], normal(2, 101, 3), normal(101, 101)

    def function(a):
        sign, logarithm = la.slogdet(a)
        return np.sum(la.solve(a, b)) + np.sum(v * la.inv(a)) + sign * logarithm

    inverse, weights = la.inv(a), v + b.sum((0, 2))
    want = la.slogdet(a).sign * inverse.T - inverse.T @ weights @ inverse.T
    for transform in (lambda f: f, ag.jit):
        value, gradient = transform(ag.value_and_grad(function))(a)
        assert value == pytest.approx(function(a), rel=1e-11)
        np.testing.assert_allclose(gradient, want, atol=1e-10)
    np.testing.assert_allclose(ag.vmap(ag.grad(function))(a[None])[0], want, atol=1e-10)
    assert check_grad(lambda t: function(a + t * v / 100), 0.0).confirmed


@pytest.mark.parametrize("order", [1.0, 2.0, 3.5])
def test_a_norm_has_a_slope_in_its_order(order):
    x = np.array([0.5, -2.0, 1.5])
    powers = np.abs(x) ** order
    log_slope = (powers @ np.log(np.abs(x)) / powers.sum() - np.log(powers.sum()) / order) / order
    got = ag.grad(lambda order: la.norm(np.asarray(x, like=order), order))(order)
    np.testing.assert_allclose(got, la.norm(x, order) * log_slope)
