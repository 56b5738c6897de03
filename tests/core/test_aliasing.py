"""A write in place reaches whatever it would reach in NumPy, and nothing else."""

import itertools
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.graph.dispatch import REGISTRY, TAKE_LIKE, load_all, spelling
from autograd_core.graph.tree import flatten
from tests.core.numpy_examples import EXAMPLES
from tests.core.supported import array_attributes

SQUARE = np.array([[1.0, 2.0], [3.0, 5.0]])
DERIVED = [
    lambda a: a.conj(),
    lambda a: a.conjugate(),
    np.conj,
    lambda a: np.diff(a, n=0),
    lambda a: np.linalg.matrix_power(a, 1),
    lambda a: np.linalg.matrix_power(a, 2),
    lambda a: np.meshgrid(a[0], a[1], copy=False, sparse=True)[1],
    lambda a: np.meshgrid(a[0], a[1], sparse=True)[1],
    lambda a: a.astype(float, copy=False),
    lambda a: a[0, 1],
    lambda a: a[0, 1, ...],
    lambda a: a[0][..., 1],
    lambda a: a[0, 1, ...][()],
    lambda a: a[0, 1, ...][None],
    lambda a: a[0, 1, ...].T.reshape(1, 1),
    lambda a: a[0, 1, ...].copy(),
    lambda a: a[0, 1, ...].astype(np.float32),
    lambda a: a[0, 1].copy(),
    lambda a: a[0, 1].reshape(()),
    lambda a: a[0, 1].reshape(1),
    lambda a: a[:1, 1:].squeeze(),
    lambda a: a[:1, 1].reshape(()),
    lambda a: np.asarray(a[0, 1, ...], like=a),
    lambda a: np.asarray(a[0, 1], like=a),
    lambda a: np.zeros((), like=a),
    lambda a: np.where(True, a[0, 0], a[1, 1]),
    lambda a: np.sum(a[0, 1, ...]),
    lambda a: np.take(a, 1),
]


@pytest.mark.parametrize("derive", DERIVED)
def test_writes_to_a_result_and_to_its_source(derive):
    def f(x):
        source = x * 1
        first = second = derive(source)
        second += x[0, 0]
        source *= x[1, 1]
        return np.sum(source**2) + 7 * np.sum(first) + 100 * np.sum(second)

    steps = 1e-3 * np.eye(4).reshape(4, 2, 2)
    slopes = [(f(SQUARE + step) - f(SQUARE - step)) / 2e-3 for step in steps]
    value, gradient = ag.value_and_grad(f)(SQUARE)
    assert_allclose([value, ag.vmap(f)(SQUARE[None])[0]], f(SQUARE))
    assert_allclose(gradient.ravel(), slopes, rtol=1e-3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("key", [np.s_[1:], np.s_[:, 1], np.s_[...]])
@pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")
def test_asking_for_an_order_copies_where_numpy_does(order, key):
    def f(x):
        source = x * 1
        np.asarray(source[key], order=order, like=x)[0] = 0
        return np.sum(source)

    assert ag.value_and_grad(f)(SQUARE)[0] == ag.jit(f)(SQUARE) == f(SQUARE)


@pytest.mark.parametrize("make", [float, np.float64, np.array])
def test_an_argument_without_axes_is_changed_only_if_it_is_an_array(make):
    def f(x):
        before = x
        x *= x
        return before * x

    power = 4 if make is np.array else 3
    assert f(make(2.0)) == 2**power
    assert ag.grad(ag.grad(f))(make(2.0)) == power * (power - 1) * 2 ** (power - 2)


def _after_writes(function, arguments):
    """The results, after writes to the arguments and to a second name for each result."""
    results = [x for x in flatten(function(*arguments))[0] if getattr(x, "dtype", 0) == "f8"]
    for argument in arguments:
        argument *= 2
    for result in results:
        if not result.ndim:
            result += 1
    return [np.array(x.value if isinstance(x, ag.Tensor) else x) for x in results]


def _name(example):
    return example.key if isinstance(example.key, str) else spelling(example.key)


@pytest.mark.parametrize("example", EXAMPLES, ids=_name)
def test_every_function_shares_what_numpy_shares(example):
    want = _after_writes(example.function, [x.copy() for x in example.variables])
    try:
        got = _after_writes(example.function, [ag.Tensor(x) for x in example.variables])
    except ag.UnsupportedError as error:
        assert "reshape of a transposed or strided" in str(error)
    else:
        for ours, theirs in zip(got, want, strict=True):
            assert_allclose(ours, theirs, atol=1e-9)


_ARGUMENTS = [(), (0,), (1,), (float,), (None, None), ((),), ([], []), (0, 0)]
_KEYWORDS = [{}, {"copy": False}]


def _relations(function, x, arguments, options):
    """Whether each result is x, is an array, and shows a write to x."""
    results = flatten(function(x, *arguments, **options))[0]
    before = [np.array(getattr(each, "value", each)) for each in results]
    found = [(each is x, isinstance(each, np.ndarray)) for each in results]
    x += 100
    after = [getattr(each, "value", each) for each in results]
    return found, [
        np.array_equal(*pair, equal_nan=True) for pair in zip(before, after, strict=True)
    ]


def _callable(key):
    if isinstance(key, str):
        return lambda x, *a, **k: m(*a, **k) if callable(m := getattr(x, key)) else m
    return (lambda x, *a, **k: key(x, *a, **k, like=x)) if key in TAKE_LIKE else key


load_all()
FUNCTIONS = [key for key in REGISTRY if callable(key) and "empty" not in key.__name__]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [(), (2,), (2, 2)])
def test_an_argument_comes_back_exactly_where_numpy_hands_it_back(shape):
    x, wrong = np.arange(1.0, 1 + np.prod(shape)).reshape(shape), []

    def compare(t, key, arguments, options):
        # Most arguments do not suit most functions. A transform lets a named error be caught.
        with suppress(ag.UnsupportedError, ag.ConversionError, Exception):
            want = _relations(_callable(key), x.copy(), arguments, options)
            if _relations(_callable(key), t.copy(), arguments, options) != want:
                wrong.append((key, arguments, options))
            return True

    calls = list(itertools.product([*FUNCTIONS, *array_attributes()], _ARGUMENTS, _KEYWORDS))
    assert ag.vjp(lambda t: (t, sum(bool(compare(t, *c)) for c in calls)), x, has_aux=True)[2] > 400
    assert not wrong
