"""The end of every linear fit: bounds from the cheapest up, then exact steps until one holds."""

import math
from functools import cached_property, partial

import numpy as np

from ogive import progress
from ogive.arrays import Floats
from ogive.design.base import spread_over
from ogive.objectives import Dataset, LogisticObjective
from ogive.objectives.logistic import MOST_HESSIAN_SIZE
from ogive.optimize import DEFAULT_TOL, Cholesky, Minimum, Objective, Point
from ogive.optimize.line_search import search
from ogive.proof.dual import Fitted, carry, odds_against, penalty_gap
from ogive.proof.steps import Verdict, by_factorisation, damped_step, examine, involved_size

#: A converged fit is proved to lie within this relative distance of the minimum.
PROVED_TOL = 1e-6
_MOST_EXACT_STEPS = 300
_HEADWAY = 1e-3  # of the fall that a step promised
_CONJUGATE_GRADIENTS_COST = 30  # in passes


class Proof:
    """For fits to one objective, whose penalty may change between them.

    Solvers aim at `tol` by their own estimates. What is proved is a thousand times that, since a
    bound that uses few rows, or only the penalty's curvature, is about that much too cautious.
    """

    def __init__(self, objective: LogisticObjective, tol: float) -> None:
        self.objective, self.tol = objective, tol
        self._proved_tol = PROVED_TOL * max(tol / DEFAULT_TOL, 1.0)
        self._overtime = 0
        self._last: tuple[Point | None, float] = None, math.inf  # saves working a gap out twice

    @property
    def most_iterations(self) -> int:
        """After these, a Newton-like solver is crawling, and exact steps would cost no more."""
        objective = self.objective
        return int(min(50 + 10 * objective.hessian_cost() / objective.pass_cost, 1e9))

    def confirms(self, point: Point) -> bool:
        """Whether a solver that has met `tol` should stop.

        It goes on until the penalty's bound holds, or it has spent what the next bound would cost.
        """
        self._last = point, self._penalty_gap(point)
        if self._last[1] <= self._enough(point):
            return True
        self._overtime += 1
        return self._overtime > self._patience(point)

    def finish(self, found: Minimum, max_iter: int) -> Minimum:
        """`found`, with `converged` decided by proof, after any further steps that this needs."""
        point, history = found.point, list(found.history)
        is_cut_short = len(history) > max_iter and not found.converged
        if is_cut_short or not math.isfinite(point.value + point.gradient.sum()):
            return found._replace(converged=False)
        with np.errstate(all="ignore"):
            if found.converged and (gap := self._cheap_gap(point)) <= self._enough(point):
                return found._replace(gap=gap)
            for _ in range(_MOST_EXACT_STEPS):
                verdict = examine(self.objective, point, self._enough(point))
                gap = min(verdict.gap, point.value)  # no objective is negative
                is_proved = gap <= self._enough(point)
                if len(history) > max_iter or gap <= self.objective.slack(point, self.tol):
                    break
                # The step that brings the proof is taken too, and doubles the right digits.
                if lower := self._lower(point, verdict):
                    point = lower
                    history.append(point.value)
                    progress.report("exact step %d: objective %.10g", len(history) - 1, point.value)
                if is_proved or not lower:
                    break
        return Minimum(point, is_proved, history, gap)

    def _lower(self, point: Point, verdict: Verdict) -> Point | None:
        """The lowest point along the verdict's steps, or along a damped one if they get nowhere."""
        objective, promise = self.objective, self.objective.descent(point, verdict.step)

        def fall(reached: Point | None) -> float:
            return -math.inf if reached is None else point.value - reached.value

        # Released rows may have been holding the fit back, or holding it up.
        bolder = None if verdict.bolder is None else _along(objective, point, verdict.bolder)
        if fall(bolder) > promise:
            return bolder
        plain = _along(objective, point, verdict.step)
        is_near = promise <= self._enough(point) and (plain or verdict.gap <= self._enough(point))
        if is_near or fall(plain) > _HEADWAY * promise:
            return plain
        return max(plain, _along(objective, point, damped_step(objective, point)), key=fall)

    def _enough(self, point: Point) -> float:
        return self.objective.slack(point, self._proved_tol)

    def _cheap_gap(self, point: Point) -> float:
        """The first gap that is small enough, of those that need no curvature from all rows."""
        gap = min(
            point.value, self._last[1] if point is self._last[0] else self._penalty_gap(point)
        )
        is_no_saving = self._witnesses is self.objective.data
        if gap <= self._enough(point) or is_no_saving or self._sample_cost(point) == math.inf:
            return gap
        coef, slopes = self.objective.coefficients_and_slopes(point)
        gap, _, failures = by_factorisation(self.objective, self._witnesses, Fitted(coef), slopes)
        return math.inf if failures else gap

    @cached_property
    def _witnesses(self) -> Dataset:
        """Some of the rows, under their own weights."""
        data, sample = self.objective.data, self.objective.sample
        rows = (sample or data.pilot_sample).rows
        size = max(2000, data.n_rows // 100, 8 * min(self.objective.size, MOST_HESSIAN_SIZE))
        size = size if self.objective.size <= MOST_HESSIAN_SIZE else max(2000, data.n_rows // 50)
        return rows if 2 * size > rows.n_rows else rows.take(spread_over(rows.n_rows, size))

    def _sample_cost(self, point: Point) -> float:
        """What the witnesses' curvature costs, in passes over all rows."""
        objective, size = self.objective, involved_size(self.objective, point)
        if size > MOST_HESSIAN_SIZE:
            return math.inf
        pairs = math.comb(objective.data.n_classes, 2)
        row = objective.design.gram_cost * (size / objective.size) ** 2
        return (pairs * (self._witnesses.n_rows * row + 1e5) + size**3 / 50) / objective.pass_cost

    def _patience(self, point: Point) -> float:
        """What the next bound costs, in iterations. A lasso with very many non-zeros has none."""
        if not self._is_penalised:
            return 0
        if (cost := self._sample_cost(point)) < math.inf or self.objective.lasso.any():
            return cost
        return _CONJUGATE_GRADIENTS_COST

    @property
    def _is_penalised(self) -> bool:
        return bool((self.objective.ridge + self.objective.lasso)[1:].all())

    def _penalty_gap(self, point: Point) -> float:
        """The gap from the penalty's own curvature, once the witnesses have set the intercepts."""
        objective = self.objective
        if not self._is_penalised:
            return math.inf
        coef, slopes = objective.coefficients_and_slopes(point)
        divergence = 0.0
        if objective.fit_intercept:
            rows = self._witnesses
            p = rows.probabilities(coef)
            divergence, change, failures = carry(rows, p, _intercept_growth(rows, p, slopes[:, 0]))
            if failures:
                return math.inf
            slopes = slopes + change
        coef, slopes = coef[:, 1:], slopes[:, 1:]
        gap = divergence + penalty_gap(coef, slopes, objective.ridge[1:], objective.lasso[1:])
        if gap > self._enough(point) and objective.lasso.any():
            return min(gap, self._shrunken_gap(point, slopes, divergence))
        return gap

    def _shrunken_gap(self, point: Point, slopes: Floats, divergence: float) -> float:
        """The gap once all residuals are shrunk until no slope exceeds its lasso."""
        objective, coef = self.objective, point.x.reshape(self.objective.shape)
        ridge, lasso = objective.ridge[1:], objective.lasso[1:]
        cut = 1 - 1 / max(1.0, float((np.abs(slopes) / lasso).max()))
        inside = np.clip((1 - cut) * slopes, -lasso, lasso)
        gap = 2 * divergence + penalty_gap(coef[:, 1:], inside, ridge, lasso)
        # By convexity the shrinking costs at most its share of the loss. Pearson's bound on that
        # cost is far lower, but takes a pass.
        loose = gap + cut * point.value
        if not gap <= self._enough(point) < loose:
            return loose
        return gap + 2 * cut**2 * float(objective.data.reduce(partial(odds_against, coef)))


def _intercept_growth(rows: Dataset, p: Floats, slopes: Floats) -> Floats:
    """How the log-probabilities move under the rows' Newton step for the intercepts alone."""
    if len(slopes) == 1:
        step = slopes[0] / (rows.weighted(p[:, 0]) @ p[:, 1])
        return np.asarray(p[:, ::-1] * np.array([step, -step]))
    shared = rows.weighted(p).T @ p
    np.fill_diagonal(shared, 0.0)
    totals = shared.sum(axis=1)
    if not totals.all():
        return np.full_like(p, np.nan)
    steps = -Cholesky(np.diag(totals) - shared + totals.min() / len(totals))(slopes)
    growth: Floats = steps - (p @ steps)[:, None]
    return growth


class _Line(Objective):
    """An objective along a step, with the slope of its lasso from the left."""

    def __init__(self, whole: LogisticObjective, start: Point, step: Floats) -> None:
        self.whole, self.start, self.step = whole, start, step
        self.lassos = np.tile(whole.lasso, whole.shape[0])
        self.points: dict[float, Point] = {}

    def evaluate(self, x: Floats) -> Point:
        at = self.start.x + x[0] * self.step
        point = LogisticObjective.evaluate(self.whole, at)
        point = self.points[x[0]] = point._replace(value=point.value + self.lassos @ np.abs(at))
        signs = np.sign(np.where(at == 0, -self.step, at))
        return Point(x, point.value, np.array([(point.gradient + self.lassos * signs) @ self.step]))


def _along(objective: LogisticObjective, point: Point, step: Floats) -> Point | None:
    """A lower point along a step. Under a lasso the whole step is best, for its exact zeros."""
    line = _Line(objective, point, step)
    start = Point(np.zeros(1), point.value, np.array([-objective.descent(point, step)]))
    longest = 1.0 if objective.lasso.any() else math.inf
    trial = search(line, start, np.ones(1), flatness=0.2, longest=longest, is_convex=True)
    return trial and line.points[trial.length]
