"""Smooth functions that are written with kinks have their true derivatives at the kink."""

import itertools

import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.graph.trace import TAPE
from autograd_core.transforms.capture import capture
from autograd_core.transforms.recheck import recheck
from tests.core.routes import FIRST, SECOND, forward, native

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

POSITIVE_PARTS = {
    "maximum": lambda x: np.maximum(x, 0),
    "clip": lambda x: np.clip(x, 0, 9),
    "abs": lambda x: (x + abs(x)) / 2,
    "where_above": lambda x: np.where(x > 0, x, 0),
    "where_not_below": lambda x: np.where(x < 0, 0, x),
    "mask": lambda x: (x >= 0) * x,
    "heaviside": lambda x: np.heaviside(x, 1.0) * x,
    "sign": lambda x: x * (1 + np.sign(x)) / 2,
    "minimum": lambda x: -np.fmin(0, -x),
}


def sigmoid(x):
    return np.where(x >= 0, 1, np.exp(-abs(x))) / (1 + np.exp(-abs(x)))


# name: (with kinks, without)
SMOOTH = {
    "sigmoid": (sigmoid, sp.expit),
    "softplus": (
        lambda x: np.where(x > 0, x, 0) + np.log1p(np.exp(-abs(x))),
        lambda x: np.logaddexp(0, x),
    ),
    "tanh": (lambda x: np.sign(x) * np.tanh(abs(x)), np.tanh),
    "copysign": (lambda x: np.copysign(np.arctan(abs(x)), x), np.arctan),
    "even": (lambda x: np.cos(abs(x)), np.cos),
    "even_by_maximum": (lambda x: np.cosh(np.maximum(x, -x)), np.cosh),
    "squares": (lambda x: np.maximum(x, 0) ** 2 + np.minimum(x, 0) ** 2, np.square),
    "parts": (lambda x: (y := np.maximum(x, 0)) ** 2 + (x - y) ** 2, np.square),
    "touching": (lambda x: np.exp(-np.maximum(x * x, 0)), lambda x: np.exp(-x * x)),
    "touching_abs": (lambda x: abs(np.cos(x) - 1), lambda x: 1 - np.cos(x)),
    "nested": (lambda x: np.where(x > 0, np.sin(x), np.where(x < 0, np.sin(x), 0)), np.sin),
    "max_and_min": (
        lambda x: sum(np.exp(pick(np.stack([x, -2 * x]), 0)) for pick in (np.max, np.min)),
        lambda x: np.exp(x) + np.exp(-2 * x),
    ),
}
X = np.array([0.0, 0.5, 0.0])


def total(function):
    return lambda x: np.sum(function(x) * [1, 2, 3])


def assert_same_derivatives(function, smooth, x, first=FIRST, second=SECOND):
    for routes, plain in ((first, ag.grad), (second, ag.hessian)):
        for route, transform in routes.items():
            assert_allclose(transform(function)(x), plain(smooth)(x), 1e-12, 1e-14, err_msg=route)


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_functions(name):
    # NumPy takes the slopes from the two sides of a tie that no comparison holds at.
    compiled = {} if name == "nested" else {"native": lambda f: native(ag.grad(f))}
    assert_same_derivatives(*map(total, SMOOTH[name]), X, FIRST | compiled)


@pytest.mark.parametrize(
    ("up", "down"), list(itertools.combinations_with_replacement(POSITIVE_PARTS, 2))
)
def test_any_two_spellings_of_the_positive_part(up, down):
    def function(x):
        return np.exp(POSITIVE_PARTS[up](x - 1)) / np.exp(POSITIVE_PARTS[down](1 - x))

    first = {route: FIRST[route] for route in ("reverse", "forward", "vmap_of_grad")}
    assert_same_derivatives(
        total(function), total(lambda x: np.exp(x - 1)), X + 1, first, {"": ag.hessian}
    )


def test_two_variables_that_are_equal():
    def log_sum(x):
        return np.maximum(x[0], x[1]) + np.log1p(np.exp(-abs(x[0] - x[1])))

    second = {**SECOND, "native": lambda f: native(ag.hessian(f))}
    assert_same_derivatives(log_sum, ag.logsumexp, np.ones(2), second=second)


@pytest.mark.parametrize("name", ["sigmoid", "parts", "even_by_maximum"])
def test_a_regression_from_zero_weights(name):
    rows = np.random.default_rng(0).normal(size=(5, 2))
    losses = [lambda w, s=s: np.sum(np.exp(s(rows @ w))) for s in SMOOTH[name]]
    assert_same_derivatives(*losses, np.zeros(2))


@pytest.mark.parametrize("seed", range(6))
def test_compositions(seed):
    names = np.random.default_rng(seed).choice(
        [name for name in SMOOTH if name != "max_and_min"], 2
    )
    functions = [
        total(lambda x, inner=inner, outer=outer: outer(inner(x * x[0]) + x * [0, 1, 1]))
        for inner, outer in zip(*map(SMOOTH.get, names), strict=True)
    ]
    assert_same_derivatives(*functions, X, {"": ag.grad}, {"": SECOND["vmap"]})


def test_kinks_follow_a_python_branch():
    def function(x):
        rising = x >= 0
        decay = np.exp(-abs(x))
        return 1 / (1 + decay) if rising else decay / (1 + decay)

    x = ag.Tensor(0.0)
    function(x).backward()
    assert x.grad == ag.grad(function)(0.0) == 0.25
    assert ag.grad(ag.grad(ag.grad(function)))(0.0) == pytest.approx(-0.125)


@pytest.mark.parametrize(
    ("transform", "name"), [(ag.grad, "softplus"), (forward, "softplus"), (ag.hessian, "even")]
)
def test_within_a_scan_and_a_checkpoint(transform, name):
    def looped(activation):
        return lambda w: ag.scan(lambda y, x: (y * activation(w * x), None), 1.0, X + 1)[0]

    kinked, smooth = map(looped, SMOOTH[name])
    w = np.float64(0)
    want = transform(smooth)(w)
    assert_allclose(ag.jit(transform(kinked))(w), want)
    assert_allclose(ag.vmap(transform(kinked))(w[None]), want)
    assert_allclose(transform(ag.checkpoint(kinked))(w), want)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.maximum(x, 0), 0.5),
        (np.abs, 0),
        (lambda x: np.where(x > 0, x, 0), 0),
        (lambda x: np.where(x >= 0, x, 0), 1),
        (lambda x: np.clip(x, 0, 1), 0.5),
        (lambda x: np.maximum(x, 0) + 0.2 * np.minimum(x, 0), 0.6),
        (lambda x: np.where(x > 0, np.sqrt(x), np.where(x < 0, x * x, 0)), 0),
    ],
)
def test_true_kinks_keep_their_convention(function, slope):
    for route, transform in FIRST.items():
        got = transform(lambda x: np.sum(function(x)))(np.zeros(1))
        assert got == pytest.approx(slope), route


def test_a_real_kink_is_the_same_unrolled_and_in_a_compiled_loop():
    def peak(x):
        return ag.scan(lambda top, y: (np.maximum(top, y), None), x[0], x[1:])[0] ** 2

    x = np.ones(3)
    assert_allclose(ag.grad(peak)(x), [0.5, 0.5, 1])
    for transform in (ag.grad, forward, ag.hessian):
        assert_allclose(native(transform(peak))(x), transform(peak)(x))


def network(w):
    hidden = np.eye(2)
    for layer in w.reshape(3, 3, 2):
        hidden = np.maximum(hidden @ layer[:2] + layer[2], 0)
    return np.sum(np.clip(hidden, -1, 1) ** 2 - hidden)


def test_a_network_at_exact_zeros_stays_finite():
    for transform in (*FIRST.values(), ag.hessian, SECOND["jit"]):
        assert np.isfinite(transform(network)(np.zeros(18))).all()


@pytest.mark.parametrize("transform", [ag.grad, ag.hessian])
def test_a_network_looks_for_no_ties(transform):
    def loss(w):
        hidden = np.eye(2)
        for layer in w.reshape(3, 3, 2):
            hidden = np.maximum(hidden @ layer[:2] + layer[2], 0)
        return np.sum(hidden**2)

    graph = capture(lambda w: [transform(loss)(w)], [((18,), np.dtype(float))])
    doubts = [node.inputs[0].value for node in graph.nodes if node.primitive is recheck]
    assert doubts
    assert all(doubt is np.False_ for doubt in doubts)


def test_the_tape_forgets_the_ties_of_earlier_steps():
    x = ag.Tensor(np.array([0.0, 1.0]))
    for _ in range(5):
        np.sum(np.where(x > 0, x, 0)).backward()
        x.value[1] += 1
    assert len(TAPE.comparisons) == 1
