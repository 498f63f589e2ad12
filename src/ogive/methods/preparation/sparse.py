"""How the features of a sparse table enter a model: as columns, or as the matrix that they are."""

from dataclasses import replace
from typing import Literal

from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.methods.preparation.observations import ColumnSelection, Roles
from ogive.methods.preparation.source import Source
from ogive.methods.preparation.spec import CrossValidated, FitRequest, Penalised
from ogive.model.preparation_notes import KeptSparse
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.matrix import Matrix
from ogive.tables import limits
from ogive.tables.sparse import SparseTable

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
