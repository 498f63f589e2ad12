"""Binning one column for a scorecard: first into many fine bins, then optimally into few.

A number's bins are ranges, and a category's are groups of levels. Those are the *ordinary* bins.
After them come one for each special code (a value such as 999 that is no quantity), and one for
missing values. A category's last bin takes unknown levels.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder
from ogive.model.terms.factors import number_bins
from ogive.model.terms.inputs import Inputs

#: The least share of the rows that an ordinary bin may hold.
LEAST_SHARE: Final = 0.02
_FINE_BINS: Final = 50
_ROUNDING_SLACK: Final = 0.25  # how far a cut may move to be a round number, in fine bins
_MOST_SPLITS: Final = 200  # the most places at which a category's ordered levels may be split


@dataclass(frozen=True, eq=False)
class Binning:
    """The bins of one column, which have no points yet.

    `source` is the column's encoder. A number has `cuts`, at each of which a new range starts. A
    category has `groups`, which gives each level's bin. If it `is_graded`, its levels are a scale,
    such as credit grades, and only neighbours share a bin.
    """

    source: DenseEncoder | CodedEncoder
    cuts: list[float] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)
    is_graded: bool = False

    @classmethod
    def fine(
        cls, source: DenseEncoder | CodedEncoder, inputs: Inputs, weights: Floats, is_graded: bool
    ) -> "Binning":
        """A bin for each level, or about fifty ranges of equal weight."""
        if isinstance(source, CodedEncoder):
            return cls(source, groups=list(range(len(source.levels))), is_graded=is_graded)
        is_known = ~inputs.missing[source.column] & (weights > 0)
        values, index = np.unique(inputs.numbers[source.column][is_known], return_inverse=True)
        if len(values) < 2:
            return cls(source)
        mass = np.bincount(index, weights[is_known])
        midranks = (mass.cumsum() - mass / 2) / mass.sum()
        starts = np.flatnonzero(np.diff((midranks * _FINE_BINS).astype(int))) + 1
        # A cut may move a little to be round, but not past a value that many rows share.
        slack = _ROUNDING_SLACK / _FINE_BINS
        lows = np.searchsorted(midranks, midranks[starts] - slack).clip(1, starts)
        highs = np.searchsorted(midranks, midranks[starts - 1] + slack).clip(
            starts, len(values) - 1
        )
        cuts = map(_roundest, values[lows - 1].tolist(), values[highs].tolist())
        return cls(source, sorted(set(map(source.boundary, cuts))))

    @property
    def column(self) -> str:
        """The column's name."""
        return self.source.column

    @property
    def is_ordered(self) -> bool:
        """Whether the ordinary bins have an order of their own, as ranges and grades do."""
        return self.is_graded or not self.groups

    @property
    def codes(self) -> list[float]:
        """A number's special codes."""
        return self.source.special if isinstance(self.source, DenseEncoder) else []

    @property
    def size(self) -> int:
        """The number of bins, of which the last is for missing values or unknown levels."""
        return max(self.groups, default=len(self.cuts) + len(self.codes)) + 2

    @property
    def ordinary(self) -> int:
        """How many bins, at the start, hold neither missing values nor special codes."""
        if isinstance(self.source, DenseEncoder):
            return len(self.cuts) + 1
        return self.size - 1 - (self.source.missing_level is not None)

    def row_bins(self, inputs: Inputs) -> Ints:
        """Each training row's bin."""
        if self.groups:
            # A level that only rows without weight have, as in a bootstrap, is in the last bin.
            return np.append(self.groups, self.size - 1).take(
                inputs.codes[self.column], mode="clip"
            )
        return number_bins(inputs.cells(self.column), self.cuts, self.codes)

    def joined(self, into: Ints) -> "Binning":
        """Coarser bins, in which ordinary bin k has become bin `into[k]`, counted from 0."""
        if not self.groups:
            return replace(self, cuts=[self.cuts[k] for k in np.flatnonzero(np.diff(into))])
        return replace(self, groups=np.append(into, into.max() + 1)[self.groups].tolist())


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and at most `high`."""
    if low < 0 <= high:
        return 0.0
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    for digits in range(first, min(first + 16, 300)):
        for value in (round(high, digits), round(low / 2 + high / 2, digits)):
            if low < value <= high:
                return value
    return high


def merged(values: Floats, information: Floats, shares: Floats, price: float) -> Ints:
    """Merge neighbouring fine bins optimally, by dynamic programming (Fisher, 1958).

    It minimises sum(information * (value - its bin's mean) ** 2) / 2, which approximates the lost
    log-likelihood, plus a `price` for each bin. No bin gets less than `LEAST_SHARE` of the rows.

    The arrays have each fine bin's log-odds, summed working weights, and share of the rows. Returns
    each one's merged bin, counted from 0.
    """
    running = np.array([shares, information, information * values]).cumsum(axis=1)
    ends = np.arange(1, len(values) + 1)  # where a merged bin may end
    if len(ends) > _MOST_SPLITS:
        splits = np.flatnonzero(np.diff((running[0] * _MOST_SPLITS).astype(int))) + 1
        ends = np.append(splits, ends[-1])
    running = np.pad(running[:, ends - 1], ((0, 0), (1, 0)))

    # The cost of a bin for each end and start, without the squared values, whose sum is fixed.
    share, weight, total = running[:, :, None] - running[:, None, :]
    costs = np.where(share >= LEAST_SHARE + 1e-12, price - total**2 / (2 * weight + 1e-12), np.inf)
    least_cost = np.zeros(len(costs))
    best_start = np.zeros(len(costs), np.intp)
    for end in range(1, len(costs)):
        options = least_cost[:end] + costs[end, :end]
        best_start[end] = options.argmin()
        least_cost[end] = options[best_start[end]]

    is_start = np.zeros(len(values), bool)
    start = best_start[-1]
    while start:
        is_start[ends[start - 1]] = True
        start = best_start[start]
    return is_start.cumsum()
