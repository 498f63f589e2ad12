"""Rough gains in evidence for all curves and pairs at once, from a few matrix products.

Nothing but a column's own line is projected out, so the gains err on the low side. Only NumPy is
used: a plain fit runs this too, and must not wait for a compiler.

Which curves and pairs may be added, and how much evidence each must bring.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import reduce

import numpy as np
from scipy.linalg import khatri_rao

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.methods.search.axes import ALL, Axis, ColumnAxes, Grid, flexible, segments_of, straight
from ogive.methods.search.design_effects import Clusters
from ogive.methods.search.rows import Rows
from ogive.tables.formatting import listed

_CURVE_FEATURES, _PAIR_FEATURES = 5, 3  # for each number; a category gets four times as many
_MOST_FEATURES = 1000  # of all columns together, unless each has only one
_CHUNK_ROWS = 4096
_PRIORS = 3 * 10.0 ** np.arange(5)  # variances, in units of the intercept's sampling variance


class Residuals:
    """What a fitted model leaves: the loss's slope and curvature along each row's scores.

    It tests the same functions of each column as any `earlier` one did.
    """

    def __init__(
        self, rows: Rows, slopes: Floats, curvatures: Floats, earlier: "Residuals | None" = None
    ) -> None:
        self.rows, self.slopes = rows, slopes
        self._tables: dict[tuple[Axis, int, bool], Floats] = earlier._tables if earlier else {}
        # Half the variance is as observed, so that one surprising row cannot pass for a pattern.
        self.variances = (curvatures + slopes**2 / (rows.freedom * rows.weights[:, None])) / 2
        self._mass = self.variances.sum(axis=1) + 1e-300
        self._mass /= self._mass.sum()

    def _components(self, axis: Axis, count: int, without_line: bool = False) -> Floats:
        """The strongest uncorrelated parts of an axis's flexible shape, as values at the nodes."""
        if (key := (axis, count, without_line)) not in self._tables:
            self._tables[key] = self._parts(axis, without_line)[:, -count:]
        return self._tables[key]

    def _parts(self, axis: Axis, without_line: bool) -> Floats:
        before, share = segments_of(self.rows.places(axis), axis.size)
        products = (1 - share) ** 2, (1 - share) * share, share**2
        low, cross, high = (np.bincount(before, self._mass * p, axis.size - 1) for p in products)
        gram = np.diag(np.append(low, 0) + np.append(0, high))
        gram += np.diag(cross, 1) + np.diag(cross, -1)
        mass, basis = gram.sum(axis=0), flexible(axis)
        basis = basis - mass @ basis
        if without_line:
            line = straight(axis) - mass @ straight(axis)
            basis = basis - line @ (line.T @ gram @ basis) / (line.T @ gram @ line + 1e-300)
        return np.asarray(basis @ np.linalg.eigh(basis.T @ gram @ basis)[1])

    def _features(self, axis: Axis, table: Floats, part: slice) -> Floats:
        """The rows' values of the functions in `table`, a row for each function."""
        before, share = segments_of(self.rows.places(axis)[part], axis.size)
        return table.T.take(before, axis=1) + np.diff(table.T).take(before, axis=1) * share

    def _gains(self, slopes: Floats, variances: Floats) -> Iterator[Floats]:
        """Each feature's gain, summed over the scores, under a range of prior variances."""
        for prior in _PRIORS / (self.variances.sum(axis=0).mean() + 1):
            ratio = np.float32(prior) * variances
            fits = np.float32(prior) * slopes**2 / (1 + ratio)
            yield (fits - self.rows.freedom * np.log1p(ratio)).sum(axis=0) / 2

    def curve_gains(self, axes: Sequence[Axis]) -> Floats:
        """For each numeric axis, the gain of a curve over a line."""
        best = np.zeros(len(axes))
        for j, axis in enumerate(axes):
            features = self._features(axis, self._components(axis, _CURVE_FEATURES, True), ALL)
            gains = self._gains((features @ self.slopes).T, (features**2 @ self.variances).T)
            best[j] = max(gain.sum() for gain in gains)
        return best

    def clustered_gain(self, grid: Grid, clusters: Clusters) -> float:
        """The gain of one curve or pair, after its design effect."""
        if len(grid) == 1:
            tables = [self._components(grid[0], _CURVE_FEATURES, True)]
        else:
            tables = [self._pair_components(axis, _PAIR_FEATURES) for axis in grid]
        sides = [self._features(a, table, ALL) for a, table in zip(grid, tables, strict=True)]
        features = reduce(khatri_rao, sides)
        slopes, variances = (features @ self.slopes).T, (features**2 @ self.variances).T
        expected = self.rows.freedom * variances.sum()
        effect = clusters.design_effect(clusters.sums(features.T), expected)
        return max(float(gain.sum()) for gain in self._gains(slopes / effect, variances / effect))

    def _pair_components(self, axis: Axis, count: int) -> Floats:
        return self._components(axis, count * (4 if axis.knots is None else 1))

    def pair_gains(self, axes: Sequence[Axis]) -> Floats:
        """For each two axes, the gain of their product."""
        count = min(_PAIR_FEATURES, max(1, _MOST_FEATURES // (len(axes) * self.rows.outputs)))
        tables = [self._pair_components(axis, count) for axis in axes]
        starts = np.cumsum([0] + [table.shape[1] for table in tables])
        slopes, variances = np.zeros((2, self.rows.outputs, starts[-1], starts[-1]), np.float32)
        for low in range(0, len(self.rows), _CHUNK_ROWS):
            part = slice(low, low + _CHUNK_ROWS)
            by_axis = [self._features(a, t, part) for a, t in zip(axes, tables, strict=True)]
            features = np.vstack(by_axis, dtype=np.float32)
            for k in range(self.rows.outputs):
                slopes[k] += (features * self.slopes[part, k].astype(np.float32)) @ features.T
                squares = features**2 * np.sqrt(self.variances[part, k]).astype(np.float32)
                variances[k] += squares @ squares.T
        best = np.full((len(axes), len(axes)), -np.inf)
        for gains in self._gains(slopes, variances):
            by_pair = np.add.reduceat(np.add.reduceat(gains, starts[:-1]), starts[:-1], axis=1)
            np.maximum(best, by_pair, out=best)
        return best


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
