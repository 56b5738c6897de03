"""Plain Python that asks for a value: each answer is a guard, and each path a version.

PYTEST_DONT_REWRITE, since the asserts under test must be Python's own.
"""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import mlp
from autograd_core.jitting.attempts import MOST_PATHS

pytestmark = pytest.mark.filterwarnings("error")

DATA = np.array([0.5, 1.5, 2.5])
POINTS = np.array([[2.2, 1, 3], [-1.3, 2, 0.5], [2.3, 0.9, 3.1], [3.6, -1, -2]])


def branching(p):
    return np.sqrt(p[0]) * p[1] if p[0] > 0 else np.log(-p[0]) + p[2]


def newton(p):
    x = 2.0
    while abs(x * x - p @ p) > 1e-2:
        x = (x + p @ p / x) / 2
    return x


def endless_off_its_path(p):
    if p[0] < 0:
        return p[1]
    return ag.while_loop(lambda x: x < 9, lambda x: x + p[0], p[1])


def raising_off_its_path(p):
    if p[0] < 0:
        return p[1]
    return np.linalg.cholesky(np.diag(p[:1]))[0, 0] + p[(p[0] < 0) * 7]


def inside_scan_and_vmap(p):
    scaled = ag.vmap(lambda x: x * p[1] if p[0] > 0 else x**2)(p)
    return ag.scan(lambda c, x: (c * x if p[1] > 0 else c + x, None), 1.0, scaled)[0]


ASKING = [
    branching,
    newton,
    endless_off_its_path,
    raising_off_its_path,
    inside_scan_and_vmap,
    lambda p: np.sum(p[p > 0] ** 3),
    lambda p: p[0] * p[1 + np.allclose(p, POINTS[0])],
    lambda p: DATA[p > 0] @ p[np.flatnonzero(p > 0)],
    lambda p: max(p) * min(p[0], 1.0) + sorted(p)[1],
    lambda p: sum(p[1] ** k for k in range(int(abs(p[0])))) * math.floor(p[2]) * round(p[0]),
    lambda p: [p[0], p[1] ** 2, 3.0][np.argmax(p)] * np.sum(p[: np.sum(p > 0)]),
    lambda p: p[0] ** 2 if np.allclose(p, POINTS[0], atol=0.2) else np.sin(p[1]),
    lambda p: np.sum(p[np.nonzero(np.maximum(p, 0))]) * (2 + np.array_equal(p, abs(p))),
    lambda p: p[np.argmax(p).item()] ** sum(np.argsort(p)[:2].tolist()),
]


@pytest.mark.parametrize("f", ASKING)
def test_each_path_is_compiled_once(f, programs):
    plain, fast = ag.value_and_grad(f), ag.jit(ag.value_and_grad(f))
    for p in [*POINTS, *POINTS]:
        assert_allclose(np.hstack(fast(p)), np.hstack(plain(p)))
    compiled = len(programs)
    for p in [*POINTS[::-1], *[POINTS[0]] * 20, *POINTS]:
        assert_allclose(np.hstack(fast.if_compiled(p)), np.hstack(plain(p)))
    assert len(programs) == compiled


def test_an_assert_holds_on_every_call():
    @ag.jit
    def f(sigma, n):
        assert sigma > 0, f"sigma is {sigma:.1f}"
        return sum(np.log(sigma + k) for k in range(n))

    for _ in range(3):
        assert f(1.0, np.int64(2)) == f.if_compiled(1.0, np.int64(2)) == np.log(2)
        with pytest.raises(AssertionError, match=r"sigma is -1\.0"):
            f(-1.0, np.int64(2))


@pytest.mark.parametrize("needs_plain_call", [False, True])
def test_an_effect_on_one_path_happens_once_a_call(needs_plain_call):
    log = []

    def noting(x):
        return x > 0 or log.append(x)

    def trying(x):
        try:
            return noting(x)
        finally:
            pass

    fast = ag.jit(trying if needs_plain_call else noting)
    xs = [1.0, -1.0, 2.0, 3.0, -2.0, -3.0, 4.0, -4.0]
    with pytest.warns(ag.CompileWarning):
        assert [fast(x) for x in xs] == [x > 0 or None for x in xs]
    assert log == [-1, -2, -3, -4]


def test_paths_after_a_try_compile_in_turn():
    @ag.jit
    def f(x):
        try:
            return math.ceil(x) / x
        except:  # noqa: E722
            return -1.0

    for _ in range(4):
        assert [f(x) for x in (0.5, 1.25)] == [2, 1.6]
    assert (f.if_compiled(0.25), f.if_compiled(1.6)) == (4, 1.25)
    assert f(0.0) == -1


def test_a_fault_before_the_question_is_pythons():
    def f(x):
        y = 1 / x
        while y > 1:
            y /= 2
        return y

    def g(x):
        return ag.while_loop(lambda y: y > 1, lambda y: y / 2, 1 / x)

    for fast in (ag.jit(f), ag.jit(g)):
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                fast(0.0)
            assert fast(0.25) == 1


def test_too_many_paths_fall_back_and_say_what_to_write(programs):
    fast = ag.jit(lambda x: np.sum(x[x > 0]))
    xs = np.random.default_rng(0).normal(size=(MOST_PATHS + 20, 30))
    with pytest.warns(ag.CompileWarning, match=r"(?s)paths.*np\.where.*x\[x > 0\]") as caught:
        assert_allclose([fast(x) for x in xs], np.maximum(xs, 0).sum(1))
    assert len(caught) == 1 and len(programs) <= 2 * MOST_PATHS
    with warnings.catch_warnings(action="ignore"):
        for _ in range(40):
            fast(xs[0])
    assert fast.if_compiled(xs[0]) is not None


def test_a_fit_compiles_a_model_with_an_if_and_a_mask(programs):
    x = np.linspace(0, 1, 20)
    y = np.where(np.arange(20) % 7, 2 * np.exp(-x), np.nan)

    def residuals(p):
        assert np.all(x >= 0)
        rate = p[1] if p[1] > 0 else p[1] / 2
        return (p[0] * np.exp(-rate * x) - y)[~np.isnan(y)]

    assert_allclose(mlp.least_squares(residuals, [1.0, -0.5], compile=True).x, [2, 1], rtol=1e-6)
    assert programs
