"""The activation of a network's hidden units."""

import numpy as np

from ogive.arrays import Floats
from ogive.kernels import losses


def sigmoid(scores: Floats) -> Floats:
    """1 / (1 + exp(-score)) of every entry."""
    scores = np.ascontiguousarray(scores)
    out = np.empty_like(scores)
    losses.sigmoid(scores.reshape(-1), out.reshape(-1))
    return out
