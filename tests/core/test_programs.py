"""Whole programs against closed forms and complex steps."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import autograd_core as ag

compiled_or_not = pytest.mark.parametrize("run", [lambda f: f, ag.jit], ids=["plain", "jit"])


def complex_step(f, x):
    return np.array([f(x + 1e-30j * step).imag for step in np.eye(len(x))]) * 1e30


POINTS = np.linspace(0, 1, 7)


def u(x, w):
    slopes, offsets, weights = w.reshape(3, -1)
    return np.tanh(slopes * x + offsets) @ weights


def physics_loss(w):
    u_xx = ag.vmap(ag.grad(ag.grad(u)), (0, None))(POINTS, w)
    return np.mean((u_xx + np.sin(POINTS)) ** 2) + u(0.0, w) ** 2


def physics_loss_by_hand(w):
    slopes, offsets, weights = w.reshape(3, -1)
    z = np.tanh(np.outer(POINTS, slopes) + offsets)
    u_xx = (-2 * z * (1 - z * z) * slopes**2) @ weights
    return np.mean((u_xx + np.sin(POINTS)) ** 2) + u(0.0, w) ** 2


@compiled_or_not
def test_a_physics_informed_network(run):
    w = np.random.default_rng(0).normal(size=12)
    value, gradient = run(ag.value_and_grad(physics_loss))(w)
    assert_allclose(value, physics_loss_by_hand(w), rtol=1e-12)
    assert_allclose(gradient, complex_step(physics_loss_by_hand, w), rtol=1e-11)


def weibull_nll(parameters, times, failed):
    shape, scale = parameters
    log_hazard = np.log(shape / scale) + (shape - 1) * np.log(times / scale)
    return np.sum((times / scale) ** shape - np.where(failed, log_hazard, 0))


def weibull_score_by_hand(parameters, times, failed):
    shape, scale = parameters
    hazard, logs, failures = (times / scale) ** shape, np.log(times / scale), failed.sum()
    by_shape = hazard @ logs - failures / shape - logs[failed].sum()
    return np.array([by_shape, shape / scale * (failures - hazard.sum())])


@compiled_or_not
def test_a_censored_weibull_likelihood(run):
    lifetimes = 10 * np.random.default_rng(0).weibull(1.5, 100)
    times, failed = np.minimum(lifetimes, 12), lifetimes < 12
    data = times, failed
    gradient, hessian = run(ag.grad(weibull_nll)), run(ag.hessian(weibull_nll))
    estimate = np.array([1.2, 9.0])
    for _ in range(8):
        estimate -= np.linalg.solve(hessian(estimate, *data), gradient(estimate, *data))
    censored = scipy.stats.CensoredData.right_censored(times, ~failed)
    assert_allclose(estimate, scipy.stats.weibull_min.fit(censored, floc=0)[::2], rtol=1e-4)
    by_hand = complex_step(lambda p: weibull_score_by_hand(p, times, failed), estimate)
    assert_allclose(hessian(estimate, *data), by_hand, rtol=1e-10)


def rk4_step(state, parameters, h=0.1):
    def rates(s):
        return np.stack([s[1], -parameters[0] * np.sin(s[0]) - parameters[1] * s[1]])

    k1 = rates(state)
    k2 = rates(state + h / 2 * k1)
    k3 = rates(state + h / 2 * k2)
    return state + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(state + h * k3))


def by_loop(parameters):
    states = [np.array([1.0, 0.0])]
    for _ in range(12):
        states.append(rk4_step(states[-1], parameters))
    return np.stack(states[:-1])[:, 0]


def by_filling(parameters):
    states = np.zeros((12, 2), like=parameters)
    states[0, 0] = 1
    for i in range(11):
        states[i + 1] = rk4_step(states[i], parameters)
    return states[:, 0]


def by_scan(parameters):
    return ag.scan(lambda s, _: (rk4_step(s, parameters), s[0]), np.array([1.0, 0]), length=12)[1]


@compiled_or_not
@pytest.mark.parametrize("angles", [by_loop, by_filling, by_scan])
def test_an_rk4_fit(run, angles):
    truth, estimate = np.array([4.0, 0.3]), np.array([3.0, 0.5])
    jacobian = run(ag.jacobian(angles))
    assert_allclose(jacobian(estimate), complex_step(by_loop, estimate).T, rtol=1e-11, atol=1e-16)
    for _ in range(5):
        estimate -= np.linalg.lstsq(jacobian(estimate), angles(estimate) - by_loop(truth))[0]
    assert_allclose(estimate, truth, rtol=1e-9)
