"""The units of independence among an estimator's rows, and folds that respect them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import StratifiedKFold

from ogive.arrays import Array, Floats, Ints
from ogive.design.device import to_host
from ogive.errors import InputError
from ogive.estimators.targets import distinct_labels, sample_weights
from ogive.estimators.training import Training
from ogive.fitting.path import Fold
from ogive.fitting.repeats import find_units
from ogive.fitting.units import Units
from ogive.tables import Numbers, Table

Finder = Callable[[list[Array], Ints, Floats], Units]


def units_of(
    training: Training, sample_weight: Any, groups: Any = None, find: Finder = find_units
) -> Units:
    """The `groups`, or else the observations that are not copies. Whole weights are counts."""
    labels = training.labels
    weights = sample_weights(to_host(sample_weight), len(labels))
    are_counts = not (weights % 1).any()
    counts = weights if are_counts else np.sign(weights)
    if groups is not None:
        return Units.of_clusters(labels, counts, _numbered(groups, len(labels)))
    units = find(_columns(training.source), labels, counts)
    is_grouped = units.has_copies or units.are_clusters
    return units if are_counts or is_grouped else Units.of_rows(labels, counts)


def _numbered(groups: Any, n_rows: int) -> Ints:
    groups = np.asarray(to_host(groups))
    if groups.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows but groups has shape {groups.shape}.")
    try:
        return distinct_labels(groups)[1].astype(np.intp)
    except InputError:
        raise InputError("groups has missing values, or values of mixed types.") from None


def _columns(source: Any) -> list[Array]:
    if isinstance(source, Table):
        cells = map(source.column, source.names)
        return [column.values if isinstance(column, Numbers) else column.codes for column in cells]
    if issparse(source):  # a random projection stands for the columns, which can be millions
        return [source @ np.random.default_rng(0).random(source.shape[1])]
    return list(np.asarray(to_host(source)).T)


def stratified_folds(units: Units, count: int, random_state: Any) -> Iterator[Fold]:
    """scikit-learn's stratified folds, of the units; fewer if no class has so many.

    Unless rows are copies or share out their counts, they are its folds of the rows.
    """
    has_counts = units.counts.max() > 1
    if (units.are_rows and units.sizes.max() == 1) or not (units.has_copies or has_counts):
        units = Units.of_rows(units.labels[units.groups], np.ones(len(units.groups)))
    if random_state is None and units.sizes.max() > 1:
        random_state = 0  # equal rows stand together, and would leave together
    count = min(count, max(2, int(np.bincount(units.labels, units.sizes).max())))
    splitter = StratifiedKFold(count, shuffle=random_state is not None, random_state=random_state)

    def deal(labels: Ints) -> Ints:
        fold = np.empty(len(labels), np.intp)
        for k, (_, test) in enumerate(splitter.split(labels, labels)):
            fold[test] = k
        return fold

    chances: Floats = np.full(count, 1 / count)
    return (Fold.of_counts(tested, units.counts) for tested in units.split(deal, chances, 0))
