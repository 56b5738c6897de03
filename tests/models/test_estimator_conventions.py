"""The estimators among scikit-learn's tools, and its solvers' meanings."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mlp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def data():
    """Already standardised, so that scikit-learn's MLP sees the same problem."""
    rng = np.random.default_rng(0)
    X = StandardScaler().fit_transform(rng.normal(size=(200, 3)))
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 200)
    return X, (y - y.mean()) / y.std()


@parametrize_with_checks(
    [kind((5,), n_starts=2, max_iter=9) for kind in (mlp.MLPRegressor, mlp.MLPClassifier)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "weights are relative, and not counts"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_in_two_processes(data):
    pipeline = make_pipeline(StandardScaler(), mlp.MLPRegressor(n_starts=1, random_state=0))
    grid = {"mlpregressor__hidden_layer_sizes": [(), (5,)]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(*data)
    assert search.best_params_ == {"mlpregressor__hidden_layer_sizes": (5,)}


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "adam", "epsilon": 1e-14, "beta_1": 0.8},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
    ],
    ids=str,
)
def test_epochs_equal_scikit_learns_from_the_same_weights(data, options):
    options = {"alpha": 0.5, "batch_size": 64, "shuffle": False, "warm_start": True, **options}
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    X = StandardScaler().fit(data[0], sample_weight=weights).transform(data[0])
    y = StandardScaler().fit(data[1][:, None], sample_weight=weights).transform(data[1][:, None])
    ours = mlp.MLPRegressor((5,), max_iter=1, **options).fit(X, y[:, 0], weights)
    theirs = neural_network.MLPRegressor(
        hidden_layer_sizes=(5,), activation="tanh", max_iter=1, **options
    ).fit(X, y[:, 0], weights)
    theirs.coefs_, theirs.intercepts_, theirs.t_ = *deepcopy((ours.coefs_, ours.intercepts_)), 0
    for model in (ours, theirs):
        model.set_params(max_iter=5).fit(X, y[:, 0], weights)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_[1:], rtol=1e-8)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "lm", "lbfgs"])
def test_alpha_is_the_ridge_penalty(data, solver):
    model = mlp.MLPRegressor((), solver=solver, alpha=30.0, tol=1e-9).fit(*data)
    assert_allclose(model.predict(data[0]), Ridge(30.0).fit(*data).predict(data[0]), atol=1e-7)


@pytest.mark.parametrize("solver", ["lbfgs", "adam", "sgd"])
def test_every_solver_gives_error_bars_that_survive_pickling(data, solver):
    X, y = data
    model = mlp.MLPRegressor(
        (5,), solver=solver, learning_rate_init=0.02, batch_size=20, random_state=0
    )
    copy = pickle.loads(pickle.dumps(model.fit(X[:100], y[:100])))
    mean, std = model.predict(X[100:], return_std=True)
    assert model.score(X[100:], y[100:]) > 0.95
    assert 0.88 < np.mean(np.abs(mean - y[100:]) < 1.96 * std) < 1
    assert_array_equal(copy.predict(X[100:], return_std=True), (mean, std))


def test_partial_fit_continues_exactly_as_fit_would(data):
    options = {"solver": "adam", "batch_size": 64, "random_state": 0}
    whole = mlp.MLPRegressor((5,), max_iter=4, **options).fit(*data)
    steps = mlp.MLPRegressor((5,), **options)
    for _ in range(4):
        steps.partial_fit(*data)
    assert_allclose(*(each.predict(data[0], return_std=True) for each in (steps, whole)))
    assert not hasattr(mlp.MLPRegressor(solver="lbfgs"), "partial_fit")


def test_partial_fit_learns_from_single_rows(data):
    model = mlp.MLPRegressor((5,), learning_rate_init=0.02, random_state=0)
    for x, target in 3 * list(zip(*data, strict=True)):
        model.partial_fit([x], [target])
    assert model.score(*data) > 0.9


def test_early_stopping_keeps_the_best_epoch(data):
    options = {"solver": "adam", "learning_rate_init": 0.2, "random_state": 0}
    model = mlp.MLPRegressor((5,), early_stopping=True, **options).fit(*data)
    assert len(model.validation_scores_) == model.n_iter_ < 200
    best = int(np.argmax(model.validation_scores_)) + 1
    cut = mlp.MLPRegressor((5,), early_stopping=True, max_iter=best, **options).fit(*data)
    assert_array_equal(model.predict(data[0]), cut.predict(data[0]))


@pytest.mark.parametrize("name", ["coefs_", "intercepts_", "shares_", "relevance_", "noise_std_"])
def test_a_write_to_a_fitted_attribute_raises(data, name):
    model = mlp.MLPRegressor((2,), n_starts=1, max_iter=3).fit(data[0], data[0][:, :2])
    value = getattr(model, name)
    with pytest.raises(AttributeError):
        setattr(model, name, value)
    with pytest.raises((TypeError, ValueError), match="read-only"):
        value[0] = 0.0
    for array in (value[0] if isinstance(value, list) else value, model.posteriors_[0].weights):
        with pytest.raises(ValueError, match="read-only"):
            array *= 2
    deepcopy(value)[0] *= 2


def test_failure_is_reported(data):
    with pytest.warns(ConvergenceWarning):
        model = mlp.MLPRegressor((5,), solver="sgd", max_iter=2).fit(*data)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate_init=1e9, max_iter=200, n_iter_no_change=200).fit(*data)
    with pytest.raises(NotFittedError):
        model.predict(data[0])


@pytest.mark.parametrize(
    "name, value",
    [
        ("hidden_layer_sizes", (0,)),
        ("hidden_layer_sizes", "50"),
        ("solver", "newton"),
        ("alpha", -1.0),
        ("alpha", np.nan),
        ("max_iter", 2.5),
        ("momentum", 1),
        ("loss", None),
        ("shuffle", "no"),
    ],
)
def test_a_bad_parameter_is_named(data, name, value):
    with pytest.raises(ValueError, match=name):
        mlp.MLPRegressor(**{name: value}).fit(*data)
