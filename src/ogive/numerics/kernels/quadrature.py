"""The integral over one normal effect for each group, by the trapezoid rule about its mode.

On so smooth an integrand the rule's error falls exponentially (Trefethen and Weideman, 2014).
Unlike Gauss and Hermite's, it also follows the long tail of a group whose outcomes all agree.
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import log_loss
from ogive.numerics.kernels.tabulated import taylor

_RUN: Final = 24  # nodes that are taken together
# A step that leaves a relative error near 1e-10, in standard deviations of the integrand's peak.
_PEAK_STEP: Final = 0.9
_MOST_REFINEMENT: Final = 200
_NEGLIGIBLE: Final = 24.0  # a fall of the integrand's logarithm
# Rounding would hide that fall in a loss so large, and the nodes would never end.
_HOPELESS: Final = 1e15


@kernel
def integrate(
    tables: Floats,
    predictor_step: float,
    predictors: Floats,
    loads: Floats,
    events: Ints,
    weights: Floats,
    starts: Ints,
    modes: Floats,
    curvatures: Floats,
    slopes: Floats,
) -> float:
    """Minus the log-likelihood of some groups, in which a row's η is its entry in `predictors`
    plus its load times the effect.

    `tables` hold a row's loss without and with the event, and are empty for the logit. Between two
    nodes η moves by at most `predictor_step`. `slopes` gets the derivatives by each row's
    predictor, and by its load.
    """
    longest = np.diff(starts).max()
    nodes, heights, pulls = np.empty(_RUN), np.empty(_RUN), np.empty((longest, _RUN))
    loss = 0.0
    for g in range(len(modes)):
        low, high, steepest = starts[g], starts[g + 1], 0.0
        for i in range(low, high):
            steepest = max(steepest, abs(loads[i]))
            slopes[i, 0] = slopes[i, 1] = 0.0
        coarse = curvatures[g] / _PEAK_STEP**2
        fine = min((steepest / predictor_step) ** 2, coarse * _MOST_REFINEMENT**2)
        step = (coarse + fine) ** -0.5
        run, peak, total, goes_left, goes_right = 0, 0.0, 0.0, False, False
        while True:
            for k in range(_RUN):
                nodes[k] = modes[g] + (k + (run - 0.5) * _RUN + 0.5) * step
                heights[k] = nodes[k] * nodes[k] / 2
            for i in range(low, high):
                start, load, weight, pull = predictors[i], loads[i], weights[i], pulls[i - low]
                if len(tables):
                    table = tables[events[i]]
                    for k in range(len(pull)):
                        value, derivative, _, _ = taylor(table, start + load * nodes[k])
                        heights[k] += weight * value
                        pull[k] = weight * derivative
                    continue
                sign = 1.0 - 2.0 * events[i]
                signed_weight = sign * weight
                start *= sign
                load *= sign
                for k in range(len(pull)):
                    value, derivative, _ = log_loss(start + load * nodes[k])
                    heights[k] += weight * value
                    pull[k] = signed_weight * derivative
            if run == 0:
                peak = heights.min()
                if not peak < _HOPELESS:
                    return np.inf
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
