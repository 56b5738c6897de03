"""Running sums, searches, sorts and tables of powers in native code, against NumPy."""

import numpy as np
import pytest

import autograd_core as ag
from tests.compiler.native import assert_compiles_right, program_for


def awkward(*shape):
    """With ties, infinities and NaN."""
    choices = [-np.inf, -2, -1, 0, 0, 1, 1.5, 2, 3, np.inf, np.nan]
    return np.random.default_rng(len(shape)).choice(choices, shape)


def assert_native(function, *args, **tolerance):
    assert "NumPy" not in assert_compiles_right(function, *args, **tolerance).report()


@pytest.mark.parametrize("shape", [(1,), (5,), (9000,), (3, 1), (700, 13), (5, 301, 4)])
def test_running_sums(shape):
    def sums(x):
        return [(np.cumsum(np.sin(x), k) + x, np.cumsum(x > 0, k)) for k in range(x.ndim)]

    assert_native(sums, np.random.default_rng(0).normal(size=shape))


@pytest.mark.parametrize("size", [0, 1, 2, 3, 8, 13, 100])
def test_searchsorted(size):
    def both(a, v):
        return np.searchsorted(a, v), np.searchsorted(a, v, "right"), np.searchsorted(a, v[0, 0])

    assert_native(both, np.sort(awkward(size)), awkward(7, 9))


def test_a_table_for_each_row():
    assert_native(ag.vmap(np.searchsorted), np.sort(awkward(6, 11)), awkward(6, 2, 5))


def test_positions_in_short_rows():
    def positions(a):
        return [
            (np.argmax(a, k), np.argmin(a, k), np.argsort(a, k, stable=True), np.sort(a, k))
            for k in (0, 1)
        ]

    assert_native(positions, awkward(4, 21))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_long_rows_are_sorted_without_finding_their_order(axis):
    def ordered(a):
        return np.sort(a, axis), np.nanmedian(a, axis), np.take_along_axis(-a, a.argsort(1), 1)

    a = np.nan_to_num(awkward(34, 34, 34), nan=np.nan, posinf=9, neginf=-9)
    assert_compiles_right(ordered, a)
    assert "argsort" not in program_for(lambda a: ordered(a)[:2], a).report()


def test_interpolation_and_running_sums_inside_a_scan():
    def total(table, xs):
        def step(state, x):
            level = np.interp(state[0] + x, np.linspace(-2, 2, 9), table)
            state = np.cumsum(np.sin(state + level)) / 3
            return state, state[np.argmax(state)]

        return np.sum(ag.scan(step, table[:4], xs)[1])

    rng = np.random.default_rng(0)
    assert_native(ag.value_and_grad(total, (0, 1)), rng.normal(size=9), 2 * rng.normal(size=50))


def test_whole_powers_keep_their_digits():
    x = np.array([-np.inf, -3.1, -1, -0.0, 0, 1e-3, 0.99, 1.01, 200, 1e300, np.nan])[:, None]
    exponents = np.arange(-20, 130)
    with np.errstate(all="ignore"):
        expected = x**exponents
    (found,) = program_for(lambda x: x**exponents, x).run(x)
    np.testing.assert_allclose(found, expected, rtol=4e-15, atol=1e-310)


@pytest.mark.parametrize("mode", ["valid", "full"])
@pytest.mark.parametrize("length", [20, 700])
def test_a_long_kernel(length, mode):
    def loss(signal, kernel):
        return np.sum(ag.vmap(lambda x: np.convolve(x, kernel, mode))(signal) ** 2)

    rng = np.random.default_rng(0)
    assert_native(
        ag.value_and_grad(loss, (0, 1)), rng.normal(size=(3, length)), rng.normal(size=20)
    )


def test_interpolation_in_a_table_with_infinite_and_missing_values():
    knots, points = np.arange(6.0), np.append(np.arange(-1, 6.5, 0.5), np.nan)
    fast = ag.jit(lambda x, table: np.interp(x, knots, table))
    for table in awkward(40, 6):
        expected = np.interp(points, knots, table)
        np.testing.assert_allclose(fast(points, table), expected)
        np.testing.assert_allclose(np.interp(ag.Tensor(points), knots, table).value, expected)
