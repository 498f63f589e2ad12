"""`exp`, `log1p` and the log-loss without branches or calls, so that loops over them vectorise.

The first two are within four units in the last place of the exact value.

The cross-entropy of a tile of scores: a vector for two classes, a matrix for softmax.

`weights` is empty where all rows count once.

Rows of ordered classes, whose scores are one shared score plus a cut for each threshold.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.jit import generic, kernel, scalar

_LN2_HIGH = 0.693147180369123816490  # ends in enough zero bits to multiply exactly
_LN2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))

# Smaller results become 0. Squares of what remains stay clear of slow subnormal numbers.
EXP_FLOOR = -340.0


@intrinsic  # type: ignore[untyped-decorator]
def bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _from_bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@scalar
def exp(x: float) -> float:
    """e ** x for x <= 0."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    rest = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
    series = 0.0
    for term in _EXP_SERIES:
        series = series * rest + term
    power: float = _from_bits((bits(rounded) + 1023) << 52)
    return 0.0 if x < EXP_FLOOR else series * power


@scalar
def log1p(x: float) -> float:
    """log(1 + x) for 0 <= x < 2 ** 52."""
    exponent = bits((1.0 + x) * math.sqrt(2)) >> 52
    power: float = _from_bits(exponent << 52)
    twos: float = _from_bits(bits(_ROUNDER) + exponent - 1023) - _ROUNDER
    ratio = (x - (power - 1.0)) / (x + (power + 1.0))
    square = ratio * ratio
    series = 0.0
    for term in _ATANH_SERIES:
        series = series * square + term
    return twos * math.log(2) + ratio * series


@scalar
def log_loss(margin: float) -> tuple[float, float, float]:
    """log(1 + exp(margin)), with its first and second derivatives.

    That is a logit's loss in a row whose log-odds are wrong by `margin`. All three come from the
    odds of the less likely class, so none loses digits. What a kernel does not use is not computed.
    """
    odds = exp(-abs(margin))
    likelier = 1.0 / (1.0 + odds)
    loss = (margin if margin > 0 else 0.0) + log1p(odds)
    return loss, likelier * (1.0 if margin > 0 else odds), odds * likelier * likelier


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
