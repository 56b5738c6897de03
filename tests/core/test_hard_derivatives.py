"""Derivatives that are easy to get wrong, against closed forms, by every route that gives them."""

import math
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.special as sp

import autograd_core as ag
from tests.core.routes import FIRST, SECOND

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

la, array, diag, INF, NAN = np.linalg, np.array, np.diag, np.inf, np.nan


class Case(NamedTuple):
    function: Any
    x: np.ndarray
    gradient: np.ndarray
    hessian: Any
    atol: float
    curvature_may_be_nan: bool


CASES: dict[str, Case] = {}


def case(name, function, x, gradient, hessian=None, atol=1e-12, curvature_may_be_nan=False):
    """A hessian of 0 stands for all zeros, and None for one that does not exist or overflows."""
    x = array(x, float)
    if hessian is not None:
        hessian = np.broadcast_to(hessian, (x.size, x.size)).reshape(x.shape * 2)
    gradient = np.reshape(gradient, x.shape)
    CASES[name] = Case(function, x, gradient, hessian, atol, curvature_may_be_nan)


def total(function):
    return lambda x: np.sum(function(x))


def counting(*shape):
    return np.arange(1.0, math.prod(shape) + 1).reshape(shape)


def weighted(function):
    """A sum in which every element has its own weight, so that a misplaced slope shows."""
    return lambda x: np.sum((y := function(x)) * counting(*y.shape))


def symmetric(size, entries):
    matrix = np.zeros((size, size))
    for (i, j), value in entries.items():
        matrix[i, j] = matrix[j, i] = value
    return matrix


def gaps(points):
    return points[:, None] - points[None]


# Two points 5 apart: the gradient and Hessian of their distance, counted in both directions.
POINTS, PULL = [[1, 1], [4, 5]], [[-1.2, -1.6], [1.2, 1.6]]
BEND = np.kron([[1, -1], [-1, 1]], 0.4 * (np.eye(2) - np.outer([0.6, 0.8], [0.6, 0.8])))
GAPPY = array([[1, 2], [NAN, 1], [3, 5]])
ROWS = array([True, False, True])

# Discarded elements
case(
    "where_over_sqrt_of_negative",
    total(lambda x: np.where(x > 0, np.sqrt(x), x * x)),
    [4, -3, 0.25],
    [0.25, -6, 1],
    diag([-1 / 32, 2, -2]),
)
case(
    "where_patches_a_quotient",
    total(lambda x: np.where(np.abs(x) < 1e-3, 1 - x * x / 6, np.sin(x) / x)),
    [0, 2],
    [0, math.cos(2) / 2 - math.sin(2) / 4],
    diag([-1 / 3, -math.sin(2) / 4 - math.cos(2) / 2]),
)
case(
    "where_hides_self_distances",
    total(lambda x: np.where(np.eye(2, dtype=bool), 0, np.sqrt(np.sum(gaps(x) ** 2, -1)))),
    POINTS,
    PULL,
    BEND,
)
case("nan_row_of_matmul", total(lambda x: np.where(ROWS, GAPPY @ x, 0)), [1, -1], [4, 7], 0)
case("nan_row_of_einsum", total(lambda x: np.einsum("ij,j", GAPPY, x)[::2]), [1, 1], [4, 7], 0)
case("nansum_of_products", lambda x: np.nansum(GAPPY * x), [1, 1], [4, 8], 0)
case("nanmean", lambda x: np.nanmean(GAPPY[:, 0] * x), [1], [2], 0)
case("nanvar", lambda x: np.nanvar(GAPPY[:, 0] * x), [3], [6], 2)
case("nanmax", lambda x: np.nanmax(GAPPY[:, 0] * x), [1], [3], 0)
case("nanmedian", lambda x: np.nanmedian(GAPPY[:, 0] * x), [1], [2], 0)
case("nancumsum", total(lambda x: np.nancumsum(GAPPY[:, 0] * x)), [1], [6], 0)
case("fmax_skips_nan", total(lambda x: np.fmax(np.sqrt(x), 1)), [-1, 4], [0, 0.25])
case("nan_to_num", total(lambda x: np.nan_to_num(np.log(x))), [-1, 2], [0, 0.5], diag([0, -0.25]))
case("clip_before_sqrt", total(lambda x: np.sqrt(np.clip(x, 0, 9))), [-1, 4], [0, 0.25])
case("maximum_drops_log_of_zero", total(lambda x: np.maximum(np.log(x), -5)), [0, 2], [0, 0.5])
case("sum_with_where", lambda x: np.sum(np.sqrt(x), where=x > 0), [0, 4], [0, 0.25])
case("cumsum_before_a_nan", lambda x: np.cumsum(np.sqrt(x))[0], [4, -1], [0.25, 0])
case("cumprod_before_a_nan", lambda x: np.cumprod(x * [1, 1, NAN])[1], [2, 3, 1], [3, 2, 0])
case("median_ignores_infinity", lambda x: np.median(1 / x), [0, 1, 2], [0, -1, 0], diag([0, 2, 0]))
case("triu_drops_nan", total(lambda x: np.triu(GAPPY * x)), [1, 1], [1, 3], 0)
case(
    "piecewise_sees_only_its_piece",
    total(lambda x: np.piecewise(x, [x > 0], [np.log, np.square])),
    [0, 2],
    [0, 0.5],
    diag([2, -0.25]),
)
for _width in (2, 20):
    case(
        f"correlation_before_a_nan_{_width}",
        lambda x, n=_width: np.correlate(np.append(np.ones(n), NAN), np.tile(x, n))[0],
        [1],
        [_width],
        0,
    )
_ONE_BAD = array([np.eye(2), np.full((2, 2), NAN)])
case("unused_det", lambda x: la.det(_ONE_BAD * x)[0], [3], [6], 2)
case("unused_inverse", lambda x: la.inv(_ONE_BAD * x)[0, 0, 0], [2], [-0.25], 0.25)
case("unused_singular_slogdet", lambda x: la.slogdet(x[:, None, None])[1][0], [2, 0], [0.5, 0])
case("unused_column_of_solve", lambda x: la.solve(diag(x), GAPPY[:2])[0, 1], [2, 1], [-0.5, 0])

# Lengths at zero
case("squared_norm", lambda x: la.norm(x - [1, 2]) ** 2 + x[0], [1, 2], [1, 0], 2 * np.eye(2))
case("fourth_power_of_norm", lambda x: la.norm(x) ** 4, [0, 0], [0, 0], 0)
case("cubed_norm", lambda x: la.norm(x) ** 3, [0, 0], [0, 0], 0)
case("squared_abs", total(lambda x: np.square(np.abs(x))), [0], [0], 2)
case("cubed_abs", total(lambda x: np.abs(x) ** 3), [0, -1], [0, -3], diag([0, 6]))
case("squared_hypot", lambda x: np.hypot(x[0], x[1]) ** 2, [0, 0], [0, 0], 2 * np.eye(2))
case("squared_std", lambda x: np.std(x) ** 2, [3, 3], [0, 0], [[0.5, -0.5], [-0.5, 0.5]])
case("self_distances", total(lambda x: la.norm(gaps(x), axis=-1)), POINTS, PULL, BEND)
case("self_distances_by_hypot", total(lambda x: np.hypot(*gaps(x).T)), POINTS, PULL, BEND)
case(
    "stress_with_self_distances",
    total(lambda x: (la.norm(gaps(x), axis=-1) - 5 * (1 - np.eye(2))) ** 2),
    POINTS,
    np.zeros(4),
    np.kron([[1, -1], [-1, 1]], 4 * np.outer([0.6, 0.8], [0.6, 0.8])),
)
case("std_of_one_sample", total(lambda x: np.std(x, axis=0) + x[0]), [[3, 7]], [1, 1], 0)
case("l1_penalty", total(np.abs), [0, -2], [0, -1], 0)
for _order in (None, 1, 1.5, 3, INF, "nuc"):
    _zeros = np.zeros((2, 2) if _order == "nuc" else 2)
    case(f"norm_{_order}_at_zero", lambda x, p=_order: la.norm(x, p), _zeros, _zeros)
case("hypot_at_zero", lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0])
case("std_of_equal_numbers", np.std, [2, 2, 2], [0, 0, 0])
for _name, _function, _curvature in [
    ("norm_times_itself", lambda x: la.norm(x) * la.norm(x), 2),
    ("cosine_of_norm", lambda x: np.cos(la.norm(x)), -1),
    ("cosine_of_hypot", lambda x: np.cos(np.hypot(x[0], 2 * x[0])), -5),
]:
    case(_name, _function, [0], [0], _curvature, curvature_may_be_nan=True)
case("log_cosh_by_abs", total(lambda x: abs(x) + np.log1p(np.exp(-2 * abs(x)))), [0], [0], 1)

# Powers and products with zeros
case(
    "small_powers",
    total(lambda x: x**1 + 3 * x**2 + x**1.0 + x**2.0 + x**0),
    [0, -1],
    [2, -6],
    diag([8, 8]),
)
case("array_of_exponents", total(lambda x: [5.0, 2, 3, 7] * x ** np.arange(4.0)), [0], [2], 6)
case("vandermonde", total(lambda x: np.vander(x, 4) @ [7, 3, 2, 5]), [0], [2], 6)
case("polyval", total(lambda x: np.polyval([7, 3, 2, 5], x)), [0], [2], 6)
_LOG4 = math.log(4)
case("zero_exponent", lambda x: x[0] ** x[1], [4, 0], [0, _LOG4], [[0, 0.25], [0.25, _LOG4**2]])
case("zero_base", lambda x: x[0] ** x[1], [0, 2], [0, 0], [[2, 0], [0, 0]])
case("constant_zero_base", total(lambda x: array([0.0, 1]) ** x), [0.5], [0], 0)
case("prod_one_zero", np.prod, [3, 0, 5], [0, 15, 0], symmetric(3, {(0, 1): 5, (1, 2): 3}))
case("prod_two_zeros", np.prod, [0, 7, 0], [0, 0, 0], symmetric(3, {(0, 2): 7}))
case("prod_underflows", np.prod, [1e-170, 1e-180], [1e-180, 1e-170], 1 - np.eye(2), atol=0)
case("cumprod_zero", total(np.cumprod), [3, 0, 5], [1, 18, 0], symmetric(3, {(0, 1): 6, (1, 2): 3}))

# Ties
case("max_of_copies", lambda x: np.max(np.concatenate([x, x, x])), [1, 6, 2], [0, 1, 0], 0)
case(
    "positive_and_negative_parts",
    total(lambda x: np.maximum(x, 0) + np.minimum(x, 0) + np.maximum(x, x)),
    [0, 2, -1],
    [2, 2, 2],
    0,
)
case(
    "stable_cross_entropy",
    total(lambda x: np.maximum(x, 0) - x * [1.0, 0] + np.log1p(np.exp(-np.abs(x)))),
    [0, 0],
    [-0.5, 0.5],
    diag([0.25, 0.25]),
)
case("clip_at_its_bounds", total(lambda x: np.clip(x, 0, 1)), [0, 1], [0.5, 0.5], 0)
case("median_of_equal_numbers", np.median, [2, 2, 5, 2, 0], [1 / 3, 1 / 3, 0, 1 / 3, 0], 0)
case("top_quantile_is_max", lambda x: np.quantile(x, 1), [2, 0, 2], [0.5, 0, 0.5], 0)
case("sorted_squares", total(lambda x: np.sort(x) ** 2), [1, 1, 0], [2, 2, 0], 2 * np.eye(3))
case("logsumexp_tied", ag.logsumexp, [3, 3], [0.5, 0.5], [[0.25, -0.25], [-0.25, 0.25]])

# Repeated indices, broadcasting and axes


def add_through_repeated_index(x):
    y = x * 1.0
    y[[1, 1]] += x[0]
    return y


def add_at_repeated_index(x):
    y = x * 1.0
    np.add.at(y, [1, 1], x[0])
    return y


case("gather", total(lambda x: x[[2, 0, 2, -1]] ** 2), [1, 2, 3], [2, 0, 18], diag([2, 0, 6]))
case("take", weighted(lambda x: np.take(x, [1, 1, 0], -1)), counting(2, 2), [3, 3, 6, 9], 0)
case("indexed_iadd_adds_once", weighted(add_through_repeated_index), [1, 2, 3], [3, 2, 3], 0)
case("add_at_adds_twice", weighted(add_at_repeated_index), [1, 2, 3], [5, 2, 3], 0)
case("new_axes", weighted(lambda x: np.broadcast_to(x, (2, 2, 3))), [[1], [2]], [30, 48], 0)
case("broadcast_branch", weighted(lambda x: np.where(counting(2, 3) > 2, x, 0)), [1] * 3, [4, 5, 9])
case("einsum_diagonal", lambda x: np.einsum("ii,i->", x, [1, 2, 3]), np.eye(3), diag([1, 2, 3]), 0)
case("einsum_length_one", lambda x: np.einsum("ij,ij->", x, [[2, 5]]), counting(3, 2), [2, 5] * 3)
case("tall_trace", np.trace, counting(5, 2), np.eye(5, 2), 0)
case("diagonal_axes", weighted(lambda x: x.diagonal(1, 1, 0)), counting(3, 2), [0, 0, 1, 0, 0, 2])
case("pad_reflect", weighted(lambda x: np.pad(x, (2, 1), "reflect")), [1, 2, 3], [3, 12, 6], 0)
case("tile_adds_an_axis", weighted(lambda x: np.tile(x, (2, 2))), [1, 2], [16, 20], 0)
case("repeat_last_axis", weighted(lambda x: np.repeat(x, 2, -1)), np.eye(2), [3, 7, 11, 15], 0)

# Saturation and infinities
_SECH2 = math.cosh(1) ** -2
case(
    "softplus",
    total(lambda x: np.logaddexp(0.0, x)),
    [-900, 0, 900],
    [0, 0.5, 1],
    diag([0, 0.25, 0]),
)
case("tanh", total(np.tanh), [800, -800, 1], [0, 0, _SECH2], diag([0, 0, -2 * np.tanh(1) * _SECH2]))
case("expit", total(sp.expit), [-800, np.log(3), 800], [0, 3 / 16, 0], diag([0, -3 / 32, 0]))
case("log_expit", total(sp.log_expit), [-800, 0, 800], [1, 0.5, 0], diag([0, -0.25, 0]))
case(
    "logaddexp_of_impossible_paths",
    lambda x: np.logaddexp(np.logaddexp(x[0] - INF, x[1] - INF), x[2]),
    [1, 2, 3],
    [0, 0, 1],
    0,
)
case(
    "logsumexp_of_impossible_paths",
    lambda x: ag.logsumexp(ag.logsumexp(x + array([[-INF, -INF], [0, -INF]]), axis=1)),
    [1, 2],
    [1, 0],
    0,
)
case(
    "masked_logit", lambda x: ag.log_softmax(x + array([0, -INF, 0]))[0], [1, 1, 1], [0.5, 0, -0.5]
)
case("zero_weight", lambda x: ag.logsumexp([0.0, math.log(3)], b=x), [1, 0], [1, 3])

# Precision
_E50 = math.exp(-50)
_CONTRAST = array([[1, -1], [-1, 1]])
case("expm1_tail", total(np.expm1), [-50], [_E50], _E50, atol=0)
case("tiny_quotient", lambda x: x[0] / x[1], [1e-170, 2e-170], [5e169, -2.5e169])
case("tiny_arctan2", lambda x: np.arctan2(x[0], x[1]), [1e-170, 1e-170], [5e169, -5e169])
case("huge_hypot", lambda x: np.hypot(x[0], x[1]), [3e200, 4e200], [0.6, 0.8])
case("dominant_logit", lambda x: ag.log_softmax(x)[0], [50, 0], [_E50, -_E50], -_E50 * _CONTRAST, 0)
case("dominant_share", lambda x: ag.softmax(x)[0], [50, 0], [_E50, -_E50], -_E50 * _CONTRAST, 0)
case("dominant_term", ag.logsumexp, [50, 0], [1, _E50], _E50 * _CONTRAST, atol=0)
case("variance_far_from_zero", np.var, [1e9 + 1, 1e9 - 1], [1, -1], _CONTRAST / 2)

# Removable singularities
case("sinc", total(np.sinc), [0], [0], -(math.pi**2) / 3)
case("exprel", total(sp.exprel), [0], [0.5], 1 / 3)
case("xlogy", lambda x: sp.xlogy(x[0], x[1]), [0, 5], [math.log(5), 0], [[0, 0.2], [0.2, 0]])
case("xlogy_of_zeros", total(lambda x: sp.xlogy([0, 2], x)), [0, 1], [0, 2], diag([0, -2]))
case("bessel", total(lambda x: sp.i0(x) + sp.i1(x) + sp.j1(x)), [0], [1], 0.5)
case("box_cox_at_log", total(lambda x: sp.boxcox(math.e, x)), [0], [0.5], 1 / 3)

# Singular matrices and repeated values
_DET_2X2 = symmetric(4, {(0, 3): 1, (1, 2): -1})
case("det_rank_one", la.det, [[2, 6], [1, 3]], [3, -1, -6, 2], _DET_2X2)
case("det_of_zeros", la.det, np.zeros((2, 2)), np.zeros(4), _DET_2X2)
case("det_singular_to_rounding", la.det, [[0.1, 0.3], [0.7, 2.1]], [2.1, -0.7, -0.3, 0.1], _DET_2X2)
case("det_in_mixed_units", la.det, [[1e9, 2], [3, 6e-9]], [6e-9, -3, -2, 1e9], atol=0)
case(
    "det_rank_three",
    lambda x: la.det(diag(x)),
    [2, 0, 3, 5],
    [0, 30, 0, 0],
    symmetric(4, {(0, 1): 15, (1, 2): 10, (1, 3): 6}),
)
_SYMMETRISE = (np.eye(9) + np.eye(9).reshape(3, 3, 9).swapaxes(0, 1).reshape(9, 9)) / 2
_MIRROR = np.eye(3) - 2 * np.outer([1, 2, 2], [1, 2, 2]) / 9
for _name, _matrix in [("exactly", diag([2, 2, 5])), ("nearly", _MIRROR * [2, 2, 5] @ _MIRROR)]:
    case(
        f"eigenvalues_{_name}_equal",
        total(lambda x: la.eigh((x + x.T) / 2)[0] ** 2),
        _matrix,
        2 * _matrix,
        2 * _SYMMETRISE,
        curvature_may_be_nan=True,
    )
    case(
        f"singular_values_{_name}_equal",
        total(lambda x: la.svdvals(x) ** 2),
        _matrix,
        2 * _matrix,
        2 * np.eye(9),
        curvature_may_be_nan=True,
    )
case("nuclear_norm", total(lambda x: la.svd(x, False)[1]), 3 * np.eye(2), np.eye(2))
case("tied_largest_eigenvalue", lambda x: la.eigvalsh(diag(x))[-1], [2, 2], [0.5, 0.5])
_COUPLING = symmetric(3, {(0, 2): 1})
case("simple_eigenvalue", lambda t: la.eigvalsh(diag([2, 2, 5]) + t * _COUPLING)[2], 0, 0, 2 / 3)
case(
    "simple_eigenvector",
    lambda t: np.prod(la.eigh(diag([2, 2, 5]) + t * _COUPLING)[1][::2, 2]),
    0,
    1 / 3,
    0,
    curvature_may_be_nan=True,
)
case("pinv_of_rank_one", total(lambda t: la.pinv(t * np.ones((2, 3)))), 2, -0.25, 0.25)
case("pinv_of_identity", lambda t: np.trace(la.pinv(t * np.eye(2))), 1, -2, 4)

# Empty arrays
case("diff_of_one", lambda x: np.sum(np.diff(x)) + 2 * x[0], [3], [2], 0)
case(
    "empty_inner_axis",
    lambda x: np.sum(x[:, :0] @ x[:0] + x) + np.sum(np.cumsum(x[:, :0], axis=1)),
    counting(2, 2),
    np.ones(4),
    0,
)
case("empty_product", lambda x: np.prod(x[:0]) * x[0] + la.norm(x[:0]), [3], [1], 0)
case("empty_index", lambda x: np.sum(x[[]]) + np.sum(np.append(x[:0], x)), [3], [1], 0)
case("empty_determinant", lambda x: la.det(x[:0, :0]) * x[0, 0], [[3]], [1], 0)
case("empty_logsumexp", lambda x: np.logaddexp(ag.logsumexp(x[:0]), x[0]), [3], [1], 0)

# The shape of the graph, and mutation


def deep_chain(x):
    for _ in range(3000):
        x = x * 1.0001
    return x


def shared_cotangent(x):
    a, b = 2 * x, 3 * x
    c = a + b
    return (c + a) * [1, 2] + b * b + c


def reused_buffer(x):
    buffer, result = np.empty(2), 0.0
    for factor in (2.0, 5.0):
        buffer[:] = factor
        result = result + x * buffer
    return result


def reused_index(x):
    index = array([0])
    first = x[index]
    index[0] = 1
    return first + 2 * x[index]


def write_seen_through_alias(x):
    alias = y = 2 * x
    y += x * x
    return alias


def write_after_use(x):
    y = np.exp(x)
    square = y * y
    y[0] = 0
    return square + y


case("deep_chain", total(deep_chain), [1], [1.0001**3000])
case("shared_cotangent", total(shared_cotangent), [1, 2], [30, 55], diag([18, 18]))
case("reused_buffer", total(reused_buffer), [1, 1], [7, 7], 0)
case("reused_index", total(reused_index), [1, 1], [1, 2], 0)
case("write_seen_through_alias", total(write_seen_through_alias), [1, 2], [4, 6], 2 * np.eye(2))
case("write_after_use", total(write_after_use), [0, 0], [2, 3], diag([4, 5]))


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    function, x, want, _, atol, _ = CASES[name]
    for route, transform in FIRST.items():
        np.testing.assert_allclose(transform(function)(x), want, 1e-9, atol, err_msg=route)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].hessian is not None])
def test_hessian(name):
    function, x, _, want, atol, may_be_nan = CASES[name]
    for route, transform in SECOND.items():
        got = transform(function)(x)
        got = np.where(np.isnan(got), want, got) if may_be_nan else got
        np.testing.assert_allclose(got, want, 1e-9, atol, err_msg=route)


@pytest.mark.parametrize("function", [la.norm, lambda x: la.norm(x, 3), np.std])
def test_a_length_whose_powers_underflow_has_no_finite_slope(function):
    for route, transform in FIRST.items():
        assert not np.isfinite(transform(function)(array([1e-200, 3e-200]))).any(), route


def test_scipys_error_state_raises_its_own_error():
    with sp.errstate(all="raise"):
        assert ag.grad(ag.grad(sp.gammaln))(1.0) == pytest.approx(np.pi**2 / 6)
        with pytest.raises(sp.SpecialFunctionError):
            ag.grad(sp.gammaln)(0.0)
