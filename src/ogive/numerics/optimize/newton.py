"""Newton's method, and the Newton decrement by which other methods are judged."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.vectors import dot
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.objective import Goal, Metric, Objective, Point, Steps

_NEGLIGIBLE = 1e-18  # a relative distance that is not worth another pass over the data


def newton(objective: Objective, point: Point, goal: Goal) -> Steps:
    """Step to the minimum of the local quadratic model."""
    inverse: Metric | None = None
    was_converged = False
    while True:
        slack, is_fresh = objective.slack(point, goal.tol), False
        if inverse is None or decrement(point, -inverse(point.gradient)) > slack:
            inverse, is_fresh = inverse_hessian(objective, point), True
        step = -inverse(point.gradient)
        distance = decrement(point, step)
        converged = distance <= slack
        if distance <= objective.slack(point, min(goal.tol, _NEGLIGIBLE)):
            return True
        # Evaluations are cheap beside a Hessian, so the search is thorough. The step that
        # shows convergence is taken too: it doubles the number of right digits.
        trial = search(objective, point, step, flatness=0.9 if converged else 0.2)
        if trial:
            point = trial.point
            yield point
        # On an earlier curvature, those digits take two steps.
        if not trial or (converged and (is_fresh or was_converged)):
            return converged
        was_converged = converged
        # So short a step has hardly changed the curvature, which can serve for the rest.
        is_near = distance <= objective.slack(point, math.sqrt(goal.tol))
        inverse = inverse if is_near and isinstance(inverse, Cholesky) else None


def decrement(point: Point, step: Floats) -> float:
    """How far the quadratic model's minimum lies below the point. It has no units of x."""
    return -0.5 * dot(point.gradient, step)


def inverse_hessian(objective: Objective, point: Point) -> Metric:
    """Solves with the Hessian: by a factorisation, or by conjugate gradients if it is too large."""
    if (hessian := objective.hessian(point.x)) is not None:
        return Cholesky(hessian)
    product = partial(hessian_product, objective, point)
    return partial(conjugate_gradients, product, objective.preconditioner(point))


def conjugate_gradients(
    product: Callable[[Floats, float], Floats],
    metric: Metric,
    residual: Floats,
    reduction: float = 1e-4,
    most: int = 500,
) -> Floats:
    """Solve until the residual's squared length has fallen to `reduction` of what it was.

    `product` multiplies a direction, whose squared length it is also told, by the matrix.
    """
    step = np.zeros_like(residual)
    direction = metric(residual)
    size = first_size = length = float(residual @ direction)
    for _ in range(most):
        if size <= reduction * first_size:
            break
        image = product(direction, length)
        curvature = float(direction @ image)
        if not curvature > 0:
            return step if step.any() else direction
        step += size / curvature * direction
        residual = residual - size / curvature * image
        scaled = metric(residual)
        previous, size = size, float(residual @ scaled)
        direction = scaled + size / previous * direction
        length = size + (size / previous) ** 2 * length
    return step


def hessian_product(
    objective: Objective, point: Point, direction: Floats, squared_length: float
) -> Floats:
    """The Hessian times `direction`, by a difference of gradients."""
    nudge = 1e-5 * math.sqrt(objective.slack(point, 1.0) / squared_length)
    return (objective.evaluate(point.x + nudge * direction).gradient - point.gradient) / nudge


class DecrementTest:
    """Decides convergence by the Newton decrement, for methods that hold no true curvature.

    A method's own estimate of the distance only says when it is worth asking.
    """

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.tol = objective, tol
        self.understatement = 1.0

    def accepts(self, point: Point, estimate: float = 0.0) -> bool:
        """Whether the point is at the minimum."""
        slack = self.objective.slack(point, self.tol)
        if estimate * self.understatement > slack:
            return False
        distance = decrement(point, -inverse_hessian(self.objective, point)(point.gradient))
        if estimate > 0:
            self.understatement = 2 * distance / estimate
        return distance <= slack
