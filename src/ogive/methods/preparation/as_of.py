"""The option `as_of` in a fit: which rows it can serve, and what it refuses.

Dates become days before in one place, `Observations.typed`, from which every method takes its
predictors. A target or a holdout's period is read from the table itself, and so stays a date.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np

from ogive._util.errors import InputError, option
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import Source
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.formula.syntax import Node, columns_in
from ogive.tables.as_of import AsOf
from ogive.tables.columns import Numbers
from ogive.tables.notes import DropCause


def counting_back(rows: Observations, as_of: AsOf | None) -> Observations:
    """The rows with their dates read as days before `as_of`, less those that have no such date."""
    if as_of is None or as_of.column is None:
        return rows if as_of is None else replace(rows, as_of=as_of)
    cells = rows.table.column(as_of.column)
    day_first = cells.day_first if isinstance(cells, Numbers) else None
    try:
        is_missing = np.isnan(rows.table.dates(as_of.column, day_first))
    except InputError as error:
        raise InputError(f"{option('as_of')} needs a column of dates. {error}") from None
    rows = rows.without(is_missing, DropCause("missing_value", (as_of.column,)))
    return replace(rows, as_of=AsOf(column=as_of.column, day_first=day_first))


def candidate_predictors(roles: Roles, names: Sequence[str]) -> list[str]:
    """The columns that may be predictors without a formula.

    A holdout's period is one only under `as_of`, since its days before can be as useful as any
    other date's. `with_dates_to_count` leaves it out again if it holds no dates.
    """
    return (replace(roles, period=None) if roles.as_of else roles).candidate_predictors(names)


def with_dates_to_count(request: FitRequest, source: Source, written: object) -> Source:
    """The source to fit, unless `as_of`, `written` so by the user, would do nothing or mislead."""
    as_of = source.roles.as_of
    if as_of is None:
        return source
    typed = source.rows.typed(source.columns)
    dates = [name for name, cells in typed.items() if isinstance(cells, Numbers) and cells.as_of]
    if not dates:
        raise InputError(
            f"{option('as_of')} turns dates into the days before {as_of}, but no predictor holds "
            "dates. Write them as dates, such as 2024-01-31, or leave the option out."
        )
    if isinstance(written, str) and written in dates:
        raise InputError(
            f"{option('as_of', written)} is a date, and also the name of a column of dates. "
            f"Rename the column, or write the date as {as_of}T00:00."
        )
    if isinstance(request.terms, Formula):
        for term in request.terms.terms:
            for factor in term:
                _require_one_scale(factor, source, dates, as_of)
    elif (period := source.roles.period) in source.columns and period not in dates:
        return source.with_columns({k: v for k, v in source.summaries.items() if k != period})
    return source


def _require_one_scale(factor: Node, source: Source, dates: list[str], as_of: AsOf) -> None:
    """Refuse a formula's factor that mixes days before with a day of the calendar."""
    columns = columns_in(factor, source.columns)
    counted_back = [name for name in columns if name in dates]
    on_calendar = [*_date_constants(factor), *(name for name in as_of.columns if name in columns)]
    if counted_back and on_calendar:
        raise InputError(
            f"With {option('as_of')}, {counted_back[0]!r} is already a number of days before "
            f"{as_of}, so {factor.text} cannot set it against the date {on_calendar[0]!r}. "
            "Use the column alone, or compare it with a number of days."
        )


def _date_constants(node: Node) -> Iterator[str]:
    """The texts in an expression that are dates."""
    if node.kind == "text":
        with suppress(ValueError):
            yield date.fromisoformat(node.value).isoformat()
    for child in node.children:
        yield from _date_constants(child)
