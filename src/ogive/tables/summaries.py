"""A sample of a column's whole numbers that is the same however its rows are cut into blocks.

What decisions about a column rest on. Summaries of blocks of rows add up to the whole's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.numerics.kernels.vectors import tally
from ogive.tables.columns import Label, Levels, Numbers
from ogive.tables.limits import MOST_LEVELS
from ogive.tables.spelling import sorted_levels

_SIZE = 1024
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class IntegerSample:
    """The distinct `values` with the lowest hashes, in order, and how many rows have each."""

    values: Floats
    counts: Ints

    @classmethod
    def among(cls, distinct: Floats, counts: Ints) -> "IntegerSample":
        """The sample of some distinct values that are in order."""
        if len(distinct) <= _SIZE:
            return cls(distinct, counts)
        hashes = (distinct + 0.0).view(np.uint64)  # the sum makes -0.0 into 0.0
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MIXER
        kept = np.sort(np.argpartition(hashes, _SIZE)[:_SIZE])
        return cls(distinct[kept], counts[kept])

    def __add__(self, other: "IntegerSample") -> "IntegerSample":
        distinct, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts))
        return self.among(distinct, counts.astype(np.int64))


N_EXTREMES = 20  # distinct values at each end
_SAMPLE = 4096


@dataclass(frozen=True, eq=False)
class Extremes:
    """A column's lowest and highest distinct `values` in order, with the weight of each.

    The rows between them have only a weight and a weighted total. That total is kept apart from
    the ends', since taking a value such as 1e20 back out of a sum would leave nothing.
    """

    values: Floats
    weights: Floats
    inner_total: float
    inner_weight: float

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, values: Floats, weights: Floats | None) -> "Extremes":
        """The extremes of values without gaps."""
        total = weight = 0.0
        # What lies between a sample's extremes lies between the column's, and needs no sorting.
        sample = np.unique(values[:: max(1, len(values) // _SAMPLE)])
        if len(sample) > 2 * N_EXTREMES:
            inner = (values > sample[N_EXTREMES - 1]) & (values < sample[-N_EXTREMES])
            mass = inner if weights is None else inner * weights
            total, weight = float(np.einsum("i,i", values, mass)), float(mass.sum())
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
        """The column's mean without the `values` that lie outside a slice."""
        total = self.inner_total + self.values[kept] @ self.weights[kept]
        return float(total / (self.inner_weight + self.weights[kept].sum() or 1.0))


@dataclass(frozen=True)
class NumberSummary:
    """`integers` has a sample of the values, unless some have a fraction."""

    n_observed: int
    n_missing: int
    integers: IntegerSample | None
    is_date: bool
    day_first: bool | None
    extremes: Extremes

    @classmethod
    def of(cls, cells: Numbers, weights: Floats | None) -> "NumberSummary":
        """The summary of a column."""
        values = cells.values
        if np.isnan(values.min(initial=np.inf)):
            values, weights = (
                values[~cells.is_missing],
                None if weights is None else weights[~cells.is_missing],
            )
        extremes, integers = Extremes.of(values, weights), None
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
    """Some whole numbers' distinct values and counts, without sorting if that can be spared."""
    if is_unweighted and not extremes.inner_weight:
        return extremes.values, extremes.weights.astype(np.int64)
    if not extremes.span < len(values):
        return np.unique(values, return_counts=True)
    counts = np.bincount((values - extremes.values[0]).astype(np.intp))
    steps = np.flatnonzero(counts)
    return extremes.values[0] + steps, counts[steps]


@dataclass(frozen=True, eq=False)
class LevelSummary:
    """The number of rows and their weight for each level, and then for gaps."""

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
        """A refusal completes the caller's "Column 'x' has", since a summary has no name."""
        if isinstance(other, NumberSummary):  # a block in which the column is empty has no type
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
        place = {level: k for k, level in enumerate(levels)}
        counts, weights = np.zeros(len(levels) + 1, np.int64), np.zeros(len(levels) + 1)
        for part in (self, other):
            places = [*(place[level] for level in part.levels), -1]
            counts[places] += part.counts
            weights[places] += part.weights
        return LevelSummary(levels, tuple(labels[level] for level in levels), counts, weights)

    def in_order(self, places: Sequence[int] | Ints) -> "LevelSummary":
        """The summary of the levels at these places."""
        levels, labels = (tuple(names[k] for k in places) for names in (self.levels, self.labels))
        kept = [*places, -1]
        return LevelSummary(levels, labels, self.counts[kept], self.weights[kept])  # type: ignore[arg-type]

    def with_first(self, place: int) -> "LevelSummary":
        """The same with one level first, and the others in their order."""
        return self.in_order([place, *range(place), *range(place + 1, len(self.levels))])

    @property
    def n_missing(self) -> int:
        """How many rows have no value."""
        return int(self.counts[-1])

    @property
    def n_observed(self) -> int:
        """How many rows have one."""
        return int(self.counts[:-1].sum())

    @property
    def is_constant(self) -> bool:
        """Whether all its values are the same."""
        return bool(np.count_nonzero(self.counts[:-1]) == 1)

    @property
    def cells(self) -> Levels:
        """A column with one row for each entry of `weights`."""
        codes = np.append(np.arange(len(self.levels)), -1).astype(np.int32)
        return Levels(codes, self.levels, self.labels)


Summary = NumberSummary | LevelSummary


def summarise(cells: Numbers | Levels, weights: Floats | None) -> Summary:
    """The summary of a column."""
    if isinstance(cells, Levels):
        return LevelSummary.of(cells, weights)
    return NumberSummary.of(cells, weights)
