"""Rows of one Dask DataFrame stay together after a merge, a sort or a shuffle."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import mlp

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(size=200), "key": rng.integers(0, 20, 200)})
TABLE = TABLE.assign(y=2 * TABLE.x + rng.normal(0, 0.05, 200), weight=np.exp(TABLE.x))
TABLE["side"] = np.where(TABLE.x > 0, "right", "left")
KEYS = pd.DataFrame({"key": range(20), "z": 1.0})
NET = mlp.Network([1, 1])

MOVES = {
    "merge": lambda frame: frame.merge(dd.from_pandas(KEYS, 3), on="key"),
    "broadcast": lambda frame: frame.merge(dd.from_pandas(KEYS, 2), on="key", broadcast=True),
    "sort": lambda frame: frame.sort_values("key"),
    "index": lambda frame: frame.set_index("key"),
    "shuffle": lambda frame: frame.shuffle("key", shuffle_method="disk"),
    "persisted": lambda frame: frame.shuffle("key").persist(),
}


@pytest.fixture(params=MOVES.values(), ids=MOVES)
def frame(request):
    return request.param(dd.from_pandas(TABLE, 5))


def linear(kind=mlp.MLPRegressor):
    return kind((), n_starts=1, random_state=0)


def check_fit(frame):
    data, in_memory = ((each[["x"]], each.y, each.weight) for each in (frame, TABLE))
    model, expected = linear().fit(*data), linear().fit(*in_memory)
    assert model.noise_std_ == pytest.approx(expected.noise_std_)
    assert model.score(*data) == pytest.approx(expected.score(*in_memory))


def test_fit_and_score(frame):
    check_fit(frame)
    classifier = linear(mlp.MLPClassifier).fit(frame[["x"]], frame.side)
    assert classifier.score(frame[["x"]], frame.side) > 0.97


@pytest.mark.parametrize(("move", "weighted"), [("merge", True), ("shuffle", False)])
def test_a_fixed_penalty_and_its_error_bars(move, weighted):
    frame = MOVES[move](dd.from_pandas(TABLE, 5))
    model = linear().set_params(solver="lm", alpha=0.0)
    assert model.fit(frame[["x"]], frame.y, frame.weight if weighted else None).noise_std_ < 0.06


def test_objective(frame):
    E = mlp.Objective(NET, frame[["x"]], frame.y, sample_weight=frame.weight)
    assert E([2, 0]) == pytest.approx(TABLE.weight @ (TABLE.y - 2 * TABLE.x) ** 2 / 2)


@pytest.mark.parametrize("move", ["merge", "sort", "index", "shuffle"])
def test_predictions_stay_with_their_rows(move):
    frame = MOVES[move](dd.from_pandas(TABLE, 5))
    model = linear().fit(TABLE[["x"]], TABLE.y)
    classifier = linear(mlp.MLPClassifier).fit(TABLE[["x"]], TABLE.side)
    mean, std = model.predict(frame[["x"]], return_std=True)
    others = {"line": NET([2, 0], X=frame.x)[0], "label": classifier.predict(frame[["x"]])}
    result = frame.assign(mean=mean, std=std, **others).compute()
    assert_allclose(result[["mean", "std"]].T, model.predict(result[["x"]], return_std=True))
    assert_allclose(result.line, 2 * result.x)
    assert_array_equal(result.label, classifier.predict(result[["x"]]))
    assert_allclose(*dask.compute(mean, frame.y), atol=0.3)
    with pytest.raises(ValueError, match="persist"):
        NET.jacobian([2, 0], frame.x)
    assert isinstance(model.predict(frame.persist()[["x"]]), da.Array)


@pytest.mark.parametrize("options", [{"broadcast": True}, {"shuffle_method": "tasks"}], ids=str)
def test_files_that_dask_groups_by_the_columns_read(tmp_path, options):
    dd.from_pandas(TABLE, 12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).merge(dd.from_pandas(KEYS, 3), on="key", **options)
    model = linear().fit(frame[["x"]], frame.y)
    assert_allclose(*dask.compute(model.predict(frame[["x"]]), frame.y), atol=0.3)
    with pytest.raises(ValueError, match="cannot be paired"):
        linear().fit(frame[["x"]].values, frame.y.values)


@pytest.mark.parametrize(
    "move",
    [lambda x: x.sample(frac=0.5), lambda x: dd.from_pandas(KEYS, 1).merge(x, on="key")],
    ids=["sample", "merge into one partition"],
)
def test_rows_that_follow_the_grouping_of_files(tmp_path, move):
    dd.from_pandas(TABLE, 10).to_parquet(tmp_path)
    frame = move(dd.read_parquet(tmp_path))
    X = frame[["x", "key", "weight"]]
    assert_allclose(*dask.compute(linear().fit(X, frame.y).predict(X), frame.y), atol=0.3)
    for data in (X.values, frame.y.values), (X, frame.y.values), (X, frame.y.compute()):
        try:
            assert mlp.Objective(mlp.Network([3, 1]), *data)([2, 0, 0, 0]) < 1
        except ValueError as error:
            assert "cannot be paired" in str(error)
    both = frame[["x", "y"]].values
    assert mlp.Objective(NET, both[:, 0], both[:, 1])([2, 0]) < 1


def test_a_seed_gives_the_same_fit_each_time():
    frame = MOVES["merge"](dd.from_pandas(TABLE, 5))
    model = linear().set_params(solver="adam", batch_size=7, max_iter=2)
    with pytest.warns(ConvergenceWarning):
        assert len({model.fit(frame[["x"]], frame.y).loss_ for _ in range(3)}) == 1


def test_arrays_are_paired_if_they_share_a_shuffle_and_refused_if_not():
    frame = MOVES["merge"](dd.from_pandas(TABLE, 5))
    both = frame[["x", "y"]].to_dask_array(lengths=True)
    assert linear().fit(both[:, :1], both[:, 1]).noise_std_ < 0.06
    for X, y in (frame[["x"]].values, frame.y.values), (frame[["x"]], frame.y.compute()):
        with pytest.raises(ValueError, match="cannot be paired"):
            linear().fit(X, y)
    frame = frame.persist()
    assert linear().fit(frame[["x"]].values, frame.y.compute()).noise_std_ < 0.06


def test_on_a_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster):
        frame = MOVES["merge"](dd.from_pandas(TABLE, 5))
        check_fit(frame)
        with pytest.raises(ValueError, match="cannot be paired"):
            linear().fit(frame[["x"]].values, frame.y.values)


def test_pandas_rows_in_another_order_are_refused():
    X, y = TABLE[["x"]], TABLE.y
    for data in (X, y.sort_values()), (X, y, TABLE.weight[::-1]):
        with pytest.raises(ValueError, match="different orders"):
            linear().fit(*data)
    with pytest.raises(ValueError, match="different orders"):
        mlp.Objective(NET, X, y[::-1])
    assert mlp.Objective(NET, X[50:], y[50:].reset_index(drop=True))([2, 0]) < 1
