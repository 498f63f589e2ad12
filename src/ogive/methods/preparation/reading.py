"""A table, whole or in pieces, as a source: the rows that have all that their roles ask for."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.checks import MOST_CLASSES
from ogive._util.errors import InputError, option
from ogive.methods.preparation.binomial_counts import (
    FAILURE_AND_SUCCESS,
    counted_outcome,
    shares_of,
    split_counts,
    split_shares,
)
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.methods.preparation.row_groups import grouped, with_design
from ogive.methods.preparation.source import DataSummary, Source, evenly
from ogive.model.terms.formula.target import Target
from ogive.numerics.chunks import Chunks
from ogive.numerics.matrices.design import spread_over
from ogive.solve.objectives.partitioned import subsample_size
from ogive.tables.columns import Levels
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks, rows_at
from ogive.tables.formatting import listed
from ogive.tables.notes import DropCause, IdentifierColumn
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.sources.typed_chunks import TypedChunks
from ogive.tables.summaries import LevelSummary, NumberSummary
from ogive.tables.table import Table

_MOST_NUMERIC_CLASSES = 20
_MOST_CELLS_PER_ROW = 4  # a contingency table may leave out its empty cells
Types = Callable[[TableChunk, Collection[str]], Table]


def table_source(
    table: Table | ChunkedTable, roles: Roles, columns: ColumnSelection, needs_all: bool
) -> Source:
    """Unless it `needs_all` the columns, a stream leaves out those with too many spellings."""
    target = Target.among(str(roles.target), table.names)
    header = table if isinstance(table, Table) else Table.of_names(table.names, table.origin)
    for name in (
        *target.columns,
        *roles.carried_columns,
        *roles.ignore,
        *roles.categorical,
        *columns,
    ):
        if name != target.name or target.expression is None:
            header.require(name)
    if target.name in roles.design_columns:
        raise InputError(f"The target {target.name!r} cannot also be a weight, offset or group.")
    if isinstance(table, Table):
        # An ignored column can still tell which rows are copies.
        table = table.owning([*target.columns, *roles.carried_columns, *columns], roles.ignore)
        if target.expression is not None and not target.counts:
            target.levels(table, is_whole=True)  # for its refusals
        every = LevelSummary.of(_classes(table, roles), None)
        _require_classes(every.cells, len(table), roles)
        source = Source.of(roles, columns, _usable_rows(table, roles))
        source = replace(source, spread=partial(evenly, table))
    else:
        every, source = _streamed(table, roles, columns, needs_all)
    is_lost = (every.counts > 0)[:-1] & (source.data_summary.classes.counts == 0)[:-1]
    if source.rows.weights is not None and len(source) and is_lost.any():
        raise InputError(f"The weights of class {every.levels[is_lost.argmax()]!r} are all zero.")
    return source.with_present_classes()


def _streamed(
    parts: ChunkedTable, roles: Roles, columns: ColumnSelection, needs_all: bool
) -> tuple[LevelSummary, Source]:
    """Settle the columns' types and take a census. Also count the classes of all rows."""
    target = Target.among(str(roles.target), parts.names).columns
    fixed = list(dict.fromkeys([*target, *roles.carried_columns]))
    as_levels = {name for wanted in (target, columns) for name in wanted if wanted[name]}
    settled = TypedChunks(parts, list(dict.fromkeys([*fixed, *columns])), as_levels)
    for name in settled.too_many_levels:
        if needs_all or columns.get(name, True):
            raise InputError(f"Column {name!r} has over a million different texts, the limit.")
    columns = {name: columns[name] for name in columns if name not in settled.too_many_levels}
    names = [*fixed, *columns]
    places = spread_over(settled.n_rows, subsample_size(len(names), parts.budget))
    survey = partial(_survey, settled.types, roles, columns, places)
    every, data_summary, sample = settled.chunks(names).reduce(survey)
    _require_classes(every.cells, settled.n_rows, roles)
    rows = _usable_rows(settled.types(concat_chunks(sample)).owning(names), roles)
    rows.typed(columns)  # for the remarks on how they were read

    def read(wanted: Collection[str]) -> Chunks:
        return settled.chunks([*fixed, *wanted]).map(partial(_rows, settled.types, roles, wanted))

    source = Source(roles, columns, rows, data_summary, read, settled.sample)
    left_out = (IdentifierColumn(columns=(name,)) for name in settled.too_many_levels)
    return every, source.with_notes(*settled.notes, *left_out)


def _rows(types: Types, roles: Roles, trusted: Collection[str], piece: TableChunk) -> Observations:
    return _usable_rows(types(piece, trusted), roles)


def _survey(
    types: Types, roles: Roles, columns: ColumnSelection, places: Ints, piece: TableChunk
) -> tuple[LevelSummary, DataSummary, list[TableChunk]]:
    table = types(piece, columns)
    outcome = _classes(table, roles)
    _require_classes(outcome, math.inf, roles)
    data_summary = DataSummary.of(columns, _usable_rows(table, roles))
    for name, column in data_summary.columns.items():
        if isinstance(column, NumberSummary) and np.isinf(column.extremes.values).any():
            piece.table().numbers(name)  # refuses it, with its place
    return LevelSummary.of(outcome, None), data_summary, rows_at(places, piece)


def _shares(outcome: Levels, roles: Roles) -> Floats | None:
    """The shares that the target's levels are, if the weights are their trials."""
    may_be_shares = roles.weights is not None and roles.target not in roles.categorical
    return shares_of(outcome) if may_be_shares else None


def _classes(table: Table, roles: Roles) -> Levels:
    target = Target.among(str(roles.target), table.names)
    if not target.counts and _shares(outcome := target.levels(table), roles) is None:
        return outcome
    return FAILURE_AND_SUCCESS.take(slice(0))


def _usable_rows(table: Table, roles: Roles) -> Observations:
    target, column = (
        Target.among(str(roles.target), table.names),
        roles.weights or roles.sampling_weights,
    )
    are_counts = roles.sampling_weights is None
    weights = None if column is None else read_weights(table, column, are_counts)
    outcome = counted_outcome(target, table) if target.counts else target.levels(table)
    rows = with_design(Observations(table, outcome, weights, are_counts), roles)
    rows = rows.labelled(target.name)
    if target.counts:
        rows = split_counts(rows, target)
    elif (shares := _shares(outcome, roles)) is not None:
        rows = split_shares(rows, shares, target.name)
    if roles.offset is not None:
        is_missing = np.isnan(rows.table.numbers(roles.offset))
        rows = rows.without(is_missing, DropCause("missing_offset", (roles.offset,)))
    return grouped(rows, roles)


def weights_in_force(table: Table | ChunkedTable, keywords: Mapping[str, Any]) -> dict[str, str]:
    """The keyword for the weight that a file was saved with, unless the user's keywords decide.

    Fractions are a survey's weights. Whole numbers count cases if the rows are the cells of a
    contingency table; beside other rows they could be either, and are refused.
    """
    column = table.origin.weights
    if column is None or not isinstance(table, Table):
        return {}
    ignored = keywords.get("ignore") or ()
    is_ignored = column == ignored if isinstance(ignored, str) else column in ignored
    if is_ignored or keywords.get("weights") or keywords.get("sampling_weights"):
        return {}
    weights = table.cells(column).numbers().values
    if keywords.get("strata") or (weights % 1 > 0).any():
        return {"sampling_weights": column}
    if (weights == 1).all() or _is_contingency_table(table, column):
        return {"weights": column}
    raise InputError(
        f"{table.origin.title} is weighted by {column!r}, whose whole numbers could count cases or "
        f"be a survey's weights. Name the column in {option('weights')} or in "
        f"{option('sampling_weights')}, or in {option('ignore')} to count each row once."
    )


def _is_contingency_table(table: Table, counts: str) -> bool:
    """Whether each row is another combination of the other columns' few values."""
    factors = [table.cells(name).levels(()) for name in table.names if name != counts]
    combinations = math.prod(len(factor.levels) for factor in factors)
    if not factors or combinations > _MOST_CELLS_PER_ROW * len(table):
        return False
    if any(len(factor.levels) == len(table) > 2 for factor in factors):  # it identifies people
        return False
    distinct_rows = np.unique(np.column_stack([factor.codes for factor in factors]), axis=0)
    return len(distinct_rows) == len(table)


def read_weights(table: Table, column: str, counts: bool) -> Floats:
    """A column of weights, which must be whole if they are `counts`."""
    weights = table.numbers(column)
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        raise InputError(
            f"Weights cannot be negative, but {column!r} is {weights[row]:g} in {table.where(row)}."
        )
    if counts and (fractional := weights % 1 > 0).any():
        row = int(fractional.argmax())
        raise InputError(
            f"{option('weights')} are counts, but {column!r} is {weights[row]:g} in "
            f"{table.where(row)}. Survey weights go in {option('sampling_weights')}."
        )
    return weights


def _require_classes(outcome: Levels, n_rows: float, roles: Roles) -> None:
    """Refuse a target whose values do not look like classes, or are too many."""
    target, count = roles.target, len(outcome.labels)
    numeric = all(isinstance(label, int | float) for label in outcome.labels)
    fractional = numeric and any(float(label) % 1 for label in outcome.labels)
    continuous = (numeric and count > _MOST_NUMERIC_CLASSES) or (fractional and count > 2)
    are_shares = count > 2 and shares_of(outcome) is not None
    continuous |= are_shares
    identifies = count > max(_MOST_NUMERIC_CLASSES, n_rows / 2)
    if (continuous or identifies) and target not in roles.categorical:
        advice = f"If these are classes, name the target in {option('categorical')}."
        if are_shares:
            advice += f" If they are shares, give their trials in {option('weights')}."
        elif continuous:
            advice += (
                f" For counts, give their {option('trials')}; for a scale, "
                f"{option('multiclass', 'ordinal')}."
            )
        raise InputError(
            f"The target {target!r} looks {'continuous' if continuous else 'like an identifier'}: "
            f"it has {count:,} distinct values, such as {listed(outcome.levels[:3])}. Logistic "
            f"regression predicts classes. {advice}"
        )
    if count > MOST_CLASSES:
        raise InputError(
            f"The target {target!r} has {count:,} classes; the limit is {MOST_CLASSES:,}."
        )
