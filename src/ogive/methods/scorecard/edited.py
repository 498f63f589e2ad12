"""A card as a table that people edit, and the bins that such a table asks for."""

import csv
import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._util.errors import InputError
from ogive.methods.scorecard.binning import Binning
from ogive.model.model import Model
from ogive.model.scorecard_scale import bins_of
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder
from ogive.tables.formats.reader import read_table
from ogive.tables.formatting import listed, spell_day
from ogive.tables.spelling import respell
from ogive.tables.table import name_key

_BASE = "(base)"


def card_columns(model: Model) -> dict[str, list[Any]]:
    """A row for the base and for each bin. A range has only its start, so that rows can be added
    and deleted freely."""
    rows: list[dict[str, Any]] = [{"bin": _BASE, "points": model.require_card().base}]
    for own in bins_of(model.terms):
        row = vars(own) | {"levels": None, "code": None, "low": None}
        if own.kind == "levels":
            csv.writer(text := io.StringIO(), lineterminator="\n").writerow(own.levels or ())
            row["levels"] = text.getvalue()[:-1]
        elif own.levels:
            row["code"] = own.levels[0]
        elif own.low is not None and model.terms.number[own.column].is_calendar:
            row["first_day"] = spell_day(own.low)
        else:
            row["low"] = own.low
        rows.append(row)
    dates = ["first_day"] if any("first_day" in row for row in rows) else []
    names = ["column", "bin", "low", *dates, "code", "levels", "rows", "events", "points"]
    return {name: [row.get(name) for row in rows] for name in names}


@dataclass(frozen=True)
class Edited:
    """By column: where its ranges start, its special codes, and the levels of each of its bins."""

    cuts: dict[str, list[float]]
    codes: dict[str, list[float]]
    levels: dict[str, list[list[str]]]

    def binnings(self, sources: Mapping[str, DenseEncoder | CodedEncoder]) -> dict[str, Binning]:
        """Those of the columns that it lists."""
        found = {}
        for name, cuts in self.cuts.items():
            if (source := sources.get(name)) is None:
                raise InputError(
                    f"The bins name {name!r}, which is not among the columns "
                    f"{listed([*sources], 12)}. It may be ignored, constant or in another role."
                )
            is_number = isinstance(source, DenseEncoder)
            if self.levels[name] if is_number else cuts:
                kinds = ("levels", "numbers") if is_number else ("ranges", "levels")
                raise InputError("The bins give {!r} {}, but it holds {}.".format(name, *kinds))
            groups = _groups(source, self.levels[name]) if isinstance(source, CodedEncoder) else []
            found[name] = Binning(source, cuts, groups)
        return found


def _groups(source: CodedEncoder, bins: list[list[str]]) -> list[int]:
    known, groups = [*source.spellings()], dict[str, int]()
    for place, levels in enumerate(bins):
        for level in respell(levels, known):
            if groups.setdefault(level, place) != place:
                raise InputError(f"The level {level!r} of {source.column!r} is in two bins.")
    if lacking := [level for level in known if level not in groups]:
        raise InputError(f"No bin of {source.column!r} has the level {listed(lacking)}.")
    if {groups[level] for level in known} != set(range(len(bins))):
        raise InputError(f"A bin of {source.column!r} has none of its levels, {listed(known, 12)}.")
    return [groups[level] for level in known] + [len(bins)] * (source.missing_level is not None)


def _day(text: str | None) -> float:
    try:
        return float(
            (np.datetime64((text or "").strip()) - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        )
    except ValueError:
        raise InputError(f"Write the bins' first_day {text!r} in the form 2024-01-31.") from None


def read_bins(data: Any, columns: Collection[str]) -> Edited:
    """From a table with a `column`, and any of `low`, `first_day`, `code` and `levels`."""
    table = read_table(data)
    table.match_names(names := ["column", "low", "first_day", "code", "levels"])
    has = {name: place >= 0 for name, place in zip(names, table.positions(names), strict=True)}
    table.require("column")
    by_key = {name_key(name): name for name in columns}
    nothing = np.full(len(table), np.nan)
    lows, codes = (table.numbers(n) if has[n] else nothing for n in ("low", "code"))
    if has["first_day"]:
        lows = np.fmax(lows, [*map(_day, table.text("first_day"))])
    lists = table.text("levels").to_list() if has["levels"] else [None] * len(table)
    found = Edited({}, {}, {})
    for name, low, code, text in zip(table.text("column"), lows, codes, lists, strict=True):
        if name is not None and name.strip():
            name = name if name in columns else by_key.get(name_key(name.strip()), name)
            for values, value in ((found.cuts, low), (found.codes, code)):
                more = [] if np.isnan(value) else [float(value)]
                values[name] = sorted({*values.get(name, []), *more})
            levels = [*csv.reader(io.StringIO((text or "").strip()), skipinitialspace=True)]
            found.levels.setdefault(name, []).extend(levels[:1])
    return found
