"""Estimates without the bias that maximum likelihood has where coefficients are many.

With p coefficients on n rows, the slopes come out too large by about p / n. For an intercept in
each of many small groups that does not fade as groups are added (Neyman and Scott, 1948).
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.inference.covariance import Covariance
from ogive.inference.equations import Combinations, EstimatingEquations
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import Likelihood
from ogive.optimize import Cholesky, Metric, Objective, Point, minimize, newton

_TOL = 1e-10  # in log-likelihood
_SMALL_SHARE = 0.05  # of the slopes, under which a bias needs no second step


class Bias(NamedTuple):
    """That maximum likelihood would be biased, what was done, and any category that causes it."""

    remedy: Literal["conditioning", "correction", "uncoded rows"] | None
    column: str | None = None


def first_order_bias(estimate: Estimate) -> Floats:
    """Cordeiro and McCullagh's (1991), in the working coordinates of a logit's estimate."""
    x, covariance = estimate.point.x, estimate.inverse_information
    slopes = estimate.likelihood.reduce(lambda block: block.determinant_slopes(x, covariance))
    return np.asarray(-covariance @ slopes / 2)


def without_bias(estimate: Estimate, bias: Floats) -> Estimate:
    """The estimate less its `bias`, with the log-likelihood of the maximum.

    A large bias is overstated at the estimate that has it, so it is found again at Firth's.
    """
    x = estimate.point.x
    is_small = np.linalg.norm(estimate.root @ bias) < _SMALL_SHARE * np.linalg.norm(
        estimate.root @ x
    )
    corrected = x - bias if is_small or estimate.is_shrunk else estimate.firth().point.x
    return replace(estimate, point=estimate.point._replace(x=corrected))


@dataclass(frozen=True, kw_only=True)
class Conditioned(Covariance):
    """The covariance of an estimate whose slopes are another, unbiased estimate's."""

    slopes: Estimate
    of_slopes: Covariance
    #: The change in the working coordinates that goes with a change in each of the slopes' own.
    moves: Floats

    def freedoms(self, combinations: Combinations, estimate: EstimatingEquations) -> float | Floats:
        return self.of_slopes.freedoms(combinations @ self.moves, self.slopes)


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


def conditioned(
    whole: Estimate, combinations: Floats, slopes: Estimate, of_slopes: Covariance
) -> tuple[Estimate, Conditioned]:
    """The whole model at its best, given that some combinations have the values of `slopes`.

    The covariance is that of the other coefficients given the slopes, plus what the slopes' own
    passes on to them.
    """
    covariance = whole.inverse_information
    pulls = covariance @ combinations.T
    moves = np.linalg.solve(combinations @ pulls, pulls.T).T
    start = whole.point.x + moves @ (slopes.values - combinations @ whole.point.x)
    best = minimize(_Held(whole.likelihood, combinations), start, newton, _TOL, 200).point
    estimate = replace(whole, point=whole.point._replace(x=best.x))
    given = covariance - moves @ pulls.T
    moves = moves @ slopes.to_values
    inner = of_slopes.full_matrix(slopes)
    return estimate, Conditioned(
        given + moves @ inner @ moves.T,
        of_slopes.name,
        of_slopes.freedom,
        None if of_slopes.blind is None else moves @ of_slopes.blind,
        of_slopes.remarks,
        uses_likelihood=False,
        freedom_name=of_slopes.freedom_name,
        is_robust=of_slopes.is_robust,
        slopes=slopes,
        of_slopes=of_slopes,
        moves=moves,
    )
