"""Holdouts, cross-validation folds and bootstrap samples for `ogive.fit`.

What is drawn is not rows but independent units (`Units`): a cluster is one unit, and so is a row
with its duplicates, while a row with a frequency weight may be many. A unit is never split between
training and testing. Random holdouts and folds are stratified by class, and every draw is seeded.

A `Source` is a table's usable rows, with the roles of its columns. Functions that take `tables` get
one for each imputation, which is usually just one.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import InputError, option
from ogive.methods.independent_units import Units
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.row_groups import cell_values, notes_on_copies, units_of
from ogive.methods.preparation.source import Source
from ogive.model.families.memberships import renumbered
from ogive.model.preparation_notes import HeldOutAfter, HoldoutOfImputations
from ogive.solve.cross_validation import Fold, usable_folds
from ogive.tables.columns import Levels, Numbers
from ogive.tables.notes import DropCause

N_FOLDS: Final = 5


def _shuffled_by_class(seed: int, labels: Ints) -> Ints:
    """Order the units by their classes `labels`, and at random within each class."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")]


def _assign_holdout(fraction: float, seed: int, labels: Ints) -> Ints:
    """Draw a `fraction` of each class: 1 for each unit that is held out, and 0 for the others."""
    counts = np.bincount(labels)
    # Rounding the running total keeps the whole as near the fraction as each class is.
    quotas = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0)
    quotas = np.minimum(quotas, counts - 1)  # every class keeps a unit to train on
    rank_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    is_held_out = np.zeros(len(labels), np.intp)
    is_held_out[_shuffled_by_class(seed, labels)] = rank_in_class < np.repeat(quotas, counts)
    return is_held_out


def assign_folds(seed: int, labels: Ints) -> Ints:
    """Deal the units to the folds in turn, class by class, and return each unit's fold."""
    fold = np.empty(len(labels), np.intp)
    fold[_shuffled_by_class(seed, labels)] = np.arange(len(labels)) % N_FOLDS
    return fold


def _units_noun(units: Units, roles: Roles) -> str:
    """What a message calls the units."""
    if roles.groups_rows:
        return "clusters" if roles.cluster else "groups"
    if units.has_copies:
        return "different rows"
    return "observations" if roles.weights else "rows"


def _is_row_label(column: Numbers | Levels) -> bool:
    """Whether a column only names or numbers the rows, and so would hide their duplicates."""
    values = cell_values(column)
    return bool((np.rint(values) == values).all() and np.diff(np.sort(values)).all())


def _units_to_draw(units: Units, source: Source) -> Units:
    """Return the units, or simply the rows where there are no duplicates or clusters to keep whole.

    Units depend on the predictors and rows do not, so models of other columns then get the same
    draws.
    """
    if units.has_copies or source.roles.groups_rows:
        return units
    return Units.of_rows(source.rows.labels, units.counts)


def split_holdout(
    tables: list[Source], fraction: float | None, seed: int
) -> tuple[list[Source], Observations | None]:
    """Hold out the same `fraction` of every class at random; nothing if it is None.

    A row whose weight is a count can be on both sides, with some of its observations in each.

    Returns
    -------
    training : list of Source
        The training rows of each of the `tables`.
    held_out : Observations or None
        The held-out rows of the first table.
    """
    if fraction is None:
        return tables, None
    source = tables[0]
    rows = source.rows
    roles = source.roles
    columns = rows.typed(source.columns)
    informative = {name: column for name, column in columns.items() if not _is_row_label(column)}
    units = _units_to_draw(units_of(rows, informative or columns, roles), source)
    notes = notes_on_copies(units, roles, "holdout")
    if rows.repeats is not None and not roles.groups_rows:
        # The trials in one row of binomial counts may well be alike, so they stay together.
        units = Units.of_clusters(rows.labels, rows.counts, renumbered(rows.table.row_indices()))
        notes = []

    shares = np.array([1 - fraction, fraction])
    assign = partial(_assign_holdout, fraction, seed)
    training_counts, held_out_counts = units.split(assign, shares, seed)
    if not held_out_counts.any():
        what = f"{len(units):,} {_units_noun(units, roles)}"
        raise InputError(f"{option('holdout', fraction)} of {what} leaves none to hold out.")
    if len(tables) > 1:
        _require_aligned(tables)
        notes.append(HoldoutOfImputations())

    def select(rows: Observations, counts: Floats) -> Observations:
        """The rows that have some of their observations on one side, given each row's count."""
        weights = counts if roles.weights else rows.weights
        return replace(rows, weights=weights, dropped={}).take(np.flatnonzero(counts))

    training = []
    for table in tables:
        selected = table.with_notes(*notes).with_rows(select(table.rows, training_counts))
        training.append(selected.with_present_classes())
    return training, select(rows, held_out_counts)


def split_holdout_after(tables: list[Source], last: Any) -> tuple[list[Source], Observations]:
    """Hold out the rows whose period, a column of dates or numbers, is after the value `last`.

    Returns the training rows of each of the `tables`, and the held-out rows of the first. A row
    whose period is missing is dropped.
    """
    name = str(tables[0].roles.period)
    training = []
    held_out = []
    for source in tables:
        rows = replace(source.rows, dropped={})
        period = rows.table.column(name)
        if not isinstance(period, Numbers):
            raise InputError(
                f"{option('holdout_after')} needs dates or numbers, and {name!r} is text."
            )
        is_later = period.values > _cutoff(last, name, period.is_date)
        if not 0 < is_later.sum() < np.count_nonzero(~period.is_missing):
            which = "Every" if is_later.any() else "No"
            raise InputError(
                f"{which} row's {name!r} is after {last}, so there is nothing to compare."
            )
        held_out.append(rows.take(np.flatnonzero(is_later)))
        earlier = rows.take(np.flatnonzero(~is_later))
        earlier = earlier.without(period.is_missing[~is_later], DropCause("missing_value", (name,)))
        source = source.with_notes(HeldOutAfter(str(last), columns=(name,)))
        training.append(source.with_rows(earlier).with_present_classes())
    return training, held_out[0]


def _cutoff(value: Any, name: str, is_date: bool) -> float:
    """Read the last training value of the column `name` as a number.

    A date may be a year, a month or a day. It becomes its last moment, in days since 1970.
    """
    try:
        if not is_date:
            return float(value)
        next_start = np.datetime64(value if isinstance(value, date) else str(value)) + 1
        return float((next_start - np.datetime64(0, "s")) / np.timedelta64(1, "D")) - 1e-9
    except (TypeError, ValueError):
        kind = "dates, such as 2024-01-31 or 2024-01" if is_date else "numbers"
        raise InputError(f"The values of {name!r} are {kind}, and {value!r} is not one.") from None


def _require_aligned(tables: list[Source]) -> None:
    """Raise InputError unless the imputed tables seem to have their rows in the same order.

    Most values were never missing, so in the same order some varying column agrees throughout.
    """

    def column_values(source: Source) -> list[Array]:
        return [source.rows.labels, *map(cell_values, source.rows.typed(source.columns).values())]

    first = column_values(tables[0])
    for other in tables[1:]:
        pairs = zip(first, column_values(other), strict=True)
        if not any(np.array_equal(ours, theirs) and np.ptp(ours) for ours, theirs in pairs):
            raise InputError(
                f"{option('holdout')} must hold out the same rows of every imputation, so they "
                "must all have their rows in the same order, and some complete column."
            )


def rows_in_either(rows: Observations, held: Observations) -> int:
    """Count the table's rows that were trained on, held out, or both."""
    return len(np.union1d(rows.table.row_indices(), held.table.row_indices()))


def folds(seed: int, source: Source) -> tuple[Iterator[Fold], Units]:
    """Make the stratified folds for ``C="cv"``. Also returns the units that they keep whole."""
    units = source.units
    if len(units) < N_FOLDS:
        what = _units_noun(units, source.roles)
        raise InputError(
            f"{option('C', 'cv')} needs {N_FOLDS} {what} or more, and there are {len(units)}."
        )
    shares = np.full(N_FOLDS, 1 / N_FOLDS)
    test_counts = units.split(partial(assign_folds, seed), shares, seed)
    return usable_folds(test_counts, units.counts, source.rows.labels, source.rows.weights), units


def bootstrap_weights(source: Source, seed: int) -> Iterator[Floats]:
    """Draw the units with replacement, without end. Each sample is a weight for every row."""
    rng = np.random.default_rng(seed)
    units = _units_to_draw(source.units, source)
    weights = 1.0 if source.rows.weights is None else source.rows.weights
    while True:
        yield weights * units.resampled(rng)
