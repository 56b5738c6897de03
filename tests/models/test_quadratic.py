import numpy as np
import pytest
from scipy import optimize

import mlp
from tests.models.backprop import Problem, assert_close


def test_error_of_the_approximation_shrinks_as_the_cube_of_the_step():
    problem = Problem((3, 4, 1), weighted=True)
    q, direction = problem.objective().quadratic(problem.w), np.cos(problem.w)
    points = problem.w + np.outer([2e-3, 1e-3], direction)
    far, near = q(points) - [problem.value(point) for point in points]
    assert far / near == pytest.approx(8, rel=0.02)
    assert_close(q.eigenvectors * q.eigenvalues @ q.eigenvectors.T, problem.hessian(problem.w))
    assert_close(q.eigenvectors.T @ q.eigenvectors, np.eye(len(problem.w)))


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e5])
def test_newton_step_solves_least_squares_in_any_units(scale):
    problem = Problem((3, 1))
    X = problem.X * [1, scale, 1]
    E = mlp.Objective(problem.net, X, problem.t)
    solution = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), problem.t[:, 0])[0]
    start = solution + 0.01
    np.testing.assert_allclose(start + E.quadratic(start).newton_step, solution, rtol=1e-4)
    assert (E.quadratic(start).kind, E.quadratic(solution).kind) == ("not stationary", "minimum")


def test_newton_step_leaves_flat_directions_alone():
    q = mlp.Quadratic([0, 0], 0.0, [2, 2], [[1, 1], [1, 1]])
    assert_close(q.newton_step, [-1.0, -1.0])
    assert q.contour_axes(1.0) == pytest.approx([np.inf, 1.0])


def test_contour_axes_end_where_the_error_has_risen_by_delta():
    problem = Problem((3, 1), weighted=True)
    E = problem.objective()
    q = E.quadratic(problem.w + E.quadratic(problem.w).newton_step)
    ends = q.point + (q.eigenvectors * q.contour_axes(0.3)).T
    assert_close([problem.value(end) - q.value for end in ends], [0.3] * 4)


@pytest.mark.parametrize("value_unit", [1e-20, 1.0, 1e20])
@pytest.mark.parametrize("weight_unit", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize(
    ("gradient", "eigenvalues", "kind"),
    [
        (1e-12, [1e-6, 3], "minimum"),
        (1e-12, [-1, -3], "maximum"),
        (1e-12, [-1e-6, 3], "saddle"),
        (0, [0, 3], "degenerate"),
        (0, [0, -3], "degenerate"),
        (0, [0, 0], "degenerate"),
        (1e-2, [1, 3], "not stationary"),
        (1e-5, [0, 3], "not stationary"),
        (1e-5, [0, 0], "not stationary"),
    ],
)
def test_verdict_does_not_depend_on_units(gradient, eigenvalues, kind, weight_unit, value_unit):
    rotation = np.array([[0.6, -0.8], [0.8, 0.6]])
    q = mlp.Quadratic(
        np.array([1.0, 2.0]) * weight_unit,
        value_unit,
        np.full(2, gradient) * value_unit / weight_unit,
        rotation * eigenvalues @ rotation.T * value_unit / weight_unit**2,
    )
    assert q.kind == kind


@pytest.mark.parametrize(
    ("activation", "decay", "kind"), [("tanh", 1e-2, "minimum"), ("identity", 0.0, "degenerate")]
)
def test_verdict_where_an_optimiser_stops(activation, decay, kind):
    x = np.linspace(-1, 1, 30)
    E = mlp.Objective(mlp.Network([1, 2, 1], activation), x, np.sin(3 * x), weight_decay=decay)
    w = optimize.minimize(E.value_and_grad, E.net.init(seed=0), jac=True).x
    assert E.quadratic(w).kind == kind
    assert E.quadratic(np.zeros(7)).kind == "saddle"


@pytest.mark.parametrize("sizes", [(3, 4, 1), (6, 12, 1)])
def test_extreme_eigenpairs_match_the_dense_matrix(sizes):
    problem = Problem(sizes, weighted=True)
    E, w = problem.objective(), problem.w
    H, G = problem.hessian(w), problem.gauss_newton(w)
    assert_close(E.operator(w).T @ np.eye(len(w), 2), H[:, :2])
    for matrix, which, wanted in [(H, "smallest", [0, 1]), (G, "largest", [-2, -1])]:
        values, vectors = E.extreme_eigenpairs(w, 2, which, gauss_newton=matrix is G)
        assert_close(values, np.linalg.eigvalsh(matrix)[wanted], 1e-9)
        assert_close(matrix @ vectors, vectors * values, 1e-6)


def test_smallest_eigenvalue_may_be_zero():
    problem = Problem((6, 12, 1), n_rows=10)
    E = problem.objective()
    (smallest,), _ = E.extreme_eigenpairs(problem.w, which="smallest", gauss_newton=True)
    assert abs(smallest) < 1e-9
