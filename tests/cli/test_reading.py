"""A file as people save it gives the clean file's result, or a message that names the fix."""

import io
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mlp
from mlp.cli import source
from mlp.cli.arguments import parse
from mlp.cli.examples import read_examples


def text(table, encoding="utf-8", before="", after="", **options):
    return (before + table.to_csv(index=False, **options) + after).encode(encoding)


def grouped(table, marks):
    written = table.select_dtypes("number").map(lambda x: f"{x:,}".translate(marks))
    return table.assign(**written)


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return file.getvalue()


SAVED = {
    "plain": text,
    "tabs": lambda t: text(t, sep="\t"),
    "decimal commas": lambda t: text(t, sep=";", decimal=",", before="sep=;\n"),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "thousands commas": lambda t: text(grouped(t, {})),
    "thousands points": lambda t: text(grouped(t, str.maketrans(",.", ".,")), sep=";"),
    "thousands spaces": lambda t: text(grouped(t, str.maketrans(",.", "\xa0,")), sep=";"),
    "currency": lambda t: text(t.assign(tax=t.tax.map("${:,}".format))),
    **{
        name: lambda t, name=name: text(t, name, lineterminator="\r\n")
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "title": lambda t: text(t, before="Homes; by price\nTarget:,price\n\n,,,,\n"),
    "empty rows": lambda t: text(t).replace(b"\n", b"\n\n,,,,\n", 9),
    "footer": lambda t: text(t, after="Total,1,2,,3\nSource: the agent\n"),
    "padded footer": lambda t: text(t, after="Total,1,2,,3\nMean,1,2,,3\nSource: the agent,,,,\n"),
    "header again": lambda t: text(t[:9]) + text(t[9:].rename(columns=str.title)),
    "units": lambda t: text(t).replace(b"\n", b"\n,m2,(EUR),,EUR\n", 1),
    "last delimiter": lambda t: text(t).replace(b"\n", b",\n"),
    **{
        form: lambda t, form=form: text(t, date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%Y/%m/%d")
    },
    **{
        form: lambda t, form=form: text(t, date_format=form)
        for form in ("%Y-%b-%d", "%b %d, %y", "%a %b %d %H:%M:%S %Y", "%Y. %m. %d.", "%Y%m%d")
    },
    "capitals": lambda t: text(t).decode().upper().encode(),
    "Excel": lambda t: workbook(notes=pd.DataFrame({"about": ["homes"]}), homes=t),
    "Parquet": lambda t: t.set_axis(t.index[::-1].tolist()).to_parquet(),
}


def predictions(result):
    status, output, errors = result
    assert status == 0, errors
    return pd.read_csv(io.StringIO(output))["prediction"]


def examples(*options):
    options = parse(["fit", "table", "--target", *options])
    return read_examples(source.open_table(options, [options.target]), options)


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_both_commands_read_the_clean_table(run, homes, model, saved):
    Path("table").write_bytes(saved(homes))
    assert_allclose(predictions(run("predict model.npz table")), model.predict(homes), rtol=1e-9)
    X, y, is_classes, _ = examples("price")
    found = X.join(y).rename(columns=str.lower).reset_index(drop=True)
    found, wanted = (each.assign(town=each.town.str.lower()) for each in (found, homes))
    assert_frame_equal(found, wanted, check_dtype=False)
    assert not is_classes


HEAD = "town;area;tax;sold\n"


@pytest.mark.parametrize(
    "row, message, option, area, sold",
    [
        ("1.234;5;2023-05-06", "'1.234' in column 'area'", "--decimal ,", 1234, "2023-05-06"),
        ("1,234;5;2023-05-06", "'1,234' in column 'area'", "--decimal ,", 1.234, "2023-05-06"),
        ("70;5;01/02/2023", "'01/02/2023' in column 'sold'", "--date-order dmy", 70, "2023-02-01"),
    ],
)
def test_what_is_ambiguous_needs_an_option(run, model, row, message, option, area, sold):
    Path("table").write_text(f"{HEAD}Zürich;{row}\n", encoding="utf-8")
    status, output, errors = run("predict model.npz table")
    assert (status, output) == (1, "")
    assert f"line 2: {message}" in errors and option in errors
    expected = model.predict(
        pd.DataFrame([{"town": "Zürich", "area": area, "tax": 5, "sold": sold}])
    )
    assert_allclose(predictions(run(f"predict model.npz table {option}")), expected)


def test_a_late_row_settles_the_conventions_of_every_chunk(run, model, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_CELLS", 4)
    Path("table").write_text(HEAD + "x;1,234;5;01/02/2023\n" * 3 + "x;7,5;5;13/02/2023\n")
    rows = pd.DataFrame({"area": [1.234] * 3 + [7.5], "sold": ["2023-02-01"] * 3 + ["2023-02-13"]})
    result = run("predict model.npz table")
    assert_allclose(predictions(result), model.predict(rows.assign(town="x", tax=5)))
    assert "line 2: 'x' in column 'town' was not seen in training" in result[2]
    assert "(4 such cells)" in result[2]


@pytest.mark.parametrize("sold", ["45078", "20230601"])
def test_dates_that_are_written_as_numbers(run, homes, model, sold):
    Path("table").write_bytes(text(homes.assign(sold=sold)))
    expected = model.predict(homes.assign(sold="2023-06-01"))
    assert_allclose(predictions(run("predict model.npz table")), expected)
    Path("table").write_bytes(text(homes.assign(sale_date=sold)))
    assert examples("price").X["sale_date"].iloc[0] == pd.Timestamp("2023-06-01")


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"town,area\nx,1\n", "needs the columns 'tax', 'sold'"),
        (b"town,area,tax,sold\nx,1,5,2,2023-01-01\n", "line 2: 5 cells, but the header has 4"),
        (b'town,area,tax,sold\n"x,1,2,2023-01-01\ny,1,2,\n', "line 2: a quotation mark"),
        (b"town,area,area,tax,sold\nx,1,1,2,2023-01-01\n", "several columns are named 'area'"),
        (HEAD.encode() + b"x;1;2;13/01/2023\nx;1;2;01/02/2023\nx;1;2;01/13/2023", "--date-order"),
        (HEAD.encode() + b"x;1,5;2;\nx;1,234;2;\nx;2.5;2;\nx;3,5;2;", "--decimal"),
        (HEAD.encode() + b"x;big;2;\nx;small;2;\n", "'big' in column 'area' is not a number, nor"),
        (b'"Homes" of 2023\n' + HEAD.encode(), "line 1: a quotation mark"),
        (b"town,area,tax,sold\nx,312,1,\nx,1.752,1,\n", "--decimal"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (bytes(range(256)), "known format"),
        (HEAD.encode() + b"x;1;2;\nTown;tax;area;sold\nx;2;1;", "line 3 repeats the header"),
    ],
)
def test_a_file_that_cannot_be_read_gives_one_line(run, content, message):
    Path("table").write_bytes(content)
    status, _, errors = run("predict model.npz table -o out.csv")
    assert status == 1 and message in errors and errors.count("\n") == 1
    assert not Path("out.csv").exists()


def test_like_sheets_need_a_choice(run, homes):
    Path("table").write_bytes(workbook(old=homes, new=homes[:3]))
    assert "'old', 'new'; pass --sheet" in run("predict model.npz table")[2]
    assert len(predictions(run("predict model.npz table --sheet NEW"))) == 3


@pytest.mark.parametrize(
    "values, options, expected",
    [
        (["Yes", "no", "yes ", "Yes"], [], ["Yes", "no"]),
        (["None", "mild", "", "NA"], [], ["None", "mild"]),
        (["yes", "no", "?"], [], ["no", "yes"]),
        ([1, 2, 3], [], [1, 2, 3]),
        ([1, 2, "3+"], [], ["1", "2", "3+"]),
        ([1, 2, 3], ["--task", "regression"], None),
        ([0.5, 1, 1.5], [], None),
        ([0.5, 1, 1.5], ["--task", "classification"], ["0.5", "1", "1.5"]),
        (range(20), [], None),
    ],
)
def test_the_target_decides_the_task(run, homes, values, options, expected):
    Path("table").write_bytes(text(homes.assign(goal=(list(values) * 40)[:40])))
    _, y, is_classes, _ = examples("goal", *options)
    assert (sorted(set(y)) if is_classes else None) == expected


@pytest.mark.parametrize(
    "content, first",
    [
        (",words,spam\n" + "0,3,ham\n1,8,spam\n" * 6, [0, 3]),  # A label is the target's name.
        ("ticket,words,spam\n" + "#1,3,ham,\n#2,8,spam,\n" * 6, ["#1", 3]),
        ("text\twords\tspam\n" + '"Big" deal\t3\tham\n"Win\t8\tspam\n' * 6, ['"Big" deal', 3]),
    ],
)
def test_no_row_is_taken_for_a_header_a_remark_or_a_quotation(run, content, first):
    Path("table").write_text(content)
    X = examples("spam").X
    assert len(X) == 12 and X.iloc[0].tolist() == first


def test_merged_cells_hold_their_value_in_every_row(run, homes):
    table = homes.sort_values("town")
    table.set_index(["town", "tax"]).to_excel("table.xlsx", startrow=2, startcol=1)
    Path("table.xlsx").rename("table")
    X = examples("price").X
    assert X["town"].tolist() == table["town"].tolist() and X.index[0] == 4


def test_dates_that_may_begin_with_the_year_need_an_option(run, homes, model):
    Path("table").write_bytes(text(homes, date_format="%y/%m/%d"))
    assert "--date-order ymd" in run("predict model.npz table")[2]
    found = predictions(run("predict model.npz table --date-order ymd"))
    assert_allclose(found, model.predict(homes), rtol=1e-9)


def test_a_column_in_another_unit_is_named(run, homes):
    Path("table").write_bytes(text(homes.assign(area=homes.area.astype(str) + "%")))
    errors = run("predict model.npz table")[2]
    assert "'area' lies mostly outside its range" in errors and errors.count("\n") == 1


def test_a_model_from_python_keeps_its_levels_and_durations(run):
    X = pd.DataFrame({"region": ["NA", "EU", ""] * 9, "wait": pd.to_timedelta(range(27), "h")})
    model = mlp.MLPRegressor((), n_starts=1).fit(X, X.index + 9 * (X.region == "NA"))
    mlp.save(model, "model.npz")
    for content in text(X), X.astype({"wait": "m8[us]"}).to_parquet():
        Path("table").write_bytes(content)
        assert_allclose(predictions(run("predict model.npz table")), model.predict(X), atol=1e-7)


def test_numbers_with_a_unit_follow_the_files_decimal_mark(run, homes):
    table = homes.assign(tax=grouped(homes, str.maketrans(",", ".")).tax + " kg")
    Path("table").write_bytes(text(table, sep=";", decimal=","))
    X, y, _, _ = examples("price")
    model = mlp.MLPRegressor((), n_starts=1).fit(X, y)
    mlp.save(model, "model.npz")
    assert_allclose(predictions(run("predict model.npz table")), model.predict(homes), rtol=1e-9)
    assert model.score(homes, homes.price) > 0.99


def test_a_total_is_known_by_its_value(run, homes):
    Path("table").write_bytes(text(homes, after=f"Summe,,1,,{homes.price.sum():.0f}\n"))
    _, y, _, notes = examples("price")
    assert y.tolist() == homes.price.tolist() and "line 42: left out a row of totals" in notes[0]


def test_an_opendocument_sheet(run):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [("x", "y"), *((x, x**2) for x in range(12))]
    sheet = "".join(f"<table:table-row>{(cell * 2).format(*x)}</table:table-row>" for x in rows)
    with zipfile.ZipFile("table", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "")
        file.writestr("content.xml", f'<table:table table:name="a">{sheet}</table:table>')
    assert examples("y").y.tolist() == [x**2 for x in range(12)]
