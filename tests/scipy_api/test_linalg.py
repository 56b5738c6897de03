from functools import partial

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.scipy import linalg
from autograd_core.testing import check_grad
from tests.scipy_api.checks import assert_same_values, assert_supported, joined

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 3, 3))
P = A @ A.T + np.eye(3) + 0.1 * B  # positive definite by either triangle, and not symmetric
V, M, TALL = RANDOM.normal(size=3), RANDOM.normal(size=(3, 2)), RANDOM.normal(size=(4, 2))
BANDS = RANDOM.normal(size=(4, 3)) + np.array([0, 4, 0, 0])[:, None]
Z, STACK = A + 1j * B, np.stack([P, P.T + np.eye(3)])

CASES = {
    "solve": (lambda s, a, b: s.linalg.solve(a, b, assume_a="pos"), P, V),
    "inv, det, norm": (lambda s, a: (s.linalg.inv(a), s.linalg.det(a), s.linalg.norm(a)), A),
    "pinv, svdvals": (lambda s, a: (s.linalg.pinv(a), s.linalg.svdvals(a)), M),
    "lstsq": (lambda s, a, b: s.linalg.lstsq(a, b)[:2], M, V),
    "svd, qr": (lambda s, a: (s.linalg.svd(a)[2], s.linalg.qr(a, mode="economic")), M),
    "eigh": (lambda s, a, b: [x**2 for x in s.linalg.eigh(a, b, lower=False)], A, P),
    "eigvalsh": (lambda s, a: s.linalg.eigvalsh(a, subset_by_index=[1, 2]), A),
    "cholesky": (lambda s, a: s.linalg.cholesky(a), P),
    "cho_solve": (lambda s, a, b: s.linalg.cho_solve(s.linalg.cho_factor(a), b), P, M),
    "solve_triangular": (lambda s, a, b: s.linalg.solve_triangular(a, b, "T"), P, V),
    "lu, tall": (lambda s, a: s.linalg.lu(a), TALL),
    "lu, wide": (lambda s, a: s.linalg.lu(a, permute_l=True), TALL.T),
    "lu_solve": (lambda s, a, b: s.linalg.lu_solve(s.linalg.lu_factor(a), b, 1), A, V),
    "solve_banded": (lambda s, a, b: s.linalg.solve_banded((2, 1), a, b), BANDS, M),
    "solveh_banded": (lambda s, a, b: s.linalg.solveh_banded(a, b), BANDS[:2], V),
    "expm": (lambda s, a: s.linalg.expm(a), A),
    "sqrtm": (lambda s, a: s.linalg.sqrtm(a), P),
    "sylvester": (lambda s, *abq: s.linalg.solve_sylvester(*abq), A, P[:2, :2], M),
    "lyapunov": (lambda s, a, q: s.linalg.solve_continuous_lyapunov(a, q), P, B),
    "discrete": (lambda s, a, q: s.linalg.solve_discrete_lyapunov(a, q), A / 4, B),
    "block_diag": (lambda s, a, b: s.linalg.block_diag(a, 2.0, b), M, V),
    "toeplitz": (lambda s, c, r: s.linalg.toeplitz(c, r), V, TALL[:, 0]),
}
VARIANTS = {
    "solve": (lambda s, a, b: s.linalg.solve(a, b, True, assume_a="sym", transposed=True), A, M),
    "triangles": (
        lambda s, a, b: [
            s.linalg.solve_triangular(a, b, trans, lower, unit)
            for trans in (0, "T", 2)
            for lower in (False, True)
            for unit in (False, True)
        ],
        Z,
        M,
    ),
    "cho_solve": (lambda s, a: s.linalg.cho_solve(s.linalg.cho_factor(a, True), V), Z @ Z.conj().T),
    "lu_solve": (lambda s, a: [s.linalg.lu_solve(s.linalg.lu_factor(a), M, k) for k in (0, 2)], Z),
    "pivots": (lambda s, a: (s.linalg.lu_factor(a), s.linalg.lu(a, p_indices=True)), B),
    "stacks": (lambda s, a: (s.linalg.lu(a), s.linalg.expm(a), s.linalg.sqrtm(a)), STACK),
    "lower bands": (lambda s, a: s.linalg.solveh_banded(a, M, lower=True), BANDS[1:]),
    "complex root": (lambda s, a: s.linalg.sqrtm(a), -P),
    "hermitian": (lambda s, c: s.linalg.toeplitz(c), Z[0]),
    "an imaginary diagonal is not read": (
        lambda s, a: [
            s.linalg.solve(a, V, assume_a="her"),
            s.linalg.inv(a, assume_a="pos"),
            s.linalg.eigvalsh(Z, a),
            s.linalg.solveh_banded(a[:2] + np.array([[0], [9]]), V),
        ],
        P + 0.1j * B,
    ),
    "cho_factor": (lambda s, a: [s.linalg.cho_factor(a, k)[0] for k in (False, True)], P),
    "gelsy": (lambda s, a: s.linalg.lstsq(a, V, None, False, False, True, "gelsy")[:2], M),
    "eigvals": (lambda s, a: s.linalg.eigvals(a), A),
    "float32": (lambda s, a: np.float32(0) * s.linalg.expm(a), A.astype(np.float32)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_function_is_supported(name):
    assert_supported(*CASES[name])


@pytest.mark.parametrize("name", VARIANTS)
def test_options_and_complex_numbers_give_scipys_values(name):
    assert_same_values(*VARIANTS[name])


def test_complex_matrices_have_derivatives():
    def f(a, b):
        z = a + 1j * b
        lyapunov = linalg.solve_discrete_lyapunov(
            z / 4, linalg.solve_continuous_lyapunov(z, P[:2, :2])
        )
        return joined([linalg.expm(z), linalg.sqrtm(z), linalg.lu(z)[1:], lyapunov])

    check_grad(f, A[:2, :2], B[:2, :2])


def test_the_third_derivative_of_a_square_root():
    root = ag.grad(ag.grad(ag.grad(lambda t: linalg.sqrtm(t * np.eye(2))[0, 0])))
    assert root(4.0) == pytest.approx(3 / 8 * 4.0**-2.5)


def test_a_singular_square_root_has_no_finite_slope():
    slopes = ag.grad(lambda a: np.trace(linalg.sqrtm(a)))(np.diag([0.0, 1.0]))
    assert not np.isfinite(slopes[0, 0])


def test_a_large_cotangent_costs_expm_no_digits():
    slope = ag.grad(lambda a, scale: scale * np.sum(linalg.expm(a)))
    np.testing.assert_allclose(slope(A, 1e30) / 1e30, slope(A, 1.0), rtol=1e-13)


def test_what_is_not_read_may_be_nan():
    a = np.where(np.tri(3, dtype=bool), P, np.nan)
    slopes = ag.grad(lambda a: np.sum(linalg.solve_triangular(a, V, lower=True)))(a)
    assert np.isfinite(slopes).all() and not np.triu(slopes, 1).any()


@pytest.mark.parametrize(
    "call",
    [
        lambda a: linalg.inv(-a, assume_a="pos"),
        lambda a: linalg.solve(-a, V, assume_a="pos"),
        lambda a: linalg.solveh_banded(-np.abs(a[:2]), V),
    ],
)
def test_a_matrix_said_to_be_positive_definite_must_be(call):
    for run in ag.jacobian(call), ag.jit(call):
        with pytest.raises(np.linalg.LinAlgError):
            run(P)


@pytest.mark.parametrize(
    "call", [lambda a: linalg.eigh(a, eigvals=(0, 1)), lambda a: linalg.svd(a, hermitian=True)]
)
def test_a_keyword_that_scipy_lacks_is_not_ignored(call):
    with pytest.raises(TypeError, match="unexpected keyword"):
        call(ag.Tensor(P))


def test_real_coefficients_with_a_complex_right_side():
    x = linalg.solve_sylvester(ag.Tensor(A), P, Z).value
    np.testing.assert_allclose(A @ x + x @ P, Z)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_singular_matrix_equation_has_no_finite_slope():
    a = np.array([[1.0, 2.0], [0.5, -1.0]])  # whose eigenvalues sum to zero
    for solve in (
        lambda q: linalg.solve_sylvester(a, a, q),
        partial(linalg.solve_continuous_lyapunov, a),
    ):
        assert np.isnan(ag.grad(lambda q, solve=solve: solve(q)[0, 0])(np.eye(2))).all()
    close = ag.grad(lambda q: linalg.solve_sylvester([[1.0]], [[2.0**-40 - 1]], q)[0, 0])
    assert close(np.ones((1, 1))) == 2.0**40
