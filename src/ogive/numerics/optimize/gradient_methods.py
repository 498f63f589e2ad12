"""Methods that step by gradients alone: gradient descent, conjugate gradients, BFGS and L-BFGS.

Each is a `Method`: a generator that yields a point for each iteration, and returns whether it has
converged. The first three work in the objective's fixed `scaling`, and are stopped by the Newton
decrement. L-BFGS starts from the objective's `preconditioner`, and stops by its own estimate once
`Goal.confirms` agrees. A distance from the minimum is a difference in the objective's value.
"""

import math
from typing import Final, NamedTuple

import numpy as np
from scipy.linalg import blas

from ogive._util.arrays import Floats
from ogive._util.errors import FitError, InputError, option
from ogive.numerics.kernels.vectors import combination, differences, products
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.newton import DecrementTest, decrement, hessian_product
from ogive.numerics.optimize.objective import Goal, Objective, Point, Preconditioner, Steps

MOST_BFGS_VARIABLES: Final = 10_000

# A fixed learning rate diverges if the objective rises more often than this, beyond its rounding.
_MOST_RISES: Final = 20
_RELATIVE_ROUNDING: Final = 1e-12

_FIRST_DAMPING: Final = 1e-6
_LEAST_DAMPING: Final = 1e-30
_MOST_DAMPING: Final = 1e30


def gradient_descent(
    objective: Objective, point: Point, goal: Goal, learning_rate: float | None = None
) -> Steps:
    """Go down the scaled gradient, as far as a line search says or by a fixed `learning_rate`.

    It raises FitError if that rate makes the objective diverge.
    """
    test = DecrementTest(objective, goal.tol)
    scaling = objective.scaling()
    first = point
    n_rises = 0
    length = 1.0
    while True:
        step = -scaling(point.gradient)
        if test.accepts(point, decrement(point, step)):
            return True
        if learning_rate is None:
            trial = search(objective, point, step, length)
            if trial is None:
                return test.accepts(point)
            # Try next what would have been ideal for this step (Barzilai and Borwein, 1988).
            slope = float(point.gradient @ step)
            length = trial.length * slope / min(slope - trial.slope, 0.1 * slope)
            point = trial.point
        else:
            before = point
            point = objective.evaluate(point.x + learning_rate * step)
            noise = objective.slack(before, _RELATIVE_ROUNDING)
            n_rises += point.value > before.value + noise
            if not point.value <= first.value + noise or n_rises > _MOST_RISES:
                raise FitError(
                    f"Gradient descent diverges at {option('learning_rate', float(learning_rate))}:"
                    f" the objective rose from {before.value:.6g} to {point.value:.6g}. Use a "
                    "smaller one, or leave it out for a line search."
                )
        yield point


def scaled_conjugate_gradient(objective: Objective, point: Point, goal: Goal) -> Steps:
    """Møller's algorithm (Neural Networks 6, 1993), in which damping replaces the line search.

    Each step goes to the minimum of a parabola along a conjugate direction. As in the method of
    Levenberg and Marquardt, its curvature is raised if the last parabola predicted badly.
    """
    test = DecrementTest(objective, goal.tol)
    scaling = objective.scaling()
    damping = _FIRST_DAMPING
    n_steps = 0
    downhill = -scaling(point.gradient)
    direction = downhill
    unscaled_direction = -point.gradient
    while not test.accepts(point, decrement(point, downhill)):
        squared_length = float(direction @ unscaled_direction)
        descent = -float(point.gradient @ direction)
        undamped = float(direction @ hessian_product(objective, point, direction, squared_length))
        while True:
            if undamped + damping * squared_length <= 0:
                damping = -2 * undamped / squared_length
            curvature = undamped + damping * squared_length
            trial = objective.evaluate(point.x + descent / curvature * direction)
            # The actual fall over the one that the parabola predicted.
            agreement = 2 * curvature * (point.value - trial.value) / descent**2
            if agreement >= 0.75:
                damping = max(damping / 4, _LEAST_DAMPING)
            elif not agreement >= 0.25:
                damping += curvature * (1 - max(-1e3, agreement)) / squared_length
            if agreement > 0:
                break
            if damping > _MOST_DAMPING:
                return test.accepts(point)
        n_steps += 1
        downhill = -scaling(trial.gradient)
        # The new direction keeps this multiple of the old. It restarts after as many steps as there
        # are variables, and whenever it would lead uphill.
        beta = float((point.gradient - trial.gradient) @ downhill) / descent
        point = trial
        if n_steps % len(point.x) == 0 or point.gradient @ (downhill + beta * direction) >= 0:
            beta = 0.0
        direction = downhill + beta * direction
        unscaled_direction = beta * unscaled_direction - point.gradient
        yield point
    return True


def bfgs(objective: Objective, point: Point, goal: Goal) -> Steps:
    """The BFGS method, which updates a full estimate of the inverse Hessian after each step."""
    size = len(point.x)
    if size > MOST_BFGS_VARIABLES:
        raise InputError(
            f"The solver 'bfgs' keeps a {size:,} × {size:,} matrix, and is limited to "
            f"{MOST_BFGS_VARIABLES:,} coefficients. Use 'lbfgs' or 'auto'."
        )
    test = DecrementTest(objective, goal.tol)
    scaling = objective.scaling()
    inverse = np.array([scaling(unit) for unit in np.eye(size)])
    while True:
        step = -inverse @ point.gradient
        if test.accepts(point, decrement(point, step)):
            return True
        trial = search(objective, point, step)
        if trial is None:
            return test.accepts(point)
        s = trial.point.x - point.x
        y = trial.point.gradient - point.gradient
        curvature = s @ y
        if curvature > 0:  # BFGS's update, written as s u' + u s'
            inverse_y = inverse @ y
            u = ((1 + y @ inverse_y / curvature) / 2 * s - inverse_y) / curvature
            inverse += np.column_stack([s, u]) @ np.vstack([u, s])
        point = trial.point
        yield point


class _LastPoint(NamedTuple):
    """A point with gradient g, the preconditioned P g, and each stored pair's products with g."""

    point: Point
    preconditioned: Floats
    gradient_products: Floats


class LbfgsMemory:
    """L-BFGS's estimate of the inverse Hessian, in the compact form of Byrd et al. (1994).

    The estimate is ``scale * P``, where P is the `preconditioner`, corrected by the
    latest steps s and the changes y in the gradient that they caused. It stores s and P y. All the
    inner products that it needs follow from those with successive gradients, so an iteration
    applies P only once. `like` is a vector of the variables' number and type.

    Attributes
    ----------
    pairs
        Shape (capacity, 2, variables): s and P y, in a ring of slots.
    order
        The slots that are in use, from the oldest on.
    products
        Shape (2, capacity, capacity): in that order, the upper triangles of S'Y and Y'PY.
    scale, largest_scale
        s'y / y'Py for the latest pair, and the largest that it has been. Both start at 1.
    """

    def __init__(self, preconditioner: Preconditioner, like: Floats) -> None:
        self.preconditioner = preconditioner
        size = len(like)
        # Long vectors make each remembered pair cost as much as a pass over the data.
        capacity = 30 if size < 20_000 else 12 if size < 200_000 else 5
        self.pairs = np.empty((capacity, 2, size), like.dtype)
        self.order = np.arange(0)
        self.products = np.zeros((2, capacity, capacity))
        self.scale = 1.0
        self.largest_scale = 1.0
        self._last: _LastPoint | None = None

    def step(self, point: Point) -> Floats:
        """Learn from the move to a point since the last call, and return the next step from it."""
        preconditioned = self.preconditioner(point.gradient).astype(self.pairs.dtype, copy=False)
        if self._last:
            gradient_products = self._learn(self._last, point, preconditioned)
        else:
            gradient_products = np.zeros(self.pairs.shape[:2])
        self._last = _LastPoint(point, preconditioned, gradient_products)
        count = len(self.order)
        if not count:
            return -preconditioned

        # With R the triangle of S'Y and D its diagonal, the step is -scale P g - S b + scale P Y a,
        # where R a = S'g and R'b = D a + scale (Y'PY a - Y'P g).
        s_y, y_p_y = self.products[:, :count, :count]
        s_g, y_p_g = gradient_products[self.order].T
        a = blas.dtrsv(s_y, s_g)
        right_side = s_y.diagonal() * a + self.scale * (blas.dsymv(1, y_p_y, a) - y_p_g)
        weights = np.empty((count, 2), preconditioned.dtype)
        weights[self.order, 0] = -blas.dtrsv(s_y, right_side, trans=1)
        weights[self.order, 1] = self.scale * a
        vectors = self.pairs[:count].reshape(2 * count, -1)
        return combination(weights.ravel(), vectors, -self.scale, preconditioned)

    def _learn(self, last: _LastPoint, point: Point, preconditioned: Floats) -> Floats:
        """Store the pair for the latest move. Return each slot's products with the new gradient."""
        is_full = len(self.order) == len(self.pairs)
        slot = self.order[0] if is_full else len(self.order)
        s_y, y_p_y = differences(
            (point.x, preconditioned, point.gradient),
            (last.point.x, last.preconditioned, last.point.gradient),
            self.pairs[slot],
        )
        kept = self.order[1:] if is_full else self.order
        if not (y_p_y > 0 and 0 < s_y / y_p_y < math.inf):  # lost in rounding, so start afresh
            self.order = self.order[:0]
            return last.gradient_products
        count = len(kept) + 1
        vectors = self.pairs[:count].reshape(2 * count, -1)
        gradient_products = np.zeros_like(last.gradient_products)
        gradient_products[:count] = products(vectors, point.gradient).reshape(-1, 2)
        if is_full:
            self.products[:, :-1, :-1] = self.products[:, 1:, 1:]
        # An older pair's products with the new y are the changes in its products with the gradient.
        changes = gradient_products - last.gradient_products
        self.products[:, : count - 1, count - 1] = changes[kept].T
        self.products[:, count - 1, count - 1] = s_y, y_p_y
        self.order = np.append(kept, slot)
        self.scale = float(s_y / y_p_y)
        self.largest_scale = max(self.largest_scale, self.scale)
        return gradient_products


def lbfgs(objective: Objective, point: Point, goal: Goal) -> Steps:
    """L-BFGS (Liu and Nocedal, 1989), starting from the objective's preconditioner.

    It starts again with a new preconditioner when that pays, or when a line search fails.
    """
    while True:
        memory = LbfgsMemory(objective.preconditioner(point), point.x)
        distances: list[float] = []  # estimated, from the minimum
        cost = objective.preconditioner_cost
        while True:
            step = memory.step(point)
            # What remains may lie along the flattest direction that has been seen.
            distances.append(decrement(point, step) * memory.largest_scale / memory.scale)
            slack = objective.slack(point, goal.tol)
            if distances[-1] <= slack and (goal.confirms(point) or not distances[-1] > 0):
                return True
            if renewal_pays(distances, slack, cost):
                break
            trial = search(objective, point, step)
            if trial is None:
                if len(distances) == 1 or distances[-1] <= slack:
                    return distances[-1] <= slack
                break
            point = trial.point
            yield point


def renewal_pays(distances: list[float], slack: float, cost: float) -> bool:
    """Whether it pays to compute a new preconditioner or approximate Hessian.

    It does once the old one has served for as many iterations as it cost, if at the recent pace
    the iterations that remain are more than about twice that cost.

    Parameters
    ----------
    distances
        The estimated distance from the minimum at each iteration since the last renewal.
    slack
        The distance that is to be reached.
    cost
        The cost of a renewal, in iterations.
    """
    window = max(2, len(distances) // 4)  # the distances fall unevenly
    if len(distances) <= max(cost, 3):
        return False
    earlier, latest = distances[-1 - window], distances[-1]
    if not min(earlier, latest) > slack / 2:
        return False
    pace = math.log(earlier / latest) / window  # the fall in the logarithm, for each iteration
    return max(pace, 1 / (cost + 1)) * (2 * cost + 3) < math.log(latest / slack)
