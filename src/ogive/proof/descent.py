"""Moving to a lower point along the exact steps."""

import math

import numpy as np

from ogive.arrays import Floats
from ogive.objectives import LogisticObjective
from ogive.optimize import Objective, Point
from ogive.optimize.line_search import search
from ogive.proof.steps import Verdict, damped_step

_HEADWAY = 1e-3  # of the fall that a step promised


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
    trial = search(line, start, np.ones(1), flatness=0.2, longest=longest, is_convex=True)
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
