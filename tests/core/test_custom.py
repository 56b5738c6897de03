"""ag.primitive."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.testing import arrays, check_grad, grad_test

X = np.array([0.3, 1.2, 2.5])


@ag.primitive(slopes=lambda w, x: np.exp(-w) / (1 + w))
def lambertw(x):
    return scipy.special.lambertw(x).real


@ag.primitive(slopes=lambda r, x, y: (x / r, y / r))
def radius(x, y):
    return np.hypot(x, y)


@ag.primitive(slopes=lambda out, n, x: (None, (bessel(n - 1, x) - bessel(n + 1, x)) / 2))
def bessel(n, x):
    return scipy.special.jv(n, x)


def _solve_rule(g, x, A, b):
    y = solve(A.T, g)
    return -np.outer(y, x), y


solve = ag.primitive(scipy.linalg.solve, vjp=_solve_rule)

test_lambertw = grad_test(lambertw, arrays(low=-0.3, high=10), order=3)
test_broadcast_arguments = grad_test(radius, arrays((2, 1), low=0.1), arrays(3, low=0.1))
test_a_rule_that_calls_its_primitive = grad_test(lambda x: bessel(1, x), arrays(2))


def test_a_vjp_rule_gives_both_modes_and_higher_orders():
    A = np.array([[2.0, 1, 0], [0.5, 3, 1], [0, -1, 4]])
    assert check_grad(solve, A, X, order=3).confirmed


@pytest.mark.parametrize("outer", [lambda f: f, ag.jit])
def test_vmap_and_jit(outer):
    w = scipy.special.lambertw(X).real
    assert_allclose(outer(ag.vmap(ag.grad(lambertw)))(X), w / (X * (1 + w)))
    stack = np.eye(3) * X[:, None, None] + 0.1
    gradients = outer(ag.vmap(ag.grad(lambda A, b: solve(A, b).sum(), 1), (0, None)))(stack, X)
    assert_allclose(gradients, np.linalg.inv(stack).sum(axis=1))


@pytest.mark.parametrize("outer", [lambda f: f, ag.jit])
def test_a_function_and_a_rule_that_take_only_python_floats(outer):
    erf = ag.primitive(math.erf, slopes=lambda out, x: 2 / math.sqrt(math.pi) * math.exp(-x * x))
    slopes = 2 / np.sqrt(np.pi) * np.exp(-X * X)
    assert_allclose(outer(ag.vmap(erf))(X), scipy.special.erf(X))
    assert_allclose(outer(ag.vmap(ag.grad(erf)))(X), slopes)
    assert_allclose(outer(ag.grad(lambda x: ag.vmap(erf)(x).sum()))(X), slopes)
    with pytest.raises(ag.UnsupportedError, match="rule of erf cannot be differentiated"):
        ag.grad(ag.grad(erf))(0.5)


def test_a_vjp_rule_that_takes_only_arrays_gives_jacobians():
    def rule(g, out, x):
        padded = np.zeros(3)
        padded[:2] = g
        return padded

    head = ag.primitive(lambda x: x[:2], vjp=rule)
    assert_allclose(ag.jacobian(head)(X), np.eye(2, 3))


def test_writes_to_arguments_and_shared_buffers_do_no_harm():
    buffer = np.empty(3)

    def rule(g, out, x):
        g *= out
        out[...] = 0
        return g

    @ag.primitive(vjp=rule)
    def exp(x):
        np.exp(x, out=buffer)
        x[...] = -1
        return buffer

    def f(x):
        first = exp(x)
        return np.sum(first * first + (exp(2 * x) + exp(x)) * x)

    expected = 3 * np.exp(2 * X) + np.exp(X) + X * (2 * np.exp(2 * X) + np.exp(X))
    assert_allclose(ag.grad(f)(X), expected)


def test_keywords_strings_and_containers_reach_function_and_rule():
    @ag.primitive(vjp=lambda g, out, pair, how, scale: ([g * scale, -g * scale], None))
    def gap(pair, how, scale):
        assert how == "signed"
        return (pair[0] - pair[1]) * scale

    assert ag.grad(lambda p: gap(p, "signed", scale=3))([1.0, 2.0]) == [3, -3]
    with pytest.raises(ag.UnsupportedError, match="by position"):
        ag.grad(lambda s: gap([1.0, 2.0], "signed", scale=s))(1.0)


def test_results_are_floats_of_the_arguments_precision():
    step = ag.primitive(lambda x: x > 0, slopes=lambda out, x: 1)
    assert ag.value_and_grad(step)(2.0) == (1, 1)
    assert ag.elementwise_grad(lambertw)(X.astype(np.float32)).dtype == np.float32


def test_discarded_elements_contribute_zero():
    log = ag.primitive(np.log, slopes=lambda out, x: 1 / x)
    with np.errstate(all="ignore"):
        gradient = ag.grad(lambda x: np.where(x > 0, log(x), 0).sum())(np.array([0.0, 2.0]))
    assert_allclose(gradient, [0, 0.5])


def test_the_shape_can_be_stated_where_made_up_values_fail():
    def total(x):
        if np.any(x < 1):
            raise ValueError("out of range")
        return np.sum(x)

    def rule(g, out, x):
        return g * np.ones_like(x)

    with pytest.raises(ag.UnknownValueError, match="shape="):
        ag.vmap(ag.primitive(total, vjp=rule))(np.ones((2, 3)))
    stated = ag.primitive(total, vjp=rule, shape=lambda x: ())
    assert_allclose(ag.vmap(stated)(np.ones((2, 3))), [3, 3])


@pytest.mark.parametrize(
    ("function", "rule", "message"),
    [
        (np.sum, {"slopes": lambda out, x: 1.0}, "elementwise"),
        (np.sin, {"slopes": lambda out, x: np.ones((3, 1))}, r"shape \(3, 1\)"),
        (np.sum, {"vjp": lambda g, out, x: g}, r"shape \(\) for an argument of shape \(3,\)"),
        (np.sin, {"slopes": lambda out, x: None}, "None for argument 0"),
        (lambda x: (x, x), {"vjp": lambda g, out, x: g}, "one number or array"),
        (scipy.special.lambertw, {"slopes": lambda out, x: x}, "complex numbers for real"),
        (np.sin, {}, "exactly one rule"),
    ],
)
def test_mistakes_are_named(function, rule, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ag.grad(lambda x: np.sum(ag.primitive(function, **rule)(x)))(X)


def test_one_slope_for_two_arguments_is_refused():
    product = ag.primitive(np.multiply, slopes=lambda out, x, y: y)
    with pytest.raises(ValueError, match="each of the 2"):
        ag.grad(lambda x: product(x, x).sum())(X[:2])


def test_a_tensor_that_is_closed_over_is_refused():
    with pytest.raises(ag.ConversionError, match="as an argument"):
        ag.grad(lambda a: ag.primitive(lambda x: a * x, slopes=lambda out, x: a)(a))(1.0)


@pytest.mark.parametrize("outer", [lambda f: f, ag.jit])
@pytest.mark.parametrize("convert", [lambda x: x, np.asarray])
@pytest.mark.parametrize("size", [2, 3])
def test_an_array_keyword_need_not_broadcast(outer, convert, size):
    @ag.primitive(slopes=lambda out, x, powers: np.polyval(np.polyder(powers), convert(x)))
    def polynomial(x, powers):
        return np.polyval(powers, x)

    def total(x, powers):
        return np.sum(polynomial(x, powers=powers))

    x, powers = np.arange(float(size)), np.array([1.0, 2.0, 3.0])
    assert_allclose(outer(ag.grad(total))(x, powers), 2 * x + 2)
    assert_allclose(outer(ag.vmap(ag.grad(total), (0, None)))(x, powers), 2 * x + 2)
    by_row = outer(ag.vmap(lambda powers: polynomial(x, powers=powers)))(np.eye(3))
    assert_allclose(by_row, [x**2, x, x**0], strict=True)


@pytest.mark.parametrize("outer", [lambda f: f, ag.jit])
def test_a_tall_jacobian_through_a_rule_without_forward_mode(outer):
    @ag.primitive(vjp=lambda g, out, a: scipy.linalg.expm_frechet(a.T, g)[1])
    def expm(a):
        return scipy.linalg.expm(a)

    turn = np.array([[0.0, -1.0], [1.0, 0.0]])
    slopes = outer(ag.jacobian(lambda angle: expm(angle * turn)))(0.3)
    assert_allclose(slopes, np.cos(0.3) * turn - np.sin(0.3) * np.eye(2))
