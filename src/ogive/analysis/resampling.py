"""Holdouts, folds and bootstrap samples. All are seeded, and keep units of independence whole."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ogive.analysis.observations import Columns, Observations
from ogive.analysis.options import CROSS_VALIDATED, Options
from ogive.analysis.units import on_copies, units_of, without_row_labels
from ogive.arrays import Floats, Ints
from ogive.errors import InputError, option
from ogive.fitting.path import Fold
from ogive.fitting.units import Units

FOLDS = 5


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
    fold[_by_class(seed, labels)] = np.arange(len(labels)) % FOLDS
    return fold


def _noun(units: Units, options: Options) -> str:
    if options.cluster:
        return "clusters"
    return "different rows" if units.has_copies else "observations" if options.weights else "rows"


def split(
    rows: Observations, columns: Columns, options: Options
) -> tuple[Observations, Observations | None]:
    """Training and held-out rows, with the same share of every class.

    A row of counts can be in both, with some of its observations in each.
    """
    if (fraction := options.holdout) is None:
        return rows, None
    units = units_of(rows, without_row_labels(rows.cells(columns)), options)
    if not (units.has_copies or options.cluster):
        # Models of different columns are then compared on the same rows.
        units = Units.of_rows(rows.outcome.codes, units.counts)
    chances = np.array([1 - fraction, fraction])
    kept, held = units.split(partial(_held, fraction, options.seed), chances, options.seed)
    if not held.any():
        what = f"{len(units):,} {_noun(units, options)}"
        raise InputError(f"{option('holdout', fraction)} of {what} leaves none to hold out.")
    rows.remarks.extend(on_copies(units, options, "A row's copies are held out with it."))

    def part(counts: Floats) -> Observations:
        counted = replace(rows, weights=counts) if options.weights else rows
        return counted.take(np.flatnonzero(counts))

    return part(kept).with_present_classes(), part(held)


def rows_in_either(rows: Observations, held: Observations | None) -> int:
    """How many rows were trained on, held out, or both."""
    if held is None:
        return len(rows)
    return len(held) + int(np.isin(rows.table.places(), held.table.places(), invert=True).sum())


def folds(units: Units, options: Options) -> Iterator[Fold]:
    """Stratified folds."""
    if len(units) < FOLDS:
        what = _noun(units, options)
        raise InputError(
            f"{CROSS_VALIDATED} needs {FOLDS} {what} or more, and there are {len(units)}."
        )
    parts = units.split(partial(_in_turn, options.seed), np.full(FOLDS, 1 / FOLDS), options.seed)
    return (Fold.of_counts(tested, units.counts) for tested in parts)


def bootstrap_weights(
    rows: Observations, units: Units, options: Options, seed: int
) -> Iterator[Floats]:
    """Endless samples of the units with replacement, as the rows' weights."""
    rng = np.random.default_rng(seed)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if not (units.has_copies or options.cluster):
        units = Units.of_rows(rows.outcome.codes, units.counts)
    while True:
        yield weights * units.resampled(rng)
