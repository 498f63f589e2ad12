"""Intervals and tests from the likelihood itself, profiled (Venzon and Moolgavkar, 1988).

Tests of whether a term's slopes are the same in all scores, as proportional odds assume.
"""

import math
from functools import partial

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive.inference.divergence import EXACT_TOL
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import Likelihood, Subspace
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point
from ogive.solve.objectives.data import Block

_FIRTH_TOL = 1e-10  # its determinant is noisy below this, where the information is nearly singular
_STRIDE = 1.0  # standard errors; longer first steps could land on another local maximum
_NEAR = 5.0  # standard errors, within which the curvature is much like that at the estimate


class _Crest:
    """The line of best points as some combinations of the working coordinates are moved."""

    def __init__(self, estimate: Estimate, combinations: Floats) -> None:
        self.estimate, count = estimate, len(combinations)
        turn, triangle = linalg.qr((combinations @ estimate.covariance_root).T)
        triangle = triangle[:count]
        self.free = estimate.covariance_root @ turn[:, count:]
        #: The move that raises each combination by 1, if the likelihood is quadratic.
        self.moves = estimate.covariance_root @ linalg.solve_triangular(triangle, turn.T[:count]).T

    def best(self, start: Floats) -> Point:
        """The best point whose combinations are those of `start`."""
        moved = self.estimate.information_root @ (start - self.estimate.point.x)
        space = Subspace(self.estimate.likelihood, start, self.free, math.hypot(*moved) < _NEAR)
        return space.find_minimum(_FIRTH_TOL if self.estimate.is_firth else EXACT_TOL)[0]

    def deviance(self, point: Point) -> float:
        """Twice the fall in log-likelihood from the estimate."""
        return max(2 * (point.value - self.estimate.point.value), 0.0)


def profile_interval(estimate: Estimate, combination: Floats, cutoff: float) -> tuple[float, float]:
    """The values of combination @ x at which the root of the likelihood ratio reaches `cutoff`.

    A limit that cannot be found is NaN.
    """
    if math.isnan(cutoff):
        return math.nan, math.nan
    crest = _Crest(estimate, combination[None])
    error = np.linalg.norm(combination @ estimate.covariance_root)
    centre = float(combination @ estimate.point.x)
    low, high = (centre + e * _reach(crest, e * crest.moves[:, 0], cutoff) for e in (-error, error))
    return float(low), float(high)


def _reach(crest: _Crest, move: Floats, cutoff: float) -> float:
    """How many moves take the root of the deviance to `cutoff`: Newton's method in a bracket."""
    inside, outside = 0.0, math.inf
    x, at, tangent = crest.estimate.point.x, 0.0, move
    trial = _STRIDE if crest.estimate.is_firth else cutoff
    for _ in range(100):
        point = crest.best(x + (trial - at) * tangent)
        root, slope = math.sqrt(crest.deviance(point)), float(point.gradient @ move)
        inside, outside = (trial, outside) if root < cutoff else (inside, trial)
        step = (cutoff - root) * root / slope if slope > 0 and 0 < root < math.inf else math.inf
        if abs(step) < 1e-4 * trial:  # the error after it is about its square
            return trial + step
        if outside - inside < 1e-8 * trial:
            return trial
        if math.isfinite(point.value):
            x, at, tangent = point.x, trial, (point.x - x) / (trial - at)
        trial = min(trial + step, 2 * trial)
        if not inside < trial < outside:
            trial = (inside + outside) / 2 if outside < math.inf else 2 * inside
    return math.nan


def likelihood_ratio_at_zero(
    estimate: Estimate, combinations: Floats, values: Floats | None = None
) -> float:
    """The likelihood ratio of moving some combinations until their `values` are all zero."""
    crest, x = _Crest(estimate, combinations), estimate.point.x
    values = combinations @ x if values is None else values
    point = crest.best(x - crest.moves @ values)
    is_lost = not math.isfinite(point.value)
    if estimate.is_firth and (estimate.rests_on_separation(combinations).any() or is_lost):
        # Its likelihood can have several maxima, and vanishes far from them.
        far = crest.moves @ (combinations @ x - values)
        point = min(point, crest.best(far), key=lambda found: found.value)
    return crest.deviance(point)


class PartialProportionalOdds:
    """The model of an estimate, in which some columns can have a slope in each score."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, data = estimate, estimate.basis.working
        assert data.family.non_proportional is not None
        rows = data.relabelled(data.family.non_proportional, np.arange(data.n_classes))
        self._likelihood, layout = Likelihood(rows, True), estimate.likelihood.layout
        self._shared = np.array([layout.coefficients(unit).ravel() for unit in np.eye(layout.size)])
        self._start = estimate.point.x @ self._shared
        self._hessian = self._likelihood.hessian(self._start)

    def deviance(self, places: Ints) -> tuple[int, float]:
        """The degrees of freedom and the likelihood ratio of freeing some of the coefficients.

        The ratio is NaN where the freed scores cross in some row, and so give no probabilities.
        """
        basis, outputs = self._estimate.basis, self._likelihood.data.shape[0]
        own = np.linalg.inv(basis.working_to_centred).T[np.isin(basis.places, places)]
        directions = np.vstack([self._shared, np.kron(np.eye(outputs)[1:], own)]).T
        upper = Cholesky(directions.T @ self._hessian @ directions).upper
        directions = linalg.solve_triangular(upper, directions.T, "T").T
        point, _ = Subspace(self._likelihood, self._start, directions).find_minimum(EXACT_TOL)
        crossings = self._likelihood.data.reduce(
            partial(_crossings, self._likelihood.coefficients(point.x))
        )
        chi2 = max(2 * (-point.value - self._estimate.loglik), 0.0)
        return (outputs - 1) * len(own), math.nan if crossings else chi2


def _crossings(coef: Floats, block: Block) -> int:
    return int(np.isnan(block.family.log_probabilities(block.linear_predictors(coef))).sum())
