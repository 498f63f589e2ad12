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
from itertools import pairwise
from typing import Final

import numpy as np
from scipy.linalg import khatri_rao

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError, option
from ogive.methods.search.axes import Axis, ColumnAxes, Grid, flexible, straight
from ogive.methods.search.design_effects import Clusters
from ogive.methods.search.rows import LEAST_PARALLEL_ROWS, Rows
from ogive.numerics.kernels.threads import each, total
from ogive.tables.formatting import NONE, listed

# Limits on an interaction: each column's nodes, the grid's nodes, and the columns considered.
MOST_PAIR_LEVELS: Final = 32
MOST_PAIR_NODES: Final = 256
MOST_PAIR_COLUMNS: Final = 1000

# How many candidates get an exact test in each round.
_CURVES_TESTED: Final = 20
_PAIRS_TESTED: Final = 20

_LEAST_GAIN: Final = 0.5
# A term that removes less than this share of the straight model's loss is not worth reading.
_LEAST_LOSS_SHARE: Final = 5e-4
# Up to this much more gain is asked for, until added terms have removed this share of the loss.
_EXTRA_GAIN: Final = 2.0
_CLEAR_IMPROVEMENT: Final = 0.05

# The ranking's principal components for each number. A category gets a multiple of them.
_CURVE_FEATURES: Final = 5
_PAIR_FEATURES: Final = 3
_CATEGORY_MULTIPLE: Final = 4
_MOST_FEATURES: Final = 1000  # roughly, over all columns and linear predictors; none gets 0
_CHUNK_ROWS: Final = 2048
_SHARES: Final = 4  # of the rows, among the threads, each of which holds whole matrices of sums
_LEAST_BINS: Final = 28  # to which a number's positions are rounded
# The prior variances that it tries, in units of the intercept's sampling variance.
_PRIORS: Final = 3 * 10.0 ** np.arange(5)


class _Binned:
    """An axis whose rows are rounded to a few bins, and the principal components of its curves.

    A bin is a level, a knot, or a point between a number's knots if it has few. `weights` has one
    for each row. `codes` has each row's bin, and `components` the shape (bins, components).
    """

    def __init__(self, rows: Rows, axis: Axis, weights: Floats, without_line: bool) -> None:
        steps = 1 if axis.knots is None else max(1, _LEAST_BINS // (axis.size - 1))
        self.codes: Ints = (rows.positions(axis) * steps + 0.5).astype(np.uint8)
        points = np.arange((axis.size - 1) * steps + 1) / steps
        hats = (1 - abs(points[:, None] - np.arange(axis.size))).clip(0)
        mass = np.bincount(self.codes, weights, len(points))
        mass = mass / mass.sum()
        basis = hats @ flexible(axis)
        basis -= mass @ basis
        if without_line:
            line = hats @ straight(axis)[:, 0]
            line -= mass @ line
            basis -= np.outer(line, (mass * line) @ basis / (mass @ line**2 + 1e-300))
        #: Centred over the rows, by falling variance.
        self.components: Floats = basis @ np.linalg.eigh((basis.T * mass) @ basis)[1][:, ::-1]

    def sums(self, values: Floats) -> Floats:
        """The sums of each column of `values` within the bins, of shape (columns, bins)."""
        codes = self.codes.astype(np.intp)
        return np.array([np.bincount(codes, column, len(self.components)) for column in values.T])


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
        self._known: dict[tuple[Axis, bool], _Binned] = earlier._known if earlier else {}
        # Average the model's variance and the observed one, so that one surprising row cannot pass
        # for a pattern.
        observed = loss_derivatives**2 / (rows.free_share * rows.weights[:, None])
        #: The variance of each derivative.
        self.variances = (working_weights + observed) / 2

    def _binned(self, axes: Sequence[Axis], without_line: bool) -> list[_Binned]:
        """The axes in bins, with components that are orthogonal to their lines if so asked."""
        weights = self.variances.sum(axis=1) + 1e-300

        def of_axis(axis: Axis) -> _Binned:
            if (axis, without_line) not in self._known:
                self._known[axis, without_line] = _Binned(self.rows, axis, weights, without_line)
            return self._known[axis, without_line]

        return each(of_axis, axes, parallel=len(self.rows) >= LEAST_PARALLEL_ROWS)

    def _pair_features(self, axes: Sequence[Axis], count: int) -> list[tuple[Floats, Ints]]:
        """For each axis, its features in each bin, of shape (features, bins), and the rows' bins.

        A number has `count` features, and a category more.
        """
        features = []
        for axis, binned in zip(axes, self._binned(axes, without_line=False), strict=True):
            multiple = _CATEGORY_MULTIPLE if axis.knots is None else 1
            leading = binned.components[:, : count * multiple]
            features.append((np.ascontiguousarray(leading.T, np.float32), binned.codes))
        return features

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
        shape = (2, self.rows.n_linear_predictors, len(axes), _CURVE_FEATURES)
        gradients, variances = np.zeros(shape)
        for j, binned in enumerate(self._binned(axes, without_line=True)):
            features = binned.components[:, :_CURVE_FEATURES]
            gradients[:, j, : features.shape[1]] = binned.sums(self.loss_derivatives) @ features
            variances[:, j, : features.shape[1]] = binned.sums(self.variances) @ features**2
        gains = [gain.sum(axis=1) for gain in self._gains(gradients, variances)]
        return np.asarray(np.max(gains, axis=0))

    def clustered_gain(self, grid: Grid, clusters: Clusters) -> float:
        """The gain of one curve or pair, after its design effect."""
        if len(grid) == 1:
            (binned,) = self._binned(grid, without_line=True)
            sides = [(binned.components[:, :_CURVE_FEATURES].T, binned.codes)]
        else:
            sides = self._pair_features(grid, _PAIR_FEATURES)
        features = reduce(khatri_rao, (table.take(codes, axis=1) for table, codes in sides))
        gradients = (features @ self.loss_derivatives).T
        variances = (features**2 @ self.variances).T
        expected = self.rows.free_share * variances.sum()
        effect = clusters.design_effect(clusters.sums(features.T), expected)
        gains = self._gains(gradients / effect, variances / effect)
        return max(float(gain.sum()) for gain in gains)

    def pair_gains(self, axes: Sequence[Axis]) -> Floats:
        """The gain of each two axes' interaction, of shape (axes, axes)."""
        count = min(
            _PAIR_FEATURES, max(1, _MOST_FEATURES // (len(axes) * self.rows.n_linear_predictors))
        )
        by_axis = self._pair_features(axes, count)
        starts = np.cumsum([0] + [len(table) for table, _ in by_axis])
        derivatives = np.ascontiguousarray(self.loss_derivatives.T, np.float32)
        roots = np.ascontiguousarray(np.sqrt(self.variances).T, np.float32)

        def of_rows(bounds: tuple[int, int]) -> Floats:
            """The gradient and the variance for the product of every two features."""
            sums: Floats = np.zeros((2, len(roots), starts[-1], starts[-1]), np.float32)
            for low in range(*bounds, _CHUNK_ROWS):
                chunk = slice(low, min(low + _CHUNK_ROWS, bounds[1]))
                features = np.vstack([table.take(codes[chunk], axis=1) for table, codes in by_axis])
                for k in range(len(roots)):
                    sums[0, k] += (features * derivatives[k, chunk]) @ features.T
                    squares = features**2 * roots[k, chunk]
                    sums[1, k] += squares @ squares.T
            return sums

        n_shares = _SHARES if len(self.rows) >= LEAST_PARALLEL_ROWS else 1
        ends = [len(self.rows) * k // n_shares for k in range(n_shares + 1)]
        gradients, variances = total(of_rows, list(pairwise(ends)))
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
        #: The straight model's loss, and the share of it that added terms have removed.
        self.straight_loss = 0.0
        self.improvement = 0.0
        # The number of candidates, by their number of axes.
        self._counts = {1: len(self.curves), 2: int(self.allowed.sum())}

    def threshold(self, grid: Grid, present: Collection[Grid] = ()) -> float:
        """The gain that a new effect on `grid` must bring, given the grids already `present`.

        It follows the log of the prior odds against a curve, or a pair, being real. Those odds grow
        with the number of candidates. They fall as more prove to be real, and as it turns out that
        the straight model was poor. On many rows, a term must also be large enough to matter.
        """
        if grid in present:
            return _LEAST_GAIN
        n_present = sum(len(other) == len(grid) for other in present)
        odds = max(self._counts[len(grid)] - n_present, 1) / (n_present + 1)
        extra = _EXTRA_GAIN * max(0.0, 1 - self.improvement / _CLEAR_IMPROVEMENT)
        return max(_LEAST_GAIN, math.log(odds) - 1, _LEAST_LOSS_SHARE * self.straight_loss) + extra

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
                    f"{what} names {name!r}, which is not among the columns, "
                    f"{listed(names, empty=NONE)}."
                )
        bans.add(ban)
    return bans
