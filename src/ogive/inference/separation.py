"""Deciding whether some direction raises the likelihood for ever.

A row's margin over a class is its own class's score less that class's. The data are separated if
coefficients exist that make no margin negative and some positive (Albert and Anderson, 1984).

Linear programs over the rows' margins, which take in only the rows that turn out to bind.

Directions are in units of each column's typical size. Each round is one pass over the rows.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import FitError
from ogive.inference.likelihood import Likelihood
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point

_FLAT_PIVOT = 1e-12
_NOTICEABLE = 1e-7  # of a direction's largest entry


@dataclass(frozen=True)
class Separation:
    """`columns` are as few of the design's as separate the classes.

    `flat` has a column for each direction of the likelihood's variables that the overlapping rows
    leave open. Only a combination that is level along all of them has a finite estimate.
    """

    columns: Ints
    flat: Floats


def is_certified_finite(likelihood: Likelihood, point: Point) -> bool:
    """Whether the gradient g at a fit proves that there is no separation. It costs under a pass.

    Let r be a row's weight times the fall of its loss as its margin a grows. Along a separating v,
    -g'v = sum(r a) >= sqrt(sum((r a) ** 2)) >= sqrt(v'Gv), where G sums r ** 2 times the rows'
    outer products over any subset. So g'G⁻¹g < 1 rules separation out.
    """
    data, x = likelihood.data, point.x

    def certifies(matrix: Floats) -> bool:
        factor = Cholesky(matrix)
        invertible = matrix.diagonal().all() and factor.least_pivot > 1e-10
        return bool(invertible and point.gradient @ factor(point.gradient) < 0.25)

    draws = max(data.n_rows // 8, 8 * data.shape[1]) / (data.n_classes - 1)
    if data.n_rows > 4 * draws > 4000:
        some = Likelihood(data.subsample_with_factors.rows, likelihood.fit_intercept)
        if certifies(_residual_gram(some, x, draws)):
            return True
    return certifies(likelihood.reduce(lambda block: _residual_gram(block, x, np.inf)))


def _pulls(likelihood: Likelihood, x: Floats) -> Floats:
    """The family's `pulls`, times the rows' weights."""
    data = likelihood.data.in_memory
    scores = data.linear_predictors(likelihood.coefficients(x))
    return data.weighted(data.nominal.margin_weights(scores, data.labels))


def _margin_gram(likelihood: Likelihood, weights: Floats, draws: float = np.inf) -> Floats:
    """The matrix of the squared margins' sum, given a weight for each row and class."""
    data = likelihood.data.in_memory
    importance = data.design.approximate_leverage if draws < np.inf else 1.0

    def rows_of(j: int, k: int) -> tuple[Ints, Floats]:
        of_pair = weights[:, k] * (data.labels == j) + weights[:, j] * (data.labels == k)
        chosen = draw(of_pair * importance, draws)[0]
        return chosen, of_pair[chosen]

    return likelihood.layout.restrict_matrix(data.sum_over_pairs(rows_of))


def _residual_gram(likelihood: Likelihood, x: Floats, draws: float) -> Floats:
    return _margin_gram(likelihood, _pulls(likelihood, x) ** 2, draws)


def _overlap_gram(x: Floats, gap: float, sizes: Floats, likelihood: Likelihood) -> Floats:
    data = likelihood.data.in_memory
    factors = data.with_weights(np.ones(data.n_rows)).downweighted(sizes).row_weights
    # A row's probability of another class is at most the loss that it has left to lose there.
    losses = data.weighted(data.probabilities(likelihood.coefficients(x)))
    losses[np.arange(data.n_rows), data.labels] = 0.0
    return _margin_gram(likelihood, (losses > gap) * factors[:, None])


def find_separation(likelihood: Likelihood, x: Floats, gap: float) -> Separation | None:
    """How the classes are separated, if they are, given a point within `gap` of the least loss.

    A margin that can grow for ever has less loss left than the gap. All others must stay level,
    which leaves few directions to try. The fit has usually run away along the right one.
    """
    progress.report("checking for separation")
    sizes = likelihood.data.subsample.design.typical_sizes
    units = sizes[likelihood.layout.columns]
    gram = likelihood.reduce(partial(_overlap_gram, x, 2 * gap, sizes))
    flat = _null_space(gram) * units[:, None]
    flat /= np.linalg.norm(flat, axis=0)
    if not flat.size:
        return None
    runaway = x * units
    if flat.shape[1] < len(flat):
        runaway = flat @ linalg.solve(flat.T @ flat, runaway @ flat, assume_a="pos")
    programs = MarginPrograms(likelihood, units)
    is_open = np.abs(flat).max(axis=1) > 0
    direction = runaway if programs.separates(runaway) else programs.widest_separation(is_open)
    if direction is None:
        return None
    return Separation(programs.fewest_columns(direction), flat / units[:, None])


def _null_space(gram: Floats) -> Floats:
    """A column for each direction that the matrix takes to zero. The matrix is overwritten."""
    scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    gram /= scales
    gram /= scales[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_FLAT_PIVOT, overwrite_a=True)
    basis = np.eye(len(gram), len(gram) - rank, -rank)
    if 0 < rank < len(gram):
        basis[:rank] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    basis[np.abs(basis) < _NOTICEABLE * np.abs(basis).max(axis=0, initial=0.0)] = 0.0
    return np.asarray(basis[np.argsort(pivots)] / scales[:, None])


_ZERO_MARGIN = 1e-9  # relative to the direction's size and the row's
_MOST_ROUNDS = 200
# Limits on shortening the list of separating columns, which is a courtesy.
_NAMING_ROUNDS, _NAMING_VARIABLES = 60, 120


@dataclass(frozen=True)
class _Constraints:
    """matrix @ direction >= least, which some direction missed by `shortfalls`."""

    matrix: Any
    least: Floats
    shortfalls: Floats

    def joined(self, other: "_Constraints", most: int | None = None) -> "_Constraints":
        """Both sets, or the `most` of them that were missed furthest."""
        shortfalls = np.append(self.shortfalls, other.shortfalls)
        kept = np.argsort(-shortfalls, kind="stable")[:most]
        matrix = sparse.vstack([self.matrix, other.matrix], format="csr")
        least = np.append(self.least, other.least)
        return _Constraints(matrix[kept], least[kept], shortfalls[kept])


def _margins(block: Likelihood, units: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """Each row's margins, NaN where it has none, and the size under which they count as zero."""
    data = block.data.in_memory
    margins = data.margins(block.coefficients(direction / units))
    margins[np.arange(data.n_rows), data.labels] = margins[data.row_weights == 0] = np.nan
    # Only the columns in use can make a row large.
    used = np.abs(block.coefficients((direction != 0) / units)).max(axis=0)
    with np.errstate(divide="ignore"):
        lengths = np.maximum(data.design.row_lengths(1 / used), 1.0)
    return margins, _ZERO_MARGIN * np.abs(direction).max() * lengths[:, None]


def _signs(units: Floats, direction: Floats, block: Likelihood) -> tuple[int, int]:
    margins, zero = _margins(block, units, direction)
    return int((margins < -zero).sum()), int((margins > 10 * zero).sum())


def _sum_of_level_margins(units: Floats, direction: Floats, block: Likelihood) -> Floats:
    """The vector whose product with a direction sums the margins that this one leaves level."""
    data, (margins, zero) = block.data.in_memory, _margins(block, units, direction)
    sizes = block.coefficients(units).max(axis=0)
    lengths = data.design.row_lengths(np.where(sizes > 0, sizes, np.inf))
    factors = (margins <= 10 * zero) / -np.maximum(lengths, 1.0)[:, None]
    factors[np.arange(data.n_rows), data.labels] = -factors.sum(axis=1)
    sums = data.design.sums(data.nominal.by_linear_predictor(factors)).ravel()
    return np.asarray(block.layout.restrict(sums) / units)


def _missed(
    units: Floats, direction: Floats, wanted: Floats | None, count: int, block: Likelihood
) -> _Constraints:
    """Constraints that a direction misses. Margins that `wanted` makes positive must reach 1."""
    data, (margins, zero) = block.data.in_memory, _margins(block, units, direction)
    least = np.zeros_like(margins)
    if wanted is not None:
        shown, shown_zero = _margins(block, units, wanted)
        least[shown > 10 * shown_zero] = 1.0
    shortfalls = (least - margins).ravel()
    short = np.flatnonzero(least - margins > zero + _ZERO_MARGIN * least)
    if len(short) > count:
        # The worst rows bind soonest; an even spread keeps them from being all alike.
        worst = short[np.argpartition(-shortfalls[short], count // 2)[: count // 2]]
        short = np.union1d(worst, short[:: 1 + 2 * len(short) // count])
    rows, others = np.divmod(short, data.n_classes)
    signs = np.eye(data.n_classes)[data.labels[rows]]
    signs[np.arange(len(rows)), others] = -1
    cells = sparse.csr_array(data.design.block(rows))
    by_score = sparse.hstack(
        [cells * sign[:, None] for sign in data.nominal.by_linear_predictor(signs).T]
    )
    matrix = block.layout.restrict(sparse.csr_array(by_score)) / units
    return _Constraints(sparse.csr_array(matrix), least.ravel()[short], shortfalls[short])


class MarginPrograms:
    """Questions about the directions of a likelihood's variables, times `units`."""

    def __init__(self, likelihood: Likelihood, units: Floats) -> None:
        self.likelihood, self.units = likelihood, units
        self._columns = likelihood.layout.columns
        self._restart(_MOST_ROUNDS)

    def _restart(self, rounds: int) -> None:
        none = sparse.csr_array((0, len(self.units)))
        self._active, self._rounds_left = _Constraints(none, np.empty(0), np.empty(0)), rounds

    def separates(self, direction: Floats) -> bool:
        """Whether it makes no margin negative, and some positive."""
        negative, positive = self.likelihood.reduce(partial(_signs, self.units, direction))
        return bool(positive and not negative)

    def widest_separation(self, allowed: Mask) -> Floats | None:
        """A direction in some variables that makes all margins positive that any can; or None."""
        found, positive = np.zeros(len(allowed)), 0
        while True:
            gain = self.likelihood.reduce(partial(_sum_of_level_margins, self.units, found))
            gain = gain[allowed] / max(np.abs(gain[allowed]).max(), 1e-300)
            more = self._solve(allowed, np.append(-gain, gain), 1.0, None)
            if more is None and not positive:
                raise FitError("The linear program that decides separation failed.")
            wider = found if more is None else found + more
            count = self.likelihood.reduce(partial(_signs, self.units, wider))[1]
            if count <= positive:
                return found if positive else None
            found, positive = wider, count

    def fewest_columns(self, direction: Floats) -> Ints:
        """Few columns that can separate all that a direction does. None of them can be spared,
        unless there are very many."""
        self._restart(_NAMING_ROUNDS)
        needed = self._used(direction)
        most = _NAMING_VARIABLES // len(self.likelihood.layout.groups)
        # The columns that ran away fastest often suffice, and make a small program.
        for count in (1, 3, 10, most):
            if count < len(needed) and count <= most:
                needed = self._shortened(needed[:count], direction, needed)
        for column in needed[::-1] if len(needed) <= most else ():
            if column in needed and len(needed) > 1:
                needed = self._shortened(needed[needed != column], direction, needed)
        return np.sort(needed)

    def _shortened(self, columns: Ints, wanted: Floats, otherwise: Ints) -> Ints:
        allowed = np.isin(self._columns, [0, *columns])
        found = self._solve(allowed, np.tile(self._columns[allowed] > 0, 2) * 1.0, None, wanted)
        return otherwise if found is None else self._used(found)

    def _used(self, direction: Floats) -> Ints:
        """The columns of X that a direction uses, the most used first."""
        sizes = np.bincount(self._columns, np.abs(direction))[1:]
        order = np.argsort(-sizes, kind="stable")
        return np.asarray(1 + order[sizes[order] > 1e-12 * sizes.max(initial=0.0)])

    def _solve(
        self, allowed: Mask, costs: Floats, limit: float | None, wanted: Floats | None
    ) -> Floats | None:
        """The direction whose positive and negative parts, each within `limit`, cost least."""
        from scipy.optimize import linprog

        count = 4 * int(allowed.sum()) + 200
        while self._rounds_left:
            self._rounds_left -= 1
            matrix, least = self._active.matrix[:, np.flatnonzero(allowed)], self._active.least
            sizes = np.sqrt(np.maximum(matrix.multiply(matrix).sum(axis=1), 1.0))
            matrix = sparse.diags_array(1 / sizes) @ matrix
            found = linprog(
                costs,
                A_ub=sparse.hstack([-matrix, matrix]),
                b_ub=-least / sizes,
                bounds=(0, limit),
                options={"primal_feasibility_tolerance": _ZERO_MARGIN / 10},
            )
            if not found.success:
                return None
            direction = np.zeros(len(allowed))
            direction[allowed] = np.subtract(*np.split(found.x, 2))
            find = partial(_missed, self.units, direction, wanted, count)
            missed = self.likelihood.reduce(find, partial(_Constraints.joined, most=count))
            if not len(missed.least):
                return direction
            self._active = self._active.joined(missed)
        return None
