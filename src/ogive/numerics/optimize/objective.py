"""The interface between optimisation methods and the functions that they minimise.

An `Objective` gives values and gradients, and perhaps more. A `Method` is a generator that yields
one `Point` for each iteration. `minimize` runs any method, counting its iterations and reporting
progress. Here a distance from the minimum is always a difference in the objective's value.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from itertools import accumulate
from typing import Final, NamedTuple

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats

#: A preconditioner, as a function. It multiplies a gradient by the inverse of a positive definite
#: matrix that stands in for the Hessian, so ``-preconditioner(gradient)`` is a step downhill.
Preconditioner = Callable[[Floats], Floats]

DEFAULT_TOL: Final = 1e-9
_TIGHTEST_TOL: Final = 1e-20  # gradients' rounding errors hide smaller distances


class Point(NamedTuple):
    """A vector `x`, with the objective's value and gradient there."""

    x: Floats
    value: float
    gradient: Floats


class Goal(NamedTuple):
    """When a method should stop.

    Attributes
    ----------
    tol
        The relative distance from the minimum that is allowed, by the method's own estimate.
    confirms
        An independent test of convergence, such as a duality gap. L-BFGS and the proximal Newton
        method go on until this agrees too; the other methods here ignore it.
    """

    tol: float
    confirms: Callable[[Point], bool]


#: A method yields each point that it reaches, and returns whether the last one has converged.
Steps = Generator[Point, None, bool]


class Objective(ABC):
    """A function to minimise. Only `evaluate` is required; the rest makes methods faster."""

    #: Distances from the minimum are relative to the value, or to this where that is larger.
    floor = 1.0
    #: The relative rounding error in a value. Smaller changes can be seen only in gradients.
    noise = 1e-14
    #: What `preconditioner` costs, in calls of `evaluate`.
    preconditioner_cost = np.inf

    @abstractmethod
    def evaluate(self, x: Floats) -> Point:
        """The value and gradient at `x`."""

    def hessian(self, x: Floats) -> Floats | None:
        """The second derivatives as a new matrix, or None where that would be too large."""
        return None

    def scaling(self) -> Preconditioner:
        """A fixed preconditioner that gives all variables comparable units. By default, none."""
        return lambda gradient: gradient

    def preconditioner(self, point: Point) -> Preconditioner:
        """The inverse of an affordable approximation to the Hessian at a point."""
        return self.scaling()

    def descent(self, point: Point, step: Floats) -> float:
        """How far the value would fall along `step` if its smooth part were linear."""
        return -float(point.gradient @ step)

    def slack(self, point: Point, tol: float) -> float:
        """The absolute tolerance: how far above the minimum the relative `tol` lets a point be."""
        return tol * max(abs(point.value), self.floor)


Method = Callable[[Objective, Point, Goal], Steps]


class Minimum(NamedTuple):
    """Where a method ended.

    Attributes
    ----------
    point, converged
        The last point, and whether it is within the tolerance.
    history
        The objective's value at the start and after each iteration.
    gap
        A proved bound on how far the point lies above the minimum, such as a duality gap.
    """

    point: Point
    converged: bool
    history: list[float]
    gap: float = math.inf


def never_rising(history: list[float]) -> list[float]:
    """An objective's values, each raised to any later one that rounding has made higher."""
    return list(accumulate(reversed(history), max))[::-1]


def minimize(
    objective: Objective,
    start: Floats | Point,
    method: Method,
    tol: float = DEFAULT_TOL,
    max_iter: int = 10_000,
    confirms: Callable[[Point], bool] = lambda _: True,
) -> Minimum:
    """Run `method` from `start` until it stops, or has done `max_iter` iterations.

    `tol` and `confirms` are the method's `Goal`. A start whose value or gradient is not finite is
    returned at once, as not converged.
    """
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
