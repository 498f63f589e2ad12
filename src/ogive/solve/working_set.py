"""Minimising an elastic net, under one penalty after another, on the columns that can matter."""

import sys
from typing import Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.optimize.objective import Minimum, Point, minimize
from ogive.numerics.optimize.proximal import ProximalNewton
from ogive.solve.certificate.certifier import Proof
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


class ElasticNetSolver:
    """The proximal Newton method on a working set of columns.

    A fit ends only once every column j outside the set meets its optimality condition,
    |dloss/dw_j| <= lasso_j. Each fit starts where the last one ended, with what that one learned of
    the curvature, so one solver serves a whole path.

    Parameters
    ----------
    objective : ElasticNetObjective
        The whole problem. Each fit changes its penalty.
    start : array of shape (objective.size,), optional
        By default, the model without slopes.
    """

    def __init__(self, objective: ElasticNetObjective, start: Floats | None = None) -> None:
        self.whole = objective
        self.point = objective.finite_at(objective.start() if start is None else start)
        self._working = objective
        self._columns: Ints = np.arange(0)
        self._method = ProximalNewton()
        self._has_working_set = False
        self._is_narrowed = False

    def fit(
        self, penalty: Penalty, tol: float, max_iter: int, patience: int = sys.maxsize
    ) -> Minimum:
        """Minimise under `penalty` to the relative `tol`, with proof if there is a duality gap.

        After `patience` iterations, the proof's exact steps take over.
        """
        proof = _proof_for(self.whole, tol)
        if proof is None:
            minimum = self.approach(penalty, min(tol, _UNPROVED_TOL), max_iter)
            if minimum.converged:
                self._make_zeros_exact()
            return minimum._replace(point=self.point)
        near = self.approach(penalty, tol, min(max_iter, patience, proof.most_iterations), proof)
        minimum = proof.finish(near, max_iter)
        if minimum.point is not self.point:
            self.point = self.whole.evaluate(minimum.point.x)
        return minimum._replace(point=self.point)

    def approach(
        self, penalty: Penalty, tol: float, max_iter: int, proof: Proof | None = None
    ) -> Minimum:
        """Minimise under `penalty`, by the solver's own estimate of the distance left."""
        previous_lasso = self.whole.lasso[1:]
        loss = self.whole.with_penalty(self.point, -1)
        self.whole.penalise(penalty)
        self.point = self.whole.with_penalty(loss)
        lasso = self.whole.lasso[1:]
        # The strong rule (Tibshirani et al., 2012): a gradient seldom outgrows the lasso's fall.
        threshold = np.minimum(2 * lasso - previous_lasso, lasso)
        history = [self.point.value]
        while True:
            is_complete = self._admit(threshold)
            if not is_complete:
                reached = self._descend(max(tol, _INCOMPLETE_TOL), max_iter)
            elif self._may_narrow(tol):
                reached = self._descend(_NARROWING_TOL, max_iter)
                self._narrow()
                is_complete = False
            else:
                reached = self._descend(tol, max_iter, proof)
            history += reached.history[1:]
            max_iter -= len(reached.history) - 1
            threshold = lasso
            if not reached.converged or (is_complete and not self._lacks_columns(threshold)):
                return Minimum(self.point, reached.converged, history)

    def _make_zeros_exact(self) -> None:
        """Zero the slopes that the last step aimed at zero: a shortened step only shrinks them."""
        is_aimed_at_zero = self._method.target == 0
        positions = self.whole.positions(self._columns)[is_aimed_at_zero]
        x = self.point.x.copy()
        if x[positions].any():
            x[positions] = 0.0
            point = self.whole.evaluate(x)
            if point.value <= self.point.value + self.whole.slack(self.point, _UNPROVED_TOL):
                self.point = point

    def _gradient_sizes(self) -> Floats:
        """For each column, the largest absolute gradient among its slopes."""
        return np.asarray(np.abs(self.whole.by_column(self.point.gradient)).max(axis=0))

    def _support(self) -> Mask:
        """Whether each column has a slope that is not zero."""
        return np.asarray(self.whole.by_column(self.point.x).any(axis=0))

    def _lacks_columns(self, threshold: Floats) -> bool:
        """Whether a column outside the working set is not zero, or has a gradient over this."""
        is_wanted = self._support() | (self._gradient_sizes() > threshold)
        is_wanted[self._columns] = False
        return bool(is_wanted.any())

    def _admit(self, threshold: Floats) -> bool:
        """Renew the working set if it lacks columns, and say whether all of them found room."""
        whole = self.whole
        if self._has_working_set and not self._lacks_columns(threshold):
            self._working.penalise(whole.penalty.select(self._columns))
            return True
        support = self._support()
        gradients = self._gradient_sizes()
        n_wanted = int(((gradients > threshold) | support).sum())
        # Spare columns make the next renewal come later. Few rows allow only few non-zeros.
        room = max(2 * int(support.sum()) + 50, whole.data.n_rows // 8, len(self._columns) * 5 // 4)
        count = max(min(n_wanted * 3 // 2 + 10, room), len(self._columns) + 1)
        urgency = np.where(support, np.inf, gradients / np.maximum(whole.lasso[1:], 1e-200))
        columns = np.sort(np.argpartition(-urgency, min(count, len(urgency)) - 1)[:count])
        self._work_on(columns if self._copy_pays(columns) else np.arange(len(urgency)))
        self._method = ProximalNewton()
        self._has_working_set = True
        return not self._lacks_columns(threshold)

    def _copy_pays(self, columns: Ints) -> bool:
        """Whether a copy of the columns is much cheaper to read, or small enough for a Hessian."""
        whole = self.whole
        design = whole.data.subsample.design
        if not whole.penalty.has_lasso or whole.size < _LEAST_VARIABLES_TO_SCREEN:
            return False
        if 4 * len(columns) > 3 * design.width:
            return False
        allows_hessian = len(columns) * whole.n_slope_sets < _MOST_VARIABLES_FOR_HESSIAN
        if allows_hessian and whole.costs.hessian() > _DEAR_HESSIAN * whole.costs.iteration:
            return True
        if 2 * len(columns) > design.width:
            return False
        sample = design.take(spread_over(design.n_rows, 64))
        return _LEAST_SAVING * sample.select(columns).row_cost < sample.row_cost

    def _may_narrow(self, tol: float) -> bool:
        """Whether a large, accurate fit is still on all columns."""
        is_on_all = self._working is self.whole and not self._is_narrowed
        is_large = self.whole.costs.one_pass > _LEAST_PASS_TO_NARROW
        return is_on_all and is_large and self.whole.penalty.has_lasso and tol < _INCOMPLETE_TOL

    def _narrow(self) -> None:
        """Once the non-zeros have settled, many steps remain, so even a small saving pays."""
        self._is_narrowed = True
        may_enter = self._gradient_sizes() > 0.9 * self.whole.lasso[1:]
        columns = np.flatnonzero(self._support() | may_enter)
        if 0 < 4 * len(columns) < self.whole.data.shape[1]:
            self._method = self._method.restricted(self.whole.positions(columns))
            self._work_on(columns)

    def _work_on(self, columns: Ints) -> None:
        has_tried_diagonal = self._working.has_tried_diagonal
        is_all = len(columns) == self.whole.data.shape[1] - 1
        self._columns = columns
        self._working = self.whole if is_all else self.whole.on_columns(columns)
        self._working.has_tried_diagonal = has_tried_diagonal

    def _descend(self, tol: float, max_iter: int, proof: Proof | None = None) -> Minimum:
        """Minimise on the working set, and move `point` there."""
        if proof and self._working is not self.whole:
            proof = _proof_for(self._working, tol)
        confirms = proof.confirms if proof else lambda _: True
        if self._working is self.whole:
            reached = minimize(self.whole, self.point, self._method, tol, max_iter, confirms)
            self.point = reached.point
            return reached
        progress.report("working set of %d columns", len(self._columns))
        positions = self.whole.positions(self._columns)
        start = Point(self.point.x[positions], self.point.value, self.point.gradient[positions])
        reached = minimize(self._working, start, self._method, tol, max_iter, confirms)
        if len(reached.history) > 1:
            x = np.zeros(self.whole.size)
            x[positions] = reached.point.x
            self.point = self.whole.evaluate(x)
        return reached


def _proof_for(objective: ElasticNetObjective, tol: float) -> Proof | None:
    """The duality gap is derived only for linear predictors that each have their own slopes."""
    return Proof(objective, tol) if isinstance(objective, LogisticObjective) else None
