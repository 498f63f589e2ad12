"""A dual point in one block's rows, and how far a step takes it from the fitted derivatives.

For a row with loss f and linear predictor η, the divergence of a derivative u is

    D(u) = max over t of  u t - (f(η + t) - f(η)).

A step that moves η by δ carries the derivative to u = f'(η) + f''(η) δ. Each kind of row below has
an upper bound on that D(u), and a condition under which the bound holds.

Duality gaps: bounds on how far a point lies above the minimum.

Any choice u of the derivatives of the rows' losses gives one. It is their divergence from the
fitted derivatives, plus what the penalty could gain against the gradient X'u. Here u is the fitted
derivatives, carried linearly along a step.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, NamedTuple, Protocol, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.binary import Binary
from ogive.model.families.links import LogLoss
from ogive.numerics.matrices.design import Design
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective

#: A step is trusted with a derivative while it leaves this share. Zero would do but for rounding.
LEAST_SHARE: Final = 1e-3
# Rows that come near failing are released too, since the next step would overrun them.
_RELEASED_PROBABILITY: Final = 0.1
_RELEASED_DERIVATIVE: Final = 0.3
_ROUNDING: Final = 1e-12  # relative, of a derivative in the tails


class Carried(NamedTuple):
    """Sums over rows whose derivatives a step has moved. They add up across blocks."""

    #: A bound on the divergence. It holds only if there are no failures.
    divergence: float
    #: How the loss's gradient changed, in the shape of the coefficients.
    change: Floats
    #: How many derivatives moved further than the step can be trusted.
    failures: int


class DualRows(Protocol):
    """The derivatives of a block's losses. A step has the shape of the coefficients."""

    @property
    def cost(self) -> float:
        """The weighted loss that releases have given up."""

    def residuals(self) -> Floats:
        """The first derivatives before the rows' weights, of shape (rows, scores)."""

    def released(self, step: Floats) -> Self:
        """The same, with zero for the derivatives that a step overruns."""

    def carried(self, step: Floats) -> Carried:
        """What a step does to the derivatives."""

    def gram(self, design: Design, rows: Ints) -> Floats:
        """The weighted Hessian of some rows, under a design that has all of the block's rows."""

    def roots(self, rows: Ints) -> Floats:
        """For each of some rows, a matrix R such that R'R is its unweighted second derivative."""


def dual_rows(block: Block, coef: Floats, is_expected: bool) -> DualRows:
    """The fitted derivatives. If `is_expected`, the second are replaced by their expectations."""
    family = block.family
    if family.link.is_canonical:
        return Probabilities(block, block.probabilities(coef))
    assert isinstance(family, Binary)  # no other nominal family takes a link
    scores = block.linear_predictors(coef)
    losses = family.row_losses(scores, block.labels)
    if is_expected:
        losses = losses._replace(second=family.link.information(scores[:, 0]))
    return Derivatives(block, family, scores, losses)


@dataclass(frozen=True)
class Probabilities:
    """A logit's derivatives are its probabilities `p`, of shape (rows, classes), less the outcome.

    Their divergence is Kullback and Leibler's. While they stay positive, it is at most Pearson's
    chi-squared, which is f'' δ².
    """

    block: Block
    p: Floats
    cost: float = 0.0

    def residuals(self) -> Floats:
        family = self.block.nominal
        return family.by_linear_predictor(family.class_derivatives(self.p, self.block.labels))

    def released(self, step: Floats) -> Self:
        weights = self.block.row_weights
        is_released = 1 + self._growth(step) < _RELEASED_PROBABILITY
        is_released[np.arange(len(weights)), self.block.labels] = False
        is_released &= weights[:, None] > 0
        lost = (self.p * is_released).sum(axis=1, keepdims=True)
        p = np.where(is_released, 0.0, self.p) / (1 - lost)
        return replace(self, p=p, cost=self.cost - float(weights @ np.log1p(-lost[:, 0])))

    def carried(self, step: Floats) -> Carried:
        return self.grown(self._growth(step))

    def grown(self, growth: Floats) -> Carried:
        """The sums for the probabilities p * (1 + growth)."""
        mass = self.block.weighted(self.p)
        moved = mass * growth
        failures = int(np.count_nonzero(mass[~(growth >= LEAST_SHARE - 1)]))
        change = self.block.design.sums(self.block.nominal.by_linear_predictor(moved))
        return Carried(float(np.vdot(moved, growth)), change, failures)

    def _growth(self, step: Floats) -> Floats:
        """The derivative of each log-probability along a step."""
        margins = self.block.margins(step)
        growth: Floats = np.vecdot(self.p, margins)[:, None] - margins
        return growth

    def gram(self, design: Design, rows: Ints) -> Floats:
        mass = self.block.weighted(self.p)
        return self.block.nominal.sum_over_pairs(
            design, lambda j, k: (rows, mass[rows, j] * self.p[rows, k])
        )

    def roots(self, rows: Ints) -> Floats:
        return self.block.nominal.row_hessian_roots(self.p[rows])


@dataclass(frozen=True)
class Derivatives:
    """Two classes under any link, for which the divergence has no closed form.

    If f is convex and f'(η + 2δ) has passed u, the t that maximises D(u) lies between 0 and 2δ.
    Since f(η + t) - f(η) is at least f'(η) t, D(u) is then at most 2 f'' δ². Each row is tested for
    that condition. Where f need not be convex, the same sum only shows a local minimum.
    """

    block: Block
    family: Binary
    #: The linear predictors, of shape (rows, 1).
    linear_predictors: Floats
    losses: LogLoss
    cost: float = 0.0

    def residuals(self) -> Floats:
        return self.losses.first[:, None]

    def released(self, step: Floats) -> Self:
        """A derivative of zero has the row's whole loss for its divergence."""
        is_released = self._shares(self._moves(step)) < _RELEASED_DERIVATIVE
        cost = self.cost + float(self.block.weighted(self.losses.value)[is_released].sum())
        losses = LogLoss(*(np.where(is_released, 0.0, part) for part in self.losses))
        return replace(self, losses=losses, cost=cost)

    @np.errstate(over="ignore", invalid="ignore")  # such rows fail
    def carried(self, step: Floats) -> Carried:
        block = self.block
        moves = self._moves(step)
        changes = self.losses.second * moves
        is_trusted = self._shares(moves) >= LEAST_SHARE
        if self.family.link.is_log_concave:
            beyond = self.family.loss_derivatives(
                self.linear_predictors + 2 * moves[:, None], block.labels
            )[:, 0]
            passed_by = (beyond - self.losses.first - changes) * np.sign(moves)
            is_trusted &= (changes == 0) | (passed_by >= -_ROUNDING * np.abs(self.losses.first))
        failures = int(np.count_nonzero(block.row_weights[~is_trusted]))
        weighted = block.weighted(changes)
        return Carried(2 * float(weighted @ moves), block.design.sums(weighted), failures)

    def _moves(self, step: Floats) -> Floats:
        """δ, of shape (rows,)."""
        return self.block.design.linear_predictors(step).reshape(-1)

    def _shares(self, moves: Floats) -> Floats:
        """u / f', or 1 where f' is zero."""
        first = self.losses.first
        return 1 + self.losses.second / np.where(first == 0, np.inf, first) * moves

    def gram(self, design: Design, rows: Ints) -> Floats:
        return design.gram(rows, self.block.weighted(self.losses.second)[rows])

    def roots(self, rows: Ints) -> Floats:
        return np.sqrt(self.losses.second[rows])[:, None, None]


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
