"""Estimates without the bias that maximum likelihood has where coefficients are many.

With p coefficients on n rows, the slopes come out too large by about p / n. For an intercept in
each of many small groups that does not fade as groups are added (Neyman and Scott, 1948).
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.inference.covariance import Combinations, Covariance, EstimatingEquations
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import Likelihood
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.newton import newton
from ogive.numerics.optimize.objective import Metric, Objective, Point, minimize

_TOL = 1e-10  # in log-likelihood
_SETTLED = 1e-5  # a step, in standard errors
_SMALL_SHARE = 0.05  # of the slopes, under which a bias needs no second step
_STEP = 0.2  # standard errors, within which an ordinal model's thresholds cannot cross


class Bias(NamedTuple):
    """That maximum likelihood would be biased, and what was done about it."""

    #: What removed a small-sample bias, and any category whose small levels cause it.
    remedy: Literal["conditioning", "correction"] | None = None
    column: str | None = None
    #: Whether the slopes are those of the rows without special codes, which hide a confounder.
    from_uncoded_rows: bool = False


def first_order_bias(estimate: Estimate) -> Floats:
    """The bias of order 1 / n (Cox and Snell, 1968), in the estimate's working coordinates.

    With V the inverse information, L the loss, and g and H a row's gradient and Hessian, it is
    ``V (sum(H V g) - L'''[V] / 2)``. For a nominal family its expectation has a closed form
    (Cordeiro and McCullagh, 1991). Grouped rows have no such sum:
    it is 0 for matched sets, and small beside the rest with random effects.
    """
    likelihood = estimate.likelihood
    x = estimate.point.x
    covariance = estimate.inverse_information
    if likelihood.is_nominal:
        skewness = likelihood.reduce(lambda block: block.bias_adjustment(x, covariance))
        return np.asarray(-covariance @ skewness / 2)
    pull = -_third_derivatives(estimate) / 2
    if likelihood.data.family.rows_are_independent:
        pull += likelihood.reduce(partial(_hessians_times_gradients, x, covariance))
    return np.asarray(covariance @ pull)


def _third_derivatives(estimate: Estimate) -> Floats:
    """L'''[V], by second differences of the gradient along each of V's axes."""
    x = estimate.point.x
    evaluate = estimate.likelihood.evaluate
    total = -2 * len(x) * evaluate(x).gradient
    for step in _STEP * estimate.covariance_root.T:
        total += evaluate(x + step).gradient + evaluate(x - step).gradient
    return total / _STEP**2


def _hessians_times_gradients(x: Floats, covariance: Floats, block: Likelihood) -> Floats:
    """The sum of H V g over one block's rows."""
    rows = block.data.in_memory
    hessians = rows.family.row_hessians(rows.linear_predictors(block.coefficients(x)), rows.labels)
    steps = np.matvec(block.predictor_covariances(covariance), block.loss_derivatives(x))
    by_coefficient = rows.design.sums(rows.weighted(np.matvec(hessians, steps)))
    return np.asarray(block.layout.restrict(by_coefficient.ravel()))


def without_bias(estimate: Estimate, bias: Floats) -> Estimate:
    """The estimate less its `bias`, with the log-likelihood of the maximum.

    A large bias is overstated at the estimate that has it. So it is found again at the corrected
    one, which for a nominal family leads to Firth's.
    """
    x = estimate.point.x
    size = np.linalg.norm(estimate.information_root @ x)
    if np.linalg.norm(estimate.information_root @ bias) < _SMALL_SHARE * size or estimate.is_map:
        return _moved(estimate, x - bias)
    if estimate.likelihood.is_nominal:
        return _bias_reduced(_moved(estimate, estimate.firth().point.x))
    return _moved(estimate, x - first_order_bias(_moved(estimate, x - bias)))


def _bias_reduced(penalised: Estimate) -> Estimate:
    """The root of Firth's (1993) adjusted score, given the mode under Jeffreys's prior.

    Under the canonical link they are the same. Under others, Fisher scoring goes on from the mode
    (Kosmidis and Firth, 2010) for as long as its steps shrink.
    """
    estimate = penalised
    last_length = 0.0 if estimate.likelihood.data.family.link.is_canonical else np.inf
    while last_length > _SETTLED:
        x = estimate.point.x
        gradient = estimate.likelihood.evaluate(x).gradient
        step = estimate.inverse_information @ gradient + first_order_bias(estimate)
        length = float(np.linalg.norm(estimate.information_root @ step))
        if not length < 0.9 * last_length:
            break
        estimate = _moved(estimate, x - step)
        last_length = length
    return estimate


def _moved(estimate: Estimate, x: Floats) -> Estimate:
    return replace(estimate, point=estimate.point._replace(x=x))


@dataclass(frozen=True, kw_only=True)
class Conditioned(Covariance):
    """The covariance of an estimate whose slopes are another, unbiased estimate's."""

    slopes: Estimate
    of_slopes: Covariance
    #: The change in the working coordinates that goes with a change in each of the slopes' own.
    moves: Floats

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> float | Floats:
        return self.of_slopes.degrees_of_freedom(combinations @ self.moves, self.slopes)

    def denominator_df(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        return float(np.min(self.degrees_of_freedom(combinations, estimate)))


class _Held(Objective):
    """A likelihood, whose steps keep some combinations of its variables as they are."""

    def __init__(self, likelihood: Likelihood, combinations: Floats) -> None:
        self.likelihood = likelihood
        self.combinations = combinations

    def evaluate(self, x: Floats) -> Point:
        point = self.likelihood.evaluate(x)
        held = np.linalg.lstsq(self.combinations.T, point.gradient)[0]
        return point._replace(gradient=point.gradient - held @ self.combinations)

    def preconditioner(self, point: Point) -> Metric:
        inverse = Cholesky(self.likelihood.hessian(point.x))
        pulls = inverse(self.combinations.T.copy())
        moves = np.linalg.solve(self.combinations @ pulls, pulls.T).T

        def step(gradient: Floats) -> Floats:
            free = inverse(gradient)
            return np.asarray(free - moves @ (self.combinations @ free))

        return step


def shared_values(whole: Estimate, part: Estimate, places: Ints) -> Floats:
    """Each of the `part`'s values, as a combination of the `whole` model's working coordinates.

    The part is fitted to fewer rows or by another likelihood, and its design has the `places` of
    the whole one's. A column that is aliased there hands its slope to those that stand for it.
    """
    basis = part.basis
    to_part = np.eye(len(places))[basis.places]
    for place, alias in basis.aliases.items():
        to_part[:, place] = -alias[basis.places]
    by_place = np.zeros((len(to_part), max(places.max(), whole.basis.places.max()) + 1))
    by_place[:, places] = to_part
    by_column = by_place[:, whole.basis.places]
    return (
        part.likelihood.layout.from_other(whole.likelihood.layout, by_column)
        @ whole.working_to_values
    )


def conditioned(
    whole: Estimate, places: Ints, slopes: Estimate, of_slopes: Covariance
) -> tuple[Estimate, Conditioned]:
    """The whole model at its best, given the values of an unbiased estimate, `slopes`.

    That one's design has the `places` of the whole model's. Values that rest on its separated rows
    are left free. The covariance is that of the other coefficients given the slopes, plus what the
    slopes' own passes on to them.
    """
    is_held = ~slopes.rests_on_separation(slopes.working_to_values)
    combinations = shared_values(whole, slopes, places)[is_held]
    covariance = whole.inverse_information
    pulls = covariance @ combinations.T
    moves = np.linalg.solve(combinations @ pulls, pulls.T).T
    start = whole.point.x + moves @ (slopes.values[is_held] - combinations @ whole.point.x)
    best = minimize(_Held(whole.likelihood, combinations), start, newton, _TOL, 200).point
    estimate = _moved(whole, best.x)
    given = covariance - moves @ pulls.T
    moves = moves @ slopes.working_to_values[is_held]
    inner = of_slopes.full_matrix(slopes)
    return estimate, Conditioned(
        given + moves @ inner @ moves.T,
        of_slopes.kind,
        of_slopes.df,
        None if of_slopes.undetermined is None else moves @ of_slopes.undetermined,
        of_slopes.diagnostics,
        uses_likelihood=False,
        df_method=of_slopes.df_method,
        is_robust=of_slopes.is_robust,
        slopes=slopes,
        of_slopes=of_slopes,
        moves=moves,
    )
