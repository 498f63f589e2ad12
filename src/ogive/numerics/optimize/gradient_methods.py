"""Gradient descent and scaled conjugate gradients, in the objective's rescaled coordinates.

BFGS and L-BFGS (Liu and Nocedal, 1989), which learn curvature from changes in the gradient.
"""

import math

import numpy as np
from scipy.linalg import blas

from ogive._util.arrays import Floats
from ogive._util.errors import FitError, InputError, option
from ogive.numerics.kernels.vectors import combination, differences, products
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.newton import DecrementTest, decrement, hessian_product
from ogive.numerics.optimize.objective import Goal, Metric, Objective, Point, Steps

_MOST_RISES = 20


def gradient_descent(
    objective: Objective, point: Point, goal: Goal, learning_rate: float | None = None
) -> Steps:
    """Go downhill, as far as a line search says or by a fixed `learning_rate`."""
    test, scaling = DecrementTest(objective, goal.tol), objective.scaling()
    first, rises, length = point, 0, 1.0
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
            before, point = point, objective.evaluate(point.x + learning_rate * step)
            noise = objective.slack(before, 1e-12)
            rises += point.value > before.value + noise
            if not point.value <= first.value + noise or rises > _MOST_RISES:
                raise FitError(
                    f"Gradient descent diverges at {option('learning_rate', float(learning_rate))}:"
                    f" the objective rose from {before.value:.6g} to {point.value:.6g}. Use a "
                    "smaller one, or leave it out for a line search."
                )
        yield point


def scaled_conjugate_gradient(objective: Objective, point: Point, goal: Goal) -> Steps:
    """Møller's algorithm (Neural Networks 6, 1993), in which damping replaces the line search."""
    test, scaling = DecrementTest(objective, goal.tol), objective.scaling()
    damping, successes = 1e-6, 0
    downhill = direction = -scaling(point.gradient)
    dual = -point.gradient  # `direction` before scaling, which gives its length
    while not test.accepts(point, decrement(point, downhill)):
        length = float(direction @ dual)
        descent = -float(point.gradient @ direction)
        bend = float(direction @ hessian_product(objective, point, direction, length))
        while True:
            if bend + damping * length <= 0:
                damping = -2 * bend / length
            curvature = bend + damping * length
            trial = objective.evaluate(point.x + descent / curvature * direction)
            # 1 where the quadratic model foretold the decrease exactly.
            agreement = 2 * curvature * (point.value - trial.value) / descent**2
            if agreement >= 0.75:
                damping = max(damping / 4, 1e-30)
            elif not agreement >= 0.25:
                damping += curvature * (1 - max(-1e3, agreement)) / length
            if agreement > 0:
                break
            if damping > 1e30:
                return test.accepts(point)
        successes += 1
        downhill = -scaling(trial.gradient)
        keep = float((point.gradient - trial.gradient) @ downhill) / descent
        point = trial
        if successes % len(point.x) == 0 or point.gradient @ (downhill + keep * direction) >= 0:
            keep = 0.0
        direction, dual = downhill + keep * direction, keep * dual - point.gradient
        yield point
    return True


MOST_BFGS_VARIABLES = 10_000


def bfgs(objective: Objective, point: Point, goal: Goal) -> Steps:
    """Keep a full estimate of the inverse Hessian."""
    size = len(point.x)
    if size > MOST_BFGS_VARIABLES:
        raise InputError(
            f"The solver 'bfgs' keeps a {size:,} × {size:,} matrix, and is limited to "
            f"{MOST_BFGS_VARIABLES:,} coefficients. Use 'lbfgs' or 'auto'."
        )
    test, scaling = DecrementTest(objective, goal.tol), objective.scaling()
    inverse = np.array([scaling(unit) for unit in np.eye(size)])
    while True:
        step = -inverse @ point.gradient
        if test.accepts(point, decrement(point, step)):
            return True
        trial = search(objective, point, step)
        if trial is None:
            return test.accepts(point)
        moved, change = trial.point.x - point.x, trial.point.gradient - point.gradient
        if (curvature := moved @ change) > 0:
            image = inverse @ change
            half = ((1 + change @ image / curvature) / 2 * moved - image) / curvature
            inverse += np.column_stack([moved, half]) @ np.vstack([half, moved])
        point = trial.point
        yield point


class LbfgsMemory:
    """A metric corrected by the latest steps, in the compact form of Byrd et al. (1994).

    It keeps each step and the metric's image of the change in gradient that it caused. All products
    follow from those with successive gradients, so an iteration applies the metric only once.
    """

    def __init__(self, metric: Metric, like: Floats) -> None:
        self.metric, size = metric, len(like)
        # Long vectors make each remembered pair cost as much as a pass over the data.
        room = 30 if size < 20_000 else 12 if size < 200_000 else 5
        self.pairs = np.empty((room, 2, size), like.dtype)
        #: The pairs in use from the oldest on. In that order, the triangles of the steps' and the
        #: images' products with the changes.
        self.order, self.products = np.arange(0), np.zeros((2, room, room))
        self.scale = self.largest_scale = 1.0
        self._last: tuple[Point, Floats, Floats] | None = None

    def step(self, point: Point) -> Floats:
        """Learn from the way to a point, and give the quasi-Newton step from there."""
        image = self.metric(point.gradient).astype(self.pairs.dtype, copy=False)
        along = self._learn(point, image) if self._last else np.zeros(self.pairs.shape[:2])
        self._last = point, image, along
        if not (count := len(self.order)):
            return -image
        (triangle, squares), (steps, images) = self.products[:, :count, :count], along[self.order].T
        shares = blas.dtrsv(triangle, steps)
        rest = triangle.diagonal() * shares + self.scale * (blas.dsymv(1, squares, shares) - images)
        weights = np.empty((count, 2), image.dtype)
        weights[self.order, 0] = -blas.dtrsv(triangle, rest, trans=1)
        weights[self.order, 1] = self.scale * shares
        vectors = self.pairs[:count].reshape(2 * count, -1)
        return combination(weights.ravel(), vectors, -self.scale, image)

    def _learn(self, point: Point, image: Floats) -> Floats:
        """Remember a step. Give the products of all pairs with the new gradient."""
        assert self._last is not None
        (before, earlier, was), count = self._last, len(self.order)
        is_full = count == len(self.pairs)
        slot = self.order[0] if is_full else count
        curvature, square = differences(
            (point.x, image, point.gradient), (before.x, earlier, before.gradient), self.pairs[slot]
        )
        kept = self.order[1:] if is_full else self.order
        if not (square > 0 and 0 < curvature / square < math.inf):  # rounding, so start afresh
            self.order = self.order[:0]
            return was
        along, count = np.zeros_like(was), len(kept) + 1
        along[:count] = products(self.pairs[:count].reshape(2 * count, -1), point.gradient).reshape(
            -1, 2
        )
        if is_full:
            self.products[:, :-1, :-1] = self.products[:, 1:, 1:]
        self.products[:, : count - 1, count - 1] = (along - was)[kept].T
        self.products[:, count - 1, count - 1] = curvature, square
        self.order, self.scale = np.append(kept, slot), float(curvature / square)
        self.largest_scale = max(self.largest_scale, self.scale)
        return along


def lbfgs(objective: Objective, point: Point, goal: Goal) -> Steps:
    """Correct the objective's preconditioner by recent steps, and renew it when that pays."""
    while True:
        memory = LbfgsMemory(objective.preconditioner(point), point.x)
        distances: list[float] = []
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
    """Whether the preconditioner has served for its cost, and much work remains at this pace."""
    steps = max(2, len(distances) // 4)  # the distances fall unevenly
    if len(distances) <= max(cost, 3) or not min(distances[-1 - steps], distances[-1]) > slack / 2:
        return False
    pace = math.log(distances[-1 - steps] / distances[-1]) / steps
    return max(pace, 1 / (cost + 1)) * (2 * cost + 3) < math.log(distances[-1] / slack)
