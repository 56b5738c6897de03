"""Under every transform, a function takes the branches that it takes on plain numbers."""

import contextlib
import functools
import itertools
import math
import numbers
import random
from collections.abc import Iterable, Sized
from dataclasses import InitVar, dataclass, field

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import autograd_core.numpy as anp
import mlp

X = np.array([0.5, 1.5, 2.5])
pytestmark = pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")


def _matched(x):
    match x:
        case float():
            return "float"
        case np.ndarray(ndim=1):
            return "vector"
    return "other"


@functools.singledispatch
def _dispatched(x):
    return "other"


_dispatched.register(np.ndarray, lambda x: "array")
_dispatched.register(float, lambda x: "float")
KINDS = (np.ndarray, float, np.generic, np.float32, numbers.Real, Iterable, Sized, pd.Series)


def _answers(x):
    asked = [hasattr(x, "shape"), hasattr(x, "__len__"), getattr(x, "ndim", None)]
    others = [np.isscalar(x), np.iterable(x), _matched(x), _dispatched(x)]
    return [isinstance(x, kind) for kind in KINDS] + asked + others


DERIVATIVES = {
    "grad": lambda f, x: ag.grad(f)(x),
    "hessian": lambda f, x: ag.hessian(f)(x),
    "jvp": lambda f, x: ag.jvp(f, (x,), (x,)),
    "vjp": lambda f, x: ag.vjp(f, x),
    "jit of grad": lambda f, x: ag.jit(ag.grad(f))(x),
    "cond": lambda f, x: ag.grad(lambda x: ag.cond(True, f, f, x))(x),
}
STEPS = [
    lambda x: x,
    lambda x: 2 * -x / 3 + abs(x) ** 2,
    lambda x: x * np.float64(2),
    lambda x: x * X,
    np.sum,
    np.abs,
]


@pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
@pytest.mark.parametrize("x", [2.0, np.float32(2), np.array(2.0), X, pd.Series(X)], ids=type)
def test_type_tests_answer_as_for_the_value(derive, x):
    seen = []

    def f(x):
        seen.append([_answers(step(x)) for step in STEPS])
        return np.sum(x)

    f(x)
    derive(f, x)
    assert seen[-1] == seen[0]


def test_type_tests_in_slices_and_steps():
    def f(x):
        return x * (2 if isinstance(x, np.ndarray) else 3) * (5 if np.isscalar(x) else 7)

    for xs, slope in ((X, 15), (X[:, None], 14)):
        for mapped in (ag.vmap(f), lambda xs: ag.scan(lambda c, x: (c, f(x)), 0.0, xs)[1]):
            gradient = ag.grad(lambda xs, mapped=mapped: np.sum(mapped(xs)))
            assert_array_equal([gradient(xs), ag.jit(gradient)(xs)], slope)


def test_code_for_arrays_takes_a_python_float():
    def f(x, reduction="mean"):
        y = x * x * (x > 0).astype(float)
        return (x.mean() if reduction == "mean" and (x > 0).all() else x.sum()) + y

    assert ag.grad(f)(1.0) == ag.jit(ag.grad(f))(1.0) == 3


def test_a_tensor_is_still_a_tensor():
    assert ag.grad(lambda x: x * isinstance(x, ag.Tensor))(1.0) == 1
    assert ag.grad(lambda x: x.reshape(1).sum() * x.size)(1.0) == 1
    assert not isinstance(ag.Tensor(X) * 2, np.ndarray)


@pytest.mark.parametrize("x", [X, pd.Series(X)], ids=type)
def test_an_array_is_compared_with_none_by_elements(x):
    assert_array_equal(ag.grad(lambda x: x[x != None][1] * math.trunc(x[2]))(x), [0, 2, 0])  # noqa: E711


def test_numpys_own_type_tests_go_as_for_an_array():
    def f(x):
        return np.polynomial.polynomial.polyval(x, np.arange(6.0).reshape(2, 3))

    assert_allclose(ag.vjp(f, X)[0], f(X))


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit, lambda f: lambda x: ag.grad(f)(x)])
def test_comparisons_of_python_floats_count(wrap):
    def f(x, k=0.5):
        return x**2 * ((x > 0) + (x > k) + ((x > 0) - (x < 0)))

    assert wrap(ag.grad(f))(1.0) == 6


def _caught(call, kind=Exception):
    def f(x):
        try:
            call(x)
        except kind:
            return 0 * x
        return x

    return f


def _suppressed(x):
    with contextlib.suppress(TypeError):
        return x * math.exp(x)
    return x


SWALLOWING = [
    _caught(float, TypeError),
    _caught(math.exp),
    _caught(lambda x: np.trim_zeros(x * X)),
    _caught(lambda x: X.copy().__setitem__(0, x), ValueError),
    _caught(lambda x: scipy.stats.norm.cdf(x)),
    _caught(lambda x: scipy.optimize.brentq(lambda y: y - x, 0, 9)),
    _caught(lambda x: x.is_integer()),
    _caught(lambda x: ag.grad(lambda y: y * float(x))(1.0)),
    lambda x: x * np.array_equal([x, x], [2, 2]),
    _suppressed,
]


@pytest.mark.parametrize("f", SWALLOWING)
@pytest.mark.parametrize("derive", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_swallowed_error_surfaces(f, derive):
    assert f(2.0)
    with pytest.raises((TypeError, AttributeError), match=r"caught this at .*, line \d+"):
        derive(f, 2.0)


def test_errors_that_numbers_meet_too_may_be_caught():
    def aware(x):
        try:
            return x * float(x)
        except ag.ConversionError:
            return x * x.value

    assert ag.grad(aware)(2.0) == 2
    singular = _caught(lambda x: anp.linalg.inv([[x, x], [x, x]]), np.linalg.LinAlgError)
    for f in (singular, _caught(len), _caught(lambda x: x.tobytes()), _caught(lambda x: x.keys)):
        assert ag.value_and_grad(f)(2.0) == (f(2.0), 0)
    assert ag.grad(lambda x: anp.sum([x, x]))(2.0) == 2


def test_an_installed_library_may_probe():
    code = "def twice(x):\n try: return 2 * float(x)\n except TypeError: return 2 * x"
    exec(compile(code, "site-packages/library.py", "exec"), library := {})
    assert ag.grad(lambda x: library["twice"](x))(1.0) == 2


@pytest.mark.parametrize("rows", [5, 200])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
@pytest.mark.filterwarnings("error")
def test_shuffling_rows(make, rows):
    def f(w):
        plain = anp.arange(2.0 * rows).reshape(rows, 2)
        traced = w * plain
        make(0).shuffle(plain)
        make(1).shuffle(traced)
        return anp.stack([w * plain, traced])

    assert_array_equal(ag.jvp(f, (1.0,), (1.0,)), [f(1.0)] * 2)


SINGLE = np.float32([1.26, 2.675])
SAME_TYPES = [
    lambda x, k: ag.while_loop(lambda c: c > 5, lambda c: c * x[0], 0.5) * x,
    lambda x, k: ag.while_loop(lambda c: c < 5, lambda c: c * k, 0.5) * x,
    lambda x, k: ag.while_loop(lambda c: c < 5 * k, lambda c: c + 1, 0),
    lambda x, k: ag.cond(x[0] > 0, lambda: 1.0, lambda: x[0]) * x,
    lambda x, k: ag.cond(x[0] > 0, lambda: 1.0, lambda: k),
    lambda x, k: (x > 0) ** 2,
    lambda x, k: (x[0] > 0) ** 2,
    lambda x, k: np.power(x > 0, 2),
    lambda x, k: np.round(x, 2) * round(k),
    lambda x, k: np.round(x > 0),
    lambda x, k: np.clip(k, x, 2),
    lambda x, k: np.percentile(x, k),
    lambda x, k: np.deg2rad(x.astype(np.int16)),
    lambda x, k: scipy.special.xlogy(k, x),
    lambda x, k: scipy.special.boxcox(k, x),
    lambda x, k: scipy.special.boxcox(x.astype(np.int8) + 1, k),
    lambda x, k: np.sort_complex(x.astype(np.int8)),
    lambda x, k: np.histogram2d(x, x, 2)[1],
    lambda x, k: np.histogram2d(x, x, 2, [(0, 3), (0, 4)])[1],
    lambda x, k: np.quantile(x > 2, 1),
    lambda x, k: np.all(k > 0),
    lambda x, k: np.any(k < 0),
]


@pytest.mark.parametrize("f", SAME_TYPES)
@pytest.mark.filterwarnings("error::autograd_core.CompileWarning")
def test_compiled_results_have_the_plain_types(f):
    want, got = f(SINGLE, 1.5), ag.jit(f)(SINGLE, 1.5)
    assert type(got) is type(want)
    assert_allclose(got, want, rtol=1e-6, strict=True)


@pytest.mark.parametrize("size", [3, 12])
def test_a_nan_in_a_matrix_spreads_as_in_numpy(size):
    def f(a):
        return np.hstack([np.linalg.inv(a).ravel(), np.linalg.solve(a, a[1]), np.linalg.det(a)])

    compiled = ag.jit(f)
    for place, bad in itertools.product([(0, 0), (0, -1), (-1, -1)], [np.nan, np.inf]):
        a = np.eye(size)
        a[place] = bad
        with np.errstate(all="ignore"):
            assert_array_equal(compiled(a), f(a))


@dataclass
class Gaussian:
    log_width: float
    centres: np.ndarray

    def __post_init__(self):
        assert self.log_width < 9
        self.width, self.count = np.exp(self.log_width), len(self.centres)
        self.offset = np.zeros(self.count)


@dataclass(frozen=True, slots=True)
class Converting:
    log_width: float
    width: float = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "width", math.exp(self.log_width))


@pytest.mark.parametrize("point", [Gaussian(0, X), Converting(0.0)], ids=type)
def test_a_value_derived_in_post_init_is_refused(point):
    def f(p):
        return (p["model"].width - 2) ** 2

    for derive in (
        ag.grad(f),
        ag.jit(ag.grad(f)),
        ag.hessian(f),
        functools.partial(mlp.minimize, f),
    ):
        with pytest.raises(ag.UnsupportedError, match=r"\.width .* property"):
            derive({"model": point})


def test_post_init_may_derive_a_value_for_some_instances_only():
    @dataclass
    class Floored:
        w: float

        def __post_init__(self):
            self.v = max(self.w, 1.0)

    slope = ag.grad(lambda p: p.w * p.v)
    assert slope(Floored(0.5)).w == 1
    with pytest.raises(ag.UnsupportedError, match="__post_init__"):
        slope(Floored(2.0))


def test_what_post_init_stores_of_its_own_is_a_variable():
    @dataclass
    class Layer:
        size: int
        rate: float
        seed: InitVar[int] = 0

        def __post_init__(self, seed):
            self.weights = np.random.default_rng(seed).normal(size=self.size) / np.sqrt(self.size)

    def f(p):
        return np.sum(p.centres * p.log_width + p.offset) / p.count

    for gradient in (ag.grad(f), ag.jit(ag.grad(f))):
        found = gradient(Gaussian(1.0, X))
        assert_allclose([found.log_width, found.width, *found.offset], [1.5, 0, *[1 / 3] * 3])
    curvature = ag.hessian(lambda p: p.rate * p.weights @ p.weights)(Layer(2, 3.0))
    assert_allclose(curvature.weights.weights, 6 * np.eye(2))


@dataclass
class Converted:
    w: np.ndarray

    def __post_init__(self):
        self.w = np.asarray(self.w, float)
        self.scale, self.grid = 2.0, np.linspace(0, 1, len(self.w))
        self.shares, self.gap = self.w / self.w.sum(), self.w[1] - self.w[0]


def test_post_init_may_convert_its_fields_and_store_constants():
    found = ag.grad(lambda p: p.scale * p.w @ p.grid)(Converted([1, 1, 1]))
    assert_array_equal(found.w, [0, 1, 2])
    for f in (lambda p: p.shares[0], lambda p: p.gap):
        with pytest.raises(ag.UnsupportedError, match="property"):
            ag.grad(f)(Converted([1, 1, 1]))


def _reciprocal(x):
    try:
        return 1 / (x - 1)
    except ZeroDivisionError:
        return 3 * x


def _bare_handler(x):
    try:
        return (lambda: (x - 1) ** -1)()
    except:  # noqa: E722
        return 3 * x


@pytest.mark.parametrize("f", [_reciprocal, _bare_handler])
def test_a_handler_meets_pythons_division_by_zero(f):
    for gradient in (ag.grad(f), ag.jit(ag.grad(f))):
        assert [gradient(x) for x in (2.0, 2.0, 1.0, 1.0, 3.0)] == [-1, -1, 3, 3, -0.25]
    assert [ag.grad(ag.grad(lambda x: x * f(x)))(x) for x in (1.0, 2.0)] == [6, 2]


def test_without_a_handler_a_division_by_zero_can_be_discarded():
    with np.errstate(divide="ignore"):
        assert ag.grad(lambda x: np.where(x > 0.5, 1 / x, 2 * x))(0.0) == 2


def test_a_set_finds_a_number_by_its_value():
    def f(x):
        return x * (2 if x in {0, 1} else 3)

    for both in (ag.value_and_grad(f), ag.jit(ag.value_and_grad(f))):
        assert [both(x)[0] for x in (0.5, 0.5, 1.0)] == [1.5, 1.5, 2]
    with pytest.raises(ag.ConversionError, match=r"x\.value"):
        ag.grad(lambda x: x * {1.0: 2}.get(x, 3))(1.0)


def test_a_cache_keeps_the_graph():
    cached, memo = functools.cache(lambda x, n: x**n), {}

    def remembered(x, n):
        if (x, n) not in memo:
            memo[x, n] = x**n
        return memo[x, n]

    assert cached(2.0, 3) == 8
    for power in (cached, remembered):
        for _ in range(2):
            assert ag.grad(lambda x, power=power: power(x, 3) + power(x, 3))(2.0) == 24
        assert power(2.0, 3) == 8


def test_a_rule_may_compute_with_a_python_float_that_it_closes_over():
    def f(x):
        @ag.custom_vjp
        def double(y):
            return 2 * y

        double.defvjp(lambda y: (2 * y, None), lambda _, g: (g * (x * 0 + 2),))
        return double(x)

    assert ag.grad(f)(1.0) == 2


@pytest.mark.parametrize("mode", ["full", "same"])
@pytest.mark.parametrize("width", [4, 19])
def test_a_nan_in_a_kernel_stays_out_of_the_margins(mode, width):
    a, v = np.arange(25.0), np.arange(1.0, width + 1)
    v[-1] = np.nan
    for slide in (np.convolve, np.correlate):
        f = functools.partial(slide, mode=mode)
        assert_allclose([ag.vjp(f, a, v)[0], ag.jit(f)(a, v)], [f(a, v)] * 2)
    slopes = ag.grad(lambda a, v: np.convolve(a, v)[0], (0, 1))(a + 2, v)
    assert_array_equal(np.hstack(slopes), np.hstack([np.eye(25)[0], 2 * np.eye(width)[0]]))


@pytest.mark.parametrize("p", [[0.0, 1, 2], [0.0, 0], [3.0, 0]])
def test_polymul_drops_the_leading_zeros_that_have_no_slope(p):
    want = np.polymul(p, X)
    assert_array_equal(ag.vjp(lambda q: np.polymul(p, q), X)[0], want, strict=True)
    assert_array_equal(ag.jit(np.polymul)(np.array(p), X), want, strict=True)
    assert ag.grad(lambda p: np.polyval(np.polymul(p, X), 1))(np.array(p))[0] == X.sum()


FORTRAN_COPIES = [
    lambda x: x.copy(order="F"),
    lambda x: np.copy(x, order="F"),
    lambda x: anp.array(x, order="F"),
    lambda x: anp.asarray(x, order="F"),
]


@pytest.mark.parametrize("copy", FORTRAN_COPIES)
def test_a_copy_in_fortran_order_shares_its_memory_as_in_numpy(copy):
    def f(x, order):
        y = copy(x)
        y.ravel(order)[1] = 0
        return np.sum(y * x)

    x = np.arange(1.0, 7).reshape(2, 3)
    assert ag.value_and_grad(f)(x, "F")[0] == ag.jit(f)(x, "F") == f(x, "F")
    assert ag.jit(f)(x, "C") == f(x, "C")
    with pytest.raises(ag.UnsupportedError, match="share its memory"):
        ag.grad(f)(x, "C")
