"""`success` is true at a local minimum, whatever the units, and nowhere else."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlp
from mlp.optimizers import progress

SAFEGUARDED = ["auto", "lbfgs", "trust-newton", "lm"]


def valley(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def ridge(x):
    return x[0] ** 2 + (x[1] ** 2 - 1) ** 2


@pytest.mark.parametrize("method", SAFEGUARDED)
@pytest.mark.parametrize(
    ("height", "floor", "unit", "origin"),
    [(1e-30, 0, 1, 0), (1e30, 0, 1, 0), (1, 1e3, 1, 0), (1, 0, 1e-9, 0), (1, 0, 1, 1e8)],
)
def test_units_do_not_matter(method, height, floor, unit, origin):
    x0 = origin + unit * np.array([-1.2, 1])
    result = mlp.minimize(lambda x: floor + height * valley((x - origin) / unit), x0, method)
    assert result.success, result.message
    assert_allclose((result.x - origin) / unit, 1, rtol=1e-5)


def test_gradients_finish_where_the_value_is_lost_in_rounding():
    result = mlp.minimize(lambda x: 1e12 + valley(x), [-1.2, 1])
    assert result.success
    assert_allclose(result.x, 1, rtol=1e-3)
    assert not mlp.minimize(lambda x: 1e14 + valley(x), [-1.2, 1], "lbfgs").success


@pytest.mark.parametrize("method", SAFEGUARDED)
@pytest.mark.parametrize(
    ("f", "least"),
    [
        (lambda x: np.sum(x**4), 0),
        (lambda x: 1 + np.sum((x - 1) ** 4), 1),
        (lambda x: (np.sum(x**2) - 1) ** 2, 0),
        (lambda x: 1 + (x[0] * x[1] - 2) ** 2, 1),
        (lambda x: (x[0] - 1) ** 2, 0),
        (lambda x: np.sum(np.maximum(x, 0) ** 2), 0),
    ],
)
def test_degenerate_minima_are_minima(method, f, least):
    result = mlp.minimize(f, [3, 0.2], method)
    assert result.success, result.message
    assert result.fun == pytest.approx(least, abs=1e-13)


@pytest.mark.parametrize("method", [*SAFEGUARDED, "gd"])
@pytest.mark.parametrize(
    ("f", "statuses"),
    [
        (lambda x: -x, ["unbounded"]),
        (lambda x: -(x**2), ["unbounded"]),
        (lambda x: x**3, ["unbounded", "saddle"]),
        (lambda x: 1 + np.exp(-x), ["levelled off"]),
        (lambda x: 0 * x, ["flat"]),
    ],
)
def test_no_minimum_is_no_success(method, f, statuses):
    result = mlp.minimize(f, 1.0, method)
    assert not result.success
    assert result.status in statuses


@pytest.mark.parametrize(
    ("f", "status"),
    [
        (lambda x: np.log(abs(x[0] - 1)) + x[1] ** 2, "stalled"),
        (lambda x: -np.log(x[0]) + x[1] ** 2, "unbounded"),
        (lambda x: np.exp(-x[0]) + x[1] ** 2, "levelled off"),
    ],
)
def test_a_pole_a_slow_fall_and_an_underflow(f, status):
    assert mlp.maximum_likelihood(f, [2.0, 0], max_iter=400).status == status


@pytest.mark.parametrize("tol", [None, 1e-6])
@pytest.mark.parametrize("x0", [[0, 0], [1, 0]])
def test_saddles_are_reported_or_left(x0, tol):
    for method in ("newton", "lbfgs", "lm", "gd"):
        result = mlp.minimize(ridge, x0, method, tol=tol)
        assert not result.success
        assert "saddle" in result.message
    for method in ("trust-newton", "auto"):
        result = mlp.minimize(ridge, x0, method, tol=tol)
        assert result.success
        assert_allclose(np.abs(result.x), [0, 1], atol=1e-6)


def test_a_saddle_without_curvature():
    result = mlp.minimize(lambda x: x[0] * x[1] * x[2], [0, 0, 0], "newton")
    assert result.status == "saddle"


@pytest.mark.parametrize("method", [*SAFEGUARDED, "gd"])
def test_a_trial_outside_the_domain_is_rejected(method):
    result = mlp.minimize(lambda x: np.sum(100 * x - np.log(x)), [0.5, 0.9], method)
    assert result.success
    assert_allclose(result.x, 0.01, rtol=1e-6)
    assert np.isfinite(result.history.value).all()


@pytest.mark.parametrize("method", SAFEGUARDED)
def test_a_trial_that_raises_is_rejected(method):
    def f(x):
        if x <= 0:
            raise np.linalg.LinAlgError("not positive definite")
        return 100 * x - np.log(x)

    assert mlp.minimize(f, 0.5, method).x == pytest.approx(0.01)


@pytest.mark.parametrize("method", SAFEGUARDED)
def test_a_start_where_the_hessian_is_infinite(method):
    result = mlp.minimize(lambda x: np.abs(x) ** 1.5 - 3 * x, 0.0, method)
    assert result.success
    assert result.x == pytest.approx(4)


@pytest.mark.parametrize("max_iter", [20, 5000])
@pytest.mark.parametrize("method", ["gd", "sgd"])
def test_divergence_is_reported(method, max_iter):
    result = mlp.minimize(lambda x: x**2, 1.0, method, learning_rate=1.2, max_iter=max_iter)
    assert (result.success, result.status) == (False, "diverged")
    # A run that overflows falls back on its best point; one that does not is left as it is.
    assert result.x == pytest.approx(1.4**20 if max_iter == 20 else 1)


@pytest.mark.parametrize("max_iter", [0, 3])
@pytest.mark.parametrize("method", [*SAFEGUARDED, "newton", "gd", "adam"])
def test_the_iteration_limit(method, max_iter):
    result = mlp.minimize(valley, [-1.2, 1], method, max_iter=max_iter)
    assert (result.success, result.status, result.nit) == (False, "max_iter", max_iter)


@pytest.mark.parametrize("method", [*SAFEGUARDED, "newton", "gd", "adam"])
def test_ctrl_c_keeps_the_best_point(method):
    seen = []

    def interrupt(x):
        seen.append(x)
        if len(seen) == 4:
            raise KeyboardInterrupt

    result = mlp.minimize(valley, [-1.2, 1], method, callback=interrupt)
    assert (result.success, result.status) == (False, "interrupted")
    assert_array_equal(result.x, min(seen, key=valley))


def test_a_callback_can_stop_the_run():
    result = mlp.minimize(valley, [-1.2, 1], callback=lambda x: valley(x) < 1)
    assert (result.success, result.status) == (False, "callback")
    assert result.fun < 1 <= result.history.value[-2]


@pytest.mark.parametrize(("terminal", "long"), [(True, True), (True, False), (False, True)])
def test_progress_shows_only_for_long_runs_on_a_terminal(monkeypatch, terminal, long):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1000)
    mlp.multistart(valley, [[0, 0], [2, 2]], method="lbfgs", max_iter=3)
    assert ("starts" in screen.getvalue()) == (terminal and long)
    assert "lbfgs" not in screen.getvalue()
