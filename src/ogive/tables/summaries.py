"""Column summaries: the counts, extreme values and levels that preprocessing is decided from.

Summaries of chunks of rows combine with `+` into the summary of the whole column, so a table that
is streamed gets the same decisions as one in memory.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

import msgspec
import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.numerics.kernels.threads import each
from ogive.numerics.kernels.vectors import tally
from ogive.tables.as_of import AsOf
from ogive.tables.columns import Label, Levels, Numbers
from ogive.tables.limits import MOST_LEVELS
from ogive.tables.number_blocks import stacked
from ogive.tables.spelling import sorted_levels

# The most distinct values that an `IntegerSample` keeps.
_INTEGER_SAMPLE_SIZE: Final = 1024
# 2**64 divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER: Final = np.uint64(0x9E3779B97F4A7C15)

#: How many distinct values `Extremes` keeps at each end.
N_EXTREMES: Final = 20
# About how many rows are sorted to find thresholds for the extremes.
_SUBSAMPLE_ROWS: Final = 4096
# Up to this many rows, sorting a whole column is the quickest way to summarise it.
_MOST_SORTED_ROWS: Final = 20_000
# The rows that are searched for a fraction before the others are.
_FIRST_ROWS: Final = 16
_RANKS: Final = np.arange(2 * N_EXTREMES)


@dataclass(frozen=True, eq=False)
class IntegerSample:
    """A sample of an integer column's distinct `values`, sorted, with the `counts` of their rows.

    Its repeats help to tell an identifier from a quantity. It keeps the values with the lowest
    hashes, so it is the same however the rows are divided into chunks.
    """

    values: Floats
    counts: Ints

    @classmethod
    def among(cls, distinct: Floats, counts: Ints) -> "IntegerSample":
        """Sample from sorted `distinct` values, given how many rows have each."""
        if len(distinct) <= _INTEGER_SAMPLE_SIZE:
            return cls(distinct, counts)
        hashes = (distinct + 0.0).view(np.uint64)  # the sum makes -0.0 into 0.0
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _HASH_MULTIPLIER
        kept = np.sort(np.argpartition(hashes, _INTEGER_SAMPLE_SIZE)[:_INTEGER_SAMPLE_SIZE])
        return cls(distinct[kept], counts[kept])

    def __add__(self, other: "IntegerSample") -> "IntegerSample":
        distinct, inverse = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(inverse, np.append(self.counts, other.counts))
        return self.among(distinct, counts.astype(np.int64))


class Extremes(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A numeric column's lowest and highest distinct values, and the sum of all between.

    Special codes such as -9 or 999 are looked for among these values. The sum of the rest is kept
    apart from theirs, since taking a value such as 1e20 back out of a sum would leave nothing.
    """

    #: Up to `N_EXTREMES` distinct values from each end, in ascending order.
    values: Floats
    #: The total weight of the rows with each of these values.
    weights: Floats
    #: The weighted sum of the values in between.
    inner_total: float
    #: The total weight of the rows in between.
    inner_weight: float
    #: The weighted mean of all the rows.
    overall_mean: float

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, values: Floats, weights: Floats | None) -> "Extremes":
        """Summarise `values`, none of which is missing. Without `weights`, each row counts 1."""
        total = weight = 0.0
        # What lies between a subsample's extremes lies between the column's, and needs no sorting.
        subsample = np.unique(values[:: max(1, len(values) // _SUBSAMPLE_ROWS)])
        if len(subsample) > 2 * N_EXTREMES:
            inner = (values > subsample[N_EXTREMES - 1]) & (values < subsample[-N_EXTREMES])
            inner_weights = inner if weights is None else inner * weights
            total = float(np.einsum("i,i", values, inner_weights))
            weight = float(np.count_nonzero(inner) if weights is None else inner_weights.sum())
            outer = np.flatnonzero(~inner)
            values = values[outer]
            weights = None if weights is None else weights[outer]
        if weights is not None:  # adding up each value's weights first spares a far slower sort
            distinct = np.unique(values)
            weights = np.bincount(np.searchsorted(distinct, values), weights) * 1.0
            values = distinct
        return _SortedColumns(values[None], weights).extremes(total, weight)[0]

    def __add__(self, other: "Extremes") -> "Extremes":
        values = np.append(self.values, other.values)
        ends = _SortedColumns(values[None], np.append(self.weights, other.weights))
        total = self.inner_total + other.inner_total
        return ends.extremes(total, self.inner_weight + other.inner_weight)[0]

    @property
    def span(self) -> float:
        """How far the highest value is from the lowest."""
        return float(self.values[-1]) - float(self.values[0]) if len(self.values) else 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def mean(self, kept: slice) -> float:
        """The weighted mean of the inner rows together with the extremes `values[kept]`."""
        total = self.inner_total + self.values[kept] @ self.weights[kept]
        return float(total / (self.inner_weight + self.weights[kept].sum() or 1.0))


class _SortedColumns:
    """Some numeric columns, each sorted, and laid end to end to be summarised all at once.

    A *run* is a stretch of equal values within a column. Missing values come after its last run.

    Parameters
    ----------
    columns : array of shape (n_columns, n_rows)
    weights : array of shape (n_rows,), or None if each row counts 1
    """

    def __init__(self, columns: Floats, weights: Floats | None) -> None:
        if not columns.size:  # as if there were one row, in which all is missing
            columns = np.full((len(columns), 1), np.nan)
            weights = None
        if weights is None:
            ordered = np.sort(columns)
        else:
            order = np.argsort(columns)
            ordered = np.take_along_axis(columns, order, axis=1)
            weights = weights[order].ravel()
        n_rows = ordered.shape[1]
        self._cells = cells = ordered.ravel()
        self._weights = weights
        starts_run = np.empty(len(cells) + 1, bool)
        np.not_equal(cells[1:], cells[:-1], out=starts_run[1:-1])
        starts_run[::n_rows] = True
        # Where each run starts among the cells, and where the last one ends.
        (self._starts,) = starts_run.nonzero()

        #: For each column, the number of its values that are not missing.
        self.n_observed = np.full(len(ordered), n_rows)
        if math.isnan(ordered[:, -1].max()):
            self.n_observed -= np.count_nonzero(np.isnan(ordered), axis=1)
        first_cells = np.arange(0, len(cells), n_rows)
        self._first_runs = self._starts.searchsorted(first_cells)
        self._n_runs = self._starts.searchsorted(first_cells + self.n_observed) - self._first_runs

    @np.errstate(over="ignore", invalid="ignore")
    def extremes(self, other_total: float = 0.0, other_weight: float = 0.0) -> list[Extremes]:
        """Each column's extremes, given the sum and weight of any other rows in between them."""
        n_kept = np.minimum(self._n_runs, 2 * N_EXTREMES)
        n_inner = self._n_runs - n_kept
        # Of shape (n_columns, 2 * N_EXTREMES). A column with fewer runs is padded, with no weight.
        runs = self._first_runs[:, None] + _RANKS
        runs[:, N_EXTREMES:] += n_inner[:, None]
        is_padding = n_kept[:, None] <= _RANKS
        runs[is_padding] = 0
        starts = self._starts[runs]
        stops = self._starts[runs + 1]
        values = self._cells[starts]

        # Every other sum between these bounds is that of a column's inner cells.
        bounds = np.array([stops[:, N_EXTREMES - 1], starts[:, N_EXTREMES]]).T.ravel()
        bounds %= len(self._cells)
        if self._weights is None:
            weights = np.subtract(stops, starts, dtype=np.float64)
            inner_totals = np.add.reduceat(self._cells, bounds)[::2]
            inner_weights = bounds[1::2] - bounds[::2]
        else:
            weights = np.add.reduceat(self._weights, self._starts[:-1])[runs]
            inner_totals = np.add.reduceat(self._cells * self._weights, bounds)[::2]
            inner_weights = np.add.reduceat(self._weights, bounds)[::2]
        values[is_padding] = weights[is_padding] = 0.0
        inner_totals = np.where(n_inner, inner_totals, 0.0) + other_total
        inner_weights = np.where(n_inner, inner_weights, 0.0) + other_weight

        totals = inner_totals + np.vecdot(values, weights)
        all_weights = inner_weights + weights.sum(axis=1)
        means = totals / np.where(all_weights, all_weights, 1.0)
        sums = inner_totals.tolist(), inner_weights.tolist(), means.tolist()
        lengths = n_kept.tolist()
        return list(map(Extremes, _cut(values, lengths), _cut(weights, lengths), *sums))

    def integer_sample(self, column: int) -> IntegerSample | None:
        """A sample of one column's distinct values, or None if any of them has a fraction."""
        first_run = self._first_runs[column]
        starts = self._starts[first_run : first_run + self._n_runs[column] + 1]
        distinct = self._cells[starts[:-1]]
        if np.count_nonzero(distinct != np.floor(distinct)):
            return None
        return IntegerSample.among(distinct, starts[1:] - starts[:-1])


def _cut(rows: Floats, lengths: list[int]) -> Iterable[Floats]:
    """The rows of a matrix, each cut to its length."""
    if min(lengths) == rows.shape[1]:
        return rows
    return (row[:length] for row, length in zip(rows, lengths, strict=True))


class NumberSummary(msgspec.Struct, frozen=True, eq=False, gc=False):
    """The summary of a numeric or date column. What it says of dates is as in `Numbers`."""

    n_observed: int
    n_missing: int
    #: A sample of the distinct values, or None if any value has a fraction.
    integers: IntegerSample | None
    is_date: bool
    day_first: bool | None
    extremes: Extremes
    as_of: AsOf | None = None

    @classmethod
    def of_long(cls, cells: Numbers, weights: Floats | None) -> "NumberSummary":
        """Summarise a column without sorting it. The rows' `weights` affect only the `extremes`."""
        values = cells.values
        if np.isnan(values.min(initial=np.inf)):  # a quick test for any missing value
            values = values[~cells.is_missing]
            weights = None if weights is None else weights[~cells.is_missing]
        extremes = Extremes.of(values, weights)
        integers = None
        # The first values rule out most columns with fractions cheaply.
        if not (values[:_FIRST_ROWS] % 1).any() and (values == np.floor(values)).all():
            integers = IntegerSample.among(*_counted(values, extremes, weights is None))
        n_missing = len(cells.values) - len(values)
        dates = cells.is_date, cells.day_first
        return cls(len(values), n_missing, integers, *dates, extremes, cells.as_of)

    @classmethod
    def of_short(cls, columns: Sequence[Numbers], weights: Floats | None) -> list["NumberSummary"]:
        """What `of_long` gives for each of some columns, by sorting many of them at a time."""
        summaries: list[NumberSummary] = []
        for matrix in stacked([cells.values for cells in columns]):
            ordered = _SortedColumns(matrix, weights)
            n_rows = matrix.shape[1]
            head = matrix[:, :_FIRST_ROWS]  # which rules out most columns with fractions cheaply
            has_fractions = np.logical_or.reduce(head > np.floor(head), axis=1).tolist()
            by_column = zip(ordered.n_observed.tolist(), ordered.extremes(), strict=True)
            for k, (n_observed, extremes) in enumerate(by_column):
                cells = columns[len(summaries)]
                integers = None if has_fractions[k] else ordered.integer_sample(k)
                n_missing = n_rows - n_observed
                dates = cells.is_date, cells.day_first
                summaries.append(
                    cls(n_observed, n_missing, integers, *dates, extremes, cells.as_of)
                )
        return summaries

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, NumberSummary):
            return other + self
        return NumberSummary(
            self.n_observed + other.n_observed,
            self.n_missing + other.n_missing,
            self.integers + other.integers if self.integers and other.integers else None,
            self.is_date or other.is_date,
            other.day_first if self.day_first is None else self.day_first,
            self.extremes + other.extremes,
            self.as_of or other.as_of,
        )

    @property
    def is_constant(self) -> bool:
        """Whether all its values are the same."""
        return len(self.extremes.values) == 1


def _counted(values: Floats, extremes: Extremes, is_unweighted: bool) -> tuple[Floats, Ints]:
    """The distinct values of integers and their counts, without sorting if that can be spared."""
    if is_unweighted and not extremes.inner_weight:
        return extremes.values, extremes.weights.astype(np.int64)
    if not extremes.span < len(values):
        return np.unique(values, return_counts=True)
    counts = np.bincount((values - extremes.values[0]).astype(np.intp))
    steps = np.flatnonzero(counts)
    return extremes.values[0] + steps, counts[steps]


@dataclass(frozen=True, eq=False)
class LevelSummary:
    """The summary of a categorical column.

    `counts` has the number of rows of each level, and `weights` their total weight. Both have the
    shape (n_levels + 1,), with the last entry for the missing values.
    """

    levels: tuple[str, ...]
    labels: tuple[Label, ...]
    counts: Ints
    weights: Floats

    @classmethod
    def of(cls, cells: Levels, weights: Floats | None) -> "LevelSummary":
        """The summary of a column."""
        counts = tally(cells.codes, len(cells.levels))
        totals = counts if weights is None else tally(cells.codes, len(cells.levels), weights)
        return cls(cells.levels, cells.labels, counts, totals.astype(np.float64))

    def __add__(self, other: "Summary") -> "LevelSummary":
        """Combine two chunks' summaries.

        A summary does not know its column's name, so the text of an InputError is only the end of a
        sentence, which the caller begins with "Column 'x' has".
        """
        if isinstance(other, NumberSummary):  # a chunk in which the column is empty has no type
            if other.n_observed:
                raise InputError(
                    "numbers in some files, and categories in others. Give it one type"
                )
            other = LevelSummary((), (), np.array([other.n_missing]), np.array([0.0]))
        if self.levels == other.levels:
            sums = self.counts + other.counts, self.weights + other.weights
            return LevelSummary(self.levels, self.labels, *sums)
        labels = dict(zip(self.levels + other.levels, self.labels + other.labels, strict=True))
        if len(labels) > MOST_LEVELS:
            raise InputError(f"over {MOST_LEVELS:,} levels, which is the limit")
        levels = self.levels or other.levels
        if self.levels and other.levels:
            levels = tuple(sorted_levels(labels))
        position = {level: k for k, level in enumerate(levels)}
        counts = np.zeros(len(levels) + 1, np.int64)
        weights = np.zeros(len(levels) + 1)
        for summary in (self, other):
            positions = [*(position[level] for level in summary.levels), -1]
            counts[positions] += summary.counts
            weights[positions] += summary.weights
        return LevelSummary(levels, tuple(labels[level] for level in levels), counts, weights)

    def in_order(self, positions: Sequence[int] | Ints) -> "LevelSummary":
        """The summary of only the levels at these positions, in this order."""
        levels = tuple(self.levels[k] for k in positions)
        labels = tuple(self.labels[k] for k in positions)
        kept = [*positions, -1]  # the last entry is for the missing values
        return LevelSummary(levels, labels, self.counts[kept], self.weights[kept])

    def with_first(self, position: int) -> "LevelSummary":
        """The summary with the level at `position` moved to the front, as the reference level."""
        return self.in_order([position, *range(position), *range(position + 1, len(self.levels))])

    @property
    def n_missing(self) -> int:
        """How many rows have no value."""
        return int(self.counts[-1])

    @property
    def n_observed(self) -> int:
        """How many rows have a value."""
        return int(self.counts[:-1].sum())

    @property
    def is_constant(self) -> bool:
        """Whether all its values are the same."""
        return bool(np.count_nonzero(self.counts[:-1]) == 1)

    @property
    def cells(self) -> Levels:
        """A column with one row for each level and a last, missing one, to go with `weights`."""
        codes = np.arange(len(self.levels) + 1, dtype=np.int32)
        codes[-1] = -1
        return Levels(codes, self.levels, self.labels)


Summary = NumberSummary | LevelSummary


def summarise(columns: Sequence[Numbers | Levels], weights: Floats | None) -> list[Summary]:
    """The summary of each of a table's typed columns. Without `weights`, each row counts 1."""
    numbers = [cells for cells in columns if isinstance(cells, Numbers)]
    if numbers and len(numbers[0].values) <= _MOST_SORTED_ROWS:
        of_numbers = iter(NumberSummary.of_short(numbers, weights))
    else:
        of_numbers = iter(each(partial(NumberSummary.of_long, weights=weights), numbers))
    return [
        next(of_numbers) if isinstance(cells, Numbers) else LevelSummary.of(cells, weights)
        for cells in columns
    ]
