"""The distributions against SciPy's values and against differences."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.scipy import stats
from autograd_core.scipy.stats._moments import MOMENTS
from autograd_core.scipy.stats._univariate import Continuous, Discrete
from autograd_core.testing import check_grad
from tests.compiler.calls import natively
from tests.scipy_api.distributions import DISCRETE, QUANTILES, SHAPES, methods

POINTS = np.array([-5, -2, -1, -0.3, 0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7])
LEVELS = np.array([-0.1, 0, 1e-4, 0.1, 0.5, 0.8, 1, 1.1])
X, MEAN = np.array([[0.3, -1.0], [1.2, 0.4], [0.0, 2.0]]), np.array([0.5, -0.2])
COV = np.array([[2.0, 0.6], [0.6, 1.0]])

pytestmark = pytest.mark.filterwarnings("error::autograd_core.CompileWarning")


def test_every_distribution_is_tried():
    ours = {name for name, value in vars(stats).items() if type(value) in (Continuous, Discrete)}
    assert {name for name in ours if name[0] != "_"} == set(SHAPES)


@pytest.mark.parametrize("name", SHAPES)
def test_values_are_scipys(name):
    """Each row has its own shapes. The points include the ends of the supports, and beyond."""
    shapes = list(np.array(SHAPES[name], float).T[:, :, None])
    placed = {"loc": -1.0} if name in DISCRETE else {"loc": -1.0, "scale": 2.0}
    for method in methods(name):
        x = LEVELS if method in QUANTILES else POINTS
        for options in {}, placed:
            with np.errstate(all="ignore"):
                want = getattr(getattr(scipy.stats, name), method)(x, *shapes, **options)
            got = getattr(getattr(stats, name), method)(ag.Tensor(x), *shapes, **options)
            assert_allclose(got.value, want, 1e-10, 1e-15, strict=True, err_msg=method)


@pytest.mark.parametrize("name", SHAPES)
def test_invalid_parameters_and_nan_give_nan(name):
    shapes = SHAPES[name][0]
    cases = [((np.nan, *shapes), {})] + [((0.0, *[np.nan] * len(shapes)), {})] * bool(shapes)
    if name not in DISCRETE:
        cases.append(((0.0, *shapes), {"scale": -1.0}))
    if shapes and np.isnan(getattr(scipy.stats, name).support(*-np.array(shapes))[0]):
        cases.append(((0.0, *-np.array(shapes)), {}))
    for method in methods(name):
        for (x, *others), options in cases:
            function = getattr(getattr(stats, name), method)
            assert np.isnan(function(ag.Tensor(x), *others, **options).value), method


def test_invalid_parameters_have_no_finite_slope():
    assert np.isnan(ag.grad(stats.norm.logpdf, 2)(1.0, 0.0, -1.0))
    assert np.isnan(ag.grad(stats.poisson.logpmf, 1)(1, -1.0))


def every_method(name):
    """One function of all that varies smoothly, with a row for each method, and a point."""
    family, shapes = getattr(stats, name), SHAPES[name][0]
    fixed = shapes[:1] if name in ("binom", "betabinom") else ()

    def rows(p):
        if name in DISCRETE:
            frozen, x = family(*fixed, *p), np.array([0] if name == "bernoulli" else [1, 3])
        else:
            frozen, x = family(*p[1:-2], loc=p[-2], scale=p[-1]), p[0] * np.array([1.0, 1.2])
        levels = np.array([0.2, 0.6])[: len(x)]
        return np.stack(
            [getattr(frozen, m)(levels if m in QUANTILES else x) for m in methods(name)]
        )

    x = 1.7 if name == "pareto" else 0.8
    return rows, np.array(shapes[len(fixed) :] if name in DISCRETE else [x, *shapes, 0.1, 1.3])


@pytest.mark.parametrize("name", SHAPES)
def test_derivatives_agree_with_differences(name):
    rows, point = every_method(name)
    checked = check_grad(lambda p: np.sum(rows(p)), point, order=2)
    assert checked.confirmed > checked.inconclusive


@pytest.mark.parametrize("name", ["truncnorm", "t", "genextreme", "gamma", "binom"])
def test_vmap_and_jit_agree_with_plain_calls(name):
    rows, point = every_method(name)
    slopes = ag.value_and_grad(lambda p: np.sum(rows(p)))
    expected = np.hstack(slopes(point))
    values, gradients = ag.vmap(slopes)(np.stack([0.9 * point, point]))
    assert_allclose(np.hstack([values[1], gradients[1]]), expected, 1e-12)
    assert_allclose(np.hstack(natively(slopes)(point)), expected, 1e-11)


@pytest.mark.parametrize("transform", [lambda f: f, natively])
def test_points_outside_leave_the_others_slopes_alone(transform):
    def total(p, x):
        law = stats.weibull_min(p[0], scale=p[1])
        counts = stats.poisson.pmf(x, p[0]) + stats.poisson.sf(x, p[0])
        return np.sum(law.pdf(x) + law.cdf(x) + np.exp(law.logsf(x)) ** 2 + counts)

    p, inside = np.array([1.5, 2.0]), np.array([1.0, 2.5])
    x = np.array([*inside, -1.0, np.inf, -np.inf])
    assert_allclose(transform(ag.grad(total))(p, x), ag.grad(total)(p, inside), 1e-13)
    assert_allclose(ag.hessian(total)(p, x), ag.hessian(total)(p, inside), 1e-13)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda p: stats.t.logcdf(*p) + stats.t.cdf(*p), [0.0, 3.0]),
        (lambda p: stats.t.ppf(*p), [0.5, 3.0]),
        (lambda p: stats.logistic.logpdf(p[0]) + stats.cauchy.logsf(p[0]), [0.0]),
        (lambda p: stats.genpareto.logpdf(*p) + stats.genextreme.isf(*p), [0.7, 0.0]),
        (lambda p: stats.gamma.logsf(*p), [3.0, 2.0]),
        (lambda p: stats.truncnorm.logpdf(1.0, -p[0] / p[1], np.inf, *p), [0.5, 2.0]),
    ],
)
def test_derivatives_where_formulas_change(function, point):
    assert check_grad(function, np.array(point), order=2).inconclusive == 0


def test_slopes_at_the_edge_of_a_parameters_range():
    assert ag.grad(stats.poisson.logcdf, 1)(0, 0.0) == pytest.approx(-1)
    assert ag.grad(stats.binom.logcdf, 2)(0, 5, 0.0) == pytest.approx(-5)
    assert ag.grad(stats.binom.sf, 2)(4, 5, 1.0) == pytest.approx(5)


@pytest.mark.parametrize(
    ("function", "polynomial", "ends"),
    [
        (lambda p: stats.bernoulli.pmf(1, p), [1, 0], [0, 1]),
        (lambda p: stats.binom.pmf(1, 3, p), [3, -6, 3, 0], [0, 1]),
        (lambda p: stats.binom.pmf(1000, 2000, p), [0], [0, 1]),
        (lambda p: stats.nbinom.pmf(1, 2, p), [-2, 2, 0, 0], [1]),
        (lambda p: stats.geom.pmf(2, p), [-1, 1, 0], [1]),
        (lambda p: stats.geom.cdf(2, p), [-1, 2, 0], [1]),
        (lambda mu: stats.poisson.pmf(1, mu), [-1, 1, 0], [0]),
    ],
)
def test_a_mass_that_vanishes_has_its_derivatives(function, polynomial, ends):
    for order in 1, 2:
        function = ag.grad(function)
        for end in map(float, ends):
            assert function(end) == pytest.approx(np.polyval(np.polyder(polynomial, order), end))


@pytest.mark.parametrize("name", MOMENTS)
def test_moments_are_scipys(name):
    shapes = list(np.array(SHAPES[name], float).T[:, :, None])
    placed = {"loc": np.array([-1.0, 3.0])} | ({} if name in DISCRETE else {"scale": 2.0})
    law = getattr(stats, name)(*shapes, **{key: ag.Tensor(x) for key, x in placed.items()})
    for method in ["mean", "var", "std"] + ["median"] * ("ppf" in methods(name)):
        with np.errstate(all="ignore"):
            want = getattr(getattr(scipy.stats, name), method)(*shapes, **placed)
        assert_allclose(getattr(law, method)().value, want, 1e-10, strict=True, err_msg=method)


def test_moments_have_derivatives():
    def moments(p):
        laws = stats.weibull_min(p[0], *p[1:]), stats.t(p[0], *p[1:]), stats.invgamma(*p)
        return np.stack([x for law in laws for x in (law.mean(), law.std(), law.median())])

    point = np.array([3.5, -1.0, 2.0])
    assert check_grad(moments, point, order=2).inconclusive == 0
    assert_allclose(ag.jit(moments)(point), moments(point))


def test_data_as_users_hold_it():
    pandas = pytest.importorskip("pandas")
    want = scipy.stats.gamma.logsf([1, 4], 2.0)
    for x in [1, 4], np.array([1, 4], np.float32), pandas.Series([1, 4]), [ag.Tensor(1.0), 4]:
        assert_allclose(stats.gamma.logsf(x, a=ag.Tensor(2.0)).value, want, 1e-13, strict=True)
    assert stats.poisson.cdf(k=2, mu=ag.Tensor(0.0)).value == 1
    assert stats.gamma.logsf(np.zeros((0, 2)), ag.Tensor(2.0)).shape == (0, 2)


def test_what_is_missing_is_named():
    with pytest.raises(ag.UnsupportedError, match=r"density of stats\.vonmises"):
        stats.vonmises.cdf(0.0, ag.Tensor(1.0))
    with pytest.raises(ag.UnsupportedError, match=r"moments of stats\.fisk"):
        stats.fisk(ag.Tensor(3.0)).mean()
    with pytest.raises(TypeError, match="your import already"):
        ag.grad(stats.gamma.rvs)(2.0)
    with pytest.raises(TypeError, match="'a'"):
        stats.gamma.pdf(ag.Tensor(1.0))


def test_on_plain_data_they_are_scipys():
    frozen, theirs = stats.gamma(2.0, scale=3.0), scipy.stats.gamma(2.0, scale=3.0)
    assert frozen.logsf(4) == theirs.logsf(4) and frozen.interval(0.9) == theirs.interval(0.9)
    assert isinstance(stats.gamma, scipy.stats.rv_continuous) and isinstance(frozen, type(theirs))
    frozen.random_state = theirs.random_state = 3
    for each in copy.deepcopy(frozen), pickle.loads(pickle.dumps(frozen)), frozen:
        assert each.rvs() == copy.deepcopy(theirs).rvs()
    assert stats.norm.fit([1, 3]) == (2, 1) and pickle.loads(pickle.dumps(stats.t)) is stats.t


def test_programs_for_hips_autograd_import_them_as_modules():
    import autograd_core.scipy.stats.multivariate_normal as mvn
    from autograd_core.scipy.stats.norm import logpdf

    assert mvn is stats.multivariate_normal and ag.grad(logpdf)(2.0) == -2


def test_jit_compiles_at_once_and_watches_a_frozen_distributions_parameters():
    means = np.zeros(2)
    prior = stats.norm(loc=means)
    slope = ag.jit(ag.grad(lambda x: np.sum(prior.logpdf(x)) * np.exp(stats.expon.logpdf(0))))
    slope(np.ones(2))
    assert_allclose(slope.if_compiled(np.ones(2)), [-1, -1])
    means[0] = 5
    assert_allclose(slope(np.ones(2)), [4, -1])


def test_jit_does_not_freeze_random_numbers():
    seeded = stats.multivariate_normal(0.0, seed=1)
    for draw in (lambda x: x + stats.norm.rvs()), (lambda x: x + seeded.rvs()):
        compiled = ag.jit(draw)
        with warnings.catch_warnings(action="ignore"):
            assert len({float(compiled(1.0)) for _ in range(4)}) == 4


@pytest.mark.parametrize(
    "args",
    [
        (X, MEAN, COV),
        (X[0], MEAN, [2.0, 3.0]),
        (X[:, None], None, COV),
        (X[:, 0], 0.5, 2.0),
        (0.3,),
        (X, MEAN, scipy.stats.Covariance.from_diagonal([2.0, 3.0])),
        (X, MEAN, COV, True),
        ([[1.0, 2.0], [1.0, 0.0]], None, [[1.0, 2.0], [2.0, 4.0]], True),
    ],
)
def test_multivariate_normal_values(args):
    x, *parameters = args
    ours, theirs = stats.multivariate_normal, scipy.stats.multivariate_normal
    assert_allclose(ours.logpdf(ag.Tensor(x), *parameters).value, theirs.logpdf(*args), strict=True)
    assert_allclose(ours(*parameters).pdf(ag.Tensor(x)).value, theirs.pdf(*args), strict=True)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x, m, c: stats.multivariate_normal.logpdf(x, m, c), (X, MEAN, COV)),
        (lambda m, c: stats.multivariate_normal(m, c, True).pdf(X[0]), (MEAN, np.eye(2))),
        (lambda c: stats.multivariate_normal.entropy(MEAN, c), (COV,)),
        (lambda v: stats.multivariate_normal.logpdf(v / 2, None, np.outer(v, v), True), (MEAN,)),
        (lambda x, a: stats.dirichlet(a).pdf(x), (np.array([[0.2, 0.6]]), np.array([0.7, 3.0]))),
    ],
)
def test_multivariate_derivatives(function, point):
    assert check_grad(function, *point, order=2).confirmed
    assert_allclose(function(*map(ag.Tensor, point)).value, function(*point))
    slope = ag.grad(lambda *args: np.sum(function(*args)), len(point) - 1)
    assert_allclose(natively(slope)(*point), slope(*point), atol=1e-13)
    assert_allclose(
        ag.vmap(slope)(*[np.stack([x, x]) for x in point])[1], slope(*point), atol=1e-13
    )


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit])
def test_multivariate_arguments_are_checked_as_in_scipy(transform):
    slope = transform(ag.grad(lambda alpha, x: stats.dirichlet.logpdf(x, alpha)))
    slope(np.ones(2), np.array([0.5, 0.5]))
    with pytest.raises(ValueError, match="simplex"):
        slope(np.ones(2), np.array([0.5, 0.6]))
    with pytest.raises(ValueError, match="positive"):
        slope(-np.ones(2), np.array([0.5, 0.5]))
    with pytest.raises(np.linalg.LinAlgError):
        transform(ag.grad(lambda c: stats.multivariate_normal.logpdf(MEAN, None, c)))(-COV)
