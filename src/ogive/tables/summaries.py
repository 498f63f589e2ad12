"""Column summaries: the counts, extreme values and levels that preprocessing is decided from.

Summaries of chunks of rows combine with `+` into the summary of the whole column, so a table that
is streamed gets the same decisions as one in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.numerics.kernels.vectors import tally
from ogive.tables.columns import Label, Levels, Numbers
from ogive.tables.limits import MOST_LEVELS
from ogive.tables.spelling import sorted_levels

# The most distinct values that an `IntegerSample` keeps.
_INTEGER_SAMPLE_SIZE: Final = 1024
# 2**64 divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER: Final = np.uint64(0x9E3779B97F4A7C15)

#: How many distinct values `Extremes` keeps at each end.
N_EXTREMES: Final = 20
# About how many rows are sorted to find thresholds for the extremes.
_SUBSAMPLE_ROWS: Final = 4096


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


@dataclass(frozen=True, eq=False)
class Extremes:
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
            weight = float(inner_weights.sum())
            outer = np.flatnonzero(~inner)
            values = values[outer]
            weights = None if weights is None else weights[outer]
        distinct, counts = np.unique(values, return_counts=True)
        if weights is not None:
            counts = np.bincount(np.searchsorted(distinct, values), weights)
        between = np.s_[N_EXTREMES:-N_EXTREMES]
        return cls(
            np.delete(distinct, between),
            np.delete(counts, between).astype(np.float64),
            total + float(distinct[between] @ counts[between]),
            weight + float(counts[between].sum()),
        )

    def __add__(self, other: "Extremes") -> "Extremes":
        ends = self.of(np.append(self.values, other.values), np.append(self.weights, other.weights))
        total = ends.inner_total + self.inner_total + other.inner_total
        weight = ends.inner_weight + self.inner_weight + other.inner_weight
        return Extremes(ends.values, ends.weights, total, weight)

    @property
    def span(self) -> float:
        """How far the highest value is from the lowest."""
        return float(self.values[-1]) - float(self.values[0]) if len(self.values) else 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def mean(self, kept: slice = slice(None)) -> float:
        """The weighted mean of the inner rows together with the extremes `values[kept]`."""
        total = self.inner_total + self.values[kept] @ self.weights[kept]
        return float(total / (self.inner_weight + self.weights[kept].sum() or 1.0))


@dataclass(frozen=True)
class NumberSummary:
    """The summary of a numeric or date column. `is_date` and `day_first` are as in `Numbers`."""

    n_observed: int
    n_missing: int
    #: A sample of the distinct values, or None if any value has a fraction.
    integers: IntegerSample | None
    is_date: bool
    day_first: bool | None
    extremes: Extremes

    @classmethod
    def of(cls, cells: Numbers, weights: Floats | None) -> "NumberSummary":
        """Summarise a column. The rows' `weights` affect only the `extremes`."""
        values = cells.values
        if np.isnan(values.min(initial=np.inf)):  # a quick test for any missing value
            values = values[~cells.is_missing]
            weights = None if weights is None else weights[~cells.is_missing]
        extremes = Extremes.of(values, weights)
        integers = None
        # The first values rule out most columns with fractions cheaply.
        if not (values[:100] % 1).any() and (values == np.floor(values)).all():
            integers = IntegerSample.among(*_counted(values, extremes, weights is None))
        n_missing = len(cells.values) - len(values)
        return cls(len(values), n_missing, integers, cells.is_date, cells.day_first, extremes)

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
        codes = np.append(np.arange(len(self.levels)), -1).astype(np.int32)
        return Levels(codes, self.levels, self.labels)


Summary = NumberSummary | LevelSummary


def summarise(cells: Numbers | Levels, weights: Floats | None) -> Summary:
    """The summary of a typed column. Without `weights`, each row counts 1."""
    if isinstance(cells, Levels):
        return LevelSummary.of(cells, weights)
    return NumberSummary.of(cells, weights)
