"""Optimising inputs by column name."""

import numpy as np
import pandas as pd
import pytest

import mlp


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "heat": rng.uniform(0, 10, 200),
            "eggs": rng.integers(1, 6, 200),
            "pan": pd.Categorical(rng.choice(["tin", "iron"], 200), ["tin", "iron", "gold"]),
            "cook": [f"cook {number}" for number in range(200)],
        }
    )
    best_heat = np.where(X["pan"] == "iron", 6.37, 3.0)
    y = X["eggs"] + 2 * (X["pan"] == "iron") - (X["heat"] - best_heat) ** 2 / 10
    return X, y + rng.normal(0, 0.01, 200)


@pytest.fixture(scope="module")
def model(table):
    return mlp.MLPRegressor((8,), n_starts=1, random_state=0).fit(*table)


@pytest.mark.parametrize(
    "options, heat, eggs, pan",
    [
        ({}, 6.37, 5, "iron"),
        ({"fixed": {"pan": "tin", "eggs": 2}, "caution": 1}, 3, 2, "tin"),
        ({"bounds": {"heat": (0, 2), "eggs": (0, 3.5), "pan": ["tin"]}}, 2, 3, "tin"),
        ({"goal": "min"}, 10, 1, "tin"),
        (
            {"goal": 2.1, "fixed": {"eggs": 3, "pan": "tin"}, "bounds": {"heat": (3, 9)}},
            6,
            3,
            "tin",
        ),
    ],
)
def test_the_best_row_has_real_levels_and_whole_numbers(model, options, heat, eggs, pan):
    (best,) = mlp.optimize_inputs(model, **options).to_dict("records")
    assert best == {"heat": pytest.approx(heat, abs=0.1), "eggs": eggs, "pan": pan}


def test_a_class_can_be_made_likely(table):
    X, y = table
    dated = X[["eggs"]].assign(day=pd.date_range("2024", periods=200))
    model = mlp.MLPClassifier((), n_starts=1).fit(dated, np.where(y > 3, "good", "poor"))
    best = mlp.optimize_inputs(model, output="poor", bounds={"day": ("2024-02-01", "2024-02-03")})
    assert best["eggs"][0] == 1 and best["day"][0].month == 2


def test_two_dates_keep_a_likely_duration():
    start, minutes = pd.date_range("2024", periods=60), np.resize([10, 20, 30], 60)
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(minutes, "min")})
    best = mlp.optimize_inputs(mlp.MLPRegressor((), n_starts=1).fit(X, minutes))
    assert 30 <= (best.end - best.start)[0].total_seconds() / 60 < 40


@pytest.mark.parametrize(
    "options, message",
    [
        ({"fixed": {"pan": "gold"}}, "no level 'gold'"),
        ({"fixed": {"lid": 1}}, "no column 'lid'"),
        ({"bounds": {"heat": (3, 1)}}, "low, high"),
        ({"fixed": {"heat": 1}, "bounds": {"heat": (0, 2)}}, "both"),
        ({"goal": "best"}, "goal"),
        ({"output": "taste"}, "output"),
    ],
)
def test_a_bad_request_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        mlp.optimize_inputs(model, **options)
