"""Roots, fixed points and minima, against closed forms."""

import numpy as np
import pytest
import scipy.optimize

import autograd_core as ag
from autograd_core.scipy import optimize
from autograd_core.testing import check_grad
from tests.scipy_api.checks import assert_same_values, assert_transforms, compiled

MIXING = np.array([[2.0, 1.0], [-0.5, 1.0]])


def system(x, a):
    return MIXING @ np.stack([x[0] ** 3 - a, x[1] - x[0]])


def bowl(x, a):
    return x[0] ** 4 / 4 - a * x[0] + (x[1] - x[0]) ** 2


# Each is the cube root of a.
CUBE_ROOTS = {
    "brentq": lambda s, a: s.optimize.brentq(lambda x: x**3 - a, 0, a + 1),
    "secant": lambda s, a: s.optimize.newton(lambda x, a: x**3 - a, 1, args=(a,)),
    "halley": lambda s, a: s.optimize.newton(
        lambda x: x**3 - a, a, lambda x: 3 * x**2, fprime2=lambda x: 6 * x
    ),
    "newton, arrays": lambda s, a: s.optimize.newton(lambda x: x**3 - a * np.arange(1, 3), [1, 1])[
        0
    ],
    "fixed_point": lambda s, a: s.optimize.fixed_point(lambda x: np.sqrt(a / x), 1.0),
    "fsolve": lambda s, a: s.optimize.fsolve(system, [1, 1], a)[1],
    "root": lambda s, a: s.optimize.root(lambda x: [*system(x, a)], np.ones(2), method="lm").x[1],
    "minimize": lambda s, a: s.optimize.minimize(
        bowl, [1, 1], (a,), "Newton-CG", ag.grad(bowl), ag.hessian(bowl), tol=1e-10
    ).x[1],
}


def ours(name):
    import autograd_core.scipy

    return lambda a: CUBE_ROOTS[name](autograd_core.scipy, a)


@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_a_solution_has_the_derivatives_of_its_closed_form(name):
    assert_same_values(CUBE_ROOTS[name], 2.0)
    f, exact = ours(name), np.cbrt
    assert ag.jvp(f, (2.0,), (1.0,))[1] == pytest.approx(ag.grad(exact)(2.0), rel=1e-7)
    for _ in range(3):
        f, exact = ag.grad(f), ag.grad(exact)
        assert f(2.0) == pytest.approx(exact(2.0), rel=1e-7)
    assert_transforms(ours(name), 2.0, tolerance=1e-7)


def test_derivatives_apply_to_a_solver_that_was_captured():
    curvature = ag.hessian(lambda a: np.sum(ag.vmap(ours("fsolve"))(a)))
    a = np.array([1.0, 8.0])
    np.testing.assert_allclose(compiled(curvature, a), np.diag(-2 / 9 * a ** (-5 / 3)), rtol=1e-7)


@pytest.mark.parametrize("name", ["secant", "halley"])
def test_newtons_method_is_native(name):
    assert "NumPy" not in ag.jit(ag.grad(ours(name))).report(2.0)


def test_plain_data_gets_scipys_calls_and_result():
    seen = {optimize: [], scipy.optimize: []}
    results = [
        each.root(lambda x, xs=xs: xs.append(x[0]) or x**2 - 2, [1.0]) for each, xs in seen.items()
    ]
    assert seen[optimize] == seen[scipy.optimize] and repr(results[0]) == repr(results[1])


def test_the_function_may_branch_on_values():
    def root(a):
        return optimize.brentq(lambda x: x**2 - a if x > 1 else x - 5, 0, 9)

    check_grad(root, 4.0)


FAILURES = {
    "brentq": lambda a: optimize.brentq(lambda x: x**3 - a, 0, 9, maxiter=2, disp=False),
    "a jump": lambda a: optimize.brentq(lambda x: np.sign(x - 1) + x * a / 9, 0, 9),
    "newton": lambda a: optimize.newton(lambda x: x**2 + a, 1.0, maxiter=5, disp=False),
    "fsolve": lambda a: optimize.fsolve(lambda x: x**2 + a, 1.0, full_output=True)[0][0],
    "no root": lambda a: optimize.root(lambda x: (x - 1) ** 2 + a, 3.0, method="lm").x[0],
    "minimize": lambda a: optimize.minimize(bowl, [9, 1], (a,), options={"maxiter": 1}).fun,
    "an estimate": lambda a: optimize.minimize(bowl, [1, 1], (a,)).hess_inv[0, 0],
}


@pytest.mark.filterwarnings("ignore::autograd_core.CompileWarning")
@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_has_no_finite_derivative(name):
    f = FAILURES[name]
    value, slope = ag.jit(ag.value_and_grad(f))(2.0)
    assert value == pytest.approx(f(2.0))
    others = ag.grad(f)(2.0), ag.jvp(f, (2.0,), (1.0,))[1], ag.hessian(f)(2.0)
    assert not np.isfinite([slope, *others]).any()


def test_scipys_errors_are_raised_under_jit():
    root = ag.jit(lambda a: optimize.newton(lambda x: x**2 - a, 1.0))
    assert root(4.0) == pytest.approx(2)
    with pytest.raises(RuntimeError, match="converge"):
        root(-4.0)


def test_a_failure_that_is_discarded_contributes_zero():
    def total(a):
        roots = optimize.newton(lambda x: x**2 - a, np.ones(2))
        return np.sum(np.where(a > 0, roots, 0))

    with pytest.warns(RuntimeWarning, match="converge"):
        np.testing.assert_allclose(ag.grad(total)(np.array([4.0, -3.0])), [0.25, 0])


def test_a_root_is_not_taken_for_a_constant_where_the_slope_is_infinite():
    def f(a):
        return np.cbrt(optimize.brentq(lambda x: x - a, -1, 1)) ** 3

    assert np.isnan(ag.grad(f)(0.0))


def test_a_minimum_moves_with_the_bound_that_it_meets():
    def x(a, most):
        return optimize.minimize(bowl, [0, 0], (a,), bounds=[(None, most), (-9, None)]).x[1]

    slopes = ag.grad(x, (0, 1))
    np.testing.assert_allclose(slopes(8.0, 1.0), [0, 1], atol=1e-9)
    np.testing.assert_allclose(slopes(8.0, 3.0), [1 / 12, 0], atol=1e-5)
    np.testing.assert_allclose(compiled(slopes, 8.0, 1.0), [0, 1], atol=1e-9)


def test_a_minimum_moves_with_the_constraints_that_bind():
    def nearest(point, radius):
        rules = [
            {"type": "ineq", "fun": lambda x: radius**2 - x @ x},
            optimize.LinearConstraint(np.eye(3)[2], 0, 0),
        ]
        objective, bounds = lambda x: np.sum((x - point) ** 2), [(-9, 9)] * 3
        return optimize.minimize(
            objective, np.zeros(3), bounds=bounds, constraints=rules, tol=1e-10
        ).x

    def exact(point, radius):
        flat = point * np.array([1, 1, 0])
        return flat * np.minimum(1, radius / np.linalg.norm(flat))

    for args in (np.array([3.0, 4.0, 1.0]), 2.0), (np.array([0.3, 0.4, 1.0]), 2.0):
        for got, expected in zip(
            *[ag.jacobian(f, (0, 1))(*args) for f in (nearest, exact)], strict=True
        ):
            np.testing.assert_allclose(got, expected, atol=1e-5)


def test_more_equations_than_unknowns_are_met_by_least_squares():
    slopes = ag.grad(lambda y: optimize.root(lambda x: x - y, [0.0], method="lm").x[0])
    np.testing.assert_allclose(slopes(np.arange(4.0)), 0.25)


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: optimize.brentq(lambda x: 1.0 if x > a else -1.0, 0, 2),
        lambda a: optimize.bisect(lambda x: x + 3 * np.sign(x - a), 0, 2),
        lambda a: optimize.minimize(
            lambda x: np.abs(x[0] - a) + x[0] ** 2 / 9, [0.0], method="Powell"
        ).x[0],
    ],
)
def test_a_solution_at_a_jump_has_no_finite_derivative(solve):
    with np.errstate(all="ignore"):
        assert np.isnan(ag.grad(solve)(0.7))


STEPS = {
    "where": lambda x, a: np.where(x < a, -1.0, 1.0),
    "sign": lambda x, a: np.sign(x - a),
    "if": lambda x, a: -1.0 if x < a else 1.0,
}


@pytest.mark.parametrize("height", [1e-3, 1e-8])
@pytest.mark.parametrize("step", STEPS)
def test_nor_has_one_on_a_small_jump(step, height):
    def solve(a):
        return optimize.brentq(lambda x: x - 0.75 + height * (STEPS[step](x, a) + 0.3), 0, 2)

    assert np.isnan(ag.grad(solve)(0.75)) and ag.grad(solve)(0.9) == 0
    if step != "if":
        np.testing.assert_array_equal(ag.vmap(ag.grad(solve))(np.array([0.75, 0.9])), [np.nan, 0])


def test_nor_has_a_minimum_at_a_slight_kink():
    def solve(a):
        def objective(x):
            return np.sum((x - 0.7) ** 2) + 1e-3 * np.abs(x[0] - a)

        options = {"xatol": 1e-10, "fatol": 1e-16}
        return optimize.minimize(objective, [0.0, 1.0], method="Nelder-Mead", options=options).x[0]

    assert np.isnan(ag.grad(solve)(0.7001))


def test_a_kink_or_rounding_is_no_jump():
    def kinked(a):
        return optimize.bisect(lambda x: np.where(x < a, 1, 30) * (x - a), 0, 2)

    def noisy(a):
        return optimize.brentq(lambda x: (np.abs(x) + 1e7) - 1e7 - a, 0, 2)

    for solve in kinked, noisy:
        for a in np.linspace(0.1, 1.9, 20):
            assert ag.grad(solve)(a) == pytest.approx(1)
        np.testing.assert_allclose(ag.vmap(ag.grad(solve))(np.linspace(0.1, 1.9, 20)), 1)
