"""Proximal Newton steps on a working set of columns, for the elastic net of two classes.

Each step minimises a quadratic model of the loss plus the exact penalty. As in newGLMNET (Yuan, Ho
and Lin, 2012), that is done roughly, by sweeps of coordinate descent. Near the minimum, or once
sweeps have become slow, it is done exactly from the Hessian, if that is cheaper.

A column's *lasso* is the strength of its L1 penalty. Its *violation* is how far its gradient is
from the optimality condition, as a share of its lasso.
"""

import math
from typing import Final, NamedTuple, cast

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive.model.families.binary import Binary
from ogive.numerics.kernels import column_descent
from ogive.numerics.kernels.coordinate_descent import submatrix
from ogive.numerics.matrices.columns import Columns
from ogive.numerics.optimize.line_search import MOST_TRIALS
from ogive.numerics.optimize.proximal import absolute_growth
from ogive.numerics.optimize.quadratic import DenseHessian
from ogive.solve.certificate.certifier import proved_tol
from ogive.solve.certificate.duality_gap import penalty_gap, shrunken_penalty_gap
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE, cholesky_cost
from ogive.solve.objectives.data import Block

_SCREENING_SHARE: Final = 0.97  # of its lasso. A zero with a smaller gradient sits out the step.
_JITTER: Final = 1e-10  # a relative ridge, which keeps a constant column's curvature positive
_SUFFICIENT_DECREASE: Final = 0.1  # as a share of the fall that the first slope promises
_GAP_MARGIN: Final = 0.9  # the working set's duality gap aims at this share of what is needed

# Falls in the objective, relative to it.
_NEAR: Final = 1e-3  # after which the signs and the Hessian change little
_ROUNDING: Final = 1e-13  # that a computed value may miss
_HIDDEN: Final = 1e-15  # of which a fit may take only so many before it counts as stalled
_MOST_HIDDEN_FALLS: Final = 8
_NEGLIGIBLE: Final = 1e-20

# Sweeps end at the most, or once one gains this share of the first: far from the minimum, and near.
_MOST_FAR_SWEEPS: Final = 4
_FAR_REDUCTION: Final = 0.04
_MOST_NEAR_SWEEPS: Final = 200
_NEAR_REDUCTION: Final = 1e-3
_USUAL_NEAR_SWEEPS: Final = 20  # that an exact step is expected to save
_MOST_HESSIAN_USES: Final = 3
_CALL_COST: Final = 2e5  # a step's Python calls, in the units of `Costs`
_FREE_STEP_COST: Final = 1.25 * _CALL_COST

# A row far on the wrong side has a derivative but almost no curvature, so steps overshoot. Its
# working weight is raised to a share of that derivative: at first, after a step that had to be
# shortened, and at least. Each whole step divides the share.
_FIRST_DAMPING: Final = 0.1
_MOST_DAMPING: Final = 0.5
_LEAST_DAMPING: Final = 1e-8
_DAMPING_DECAY: Final = 4


class WorkingSet(NamedTuple):
    """Some columns of X: their rising `numbers`, their values, and their penalty's strengths."""

    numbers: Ints
    columns: Columns
    ridge: Floats
    lasso: Floats

    def take(self, positions: Ints) -> "WorkingSet":
        """The part of the set at these rising positions."""
        columns = self.columns.take(positions)
        return WorkingSet(
            self.numbers[positions], columns, self.ridge[positions], self.lasso[positions]
        )

    def penalty(self, slopes: Floats) -> float:
        """The penalty on the set's `slopes`."""
        return float(self.lasso @ np.abs(slopes) + (self.ridge * slopes) @ slopes / 2)


class Iterate(NamedTuple):
    """An intercept and a working set's slopes, with each row's linear predictor `eta` under them.

    The loss, and its first two derivatives in each row, include the rows' weights.
    """

    intercept: float
    slopes: Floats
    eta: Floats
    loss: float
    derivatives: Floats
    working_weights: Floats

    @classmethod
    def of(cls, data: Block, intercept: float, slopes: Floats, eta: Floats) -> "Iterate":
        """Evaluate the loss of `data`, which has two classes, at the linear predictors `eta`."""
        if data.family.link.is_canonical:
            by_row = np.empty((3, data.n_rows))
            column_descent.logit_losses(eta, data.targets.labels, by_row)
        else:
            by_row = np.array(cast(Binary, data.family).row_losses(eta[:, None], data.labels))
        if data.weights is not None:
            by_row *= data.targets.weights
        return cls(intercept, slopes, eta, float(by_row[0].sum()), by_row[1], by_row[2])


def lasso_gap(slopes: Floats, gradient: Floats, ridge: Floats, lasso: Floats, loss: float) -> float:
    """A duality gap in some columns, given the loss's `gradient` once the intercept's is zero."""
    shrinkage, gap = shrunken_penalty_gap(slopes, gradient, ridge, lasso)
    gap += shrinkage * loss
    return min(gap, penalty_gap(slopes, gradient, ridge, lasso)) if ridge.any() else gap


class ColumnNewton:
    """The steps of one fit, on one working set after another.

    Attributes
    ----------
    history
        The objective at the start, which is `value`, and after each step.
    distance
        An estimate of how far the objective lies above the working set's minimum, relative to it.
    is_stalled
        Whether the last call of `descend` ended because no step helped, or none was left.
    """

    def __init__(self, data: Block, fit_intercept: bool, value: float, tol: float) -> None:
        self.data = data
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.history = [value]
        self.distance = math.inf
        self.is_stalled = False
        self._fall = 1.0  # that the last step promised, relative to the objective
        self._n_hidden_falls = 0
        self._damping = _FIRST_DAMPING
        self._work = 0.0  # on the present working set, in the units of `Costs`
        self._n_sweeps = 0  # that the last step by coordinate descent took, or several unfinished
        # The last Hessian, the numbers of its columns, and how many more steps it may serve.
        self._hessian: Floats = np.empty((0, 0))
        self._hessian_columns: Ints = np.arange(0)
        self._hessian_uses = 0

    def descend(
        self,
        working: WorkingSet,
        point: Iterate,
        most_steps: int,
        enough_violation: float,
        least_work: float,
    ) -> Iterate:
        """Go from `point` to the working set's minimum, unless `history` reaches `most_steps`.

        It stops early once no violation exceeds `enough_violation`, if it has done `least_work`.
        """
        _, columns, ridge, lasso = working
        self._work = 0.0
        self.is_stalled = False
        last_fall = 0.0
        while True:
            weights = np.maximum(point.working_weights, self._damping * np.abs(point.derivatives))
            # The gradient is taken after a Newton step in the intercept alone.
            shares = weights * (self.fit_intercept / weights.sum())
            gradient = columns.sums(point.derivatives - point.derivatives.sum() * shares)
            slopes = point.slopes
            if last_fall and self.distance <= self.tol:
                gap = lasso_gap(slopes, gradient, ridge, lasso, point.loss)
                if gap <= _GAP_MARGIN * proved_tol(self.tol) * self.history[-1]:
                    return point
            gradient += ridge * slopes
            if last_fall and enough_violation > 0 and self._work > least_work:
                violations = np.abs(gradient / lasso + np.sign(slopes)) - (slopes == 0)
                if violations.max() < enough_violation:
                    return point

            active = np.flatnonzero((slopes != 0) | (np.abs(gradient) > _SCREENING_SHARE * lasso))
            step = np.zeros(len(slopes))
            if len(active):
                step[active] = self._step(
                    working.take(active), slopes[active], gradient[active], weights
                )
            reached = self._line_search(working, point, step, weights)
            if reached is None or len(self.history) > most_steps:
                self.is_stalled = True
                return point
            point = reached
            self.history.append(point.loss + working.penalty(point.slopes))
            progress.report(
                "iteration %d: objective %.10g", len(self.history) - 1, self.history[-1]
            )
            # The next fall should be smaller than this one by as much as that was than the last.
            self.distance = self._fall * min(1.0, self._fall / (last_fall or self._fall))
            last_fall = self._fall

    def _step(
        self, active: WorkingSet, slopes: Floats, gradient: Floats, weights: Floats
    ) -> Floats:
        """The step in the `active` slopes to the minimum of the quadratic model plus the penalty.

        `gradient` includes the ridge's, and `weights` are the rows' working weights.
        """
        sweep_cost, gram_cost = active.columns.costs()
        exact_cost = gram_cost + 2 * cholesky_cost(len(slopes)) + _CALL_COST
        is_near = self._fall < _NEAR
        self._work += 2 * sweep_cost + _CALL_COST
        # Near the minimum, an exact step that costs no more than its calls gives digits for free.
        near_cost = max(_USUAL_NEAR_SWEEPS * sweep_cost, _FREE_STEP_COST) * is_near
        if exact_cost < max(self._n_sweeps * sweep_cost, near_cost):
            self._work += exact_cost
            hessian = self._recent_hessian(active, weights)
            if not math.isfinite(hessian.trace()):
                return np.full(len(slopes), math.nan)
            minimum = DenseHessian(hessian).penalised_minimum
            return minimum(slopes, gradient, active.ridge, active.lasso, ()) - slopes

        root = active.columns.root(weights, self.fit_intercept)
        ridge = active.ridge + _JITTER * root.squares
        diagonal = root.squares - root.means**2 + ridge
        problem = column_descent.LeastSquares(
            root.columns, root.means, diagonal, ridge, active.lasso, gradient, slopes
        )
        limits = _MOST_FAR_SWEEPS, _FAR_REDUCTION
        if is_near:  # sweeps that cost more than an exact step make the next step exact
            limits = min(int(exact_cost / sweep_cost) + 1, _MOST_NEAR_SWEEPS), _NEAR_REDUCTION
        least_violation = proved_tol(self.tol) / 3 if self.tol > _ROUNDING else 0.0
        step, n_sweeps = column_descent.descend(problem, root.n_rows, *limits, least_violation)
        self._work += n_sweeps * sweep_cost
        if n_sweeps == _MOST_NEAR_SWEEPS and len(slopes) < MOST_HESSIAN_SIZE:
            self._n_sweeps += n_sweeps  # unfinished steps add up, until an exact one is cheaper
        else:
            self._n_sweeps = n_sweeps
        return step

    def _recent_hessian(self, active: WorkingSet, weights: Floats) -> Floats:
        """The Hessian in the `active` columns: part of the last one if little has changed since."""
        positions = np.searchsorted(self._hessian_columns, active.numbers)
        if self._hessian_uses and self._fall < _NEAR:
            has_all = (self._hessian_columns.take(positions, mode="clip") == active.numbers).all()
            if has_all:
                self._hessian_uses -= 1
                return submatrix(self._hessian, positions)
        self._hessian = active.columns.root(weights, self.fit_intercept).centred_gram()
        self._hessian_columns = active.numbers
        self._hessian_uses = _MOST_HESSIAN_USES - 1
        return self._hessian

    def _line_search(
        self, working: WorkingSet, point: Iterate, step: Floats, weights: Floats
    ) -> Iterate | None:
        """A sufficiently lower point along a `step` in the slopes, or None if there is none.

        The intercept follows them to the minimum of the quadratic model with these `weights`.
        """
        slopes = point.slopes
        moves = working.columns.times(step)
        shift = 0.0
        if self.fit_intercept:
            shift = -float(point.derivatives.sum() + weights @ moves) / weights.sum()
            moves += shift
        growth = absolute_growth(slopes, step)
        descent = -float(
            point.derivatives @ moves + (working.ridge * slopes) @ step + working.lasso @ growth
        )
        value = self.history[-1]
        self._fall = descent / 2 / value
        self._n_hidden_falls += self._fall < _HIDDEN
        if not self._fall > _NEGLIGIBLE or self._n_hidden_falls > _MOST_HIDDEN_FALLS:
            self.distance = abs(self._fall)
            return None

        for n_halvings in range(MOST_TRIALS):
            length = 0.5**n_halvings
            intercept = point.intercept + length * shift
            trial = Iterate.of(
                self.data, intercept, slopes + length * step, point.eta + length * moves
            )
            fall = value - trial.loss - working.penalty(trial.slopes)
            if fall >= _SUFFICIENT_DECREASE * length * descent - _ROUNDING * value:
                eased = max(self._damping / _DAMPING_DECAY, _LEAST_DAMPING)
                self._damping = _MOST_DAMPING if n_halvings else eased
                return trial
        return None
