"""The classifier's labels and probabilities, on data whose truth is known."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import autograd_core as ag
import mlp
from mlp.evidence.committee import Mixture
from mlp.evidence.neighbours import Neighbours
from mlp.evidence.tempering import temperature

NAMES = np.array(["ash", "birch", "cedar"])
CENTRES = np.array([[0.0, 2.0], [2.0, -1.0], [-2.0, -1.0]])


def clusters(rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=rows)
    return CENTRES[labels] + rng.normal(size=(rows, 2)), NAMES[labels]


@pytest.fixture(scope="module")
def model():
    return mlp.MLPClassifier((6,), random_state=0).fit(*clusters(300, seed=0))


def test_probabilities_approach_the_true_ones(model):
    X, _ = clusters(300, seed=1)
    truth = softmax(-0.5 * np.sum((X[:, None] - CENTRES) ** 2, axis=2), axis=1)
    probabilities = model.predict_proba(X)
    assert np.mean(np.abs(probabilities - truth)) < 0.02
    assert_array_equal(model.predict(X), NAMES[probabilities.argmax(axis=1)])


def test_sensitivities_and_gradients_equal_differences(model):
    x = np.array([[0.9, 0.4]])
    steps = 1e-5 * np.eye(2)
    differences = (model.predict_proba(x + steps) - model.predict_proba(x - steps)).T / 2e-5
    assert_allclose(model.sensitivities(x)[0], differences, atol=1e-7)
    assert_allclose(
        ag.grad(lambda x: model.predict_proba(x)[0, 1])(x)[0], differences[1], atol=1e-7
    )


def test_uncertain_weights_make_probabilities_less_extreme():
    X, y = make_moons(100, noise=0.2, random_state=0)
    model = mlp.MLPClassifier((6,), random_state=0, n_starts=3).fit(X, y)
    test_X, test_y = make_moons(1000, noise=0.2, random_state=1)
    assert model.score(test_X, test_y) > 0.94
    far = np.random.default_rng(0).normal(0, 10, (100, 2))
    inputs = (far - X.mean(axis=0)) / X.std(axis=0)
    logits = model.shares_ @ [each.predict(inputs)[0][:, 0] for each in model.posteriors_]
    moderated = model.predict_proba(far)[:, 1]
    assert np.all(np.abs(moderated - 0.5) < np.abs(expit(logits) - 0.5))
    assert np.mean(np.abs(expit(logits) - moderated)) > 0.02


@pytest.mark.parametrize("distance", [2.0, 5.0])
def test_separable_classes_are_predicted_as_well_as_by_logistic_regression(distance):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2150)
    X = rng.normal(size=(2150, 4)) + distance * y[:, None]
    X /= X.std(axis=0)
    ours, linear = (
        log_loss(y[150:], each.fit(X[:150], y[:150]).predict_proba(X[150:]))
        for each in (mlp.MLPClassifier((20,), random_state=0), LogisticRegression())
    )
    assert ours < 1.1 * linear


@pytest.mark.parametrize("variance", [0.0, 1.0, 10.0, 1000.0])
def test_temperature_matches_the_integral_far_into_the_tail(variance):
    z = np.linspace(-12, 12, 20001)
    a = np.array([0.1, 1.0, 2.0, 4.0]) * np.sqrt(3 + variance)
    wrong = expit(-a[:, None] - np.sqrt(variance) * z) @ np.exp(-(z**2) / 2)
    wrong /= np.sum(np.exp(-(z**2) / 2))
    assert_allclose(a / temperature(a**2, variance), np.log(1 / wrong - 1), rtol=0.05)


def test_multi_label():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.column_stack([X[:, 0] > 0, np.abs(X[:, 1]) > 0.7]).astype(int)
    model = mlp.MLPClassifier((6,), random_state=0, max_iter=40).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95
    assert_array_equal(model.predict(X), model.predict_proba(X) > 0.5)


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_labels_as_pandas_holds_them(model, dtype):
    X, y = clusters(300, seed=0)
    other = mlp.MLPClassifier((6,), random_state=0).fit(X, pd.Series(y, dtype=dtype))
    assert_array_equal(other.predict(X), model.predict(X))
    with pytest.warns(UserWarning, match="target is missing in 1 of 3"):
        mlp.MLPClassifier().fit(X[:3], pd.Series(["a", None, "b"], dtype=dtype))


def test_partial_fit_meets_classes_one_at_a_time():
    X, y = clusters(300, seed=0)
    model = mlp.MLPClassifier((6,), random_state=0, learning_rate_init=0.02)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    for _ in range(20):
        for name in NAMES:
            model.partial_fit(X[y == name][:80], y[y == name][:80], classes=NAMES)
    assert model.score(X, y) > 0.9
    with pytest.raises(ValueError, match="elm"):
        model.partial_fit(X[:1], ["elm"])


def test_the_quick_temperature_is_near_the_exact_one(model):
    exact = copy.deepcopy(model)
    exact._committee.tempering = None
    exact._committee.sharpness = 1.0
    quick = copy.deepcopy(model)
    quick._committee.sharpness = 1.0
    X = 1.5 * clusters(300, seed=1)[0]
    assert np.mean(np.abs(quick.predict_proba(X) - exact.predict_proba(X))) < 0.003


def stripes(rows, seed):
    """Narrow bands of one skewed input, which a few smooth units cannot follow."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 12, (rows, 2))
    return np.exp(x), np.floor(x[:, 0]).astype(int) % 3


def test_neighbours_are_mixed_in_only_where_they_help(model, tmp_path):
    mixed, alone = (
        mlp.MLPClassifier((6,), random_state=0, n_starts=n).fit(*stripes(300, 0))
        for n in ("auto", 2)
    )
    X, y = stripes(300, seed=1)
    probabilities = mixed.predict_proba(X)
    assert log_loss(y, probabilities) < 0.6 * log_loss(y, alone.predict_proba(X))
    assert_array_equal(mixed.predict(X), probabilities.argmax(axis=1))
    many, _ = stripes(1500, seed=2)
    many[::50, 1] = np.nan
    assert_array_equal(mixed.predict(many), mixed.predict_proba(many).argmax(axis=1))
    assert model._committee.mixture is alone._committee.mixture is None
    x = X[:1]
    differences = (mixed.predict_proba(x * [1 + 1e-7, 1]) - probabilities[:1]) / 1e-7
    assert_allclose(x[0, 0] * mixed.sensitivities(x)[:, :, 0], differences, atol=1e-4)
    mlp.save(mixed, tmp_path / "model.npz")
    assert_array_equal(mlp.load(tmp_path / "model.npz").predict_proba(X), probabilities)


@pytest.mark.parametrize("outputs, exclusive", [(1, False), (3, False), (3, True)])
def test_neighbours_are_left_out_only_where_they_cannot_change_the_choice(outputs, exclusive):
    rng, knots = np.random.default_rng(0), np.array([[-1.0, 1.0]])
    output = softmax if exclusive else lambda logits, axis: 1 / (1 + np.exp(-logits))
    targets, own = (output(rng.normal(0, 9, (rows, outputs)), axis=1) for rows in (20, 3000))
    centres, X = rng.uniform(-50, 50, (1, 20)), rng.uniform(-1, 1, (3000, 1))
    mixture = Mixture(
        Neighbours(np.arange(1), knots, 50 * knots, centres, np.zeros(20), targets), 0.4
    )
    quick, full = mixture.where_close(X, own, exclusive), mixture(X, own)
    choose = (lambda p: p.argmax(axis=1)) if exclusive else np.round
    assert_array_equal(choose(quick), choose(full))
    assert np.any(choose(own) != choose(full)) and np.mean(quick == own) > 0.5


@pytest.mark.parametrize("scale", [1.0, 90.0, 3000.0])
def test_neighbours_weigh_rows_by_the_softmax_of_their_distances_however_large(scale):
    rng = np.random.default_rng(0)
    rows, targets, log_counts = rng.uniform(-1, 1, (50, 2)), rng.random((50, 3)), rng.random(50)
    knots = np.array([[-1.0, -1.0, 0.0, 1.0]] * 2)
    vote = Neighbours(np.arange(2), knots, scale * knots, scale * rows.T, log_counts, targets)
    X = rows + rng.normal(0, 0.03, rows.shape)
    distances = scale * cdist(X.clip(-1, 1), rows, "cityblock")
    assert_allclose(vote(X), softmax(log_counts - distances, axis=1) @ targets, rtol=1e-10)
    assert np.isfinite(vote(rng.normal(0, 9, X.shape))).all()


def test_a_wrong_label_is_the_first_suspect():
    X, y = clusters(300, seed=0)
    row = np.argmax(X[:, 1])
    y[row] = "cedar"
    assert mlp.MLPClassifier((6,), random_state=0).fit(X, y).suspect_rows_[0] == row


@pytest.mark.parametrize(
    "class_weight, odds", [(None, 1 / 9), ("balanced", 1), ({"rare": 3}, 1 / 3)], ids=str
)
def test_class_weights_multiply_the_odds(class_weight, odds, tmp_path):
    X = np.random.default_rng(0).normal(size=(1000, 1))
    y = np.where(np.arange(1000) % 10, "common", "rare")
    model = mlp.MLPClassifier((), class_weight=class_weight, n_starts=1, random_state=0).fit(X, y)
    ((common, rare),) = model.predict_proba([[0.0]])
    assert rare / common == pytest.approx(odds, rel=0.05)
    mlp.save(model, tmp_path / "model.npz")
    assert mlp.load(tmp_path / "model.npz").class_weight == class_weight


@pytest.mark.parametrize("class_weight", ["even", {"ash": -1}, {"elm": 2}, [1, 2, 3]], ids=str)
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        mlp.MLPClassifier(class_weight=class_weight).fit(*clusters(30, seed=0))
