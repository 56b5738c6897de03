"""Each kind of loop nest against NumPy, at awkward sizes and on narrower and wider vectors."""

import numpy as np
import pytest
import scipy.special

import autograd_core as ag
from tests.compiler.native import TARGETS, assert_compiles_right, program_for, targeting

rng = np.random.default_rng(0)


def network_gradient(X, W, b, V, t):
    def loss(p):
        return np.sum(t * ag.log_softmax(np.tanh(X @ p[0] + p[1]) @ p[2]))

    return ag.value_and_grad(loss)((W, b, V))


@pytest.mark.parametrize("processor", TARGETS)
@pytest.mark.parametrize(
    ("rows", "inputs", "hidden", "outputs", "dtype"),
    [(7, 1, 3, 2, np.float64), (1003, 9, 37, 3, np.float64), (2511, 5, 70, 11, np.float32)],
)
def test_network_on_every_vector_width(processor, rows, inputs, hidden, outputs, dtype):
    shapes = (rows, inputs), (inputs, hidden), hidden, (hidden, outputs), (rows, outputs)
    args = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    with targeting(processor):
        program = assert_compiles_right(network_gradient, *args, rtol=1000 * np.finfo(dtype).eps)
    assert "NumPy" not in program.report()


def overwritten(x):
    y = x * 2
    y[1:, ::2] = np.sin(x[:-1, ::2])
    y[0] += y[-1]
    return y


def recurrent(x):
    def step(carry, row):
        h, count = carry
        h = np.tanh(h[::-1] + row)
        return (h, count + 1), h[0] * count

    return ag.scan(step, (np.ones(x.shape[1]), 0), x, reverse=True)


def rows_of(x):
    return (np.abs(x[:, 0]) * 100).astype(int) % len(x) - 1


PROGRAMS = {
    "reductions": lambda x: (x.sum(), x.sum(0), x.sum(1), x.max(0), x.min(1), (x > 2).any(0)),
    "centred": lambda x: (x - x.mean(0)) / x.std(),
    "stencil": lambda x: x[2:, 1:] - 2 * x[1:-1, :-1] * x[:-2, 1:],
    "long stencil": lambda x: np.diff(x.ravel(), 2) * np.pad(x.ravel()[3:], (0, 1)),
    "like layers": lambda x: np.tanh(np.tanh(np.tanh(x @ x[:2].T @ x[:2]) @ x[:2].T @ x[:2])),
    "reversed": lambda x: np.exp(x[::-1, ::-2]).T,
    "reshaped": lambda x: np.sin(x.T.reshape(-1)).reshape(x.shape) + x,
    "joined": lambda x: np.concatenate([np.cos(x), x.sum(0, keepdims=True), x]).sum(1),
    "pairwise": lambda x: np.exp(-((x[:, None] - x[None, :50]) ** 2).sum(-1)).sum(0),
    "products": lambda x: (x.T @ x, x @ x[0], x[:, 0] @ x, np.einsum("ij,ik->ijk", x, x)),
    "gathered": lambda x: x[rows_of(x)] * x[np.arange(len(x)), rows_of(x) % x.shape[1]][:, None],
    "selected": lambda x: np.where(x > 0, np.sqrt(x), np.maximum(x, -1)),
    "special": lambda x: scipy.special.erf(x) + np.arctan(x) + np.abs(x) ** 1.5,
    "cumulative": lambda x: (np.cumsum(x, 0), np.cumsum(x, 1)),
    "overwritten": overwritten,
    "recurrent": recurrent,
}


@pytest.mark.parametrize("shape", [(3, 2), (1201, 19)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients(name, shape):
    def total(x):
        results = ag.graph.tree.flatten(PROGRAMS[name](x))[0]
        return sum(np.sum(np.sin(y)) for y in results if np.result_type(y).kind == "f"), results

    assert_compiles_right(ag.grad(total, has_aux=True), rng.normal(size=shape), rtol=1e-9)


@pytest.mark.parametrize(
    "view",
    [
        np.transpose,
        lambda a: a[::-1, ::3],
        lambda a: np.broadcast_to(a[0], a.shape),
        lambda a: a[:0],
    ],
)
def test_arguments_of_any_strides(view):
    x = view(rng.normal(size=(301, 90)))
    assert_compiles_right(lambda x: (np.tanh(x).sum(0), x.reshape(-1)[::2], np.sort(x.T)), x)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.int64, np.float16])
def test_other_dtypes(dtype):
    x = rng.integers(0, 100, (300, 7)).astype(dtype)
    assert_compiles_right(lambda x: (x * x, x + 0.5, x.sum(1), x.max(0), x < 300, x / 3), x)


@pytest.mark.parametrize("bad", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_range_raises(bad):
    table, index = rng.normal(size=(5, 40)), np.zeros(3000, int)
    program = program_for(ag.grad(lambda table, index: np.sum(table[index] ** 2)), table, index)
    index[1234] = bad
    with pytest.raises(IndexError, match="out of bounds"):
        program.run(table, index)
    index[1234] = -5
    np.testing.assert_allclose(program.run(table, index)[0][0], 6000 * table[0])


def test_discarded_nan_is_masked_although_masks_are_left_out_at_first():
    def gradient(w, X):
        return ag.grad(lambda w: np.sum(np.where(X[:, 0] > 0, np.sqrt(X @ w), 0)))(w)

    w, X = np.ones(3), rng.uniform(1, 2, (500, 3))
    program = assert_compiles_right(gradient, w, X)
    X[7] = -1, np.nan, np.inf
    np.testing.assert_allclose(program.run(w, X)[0], gradient(w, np.delete(X, 7, 0)))


def test_masks_stay_where_a_nan_would_be_hidden():
    slope = ag.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), -x)))
    assert_compiles_right(lambda x: slope(x) < 0, np.array([4.0, -1.0]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_long_scalar_loop_with_choices(dtype):
    def simulate(p):
        x, v = p[0], p[1]
        for step in range(900):
            v = np.where(x > 0, v, 0.999 * v) - 0.01 * p[2] * np.sin(x) + 1e-6 * step
            x = x + 0.01 * np.maximum(v, -5)
        return x * v

    p = np.array([0.3, 0.2, 1.3], dtype)
    assert_compiles_right(ag.value_and_grad(simulate), p, rtol=1e4 * np.finfo(dtype).eps)


def test_assigning_to_an_empty_slice_changes_nothing():
    def assign(x, v):
        y = x + 1
        y[1:] = v
        return y

    assert_compiles_right(assign, np.ones((1, 7)), np.ones(7))


def test_a_scan_that_reads_nothing():
    assert_compiles_right(lambda x: ag.scan(lambda c, y: (c + y, 2.0), 0.0, x)[1] * x, np.ones(5))


def test_integers_beyond_the_usual_range():
    assert_compiles_right(
        lambda x: (x / 25**20, x * 2**63, (x * 1e19).astype(np.uint64)), np.ones(2)
    )
    assert_compiles_right(lambda x: -(x**2), np.ones(2, bool))
    with pytest.raises(OverflowError):
        ag.jit(lambda x: x + 300)(np.ones(1, np.uint8))


@pytest.mark.parametrize(
    "product", [lambda x: x.T @ x, lambda x: (x @ x[::-1].T).T, lambda x: x[None] @ x.T[None]]
)
def test_large_products_go_to_blas(product):
    program = assert_compiles_right(lambda x: np.tanh(product(x / 9)), rng.normal(size=(330, 310)))
    assert "BLAS" in program.report()


def test_a_chain_100000_deep():
    def chain(x):
        for _ in range(50_000):
            x = x * 1.00001 + 0.0
        return x

    value, slope = program_for(ag.value_and_grad(chain), np.float64(2)).run(np.float64(2))
    np.testing.assert_allclose([value, slope], [2 * 1.00001**50_000, 1.00001**50_000], rtol=1e-9)
