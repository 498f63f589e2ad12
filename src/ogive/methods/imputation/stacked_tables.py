"""Completed tables that another program imputed, and stacked in one file."""

import re
from dataclasses import replace

import numpy as np

from ogive._util.arrays import Ints
from ogive._util.errors import InputError
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import Source
from ogive.model.preparation_notes import UnimputedTable
from ogive.model.terms.formula.target import Target
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.table import Table

#: What mice, SPSS, Stata's mi and ice, and SAS call the imputation's number, in lower case.
#: In each of them, the table before imputation is numbered 0.
_PROGRAMS_NAMES = (".imp", "imputation_", "_mi_m", "_mj", "_imputation_")
#: Names that such a column may have been given by hand, or by a program that tidies names.
_OTHER_NAMES = re.compile(r"x?[\W_]*(imp|imputation|mi_m)[\W_]*(id|no|nr|num|number)?", re.I)
_STATA_ROW = "_mi_id"
#: The programs' other columns, which number the rows or mark the incomplete ones.
BOOKKEEPING = (".id", _STATA_ROW, "_mi_miss", "_mi")


def imputation_column(
    table: Table | ChunkedTable, request: FitRequest, roles: Roles, formula: str
) -> str | None:
    """The column, if any, which shows that the table is a stack of imputations.

    A program's own name for it is enough. Under a similar name, each of its values must also have
    the same outcomes in the same order. A column that has another role is not one; nor is one that
    is ignored where nothing could be pooled, in a stream or a fit for prediction.
    """
    taken = {roles.target, *roles.carried_columns}
    if request.is_penalised or not isinstance(table, Table):
        taken |= {*roles.ignore}
    for name in table.names:
        is_programs = name.lower() in _PROGRAMS_NAMES
        if name in taken or not (is_programs or _OTHER_NAMES.fullmatch(name)):
            continue
        if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", formula):
            continue
        if not isinstance(table, Table):  # whose rows are yet to be read
            if is_programs:
                return name
            continue
        tables = _rows_by_number(table, name)
        if len(tables) > 1 and (is_programs or _share_outcomes(table, roles, [*tables.values()])):
            return name
    return None


def _rows_by_number(table: Table, column: str) -> dict[str, Ints]:
    """The rows of each level of a column."""
    numbers = table.levels(column)
    counts = np.bincount(numbers.codes + 1)
    _, *each = np.split(np.argsort(numbers.codes, kind="stable"), counts.cumsum()[:-1])
    return {level: rows for level, rows in zip(numbers.levels, each, strict=False) if len(rows)}


def _share_outcomes(table: Table, roles: Roles, tables: list[Ints]) -> bool:
    """Whether the last two tables have the same outcomes, and too many for that to be chance."""
    columns = Target.among(str(roles.target), table.names).columns
    if len({len(rows) for rows in tables}) > 1 or not columns.keys() <= set(table.names):
        return False
    outcomes = np.column_stack([table.levels(name).codes for name in columns])
    last = outcomes[tables[-1]]
    changes = np.count_nonzero(np.diff(last, axis=0))
    return bool(changes >= 10) and np.array_equal(last, outcomes[tables[-2]])


def completed_tables(source: Source) -> list[Source]:
    """One for each number in the column of imputations; without that, just the source."""
    if (column := source.roles.imputations) is None:
        return [source]
    places = _rows_by_number(source.rows.table, column)
    dropped = {why: count // len(places) for why, count in source.rows.dropped.items()}

    def table_of(rows: Ints) -> Source:
        return source.with_rows(replace(source.rows.take(rows), dropped=dropped))

    first, *others = sorted(places, key=lambda number: not _is_zero(number))
    if others and _is_zero(first):
        original, imputed = table_of(places[first]), table_of(places[others[0]])
        if column.lower() in _PROGRAMS_NAMES or _known_cells(original) < _known_cells(imputed):
            before = places.pop(first)
            if _STATA_ROW in source.roles.ignore:
                places = {k: _with_unchanged(source.rows, before, v) for k, v in places.items()}
            source = source.with_notes(UnimputedTable(columns=(column,)))
    names = list(places)
    tables = [table_of(rows) for rows in places.values()]
    if len(tables) < 2:
        raise InputError(f"Pooling needs two imputations or more, and {column!r} numbers one.")
    sizes = [table.data_summary.n_table_rows for table in tables]
    if (other := next((k for k, size in enumerate(sizes) if size != sizes[0]), None)) is not None:
        raise InputError(
            f"The imputations in {column!r} are of unequal size: {names[0]!r} has {sizes[0]:,} "
            f"usable rows, and {names[other]!r} has {sizes[other]:,}. Each must be the whole table."
        )
    return [table.with_present_classes() for table in tables]


def _is_zero(number: str) -> bool:
    """SPSS gives the number 0 a label."""
    return number.lower() in ("0", "original data")


def _with_unchanged(rows: Observations, original: Ints, imputed: Ints) -> Ints:
    """An imputation's rows, and the original ones that it lacks, in the order of their numbers.

    Stata's style mlong repeats only the rows that were incomplete.
    """
    numbers = rows.table.numbers(_STATA_ROW)
    whole = np.append(imputed, original[~np.isin(numbers[original], numbers[imputed])])
    return whole[np.argsort(numbers[whole], kind="stable")]


def _known_cells(source: Source) -> int:
    return len(source) + sum(column.n_observed for column in source.summaries.values())
