"""A mixed model's marginal likelihood, where each group has one standard normal random effect.

The integral over that effect is taken by the trapezoid rule, outwards from the integrand's mode.
On so smooth an integrand the rule's error falls exponentially (Trefethen and Weideman, 2014).
Unlike Gauss-Hermite quadrature, it also follows the long tail of a group whose outcomes all agree.
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import log_loss
from ogive.numerics.kernels.tabulated import taylor

_BATCH: Final = 24  # nodes that are evaluated together, so that loops over them vectorise
# A step that leaves a relative error near 1e-10, in standard deviations of the integrand's peak.
_PEAK_STEP: Final = 0.9
_MOST_REFINEMENT: Final = 200  # about the most by which large loadings may divide that step
_NEGLIGIBLE: Final = 24.0  # a fall of the integrand's logarithm, at which the nodes end
# Rounding would hide that fall in a loss so large, and the nodes would never end.
_HOPELESS: Final = 1e15


@kernel
def integrate(
    tables: Floats,
    predictor_step: float,
    predictors: Floats,
    loadings: Floats,
    events: Ints,
    weights: Floats,
    starts: Ints,
    modes: Floats,
    curvatures: Floats,
    derivatives: Floats,
) -> float:
    """Return minus the log-likelihood of some groups, and fill in its `derivatives`.

    A group's likelihood is ∫ φ(u) exp(-Σ weight * loss(predictor + loading * u)) du, where the sum
    is over its rows and φ is the standard normal density.

    Parameters
    ----------
    tables
        A row's loss without and with the event, as `tabulated` lays them out. Empty for the logit.
    predictor_step
        The most that a row's linear predictor should move from one node to the next.
    predictors, loadings, events, weights
        For each row: the rest of its linear predictor, the multiplier of u, 0 or 1, and its weight.
    starts
        Group g has the rows from ``starts[g]`` to ``starts[g + 1]``.
    modes, curvatures
        For each group, the integrand's mode, and minus its logarithm's second derivative there.
    derivatives
        Shape (rows, 2). It gets the result's derivatives by each row's predictor and loading.
    """
    largest_group = np.diff(starts).max()
    nodes = np.empty(_BATCH)
    heights = np.empty(_BATCH)  # minus the integrand's logarithm, and then the integrand
    loss_derivatives = np.empty((largest_group, _BATCH))
    loss = 0.0
    for group in range(len(modes)):
        low, high = starts[group], starts[group + 1]
        largest_loading = 0.0
        for i in range(low, high):
            largest_loading = max(largest_loading, abs(loadings[i]))
            derivatives[i, 0] = derivatives[i, 1] = 0.0

        # The step must resolve the peak and each row's loss, so 1 / step² has a term for either.
        for_peak = curvatures[group] / _PEAK_STEP**2
        for_rows = min((largest_loading / predictor_step) ** 2, for_peak * _MOST_REFINEMENT**2)
        step = (for_peak + for_rows) ** -0.5

        # Batch 0 is centred on the mode. Then come 1, 2, ... to its right, and -1, -2, ...
        batch = 0
        peak = 0.0
        total = 0.0
        goes_left = False
        goes_right = False
        while True:
            for k in range(_BATCH):
                nodes[k] = modes[group] + (k + (batch - 0.5) * _BATCH + 0.5) * step
                heights[k] = nodes[k] * nodes[k] / 2
            for i in range(low, high):
                predictor = predictors[i]
                loading = loadings[i]
                weight = weights[i]
                at_nodes = loss_derivatives[i - low]
                if len(tables):
                    table = tables[events[i]]
                    for k in range(len(at_nodes)):
                        value, derivative, _, _ = taylor(table, predictor + loading * nodes[k])
                        heights[k] += weight * value
                        at_nodes[k] = weight * derivative
                    continue
                sign = 1.0 - 2.0 * events[i]
                signed_weight = sign * weight
                predictor *= sign
                loading *= sign
                for k in range(len(at_nodes)):
                    value, derivative, _ = log_loss(predictor + loading * nodes[k])
                    heights[k] += weight * value
                    at_nodes[k] = signed_weight * derivative
            if batch == 0:
                peak = heights.min()
                if not peak < _HOPELESS:
                    return np.inf
            if batch <= 0:
                goes_left = heights[0] - peak < _NEGLIGIBLE
            if batch >= 0:
                goes_right = heights[-1] - peak < _NEGLIGIBLE
            for k in range(_BATCH):
                heights[k] = np.exp(peak - heights[k])
                total += heights[k]
            # The derivatives are posterior means: of the loss's derivative, and of that times u.
            for i in range(low, high):
                by_predictor = by_loading = 0.0
                for k in range(_BATCH):
                    by_predictor += heights[k] * loss_derivatives[i - low, k]
                    by_loading += heights[k] * loss_derivatives[i - low, k] * nodes[k]
                derivatives[i, 0] += by_predictor
                derivatives[i, 1] += by_loading
            if not (goes_right or goes_left):
                break
            batch = batch + 1 if goes_right else min(batch, 0) - 1
        for i in range(low, high):
            derivatives[i, 0] /= total
            derivatives[i, 1] /= total
        loss += peak - np.log(total * step / np.sqrt(2 * np.pi))
    return loss
