"""The 2-2-1 logistic network on which backpropagation is worked by hand."""

from types import SimpleNamespace

import numpy as np

import autograd_core as ag

THETA = [0.1, 0.8, -0.5, 0.2, 0.4, -0.3, -0.1, 0.7, 0.6]
X1, X2, T = 1.5, -0.5, 1.0


def logistic(u):
    return 1 / (1 + np.exp(-u))


def weight_decay():
    """E and w, where w feeds E both through y and directly."""
    w = ag.Tensor(0.5, name="w")
    return ag.name((ag.name(3 * w, "y") - 1) ** 2 + 0.5 * w**2, "E"), w


def network(sigmoid=logistic):
    theta = {k: ag.Tensor(value, name=f"theta_{k}") for k, value in enumerate(THETA, 1)}
    x1, x2, t = ag.name(X1, "x1"), ag.name(X2, "x2"), ag.name(T, "t")
    u11 = ag.name(theta[4] + theta[5] * x1 + theta[6] * x2, "u11")
    u12 = ag.name(theta[7] + theta[8] * x1 + theta[9] * x2, "u12")
    o11, o12 = ag.name(sigmoid(u11), "o11"), ag.name(sigmoid(u12), "o12")
    y = ag.name(theta[1] + theta[2] * o11 + theta[3] * o12, "y_hat")
    return SimpleNamespace(theta=theta, o11=o11, y=y, E=ag.name(0.5 * (y - t) ** 2, "E"))
