"""Newton's method, and the Newton decrement by which other methods are judged.

The decrement here is g'H⁻¹g / 2, for the gradient g and Hessian H: how far the objective would fall
if it were quadratic. It estimates a point's distance from the minimum, whatever the units of x.
Where H is too large to form, conjugate gradients solve with it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.vectors import dot
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.objective import Goal, Objective, Point, Preconditioner, Steps

#: A relative distance from the minimum that is not worth another pass over the data.
NEGLIGIBLE: Final = 1e-18
_DIFFERENCE_STEP: Final = 1e-5  # as a share of a step that would change the objective by its size


def newton(objective: Objective, point: Point, goal: Goal) -> Steps:
    """Newton's method with a line search. Near the minimum, a factored Hessian is used again."""
    inverse: Preconditioner | None = None
    was_converged = False
    while True:
        slack = objective.slack(point, goal.tol)
        is_hessian_fresh = False
        if inverse is None or decrement(point, -inverse(point.gradient)) > slack:
            inverse = inverse_hessian(objective, point)
            is_hessian_fresh = True
        step = -inverse(point.gradient)
        distance = decrement(point, step)
        converged = distance <= slack
        if distance <= objective.slack(point, min(goal.tol, NEGLIGIBLE)):
            return True
        # Evaluations are cheap beside a Hessian, so the search is thorough. The step that
        # shows convergence is taken too: it doubles the number of right digits.
        trial = search(objective, point, step, flatness=0.9 if converged else 0.2)
        if trial:
            point = trial.point
            yield point
        # With an earlier Hessian, those digits take two steps.
        if not trial or (converged and (is_hessian_fresh or was_converged)):
            return converged
        was_converged = converged
        # So short a step has hardly changed the Hessian, whose factor can serve for the rest.
        is_near = distance <= objective.slack(point, math.sqrt(goal.tol))
        inverse = inverse if is_near and isinstance(inverse, Cholesky) else None


def decrement(point: Point, step: Floats) -> float:
    """``-gradient @ step / 2``: the fall along a `step` to the minimum of a quadratic model."""
    return -0.5 * dot(point.gradient, step)


def inverse_hessian(objective: Objective, point: Point) -> Preconditioner:
    """A function that solves with the Hessian at a point.

    It uses a Cholesky factor, or conjugate gradients if the objective will not form its Hessian.
    """
    hessian = objective.hessian(point.x)
    if hessian is not None:
        return Cholesky(hessian)
    product = partial(hessian_product, objective, point)
    return partial(conjugate_gradients, product, objective.preconditioner(point))


def conjugate_gradients(
    product: Callable[[Floats, float], Floats],
    preconditioner: Preconditioner,
    right_side: Floats,
    reduction: float = 1e-4,
    max_iter: int = 500,
) -> Floats:
    """Solve ``A @ x = right_side`` approximately, by preconditioned conjugate gradients.

    It stops early at a direction in which A is not positive. If that is the first, it returns the
    preconditioned right side.

    Parameters
    ----------
    product
        ``product(d, squared_length)`` is A @ d. The second argument is d'Md, for the matrix M that
        `preconditioner` inverts. A product by finite differences scales its step with it.
    reduction
        It stops once ``residual @ preconditioner(residual)`` has fallen to this share of its
        first value.
    """
    solution = np.zeros_like(right_side)
    residual = right_side
    direction = preconditioner(residual)
    size = float(residual @ direction)
    first_size = size
    squared_length = size
    for _ in range(max_iter):
        if size <= reduction * first_size:
            break
        applied = product(direction, squared_length)
        curvature = float(direction @ applied)
        if not curvature > 0:
            return solution if solution.any() else direction
        solution += size / curvature * direction
        residual = residual - size / curvature * applied
        preconditioned = preconditioner(residual)
        previous_size = size
        size = float(residual @ preconditioned)
        direction = preconditioned + size / previous_size * direction
        squared_length = size + (size / previous_size) ** 2 * squared_length
    return solution


def hessian_product(
    objective: Objective, point: Point, direction: Floats, squared_length: float
) -> Floats:
    """The Hessian times `direction`, by a forward difference of gradients.

    `squared_length` is d'Md for the direction d and some approximation M to the Hessian.
    """
    length = _DIFFERENCE_STEP * math.sqrt(objective.slack(point, 1.0) / squared_length)
    return (objective.evaluate(point.x + length * direction).gradient - point.gradient) / length


class DecrementTest:
    """A test of convergence by the Newton decrement, for methods that have no true Hessian.

    The decrement is dear, so a method's own estimate of it says when it is worth computing. Each
    test corrects later estimates by how far the last one was off.
    """

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective = objective
        self.tol = tol
        #: Twice the last decrement over the method's estimate of it.
        self.understatement = 1.0

    def accepts(self, point: Point, estimate: float = 0.0) -> bool:
        """Whether the point is within the tolerance. Without an `estimate` it is always tested."""
        slack = self.objective.slack(point, self.tol)
        if estimate * self.understatement > slack:
            return False
        distance = decrement(point, -inverse_hessian(self.objective, point)(point.gradient))
        if estimate > 0:
            self.understatement = 2 * distance / estimate
        return distance <= slack
