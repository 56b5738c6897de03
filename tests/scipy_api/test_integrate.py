"""Differential equations and integrals, against closed forms."""

import math

import numpy as np
import pytest
import scipy.integrate

import autograd_core as ag
import autograd_core.scipy as ours
import mlp
from autograd_core.scipy import integrate, linalg
from tests.scipy_api.checks import assert_close, assert_same_values, assert_transforms, compiled

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
TIMES = np.array([0.3, 0.9, 2.0])


def assert_same_derivatives(f, exact, x, tolerance=1e-6):
    def curvature(function):
        return ag.hessian(lambda x: np.sum(np.sin(function(x))))

    def tangent(function):
        return lambda x: ag.jvp(function, (x,), (np.cos(x),))

    for transform in ag.jacobian, tangent, curvature:
        assert_close(transform(f)(x), transform(exact)(x), tolerance)


def logistic(p, method, f=lambda t, y, rate: rate * t * y * (1 - y)):
    """The parameters are a rate, the first y, the first time and the last."""
    times = np.stack([1.0, p[3]])
    if method == "odeint":
        return integrate.odeint(f, p[1], [p[2], *times], (p[0],), tfirst=True, **TIGHT)[1:, 0]
    return integrate.solve_ivp(f, p[2:], [p[1]], method, times, args=(p[0],), **TIGHT).y[0]


def exact_logistic(p):
    return 1 / (1 + (1 / p[1] - 1) * np.exp(-p[0] * (np.stack([1.0, p[3]]) ** 2 - p[2] ** 2) / 2))


P = np.array([0.8, 0.2, 0.5, 2.0])


@pytest.mark.parametrize("method", ["RK45", "DOP853", "odeint"])
def test_derivatives_in_parameters_start_and_times(method):
    assert_same_derivatives(lambda p: logistic(p, method), exact_logistic, P)
    assert_transforms(lambda p: logistic(p, method), P, tolerance=1e-6)


@pytest.mark.parametrize("method", ["RK45", "odeint"])
def test_a_function_that_branches_and_converts(method):
    def f(t, y, rate):
        return rate * math.fabs(t) * y * (1 - y) if y[0] > 0 else 0 * y

    def of_two(function):
        return lambda p: function(np.concatenate([p, P[2:]]))

    def solved(p):
        if method == "odeint":
            return integrate.odeint(f, p[1], [0.5, 1, 2], (p[0],), tfirst=True)[1:, 0]
        return integrate.solve_ivp(f, (0.5, 2), [p[1]], t_eval=[1, 2], args=(p[0],), rtol=1e-7).y[0]

    assert_close(ag.jacobian(solved)(P[:2]), ag.jacobian(of_two(exact_logistic))(P[:2]), 1e-5)


def predation(t, y, p):
    return [y[0] * (p[0] - p[1] * y[1]), y[1] * (p[2] * y[0] - p[3])]


@pytest.mark.parametrize(("method", "span"), [("RK45", (0, 9)), ("RK23", (2, -3))])
def test_native_steps_are_scipys(method, span):
    p, times = np.array([1.5, 1.0, 1.0, 3.0]), np.linspace(*span, 12)[:-1]

    def solve(s, p):
        return s.integrate.solve_ivp(predation, span, [1, 1], method, times, args=(p,)).y

    assert_same_values(solve, p)
    native = ag.jit(lambda p: solve(ours, p))
    assert_close(native(p), solve(scipy, p), 1e-9)
    assert "NumPy" not in native.report(p)


def test_a_solution_at_rest_still_has_exact_slopes():
    def final(amplitude):
        f = lambda t, y: amplitude * np.cos(9 * t) - y  # noqa: E731
        return integrate.solve_ivp(f, (0, 5), [0.0], **TIGHT).y[0, -1]

    exact = (np.cos(45) + 9 * np.sin(45) - np.exp(-5)) / 82
    assert ag.grad(final)(0.0) == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_a_stiff_system(method):
    def matrix(p):
        return np.stack([p * np.array([-1e5, 1.0]), p * np.array([1e5, -2.0])])

    def solved(p):
        a = matrix(p)
        return integrate.solve_ivp(lambda t, y: a @ y, (0, 1), [1, 0], method, rtol=1e-6).y[1, -1]

    p = np.array([1.0, 0.5])
    slopes = ag.grad(lambda p: linalg.expm(matrix(p))[1, 0])(p)
    assert_close(ag.grad(solved)(p), slopes, 1e-4)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_many_parameters_go_by_the_adjoint(method):
    basis = np.random.default_rng(0).normal(size=(6, 6, 3)) / 4

    def solved(p):
        a, options = basis @ p, {"rtol": 1e-7, "atol": 1e-9}
        return integrate.solve_ivp(lambda t, y: a @ y, (p[0], 2), a[0], method, TIMES, **options).y[
            0
        ]

    def exact(p):
        return linalg.expm((basis @ p) * (TIMES - p[0])[:, None, None])[:, 0] @ (basis @ p)[0]

    p = np.array([0.1, 0.5, -0.7])
    if method == "RK45":
        assert_same_derivatives(solved, exact, p, 1e-5)
    else:
        assert_close(*[ag.grad(lambda p, f=f: np.sum(f(p)))(p) for f in (solved, exact)], 1e-5)


def test_events_and_dense_output():
    def landing(t, y):
        return y[0]

    landing.terminal = True

    def solved(p):
        fall = lambda t, y: [y[1], -p[0]]  # noqa: E731
        result = integrate.solve_ivp(fall, (0, 9), [p[1], 0], events=landing, dense_output=True)
        speeds = result.y_events[0][0, 1], result.y[1, -1], *result.sol([p[2], 0.1])[1]
        return np.stack([result.t_events[0][0], result.t[-1], *speeds])

    def exact(p):
        t = np.sqrt(2 * p[1] / p[0])
        return np.stack([t, t, -p[0] * t, -p[0] * t, -p[0] * p[2], -p[0] * 0.1])

    p = np.array([9.8, 2.0, 0.4])
    assert_close(ag.jacobian(solved)(p), ag.jacobian(exact)(p), 1e-8)


def test_a_complex_state_and_parameter():
    def solved(w):
        rate = 1j * w
        return integrate.solve_ivp(lambda t, y: rate * y, (0, 2), [1 + 0j], **TIGHT).y[0, -1].imag

    assert ag.grad(solved)(0.7) == pytest.approx(2 * np.cos(1.4))


def test_a_solve_that_fails_has_no_finite_derivative():
    def blow_up(a):
        return integrate.solve_ivp(lambda t, y: a * y**2, (0, 2), [1.0], t_eval=[0.5, 2]).y[0, 0]

    both = ag.jit(ag.value_and_grad(blow_up))
    assert np.isfinite(both(0.1)).all()
    value, slope = both(1.0)
    assert value == pytest.approx(blow_up(1.0)) and np.isnan(slope)
    with pytest.warns(scipy.integrate.ODEintWarning):
        slope = ag.grad(lambda a: integrate.odeint(lambda y, t: -a * y, 1, [0, 9], mxstep=2)[0, 0])(
            1.0
        )
    assert np.isnan(slope)


def test_nor_has_one_that_only_compares_its_parameter():
    def blow_up(a):
        return integrate.solve_ivp(lambda t, y: y * y if t < a else -y, (0, 2), [1.0]).y[0, 1]

    assert np.isnan(ag.grad(blow_up)(5.0))


def test_without_t_eval_jit_says_what_it_needs():
    final = ag.jit(lambda a: integrate.solve_ivp(lambda t, y: -a * y, (0, 1), [1.0]).y[0, -1])
    with pytest.warns(ag.CompileWarning, match="t_eval"):
        assert final(1.0) == pytest.approx(np.exp(-1), rel=1e-3)

    def dense(a):
        return integrate.solve_ivp(lambda t, y: -a * y, (0, 1), [1.0], dense_output=True).sol(1.0)

    assert compiled(dense, 1.0) == pytest.approx(final(1.0))


INTEGRALS = {
    "limits": (
        lambda p: integrate.quad(lambda x, k: np.exp(k * x), p[1], p[2], p[0])[0],
        lambda p: (np.exp(p[0] * p[2]) - np.exp(p[0] * p[1])) / p[0],
    ),
    "infinite": (
        lambda p: integrate.quad(lambda x: np.exp(-p[0] * x), p[1], np.inf)[0],
        lambda p: np.exp(-p[0] * p[1]) / p[0],
    ),
    "singular": (lambda p: integrate.quad(lambda x: x ** -p[2], 0, 1)[0], lambda p: 1 / (1 - p[2])),
    "weighted": (
        lambda p: integrate.quad(lambda x: np.exp(-p[0] * x), 0, np.inf, weight="cos", wvar=2)[0],
        lambda p: p[0] / (p[0] ** 2 + 4),
    ),
    "nested": (
        lambda p: integrate.quad(lambda x: integrate.quad(lambda y: p[0] * y, 0, x)[0], 0, p[1])[0],
        lambda p: p[0] * p[1] ** 3 / 6,
    ),
    "converting": (
        lambda p: integrate.quad(lambda x: np.exp(-p[0] * math.fabs(x)), -np.inf, np.inf)[0],
        lambda p: 2 / p[0],
    ),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_an_integral_has_the_derivatives_of_its_closed_form(name):
    assert_same_derivatives(*INTEGRALS[name], P[:3])


def test_integrals_under_vmap_and_jit():
    assert_transforms(INTEGRALS["limits"][0], P[:3])


def test_an_integral_that_fails_has_no_finite_derivative():
    with pytest.warns(scipy.integrate.IntegrationWarning):
        assert np.isnan(ag.grad(lambda a: integrate.quad(lambda x: a / x, 0, 1)[0])(1.0))


def test_a_comparison_that_makes_no_jump_is_harmless():
    def area(a):
        return integrate.quad(lambda x: np.where(x < a, a - x, 0), 0, 3)[0]

    def final(a):
        return integrate.solve_ivp(lambda t, y: np.where(y > 0, -a * y, 0), (0, 1), [1.0]).y[0, -1]

    assert ag.grad(area)(0.75) == pytest.approx(0.75)
    assert compiled(ag.grad(area), 0.75) == pytest.approx(0.75)
    assert ag.grad(final)(1.0) == pytest.approx(-np.exp(-1), rel=1e-3)


@pytest.mark.parametrize(
    "transform", [ag.grad, ag.jacobian, lambda f: lambda a: ag.jvp(f, (a,), (1.0,))[1]]
)
@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda a: integrate.quad(lambda x: 1.0 if x < a else 0.0, 0, 2)[0], 1),
        (
            lambda a: integrate.quad(lambda x: math.exp(-x) * (x * x > a), 0, np.inf)[0],
            -np.exp(-0.7) / 1.4,
        ),
        (lambda a: integrate.quad(lambda x: [1.0, 2.0, 5.0][int(x / a)], 0, 1.2)[0], -7),
        (
            lambda a: integrate.quad(lambda x: math.exp(x) * np.sign(a - x), 0, 2)[0],
            2 * np.exp(0.49),
        ),
        (lambda a: integrate.quad(lambda x: x % a + math.sin(x), 0, 0.8)[0], 0.49 - 0.31),
        (lambda a: integrate.quad(lambda x: 3.0 if x < 0.3 else x, 0, a)[0], 0.49),
    ],
)
def test_an_integrand_that_jumps_by_an_if(f, slope, transform):
    assert transform(f)(0.49) == pytest.approx(slope, rel=1e-5)


def test_an_if_has_right_derivatives_or_none():
    def kinked(a):
        return integrate.quad(lambda x: a - x if x < a else 0.0, 0, 2, epsabs=1e-6)[0]

    def stepped(a):
        return integrate.quad(lambda x: x if x < a else 0.0, 0, 2, epsabs=1e-6)[0]

    def ramp(a):
        return integrate.odeint(lambda y, t: a - t if t < a else 0.0, 0, [0, 2])[1, 0]

    def dose(p):
        return integrate.odeint(lambda y, t: p[0] if t < 1 else -y, 0, [0, p[1]])[1, 0]

    def by_maximum(a):
        return integrate.quad(lambda x: np.maximum(a - math.fabs(x), 0), 0, 2, epsabs=1e-6)[0]

    def staged(a):
        def f(y, t):
            return (a if y[0] > -1 else 0) if t < 1 else (0 if y[0] > 9 else 2 * a)

        return integrate.odeint(f, 0, [0, 2])[1, 0]

    assert ag.grad(staged)(0.7) == pytest.approx(3, rel=1e-5)
    for f in kinked, ramp, by_maximum:
        assert ag.value_and_grad(ag.grad(f))(0.7) == pytest.approx((0.7, 1), rel=1e-3)
    assert np.isnan(ag.grad(ag.grad(ag.grad(kinked)))(0.7))
    assert np.isnan(ag.grad(ag.grad(stepped))(0.7))
    assert_close(ag.grad(dose)(np.array([3.0, 2.0])), np.array([1, -3]) / np.e, 1e-5)


def test_a_narrow_peak_is_not_taken_for_a_jump():
    def below(mean):
        def density(x):
            return np.where(x > mean - 50, np.exp(-((x - mean) ** 2) / 2), 0)

        return integrate.quad(density, 90, 100)[0]

    assert ag.grad(below)(100.0) == pytest.approx(-1)


def test_a_purely_relative_tolerance():
    slope = ag.grad(lambda k: integrate.odeint(lambda y, t: -k * y, 1, [0, 1], atol=0)[1, 0])
    assert slope(1.0) == pytest.approx(-np.exp(-1))


def test_a_fit_allows_for_the_solvers_error():
    def populations(p, rtol):
        times = np.linspace(0, 10, 20)
        options = {"t_eval": times, "args": (p,), "rtol": rtol, "atol": rtol}
        return integrate.solve_ivp(predation, (0, 10), [1, 1], **options).y

    rates = np.array([1.5, 1.0, 1.0, 3.0])
    counts = populations(rates, 1e-9) + np.random.default_rng(0).normal(0, 0.1, (2, 20))
    looser, loose, tight = (
        mlp.least_squares(lambda p, rtol=rtol: populations(p, rtol) - counts, rates)
        for rtol in (1e-4, 1e-6, 1e-9)
    )
    for fit in looser, loose:
        assert fit.success and np.all(np.abs(fit.x - tight.x) < 0.05 * tight.stderr)
        np.testing.assert_allclose(fit.stderr, tight.stderr, rtol=0.01)


def decay(times, k, **options):
    return integrate.solve_ivp(lambda t, y: -k * y, (0, 3), [1.0], t_eval=times, **options).y[0]


def decay_data(noise):
    times = np.linspace(0, 3, 30)
    return times, np.exp(-2 * times) + np.random.default_rng(1).normal(0, noise, 30)


def test_a_fit_at_the_default_tolerance_is_that_of_the_closed_form():
    fit, exact = (
        mlp.curve_fit(model, *decay_data(0.01), [1.0])
        for model in (decay, lambda t, k: np.exp(-k * t))
    )
    assert fit.success
    np.testing.assert_allclose([fit.x, fit.stderr], [exact.x, exact.stderr], rtol=1e-4)


def test_a_fit_that_the_solver_biases_names_a_tolerance_that_works():
    times, data = decay_data(1e-6)
    biased = mlp.least_squares(lambda k: decay(times, k) - data, 1.0)
    assert not biased.success and "Lower rtol to 1e-07" in biased.message
    fit = mlp.least_squares(lambda k: decay(times, k, rtol=1e-7, atol=1e-10) - data, 1.0)
    assert fit.success and abs(fit.x - 2) < 2 * fit.stderr


def test_data_from_the_same_solver_are_fitted_exactly():
    data = decay(TIMES, 2.0)
    fit = mlp.least_squares(lambda k: decay(TIMES, k) - data, 1.0)
    assert fit.success and fit.x == pytest.approx(2, rel=1e-9)


def test_a_fit_takes_compiled_steps_for_its_values_too():
    plain_calls = []

    def residuals(k):
        plain_calls.append(not isinstance(k, ag.Tensor))
        y = integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1.0], t_eval=TIMES, **TIGHT).y[0]
        return y - np.exp(-0.7 * TIMES) - [0.0, 1e-3, -1e-3]

    fit = mlp.least_squares(residuals, 1.0)
    assert fit.success and fit.x == pytest.approx(0.7, abs=1e-3)
    assert sum(plain_calls) < len(plain_calls) / 4


def test_a_users_rule_is_read_afresh():
    settings = {}
    scaled = ag.primitive(lambda x: settings["k"] * x, slopes=lambda _, x: settings["k"] + 0 * x)
    slope = ag.grad(lambda a: integrate.quad(lambda x: scaled(a * x), 0, 1)[0])
    for settings["k"] in 2.0, 4.0:
        assert slope(1.0) == pytest.approx(settings["k"] / 2)


@pytest.mark.parametrize(
    "within",
    [ag.jit, ag.checkpoint, lambda f: lambda k: ag.vmap(f)(k * np.ones(1))[0]],
    ids=["jit", "checkpoint", "vmap"],
)
def test_a_fit_measures_the_error_of_a_solver_within_a_transform(within):
    times, data = decay_data(1e-6)
    model = within(lambda k: decay(times, k))
    biased = mlp.least_squares(lambda k: model(k) - data, 1.0)
    assert not biased.success and "Lower rtol to 1e-07" in biased.message


@pytest.mark.parametrize("within", [lambda f: f, ag.jit], ids=["plain", "jit"])
def test_a_fit_measures_the_error_of_a_loose_integral(within):
    ends = np.array([1.0, 2, 3, 4])
    data = 2 / 3 * ends**1.5 + 1e-6 * np.array([1, -1, -1, 1])
    area = within(
        lambda k: [integrate.quad(lambda x: np.sqrt(k * x), 0, b, epsrel=0.1)[0] for b in ends]
    )
    biased = mlp.least_squares(lambda k: np.stack(area(k)) - data, 1.2)
    assert not biased.success and "epsrel" in biased.message


def test_a_redundant_rate_is_not_followed_until_it_is_stiff():
    times, data = decay_data(0.01)

    def residuals(p):
        assert np.all(np.abs(p) < 20) or pytest.fail("This would take hours.")
        return decay(times, np.exp(p[0] - p[1]), **TIGHT) - data

    fit = mlp.least_squares(residuals, [2.0, 1.0], compile=False)
    exact = mlp.curve_fit(lambda t, k: np.exp(-np.exp(k) * t), times, data)
    assert fit.success and fit.singular
    assert fit.x[0] - fit.x[1] == pytest.approx(exact.x[0], rel=1e-5)


def test_a_rough_fit_goes_to_the_finer_solver_at_once():
    times, solves = np.linspace(0, 10, 40), []

    def populations(p, **options):
        solves.append(p)
        return integrate.solve_ivp(predation, (0, 10), [1, 1], t_eval=times, args=(p,), **options).y

    counts = populations([1.5, 1, 1, 3], **TIGHT) + np.random.default_rng(0).normal(0, 0.3, (2, 40))
    fit = mlp.least_squares(lambda p: populations(p) - counts, [1.4, 1.1, 0.9, 2.8], compile=False)
    assert fit.success and "finer solver" in fit.message and len(solves) < 300
    tight = mlp.least_squares(lambda p: populations(p, **TIGHT) - counts, fit.x)
    np.testing.assert_allclose([fit.x, fit.stderr], [tight.x, tight.stderr], rtol=1e-3)
