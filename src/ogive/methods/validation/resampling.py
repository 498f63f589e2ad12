"""Holdouts, folds and bootstrap samples. All are seeded, and keep units of independence whole."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import InputError, option
from ogive.methods.independent_units import Units
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.row_groups import cell_values, notes_on_copies, units_of
from ogive.methods.preparation.source import Source
from ogive.model.families.memberships import renumbered
from ogive.model.preparation_notes import HeldOutAfter, HoldoutOfImputations
from ogive.solve.path import Fold, usable_folds
from ogive.tables.columns import Levels, Numbers
from ogive.tables.notes import DropCause

_FOLDS = 5


def _by_class(seed: int, labels: Ints) -> Ints:
    """The units class by class, shuffled within each."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")]


def _held(fraction: float, seed: int, labels: Ints) -> Ints:
    """1 for each unit that is held out, and 0 for the others."""
    counts = np.bincount(labels)
    # Rounding the running total keeps the whole as near the fraction as each class is.
    quotas = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    held = np.zeros(len(labels), np.intp)
    held[_by_class(seed, labels)] = rank < np.repeat(np.minimum(quotas, counts - 1), counts)
    return held


def _in_turn(seed: int, labels: Ints) -> Ints:
    """Each unit's fold."""
    fold = np.empty(len(labels), np.intp)
    fold[_by_class(seed, labels)] = np.arange(len(labels)) % _FOLDS
    return fold


def _noun(units: Units, roles: Roles) -> str:
    if roles.groups_rows:
        return "clusters" if roles.cluster else "groups"
    return "different rows" if units.has_copies else "observations" if roles.weights else "rows"


def _is_row_label(column: Numbers | Levels) -> bool:
    """Whether it names or numbers the rows, and so would hide their copies."""
    values = cell_values(column)
    return bool((np.rint(values) == values).all() and np.diff(np.sort(values)).all())


def _drawn_whole(units: Units, source: Source) -> Units:
    """Without copies or clusters, the rows: models of other columns then get the same draws."""
    if units.has_copies or source.roles.groups_rows:
        return units
    return Units.of_rows(source.rows.labels, units.counts)


def split(
    tables: list[Source], fraction: float | None, seed: int
) -> tuple[list[Source], Observations | None]:
    """Each imputation's training rows, and the first's held-out ones, with the same share of every
    class. A row whose weight is a count can be in both, with some of its observations in each."""
    if fraction is None:
        return tables, None
    source, rows, roles = tables[0], tables[0].rows, tables[0].roles
    typed = rows.typed(source.columns)
    typed = {name: column for name, column in typed.items() if not _is_row_label(column)} or typed
    units = _drawn_whole(units_of(rows, typed, roles), source)
    notes = notes_on_copies(units, roles, "holdout")
    if rows.repeats is not None and not roles.groups_rows:  # a row's trials may well be alike
        units = Units.of_clusters(rows.labels, rows.counts, renumbered(rows.table.row_indices()))
        notes = []
    chances = np.array([1 - fraction, fraction])
    kept, held = units.split(partial(_held, fraction, seed), chances, seed)
    if not held.any():
        what = f"{len(units):,} {_noun(units, roles)}"
        raise InputError(f"{option('holdout', fraction)} of {what} leaves none to hold out.")
    if len(tables) > 1:
        _require_aligned(tables)
        notes.append(HoldoutOfImputations())

    def part(rows: Observations, counts: Floats) -> Observations:
        weights = counts if roles.weights else rows.weights
        return replace(rows, weights=weights, dropped={}).take(np.flatnonzero(counts))

    trained = (own.with_notes(*notes).with_rows(part(own.rows, kept)) for own in tables)
    return [own.with_present_classes() for own in trained], part(rows, held)


def split_after(tables: list[Source], last: Any) -> tuple[list[Source], Observations]:
    """Each imputation's rows up to the `last` value of the period, and the first's later ones."""
    name, kept, held = str(tables[0].roles.period), [], []
    for source in tables:
        rows = replace(source.rows, dropped={})
        if not isinstance(column := rows.table.column(name), Numbers):
            raise InputError(
                f"{option('holdout_after')} needs dates or numbers, and {name!r} is text."
            )
        is_later = column.values > _end(last, name, column.is_date)
        if not 0 < is_later.sum() < np.count_nonzero(~column.is_missing):
            which = "Every" if is_later.any() else "No"
            raise InputError(
                f"{which} row's {name!r} is after {last}, so there is nothing to compare."
            )
        held.append(rows.take(np.flatnonzero(is_later)))
        earlier = rows.take(np.flatnonzero(~is_later))
        earlier = earlier.without(column.is_missing[~is_later], DropCause("missing_value", (name,)))
        source = source.with_notes(HeldOutAfter(str(last), columns=(name,)))
        kept.append(source.with_rows(earlier).with_present_classes())
    return kept, held[0]


def _end(value: Any, name: str, is_date: bool) -> float:
    """A number; or the last moment of a year, month or day, in days since 1970."""
    try:
        if not is_date:
            return float(value)
        after = np.datetime64(value if isinstance(value, date) else str(value)) + 1
        return float((after - np.datetime64(0, "s")) / np.timedelta64(1, "D")) - 1e-9
    except (TypeError, ValueError):
        kind = "dates, such as 2024-01-31 or 2024-01" if is_date else "numbers"
        raise InputError(f"The values of {name!r} are {kind}, and {value!r} is not one.") from None


def _require_aligned(tables: list[Source]) -> None:
    """Most cells were never missing, so they agree wherever the rows are in the same order."""

    def cells(source: Source) -> list[Array]:
        return [source.rows.labels, *map(cell_values, source.rows.typed(source.columns).values())]

    first = cells(tables[0])
    for other in tables[1:]:
        pairs = zip(first, cells(other), strict=True)
        if not any(np.array_equal(a, b) and np.ptp(a) for a, b in pairs):
            raise InputError(
                f"{option('holdout')} must hold out the same rows of every imputation, so they "
                "must all have their rows in the same order, and some column without gaps."
            )


def rows_in_either(rows: Observations, held: Observations) -> int:
    """How many rows were trained on, held out, or both."""
    return len(np.union1d(rows.table.row_indices(), held.table.row_indices()))


def folds(seed: int, source: Source) -> tuple[Iterator[Fold], Units]:
    """Stratified folds of the units."""
    if len(units := source.units) < _FOLDS:
        what = _noun(units, source.roles)
        raise InputError(
            f"{option('C', 'cv')} needs {_FOLDS} {what} or more, and there are {len(units)}."
        )
    parts = units.split(partial(_in_turn, seed), np.full(_FOLDS, 1 / _FOLDS), seed)
    return usable_folds(parts, units.counts, source.rows.labels, source.rows.weights), units


def bootstrap_weights(source: Source, seed: int) -> Iterator[Floats]:
    """Endless samples of the units with replacement, as the rows' weights."""
    rng, units = np.random.default_rng(seed), _drawn_whole(source.units, source)
    while True:
        yield (1.0 if source.rows.weights is None else source.rows.weights) * units.resampled(rng)
