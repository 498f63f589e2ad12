"""A term for every column as it stands, as scikit-learn's users expect."""

import re
from functools import partial

from ogive._util.errors import DataWarning, InputError, warn
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.source import Source
from ogive.methods.preparation.spec import FitRequest
from ogive.model.terms.default_terms import column_terms, number_terms, with_powers
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import Policy
from ogive.model.terms.matrix import Features, Matrix
from ogive.tables.summaries import NumberSummary
from ogive.tables.table import Table

_NUMERAL = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


def given_terms(request: FitRequest, source: Source) -> Features:
    """Gaps among levels are a level. Among numbers, only the term search takes them."""
    if not isinstance(source.rows.cells, Table):
        return Matrix(source.rows.cells.shape[1])
    table, fills = source.rows.cells, request.builds_own_terms
    if not fills and source.read is None and table.as_matrix(source.columns) is not None:
        terms = number_terms(source.columns)
        return with_powers(terms, request.degree, request.interactions, len(source.rows))
    found = source.summaries
    for name, column in found.items():
        if isinstance(column, NumberSummary) and column.n_missing and not fills:
            source.reduce(partial(_refuse_gaps_among, name), [name])
    policy = Policy(all_levels=request.is_penalised, fill_numbers=fills, fill_levels=True)
    terms = column_terms(found, policy, as_typed=found)
    _warn_of_numerals(terms, len(source))
    return with_powers(terms, request.degree, request.interactions, len(source.rows))


def _refuse_gaps_among(name: str, rows: Observations) -> None:
    refuse_gaps(rows.table, name)


def refuse_gaps(table: Table, name: str) -> None:
    """Refuse a column that has a gap."""
    if (gaps := table.column(name).is_missing).any():
        raise InputError(
            f"X contains NaN in column {name!r} ({table.where(int(gaps.argmax()))}). Drop or fill "
            "such values first, or use ogive.fit, which handles gaps."
        )


def _warn_of_numerals(terms: Terms, n_rows: int) -> None:
    """Measurements held as text would get an indicator for nearly every row, and fit only noise."""
    for name, category in terms.category.items():
        levels = category.levels
        if len(levels) > max(50, n_rows / 2):
            numerals = sum(bool(_NUMERAL.fullmatch(level)) for level in levels)
            if numerals > 0.9 * len(levels):
                warn(
                    f"Column {name!r} holds numbers as text or categories, so each of its "
                    f"{len(levels):,} values gets its own indicator. Convert it to numbers.",
                    DataWarning,
                )
