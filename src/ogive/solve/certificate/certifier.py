"""The end of every linear fit: bounds from the cheapest up, then exact steps until one holds."""

import math
from functools import cached_property

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.objective import DEFAULT_TOL, Minimum, Objective, Point
from ogive.solve.certificate.duality_gap import DualPoint, gap_from_penalty, is_penalised
from ogive.solve.certificate.exact_steps import (
    Verdict,
    by_factorisation,
    damped_step,
    examine,
    involved_size,
)
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective

#: A converged fit is proved to lie within this relative distance of the minimum.
PROVED_TOL = 1e-6
_MOST_EXACT_STEPS = 300
_CONJUGATE_GRADIENTS_COST = 30  # in passes
_HEADWAY = 1e-3  # of the fall that a step promised


class Proof:
    """For fits to one objective, whose penalty may change between them.

    Solvers aim at `tol` by their own estimates. What is proved is a thousand times that, since a
    bound that uses few rows, or only the penalty's curvature, is about that much too cautious.
    """

    def __init__(self, objective: LogisticObjective, tol: float) -> None:
        self.objective, self.tol = objective, tol
        self._proved_tol = PROVED_TOL * max(tol / DEFAULT_TOL, 1.0)
        self._overtime = 0
        self._last: tuple[Point | None, float] = None, math.inf

    @property
    def most_iterations(self) -> int:
        """After these, a Newton-like solver is crawling, and exact steps would cost no more."""
        costs = self.objective.costs
        return int(min(50 + 10 * (costs.hessian() + costs.fetching) / costs.one_pass, 1e9))

    def confirms(self, point: Point) -> bool:
        """Whether a solver that has met `tol` should stop.

        It goes on until the penalty's bound holds, or it has spent what the next bound would cost.
        """
        if self.holds_by_penalty(point):
            return True
        self._overtime += 1
        return self._overtime > self._patience(point)

    def holds_by_penalty(self, point: Point) -> bool:
        """Whether the cheapest bound is enough."""
        return self._penalty_gap(point) <= self._enough(point)

    def at_once(self, found: Minimum) -> Minimum | None:
        """`found` with its gap, if that is proved without the curvature of all rows."""
        if found.gap <= self._enough(found.point):
            return found
        with np.errstate(all="ignore"):
            gap = self._cheap_gap(found.point)
        return found._replace(gap=gap) if gap <= self._enough(found.point) else None

    def finish(self, found: Minimum, max_iter: int) -> Minimum:
        """`found`, with `converged` decided by proof, after any further steps that this needs."""
        point, history = found.point, list(found.history)
        is_cut_short = len(history) > max_iter and not found.converged
        if is_cut_short or not math.isfinite(point.value + point.gradient.sum()):
            return found._replace(converged=False)
        if found.converged and (proved := self.at_once(found)):
            return proved
        with np.errstate(all="ignore"):
            for _ in range(_MOST_EXACT_STEPS):
                verdict = examine(self.objective, point, self._enough(point))
                gap = min(verdict.gap, point.value)  # no objective is negative
                is_proved = gap <= self._enough(point)
                if len(history) > max_iter or gap <= self.objective.slack(point, self.tol):
                    break
                # The step that brings the proof is taken too, and doubles the right digits.
                if lower := lower_point(self.objective, point, verdict, self._enough(point)):
                    point = lower
                    history.append(point.value)
                    progress.report("exact step %d: objective %.10g", len(history) - 1, point.value)
                if is_proved or not lower:
                    break
        return Minimum(point, is_proved, history, gap)

    def _enough(self, point: Point) -> float:
        return self.objective.slack(point, self._proved_tol)

    def _penalty_gap(self, point: Point) -> float:
        """The solver's last point is asked about again, so its gap is remembered."""
        if point is not self._last[0]:
            gap = gap_from_penalty(self.objective, point, self._witnesses, self._enough(point))
            self._last = point, gap
        return self._last[1]

    def _cheap_gap(self, point: Point) -> float:
        """The first gap that is small enough, of those that need no curvature from all rows."""
        gap = min(point.value, self._penalty_gap(point))
        is_no_saving = self._witnesses is self.objective.data
        if gap <= self._enough(point) or is_no_saving or self._sample_cost(point) == math.inf:
            return gap
        coef, slopes = self.objective.coefficients_and_slopes(point)
        dual = DualPoint(coef)
        gap, _, failures = by_factorisation(self.objective, self._witnesses, dual, slopes)
        return math.inf if failures else gap

    @cached_property
    def _witnesses(self) -> Block:
        """Some of the rows, under their own weights."""
        data, sample = self.objective.data, self.objective.sample
        rows = (sample or data.subsample_with_factors).rows
        for_hessian = 8 * self.objective.size if self.objective.size <= MOST_HESSIAN_SIZE else 0
        size = max(2000, data.n_rows // 100, for_hessian)
        return rows if 2 * size > rows.n_rows else rows.take(spread_over(rows.n_rows, size))

    def _sample_cost(self, point: Point) -> float:
        """What the witnesses' curvature costs, in passes over all rows."""
        objective, size = self.objective, involved_size(self.objective, point)
        if size > MOST_HESSIAN_SIZE:
            return math.inf
        pairs = math.comb(objective.data.n_classes, 2)
        rows = self._witnesses.n_rows
        work = pairs * objective.costs.gram(rows, (size / objective.size) ** 2) + size**3 / 50
        work += objective.costs.fetching * rows / objective.data.n_rows
        return work / objective.costs.one_pass

    def _patience(self, point: Point) -> float:
        """What the next bound costs, in iterations. A lasso with very many non-zeros has none."""
        if not is_penalised(self.objective):
            return 0
        if (cost := self._sample_cost(point)) < math.inf or self.objective.lasso.any():
            return cost
        costs = self.objective.costs
        return _CONJUGATE_GRADIENTS_COST * (1 + costs.fetching / costs.one_pass)


def lower_point(
    objective: LogisticObjective, point: Point, verdict: Verdict, enough: float
) -> Point | None:
    """Along the verdict's steps, or along a damped one if they get nowhere."""
    promise = objective.descent(point, verdict.step)

    def fall(reached: Point | None) -> float:
        return -math.inf if reached is None else point.value - reached.value

    # Released rows may have been holding the fit back, or holding it up.
    bolder = None if verdict.bolder is None else _along(objective, point, verdict.bolder)
    if fall(bolder) > promise:
        return bolder
    plain = _along(objective, point, verdict.step)
    if verdict.gap <= enough or (plain and promise <= enough) or fall(plain) > _HEADWAY * promise:
        return plain
    return max(plain, _along(objective, point, damped_step(objective, point)), key=fall)


def _along(objective: LogisticObjective, point: Point, step: Floats) -> Point | None:
    """A lower point along a step. Under a lasso the whole step is best, for its exact zeros."""
    line = _Line(objective, point, step)
    start = Point(np.zeros(1), point.value, np.array([-objective.descent(point, step)]))
    longest = 1.0 if objective.lasso.any() else math.inf
    is_convex = objective.family.link.is_log_concave
    trial = search(line, start, np.ones(1), flatness=0.2, longest=longest, is_convex=is_convex)
    return trial and line.points[trial.length]


class _Line(Objective):
    """An objective along a step, with the slope of its lasso from the left."""

    def __init__(self, whole: LogisticObjective, start: Point, step: Floats) -> None:
        self.whole, self.start, self.step = whole, start, step
        self.lassos = np.tile(whole.lasso, whole.shape[0])
        self.points: dict[float, Point] = {}

    def evaluate(self, x: Floats) -> Point:
        at = self.start.x + x[0] * self.step
        # The lasso's own `evaluate` would shift the classes, and so leave the line.
        point = LogisticObjective.evaluate(self.whole, at)
        point = self.points[x[0]] = point._replace(value=point.value + self.lassos @ np.abs(at))
        signs = np.sign(np.where(at == 0, -self.step, at))
        return Point(x, point.value, np.array([(point.gradient + self.lassos * signs) @ self.step]))
