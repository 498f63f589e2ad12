"""Detecting separation, under which the maximum-likelihood estimate does not exist.

A row's *margin* over a class is its own class's linear predictor less that class's; for two classes
it is (2y - 1) x'β. The data are separated if some direction β makes no margin negative and some
positive, since the likelihood then rises for ever along it (Albert and Anderson, 1984). Rows whose
margins all such directions leave at zero are the *overlapping* rows.

There are three tests, each dearer than the last:

1. `is_certified_finite` rules separation out from the gradient at the fit. Most fits end here.
2. `find_separation` tries the direction in which the fit diverged.
3. `MarginPrograms` decides by linear programming, and finds a short list of columns to blame.

The last two scale a direction by each column's typical size, which `scales` holds, so that their
tolerances do not depend on the columns' units. A *pass* reads all the rows once, a *block* of them
at a time.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Final

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import FitError
from ogive.inference.likelihood import Likelihood
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point

# A first try at proving the estimate finite uses the largest of: one row in so many, so many for
# each parameter, and so many rows.
_SUBSAMPLE_STRIDE: Final = 16
_ROWS_PER_PARAMETER: Final = 8
_LEAST_SUBSAMPLE_ROWS: Final = 2000
_FLAT_PIVOT: Final = 1e-12  # a Cholesky pivot that counts as zero, in a matrix with a unit diagonal
_NEGLIGIBLE_ENTRY: Final = 1e-7  # of a direction's largest entry
_ZERO_MARGIN: Final = 1e-9  # a margin that counts as zero, relative to the direction and the row
_MOST_ROUNDS: Final = 200  # of adding violated constraints, each of which is a pass over the rows
# Limits on the programs that shorten the list of separating columns, which only a message needs.
_NAMING_ROUNDS: Final = 60
_NAMING_VARIABLES: Final = 120


@dataclass(frozen=True)
class Separation:
    """How the classes are separated.

    Attributes
    ----------
    columns
        The indices of design columns that together separate the classes, as few as could be found.
    flat
        Of shape (parameters, directions): a basis of the directions that the overlapping rows leave
        undetermined. Only a linear combination that is constant along all of them has a finite
        estimate.
    """

    columns: Ints
    flat: Floats


def is_certified_finite(likelihood: Likelihood, point: Point) -> bool:
    """Whether the gradient g at a fit proves that there is no separation.

    Let r be a row's weight times the rate at which its loss falls as its margin a grows. Along a
    separating direction v,

        -g'v = Σ r a ≥ √(Σ r² a²) ≥ √(v'Gv),

    where G = Σ r² xx' over any subset of the rows. By Cauchy and Schwarz, g'G⁻¹g < 1 therefore
    rules separation out. The test asks for 1/4, to leave room for rounding. False proves nothing.
    """
    data = likelihood.data
    x = point.x

    def certifies(matrix: Floats) -> bool:
        factor = Cholesky(matrix)
        invertible = matrix.diagonal().all() and factor.least_pivot > 1e-10
        return bool(invertible and point.gradient @ factor(point.gradient) < 0.25)

    # A subset of the rows gives a smaller G, but usually still a proof, and for far less work.
    for_parameters = _ROWS_PER_PARAMETER * likelihood.size
    n_draws = max(data.n_rows // _SUBSAMPLE_STRIDE, for_parameters, _LEAST_SUBSAMPLE_ROWS)
    if data.n_rows > 4 * n_draws:
        subsample = Likelihood(data.sample(n_draws).rows, likelihood.fit_intercept)
        if certifies(_residual_gram(x, subsample)):
            return True
    return certifies(likelihood.reduce(partial(_residual_gram, x)))


def _margin_gram(likelihood: Likelihood, weights: Floats) -> Floats:
    """The matrix G such that v'Gv is the weighted sum of the squared margins along v.

    `weights` has the shape (rows, classes).
    """
    data = likelihood.data.in_memory
    gram = data.nominal.margin_gram(data.design, data.labels, weights)
    return likelihood.layout.restrict_matrix(gram)


def _residual_gram(x: Floats, likelihood: Likelihood) -> Floats:
    """The G of `is_certified_finite`, for one block of rows."""
    data = likelihood.data.in_memory
    linear_predictors = data.linear_predictors(likelihood.coefficients(x))
    rates = data.weighted(data.nominal.margin_weights(linear_predictors, data.labels))
    return _margin_gram(likelihood, rates**2)


def _overlap_gram(x: Floats, duality_gap: float, sizes: Floats, likelihood: Likelihood) -> Floats:
    """The `_margin_gram` of margins that cannot grow for ever: their loss exceeds the gap."""
    data = likelihood.data.in_memory
    factors = data.with_weights(np.ones(data.n_rows)).downweighted(sizes).row_weights
    # A row's probability of another class is at most the loss that it has left to lose there.
    losses = data.weighted(data.probabilities(likelihood.coefficients(x)))
    losses[np.arange(data.n_rows), data.labels] = 0.0
    return _margin_gram(likelihood, (losses > duality_gap) * factors[:, None])


def find_separation(likelihood: Likelihood, x: Floats, duality_gap: float) -> Separation | None:
    """How the classes are separated, or None if they are not.

    The loss at the parameters `x` must be within `duality_gap` of its infimum. A margin that can
    grow for ever then has less loss left than that. A separating direction must leave all other
    margins at zero, so it lies in their null space, which is small. The fit has usually diverged
    along such a direction; if not, a linear program decides.
    """
    progress.report("checking for separation")
    sizes = likelihood.data.subsample.design.typical_sizes
    scales = sizes[likelihood.layout.columns]
    gram = likelihood.reduce(partial(_overlap_gram, x, 2 * duality_gap, sizes))
    flat = _null_space(gram) * scales[:, None]
    flat /= np.linalg.norm(flat, axis=0)
    if not flat.size:
        return None
    # The fit's own direction, projected onto the null space.
    divergence = x * scales
    if flat.shape[1] < len(flat):
        divergence = flat @ linalg.solve(flat.T @ flat, divergence @ flat, assume_a="pos")
    programs = MarginPrograms(likelihood, scales)
    direction: Floats | None = divergence
    if not programs.separates(divergence):
        direction = programs.widest_separation(allowed=np.abs(flat).max(axis=1) > 0)
    if direction is None:
        return None
    return Separation(programs.fewest_columns(direction), flat / scales[:, None])


def _null_space(gram: Floats) -> Floats:
    """A basis of a Gram matrix's null space, by pivoted Cholesky, which overwrites `gram`."""
    scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    gram /= scales
    gram /= scales[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_FLAT_PIVOT, overwrite_a=True)
    basis = np.eye(len(gram), len(gram) - rank, -rank)
    if 0 < rank < len(gram):
        basis[:rank] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    basis[np.abs(basis) < _NEGLIGIBLE_ENTRY * np.abs(basis).max(axis=0, initial=0.0)] = 0.0
    return np.asarray(basis[np.argsort(pivots)] / scales[:, None])


@dataclass(frozen=True)
class _Constraints:
    """Linear constraints ``matrix @ direction >= least``, and by how much each was violated."""

    matrix: Any
    least: Floats
    shortfalls: Floats

    def joined(self, other: "_Constraints", most: int | None = None) -> "_Constraints":
        """Both sets of constraints, or the `most` of them that were violated furthest."""
        shortfalls = np.append(self.shortfalls, other.shortfalls)
        kept = np.argsort(-shortfalls, kind="stable")[:most]
        matrix = sparse.vstack([self.matrix, other.matrix], format="csr")
        least = np.append(self.least, other.least)
        return _Constraints(matrix[kept], least[kept], shortfalls[kept])


def _margins(block: Likelihood, scales: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """The margins along a direction, of shape (rows, classes), and each row's tolerance for zero.

    A margin is NaN over the row's own class, and throughout a row without weight.
    """
    data = block.data.in_memory
    margins = data.margins(block.coefficients(direction / scales))
    margins[np.arange(data.n_rows), data.labels] = np.nan
    margins[data.row_weights == 0] = np.nan
    # Only the columns in use can make a row large.
    used = np.abs(block.coefficients((direction != 0) / scales)).max(axis=0)
    with np.errstate(divide="ignore"):
        lengths = np.maximum(data.design.row_lengths(1 / used), 1.0)
    return margins, _ZERO_MARGIN * np.abs(direction).max() * lengths[:, None]


def _count_margin_signs(scales: Floats, direction: Floats, block: Likelihood) -> tuple[int, int]:
    """How many margins a direction makes negative, and how many clearly positive."""
    margins, tolerance = _margins(block, scales, direction)
    return int((margins < -tolerance).sum()), int((margins > 10 * tolerance).sum())


def _sum_of_zero_margins(scales: Floats, direction: Floats, block: Likelihood) -> Floats:
    """The vector c such that c'v sums v's margins, over those that `direction` leaves at zero.

    Each margin is divided by its row's length, so that no row dominates.
    """
    data = block.data.in_memory
    margins, tolerance = _margins(block, scales, direction)
    sizes = block.coefficients(scales).max(axis=0)
    lengths = data.design.row_lengths(np.where(sizes > 0, sizes, np.inf))
    factors = (margins <= 10 * tolerance) / -np.maximum(lengths, 1.0)[:, None]
    factors[np.arange(data.n_rows), data.labels] = -factors.sum(axis=1)
    sums = data.design.sums(data.nominal.by_linear_predictor(factors)).ravel()
    return np.asarray(block.layout.restrict(sums) / scales)


def _violated_constraints(
    scales: Floats, direction: Floats, wanted: Floats | None, count: int, block: Likelihood
) -> _Constraints:
    """About `count` of the constraints that a direction violates, or all if there are fewer.

    Every margin must be at least 0, and those that the direction `wanted` makes positive at least
    1.
    """
    data = block.data.in_memory
    margins, tolerance = _margins(block, scales, direction)
    least = np.zeros_like(margins)
    if wanted is not None:
        wanted_margins, wanted_tolerance = _margins(block, scales, wanted)
        least[wanted_margins > 10 * wanted_tolerance] = 1.0
    shortfalls = (least - margins).ravel()
    violated = np.flatnonzero(least - margins > tolerance + _ZERO_MARGIN * least)
    if len(violated) > count:
        # The worst rows bind soonest; an even spread keeps them from being all alike.
        worst = violated[np.argpartition(-shortfalls[violated], count // 2)[: count // 2]]
        violated = np.union1d(worst, violated[:: 1 + 2 * len(violated) // count])
    rows, other_classes = np.divmod(violated, data.n_classes)
    signs = np.eye(data.n_classes)[data.labels[rows]]
    signs[np.arange(len(rows)), other_classes] = -1
    design_rows = sparse.csr_array(data.design.block(rows))
    by_predictor = sparse.hstack(
        [design_rows * sign[:, None] for sign in data.nominal.by_linear_predictor(signs).T]
    )
    matrix = block.layout.restrict(sparse.csr_array(by_predictor)) / scales
    return _Constraints(sparse.csr_array(matrix), least.ravel()[violated], shortfalls[violated])


class MarginPrograms:
    """Linear programs over the rows' margins, solved by constraint generation.

    Each starts with few constraints and adds the rows that its solution violates, one pass over the
    rows at a time, so that only rows that may bind are ever held. A direction is a vector of the
    likelihood's parameters times `scales`.
    """

    def __init__(self, likelihood: Likelihood, scales: Floats) -> None:
        self.likelihood = likelihood
        self.scales = scales
        self._columns = likelihood.layout.columns
        self._restart(_MOST_ROUNDS)

    def _restart(self, rounds: int) -> None:
        """Forget all constraints, and allow so many more rounds."""
        no_rows = sparse.csr_array((0, len(self.scales)))
        self._active = _Constraints(no_rows, np.empty(0), np.empty(0))
        self._rounds_left = rounds

    def separates(self, direction: Floats) -> bool:
        """Whether a direction makes no margin negative, and some positive."""
        negative, positive = self.likelihood.reduce(
            partial(_count_margin_signs, self.scales, direction)
        )
        return bool(positive and not negative)

    def widest_separation(self, allowed: Mask) -> Floats | None:
        """A direction that makes positive every margin that any separating one can; None if none.

        It uses only the `allowed` parameters. Each program maximises the sum of the margins that
        are still zero, and its solution is added to the direction so far.
        """
        direction = np.zeros(len(allowed))
        n_positive = 0
        while True:
            gain = self.likelihood.reduce(partial(_sum_of_zero_margins, self.scales, direction))
            gain = gain[allowed] / max(np.abs(gain[allowed]).max(), 1e-300)
            addition = self._solve(allowed, np.append(-gain, gain), 1.0, None)
            if addition is None and not n_positive:
                raise FitError("The linear program that decides separation failed.")
            wider = direction if addition is None else direction + addition
            count = self.likelihood.reduce(partial(_count_margin_signs, self.scales, wider))[1]
            if count <= n_positive:
                return direction if n_positive else None
            direction = wider
            n_positive = count

    def fewest_columns(self, direction: Floats) -> Ints:
        """Few columns that can separate all the rows that a direction does.

        None of them can be spared, unless there are very many or the programs' rounds run out.
        """
        self._restart(_NAMING_ROUNDS)
        needed = self._columns_used(direction)
        most = _NAMING_VARIABLES // len(self.likelihood.layout.groups)
        # The columns that diverged fastest often suffice, and make a small program.
        for count in (1, 3, 10, most):
            if count < len(needed) and count <= most:
                needed = self._columns_needed_among(needed[:count], direction, needed)
        if len(needed) <= most:  # try to do without each column, the least used first
            for column in needed[::-1]:
                if column in needed and len(needed) > 1:
                    needed = self._columns_needed_among(needed[needed != column], direction, needed)
        return np.sort(needed)

    def _columns_needed_among(self, columns: Ints, wanted: Floats, otherwise: Ints) -> Ints:
        """The columns of the least L1 direction within `columns` that separates as `wanted` does.

        If there is no such direction, `otherwise` is returned.
        """
        allowed = np.isin(self._columns, [0, *columns])
        direction = self._solve(allowed, np.tile(self._columns[allowed] > 0, 2) * 1.0, None, wanted)
        return otherwise if direction is None else self._columns_used(direction)

    def _columns_used(self, direction: Floats) -> Ints:
        """The columns of X that a direction uses, the most used first."""
        sizes = np.bincount(self._columns, np.abs(direction))[1:]
        order = np.argsort(-sizes, kind="stable")
        return np.asarray(1 + order[sizes[order] > 1e-12 * sizes.max(initial=0.0)])

    def _solve(
        self, allowed: Mask, costs: Floats, limit: float | None, wanted: Floats | None
    ) -> Floats | None:
        """Minimise ``costs @ (v⁺, v⁻)`` over directions v = v⁺ - v⁻ that make no margin negative.

        v is zero outside the `allowed` parameters, and its entries are at most `limit` in size.
        Margins that `wanted` makes positive must be at least 1. Returns None if the program fails
        or the rounds run out.
        """
        from scipy.optimize import linprog

        count = 4 * int(allowed.sum()) + 200
        while self._rounds_left:
            self._rounds_left -= 1
            matrix = self._active.matrix[:, np.flatnonzero(allowed)]
            least = self._active.least
            sizes = np.sqrt(np.maximum(matrix.multiply(matrix).sum(axis=1), 1.0))
            matrix = sparse.diags_array(1 / sizes) @ matrix
            program = linprog(
                costs,
                A_ub=sparse.hstack([-matrix, matrix]),
                b_ub=-least / sizes,
                bounds=(0, limit),
                options={"primal_feasibility_tolerance": _ZERO_MARGIN / 10},
            )
            if not program.success:
                return None
            direction = np.zeros(len(allowed))
            positive_part, negative_part = np.split(program.x, 2)
            direction[allowed] = positive_part - negative_part
            find_violated = partial(_violated_constraints, self.scales, direction, wanted, count)
            violated = self.likelihood.reduce(
                find_violated, partial(_Constraints.joined, most=count)
            )
            if not len(violated.least):
                return direction
            self._active = self._active.joined(violated)
        return None
