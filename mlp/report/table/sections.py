"""The report's text and tables. Whatever comes from the user's file is escaped where it is used."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes

from mlp.plots import style
from mlp.plots.web import image
from mlp.report.page import Scores, element, folded, paragraph, section
from mlp.report.table import pictures
from mlp.report.table.effects import AVERAGED_ROWS, Effect, effects
from mlp.report.table.pictures import MOST_CLASSES, number
from mlp.report.table.validation import BASELINE, LINEAR, NETWORK, Model, Validation

# Columns beyond the first few are folded away, and beyond the most are not drawn.
OPEN_EFFECTS, MOST_EFFECTS = 9, 60
MOST_SUSPECTS, SUSPECT_COLUMNS = 20, 3
# A label is suspect if the other rows give it less than this probability.
UNLIKELY = 0.02
MOST_CONFUSED_CLASSES = 12


def _scores(validation: Validation) -> Scores:
    baseline = "always the mean" if validation.classes is None else "commonest class"
    names = {NETWORK: "this model", LINEAR: "a linear model", BASELINE: baseline}
    rows = [("", *validation.scores(NETWORK))]
    for kind, name in names.items():
        rows.append((name, *(_score(*each) for each in validation.scores(kind).items())))
    return Scores(f"Cross-validated scores, {len(validation.models)} folds", rows)


def _score(name: str, value: float) -> str:
    if name in ("accuracy", "mean recall"):
        return f"{value:.1%}"
    return f"{value:z.3f}".replace("-", "−") if name in ("R²", "log-loss") else number(value)


def _suspects(model: Model, validation: Validation) -> np.ndarray:
    """The positions of the suspect rows, the worst first."""
    if validation.classes is None:
        # The full fit can bend to meet a lone row, which a fold that left it out cannot.
        return pd.unique(np.append(model.suspect_rows_, np.flatnonzero(validation.is_implausible)))
    given = validation.predictions[NETWORK][validation.is_true]
    return np.argsort(given, kind="stable")[: np.count_nonzero(given < UNLIKELY)]


def _without_suspects(model: Model, validation: Validation) -> list[str]:
    """A sentence, if there are suspect rows: one mistyped target can swamp a squared error."""
    suspects = _suspects(model, validation)
    if validation.classes is not None or not len(suspects):
        return []
    errors = np.delete(validation.predictions[NETWORK] - validation.y.to_numpy(), suspects)
    return [
        f"Without the suspect rows, this model's RMSE is {number(np.sqrt(np.mean(errors**2)))}."
    ]


def summary(model: Model, validation: Validation) -> str:
    """The report's main findings, for a terminal."""
    lines = [_scores(validation).text()]
    if validation.classes is None:
        lines.append(f"The 95% intervals held {validation.is_covered[-1].mean():.1%} of the rows.")
    relevance = pd.Series(model.relevance_).nlargest(5)
    shares = (f"{name} {share:.0%}" for name, share in relevance[relevance >= 0.005].items())
    lines.append(f"Most relevant: {', '.join(shares)}.")
    if ignored := model.treatments_.query("inputs == 0").index.tolist():
        lines.append(f"Ignored: {', '.join(ignored)}.")
    if len(rows := validation.y.index[_suspects(model, validation)]):
        lines.append(f"Suspect rows: {', '.join(map(str, rows[:10]))}{', ...' * (len(rows) > 10)}.")
    return "\n".join(lines + _without_suspects(model, validation))


def document(
    file: str, model: Model, X: pd.DataFrame, validation: Validation, notes: Sequence[str]
) -> str:
    """The whole page, which needs no other file and no script."""
    classes = validation.classes
    task = "Regression" if classes is None else f"Classification into {len(classes)} classes"
    used = np.count_nonzero(model.treatments_["inputs"])
    warnings = "".join(element("li", note) for note in notes)
    body = [
        _headlines(model, validation),
        f"<aside>{element('h2', 'Warnings')}<ul>{warnings}</ul></aside>" if notes else "",
        _accuracy(model, validation),
        _calibration(validation),
        _effects(model, X, validation),
        _suspect_rows(model, X, validation),
        _treatments(model),
    ]
    template = files("mlp.report.table").joinpath("page.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=escape(f"Predicting {validation.y.name}"),
        subtitle=escape(
            f"{task}, from {len(X):,} rows and {used} of {X.shape[1]} columns of {file}"
        ),
        sections="\n".join(body),
    )


def _headlines(model: Model, validation: Validation) -> str:
    name = "RMSE" if validation.classes is None else "accuracy"
    ours, plain = (_score(name, validation.scores(kind)[name]) for kind in (NETWORK, BASELINE))
    if validation.classes is None:
        cards = {
            f"typical error (RMSE), against {plain} for the mean": ours,
            "of rows fell inside their 95% interval": f"{validation.is_covered[-1].mean():.1%}",
        }
    else:
        sureness = validation.predictions[NETWORK].max(axis=1).mean()
        cards = {
            f"predicted correctly, against {plain} for the commonest class": ours,
            "is how often the model expected to be right": f"{sureness:.1%}",
        }
    count = len(_suspects(model, validation))
    cards[f"suspect row{'s' * (count != 1)} to check"] = f"{count:,}"
    items = (f"<li>{element('b', value)} {escape(text)}</li>" for text, value in cards.items())
    return f'<ul class="headlines">{"".join(items)}</ul>'


def _table(head: Iterable[object], rows: Iterable[Iterable[object]], kind: str = "") -> str:
    lines = [
        "<tr>" + "".join(element(tag, str(cell)) for cell in row) + "</tr>"
        for tag, group in (("th", [head]), ("td", rows))
        for row in group
    ]
    return f'<div class="scrolls" tabindex="0"><table class="{kind}">{"".join(lines)}</table></div>'


def _figure(title: str, ax: Axes, aside: str = "") -> str:
    caption = f"<figcaption>{element('b', title)} {element('span', aside)}</figcaption>"
    with rc_context({"svg.fonttype": "none"}):  # The browser has letters that matplotlib lacks.
        return f"<figure>{caption}{image(ax, 'svg')}</figure>"


def _grid(figures: Iterable[str]) -> str:
    return f'<div class="grid">{"".join(figures)}</div>'


def _accuracy(model: Model, validation: Validation) -> str:
    head, *rows = _scores(validation).rows
    meanings = (
        "The root-mean-square and mean absolute errors are in the target's units; R² is 1 at best."
        if validation.classes is None
        else "Mean recall counts every class alike, however rare. A lower log-loss is better."
    )
    return section(
        "How well it predicts",
        paragraph(
            f"In {len(validation.models)}-fold cross-validation, each row was predicted by a model "
            f"fitted without it. {meanings}"
        ),
        _table(head, rows, "scores"),
        *map(paragraph, _without_suspects(model, validation)),
    )


def _calibration(validation: Validation) -> str:
    if validation.classes is None:
        text = (
            "An interval should hold as many rows as it claims, for low and high predictions alike."
        )
        figures = [
            _figure("Observed against predicted", pictures.predictions(validation)),
            _figure("Intervals of each width", pictures.coverage(validation)),
            _figure("The 95% interval", pictures.coverage_by_prediction(validation)),
        ]
    else:
        text = "What is given a probability of 70% should prove true seven times in ten."
        about = (
            f"of {validation.y.name} = {validation.classes[1]}"
            if len(validation.classes) == 2
            else "of all classes"
        )
        figures = [_figure(f"Probabilities {about}", pictures.reliability(validation))]
        if len(validation.classes) <= MOST_CONFUSED_CLASSES:
            figures.append(_confusion(validation, validation.classes))
    guide = "Points on the grey line are as they should be, and bars show what chance allows."
    return section("Calibration", paragraph(f"{text} {guide}"), _grid(figures))


def _confusion(validation: Validation, classes: np.ndarray) -> str:
    chosen = np.eye(len(classes), dtype=int)[validation.predictions[NETWORK].argmax(axis=1)]
    counts = validation.is_true.T @ chosen
    rows = ([label, *(f"{n:,}" for n in row)] for label, row in zip(classes, counts, strict=True))
    caption = (
        "<figcaption><b>Rows by class</b> <span>true down, predicted across</span></figcaption>"
    )
    return f'<figure class="wide">{caption}{_table(["", *classes], rows)}</figure>'


def _effects(model: Model, X: pd.DataFrame, validation: Validation) -> str:
    found, key = effects(model, X, validation, MOST_EFFECTS), ""
    if (classes := validation.classes) is None:
        curves, ylabel = {0: ""}, pictures.label(validation.y.name)
        held = "the others are held at their median or commonest value"
        band = "the 95% interval of the curve, without the noise of single rows"
    else:
        commonest = np.sort(np.argsort(-validation.is_true.sum(axis=0))[:MOST_CLASSES])
        curves = {k: classes[k] for k in ([1] if len(classes) == 2 else commonest)}
        ylabel = (
            f"P({pictures.label(validation.y.name)} = {pictures.label(classes[1])})"
            if len(classes) == 2
            else "probability"
        )
        held = f"the others are held as in {AVERAGED_ROWS} varied rows, whose results are averaged"
        band = "a 95% interval, from how the folds' models differ"
        key = _key(curves.values()) if len(curves) > 1 else ""
    limits = _limits(found, list(curves))
    figures = [
        _figure(
            each.sweep.title,
            pictures.effect(each, list(curves), ylabel, limits),
            f"relevance {model.relevance_[each.column]:.0%}",
        )
        for each in found
    ]
    others = figures[OPEN_EFFECTS:]
    return section(
        "Each input's effect",
        paragraph(
            f"One column varies while {held}. The band is {band}, and the marks below show where "
            "the data lie. These are associations in this table, and need not be causes."
        ),
        key,
        _grid(figures[:OPEN_EFFECTS]),
        folded(f"{len(others)} less relevant", _grid(others)) if others else "",
    )


def _key(names: Iterable[object]) -> str:
    items = (
        f'<span><b style="color:{style.colour(number)}">{mark}</b> {escape(str(name))}</span>'
        for number, (mark, name) in enumerate(zip("●■▲◆▼✚", names, strict=False))
    )
    return f'<p class="key">{" ".join(items)}</p>'


def _limits(found: list[Effect], curves: list[int]) -> tuple[float, float]:
    """One scale for all the pictures, so that their slopes compare. A wide band may run off it."""
    if not found:
        return 0.0, 1.0
    centre, low, high = (
        np.concatenate([getattr(each, name)[:, curves] for each in found])
        for name in ("centre", "low", "high")
    )
    bottom, top = (
        min(centre.min(), np.quantile(low, 0.1)),
        max(centre.max(), np.quantile(high, 0.9)),
    )
    margin = 0.08 * (top - bottom) or 1.0
    return bottom - margin, top + margin


def _suspect_rows(model: Model, X: pd.DataFrame, validation: Validation) -> str:
    suspects = _suspects(model, validation)
    if not len(suspects):
        return section("Suspect rows", paragraph("No target is implausible, given the other rows."))
    predicted, y = validation.predictions[NETWORK], validation.y
    columns = pd.Series(model.relevance_).nlargest(SUSPECT_COLUMNS).index

    def cells(row: int) -> list[object]:
        if validation.classes is None:
            low, high = map(number, validation.intervals[-1, :, row])
            expected = [number(predicted[row]), f"{low} to {high}"]
        else:
            given = predicted[row, validation.is_true[row]].item()
            expected = [validation.classes[predicted[row].argmax()], f"{given:.1%}"]
        inputs = [X[name].iloc[row] for name in columns]
        return [y.index[row], _cell(y.iloc[row]), *expected, *map(_cell, inputs)]

    doubt = "95% interval" if validation.classes is None else "label's chance"
    shown = f" These are the worst {MOST_SUSPECTS}." if len(suspects) > MOST_SUSPECTS else ""
    return section(
        "Suspect rows",
        paragraph(
            "The other rows make these targets implausible. They may be typing errors, or real "
            f"exceptions. Rows are numbered as in the file.{shown}"
        ),
        _table(["row", y.name, "predicted", doubt, *columns], map(cells, suspects[:MOST_SUSPECTS])),
    )


def _cell(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.10g}" if isinstance(value, float) else str(value)


def _treatments(model: Model) -> str:
    rows = (
        (name, each.kind, f"{model.relevance_[name]:.0%}" if each.inputs else "", each.note)
        for name, each in model.treatments_.iterrows()
    )
    head = "column", "taken as", "relevance", "notes"
    return section("How each column was treated", _table(head, rows, "treatments"))
