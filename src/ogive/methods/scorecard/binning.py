"""One column's bins: many fine ones, and their merger into few."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder
from ogive.model.terms.factors import number_bins
from ogive.model.terms.inputs import Inputs

LEAST_SHARE = 0.02  # of the rows, in a bin that holds neither gaps nor a code
_FINE = 50
_MOST_PLACES = 200  # at which a category's levels may be split


@dataclass(frozen=True, eq=False)
class Binning:
    """As in `Bins`, but without points. The first `ordinary` bins hold neither gaps nor codes."""

    source: DenseEncoder | CodedEncoder
    cuts: list[float] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)

    @classmethod
    def fine(
        cls, source: DenseEncoder | CodedEncoder, inputs: Inputs, weights: Floats
    ) -> "Binning":
        """A bin for each level, or about fifty ranges of equal weight."""
        if isinstance(source, CodedEncoder):
            return cls(source, groups=list(range(len(source.levels))))
        is_known = ~inputs.missing[source.column] & (weights > 0)
        values, index = np.unique(inputs.numbers[source.column][is_known], return_inverse=True)
        if len(values) < 2:
            return cls(source)
        mass = np.bincount(index, weights[is_known])
        middles = (mass.cumsum() - mass / 2) / mass.sum()
        starts = np.flatnonzero(np.diff((middles * _FINE).astype(int))) + 1
        # A cut may move a little to be round, but not past a value that many rows share.
        slack = 0.25 / _FINE
        lows = np.searchsorted(middles, middles[starts] - slack).clip(1, starts)
        highs = np.searchsorted(middles, middles[starts - 1] + slack).clip(starts, len(values) - 1)
        cuts = map(_roundest, values[lows - 1].tolist(), values[highs].tolist())
        return cls(source, sorted(set(map(source.boundary, cuts))))

    @property
    def column(self) -> str:
        """Its name."""
        return self.source.column

    @property
    def codes(self) -> list[float]:
        """A number's special codes."""
        return self.source.special if isinstance(self.source, DenseEncoder) else []

    @property
    def size(self) -> int:
        """The number of bins."""
        return max(self.groups, default=len(self.cuts) + len(self.codes)) + 2

    @property
    def ordinary(self) -> int:
        """A category's level for gaps is its last."""
        if isinstance(self.source, DenseEncoder):
            return len(self.cuts) + 1
        return self.size - 1 - (self.source.missing_level is not None)

    def places(self, inputs: Inputs) -> Ints:
        """Each training row's bin."""
        if self.groups:
            # A level that only rows without weight have, as in a bootstrap, is in the last bin.
            return np.append(self.groups, self.size - 1).take(
                inputs.codes[self.column], mode="clip"
            )
        return number_bins(inputs.cells(self.column), self.cuts, self.codes)

    def joined(self, into: Ints) -> "Binning":
        """With each ordinary bin in the one that `into` numbers from 0."""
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


def merged(values: Floats, curvatures: Floats, shares: Floats, price: float) -> Ints:
    """The runs of neighbours that lose least, when each also costs a price (Fisher, 1958).

    The loss is the log-likelihood's quadratic model. The answer is each value's run.
    """
    sums = np.array([shares, curvatures, curvatures * values]).cumsum(axis=1)
    ends = np.arange(1, len(values) + 1)
    if len(ends) > _MOST_PLACES:
        ends = np.append(
            np.flatnonzero(np.diff((sums[0] * _MOST_PLACES).astype(int))) + 1, ends[-1]
        )
    sums = np.pad(sums[:, ends - 1], ((0, 0), (1, 0)))
    share, mass, total = sums[:, :, None] - sums[:, None, :]
    costs = np.where(share >= LEAST_SHARE + 1e-12, price - total**2 / (2 * mass + 1e-12), np.inf)
    least, before = np.zeros(len(costs)), np.zeros(len(costs), np.intp)
    for end in range(1, len(costs)):
        before[end] = (options := least[:end] + costs[end, :end]).argmin()
        least[end] = options[before[end]]
    is_start, end = np.zeros(len(values), bool), len(ends)
    while end := before[end]:
        is_start[ends[end - 1]] = True
    return is_start.cumsum()
