"""Tables as users hold them: DataFrames, odd arrays, memory maps and Dask collections."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mlp
from mlp.data import rows
from mlp.estimators import base, scaling
from mlp.evidence import search
from mlp.evidence.policy import SearchPolicy

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def regressor(**options):
    return mlp.MLPRegressor((4,), random_state=0, n_starts=2, max_iter=15, **options)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=200),
            "colour": pd.Categorical(rng.choice(["red", "green", "blue"], 200)),
            "coated": rng.random(200) < 0.5,
            "batch": 0.1,
        }
    )
    X["size again"] = X["size"]
    return X, 2 * X["size"] + 3 * (X["colour"] == "red") - X["coated"] + rng.normal(0, 0.1, 200)


@pytest.fixture(scope="module")
def model(table):
    return regressor().fit(*table)


def test_categories_booleans_constants_and_duplicates(table, model):
    X, _ = table
    assert model.noise_std_ == pytest.approx(0.1, rel=0.25)
    assert model.relevance_.shape == (5,)
    assert model.relevance_[3] == 0
    slopes = model.sensitivities(X[50:]).mean()
    assert slopes["size"] + slopes["size again"] == pytest.approx(2, abs=0.1)
    assert slopes["coated"] == pytest.approx(-1, abs=0.1)
    assert "colour_red" in slopes
    assert_array_equal(model.predict(X.assign(batch=7.0)), model.predict(X))


def test_categories_are_matched_by_value(table, model):
    X, _ = table
    for colour in (
        X["colour"].astype(str),
        X["colour"].cat.reorder_categories(["red", "blue", "green"]),
    ):
        assert_array_equal(model.predict(X.assign(colour=colour)), model.predict(X))


def test_columns_are_matched_by_name(table, model):
    X, _ = table
    other = X.iloc[:, ::-1].assign(extra="text").rename(columns={"size": " Size"})
    assert_array_equal(model.predict(other), model.predict(X))
    assert_allclose(model.predict(dd.from_pandas(other, 2)).compute(), model.predict(X))
    with pytest.raises(ValueError, match="needs the column 'coated'"):
        model.predict(X.drop(columns="coated"))
    with pytest.raises(ValueError, match="several columns are named 'size'"):
        model.predict(other.assign(SIZE=1.0))


NAMES = {
    "years": [2019, 2020, 2021],
    "positions": [0, 1, 2],
    "floats": [0.5, 1.0, np.nan],
    "tuples": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    "mixed": ["a", 1, (2, 3)],
    "dates": pd.date_range("2020", periods=3),
}


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_column_names_of_any_type_are_checked_and_saved(names, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=names)
    X = frame.iloc[:, :2]
    fitted = regressor(warm_start=True).fit(X, X)
    mlp.save(fitted, tmp_path / "model.npz")
    for model in (fitted, mlp.load(tmp_path / "model.npz")):
        assert_array_equal(model.predict(X), fitted.predict(X.to_numpy()))
        assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(X))
        with pytest.raises(ValueError, match="needs the column"):
            model.predict(frame.iloc[:, [0, 2]])
        for other in (frame.iloc[:, [1, 0]], frame.iloc[:, [0, 2]]):
            with pytest.raises(ValueError, match="same order"):
                model.score(X, other)
    with pytest.raises(ValueError, match="needs the column"):
        fitted.fit(frame.iloc[:, [0, 2]], X)


def test_a_model_fitted_on_an_array_takes_any_numbered_columns():
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = regressor().fit(X, X[:, 0])
    assert_array_equal(model.predict(pd.DataFrame(X, columns=[1, 2])), model.predict(X))


def test_a_frame_without_names_is_taken_as_an_array_is():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = regressor().fit(X, X.a)
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.predict(pd.DataFrame(X.to_numpy())), model.predict(X))


@pytest.mark.parametrize("fitted_as", [int, float])
def test_numeric_levels_are_matched_by_value(fitted_as):
    site = np.resize([0, 1, 10**16], 30)
    X = pd.DataFrame({"site": pd.Categorical(site.astype(fitted_as))})
    model = regressor().fit(X, np.resize([1.0, 2.0, 4.0], 30))
    for dtype in (int, float, object, "Int64", "Float64", "category"):
        assert_array_equal(
            model.predict(pd.DataFrame({"site": site}, dtype=dtype)), model.predict(X)
        )
    for unknown in (1.5, 10**16 + 1):
        _, std = model.predict(pd.DataFrame({"site": [unknown]}), return_std=True)
        assert std[0] > 1


def test_labels_that_differ_only_in_type_are_refused():
    with pytest.raises(ValueError, match="both written '1'"):
        regressor().fit(pd.DataFrame(np.eye(2), columns=[1, "1"]), [1, 2])


@pytest.mark.parametrize("column, fix", [([1.0, np.inf, 2.0], "replace"), ([1j, 2, 3], "convert")])
def test_a_bad_column_is_named_with_its_fix(column, fix):
    with pytest.raises(ValueError, match=f"'odd'.*{fix}"):
        regressor().fit(pd.DataFrame({"fine": [1, 2, 3], "odd": column}), [1, 2, 3])


def test_rows_of_numbers_and_text_are_a_table(table):
    X, y = table[0][["size", "colour"]], table[1]
    rows = X.to_numpy().tolist()
    assert_array_equal(regressor().fit(rows, y).predict(rows), regressor().fit(X, y).predict(X))


@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, np.float32, np.int8, np.asfortranarray, sparse.csr_array, pd.DataFrame],
)
def test_every_form_gives_the_same_model(form):
    X = np.random.default_rng(0).integers(-9, 9, (50, 2)).astype(float)
    y = X[:, 0] * X[:, 1]
    assert_array_equal(
        regressor().fit(form(X), y).predict(form(X)), regressor().fit(X, y).predict(X)
    )


def test_a_memory_map_is_not_copied_into_memory(tmp_path, monkeypatch):
    for module in (scaling, mlp.data.validation):
        monkeypatch.setattr(module, "LARGEST_COPY_BYTES", 2**16)
    monkeypatch.setattr(rows, "BLOCK_FLOATS", 2**16)
    X = np.random.default_rng(0).normal(size=(60_000, 40))
    np.save(tmp_path / "X.npy", X)
    options = {"hidden_layer_sizes": (), "solver": "adam", "max_iter": 1, "random_state": 0}
    expected = mlp.MLPRegressor(**options).fit(X, X[:, 0]).predict(X[:9])
    tracemalloc.start()
    model = mlp.MLPRegressor(**options).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), X[:, 0])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert_array_equal(model.predict(X[:9]), expected)


def test_a_dask_frame_gives_the_same_model_and_lazy_predictions(table, model):
    X, y = (dd.from_pandas(each, npartitions=3) for each in table)
    X["colour"] = X["colour"].cat.as_unknown()
    fitted = regressor().fit(X, y)
    mean, std = fitted.predict(X, return_std=True)
    assert isinstance(mean, da.Array)
    assert fitted.score(X, y) == pytest.approx(model.score(*table))
    fitted.fit(table[0], -table[1])
    assert_allclose(da.compute(mean, std), model.predict(table[0], return_std=True), rtol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "adam"])
def test_dask_arrays_in_mismatched_chunks(solver, monkeypatch):
    for module in (base, scaling):
        monkeypatch.setattr(module, "ONE_CHUNK_ROWS", 0)
    monkeypatch.setattr(search, "POLICY", SearchPolicy(fewest_rows=100, most_rows=100))
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 2)), rng.uniform(size=300)
    y = np.array(["in", "out"])[(np.hypot(*X.T) + rng.normal(0, 0.3, 300) > 1).astype(int)]
    lazy_X = da.from_array(X, chunks=((170, 0, 130), (1, 1)))
    options = {"random_state": 0, "n_starts": 2, "max_iter": 9, "solver": solver}
    lazy = mlp.MLPClassifier((4,), **options).fit(lazy_X, da.from_array(y, chunks=77), weights)
    eager = mlp.MLPClassifier((4,), **options).fit(X, y, weights)
    assert_allclose(lazy.predict_proba(lazy_X).compute(), eager.predict_proba(X), atol=1e-10)
    assert_array_equal(lazy.predict(lazy_X).compute(), eager.predict(X))


def test_infinity_in_one_chunk_gives_the_error_that_it_gives_in_memory():
    X = np.ones((10, 2))
    X[7, 1] = np.inf
    for form in (X, da.from_array(X, chunks=3)):
        with pytest.raises(ValueError, match="infinity in column '1'"):
            regressor().fit(form, np.arange(10))
