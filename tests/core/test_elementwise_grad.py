import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.testing import check_grad

X = np.linspace(-1, 1, 300)
W, V = np.random.default_rng(0).normal(size=(2, 5))
AROUND = {
    "plain": lambda f: f,
    "jit": ag.jit,
    "vmap": lambda f: lambda x: ag.vmap(f)(np.stack([x, x]))[1],
}


def network(x, w=W):
    return np.tanh(x[:, None] @ w[None]) @ V[:, None]


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_network_applied_row_by_row_is_elementwise(around, dtype):
    z = np.tanh(np.outer(X, W))
    second = around(ag.elementwise_grad(ag.elementwise_grad(network)))(X.astype(dtype))
    assert second.dtype == dtype
    assert_allclose(second, (-2 * z * (1 - z * z) * W * W) @ V, atol=100 * np.finfo(dtype).eps)


def _one_distant_pair(x):
    y = x * 1.0
    y[0] += 1e-6 * x[256]
    return y


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
@pytest.mark.parametrize(
    "f", [ag.softmax, np.sum, lambda x: x[::-1], lambda x: x - x.mean(), _one_distant_pair]
)
def test_other_functions_are_refused(around, f):
    with pytest.raises(ValueError, match="needs an elementwise function"):
        around(ag.elementwise_grad(f))(X)


def test_the_check_survives_a_compiled_gradient_of_it():
    slope = ag.elementwise_grad(lambda x, a: a * x[::-1])
    with pytest.raises(ValueError, match="needs an elementwise function"):
        ag.jit(ag.grad(lambda a, x: slope(x, a).sum()))(2.0, X)


def test_it_is_differentiable_in_other_arguments():
    assert check_grad(lambda w: ag.elementwise_grad(network)(X[::100], w), W).confirmed


def test_several_arguments_scalars_and_empty_arrays():
    assert_allclose(ag.elementwise_grad(np.multiply, (0, 1))(X, 2 * X), [2 * X, X])
    assert ag.elementwise_grad(np.square)(3) == 6
    assert ag.elementwise_grad(np.sin)(np.zeros((0, 2))).shape == (0, 2)
    assert_allclose(ag.elementwise_grad(lambda x: np.ones(2))([1, 2]), [0, 0])
