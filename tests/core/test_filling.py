"""Writes to small parts, which wait beside the array, against NumPy's own."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.numpy_api import filling

X = np.random.default_rng(0).uniform(0.5, 1, (3, 4))

entries = st.integers(-3, 2) | st.sampled_from([slice(None), slice(1, None), slice(None, None, -2)])
keys = st.integers(-3, 2) | st.tuples(entries, entries)
actions = st.tuples(st.sampled_from(["set", "scale", "hold", "through", "copy"]), keys, keys)


def run(program, x):
    y = x * 1.0
    held, total = [y.T], 0.0
    for action, target, source in program:
        factor = np.sin(np.sum(y[source]))
        if action == "set":
            y[target] = factor
        elif action == "scale":
            y[target] *= 1 + factor
        elif action == "hold":
            held.append(y[target])
        elif action == "through" and held[-1].ndim:
            held[-1][-1] += factor
        elif action == "copy":
            held.append(y.copy())
        total = total + np.sum(held[-1])
    return np.concatenate([np.ravel(each * total) for each in (y, *held)])


@settings(max_examples=60)
@given(st.lists(actions, min_size=3, max_size=10))
def test_random_writes_follow_numpy(program):
    direction = X[::-1]
    # NumPy's own result for a complex step holds the value and the slope.
    expected = run(program, X + 1e-30j * direction)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filling, "WORTH_WAITING", 0)
        value, slope = ag.jvp(lambda x: run(program, x), (X,), (direction,))
        assert_allclose(ag.vmap(lambda x: run(program, x))(X[None])[0], value, atol=1e-12)
    assert_allclose(value, expected.real, atol=1e-12)
    assert_allclose(slope, expected.imag * 1e30, atol=1e-10)


@pytest.mark.parametrize("by_columns", [False, True])
def test_filling_a_long_array_takes_memory_in_proportion(by_columns):
    steps = 1000

    def last(rate):
        y = np.ones((20, steps) if by_columns else (steps, 20), like=rate)
        at = (lambda i: (slice(None), i)) if by_columns else (lambda i: i)
        for i in range(steps - 1):
            y[at(i + 1)] = y[at(i)] * rate
        return y.mean()

    tracemalloc.start()
    slope = ag.grad(last)(1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(slope, (steps - 1) / 2)
    assert peak < 10e6  # a copy for each step would take 160 MB


def test_overwritten_rows_are_discarded():
    def f(x):
        y = np.sqrt(x)
        y[0] = y[1] = 1.0
        return y.sum()

    with np.errstate(invalid="ignore"):
        assert_allclose(ag.grad(f)(np.r_[-1, 0, np.ones(300)]), np.r_[0, 0, np.full(300, 0.5)])


def test_filling_a_table_by_elements_and_windows_takes_memory_in_proportion():
    def corner(rate):
        y = np.ones((1000, 1000), like=rate)
        for i in range(1, 200):
            y[i, i] = rate * np.sum(y[i - 1, :i][-3:]) / np.sum(y[:i, i][-3:])
            y[i : i + 2, 500:502] += y[i, i]
        return y[199, 199] + y[5, 500]

    tracemalloc.start()
    slope = ag.grad(corner)(1.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    plain = ag.value_and_grad(corner)
    assert_allclose(slope, (plain(1.1 + 1e-6)[0] - plain(1.1 - 1e-6)[0]) / 2e-6, rtol=1e-7)
    assert peak < 60e6  # a copy for each write would take 3 GB


@pytest.mark.parametrize("seed", range(5))
def test_many_overlapping_pieces(seed):
    def scribbled(x):
        rng, y = np.random.default_rng(seed), x * 1.0

        def entry():
            start, step = int(rng.integers(20)), int(rng.choice([1, 1, 2, -1, -3]))
            return start if rng.random() < 0.3 else slice(start, max(start + 4 * step, 0), step)

        for _ in range(60):
            source = np.sum(y[entry(), entry()])
            y[entry(), entry()] *= np.cos(source / 9)
        return y

    x = np.random.default_rng(0).random((20, 20))
    value, slope = ag.jvp(scribbled, (x,), (x.T,))
    expected = scribbled(x + 1e-30j * x.T)
    assert_allclose(value, expected.real, atol=1e-12)
    assert_allclose(slope, expected.imag * 1e30, atol=1e-10)
