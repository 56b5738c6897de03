import pickle

import numpy as np
import pytest

import autograd_core as ag
import mlp
from tests.models.backprop import Problem, assert_close, complex_step, logistic


def test_weights_lie_layer_by_layer_with_biases_last():
    (W1, b1), (W2, b2) = mlp.Network([2, 3, 1]).unpack(np.arange(13))
    assert W1.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (b1.tolist(), W2.tolist(), b2.tolist()) == ([6, 7, 8], [[9], [10], [11]], [12])


def test_derivatives_of_the_2_2_1_logistic_network():
    θ = dict(enumerate(np.random.default_rng(1).normal(size=9), start=1))
    x1, x2 = 0.7, -1.3
    top = logistic(θ[4] + θ[5] * x1 + θ[6] * x2)
    bottom = logistic(θ[7] + θ[8] * x1 + θ[9] * x2)
    expected = {1: 1.0, 2: top, 3: bottom}
    for offset, x in enumerate([1.0, x1, x2]):
        expected[4 + offset] = θ[2] * top * (1 - top) * x
        expected[7 + offset] = θ[3] * bottom * (1 - bottom) * x

    net, order = mlp.Network([2, 2, 1], "logistic"), [5, 8, 6, 9, 4, 7, 2, 3, 1]
    w, X = np.array([θ[number] for number in order]), [[x1, x2]]
    slopes = np.array([expected[number] for number in order])
    y = θ[1] + θ[2] * top + θ[3] * bottom
    assert_close(net(w, X), [[y]])
    assert_close(net.jacobian(w, X)[0, 0], slopes)
    assert_close(ag.grad(lambda w: net(w, X)[0, 0])(w), slopes)
    assert_close(mlp.Objective(net, X, [0.25]).value_and_grad(w)[1], (y - 0.25) * slopes)


def test_hidden_gives_each_layers_outputs():
    problem = Problem((2, 4, 3, 1), skip=True)
    first, second = problem.net.hidden(problem.w, problem.X)
    layers = problem.forward(problem.w)
    assert_close(first, np.tanh(layers[0][2]))
    assert_close(second, np.tanh(layers[1][2]))
    assert mlp.Network([2, 1]).hidden(np.ones(3), problem.X) == []


def test_network_is_differentiable_in_its_inputs():
    problem = Problem((3, 4, 2), likelihood="categorical", skip=True, n_rows=1)
    actual = ag.jacobian(lambda X: problem.net(problem.w, X))(problem.X)[0, :, 0]

    def outputs(x):
        problem.X = x[None]
        return problem.outputs(problem.w)[0]

    assert_close(actual, complex_step(outputs, problem.X[0]))


def test_absent_weights_are_zero_and_add_no_zero_eigenvalues():
    problem = Problem((4, 3, 1), density=0.7, n_rows=200)
    net, first = problem.net, problem.masks[0]
    net = mlp.Network(net.sizes, masks=[first, None])
    w = net.init(seed=0)
    assert len(w) == first.sum() + 3 + 3 + 1 < 19
    np.testing.assert_array_equal(net.unpack(w)[0][0] != 0, first)
    np.testing.assert_array_equal(net.pack(net.unpack(w)), w)
    eigenvalues = np.linalg.eigvalsh(mlp.Objective(net, problem.X, problem.t).gauss_newton(w))
    assert eigenvalues[0] > 1e-9 * eigenvalues[-1]


def test_layer_may_have_no_connections_at_all():
    net = mlp.Network([2, 1], masks=[np.zeros((2, 1))])
    value, gradient = mlp.Objective(net, np.ones((3, 2)), np.ones(3)).value_and_grad([3.0])
    assert (value, gradient.tolist()) == (6.0, [6.0])


def test_init_is_seeded_and_scaled_by_the_fan_in():
    net = mlp.Network([400, 100, 30], "relu")
    np.testing.assert_array_equal(net.init(seed=3), net.init(seed=3))
    assert not np.array_equal(net.init(seed=3), net.init(seed=4))
    (W1, _), (W2, _) = net.unpack(net.init(seed=3))
    assert (W1.var(), W2.var()) == pytest.approx((2 / 400, 1 / 100), rel=0.1)


def test_network_is_an_immutable_value():
    mask = np.array([[True], [False]])
    net = mlp.Network([2, 1], likelihood="poisson", masks=[mask])
    assert len({net, pickle.loads(pickle.dumps(net))}) == 1
    mask[:] = ~mask
    assert net != mlp.Network([2, 1], likelihood="poisson", masks=[mask])
    assert net.unpack([5, 0])[0][0].tolist() == [[5], [0]]
    with pytest.raises(AttributeError, match="immutable"):
        net.skip = True


def test_no_rows_give_no_outputs():
    net = mlp.Network([2, 3, 2], likelihood="categorical")
    assert net(net.init(seed=0), np.empty((0, 2))).shape == (0, 2)
