"""Fits of thousands of parameters use sparse derivatives by themselves."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mlp
from mlp.curvature.sparse import Factors

GROUPS, SIZE = 1010, 4
RANDOM = np.random.default_rng(0)
GROUP = np.repeat(np.arange(GROUPS), SIZE)
T = RANDOM.normal(size=len(GROUP))
Y = RANDOM.normal(size=GROUPS)[GROUP] + 2 * T + 0.3 * RANDOM.normal(size=len(GROUP))
START = {"slope": 0.0, "levels": np.zeros(GROUPS)}


def grouped(p):
    return p["levels"][GROUP] + p["slope"] * T - Y


def within_groups():
    """The closed form: the slope, the noise's variance, and the variances for unit noise."""
    t, y = (each.reshape(GROUPS, SIZE) for each in (T, Y))
    dt, dy = (each - each.mean(axis=1, keepdims=True) for each in (t, y))
    spread = np.sum(dt**2)
    slope = np.sum(dt * dy) / spread
    noise = np.sum((dy - slope * dt) ** 2) / (len(Y) - GROUPS - 1)
    return slope, noise, 1 / spread, 1 / SIZE + t.mean(axis=1) ** 2 / spread


def test_the_inverse_diagonal_of_a_grid_with_a_full_row():
    line = sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(15, 15))
    matrix = sparse.kronsum(line, line).tolil()
    matrix[7], matrix[:, 7] = 0.01, 0.01
    matrix[7, 7] = 9
    expected = np.linalg.inv(matrix.toarray())
    assert_allclose(Factors(matrix).inverse_diagonal(), expected.diagonal(), rtol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        Factors(matrix - sparse.eye_array(225))


def test_least_squares_agrees_with_the_closed_form():
    slope, noise, of_slope, of_levels = within_groups()
    fit = mlp.least_squares(grouped, START)
    assert fit.success and not fit.singular and fit.dof == len(Y) - GROUPS - 1
    assert fit.x["slope"] == pytest.approx(slope, rel=1e-9)
    assert fit.stderr["slope"] == pytest.approx(np.sqrt(noise * of_slope), rel=1e-8)
    assert_allclose(fit.stderr["levels"], np.sqrt(noise * of_levels), rtol=1e-8)
    assert_allclose(np.diagonal(fit.cov), noise * np.append(of_slope, of_levels), rtol=1e-8)
    assert fit.propagate(lambda p: 2 * p["slope"])[1] == pytest.approx(2 * fit.stderr["slope"])
    assert_allclose(pickle.loads(pickle.dumps(fit)).cov[0], fit.cov[0])


def test_a_likelihood_with_a_fixed_parameter():
    fit = mlp.maximum_likelihood(lambda p: grouped(p) ** 2 / 2, START, fixed={"slope": 2.0})
    assert fit.success and fit.stderr["slope"] == 0
    assert_allclose(fit.x["levels"], (Y - 2 * T).reshape(GROUPS, SIZE).mean(axis=1), atol=1e-7)
    assert_allclose(fit.stderr["levels"], SIZE**-0.5)


def test_a_redundant_offset_leaves_only_the_slope_determined():
    _, noise, of_slope, _ = within_groups()
    fit = mlp.least_squares(lambda p: grouped(p) + p["offset"], START | {"offset": 0.0})
    assert fit.success and fit.singular and fit.dof == len(Y) - GROUPS - 1
    assert np.isinf(fit.stderr["levels"]).all() and np.isinf(fit.stderr["offset"])
    assert fit.stderr["slope"] == pytest.approx(np.sqrt(noise * of_slope), rel=1e-6)


def test_bounds_and_a_robust_loss():
    fit = mlp.least_squares(grouped, START, bounds={"slope": (0, 1.9)}, loss="huber", f_scale=10)
    assert fit.success and fit.at_bound == ("slope",)
    assert_allclose(fit.x["levels"], (Y - 1.9 * T).reshape(GROUPS, SIZE).mean(axis=1), atol=1e-7)
    assert np.isfinite(fit.stderr["levels"]).all()


def test_an_ill_conditioned_equation_in_little_memory():
    size = 3000
    t = np.linspace(0, 1, size + 2)[1:-1]
    exact = t * (1 - t)  # on which second differences are exact

    def residuals(u):
        return np.diff(np.pad(u, 1), 2) + (2 + exact**3 - u**3) * t[0] ** 2

    mlp.least_squares(lambda u: u - 1, np.zeros(400))  # loads the libraries
    tracemalloc.start()
    fit = mlp.least_squares(residuals, np.zeros(size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.success and peak < 8 * size**2
    assert_allclose(fit.x, exact, atol=1e-8)


def test_minimize_finishes_on_the_sparse_hessian():
    size = 3000
    t = np.linspace(0, 1, size + 2)[1:-1]
    found = mlp.minimize(
        lambda u: np.sum(np.diff(np.pad(u, 1)) ** 2) - 4 * t[0] ** 2 * np.sum(u), np.zeros(size)
    )
    assert found.success and found.nit < 300
    assert_allclose(found.x, t * (1 - t), atol=1e-7)


@pytest.mark.parametrize("solve", [mlp.maximum_likelihood, mlp.minimize])
def test_a_group_without_events_has_no_estimate(solve):
    counts = np.random.default_rng(0).poisson(2, 1100)
    fit = solve(lambda u: np.sum(np.exp(u) - counts * u), np.zeros(1100))
    assert fit.status == "levelled off"
