"""Duality gaps: upper bounds on how far a fit's objective lies above its minimum.

A *dual point* is any choice u of the derivatives of the rows' losses, and each gives a bound:

    gap = sum of weight * D(u) over the rows + what the penalty could gain against X'u.

For a row with loss f and linear predictor η, D is u's divergence from the fitted f'(η):

    D(u) = max over t of  u t - (f(η + t) - f(η)).

A good u comes from a Newton step, which cancels the gradient. If the step moves η by δ, it
*carries* the derivative to u = f'(η) + f''(η) δ. `LogitRows` and `LinkRows` each have an upper
bound on that D(u), and a condition under which it holds. A row that breaks the condition is a
*failure*, and voids the gap. A step *overruns* a row if it carries the derivative near or past
zero. Such a row can be *released*: its derivative is set to zero, at the cost of adding its loss to
the gap. In a softmax, that is done class by class.

`penalty_gap` gives the second term, and `gap_from_penalty` the cheapest complete gap. A `Block` is
one chunk of rows in memory.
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

#: A step fails in a row if it leaves less than this share of a probability or derivative. Zero
#: would do but for rounding.
LEAST_SHARE: Final = 1e-3
# A row is released if a step leaves it less than these shares, as the next step would fail there.
_RELEASED_PROBABILITY: Final = 0.1
_RELEASED_DERIVATIVE: Final = 0.3
_ROUNDING: Final = 1e-12  # the relative error of a derivative in the tails
_LEAST_RIDGE: Final = 1e-100  # stands for none, and makes a gap huge instead of dividing by zero


class StepEffect(NamedTuple):
    """What carrying the derivatives along a step does, summed over rows or over chunks."""

    #: A bound on the weighted sum of D(u). It holds only if there are no failures.
    divergence: float
    #: How the loss's gradient changed, in the shape of the coefficients.
    gradient_change: Floats
    #: How many derivatives moved further than the step can be trusted.
    failures: int


class DualRows(Protocol):
    """A dual point's values in the rows of one block. A step has the coefficients' shape."""

    @property
    def release_cost(self) -> float:
        """What the releases so far add to the gap."""

    def first_derivatives(self) -> Floats:
        """The unweighted derivatives u, of shape (rows, linear predictors)."""

    def released(self, step: Floats) -> Self:
        """A copy in which the derivatives that `step` would take near or past zero are zero."""

    def carried(self, step: Floats) -> StepEffect:
        """The effect of moving the derivatives linearly along `step`."""

    def hessian(self, design: Design, rows: Ints) -> Floats:
        """The weighted Hessian of the `rows`. `design` is the block's, or some of its columns."""

    def hessian_roots(self, rows: Ints) -> Floats:
        """For each of the `rows`, R such that R'R is its loss's unweighted Hessian in η."""


def dual_rows(block: Block, coef: Floats, is_expected: bool) -> DualRows:
    """A block's fitted derivatives at `coef`, as a dual point without releases.

    If `is_expected`, the second derivatives are replaced by their expectations. For a logit they
    are the same.
    """
    family = block.family
    if family.link.is_canonical:
        return LogitRows(block, block.probabilities(coef))
    assert isinstance(family, Binary)  # no other nominal family takes a link
    eta = block.linear_predictors(coef)
    losses = family.row_losses(eta, block.labels)
    if is_expected:
        losses = losses._replace(second=family.link.information(eta[:, 0]))
    return LinkRows(block, family, eta, losses)


@dataclass(frozen=True)
class LogitRows:
    """`DualRows` for a logit, whose derivatives are the probabilities less the outcome.

    `p` has shape (rows, classes). The divergence is Kullback and Leibler's. While the carried
    probabilities stay positive, it is at most Pearson's chi-squared, which is f'' δ².
    """

    block: Block
    p: Floats
    release_cost: float = 0.0

    def first_derivatives(self) -> Floats:
        family = self.block.nominal
        return family.by_linear_predictor(family.class_derivatives(self.p, self.block.labels))

    def released(self, step: Floats) -> Self:
        """Zero those probabilities of other classes that the step overruns, and renormalise."""
        weights = self.block.row_weights
        is_released = 1 + self._growth(step) < _RELEASED_PROBABILITY
        is_released[np.arange(len(weights)), self.block.labels] = False
        is_released &= weights[:, None] > 0
        lost = (self.p * is_released).sum(axis=1, keepdims=True)
        p = np.where(is_released, 0.0, self.p) / (1 - lost)
        cost = -float(weights @ np.log1p(-lost[:, 0]))
        return replace(self, p=p, release_cost=self.release_cost + cost)

    def carried(self, step: Floats) -> StepEffect:
        return self.grown(self._growth(step))

    def grown(self, growth: Floats) -> StepEffect:
        """The effect of changing the probabilities to p * (1 + growth)."""
        weighted_p = self.block.weighted(self.p)
        moved = weighted_p * growth
        failures = int(np.count_nonzero(weighted_p[~(growth >= LEAST_SHARE - 1)]))
        gradient_change = self.block.design.sums(self.block.nominal.by_linear_predictor(moved))
        return StepEffect(float(np.vdot(moved, growth)), gradient_change, failures)

    def _growth(self, step: Floats) -> Floats:
        """The derivative of each log-probability along a step, of shape (rows, classes)."""
        margins = self.block.margins(step)
        growth: Floats = np.vecdot(self.p, margins)[:, None] - margins
        return growth

    def hessian(self, design: Design, rows: Ints) -> Floats:
        weights = self.block.row_weights[rows]
        return self.block.nominal.logit_hessian(design, rows, weights, self.p.take(rows, axis=0))

    def hessian_roots(self, rows: Ints) -> Floats:
        return self.block.nominal.row_hessian_roots(self.p[rows])


@dataclass(frozen=True)
class LinkRows:
    """`DualRows` for two classes under any link, where the divergence has no closed form.

    If f is convex and f'(η + 2δ) has passed u, the t that maximises D(u) lies between 0 and 2δ.
    Since f(η + t) - f(η) is at least f'(η) t, D(u) is then at most 2 f'' δ². Each row is tested for
    that condition. Where f need not be convex, the same sum only shows a local minimum.
    """

    block: Block
    family: Binary
    #: The linear predictors, of shape (rows, 1).
    linear_predictors: Floats
    losses: LogLoss
    release_cost: float = 0.0

    def first_derivatives(self) -> Floats:
        return self.losses.first[:, None]

    def released(self, step: Floats) -> Self:
        """Zero the derivatives that the step overruns. Each costs its row's whole loss."""
        is_released = self._shares(self._moves(step)) < _RELEASED_DERIVATIVE
        cost = float(self.block.weighted(self.losses.value)[is_released].sum())
        losses = LogLoss(*(np.where(is_released, 0.0, values) for values in self.losses))
        return replace(self, losses=losses, release_cost=self.release_cost + cost)

    @np.errstate(over="ignore", invalid="ignore")  # such rows fail
    def carried(self, step: Floats) -> StepEffect:
        block = self.block
        moves = self._moves(step)
        changes = self.losses.second * moves
        is_trusted = self._shares(moves) >= LEAST_SHARE
        if self.family.link.is_log_concave:
            twice_moved = self.linear_predictors + 2 * moves[:, None]
            beyond = self.family.loss_derivatives(twice_moved, block.labels)[:, 0]
            passed_by = (beyond - self.losses.first - changes) * np.sign(moves)
            is_trusted &= (changes == 0) | (passed_by >= -_ROUNDING * np.abs(self.losses.first))
        failures = int(np.count_nonzero(block.row_weights[~is_trusted]))
        weighted = block.weighted(changes)
        return StepEffect(2 * float(weighted @ moves), block.design.sums(weighted), failures)

    def _moves(self, step: Floats) -> Floats:
        """δ: how far a step moves each row's linear predictor, of shape (rows,)."""
        return self.block.design.linear_predictors(step).reshape(-1)

    def _shares(self, moves: Floats) -> Floats:
        """u / f': the share of each derivative that the moves leave, or 1 where f' is zero."""
        first = self.losses.first
        return 1 + self.losses.second / np.where(first == 0, np.inf, first) * moves

    def hessian(self, design: Design, rows: Ints) -> Floats:
        return design.gram(rows, self.block.weighted(self.losses.second)[rows])

    def hessian_roots(self, rows: Ints) -> Floats:
        return np.sqrt(self.losses.second[rows])[:, None, None]


@dataclass(frozen=True)
class DualPoint:
    """A dual point for all chunks: the derivatives at `coef`, after some releases.

    One extreme value gives its column a huge second derivative, although its row has next to no
    loss left to lose. Newton's step then takes the row's probability of a wrong class to zero or
    past it. Releasing that probability costs the row's little loss, and removes its curvature.
    `releases` holds the steps whose overrun rows have been released.
    """

    coef: Floats
    releases: tuple[Floats, ...] = ()
    #: Whether second derivatives are the expected ones, as standard errors need.
    is_expected: bool = False

    def releasing(self, step: Floats) -> "DualPoint":
        """The dual point that also releases the rows which `step` overruns."""
        return replace(self, releases=(*self.releases, step))

    def rows(self, block: Block) -> DualRows:
        """The dual point's values in the rows of `block`."""
        rows = dual_rows(block, self.coef, self.is_expected)
        for step in self.releases:
            rows = rows.released(step)
        return rows

    def cost_and_gradient(self, block: Block) -> tuple[float, Floats]:
        """For one block: the releases' cost, and the loss's gradient X'u after them."""
        rows = self.rows(block)
        return rows.release_cost, block.design.sums(block.weighted(rows.first_derivatives()))

    def carried(self, step: Floats, block: Block) -> StepEffect:
        """A step's effect on one block. Its `gradient_change` is the Hessian times the step."""
        return self.rows(block).carried(step)


def penalty_gap(
    coef: Floats, gradient: Floats, ridge: Floats, lasso: Floats, anchor: float | Floats = 0.0
) -> float:
    """How far gradient @ z + penalty(z) can fall from z = coef: the Fenchel-Young gap.

    `gradient` is the loss's alone. `anchor` adds the term anchor * (z - coef) ** 2 / 2.
    """
    curvature = np.maximum(ridge + anchor, _LEAST_RIDGE)
    smooth_gradient = gradient + ridge * coef
    if not np.count_nonzero(lasso):
        return float(np.vdot(smooth_gradient, smooth_gradient / curvature)) / 2
    # The lasso's subgradient at the best z.
    subgradient = np.clip(curvature * coef - smooth_gradient, -lasso, lasso)
    remainder = smooth_gradient + subgradient
    gaps = lasso * np.abs(coef) - subgradient * coef + remainder * remainder / curvature / 2
    return float(gaps.sum())


def shrunken_penalty_gap(
    coef: Floats, gradient: Floats, ridge: Floats, lasso: Floats
) -> tuple[float, float]:
    """`penalty_gap` once all derivatives are shrunk, until every gradient is within its lasso.

    It returns the share that the derivatives lose, and then the gap. By convexity, the shrinking
    adds at most that share of the loss to the duality gap.
    """
    shrinkage = 1 - 1 / float((np.abs(gradient) / lasso).max(initial=1.0))
    feasible = np.clip((1 - shrinkage) * gradient, -lasso, lasso)
    return shrinkage, penalty_gap(coef, feasible, ridge, lasso)


def is_penalised(objective: LogisticObjective) -> bool:
    """Whether every slope has a penalty."""
    return bool(np.count_nonzero(objective.ridge + objective.lasso) == objective.shape[1] - 1)


def gap_from_penalty(
    objective: LogisticObjective, point: Point, subsample: Block | Floats, enough: float
) -> float:
    """The cheapest duality gap, which uses only the penalty's curvature.

    It is infinite unless every slope is penalised. Intercepts have no penalty, so their gradient is
    first cancelled by a Newton step in the rows of `subsample`. For a two-class logit, those rows'
    column sums under their working weights will do in their place. No pass is spent on a gap that
    could not come out as small as `enough`.
    """
    if not is_penalised(objective):
        return math.inf
    coef, gradient = objective.coefficients_and_loss_gradient(point)
    divergence = 0.0
    if objective.fit_intercept:
        divergence, change, failures = _intercept_step(subsample, coef, gradient[:, 0])
        if failures:
            return math.inf
        gradient = gradient + change

    columns: slice | Ints = slice(1, None)
    if objective.penalty.has_lasso:  # a zero whose gradient is within its lasso adds nothing
        contributes = ((coef != 0) | (np.abs(gradient) > objective.lasso)).any(axis=0)
        columns = 1 + np.flatnonzero(contributes[1:])
    slopes = coef[:, columns]
    gradient = gradient[:, columns]
    ridge = objective.ridge[columns]
    lasso = objective.lasso[columns]
    gap = divergence + penalty_gap(slopes, gradient, ridge, lasso)
    if gap <= enough or not lasso.any():
        return gap

    shrinkage, shrunken_gap = shrunken_penalty_gap(slopes, gradient, ridge, lasso)
    shrunken_gap += 2 * divergence
    # Pearson's bound on the cost of shrinking is lower than that from convexity, but takes a pass.
    cost = shrinkage * point.value
    if shrunken_gap <= enough < shrunken_gap + cost and objective.family.link.is_canonical:
        cost = 2 * shrinkage**2 * float(objective.data.reduce(partial(_odds_against, coef)))
    return min(gap, shrunken_gap + cost)


def _intercept_step(rows: Block | Floats, coef: Floats, gradient: Floats) -> StepEffect:
    """The effect of a Newton step in the intercepts alone, which cancels their `gradient`."""
    if not isinstance(rows, Block):
        return _binary_intercept_step(rows, gradient[0])
    if not rows.family.link.is_canonical:
        step = np.zeros_like(coef)
        step[0, 0] = -gradient[0] / max(rows.nominal.working_weights(rows, coef).sum(), 1e-300)
        return DualPoint(coef).carried(step, rows)
    if not rows.nominal.is_redundant:
        working_sums = rows.design.sums(rows.nominal.working_weights(rows, coef))
        return _binary_intercept_step(working_sums, gradient[0])

    # A softmax's Hessian in its intercepts is diag(totals) - between.
    p = rows.probabilities(coef)
    between = rows.weighted(p).T @ p
    np.fill_diagonal(between, 0.0)
    totals = between.sum(axis=1)
    if not totals.all():
        return StepEffect(math.inf, np.zeros_like(coef), rows.n_rows)
    # It is singular along a shift of all classes, unless a constant is added.
    steps = -Cholesky(np.diag(totals) - between + totals.min() / len(totals))(gradient)
    return LogitRows(rows, p).grown(steps - (p @ steps)[:, None])


def _binary_intercept_step(working_sums: Floats, gradient: float) -> StepEffect:
    """`_intercept_step` for a two-class logit, from its columns' sums under the working weights."""
    step = -gradient / max(working_sums[0, 0], 1e-300)
    if not abs(step) <= 1 - LEAST_SHARE:  # no log-probability moves further than the step
        return StepEffect(math.inf, working_sums, 1)
    return StepEffect(float(-step * gradient), step * working_sums, 0)


def _odds_against(coef: Floats, block: Block) -> float:
    """The weighted sum of the fitted odds against each row's observed class."""
    p = np.take_along_axis(block.probabilities(coef), block.labels[:, None], axis=1)[:, 0]
    return float(block.row_weights @ (1 / np.maximum(p, 1e-200) - 1))
