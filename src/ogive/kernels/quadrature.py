"""The integral over one normal effect for each group, by the trapezoid rule about its mode.

On so smooth an integrand the rule's error falls exponentially (Trefethen and Weideman, 2014).
Unlike Gauss and Hermite's, it also follows the long tail of a group whose outcomes all agree.
"""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.kernels.elementary import exp, log1p
from ogive.kernels.jit import kernel

_RUN = 24  # nodes that are taken together
# Steps that each leave a relative error near 1e-10: in the mode's own spread, and in log-odds.
_OF_SPREAD, _OF_SCORE = 0.9, 0.45
_MOST_REFINEMENT = 200
_NEGLIGIBLE = 24.0  # a fall of the integrand's logarithm


@kernel
def integrate(
    wrong: Floats,
    loads: Floats,
    weights: Floats,
    starts: Ints,
    modes: Floats,
    curvatures: Floats,
    slopes: Floats,
) -> float:
    """Minus the log-likelihood of some groups, in which a row is `wrong` by that margin plus its
    load times the effect. `slopes` gets the derivatives by each row's margin, and by its load."""
    longest = np.diff(starts).max()
    nodes, heights, pulls = np.empty(_RUN), np.empty(_RUN), np.empty((longest, _RUN))
    loss = 0.0
    for g in range(len(modes)):
        low, high, steepest = starts[g], starts[g + 1], 0.0
        for i in range(low, high):
            steepest = max(steepest, abs(loads[i]))
            slopes[i, 0] = slopes[i, 1] = 0.0
        coarse = curvatures[g] / _OF_SPREAD**2
        step = (coarse + min((steepest / _OF_SCORE) ** 2, coarse * _MOST_REFINEMENT**2)) ** -0.5
        run, peak, total, goes_left, goes_right = 0, 0.0, 0.0, False, False
        while True:
            for k in range(_RUN):
                nodes[k] = modes[g] + (k + (run - 0.5) * _RUN + 0.5) * step
                heights[k] = nodes[k] * nodes[k] / 2
            for i in range(low, high):
                start, load, weight, own = wrong[i], loads[i], weights[i], pulls[i - low]
                for k in range(len(own)):
                    margin = start + load * nodes[k]
                    small = exp(-abs(margin))
                    heights[k] += weight * ((margin if margin > 0 else 0.0) + log1p(small))
                    own[k] = weight * (1.0 if margin > 0 else small) / (1.0 + small)
            if run == 0:
                peak = heights.min()
            if run <= 0:
                goes_left = heights[0] - peak < _NEGLIGIBLE
            if run >= 0:
                goes_right = heights[-1] - peak < _NEGLIGIBLE
            for k in range(_RUN):
                heights[k] = np.exp(peak - heights[k])
                total += heights[k]
            for i in range(low, high):
                plain = moment = 0.0
                for k in range(_RUN):
                    plain += heights[k] * pulls[i - low, k]
                    moment += heights[k] * pulls[i - low, k] * nodes[k]
                slopes[i, 0] += plain
                slopes[i, 1] += moment
            if not (goes_right or goes_left):
                break
            run = run + 1 if goes_right else min(run, 0) - 1
        for i in range(low, high):
            slopes[i, 0] /= total
            slopes[i, 1] /= total
        loss += peak - np.log(total * step / np.sqrt(2 * np.pi))
    return loss
