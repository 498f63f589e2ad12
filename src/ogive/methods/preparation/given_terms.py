"""A term for every column as it stands, as scikit-learn's users expect.

How the features of a sparse table enter a model: as columns, or as the matrix that they are.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Literal

from ogive._util.errors import DataWarning, InputError, option, warn
from ogive._util.limits import require_memory
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.methods.preparation.request import CrossValidated, FitRequest, Penalised
from ogive.methods.preparation.source import Source
from ogive.model.preparation_notes import KeptSparse
from ogive.model.terms.default_terms import column_terms, number_terms, with_powers
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import Policy
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.matrix import Features, Matrix
from ogive.tables import limits
from ogive.tables.sparse import SparseTable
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


# Up to so many features are worth making columns of, if their cells are few or a tenth are filled.
_FEW_FEATURES, _FEW_CELLS = 1000, 10_000_000
_CELL_BYTES = 24


def require_named_features(table: SparseTable, what: str) -> None:
    """Refuse `what`, which needs the features as columns, if they are too many."""
    if not table.has_columns:
        raise InputError(
            f"{what} needs the features as columns, which is limited to "
            f"{limits.MAX_NAMED_FEATURES:,}, and there are {len(table.used):,}. To keep them "
            f"sparse, fit the target 'label' on them all with a penalty, such as {option('C', 1)}."
        )


def sparse_route(
    table: SparseTable, request: FitRequest, roles: Roles, columns: ColumnSelection
) -> tuple[FitRequest, ColumnSelection]:
    """The specification and the columns. Under a plain penalty, a large matrix stays whole."""
    # A query's number says which rows belong together, and measures nothing.
    if request.terms == "decided" and "qid" not in roles.categorical:
        columns = {name: columns[name] for name in columns if name not in table.described}
    most_cells = max(_FEW_CELLS, 10 * table.n_entries)
    is_small = len(table.used) <= _FEW_FEATURES and len(table) * len(table.used) <= most_cells
    if what := _needs_columns(table, request, roles):
        require_named_features(table, what)
    elif not is_small:
        return replace(request, terms="sparse"), {}
    require_memory(_CELL_BYTES * len(table) * len(columns), "Making columns of the sparse features")
    return request, columns


def _needs_columns(table: SparseTable, request: FitRequest, roles: Roles) -> str | None:
    named = [
        roles.target,
        *roles.carried_columns,
        *roles.ignore,
        *roles.categorical,
        *request.reference,
    ]
    if others := [name for name in named if name not in table.described]:
        return f"Naming {others[0]!r}"
    if isinstance(request.terms, Formula):
        return "A formula"
    if not request.is_penalised:
        return "A fit with standard errors"
    if request.degree > 1 or not isinstance(request.method, Penalised | CrossValidated):
        return "Bending the boundary"
    if roles.weights or roles.offset or "qid" in roles.categorical:
        return "That use of 'qid'"
    return None


def sparse_terms(source: Source) -> tuple[Source, Matrix]:
    """A term for every index up to the highest."""
    used = source.rows.cells.used
    first: Literal[0, 1] = 1 if used[0] else 0
    return source.with_notes(KeptSparse(len(used))), Matrix(int(used[-1]) + 1 - first, first)
