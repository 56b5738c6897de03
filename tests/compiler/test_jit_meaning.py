"""Type tests, identity, exceptions and error states act under jit as in the plain function."""

import collections.abc
import contextlib
import functools
import numbers
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.spatial
import scipy.special
import scipy.stats
from numpy.random import default_rng
from numpy.testing import assert_allclose

import autograd_core as ag
from tests.compiler.calls import runs_natively

pytestmark = pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")

X = np.array([0.5, -1.0, 2.0])
REAL = (int, float)


def outcome(function, *args):
    try:
        return repr(np.round(function(*args), 10))
    except Exception as error:
        return type(error)


def assert_alike(function, *calls, transform=ag.jit):
    transformed = transform(function)
    for args in [each for each in calls for _ in range(3)] * 2:
        assert outcome(transformed, *args) == outcome(function, *args)
    return transformed


def by_pattern(value):
    match value:
        case float():
            return 1
        case np.ndarray(ndim=1):
            return 2
    return 3


@functools.singledispatch
def by_dispatch(value):
    return 1


by_dispatch.register(np.ndarray, lambda value: 2)


def by_trying(value):
    try:
        return len(value.shape)
    except AttributeError:
        return 7


VALUES = [1.5, np.float64(1.5), np.float32(1.5), np.array(1.5), X]
ANSWERED = [
    lambda v: isinstance(v, np.ndarray),
    lambda v: isinstance(v, REAL),
    lambda v: isinstance(2 * v, numbers.Real),
    lambda v: isinstance({"k": [v]}["k"][0], float),
    lambda v: v.__class__ is float,
    np.isscalar,
    by_pattern,
    by_dispatch,
]
ASKED_OF_THE_PLAIN_FUNCTION = [
    lambda v: type(v) is float,
    lambda v: type([v][0]) in (float, np.ndarray),
    lambda v: sum(kind is float for kind in map(type, [v])),
    lambda v: sum([type(each) is float for each in [v]]),
    lambda v, kind_of=type: kind_of(v) is float,
    lambda v: len(type(v).__name__),
    lambda v: hasattr(v, "shape"),
    lambda v: hasattr(v, "__len__"),
    lambda v: getattr(v, "ndim", 5),
    lambda v: isinstance(v, collections.abc.Iterable),
    lambda v: isinstance(v, ag.Tensor),
    lambda v: (np.ndim(v) or v > 0) is True,
    by_trying,
]


@pytest.mark.parametrize("test", ANSWERED + ASKED_OF_THE_PLAIN_FUNCTION)
@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_type_tests(test, value):
    compiled = assert_alike(lambda v: (1 + test(v)) * v, (value,))
    assert runs_natively(compiled, value) or test not in ANSWERED


def test_identity_of_arguments():
    options = {"k": 1.0}
    kernel = assert_alike(lambda a, b: a * b + (a is b), (X + 1, X + 1), (X, X))
    assert runs_natively(kernel, X + 1, X + 1)
    assert_alike(lambda a: a + (a is X), (X.copy(),), (X,))
    assert_alike(lambda p: p["k"] + (p is options), (dict(options),), (options,))


def test_adding_to_an_argument_without_axes_reaches_the_caller():
    def f(a):
        a += 1

    a = np.array(1.0)
    ag.jit(f)(a)
    assert a == 2


def tests_for_definiteness(a):
    try:
        np.linalg.cholesky(a * np.eye(2))
    except np.linalg.LinAlgError:
        return 100 + a
    return a


def tries_again(a):
    try:
        return np.linalg.inv(np.maximum(a, 0) * np.eye(2))[0, 0]
    except np.linalg.LinAlgError:
        return 100 + a


def checks_an_index(a):
    with contextlib.suppress(IndexError):
        (a * X)[np.where(a > 0, 0, 5)]
        return a
    return 100 + a


def raises_on_faults(a):
    try:
        with np.errstate(all="raise"):
            np.log(a)
    except FloatingPointError:
        return 100 + a
    return a


def raises_on_underflow(a):
    with np.errstate(under="raise"):
        return np.exp(800 * a - 800)


def turns_warnings_to_errors(a):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return np.sqrt(a)
        except RuntimeWarning:
            return 100 + a


tests_for_definiteness.__test__ = False
FALLIBLE = [
    tests_for_definiteness,
    tries_again,
    checks_an_index,
    raises_on_faults,
    raises_on_underflow,
    turns_warnings_to_errors,
    lambda a: (np.linalg.cholesky(a * np.eye(2)), a)[1],
]


@pytest.mark.parametrize("f", FALLIBLE)
def test_errors_are_raised_and_caught_as_in_the_plain_function(f):
    good, bad = np.float64(1.5), np.float64(-1)
    assert runs_natively(assert_alike(f, (good,), (bad,)), good)
    assert_alike(f, (bad,), (good,))
    assert_alike(ag.grad(f), (good,), (bad,))


@pytest.mark.parametrize("f", FALLIBLE)
def test_errors_within_vmap_and_scan(f):
    def looped(xs):
        return np.stack([f(x) for x in xs])

    calls = (np.array([1.0, 1.5]),), (np.array([1.0, -1.0]),)
    assert_alike(looped, *calls, transform=lambda _: ag.vmap(f))
    assert_alike(looped, *calls, transform=lambda _: ag.jit(ag.vmap(f)))
    assert_alike(lambda xs: ag.scan(lambda _, x: (None, f(x)), None, xs)[1], *calls)


@pytest.mark.parametrize(
    ("f", "bad"),
    [
        (lambda k: 1 / k, 0.0),
        (lambda k: 3.0 % k, 0.0),
        (lambda k: k**2, 1e200),
        (lambda k: k**0.5, -4.0),
    ],
)
def test_pythons_floats_keep_their_errors(f, bad):
    assert runs_natively(assert_alike(f, (2.0,), (bad,)), 2.0)


@pytest.mark.parametrize(
    ("f", "state"), [(np.log, np.errstate), (scipy.special.gammaln, scipy.special.errstate)]
)
def test_the_callers_error_state(f, state):
    compiled = assert_alike(lambda x: f(x), (abs(X),))
    with state(all="raise"):
        assert outcome(compiled, 0 * X) is outcome(f, 0 * X)
        assert_allclose(compiled(abs(X) + 5), f(abs(X) + 5))
    assert runs_natively(compiled, abs(X))


def test_a_warning_that_the_caller_makes_an_error_is_caught():
    def f(a):
        try:
            return np.sqrt(a)
        except RuntimeWarning:
            return 100 + a

    compiled = assert_alike(f, (X**2,))
    with warnings.catch_warnings(action="error"):
        for x in [X**2] * 3 + [X]:
            assert_allclose(compiled(x), f(x))
        assert runs_natively(compiled, X**2)


def test_identity_of_a_comparison_under_a_derivative():
    assert_alike(ag.grad(lambda a: a * (2 if (a > 0) is np.True_ else 3)), (np.float64(1),))


def test_scipys_error_state_within_the_function():
    def f(x):
        with scipy.special.errstate(all="raise"):
            return scipy.special.erfcx(x)

    assert_alike(f, (X,), (X - 100,))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_a_timeout_is_not_taken_for_the_functions_own_error():
    def time_out(*_):
        raise TimeoutError

    compiled = ag.jit(lambda x: np.sum(np.exp(-((x[:, None] - x) ** 2))))
    x = np.linspace(0, 1, 1_000_000)  # a plain call would be a MemoryError
    compiled.report(x)
    before = signal.signal(signal.SIGALRM, time_out)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(TimeoutError):
            compiled(x)
    finally:
        signal.signal(signal.SIGALRM, before)


FRAME = pd.DataFrame({"x": X, "group": list("aab")})
FROZEN = scipy.stats.t(3)


@pytest.mark.parametrize(
    "constant",
    [
        lambda: FRAME.groupby("group").x.mean().sum(),
        lambda: FRAME.apply(lambda row: row.x, axis=1).to_numpy(),
        lambda: scipy.stats.norm.ppf(0.975) * FROZEN.pdf(X),
        lambda: scipy.integrate.quad(lambda t: t * X[0], 0, 1)[0],
        lambda: scipy.spatial.distance.cdist(X[:, None], X[:, None])[0],
        lambda: np.polynomial.Polynomial([1, 2])(X) * np.r_[1, 2, 3],
        lambda: default_rng(0).normal(size=3),
    ],
)
def test_pure_library_calls_on_constants_compile(constant):
    compiled = ag.jit(lambda x: x * constant())
    for _ in range(3):
        assert_allclose(compiled(X), X * constant())
        np.random.random()
    assert runs_natively(compiled, X)


def test_writes_to_local_arrays_and_containers_compile_at_once():
    def f(x):
        y, total, parts = np.zeros(3, like=x), 0.0, {"all": []}
        for k in range(3):
            y[k] = X[k] * x[k]
            y[k] += X[k]
            total += X[k] * x[k]
            parts["all"].append(total)
        y += np.dot(x, X) * np.where(x > 0, x, X) + np.einsum("i,i", x, X) * np.interp(x, X, X)
        y += np.tanh(x).reshape(len(X), -1).dot(X[:1]) + sum(
            a * b for a, b in zip(x, X, strict=True)
        )
        with np.errstate(all="ignore"):
            return y + np.stack(parts["all"])

    assert "native" in ag.jit(f).report(X + 1)
