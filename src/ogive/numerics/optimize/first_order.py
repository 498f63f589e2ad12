"""Gradient descent and scaled conjugate gradients, in the objective's rescaled coordinates."""

from ogive._util.errors import FitError, option
from ogive.numerics.optimize.line_search import search
from ogive.numerics.optimize.newton import DecrementTest, decrement, hessian_product
from ogive.numerics.optimize.objective import Goal, Objective, Point, Steps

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
