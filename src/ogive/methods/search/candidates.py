"""Which curves and pairs may be added, and how much evidence each must bring."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.methods.search.axes import ColumnAxes, Grid
from ogive.methods.search.shortlist import Residuals
from ogive.tables.formatting import listed

MOST_PAIR_LEVELS = 32
MOST_PAIR_NODES = 256
MOST_PAIR_COLUMNS = 1000
_CURVES_TESTED, _PAIRS_TESTED = 20, 20
_LEAST_GAIN = 0.5
# More gain is asked for until added terms have removed this share of the loss.
_CAUTION, _CLEAR_IMPROVEMENT = 2.0, 0.05

#: Pairs of columns, and single columns that may be in no pair.
Forbidden = Collection[str | Sequence[str]]


class Candidates:
    """A curve for each numeric column, and the pairs that are allowed."""

    def __init__(
        self,
        columns: Sequence[ColumnAxes],
        interactions: bool = True,
        forbidden: Forbidden = (),
        monotone: Collection[str] = (),
    ) -> None:
        fine = (column.fine for column in columns)
        self.curves = [axis for axis in fine if axis and axis.knots is not None and axis.size > 2]
        bans = _bans(forbidden, [column.name for column in columns])
        bans |= {(name,) for name in monotone}  # a pair could turn a column's slope anywhere
        coarse = [c.coarse for c in columns if interactions and c.coarse and (c.name,) not in bans]
        self.axes = [axis for axis in coarse if axis.size <= MOST_PAIR_LEVELS][:MOST_PAIR_COLUMNS]
        sizes = np.array([axis.size for axis in self.axes])
        self.allowed = np.triu(np.outer(sizes, sizes) <= MOST_PAIR_NODES, 1)
        index = {axis.column: j for j, axis in enumerate(self.axes)}
        for ban in bans:
            if all(name in index for name in ban):
                self.allowed[tuple(sorted(index[name] for name in ban))] = False
        #: The share of the straight model's loss that added terms have removed.
        self.improvement = 0.0
        self._counts = {1: len(self.curves), 2: int(self.allowed.sum())}

    def threshold(self, grid: Grid, present: Collection[Grid] = ()) -> float:
        """The gain that a shape must bring: the log of the odds against a grid of its kind.

        Those odds grow with the number of candidates. They fall as more prove to be real, and as
        it turns out that the straight model was poor.
        """
        if grid in present:
            return _LEAST_GAIN
        found = sum(len(other) == len(grid) for other in present)
        odds = max(self._counts[len(grid)] - found, 1) / (found + 1)
        caution = _CAUTION * max(0.0, 1 - self.improvement / _CLEAR_IMPROVEMENT)
        return max(_LEAST_GAIN, math.log(odds) - 1) + caution

    def best_curves(self, residuals: Residuals, count: int) -> dict[Grid, float]:
        """The curves with the highest rough gains."""
        gains = residuals.curve_gains(self.curves)
        return {(self.curves[j],): gains[j] for j in _highest(gains, count)}

    def best_pairs(self, residuals: Residuals, count: int) -> dict[Grid, float]:
        """The pairs with the highest rough gains."""
        if not self._counts[2]:
            return {}
        first, second = np.nonzero(self.allowed)
        gains = residuals.pair_gains(self.axes)[first, second]
        best = _highest(gains, count)
        return {(self.axes[first[j]], self.axes[second[j]]): gains[j] for j in best}

    def shortlist(self, residuals: Residuals, with_pairs: bool) -> list[Grid]:
        """The grids that deserve an exact test."""
        curves: list[Grid] = [(axis,) for axis in self.curves]
        if len(curves) > _CURVES_TESTED:
            curves = list(self.best_curves(residuals, _CURVES_TESTED))
        return [*curves, *(self.best_pairs(residuals, _PAIRS_TESTED) if with_pairs else ())]


def _highest(gains: Floats, count: int) -> list[int]:
    return np.argsort(-gains, kind="stable")[:count].tolist()  # type: ignore[no-any-return]


def _bans(forbidden: Forbidden, names: list[str]) -> set[tuple[str, ...]]:
    what = option("forbid_pairs")
    bans: set[tuple[str, ...]] = set()
    is_one = isinstance(forbidden, str) or not isinstance(forbidden, Collection)
    for entry in [forbidden] if is_one else forbidden:
        if isinstance(entry, str):
            entry = entry if entry in names or ":" not in entry else entry.split(":")
        if not isinstance(entry, str) and not (
            isinstance(entry, Collection) and len({*entry}) == 2
        ):
            raise InputError(f"{what} has {entry!r}, which is neither a name nor two names.")
        ban = (entry,) if isinstance(entry, str) else tuple(map(str, entry))
        for name in ban:
            if name not in names:
                raise InputError(
                    f"{what} names {name!r}, which is not among the columns {listed(names)}."
                )
        bans.add(ban)
    return bans
