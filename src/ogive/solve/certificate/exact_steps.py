"""Newton's step on the exact Hessian, and the duality gap that it proves.

`examine` is the entry point. It solves for the step, extrapolates the rows' derivatives along it,
and so gets a gap. A row whose derivative moves too far is a *failure*, which voids the gap unless
the row is *released*: given a derivative of zero. duality_gap.py explains both.

The Hessian is held as a triangular factor, which keeps its precision beside extreme values. X'WX
squares each value, and beside 999999999 squared the other rows round to nothing. Such rows are
therefore rotated into the factor, as in a QR factorisation. Where the Hessian is too large to hold,
conjugate gradients solve for the step.
"""

import math
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.matrices.design import EXTREME_ROW_LENGTH
from ogive.numerics.optimize.cholesky import Cholesky, stacked_triangle
from ogive.numerics.optimize.newton import conjugate_gradients
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.quadratic import lasso_step_by_root
from ogive.solve.certificate.duality_gap import DualPoint, StepEffect, penalty_gap
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.structured_hessians import DiagonalPreconditioner

#: A Cholesky pivot under this share of its diagonal entry has lost too many digits to trust.
SAFE_PIVOT: Final = 1e-10
# Directions with less than this share of their columns' curvature count as having that much.
_FLAT: Final = 1e-18
_NEGLIGIBLE_RIDGE: Final = 1e-8  # as a share of the Hessian's diagonal

# A QR factorisation of all rows is affordable if it takes at most so many multiplications, or so
# many times the cost of X'WX.
_AFFORDABLE_PRODUCTS: Final = 2e9
_AFFORDABLE_GRAMS: Final = 100
_QR_CHUNK_ENTRIES: Final = 2**18  # that are rotated into the factor at a time

_MOST_RELEASES: Final = 3  # rounds
_NEARLY_ACTIVE: Final = 0.9  # a zero slope may move if its gradient is this share of its lasso

# Conjugate gradients leave a residual, which only curvature can bound. So each coefficient is given
# an extra curvature: this share of the objective, times its column's typical size squared.
_ANCHOR: Final = 1e-10
_DAMPING: Final = 1e-8  # of Levenberg's step, in the same terms
_CONJUGATE_GRADIENTS_TOL: Final = 1e-8
_CORE_COLUMNS: Final = 300  # whose correlations the preconditioner of conjugate gradients keeps

#: A Hessian as (G, R), which stands for G + R'R.
SplitHessian = tuple[Floats, Floats]


class HessianFactor(NamedTuple):
    """An upper triangle R such that R'R is a Hessian, in the coefficients that are `movable`."""

    upper: Floats
    movable: Mask


def hessian_factor(
    objective: LogisticObjective, rows: Data, dual: DualPoint, columns: Ints, damping: float
) -> HessianFactor:
    """Factorise the objective's Hessian over `rows`, in some of the design's columns.

    `columns` begins with the intercept's 0. `damping` is added to the diagonal, times each column's
    typical size squared.
    """
    design = rows.subsample.design
    gram, triangle = split_hessian(rows, dual, columns)
    ridge = objective.ridge[columns] + damping * design.typical_sizes[columns] ** 2
    diagonal = np.maximum(gram.diagonal().reshape(-1, len(columns)) + ridge, 1e-200)

    is_fixed = np.zeros(diagonal.shape, bool)
    is_fixed[:, 0] = not objective.fit_intercept
    if objective.family.is_redundant:
        # Only a penalty identifies a softmax's shift of all classes. In a column without one, the
        # class with the most curvature is held fixed.
        has_no_ridge = ridge < _NEGLIGIBLE_RIDGE * diagonal.max(axis=0)
        is_unpenalised = (objective.lasso[columns] == 0) & has_no_ridge
        is_fixed[diagonal.argmax(axis=0), np.arange(len(columns))] |= is_unpenalised
    movable = ~is_fixed.ravel()

    added = (ridge + np.where(is_fixed, 1.0, _FLAT) * diagonal).ravel()
    gram[np.diag_indices_from(gram)] += added
    cholesky = Cholesky(gram)
    qr_cost_per_row = len(diagonal) * diagonal.size**2
    affordable = max(_AFFORDABLE_PRODUCTS / rows.n_rows, _AFFORDABLE_GRAMS * design.gram_cost)
    if cholesky.least_pivot < SAFE_PIVOT and qr_cost_per_row <= affordable:
        # The columns are nearly dependent, so all rows go by QR.
        _, triangle = split_hessian(rows, dual, columns, extreme_length=0.0)
        return HessianFactor(stacked_triangle(triangle, np.diag(np.sqrt(added))), movable)
    upper = cholesky.upper
    return HessianFactor(stacked_triangle(triangle, upper) if len(triangle) else upper, movable)


def split_hessian(
    rows: Data, dual: DualPoint, columns: Ints, extreme_length: float = EXTREME_ROW_LENGTH
) -> SplitHessian:
    """The loss's Hessian in some columns, as G + R'R. Returns G and R.

    G sums the ordinary rows. R is a triangular factor for those whose values are, in root mean
    square, at least `extreme_length` times their columns' typical sizes.
    """
    sizes = rows.subsample.design.typical_sizes[columns]
    parts: SplitHessian = rows.reduce(
        partial(_split_block, dual, columns, sizes, extreme_length), _added
    )
    return parts


def _added(first: SplitHessian, second: SplitHessian) -> SplitHessian:
    return first[0] + second[0], stacked_triangle(first[1], second[1])


def _split_block(
    dual: DualPoint, columns: Ints, sizes: Floats, extreme_length: float, block: Block
) -> SplitHessian:
    """`split_hessian` for one block."""
    rows = dual.rows(block)
    design = block.design.select(columns[1:] - 1) if len(columns) < block.shape[1] else block.design
    is_extreme: Mask = design.row_lengths(sizes) >= extreme_length
    gram = rows.hessian(design, np.flatnonzero(~is_extreme))

    extreme = np.flatnonzero(is_extreme)
    size = len(gram)
    triangle: Floats = np.empty((0, size))
    chunk_rows = max(2 * size, _QR_CHUNK_ENTRIES // size) // block.shape[0] + 1
    for start in range(0, len(extreme), chunk_rows):
        chunk = extreme[start : start + chunk_rows]
        roots = rows.hessian_roots(chunk) * np.sqrt(block.row_weights[chunk])[:, None, None]
        # A vector for each row and linear predictor. Their outer products sum to the Hessian.
        vectors = roots[..., None] * design.block(chunk)[:, None, None, :]
        triangle = stacked_triangle(triangle, vectors.reshape(-1, size))
    return gram, triangle


class CertificateResult(NamedTuple):
    """What examining a point found: a duality gap, which may be infinite, and Newton's step.

    `released_step` is Newton's step after some rows were released, if any were.
    """

    gap: float
    step: Floats
    released_step: Floats | None = None


def active_columns(objective: LogisticObjective, coef: Floats, gradient: Floats) -> Ints:
    """The design's columns that a step may move: all but those that a lasso clearly holds at 0."""
    moves = coef.any(axis=0) | (np.abs(gradient) >= _NEARLY_ACTIVE * objective.lasso).any(axis=0)
    return np.flatnonzero(moves)


def active_size(objective: LogisticObjective, point: Point) -> int:
    """How many coefficients an exact step at a point is solved for."""
    columns = active_columns(objective, *objective.coefficients_and_loss_gradient(point))
    return objective.shape[0] * len(columns)


def examine(objective: LogisticObjective, point: Point, enough: float) -> CertificateResult:
    """Bound a point's distance from the minimum with all rows' Hessian, and find Newton's step.

    If the gap would be at most `enough` but for some rows' failures, those rows are released and
    the step is solved again.
    """
    coef, gradient = objective.coefficients_and_loss_gradient(point)
    if active_size(objective, point) > MOST_HESSIAN_SIZE:
        return _by_conjugate_gradients(objective, point)
    dual = DualPoint(coef)
    release_cost = 0.0
    steps = []
    while True:
        gap, step, failures = by_factorisation(objective, objective.data, dual, gradient)
        steps.append(step.ravel())
        release_may_help = failures and release_cost + gap <= enough
        if not release_may_help or len(steps) > _MOST_RELEASES:
            break
        dual = dual.releasing(step)
        release_cost, gradient = objective.data.reduce(dual.cost_and_gradient)
    released_step = steps[-1] if len(steps) > 1 else None
    return CertificateResult(math.inf if failures else release_cost + gap, steps[0], released_step)


def damped_step(objective: LogisticObjective, point: Point) -> Floats:
    """Levenberg's step, for where a direction without curvature makes Newton's enormous."""
    if active_size(objective, point) > MOST_HESSIAN_SIZE:
        return _by_conjugate_gradients(objective, point).step  # which its anchor damps
    coef, gradient = objective.coefficients_and_loss_gradient(point)
    damping = _DAMPING * objective.slack(point, 1.0)
    return _newton_step(objective, objective.data, DualPoint(coef), gradient, damping)[0].ravel()


def by_factorisation(
    objective: LogisticObjective, rows: Data, dual: DualPoint, gradient: Floats
) -> tuple[float, Floats, int]:
    """The duality gap from the Hessian of `rows`, which may be only some of the objective's.

    The other rows' Hessian is not needed: by convexity it could only make the gap smaller.
    `gradient` is the loss's at the dual point, over all rows.

    Returns the gap, Newton's step, and the number of failures. Any failure voids the gap.
    """
    coef = dual.coef
    ridge = objective.ridge
    step, is_solved = _newton_step(objective, rows, dual, gradient)
    effect: StepEffect = rows.reduce(partial(dual.carried, step))
    # The step solves the active columns' equations, so their share of the gap is its descent.
    here = Point(coef.ravel(), math.nan, (gradient + ridge * coef).ravel())
    gap = abs(objective.descent(here, step.ravel())) if is_solved else math.inf
    if not objective.family.link.is_canonical:  # other links' divergence is bounded less tightly
        gap += effect.divergence / 2
    # The other columns add to the gap only if the step takes their gradients past the lasso.
    held = np.setdiff1d(np.arange(coef.shape[1]), active_columns(objective, coef, gradient))
    held_gradient = (gradient + effect.gradient_change)[:, held]
    gap += penalty_gap(coef[:, held], held_gradient, ridge[held], objective.lasso[held])
    return gap, step, effect.failures


def _newton_step(
    objective: LogisticObjective,
    rows: Data,
    dual: DualPoint,
    gradient: Floats,
    damping: float = 0.0,
) -> tuple[Floats, bool]:
    """The step to the minimum of the quadratic model plus the penalty, and whether it got there."""
    coef = dual.coef
    columns = active_columns(objective, coef, gradient)
    factor = hessian_factor(objective, rows, dual, columns, damping)
    x = coef[:, columns].ravel()
    smooth_gradient = (gradient + objective.ridge * coef)[:, columns].ravel()
    lasso = np.tile(objective.lasso[columns], len(coef))
    moves, is_solved = lasso_step_by_root(factor.upper, x, smooth_gradient, lasso, factor.movable)
    step = np.zeros_like(coef)
    step[:, columns] = moves.reshape(len(coef), -1)
    return step, is_solved


def _by_conjugate_gradients(objective: LogisticObjective, point: Point) -> CertificateResult:
    """`examine` for more coefficients than a Hessian could hold. It cannot handle a lasso."""
    data = objective.data
    ridge = objective.ridge
    if objective.lasso.any():  # its solver has gone on for as long as it could
        return CertificateResult(math.inf, np.zeros_like(point.x))
    coef = point.x.reshape(objective.shape)
    dual = DualPoint(coef)
    anchor = _ANCHOR * objective.slack(point, 1.0) * objective.design.typical_sizes**2
    is_free = np.append(objective.fit_intercept, np.ones(len(ridge) - 1))

    def hessian_times(direction: Floats, _: float) -> Floats:
        step = direction.reshape(coef.shape)
        change = data.reduce(partial(dual.carried, step)).gradient_change
        return np.asarray(is_free * (change + (ridge + anchor) * step)).ravel()

    preconditioner = DiagonalPreconditioner(
        data, coef, ridge + anchor, objective.fit_intercept, _CORE_COLUMNS
    )
    step = conjugate_gradients(
        hessian_times, preconditioner, -point.gradient, _CONJUGATE_GRADIENTS_TOL
    )
    step = step.reshape(coef.shape)
    released = dual.releasing(step)
    release_cost, gradient = data.reduce(released.cost_and_gradient)
    effect: StepEffect = data.reduce(partial(released.carried, step))
    gradient = is_free * (gradient + effect.gradient_change)
    gap = (
        release_cost
        + effect.divergence
        + penalty_gap(coef, gradient, ridge, objective.lasso, anchor)
    )
    return CertificateResult(math.inf if effect.failures else gap, step.ravel())
