"""Telling duplicated rows, as a join makes them, from rows that are equal by chance.

Duplicates must count once as evidence, but chance repeats are independent observations.

Rows with equal columns share a *pattern*, and those with the same class too share a *cell*. Only
the cells' counts matter, so a table of counts is judged as its expanded table is. Repeats are taken
for duplicates if patterns that are unlikely by chance recur, and nearly always with one class.
docs/auto.md describes the method.

A *unit* is one independent observation, with any copies of it. A pattern is *mixed* if it occurs
with several classes, *sparse* if chance would seldom produce it, and *isolated* if it is sparse and
among the quarter with the fewest rows that differ from it in just one column.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Final

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive.methods.independent_units import Units

_NEGLIGIBLE_DESIGN_EFFECT: Final = 1.02
_MOST_CROWDING: Final = 0.6  # beyond it, nearly any count can arise by chance
_FEW_PATTERNS: Final = 20  # so few values may well recur, even if no other pattern has them
_FEW_CELLS: Final = 20  # so few counts may well be round numbers
_CLEAR: Final = 4  # the standard errors by which a count must exceed chance
# Isolated patterns that repeat less than this share as often as the others do so by chance.
_LEAST_REPEAT_RATIO: Final = 0.35
# Limits on the number of mixed patterns among duplicates, as shares of the number that independent
# outcomes would give. The first is always allowed, the second if chance repeats explain the rest.
_STRAY_SHARE: Final = 0.05
_CHANCE_SHARE: Final = 0.3
# 2 ** 64 over the golden ratio, the usual multiplier of a hash.
_GOLDEN: Final = np.uint64(0x9E3779B97F4A7C15)

# For the parents of a one-to-many join.
_LEAST_PARENTS: Final = 100  # fewer groups may each have one class by a deterministic rule
_LEAST_CHILDREN: Final = 1.5  # rows for each parent, on average
_MOST_TRIED: Final = 20  # columns
_MIXED_PARENTS: Final = 0.02  # the share of them that may equal another by chance


def find_units(columns: Sequence[Array], labels: Ints, counts: Floats) -> Units:
    """Find the independent units among rows that stand for `counts` observations each.

    Each of `columns` holds numbers or the codes of levels. The result's groups are the cells, or
    single rows if there are hardly any repeats.
    """
    keys = np.zeros(len(labels), np.uint64)
    are_single = counts.max() <= 1
    for n_hashed, column in enumerate(columns, 1):
        keys += hashed(column, n_hashed)
        # A column or two tell most tables' rows apart, so look after 1, 2, 4, ... of them.
        if are_single and n_hashed.bit_count() == 1 and np.diff(np.sort(keys)).all():
            return Units.of_rows(labels, counts)

    n_classes = int(labels.max()) + 1
    pattern_of_row = np.unique(keys, return_inverse=True)[1]
    cell_of_row = pattern_of_row * n_classes + labels
    cells, first_rows, groups = np.unique(cell_of_row, return_index=True, return_inverse=True)
    totals = np.round(np.bincount(groups, counts))
    # If every repeat were a duplicate, the design effect would be sum(n ** 2) / sum(n).
    if totals @ totals < _NEGLIGIBLE_DESIGN_EFFECT * totals.sum():
        return Units.of_rows(labels, counts)

    occupied = np.flatnonzero(totals)
    pattern_keys = cells[occupied] // n_classes
    _, first_cells, patterns = np.unique(pattern_keys, return_index=True, return_inverse=True)
    pattern_counts = np.bincount(patterns, totals[occupied])
    observed = _Patterns(columns, first_rows[occupied[first_cells]], pattern_counts)
    cell_counts = totals[occupied].astype(np.int64)
    sizes = np.zeros(len(cells), np.int64)
    sizes[occupied] = _units_per_cell(cell_counts, patterns, labels[first_rows[occupied]], observed)

    if sizes.max() == 1:  # single units keep the table's order
        order = np.argsort(first_rows, kind="stable")
    else:  # an order that sorting or tallying the rows does not change
        sort_keys = np.zeros((2, len(cells)), np.uint64)
        sort_keys[:, occupied] = observed.keys[patterns], observed.invariant_keys()[patterns]
        order = np.lexsort(sort_keys)
    units = Units(np.argsort(order)[groups], counts, labels[first_rows[order]], sizes[order])
    if (sizes < totals).any():
        return replace(units, has_copies=True)
    return replace(units, patterns=pattern_of_row, overdispersion=observed.overdispersion())


def hashed(column: Array, seed: int) -> Array:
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
    """The observed patterns, compared with what independent columns would give.

    `rows` has one row of each pattern, and `counts` its number of observations.
    """

    def __init__(self, columns: Sequence[Array], rows: Ints, counts: Array) -> None:
        self._columns = columns
        self._rows = rows
        self._counts = counts
        n_patterns = len(rows)
        # What a pattern adds to the frequency of its own values.
        self_weight = min(1.0, _FEW_PATTERNS / len(rows))
        #: How many of the patterns would fall on each if the columns were shuffled: near 0 for
        #: measurements, and near 1 where most combinations of levels occur.
        self.crowding = np.full(n_patterns, float(n_patterns))
        #: A hash of each pattern that ignores the columns' scales, as it is made of ranks.
        self.keys = np.zeros(n_patterns, np.uint64)
        # Under independent columns: each pattern's probability, that of two rows being equal, and
        # the effective number of parameters that were estimated for them.
        self._chances = np.ones(n_patterns)
        self._chance_of_tie = 1.0
        self._n_parameters = 1.0
        for ranks, hashes in self._ranks_by_column():
            self.keys += hashes
            frequencies = (np.bincount(ranks) - 1 + self_weight) / (n_patterns - 1 + self_weight)
            self.crowding *= frequencies[ranks]
            shares = np.bincount(ranks, counts) / counts.sum()
            self._chances *= shares[ranks]
            self._chance_of_tie *= shares @ shares
            self._n_parameters += 1 / (shares @ shares) - 1

    def overdispersion(self) -> float:
        """The variance of the patterns' counts over that under independent columns.

        It is 1 unless it is clearly more.
        """
        counts = self._counts
        total = counts.sum()
        unfitted_share = 1 - self._n_parameters * self._chance_of_tie
        if unfitted_share < 0.1:
            return 1.0
        # The squared errors of all possible patterns, which include those that never occur.
        squares = counts @ (counts - 2 * total * self._chances) + total**2 * self._chance_of_tie
        ratio = float(squares / (total * unfitted_share))
        standard_error = math.sqrt(2 * self._chance_of_tie / unfitted_share)
        return ratio if ratio > 1 + _CLEAR * standard_error else 1.0

    def _ranks_by_column(self) -> Iterator[tuple[Ints, Array]]:
        """For each column: the rank of each pattern's value, and a hash of that rank."""
        for seed, column in enumerate(self._columns):
            values = column[self._rows]
            distinct = np.unique(values)
            ranks = np.searchsorted(distinct, values)
            yield ranks, hashed(np.arange(len(distinct)), seed)[ranks]

    def invariant_keys(self) -> Array:
        """A hash of each pattern that also ignores the columns' order and the levels' names.

        A level is known by its count, and a number by its rank too. A few patterns may share one.
        """
        keys = np.zeros(len(self._counts), np.uint64)
        for column, (ranks, _) in zip(self._columns, self._ranks_by_column(), strict=True):
            counts = np.bincount(ranks, self._counts)
            is_number = column.dtype.kind == "f"  # the codes of levels are integers
            signatures = counts[ranks] * len(counts) + (ranks if is_number else 0)
            keys += hashed(signatures, len(counts))
        return keys

    def neighbours(self) -> Floats:
        """For each pattern, the summed counts of those that differ from it in just one column."""
        totals = np.zeros(len(self._counts))
        for _, hashes in self._ranks_by_column():
            other_columns = np.unique(self.keys - hashes, return_inverse=True)[1]
            totals += np.bincount(other_columns, self._counts)[other_columns] - self._counts
        return totals


def _units_per_cell(totals: Ints, patterns: Ints, labels: Ints, observed: _Patterns) -> Ints:
    """How many independent units each cell holds: all its observations, unless some are copies.

    `totals`, `patterns` and `labels` have each cell's count, pattern and class.
    """
    is_mixed = np.bincount(patterns) > 1  # whether a pattern has several classes
    if len(totals) > _FEW_CELLS and is_mixed.any():
        totals = totals // np.gcd.reduce(totals)  # a common factor means all rows were copied
    is_sparse = observed.crowding < _MOST_CROWDING
    repeats = np.bincount(patterns, totals) - 1
    # The zero-truncated Poisson mean, less 1, where a pattern occurs with this probability.
    probability = observed.crowding.clip(1e-12, _MOST_CROWDING)
    by_chance = -np.log1p(-probability) / probability - 1

    def recur(chosen: Mask) -> bool:
        """Whether some patterns repeat clearly over twice as often as chance gives."""
        expected = by_chance[chosen].sum()
        return bool(repeats[chosen].sum() > 2 * expected + _CLEAR * np.sqrt(expected))

    if is_sparse.mean() < 0.5 or not recur(is_sparse):
        return totals

    # Correlated columns give equal rows too, but seldom in the patterns with fewest neighbours.
    neighbours = np.frexp(observed.neighbours())[1]  # to a power of two
    isolated = is_sparse & (neighbours <= np.quantile(neighbours[is_sparse], 0.25))
    if not recur(isolated):
        return totals
    if repeats[isolated].mean() < _LEAST_REPEAT_RATIO * repeats[is_sparse].mean():
        return totals

    # Rows that are equal by chance can differ in class, which copies never do. So compare the
    # number of mixed patterns with what each explanation predicts.
    shares = np.bincount(labels[isolated[patterns]]) / np.count_nonzero(isolated[patterns])
    pattern_sizes, frequencies = np.unique(1 + repeats[isolated], return_counts=True)
    if_independent = frequencies @ (1 - (shares ** pattern_sizes[:, None]).sum(axis=1))
    if_copies = by_chance[isolated].sum() * (1 - shares @ shares)
    allowed = min(_STRAY_SHARE * if_independent + 2 * if_copies, _CHANCE_SHARE * if_independent)
    if np.count_nonzero(is_mixed[isolated]) > allowed:
        return totals

    # Where copies and chance repeats cannot be told apart, rows are taken to be copied as often as
    # isolated ones.
    repetition = (1 + repeats[isolated]).sum() / (1 + by_chance[isolated]).sum()
    thinned = np.maximum(1, np.round(totals / repetition)).astype(np.int64)
    return np.where((is_sparse & ~is_mixed)[patterns], 1, thinned)


def units_after_joins(columns: Sequence[Array], labels: Ints, counts: Floats) -> Units:
    """Like `find_units`, but the rows of each parent of a one-to-many join form a cluster.

    A *parent* is a row that the join repeated, with further columns that tell its copies apart. It
    shows as a set of columns whose values recur together, and always with the same class.
    """
    units = find_units(columns, labels, counts)
    if (parents := _parents(columns, labels)) is None:
        return units
    first_sibling = np.unique(parents, return_index=True)[1][parents]
    shared = [c for c in columns if np.array_equal(c[first_sibling], c, equal_nan=True)]
    if not 1 < len(shared) < len(columns) or not find_units(shared, labels, counts).has_copies:
        return units
    clusters = Units.of_clusters(labels, counts, parents)
    return clusters if _LEAST_CHILDREN * len(clusters) <= len(units) else units


def _parents(columns: Sequence[Array], labels: Ints) -> Ints | None:
    """Each row's likely parent, numbered from 0, or None if there seem to be none.

    The rows are split by one column after another, the most varied first, until nearly every group
    has one class. A column that would leave hardly any rows together came with the join, and is
    passed over.
    """
    most_parents = len(labels) / _LEAST_CHILDREN
    if most_parents < _LEAST_PARENTS:
        return None
    n_distinct = np.array([_count_distinct(column) for column in columns])
    order = [j for j in np.argsort(-n_distinct, kind="stable") if 2 < n_distinct[j] <= most_parents]
    groups = np.zeros(len(labels), np.int64)
    for j in order[:_MOST_TRIED]:
        # Most columns are passed over, which a hash shows more cheaply than numbering the groups.
        if _count_distinct(hashed(columns[j], 0) + groups.view(np.uint64)) > most_parents:
            continue
        codes = np.unique(columns[j], return_inverse=True)[1]
        distinct, groups = np.unique(groups * n_distinct[j] + codes, return_inverse=True)
        count = len(distinct)
        n_extra_classes = _count_distinct(groups * (int(labels.max()) + 1) + labels) - count
        if count >= _LEAST_PARENTS and n_extra_classes <= _MIXED_PARENTS * count:
            return groups
    return None


def _count_distinct(values: Array) -> int:
    """How many different values there are. All NaNs count as one."""
    ordered = np.sort(values)
    before = ordered[:-1]
    return 1 + int(np.count_nonzero((before != ordered[1:]) & (before == before)))
