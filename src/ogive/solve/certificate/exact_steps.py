"""The exact curvature as a triangular factor, which keeps its digits beside huge cells.

A Gram matrix squares each cell, and beside 999999999 squared the other rows round to nothing.
Such rows are therefore rotated into the factor one by one, as in a QR factorisation.

Newton's step on the exact curvature, and the bound that it proves.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.matrices.design import EXTREME_ROW_LENGTH
from ogive.numerics.optimize.cholesky import Cholesky, stacked_triangle
from ogive.numerics.optimize.newton import conjugate_gradients
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.quadratic import lasso_step_by_root
from ogive.solve.certificate.duality_gap import Carried, DualPoint, penalty_gap
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.structured_hessians import ByClass

SAFE_PIVOT = 1e-10
# Directions with less than this share of their columns' curvature count as having that much.
_FLAT = 1e-18
_NEGLIGIBLE_RIDGE = 1e-8  # of the curvature
_AFFORDABLE_PRODUCTS = 2e9

Split = tuple[Floats, Floats]


class Root(NamedTuple):
    """An upper triangle R such that R'R is a Hessian, in the coefficients that are `movable`."""

    upper: Floats
    movable: Mask


def exact_root(
    objective: LogisticObjective, rows: Data, dual: DualPoint, columns: Ints, damping: float
) -> Root:
    """For the objective's Hessian over some rows, in some of the columns.

    `columns` begins with the intercept's 0. `damping` is added for a typical size of each column.
    """
    gram, triangle = split_hessian(rows, dual, columns)
    ridge = objective.ridge[columns] + damping * rows.subsample.design.typical_sizes[columns] ** 2
    own = np.maximum(gram.diagonal().reshape(-1, len(columns)) + ridge, 1e-200)
    is_fixed = np.zeros(own.shape, bool)
    is_fixed[:, 0] = not objective.fit_intercept
    if objective.family.is_redundant:
        # Only a penalty can tell a shift of all classes. Without one, the stiffest stays put.
        is_free = (objective.lasso[columns] == 0) & (ridge < _NEGLIGIBLE_RIDGE * own.max(axis=0))
        is_fixed[own.argmax(axis=0), np.arange(len(columns))] |= is_free
    added = (ridge + np.where(is_fixed, 1.0, _FLAT) * own).ravel()
    gram[np.diag_indices_from(gram)] += added
    factor, movable = Cholesky(gram), ~is_fixed.ravel()
    row_products = len(own) * own.size**2
    most = max(_AFFORDABLE_PRODUCTS / rows.n_rows, 100 * rows.subsample.design.gram_cost)
    if factor.least_pivot < SAFE_PIVOT and row_products <= most:
        triangle = split_hessian(rows, dual, columns, longest=0.0)[1]
        return Root(stacked_triangle(triangle, np.diag(np.sqrt(added))), movable)
    upper = factor.upper
    return Root(stacked_triangle(triangle, upper) if len(triangle) else upper, movable)


def split_hessian(
    rows: Data, dual: DualPoint, columns: Ints, longest: float = EXTREME_ROW_LENGTH
) -> Split:
    """The loss's Hessian in two parts: a matrix for the shorter rows, and a factor for the rest."""
    sizes = rows.subsample.design.typical_sizes[columns]
    parts: Split = rows.reduce(partial(_parts, dual, columns, sizes, longest), _together)
    return parts


def _together(first: Split, second: Split) -> Split:
    return first[0] + second[0], stacked_triangle(first[1], second[1])


def _parts(dual: DualPoint, columns: Ints, sizes: Floats, longest: float, block: Block) -> Split:
    rows = dual.rows(block)
    design = block.design.select(columns[1:] - 1) if len(columns) < block.shape[1] else block.design
    is_long: Mask = design.row_lengths(sizes) >= longest
    short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
    gram = rows.gram(design, short)
    triangle: Floats = np.empty((0, len(gram)))
    step = max(2 * len(gram), 2**18 // len(gram)) // block.shape[0] + 1
    for low in range(0, len(long), step):
        some = long[low : low + step]
        # Their outer products sum to these rows' Hessian: there is one for each row and score.
        roots = rows.roots(some) * np.sqrt(block.row_weights[some])[:, None, None]
        products = roots[..., None] * design.block(some)[:, None, None, :]
        triangle = stacked_triangle(triangle, products.reshape(-1, len(gram)))
    return gram, triangle


_MOST_RELEASES = 3
_CORE = 300  # columns
# Conjugate gradients leave a residual, which only curvature can bound. Each coefficient counts as
# having at least this share of the objective for a typical size squared.
_ANCHOR = 1e-10
_DAMPING = 1e-8  # in the same terms


class Verdict(NamedTuple):
    """A bound on the distance from the minimum, which may be infinite, and Newton's step.

    `bolder` is the step with some rows released, if any were.
    """

    gap: float
    step: Floats
    bolder: Floats | None = None


def involved_columns(objective: LogisticObjective, coef: Floats, slopes: Floats) -> Ints:
    """The intercept, and the columns that a lasso does not clearly hold at zero."""
    moves = coef.any(axis=0) | (np.abs(slopes) >= 0.9 * objective.lasso).any(axis=0)
    return np.flatnonzero(moves)


def involved_size(objective: LogisticObjective, point: Point) -> int:
    """How many coefficients an exact step at a point is solved for."""
    columns = involved_columns(objective, *objective.coefficients_and_slopes(point))
    return objective.shape[0] * len(columns)


def examine(objective: LogisticObjective, point: Point, enough: float) -> Verdict:
    """Judge a point by all rows. Those that spoil a bound under `enough` are released."""
    coef, slopes = objective.coefficients_and_slopes(point)
    if involved_size(objective, point) > MOST_HESSIAN_SIZE:
        return _by_conjugate_gradients(objective, point)
    dual, cost, steps = DualPoint(coef), 0.0, []
    while True:
        gap, step, failures = by_factorisation(objective, objective.data, dual, slopes)
        steps.append(step.ravel())
        if not (failures and cost + gap <= enough and len(steps) <= _MOST_RELEASES):
            bolder = steps[-1] if len(steps) > 1 else None
            return Verdict(math.inf if failures else cost + gap, steps[0], bolder)
        dual = dual.releasing(step)
        cost, slopes = objective.data.reduce(dual.slopes)


def damped_step(objective: LogisticObjective, point: Point) -> Floats:
    """Levenberg's step, for where a direction without curvature sends Newton's out of sight."""
    if involved_size(objective, point) > MOST_HESSIAN_SIZE:
        return _by_conjugate_gradients(objective, point).step  # which its anchor damps
    coef, slopes = objective.coefficients_and_slopes(point)
    damping = _DAMPING * objective.slack(point, 1.0)
    return _solve(objective, objective.data, DualPoint(coef), slopes, damping)[0].ravel()


def by_factorisation(
    objective: LogisticObjective, rows: Data, dual: DualPoint, slopes: Floats
) -> tuple[float, Floats, int]:
    """The gap that some rows' curvature gives, its step, and how many failures void the gap.

    The other rows' curvature is not needed: convexity says that it could only help.
    """
    coef, ridge, lasso = dual.coef, objective.ridge, objective.lasso
    step, is_solved = _solve(objective, rows, dual, slopes)
    carried: Carried = rows.reduce(partial(dual.carried, step))
    # The step solves its own columns' equations, so their share of the gap is its descent.
    here = Point(coef.ravel(), math.nan, (slopes + ridge * coef).ravel())
    gap = abs(objective.descent(here, step.ravel())) if is_solved else math.inf
    if not objective.family.link.is_canonical:  # whose divergence is bounded less tightly
        gap += carried.divergence / 2
    held = np.setdiff1d(np.arange(coef.shape[1]), involved_columns(objective, coef, slopes))
    after = (slopes + carried.change)[:, held]
    gap += penalty_gap(coef[:, held], after, ridge[held], lasso[held])
    return gap, step, carried.failures


def _solve(
    objective: LogisticObjective, rows: Data, dual: DualPoint, slopes: Floats, damping: float = 0.0
) -> tuple[Floats, bool]:
    """The step to the minimum of the quadratic model plus the penalty, and whether it got there."""
    coef, step = dual.coef, np.zeros_like(dual.coef)
    columns = involved_columns(objective, coef, slopes)
    root = exact_root(objective, rows, dual, columns, damping)
    x, gradient = coef[:, columns].ravel(), (slopes + objective.ridge * coef)[:, columns].ravel()
    lasso = np.tile(objective.lasso[columns], len(coef))
    moves, is_solved = lasso_step_by_root(root.upper, x, gradient, lasso, root.movable)
    step[:, columns] = moves.reshape(len(coef), -1)
    return step, is_solved


def _by_conjugate_gradients(objective: LogisticObjective, point: Point) -> Verdict:
    """For more coefficients than a matrix could hold."""
    data, ridge = objective.data, objective.ridge
    if objective.lasso.any():  # its solver has gone on for as long as it could
        return Verdict(math.inf, np.zeros_like(point.x))
    dual = DualPoint(coef := point.x.reshape(objective.shape))
    anchor = _ANCHOR * objective.slack(point, 1.0) * objective.design.typical_sizes**2
    is_free = np.append(objective.fit_intercept, np.ones(len(ridge) - 1))

    def product(direction: Floats, _: float) -> Floats:
        step = direction.reshape(coef.shape)
        change = data.reduce(partial(dual.carried, step)).change
        return np.asarray(is_free * (change + (ridge + anchor) * step)).ravel()

    metric = ByClass(data, coef, ridge + anchor, objective.fit_intercept, _CORE)
    step = conjugate_gradients(product, metric, -point.gradient, 1e-8).reshape(coef.shape)
    released = dual.releasing(step)
    cost, slopes = data.reduce(released.slopes)
    carried: Carried = data.reduce(partial(released.carried, step))
    slopes = is_free * (slopes + carried.change)
    gap = cost + carried.divergence + penalty_gap(coef, slopes, ridge, objective.lasso, anchor)
    return Verdict(math.inf if carried.failures else gap, step.ravel())
