"""Saving and loading."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import mlp
from mlp.estimators import search

FIXTURES = Path(__file__).parent / "fixtures"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table(rows):
    x = np.linspace(-2, 2, rows)
    X = pd.DataFrame({"x": x, "kind": pd.Categorical(np.resize(["a", "b"], rows))})
    return X, np.sin(x) + (X["kind"] == "b") + 0.1 * np.cos(1000 * x)


@pytest.fixture(scope="module")
def model():
    return mlp.MLPRegressor((3,), random_state=0, max_iter=9).fit(*table(40))


@pytest.mark.parametrize("structure", ["dense", "kernel", "kronecker"])
def test_a_regressor_comes_back_identical(tmp_path, monkeypatch, structure):
    monkeypatch.setattr(search, "cheapest_structure", lambda *_: structure)
    X, y = table(40)
    model = mlp.MLPRegressor((3,), random_state=0, max_iter=9).fit(X, y)
    mlp.save(model, tmp_path / "model")
    loaded = mlp.load(tmp_path / "model")
    assert loaded.posteriors_[0].covariance.structure == structure
    assert_array_equal(loaded.predict(X, return_std=True), model.predict(X, return_std=True))
    assert loaded.get_params() == model.get_params()
    assert (loaded.noise_std_, loaded.log_evidence_) == (model.noise_std_, model.log_evidence_)
    assert loaded.sensitivities(X).equals(model.sensitivities(X))


def test_a_classifier_comes_back_identical_and_trains_on(tmp_path):
    X, y = table(40)
    labels = pd.cut(y, 3, labels=["low", "mid", "high"])
    model = mlp.MLPClassifier((3,), solver="adam", shuffle=False, max_iter=3).fit(X, labels)
    mlp.save(model, tmp_path / "model.npz")
    loaded = mlp.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(*(each.partial_fit(X, labels).predict_proba(X) for each in (loaded, model)))


@pytest.mark.parametrize("structure", ["dense", "kernel", "kronecker"])
def test_version_1_files_still_load(structure):
    model = mlp.load(FIXTURES / f"version_1_{structure}.npz")
    expected = json.loads((FIXTURES / "version_1_predictions.json").read_text())[structure]
    X, _ = table(4)
    is_regressor = isinstance(model, mlp.MLPRegressor)
    found = model.predict(X, return_std=True) if is_regressor else model.predict_proba(X)
    assert_allclose(found, expected, rtol=1e-8)


def test_a_cut_or_damaged_file_is_refused(model, tmp_path):
    path = tmp_path / "model.npz"
    mlp.save(model, path)
    whole = path.read_bytes()
    middle = whole.index(model.posteriors_[0].covariance.root.tobytes(order="A")[:8])
    damaged = whole[:middle] + bytes(8) + whole[middle + 8 :]
    for content in (b"", whole[:10], whole[: len(whole) // 2], whole[:-1], damaged, b"x,y\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or corrupt"):
            mlp.load(path)


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"x": np.ones(3)}, "not a model"),
        ({"header": np.array([{}], dtype=object)}, "not a model"),
        ({"header": json.dumps({"format": "other", "version": 1})}, "not a model"),
        ({"header": json.dumps({"format": "autograd-core/mlp", "version": 2})}, "newer"),
    ],
)
def test_a_foreign_or_newer_file_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "file.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        mlp.load(tmp_path / "file.npz")


def test_a_failed_write_leaves_the_old_file(model, tmp_path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space left")

    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        mlp.save(model, path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_what_cannot_be_saved_says_why(tmp_path):
    with pytest.raises(NotFittedError):
        mlp.save(mlp.MLPRegressor(), tmp_path / "model.npz")
    with pytest.raises(TypeError, match="MLPRegressor"):
        mlp.save(np.ones(3), tmp_path / "model.npz")
    with pytest.raises(ValueError, match="pickle"):
        mlp.save(mlp.MLPRegressor((3,), np.sin, max_iter=1).fit(*table(40)), tmp_path / "model.npz")
