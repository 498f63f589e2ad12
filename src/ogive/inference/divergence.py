"""Newton's method for any family, and the directions along which it runs away."""

from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np
from scipy import linalg

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.inference.likelihood import Likelihood
from ogive.model.families.links import LOGIT
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.newton import newton
from ogive.numerics.optimize.objective import Point, minimize
from ogive.solve.linear import Solver
from ogive.solve.objectives.data import Block, Data

EXACT_TOL = 1e-14
_SETTLED_SCORE = 0.1  # a separated row's moves by 1 at every step, for ever
# Of a direction's curvature at the start: what is left if it may be flat, and if it surely is.
_FAINT, _GONE = 1e-6, 1e-11
_WEAK: Final = 1e-2  # what may be left of a flat one under a link with thinner tails
_MOST_CHEAP_STEPS = 25


class NewtonOutcome(NamedTuple):
    """Where the method ended. `flat` has a column for each direction that has no minimum."""

    point: Point
    flat: Floats


def _ordinary(data: Data) -> Data:
    """Without weight on rows that have huge cells, unless a class has no others."""
    sizes = data.subsample.design.typical_sizes

    def tamed(block: Block) -> Block:
        is_huge = block.design.has_extreme_value(sizes)
        return block.with_weights(block.weighted(1.0 - is_huge)) if is_huge.any() else block

    pilot = tamed(data.subsample)
    return data if pilot is data.subsample or not pilot.class_totals.all() else data.map(tamed)


def null_start(likelihood: Likelihood) -> Floats:
    """The best point without slopes."""
    coef = np.zeros(likelihood.data.shape)
    coef[:, 0] = likelihood.data.family.null_intercepts(likelihood.data.class_totals)
    return likelihood.layout.parameters(coef)


def descend(likelihood: Likelihood, start: Floats | Point, solver: Solver) -> Point:
    """The minimum, or where the way to infinity has nothing left to gain."""
    found = minimize(likelihood, start, solver.method(newton), EXACT_TOL, solver.max_iter)
    if not found.converged:
        raise solver.shortfall(found.history)
    return found.point


def fit_by_newton(likelihood: Likelihood, solver: Solver) -> NewtonOutcome:
    """An estimate exists where the steps shrink to nothing along with the slope.

    Huge cells would stall the steps, so they only join once the other rows are fitted.
    """
    ordinary, x = _ordinary(likelihood.data), null_start(likelihood)
    first = likelihood
    if ordinary is not likelihood.data:
        first = Likelihood(ordinary, likelihood.fit_intercept)
    upper = Cholesky(first.hessian(x)).upper
    if ordinary.subsample is not ordinary and ordinary.subsample.class_totals.all():
        first = Likelihood(ordinary.subsample, likelihood.fit_intercept)  # which saves passes
    with progress.reporting_to(None):
        steps = min(_MOST_CHEAP_STEPS, solver.max_iter)
        x = minimize(first, x, lbfgs, EXACT_TOL / 1e5, steps).point.x
    link = likelihood.data.family.link
    if not link.is_canonical and ordinary is not likelihood.data:
        # An extreme value's loss could overflow at x, where a logit's only grows linearly.
        x = link.log_odds_unit * _as_logit(likelihood).point.x
    point = descend(likelihood, x, solver)
    directions = linalg.solve_triangular(upper, np.eye(len(x)))
    left, turn = np.linalg.eigh(directions.T @ likelihood.hessian(point.x) @ directions)
    if not link.is_canonical and left[0] < _WEAK:
        # Separation is the same under every link, and only the logit runs away at an even pace.
        return NewtonOutcome(point, _as_logit(likelihood).flat)
    is_flat = left < _FAINT
    if left[0] > _GONE and is_flat.any():
        step = likelihood.coefficients(likelihood.preconditioner(point)(point.gradient))
        moves = ordinary.reduce(
            lambda block: np.abs(block.design.linear_predictors(step)).max(), max
        )
        is_flat &= moves > _SETTLED_SCORE
    return NewtonOutcome(point, directions @ turn[:, is_flat])


def _as_logit(likelihood: Likelihood) -> NewtonOutcome:
    """Where the same model ends under the canonical link."""
    family = replace(likelihood.data.family, link=LOGIT)
    data = likelihood.data.relabelled(family, np.arange(family.n_classes))
    return fit_by_newton(Likelihood(data, likelihood.fit_intercept), Solver())
