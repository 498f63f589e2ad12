"""Telling copies of a row, as a join makes them, from rows that are equal by chance.

Rows with equal columns share a *pattern*, and those with the same class too share a *cell*. Only
the cells' counts matter, so a table of counts is judged as its expanded table is. docs/auto.md
describes the method.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive.methods.independent_units import Units

_NEGLIGIBLE = 1.02  # a design effect that is not worth allowing for
_MOST_CROWDING = 0.6  # beyond it, nearly any count can arise by chance
_FEW_PATTERNS = 20  # so few values may well recur, even if no other pattern has them
_FEW_CELLS = 20  # so few counts may well be round numbers
# Lone patterns with a smaller share than this of the others' extra rows have them by chance.
_LEAST_SPREAD = 0.35
# Of the patterns that independent outcomes would mix, copies leave at most this share mixed:
# outright, and where chance meetings account for them.
_STRAY_SHARE, _CHANCE_SHARE = 0.05, 0.3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LEAST_PARENTS = 100  # fewer values could settle the class as a rule does
_LEAST_CHILDREN = 1.5  # on average
_MOST_TRIED = 20  # columns
_MIXED_PARENTS = 0.02  # the share of them that may meet another by chance


def find_units(columns: Sequence[Array], labels: Ints, counts: Floats) -> Units:
    """The units among rows that stand for `counts` observations each.

    Columns hold numbers or the codes of levels. The rows of a group are equal in all of them.
    """
    keys, are_single = np.zeros(len(labels), np.uint64), counts.max() <= 1
    for done, column in enumerate(columns, 1):
        keys += _hashed(column, done)
        # A column or two tell most tables' rows apart.
        if are_single and done.bit_count() == 1 and np.diff(np.sort(keys)).all():
            return Units.of_rows(labels, counts)
    n_classes = int(labels.max()) + 1
    pattern_of_row = np.unique(keys, return_inverse=True)[1]
    cell_of_row = pattern_of_row * n_classes + labels
    cells, first, groups = np.unique(cell_of_row, return_index=True, return_inverse=True)
    totals = np.round(np.bincount(groups, counts))
    if totals @ totals < _NEGLIGIBLE * totals.sum():
        return Units.of_rows(labels, counts)

    seen = np.flatnonzero(totals)
    _, heads, patterns = np.unique(cells[seen] // n_classes, return_index=True, return_inverse=True)
    spread = _Patterns(columns, first[seen[heads]], np.bincount(patterns, totals[seen]))
    sizes = np.zeros(len(cells), np.int64)
    sizes[seen] = _sizes(totals[seen].astype(np.int64), patterns, labels[first[seen]], spread)
    if sizes.max() == 1:  # single units keep the table's order
        order = np.argsort(first, kind="stable")
    else:  # which sorting or tallying the rows would change
        places = np.zeros((2, len(cells)), np.uint64)
        places[:, seen] = spread.keys[patterns], spread.lasting_keys()[patterns]
        order = np.lexsort(places)
    units = Units(np.argsort(order)[groups], counts, labels[first[order]], sizes[order])
    if (sizes < totals).any():
        return replace(units, has_copies=True)
    return replace(units, patterns=pattern_of_row, overdispersion=spread.overdispersion())


def _hashed(column: Array, seed: int) -> Array:
    """64 scrambled bits for each value. A row's hash is their sum over the columns."""
    values = np.add(column, 0.0, dtype=np.float64)  # a copy, in which -0 is 0
    values[np.isnan(values)] = np.nan
    bits = values.view(np.uint64)
    bits += np.uint64(seed)
    for _ in range(3):
        bits *= _GOLDEN
        bits ^= bits >> np.uint64(32)
    return bits


class _Patterns:
    """How the patterns, given by a row and the count of each, lie among the possible ones."""

    def __init__(self, columns: Sequence[Array], rows: Ints, counts: Array) -> None:
        self._columns, self._rows, self._counts = columns, rows, counts
        n_patterns, own = len(rows), min(1.0, _FEW_PATTERNS / len(rows))
        #: How many of the patterns would fall on each if the columns were shuffled: near 0 for
        #: measurements, and near 1 where most combinations of levels occur.
        self.crowding = np.full(n_patterns, float(n_patterns))
        #: A hash of each pattern that ignores the columns' units.
        self.keys = np.zeros(n_patterns, np.uint64)
        # If columns are unrelated: each pattern's chance, and that of two rows being equal.
        self._chances, self._meeting, self._fitted = np.ones(n_patterns), 1.0, 1.0
        for ranks, hashes in self._ranked():
            self.keys += hashes
            self.crowding *= ((np.bincount(ranks) - 1 + own) / (n_patterns - 1 + own))[ranks]
            shares = np.bincount(ranks, counts) / counts.sum()
            self._chances *= shares[ranks]
            self._meeting *= shares @ shares
            self._fitted += 1 / (shares @ shares) - 1

    def overdispersion(self) -> float:
        """The counts' variance over that under unrelated columns; 1 unless clearly more."""
        counts, total, left = self._counts, self._counts.sum(), 1 - self._fitted * self._meeting
        if left < 0.1:
            return 1.0
        # The squared errors of all possible patterns, which include those that never occur.
        squares = counts @ (counts - 2 * total * self._chances) + total**2 * self._meeting
        ratio = float(squares / (total * left))
        return ratio if ratio > 1 + 4 * math.sqrt(2 * self._meeting / left) else 1.0

    def _ranked(self) -> Iterator[tuple[Ints, Array]]:
        """For each column, the patterns' ranks and the hashes of those."""
        for seed, column in enumerate(self._columns):
            values = column[self._rows]
            distinct = np.unique(values)
            ranks = np.searchsorted(distinct, values)
            yield ranks, _hashed(np.arange(len(distinct)), seed)[ranks]

    def lasting_keys(self) -> Array:
        """A hash of each pattern that also ignores the columns' order and the levels' names.

        A level is known by its count, and a number by its rank too. A few patterns may share one.
        """
        keys = np.zeros(len(self._counts), np.uint64)
        for column, (ranks, _) in zip(self._columns, self._ranked(), strict=True):
            counts = np.bincount(ranks, self._counts)
            marks = counts[ranks] * len(counts) + (ranks if column.dtype.kind == "f" else 0)
            keys += _hashed(marks, len(counts))
        return keys

    def neighbours(self) -> Floats:
        """For each pattern, the summed counts of those that differ from it in just one column."""
        found = np.zeros(len(self._counts))
        for _, hashes in self._ranked():
            rest = np.unique(self.keys - hashes, return_inverse=True)[1]
            found += np.bincount(rest, self._counts)[rest] - self._counts
        return found


def _sizes(totals: Ints, patterns: Ints, labels: Ints, spread: _Patterns) -> Ints:
    """The number of units in each cell."""
    is_mixed = np.bincount(patterns) > 1
    if len(totals) > _FEW_CELLS and is_mixed.any():
        totals = totals // np.gcd.reduce(totals)  # chance leaves no common factor
    sparse, extra = spread.crowding < _MOST_CROWDING, np.bincount(patterns, totals) - 1
    # The zero-truncated Poisson mean, less 1, where a pattern occurs with this probability.
    occupied = spread.crowding.clip(1e-12, _MOST_CROWDING)
    by_chance = -np.log1p(-occupied) / occupied - 1

    def recur(chosen: Mask) -> bool:
        expected = by_chance[chosen].sum()
        return bool(extra[chosen].sum() > 2 * expected + 4 * np.sqrt(expected))

    if sparse.mean() < 0.5 or not recur(sparse):
        return totals
    # Related columns bring equal rows too, but seldom to the patterns with fewest neighbours.
    neighbours = np.frexp(spread.neighbours())[1]  # to a power of two
    lone = sparse & (neighbours <= np.quantile(neighbours[sparse], 0.25))
    if not recur(lone) or extra[lone].mean() < _LEAST_SPREAD * extra[sparse].mean():
        return totals
    # And their outcomes differ, which those of copies never do.
    shares = np.bincount(labels[lone[patterns]]) / np.count_nonzero(lone[patterns])
    lengths, frequencies = np.unique(1 + extra[lone], return_counts=True)
    if_independent = frequencies @ (1 - (shares ** lengths[:, None]).sum(axis=1))
    if_copies = by_chance[lone].sum() * (1 - shares @ shares)
    allowed = min(_STRAY_SHARE * if_independent + 2 * if_copies, _CHANCE_SHARE * if_independent)
    if np.count_nonzero(is_mixed[lone]) > allowed:
        return totals
    # Where copies and chance meetings mingle, rows are taken to be copied as often as lone ones.
    repetition = (1 + extra[lone]).sum() / (1 + by_chance[lone]).sum()
    thinned = np.maximum(1, np.round(totals / repetition)).astype(np.int64)
    return np.where((sparse & ~is_mixed)[patterns], 1, thinned)


def units_after_joins(columns: Sequence[Array], labels: Ints, counts: Floats) -> Units:
    """The parents as clusters, if there are any; otherwise the units of `find_units`.

    A *parent* is a row that a one-to-many join repeated, with columns that tell its copies apart.
    It shows as a set of columns whose values recur together, and always with the same class.
    """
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
        if count >= _LEAST_PARENTS and strays <= _MIXED_PARENTS * count:
            return groups
    return None
