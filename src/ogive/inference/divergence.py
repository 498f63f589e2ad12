"""Newton's method for any family, and the directions along which it diverges.

Ordinal and conditional likelihoods lack the form that `separation` needs for its exact test. So
their separation is read from the fit: as the parameters go to infinity along some direction, the
information along it falls to zero, while Newton's steps keep their length.
"""

from typing import Final, NamedTuple

import numpy as np
from scipy import linalg

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.inference.likelihood import EXACT_TOL, Likelihood
from ogive.model.families.links import LOGIT
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.newton import newton
from ogive.numerics.optimize.objective import Point, minimize
from ogive.solve.linear import Solver
from ogive.solve.objectives.data import Block, Data

#: A Newton step that moves no linear predictor by more than this is converging. A separated row's
#: moves by 1 at every step, for ever.
_SETTLED_STEP: Final = 0.1
# The share of a direction's information at the null model that is left at the end of the fit.
_MAYBE_FLAT: Final = 1e-6
_SURELY_FLAT: Final = 1e-11
_MAYBE_FLAT_THIN_TAILS: Final = 1e-2  # under a link such as the probit, which diverges more slowly
_MOST_CHEAP_STEPS: Final = 25  # of L-BFGS, before Newton's method takes over


class NewtonOutcome(NamedTuple):
    """Where Newton's method ended, and where the likelihood has no maximum.

    `flat` holds the directions along which it has none. Its shape is (parameters, directions), with
    no columns if the estimate exists.
    """

    point: Point
    flat: Floats


def _ordinary_rows(data: Data) -> Data:
    """The data with no weight on rows that have extreme values, unless a class has no others.

    Such a row is 1,000 or more times its columns' typical sizes, as one with a code 999999999 is.
    """
    sizes = data.subsample.design.typical_sizes

    def without_extremes(block: Block) -> Block:
        is_extreme = block.design.has_extreme_value(sizes)
        return block.with_weights(block.weighted(1.0 - is_extreme)) if is_extreme.any() else block

    subsample = without_extremes(data.subsample)
    return (
        data
        if subsample is data.subsample or not subsample.class_totals.all()
        else data.map(without_extremes)
    )


def null_start(likelihood: Likelihood) -> Floats:
    """The null model's parameters: zero slopes, and intercepts that fit the classes' shares."""
    coef = np.zeros(likelihood.data.shape)
    coef[:, 0] = likelihood.data.family.null_intercepts(likelihood.data.class_totals)
    return likelihood.layout.parameters(coef)


def descend(likelihood: Likelihood, start: Floats | Point, solver: Solver) -> Point:
    """Minimise by the solver's method, which is Newton's by default, or raise if that stops short.

    Under separation it ends where going further to infinity would gain nothing.
    """
    search = minimize(likelihood, start, solver.method(newton), EXACT_TOL, solver.max_iter)
    if not search.converged:
        raise solver.shortfall(search.history)
    return search.point


def fit_by_newton(likelihood: Likelihood, solver: Solver) -> NewtonOutcome:
    """Maximise a likelihood, and find the directions along which it has no maximum.

    Those are eigenvectors of the final Hessian, relative to the null model's, whose eigenvalues are
    nearly zero. Extreme values would stall the steps, so their rows only join once the other rows
    are fitted.
    """
    rows = likelihood.data.subsample
    if solver.name == "auto" and (coef := rows.family.regular_maximum(rows)) is not None:
        point = likelihood.evaluate(likelihood.layout.parameters(coef))
        return NewtonOutcome(point, np.empty((likelihood.size, 0)))
    ordinary = _ordinary_rows(likelihood.data)
    x = null_start(likelihood)
    start_likelihood = likelihood
    if ordinary is not likelihood.data:
        start_likelihood = Likelihood(ordinary, likelihood.fit_intercept)
    null_root = Cholesky(start_likelihood.hessian(x)).upper
    if ordinary.subsample is not ordinary and ordinary.subsample.class_totals.all():
        # Starting from a subsample's fit saves passes over the rows.
        start_likelihood = Likelihood(ordinary.subsample, likelihood.fit_intercept)
    with progress.reporting_to(None):
        steps = min(_MOST_CHEAP_STEPS, solver.max_iter)
        x = minimize(start_likelihood, x, lbfgs, EXACT_TOL / 1e5, steps).point.x
    link = likelihood.data.family.link
    if not link.is_canonical and ordinary is not likelihood.data:
        # An extreme value's loss could overflow at x, where a logit's only grows linearly.
        x = link.log_odds_unit * _fit_as_logit(likelihood).point.x
    point = descend(likelihood, x, solver)

    # Along these directions, the null model's information is the identity.
    directions = linalg.solve_triangular(null_root, np.eye(len(x)))
    relative_hessian = directions.T @ likelihood.hessian(point.x) @ directions
    information_left, eigenvectors = np.linalg.eigh(relative_hessian)
    if not link.is_canonical and information_left[0] < _MAYBE_FLAT_THIN_TAILS:
        # Separation is the same under every link, and only the logit diverges at an even pace.
        return NewtonOutcome(point, _fit_as_logit(likelihood).flat)
    is_flat = information_left < _MAYBE_FLAT
    if information_left[0] > _SURELY_FLAT and is_flat.any():
        # Little information may also be a finite but weak estimate. One more step tells which.
        step = likelihood.coefficients(likelihood.preconditioner(point)(point.gradient))
        largest_move = ordinary.reduce(
            lambda block: np.abs(block.design.linear_predictors(step)).max(), max
        )
        is_flat &= largest_move > _SETTLED_STEP
    return NewtonOutcome(point, directions @ eigenvectors[:, is_flat])


def _fit_as_logit(likelihood: Likelihood) -> NewtonOutcome:
    """Fit the same model under the logit link."""
    family = likelihood.data.family.with_link(LOGIT)
    data = likelihood.data.relabelled(family, np.arange(family.n_classes))
    return fit_by_newton(Likelihood(data, likelihood.fit_intercept), Solver())
