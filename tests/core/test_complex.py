"""Complex numbers: every registered function is right for them, or raises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.compiler.cpu.target import NUMPY, TARGET
from autograd_core.graph.tree import flatten
from autograd_core.testing import check_grad
from tests.compiler.calls import natively
from tests.compiler.native import assert_compiles_right, program_for
from tests.core.numpy_examples import EXAMPLES
from tests.core.test_numpy_examples import arrays_of, assert_same, identifiers, with_gradient

# What NumPy or SciPy defines for complex numbers, but Tensors refuse.
ORDERED = "maximum minimum fmax fmin clip"
SPECIAL = "erf erfc erfcx ndtr log_ndtr gamma psi expi loggamma exp1 xlogy xlog1py iv ive jv kv"
REFUSED = {*ORDERED.split(), *SPECIAL.split(), "yv", "rgamma"}
# Softmax and its kin; complex weights, knots or data to count; padding with an extreme.
REFUSED_EXAMPLES = {f"numpy.exp-{k}" for k in range(2, 9)}
REFUSED_EXAMPLES |= {"numpy.cov-4", "numpy.interp-3"}
REFUSED_EXAMPLES |= {"numpy.histogram-2", "numpy.histogram-3"}
# The columns that complete a basis have any phase, and so their slope is NaN.
WITH_FREE_PHASE = {"numpy.linalg.qr-5", *[f"numpy.linalg.svd-{k}" for k in (2, 3, 4)]}


def normal(*shape, seed=0):
    return (np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j])[()]


def assert_slopes_right(function, point):
    """Along one complex direction, both modes agree with a central difference."""
    direction = [normal(*np.shape(z), seed=k) for k, z in enumerate(point)]

    def floats(*zs):
        leaves = flatten(function(*zs))[0]
        return [x for x in leaves if hasattr(x, "dtype") and x.dtype.kind in "fc"]

    ahead, behind = (
        floats(*[z + h * v for z, v in zip(point, direction, strict=True)]) for h in (1e-6, -1e-6)
    )
    differences = [(a - b) / 2e-6 for a, b in zip(ahead, behind, strict=True)]
    for got, want in zip(ag.jvp(floats, point, direction)[1], differences, strict=True):
        assert_allclose(got, want, atol=1e-6 * (1 + np.abs(want).max(initial=0)))
    seeds = [np.conj(d) for d in differences]
    pulled = ag.vjp(floats, *point)[1](seeds)
    total = sum(np.sum(g * v).real for g, v in zip(pulled, direction, strict=True))
    assert_allclose(total, sum(np.sum(np.abs(d) ** 2) for d in differences), 1e-5, 1e-9)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize(
    ("name", "example"), [*zip(identifiers(), EXAMPLES, strict=True)], ids=list(identifiers())
)
def test_every_function_is_right_or_raises(name, example):
    random = np.random.default_rng(1)
    point = [x + 1j * random.uniform(0.1, 0.3, np.shape(x)) for x in example.variables]
    try:
        expected = example.function(*point)
        is_refused = name in REFUSED_EXAMPLES or (
            ".reduce-" not in name and REFUSED & set(name.split("-")[0].split("."))
        )
    except (TypeError, ValueError):
        is_refused = True
    if is_refused:
        with pytest.raises((TypeError, ValueError)):
            example.function(*map(ag.Tensor, point))
        return
    assert_same(example.function(*map(ag.Tensor, point)), expected)
    single = [z.astype(np.complex64) for z in point]
    assert_same(example.function(*map(ag.Tensor, single)), example.function(*single), 2e-4)
    both = with_gradient(example.function)
    if name in WITH_FREE_PHASE:
        assert np.isnan(both(*point)[0][0]).all()
        return
    assert_slopes_right(both, point)
    if not example.needs_values and example.key is not np.real_if_close:
        results = arrays_of(both(*point))
        batched = ag.vmap(both)(*[np.stack([z, z]) for z in point])
        assert_same([leaf[1] for leaf in arrays_of(batched)], results)
        token = TARGET.set(NUMPY)  # the split into real pairs, without the time that LLVM takes
        try:
            assert_same(program_for(both, *point).run(*point), results)
        finally:
            TARGET.reset(token)


def test_the_convention_is_jaxs():
    z = 3 + 4j
    assert ag.grad(lambda z: z.real**2 + 5 * z.imag)(z) == 6 - 5j
    assert_allclose(ag.grad(np.abs)(z), 0.6 - 0.8j)
    assert_allclose(ag.grad(np.sin, holomorphic=True)(z), np.cos(z))
    assert_allclose(ag.jvp(np.conj, (z,), (1 + 2j,))[1], 1 - 2j)
    assert_allclose(ag.vjp(lambda z: z * z, z)[1](1j), [2j * z])
    assert ag.grad(lambda x: np.imag(np.exp(2j * x)))(0.0) == 2
    x = ag.Tensor(z)
    (abs(x) ** 2).backward()
    assert x.grad == 6 - 8j


def test_jacobians_hold_both_parts_of_a_slope():
    A, x, z = normal(2, 3), np.arange(3.0), normal(3)
    for matrix in (A, np.vstack([A, A])):  # wide and tall
        assert_allclose(ag.jacobian(lambda x, a=matrix: a @ x)(x), matrix)
        assert_allclose(ag.jacobian(lambda z, a=matrix: (a @ z).real)(z), matrix)
        assert_allclose(ag.jacobian(lambda z, a=matrix: a @ z, holomorphic=True)(z), matrix)
    assert_allclose(ag.hessian(lambda z: np.sum(z**3), holomorphic=True)(z), np.diag(6 * z))
    assert_allclose(ag.hessian(lambda x: np.sum(1j * x**3))(x), np.diag(6j * x))
    assert_allclose(ag.hvp(lambda z: np.sum(abs(z) ** 2))(z, A[0]), 2 * A[0].conj())


def written_into_reals(x):
    y = x * 1
    y[0] = 1j * x[1]
    return y.sum()


@pytest.mark.parametrize(
    "call",
    [
        lambda z: ag.grad(np.sum)(z),
        lambda z: ag.grad(lambda x: np.sum(1j * x), holomorphic=True)(z.real),
        lambda z: ag.jacobian(np.conj)(z),
        lambda z: ag.hessian(np.linalg.norm)(z),
        lambda z: ag.elementwise_grad(lambda x: 1j * x)(z.real),
        lambda z: ag.sparse_jacobian(np.abs)(z),
        lambda z: ag.Tensor(z).sum().backward(),
        lambda z: ag.jvp(np.sin, (z.real,), (z,)),
        lambda z: ag.grad(written_into_reals)(z.real),
        lambda z: ag.vmap(written_into_reals)(z.real[None]),
        lambda z: ag.Tensor(z).clip(0, 1),
    ],
)
def test_no_imaginary_part_is_dropped(call):
    with pytest.raises(TypeError, match=r"(?i)complex|real"):
        call(normal(3))


def test_parts_are_views():
    def f(x):
        z = np.zeros_like(x, dtype=complex)
        z.real = x
        z.imag[1:] += x[:-1] ** 2
        return z * z

    x = np.arange(1.0, 4)
    assert_allclose(f(ag.Tensor(x)).value, f(x))
    check_grad(f, x)


def test_the_check_sees_a_wrong_imaginary_part():
    wrong = ag.primitive(np.conj, slopes=lambda out, z: 1.0)
    with pytest.raises(AssertionError, match=r"argument 0\.imag"):
        check_grad(wrong, 1 + 2j)
    right = ag.primitive(np.conj, vjp=lambda g, out, z: np.conj(g))
    assert check_grad(right, 1 + 2j).inconclusive == 0


def test_zeros_and_discarded_elements():
    z = np.array([0, 3 + 4j])
    for transform in (lambda f: f, natively):
        assert_allclose(transform(ag.grad(lambda z: np.sum(abs(z))))(z), [0, 0.6 - 0.8j])
        with np.errstate(all="ignore"):
            slopes = transform(ag.grad(lambda z: np.where(z == 0, 0, 1 / z).real.sum()))(z)
        assert_allclose(slopes, [0, -1 / z[1] ** 2])
    assert_allclose(ag.hvp(lambda z: np.sum(abs(z) ** 2))(z, z + 1j), 2 * np.conj(z + 1j))


def test_eigenvalues():
    real_spectrum = np.array([[2.0, 1.0], [0.5, -1.0]])
    assert_same(np.linalg.eig(ag.Tensor(real_spectrum)), np.linalg.eig(real_spectrum))
    check_grad(np.linalg.eig, real_spectrum)
    compiled = ag.jit(lambda a: np.linalg.eigvals(a))
    for a in [real_spectrum, np.array([[0.0, 1.0], [-1.0, 0.0]])] * 3:
        assert_same(compiled(a), np.linalg.eigvals(a))
    squares = ag.grad(lambda a: np.sum(np.linalg.eigvals(a) ** 2).real)
    assert_allclose(squares(np.eye(3)), 2 * np.eye(3))
    assert_allclose(natively(squares)(real_spectrum), 2 * real_spectrum.T)
    assert np.isnan(squares(np.array([[1.0, 1.0], [0.0, 1.0]]))).all()  # a Jordan block


def test_large_and_singular_matrices():
    A, b = normal(60, 60), normal(60)
    symmetric = A + A.T + 200 * np.eye(60)  # not Hermitian, so it has no Cholesky factor
    assert_allclose(np.linalg.solve(ag.Tensor(symmetric), b).value, np.linalg.solve(symmetric, b))
    check_grad(np.linalg.det, np.outer(b[:3], b[3:6]) + np.diag([1, 0, 0]))


EDGES = np.array([0.0, -0.0, 1e-200, 0.3, -1.0, 1.0, -4.0, 1e200])
GRID = np.stack(np.meshgrid(EDGES, EDGES), axis=-1).view(complex).ravel()


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_native_formulas_agree_with_numpy_on_cuts_and_at_extremes(dtype):
    def f(z):
        near = np.where(abs(z) < 10, z, 1)
        moderate = [g(near) for g in (np.exp, np.sin, np.cos, np.sinh, np.cosh)]
        return [
            np.sqrt(z),
            np.log(z),
            abs(z),
            np.sqrt(-1.0 * z),
            2j / z,
            near**5,
            z == 1,
            *moderate,
        ]

    with np.errstate(all="ignore"):
        z = GRID.astype(dtype)
        z = z[np.isfinite(z)][::-1]
        program = program_for(f, z)
        for got, want in zip(program.run(z), f(z), strict=True):
            assert got.dtype == want.dtype
            assert_allclose(got, want, rtol=20 * np.finfo(dtype).eps)
    assert "NumPy" not in program.report()


def test_a_complex_scan_is_one_native_loop():
    def energy(w, xs):
        step = lambda z, x: (z * np.exp(1j * w) + x, abs(z) ** 2)  # noqa: E731
        return np.sum(ag.checkpoint(lambda xs: ag.scan(step, 0.0, xs)[1])(xs))

    w, xs = np.float64(0.3), normal(20)
    check_grad(energy, w, xs[:3])
    program = assert_compiles_right(ag.value_and_grad(energy, (0, 1)), w, xs)
    assert "NumPy" not in program.report()


def test_branches_loops_and_rules_carry_complex_numbers():
    root = ag.custom_vjp(np.sqrt)
    root.defvjp(lambda z: (root(z), z), lambda z, g: (g / (2 * root(z)),))

    def f(c):
        z = ag.while_loop(lambda z: abs(z) < 2, lambda z: z * z + c, root(c))
        return ag.cond(z.imag > 0, np.conj, np.sin, z).imag

    c = np.complex128(0.4 + 0.5j)
    check_grad(f, c)
    assert "NumPy" not in assert_compiles_right(ag.value_and_grad(f), c).report()


def test_an_explanation_multiplies_only_holomorphic_slopes():
    z = ag.Tensor(1 + 2j, name="z")
    u = ag.name(z * z, "u")
    assert "(2 + 4i)" in str(ag.explain(ag.name(u.imag, "y"), z))
    for y in (u.imag, ag.name(np.conj(u), "v").imag, abs(u)):
        y.backward()
        assert_allclose(sum(path.product for path in ag.explain(y, z).paths), z.grad)
    assert ag.explain(u, z).headline()[0].startswith("∂Re(u)/∂z")


def test_python_complex_numbers_take_the_arrays_precision():
    def f(t, c, x):
        return np.exp(1j * t * x) * c, c * t, 1j * x[0]

    for x in (np.ones(3, np.float32), np.ones(3, np.complex64), np.ones(3)):
        got, want = natively(f)(0.5, 2j, x), f(0.5, 2j, x)
        assert_same(got, want, 1e-6)
        assert type(got[1]) is complex


def test_a_spectral_gradient_compiles():
    kernel, data = normal(6, 5), normal(6, 9).real

    def misfit(x):
        return np.sum((np.fft.irfft2(np.fft.rfft2(x) * kernel, x.shape) - data) ** 2)

    assert_compiles_right(ag.grad(misfit), data * data)
    large = normal(64, 32, 64)  # whose rows are spaced out, and which threads share
    assert_compiles_right(lambda z: [np.fft.fftn(z), np.fft.irfft2(z, axes=(0, 1))], large)
    assert_allclose(np.fft.fftn(ag.Tensor(large)).value, np.fft.fftn(large), atol=1e-10)
    power = ag.grad(lambda z: np.sum(abs(np.fft.fft2(z)) ** 2))
    assert_allclose(natively(power)(kernel.T), 2 * kernel.size * kernel.T.conj())  # Parseval
