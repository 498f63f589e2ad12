"""Finding a step length that meets the strong Wolfe conditions (Nocedal and Wright, 2006)."""

import math
from typing import Final, NamedTuple

from ogive._util.arrays import Floats
from ogive.numerics.kernels.vectors import dot, moved
from ogive.numerics.optimize.objective import Objective, Point

_SUFFICIENT_DECREASE: Final = 1e-4
MOST_TRIALS: Final = 60
_WALL: Final = 1e3  # a ratio of slopes


class Trial(NamedTuple):
    """A point on the line: how far along it lies, and the slope there."""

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
    """A lower point where the slope is at most `flatness` of its first size; None if none is.

    Where a function `is_convex` a falling slope proves a point lower, whatever rounding says.
    """
    slope = dot(start.gradient, direction)
    if not slope < 0:
        return None
    noise = objective.noise * abs(start.value)
    short, long = Trial(0.0, start, slope), None
    longer = None
    for _ in range(MOST_TRIALS):
        point = objective.evaluate(moved(start.x, length, direction))
        trial = Trial(length, point, dot(point.gradient, direction))
        lower = point.value <= start.value + _SUFFICIENT_DECREASE * length * slope + noise
        lower |= is_convex and trial.slope <= 0 and math.isfinite(point.value)
        is_flat = abs(trial.slope) <= -flatness * slope
        if lower and (is_flat or (length == longest and trial.slope < 0)):
            return trial
        if lower and trial.slope < 0:
            previous, short = short, trial
        else:
            longer = long
            long = trial
        if long is None:
            length = min(_extrapolate(previous, short), longest)
        elif long.length - short.length > 1e-14 * long.length:
            length = _foot_of_exponential(short, long, longer) or _interpolate(short, long)
        else:
            break
    return short if short.point.value < start.value else None


def _extrapolate(near: Trial, far: Trial) -> float:
    """Where the slope would reach zero, within 1.5 to 8 times as far."""
    rise = (far.slope - near.slope) / (far.length - near.length)
    reach = far.length - 1.5 * far.slope / rise if rise > 0 else math.inf
    return min(max(reach, 1.5 * far.length), 8 * far.length)


def _foot_of_exponential(short: Trial, long: Trial, longer: Trial | None) -> float | None:
    """Where a wall that grows exponentially through two trials would cancel the downward slope.

    Tangents would descend such a wall by only a factor of e at each trial.
    """
    if (
        longer is None
        or not math.inf > longer.slope > 2 * long.slope > -2 * _WALL * short.slope > 0
    ):
        return None
    per_factor_of_e = (longer.length - long.length) / math.log(longer.slope / long.slope)
    foot = long.length - per_factor_of_e * (math.log(long.slope) - math.log(-short.slope))
    return foot if short.length < foot < long.length else None


def _interpolate(short: Trial, long: Trial) -> float:
    """The minimum of the cubic through both trials, kept away from their ends."""
    width = long.length - short.length
    if long.slope > -_WALL * short.slope:
        # A row with a huge cell raises a wall, which no cubic fits. It starts where tangents cross.
        excess = long.point.value - short.point.value - width * short.slope
        back = excess / (long.slope - short.slope)
        if 1e-14 * long.length < back < width:
            return long.length - back
    bend = short.slope + long.slope - 3 * (long.point.value - short.point.value) / width
    square = bend * bend - short.slope * long.slope
    share = 0.0
    if 0 < square < math.inf:
        root = math.sqrt(square)
        if divisor := long.slope - short.slope + 2 * root:
            share = 1 - (long.slope + root - bend) / divisor
    return short.length + width * min(max(share, 0.1), 0.9)
