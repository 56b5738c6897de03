"""Variables, in-place writes, and the life of a graph."""

import copy
import gc
import math
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.graph.node import Node

X = np.array([1.0, 2.0, 3.0])


def test_backward_sets_every_gradient_behind_it():
    x, unused = ag.Tensor(3), ag.Tensor(1.0)
    u = x * x
    y = u * u + np.floor(unused)
    for _ in range(2):
        y.backward()
        assert (y.grad, u.grad, x.grad, unused.grad) == (1, 18, 108, 0)
    assert ag.Tensor(1.0).grad is None


def test_backward_of_an_array_takes_a_cotangent():
    x = ag.Tensor(X)
    with pytest.raises(TypeError, match="cotangent"):
        (x * x).backward()
    (x * x).backward([1, 0, 2])
    assert_array_equal(x.grad, [2, 0, 12])


def _by_value(w):
    w.value -= 0.25 * w.grad


def _by_assignment(w):
    w.value = w.value - 0.25 * w.grad


def _by_element(w):
    w.value[...] -= 0.25 * w.grad


def _in_place(w):
    w -= 0.25 * w.grad


@pytest.mark.parametrize("step", [_by_value, _by_assignment, _by_element, _in_place])
def test_a_training_step_in_any_spelling(step):
    w = ag.Tensor(X)
    for _ in range(3):
        np.sum(w * w).backward()
        step(w)
    assert_array_equal(w.value, X / 8)
    assert_array_equal(X, [1, 2, 3])


def test_a_variable_that_was_written_to_can_still_be_stepped():
    w = ag.Tensor(X)
    w[0] = 0.0
    np.sum(w * w).backward()
    _by_value(w)
    assert_array_equal([w.value, w.grad], [[0, 1, 1.5], [0, 4, 6]])


def test_a_held_value_stays_the_variables_own():
    w = ag.Tensor(X)
    tail = w.value[1:]
    earlier = np.sum(w * w)
    tail[:] = 0
    assert np.sum(w).value == 1
    earlier.backward()
    assert_array_equal(w.grad, 2 * X)


def test_results_cannot_be_changed_behind_the_graph():
    x = ag.Tensor(X)
    y = np.exp(x)
    with pytest.raises(ValueError, match="read-only"):
        y.value[0] = 0
    with pytest.raises(AttributeError, match="variable"):
        y.value = X


@pytest.mark.parametrize("size", [3, 5000])
def test_an_array_changed_after_use_does_not_change_the_derivative(size):
    x, factor = np.ones(size), np.full(size, 2.0)

    def f(x):
        first = x * x * factor
        factor[-1] = 5
        return np.sum(first + x * factor)

    _, pullback = ag.vjp(f, x)
    x[:] = factor[:] = 100
    assert_array_equal(pullback(1.0)[0][-2:], [6, 9])


def test_views_and_aliases_follow_writes_as_in_numpy():
    def f(x):
        y = x * np.ones((2, 3))
        column, alias, kept = y.T[1], y, y.copy()
        alias *= y
        column[1:] += kept[0, 2]
        return np.sum(y * X) + column[0]

    value, gradient = ag.value_and_grad(f)(X)
    assert value == f(X)
    assert_array_equal(gradient, [4, 20, 38])


def test_numpys_functions_take_out():
    def f(x):
        y = x * 1.0
        np.clip(y, 0, 2.5, out=y)
        np.cumsum(x[:2], out=y[:2])
        return np.sum(y * y, out=None)

    assert_array_equal(ag.grad(f)(X), [8, 6, 0])
    with pytest.raises(ag.ConversionError, match="like=t"):
        np.cumsum(ag.Tensor(X), out=np.zeros(3))


def test_copies_and_pickles_are_new_variables():
    x = ag.Tensor(X, name="x")
    for other in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        other.value += 1
        assert (other.name, other.value[0], x.value[0]) == ("x", 2, 1)


def test_variables_pass_through_transforms():
    w = ag.Tensor(2.0)
    ag.grad(lambda x: w * w * x**2)(3.0).backward()
    assert w.grad == 24


def test_pandas_on_either_side():
    series = pd.Series(X, index=[5, 4, 3])
    assert_array_equal(ag.grad(lambda x: np.sum(series * x + x / series))(X), X + 1 / X)
    assert_array_equal(ag.grad(lambda x: np.sum(x * x))(series), 2 * X)


def _fill_plain_array(x):
    plain = np.zeros(2)
    plain[0] = x[0]


def _add_to_plain_array(x):
    total = np.zeros(3)
    total += x


@pytest.mark.parametrize(
    "f",
    [
        _fill_plain_array,
        _add_to_plain_array,
        np.asarray,
        lambda x: np.array([x[0], x[1]]),
        lambda x: math.exp(x[0]),
        lambda x: X.dot(x),
    ],
)
@pytest.mark.parametrize("transform", [ag.grad, lambda f: lambda x: ag.vmap(f)(x[None])])
def test_losing_the_graph_is_an_error_that_names_the_fix(transform, f):
    with pytest.raises(ag.ConversionError, match="like=t"):
        transform(f)(X)


def test_unsupported_calls_are_named():
    with pytest.raises(ag.UnsupportedError, match=r"polydiv.*ag\.primitive"):
        np.polydiv(ag.Tensor(X), [1.0, 2.0])
    with pytest.raises(AttributeError, match="strides"):
        _ = ag.Tensor(X).strides


@pytest.mark.parametrize("transform", [ag.grad, lambda f: ag.grad(ag.checkpoint(f))])
def test_an_escaped_value_cannot_be_used(transform):
    kept = []
    transform(lambda x: kept.append(x) or x)(3.0)
    (escaped,) = kept
    for use in (
        lambda: escaped * 2,
        lambda: ag.Tensor(1.0) * escaped,
        lambda: ag.grad(lambda y: y * escaped)(5.0),
        lambda: ag.grad(lambda y: escaped)(5.0),
        lambda: ag.grad(np.sin)(escaped),
        escaped.backward,
    ):
        with pytest.raises(ag.EscapedError, match="has_aux"):
            use()


def test_an_exception_leaves_no_state_behind():
    def f(x):
        with pytest.raises(ZeroDivisionError):
            ag.vmap(ag.grad(lambda y: x * y + 1 // 0))(X)
        # Only a scan that no capture surrounds can branch.
        return ag.scan(lambda c, _: (c * x if c > 0 else c, None), x, length=2)[0]

    errors = np.geterr()
    assert ag.grad(f)(2.0) == 12
    assert np.geterr() == errors


def test_threads_do_not_mix():
    barrier = threading.Barrier(4, timeout=30)

    def job(k):
        def inner(y, x):
            barrier.wait()
            return k * x * y * y

        def outer(x):
            barrier.wait()
            return ag.checkpoint(ag.elementwise_grad(inner))(x * X, x).sum()

        return [ag.grad(outer)(1.0) for _ in range(5)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == [[24.0 * k] * 5 for k in range(4)]


def test_a_function_can_hand_its_work_to_threads():
    def f(x):
        with ThreadPoolExecutor(3) as pool:
            return sum(pool.map(lambda k: ag.grad(lambda y: k * x * y * y)(x), range(3)))

    assert ag.grad(f)(1.0) == 12


def _backward(f):
    return lambda x: f(ag.Tensor(x)).backward()


@pytest.mark.parametrize(
    "transform",
    [
        _backward,
        ag.grad,
        ag.hessian,
        lambda f: lambda x: ag.vmap(ag.grad(ag.checkpoint(f)))(x[None]),
    ],
)
def test_graphs_are_freed_without_the_cycle_collector(transform):
    def f(x):
        y = np.sin(x)
        y[1:] *= x[:-1]
        return ag.scan(lambda c, y: (c + y * x[0], None), 0.0, ag.name(y, "y"))[0]

    def nodes():
        return sum(type(each) is Node for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = nodes()
        transform(f)(X)
        assert nodes() == before
    finally:
        gc.enable()


def _chain(x):
    for _ in range(100_000):
        x = x * 1.00001
    return x


def _deep_variable(x):
    x = ag.Tensor(x)
    y = _chain(x)
    y.backward()
    assert repr(copy.deepcopy(y)).startswith("Tensor(2.7")
    return x.grad


@pytest.mark.parametrize(
    "slope",
    [
        _deep_variable,
        lambda x: ag.jvp(_chain, (x,), (1.0,))[1],
        lambda x: ag.grad(lambda x: ag.vmap(_chain)(x)[0])(np.array([x])),
    ],
)
def test_a_chain_100_000_deep(slope):
    assert_allclose(slope(1.0), 1.00001**100_000)


def test_views_of_views_nest_deeper_than_python_recurses():
    depth = 2 * sys.getrecursionlimit()

    def f(x):
        y = tail = x * 1.0
        for _ in range(depth):
            tail = tail[1:]
        tail *= 3
        y *= 2
        return tail[0] + y[-1]

    assert ag.grad(f)(np.ones(depth + 1))[-1] == 12
