"""`minimize` on plain functions: the answers, the options, and the errors."""

import warnings
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import mlp
from tests.models.compiled import fresh, native_calls
from tests.models.hard_problems import PROBLEMS

SAFEGUARDED = ["auto", "lbfgs", "trust-newton", "lm"]
METHODS = [*SAFEGUARDED, "newton", "gd", "sgd", "adam"]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def bowl(x):
    return np.sum(np.array([1, 3]) * (x - np.array([2, -1])) ** 2)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_solves_a_bowl(method):
    rate = {"learning_rate": 0.1} if method in ("sgd", "adam") else {}
    result = mlp.minimize(bowl, [0, 0], method=method, **rate)
    assert result.success, result.message
    assert_allclose(result.x, [2, -1], rtol=1e-6)
    assert result.fun == bowl(result.x)


@pytest.mark.parametrize("method", ["auto", "trust-newton"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_hard_problems(name, method):
    residuals, x0, minima = PROBLEMS[name]
    result = mlp.minimize(lambda x: np.sum(residuals(x) ** 2), x0, method=method, compile=False)
    assert result.success, result.message
    assert any(result.fun == pytest.approx(known, rel=1e-5, abs=1e-18) for known in minima)


@pytest.mark.parametrize("method", SAFEGUARDED)
def test_history_follows_the_run_and_never_rises(method):
    seen = []
    result = mlp.minimize(rosenbrock, [-1.2, 1], method, keep_path=True, callback=seen.append)
    path = result.history.path
    assert len(path) == result.nit + 1
    assert_array_equal(path, [[-1.2, 1], *seen])
    assert_array_equal(path[-1], result.x)
    assert_allclose(result.history.value, [scipy.optimize.rosen(x) for x in path], atol=1e-15)
    norms = [np.linalg.norm(scipy.optimize.rosen_der(x)) for x in path]
    assert_allclose(result.history.gradient_norm, norms, atol=1e-11)
    assert np.all(np.diff(result.history.value) <= 0)


def test_the_path_is_kept_only_on_request():
    assert mlp.minimize(bowl, [0, 0]).history.path is None


@pytest.mark.parametrize("method", ["lbfgs", "trust-newton"])
def test_more_parameters_than_a_dense_hessian_suits(method):
    """The start is on a ridge of symmetry, which only the Hessian's products can reveal."""
    stiffness = np.linspace(1, 30, 1500)

    def f(x):
        return np.sum(stiffness * (x[1:] - 1) ** 2) + 10 * (x[0] ** 2 - 1) ** 2

    result = mlp.minimize(f, np.zeros(1501), method, compile=False)
    assert result.status == ("saddle" if method == "lbfgs" else "converged")
    assert result.fun == pytest.approx(10 if method == "lbfgs" else 0, abs=1e-12)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 0.5), (-np.inf, None)],
        np.array([[-2, 0.5], [-2, 2]]),
        scipy.optimize.Bounds([-2, -2], [0.5, 2]),
        (-2, 0.5),
        [(0.5, 0.5), (None, None)],
    ],
)
def test_bounds(method, bounds):
    result = mlp.minimize(rosenbrock, [-1.2, 1], method, bounds=bounds, keep_path=True)
    assert result.success, result.message
    assert_allclose(result.x, [0.5, 0.25], rtol=1e-6)
    assert result.history.path[:, 0].max() == 0.5


def test_bounds_agree_with_non_negative_least_squares():
    random = np.random.default_rng(0)
    A, b = random.normal(size=(30, 12)), random.normal(size=30)
    result = mlp.minimize(lambda x: np.sum((A @ x - b) ** 2), np.ones(12), bounds=(0, None))
    assert result.success
    assert_allclose(result.x, scipy.optimize.nnls(A, b)[0], atol=1e-7)


def test_a_corner_is_a_minimum():
    result = mlp.minimize(lambda x: x[0] - x[1] ** 2, [0.5, 0.5], bounds=(0, 1))
    assert result.success
    assert_array_equal(result.x, [0, 1])


def test_the_result_has_the_form_of_the_start():
    assert mlp.minimize(lambda x: (x - 3) ** 2, 0).x == pytest.approx(3)
    target = np.arange(6).reshape(2, 3)
    start = np.zeros((3, 2), np.float32).T
    assert_allclose(mlp.minimize(lambda x: np.sum((x - target) ** 2), start).x, target, atol=1e-9)
    assert not start.any()

    def f(p):
        return (p["a"] - 2) ** 2 + bowl(p["b"])

    result = mlp.minimize(f, {"a": 0, "b": [0, 0]}, bounds={"a": (None, 1)})
    assert result.x["a"] == 1
    assert_allclose(result.x["b"], [2, -1])


def test_args():
    def f(x, centre, power=2):
        return np.sum((x - centre) ** power)

    assert_allclose(mlp.minimize(f, [0, 0], args=(np.array([1, 2]), 2)).x, [1, 2])
    assert_allclose(mlp.minimize(f, [0, 0], args=np.array([1, 2])).x, [1, 2])


@pytest.mark.parametrize("method", [*SAFEGUARDED, "newton"])
def test_tol_bounds_the_gradient(method):
    result = mlp.minimize(lambda x: np.sum(x**4), [1, 2], method, tol=1e-3)
    assert result.success
    assert 1e-6 < np.abs(4 * result.x**3).max() <= 1e-3


@pytest.mark.parametrize("method", ["auto", "lbfgs", "gd"])
def test_a_function_without_second_derivatives(method):
    @ag.primitive(vjp=lambda g, out, x: g * scipy.special.ive(1, np.asarray(x)) * np.exp(abs(x)))
    def bessel(x):
        return scipy.special.iv(0, x)

    result = mlp.minimize(lambda x: np.sum(bessel(x - 1)), [2.0, 0.5], method)
    assert result.success, result.message
    assert_allclose(result.x, 1, rtol=1e-6)


def test_a_function_that_branches_is_not_warned_about():
    def f(x):
        return rosenbrock(x) if x[0] < 5 else 2 * rosenbrock(x)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_allclose(mlp.minimize(f, np.zeros(10)).x, 1, rtol=1e-6)


@pytest.mark.parametrize(("steps", "compiled"), [(3, False), (3000, True)])
def test_only_a_long_run_is_compiled(steps, compiled):
    result = mlp.minimize(f := fresh(bowl), [0, 0], "gd", learning_rate=1e-3, max_iter=steps)
    assert_allclose(result.x, [2, -1] * (1 - np.array([0.998, 0.994]) ** steps))
    assert (native_calls(f) > steps / 2) == compiled


Peak = namedtuple("Peak", "at width")


@dataclass
class Model:
    peak: Peak
    levels: list


@pytest.mark.parametrize("compile", [False, True])
def test_any_tree_that_grad_takes(compile):
    def f(p):
        model, (row, number) = p["model"], p["more"]
        parts = [*model.peak, *model.levels[0], model.levels[1], *row, number]
        return sum((part - k) ** 2 for k, part in enumerate(parts))

    start = {"model": Model(Peak(0, 0), [np.zeros(2), 0.0]), "more": [[0, 0], 0], "none": None}
    x = mlp.minimize(f, start, bounds={"model.peak.width": (2, 3)}, compile=compile).x
    assert (type(x["model"].peak), x["none"]) == (Peak, None)
    assert_allclose(ag.tree.ravel(x)[0], [0, 2, 2, 3, 4, 5, 6, 7], atol=1e-7)


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("lm", {"learning_rate": 0.1}),
        ("lbfgs", {"batch_size": 4}),
        ("lbfgs", {"seed": 0}),
        ("newton", {"bounds": (0, 1)}),
        ("adam", {"momentum": 0.9}),
        ("sgd", {"beta_1": 0.9}),
        ("auto", {"learning_rate": 0.1}),
        ("gd", {"momentum": 0.9}),
        ("sgd", {"batch_size": 4}),
        ("sgd", {"learning_rate": -1}),
        ("sgd", {"learning_rate": np.nan}),
        ("sgd", {"momentum": 1.0}),
        ("sgd", {"nesterov": True}),
        ("sgd", {"schedule": "cosine"}),
        ("adam", {"epsilon": 0}),
        ("lbfgs", {"max_iter": 2.5}),
        ("lbfgs", {"tol": -1}),
        ("lbfgs", {"bounds": [(0, 1)] * 3}),
        ("lbfgs", {"bounds": (1, 0)}),
        ("lbfgs", {"bounds": (np.nan, 0)}),
    ],
)
def test_an_unused_or_wrong_option_is_named(method, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        mlp.minimize(bowl, [0, 0], method, **option)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"method": "best"}, ValueError, "unknown method 'best'"),
        ({"maxiter": 3}, TypeError, "maxiter"),
        ({"callback": 3}, TypeError, "callback"),
        ({"x0": [0, np.nan]}, ValueError, r"x\[1\] is nan"),
        ({"x0": []}, ValueError, "empty"),
        ({"x0": [1j, 0]}, TypeError, "complex"),
        ({"x0": ["a", "b"]}, TypeError, "x0 must be"),
        ({"f": 3}, TypeError, "function"),
        ({"f": lambda x: x}, ValueError, r"scalar.*\(2,\)"),
        ({"f": lambda x: None}, ValueError, "scalar"),
        ({"f": lambda x: np.sum(np.log(x - 1))}, ValueError, "value at x0 is NaN"),
        ({"f": lambda x: np.sum(np.sqrt(x))}, ValueError, "gradient at x0"),
    ],
)
def test_bad_input(arguments, error, words):
    with pytest.raises(error, match=words):
        mlp.minimize(**{"f": bowl, "x0": [0, 0], **arguments})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bounds", [None, [(None, None), (-1, 0)]])
def test_a_start_at_a_removable_singularity(bounds):
    x = np.linspace(0.5, 5, 9)

    def misfit(p):
        curve = np.log(x) if p[1] == 0 else (x ** p[1] - 1) / p[1]
        return np.sum((p[0] * curve - 2 * (x**-0.4 - 1) / -0.4) ** 2)

    found = mlp.minimize(misfit, [1.0, 0.0], bounds=bounds)
    assert found.success
    np.testing.assert_allclose(found.x, [2, -0.4], 1e-6)
