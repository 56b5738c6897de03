"""jit without native code, where NumPy runs the graph on blocks of rows."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import autograd_core as ag
from autograd_core.compiler.cpu.target import NUMPY, TARGET
from autograd_core.compiler.cpu.tuning import Tuning
from tests.compiler import test_random_graphs as graphs
from tests.compiler.random_programs import Composer

pytestmark = graphs.pytestmark


@contextlib.contextmanager
def in_numpy(**tuning):
    token = TARGET.set(NUMPY._replace(tuning=Tuning(**tuning)))
    try:
        yield
    finally:
        TARGET.reset(token)


@pytest.mark.parametrize(
    "job", [graphs.values, graphs.gradients, graphs.curvatures, graphs.hessians, graphs.batches]
)
@settings(max_examples=settings().max_examples // 4)
@given(random=st.randoms(use_true_random=True), elements=st.sampled_from([1, 20, 500]))
def test_blocks_equal_the_plain_function(job, random, elements):
    composer = Composer(random)
    outputs = graphs.some_outputs(composer)
    note(composer.describe(outputs))
    with in_numpy(numpy_block_elements=elements):
        graphs.check(composer, outputs, job)


def network(w, X, labels):
    a = np.maximum(X @ w[:400].reshape(4, 100), 0) @ w[400:].reshape(100, 3)
    a = a - a.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(a).sum(axis=1)) - a[np.arange(len(X)), labels])


def pairwise(w, X, labels):
    return np.sum(np.exp(-((X[:, :1] - w[:100]) ** 2)))


def recurrent(w, X, labels):
    def step(total, W):
        return total + np.sum(np.tanh(X @ W)), None

    return ag.scan(step, np.float64(0), np.stack([w[:400], w[300:]]).reshape(2, 4, 100))[0]


@pytest.mark.parametrize("loss", [network, pairwise, recurrent])
def test_a_large_gradient_never_holds_a_whole_intermediate(loss):
    rng = np.random.default_rng(0)
    args = rng.normal(size=700), rng.normal(size=(30_000, 4)), rng.integers(3, size=30_000)
    slope = ag.jit(ag.grad(loss))
    with in_numpy():
        assert slope.report(*args).startswith("NumPy: everything")
        tracemalloc.start()
        found = slope(*args)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30_000 * 100 * 8 / 3
    np.testing.assert_allclose(found, ag.grad(loss)(*args), rtol=1e-9, atol=1e-12)


def test_discarded_elements_and_bad_indices():
    x = np.array([-1.0, 0.0, 4.0])
    with in_numpy(numpy_block_elements=1):
        slope = ag.jit(ag.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0))))
        np.testing.assert_array_equal(slope(x), [0, 0, 0.25])
        with pytest.raises(IndexError, match="index 3"):
            ag.jit(lambda x, k: x[k])(x, np.array([0, 3]))
