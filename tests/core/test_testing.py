"""The gradient checker itself: it must fail planted wrong rules and pass right ones."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis.errors import FailedHealthCheck, Unsatisfiable

import autograd_core as ag
from autograd_core.ops.elementwise import Elementwise
from autograd_core.testing import arrays, check_grad, grad_test


def planted(function, slope, factor=1.001):
    return Elementwise(function, lambda g, out, x: g * slope(x) * factor)


RULES = {
    "sin": (np.sin, np.cos, [0.0, 1e-300, 1e-9, 0.7, 22616.0, 1e6, 1e9]),
    "log": (np.log, lambda x: 1 / x, [1e-100, 1e-12, 1.0, 1e12, 1e100]),
    "exp": (np.exp, np.exp, [-600.0, -30.0, 0.0, 1e-20, 30.0, 600.0]),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x), [1e-100, 1e-8, 2.0, 1e100]),
    "tiny": (lambda x: 1e-40 * np.sin(x), lambda x: 1e-40 * np.cos(x), [0.3]),
    "huge": (lambda x: 1e40 * np.sin(x), lambda x: 1e40 * np.cos(x), [0.3]),
    "fast": (lambda x: np.sin(1e7 * x), lambda x: 1e7 * np.cos(1e7 * x), [0.0, 3e-8, 0.4]),
    "slow": (lambda x: np.sin(1e-9 * x), lambda x: 1e-9 * np.cos(1e-9 * x), [1.0, 4e8]),
    "offset": (lambda x: 1e6 + np.sin(x), np.cos, [0.3]),
    "cancelling": (lambda x: np.exp(x) - 1, np.exp, [0.0, 1e-30, 1e-9]),
    "by a pole": (lambda x: 1 / (x - 1), lambda x: -1 / (x - 1) ** 2, [1 + 1e-7]),
    "by a kink": (np.abs, np.sign, [1e-9, -1e-200]),
}
POINTS = [
    pytest.param(function, slope, x, id=f"{name} at {x}")
    for name, (function, slope, points) in RULES.items()
    for x in points
]


@pytest.mark.parametrize(("function", "slope", "x"), POINTS)
def test_a_rule_wrong_by_a_thousandth_fails_and_the_right_one_passes(function, slope, x):
    assert check_grad(planted(function, slope, 1.0), x).confirmed >= 2
    for factor in (1.001, 0.999, -1.0, np.nan):
        with pytest.raises(AssertionError, match="order 1 in reverse mode"):
            check_grad(planted(function, slope, factor), x)


@pytest.mark.parametrize("other", [0.0, 1e-12, 1.0, 1e12])
def test_a_wrong_rule_fails_beside_kinks_and_other_scales(other):
    wrong = planted(np.log, lambda x: 1 / x)
    for x in (1e-12, 1.0, 1e12):
        with pytest.raises(AssertionError, match="argument 0"):
            check_grad(lambda x, y: wrong(x) + np.log1p(np.abs(y)), x, other)


def test_a_dropped_and_an_invented_slope_fail():
    with pytest.raises(AssertionError):
        check_grad(planted(np.sin, np.cos, 0.0), 0.3)
    with pytest.raises(AssertionError):
        check_grad(planted(lambda x: np.maximum(x, 0), np.ones_like, 0.01), -2.0)
    with pytest.raises(AssertionError):
        check_grad(planted(np.square, lambda x: 2 * x + 1e-3, 1.0), 0.0)


def test_a_rule_wrong_only_at_second_order_fails_there():
    wrong = planted(np.sin, planted(np.cos, lambda x: -np.sin(x)), 1.0)
    check_grad(wrong, 0.5, order=1)
    with pytest.raises(AssertionError, match="order 2"):
        check_grad(wrong, 0.5)


def test_a_rule_that_ignores_its_cotangent_fails_in_forward_mode():
    with pytest.raises(AssertionError, match="forward mode"):
        check_grad(Elementwise(np.sin, lambda g, out, x: np.cos(x)), 0.5)


@pytest.mark.parametrize("size", [5, 5000])
def test_one_wrong_element_is_found(size):
    factors = np.ones(size)
    factors[3] = 1.001
    wrong = planted(np.sin, np.cos, factors)
    with pytest.raises(AssertionError, match=r"argument 0\[3\]"):
        check_grad(lambda x: np.sum(wrong(x)), np.linspace(0, 1, size))


def test_the_failure_names_the_argument_mode_order_numbers_and_input():
    wrong = planted(np.exp, np.exp)
    with pytest.raises(AssertionError) as failure:
        check_grad(lambda a, b: a + wrong(b), 2.0, np.array([0.0]))
    for part in ("argument 1[0]", "reverse", "order 1", "1.001", "give: 1 ±", "2.0, array([0.])"):
        assert part in str(failure.value)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.abs, 0.0),
        (lambda x: np.maximum(x, 0) + 1, 1e-20),
        (planted(lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0), 1.0), 0.0),
        (lambda x: np.where(x > 1, x, 3 * x), 1.0),
        (np.max, np.array([2.0, 2.0, 2.0])),
        (np.sqrt, np.array([0.0, 1.0])),
        (np.log, -1.0),
        (np.median, np.zeros(3)),
        (lambda x: np.sort(x) ** 2, np.full(3, 1.87)),
        (lambda x: np.maximum(np.minimum(x[0], -x[1]), 0), np.zeros(2)),
        (lambda x: x[0] * x[1] * np.abs(x[2]), np.zeros(3)),
        (np.floor, 1e6 + 0.5),
        (np.floor, 3.0),
        (np.exp, np.array([np.inf, np.nan, 1.0])),
        (lambda x: 1 - np.tanh(x), 25.0),
        (lambda x: np.log(1 + np.exp(x)), -40.0),
        (lambda x: np.sum(ag.softmax(x)), np.array([0.1, 0.7, -3.0])),
        (lambda x: np.sum(x - np.mean(x)), np.array([0.1, 0.7, -3.0])),
        (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2, 0.3),
        (lambda x: np.sin(x.astype(np.float32)).astype(float), 0.3),
    ],
)
def test_kinks_edges_and_rounding_are_not_failures(function, x):
    assert sum(check_grad(function, x)) > 0


def test_a_kink_is_inconclusive():
    relu = planted(lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0), 1.0)
    assert check_grad(relu, 0.0, order=1) == (0, 2)


def test_containers_integers_float32_and_fixed_arguments():
    def f(params, index, label):
        return {label: params["a"][index] * params["b"]}

    params = {"a": np.arange(3, dtype=np.float32), "b": 2}
    assert check_grad(f, params, np.array([0, 2]), "y", argnums=0).inconclusive == 0


def test_grad_test_shrinks_the_failing_input():
    wrong = planted(np.sin, lambda x: np.cos(x) * np.where(x >= 2, 1.001, 1), 1.0)
    with pytest.raises(AssertionError, match=r"at: +array\(2\.\)"):
        grad_test(wrong, arrays(shape=(), low=0, high=5), order=1)()


def test_grad_test_fails_where_nothing_could_be_judged():
    with pytest.raises((Unsatisfiable, FailedHealthCheck)):
        grad_test(np.log, arrays(shape=(), low=-1, high=-1), order=1)()


test_right_rules_pass_everywhere = grad_test(
    lambda x, y: np.sin(x) * np.abs(y), arrays(2, -1e5, 1e5), arrays(2)
)


@given(arrays((2, 3), low=-0.3, high=10, dtype=np.float32))
def test_arrays_keep_to_their_shape_bounds_and_dtype(x):
    assert (x.shape, x.dtype) == ((2, 3), np.float32)
    assert np.all((x >= -0.3) & (x <= 10))


def test_check_grad_needs_no_hypothesis():
    program = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "from autograd_core.testing import check_grad\n"
        "assert check_grad(lambda x: x * x, 3.0).confirmed"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
