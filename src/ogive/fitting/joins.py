"""Rows that a one-to-many join repeated, though the columns that it brought tell them apart.

The repeated row, or *parent*, shows as a set of columns whose values recur together, and always
with the same class. Its rows are then a cluster.
"""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Array, Floats, Ints
from ogive.fitting.repeats import find_units
from ogive.fitting.units import Units

_LEAST_PARENTS = 100  # fewer values could settle the class as a rule does
_LEAST_CHILDREN = 1.5  # on average
_MOST_TRIED = 20  # columns
_STRAY_SHARE = 0.02  # of the parents, which may meet another by chance


def units_after_joins(columns: Sequence[Array], labels: Ints, counts: Floats) -> Units:
    """The parents as clusters, if there are any; otherwise the units of `find_units`."""
    units = find_units(columns, labels, counts)
    if (parents := _parents(columns, labels)) is None:
        return units
    firsts = np.unique(parents, return_index=True)[1][parents]
    shared = [c for c in columns if np.array_equal(c[firsts], c, equal_nan=True)]
    if not 1 < len(shared) < len(columns) or not find_units(shared, labels, counts).has_copies:
        return units
    clusters = Units.of_clusters(labels, counts, parents)
    return clusters if _LEAST_CHILDREN * len(clusters) <= len(units) else units


def _parents(columns: Sequence[Array], labels: Ints) -> Ints | None:
    """Split the rows by one column after another, the most varied first, until classes are pure.

    A column that would leave hardly any rows together came with the join.
    """
    most = len(labels) / _LEAST_CHILDREN
    if most < _LEAST_PARENTS:
        return None
    varieties = np.array([len(np.unique(column)) for column in columns])
    order = [j for j in np.argsort(-varieties, kind="stable") if 2 < varieties[j] <= most]
    groups = np.zeros(len(labels), np.int64)
    for j in order[:_MOST_TRIED]:
        codes = np.unique(columns[j], return_inverse=True)[1]
        distinct, finer = np.unique(groups * varieties[j] + codes, return_inverse=True)
        if len(distinct) > most:
            continue
        groups, count = finer, len(distinct)
        strays = len(np.unique(groups * (int(labels.max()) + 1) + labels)) - count
        if count >= _LEAST_PARENTS and strays <= _STRAY_SHARE * count:
            return groups
    return None
