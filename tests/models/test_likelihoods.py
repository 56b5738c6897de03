import numpy as np
import pytest
from scipy import stats

import mlp
from tests.models.backprop import Problem, assert_close


def expansion(likelihood, a, t):
    """The error of one row whose activations are a, and its derivatives in a."""
    K = len(a)
    E = mlp.Objective(mlp.Network([1, K], likelihood=likelihood), [[0.0]], [t])
    q = E.quadratic([0] * K + a)
    return q.value, q.gradient[K:], q.hessian[K:, K:]


@pytest.mark.parametrize(
    ("likelihood", "log_probability", "n_outputs"),
    [
        ("gaussian", lambda y, t: stats.norm.logpdf(t, y), 2),
        ("bernoulli", lambda y, t: stats.bernoulli.logpmf(t, y), 2),
        ("categorical", lambda y, t: stats.multinomial.logpmf(t, 1, y), 3),
        ("poisson", lambda y, t: stats.poisson.logpmf(t, y), 2),
    ],
)
def test_error_is_the_negative_log_likelihood_up_to_a_constant(
    likelihood, log_probability, n_outputs
):
    problem = Problem((2, n_outputs), likelihood=likelihood)
    E = problem.objective()
    first, second = (
        E(w) + np.sum(log_probability(problem.net(w, problem.X), problem.t))
        for w in (problem.w, -problem.w)
    )
    assert first == pytest.approx(second, abs=1e-10)


def test_class_numbers_equal_one_of_k_rows():
    problem = Problem((2, 3, 4), likelihood="categorical")
    E = mlp.Objective(problem.net, problem.X, problem.t.argmax(axis=1))
    value, gradient, G = E.value_grad_gauss_newton(problem.w)
    assert_close(value, problem.value(problem.w))
    assert_close(gradient, problem.gradient(problem.w))
    assert_close(G, problem.gauss_newton(problem.w))


@pytest.mark.parametrize(
    ("likelihood", "a", "t", "value", "gradient"),
    [
        ("bernoulli", [800], [0], 800, [1]),
        ("bernoulli", [-800], [0], 0, [0]),
        ("bernoulli", [800, -800], [1, 1], 800, [0, -1]),
        ("categorical", [800, -800], [0, 1], 1600, [1, -1]),
        ("categorical", [800, -800], [1, 0], 0, [0, 0]),
        ("poisson", [-800], [3], 2400, [-3]),
    ],
)
def test_saturated_outputs_give_the_exact_limits(likelihood, a, t, value, gradient):
    actual = expansion(likelihood, a, t)
    assert (actual[0], actual[1].tolist()) == (value, gradient)
    assert not actual[2].any()


def test_bernoulli_error_keeps_its_digits_when_the_prediction_is_right():
    value, gradient, hessian = expansion("bernoulli", [40], [1])
    np.testing.assert_allclose([value, -gradient[0], hessian[0, 0]], np.exp(-40), rtol=1e-13)


def test_bernoulli_curvature_at_zero_is_a_quarter():
    assert expansion("bernoulli", [0], [1])[2].tolist() == [[0.25]]


@pytest.mark.parametrize("a", [5, 299, 300])
def test_poisson_error_is_exact_for_any_possible_rate(a):
    value, gradient, hessian = expansion("poisson", [a], [0])
    np.testing.assert_allclose([value, gradient[0], hessian[0, 0]], np.exp(a), rtol=1e-14)


def test_poisson_error_stays_finite_and_convex_where_the_rate_would_overflow():
    value, gradient, hessian = expansion("poisson", [800], [3])
    assert np.exp(300) <= hessian[0, 0] < gradient[0] < value < 1e150


@pytest.mark.parametrize("activation", ["tanh", "logistic", "softplus", "relu"])
def test_saturated_hidden_units_give_finite_derivatives(activation):
    E = mlp.Objective(mlp.Network([1, 2, 1], activation), [1.0], [0.5])
    w = [800, -800, 0, 0, 1, 1, 0]
    assert all(np.isfinite(part).all() for part in (*E.value_and_grad(w), E.hessian(w)))


def test_users_likelihood_may_have_more_outputs_than_targets():
    def mean_and_log_scale(a, t):
        return 0.5 * ((t[:, 0] - a[:, 0]) * np.exp(-a[:, 1])) ** 2 + a[:, 1]

    likelihood = mlp.Likelihood(mean_and_log_scale, output=lambda a: a[:, :1])
    value, gradient, hessian = expansion(likelihood, [1, 0], [3])
    assert (value, gradient.tolist(), hessian.tolist()) == (2, [-2, -3], [[1, 4], [4, 8]])
    assert mlp.Network([1, 2], likelihood=likelihood)([0, 0, 1, 0], [[0]]).tolist() == [[1]]
