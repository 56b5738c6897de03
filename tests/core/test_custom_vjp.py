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


def with_rule(bwd, body=np.tanh):
    """fwd does not call the function, whose rule is not its derivative."""
    f = ag.custom_vjp(body)
    f.defvjp(lambda x: (body(x), x), lambda x, g: (bwd(x, g),))
    return lambda x, scale: scale * f(x)


@pytest.mark.parametrize("name", PLACES)
def test_a_straight_through_rule_gives_one_curvature_wherever_it_runs(name):
    f = PLACES[name](with_rule(lambda x, g: g))
    expected = ag.hessian(f)(X)
    assert_allclose(ag.jit(ag.hessian(f))(X), expected, atol=1e-12)
    assert_allclose(ag.jacobian(ag.checkpoint(ag.grad(f)))(X), expected, atol=1e-12)
    assert_allclose(ag.hvp(f)(X, X), expected @ X, atol=1e-12)


NONLINEAR_RULES = {
    "clipped": lambda x, g: np.clip(g * x, -0.4, 0.4),
    "normalised": lambda x, g: g / (1 + np.sum(g * g)),
    "with decay": lambda x, g: g + 0.1 * x,
    "only rising": lambda x, g: np.where(g > 0, g, 0),
    "iterated": lambda x, g: ag.while_loop(lambda w: abs(w / 2 - g) > 1e-9, lambda w: w / 2 + g, g),
}


@pytest.mark.parametrize("rule", NONLINEAR_RULES.values(), ids=NONLINEAR_RULES)
@pytest.mark.parametrize("kind", ["custom_vjp", "primitive"])
def test_a_rule_that_is_not_linear_has_no_forward_mode(kind, rule):
    opaque = ag.primitive(np.tanh, vjp=lambda g, out, x: rule(x, g))
    step = with_rule(rule) if kind == "custom_vjp" else lambda x, scale: scale * opaque(x)

    def f(x):
        return ag.scan(lambda y, scale: (step(y, scale),) * 2, x, X)[1]

    def in_python(x):
        return [x := step(x, scale) for scale in X]

    rows = [ag.grad(lambda x, k=k: in_python(x)[k])(0.5) for k in range(3)]
    for wrapped in f, ag.checkpoint(f):
        with pytest.raises(ag.UnsupportedError, match="not linear"):
            ag.jvp(wrapped, (0.5,), (1.0,))
    assert_allclose(ag.jacobian(f)(0.5), rows)
    assert_allclose(ag.jit(ag.jacobian(f))(0.5), rows)


@pytest.mark.parametrize("name", NONLINEAR_RULES)
def test_nor_has_it_a_curvature_unless_it_only_iterates(name):
    f = in_scan(with_rule(NONLINEAR_RULES[name]))
    for slope in ag.grad(f), ag.checkpoint(ag.grad(f)):
        if name == "iterated":
            expected = ag.hessian(in_scan(with_rule(lambda x, g: 2 * g)))(X)
            assert_allclose(ag.jacobian(slope)(X), expected, rtol=1e-6)
            continue
        with pytest.raises(ag.UnsupportedError, match="first derivatives only"):
            ag.jacobian(slope)(X)


def test_a_linear_rule_may_sum_into_zeros_and_select():
    def rule(x, g):
        total = np.zeros_like(x)
        for factor in (x, 2.0):
            total = total + np.where(x > 1, g * factor, 0)
        return sum([total, -g / x])

    f, expected = partial(with_rule(rule), scale=1.0), np.where(X > 1, X + 2, 0) - 1 / X
    for push in ag.jvp, lambda f, *args: ag.jit(partial(ag.jvp, f))(*args):
        assert_allclose(push(f, (X,), (np.ones(3),))[1], expected)


def test_a_true_rule_that_iterates_has_products_with_the_hessian():
    f = in_scan(with_rule(lambda x, g: NONLINEAR_RULES["iterated"](x, g / 2) / np.cosh(x) ** 2))
    expected = ag.hessian(in_scan(lambda x, scale: scale * np.tanh(x)))(X) @ X
    assert_allclose(ag.hvp(f)(X, X), expected, rtol=1e-6)


A = np.array([[3.0, 1.0], [1.0, 2.0]])
INVERSE = np.linalg.inv(A)


def by_conjugate_gradients(g):
    x, rest, way = 0 * g, g, g
    for _ in range(2):
        size = rest @ rest
        step = size / (way @ A @ way)
        x, rest = x + step * way, rest - step * (A @ way)
        way = rest + rest @ rest / size * way
    return x


def to_a_tolerance(g):
    x = 0 * g
    while np.max(np.abs(A @ x - g)) > 1e-9:
        x = x + (g - A @ x) / np.diag(A)
    return x


TRUE_RULES = {
    "conjugate gradients": by_conjugate_gradients,
    "to a tolerance": to_a_tolerance,
    "differences": lambda g: INVERSE @ (np.exp(1e-5 * g) - np.exp(-1e-5 * g)) / 2e-5,
    "screened": lambda g: np.nan_to_num(INVERSE @ g),
    "zeros skipped": lambda g: INVERSE @ np.where(g == 0, 0, g),
    "normalised": lambda g: INVERSE @ (g / np.linalg.norm(g)) * np.linalg.norm(g),
}


@pytest.mark.parametrize("name", TRUE_RULES)
def test_a_true_rule_need_not_look_linear(name):
    def exact(x):
        return INVERSE @ np.exp(x)

    ruled = ag.primitive(exact, vjp=lambda g, out, x: TRUE_RULES[name](g) * np.exp(x))
    transforms = [lambda f, x: ag.jvp(f, (x,), (x,))[1], lambda f, x: ag.hessian(f)(x)]
    if name == "differences":
        transforms += [lambda f, x, t=t: ag.jit(partial(t, f))(x) for t in transforms]
    for transform in transforms:
        found, expected = (
            transform(lambda x, f=f: np.sum(np.sin(f(x))), X[:2]) for f in (ruled, exact)
        )
        assert_allclose(found, expected, rtol=1e-6)
