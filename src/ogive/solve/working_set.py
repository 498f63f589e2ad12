"""The solver for lasso and elastic-net penalties.

Most of a lasso's slopes are zero. So the solver fits a *working set* of the columns that look
likely to matter, checks the gradients of all the others, and enlarges the set until none of them
should move. A column's *lasso* is the strength of its L1 penalty.

It also solves ridges, on all columns: those of ordinal models, and some paths.
"""

import sys
from typing import Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.optimize.objective import Minimum, Point, minimize
from ogive.numerics.optimize.proximal import ProximalNewton
from ogive.solve.certificate.certifier import Certifier
from ogive.solve.objectives.elastic_net import ElasticNetObjective
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

# Relative tolerances.
_INCOMPLETE_TOL: Final = 1e-4  # for a working set that is known to lack columns
_NARROWING_TOL: Final = 1e-3  # by which the non-zeros have mostly settled
_UNPROVED_TOL: Final = 1e-13  # where no duality gap confirms the solver's own estimate

# When a working set repays the copy of its columns. Costs are in the units of `Costs`.
_LEAST_PASS_TO_NARROW: Final = 1e7
_LEAST_VARIABLES_TO_SCREEN: Final = 100
_MOST_VARIABLES_FOR_HESSIAN: Final = 1500
_DEAR_HESSIAN: Final = 10  # iterations
_LEAST_SAVING: Final = 2.5  # the factor by which the set's rows must be cheaper to read
_ROWS_FOR_COST: Final = 64  # from which that factor is estimated
_NEARLY_ACTIVE: Final = 0.9  # a zero slope may move if its gradient is this share of its lasso


class ElasticNetSolver:
    """The proximal Newton method on a working set of columns.

    A fit ends only once every column j outside the set meets its optimality condition,
    |dloss/dw_j| <= lasso_j. Each fit starts where the last one ended, with what that one learned of
    the Hessian, so one solver serves a whole path.

    Parameters
    ----------
    objective : ElasticNetObjective
        The whole problem. Each fit changes its penalty.
    start : array of shape (objective.size,), optional
        By default, the model without slopes.
    """

    def __init__(self, objective: ElasticNetObjective, start: Floats | None = None) -> None:
        self.full = objective
        self.point = objective.finite_at(objective.start() if start is None else start)
        # The objective on the working set, and that set's columns of X.
        self._working = objective
        self._columns: Ints = np.arange(0)
        self._method = ProximalNewton()
        self._has_working_set = False
        self._is_narrowed = False

    def fit(
        self, penalty: Penalty, tol: float, max_iter: int, patience: int = sys.maxsize
    ) -> Minimum:
        """Minimise under `penalty` to the relative `tol`, certified if there is a duality gap.

        After `patience` iterations, the certifier's exact steps take over.
        """
        certifier = _certifier_for(self.full, tol)
        if certifier is None:
            minimum = self.approach(penalty, min(tol, _UNPROVED_TOL), max_iter)
            if minimum.converged:
                self._make_zeros_exact()
            return minimum._replace(point=self.point)
        allowed = min(max_iter, patience, certifier.most_iterations)
        near = self.approach(penalty, tol, allowed, certifier)
        minimum = certifier.finish(near, max_iter)
        if minimum.point is not self.point:
            self.point = self.full.evaluate(minimum.point.x)
        return minimum._replace(point=self.point)

    def approach(
        self, penalty: Penalty, tol: float, max_iter: int, certifier: Certifier | None = None
    ) -> Minimum:
        """Minimise under `penalty`, trusting the solver's own estimate of the distance left.

        A `certifier` may ask for a few more iterations, but nothing is proved here.
        """
        previous_lasso = self.full.lasso[1:]
        loss = self.full.with_penalty(self.point, -1)
        self.full.penalise(penalty)
        self.point = self.full.with_penalty(loss)
        lasso = self.full.lasso[1:]
        # The strong rule (Tibshirani et al., 2012): from one fit to the next, a gradient seldom
        # grows by more than the lasso falls.
        threshold = np.minimum(2 * lasso - previous_lasso, lasso)
        history = [self.point.value]
        while True:
            is_complete = self._renew_working_set(threshold)
            if not is_complete:
                reached = self._descend(max(tol, _INCOMPLETE_TOL), max_iter)
            elif self._may_narrow(tol):
                reached = self._descend(_NARROWING_TOL, max_iter)
                self._narrow()
                is_complete = False
            else:
                reached = self._descend(tol, max_iter, certifier)
            history += reached.history[1:]
            max_iter -= len(reached.history) - 1
            threshold = lasso
            if not reached.converged or (is_complete and not self._lacks_columns(threshold)):
                return Minimum(self.point, reached.converged, history)

    def _make_zeros_exact(self) -> None:
        """Zero the slopes that the last step aimed at zero: a shortened step only shrinks them."""
        is_aimed_at_zero = self._method.target == 0
        positions = self.full.positions(self._columns)[is_aimed_at_zero]
        x = self.point.x.copy()
        if x[positions].any():
            x[positions] = 0.0
            point = self.full.evaluate(x)
            if point.value <= self.point.value + self.full.slack(self.point, _UNPROVED_TOL):
                self.point = point

    def _gradient_sizes(self) -> Floats:
        """For each column, the largest absolute gradient among its slopes."""
        return np.asarray(np.abs(self.full.by_column(self.point.gradient)).max(axis=0))

    def _support(self) -> Mask:
        """Whether each column has a slope that is not zero."""
        return np.asarray(self.full.by_column(self.point.x).any(axis=0))

    def _lacks_columns(self, threshold: Floats) -> bool:
        """Whether a column outside the working set has a slope, or a gradient over `threshold`."""
        is_wanted = self._support() | (self._gradient_sizes() > threshold)
        is_wanted[self._columns] = False
        return bool(is_wanted.any())

    def _renew_working_set(self, threshold: Floats) -> bool:
        """Renew the working set if it lacks columns, and say whether it now has all it needs."""
        full = self.full
        if self._has_working_set and not self._lacks_columns(threshold):
            self._working.penalise(full.penalty.select(self._columns))
            return True
        support = self._support()
        gradients = self._gradient_sizes()
        n_wanted = int(((gradients > threshold) | support).sum())
        # Spare columns make the next renewal come later. Few rows allow only few non-zeros.
        room = max(2 * int(support.sum()) + 50, full.data.n_rows // 8, len(self._columns) * 5 // 4)
        count = max(min(n_wanted * 3 // 2 + 10, room), len(self._columns) + 1)
        priority = np.where(support, np.inf, gradients / np.maximum(full.lasso[1:], 1e-200))
        columns = np.sort(np.argpartition(-priority, min(count, len(priority)) - 1)[:count])
        self._work_on(columns if self._copy_pays(columns) else np.arange(len(priority)))
        self._method = ProximalNewton()
        self._has_working_set = True
        return not self._lacks_columns(threshold)

    def _copy_pays(self, columns: Ints) -> bool:
        """Whether a copy of the columns is much cheaper to read, or small enough for a Hessian."""
        full = self.full
        design = full.data.subsample.design
        if not full.penalty.has_lasso or full.size < _LEAST_VARIABLES_TO_SCREEN:
            return False
        if 4 * len(columns) > 3 * design.width:
            return False
        allows_hessian = len(columns) * full.n_slope_sets < _MOST_VARIABLES_FOR_HESSIAN
        if allows_hessian and full.costs.hessian() > _DEAR_HESSIAN * full.costs.iteration:
            return True
        if 2 * len(columns) > design.width:
            return False
        sample = design.take(spread_over(design.n_rows, _ROWS_FOR_COST))
        return _LEAST_SAVING * sample.select(columns).row_cost < sample.row_cost

    def _may_narrow(self, tol: float) -> bool:
        """Whether a large, accurate fit is still on all columns, so that `_narrow` may pay."""
        is_on_all = self._working is self.full and not self._is_narrowed
        is_large = self.full.costs.one_pass > _LEAST_PASS_TO_NARROW
        return is_on_all and is_large and self.full.penalty.has_lasso and tol < _INCOMPLETE_TOL

    def _narrow(self) -> None:
        """Shrink the working set to the non-zero and nearly active columns, if they are few.

        Once the non-zeros have settled, many steps remain, so even a small saving pays.
        """
        self._is_narrowed = True
        may_enter = self._gradient_sizes() > _NEARLY_ACTIVE * self.full.lasso[1:]
        columns = np.flatnonzero(self._support() | may_enter)
        if 0 < 4 * len(columns) < self.full.data.shape[1]:
            self._method = self._method.restricted(self.full.positions(columns))
            self._work_on(columns)

    def _work_on(self, columns: Ints) -> None:
        """Make these columns of X the working set."""
        has_tried_diagonal = self._working.has_tried_diagonal
        is_all = len(columns) == self.full.data.shape[1] - 1
        self._columns = columns
        self._working = self.full if is_all else self.full.on_columns(columns)
        self._working.has_tried_diagonal = has_tried_diagonal

    def _descend(self, tol: float, max_iter: int, certifier: Certifier | None = None) -> Minimum:
        """Minimise on the working set, and move `point` there."""
        if certifier and self._working is not self.full:
            certifier = _certifier_for(self._working, tol)
        confirms = certifier.confirms if certifier else lambda _: True
        if self._working is self.full:
            reached = minimize(self.full, self.point, self._method, tol, max_iter, confirms)
            self.point = reached.point
            return reached
        progress.report("working set of %d columns", len(self._columns))
        positions = self.full.positions(self._columns)
        start = Point(self.point.x[positions], self.point.value, self.point.gradient[positions])
        reached = minimize(self._working, start, self._method, tol, max_iter, confirms)
        if len(reached.history) > 1:
            x = np.zeros(self.full.size)
            x[positions] = reached.point.x
            self.point = self.full.evaluate(x)
        return reached


def _certifier_for(objective: ElasticNetObjective, tol: float) -> Certifier | None:
    """A certifier, or None for an ordinal model, for which no duality gap is derived."""
    return Certifier(objective, tol) if isinstance(objective, LogisticObjective) else None
