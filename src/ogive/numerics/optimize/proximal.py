"""The proximal Newton method (Lee, Sun and Saunders, 2014), for an elastic-net penalty."""

from abc import abstractmethod
from collections import deque
from typing import Final

from ogive._util.arrays import Floats, Ints
from ogive.numerics.optimize.gradient_methods import renewal_pays
from ogive.numerics.optimize.line_search import MOST_TRIALS
from ogive.numerics.optimize.objective import Goal, Objective, Point, Steps
from ogive.numerics.optimize.quadratic import ApproximateHessian, Pair

# Decreases, in units of the noise in a value: one that it may hide, and the least worth a trial.
_HIDDEN: Final = 100
_LEAST: Final = 1e-8


class Composite(Objective):
    """A smooth function + sum(ridges * x ** 2) / 2 + sum(lassos * |x|).

    A point's gradient leaves out the last part, which has none at zero.
    """

    ridges: Floats
    lassos: Floats
    #: What `curvature` costs, in iterations.
    approximation_cost: float

    @abstractmethod
    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        """The smooth function's curvature at `x`."""


class ProximalNewton:
    """Step to the minimum of a quadratic model plus the penalty, where zeros are exact.

    What it learns of the smooth function stays, for the next penalty on a path.
    """

    def __init__(self) -> None:
        self.curvature: ApproximateHessian | None = None
        self.pairs: deque[Pair] = deque(maxlen=10)
        #: The minimum of the latest quadratic model.
        self.target: Floats | None = None
        self._wasted = 0  # iterations that a fresh curvature would have saved

    def __call__(self, objective: Objective, point: Point, goal: Goal) -> Steps:
        assert isinstance(objective, Composite)
        cost = objective.approximation_cost
        tol = max(goal.tol, objective.noise)  # kinks hide smaller descents
        distances: list[float] = []
        renew = self._wasted > cost
        while True:
            if renew or cost <= 1 or self.curvature is None:
                self._renew(objective, point)
                distances = []
            assert self.curvature is not None
            penalty = objective.ridges, objective.lassos
            target = self.curvature.least(point.x, point.gradient, *penalty, self.pairs)
            self.target = target
            distances.append(objective.descent(point, target - point.x) / 2)
            slack = objective.slack(point, tol)
            converged = distances[-1] <= slack and goal.confirms(point)
            if converged and cost > 1 and ((target == 0) == (point.x == 0)).all():
                return True
            reached = _backtrack(objective, point, target, 2 * distances[-1])
            if reached is None and (converged or len(distances) == 1 + len(self.pairs) == 1):
                return distances[-1] <= slack
            if reached is None:
                self.pairs.clear()
            else:
                self._learn(objective, point, reached)
                self._wasted += len(distances) > 2
                point = reached
                yield point
            if converged and goal.confirms(point):
                return True
            renew = reached is None or renewal_pays(distances, min(slack, distances[-1]), cost)

    def restricted(self, places: Ints) -> "ProximalNewton":
        """The method for only some of the variables, with what it has learned of them."""
        method = ProximalNewton()
        method.pairs.extend((moved[places], change[places]) for moved, change in self.pairs)
        return method

    def _renew(self, objective: Composite, point: Point) -> None:
        self.curvature, self._wasted = objective.approximate_hessian(point.x), 0
        if self.curvature.is_full:
            self.pairs.clear()

    def _learn(self, objective: Composite, before: Point, after: Point) -> None:
        moved = after.x - before.x
        change = after.gradient - before.gradient - objective.ridges * moved
        if moved @ change > 0:
            self.pairs.append((moved, change))


def _backtrack(objective: Composite, start: Point, target: Floats, descent: float) -> Point | None:
    """A sufficiently lower point on the way to `target`; None if there is none."""
    if not descent > 0:
        return None
    length, noise = 1.0, objective.noise * abs(start.value)
    for _ in range(MOST_TRIALS):
        point = objective.evaluate(target if length == 1 else start.x + length * (target - start.x))
        fall, moved = start.value - point.value, point.x - start.x
        if abs(fall) < _HIDDEN * noise:  # the trapezoid rule, since slopes have digits to spare
            bend = float((point.gradient - start.gradient) @ moved)
            fall = objective.descent(start, moved) - bend / 2
        if fall >= 1e-4 * length * descent:
            return point
        if length * descent < _LEAST * noise:
            break
        parabola = length * descent / 2 / (length * descent - fall)
        length *= max(0.1, parabola)
    return None
