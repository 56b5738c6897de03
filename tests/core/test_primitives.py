"""Each structural primitive's derivatives, inferred shape, batched form and masks."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.ops.contraction import contract
from autograd_core.ops.elementwise import astype, identity, mask, where
from autograd_core.ops.extremes import reduce_max, reduce_min
from autograd_core.ops.gathering import gather, scatter_add
from autograd_core.ops.layout import broadcast, reduce_sum, reshape, transpose
from autograd_core.ops.slicing import embed, overwrite, take_slice
from autograd_core.testing import arrays, check_grad
from autograd_core.transforms.capture import capture

INDEX = np.array([[2, 0, 2, 2], [1, 1, 0, 1]])
CHOSEN = np.array([True, False, True])
ROWS, ODD = range(2), range(2, -1, -2)


def _contraction(*labels):
    return lambda a, b: contract(a, b, labels=labels)


# name: (function, its operands' shapes...)
CASES = {
    "reshape": (lambda x: reshape(x, shape=(3, 1, 2)), (2, 3)),
    "transpose": (lambda x: transpose(x, order=(2, 0, 1)), (2, 1, 3)),
    "broadcast": (lambda x: broadcast(x, shape=(2, 2, 3)), (2, 1)),
    "broadcast scalar": (lambda x: broadcast(x, shape=(1, 2)), ()),
    "sum": (lambda x: reduce_sum(x, axes=(0, 2)), (2, 2, 2)),
    "sum all": (lambda x: reduce_sum(x, axes=(0,)), (3,)),
    "max": (lambda x: reduce_max(x, axes=(1,)), (2, 3)),
    "min": (lambda x: reduce_min(x, axes=(0, 1)), (2, 2)),
    "slice": (lambda x: take_slice(x, key=(1, ODD)), (2, 3)),
    "embed": (lambda x, y: embed(x, y, shape=(2, 3), keys=((0, ODD), (ROWS, 2))), (2,), (2,)),
    "overwrite": (lambda x, y: overwrite(x, y, key=(1, ODD)), (2, 3), (2,)),
    "gather": (lambda x: gather(x, INDEX, axis=1), (2, 3)),
    "gather one index": (lambda x: gather(x, INDEX[:1], axis=1), (2, 3)),
    "gather one row": (lambda x: gather(x, INDEX, axis=1), (1, 3)),
    "scatter_add": (lambda x: scatter_add(x, INDEX, axis=1, size=4), (2, 4)),
    "scatter_add one index": (lambda x: scatter_add(x, INDEX[:1], axis=1, size=4), (2, 4)),
    "inner": (_contraction((0,), (0,), ()), (2,), (2,)),
    "outer": (_contraction((0,), (1,), (1, 0)), (2,), (3,)),
    "matrix vector": (_contraction((0, 1), (0,), (1,)), (2, 3), (2,)),
    "matrices": (_contraction((0, 1), (2, 1), (0, 2)), (2, 3), (1, 3)),
    "transposed product": (_contraction((0, 1), (1, 2), (2, 0)), (2, 1), (1, 3)),
    "batched product": (_contraction((0, 1, 2), (2, 1), (1, 0)), (2, 2, 2), (2, 2)),
    "where": (lambda x, y: where(CHOSEN, x, y), (2, 1), (3,)),
    "mask": (lambda x: mask(CHOSEN, x), (2, 3)),
    "identity": (identity, (2,)),
    "astype": (lambda x: astype(x, dtype=np.dtype(float)), (2,)),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def samples(shapes, dtype=float):
    random = np.random.default_rng(0)
    return [random.uniform(0.5, 2, shape).astype(dtype) for shape in shapes]


@each_case
@settings(max_examples=5)
@given(data=strategies.data())
def test_first_and_second_derivatives(case, data):
    function, *shapes = case
    args = [data.draw(arrays(shape, -3, 3)) for shape in shapes]
    check_grad(lambda *args: np.exp(0.3 * function(*args)), *args)


@each_case
def test_shape_and_dtype_are_inferred_and_kept(case):
    function, *shapes = case
    args = samples(shapes, np.float32)
    value, pullback = ag.vjp(function, *args)
    (node,) = capture(lambda *xs: [function(*xs)], [(x.shape, x.dtype) for x in args]).outputs
    assert (node.shape, node.dtype) == (value.shape, value.dtype)
    assert [(g.shape, g.dtype) for g in pullback(value)] == [(x.shape, x.dtype) for x in args]


@each_case
def test_vmap_over_any_operands_is_the_loop(case):
    function, *shapes = case
    for axes in [(0,)] if len(shapes) == 1 else [(0, 0), (0, None), (None, 0)]:
        pairs = list(zip(samples([(4, *shape) for shape in shapes]), axes, strict=True))
        looped = [function(*[x[0 if axis is None else k] for x, axis in pairs]) for k in range(4)]
        args = [x[0] if axis is None else x for x, axis in pairs]
        assert_allclose(ag.vmap(function, axes)(*args), looped)


@each_case
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_elements_that_feed_only_discarded_results_may_be_nan(case):
    function, *shapes = case
    args = samples(shapes)
    shape = np.shape(function(*args))
    kept = np.arange(np.prod(shape)).reshape(shape) == 0

    def first_result(*args):
        return np.sum(np.where(kept, function(*map(np.sqrt, args)), 0) ** 3)

    everything = tuple(range(len(args)))
    clean = ag.grad(first_result, everything)(*args)
    # An extreme passes NaN on, so there the elements that lose get an infinite slope instead.
    poison = {"max": 0.0, "min": np.inf}.get(next(k for k, v in CASES.items() if v is case), -1.0)
    spoilt = [np.where(g == 0, poison, x) for x, g in zip(args, clean, strict=True)]
    for transform in (
        lambda *args: ag.grad(first_result, everything)(*args),
        lambda *args: ag.jvp(first_result, args, samples(shapes))[1:],
        lambda *args: ag.hessian(first_result, everything)(*args)[0],
    ):
        for got, expected in zip(transform(*spoilt), transform(*args), strict=True):
            assert_allclose(got, expected, equal_nan=False)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T @ x,
        lambda x: x @ x.T,
        lambda x: x[np.zeros(0, int)],
        lambda x: x[:, [1, 1]],
        lambda x: x.sum(axis=0),
        lambda x: x.max(axis=1),
        lambda x: np.concatenate([x, x]),
    ],
)
def test_empty_arrays(function):
    x = np.zeros((0, 2))
    assert ag.grad(lambda x: np.sum(np.sin(function(x))))(x).shape == x.shape
    assert ag.jacobian(function)(x).shape == function(x).shape + x.shape
    assert ag.vmap(function)(np.zeros((0, 0, 2))).shape == (0, *function(x).shape)


def test_a_zero_in_a_product_does_not_hide_an_infinity():
    column = np.array([[np.inf], [1.0]])
    with np.errstate(invalid="ignore"):
        assert_allclose((column @ ag.Tensor([[0.0]])).value, column @ np.zeros((1, 1)))
