"""The default estimators beside CatBoost's defaults, on tables as `read_csv` returns them.

    REFERENCE_DATA=FOLDER python -m benchmarks.tables [regression classes bundled typo long]

FOLDER/tables holds NAME.csv for the tables below. Everything runs on one thread, and times are
processor seconds for a fit, compilation included. CatBoost gets the preparation that it needs.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import mlp
from benchmarks.timing import print_header, print_row

MOST_ROWS = 1200
SMALLEST_PROBABILITY = 1e-4
# Each table's target, and the columns that CatBoost does better without.
REGRESSION = {
    "mcycle": ("accel", ["rownames"]),
    "hitters": ("Salary", ["rownames"]),
    "mpg": ("mpg", ["name"]),
    "planets": ("distance", []),
    "abalone": ("target", []),
    "insurance": ("charges", []),
    "diamonds": ("price", []),
    "taxis": ("tip", ["pickup_zone", "dropoff_zone"]),
    "sacramento": ("price", ["rownames"]),
}
CLASSES = {
    "titanic": ("survived", ["name", "ticket", "cabin"]),
    "penguins": ("species", []),
    "glass": ("target", []),
    "phoneme": ("target", []),
    "mammography": ("target", []),
    "credit": ("Status", ["rownames"]),
    "oilspill": ("target", ["x0"]),
    "churn": ("churn", ["rownames"]),
}


def read(name):
    target, _ = (REGRESSION | CLASSES)[name]
    table = pd.read_csv(Path(os.environ["REFERENCE_DATA"]) / "tables" / f"{name}.csv")
    table = table.dropna(subset=[target])
    table = table.sample(MOST_ROWS, random_state=0) if len(table) > MOST_ROWS else table
    leaks = ["total"] if name == "taxis" else []  # it includes the tip
    return table.drop(columns=[target, *leaks]), table[target].to_numpy()


def prepared(name, X):
    """Without ids and free text, with dates as numbers, and with gaps filled and flagged."""
    X = X.drop(columns=(REGRESSION | CLASSES)[name][1])
    if name == "taxis":
        start, end = (pd.to_datetime(X.pop(each)) for each in ("pickup", "dropoff"))
        X = X.assign(hour=start.dt.hour, day=start.dt.weekday, took=(end - start).dt.seconds)
    for label, column in list(X.items()):
        if column.dtype.kind not in "biuf":
            X[label] = column.fillna("missing").astype("category")
        elif column.isna().any():
            X[f"{label} missing"], X[label] = column.isna() * 1.0, column.fillna(column.median())
    return X


def catboost(kind, X):
    import catboost

    levels = [label for label, column in X.items() if column.dtype == "category"]
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{kind}")(cat_features=levels, **options)


def cross_validated(model, X, y, evaluate, folds=None):
    """`evaluate(model, X, y)` for the test rows of every fold, and the mean time of a fit."""
    splitter = StratifiedKFold if hasattr(model, "predict_proba") else KFold
    results, seconds = [], []
    for train, test in folds or splitter(3, shuffle=True, random_state=0).split(X, y):
        start = time.process_time()
        model.fit(X.iloc[train], y[train])
        seconds.append(time.process_time() - start)
        results.append(evaluate(model, X.iloc[test], y[test]))
    return np.concatenate(results, axis=-1), np.mean(seconds)


def errors(model, X, y):
    return model.predict(X) - y


def distribution(model, X, y):
    mean, (low, high) = model.predict(X), model.predict_interval(X)
    return np.stack([mean, mean - y, model.log_density(X, y), (low <= y) & (y <= high)])


def log_losses(model, X, y):
    own = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return -np.log(np.maximum(own, SMALLEST_PROBABILITY))


def rms(values):
    return np.sqrt(np.mean(values**2))


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def print_summary(name, ratios, times, blanks):
    totals = (f"{total:.1f} s" for total in np.sum(times, axis=0))
    print_row(name, "", "", f"{stats.gmean(ratios):.3f}", *[""] * blanks, *totals)


def regression(peer):
    titles = "log-likelihood", "95% interval", "its worst fifth", "time", "CatBoost's"
    print_header("table", "RMSE", "CatBoost's", "ratio", *titles)
    ratios, times = [], []
    for name in REGRESSION:
        X, y = read(name)
        ours = cross_validated(mlp.MLPRegressor(random_state=0), X, y, distribution)
        (mean, error, log_density, holds), X = ours[0], prepared(name, X)
        theirs = cross_validated(catboost("Regressor", X), X, y, errors) if peer else (error, 0)
        ratios.append(rms(error) / rms(theirs[0]))
        times.append((ours[1], theirs[1]))
        worst = min(map(np.mean, np.array_split(holds[np.argsort(mean)], 5)))
        scores = figure(rms(error)), figure(rms(theirs[0])), f"{ratios[-1]:.2f}"
        spread = f"{log_density.mean():.2f}", f"{holds.mean():.1%}", f"{worst:.1%}"
        print_row(name, *scores, *spread, *(f"{each:.1f} s" for each in times[-1]))
    print_summary("all", ratios, times, blanks=3)


def classes(peer):
    print_header("table", "log-loss", "CatBoost's", "ratio", "time", "CatBoost's")
    ratios, times = {}, []
    for name in CLASSES:
        X, y = read(name)
        ours = theirs = cross_validated(mlp.MLPClassifier(random_state=0), X, y, log_losses)
        if peer:
            X = prepared(name, X)
            theirs = cross_validated(catboost("Classifier", X), X, y, log_losses)
        losses = ours[0].mean(), theirs[0].mean()
        ratios[name] = losses[0] / losses[1]
        times.append((ours[1], theirs[1]))
        seconds = (f"{each:.1f} s" for each in times[-1])
        print_row(name, *(f"{each:.3f}" for each in losses), f"{ratios[name]:.2f}", *seconds)
    del ratios["penguins"]  # Both losses are near 0, so their ratio would swamp the others.
    print_summary("all (ratio without penguins)", list(ratios.values()), times, blanks=0)


def bundled(peer):
    print_header("scikit-learn's set", "log-loss", "logistic regression's", "ratio")
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        ours, theirs = (
            cross_validated(model, pd.DataFrame(X), y, log_losses)[0].mean()
            for model in (mlp.MLPClassifier(random_state=0), linear)
        )
        print_row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}")


def typo(peer):
    print_header("table", "RMSE", "with one target times 100", "folds that name the row first")
    for name in "mpg", "sacramento", "insurance":
        (X, y), clean, spoilt, named = read(name), [], [], 0
        for train, test in KFold(3, shuffle=True, random_state=0).split(X):
            for factor, results in (1, clean), (100, spoilt):
                targets = y[train] * np.where(np.arange(len(train)) == 10, factor, 1)
                model = mlp.MLPRegressor(random_state=0).fit(X.iloc[train], targets)
                results.extend(errors(model, X.iloc[test], y[test]))
            named += model.suspect_rows_[:1].tolist() == [10]
        print_row(name, *(figure(rms(np.array(each))) for each in (clean, spoilt)), f"{named} of 3")


def long_table(rows, has_steps):
    """Friedman's smooth function of five inputs among ten, or one of thresholds and products."""
    X, y = datasets.make_friedman1(rows, 10, random_state=0)
    if has_steps:
        a, b, c, d, e = X.T[:5]
        y = 8 * (a > 0.7) * (b < 0.5) + 3 * np.floor(4 * c) + 6 * np.where(d > 0.3, e, -e)
    return pd.DataFrame(X), y + np.random.default_rng(0).normal(size=rows)


def long(peer):
    print_header("rows", "target", "RMSE or log-loss", "CatBoost's", "time", "CatBoost's")
    for rows in 20_000, 200_000:
        folds = [(np.arange(rows), np.arange(rows, rows + 20_000))]
        for name, kind in ("smooth", "Regressor"), ("steps", "Regressor"), ("steps", "Classifier"):
            X, y = long_table(rows + 20_000, name == "steps")
            evaluate, summary = (errors, rms) if kind == "Regressor" else (log_losses, np.mean)
            y, name = (
                (y, name) if kind == "Regressor" else (y > np.median(y), f"{name}, as classes")
            )
            models = [getattr(mlp, f"MLP{kind}")(random_state=0)]
            models += [catboost(kind, X)] if peer else []
            results = [cross_validated(model, X, y, evaluate, folds) for model in models]
            scores = (f"{summary(values):.3f}" for values, _ in results)
            print_row(f"{rows:,}", name, *scores, *(f"{seconds:.0f} s" for _, seconds in results))


def main():
    parts = {part.__name__: part for part in (regression, classes, bundled, typo, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["regression", "classes"], help=", ".join(parts)
    )
    parser.add_argument("--no-peer", action="store_true", help="leave CatBoost out")
    options = parser.parse_args()
    if "REFERENCE_DATA" not in os.environ:
        parser.error("set REFERENCE_DATA to the folder that holds tables/")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in options.parts:
            parts[name](not options.no_peer)
            print()


if __name__ == "__main__":
    main()
