"""Data as users hold it gives NumPy's answer, and what cannot be followed raises."""

import math
import operator

import numpy as np
import pandas as pd
import pytest
import scipy.special as sp

import autograd_core as ag

X = np.array([0.5, 2.0])
TABLE = np.array([[1, 2], [3, 5]])

BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, operator.matmul),
    *(np.multiply, np.maximum, np.logaddexp, np.dot, np.outer, np.append, sp.xlogy),
    lambda a, b: np.where(a > b, a, b),
    lambda a, b: np.vstack([a, b]),
    lambda a, b: np.einsum("...i,...i", a, b),
]
CONSTANTS = {
    "series": pd.Series([3, 4], index=["b", "a"]),
    "nullable": pd.Series([3.0, 4.0], dtype="Float64"),
    "frame": pd.DataFrame(TABLE, columns=["u", "v"]),
    "list": TABLE.tolist(),
    "strided": np.arange(1.0, 9.0)[::-4],
    "big_endian": np.array([3, 4], ">f8"),
}


@pytest.mark.parametrize("name", CONSTANTS)
@pytest.mark.parametrize("tensor_first", [True, False])
def test_constants_of_any_kind_on_either_side(name, tensor_first):
    def gradient(function, constant):
        order = slice(None, None, 1 if tensor_first else -1)
        return ag.grad(lambda x: np.sum(function(*(x, constant)[order]) ** 2))(X)

    for function in BINARY:
        if function is operator.matmul and not tensor_first and hasattr(CONSTANTS[name], "iloc"):
            with pytest.raises(ag.ConversionError):  # pandas converts the right side of @ itself
                gradient(function, CONSTANTS[name])
            continue
        want = gradient(function, np.array(CONSTANTS[name], float))
        np.testing.assert_allclose(gradient(function, CONSTANTS[name]), want, err_msg=f"{function}")


def test_a_series_as_mask_index_and_weights():
    def function(x):
        mask, index = pd.Series([False, True]), pd.Series([0, 0])
        return x[mask].sum() + x[index].sum() + np.average(x, weights=pd.Series([1, 3]))

    np.testing.assert_allclose(ag.grad(function)(X), [2.25, 1.75])


def test_a_list_of_numbers_handed_straight_to_numpy():
    np.testing.assert_allclose(ag.grad(lambda x: np.sum(np.sin(x)))([1.0, 2.0]), np.cos([1, 2]))


def fill_plain_array(x):
    out = np.zeros(2)
    out[0] = x[0]
    return out


@pytest.mark.parametrize(
    "function",
    [
        fill_plain_array,
        lambda x: TABLE.dot(x),
        lambda x: np.array([x[0], x[1]]),
        lambda x: math.exp(x[0]),
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: np.add.at(np.zeros(2), [0, 0], x),
        lambda x: np.copyto(np.zeros(2), x),
        lambda x: np.sin(x, out=np.zeros(2)),
    ],
)
def test_leaving_the_graph_raises(function):
    with pytest.raises(ag.ConversionError, match="like="):
        ag.grad(lambda x: np.sum(function(x)) + np.sum(x))(X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.packbits, "packbits"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "odd"),
        (lambda x: np.quantile(x, 0.5, method="weibull"), "weibull"),
        (lambda x: np.sum(sp.jv(x, 1.0)), "order of a Bessel"),
    ],
)
def test_unsupported_calls_are_named(function, message):
    with pytest.raises(ag.UnsupportedError, match=message):
        ag.grad(function)(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.einsum("i,i", x, np.ones(3)),
        lambda x: np.einsum("i->j", x),
        lambda x: np.einsum("ij", x),
        lambda x: np.linalg.solve(np.eye(3), x),
        lambda x: np.linalg.inv(np.outer(x, x)),
        lambda x: np.linalg.cholesky(-np.diag(x)),
        lambda x: np.linalg.norm(x, "fro"),
        lambda x: np.split(x, 3),
        lambda x: np.take(x, 2),
        lambda x: np.pad(x, -1),
        lambda x: np.tile(x, -1),
        lambda x: np.quantile(x, 1.5),
        lambda x: np.max(x[:0]),
        lambda x: np.sum(x, axis=1),
        lambda x: np.average(x, 0, weights=[1, 2, 3]),
        lambda x: np.interp(x, [0, 1], [0, 1, 2]),
    ],
)
def test_bad_arguments_raise_what_numpy_raises(function):
    with pytest.raises((ValueError, IndexError)) as numpys:
        function(X)
    with pytest.raises(numpys.type):
        function(ag.Tensor(X))


def test_axis_0_of_a_scalar():
    assert ag.grad(lambda x: np.max(x, axis=0) * np.sum(x, axis=-1))(np.array(3.0)) == 6


def test_piecewise_gives_each_function_only_its_elements():
    def centred(x):
        return np.piecewise(x, [x > 0], [lambda part: part - part.mean(), np.square])

    x = np.array([1.0, -3.0, 5.0])
    np.testing.assert_allclose(
        ag.jacobian(centred)(x), [[0.5, 0, -0.5], [0, -6, 0], [-0.5, 0, 0.5]]
    )
    with pytest.raises(ag.UnknownValueError):
        ag.vmap(centred)(x[None])


def test_the_residuals_of_lstsq_are_not_made_up_at_a_deficient_rank():
    stack, b = np.array([np.eye(3, 2), np.ones((3, 2))]), np.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(ag.vmap(lambda a: np.linalg.lstsq(a, b)[0])(stack), [[1, 2], [1, 1]])
    residuals = ag.vmap(lambda a: np.linalg.lstsq(a, b)[1])
    np.testing.assert_allclose(residuals(stack[:1]), [[9]])
    with pytest.raises(ValueError, match=r"one shape.*\(0,\), \(1,\)"):
        residuals(stack)
    np.testing.assert_allclose(ag.vmap(lambda a: np.linalg.lstsq(a, b)[1].sum())(stack), [9, 0])


@pytest.mark.parametrize("transform", [ag.grad, lambda f: ag.jit(ag.grad(f))])
def test_digitize_checks_its_bins(transform):
    slope = transform(lambda x, bins: x * np.digitize(x, bins * np.ones_like(x)))
    for bins, count in ([0.0, 1, 2], 2), ([2.0, 1, 0], 1), ([], 0):
        assert slope(1.5, np.array(bins)) == count
    with pytest.raises(ValueError, match="monotonic"):
        slope(1.5, np.array([2.0, 0, 1]))
