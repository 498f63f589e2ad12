"""Observations that stay in blocks, because they are streamed or on a cluster."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from ogive.analysis.decisions import IDENTIFIER
from ogive.analysis.observations import (
    Columns,
    Observations,
    dropping,
    require_classes,
    require_weighty,
    usable_rows,
)
from ogive.analysis.options import CROSS_VALIDATED, Options
from ogive.arrays import Floats, Ints
from ogive.blocks.base import Absent, Blocks
from ogive.design.base import spread_over
from ogive.errors import InputError, option
from ogive.io.piece import Piece, joined_pieces, rows_at
from ogive.model import Outline
from ogive.objectives import Data
from ogive.objectives.partitioned import Partitioned, pilot_size
from ogive.sources.parts import Parts
from ogive.sources.settled import Settled
from ogive.tables import Levels, Table
from ogive.tables.summaries import LevelSummary, NumberSummary, Summary

_NEED_MEMORY = [
    option("holdout"),
    CROSS_VALIDATED,
    option("auto"),
    option("hidden"),
    option("cluster"),
]


def refuse_what_cannot_stream(options: Options) -> None:
    """Refuse the options that need all rows at hand."""
    if given := options.first_of(_NEED_MEMORY):
        raise InputError(
            f"{given} needs all rows in memory, and this table is streamed or on a cluster. "
            f"Fit a sample of it, or allow more with the option {option('memory')}."
        )


class _Summaries(dict[str, Summary]):
    """Columns' summaries, which add up across blocks."""

    def __add__(self, other: "_Summaries") -> "_Summaries":
        sums = _Summaries()
        for name, column in self.items():
            try:
                sums[name] = column + other[name]
            except InputError as error:
                raise InputError(f"Column {name!r} has {error}. Give it one type.") from None
        return sums


class _Survey(NamedTuple):
    """What one pass learns. `every` counts the classes before rows are dropped."""

    every: LevelSummary
    usable: LevelSummary
    dropped: dict[str, int]
    columns: dict[str, Summary]
    sample: list[Piece]


@dataclass(frozen=True)
class _Selection:
    """Takes a piece to its rows that are used: those that are complete in some columns."""

    as_table: Callable[[Piece, Collection[str]], Table]
    target: str
    options: Options
    complete: Columns = field(default_factory=dict)

    def rows(self, table: Table) -> Observations:
        rows = usable_rows(table, self.target, self.options, dropped={})
        return rows.complete(self.complete) if self.complete else rows

    def survey(self, columns: Columns, places: Ints, piece: Piece) -> _Survey:
        table = self.as_table(piece, columns)
        rows = self.rows(table)
        require_classes(self.target, rows.outcome, math.inf, self.options)
        found = _Summaries(rows.summaries(columns))
        for name, column in found.items():
            if isinstance(column, NumberSummary) and math.inf in (-column.low, column.high):
                piece.table().numbers(name)  # refuses it, with its place
        every = LevelSummary.of(table.levels(self.target), None)
        usable = LevelSummary.of(rows.outcome, rows.weights)
        return _Survey(every, usable, rows.dropped or {}, found, rows_at(places, piece))

    def of(self, classes: Levels, columns: list[str], piece: Piece) -> Observations | None:
        rows = self.rows(self.as_table(piece, columns))
        return rows.with_classes(classes) if len(rows) else None


@dataclass(frozen=True, kw_only=True)
class BlockObservations(Observations):
    """Its table, outcome and weights are those of an even sample. Its totals are of all rows."""

    source: Settled
    selection: _Selection
    columns: Columns
    survey: _Survey

    def __len__(self) -> int:
        return self.survey.usable.present

    @property
    def total_weight(self) -> float:
        return float(self.survey.usable.weights.sum())

    @property
    def class_totals(self) -> Floats:
        """The weight of each class that some row has."""
        return self.survey.usable.weights[:-1][self.survey.usable.counts[:-1] > 0]

    def summaries(self, columns: Columns) -> dict[str, Summary]:
        return {name: self.survey.columns[name] for name in columns if name in self.columns}

    def complete(self, columns: Columns) -> "BlockObservations":
        return _surveyed(self.source, replace(self.selection, complete=columns), self.columns)

    def _blocks(self, model: Outline) -> Blocks:
        if self.source is None:
            return Absent()
        columns, selection = model.terms.columns(), self.selection
        names = [self.target, *selection.options.special_columns, *selection.complete, *columns]
        classes = self.outcome.take(slice(0))
        return self.source.pieces(names).map(partial(selection.of, classes, columns))

    def reduce(self, function: Callable[[Observations], Any], model: Outline) -> Any:
        return self._blocks(model).reduce(function)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    def data(self, model: Outline, options: Options) -> Data:
        unit = self.unit(options)
        as_dataset = partial(Observations.dataset, model=model, unit=unit)
        blocks = self._blocks(model).map(as_dataset).kept()
        totals = self.class_totals / unit
        return Partitioned.of(blocks, self.dataset(model, unit), len(self), totals)


def observe_blocks(
    parts: Parts, target: str, columns: Columns, options: Options, is_formula: bool
) -> BlockObservations:
    """Settle the columns' types, and survey the rows that have a target and a weight."""
    names = list(dict.fromkeys([target, *options.special_columns, *columns]))
    source = Settled(parts, names, {target, *(name for name in columns if columns[name])})
    for name in source.unbounded:
        if is_formula or columns.get(name, True):
            raise InputError(f"Column {name!r} has over a million different texts, the limit.")
        parts.remarks.append(f"Left out {name!r}: {IDENTIFIER}.")
    columns = {name: columns[name] for name in columns if name not in source.unbounded}
    return _surveyed(source, _Selection(source.types, target, options), columns)


def _surveyed(source: Settled, selection: _Selection, columns: Columns) -> BlockObservations:
    target, options, remarks = selection.target, selection.options, source.parts.remarks
    names = [target, *options.special_columns, *columns]
    places = spread_over(source.n_rows, pilot_size(len(names), source.parts.budget))
    survey: _Survey = source.pieces(names).reduce(partial(selection.survey, columns, places))
    remarks.extend(dropping(survey.dropped, survey.usable.present))
    require_classes(target, survey.every.cells, source.n_rows, options)
    if not selection.complete:
        require_weighty(survey.every, survey.usable, options)
    sample = joined_pieces(survey.sample)
    sample = replace(sample, origin=replace(sample.origin, remarks=remarks), start=0)
    rows = selection.rows(source.types(sample).owning(names))
    if not len(rows):
        raise InputError("Too few rows are complete to stream the table. Leave out gappy columns.")
    rows.summaries(columns)  # for the remarks on how the columns were read
    rows = rows.with_classes(survey.usable.cells).with_present_classes(survey.usable.counts[:-1])
    return BlockObservations(
        rows.table,
        target,
        rows.outcome,
        rows.weights,
        source=source,
        selection=selection,
        columns=columns,
        survey=survey._replace(sample=[]),
    )
