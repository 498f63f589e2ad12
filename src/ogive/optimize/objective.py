"""What a minimiser may ask of the function that it minimises."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats

# Multiplies a gradient by the inverse of some positive definite measure of curvature.
Metric = Callable[[Floats], Floats]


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
