"""The curves and interactions that the term search may add, and a quick ranking of them.

`Candidates` lists the allowed *grids*: one column's knots for a curve, or two columns' for a pair
(see axes.py). It also says how much *gain* in log evidence each must bring. `Residuals` estimates
all their gains at once, by score tests on a few principal components of each column, so that only
the best need an exact test. It projects out nothing but a column's own line, so its gains err on
the low side. The *straight* model is the one without any curve or pair.

The ranking uses no compiled kernel: a plain fit runs it too, and must not wait for a compiler.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Final

import numpy as np
from scipy.linalg import khatri_rao

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.methods.search.axes import ALL, Axis, ColumnAxes, Grid, flexible, segments_of, straight
from ogive.methods.search.design_effects import Clusters
from ogive.methods.search.rows import Rows
from ogive.tables.formatting import listed

# Limits on an interaction: each column's nodes, the grid's nodes, and the columns considered.
MOST_PAIR_LEVELS: Final = 32
MOST_PAIR_NODES: Final = 256
MOST_PAIR_COLUMNS: Final = 1000

# How many candidates get an exact test in each round.
_CURVES_TESTED: Final = 20
_PAIRS_TESTED: Final = 20

_LEAST_GAIN: Final = 0.5
# Up to this much more gain is asked for, until added terms have removed this share of the loss.
_EXTRA_GAIN: Final = 2.0
_CLEAR_IMPROVEMENT: Final = 0.05

# The ranking's principal components for each number. A category gets a multiple of them.
_CURVE_FEATURES: Final = 5
_PAIR_FEATURES: Final = 3
_CATEGORY_MULTIPLE: Final = 4
_MOST_FEATURES: Final = 1000  # roughly, over all columns and linear predictors; none gets 0
_CHUNK_ROWS: Final = 4096
# The prior variances that it tries, in units of the intercept's sampling variance.
_PRIORS: Final = 3 * 10.0 ** np.arange(5)


class Residuals:
    """A fitted model's residuals, from which the gains of curves and pairs are estimated.

    `loss_derivatives` and `working_weights` have shape (rows, linear predictors). A column's
    *features* are the principal components that are tested. Those of `earlier` are reused.
    """

    def __init__(
        self,
        rows: Rows,
        loss_derivatives: Floats,
        working_weights: Floats,
        earlier: "Residuals | None" = None,
    ) -> None:
        self.rows = rows
        self.loss_derivatives = loss_derivatives
        self._tables: dict[tuple[Axis, int, bool], Floats] = earlier._tables if earlier else {}
        # Average the model's variance and the observed one, so that one surprising row cannot pass
        # for a pattern.
        observed = loss_derivatives**2 / (rows.free_share * rows.weights[:, None])
        #: The variance of each derivative.
        self.variances = (working_weights + observed) / 2
        self._mass = self.variances.sum(axis=1) + 1e-300
        self._mass /= self._mass.sum()

    def _components(self, axis: Axis, count: int, without_line: bool = False) -> Floats:
        """The leading principal components of any curve on an axis, of shape (nodes, count)."""
        key = (axis, count, without_line)
        if key not in self._tables:
            self._tables[key] = self._all_components(axis, without_line)[:, -count:]
        return self._tables[key]

    def _all_components(self, axis: Axis, without_line: bool) -> Floats:
        """All principal components of any curve on an axis, by rising variance.

        They are centred over the rows and, if `without_line`, orthogonal to the column's line.
        """
        before, share = segments_of(self.rows.positions(axis), axis.size)
        # A row lies between two nodes, so their Gram matrix is tridiagonal.
        products = (1 - share) ** 2, (1 - share) * share, share**2
        low, cross, high = (np.bincount(before, self._mass * p, axis.size - 1) for p in products)
        gram = np.diag(np.append(low, 0) + np.append(0, high))
        gram += np.diag(cross, 1) + np.diag(cross, -1)
        mass = gram.sum(axis=0)
        basis = flexible(axis)
        basis = basis - mass @ basis
        if without_line:
            line = straight(axis) - mass @ straight(axis)
            basis = basis - line @ (line.T @ gram @ basis) / (line.T @ gram @ line + 1e-300)
        return np.asarray(basis @ np.linalg.eigh(basis.T @ gram @ basis)[1])

    def _features(self, axis: Axis, table: Floats, chunk: slice) -> Floats:
        """The rows' values of the functions in `table`, of shape (functions, rows)."""
        before, share = segments_of(self.rows.positions(axis)[chunk], axis.size)
        return table.T.take(before, axis=1) + np.diff(table.T).take(before, axis=1) * share

    def _gains(self, gradients: Floats, variances: Floats) -> Iterator[Floats]:
        """For each of a range of prior variances, the gain of each feature taken alone.

        The arguments are the loss's gradient in each feature and its variance, with a first axis
        for the linear predictors, over which the gains are summed.
        """
        for prior in _PRIORS / (self.variances.sum(axis=0).mean() + 1):
            ratio = np.float32(prior) * variances
            chi_squares = np.float32(prior) * gradients**2 / (1 + ratio)
            yield (chi_squares - self.rows.free_share * np.log1p(ratio)).sum(axis=0) / 2

    def curve_gains(self, axes: Sequence[Axis]) -> Floats:
        """For each numeric axis, the gain of a curve over a line."""
        best = np.zeros(len(axes))
        for j, axis in enumerate(axes):
            features = self._features(axis, self._components(axis, _CURVE_FEATURES, True), ALL)
            gradients = (features @ self.loss_derivatives).T
            variances = (features**2 @ self.variances).T
            best[j] = max(gain.sum() for gain in self._gains(gradients, variances))
        return best

    def clustered_gain(self, grid: Grid, clusters: Clusters) -> float:
        """The gain of one curve or pair, after its design effect."""
        if len(grid) == 1:
            tables = [self._components(grid[0], _CURVE_FEATURES, True)]
        else:
            tables = [self._pair_components(axis, _PAIR_FEATURES) for axis in grid]
        sides = [self._features(axis, table, ALL) for axis, table in zip(grid, tables, strict=True)]
        features = reduce(khatri_rao, sides)
        gradients = (features @ self.loss_derivatives).T
        variances = (features**2 @ self.variances).T
        expected = self.rows.free_share * variances.sum()
        effect = clusters.design_effect(clusters.sums(features.T), expected)
        gains = self._gains(gradients / effect, variances / effect)
        return max(float(gain.sum()) for gain in gains)

    def _pair_components(self, axis: Axis, count: int) -> Floats:
        """An axis's features for interactions: `count` for a number, and more for a category."""
        return self._components(axis, count * (_CATEGORY_MULTIPLE if axis.knots is None else 1))

    def pair_gains(self, axes: Sequence[Axis]) -> Floats:
        """The gain of each two axes' interaction, of shape (axes, axes)."""
        count = min(
            _PAIR_FEATURES, max(1, _MOST_FEATURES // (len(axes) * self.rows.n_linear_predictors))
        )
        tables = [self._pair_components(axis, count) for axis in axes]
        starts = np.cumsum([0] + [table.shape[1] for table in tables])
        # The gradient and variance for the product of every two features.
        shape = (self.rows.n_linear_predictors, starts[-1], starts[-1])
        gradients = np.zeros(shape, np.float32)
        variances = np.zeros(shape, np.float32)
        for low in range(0, len(self.rows), _CHUNK_ROWS):
            chunk = slice(low, low + _CHUNK_ROWS)
            by_axis = [
                self._features(axis, table, chunk) for axis, table in zip(axes, tables, strict=True)
            ]
            features = np.vstack(by_axis, dtype=np.float32)
            for k in range(self.rows.n_linear_predictors):
                derivatives = self.loss_derivatives[chunk, k].astype(np.float32)
                gradients[k] += (features * derivatives) @ features.T
                squares = features**2 * np.sqrt(self.variances[chunk, k]).astype(np.float32)
                variances[k] += squares @ squares.T
        best = np.full((len(axes), len(axes)), -np.inf)
        for gains in self._gains(gradients, variances):
            by_pair = np.add.reduceat(np.add.reduceat(gains, starts[:-1]), starts[:-1], axis=1)
            np.maximum(best, by_pair, out=best)
        return best


#: Pairs of columns, and single columns that may be in no pair.
Forbidden = Collection[str | Sequence[str]]


class Candidates:
    """The grids that the search may add: a curve for each number, and the allowed pairs.

    Parameters
    ----------
    columns : sequence of ColumnAxes
    interactions : bool
        Whether any pairs are allowed.
    forbidden : Forbidden
        Pairs of names, and names of columns that may be in no pair.
    monotone : collection of str
        Columns whose effects must be monotone. They are in no pair either.
    """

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
        coarse = [
            column.coarse
            for column in columns
            if interactions and column.coarse and (column.name,) not in bans
        ]
        self.axes = [axis for axis in coarse if axis.size <= MOST_PAIR_LEVELS][:MOST_PAIR_COLUMNS]
        sizes = np.array([axis.size for axis in self.axes])
        #: Which pairs of `axes` are candidates, in the upper triangle.
        self.allowed = np.triu(np.outer(sizes, sizes) <= MOST_PAIR_NODES, 1)
        index = {axis.column: j for j, axis in enumerate(self.axes)}
        for ban in bans:
            if all(name in index for name in ban):
                self.allowed[tuple(sorted(index[name] for name in ban))] = False
        #: The share of the straight model's loss that added terms have removed.
        self.improvement = 0.0
        # The number of candidates, by their number of axes.
        self._counts = {1: len(self.curves), 2: int(self.allowed.sum())}

    def threshold(self, grid: Grid, present: Collection[Grid] = ()) -> float:
        """The gain that a new effect on `grid` must bring, given the grids already `present`.

        It follows the log of the prior odds against a curve, or a pair, being real. Those odds grow
        with the number of candidates. They fall as more prove to be real, and as it turns out that
        the straight model was poor.
        """
        if grid in present:
            return _LEAST_GAIN
        n_present = sum(len(other) == len(grid) for other in present)
        odds = max(self._counts[len(grid)] - n_present, 1) / (n_present + 1)
        extra = _EXTRA_GAIN * max(0.0, 1 - self.improvement / _CLEAR_IMPROVEMENT)
        return max(_LEAST_GAIN, math.log(odds) - 1) + extra

    def best_curves(self, residuals: Residuals, count: int) -> dict[Grid, float]:
        """The `count` curves with the highest estimated gains, and those gains."""
        gains = residuals.curve_gains(self.curves)
        return {(self.curves[j],): gains[j] for j in _highest(gains, count)}

    def best_pairs(self, residuals: Residuals, count: int) -> dict[Grid, float]:
        """The `count` pairs with the highest estimated gains, and those gains."""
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
    """The indices of the `count` highest gains."""
    return np.argsort(-gains, kind="stable")[:count].tolist()  # type: ignore[no-any-return]


def _is_pair(entry: object) -> bool:
    return isinstance(entry, Collection) and len(set(entry)) == 2


def _bans(forbidden: Forbidden, names: list[str]) -> set[tuple[str, ...]]:
    """Read `forbid_pairs` as tuples of one or two names. A pair may be written "a:b"."""
    what = option("forbid_pairs")
    bans: set[tuple[str, ...]] = set()
    is_one = isinstance(forbidden, str) or not isinstance(forbidden, Collection)
    for entry in [forbidden] if is_one else forbidden:
        if isinstance(entry, str) and ":" in entry and entry not in names:
            entry = entry.split(":")
        if not isinstance(entry, str) and not _is_pair(entry):
            raise InputError(f"{what} has {entry!r}, which is neither a name nor two names.")
        ban = (entry,) if isinstance(entry, str) else tuple(map(str, entry))
        for name in ban:
            if name not in names:
                raise InputError(
                    f"{what} names {name!r}, which is not among the columns {listed(names)}."
                )
        bans.add(ban)
    return bans
