"""Terms for data that are used as they were given, with no column left out and no level pooled.

That is how the scikit-learn estimators treat their X (`given_terms`). It is also how a large sparse
table, such as a LIBSVM file, is fitted: as one matrix (`sparse_terms`). `sparse_route` decides
whether a sparse table stays a matrix, or becomes named columns like any other table's.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Final, Literal

import numpy as np

from ogive._util.errors import DataWarning, InputError, option, warn
from ogive._util.limits import require_memory
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.methods.preparation.request import CrossValidated, FitRequest, Penalised
from ogive.methods.preparation.source import Source
from ogive.model.preparation_notes import KeptSparse
from ogive.model.terms.default_terms import (
    column_terms,
    encoder_of_cells,
    number_terms,
    with_powers,
)
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import Encoder, Policy
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.factors import Category, Factor, Number, Term
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.matrix import Features, Matrix
from ogive.tables import limits
from ogive.tables.columns import Levels
from ogive.tables.sparse import SparseTable
from ogive.tables.summaries import NumberSummary
from ogive.tables.table import Table

_NUMERAL: Final = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


# A sparse table becomes dense columns if it has at most _FEW_FEATURES features, and either at most
# _FEW_CELLS cells or at least a tenth of its cells filled.
_FEW_FEATURES: Final = 1000
_FEW_CELLS: Final = 10_000_000
_CELL_BYTES: Final = 24  # the memory that each dense cell costs, with its copies


def given_terms(request: FitRequest, source: Source) -> Features:
    """A term for every column, or a bare `Matrix` if X has no named columns.

    A missing category becomes a level of its own. A missing number is refused, unless the method
    builds its own terms.
    """
    if not isinstance(source.rows.cells, Table):
        return Matrix(source.rows.cells.shape[1])
    fills_numbers = request.builds_own_terms
    policy = Policy(all_levels=request.is_penalised, fill_numbers=fills_numbers, fill_levels=True)
    if fills_numbers or source.is_streamed:
        terms = _terms_of_summaries(source, policy)
    elif source.rows.table.as_matrix(source.columns) is not None:
        terms = number_terms(source.columns)
    else:
        terms = _terms_of_cells(source, policy)
    _warn_of_numerals(terms, len(source))
    return with_powers(terms, request.degree, request.interactions, len(source.rows))


def _terms_of_summaries(source: Source, policy: Policy) -> Terms:
    """The terms of a table that is streamed, or whose missing numbers are to be filled."""
    summaries = source.summaries
    for name, column in summaries.items():
        if isinstance(column, NumberSummary) and column.n_missing and not policy.fill_numbers:
            source.reduce(partial(_refuse_missing_in_chunk, name), [name])
    return column_terms(summaries, policy, as_typed=summaries)


def _terms_of_cells(source: Source, policy: Policy) -> Terms:
    """The same for any other table, whose numbers are used as they are and need no summaries."""
    rows = source.rows
    encoders: list[Encoder] = []
    factors: list[Factor] = []
    for name, cells in rows.typed(source.columns).items():
        if isinstance(cells, Levels):
            encoders.append(CategoryEncoder.of_cells(name, cells, rows.weights, policy.fill_levels))
            factors.append(Category(name, name, None if policy.all_levels else 0))
        else:
            refuse_missing(rows.table, name)
            encoders.append(encoder_of_cells(name, cells))
            factors.append(Number(name, name))
    return Terms(encoders, [Term([factor]) for factor in factors])


def _refuse_missing_in_chunk(name: str, rows: Observations) -> None:
    refuse_missing(rows.table, name)


def refuse_missing(table: Table, name: str) -> None:
    """Raise InputError, in scikit-learn's words, if a column has a missing value."""
    is_missing = table.column(name).is_missing
    if np.count_nonzero(is_missing):
        where = table.where(int(is_missing.argmax()))
        raise InputError(
            f"X contains NaN in column {name!r} ({where}). Drop or fill such values first, or use "
            "ogive.fit, which handles missing values."
        )


def _warn_of_numerals(terms: Terms, n_rows: int) -> None:
    """Warn of measurements held as text: an indicator for nearly every row fits only noise."""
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
    """Decide whether a sparse table is fitted as one matrix or as named columns.

    Returns the request and the predictors to use. A large table under a plain penalty stays a
    matrix: the request's terms become "sparse", and there are no named predictors.
    """
    # LIBSVM's query number, `qid`, says which rows belong together, and measures nothing.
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
    """What in the request needs named columns, worded to begin a sentence; None if nothing does."""
    named = [
        roles.target,
        *roles.carried_columns,
        *roles.ignore,
        *roles.only,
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
    """A coefficient for every feature up to the highest index, counted from 0 only if 0 is used."""
    used = source.rows.cells.used
    first_index: Literal[0, 1] = 1 if used[0] else 0
    matrix = Matrix(int(used[-1]) + 1 - first_index, first_index)
    return source.with_notes(KeptSparse(len(used))), matrix
