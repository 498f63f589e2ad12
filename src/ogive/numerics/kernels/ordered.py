"""Rows of ordered classes, whose scores are one shared score plus a cut for each threshold."""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.elementary import log_loss
from ogive.numerics.kernels.jit import kernel


@kernel
def threshold_loss(
    shared: Floats, cuts: Floats, sign: float, labels: Ints, weights: Floats, bends: bool
) -> tuple[float, Floats, Floats]:
    """The weighted sum of log(1 + exp(sign * (shared + cuts[label]))) over the rows.

    It also gives each row's slope by that margin, or its curvature if it `bends`, and their sum in
    each class. `weights` is empty where all rows count once.
    """
    out, losses, sums = np.empty(len(shared)), np.empty(len(shared)), np.zeros(len(cuts))
    for i in range(len(out)):
        out[i] = sign * (shared[i] + cuts[labels[i]])
    for i in range(len(out)):
        losses[i], first, second = log_loss(out[i])
        out[i] = second if bends else first
    for i in range(len(weights)):
        losses[i] *= weights[i]
        out[i] *= weights[i]
    for i in range(len(out)):
        sums[labels[i]] += out[i]
    return losses.sum(), out, sums
