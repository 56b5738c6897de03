"""Tables as `read_csv` returns them: text, gaps, dates, ids and typing errors."""

import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

import mlp
from mlp.estimators.columns.inference import infer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
N = 400


def linear(kind=mlp.MLPRegressor, **options):
    return kind((), random_state=0, n_starts=1, max_iter=9, **options)


def sample(seed):
    """Trips, and a fare with noise 0.1 that is linear in what the columns hold."""
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**5, N), "min")
    minutes, town = rng.integers(5, 60, N), rng.integers(0, 30, N)
    km, weight = rng.normal(10, 2, N).round(2), rng.normal(size=N)
    paid = rng.choice(["card", "cash", None], N)
    weight[rng.random(N) < 0.1] = np.nan
    X = pd.DataFrame(
        {
            "TripId": rng.permutation(N),
            "km": km,
            "weight": weight,
            "paid": paid,
            "town": [f"town {number}" for number in town],
            "start": start.strftime("%d/%m/%Y %H:%M"),
            "end": start + pd.to_timedelta(minutes, "min"),
            "remark": [f"note {number}" for number in rng.permutation(N)],
        }
    )
    hour = np.cos(2 * np.pi * (start.hour + start.minute / 60) / 24).to_numpy()
    fare = km + np.nan_to_num(weight, nan=2) + np.sin(town) + minutes / 20 + hour
    return X, fare + (paid == "cash") - pd.isna(paid) + rng.normal(0, 0.1, N)


@pytest.fixture(scope="module")
def trips():
    return sample(0)


@pytest.fixture(scope="module")
def model(trips):
    return linear().fit(*trips)


def test_every_kind_of_column_is_learnt_from(model):
    X, y = sample(1)
    assert np.std(model.predict(X.drop(columns=["TripId", "remark"])) - y) < 0.14
    kinds = ["ignored", "number", "number", "category", "category", "date", "date", "ignored"]
    assert model.treatments_["kind"].tolist() == kinds
    assert model.treatments_["inputs"].tolist() == [0, 1, 2, 3, 1, 5, 1, 0]
    assert model.relevance_.idxmax() == "km"
    assert model.relevance_["remark"] == model.relevance_[7] == 0


def test_plots_take_gaps_too(trips, model):
    X, y = trips
    ax = mlp.plots.fit(
        model, X, np.where(X.index < 9, np.nan, y), column="weight", ax=Figure().subplots()
    )
    assert ax.get_xlim()[0] < X["weight"].min() and np.isfinite(ax.lines[0].get_ydata()).all()


def test_it_is_saved_whole(trips, model, tmp_path):
    mlp.save(model, tmp_path / "model.npz")
    loaded, X = mlp.load(tmp_path / "model.npz"), trips[0].assign(paid="cheque")
    assert_array_equal(loaded.predict(X, return_std=True), model.predict(X, return_std=True))
    assert loaded.treatments_.equals(model.treatments_)
    assert loaded.set_params(warm_start=True).fit(*trips).score(*trips) > 0.99


def test_dask_gives_the_same_model(trips, model):
    X, y = trips
    lazy = dd.from_pandas(X.assign(fare=y), npartitions=3)
    fitted = linear().fit(lazy.drop(columns="fare"), lazy["fare"])
    assert_allclose(fitted.predict(lazy).compute(), model.predict(X), rtol=1e-9)


@pytest.mark.parametrize(
    "column, value, spread", [("town", "new", 0.7), ("paid", "cheque", 1.15), ("km", np.nan, 2.0)]
)
def test_what_is_unknown_widens_the_interval_by_its_effect(trips, model, column, value, spread):
    _, std = model.predict(trips[0].assign(**{column: value}), return_std=True)
    assert_allclose(std, spread, rtol=0.15)


def test_a_declared_level_without_rows_is_unseen_until_training_meets_it():
    kind = pd.Categorical(np.resize(list("abc"), 90), categories=list("abcd"))
    y = kind.codes + np.random.default_rng(0).normal(0, 0.05, 90)
    model = linear(warm_start=True).fit(pd.DataFrame({"kind": kind}), y)
    new = pd.DataFrame({"kind": ["a", "d"]})
    assert_allclose(model.predict(new, return_std=True)[1], [0.05, 1.15], rtol=0.2)
    kind[::3] = "d"
    assert model.fit(pd.DataFrame({"kind": kind}), y).predict(new, return_std=True)[1][1] < 0.1


def test_a_level_that_is_new_to_a_later_batch_is_named():
    model = mlp.MLPRegressor(()).partial_fit(pd.DataFrame({"kind": ["a", "b"]}), [1, 2])
    with pytest.warns(DataConversionWarning, match="'c' is not learnt"):
        model.partial_fit(pd.DataFrame({"kind": ["a", "c"]}), [1, 2])


def test_an_unseen_level_makes_a_class_doubtful():
    X = pd.DataFrame({"kind": np.resize(list("aab"), 90)})
    model = linear(mlp.MLPClassifier).fit(X, X["kind"] == "a")
    seen, unseen = model.predict_proba(pd.DataFrame({"kind": ["a", "z"]}))[:, 1]
    assert seen > 0.95 and 0.4 < unseen < 0.8


@pytest.mark.parametrize("n_inputs", [0, 1])
def test_levels_without_an_effect_do_not_leak_the_target(n_inputs):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N, n_inputs))).add_prefix("x")
    X["group"] = [f"g{number}" for number in rng.integers(0, 150, N)]
    _, std = linear().fit(X, rng.normal(size=N)).predict(X, return_std=True)
    assert std.min() > 0.9


@pytest.mark.parametrize("stray", ["?", "12..5", "n/a "])
def test_a_stray_cell_leaves_a_column_of_numbers(trips, stray):
    X, y = trips[0][["km"]].astype(str), trips[1]
    X.loc[7, "km"] = stray
    with pytest.warns(DataConversionWarning, match="'km'.*row 7 is not a number"):
        model = linear().fit(X, y)
    blank = trips[0][["km"]].drop(7).reindex(X.index)
    assert_array_equal(model.predict(blank), linear().fit(blank, y).predict(blank))


def treatment(cells, name="x"):
    column = pd.Series(cells)
    return infer(name, column, np.zeros((len(column), 1)), in_batches=False)


MONTHS = pd.date_range("2020", periods=30, freq="MS")
DAYS = (MONTHS - pd.Timestamp(0)).days


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["099", "150", "731"], [99, 150, 731]),
        (["000", "000", "1.5", "2.5", "3.5"], [0, 0, 1.5, 2.5, 3.5]),
        (["12:30 AM", "12:30 PM", "3:15pm", "15:15:00"], [0.5, 12.5, 15.25, 15.25]),
        (["0 days 06:00:00", "2 days 12:00:00"], [0.25, 2.5]),
        (["kr 1.5", "Rs. 2"], [1.5, 2]),
        ([f"{x} m2" for x in range(20)], range(20)),
        (MONTHS.strftime("%d/%m/%Y"), DAYS),
        (MONTHS.strftime("%m/%d/%Y"), DAYS),
        (MONTHS.strftime("%m/%Y"), DAYS),
        (
            ["1 de enero de 2020", "1 févr. 2020", "1. März 2020", "01-abr-20", "1 mei 2020"],
            DAYS[:5],
        ),
        ([f"{x.year}年{x.month}月1日" for x in MONTHS], DAYS),
        (MONTHS.strftime("%Y-%m-%d 12:00 AM EST"), DAYS),
        (MONTHS[::3].to_period("Q"), DAYS[::3]),
    ],
)
def test_what_cells_are_read_as(cells, expected):
    assert_allclose(treatment(cells).read(pd.Series(cells))[0], expected)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(["?", *map(str, range(30))]),
        [f"{x}:30" for x in range(40, 60)] + ["1:02:10"],
        [f"zł {x}.50" for x in range(30)],
    ],
)
def test_numbers_that_are_taken_for_labels_say_so(cells):
    assert "most cells hold numbers" in treatment(cells).note


def test_a_counter_is_an_id_by_its_name_and_is_otherwise_pointed_out():
    for name in "TRIPID", "customerid", "Nr.", "Serial Number":
        assert treatment(range(500, 600, 2), name).kind == "ignored"
    assert treatment(range(500, 9000, 100), "paid").kind == "number"
    assert treatment(range(1, 50), "t").kind == "number"
    assert "counts the rows" in treatment(range(1, 50), "t").note


def test_cells_are_found_by_name_in_rows_and_under_boolean_names():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=[True, False])
    model = linear().fit(X, X[True])
    turned = X.iloc[:, ::-1]
    for rows in turned, [row for _, row in turned.iterrows()], turned.to_dict("records"):
        assert_allclose(model.predict(rows), X[True], atol=1e-3)


@pytest.mark.parametrize(
    "written", ["${:,.2f}".format, "{} kg".format, lambda x: f"{x:.2f}".replace(".", ",")]
)
def test_numbers_that_are_written_for_people(written):
    values = np.linspace(-500, 2000, 51)
    X = pd.DataFrame({"price": map(written, values)})
    assert_allclose(linear().fit(X, values).predict(pd.DataFrame({"price": [7.0]})), 7, atol=0.01)


def test_numbers_that_cannot_be_read_are_not_dropped_silently(trips):
    with pytest.warns(DataConversionWarning, match="'km'.*most cells hold numbers"):
        km = trips[0]["km"].astype(str) + np.resize([" km", " mi", " m"], N)
        linear().fit(trips[0][["weight"]].assign(km=km), trips[1])


def test_dates_that_could_be_read_two_ways_are_refused(trips, model):
    with pytest.raises(ValueError, match=r"'day'.*01/02/2024.*dayfirst"):
        linear().fit(pd.DataFrame({"day": ["01/02/2024", "03/04/2024"]}), [1, 2])
    with pytest.raises(ValueError, match="the year from the day"):
        treatment(pd.date_range("2024", periods=20).strftime("%y-%m-%d"))
    with pytest.raises(ValueError, match="12/25/2024"):
        model.predict(trips[0].assign(start="12/25/2024"))
    ways = "01/02/2024 15:00", "2024-02-01T15:00:00+01:00", "Feb 1, 2024 3:00 PM", "1-Feb-24 15:00"
    assert np.ptp([model.predict(trips[0][:1].assign(start=way)) for way in ways]) == 0


def test_letter_case_matters_only_where_the_target_shows_it():
    kind = np.resize(["AA", "Aa", "aa", "other", "Other "], 200)
    y = np.resize([0, 1, 2, 5, 5], 200) + np.random.default_rng(0).normal(0, 0.1, 200)
    model = linear().fit(pd.DataFrame({"kind": kind}), y)
    assert model.treatments_.loc["kind", "inputs"] == 4
    found = model.predict(pd.DataFrame({"kind": ["AA", "Aa", "aa", "OTHER"]}))
    assert_allclose(found, [0, 1, 2, 5], atol=0.05)


@pytest.mark.parametrize("hold", [list, pd.Series, pd.Categorical])
@pytest.mark.parametrize("gap", [np.nan, None, " "])
def test_a_missing_label_is_no_class(hold, gap):
    with pytest.warns(DataConversionWarning, match="missing in 10 of 30 rows"):
        model = linear(mlp.MLPClassifier).fit([[0], [1], [2]] * 10, hold(["a", "b", gap] * 10))
    assert model.classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize("hold", [np.array, lambda x: da.from_array(x, chunks=70)])
def test_a_mistyped_input_distorts_neither_relevance_nor_the_fit(hold):
    rng = np.random.default_rng(0)
    X = rng.normal(10, 1, (200, 3))
    y, typed = X @ [3, 1, 0] + rng.normal(0, 0.3, 200), X.copy()
    typed[5, 1] *= 100
    with pytest.warns(DataConversionWarning, match="'1'.*far from the others"):
        model = linear().fit(hold(typed), y)
    assert_allclose(model.relevance_, [0.75, 0.25, 0], atol=0.02)
    assert_allclose(model.predict(X), linear().fit(X, y).predict(X), atol=0.03)


def test_a_far_input_that_its_target_bears_out_is_kept():
    x = np.append(np.arange(50.0), 5000)[:, None]
    assert_allclose(linear().fit(x, 2 * x[:, 0]).predict(x), 2 * x[:, 0], rtol=1e-3, atol=0.01)


def test_an_array_may_have_gaps():
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[::4, 0] = np.nan
    y = np.nan_to_num(X[:, 0], nan=5) + X[:, 1]
    assert_allclose(linear().fit(X, y).predict(X), y, atol=0.01)


TABLES = Path(os.environ.get("REFERENCE_DATA", "absent")) / "tables"


@pytest.mark.skipif(not TABLES.is_dir(), reason="needs REFERENCE_DATA")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("name, target", [("hitters", "Salary"), ("taxis", "fare"), ("mpg", "mpg")])
def test_real_tables_need_no_preparation(name, target):
    table = pd.read_csv(TABLES / f"{name}.csv")
    model = linear().fit(table.drop(columns=target), table[target])
    assert model.score(table, table[target]) > 0.3
