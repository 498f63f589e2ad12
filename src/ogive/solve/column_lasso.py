"""The elastic net of two classes, solved by columns, for rows in memory.

Most of a lasso's slopes are zero, so the work is on a *working set* of columns. Each round takes
the gradient of all columns in one pass. That either gives a small enough duality gap, or shows
which columns should be in the next set, on which `ColumnNewton` then takes steps.

A column's *lasso* is the strength of its L1 penalty. A zero slope is optimal while the size of its
gradient is within that, and its *violation* is the excess, as a share of the lasso.
"""

import math
from typing import Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive.model.families.binary import Binary
from ogive.numerics.matrices.coded import DenseAndCoded
from ogive.numerics.matrices.columns import Columns
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.sparse import Sparse
from ogive.numerics.optimize.objective import Minimum, Point, never_rising
from ogive.solve.certificate.certifier import Certifier, proved_tol
from ogive.solve.column_newton import ColumnNewton, Iterate, WorkingSet, lasso_gap
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.elastic_net import LassoObjective
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

# A matrix is solved by columns if it is small or wide. See `is_solved_by_columns`.
_SMALL_DENSE_ENTRIES: Final = 2e6
_SMALL_SPARSE_ENTRIES: Final = 4e6
_MOST_ROWS_PER_COLUMN: Final = 4

# A zero slope joins the set if its gradient is this share of its lasso.
_NEARLY_ACTIVE: Final = 0.85
# The zero slopes in a set are at most so many for each non-zero one, or this number if it is more.
_ZEROS_PER_NONZERO: Final = 2
_LEAST_ROOM: Final = 200
# While columns are still joining, a round ends once its violations are this share of the worst
# newcomer's, if it has cost this share of a pass.
_VIOLATION_REDUCTION: Final = 0.3
_LEAST_PASSES_PER_ROUND: Final = 0.5
_MOST_STEPS: Final = 200  # after which the certifier's exact steps take over, if they can


def is_solved_by_columns(data: Data, penalty: Penalty) -> bool:
    """Whether `ColumnLasso` applies, and is faster than `ElasticNetSolver`.

    That one is better on a large, tall matrix: it reads the rows in place and on all threads, and
    takes its Hessians from a subsample.
    """
    if not (data.is_in_memory and isinstance(data.family, Binary) and np.all(penalty.lasso)):
        return False
    design = data.subsample.design
    if isinstance(design, Sparse):
        is_small = design.matrix.nnz < _SMALL_SPARSE_ENTRIES
        return is_small or design.n_rows < design.width
    is_wide = design.n_rows < _MOST_ROWS_PER_COLUMN * design.width
    is_small = design.n_rows * design.width < _SMALL_DENSE_ENTRIES
    return (
        (is_small or is_wide)
        if isinstance(design, Dense)
        else (is_small and isinstance(design, DenseAndCoded))
    )


class ColumnLasso:
    """A solver for data that are `is_solved_by_columns`.

    Each fit starts where the last one ended, so one solver serves a whole path. A `start` has the
    intercept and then all slopes. It is ignored if the model without slopes has a lower loss.
    """

    @np.errstate(all="ignore")
    def __init__(self, data: Block, fit_intercept: bool, start: Floats | None = None) -> None:
        self.data = data
        self.fit_intercept = fit_intercept
        unpenalised = LogisticObjective(data, Penalty(), fit_intercept)
        self._pass_cost = unpenalised.costs.one_pass
        # Columns are copies of each other if their products with a random vector are the same.
        self._random_vector = np.random.default_rng(0).random(data.n_rows) - 0.5
        null = self._at(unpenalised.start())
        given = null if start is None else self._at(start)
        self._working, self._point = given if given[1].loss < null[1].loss else null
        self._take_gradient()

    @property
    def linear_predictors(self) -> Floats:
        """Those of the last fit, for all rows, also the ones without weight."""
        return self._point.eta

    @np.errstate(all="ignore")  # a trial step may overflow, and is then rejected
    def fit(self, penalty: Penalty, tol: float, max_iter: int) -> Minimum:
        """Minimise under `penalty` to the relative `tol`, and certify that by a duality gap."""
        working, point, violation = self._next_working_set(penalty)
        value = point.loss + working.penalty(point.slopes)
        newton = ColumnNewton(self.data, self.fit_intercept, value, tol)
        history = newton.history
        while True:
            progress.report("working set of %d columns", len(working.numbers))
            has_hessian = len(working.numbers) < MOST_HESSIAN_SIZE
            most_steps = min(max_iter, _MOST_STEPS) if has_hessian else max_iter
            least_work = _LEAST_PASSES_PER_ROUND * self._pass_cost
            point = newton.descend(
                working, point, most_steps, _VIOLATION_REDUCTION * violation, least_work
            )
            # Steps add up their changes to the linear predictors, and so their rounding errors.
            self._working = working
            self._point = self._evaluate(working.columns, point.intercept, point.slopes)
            self._take_gradient()
            history[-1] = self._point.loss + working.penalty(point.slopes)

            is_cut_short = newton.is_stalled and len(history) > most_steps
            if newton.distance <= tol or (newton.is_stalled and not is_cut_short):
                gap = self._duality_gap(penalty)
                if gap <= proved_tol(tol) * history[-1]:
                    return Minimum(self._full_point(history[-1]), True, never_rising(history), gap)
            working, point, violation = self._next_working_set(penalty)
            if is_cut_short or (newton.is_stalled and violation <= 0):
                return self._finish_by_exact_steps(penalty, tol, max_iter, never_rising(history))

    def _finish_by_exact_steps(
        self, penalty: Penalty, tol: float, max_iter: int, history: list[float]
    ) -> Minimum:
        """Hand over to the certifier, which can cope with extreme values and dependent columns."""
        objective = LassoObjective(self.data, penalty, self.fit_intercept)
        point = objective.evaluate(self._full_point(history[-1]).x)
        minimum = Certifier(objective, tol).finish(Minimum(point, False, history), max_iter)
        self._working, self._point = self._at(minimum.point.x)
        self._take_gradient()
        return minimum

    def _at(self, x: Floats) -> tuple[WorkingSet, Iterate]:
        """The non-zero columns of an intercept and all slopes, unpenalised, and the point there."""
        numbers = np.flatnonzero(x[1:])
        columns = Columns.of(self.data.design, numbers)
        working = WorkingSet(numbers, columns, *np.zeros((2, len(numbers))))
        return working, self._evaluate(columns, x[0], x[1 + numbers])

    def _full_point(self, value: float) -> Point:
        """The present point in all the coefficients, given the objective's `value` there."""
        x = np.zeros(self.data.shape[1])
        x[0] = self._point.intercept
        positions = 1 + self._working.numbers
        x[positions] = self._point.slopes
        gradient = np.append(0.0, self._gradient)
        gradient[positions] += self._working.ridge * self._point.slopes
        return Point(x, value, gradient)

    def _evaluate(self, columns: Columns, intercept: float, slopes: Floats) -> Iterate:
        eta = columns.times(slopes) + intercept
        if self.data.offset is not None:
            eta += self.data.offset
        return Iterate.of(self.data, intercept, slopes, eta)

    def _take_gradient(self) -> None:
        """Make the pass over all columns, at a dual point that the intercept allows.

        The rows' derivatives must sum to zero for that, so those of one class are shrunk. By
        convexity, that adds at most the share that they lose of the loss to the duality gap.
        """
        derivatives = self._point.derivatives
        excess = derivatives.sum() if self.fit_intercept else 0.0
        self._shrinkage = 0.0
        if excess:
            in_excess = derivatives * (np.sign(excess) * derivatives > 0)
            self._shrinkage = float(excess / in_excess.sum())
            derivatives = derivatives - self._shrinkage * in_excess
        self._gradient: Floats = self.data.design.sums(derivatives)[0, 1:]
        if not math.isfinite(self._point.loss + self._gradient @ self._gradient):
            self.data.refuse_not_finite()

    def _duality_gap(self, penalty: Penalty) -> float:
        """A bound on how far the objective lies above its minimum over all columns."""
        contributes = np.abs(self._gradient) > penalty.lasso  # other zeros add nothing
        contributes[self._working.numbers] = True
        numbers = np.flatnonzero(contributes)
        loss = self._point.loss
        strengths = _strengths(penalty, numbers)
        gap = lasso_gap(self._slopes_of(numbers), self._gradient[numbers], *strengths, loss)
        return gap + self._shrinkage * loss

    def _slopes_of(self, numbers: Ints) -> Floats:
        """The present slopes of some columns, whose rising `numbers` include all non-zero ones."""
        is_nonzero = self._point.slopes != 0
        positions = np.searchsorted(numbers, self._working.numbers[is_nonzero])
        slopes = np.zeros(len(numbers))
        slopes[positions] = self._point.slopes[is_nonzero]
        return slopes

    def _next_working_set(self, penalty: Penalty) -> tuple[WorkingSet, Iterate, float]:
        """The columns with a slope, and those whose gradients are largest for their lasso.

        It also returns the present point in those columns, and the worst violation of a newcomer.
        """
        ratios = np.abs(self._gradient) / penalty.lasso
        nonzero = self._working.numbers[self._point.slopes != 0]
        ratios[nonzero] = math.inf
        room = len(nonzero) + max(_ZEROS_PER_NONZERO * len(nonzero), _LEAST_ROOM)
        is_complete = len(ratios) <= _LEAST_ROOM
        numbers = np.arange(len(ratios)) if is_complete else np.flatnonzero(ratios > _NEARLY_ACTIVE)
        if len(numbers) > room:
            numbers = np.sort(numbers[np.argpartition(ratios[numbers], -room)[-room:]])

        ratios[self._working.numbers] = 0.0
        if ratios[numbers].any():
            columns = Columns.of(self.data.design, numbers)
        else:
            columns = self._working.columns.take(np.searchsorted(self._working.numbers, numbers))
        working = WorkingSet(numbers, columns, *_strengths(penalty, numbers))
        if not working.ridge.any():
            working = self._without_copies(working)
        violation = 0.0 if is_complete else ratios[working.numbers].max(initial=0.0) - 1
        return working, self._point._replace(slopes=self._slopes_of(working.numbers)), violation

    def _without_copies(self, working: WorkingSet) -> WorkingSet:
        """Drop each column without a slope that is a copy of another, as many n-grams are.

        A pure lasso gains nothing by sharing a slope among copies, and they would make its Hessian
        singular. A multiple of a column counts as a copy if its lasso is the same multiple.
        """
        is_kept = self._slopes_of(working.numbers) != 0
        signatures = np.abs(working.columns.sums(self._random_vector)) / working.lasso
        order = np.lexsort((~is_kept, signatures))
        is_first = np.diff(signatures[order], prepend=-1.0) != 0
        is_kept[order[is_first]] = True
        return working.take(np.flatnonzero(is_kept))


def _strengths(penalty: Penalty, numbers: Ints) -> tuple[Floats, Floats]:
    """The ridge and the lasso of each of some columns."""
    selected = penalty.select(numbers)
    return np.full(len(numbers), selected.ridge), np.full(len(numbers), selected.lasso)
