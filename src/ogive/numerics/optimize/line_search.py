"""A line search for a step length that meets the strong Wolfe conditions.

The objective must have fallen enough, and its slope along the line must have flattened enough
(Nocedal and Wright, 2006). The search lengthens the step until it brackets such a point, and then
interpolates. An observation with an extreme value makes a wall: a place where the slope suddenly
becomes thousands of times steeper. No cubic fits a wall, so walls have rules of their own.
"""

import math
from typing import Final, NamedTuple

from ogive._util.arrays import Floats
from ogive.numerics.kernels.vectors import dot, moved
from ogive.numerics.optimize.objective import Objective, Point

#: Armijo's condition: the objective must fall by this share of what its first slope promises.
SUFFICIENT_DECREASE: Final = 1e-4
MOST_TRIALS: Final = 60
_WALL: Final = 1e3  # an upward slope this many times as steep as the downward one is a wall
_ROUNDING: Final = 1e-14  # a relative difference between lengths that means nothing


class Trial(NamedTuple):
    """A point on the line: its step length, and the objective's derivative by that length."""

    length: float
    point: Point
    slope: float


def search(
    objective: Objective,
    start: Point,
    direction: Floats,
    length: float = 1.0,
    flatness: float = 0.9,
    longest: float = math.inf,
    is_convex: bool = False,
) -> Trial | None:
    """Find a lower point at ``start.x + length * direction``, or return None.

    If no trial meets both conditions, it returns the furthest that was lower and still falling.

    Parameters
    ----------
    length
        The first length to try.
    flatness
        The size of the slope that is accepted, as a share of its size at the start.
    longest
        The most that a step may be lengthened to. It is accepted there if it is still falling.
    is_convex
        Whether a falling slope proves a point lower, whatever rounding does to the values.
    """
    first_slope = dot(start.gradient, direction)
    if not first_slope < 0:
        return None
    noise = objective.noise * abs(start.value)
    short = Trial(0.0, start, first_slope)  # the furthest trial that is lower and still falling
    long = None  # the nearest trial that went too far
    longer = None  # the one that was `long` before it
    for _ in range(MOST_TRIALS):
        point = objective.evaluate(moved(start.x, length, direction))
        trial = Trial(length, point, dot(point.gradient, direction))
        is_lower = point.value <= start.value + SUFFICIENT_DECREASE * length * first_slope + noise
        is_lower |= is_convex and trial.slope <= 0 and math.isfinite(point.value)
        is_flat = abs(trial.slope) <= -flatness * first_slope
        if is_lower and (is_flat or (length == longest and trial.slope < 0)):
            return trial
        if is_lower and trial.slope < 0:
            shorter = short
            short = trial
        else:
            longer = long
            long = trial
        if long is None:
            length = min(_extrapolate(shorter, short), longest)
        elif long.length - short.length > _ROUNDING * long.length:
            length = _foot_of_exponential(short, long, longer) or _interpolate(short, long)
        else:
            break
    return short if short.point.value < start.value else None


def _extrapolate(near: Trial, far: Trial) -> float:
    """A length somewhat past where the slope's secant reaches zero: 1.5 to 8 times `far`'s."""
    curvature = (far.slope - near.slope) / (far.length - near.length)
    length = far.length - 1.5 * far.slope / curvature if curvature > 0 else math.inf
    return min(max(length, 1.5 * far.length), 8 * far.length)


def _foot_of_exponential(short: Trial, long: Trial, longer: Trial | None) -> float | None:
    """Where a wall that grows exponentially through two trials would cancel the downward slope.

    It is None unless `long` and `longer` both lie on a wall and that place is inside the bracket.
    Tangents would descend such a wall by only a factor of e at each trial.
    """
    if longer is None:
        return None
    if not math.inf > longer.slope > 2 * long.slope > -2 * _WALL * short.slope > 0:
        return None
    per_factor_of_e = (longer.length - long.length) / math.log(longer.slope / long.slope)
    foot = long.length - per_factor_of_e * (math.log(long.slope) - math.log(-short.slope))
    return foot if short.length < foot < long.length else None


def _interpolate(short: Trial, long: Trial) -> float:
    """The minimum of the cubic with both trials' values and slopes, kept a tenth from each end."""
    width = long.length - short.length
    if long.slope > -_WALL * short.slope:  # a wall, which starts where the two tangents cross
        above_tangent = long.point.value - short.point.value - width * short.slope
        back = above_tangent / (long.slope - short.slope)
        if _ROUNDING * long.length < back < width:
            return long.length - back
    cubic_term = short.slope + long.slope - 3 * (long.point.value - short.point.value) / width
    discriminant = cubic_term * cubic_term - short.slope * long.slope
    share = 0.0
    if 0 < discriminant < math.inf:
        root = math.sqrt(discriminant)
        divisor = long.slope - short.slope + 2 * root
        if divisor:
            share = 1 - (long.slope + root - cubic_term) / divisor
    return short.length + width * min(max(share, 0.1), 0.9)
