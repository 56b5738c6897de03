"""A branch for a tie alone, and kinks across the edge of a graph, give the true slope or NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
from autograd_core.compiler import program
from autograd_core.transforms import limits
from tests.compiler.calls import runs_natively
from tests.core.routes import FIRST, forward, in_batch, native

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.array([0.0, 0.5])
Y = np.array([0.5, 2.0, 3.0])


def total(function):
    return lambda x: np.sum(function(x))


def on_tape(function):
    def gradient(x):
        variable = ag.Tensor(x)
        function(variable).backward()
        return variable.grad

    return gradient


def counting(function):
    """The gradient of a function with an effect, which must happen once."""

    def gradient(x):
        calls = []

        def counted(x):
            calls.append(None)
            return function(x)

        slopes = ag.grad(counted)(x)
        assert len(calls) == 1
        return slopes

    return gradient


def on_later_call(function):
    compiled = ag.jit(function)
    return lambda x: [compiled(x) for _ in range(2)][-1]


def mapped(function):
    return lambda x: ag.scan(lambda carry, each: (carry, function(each)), 0.0, x)[1]


PURE = {"reverse": ag.grad, "jit": lambda f: on_later_call(ag.grad(f))}
ROUTES = {**PURE, "tape": on_tape, "with_effects": counting}


def exprel_by_mask(x):
    result, nonzero = np.ones_like(x), x != 0
    result[nonzero] = np.expm1(x[nonzero]) / x[nonzero]
    return result


def exprel_by_tiny(x):
    x = x.copy()
    x[x == 0] = 1e-20
    return np.expm1(x) / x


def exprel_by_if(x):
    return np.stack([np.expm1(each) / each if each else each * 0 + 1 for each in x])


EXPREL = {
    "equal": lambda x: np.where(x == 0, 1, np.expm1(x) / x),
    "unequal": lambda x: np.where(x != 0, np.expm1(x) / np.where(x != 0, x, 1), 1),
    "touching": lambda x: np.where(x * x > 0, np.expm1(x) / x, 1),
    "missed": lambda x: np.select([x > 0, x < 0], [np.expm1(x) / x] * 2, 1),
    "mask": exprel_by_mask,
    "tiny": exprel_by_tiny,
    "if": exprel_by_if,
    "scan": mapped(lambda x: np.where(x == 0, 1, np.expm1(x) / x)),
}


@pytest.mark.parametrize("name", EXPREL)
def test_a_quotient_that_is_patched_at_zero(name):
    away = (0.5 * np.exp(0.5) - np.expm1(0.5)) / 0.25
    for route, transform in ROUTES.items():
        assert_allclose(transform(total(EXPREL[name]))(X), [np.nan, away], err_msg=route)
    assert np.isnan(forward(total(EXPREL[name]))(X)[0])


def box_cox(lam):
    if lam == 0:
        return np.sum(np.log(Y))
    return np.sum((Y**lam - 1) / lam)


def test_the_warning_names_the_comparison():
    with pytest.warns(RuntimeWarning, match="at a tie") as caught:
        assert np.isnan(ag.grad(box_cox)(0.0))
    assert caught[0].lineno == box_cox.__code__.co_firstlineno + 1
    assert ag.value_and_grad(box_cox)(0.0)[0] == box_cox(0.0)


@pytest.mark.parametrize(
    "scale", [*np.float64([1e-9, 1, 1e9]), *np.float32([1e-2, 1, 1e6])], ids=repr
)
def test_scales_and_precisions(scale):
    assert np.isnan(ag.grad(lambda k: np.where(k == 0, scale, np.expm1(scale * k) / k))(0 * scale))


def test_a_branch_that_gives_a_constant():
    for transform in (*PURE.values(), counting):
        assert np.isnan(transform(lambda x: 1 if x == 0 else np.expm1(x) / x)(0.0))
    assert ag.value_and_grad(lambda x: 1 if x == 0 else np.exp(x))(0.0) == (1, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x == 0, 1, np.sin(x) / x),
        lambda x: np.where(x == 0, 0.5, (1 - np.cos(x)) / x**2),
    ],
)
def test_a_slope_that_is_right_stands_and_the_curvature_does_not(function):
    for route, transform in FIRST.items():
        assert transform(total(function))(X)[0] == 0, route
    for hessian in (ag.hessian(total(function)), ag.jit(ag.hessian(total(function)))):
        assert list(np.isnan(np.diag(hessian(X)))) == [True, False]


def sine_by_masks(x):
    result, above, below = np.zeros_like(x), x > 0, x < 0
    result[above] = np.sin(x[above])
    result[below] = np.sin(x[below])
    return result


def sine_by_steps(x):
    def step(sine, sign):
        return sine + sign * np.where(sign * x > 0, np.sin(sign * x), 0), None

    return ag.scan(step, 0 * x, np.array([1.0, -1.0]))[0]


SINES = {
    "equal": lambda x: np.where(x == 0, 0, np.sin(x)),
    "piecewise": lambda x: np.piecewise(x, [x > 0, x < 0], [np.sin, np.sin]),
    "select": lambda x: np.select([x > 0, x < 0], [np.sin(x), np.sin(x)]),
    "floats": lambda x: ((x > 0).astype(float) + (x < 0).astype(float)) * np.sin(x),
    "masks": sine_by_masks,
    "cond": lambda x: np.stack([ag.cond(v == 0, lambda v: 0 * v, np.sin, v) for v in x]),
    "any": lambda x: np.stack([np.sin(v) if np.any(v) else 0 * v for v in x]),
    "array_equal": lambda x: np.stack([0 * v if np.array_equal(v, 0) else np.sin(v) for v in x]),
    "truth": lambda x: np.where(x, np.sin(x), 0),
    "steps": sine_by_steps,
    "sign_in_scan": lambda x: mapped(np.sign)(x) * np.sin(abs(x)),
    "sign_in_checkpoint": lambda x: ag.checkpoint(np.sign)(x) * np.sin(abs(x)),
}


@pytest.mark.parametrize("name", SINES)
def test_branches_that_extend_to_the_tie_give_its_slope(name):
    function = total(lambda x: np.exp(SINES[name](x)))
    want = np.exp(np.sin(X)) * np.cos(X)
    for route, transform in {**PURE, "forward": forward}.items():
        assert_allclose(transform(function)(X), want, err_msg=route)
    assert_allclose(ag.hessian(function)(X)[0, 0], 1)
    for transform in (on_tape, counting):
        slope = transform(function)(X)[0]
        assert np.isnan(slope) or slope == pytest.approx(1)


def absolute_by_while(x):
    return ag.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 1, abs(c[1])), (0, x))[1]


ABSOLUTES = {
    "checkpoint": ag.checkpoint(abs),
    "cond": lambda x: ag.cond(x[1] > 0, abs, np.sin, x),
    "scan": mapped(abs),
    "while": absolute_by_while,
}


@pytest.mark.parametrize("name", ABSOLUTES)
def test_curvature_through_a_kink_within_a_graph(name):
    hessian = ag.hessian(lambda x: np.sum(np.cos(ABSOLUTES[name](x))))
    for route in (ag.jit(hessian), *[hessian, in_batch(hessian)] * (name != "while")):
        assert_allclose(route(X), np.diag(-np.cos(X)))


def test_kinks_on_products_that_are_equal_by_algebra():
    rows = np.random.default_rng(0).normal(size=(5, 2))

    def softplus(w):
        return np.sum(np.where(rows @ w > 0, w @ rows.T, 0) + np.log1p(np.exp(-abs(-rows @ w))))

    for route, transform in FIRST.items():
        assert_allclose(transform(softplus)(np.zeros(2)), rows.sum(0) / 2, err_msg=route)
    assert_allclose(ag.hessian(softplus)(np.zeros(2)), rows.T @ rows / 4)


def newton_root(a):
    x = a
    for _ in range(50):
        step = (x * x - a) / (2 * x)
        if step == 0:
            break
        x = x - step
    return x


def checked_sum(x):
    assert x[0] == 0
    if np.sum(x) != 0.5:
        raise ValueError
    return np.sum(3 * x)


def counted_down(x):
    left = 2 * x[1]
    while left != 0:
        left = left - 1
    return np.sum(x)


def counted_zeros(x):
    zeros = np.sum(x == 0) + (x != 0).mean()  # if it is logged, it chooses no branch
    return np.sum(x * np.array([0.0, 1.0])) + 0 * zeros


def unless_all_zero(x):
    if not x.any() or x[1] != x[1]:
        return 0.0
    if np.all(x == 0):
        return 0.0
    return np.sum(x)


def repulsion(x):
    squares = (x[:, None] - x) ** 2
    return np.sum(np.where(squares == 0, 0, 1 / np.where(squares == 0, 1, squares)))


# name: (function, slope at X)
HARMLESS = {
    "largest": (lambda x: np.sum(x * (x == x.max())), [0, 1]),
    "diagonal": (repulsion, [32, -32]),
    "thin_plate": (
        total(lambda x: np.where(x == 0, 0, x**2 * np.log(abs(x)))),
        [0, 0.5 + np.log(0.5)],
    ),
    "zero_dose": (total(lambda x: EXPREL["equal"](x[1] * np.zeros(2)) * x), [1, 1]),
    "real_kink": (total(lambda x: np.select([x > 0, x < 0], [x, -x])), [0, 1]),
    "jump": (total(lambda x: np.where(x == 0, 7, x)), [0, 1]),
    "count": (lambda x: np.sum(x) + np.sum(x != 0), [1, 1]),
    "converged": (lambda x: newton_root(8 * x[1]), [0, 2]),
    "checks": (checked_sum, [3, 3]),
    "logged": (counted_zeros, [0, 1]),
    "not_all": (unless_all_zero, [1, 1]),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_equalities(name):
    function, want = HARMLESS[name]
    for route, transform in ROUTES.items():
        assert_allclose(transform(function)(X), want, err_msg=route)


def test_python_branches_that_agree_or_never_end():
    for transform in PURE.values():
        assert transform(lambda x: x if x == 0 else np.sin(x))(0.0) == 1
    assert_allclose(ag.grad(counted_down)(X), [1, np.nan])


@pytest.mark.parametrize("name", ["largest", "diagonal", "zero_dose"])
def test_a_tie_that_cannot_move_stays_in_native_code(name):
    function, want = HARMLESS[name]
    assert_allclose(native(ag.grad(function))(X), want)


def test_equal_outcomes_are_told_apart():
    def absolute(x):
        return np.sum(x + np.where(x > 0, x, np.where(x < 0, -x, 0)))

    def sine(x):
        return np.sum(np.zeros(2) + np.where(x != 0, np.sin(x), 0))

    for transform in (on_tape, counting):
        assert list(transform(absolute)(np.zeros(2))) == [1, 1]
        assert list(transform(sine)(np.zeros(2))) == [1, 1]


def by_a_named_outcome(x):
    is_zero = x[0] == 0
    if is_zero:
        return 0 * x[0]
    return np.sin(x[0])


def by_a_length(x):
    angle = np.linalg.norm(x)
    if angle == 0:
        return 0 * x[0]
    return np.sin(angle) * x[0] / angle


@pytest.mark.parametrize("function", [by_a_named_outcome, by_a_length])
def test_a_branch_that_cannot_be_seen_gives_nan(function):
    for transform in (on_tape, counting):
        assert np.isnan(transform(function)(np.zeros(2))[0])


def test_a_branch_for_a_tie_beside_a_real_kink():
    def function(branch):
        return lambda x: np.where(x[0] == 0, 1, branch(x[0])) + np.where(x[1] > 0, x[1], 0)

    for transform in PURE.values():
        assert_allclose(transform(function(np.exp))(np.zeros(2)), [1, 0.5])
        assert_allclose(transform(function(lambda x: np.expm1(x) / x))(np.zeros(2)), [np.nan, 0.5])


@pytest.mark.parametrize(
    ("function", "want"),
    [
        (lambda x: np.sum(np.exp(x * (x != 0))), np.exp(X)),
        (lambda x: np.sum(np.exp(np.where(ag.stop_gradient(x) != 0, x, 0))), [0, np.exp(0.5)]),
        (lambda x: np.sum(x + (x != 0)), [1, 1]),
        HARMLESS["real_kink"],
    ],
)
def test_a_tie_on_every_call_is_judged_in_native_code(monkeypatch, function, want):
    monkeypatch.setattr(limits, "_by_differences", lambda layout, size, doubt, *_: unasked(doubt))
    assert_allclose(native(ag.grad(function))(X), want)


def unasked(doubt):
    assert not doubt
    return np.zeros(1, bool)


def test_a_tie_that_decides_no_answer_stays_compiled():
    gradient = ag.jit(ag.grad(unless_all_zero))
    assert [list(gradient(X)) for _ in range(3)] == [[1, 1]] * 3
    assert runs_natively(gradient, X)
    assert list(gradient(0 * X)) == [1, 1]


def test_a_tie_in_a_long_scan_is_left_to_the_plain_function(monkeypatch):
    monkeypatch.delattr(limits, "_tested")

    def level(p):
        def step(s, _):
            return np.where(s > p[0], s / 2, s) + p[1], None

        return ag.scan(step, 0.0, length=40)[0]

    gradient = ag.jit(ag.grad(level))
    for p in (X + 0.1, X, X):
        assert_allclose(gradient(p), ag.grad(level)(p))
    assert runs_natively(gradient, X + 0.1)


def test_a_tie_in_a_scan_does_not_spread_another_column_s_nan():
    def loss(x):
        rates = np.array([1, np.nan])
        ys = ag.scan(lambda c, y: (np.clip(c * rates + y, -2, 2), c * y), rates, x)[1]
        return np.sum(ys * ys)

    hessian, x = ag.hessian(loss), np.array([[1.0, 1], [0, 1], [1, 1]])
    assert_allclose(ag.jit(hessian)(x), hessian(x))


def test_a_lone_inequality_is_no_branch_for_a_tie(monkeypatch):
    monkeypatch.delattr(limits, "whole")
    hessian = ag.hessian(total(lambda x: np.where(x > 0, x, 0) ** 2))
    assert_allclose(hessian(X), np.diag([0, 2]))


def test_a_tie_leaves_the_slopes_of_an_infinite_result_alone():
    gradient = ag.grad(lambda x: np.sum(np.where(x == 0, 0, x * x)) + np.inf)
    assert list(gradient(X)) == list(ag.jit(gradient)(X)) == [0, 1]


def test_a_program_for_elements_that_cannot_move_still_finds_a_tie():
    gradient = ag.jit(ag.grad(total(lambda x: SINES["equal"](x) + np.sqrt(x[1] * np.arange(2.0)))))
    for _ in range(30):
        assert gradient(X + 1)[0] == pytest.approx(np.cos(1))
    assert gradient(X)[0] == pytest.approx(1)


def test_a_long_careful_derivative_is_not_compiled_at_once(monkeypatch):
    def clipped(p):
        level = p[0]
        for k in range(100):
            level = np.minimum(np.minimum(level + np.sin(k), p[0]), p[1])
        return level * level

    monkeypatch.delattr(program, "run_settled")
    assert_allclose(ag.jit(ag.grad(clipped))(np.ones(2)), ag.grad(clipped)(np.ones(2)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_captured_derivatives_keep_the_nan_of_a_branch_for_a_tie():
    t, p = np.linspace(0.5, 5, 4), np.array([1.0, 0.0])

    def box_cox(p):
        return p[0] * np.where(p[1] == 0, np.log(t), (t ** p[1] - 1) / p[1])

    for slopes in (ag.jacobian(box_cox), ag.hessian(lambda p: box_cox(p).sum())):
        for found in (slopes(p), ag.jit(slopes)(p), ag.vmap(slopes)(p[None])[0]):
            assert np.isnan(found[:, 1]).all()
