"""The BFGS method on a batch of problems, which all take their steps together.

One call then evaluates every problem that has not converged, so the work can be a matrix product
and Python's overhead is shared. Arrays have a first axis for the k problems, of p variables each.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask

#: Takes some problems' numbers and a point for each to their values and gradients.
Evaluate = Callable[[Ints, Floats], tuple[Floats, Floats]]
#: Takes some problems' numbers and values to how far above its minimum each may stop.
Slack = Callable[[Ints, Floats], Floats]

_SUFFICIENT_FALL: Final = 1e-4  # Armijo's share of the fall that the slope promises
_NOISE: Final = 1e-13  # a relative rise in a value that may be rounding
_SHORTEST_STEP: Final = 1e-6


class Minima(NamedTuple):
    """Where each problem of a batch ended.

    Attributes
    ----------
    x, values
        The minimum of the quadratic model at the last point that was evaluated.
    gradients, decrements
        The gradient at that point, and the model's fall from there to its minimum.
    converged
        Whether the fall is within the slack. Otherwise the other attributes mean nothing.
    """

    x: Floats
    values: Floats
    gradients: Floats
    decrements: Floats
    converged: Mask

    @classmethod
    def unsolved(cls, starts: Floats) -> "Minima":
        """A record in which no problem has converged, for another method to fill in."""
        values, decrements = np.zeros((2, len(starts)))
        converged = np.zeros(len(starts), bool)
        return cls(starts.copy(), values, np.zeros(starts.shape), decrements, converged)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # such trial steps are rejected
def minimize_batch(
    evaluate: Evaluate,
    starts: Floats,
    inverse_hessians: Floats,
    slack: Slack,
    max_evaluations: int = 100,
) -> Minima:
    """Minimise each problem by BFGS with backtracking (Nocedal and Wright, 2006, chapter 6).

    `inverse_hessians`, of shape (k, p, p), are the first estimates, and are updated in place. A
    problem is given up if its start has no finite value, or if no step lowers that.
    """
    x = starts.copy()
    active = np.arange(len(x))
    values, gradients = evaluate(active, x)
    decrements = np.zeros(len(x))
    converged = np.zeros(len(x), bool)
    lengths = np.ones(len(x))
    for _ in range(max_evaluations):
        steps = -np.matvec(inverse_hessians[active], gradients[active])
        slopes = np.vecdot(gradients[active], steps)
        is_finite = np.isfinite(values[active] + slopes)
        is_done = is_finite & (np.abs(slopes) / 2 <= slack(active, values[active]))
        done = active[is_done]
        converged[done] = True
        decrements[done] = -slopes[is_done] / 2
        x[done] += steps[is_done]
        goes_on = is_finite & ~is_done & (slopes < 0) & (lengths[active] > _SHORTEST_STEP)
        active = active[goes_on]
        if not len(active):
            break

        steps = lengths[active, None] * steps[goes_on]
        slopes = lengths[active] * slopes[goes_on]
        trial_values, trial_gradients = evaluate(active, x[active] + steps)
        rises = trial_values - values[active]
        noise = _NOISE * np.maximum(np.abs(values[active]), 1.0)
        is_accepted = rises <= _SUFFICIENT_FALL * slopes + noise
        # A rejected step shrinks towards the minimum of the parabola through what is known.
        shrinkage = np.fmax(slopes / (2 * (slopes - rises)), 0.1)
        lengths[active] = np.where(is_accepted, 1.0, lengths[active] * shrinkage)

        moved = active[is_accepted]
        steps = steps[is_accepted]
        changes = trial_gradients[is_accepted] - gradients[moved]
        inverse_hessians[moved] = _updated(inverse_hessians[moved], steps, changes)
        x[moved] += steps
        values[moved] = trial_values[is_accepted]
        gradients[moved] = trial_gradients[is_accepted]
    return Minima(x, values - decrements, gradients, decrements, converged)


def _updated(inverse_hessians: Floats, s: Floats, y: Floats) -> Floats:
    """BFGS's update for steps s that changed the gradients by y, written as H + s u' + u s'.

    Where the curvature s'y is not positive, the estimate is doubled, so that steps grow until they
    have left the concave region.
    """
    curvatures = np.vecdot(s, y)[:, None]
    inverse_y = np.matvec(inverse_hessians, y)
    ratios = np.vecdot(y, inverse_y)[:, None] / curvatures
    u = np.where(curvatures > 0, ((1 + ratios) / 2 * s - inverse_y) / curvatures, 0.0)
    pairs = np.stack([s, u], axis=1)
    updated: Floats = inverse_hessians + pairs.mT @ pairs[:, ::-1].copy()
    updated[curvatures[:, 0] <= 0] *= 2
    return updated
