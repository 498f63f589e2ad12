"""The loop around every method: it counts, records, and challenges a claimed minimum."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive import progress
from ogive.arrays import Floats
from ogive.optimize.newton import newton
from ogive.optimize.objective import Objective, Point, Steps

DEFAULT_TOL = 1e-9
_TIGHTEST_TOL = 1e-20  # gradients' rounding errors hide smaller distances

Method = Callable[[Objective, Point, float], Steps]


class Minimum(NamedTuple):
    """Where a method ended. `history` has the value at the start and after each iteration."""

    point: Point
    converged: bool
    history: list[float]


def minimize(
    objective: Objective,
    start: Floats | Point,
    method: Method,
    tol: float = DEFAULT_TOL,
    max_iter: int = 10_000,
) -> Minimum:
    """Run `method` until its estimate of the relative distance to the minimum is under `tol`."""
    tol = max(tol, _TIGHTEST_TOL)
    # Trial steps may overflow. Their values then compare as too high, and they are rejected.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        point = start if isinstance(start, Point) else objective.evaluate(start)
        history = [point.value]
        if not math.isfinite(point.value + point.gradient.sum()):
            return Minimum(point, False, history)
        steps = method(objective, point, tol)
        while True:
            try:
                reached = next(steps)
            except StopIteration as end:
                lower = _refute(objective, point, max(tol, DEFAULT_TOL), method is newton)
                if lower is None:
                    return Minimum(point, end.value, history)
                reached, steps = lower, method(objective, lower, tol)
            if len(history) > max_iter:
                return Minimum(point, False, history)
            point = reached
            history.append(point.value)
            progress.report("iteration %d: objective %.10g", len(history) - 1, point.value)


def _refute(objective: Objective, point: Point, tol: float, fresh: bool) -> Point | None:
    """A clearly lower point, which shows that the method's curvature misled it."""
    slack = objective.slack(point, tol)
    step = objective.probe(point, fresh)
    if step is None:
        return None
    # No line search: the slope may be a mirage that ends after a vanishing distance.
    for _ in range(10):
        if objective.descent(point, step) < 20 * slack:
            break
        trial = objective.evaluate(point.x + step)
        if trial.value < point.value - slack:
            return trial
        step = step / 4
    return None
