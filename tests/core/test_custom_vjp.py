"""custom_vjp. The rules here differ from the bodies' own slopes, to show which was used."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.3, 1.2, 2.0])


@ag.custom_vjp
def hidden_sine(x, scale=2.0):
    return scale * np.sin(ag.stop_gradient(x))


hidden_sine.defvjp(
    lambda x, scale: (hidden_sine(x, scale), (x, scale)),
    lambda saved, g: (g * saved[1] * np.cos(saved[0]), np.sum(g * hidden_sine(saved[0], 1.0))),
)


def with_closure(x, scale):
    """The same function, with the scale closed over by the body and by both rules."""
    f = ag.custom_vjp(lambda y: scale * np.sin(ag.stop_gradient(y)))
    f.defvjp(lambda y: (f(y), y), lambda y, g: (g * scale * np.cos(y),))
    return f(x)


def square_root(a):
    """Newton's method, differentiated by the equation that its result solves."""
    return _root(lambda x, a: x * x - a, a)


@partial(ag.custom_vjp, nondiff_argnums=(0,))
def _root(residual, a):
    def step(x):
        return x - residual(x, a) / ag.grad(residual)(x, a)

    return ag.while_loop(lambda x: abs(residual(x, a)) > 1e-13, step, 1.0)


def _root_bwd(residual, saved, g):
    by_x, by_a = ag.grad(residual, (0, 1))(*saved)
    return (-g * by_a / by_x,)


_root.defvjp(lambda residual, a: (x := _root(residual, a), (x, a)), _root_bwd)


def in_scan(f):
    return lambda p: ag.scan(lambda c, x: (c + f(x * c, p[0]), None), 0.5, p)[0]


def in_loop(f):
    return lambda p: ag.while_loop(lambda c: c < 2, lambda c: c + f(c * p[0], p[1]) ** 2, p[1])


PLACES = {
    "alone": lambda f: lambda p: f(p[1], p[0]) ** 2,
    "mapped": lambda f: lambda p: np.sum(ag.vmap(f, (0, None))(p, p[0]) ** 2),
    "both mapped": lambda f: lambda p: np.sum(ag.vmap(f)(p, p[::-1]) ** 2),
    "checkpointed": lambda f: ag.checkpoint(lambda p: f(p[1], p[0]) ** 2),
    "in a branch": lambda f: lambda p: ag.cond(p[0] > 0, lambda: f(p[1], p[0]) ** 2, lambda: 0.0),
    "in a scan": in_scan,
    "in a loop": in_loop,
}


def derivatives(f):
    return lambda p: np.hstack([f(p), ag.grad(f)(p), ag.jvp(f, (p,), (X,))[1], *ag.hessian(f)(p)])


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_the_rule_serves_every_transform(place):
    for f, plain in [
        (hidden_sine, lambda x, scale: scale * np.sin(x)),
        (lambda x, y: square_root(x * y), lambda x, y: np.sqrt(x * y)),
    ]:
        expected, fast = derivatives(place(plain))(X), ag.jit(derivatives(place(f)))
        assert_allclose(derivatives(place(f))(X), expected, atol=1e-11)
        assert_allclose(fast(X), expected, atol=1e-11)
        assert "NumPy" not in fast.report(X)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_what_is_closed_over_keeps_its_derivative(place):
    def honest(x, scale):
        f = ag.custom_vjp(lambda y: scale * np.sin(y))
        f.defvjp(lambda y: (f(y), y), lambda y, g: (g * scale * np.cos(y),))
        return f(x)

    plain = place(lambda x, scale: scale * np.sin(x))
    assert_allclose(ag.grad(place(with_closure))(X), ag.grad(plain)(X))
    for run in (derivatives(place(honest)), ag.jit(derivatives(place(honest)))):
        assert_allclose(run(X), derivatives(plain)(X), atol=1e-12)


def test_a_closure_of_an_inner_or_an_outer_derivative():
    def product(x, y):
        f = ag.custom_vjp(lambda z: y**2 * np.sin(z))
        f.defvjp(lambda z: (f(z), z), lambda z, g: (g * y**2 * np.cos(z),))
        return f(x)

    mixed = 2 * 3.0 * np.cos(0.5)
    assert_allclose(ag.grad(ag.grad(product, 1), 0)(0.5, 3.0), mixed)
    assert_allclose(ag.grad(ag.grad(product, 0), 1)(0.5, 3.0), mixed)
    x, y = ag.Tensor(0.5), ag.Tensor(3.0)
    product(x, y).backward()
    assert_allclose([x.grad, y.grad], [9 * np.cos(0.5), 6 * np.sin(0.5)])


def test_third_order():
    assert_allclose(ag.jit(ag.grad(ag.grad(ag.grad(square_root))))(4.0), 3 / 8 * 4**-2.5)


def test_containers_none_and_branches_on_values():
    @ag.custom_vjp
    def clipped(tree, limit):
        return {"y": tree["a"] * 2, "count": 1} if limit > 0 else None

    def bwd(limit, g):
        return {"a": np.clip(g["y"], -limit, limit), "b": None}, None

    clipped.defvjp(lambda tree, limit: (clipped(tree, limit), limit), bwd)
    slopes = ag.grad(lambda tree: clipped(tree, limit=1.0)["y"] @ X)({"a": X, "b": 1.0})
    assert_array_equal(slopes["a"], [0.3, 1, 1])
    assert slopes["b"] == 0


def test_a_discarded_lane_contributes_zero():
    root = ag.custom_vjp(np.sqrt)
    root.defvjp(lambda x: (root(x), x), lambda x, g: (g / np.sqrt(x),))
    f = ag.grad(lambda x: ag.vmap(lambda y: ag.cond(y > 0, root, np.negative, y))(x).sum())
    for run in (f, ag.jit(f)):
        assert_array_equal(run(np.array([4.0, -1, 0])), [0.5, -1, -1])


def test_a_new_rule_compiles_again():
    f = ag.custom_vjp(lambda x: x)
    slope = ag.jit(ag.grad(f))
    for factor in (2.0, 3.0):
        f.defvjp(lambda x: (x, None), lambda _, g, factor=factor: (factor * g,))
        assert slope(1.0) == factor


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ((), "defvjp"),
        ((lambda x: x, None), "residuals"),
        ((lambda x: (x, None), lambda _, g: g), "a tuple with one item"),
        ((lambda x: (x, None), lambda _, g: (g[0],)), r"shape \(\) for an argument"),
    ],
)
def test_mistakes_are_named(rules, message):
    f = ag.custom_vjp(lambda x: x)
    if rules:
        f.defvjp(*rules)
    with pytest.raises((TypeError, ValueError), match=message):
        ag.grad(lambda x: f(x).sum())(X)
