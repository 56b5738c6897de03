"""What `mlp fit` and `mlp predict` write, and what they leave alone."""

import csv
import tracemalloc
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlp
from mlp.cli import fit, source
from mlp.report.table import cross_validate
from mlp.report.table.effects import effects

MARKUP = "<script>alert('$x_$')</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(autouse=True)
def small_networks(monkeypatch):
    for name in "MLPRegressor", "MLPClassifier":
        kind = getattr(mlp, name)
        monkeypatch.setattr(fit, name, lambda kind=kind, **given: kind((2,), n_starts=1, **given))


def test_regression_from_a_file_to_predictions(run):
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(0, 9, 90).round(2), rng.choice([MARKUP, "plain"], 90)
    kind[np.flatnonzero(kind != "plain")[::2]] = "東\x01京"
    truth = x + 3 * (kind == "plain")
    y = truth + rng.normal(0, 0.1, 90)
    y[20] *= 100  # from the smallest target to the largest
    end = pd.date_range("2024", periods=90, freq="5h") + pd.to_timedelta(rng.random(90), "h")
    table = pd.DataFrame({"x": x, MARKUP: kind, "start": end.floor("h"), "end": end, "y": y})
    table.assign(leak=truth, n=range(90)).to_csv("homes.csv", index=False)
    status, output, errors = run("fit homes.csv --target Y --ignore leak --folds 2")
    assert status == 0, errors
    assert "by regression" in errors and "fold 2 of 2" in errors
    assert "Without the suspect rows, this model's RMSE is 0." in output
    assert "'n': it counts the rows" in errors
    assert errors.count("warning: the fit leaves out row 22, where") == 1
    assert "Suspect rows: 22" in output and "always the mean" in output

    page = Page("homes-report.html")
    assert "script" not in page.tags and {MARKUP, "22", "start: hour"} <= set(page.texts)
    assert page.sources and all(each.startswith("data:image/") for each in page.sources)
    pictures = (ElementTree.fromstring(b64decode(each.split(",")[1])) for each in page.sources)
    assert "東 京" in {text for picture in pictures for text in picture.itertext()}

    assert run("predict homes.npz homes.csv -o out.csv --level 0.5")[0] == 0
    out, model = pd.read_csv("out.csv"), mlp.load("homes.npz")
    assert list(out) == [*table, "leak", "n", "prediction", "lower", "upper"]
    assert_allclose(out.prediction.drop(20), np.delete(truth, 20), atol=0.3)
    assert_allclose(out[["lower", "upper"]].T, model.predict_interval(out, 0.5), rtol=1e-8)


def test_classification_with_a_class_that_a_fold_lacks(run):
    x = np.linspace(0, 1, 60)
    labels = np.where(x > 0.5, "=high", "low").astype(object)
    labels[5] = "rare"
    pd.DataFrame({"0": x, "grade": labels}).to_csv("table.csv", index=False)
    status, output, errors = run("fit table.csv --target grade --model m -o r.html --folds 2")
    assert status == 0, errors
    assert "Suspect rows: 7" in output and "commonest class" in Page("r.html").texts
    run("predict m table.csv -o out.tsv")
    out = pd.read_csv("out.tsv", sep="\t")
    assert np.mean(out.prediction == out.grade) > 0.9 and out.prediction.iloc[-1] == "'=high"
    assert_allclose(out.filter(like="probability_").sum(axis=1), 1)


def test_a_start_moves_with_its_end_in_the_report():
    start, minutes = pd.date_range("2024", periods=60, freq="7h"), np.resize([10, 20, 40], 60)
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(minutes, "min")})
    model, y = mlp.MLPRegressor((), solver="lm", alpha=1e-9).fit(X, minutes), pd.Series(minutes)
    found = {
        each.sweep.title: each
        for each in effects(model, X, cross_validate(model, X, y, 2, 0, print), 2)
    }
    duration = found.pop("end: minutes since start")
    assert_allclose(duration.centre[:, 0], duration.sweep.shown, atol=0.05)
    assert_allclose(np.concatenate([each.centre for each in found.values()]), 20, atol=0.05)


def test_cells_stay_as_they_were_and_are_never_formulas(run, homes):
    cells = ["007", "1e3", "-1,5", "NA", "a\nb", "=1+1", "@x", "-2+3", "+cmd"]
    homes[: len(cells)].assign(**{"=note": cells, "Prediction": 1}).to_csv("t.csv", index=False)
    run("predict model.npz t.csv -o out.csv")
    with open("out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["'=note"] for row in rows] == cells[:5] + ["'" + cell for cell in cells[5:]]
    assert rows[0]["Prediction"] == "1" and float(rows[0]["prediction_2"]) > 1


@pytest.mark.parametrize(
    "command, message",
    [
        ("fit t.csv --target prise", "did you mean 'price'"),
        ("fit t.csv --target town --task regression", "holds text"),
        ("fit t.csv --target sold", "holds dates"),
        ("fit t.csv --target price --ignore lost", "--ignore"),
        ("fit t.csv --target price --folds 1", "--folds"),
        ("fit t.csv --target price -o t.csv", "would overwrite the table"),
        ("fit t.csv --target price --model link.csv", "would overwrite the table"),
        ("fit t.csv --target price --model out.csv -o out.csv", "would overwrite"),
        ("fit t.csv --target price -o lost/r.html", "folder"),
        ("fit lost.csv --target price", "lost.csv: No such file"),
        ("predict model.npz t.csv -o ./t.csv", "would overwrite the table"),
        ("predict model.npz t.csv -o link.csv", "would overwrite the table"),
        ("predict t.csv model.npz -o out.csv", "not a model"),
        ("predict model.npz t.csv -o out.xlsx", "CSV or TSV"),
        ("predict model.npz late.csv -o out.csv", "line 42"),
        ("predict model.npz t.csv --encoding ascii -o out.csv", "--encoding"),
        ("predict model.npz t.csv --encoding other", "--encoding"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, homes, monkeypatch, command, message):
    monkeypatch.setattr(source, "CHUNK_CELLS", 100)
    homes.to_csv("t.csv", index=False)
    Path("late.csv").write_bytes(Path("t.csv").read_bytes() + b"1,2,3,4,5,6\n")
    Path("link.csv").hardlink_to("t.csv")
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, errors = run(command)
    assert status and message in errors and errors.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_that_cannot_be_saved_leaves_the_earlier_report(run, homes, monkeypatch):
    def fill_the_disk(*_, **__):
        raise OSError("no space left")

    homes[["area", "price"]].to_csv("t.csv", index=False)
    Path("r.html").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(np, "savez", fill_the_disk)
    monkeypatch.setattr(fit.report, "cross_validate", lambda *_: None)
    monkeypatch.setattr(fit.report, "document", lambda *_: "later")
    assert "no space" in run("fit t.csv --target price --model model.npz -o r.html --folds 2")[2]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_memory_does_not_grow_with_the_file(run, homes, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 240)
    monkeypatch.setattr("mlp.cli.formats.SAMPLE_BYTES", 2**14)
    monkeypatch.setattr(source, "FIRST_ROWS", 10)
    peaks = []
    for repeats in 1, 2, 5:
        pd.concat([homes.assign(note="x" * 20_000)] * repeats).to_csv("t.csv", index=False)
        tracemalloc.start()
        assert run("predict model.npz t.csv -o out.csv")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
