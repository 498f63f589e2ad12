"""Profile-likelihood intervals and likelihood-ratio tests.

The profile likelihood of a linear combination c'x is the likelihood maximised with c'x held fixed.
Its deviance is twice the fall in log-likelihood from the estimate, and a confidence limit is where
the deviance reaches the square of the critical value (Venzon and Moolgavkar, 1988). With Firth's or
a maximum a posteriori estimate, the likelihood is the penalised one. x holds the parameters on the
centred columns that `working_coordinates` defines.

`PartialProportionalOdds` tests an ordinal model's assumption of equal slopes in the same way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

import numpy as np
from scipy import linalg

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import EXACT_TOL, Likelihood, Subspace
from ogive.inference.refits import Refits
from ogive.numerics.optimize.batch import Minima, Slack
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.objectives.data import Block

#: In standard errors. A longer first step could land on another of Firth's local maxima.
_FIRTH_FIRST_STEP: Final = 1.0
#: While no linear predictor moves by more than this, a likelihood is nearly quadratic.
_SMALL_CHANGE: Final = 1.0
#: In standard errors: the distance within which the Hessian is much like that at the estimate.
_NEAR: Final = 5.0
_MOST_TRIALS: Final = 100  # of distances, in the search for one limit
#: In so many of the first trials, a maximisation may fall short by a share of its distance from the
#: limit's log-likelihood, up to a bound.
_ROUGH_TRIALS: Final = 8
_ROUGH_SHARE: Final = 0.1
_ROUGHEST: Final = 0.01
# As shares of a distance: the step after which the error is about its square, and the least advance
# whose secant is not swamped by the maximisations' errors.
_LAST_STEP: Final = 1e-4
_SHORTEST_SECANT: Final = 1e-2


@dataclass(frozen=True)
class _Profiles:
    """A batch of k problems, each of which holds q combinations fixed."""

    refits: Refits
    #: Of shape (k, p, p - q): as columns, the directions that leave the combinations unchanged.
    free: Floats
    #: Of shape (k, p, q): the best move that raises each combination by 1 if the loss is quadratic.
    moves: Floats

    @classmethod
    def of(cls, refits: Refits, combinations: Floats) -> "_Profiles":
        """The problems for `combinations` of shape (k, q, p)."""
        root = refits.estimate.covariance_root
        count = combinations.shape[1]
        rotations, triangles = np.linalg.qr((combinations @ root).mT, mode="complete")
        moves = root @ np.linalg.solve(triangles[:, :count], rotations.mT[:, :count]).mT
        return cls(refits, root @ rotations[..., count:], moves)

    def take(self, problems: Ints) -> "_Profiles":
        return _Profiles(self.refits, self.free[problems], self.moves[problems])

    def best(self, starts: Floats, slack: Slack | None = None) -> Minima:
        """For each problem, the point of highest likelihood that has its start's combinations."""
        refits = self.refits
        estimate = refits.estimate
        free = self.free
        whitened = (starts - estimate.point.x) @ estimate.information_root.T
        distances = np.linalg.norm(whitened, axis=1)
        if refits.is_batched:
            inverses = self._inverse_hessians(starts, distances)
            minima = refits.minima(starts, free, inverse_hessians=inverses, slack=slack)
        else:
            minima = Minima.unsolved(starts)
        for j in np.flatnonzero(~minima.converged):
            space = Subspace(estimate.likelihood, starts[j], free[j], distances[j] < _NEAR)
            minima.x[j], minima.values[j], minima.gradients[j] = space.find_minimum(refits.tol)[0]
        return minima

    def _inverse_hessians(self, starts: Floats, distances: Floats) -> Floats:
        """Those along the `free` directions: the estimate's, or far from it the start's own."""
        free = self.free
        inverses = np.tile(np.eye(free.shape[2]), (len(free), 1, 1))
        # With many rows, even many standard errors change the linear predictors but little.
        rarest = self.refits.estimate.likelihood.data.class_totals.min()
        far = np.flatnonzero(distances > max(_NEAR, math.sqrt(rarest) / 2))
        if len(far):
            local = self.refits.inverse_information(starts[far], free[far])
            is_definite = local.any(axis=(1, 2))
            inverses[far[is_definite]] = local[is_definite]
        return inverses

    def deviances(self, values: Floats) -> Floats:
        """Twice the fall in log-likelihood from the estimate, given the objective's `values`."""
        return np.maximum(2 * (values - self.refits.estimate.point.value), 0.0)


def profile_intervals(refits: Refits, combinations: Floats, cutoffs: Floats) -> Floats:
    """The profile likelihood's confidence limits for ``combinations @ x``, of shape (rows, 2).

    They are where the square root of the deviance reaches a combination's cutoff, such as 1.96. A
    limit that cannot be found is NaN.
    """
    estimate = refits.estimate
    limits = np.full((len(combinations), 2), np.nan)
    wanted = np.flatnonzero(~np.isnan(cutoffs))
    standard_errors = np.linalg.norm(combinations @ estimate.covariance_root, axis=1)
    for batch in refits.batches(len(wanted)):
        progress.report("profile interval %d of %d", batch[-1] + 1, len(wanted))
        of_batch = _Profiles.of(refits, combinations[wanted[batch], None])
        for problems in refits.batches(2 * len(batch)):
            members, sides = np.divmod(problems, 2)
            rows = wanted[batch[members]]
            profiles = of_batch.take(members)
            steps = (2 * sides - 1) * standard_errors[rows]
            moves = steps[:, None] * profiles.moves[..., 0]
            distances = _distances_to_limits(profiles, moves, cutoffs[rows])
            limits[rows, sides] = combinations[rows] @ estimate.point.x + steps * distances
    return limits


def _first_trials(refits: Refits, moves: Floats, cutoffs: Floats) -> Floats:
    """The distances to try first: Wald's, unless Firth's likelihood may have other maxima there."""
    if not refits.estimate.is_firth:
        return cutoffs.copy()
    if not refits.is_batched:
        return np.full(len(moves), _FIRTH_FIRST_STEP)
    changes = cutoffs * np.abs(refits.loss.changes(moves)).max(axis=(1, 2))
    return np.where(changes < _SMALL_CHANGE, cutoffs, _FIRTH_FIRST_STEP)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")  # where a likelihood has vanished
def _distances_to_limits(profiles: _Profiles, moves: Floats, cutoffs: Floats) -> Floats:
    """The distances, in standard errors, at which the roots of the deviance reach the `cutoffs`.

    Each of `moves` changes its combination by one standard error, up or down. The method is
    Newton's, kept between the farthest distance known to be `inside` the interval and the nearest
    that was found `outside`. Each maximisation starts on a secant from the point inside.

    Firth's likelihood can have several maxima at one distance, of which the highest counts. So a
    distance outside is tried again if the maxima inside lead up to it.
    """
    refits = profiles.refits
    count = len(moves)
    limits = np.full(count, np.nan)
    # These have an entry for each problem that is still `unsolved`.
    unsolved = np.arange(count)
    inside = np.zeros(count)
    outside = np.full(count, np.inf)
    x_inside = np.tile(refits.estimate.point.x, (count, 1))
    tangent = moves
    trial = _first_trials(refits, moves, cutoffs)

    for number in range(_MOST_TRIALS):
        cutoff = cutoffs[unsolved]
        target = refits.estimate.point.value + cutoff**2 / 2
        slack = partial(_rough_slack, refits, target) if number < _ROUGH_TRIALS else None
        advance = (trial - inside)[:, None]
        best = profiles.take(unsolved).best(x_inside + advance * tangent, slack)
        is_finite = np.isfinite(best.values)
        has_secant = is_finite[:, None] & (advance > _SHORTEST_SECANT * trial[:, None])
        secant = np.where(has_secant, (best.x - x_inside) / advance, tangent)

        # By the envelope theorem, the root's derivative by the distance is slope / root.
        root = np.sqrt(profiles.deviances(best.values))
        slope = np.vecdot(best.gradients, secant)
        has_step = is_finite & (slope > 0) & (root > 0)
        step = np.where(has_step, (cutoff - root) * root / slope, np.inf)

        # A rough maximum can show that a distance is inside, but not that it is outside.
        evaluated = best.values + best.decrements
        is_exact = ~(best.decrements > refits.slack(evaluated))
        is_inside = evaluated < target
        outside = np.where(is_inside & (trial == outside), np.inf, outside)
        outside = np.where(is_exact & ~is_inside, trial, outside)
        leads_back = has_step & (trial + step > inside)
        tangent = np.where((is_inside | leads_back)[:, None], secant, tangent)
        x_inside = np.where(is_inside[:, None], best.x, x_inside)
        inside = np.where(is_inside, trial, inside)

        is_close = is_exact & (np.abs(step) < _LAST_STEP * trial)
        is_solved = is_close | (outside - inside < _LAST_STEP**2 * trial)
        limits[unsolved[is_solved]] = np.where(is_close, trial + step, trial)[is_solved]
        if is_solved.all():
            break

        newton = np.minimum(trial + step, 2 * trial)
        middle = (inside + np.minimum(outside, np.where(is_inside, np.inf, trial))) / 2
        trial = np.where((is_inside | leads_back) & (newton < outside), newton, middle)
        if number < _MOST_TRIALS // 4:
            trial = np.where(is_inside & (newton >= outside), outside, trial)
        unsolved, inside, outside, x_inside, tangent, trial = (
            array[~is_solved] for array in (unsolved, inside, outside, x_inside, tangent, trial)
        )
    return limits


def _rough_slack(refits: Refits, targets: Floats, problems: Ints, values: Floats) -> Floats:
    """The slack of a trial that is to reach its target: the further off it is, the rougher."""
    misses = np.abs(values - targets[problems])
    return np.maximum(refits.slack(values), np.minimum(_ROUGH_SHARE * misses, _ROUGHEST))


def likelihood_ratios_at_zero(
    refits: Refits, hypotheses: Sequence[Floats], values: Sequence[Floats] | None = None
) -> Floats:
    """The likelihood-ratio statistic of each hypothesis, that some linear functions are all zero.

    A hypothesis has those functions' gradients, of shape (functions, p). `values` are their values
    at the estimate: by default ``hypothesis @ x``.
    """
    x = refits.estimate.point.x
    values = [hypothesis @ x for hypothesis in hypotheses] if values is None else values
    statistics = np.zeros(len(hypotheses))
    sizes = np.array([len(hypothesis) for hypothesis in hypotheses])
    n_done = 0
    for size in np.unique(sizes[sizes > 0]):
        of_size = np.flatnonzero(sizes == size)
        for batch in refits.batches(len(of_size)):
            n_done += len(batch)
            progress.report("likelihood-ratio test %d of %d", n_done, len(hypotheses))
            chosen = of_size[batch]
            statistics[chosen] = _deviances_at_zero(
                refits,
                np.array([hypotheses[j] for j in chosen]),
                np.array([values[j] for j in chosen]),
            )
    return statistics


def _deviances_at_zero(refits: Refits, combinations: Floats, values: Floats) -> Floats:
    """`likelihood_ratios_at_zero` for one batch, with the shapes (k, q, p) and (k, q)."""
    estimate = refits.estimate
    x = estimate.point.x
    profiles = _Profiles.of(refits, combinations)
    least = profiles.best(x - np.matvec(profiles.moves, values)).values
    if estimate.is_firth:
        # Firth's likelihood can have several maxima, and vanishes far from them: start again.
        has_vanished = ~np.isfinite(least)
        again = np.flatnonzero(
            estimate.rests_on_separation(combinations).any(axis=1) | has_vanished
        )
        if len(again):
            from_origin = np.matvec(profiles.moves, combinations @ x - values)[again]
            least[again] = np.fmin(least[again], profiles.take(again).best(from_origin).values)
    return profiles.deviances(least)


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
