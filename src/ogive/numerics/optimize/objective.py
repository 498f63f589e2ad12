"""What a method may ask of the function that it minimises, and the loop around every method."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats

# Multiplies a gradient by the inverse of some positive definite measure of curvature.
Metric = Callable[[Floats], Floats]
DEFAULT_TOL = 1e-9
_TIGHTEST_TOL = 1e-20  # gradients' rounding errors hide smaller distances


class Point(NamedTuple):
    """A place, with the objective's value and gradient there."""

    x: Floats
    value: float
    gradient: Floats


class Goal(NamedTuple):
    """When to stop: within a relative `tol` of the minimum, by the method's own estimate.

    A method whose iterations are cheap also goes on until `confirms` agrees.
    """

    tol: float
    confirms: Callable[[Point], bool]


# A method yields each point that it reaches, and returns whether it takes the last for the minimum.
Steps = Generator[Point, None, bool]


class Objective(ABC):
    """A function to minimise. Only `evaluate` is required; the rest makes methods faster."""

    #: Distances from the minimum are relative to the value, or to this where that is larger.
    floor = 1.0
    #: The relative noise in a value, below which only slopes can be trusted.
    noise = 1e-14
    #: What `preconditioner` costs, in evaluations.
    preconditioner_cost = np.inf

    @abstractmethod
    def evaluate(self, x: Floats) -> Point:
        """The value and gradient at `x`."""

    def hessian(self, x: Floats) -> Floats | None:
        """The second derivatives as a new matrix, or None where that would be too large."""
        return None

    def scaling(self) -> Metric:
        """Fixed coordinates in which all variables have comparable units."""
        return lambda gradient: gradient

    def preconditioner(self, point: Point) -> Metric:
        """An affordable approximation of the Hessian at a point."""
        return self.scaling()

    def descent(self, point: Point, step: Floats) -> float:
        """How far the value would fall along `step` if its smooth part were linear."""
        return -float(point.gradient @ step)

    def slack(self, point: Point, tol: float) -> float:
        """How far above the minimum a point may be at the relative tolerance `tol`."""
        return tol * max(abs(point.value), self.floor)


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
