"""autograd_core.numpy: NumPy itself, and the calls that NumPy does not hand over."""

import importlib
import math
import os
import pickle
import subprocess
import sys
import warnings

import numpy
import pytest
import scipy.linalg
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import autograd_core as ag
import autograd_core.numpy as np
from autograd_core.testing import check_grad
from tests.compiler.calls import natively
from tests.core.test_numpy_examples import assert_same

X = numpy.array([0.5, -1.5, 2.0])


def filled(np, x):
    a = 2 * np.eye(3)
    row = a[1]
    a[0, 1:] = x[:2]
    row += x
    b, c = np.empty(2), np.array([1.0, 2.0])
    b[0], b[1] = x[0] ** 2, 3
    c *= b
    total = np.zeros(())
    total += x[2]
    np.add.at(d := np.ones_like(X), [0, 0], x[:2])
    np.fill_diagonal(e := np.full((2, 2), 0.5), c)
    return a @ a, c, total * 1, d, e


def filled_row_by_row(np, x):
    y = np.zeros((100, 3))
    y[0] = 1
    for k in range(3):
        y[k + 1] = y[k] * x
    return y[:5]


def filled_with_complex(np, x):
    z = np.zeros(3, complex)
    z.imag = x
    z[0] += x[1]
    return np.fft.fft(z)


PROGRAMS = [
    filled,
    filled_row_by_row,
    filled_with_complex,
    lambda np, x: np.array([[x[0], 1], (x[1] * x[2], 2)], dtype=float),
    lambda np, x: (np.asarray(x) * x, np.array(object=x, ndmin=2), np.asanyarray([x, X])),
    lambda np, x: (np.full((2, 3), x), np.full(2, [x[0], 1]), np.full_like(X, x[0])),
    lambda np, x: (np.sum([x[0], x[1]]), np.mean([x, x * x], axis=0), np.linalg.norm([x[0], 1])),
    lambda np, x: (np.sin([x[0], 1]), np.add.outer((x[0], x[1]), X), np.fft.rfft([x[0], x[1]])),
    lambda np, x: (np.concatenate([[x[0], x[1]], [x[2]]]), np.dot(X, b=[x[0], 1, x[1]])),
    lambda np, x: (np.r_[x, 1, 0:2, [x[0]]], np.c_[x, X, x * x], np.r_[x[0]]),
    lambda np, x: (np.r_["0,2", x, X], np.r_["1,2,0", x, x * x], np.c_[x[None], 0, x[0]]),
    lambda np, x: np.polynomial.Chebyshev(x, domain=[0, 4]).integ(lbnd=1).deriv(2)(x),
]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.filterwarnings("error::autograd_core.CompileWarning")
def test_programs_agree_with_numpy_under_every_transform(program):
    def f(x):
        return program(np, x)

    expected = program(numpy, X)
    assert_same(f(X), expected, 0)
    assert_same(ag.vjp(f, X)[0], expected)
    assert_same(natively(f)(X), expected)
    assert_same(ag.tree.map(lambda y: y[1], ag.vmap(f)(numpy.stack([2 * X, X]))), expected)
    assert check_grad(f, X).confirmed


FAMILIES = {"polynomial": "poly", "chebyshev": "cheb", "legendre": "leg", "laguerre": "lag"}
FAMILIES |= {"hermite": "herm", "hermite_e": "herme"}


@pytest.mark.parametrize(("name", "prefix"), FAMILIES.items())
def test_polynomial_families(name, prefix):
    def calls(package, x, c):
        module = importlib.import_module(f"{package}.polynomial.{name}")
        arguments = {
            "val": (x, c[:, None] * X),
            "vander": (x, 3),
            "fit": (x, c[:3], 1),
            "der": (c, 2, x[0]),
            "int": (c, 2, [x[0]], x[1], x[2]),
            **dict.fromkeys(["add", "sub", "mul"], (x, c)),
        }
        return [getattr(module, prefix + key)(*args) for key, args in arguments.items()]

    c = numpy.array([1.0, 0.3, -2.0, 0.7])
    values, slopes = ag.jvp(lambda *a: calls("autograd_core.numpy", *a), (X, c), (c[1:], c))
    assert_same(values, calls("numpy", X, c))
    ahead, behind = (calls("numpy", X + h * c[1:], c + h * c) for h in (1e-6, -1e-6))
    assert_same(slopes, [(a - b) / 2e-6 for a, b in zip(ahead, behind, strict=True)], 1e-6)


def test_it_is_numpy_outside_a_transform():
    for ours, theirs in [
        (np, numpy),
        *[(getattr(np, k), getattr(numpy, k)) for k in ("fft", "linalg", "random")],
    ]:
        for name in set(theirs.__all__) - {
            "r_",
            "c_",
            "fft",
            "linalg",
            "random",
            "polynomial",
            "f2py",
            "core",
        }:
            assert getattr(ours, name) == getattr(theirs, name) or name == "nan", name
    assert {type(x) for x in (np.zeros(2), np.array([1.0]), np.r_[1, 2], np.eye(2))} == {np.ndarray}
    assert np.asarray(X) is X and np.__version__ == numpy.__version__
    assert pickle.loads(pickle.dumps(np.sin))([ag.Tensor(0.0)]).value == 0
    assert np.array_equal([ag.Tensor(1.0), 2], [1, 2])


def test_an_array_is_plain_data_until_it_is_filled():
    kept = []

    def f(x):
        ones, plain = np.ones(2), numpy.zeros(2)
        plain += ones
        assert isinstance(ones, np.ndarray) and ones.tolist() == [1, 1] and {1.0: 2}[ones[0]] == 2
        assert scipy.stats.norm.cdf(np.zeros(1)) == 0.5 and math.log(ones[0]) == 0
        assert np.roots(ones) == -1 and type(np.zeros(2, int)) is np.ndarray
        kept.append(np.eye(3))
        ones[0] = x[0]
        with pytest.raises(ag.ConversionError):
            scipy.stats.norm.cdf(ones)
        return ones @ plain + np.sum(kept[0] @ x), np.zeros(1)

    for _ in range(2):  # the second call uses an array that the first made
        slopes, aux = ag.grad(f, has_aux=True)(X)
        assert_allclose(slopes, [2, 1, 1])
        assert type(slopes) is type(aux) is numpy.ndarray


def test_a_primitive_sees_plain_numpy():
    double = ag.primitive(lambda x: np.ones(3) * 2 * x, slopes=lambda out, x: np.full(3, 2.0))
    assert_allclose(ag.hessian(lambda x: np.sum(double(x) ** 2))(X), 8 * np.eye(3))


@pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")
def test_jit_sees_effects_through_it():
    noisy = ag.jit(lambda x: x + np.random.rand())
    assert len({noisy(0.0) for _ in range(4)}) == 4
    total = numpy.zeros(3)

    def count(x):
        np.add(total, 1, out=total)
        return x

    def mark(x):
        np.put(total, 0, 7)
        return x

    counting, marking = ag.jit(count), ag.jit(mark)
    for k in range(1, 5):
        counting(X), marking(X)
        assert total.tolist() == [7, k, k]


def test_scipys_array_api_functions_take_tensors():
    code = """
import numpy as np, autograd_core as ag
from scipy import integrate, special, stats
from autograd_core.testing import check_grad
x = np.array([0.5, 1.5, 2.0, 4.0])
for f in (special.logsumexp, special.softmax, special.erf, stats.skew, stats.zscore, stats.gmean,
          integrate.trapezoid, integrate.cumulative_trapezoid):
    np.testing.assert_allclose(ag.vjp(f, x)[0], f(x))
    assert check_grad(f, x).confirmed
"""
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"SCIPY_ARRAY_API": "1"}
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda t: scipy.stats.norm.logpdf(t), r"scipy\.stats\.norm\.logpdf converts"),
        (scipy.special.logsumexp, r"special\.logsumexp.*from autograd_core\.scipy import special"),
        (lambda t: scipy.optimize.brentq(lambda y: y * y - t[0], 0, 3), r"optimize\.brentq"),
        (lambda t: scipy.optimize.brentq(lambda y: t[0] - y, -1, 3), r"optimize\.brentq"),
        (lambda t: numpy.array([t[0], t[1]]), r"numpy\.array .*import autograd_core\.numpy"),
        (lambda t: numpy.mean([t[0], t[1]]), r"numpy\.mean .*import autograd_core\.numpy"),
        (lambda t: math.exp(t[0]), r"^math\.exp converts"),
    ],
)
def test_a_conversion_names_the_function_and_the_fix(function, message):
    with pytest.raises(ag.ConversionError, match=message):
        ag.grad(function)(X)


def test_a_write_that_a_plain_view_would_miss_is_refused():
    def f(x, size, viewed):
        a = np.zeros(size)
        a[1] = scipy.linalg.norm(a) + numpy.asarray(a).sum()  # these keep no view
        view = viewed(a)
        a[1:][0] = x
        return view[1] * x

    for size in (4, 400):
        assert ag.grad(f)(3.0, size, lambda a: a.view()) == 6
        assert ag.grad(f)(3.0, size, numpy.array) == 0
        for viewed in (numpy.asarray, lambda a: numpy.asarray(a[:3])[:2], lambda a: a.view(float)):
            with pytest.raises(ag.ConversionError, match="miss the write"):
                ag.grad(f)(3.0, size, viewed)


@pytest.mark.parametrize(
    "start",
    [
        lambda: np.sin(np.linspace(0, 1, 3)),
        lambda: np.arange(3.0),
        lambda: np.diag(X),
        lambda: np.pad(X, 1)[1:-1],
        lambda: np.r_[0.0, 1, 2],
        lambda: np.fromfunction(lambda i, j: i * j, (3, 3)),
    ],
)
def test_grids_and_bands_can_be_filled(start):
    def f(x):
        u = start()
        u[..., 1:] += x[1:] * np.isscalar(x[0])
        u.flat[::2] *= x[0]
        return np.sum(u**3)

    assert_allclose(ag.value_and_grad(f)(X)[0], f(X))
    check_grad(f, X)


def test_roots_at_zero_keep_their_order_and_slopes():
    p = numpy.array([1.0, -3, -4, 12, 0])
    roots, slopes = ag.jvp(np.roots, (p,), (numpy.ones(5),))
    assert_allclose(roots, numpy.roots(p), atol=1e-14)
    assert_allclose(slopes, -np.polyval(np.ones(5), roots) / np.polyval(np.polyder(p), roots))
    with pytest.raises(ValueError, match="leading coefficient"):
        ag.jacobian(np.roots)(p[::-1])


def root_by_bisection(t):
    low, high = 0.0, 4.0
    for _ in range(12):
        middle = (low + high) / 2
        low, high = np.where(middle**2 < t, [middle, high], [low, middle])
    return low


@pytest.mark.parametrize("brack", [None, (0, 1, 5)])
def test_grad_warns_of_a_scipy_search(brack):
    with pytest.warns(UserWarning, match=r"scipy\.optimize\.golden ran on Tensors") as caught:
        ag.grad(lambda t: scipy.optimize.golden(lambda y: np.cosh(y - t), brack=brack))(2.0)
    assert caught[0].filename == __file__


def test_grad_warns_of_a_search_but_not_of_a_flat_branch():
    def hinges(w):
        return sum(max(0.0, w * x - 1) for x in numpy.random.default_rng(0).random(40))

    for gradient in (ag.grad(root_by_bisection), ag.jit(ag.grad(root_by_bisection))):
        with pytest.warns(UserWarning, match="compared its input"):
            assert gradient(2.0) == 0
    with pytest.warns(UserWarning, match=r"leaves \[1\]"):
        ag.grad(lambda x, t: x * root_by_bisection(t), (0, 1))(2.0, 3.0)
    with warnings.catch_warnings(action="error"):
        assert ag.grad(lambda x: x if x > 0 else 0.0)(-1.0) == ag.grad(hinges)(0.5) == 0
        scipy.optimize.minimize(ag.value_and_grad(lambda w: hinges(w[0])), [3.0], jac=True)
        ag.grad(lambda x, unused: x * (x > 0), (0, 1))(2.0, 1.0)
        ag.grad(ag.grad(lambda x: x if x > 0 else -x))(2.0)
