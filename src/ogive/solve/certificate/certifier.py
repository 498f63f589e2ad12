"""Certifying that a linear fit has converged, and finishing one that has not.

A solver's own estimate of its error can be fooled, so a fit counts as converged only once a duality
gap is small enough. Three gaps are tried, from the cheapest up:

1. from the penalty's curvature alone;
2. from the Hessian of a subsample;
3. from the Hessian of all rows.

The last also gives an *exact step*, which is Newton's on the exact Hessian. Such steps are taken
until the gap is small enough. A *pass* is one evaluation of the loss and its gradient on all rows.
"""

import math
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.objective import DEFAULT_TOL, Minimum, Objective, Point
from ogive.solve.certificate.duality_gap import DualPoint, gap_from_penalty, is_penalised
from ogive.solve.certificate.exact_steps import (
    CertificateResult,
    active_size,
    by_factorisation,
    damped_step,
    examine,
)
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective

#: A converged fit is proved to lie within this relative distance of the minimum.
PROVED_TOL: Final = 1e-6
_MOST_EXACT_STEPS: Final = 300
_LEAST_PROGRESS: Final = 1e-3  # the share of its promised fall that a step must achieve
_FLATNESS: Final = 0.2  # a line search ends once the derivative is this share of the first

# A solver is given this many iterations, and as many more as this many Hessians cost.
_BASE_ITERATIONS: Final = 50
_HESSIANS_OF_ITERATIONS: Final = 10

# The subsample's size is the largest of: so many rows, one row in so many, so many per coefficient.
_LEAST_SUBSAMPLE_ROWS: Final = 2000
_SUBSAMPLE_STRIDE: Final = 100
_ROWS_PER_COEFFICIENT: Final = 8

# Round estimates, like those of `Costs`.
_CONJUGATE_GRADIENTS_COST: Final = 30  # in passes
_EXACT_SOLVE_SPEED: Final = 50  # solving for n coefficients costs n ** 3 over this


def proved_tol(tol: float) -> float:
    """The relative duality gap that certifies a fit whose solver aims at `tol`.

    It is a thousand times `tol`, and never less than `PROVED_TOL`, since a bound that uses few
    rows, or only the penalty's curvature, is about that much too cautious.
    """
    return PROVED_TOL * max(tol / DEFAULT_TOL, 1.0)


class Certifier:
    """Decides when fits to one objective have converged. Its penalty may change between them.

    Solvers aim at the relative tolerance `tol` by their own estimates, and this proves
    `proved_tol`.
    """

    def __init__(self, objective: LogisticObjective, tol: float) -> None:
        self.objective = objective
        self.tol = tol
        self._proved_tol = proved_tol(tol)
        self._extra_iterations = 0
        self._last: tuple[Point | None, float] = None, math.inf

    @property
    def most_iterations(self) -> int:
        """How long a Newton-like solver may run, before exact steps would cost no more."""
        costs = self.objective.costs
        more = _HESSIANS_OF_ITERATIONS * (costs.hessian() + costs.fetching) / costs.one_pass
        return int(min(_BASE_ITERATIONS + more, 1e9))  # a Hessian's cost may be infinite

    def confirms(self, point: Point) -> bool:
        """Whether a solver that has met `tol` by its own estimate should stop at `point`.

        It goes on until the penalty's gap is enough, or it has spent what the next gap would cost.
        """
        if self.holds_by_penalty(point):
            return True
        self._extra_iterations += 1
        return self._extra_iterations > self._next_gap_cost(point)

    def holds_by_penalty(self, point: Point) -> bool:
        """Whether the cheapest gap, from the penalty alone, proves that `point` has converged."""
        return self._penalty_gap(point) <= self._enough(point)

    def certify_cheaply(self, minimum: Minimum) -> Minimum | None:
        """`minimum` with a gap that proves it, or None if that needs all rows' Hessian."""
        if minimum.gap <= self._enough(minimum.point):
            return minimum
        with np.errstate(all="ignore"):
            gap = self._cheap_gap(minimum.point)
        return minimum._replace(gap=gap) if gap <= self._enough(minimum.point) else None

    def finish(self, minimum: Minimum, max_iter: int) -> Minimum:
        """Take a solver's result, and go on by exact steps until a duality gap proves it.

        The result's `converged` says whether one did. `max_iter` limits the solver's iterations and
        the exact steps together.
        """
        point = minimum.point
        history = list(minimum.history)
        is_cut_short = len(history) > max_iter and not minimum.converged
        if is_cut_short or not math.isfinite(point.value + point.gradient.sum()):
            return minimum._replace(converged=False)
        if minimum.converged and (proved := self.certify_cheaply(minimum)):
            return proved
        with np.errstate(all="ignore"):
            for _ in range(_MOST_EXACT_STEPS):
                result = examine(self.objective, point, self._enough(point))
                gap = min(result.gap, point.value)  # no objective is negative
                is_proved = gap <= self._enough(point)
                if len(history) > max_iter or gap <= self.objective.slack(point, self.tol):
                    break
                # The step that brings the proof is taken too, and doubles the correct digits.
                lower = lower_point(self.objective, point, result, self._enough(point))
                if lower:
                    point = lower
                    history.append(point.value)
                    progress.report("exact step %d: objective %.10g", len(history) - 1, point.value)
                if is_proved or not lower:
                    break
        return Minimum(point, is_proved, history, gap)

    def _enough(self, point: Point) -> float:
        """The largest gap that counts as convergence at `point`."""
        return self.objective.slack(point, self._proved_tol)

    def _penalty_gap(self, point: Point) -> float:
        """`gap_from_penalty`, remembered for the last point, which is asked about again."""
        if point is not self._last[0]:
            gap = gap_from_penalty(self.objective, point, self._subsample, self._enough(point))
            self._last = point, gap
        return self._last[1]

    def _cheap_gap(self, point: Point) -> float:
        """The gap from the penalty or, if that is not enough, from the subsample's Hessian."""
        gap = min(point.value, self._penalty_gap(point))
        has_all_rows = self._subsample is self.objective.data
        if gap <= self._enough(point) or has_all_rows or self._subsample_cost(point) == math.inf:
            return gap
        coef, gradient = self.objective.coefficients_and_loss_gradient(point)
        dual = DualPoint(coef)
        gap, _, failures = by_factorisation(self.objective, self._subsample, dual, gradient)
        return math.inf if failures else gap

    @cached_property
    def _subsample(self) -> Block:
        """Some rows, or all if they are few, under their original weights, as a valid gap needs."""
        data = self.objective.data
        rows = (self.objective.sample or data.subsample_with_factors).rows
        size = max(_LEAST_SUBSAMPLE_ROWS, data.n_rows // _SUBSAMPLE_STRIDE)
        if self.objective.size <= MOST_HESSIAN_SIZE:
            size = max(size, _ROWS_PER_COEFFICIENT * self.objective.size)
        return rows if 2 * size > rows.n_rows else rows.take(spread_over(rows.n_rows, size))

    def _subsample_cost(self, point: Point) -> float:
        """What the gap from the subsample's Hessian costs, in passes over all rows."""
        objective = self.objective
        size = active_size(self.objective, point)
        if size > MOST_HESSIAN_SIZE:
            return math.inf
        pairs = math.comb(objective.data.n_classes, 2)
        rows = self._subsample.n_rows
        work = pairs * objective.costs.gram(rows, (size / objective.size) ** 2)
        work += size**3 / _EXACT_SOLVE_SPEED
        work += objective.costs.fetching * rows / objective.data.n_rows
        return work / objective.costs.one_pass

    def _next_gap_cost(self, point: Point) -> float:
        """How many more iterations are worth spending on the penalty's gap: the next gap's cost.

        It is 0 if there is no penalty's gap, and infinite for a lasso with very many non-zeros,
        which has no other.
        """
        if not is_penalised(self.objective):
            return 0
        cost = self._subsample_cost(point)
        if cost < math.inf or self.objective.lasso.any():
            return cost
        costs = self.objective.costs
        return _CONJUGATE_GRADIENTS_COST * (1 + costs.fetching / costs.one_pass)


def lower_point(
    objective: LogisticObjective, point: Point, result: CertificateResult, enough: float
) -> Point | None:
    """A point with a lower objective than `point`, or None if none is found.

    It searches along the steps in `result`, and along a damped step if those get nowhere. `enough`
    is the gap that counts as convergence.
    """
    promised_fall = objective.descent(point, result.step)

    def fall(reached: Point | None) -> float:
        return -math.inf if reached is None else point.value - reached.value

    # `released_step` ignores rows that Newton's step overshoots (see duality_gap.py). They may have
    # been shortening the step needlessly, or for good reason.
    if result.released_step is not None:
        released = _search_along(objective, point, result.released_step)
        if fall(released) > promised_fall:
            return released
    plain = _search_along(objective, point, result.step)
    is_near_minimum = result.gap <= enough or (plain and promised_fall <= enough)
    if is_near_minimum or fall(plain) > _LEAST_PROGRESS * promised_fall:
        return plain
    damped = _search_along(objective, point, damped_step(objective, point))
    return max(plain, damped, key=fall)


def _search_along(objective: LogisticObjective, point: Point, step: Floats) -> Point | None:
    """A line search along a step. Under a lasso it never passes the step's end, to keep zeros."""
    line = _Line(objective, point, step)
    start = Point(np.zeros(1), point.value, np.array([-objective.descent(point, step)]))
    longest = 1.0 if objective.lasso.any() else math.inf
    is_convex = objective.family.link.is_log_concave
    trial = search(
        line, start, np.ones(1), flatness=_FLATNESS, longest=longest, is_convex=is_convex
    )
    return trial and line.points[trial.length]


class _Line(Objective):
    """An objective as a function of the length of a step, which is the one variable.

    At a kink of the lasso, the derivative is that from the left. `points` keeps the full
    objective's point for each length that was tried.
    """

    def __init__(self, objective: LogisticObjective, start: Point, step: Floats) -> None:
        self.objective = objective
        self.start = start
        self.step = step
        self.lassos = np.tile(objective.lasso, objective.shape[0])
        self.points: dict[float, Point] = {}

    def evaluate(self, x: Floats) -> Point:
        length = x[0]
        moved = self.start.x + length * self.step
        # `LassoObjective.evaluate` would recentre a softmax's coefficients, and so leave the line.
        smooth = LogisticObjective.evaluate(self.objective, moved)
        point = smooth._replace(value=smooth.value + self.lassos @ np.abs(moved))
        self.points[length] = point
        signs = np.sign(np.where(moved == 0, -self.step, moved))
        derivative = (point.gradient + self.lassos * signs) @ self.step
        return Point(x, point.value, np.array([derivative]))
