"""Saving and loading."""

import itertools
import json
import os
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import mlp
from mlp.evidence import search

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


def test_version_1_predicts_a_level_without_rows_as_it_did(tmp_path):
    X, y = table(40)
    X["kind"] = X["kind"].cat.add_categories("c")
    X.loc[:9, "kind"] = "a"
    model = mlp.MLPRegressor((), n_starts=1).fit(X, y)
    mlp.save(model, tmp_path / "new.npz")
    header, members = contents(tmp_path / "new.npz")
    del header["fitted"]["dict"]["_columns"]["Columns"]["treatments"]
    np.savez(tmp_path / "old.npz", header=json.dumps(header | {"version": 1}), **members)
    mlp.save(mlp.load(tmp_path / "old.npz"), tmp_path / "again.npz")
    row = pd.DataFrame({"x": [0.0], "kind": ["c"]})
    for name in "old.npz", "again.npz":  # Every level that had rows is at 0.
        assert_allclose(mlp.load(tmp_path / name).predict(row), model.intercepts_[0])


@pytest.mark.parametrize("kind", ["regressor", "classifier"])
def test_version_2_files_still_load(kind, tmp_path):
    """Between them they hold every record, and every treatment of a column."""
    record = json.loads((FIXTURES / "version_2_predictions.json").read_text())
    X, path = pd.DataFrame(record["rows"]), FIXTURES / f"version_2_{kind}.npz"
    model = mlp.load(path)
    if kind == "regressor":
        found = [*model.predict(X, return_std=True), *model.predict_interval(X)]
    else:
        found = model.predict_proba(X)
    assert_allclose(found, record[kind], rtol=1e-7)
    assert model.suspect_rows_.tolist() == record[f"{kind}'s suspects"]
    mlp.save(model, tmp_path / "again.npz")
    (header, members), (again, their_members) = contents(path), contents(tmp_path / "again.npz")
    assert header == again
    assert all(np.array_equal(array, their_members[name]) for name, array in members.items())


@pytest.mark.parametrize("kind", ["regressor", "classifier"])
def test_an_array_of_version_2_that_does_not_fit_is_refused(kind, tmp_path):
    header, members = contents(FIXTURES / f"version_2_{kind}.npz")
    for name, array in members.items():
        np.savez(tmp_path / "bad.npz", header=json.dumps(header), **members | {name: array[None]})
        with pytest.raises(ValueError, match="not a model"):
            mlp.load(tmp_path / "bad.npz")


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
        ({"header": json.dumps({"format": "autograd-core/mlp", "version": 3})}, "newer"),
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


def test_a_version_1_file_keeps_adams_memory():
    model = mlp.load(FIXTURES / "version_1_adam.npz").set_params(early_stopping=False)
    before = model._progress.state["beta_1_power"]
    assert model.partial_fit(*table(40))._progress.state["beta_1_power"] == 0.9 * before < 0.9


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("version_1*.npz")), ids=lambda path: path.stem
)
def test_saving_a_version_1_model_again_loses_and_renames_nothing(path, tmp_path):
    def leaves(node, members, place=()):
        if isinstance(node, dict) and "array" in node:
            node = members[node["array"]].tolist()
        if not isinstance(node, dict | list):
            return {(place, node)}
        items = node.items() if isinstance(node, dict) else enumerate(node)
        return set().union(*(leaves(item, members, (*place, key)) for key, item in items))

    mlp.save(mlp.load(path), tmp_path / "again.npz")
    lost = leaves(*contents(path)) - leaves(*contents(tmp_path / "again.npz"))
    assert lost == {(("version",), 1)}


@pytest.mark.skipif(os.name != "nt", reason="elsewhere an open file can be replaced")
def test_windows_leaves_a_file_in_use_and_nothing_else(model, tmp_path):
    target = tmp_path / "model.npz"
    target.write_bytes(b"old")
    target.chmod(0o400)
    with target.open("rb"), pytest.raises(PermissionError):
        mlp.save(model, target)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes, and links need a privilege")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400])
def test_saving_keeps_the_mode_and_follows_links(model, tmp_path, mode):
    (tmp_path / "models").mkdir()
    target, link = tmp_path / "models" / "first.npz", tmp_path / "latest.npz"
    link.symlink_to("models/first.npz")
    mlp.save(model, link)
    target.write_bytes(b"old")
    target.chmod(mode)
    mlp.save(model, link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == mode
    assert mlp.load(target).noise_std_ == model.noise_std_


@pytest.mark.parametrize("old", [b"short", b"long" * 10**5], ids=["short", "long"])
@pytest.mark.parametrize("failing", [None, 1, 2, 3], ids=["none", "draft", "copy", "rewrite"])
def test_hard_links_all_hold_the_new_model_or_all_the_old(
    model, tmp_path, monkeypatch, old, failing
):
    target, link = tmp_path / "model.npz", tmp_path / "link.npz"
    target.write_bytes(old)
    link.hardlink_to(target)
    syncs = itertools.count(1)

    def fsync(descriptor):
        if next(syncs) == failing:
            raise OSError("the disk is full")

    monkeypatch.setattr(os, "fsync", fsync)
    if failing:
        with pytest.raises(OSError, match="full"):
            mlp.save(model, target)
        assert link.read_bytes() == old
    else:
        mlp.save(model, target)
        assert mlp.load(link).noise_std_ == model.noise_std_
    assert link.samefile(target) and set(tmp_path.iterdir()) == {link, target}


def test_an_old_file_that_cannot_be_put_back_is_named(model, tmp_path, monkeypatch):
    target, syncs = tmp_path / "model.npz", itertools.count(1)
    target.write_bytes(b"old")
    (tmp_path / "link.npz").hardlink_to(target)

    def fsync(descriptor):
        if next(syncs) > 2:
            raise OSError("the disk is failing")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"failing.* old contents are in ") as caught:
        mlp.save(model, target)
    (old,) = tmp_path.glob("*.old")
    assert old.read_bytes() == b"old" and old.name in str(caught.value)


def test_a_new_file_gets_the_usual_mode(model, tmp_path):
    mlp.save(model, tmp_path / "model.npz")
    (tmp_path / "other").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def contents(path):
    with np.load(path) as file:
        members = dict(file)
    return json.loads(members.pop("header").item()), members


@pytest.mark.parametrize("structure", ["dense", "kernel", "kronecker"])
@pytest.mark.parametrize(
    "spoil", [lambda x: x[..., :-1], lambda x: x[None], lambda x: x.astype(str)], ids="123"
)
def test_any_array_that_does_not_fit_the_network_is_refused(structure, spoil, tmp_path):
    header, members = contents(FIXTURES / f"version_1_{structure}.npz")
    for name, array in members.items():
        np.savez(tmp_path / "bad.npz", header=json.dumps(header), **members | {name: spoil(array)})
        with pytest.raises(ValueError, match="not a model"):
            mlp.load(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    "old, new",
    [
        ("[3, 3, 3]", "[3, 1000000000000, 3]"),
        ('"n_features_in_": 2', '"n_features_in_": 1000000000000'),
        ('"n_outputs_": 3', '"n_outputs_": 2'),
        ('["a", "b"]', '["a", "b", "c"]'),
        ('"high", ', ""),
        ('"categorical"', '"poisson"'),
        ('"rows": 20.0', '"rows": "many"'),
        ('"by_evidence"', '"other"'),
        ('"array_1"', '"array_0"'),
        pytest.param('"n_iter": 29', '"n_iter": ' + "[" * 100_000, id="nested"),
    ],
)
def test_a_header_that_contradicts_itself_is_refused(old, new, tmp_path):
    header, members = contents(FIXTURES / "version_1_kronecker.npz")
    np.savez(tmp_path / "bad.npz", header=json.dumps(header).replace(old, new), **members)
    with pytest.raises(ValueError, match="not a model"):
        mlp.load(tmp_path / "bad.npz")


@pytest.mark.parametrize("member", ["header.npy", "array_0.npy"])
@pytest.mark.parametrize("length, written", [(10**11, 0), (-1, 0), (2**22, 2**25)])
def test_a_huge_member_is_refused_without_being_read(member, length, written, tmp_path):
    with (
        zipfile.ZipFile(FIXTURES / "version_1_dense.npz") as good,
        zipfile.ZipFile(tmp_path / "bad.npz", "w", zipfile.ZIP_DEFLATED) as bad,
    ):
        for name in set(good.namelist()) - {member}:
            bad.writestr(name, good.read(name))
        with bad.open(member, "w") as file:
            description = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
            np.lib.format.write_array_header_1_0(file, description)
            file.write(bytes(written))
    tracemalloc.start()
    with pytest.raises(ValueError, match="not a model"):
        mlp.load(tmp_path / "bad.npz")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**22


def test_a_file_that_was_compressed_still_opens(tmp_path):
    original = FIXTURES / "version_1_dense.npz"
    header, members = contents(original)
    np.savez_compressed(tmp_path / "small.npz", header=json.dumps(header), **members)
    assert mlp.load(tmp_path / "small.npz").noise_std_ == mlp.load(original).noise_std_


@pytest.mark.parametrize("rows, structure", [(200, "kernel"), (600, "dense")])
def test_large_covariances_are_computed_again_from_the_inputs(rows, structure, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 8))
    y = np.sin(X[:, :1]) + np.exp(X[:, 1:2]) * rng.normal(0, 0.2, (rows, 1))
    model = mlp.MLPRegressor((30,), random_state=0, n_starts=2, max_iter=7).fit(X, y)
    mlp.save(model, tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < X.nbytes + 60_000
    loaded = mlp.load(tmp_path / "model.npz")
    assert loaded.posteriors_[0].covariance.structure == structure
    assert_array_equal(loaded.predict(X, return_std=True), model.predict(X, return_std=True))
