"""Python's own numbers, as arguments of jit and as carries of scan, behave as they do in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, -1.0, 2.0], np.float32)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b, x: (a > 0) + (b > 0),
        lambda a, b, x: ((a > 0) - (a < 0)) * b,
        lambda a, b, x: ((a > 0) & (b > 0)) + (a != b),
        lambda a, b, x: -(a > 0) * x,
        lambda a, b, x: (a > 0) * 2.0 * x,
        lambda a, b, x: divmod(a, 1)[1] * x,
        lambda a, b, x: np.where(a > b, x, a),
        lambda a, b, x: (a > 0) + (x > 0),
    ],
)
def test_comparisons_of_floats_count_as_zero_and_one(f):
    assert_allclose(ag.jit(f)(1.5, 2.5, X), f(1.5, 2.5, X), strict=True)


@pytest.mark.parametrize(
    ("step", "init", "xs"),
    [
        (lambda k, x: (k + 1, x / k), 1, X),
        (lambda k, x: (k + 1, x * 0.9**k), 1, X),
        (lambda k, x: (k + 1, np.ldexp(x, k)), 1, X),
        (lambda k, x: (k + 1, x * ((k > 1) + (k > 2))), 1, X),
        (lambda k, x: (k + x, k), 0, X),
        (lambda k, x: (k + x, k), 0, np.int32([1, 2, 3])),
        (lambda k, x: (k + 200, x < k), 0, np.int8([1, 2, 3])),
        (lambda first, x: (False, np.where(first, 0, x)), True, X),
    ],
)
def test_a_python_carry_takes_the_dtype_that_it_meets(step, init, xs):
    carry, expected = init, []
    for x in xs:
        carry, y = step(carry, x)
        expected.append(y)
    expected = np.array(expected, expected[-1].dtype)

    def f(xs):
        return ag.scan(step, init, xs)[1]

    assert_allclose(f(xs), expected, strict=True)
    assert_allclose(ag.jit(f)(xs), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("key", [0.95, np.float64(0.95), np.int64(2)])
def test_an_input_is_found_in_a_dict(key):
    with pytest.warns(ag.CompileWarning, match="dict key"):
        assert ag.jit(lambda key: {0.95: 7.0, 2: 7.0}.get(key, 0.0))(key) == 7


def test_a_mapped_number_is_no_dict_key():
    with pytest.raises(ag.UnknownValueError):
        ag.vmap(lambda k: {2: 7.0}.get(k, 0.0))(np.arange(3))
