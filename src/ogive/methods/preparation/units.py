"""The units of independence among some rows, and what to say about them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from ogive._util.arrays import Array, Ints
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.methods.duplicates import find_units, units_after_joins
from ogive.methods.independent_units import Units
from ogive.methods.preparation.observations import Observations, Roles
from ogive.model.preparation_notes import RepeatedRows
from ogive.numerics.matrices.foreign import to_host
from ogive.tables.columns import Levels, Numbers
from ogive.tables.sparse import SparseTable
from ogive.tables.table import Table

_MOST_KEY_SHARE = 0.05  # of the rows, that one value of an identifier may have


def units_of(rows: Observations, typed: Mapping[str, Numbers | Levels], roles: Roles) -> Units:
    """The clusters, or else the observations that are not copies in these columns and the class."""
    labels, counts = rows.labels, rows.counts
    if (clusters := rows.numbered_clusters()) is not None:
        return Units.of_clusters(labels, counts, clusters)
    if isinstance(rows.cells, SparseTable) and not typed:
        units = find_units(_columns_of(rows.cells.matrix()), labels, counts)
    elif isinstance(rows.cells, Table):
        units = _in_table(rows, [cell_values(column) for column in typed.values()], roles)
    else:
        units = find_units(_columns_of(rows.cells), labels, counts)
    if rows.are_counts or units.has_copies or units.are_clusters:
        return units
    return Units.of_rows(labels, counts)  # equal rows differ in their weights


def cell_values(column: Numbers | Levels) -> Array:
    """What tells a column's cells apart."""
    return column.values if isinstance(column, Numbers) else column.codes


def _columns_of(matrix: Any) -> list[Array]:
    if issparse(matrix):  # a random projection stands for the columns, which can be millions
        return [matrix @ np.random.default_rng(0).random(matrix.shape[1])]
    return list(np.asarray(to_host(matrix)).T)


def _in_table(rows: Observations, columns: list[Array], roles: Roles) -> Units:
    if roles.offset is not None:
        columns.append(rows.table.numbers(roles.offset))
    units = units_after_joins(columns, rows.labels, rows.counts)
    # Where rows may be equal by chance, an identifier that was copied with them tells.
    if (
        units.sizes.max() > 1
        and rows.repeats is None
        and not roles.weights
        and (keys := list(_keys(rows.table, roles)))
    ):
        keyed = find_units([*keys, *columns], rows.labels, rows.counts)
        return keyed if keyed.has_copies else units
    return units


def _keys(table: Table, roles: Roles) -> Iterator[Ints]:
    """The ignored columns that could identify a row before it was copied."""
    for name in roles.ignore:
        with suppress(InputError):  # an ignored column need not be readable
            texts = table.text(name).hash().to_numpy()
            _, codes, counts = np.unique(texts, return_inverse=True, return_counts=True)
            if 1 < counts.max() <= _MOST_KEY_SHARE * len(codes):
                yield codes


def notes_on_copies(
    units: Units, roles: Roles, step: Literal["folds", "holdout", "search", "scorecard"]
) -> list[Diagnostic]:
    """A note on any copies among the rows, which a `step` of the fit has kept together."""
    if not (units.has_copies or (units.are_clusters and not roles.groups_rows)):
        return []
    return [RepeatedRows(float(units.counts.sum()), len(units), step)]
