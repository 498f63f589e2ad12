"""Profile-likelihood intervals and likelihood-ratio tests.

The profile likelihood of a linear combination c'x is the likelihood maximised with c'x held fixed.
Its deviance is twice the fall in log-likelihood from the estimate, and a confidence limit is where
the deviance reaches the square of the critical value (Venzon and Moolgavkar, 1988). With Firth's or
a maximum a posteriori estimate, the likelihood is the penalised one. x holds the parameters on the
centred columns that `working_coordinates` defines.

`PartialProportionalOdds` tests an ordinal model's assumption of equal slopes in the same way.
"""

import math
from functools import partial
from typing import Final

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import EXACT_TOL, Likelihood, Subspace
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point
from ogive.solve.objectives.data import Block

#: Firth's determinant is noisy below this tolerance, where the information is nearly singular.
_FIRTH_TOL: Final = 1e-10
#: In standard errors. A longer first step could land on another local maximum.
_FIRTH_FIRST_STEP: Final = 1.0
#: In standard errors: the distance within which the Hessian is much like that at the estimate.
_NEAR: Final = 5.0


class _Profile:
    """Maximises an estimate's likelihood while q combinations, of shape (q, p), are held fixed."""

    def __init__(self, estimate: Estimate, combinations: Floats) -> None:
        self.estimate = estimate
        count = len(combinations)
        rotation, triangle = linalg.qr((combinations @ estimate.covariance_root).T)
        triangle = triangle[:count]
        #: As columns, p - q directions that leave the combinations unchanged.
        self.free = estimate.covariance_root @ rotation[:, count:]
        #: As columns, the best move that raises each combination by 1 if the loss is quadratic.
        self.moves = (
            estimate.covariance_root @ linalg.solve_triangular(triangle, rotation.T[:count]).T
        )

    def best(self, start: Floats) -> Point:
        """The point of highest likelihood among those whose combinations equal `start`'s."""
        whitened_distance = self.estimate.information_root @ (start - self.estimate.point.x)
        space = Subspace(
            self.estimate.likelihood, start, self.free, math.hypot(*whitened_distance) < _NEAR
        )
        return space.find_minimum(_FIRTH_TOL if self.estimate.is_firth else EXACT_TOL)[0]

    def deviance(self, point: Point) -> float:
        """Twice the fall in log-likelihood from the estimate."""
        return max(2 * (point.value - self.estimate.point.value), 0.0)


def profile_interval(estimate: Estimate, combination: Floats, cutoff: float) -> tuple[float, float]:
    """The profile likelihood's confidence limits for ``combination @ x``.

    They are where the square root of the deviance reaches `cutoff`, such as 1.96. A limit that
    cannot be found is NaN.
    """
    if math.isnan(cutoff):
        return math.nan, math.nan
    profile = _Profile(estimate, combination[None])
    standard_error = np.linalg.norm(combination @ estimate.covariance_root)
    centre = float(combination @ estimate.point.x)
    low, high = (
        centre + step * _distance_to_limit(profile, step * profile.moves[:, 0], cutoff)
        for step in (-standard_error, standard_error)
    )
    return float(low), float(high)


def _distance_to_limit(profile: _Profile, move: Floats, cutoff: float) -> float:
    """The distance, in standard errors, at which the root of the deviance reaches `cutoff`.

    `move` changes the combination by one standard error, up or down. The method is Newton's, kept
    between the farthest distance known to be `inside` the interval and the nearest `outside`. Each
    maximisation starts from the line through the last two.
    """
    inside = 0.0
    outside = math.inf
    x = profile.estimate.point.x
    distance = 0.0
    tangent = move
    trial = _FIRTH_FIRST_STEP if profile.estimate.is_firth else cutoff
    for _ in range(100):
        point = profile.best(x + (trial - distance) * tangent)
        root = math.sqrt(profile.deviance(point))
        slope = float(point.gradient @ move)
        if root < cutoff:
            inside = trial
        else:
            outside = trial
        # By the envelope theorem, the root's derivative by the distance is slope / root.
        step = (cutoff - root) * root / slope if slope > 0 and 0 < root < math.inf else math.inf
        if abs(step) < 1e-4 * trial:  # the error after it is about its square
            return trial + step
        if outside - inside < 1e-8 * trial:
            return trial
        if math.isfinite(point.value):
            tangent = (point.x - x) / (trial - distance)
            x = point.x
            distance = trial
        trial = min(trial + step, 2 * trial)
        if not inside < trial < outside:
            trial = (inside + outside) / 2 if outside < math.inf else 2 * inside
    return math.nan


def likelihood_ratio_at_zero(
    estimate: Estimate, combinations: Floats, values: Floats | None = None
) -> float:
    """The likelihood-ratio statistic of the hypothesis that some linear functions are all zero.

    `combinations` are their gradients, and `values` their values at the estimate: by default
    ``combinations @ x``.
    """
    profile = _Profile(estimate, combinations)
    x = estimate.point.x
    values = combinations @ x if values is None else values
    point = profile.best(x - profile.moves @ values)
    has_vanished = not math.isfinite(point.value)
    if estimate.is_firth and (estimate.rests_on_separation(combinations).any() or has_vanished):
        # Firth's likelihood can have several maxima, and vanishes far from them: start again.
        from_origin = profile.moves @ (combinations @ x - values)
        point = min(point, profile.best(from_origin), key=lambda candidate: candidate.value)
    return profile.deviance(point)


class PartialProportionalOdds:
    """Likelihood-ratio tests of proportional odds, given an ordinal model's estimate.

    The alternative is the partial proportional-odds model, in which some columns have a separate
    slope at each threshold and the others still share one.
    """

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        data = estimate.basis.working
        assert data.family.non_proportional is not None
        rows = data.relabelled(data.family.non_proportional, np.arange(data.n_classes))
        #: The likelihood in which every column has a slope at each threshold.
        self._likelihood = Likelihood(rows, fit_intercept=True)
        layout = estimate.likelihood.layout
        #: For each parameter of the proportional model, its direction in that likelihood.
        self._shared = np.array([layout.coefficients(unit).ravel() for unit in np.eye(layout.size)])
        self._start = estimate.point.x @ self._shared
        self._hessian = self._likelihood.hessian(self._start)

    def likelihood_ratio(self, indices: Ints) -> tuple[int, float]:
        """The degrees of freedom and the statistic for separate slopes of the columns at `indices`.

        The statistic is NaN if the cumulative probabilities then cross in some row, which leaves
        that row no valid probabilities.
        """
        basis = self._estimate.basis
        n_thresholds = self._likelihood.data.shape[0]
        tested = np.linalg.inv(basis.working_to_centred).T[np.isin(basis.indices, indices)]
        directions = np.vstack([self._shared, np.kron(np.eye(n_thresholds)[1:], tested)]).T
        # Scale the directions so that the Hessian along them starts as the identity.
        upper = Cholesky(directions.T @ self._hessian @ directions).upper
        directions = linalg.solve_triangular(upper, directions.T, "T").T
        point, _ = Subspace(self._likelihood, self._start, directions).find_minimum(EXACT_TOL)
        crossings = self._likelihood.data.reduce(
            partial(_count_crossings, self._likelihood.coefficients(point.x))
        )
        chi2 = max(2 * (-point.value - self._estimate.loglik), 0.0)
        return (n_thresholds - 1) * len(tested), math.nan if crossings else chi2


def _count_crossings(coef: Floats, block: Block) -> int:
    """How many of a block's class probabilities would be negative."""
    return int(np.isnan(block.family.log_probabilities(block.linear_predictors(coef))).sum())
