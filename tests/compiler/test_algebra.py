"""Linear algebra in native code, against LAPACK through NumPy."""

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.compiler.cpu.lapack import lapack
from autograd_core.compiler.cpu.tuning import Tuning
from autograd_core.compiler.simplify import simplify
from autograd_core.transforms.capture import capture, with_subgraphs
from tests.compiler.native import assert_compiles_right, program_for

la = np.linalg


def gram(a):
    return a @ a.mT + np.eye(a.shape[-2], dtype=a.dtype)


def everything(a, b):
    factor = la.cholesky(gram(a))
    solved = la.solve(a, b), la.solve(a, b[..., :1]), la.solve(factor, b), la.solve(factor.mT, b)
    return *solved, la.inv(a), factor, la.det(a), *la.slogdet(a)


def with_slopes(a, b):
    def total(a, b):
        return sum(np.sum(np.sin(x)) for x in everything(a, b))

    return everything(a, b), ag.grad(total, (0, 1))(a, b)


def assert_native(program):
    assert "NumPy" not in program.report()


@pytest.mark.parametrize(
    ("stack", "size"), [((), 1), ((), 2), ((), 4), ((37,), 3), ((2, 3), 2), ((900,), 2)]
)
def test_values_and_slopes(stack, size):
    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(*stack, size, size)), rng.normal(size=(size, 3))
    assert_native(assert_compiles_right(with_slopes, a, b, rtol=1e-7))


def test_single_precision():
    a = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    assert_native(assert_compiles_right(everything, a, a, rtol=1e-4))


def test_pivots_in_any_units():
    units = np.array([1e-9, 1, 1e9])
    a = np.array([[1e-20, 1, 2], [3, 0, 1], [1, 5, 0]]) * units * units[:, None]
    program = program_for(la.solve, a, units)
    run = program.executable.entry(lambda *args: pytest.fail("left native code"))
    np.testing.assert_allclose(run(a, (a / units).sum(1))[0], 1 / units, rtol=1e-12)


SINGULAR = [np.zeros((2, 2)), np.ones((3, 3)), np.ones((12, 12)), np.array([[1.0, 2], [2, 4]])]


@pytest.mark.parametrize("a", SINGULAR)
@pytest.mark.parametrize(
    "f", [lambda a: la.solve(a, a[0])[0], lambda a: la.inv(a)[0, 0], lambda a: la.cholesky(a)[0, 0]]
)
def test_singular_matrices_raise(f, a):
    compiled, regular = ag.jit(f), a + np.eye(len(a))
    assert compiled(regular) == pytest.approx(f(regular))
    with pytest.raises(la.LinAlgError):
        compiled(a)
    assert compiled(regular) == pytest.approx(f(regular))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_determinant_has_exact_derivatives_at_every_rank(size):
    rng = np.random.default_rng(size)
    left, right, v = rng.integers(-3, 4, (3, size, size)).astype(float)
    stack = np.stack([left[:, :rank] @ right[:rank] for rank in range(size + 1)])

    def derivatives(a):
        slope = ag.grad(lambda a: np.sum(la.det(a)))
        return la.det(a), slope(a), ag.grad(lambda a: np.sum(slope(a) * v))(a)

    run = program_for(derivatives, stack).executable.entry(lambda *args: pytest.fail("reran"))
    for got, want in zip(run(stack), derivatives(stack), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-9)


@pytest.mark.parametrize("diagonal", [[1e200, 1e200, 1e-200], [1, 0, 2], [1, np.nan, 2]])
def test_extreme_determinants(diagonal):
    assert_compiles_right(lambda a: (la.det(a), la.slogdet(a)), np.diag(np.array(diagonal, float)))


def test_inside_a_scan():
    def filtered(a, ys):
        def step(cov, y):
            cov = a @ cov @ a.T + np.eye(3)
            return la.inv(cov), y @ la.solve(cov, y) + la.slogdet(cov)[1]

        return np.sum(ag.scan(step, np.eye(3), ys)[1])

    rng = np.random.default_rng(0)
    a, ys = rng.normal(size=(3, 3)), rng.normal(size=(20, 3))
    assert_native(assert_compiles_right(ag.value_and_grad(filtered), a, ys))


def forms(size):
    """General, positive definite, symmetric but indefinite, lower and upper triangular."""
    a = np.random.default_rng(size).normal(size=(size, size))
    heavy = a + 5 * np.eye(size)
    return np.stack([a, gram(a), a + a.T, np.tril(heavy), np.triu(heavy)])


def test_lapack_on_every_form_of_matrix():
    a = forms(11)
    program = assert_compiles_right(with_slopes, a, a[0, :, :3], rtol=1e-6)
    assert_native(program)
    program.executable.entry(lambda *args: pytest.fail("reran"))(a, a[0, :, :3])


def routines(function, *args):
    graph = capture(lambda *a: [function(*a)], [(a.shape, a.dtype) for a in args])
    nodes = with_subgraphs(simplify(graph, Tuning())[0].nodes)
    return [node.params["name"] for node in nodes if node.primitive is lapack]


def test_a_constant_matrix_is_factorised_once():
    a = forms(70)[0]
    assert_compiles_right(lambda b: la.solve(a, b), a[0], rtol=1e-9)
    assert "dgetrf" not in routines(lambda b: la.solve(a, b), a[0])


def test_a_value_its_slope_and_every_step_of_a_scan_share_one_factorisation():
    def loss(a, b):
        last = ag.scan(lambda x, _: (np.sin(la.solve(a, x)), None), b, length=5)[0]
        return la.slogdet(a)[1] + np.sum(la.solve(a, last))

    a = forms(70)[0]
    assert_compiles_right(ag.grad(loss), a, a[0], rtol=1e-8)
    assert routines(ag.grad(loss), a, a[0]).count("dgetrf") == 1


@pytest.mark.parametrize("shape", [(4, 4), (2, 5, 3), (3, 30)])
def test_decompositions_keep_numpys_signs(shape):
    def decomposed(a):
        both = [(la.svd(a, full), la.qr(a, "complete" if full else "reduced")) for full in (0, 1)]
        distinct = gram(a) + np.diag(np.arange(shape[-2]))  # a repeated value has no unique vectors
        return both, la.eigh(distinct), la.eigh(distinct, "U"), la.pinv(a)

    a = np.random.default_rng(0).normal(size=shape)
    assert_native(assert_compiles_right(decomposed, a, rtol=1e-9))
