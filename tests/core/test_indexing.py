"""Indexing, assignment and views, against what NumPy does with the same program."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import autograd_core as ag

many = settings(max_examples=5 * settings().max_examples)
shapes = hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=3)
filled_shapes = hnp.array_shapes(min_dims=1, max_dims=3, max_side=3)


def counting(shape, start=1.0):
    return start + np.arange(np.prod(shape, dtype=int)).reshape(shape)


@st.composite
def mixed_keys(draw, shape):
    """Slices, integers, new axes, index arrays and masks, which need not fit together."""
    entries = []
    for size in shape[: draw(st.integers(1, len(shape)))]:
        positions = st.integers(-size, size - 1)
        arrays = hnp.arrays(np.intp, st.sampled_from([(), (2,), (2, 1), (0,)]), elements=positions)
        entries += draw(st.sampled_from([[], [], [], [None], [...], [True]]))
        entries.append(
            draw(st.slices(size) | positions | arrays | arrays.map(np.ndarray.tolist))
            if draw(st.integers(0, 4))
            else draw(hnp.arrays(bool, size))
        )
    return tuple(entries)


def keys(shape):
    plain = hnp.basic_indices(shape, allow_newaxis=True) | hnp.arrays(bool, shape)
    return plain | mixed_keys(shape) if all(shape) else plain


def assert_follows_numpy(program, x):
    """`program` is affine, so NumPy itself gives its exact Jacobian."""
    want = program(x.copy())
    units = np.eye(x.size).reshape(x.size, *x.shape)
    columns = np.reshape([program(x + unit) - want for unit in units], (x.size, np.size(want)))
    got, pullback = ag.vjp(program, x)
    np.testing.assert_array_equal(got, want, strict=True)
    weights = counting(np.shape(want))
    np.testing.assert_array_equal(pullback(weights)[0].ravel(), columns @ weights.ravel())
    np.testing.assert_array_equal(ag.jvp(program, (x,), (x,))[1].ravel(), x.ravel() @ columns)


@many
@given(st.data(), shapes)
def test_reading(data, shape):
    key, x = data.draw(keys(shape)), counting(shape)
    try:
        want = x[key]
    except IndexError:
        with pytest.raises(IndexError):
            ag.Tensor(x)[key]
    else:
        assert_follows_numpy(lambda x: x[key], x)
        np.testing.assert_array_equal(ag.vmap(lambda x: x[key])(np.stack([-x, x]))[1], want)


@many
@given(st.data(), filled_shapes, st.booleans(), st.booleans())
def test_writing(data, shape, whole, accumulate):
    key, x = data.draw(keys(shape)), counting(shape)
    try:
        target = np.shape(x[key])
    except IndexError:
        with pytest.raises(IndexError):
            ag.Tensor(x)[key] = 0
        return

    def program(x):
        y, value = 2 * x, np.sum(x) * (counting(target) if whole else 3)
        if accumulate:
            y[key] += value
        else:
            y[key] = value
        return y

    assert_follows_numpy(program, x)
    np.testing.assert_array_equal(ag.vmap(program)(np.stack([-x, x]))[1], program(x))


DERIVED = [
    np.transpose,
    np.ravel,
    np.flip,
    np.squeeze,
    np.copy,
    np.atleast_3d,
    np.positive,
    np.cumsum,
    lambda a: a.flatten(),
    lambda a: a.reshape(-1),
    lambda a: a.reshape(a.shape[::-1]),
    lambda a: a.astype(float, copy=False),
    lambda a: a[..., ::2],
    lambda a: a[None],
    lambda a: a[..., [0, 0]],
    lambda a: np.array_split(a, 2, -1)[0],
    lambda a: np.einsum("...i->i...", a),
    lambda a: np.tile(a, 1),
    lambda a: np.roll(a, 0),
    lambda a: np.pad(a, 0),
    lambda a: np.sum(a, axis=()),
    lambda a: np.concatenate([a]),
]


@many
@given(st.data(), filled_shapes)
def test_writes_reach_the_arrays_that_share_memory(data, shape):
    """A random program of views, copies and writes agrees with NumPy, or refuses a reshape."""
    steps, arrays = [], [counting(shape)]
    for _ in range(data.draw(st.integers(2, 7))):
        source = data.draw(st.integers(0, len(arrays) - 1))
        if data.draw(st.booleans()):
            steps.append((source, data.draw(hnp.basic_indices(arrays[source].shape))))
        elif (derive := data.draw(st.sampled_from(DERIVED)))(arrays[source]).ndim:
            steps.append((source, derive))
            arrays.append(derive(arrays[source]))

    def program(x):
        arrays = [2 * x]
        for source, step in steps:
            if callable(step):
                arrays.append(step(arrays[source]))
            else:
                arrays[source][step] += np.sum(x)
        return np.concatenate(arrays, axis=None)

    try:
        assert_follows_numpy(program, counting(shape))
    except ag.UnsupportedError as error:
        assert "reshape" in str(error)


def test_writes_through_contiguous_reshapes_and_einsum_diagonals():
    def program(x):
        y = 2 * x
        y.ravel()[1] = x[1, 1]
        y[1:].reshape(-1)[::2] += x[0, 0]
        np.einsum("ii->i", y)[:] *= 3
        return y

    assert_follows_numpy(program, counting((3, 3)))


@pytest.mark.parametrize("flat", [lambda y: y.T.reshape(-1), lambda y: y[:, 0].ravel()])
def test_a_write_to_a_reshape_that_numpy_would_copy_is_refused(flat):
    with pytest.raises(ag.UnsupportedError, match="copy"):
        flat(2 * ag.Tensor(np.eye(2)))[0] = 1


@pytest.mark.parametrize("read_only", [np.diag, lambda y: np.broadcast_to(y, (2, 2, 2))])
def test_read_only_views(read_only):
    with pytest.raises(ValueError, match="read-only"):
        read_only(2 * ag.Tensor(np.eye(2)))[0] = 1


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit])
def test_indices_that_vary_with_the_batch(transform):
    def program(x, index):
        y = 2 * x
        y[index] = x[index[::-1]] ** 2
        np.add.at(y, index, x[:2])
        return y

    x, indices = counting((2, 3)), np.array([[2, 2], [-1, 0]])
    got = transform(ag.vmap(program))(x, indices)
    np.testing.assert_array_equal(got, list(map(program, x, indices)))
    with pytest.raises(IndexError):
        transform(ag.vmap(program))(x, indices + 1)
