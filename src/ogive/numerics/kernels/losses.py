"""The cross-entropy of a tile of scores: a vector for two classes, a matrix for softmax.

`weights` is empty where all rows count once.
"""

from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.elementary import exp, log1p, log_loss
from ogive.numerics.kernels.jit import generic, kernel


def _binary_residuals(scores: Floats, labels: Ints, weights: Floats, scratch: Floats) -> float:
    for i in range(len(scores)):
        sign = 1.0 - 2.0 * labels[i]
        scratch[i], derivative, _ = log_loss(sign * scores[i])
        scores[i] = sign * derivative
    loss = 0.0
    if len(weights):
        for i in range(len(scores)):
            loss += weights[i] * scratch[i]
            scores[i] *= weights[i]
    else:
        for i in range(len(scores)):
            loss += scratch[i]
    return loss


@kernel
def residuals_by_class(scores: Array, labels: Ints, weights: Floats, work: Floats) -> float:
    """The softmax's, for scores with a row for each class, so that loops vectorise across rows.

    `work` has four rows as long as those of `scores`.
    """
    rows, top, own, others, share = len(labels), work[0], work[1], work[2], work[3]
    # Single precision would crawl through the least powers as subnormal numbers.
    least = 0.0 if scores.itemsize == 8 else 1e-20
    for i in range(rows):
        top[i] = own[i] = scores[labels[i], i]
        scores[labels[i], i], others[i] = -np.inf, 0.0
        share[i] = weights[i] if len(weights) else 1.0
    for k in range(len(scores)):
        for i in range(rows):
            top[i] = scores[k, i] if scores[k, i] > top[i] else top[i]
    for k in range(len(scores)):
        for i in range(rows):
            power = exp(scores[k, i] - top[i])
            others[i] += power
            scores[k, i] = 0.0 if power < least else power
    for i in range(rows):
        lag = top[i] - own[i]
        power = exp(-lag)
        own[i] = share[i] * (lag + log1p(others[i] if lag == 0 else power + others[i] - 1.0))
        share[i] /= power + others[i]
    for k in range(len(scores)):
        for i in range(rows):
            scores[k, i] *= share[i]
    loss = 0.0
    for i in range(rows):
        scores[labels[i], i] = -others[i] * share[i]
        loss += own[i]
    return loss


def _softmax_residuals(scores: Floats, labels: Ints, weights: Floats, scratch: Floats) -> float:
    by_class, work, loss = np.empty((scores.shape[1], 32), scores.dtype), np.empty((4, 32)), 0.0
    for low in range(0, len(scores), 32):
        high = min(low + 32, len(scores))
        for i in range(high - low):
            for k in range(len(by_class)):
                by_class[k, i] = scores[low + i, k]
        loss += residuals_by_class(by_class, labels[low:high], weights[low:high], work)
        for i in range(high - low):
            for k in range(len(by_class)):
                scores[low + i, k] = by_class[k, i]
    return loss


@generic
def to_residuals(scores: Any, labels: Any, weights: Any, scratch: Any) -> Any:
    """Return the weighted loss, and turn the scores into its derivatives."""
    return _binary_residuals if scores.ndim == 1 else _softmax_residuals


@kernel
def to_loss_derivatives(scores: Floats, labels: Ints, weights: Floats) -> float:
    """Return the weighted loss, and turn the scores into its derivatives."""
    loss: float = to_residuals(scores, labels, weights, np.empty(len(scores)))
    return loss


@kernel
def to_working_weights(scores: Floats, weights: Floats) -> None:
    """Turn each score into its weight times both classes' probabilities."""
    for i in range(len(scores)):
        scores[i] = log_loss(scores[i])[2]
    for i in range(len(weights)):
        scores[i] *= weights[i]


@kernel
def sigmoid(scores: Floats) -> Floats:
    """1 / (1 + exp(-score)) of every entry."""
    flat, out = scores.ravel(), np.empty(scores.size)
    for i in range(len(flat)):
        out[i] = log_loss(flat[i])[1]
    return out.reshape(scores.shape)
