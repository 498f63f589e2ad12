"""Duality gaps: bounds on how far a point lies above the minimum.

Any choice u of the derivatives of the rows' losses gives one. It is their divergence from the
fitted derivatives, plus what the penalty could gain against the gradient X'u. Here u is the fitted
derivatives, carried linearly along a step.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point
from ogive.solve.certificate.rows import LEAST_SHARE, Carried, DualRows, Probabilities, dual_rows
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective

_LEAST_RIDGE = 1e-100


@dataclass(frozen=True)
class DualPoint:
    """The rows' derivatives at `coef`, less those that the steps in `releases` overran.

    One huge cell makes its column look stiff to a quadratic model, although its row has next to no
    loss left to lose. The model's step then takes the row's probability of a wrong class to zero
    or past it. Releasing that probability costs its little loss, and removes its curvature.
    """

    coef: Floats
    releases: tuple[Floats, ...] = ()
    #: Whether the curvature is that of the standard errors, where it differs from the Hessian.
    is_expected: bool = False

    def releasing(self, step: Floats) -> "DualPoint":
        """The same, less the derivatives that one more step overruns."""
        return replace(self, releases=(*self.releases, step))

    def rows(self, block: Block) -> DualRows:
        """Its values in a block's rows."""
        rows = dual_rows(block, self.coef, self.is_expected)
        for step in self.releases:
            rows = rows.released(step)
        return rows

    def slopes(self, block: Block) -> tuple[float, Floats]:
        """The cost of the releases, and the loss's slopes after them."""
        rows = self.rows(block)
        return rows.cost, block.design.sums(block.weighted(rows.residuals()))

    def carried(self, step: Floats, block: Block) -> Carried:
        """What a step does to the derivatives. Its `change` is the Hessian times the step."""
        return self.rows(block).carried(step)


def penalty_gap(
    coef: Floats, slopes: Floats, ridge: Floats, lasso: Floats, anchor: float | Floats = 0.0
) -> float:
    """How far slopes @ z + penalty(z) can fall from z = coef: Fenchel and Young's gap.

    `anchor` adds that much curvature about `coef`.
    """
    curvature, pull = np.maximum(ridge + anchor, _LEAST_RIDGE), slopes + ridge * coef
    if not np.count_nonzero(lasso):
        return float(np.vdot(pull, pull / curvature)) / 2
    # The part of the lasso's range of slopes that best offsets the pull.
    offset = np.clip(curvature * coef - pull, -lasso, lasso)
    rest = pull + offset
    return float((lasso * np.abs(coef) - offset * coef + rest * rest / curvature / 2).sum())


def is_penalised(objective: LogisticObjective) -> bool:
    """Whether every slope has a penalty."""
    return bool(np.count_nonzero(objective.ridge + objective.lasso) == objective.shape[1] - 1)


def gap_from_penalty(
    objective: LogisticObjective, point: Point, witnesses: Block | Floats, enough: float
) -> float:
    """The cheapest gap: from the penalty's own curvature, with some rows to settle the intercepts.

    For a two-class logit, those rows' sums under their curvatures will do. No pass is spent on a
    gap that could not be `enough`.
    """
    if not is_penalised(objective):
        return math.inf
    coef, slopes = objective.coefficients_and_slopes(point)
    divergence = 0.0
    if objective.fit_intercept:
        divergence, change, failures = _settle_intercepts(witnesses, coef, slopes[:, 0])
        if failures:
            return math.inf
        slopes = slopes + change
    columns: slice | Ints = slice(1, None)
    if objective.penalty.has_lasso:  # a zero whose slope is within its lasso adds nothing
        is_open = ((coef != 0) | (np.abs(slopes) > objective.lasso)).any(axis=0)
        columns = 1 + np.flatnonzero(is_open[1:])
    values, slopes = coef[:, columns], slopes[:, columns]
    ridge, lasso = objective.ridge[columns], objective.lasso[columns]
    gap = divergence + penalty_gap(values, slopes, ridge, lasso)
    if gap <= enough or not lasso.any():
        return gap
    # Shrink all residuals by the share that brings every slope within its lasso.
    cut = 1 - 1 / max(1.0, float((np.abs(slopes) / lasso).max()))
    inside = np.clip((1 - cut) * slopes, -lasso, lasso)
    shrunken = 2 * divergence + penalty_gap(values, inside, ridge, lasso)
    # By convexity that costs at most its share of the loss. Pearson's bound is lower, for a pass.
    cost = cut * point.value
    if shrunken <= enough < shrunken + cost and objective.family.link.is_canonical:
        cost = 2 * cut**2 * float(objective.data.reduce(partial(_odds_against, coef)))
    return min(gap, shrunken + cost)


def _settle_intercepts(rows: Block | Floats, coef: Floats, slopes: Floats) -> Carried:
    """What the rows' Newton step for the intercepts alone carries."""
    if isinstance(rows, Block) and not rows.family.link.is_canonical:
        step_of_all = np.zeros_like(coef)
        step_of_all[0, 0] = -slopes[0] / max(rows.nominal.working_weights(rows, coef).sum(), 1e-300)
        return DualPoint(coef).carried(step_of_all, rows)
    if isinstance(rows, Block) and not rows.nominal.is_redundant:
        rows = rows.design.sums(rows.nominal.working_weights(rows, coef))
    if not isinstance(rows, Block):  # one score, and so nothing to solve
        step = -slopes[0] / max(rows[0, 0], 1e-300)  # no log-probability moves further than this
        if not abs(step) <= 1 - LEAST_SHARE:
            return Carried(math.inf, rows, 1)
        return Carried(float(-step * slopes[0]), step * rows, 0)
    p = rows.probabilities(coef)
    shared = rows.weighted(p).T @ p
    np.fill_diagonal(shared, 0.0)
    totals = shared.sum(axis=1)
    if not totals.all():
        return Carried(math.inf, np.zeros_like(coef), rows.n_rows)
    steps = -Cholesky(np.diag(totals) - shared + totals.min() / len(totals))(slopes)
    return Probabilities(rows, p).grown(steps - (p @ steps)[:, None])


def _odds_against(coef: Floats, block: Block) -> float:
    """The summed odds against each row's own class."""
    own = np.take_along_axis(block.probabilities(coef), block.labels[:, None], axis=1)[:, 0]
    return float(block.row_weights @ (1 / np.maximum(own, 1e-200) - 1))
