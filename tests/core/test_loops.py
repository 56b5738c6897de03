"""scan, in its captured form against the Python loop, and checkpoint."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.graph.tree import flatten
from autograd_core.testing import check_grad
from autograd_core.transforms.capture import capture
from autograd_core.transforms.loop import loop

XS = np.random.default_rng(0).uniform(0.5, 1.5, (4, 2))


def captured(f):
    """f as a graph that NumPy runs, so that each scan in it is the loop primitive."""

    def run(x):
        return capture(lambda x: flatten(f(x))[0], [(x.shape, x.dtype)]).run([x])

    return run


def recurrent(xs):
    def step(carry, x):
        state = np.tanh(carry["state"] * x + xs[0])
        return {"state": state, "count": carry["count"] + 1}, state.sum() * carry["count"]

    final, ys = ag.scan(step, {"state": xs[1], "count": 0}, xs)
    return final["state"].sum() + np.sum(ys[1:] ** 2)


def backwards(xs):
    return ag.scan(lambda c, x: (c * x[0] + x[1], c), 0, xs, reverse=True)[1] @ XS[:, 0]


def shifting(xs):
    """The differentiated value reaches the first carry only after two steps."""
    return ag.scan(
        lambda c, _: ((c[1] ** 2, c[2] * 2, c[0]), None), (1.0, 2.0, xs[0, 0]), length=3
    )[0][0]


def nested(xs):
    def outer(total, row):
        return ag.scan(lambda c, x: (np.sin(c + x * total), None), total, row)[0], None

    return ag.scan(outer, 0.5, xs)[0]


def writing(xs):
    def step(buffer, k):
        buffer[k % 2] += xs[k, 1] * buffer[0]
        return buffer, buffer

    return np.sum(ag.scan(step, np.ones_like(xs[0]), np.arange(4))[1] ** 2)


def with_inner_gradient(xs):
    slope = ag.grad(lambda w, x: np.sum(np.cos(w * x)))
    return ag.scan(lambda w, x: (w - 0.1 * slope(w, x), None), xs[0, 0], xs)[0]


def without_steps(xs):
    final, ys = ag.scan(lambda c, x: (c * x, c), xs[0], xs[:0])
    return final @ final + ys.sum()


LOOPS = [recurrent, backwards, shifting, nested, writing, with_inner_gradient, without_steps]


@pytest.mark.parametrize("f", LOOPS)
def test_the_captured_loop_is_the_python_loop_to_third_order(f):
    def along(g):
        return lambda xs: ag.jvp(g, (xs,), (XS[::-1],))[1]

    assert check_grad(f, XS, order=1).confirmed
    python, primitive = f, lambda xs: captured(f)(xs)[0]
    for transform in (ag.grad, along, ag.jacobian):
        assert_allclose(primitive(XS), python(XS), rtol=1e-10, atol=1e-12)
        python, primitive = transform(python), transform(primitive)
    assert_allclose(primitive(XS), python(XS), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("f", LOOPS)
def test_loops_under_vmap_and_jit(f):
    batch = np.stack([XS, XS[::-1], XS / 2])
    expected = [ag.grad(f)(xs) for xs in batch]
    assert_allclose(ag.vmap(ag.grad(f))(batch), expected)
    assert_allclose(ag.grad(lambda batch: ag.vmap(f)(batch).sum())(batch), expected)
    assert_allclose(ag.jit(ag.grad(f))(XS), expected[0])


@pytest.mark.parametrize(
    ("step", "init", "dtype"),
    [
        (lambda c, x: (c + x, c * x), 0, np.float32),
        (lambda c, x: (c + x, c * x), 0.0, np.float32),
        (lambda t, x: (t + 0.1, t * x), 0.0, np.float32),
        (lambda c, x: (c + np.float64(0.1), c * x), 1.0, np.float32),
        (lambda c, x: (c + 0.5, c), 0, np.float64),
        (lambda c, x: (c + x, x), 0, np.int32),
        (lambda c, x: (c | (x > 1), c), False, np.float64),
    ],
)
def test_the_captured_loop_has_the_python_loops_dtypes(step, init, dtype):
    def f(xs):
        return ag.scan(step, init, xs)

    xs = np.arange(4).astype(dtype)
    for got, expected in zip(captured(f)(xs), f(xs), strict=True):
        assert_allclose(got, expected, rtol=1e-7 if got.dtype == np.float32 else 1e-15, strict=True)


def test_a_fractional_start_survives_a_step_that_gives_integers():
    ys = captured(lambda xs: ag.scan(lambda c, x: (x, c), 0.5, xs))(np.arange(3))[1]
    assert_array_equal(ys, [0.5, 0, 1])


def test_outputs_are_matched_by_key():
    def step(carry, x):
        return carry, {"a": x, "b": -x} if x > 1 else {"b": -x, "a": x}

    assert_array_equal(ag.scan(step, None, np.arange(1, 4))[1]["a"], [1, 2, 3])


def test_a_value_that_is_closed_over_is_one_operand():
    def f(w):
        return [ag.scan(lambda c, _: (w * c + w + XS[0] * c + XS[0], None), w, length=2)[0]]

    (node,) = [n for n in capture(f, [((2,), XS.dtype)]).nodes if n.primitive is loop]
    assert len(node.inputs) == 3


def _in_scan(f):
    return lambda y: captured(lambda y: ag.scan(lambda c, _: (c + f(y), None), 0.0, length=1))(y)[0]


def _as_carry(f):
    return lambda y: captured(lambda y: f(ag.scan(lambda c, _: (c * c / c, None), y, length=2)[0]))(
        y
    )[0]


def _as_xs(f):
    return lambda y: captured(lambda y: f(ag.scan(lambda _, x: (None, x * x / x), None, y)[1]))(y)[
        0
    ]


@pytest.mark.parametrize("wrap", [ag.checkpoint, _in_scan, _as_carry, _as_xs])
@pytest.mark.parametrize(
    "select",
    [
        lambda y: y[1],
        lambda y: y[[1]].sum(),
        lambda y: y.reshape(1, 2)[0, 1],
        lambda y: np.where([[False, True]], y, 0).sum(),
    ],
)
def test_discarded_elements_stay_discarded_across_the_boundary(wrap, select):
    def f(x):
        return wrap(select)(np.sqrt(x))

    x = np.array([-1.0, 4.0])
    with np.errstate(all="ignore"):
        assert_allclose(ag.grad(f)(x), [0, 0.25])
        assert_allclose(ag.jvp(f, (x,), (np.ones(2),))[1], 0.25)
        assert_allclose(ag.hessian(f)(x), [[0, 0], [0, -1 / 32]], atol=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.scan(lambda c, x: c, 0.0, XS), r"\(carry, y\)"),
        (lambda: ag.scan(lambda c, x: (c + x, None), 0.0, XS), "changed shape"),
        (lambda: ag.scan(lambda c, x: (c[0], None), (0.0, 0.0), XS), "new carry"),
        (lambda: ag.scan(lambda c, x: (c, x), 0.0), "number of steps"),
        (lambda: ag.scan(lambda c, x: (c, x), 0.0, XS, length=3), "number of steps"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_checkpoint_with_closures_containers_and_other_results():
    def f(x, w):
        block = ag.checkpoint(lambda p, n: {"y": np.sin(p[0] * w) ** n, "sign": p[0] > 1, "c": 2.0})
        out = block([x], 3)
        return np.sum(np.where(out["sign"], out["y"], x) * out["c"])

    assert check_grad(f, XS, XS[0], order=3).confirmed


def test_checkpoint_passes_on_writes_to_its_arguments():
    @ag.checkpoint
    def double(part, other):
        part *= 2
        return other.sum()

    def f(x, aliased=False):
        y = x * 1.0
        return double(y[1], y if aliased else x) + np.sum(y * y)

    assert ag.value_and_grad(f)(XS)[0] == f(XS)
    assert check_grad(f, XS).confirmed
    with pytest.raises(ag.UnsupportedError, match="shares memory"):
        ag.grad(f)(XS, aliased=True)


def test_checkpoint_saves_memory():
    def block(x):
        for _ in range(20):
            x = np.sin(x)
        return x

    def peak_and_gradient(block):
        def f(x):
            for _ in range(20):
                x = block(x)
            return x.sum()

        tracemalloc.start()
        gradient = ag.grad(f)(np.ones(10_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, gradient

    plain, saving = peak_and_gradient(block), peak_and_gradient(ag.checkpoint(block))
    assert_allclose(saving[1], plain[1])
    assert saving[0] < plain[0] / 6


def with_a_clock(x):
    time = 0.0

    def step(total, _):
        nonlocal time
        time += 1
        return total + time * x, None

    return ag.scan(step, x, length=3)[0]


def with_a_decaying_rate(x):
    rates = [x]

    def step(total, _):
        rates[0] = rates[0] * 2
        return total + rates[0], None

    return ag.scan(step, x, length=2)[0]


def with_an_iterator(x):
    factors = iter([1.0, 7.0, 1.0])
    return ag.scan(lambda total, _: (total * next(factors), None), x, length=3)[0]


def with_a_buffer(x):
    buffer = np.ones(2)

    def step(total, _):
        buffer[:] *= 2
        return total + buffer * x, None

    return ag.scan(step, x, length=2)[0]


@pytest.mark.parametrize("f", [with_a_clock, with_a_decaying_rate, with_an_iterator, with_a_buffer])
def test_a_step_with_hidden_state_is_not_captured(f):
    with pytest.warns(ag.CompileWarning, match="differs from one call to the next"):
        assert_allclose(ag.jit(f)(XS[0]), 7 * XS[0])
    for transformed in (ag.vmap(f), ag.jacobian(lambda xs: ag.checkpoint(f)(xs[0]))):
        with pytest.raises(ag.UnsupportedError, match="in the carry"):
            transformed(XS)


def test_a_step_may_make_its_own_loops_and_primitives():
    def f(x):
        def step(total, _):
            double = ag.primitive(lambda x: 2 * x, slopes=lambda out, x: 2.0)
            inner = ag.scan(lambda c, _: (c + 3 * x, None), double(total), length=2)[0]
            return inner, None

        return ag.scan(step, x, length=2)[0]

    assert_allclose(ag.vmap(f)(XS), 22 * XS)
