"""Which rows belong together: in clusters, a survey's sampling units, matched sets or groups.

The units of independence among some rows, and what to say about them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from ogive._util.arrays import Array, Ints
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.duplicates import find_units, units_after_joins
from ogive.methods.independent_units import Units
from ogive.methods.preparation.observations import Observations, Roles
from ogive.model.families.memberships import is_nested, renumbered
from ogive.model.preparation_notes import RepeatedRows
from ogive.numerics.matrices.foreign import to_host
from ogive.tables.columns import Levels, Numbers
from ogive.tables.formatting import listed
from ogive.tables.notes import DropCause, DropReason
from ogive.tables.sparse import SparseTable
from ogive.tables.table import Table


def _combined(columns: Sequence[Ints]) -> Ints:
    """A code from 0 for each combination of some codes, and -1 where any is a gap."""
    present, codes = np.min(columns, axis=0) >= 0, np.zeros(len(columns[0]), np.intp)
    for k, column in enumerate(columns if present.any() else ()):
        own = codes[present] * (int(column.max()) + 1) + column[present]
        codes[present] = np.unique(own, return_inverse=True)[1] if k else renumbered(own)
    return np.where(present, codes, -1)


def with_design(rows: Observations, roles: Roles) -> Observations:
    """Given all of a table's rows, since a sampling unit counts even if its own are dropped."""
    table = rows.table
    clusters = None if roles.cluster is None else table.levels(roles.cluster).codes
    if roles.strata is None:
        return replace(rows, clusters=clusters)
    strata = table.levels(roles.strata)
    units = _combined([strata.codes, _row_numbers(table, roles) if clusters is None else clusters])
    of_unit = np.empty(units.max() + 1, np.intp)
    of_unit[units[units >= 0]] = strata.codes[units >= 0]
    if lonely := [strata.levels[k] for k in np.flatnonzero(np.bincount(of_unit) == 1)]:
        unit = "row" if roles.cluster is None else f"cluster of {roles.cluster!r}"
        which = f"strata {listed(lonely)} each have" if lonely[1:] else f"stratum {lonely[0]!r} has"
        raise InputError(
            f"In {roles.strata!r}, the {which} only one {unit}, which shows no variance. Merge "
            "such a stratum with a similar one."
        )
    return replace(rows, clusters=units, strata=of_unit)


def _row_numbers(table: Table, roles: Roles) -> Ints:
    """Each row's place within its imputation, or else in the table."""
    numbers = np.arange(len(table))
    if roles.imputations is not None:
        codes = table.levels(roles.imputations).codes
        order = np.argsort(codes, kind="stable")
        numbers[order] = numbers - np.searchsorted(codes[order], codes[order])
    return numbers


def grouped(rows: Observations, roles: Roles) -> Observations:
    """The rows that have all their groups, with the units that resampling must keep whole."""
    reasons: dict[str | None, DropReason] = {
        roles.imputations: "missing_imputation",
        roles.strata: "missing_stratum",
        roles.cluster: "missing_cluster",
        roles.matched: "missing_set",
    }
    for column in chain(*roles.groups):
        reasons[column] = "missing_group"
    for name, reason in reasons.items():
        if name is not None:
            rows = rows.without(rows.table.levels(name).is_missing, DropCause(reason, (name,)))
    if not len(rows):
        return rows
    if roles.matched is not None:
        return _in_sets(rows, roles, rows.table.levels(roles.matched).codes)
    if not roles.groups:
        return rows
    return replace(rows, clusters=independent_groups(rows.table, roles.groups))


def independent_groups(table: Table, groupings: Sequence[Sequence[str]]) -> Ints:
    """Each row's outermost group, given the columns of each grouping; -1 for a row without one.

    Crossed groups cannot all be kept whole, so the most numerous and those around them are.
    """
    each = [_combined([table.levels(name).codes for name in names]) for names in groupings]
    units, *others = sorted(each, key=lambda codes: -codes.max())
    for codes in others:
        units = codes if is_nested(units + 1, codes) else units
    return units


def _in_sets(rows: Observations, roles: Roles, sets: Ints) -> Observations:
    if not rows.are_counts and rows.weights is not None and not is_nested(sets, rows.weights):
        raise InputError(
            f"A matched set is sampled as a whole, so {option('sampling_weights')} must be the "
            f"same throughout each set of {roles.matched!r}."
        )
    if rows.clusters is None or (roles.strata and not roles.cluster):
        if roles.strata:
            raise InputError(
                f"With {option('strata')}, name the matched sets or larger units as "
                f"{option('cluster')}: their rows were not sampled singly."
            )
        return replace(rows, clusters=sets)
    if not is_nested(sets, rows.clusters):
        raise InputError(
            f"Some sets of {roles.matched!r} lie in several clusters of {roles.cluster!r}. If "
            "their labels recur in each cluster, give every set a label of its own."
        )
    return rows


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
