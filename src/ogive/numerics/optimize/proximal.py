"""The proximal Newton method (Lee, Sun and Saunders, 2014), for an elastic-net penalty.

Each iteration replaces the smooth part of the objective by a quadratic, minimises that plus the
penalty, and backtracks along the way to that minimum. The quadratic's Hessian is computed only now
and then. In between, it is corrected by the latest steps, as in BFGS.
"""

from abc import abstractmethod
from collections import deque
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.optimize.gradient_methods import renewal_pays
from ogive.numerics.optimize.line_search import MOST_TRIALS, SUFFICIENT_DECREASE
from ogive.numerics.optimize.objective import Goal, Objective, Point, Steps
from ogive.numerics.optimize.quadratic import ApproximateHessian, Pair

_MOST_PAIRS: Final = 10  # the steps that correct the Hessian
# Falls in the objective, in units of its rounding error: one that rounding may hide, and the least
# that is worth a trial.
_HIDDEN_FALL: Final = 100
_LEAST_FALL: Final = 1e-8


def absolute_growth(x: Floats, step: Floats) -> Floats:
    """``abs(x + step) - abs(x)``, without rounding a short step away where the sign stays."""
    target = x + step
    return np.where(x * target > 0, np.sign(x) * step, np.abs(target) - np.abs(x))


class Composite(Objective):
    """The objective ``f(x) + sum(ridges * x**2) / 2 + sum(lassos * abs(x))``, with f smooth.

    A point's gradient leaves out the lasso, which has none at zero.
    """

    ridges: Floats
    lassos: Floats
    #: What `approximate_hessian` costs, in iterations.
    approximation_cost: float

    @abstractmethod
    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        """An approximation to the Hessian of f at `x`, without the ridge."""


class ProximalNewton:
    """The proximal Newton `Method`, for a `Composite`. Its steps give exact zeros.

    It keeps what it has learned of the smooth part between calls, for the next penalty on a path.

    Attributes
    ----------
    hessian
        The latest approximate Hessian.
    pairs
        The latest steps, each with the change in the smooth part's gradient that it caused.
    target
        The minimum of the latest quadratic plus the penalty.
    """

    def __init__(self) -> None:
        self.hessian: ApproximateHessian | None = None
        self.pairs: deque[Pair] = deque(maxlen=_MOST_PAIRS)
        self.target: Floats | None = None
        self._wasted_iterations = 0  # that a fresh Hessian would have saved

    def __call__(self, objective: Objective, point: Point, goal: Goal) -> Steps:
        assert isinstance(objective, Composite)
        cost = objective.approximation_cost
        tol = max(goal.tol, objective.noise)  # the lasso's kinks hide smaller descents
        distances: list[float] = []  # estimated, above the minimum, since the last new Hessian
        should_renew = self._wasted_iterations > cost
        while True:
            if should_renew or cost <= 1 or self.hessian is None:
                self._renew(objective, point)
                distances = []
            assert self.hessian is not None
            target = self.hessian.penalised_minimum(
                point.x, point.gradient, objective.ridges, objective.lassos, self.pairs
            )
            self.target = target
            distance = objective.descent(point, target - point.x) / 2
            distances.append(distance)
            slack = objective.slack(point, tol)
            converged = distance <= slack and goal.confirms(point)
            # The last step is skipped if Hessians are dear and it would change no zero.
            if converged and cost > 1 and ((target == 0) == (point.x == 0)).all():
                return True
            reached = _backtrack(objective, point, target, 2 * distance)
            if reached is None:
                has_nothing_to_forget = len(distances) == 1 and not self.pairs
                if converged or has_nothing_to_forget:
                    return distance <= slack
                self.pairs.clear()
            else:
                self._learn(objective, point, reached)
                self._wasted_iterations += len(distances) > 2
                point = reached
                yield point
            if converged and goal.confirms(point):
                return True
            should_renew = reached is None or renewal_pays(distances, min(slack, distance), cost)

    def restricted(self, variables: Ints) -> "ProximalNewton":
        """A new method for only some of the variables, which keeps their part of the `pairs`."""
        method = ProximalNewton()
        method.pairs.extend((step[variables], change[variables]) for step, change in self.pairs)
        return method

    def _renew(self, objective: Composite, point: Point) -> None:
        self.hessian = objective.approximate_hessian(point.x)
        self._wasted_iterations = 0
        if self.hessian.has_correlations:
            self.pairs.clear()

    def _learn(self, objective: Composite, before: Point, after: Point) -> None:
        step = after.x - before.x
        change = after.gradient - before.gradient - objective.ridges * step
        if step @ change > 0:
            self.pairs.append((step, change))


def _backtrack(objective: Composite, start: Point, target: Floats, descent: float) -> Point | None:
    """A sufficiently lower point on the way to `target`, or None if there is none.

    `descent` is the fall over the whole way, if the smooth part were linear.
    """
    if not descent > 0:
        return None
    length = 1.0
    noise = objective.noise * abs(start.value)
    for _ in range(MOST_TRIALS):
        point = objective.evaluate(target if length == 1 else start.x + length * (target - start.x))
        fall = start.value - point.value
        step = point.x - start.x
        if abs(fall) < _HIDDEN_FALL * noise:  # use the trapezoid rule: gradients have more digits
            curvature = float((point.gradient - start.gradient) @ step)
            fall = objective.descent(start, step) - curvature / 2
        if fall >= SUFFICIENT_DECREASE * length * descent:
            return point
        if length * descent < _LEAST_FALL * noise:
            break
        to_parabola_minimum = length * descent / 2 / (length * descent - fall)
        length *= max(0.1, to_parabola_minimum)
    return None
