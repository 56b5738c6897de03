import pickle
import tracemalloc

import numpy as np
import pytest

import autograd_core as ag
import mlp
from mlp.curvature import matrices as curvature
from mlp.data import rows
from tests.models.backprop import Problem, assert_close, cauchy, complex_step, softmax

PROBLEMS = {
    "linear": Problem((3, 1)),
    "softmax regression": Problem((7, 2), likelihood="categorical", weighted=True),
    "shallow": Problem((3, 4, 1), weighted=True),
    "shallow, sparse, skip": Problem((3, 4, 1), "logistic", "bernoulli", skip=True, density=0.6),
    "shallow, units mixed": Problem((2, 3, 1), softmax),
    "shallow, error not convex": Problem((2, 3, 1), "identity", cauchy, weighted=True),
    "several outputs": Problem((2, 4, 3), np.sin, weighted=True),
    "multi-label": Problem((3, 2, 2), "relu", "bernoulli"),
    "deep": Problem((2, 3, 2, 1), "softplus", "poisson", weighted=True),
    "deep, sparse, skip": Problem((2, 3, 2, 3, 3), "tanh", "categorical", skip=True, density=0.7),
    "large and very sparse": Problem((90, 30, 2), density=0.03, weighted=True),
}
every_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@every_problem
def test_value_and_gradient_match_backpropagation_by_hand(problem):
    value, gradient = problem.objective().value_and_grad(problem.w)
    assert_close(value, problem.value(problem.w))
    assert_close(gradient, problem.gradient(problem.w))
    assert_close(problem.net(problem.w, problem.X), problem.outputs(problem.w))


@every_problem
def test_hessian_is_exact_and_symmetric(problem):
    H = problem.objective().hessian(problem.w)
    assert_close(H, problem.hessian(problem.w))
    np.testing.assert_array_equal(H, H.T)


@every_problem
def test_gauss_newton_matrix_comes_with_value_and_gradient(problem):
    value, gradient, G = problem.objective().value_grad_gauss_newton(problem.w)
    assert_close(value, problem.value(problem.w))
    assert_close(gradient, problem.gradient(problem.w))
    assert_close(G, problem.gauss_newton(problem.w))


@pytest.mark.parametrize("name", ["shallow", "deep, sparse, skip"])
@pytest.mark.parametrize("block_floats", [rows.BLOCK_FLOATS, 110], ids=["whole", "in blocks"])
def test_every_quantity_is_the_same_however_the_rows_are_cut(name, block_floats, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_FLOATS", block_floats)
    problem = PROBLEMS[name]
    E, w, v = problem.objective(), problem.w, np.cos(problem.w)
    assert_close(E(w), problem.value(w))
    assert_close(E.value_and_grad(w)[1], problem.gradient(w))
    assert_close(E.hvp(w, v), problem.hessian(w) @ v)
    assert_close(E.gauss_newton_vp(w, v), problem.gauss_newton(w) @ v)
    assert_close(E.hessian(w), problem.hessian(w))
    assert_close(E.row_gradients(w), complex_step(problem.row_errors, w))
    assert_close(E.jacobian(w), complex_step(problem.outputs, w))
    assert_close(ag.grad(E)(w), problem.gradient(w))
    outputs_change = ag.jvp(lambda w: problem.net(w, problem.X), (w,), (v,))[1]
    assert_close(outputs_change, complex_step(problem.outputs, w) @ v)


def test_objective_is_an_ordinary_differentiable_function():
    problem = PROBLEMS["shallow, sparse, skip"]
    E, w = problem.objective(), problem.w
    assert_close(ag.hessian(E)(w), problem.hessian(w))
    assert_close(ag.jit(ag.grad(E))(w), problem.gradient(w))
    assert_close(ag.vmap(E)(np.stack([w, 2 * w])), [problem.value(w), problem.value(2 * w)])


@pytest.mark.parametrize("name", ["shallow", "several outputs"])
def test_hessian_is_differentiable_in_turn(name):
    problem = PROBLEMS[name]
    E, w, v = problem.objective(), problem.w, np.cos(problem.w)
    difference = (problem.hessian(w + 1e-5 * v) - problem.hessian(w - 1e-5 * v)) / 2e-5
    assert_close(ag.jvp(E.hessian, (w,), (v,))[1], difference, 1e-7)


def test_objective_is_differentiable_in_its_data_and_coefficients():
    X, t, w = np.array([[1.0], [2.0]]), np.array([0.0, 1.0]), np.array([3.0, 1.0])

    def error(X, t, decay):
        return mlp.Objective(mlp.Network([1, 1]), X, t, weight_decay=decay)(w)

    by_X, by_t, by_decay = ag.grad(error, argnums=(0, 1, 2))(X, t, 0.0)
    assert_close(by_X, [[12.0], [18.0]])
    assert_close(by_t, [-4.0, -6.0])
    assert_close(by_decay, 5.0)


def test_linear_model_has_the_normal_equations():
    problem = PROBLEMS["linear"]
    design = np.column_stack([problem.X, np.ones(problem.n_rows)])
    H = problem.objective().replace(weight_decay=0.5).hessian(problem.w)
    assert_close(H, design.T @ design + 0.5 * np.eye(4))


def test_whole_sample_weights_repeat_rows():
    problem = PROBLEMS["shallow"]
    counts = np.arange(problem.n_rows) % 3
    weighted = mlp.Objective(problem.net, problem.X, problem.t, sample_weight=counts)
    repeated = mlp.Objective(problem.net, problem.X.repeat(counts, 0), problem.t.repeat(counts, 0))
    assert_close(weighted(problem.w), repeated(problem.w))
    assert_close(weighted.ml_noise_precision(problem.w), repeated.ml_noise_precision(problem.w))


def test_ml_noise_precision_is_the_inverse_mean_squared_error():
    problem = PROBLEMS["several outputs"]
    E = mlp.Objective(problem.net, problem.X, problem.t, weight_decay=3.0, noise_precision=7.0)
    squares = (problem.outputs(problem.w) - problem.t) ** 2
    assert_close(E.ml_noise_precision(problem.w), 1 / squares.mean())
    assert_close(E.ml_noise_precision(problem.w, per_output=True), 1 / squares.mean(axis=0))


def test_output_curvature_of_the_softmax():
    problem = PROBLEMS["deep, sparse, skip"]
    a, y = problem.logits(problem.w), problem.outputs(problem.w)
    expected = y[:, :, None] * (np.eye(3) - y[:, None, :])
    assert_close(curvature.output_curvature(problem.net, a, None, problem.t, None), expected)


def test_objective_is_immutable():
    problem = Problem((3, 1))
    E, before = problem.objective(), problem.value(problem.w)
    problem.X[:] = 0
    stronger = E.replace(weight_decay=2.0)
    assert_close(E(problem.w), before)
    assert_close(stronger(problem.w), before + problem.w @ problem.w)
    assert stronger.X is E.X
    with pytest.raises(AttributeError, match="immutable"):
        E.weight_decay = 1.0
    with pytest.raises(ValueError, match="read-only"):
        E.X[0] = 1.0


def test_objective_survives_pickling():
    problem = PROBLEMS["shallow"]
    assert_close(
        pickle.loads(pickle.dumps(problem.objective()))(problem.w), problem.value(problem.w)
    )


def test_users_activation_that_reads_a_changed_value_is_not_stale():
    settings = {"slope": 1.0}
    net = mlp.Network([1, 1, 1], activation=lambda a: settings["slope"] * a)
    E, w = mlp.Objective(net, [1.0], [0.0]), [1, 0, 1, 0]
    assert E(w) == 0.5
    settings["slope"] = 2.0
    assert E(w) == 2.0


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("sizes", [(4, 12, 1), (4, 5, 5, 2)])
def test_curvature_of_many_rows_takes_little_memory(sizes):
    problem = Problem(sizes, n_rows=300_000)
    E = problem.objective()
    assert peak_megabytes(lambda: E.hessian(problem.w)) < 80


def test_memory_mapped_data_are_not_copied(tmp_path):
    problem = Problem((40, 1), n_rows=500_000)
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, problem.X.shape)
    X[:] = problem.X = problem.X.astype(np.float32)
    results = []

    def fit_one_step():
        results.extend(mlp.Objective(problem.net, X, problem.t).value_and_grad(problem.w))

    assert peak_megabytes(fit_one_step) < X.nbytes / 1e6
    assert_close(results[1], problem.gradient(problem.w))


@pytest.mark.parametrize("writeable", [True, False])
def test_a_large_array_is_read_in_place_only_if_it_is_read_only(writeable):
    X = np.ones((50_000, 100))
    X.flags.writeable = writeable
    E = mlp.Objective(mlp.Network([100, 1]), X, X[:, 0])
    assert np.shares_memory(E.X, X) != writeable


def test_matrix_that_cannot_fit_is_refused_with_the_alternative():
    net = mlp.Network([1000, 1000, 1])
    E = mlp.Objective(net, np.ones((2, 1000)), np.ones(2))
    for dense in (E.hessian, E.gauss_newton, E.quadratic):
        with pytest.raises(MemoryError, match="LinearOperator"):
            dense(np.zeros(net.n_weights))
