"""The columns' part of the file format. Version 1 has only their names and levels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlp.estimators.columns import Columns
from mlp.estimators.columns.kinds import CYCLES, Category, Column, Date, Number, ScoredCategory
from mlp.estimators.columns.scoring import FOLDS
from mlp.estimators.storage.archive import Entry


def describe_columns(columns: Columns) -> Mapping[str, object]:
    fields = {
        "names": columns.names,
        "levels": [each.levels if isinstance(each, Category) else None for each in columns.each],
        "treatments": list(map(_describe, columns.each)),
    }
    return {"Columns": fields}


def _describe(column: Column) -> Mapping[str, object]:
    fields: dict[str, object] = {"kind": column.kind, "note": column.note}
    if isinstance(column, Number):
        fields |= {
            "range": [column.low, column.high] if np.isfinite(column.low) else None,
            "median": column.median,
            "whole": column.is_whole,
            "flags_missing": column.flags_missing,
            "decimal": column.decimal,
            "unit": column.unit,
        }
    if isinstance(column, Date):
        fields |= {
            "cycles": column.cycles,
            "day_first": column.day_first,
            "zone": column.zone,
            "since": column.since and column.since.name,
        }
    if isinstance(column, ScoredCategory):
        fields |= {"scores": column.scores, "held_out": column.held_out}
    elif isinstance(column, Category):
        fields["doubts_unseen"] = column.doubts_unseen
    return fields


def rebuild_columns(fitted: Entry, width: int, n_inputs: int) -> Columns:
    entry = fitted["_columns"]["Columns"]
    names = [name.of(str) for name in entry["names"].items(width)]
    each: list[Column] = [
        Number(name)
        if levels.value is None
        else Category(name, _texts(levels), doubts_unseen=False)
        for name, levels in zip(names, entry["levels"].items(width), strict=True)
    ]
    if "treatments" in entry:
        for index, treatment in enumerate(entry["treatments"].items(width)):
            column = _column(treatment, each[index], each[:index])
            each[index] = replace(column, note=treatment["note"].of(str))
    is_named = names != list(map(str, range(width)))
    if "named_columns" in fitted:
        is_named = fitted["named_columns"].of(bool)
    columns = Columns(each, is_named)
    entry.require(len(columns.sources) == n_inputs, "give the network's number of inputs")
    return columns


def _texts(entry: Entry) -> list[str]:
    return [each.of(str) for each in entry.items()]


def _column(entry: Entry, plain: Column, earlier: list[Column]) -> Column:
    kind = entry["kind"].of(str)
    if isinstance(plain, Category):
        entry.require(kind == "category", "be a category, since it has levels")
        if "scores" not in entry:
            doubts = "doubts_unseen" not in entry or entry["doubts_unseen"].of(bool)
            return replace(plain, doubts_unseen=doubts)
        scores = entry["scores"].floats(len(plain.levels), None)
        held_out = entry["held_out"].floats(FOLDS, *scores.shape)
        return ScoredCategory(plain.name, plain.levels, scores, held_out)
    if kind == "ignored":
        return Column(plain.name)
    number: Number = Number(plain.name)
    if kind != "number":
        entry.require(kind == "date", "be of a known kind")
        cycles, since = _texts(entry["cycles"]), entry["since"].value
        entry["cycles"].require(set(cycles) <= set(CYCLES), f"be among {list(CYCLES)}")
        dates = {column.name: column for column in earlier if isinstance(column, Date)}
        number = Date(
            plain.name,
            cycles=cycles,
            day_first=None if entry["day_first"].value is None else entry["day_first"].of(bool),
            zone=None if entry["zone"].value is None else entry["zone"].of(str),
            since=None if since is None else dates[entry["since"].of(str)],
        )
    if entry["range"].value is not None:
        low, high = entry["range"].items(2)
        number = replace(number, low=low.number(), high=high.number())
    entry["decimal"].require(entry["decimal"].value in (".", ","), "be a point or a comma")
    return replace(
        number,
        median=entry["median"].number(),
        is_whole=entry["whole"].of(bool),
        flags_missing=entry["flags_missing"].of(bool),
        decimal=entry["decimal"].of(str),
        unit=entry["unit"].of(str),
    )
