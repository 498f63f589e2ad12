"""The loop around every method: it counts iterations and records them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive import progress
from ogive.arrays import Floats
from ogive.optimize.objective import Goal, Objective, Point, Steps

DEFAULT_TOL = 1e-9
_TIGHTEST_TOL = 1e-20  # gradients' rounding errors hide smaller distances

Method = Callable[[Objective, Point, Goal], Steps]


class Minimum(NamedTuple):
    """Where a method ended. `history` has the value at the start and after each iteration."""

    point: Point
    converged: bool
    history: list[float]
    #: A proved bound on how far the point lies above the minimum.
    gap: float = math.inf


def minimize(
    objective: Objective,
    start: Floats | Point,
    method: Method,
    tol: float = DEFAULT_TOL,
    max_iter: int = 10_000,
    confirms: Callable[[Point], bool] = lambda _: True,
) -> Minimum:
    """Run `method` until it puts the minimum within a relative `tol`, and `confirms` agrees."""
    # Trial steps may overflow. Their values then compare as too high, and they are rejected.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        point = start if isinstance(start, Point) else objective.evaluate(start)
        history = [point.value]
        if not math.isfinite(point.value + point.gradient.sum()):
            return Minimum(point, False, history)
        steps = method(objective, point, Goal(max(tol, _TIGHTEST_TOL), confirms))
        while True:
            try:
                reached = next(steps)
            except StopIteration as end:
                return Minimum(point, end.value, history)
            if len(history) > max_iter:
                return Minimum(point, False, history)
            point = reached
            history.append(point.value)
            progress.report("iteration %d: objective %.10g", len(history) - 1, point.value)
