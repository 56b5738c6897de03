"""grad, jvp, vjp, vmap, jacobian, hessian and hvp: their results, nesting and errors."""

import itertools
import tracemalloc
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.transforms import jacobians

X = np.array([0.3, -1.1, 0.8])
A = np.random.default_rng(0).normal(size=(4, 3))


def _through_scan(f):
    return lambda x: ag.scan(lambda total, w: (total + w * f(x), None), 0.0, np.ones(2) / 2)[0]


def _through_jacobian(f):
    return lambda x: ag.jacobian(lambda v: f(v[1]) * np.ones(3))(x * np.ones(2))[2, 1]


# Each takes a scalar function to one of the same kind, and differentiates it this many times.
TRANSFORMS = {
    "grad": (ag.grad, 1),
    "jvp": (lambda f: lambda x: ag.jvp(f, (x,), (2.0,))[1] / 2, 1),
    "jacobian": (_through_jacobian, 1),
    "hvp": (lambda f: lambda x: ag.hvp(f)(x, 1.0), 2),
    "vmap": (lambda f: lambda x: ag.vmap(f)(x * np.array([0.5, 1.0]))[1], 0),
    "checkpoint": (ag.checkpoint, 0),
    "scan": (_through_scan, 0),
}


@pytest.mark.parametrize(("outer", "middle"), list(itertools.product(TRANSFORMS, repeat=2)))
def test_any_three_transforms_nest(outer, middle):
    for inner in TRANSFORMS:
        f, order = (lambda x: x * np.exp(2 * x)), 0
        for name in (inner, middle, outer):
            transform, times = TRANSFORMS[name]
            f, order = transform(f), order + times
        assert_allclose(f(0.3), 2.0**order * np.exp(0.6) * (0.3 + order / 2), rtol=1e-12)


def test_nested_derivatives_are_not_confused():
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ag.grad(lambda x: x * ag.grad(lambda y: x * y)(x))(3.0) == 6
    assert ag.grad(lambda x: ag.grad(lambda y: x)(x))(3.0) == 0
    assert ag.jvp(lambda x: x * ag.jvp(lambda y: x + y, (x,), (x,))[1], (3.0,), (1.0,))[1] == 6
    assert ag.grad(lambda x, y: x * y * y, (0, 1))(X[0], X[0]) == (X[0] ** 2, 2 * X[0] ** 2)


def test_a_pullback_can_be_reused_batched_and_differentiated():
    _, pullback = ag.vjp(lambda x: A @ x, X)
    assert_allclose(ag.vmap(pullback)(np.eye(4))[0], A)
    assert_allclose(ag.jacobian(lambda v: pullback(v)[0])(np.ones(4)), A.T)


Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True, slots=True)
class Layer:
    weights: np.ndarray
    bias: float

    def __post_init__(self):
        assert isinstance(self.bias, float)


def test_gradients_have_the_form_of_their_containers():
    def f(p):
        layer, pair = p["layers"][0], p["pair"]
        return np.sum(layer.weights * layer.bias) + pair.first * pair.second[0]

    params = OrderedDict(layers=[Layer(X, 2.0)], pair=Pair(3, (5.0,)), unused=X, nothing=None)
    g = ag.grad(f)(params)
    assert type(g) is OrderedDict
    assert type(g["layers"]) is list
    assert (g["pair"], g["nothing"], g["layers"][0].bias) == (Pair(5, (3,)), None, X.sum())
    assert_array_equal([g["layers"][0].weights, g["unused"]], [[2, 2, 2], [0, 0, 0]])


def test_dicts_are_matched_by_key():
    point, direction = {"a": 1.0, "b": 1.0}, {"b": 10.0, "a": 1.0}
    assert ag.jvp(lambda p: p["a"] + 2 * p["b"], (point,), (direction,))[1] == 21


def test_a_list_of_numbers_can_be_used_as_a_list_or_as_an_array():
    assert ag.grad(lambda x: (x + x)[2] * len(x))([1, 2]) == [2, 0]
    assert_allclose(
        ag.grad(lambda x: np.sum(np.sin(x) * x))([0.0, 2.0])[1], np.sin(2) + 2 * np.cos(2)
    )
    assert ag.grad(lambda x: np.sum(np.eye(2) @ x + [x[0][0], 1]))([[1, 2], [3, 4]]) == [
        [3, 1],
        [1, 1],
    ]


def test_a_list_of_numbers_is_an_array_where_it_has_to_be():
    assert_array_equal(
        ag.vmap(lambda row, k: row.sum() * k[1], (0, None))([[1, 2], [3, 4]], [0, 2]), [6, 14]
    )
    assert ag.scan(lambda total, x: (total + x, None), 0, [1.0, 2.0])[0] == 3
    assert ag.hvp(lambda x: x[0] * x[1])([1.0, 2.0], np.array([3.0, 4.0])) == [4, 3]


def test_a_plain_array_is_indexed_by_a_mapped_index_as_the_error_says():
    with pytest.raises(ag.ConversionError, match=r"np.asarray\(a, like=t\)\[t\]"):
        ag.vmap(lambda k: X[k])([2, 0])
    assert_array_equal(ag.vmap(lambda k: np.asarray(X, like=k)[k])([2, 0]), X[[2, 0]])


EVERY_DERIVATIVE = {
    "grad": lambda f, x: ag.grad(f)(x),
    "jvp": lambda f, x: ag.jvp(f, (x,), (np.ones(3),))[1],
    "hessian": lambda f, x: ag.hessian(f)(x),
    "hvp": lambda f, x: ag.hvp(f)(x, [1, 2, 3]),
    "tall jacobian": lambda f, x: ag.jacobian(lambda x: f(x) * np.ones(5, x.dtype))(x),
    "vmap": lambda f, x: ag.vmap(ag.grad(ag.checkpoint(f)))(x[None]),
}


@pytest.mark.parametrize("derivative", EVERY_DERIVATIVE.values(), ids=EVERY_DERIVATIVE)
def test_float32_is_kept_and_integers_are_floats(derivative):
    def f(x):
        return np.mean(np.maximum(np.tanh(0.5 * x), 0) ** 2) + np.max(x[1:] / 3) * x[[0, 0]].sum()

    expected = derivative(f, np.array([1.0, 2, 3]))
    single = derivative(f, np.array([1, 2, 3], np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, expected, rtol=1e-5)
    for dtype in (int, np.uint8, ">f8"):
        assert_array_equal(derivative(f, np.array([1, 2, 3], dtype)), expected, strict=True)


def test_a_python_float_is_differentiated_in_float64_under_jit_too():
    gradient = ag.grad(lambda a, x: np.sum(np.sin(a * x)))
    x = np.abs(X).astype(np.float32)
    assert_allclose(ag.jit(gradient)(0.1, x), gradient(0.1, x), rtol=1e-14)


def test_results_share_no_memory():
    x, y = X.copy(), X.copy()
    value, pullback = ag.vjp(lambda x, y: x + y, x, y)
    results = [x, y, value, *pullback(x), *ag.jvp(lambda x: x, (x,), (y,)), ag.vmap(lambda x: x)(x)]
    results += ag.jacobian(lambda x, y: x + y, (0, 1))(x, y)
    results += ag.grad(lambda x, y: np.sum(x + y), (0, 1))(np.ones(5000), np.ones(5000))
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(results, 2))
    assert all(result.flags.writeable for result in results)


def test_aux_comes_back_plain_and_stays_differentiable_outside():
    g, aux = ag.grad(lambda x: (x * x, {"cube": x**3, "label": "a"}), has_aux=True)(2.0)
    assert (g, aux, type(aux["cube"])) == (4, {"cube": 8, "label": "a"}, np.float64)
    assert ag.grad(lambda x: ag.grad(lambda y: (y, y**3), has_aux=True)(x)[1])(2.0) == 12
    assert ag.hessian(lambda x: (x**3, x), has_aux=True)(2.0) == (12, 2)


def test_hvp_is_the_hessians_product_even_with_a_stopped_gradient():
    def f(x):
        return x[0] * ag.stop_gradient(x[1]) + ag.stop_gradient(x[2]) ** 2 * x[1]

    for each in (f, ag.checkpoint(f)):
        assert_allclose(ag.hvp(each)(X, A[0]), ag.hessian(each)(X) @ A[0])


@pytest.mark.parametrize("outputs", [2, 4])
@pytest.mark.parametrize("budget", [1, 9, 1 << 20])
def test_jacobians_in_either_mode_and_any_chunks(monkeypatch, outputs, budget):
    monkeypatch.setattr(jacobians, "_CHUNK_ELEMENTS", budget)
    B = A[:outputs]
    jacobian = ag.jacobian(lambda x: np.sin(B @ x))
    assert_allclose(jacobian(X), np.cos(B @ X)[:, None] * B)
    assert_allclose(ag.vmap(jacobian)(A)[2], np.cos(B @ A[2])[:, None] * B)
    assert_allclose(ag.jacobian(jacobian)(X), -np.einsum("i,ij,ik->ijk", np.sin(B @ X), B, B))


def test_jacobians_of_containers():
    J = ag.jacobian(lambda p: {"u": p[0] * p[1], "v": 1.0})((X, 2.0))
    assert_array_equal(J["u"][0], 2 * np.eye(3))
    assert_array_equal(J["u"][1], X)
    assert [block.shape for block in J["v"]] == [(3,), ()]


@pytest.mark.parametrize(
    "around", [lambda f: f, ag.jit, lambda f: lambda x: ag.vmap(f)(x[None])[0]]
)
def test_an_infinite_slope_stays_in_its_own_entry(around):
    x = np.array([0.0, 1.0])
    with np.errstate(all="ignore"):
        wide = around(ag.jacobian(np.sqrt))(x)
        tall = around(ag.jacobian(lambda x: np.sqrt(x)[[0, 1, 1]]))(x)
        hessian = around(ag.hessian(lambda x: np.sum(x**1.5)))(x)
    assert_array_equal(wide, [[np.inf, 0], [0, 0.5]])
    assert_array_equal(tall, [[np.inf, 0], [0, 0.5], [0, 0.5]])
    assert_array_equal(hessian, [[np.inf, 0], [0, 0.75]])


@pytest.mark.parametrize(
    ("transform", "f", "size"),
    [
        (ag.hessian, lambda x: np.sum(np.sin(x[1:] * x[:-1])), 2000),
        (ag.jacobian, lambda x: np.tanh(np.concatenate([x, x * x])), 1400),
    ],
)
def test_memory_stays_near_the_size_of_the_result(transform, f, size):
    tracemalloc.start()
    result = transform(f)(np.linspace(0, 1, size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * result.nbytes


def test_vmap_axes_containers_and_keywords():
    def f(pair, shared, scale):
        return {"scaled": pair[0] * pair[1] * scale, "shared": shared + 1}

    mapped = ag.vmap(f, ([-1, None], None), {"scaled": 1, "shared": None})
    result = mapped([A, 2.0], 1.0, scale=X)
    assert_allclose(result["scaled"], 2 * A * X)
    assert result["shared"] == 2
    assert_array_equal(
        ag.vmap(lambda row, k: row[k])(A, np.array([0, -1, 1, 1])), A[range(4), [0, 2, 1, 1]]
    )
    assert_allclose(ag.vmap(ag.vmap(np.multiply, (None, 0)), (0, None))(X, A[0]), np.outer(X, A[0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.grad(np.sin)(X), r"scalar output.*\(3,\)"),
        (lambda: ag.grad(lambda x: (x, x))(1.0), "has_aux"),
        (lambda: ag.grad(lambda x: None)(1.0), "returned None"),
        (lambda: ag.grad(lambda x: "a")(1.0), "must return numbers"),
        (lambda: ag.grad(np.sin, has_aux=True)(1.0), r"\(output, aux\)"),
        (lambda: ag.grad(np.sin, 1)(1.0), "argnums=1"),
        (lambda: ag.grad(np.add, (0, -2))(1.0, 2.0), "twice"),
        (lambda: ag.grad(np.sin)(1j), "holomorphic"),
        (lambda: ag.grad(np.sin)("1"), "Expected numbers"),
        (lambda: ag.grad(3.0), "takes a function"),
        (lambda: ag.jvp(np.sin, X, X), "tuples"),
        (lambda: ag.jvp(np.sin, (X,), (1.0,)), r"shape \(\), but should have \(3,\)"),
        (lambda: ag.vjp(lambda x: (x, x), 1.0)[1](1.0), "tuple with 2 items"),
        (lambda: ag.vmap(np.add)(X, A), r"\[3, 4\]"),
        (lambda: ag.vmap(np.add)(X, 1.0), "in_axes=None"),
        (lambda: ag.vmap(np.sin, None)(X), "at least one"),
        (lambda: ag.vmap(np.sin, out_axes=None)(X), "depends on a mapped"),
        (lambda: ag.vmap(lambda x: x if x > 0 else -x)(X), "np.where"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_cached_property_is_computed_from_the_fields_again():
    @dataclass
    class Noise:
        log_scale: float

        @cached_property
        def scale(self):
            return np.exp(self.log_scale)

    noise = Noise(1.0)
    assert noise.scale == np.e
    assert_allclose(ag.grad(lambda noise: noise.scale)(noise).log_scale, np.e)


@pytest.mark.parametrize(
    "asks",
    [
        lambda x: x * 2 if x > 0 else x,
        lambda x: x * {1.0: 2}[x],
        lambda x: x * np.array([1, 2])[(x > 0) * 1],
        lambda x: ag.checkpoint(lambda y: y * 2 if y > 0 else y)(x),
    ],
)
def test_a_handler_cannot_swallow_the_error_of_a_capture(asks):
    def guarded(x):
        try:
            return asks(x)
        except Exception:
            return 100 * x

    with pytest.raises((ag.UnknownValueError, ag.ConversionError)):
        ag.grad(ag.checkpoint(guarded))(1.0)


def test_a_checkpointed_function_may_catch_its_own_errors():
    def guarded(x):
        try:
            return x * len(repr(x)) * {}["scale"]
        except KeyError:
            return 3 * x

    assert ag.grad(ag.checkpoint(guarded))(1.0) == 3
