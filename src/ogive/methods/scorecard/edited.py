"""A scorecard as a table that people can edit.

`card_columns` writes a card's bins as a table. `read_bins` reads such a table back, perhaps with
other bins, so that points can be fitted to those. Its labels and points are never read as
bins, so `EditedBins.overruled` tells where they differ from the new card's.
"""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.inference.diagnostics import CardLabelsIgnored, CardPointsRefitted
from ogive.methods.scorecard.binning import Binning
from ogive.model.model import Model
from ogive.model.scorecard_scale import bins_of
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder
from ogive.tables.formats.reader import read_table
from ogive.tables.formatting import NONE, listed, spell_day
from ogive.tables.spelling import respell
from ogive.tables.table import name_key

_BASE: Final = "(base)"  # the name of the row with the base points


def card_columns(model: Model) -> dict[str, list[Any]]:
    """A model's scorecard as the columns of a table: a row for the base, and one for each bin.

    A range has only its start, so that rows can be added and deleted freely. A bin's levels are one
    cell of comma-separated values.
    """
    rows: list[dict[str, Any]] = [{"bin": _BASE, "points": model.require_card().base}]
    for card_bin in bins_of(model.terms):
        row = vars(card_bin) | {"levels": None, "code": None, "low": None}
        if card_bin.kind == "levels":
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerow(card_bin.levels or ())
            row["levels"] = text.getvalue()[:-1]
        elif card_bin.levels:
            row["code"] = card_bin.levels[0]
        elif card_bin.low is not None and model.terms.number[card_bin.column].is_calendar:
            row["first_day"] = spell_day(card_bin.low)
        else:
            row["low"] = card_bin.low
        rows.append(row)
    dates = ["first_day"] if any("first_day" in row for row in rows) else []
    names = ["column", "bin", "low", *dates, "code", "levels", "rows", "events", "points"]
    return {name: [row.get(name) for row in rows] for name in names}


class _Line(NamedTuple):
    """The label and the points that a row of a user's table shows. The base has no `column`."""

    column: str | None
    label: str | None
    points: str | None


@dataclass(frozen=True)
class EditedBins:
    """The bins that a user's table asks for.

    For each column, it has the starts of its ranges, its special codes, and each bin's levels.
    """

    cuts: dict[str, list[float]]
    codes: dict[str, list[float]]
    levels: dict[str, list[list[str]]]
    lines: list[_Line]

    def binnings(
        self,
        sources: Mapping[str, DenseEncoder | CodedEncoder],
        graded: Collection[str],
        directed: Collection[str],
    ) -> dict[str, Binning]:
        """The `Binning` of each listed column, checked against the training columns' encoders.

        The levels of the `graded` columns are a scale, and the `directed` ones must be monotone.
        """
        binnings = {}
        for name, cuts in self.cuts.items():
            source = sources.get(name)
            if source is None:
                raise InputError(
                    f"The bins name {name!r}, which is not among the columns, "
                    f"{listed([*sources], 12, NONE)}. It may be ignored, constant or in another "
                    "role."
                )
            if isinstance(source, DenseEncoder):
                if self.levels[name]:
                    raise InputError(f"The bins give {name!r} levels, but it holds numbers.")
                binnings[name] = Binning(source, cuts)
            else:
                if cuts:
                    raise InputError(f"The bins give {name!r} ranges, but it holds levels.")
                groups = _groups(source, self.levels[name])
                if name in graded:  # the bins follow the scale, whatever the order of the rows
                    places = {group: k for k, group in enumerate(dict.fromkeys(groups))}
                    groups = [places[group] for group in groups]
                if name in directed and any(a > b for a, b in pairwise(groups)):
                    raise InputError(
                        f"A bin of {name!r} has levels that are not neighbours, so its points "
                        f"cannot follow {option('monotone')}."
                    )
                binnings[name] = Binning(source, cuts, groups, name in graded)
        return binnings

    def overruled(self, model: Model) -> Iterator[Diagnostic]:
        """Warnings of the labels and the points in the user's table that the new card lacks."""
        cards: dict[str | None, dict[str, int]] = {None: {_BASE: model.require_card().base}}
        for card_bin in bins_of(model.terms):
            cards.setdefault(card_bin.column, {})[card_bin.bin.strip()] = card_bin.points
        relabelled = []
        repointed = []
        for line in self.lines:
            card = cards.get(line.column, {})
            if line.column and line.label and line.label not in card:
                relabelled.append(line)
            fitted = [card[line.label]] if line.label in card else card.values()
            if line.points and _number(line.points) not in fitted:
                repointed.append(line)
        if relabelled:
            yield CardLabelsIgnored(str(relabelled[0].label), columns=_columns_of(relabelled))
        if repointed:
            yield CardPointsRefitted(columns=_columns_of(repointed))


def _columns_of(lines: list[_Line]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line.column or _BASE for line in lines))


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _groups(source: CodedEncoder, bins: list[list[str]]) -> list[int]:
    """Each level's bin, given each bin's levels. Missing values get a bin of their own."""
    known = [*source.spellings()]
    bin_of_level = dict[str, int]()
    for number, levels in enumerate(bins):
        for level in respell(levels, known):
            if bin_of_level.setdefault(level, number) != number:
                raise InputError(f"The level {level!r} of {source.column!r} is in two bins.")
    if lacking := [level for level in known if level not in bin_of_level]:
        raise InputError(f"No bin of {source.column!r} has the level {listed(lacking)}.")
    if {bin_of_level[level] for level in known} != set(range(len(bins))):
        raise InputError(f"A bin of {source.column!r} has none of its levels, {listed(known, 12)}.")
    return [bin_of_level[level] for level in known] + [len(bins)] * (
        source.missing_level is not None
    )


def _day(text: str | None) -> float:
    """A date as days since 1970-01-01; NaN for an empty cell."""
    try:
        date = np.datetime64((text or "").strip())
        return float((date - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    except ValueError:
        raise InputError(f"Write the bins' first_day {text!r} in the form 2024-01-31.") from None


def read_bins(data: Any, columns: Collection[str]) -> EditedBins:
    """Read bins from a table with a `column`, and any of `low`, `first_day`, `code` and `levels`.

    `data` is a file or a frame. The names in it are matched loosely to the training `columns`.
    """
    table = read_table(data)
    names = ["column", "low", "first_day", "code", "levels", "bin", "points"]
    table.match_names(names)
    has = {
        name: position >= 0 for name, position in zip(names, table.positions(names), strict=True)
    }
    table.require("column")
    empty = np.full(len(table), np.nan)
    lows = table.numbers("low") if has["low"] else empty
    codes = table.numbers("code") if has["code"] else empty
    if has["first_day"]:
        lows = np.fmax(lows, [_day(text) for text in table.text("first_day")])

    def texts(name: str) -> list[str | None]:
        cells = table.text(name) if has[name] else [None] * len(table)
        return [(cell or "").strip() or None for cell in cells]

    by_key = {name_key(name): name for name in columns}
    bins = EditedBins({}, {}, {}, [])
    rows = zip(
        table.text("column"),
        lows,
        codes,
        texts("levels"),
        texts("bin"),
        texts("points"),
        strict=True,
    )
    for name, low, code, text, label, points in rows:
        if name is None or not name.strip():
            if label == _BASE:
                bins.lines.append(_Line(None, label, points))
            continue
        if name not in columns:
            name = by_key.get(name_key(name.strip()), name)
        bins.lines.append(_Line(name, label, points))
        for by_column, value in ((bins.cuts, low), (bins.codes, code)):
            new = [] if np.isnan(value) else [float(value)]
            by_column[name] = sorted({*by_column.get(name, []), *new})
        lines = list(csv.reader(io.StringIO(text or ""), skipinitialspace=True))
        bins.levels.setdefault(name, []).extend(lines[:1])
    return bins
