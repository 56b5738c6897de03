"""Right sides and integrands that jump or kink at moving places, against closed forms."""

import math

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.scipy import integrate, stats
from tests.scipy_api.checks import assert_close, assert_transforms

P = np.array([0.7, 1.3])
SMALL = 1e-3
FINE = {"rtol": 1e-9, "atol": 1e-11}


def final(f, y0, method="RK45", span=(0, 2), **options):
    if method == "odeint":
        return lambda p: integrate.odeint(f, y0, span, (p,), tfirst=True, **options)[1, -1]
    return lambda p: integrate.solve_ivp(f, span, y0, method, span[1:], args=(p,), **options).y[
        -1, 0
    ]


def past_threshold(p):
    """y rises as 2 - 2 exp(-p1 t) until it is p0, and at the rate 3 from then on."""
    return p[0] + 3 * (2 + np.log(1 - p[0] / 2) / p[1])


def sum_of_steps(t, y, p):
    return ag.scan(lambda total, start: (total + (t > start), None), 0.0, p)[0] - y


# The right side, the first state, and the last element of the solution at time 2.
SYSTEMS = {
    "a small jump in time": (
        lambda t, y, p: p[0] * p[1] + np.where(t < p[0], 0, SMALL) - y,
        [0.0],
        lambda p: p[0] * p[1] * (1 - np.exp(-2)) + SMALL * (1 - np.exp(p[0] - 2)),
    ),
    "two tests of one threshold": (
        lambda t, y, p: (y < p[0]) * p[1] * (2 - y) + (y >= p[0]) * 3,
        [0.0],
        past_threshold,
    ),
    "two thresholds at one time": (
        lambda t, y, p: np.where(t < p - [0, P[1] - P[0]], 0, [1.0, 5.0]).sum() - y,
        [0.0],
        lambda p: 6 - np.exp(p[0] - 2) - 5 * np.exp(p[1] - P[1] + P[0] - 2),
    ),
    "periodic": (
        lambda t, y, p: t * (t % p[1] < p[0] / 2),
        [0.0],
        lambda p: p[0] * (p[0] / 4 + p[1] / 2),
    ),
    "a kink": (
        lambda t, y, p: np.minimum(p[0] * (y + 1), p[1]),
        [0.0],
        lambda p: p[1] / p[0] - 1 + p[1] * (2 - np.log(p[1] / p[0]) / p[0]),
    ),
    "the edge of a domain": (
        lambda t, y, p: [-p[1], np.where(y[0] > p[0], 1 + (y[0] - p[0]) ** 2.5, 0)],
        [2.0, 0.0],
        lambda p: (2 - p[0] + (2 - p[0]) ** 3.5 / 3.5) / p[1],
    ),
    "in a scan": (sum_of_steps, [0.0], lambda p: 2 - np.sum(np.exp(p - 2))),
    "in a branch": (
        lambda t, y, p: ag.cond(t > p[0], lambda: np.sign(p[1] - t), lambda: 0 * t),
        [0.0],
        lambda p: 2 * p[1] - p[0] - 2,
    ),
}


def assert_two_orders(f, exact, x=P, tolerance=1e-6):
    def both(function):
        slope = ag.grad(function)
        return lambda x: np.concatenate([slope(x), ag.jacobian(slope)(x).ravel()])

    with np.errstate(invalid="ignore"):
        assert_close(both(f)(x), both(exact)(x), tolerance)


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_right_side_that_switches(name):
    f, y0, exact = SYSTEMS[name]
    assert_two_orders(final(f, y0, "odeint", **FINE), exact)


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_by_other_methods(method):
    f, y0, exact = SYSTEMS["two tests of one threshold"]
    assert_two_orders(final(f, y0, method, rtol=1e-6, atol=1e-8), exact, tolerance=1e-5)


def test_under_vmap_and_jit():
    f, y0, _ = SYSTEMS["a small jump in time"]
    assert_transforms(final(f, y0, **FINE), P, tolerance=1e-6)


def test_backwards_in_time_with_a_complex_state():
    solved = final(lambda t, y, p: 1j * p[1] * y * (t > p[0]), [1 + 0j], span=(2, 0), **FINE)
    assert_two_orders(lambda p: solved(p).real, lambda p: np.cos(p[1] * (2 - p[0])))


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_by_the_adjoint(method):
    f, y0, exact = SYSTEMS["two tests of one threshold"]
    solved = final(lambda t, y, p: f(t, y, [p[0], np.mean(p[1:])]), y0, method, **FINE)
    x = np.repeat(P, [1, 40])
    assert_close(ag.grad(solved)(x), ag.grad(lambda p: exact([p[0], np.mean(p[1:])]))(x), 1e-6)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
@pytest.mark.parametrize("saturated", [np.clip, lambda x, low, high: min(max(x, low), high)])
def test_a_slope_across_kinks_is_as_accurate_as_was_asked(method, saturated):
    def f(t, y, p):
        return [y[1], -saturated(4 * p[0] * y[0], -0.5, p[1])]

    exact = final(f, [1.0, 0.1], "LSODA", (0, 5), rtol=1e-11, atol=1e-12)
    slopes = np.array([(exact(P + h) - exact(P - h)) / 2e-4 for h in 1e-4 * np.eye(2)])
    assert_close(ag.grad(final(f, [1.0, 0.1], method, (0, 5)))(P), slopes, 3e-3)


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
@pytest.mark.parametrize("is_early", [np.less, np.less_equal])
def test_a_solution_read_at_its_own_jump(method, is_early):
    def peak(end):
        f = lambda t, y: is_early(t, end) - y  # noqa: E731
        return integrate.solve_ivp(f, (0, 2), [0.0], method, [end], **FINE).y[0, 0]

    assert ag.grad(peak)(0.5) == pytest.approx(np.exp(-0.5))
    assert ag.grad(lambda b: integrate.quad(lambda x: x * is_early(x, b), 0, b)[0])(0.5) == 0.5


@pytest.mark.parametrize(("method", "rate"), [("LSODA", 1e5), ("RK45", 1e3)])
def test_a_threshold_on_a_stiff_state(method, rate):
    def f(t, y, p):
        return [rate * (np.sin(p[1] * t) - y[0]), 1.0 * (y[0] > p[0])]

    exact = ag.grad(lambda p: (np.pi - 2 * np.arcsin(p[0])) / p[1])(P)
    assert_close(ag.grad(final(f, [0.0, 0.0], method))(P), exact, 0.01)


def test_a_guard_that_never_acts():
    solved = final(lambda t, y, p: p[0] - p[1] * np.maximum(y, 0), [0.0], "odeint")
    assert_two_orders(solved, lambda p: p[0] / p[1] * (1 - np.exp(-2 * p[1])))


def test_a_smooth_function_written_with_kinks_at_rest():
    def f(t, y, p):
        return np.where(y > 0, y, 0) + np.log1p(np.exp(-np.abs(y))) - np.log(2) + p

    assert ag.grad(final(f, [0.0], "LSODA"))(0.0) == pytest.approx(2 * (np.e - 1), rel=3e-3)


def test_a_loop_that_converges_is_no_jump():
    def f(t, y, p):
        a = (p * y[0]) ** 2
        return -ag.while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, 1.0)

    assert ag.grad(final(f, [1.0], **FINE))(0.5) == pytest.approx(-2 * np.exp(-1), rel=1e-5)


def test_a_jump_that_cannot_be_followed_is_refused():
    def f(t, y, p):
        return ag.while_loop(lambda phase: phase > p, lambda phase: phase - p, t)

    with pytest.raises(ag.UnsupportedError, match="while_loop"):
        ag.grad(final(f, [0.0]))(0.7)


WITHOUT_SLOPES = {
    "sliding": final(lambda t, y, a: np.where(y < a, 1, -1), [0.0], rtol=0.01),
    "an if on time": final(lambda t, y, a: 1 if t < a else 0, [1.0], "odeint"),
    "an if on the state": final(lambda t, y, a: [a if y[0] < 1.5 else 2.0], [1.0]),
}


@pytest.mark.parametrize("name", WITHOUT_SLOPES)
def test_other_jumps_give_no_finite_derivative(name):
    with pytest.warns(RuntimeWarning, match="jumps"):
        assert np.isnan(ag.grad(WITHOUT_SLOPES[name])(0.75))


def with_rule(body, slope):
    f = ag.custom_vjp(body)
    f.defvjp(lambda x, size: (f(x, size), x), lambda x, g: (g * slope(x), None))
    return lambda x: f(x, np.array(1.0))


def onset(x, size):
    return np.where(x > 0, size + x, 0)


@pytest.mark.parametrize("method", ["RK45", "odeint"])
def test_a_jump_behind_a_true_rule_is_followed(method):
    ruled = with_rule(onset, lambda x: x > 0)
    solved = final(lambda t, y, p: p[1] * ruled(t - p[0]), [0.0], method, **FINE)
    assert_two_orders(solved, lambda p: p[1] * (2 - p[0]) * (4 - p[0]) / 2)


def test_a_straight_through_rule_stands_for_the_jumps():
    rounded = with_rule(lambda x, size: size * np.rint(x), np.ones_like)
    assert ag.grad(area(lambda x, a: x * rounded(x - a)))(0.75) == pytest.approx(-2)


def test_a_kink_in_a_primitive_beside_others_has_one_derivative():
    ramp = ag.primitive(lambda x: np.maximum(x, 0), slopes=lambda out, x: 1.0 * (x > 0))
    slope = ag.grad(area(lambda x, a: ramp(x - a) + (x > 2 * a)))
    assert slope(0.75) == pytest.approx(-3.25)
    with pytest.raises(ag.UnsupportedError, match="first derivatives only"):
        ag.grad(slope)(0.75)


@pytest.mark.parametrize("method", ["odeint", "Radau"])
def test_a_tank_that_runs_dry(method):
    def f(t, y, p):
        return [-p[1] * np.sqrt(np.maximum(y[0], 0)), p[0] * y[0]]

    exact = ag.grad(lambda p: 2 * p[0] * 0.7**1.5 / (3 * p[1]))(P)
    solved = final(f, [0.7, 0.0], method)
    assert_close(ag.grad(solved)(P), exact, 1e-3)


def test_a_table_that_numpy_takes_from():
    f = area(lambda x, a: a * np.take(np.array([1.0, 3.0]), np.searchsorted([0.5], x)))
    assert ag.grad(f)(0.7) == pytest.approx(5)


def area(f, a=0, b=2, **options):
    return lambda p: integrate.quad(f, a, b, (p,), **options)[0]


INTEGRALS = {
    "a small jump": (
        area(lambda x, p: p[0] * p[1] + SMALL * x * (x < p[0])),
        lambda p: 2 * p[0] * p[1] + SMALL * p[0] ** 2 / 2,
    ),
    "a kink": (
        area(lambda x, p: np.abs(p[1] * x - p[0]), 2, 0),
        lambda p: 2 * p[0] - p[0] ** 2 / p[1] - 2 * p[1],
    ),
    "a table": (
        area(lambda x, p: np.searchsorted([0.5, 1.0], p[0] * x) * p[1]),
        lambda p: p[1] * (4 - 1.5 / p[0]),
    ),
    "at a point": (area(lambda x, p: x * (x < p[0]), points=[P[0]]), lambda p: p[0] ** 2 / 2),
    "a density's support": (
        area(lambda x, p: x * stats.expon.pdf(x, *p), -np.inf, np.inf),
        lambda p: p[0] + p[1],
    ),
    "endless steps": (
        area(lambda x, p: np.floor(x / p[1]) * np.exp(-5 * x), 0, np.inf, limit=200),
        lambda p: 0.2 / np.expm1(5 * p[1]),
    ),
    "the largest": (
        area(lambda x, p: np.max(np.stack([p[0], p[1] * x]))),
        lambda p: 2 * p[1] + p[0] ** 2 / (2 * p[1]),
    ),
    "weighted": (
        area(lambda x, p: p[1] * (x < p[0]), weight="alg", wvar=(0.5, 0)),
        lambda p: p[1] * p[0] ** 1.5 / 1.5,
    ),
    "undefined at a limit": (
        area(lambda x, p: 1.0 * (x * x / x + 1 > p[1])),
        lambda p: 3 - p[1],
    ),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_an_integrand_that_switches(name):
    assert_two_orders(*INTEGRALS[name])


@pytest.mark.parametrize("power", [0.1, 0.5])
@pytest.mark.parametrize("a", [0.7, 0.75])
def test_a_root_that_begins_at_a_moving_place(a, power):
    cusp = area(lambda x, a: np.abs(x - a) ** power)
    onset = area(lambda x, a: np.where(x > a, np.abs(x - a) ** power, 0))
    assert ag.grad(cusp)(a) == pytest.approx(a**power - (2 - a) ** power)
    assert ag.grad(onset)(a) == pytest.approx(-((2 - a) ** power))


@pytest.mark.parametrize("shape", [1.0, 1.1, 2.5])
def test_a_density_that_begins_at_a_moving_place(shape):
    for limits, sign in ((-5, 40), 1), ((40, -5), -1):
        mean = area(lambda x, a: x * stats.gamma.pdf(x, shape, loc=a), *limits)
        assert ag.grad(mean)(0.5) == pytest.approx(sign)


def test_a_step_that_only_an_equality_reads():
    for f in lambda x, a: 1.0 * (x // a == 1), lambda x, a: 1.0 if np.floor(x / a) - 1 else 2.0:
        assert ag.grad(area(f, epsabs=1e-3))(0.7) == pytest.approx(1)
    solved = final(lambda t, y, a: (np.floor(t / a) % 2 == 0) * t, [0.0], "odeint")
    assert ag.grad(solved)(0.7) == pytest.approx(-3 * 0.7)


def test_the_largest_element_in_a_function_that_is_no_graph():
    f = area(lambda x, a: np.max(np.stack([a, math.fabs(x), 0 * a])), epsabs=1e-6)
    assert ag.value_and_grad(ag.grad(f))(0.7) == pytest.approx((0.7, 1), rel=1e-3)


def test_an_integrand_under_vmap_and_jit():
    assert_transforms(INTEGRALS["a kink"][0], P, tolerance=1e-6)


def test_the_third_derivative_of_a_jump():
    f = area(lambda x, a: np.exp(x) * (x < a * a))
    third = ag.grad(ag.grad(ag.grad(f)))(0.7)
    assert third == pytest.approx((12 * 0.7 + 8 * 0.7**3) * math.exp(0.49))
