"""Holdouts, folds and bootstrap samples. All are seeded, and keep clusters whole."""

from collections.abc import Iterator

import numpy as np

from ogive.analysis.observations import Observations
from ogive.analysis.options import Options
from ogive.arrays import Floats, Ints, Mask
from ogive.errors import InputError

FOLDS = 5


def _by_class(labels: Ints, seed: int) -> Ints:
    """The rows class by class, shuffled within each."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")]


def _commonest_classes(labels: Ints, clusters: Ints) -> Ints:
    pairs, counts = np.unique(clusters * (labels.max() + 1) + labels, return_counts=True)
    cluster, label = np.divmod(pairs[np.argsort(counts, kind="stable")], labels.max() + 1)
    commonest = np.empty(clusters.max() + 1, np.intp)
    commonest[cluster] = label  # the last, and so commonest, stays
    return commonest


def _held(labels: Ints, fraction: float, seed: int) -> Mask:
    counts = np.bincount(labels)
    # Rounding the running total keeps the whole as near the fraction as each class is.
    quotas = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    held = np.zeros(len(labels), bool)
    held[_by_class(labels, seed)] = rank < np.repeat(np.minimum(quotas, counts - 1), counts)
    return held


def split(rows: Observations, options: Options) -> tuple[Observations, Observations | None]:
    """Training and held-out rows, with the same share of every class."""
    if options.holdout is None:
        return rows, None
    labels, clusters = rows.outcome.codes, rows.clusters(options.cluster)
    units = labels if clusters is None else _commonest_classes(labels, clusters)
    held = _held(units, options.holdout, options.seed)
    if not held.any():
        what = f"{len(units):,} {'rows' if clusters is None else 'clusters'}"
        raise InputError(f"--holdout {options.holdout:g} of {what} leaves none to hold out.")
    held = held if clusters is None else held[clusters]
    return rows.take(np.flatnonzero(~held)).with_present_classes(), rows.take(np.flatnonzero(held))


def folds(rows: Observations, options: Options) -> Iterator[tuple[Ints, Ints]]:
    """The training and test rows of each stratified fold."""
    labels, clusters = rows.outcome.codes, rows.clusters(options.cluster)
    units = labels if clusters is None else _commonest_classes(labels, clusters)
    if len(units) < FOLDS:
        what = "rows" if clusters is None else "clusters"
        raise InputError(f"-C cv needs {FOLDS} {what} or more, and there are {len(units)}.")
    fold = np.empty(len(units), np.intp)
    fold[_by_class(units, options.seed)] = np.arange(len(units)) % FOLDS
    fold = fold if clusters is None else fold[clusters]
    return ((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS))


def bootstrap_weights(rows: Observations, options: Options, seed: int) -> Iterator[Floats]:
    """Endless samples with replacement, as weights: of clusters, counted observations, or rows."""
    rng, clusters = np.random.default_rng(seed), rows.clusters(options.cluster)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    units = np.arange(len(rows)) if clusters is None else clusters
    count = int(units.max()) + 1
    while True:
        if options.weights and clusters is None:
            yield rng.multinomial(round(weights.sum()), weights / weights.sum()).astype(np.float64)
        else:
            yield weights * np.bincount(rng.integers(0, count, count), minlength=count)[units]
