"""Deciding whether some direction raises the likelihood for ever.

A row's margin over a class is its own class's score less that class's. The data are separated if
coefficients exist that make no margin negative and some positive (Albert and Anderson, 1984).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive.inference.likelihood import Likelihood
from ogive.inference.programs import MarginPrograms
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


def plainly_finite(likelihood: Likelihood, point: Point) -> bool:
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
